"""Ancestral sampling of a sequence. Weights and offsets apply only to queries, so they have no effect here."""

from collections.abc import Mapping, Sequence

import numpy as np

from gmpitch.errors import Error, FrameError
from gmpitch.inference.covariates import gather_covariates
from gmpitch.inference.discrete_sampling import accumulate_probabilities, draw_discrete_variables
from gmpitch.inference.engine import Engine
from gmpitch.inference.evidence import create_sequence, encode_evidence
from gmpitch.inference.evidence_values import MAX_MAGNITUDE, MISSING
from gmpitch.inference.path_sampling import sample_posterior_paths
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.joint_states import combine_states
from gmpitch.runtime.compilation import kernel

Columns = dict[str, np.ndarray]


def sample_sequence(
    network: Network, frame_count: int, seed: int | None, inputs: Mapping[str, np.ndarray] | None = None
) -> Columns:
    """Draw evidence for every variable that has a distribution. Constants keep their state.

    A continuous parent before the first frame counts as 0. The draw is conditioned on ending in the `final` states.

    Args:
        network: A fitted network.
        frame_count: The length of the sequence.
        seed: The seed of the random draws, or None for a fresh one.
        inputs: Validated values of the network's inputs, which are copied into the result.

    Raises:
        Error: An input is missing, a CPD cannot be sampled, an autoregression diverges, or no `final` state can be
            reached in `frame_count` frames.
    """
    rng, values = np.random.default_rng(seed), _copy_inputs(network, inputs or {}, frame_count)
    values |= _draw_constrained_variables(network, values, frame_count, rng)
    pending = [
        name
        for name in network.order
        if name not in values and (name in network.discrete or network.continuous[name].can_sample)
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        while pending:
            values |= _draw_next_variables(network, pending, values, frame_count, rng)
            pending = [name for name in pending if name not in values]
    covariate_names = {parent.name for variable in network.variables.values() for parent in variable.covariates}
    for name, cpd in network.continuous.items():
        if name in values and cpd.variable.covariates and not (abs(values[name]) <= MAX_MAGNITUDE).all():
            raise Error(f"the sampled values of {name!r} diverge: its `coefficients` make it grow without limit")
        if name in values and name not in covariate_names:
            values[name][: network.absent.get(name, 0)] = np.nan
    return {name: values[name] for name in network.variables if name in values}


def _copy_inputs(network: Network, inputs: Mapping[str, np.ndarray], frame_count: int) -> Columns:
    values = {}
    for name in network.inputs:
        if network.variables[name].observed is not None:
            continue
        if name not in inputs:
            raise Error(f"{name!r} is an input, which is never sampled; give its values with `inputs=`")
        if len(inputs[name]) < frame_count:
            raise Error(f"found {len(inputs[name])} frames of the input {name!r}; expected {frame_count}")
        values[name] = inputs[name][:frame_count].copy()
        is_missing = values[name] == MISSING if name in network.discrete else np.isnan(values[name]).any(axis=1)
        if is_missing.any():
            raise FrameError(
                int(is_missing.argmax()), f"the input {name!r} is missing; sampling needs it in every frame"
            )
    return values


def _draw_constrained_variables(
    network: Network, inputs: Columns, frame_count: int, rng: np.random.Generator
) -> Columns:
    """Draw the variables that have `final` states, and their ancestors, given that the sequence ends in those."""
    pending = [name for name, variable in network.variables.items() if variable.final_states]
    cpds: dict[str, CPD] = {}
    while pending and frame_count:
        name = pending.pop()
        if name in network.continuous and name not in inputs:
            raise Error(f"cannot sample a sequence with `final` states that depend on {name!r}, which is not an input")
        if name not in cpds:
            cpd = cpds[name] = network.cpds[name].copy()
            cpd.options, cpd.offsets = cpd.options.model_copy(update={"weight": 1.0}), None
            pending += _list_parent_names(cpd)
    if not cpds:
        return {}
    ancestors = Network({name: cpds[name] for name in network.cpds if name in cpds})
    evidence = create_sequence({name: inputs[name] for name in cpds if name in inputs}, frame_count)
    evidence = encode_evidence(ancestors, evidence)
    return sample_posterior_paths(Engine(ancestors, evidence.pattern(ancestors)), evidence, 1, rng)[0].states


def _draw_next_variables(
    network: Network, pending: Sequence[str], values: Columns, frame_count: int, rng: np.random.Generator
) -> Columns:
    """Draw some of the `pending` variables, by the fastest method that the `values` drawn so far allow."""
    if names := _select_discrete_group(network, pending, values):
        rows = {
            discrete.covariate_key: _build_rows(network, discrete, values, frame_count)
            for discrete in map(network.discrete.__getitem__, names)
            if discrete.variable.covariates
        }
        return draw_discrete_variables(network, names, values | rows, frame_count, rng)
    for name in pending:
        cpd = network.continuous.get(name)
        undrawn = set(_list_parent_names(network.cpds[name])) - values.keys()
        if cpd and (not undrawn or (undrawn == {name} and cpd.implements("get_coefficients"))):
            return {name: _draw_all_frames(network, cpd, values, frame_count, rng)}
    return _draw_frame_by_frame(network, pending, values, frame_count, rng)


def _list_parent_names(cpd: CPD) -> list[str]:
    return [parent.name for parent in cpd.variable.parents + cpd.variable.covariates]


def _select_discrete_group(network: Network, pending: Sequence[str], values: Columns) -> list[str]:
    """Select the largest group of `pending` discrete variables whose parents are in the group or in `values`."""
    group = [name for name in pending if name in network.discrete]
    while True:
        available = {*group, *values}
        supported = [name for name in group if available.issuperset(_list_parent_names(network.cpds[name]))]
        if len(supported) == len(group):
            return group
        group = supported


def _build_rows(network: Network, cpd: DiscreteCPD, values: Columns, frame_count: int) -> np.ndarray:
    positions = np.arange(frame_count)
    return np.column_stack([gather_covariates(network, cpd, values, positions), positions < cpd.variable.max_lag])


def _draw_all_frames(
    network: Network, cpd: ContinuousCPD, values: Columns, frame_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a variable whose parents are in `values`, except for its own earlier values if it is linear in those."""
    variable, frames = cpd.variable, np.arange(frame_count)
    parent_states = [values[parent.name][np.maximum(frames - parent.lag, 0)].clip(0) for parent in variable.parents]
    joint_states = combine_states(parent_states, variable.parent_shape, frame_count)
    drawn = cpd.draw_values(joint_states, np.nan_to_num(gather_covariates(network, cpd, values, frames)), rng)
    sources = [
        (parent.lag if parent.name == variable.name else 0, dimension)
        for parent in variable.covariates
        for dimension in range(network.continuous[parent.name].size)
    ]
    if any(lag for lag, _ in sources):
        _add_autoregression(drawn, joint_states, cpd.get_coefficients(), np.array(sources))
    return drawn[:1].repeat(frame_count, axis=0) if variable.is_static else drawn


@kernel
def _add_autoregression(values: np.ndarray, states: np.ndarray, coefficients: np.ndarray, sources: np.ndarray) -> None:
    """values[t] += coefficients[states[t], :, c] * values[t - lag, dimension] for each (lag, dimension) = sources[c].

    A lag of 0 marks a covariate that is another variable, and is skipped.
    """
    for t in range(len(values)):
        for c in range(len(sources)):
            if 0 < sources[c, 0] <= t:
                for d in range(values.shape[1]):
                    values[t, d] += coefficients[states[t], d, c] * values[t - sources[c, 0], sources[c, 1]]


def _draw_frame_by_frame(
    network: Network, names: Sequence[str], given: Columns, frame_count: int, rng: np.random.Generator
) -> Columns:
    """Draw the variables `names` one frame at a time, which feedback through a continuous variable needs."""
    drawn = {
        name: np.zeros((frame_count, network.continuous[name].size))
        if name in network.continuous
        else np.zeros(frame_count, np.int64)
        for name in names
    }
    values = given | drawn
    for frame in range(frame_count):
        for name in names:
            cpd, variable = network.cpds[name], network.variables[name]
            states = tuple(max(values[parent.name][max(frame - parent.lag, 0)], 0) for parent in variable.parents)
            covariates = [
                values[parent.name][frame - parent.lag]
                if frame >= parent.lag
                else np.zeros_like(values[parent.name][0])
                for parent in variable.covariates
            ]
            row = np.concatenate([np.zeros(0), *covariates])
            if variable.is_static and frame > 0:
                drawn[name][frame] = drawn[name][0]
            elif isinstance(cpd, ContinuousCPD):
                joint_state = combine_states(states, variable.parent_shape, 1)
                drawn[name][frame] = cpd.draw_values(joint_state, row[None], rng)[0]
            elif frame < network.absent.get(name, 0):
                drawn[name][frame] = MISSING
            else:
                drawn[name][frame] = _draw_state(network.discrete[name], states, row, frame < variable.max_lag, rng)
    return drawn


def _draw_state(
    cpd: DiscreteCPD, parent_states: tuple[int, ...], covariates: np.ndarray, is_initial: bool, rng: np.random.Generator
) -> int:
    """Draw one state, from `initial` if `is_initial`, given the states of the discrete parents and the `covariates`."""
    variable = cpd.variable
    if variable.observed is not None:
        return variable.observed
    if variable.covariates:
        probs = np.exp(cpd.compute_log_tables(np.append(covariates, is_initial)[None])[0, *parent_states])
    elif is_initial:
        same_frame = (state for state, parent in zip(parent_states, variable.parents, strict=True) if not parent.lag)
        probs = cpd.get_initial_table()[tuple(same_frame)]
    elif cpd.state_map is not None:
        return cpd.state_map[parent_states]
    else:
        probs = cpd.get_table()[parent_states]
    return int(np.searchsorted(accumulate_probabilities(probs)[:-1], rng.random(), side="right"))
