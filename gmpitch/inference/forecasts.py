"""Forecasts: the posterior of frames that are appended to each sequence with nothing observed but the inputs.

They are exact, except where a variable depends on a continuous value that is itself in the future, as in an
autoregression beyond its first step. Those steps are simulated.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gmpitch.errors import Error
from gmpitch.inference.covariates import (
    compute_sequence_positions,
    fill_static_inputs,
    flag_missing_values,
    gather_covariates,
)
from gmpitch.inference.evidence import Evidence, create_missing_values, encode_evidence
from gmpitch.inference.forecast_simulation import simulate_future, summarise_draws
from gmpitch.inference.interface import Inference
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

MAX_FORECAST_FRAMES = 1_000_000
_BISECTION_STEPS = 64
_MAX_BRACKET_DOUBLINGS = 400


@dataclass(frozen=True)
class Forecast:
    """The distribution of future frames. Each array has `steps` rows for each sequence in turn.

    Attributes:
        marginals: For each discrete variable, probabilities shaped (rows, states).
        means: For each continuous variable, its mean, shaped (rows, size). For an angle, the mean direction.
        quantiles: For each continuous variable and level, the quantile, shaped (rows, size).
        is_approximate: Whether some steps were simulated, or inferred by mean field.
    """

    marginals: dict[str, np.ndarray]
    means: dict[str, np.ndarray]
    quantiles: dict[str, dict[float, np.ndarray]]
    is_approximate: bool


def compute_forecast(
    inference: Inference,
    evidence: Evidence,
    step_count: int,
    inputs: Mapping[str, np.ndarray],
    levels: Sequence[float],
    rng: np.random.Generator,
) -> Forecast:
    """Forecast each sequence.

    Args:
        inference: The inference method, with its network.
        evidence: Validated evidence that is not yet encoded.
        step_count: The frames to forecast after each sequence.
        inputs: Each input's future values, with `step_count` rows for each sequence in turn.
        levels: The probabilities of the quantiles.
        rng: The source of any simulation.
    """
    network = inference.network.remove_final_states()
    inference = type(inference)(network)
    extended, future_frames = _append_future(network, evidence, step_count, inputs)
    encoded = _encode_with_placeholders(network, extended, future_frames)
    exact_steps = _count_exact_steps(network, step_count, is_exact=not inference.is_approximate)
    for name in network.continuous.keys() & evidence.values.keys():
        if network.variables[name].is_static:  # Its one value is known already.
            exact_steps.pop(name, None)
    discrete = [name for name in network.discrete if name not in network.inputs]
    continuous = {name: cpd for name, cpd in network.continuous.items() if name in exact_steps}
    scopes = [cpd.variable.parents for name, cpd in continuous.items() if exact_steps[name] and cpd.variable.parents]
    queries = [*discrete, *dict.fromkeys(scopes)]
    posteriors = inference.compute_marginals(encoded, queries).marginals
    simulated = {name: first_step for name, first_step in exact_steps.items() if first_step < step_count}
    draws = simulate_future(inference, extended, encoded, future_frames, simulated, rng) if simulated else {}

    forecast = Forecast({}, {}, {}, bool(simulated) or inference.is_approximate)
    steps, rows = np.tile(np.arange(step_count), len(future_frames)), future_frames.ravel()
    for name in discrete:
        marginal = forecast.marginals[name] = posteriors[name][rows]
        if name in simulated:
            is_simulated = steps >= simulated[name]
            counts = [np.bincount(row, minlength=marginal.shape[1]) for row in draws[name][is_simulated]]
            marginal[is_simulated] = np.array(counts) / draws[name].shape[1]
    for name, cpd in continuous.items():
        summary = np.empty((1 + len(levels), len(rows), cpd.size))
        is_exact = steps < exact_steps[name]
        if is_exact.any():
            frames, parents = rows[is_exact], cpd.variable.parents
            weights = posteriors[parents][frames].reshape(len(frames), -1) if parents else np.ones((len(frames), 1))
            covariates = gather_covariates(network, cpd, extended.values, compute_sequence_positions(extended.first))
            summary[:, is_exact] = _summarise_mixture(cpd, weights, covariates[frames], levels)
        if not is_exact.all():
            summary[:, ~is_exact] = summarise_draws(cpd, draws[name][~is_exact], levels)
        forecast.means[name], forecast.quantiles[name] = summary[0], dict(zip(levels, summary[1:], strict=True))
    return forecast


def _append_future(
    network: Network, evidence: Evidence, step_count: int, inputs: Mapping[str, np.ndarray]
) -> tuple[Evidence, np.ndarray]:
    """Return `evidence` with missing frames after each sequence, and their indices, shaped (sequences, steps)."""
    ends = np.flatnonzero(evidence.last) + 1
    if not len(ends) or len(ends) * step_count > MAX_FORECAST_FRAMES:
        raise Error(f"found {len(ends) * step_count:,} frames to forecast; expected 1 to {MAX_FORECAST_FRAMES:,}")
    insertion_indices = np.repeat(ends, step_count)
    future_frames = (insertion_indices + np.arange(len(insertion_indices))).reshape(len(ends), step_count)
    values = {
        name: np.insert(column, insertion_indices, inputs.get(name, create_missing_values(column, 1)), axis=0)
        for name, column in evidence.values.items()
    }
    first = np.insert(evidence.first, insertion_indices, False)
    extended = Evidence(dict(fill_static_inputs(network, values, first)), first)
    positions = compute_sequence_positions(first)
    for name, variable in network.variables.items():
        for parent in (*variable.parents, *variable.covariates):
            must_be_known = parent in variable.covariates or parent.name in network.inputs
            if must_be_known and network.variables[parent.name].observed is None:
                _check_known_parent(network, name, parent, extended, future_frames, positions)
    return extended, future_frames


def _check_known_parent(
    network: Network,
    child: str,
    parent: VariableRef,
    extended: Evidence,
    future_frames: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Raise `Error` unless `parent` has a value wherever the forecast of `child` reads one that is not forecast."""
    is_input = parent.name in network.inputs
    if network.variables[parent.name].is_static and not is_input:
        raise Error(f"the forecast of {child!r} depends on the `static` {parent}; expected `type: input` for that")
    frames = future_frames if is_input else future_frames[:, : parent.lag]
    if not frames.size:
        return
    if (positions[frames] < parent.lag).any():
        raise Error(f"{child!r} depends on {parent}, so a forecast needs sequences of at least {parent.lag} frames")
    column = extended.values.get(parent.name, np.full(len(extended), np.nan))[frames - parent.lag]
    if flag_missing_values(column).any():
        remedy = (
            f"give its next {future_frames.shape[1]} values in `inputs=`" if is_input else "its last values are missing"
        )
        raise Error(f"the forecast of {child!r} depends on {parent}; {remedy}")


def _encode_with_placeholders(network: Network, extended: Evidence, future_frames: np.ndarray) -> Evidence:
    """Encode `extended`, with a stand-in for each future covariate. Only simulated variables read the stand-ins."""
    values = dict(extended.values)
    covariate_names = {parent.name for variable in network.variables.values() for parent in variable.covariates}
    filled_names = (covariate_names & values.keys()) - set(network.inputs)
    for name in filled_names:
        values[name] = values[name].copy()
        values[name][future_frames] = np.fmax.reduce(values[name], axis=0)
    encoded = encode_evidence(network, Evidence(values, extended.first))
    for name in filled_names:
        encoded.values[name][future_frames, : network.continuous[name].size] = np.nan
    return encoded


def _count_exact_steps(network: Network, step_count: int, *, is_exact: bool) -> dict[str, int]:
    """For each variable that can be forecast, count its steps before the first that must be simulated."""
    counts = {name: step_count for name in network.discrete if name not in network.inputs}
    for name, cpd in network.continuous.items():
        if cpd.implements("sample") or cpd.implements("draw_values"):
            has_closed_form = cpd.implements("compute_cdf") and cpd.implements("compute_means") and not cpd.is_circular
            counts[name] = step_count if is_exact and has_closed_form else 0
    previous = None
    while counts != previous:
        previous = dict(counts)
        for name in counts:
            variable = network.variables[name]
            limits = [parent.lag for parent in variable.covariates if parent.name not in network.inputs]
            limits += [counts[parent.name] + parent.lag for parent in variable.parents if parent.name in counts]
            counts[name] = min([counts[name], *limits])
    return counts


def _summarise_mixture(
    cpd: ContinuousCPD, weights: np.ndarray, covariates: np.ndarray, levels: Sequence[float]
) -> np.ndarray:
    """Return the mean and then each quantile of `cpd` mixed by `weights`, shaped (1 + levels, frames, size)."""

    def compute_cdf(values: np.ndarray) -> np.ndarray:
        rows = np.hstack([np.floor(values) if cpd.is_integer else values, covariates])
        return np.einsum("tj,tjd->td", weights, cpd.compute_cdf(rows))

    means = np.einsum("tj,tjd->td", weights, cpd.compute_means(covariates))
    quantiles = [
        _invert_cdf(compute_cdf, level, np.nan_to_num(means, posinf=0, neginf=0), cpd.support) for level in levels
    ]
    return np.array([means, *(np.floor(quantiles) if cpd.is_integer else quantiles)])


def _invert_cdf(
    compute_cdf: Callable[[np.ndarray], np.ndarray], level: float, start: np.ndarray, support: tuple[float, float]
) -> np.ndarray:
    """Find by bisection the least values within `support` at which `compute_cdf` reaches `level`."""
    width = np.maximum(abs(start) / 4, 1e-12)
    for _ in range(_MAX_BRACKET_DOUBLINGS):
        low, high = np.clip([start - width, start + width], *support)
        is_at_lower_limit = (compute_cdf(low) >= level) & (low == support[0])
        is_bracketed = ((compute_cdf(low) < level) | is_at_lower_limit) & (compute_cdf(high) >= level)
        if is_bracketed.all():
            break
        width = np.where(is_bracketed, width, 2 * width)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_below = compute_cdf(middle) < level
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.where(is_at_lower_limit, support[0], high)
