"""Covariates: the observed values of continuous parents, gathered into each child's rows of evidence.

A continuous child's rows become its own values followed by its covariates. A discrete child gets an extra entry in the
evidence, under its CPD's `covariate_key`. No query then needs to look at other frames or other variables.
"""

from collections.abc import Mapping

import numpy as np

from gmpitch.errors import Error, FrameError
from gmpitch.inference.evidence_values import MISSING
from gmpitch.network.cpd import CPD, ContinuousCPD, DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef

Columns = Mapping[str, np.ndarray]


def attach_covariates(network: Network, columns: Columns, first: np.ndarray) -> dict[str, np.ndarray]:
    """Check evidence against each CPD's support and covariates, and add the covariates to it.

    A continuous variable is not scored where a lagged parent is before its sequence's start, or is a missing value of
    a variable that is not an input.

    Args:
        network: The network that declares the variables.
        columns: Validated evidence by variable, for one sequence or several end to end.
        first: Booleans shaped (frames,), true where a sequence starts.

    Raises:
        FrameError: A value is outside its family's support, or a factor needs a covariate that is missing.
        Error: A factor needs a covariate that `columns` does not name.
    """
    for name, column in columns.items():
        if name in network.continuous:
            network.continuous[name].validate_evidence(column)
    columns = fill_static_inputs(network, columns, first)
    result = dict(columns)
    children = [cpd for cpd in network.cpds.values() if _list_required_parents(network, cpd)]
    positions = compute_sequence_positions(first) if children else first
    for cpd in children:
        name = cpd.variable.name
        if isinstance(cpd, DiscreteCPD):
            result |= _build_discrete_rows(network, cpd, columns, positions)
        elif isinstance(cpd, ContinuousCPD) and name in columns:
            result[name] = _build_continuous_rows(network, cpd, columns, positions)
    for name in network.inputs:
        if name in network.discrete and network.variables[name].observed is None:
            # No factor reads the frames where it is still missing, so any state will do there.
            result[name] = np.maximum(columns.get(name, np.zeros(len(first), np.int64)), 0)
    return result


def fill_static_inputs(network: Network, columns: Columns, first: np.ndarray) -> Columns:
    """Fill the gaps in the `columns` of `network`'s static inputs from earlier frames. `first` starts each sequence."""
    for name in _list_static_inputs(network):
        if name in columns:
            sources = np.arange(len(first)) * (first | ~flag_missing_values(columns[name]))
            columns = {**columns, name: columns[name][np.maximum.accumulate(sources)]}
    return columns


def _list_static_inputs(network: Network) -> list[str]:
    return [name for name in network.inputs if network.variables[name].is_static]


def flag_missing_values(column: np.ndarray) -> np.ndarray:
    """Return whether each row of `column`, which holds state indices or rows of floats, has a missing value."""
    return column == MISSING if column.dtype.kind == "i" else np.isnan(column).any(axis=1)


def compute_sequence_positions(first: np.ndarray) -> np.ndarray:
    """Compute each frame's index within its sequence, given the booleans `first` that mark the sequences' starts."""
    indices = np.arange(len(first))
    return indices - np.maximum.accumulate(indices * first)


def gather_covariates(network: Network, cpd: CPD, columns: Columns, positions: np.ndarray) -> np.ndarray:
    """Gather the values of `cpd`'s continuous parents, shaped (frames, covariates), with NaN where they are missing.

    Args:
        network: The network that declares the parents.
        cpd: The child's CPD.
        columns: The values of the variables.
        positions: Each frame's index within its sequence.
    """
    covariates, offset = np.full((len(positions), cpd.variable.covariate_count), np.nan), 0
    for parent in cpd.variable.covariates:
        size = network.continuous[parent.name].size
        if parent.name in columns:
            frames = np.flatnonzero(positions >= parent.lag)
            covariates[frames, offset : offset + size] = columns[parent.name][frames - parent.lag]
        offset += size
    return covariates


class CovariateStream:
    """Applies `attach_covariates` to consecutive blocks of one sequence, keeping the frames that lags reach."""

    def __init__(self, network: Network) -> None:
        self._network = network
        # The discrete parents' lags count too: they decide which frames are initial.
        children = [cpd for cpd in network.cpds.values() if _list_required_parents(network, cpd)]
        self._max_lag = max((cpd.variable.max_lag for cpd in children), default=0)
        if _list_static_inputs(network):
            self._max_lag = max(self._max_lag, 1)
        self._history: dict[str, np.ndarray] = {}
        self._history_length = 0

    def push(self, columns: Columns) -> dict[str, np.ndarray]:
        """Return the next block's `columns` with their covariates. Errors count frames from the block's start."""
        offset = self._history_length
        joined = {name: np.concatenate([self._history[name], columns[name]]) for name in self._history} or columns
        frame_count = len(next(iter(joined.values())))
        first = np.arange(frame_count) == 0
        try:
            result = attach_covariates(self._network, joined, first)
        except FrameError as error:
            raise FrameError(error.frame - offset, error.problem) from None
        self._history_length = min(self._max_lag, frame_count)
        if self._history_length:
            joined = fill_static_inputs(self._network, joined, first)
            self._history = {name: column[-self._history_length :].copy() for name, column in joined.items()}
        return {name: column[offset:] for name, column in result.items()}


def _list_required_parents(network: Network, cpd: CPD) -> list[VariableRef]:
    """List the parents that inference cannot sum out: continuous ones, and discrete inputs that are not constant."""
    discrete_inputs = [
        parent
        for parent in cpd.variable.parents
        if network.cpds[parent.name].is_input and network.variables[parent.name].observed is None
    ]
    return [*cpd.variable.covariates, *discrete_inputs]


def _build_continuous_rows(network: Network, cpd: ContinuousCPD, columns: Columns, positions: np.ndarray) -> np.ndarray:
    values = columns[cpd.variable.name]
    is_scored = (positions >= cpd.variable.max_lag) & ~np.isnan(values.reshape(len(values), -1)).all(axis=1)
    for parent in cpd.variable.covariates:
        if parent.lag and parent.name in columns and not network.cpds[parent.name].is_input:
            is_scored &= ~_find_missing_frames(columns, parent, positions)
    for parent in _list_required_parents(network, cpd):
        _require_parent(network, cpd, parent, is_scored, columns, positions)
    if not cpd.variable.covariates:
        return values
    rows = np.concatenate([values, gather_covariates(network, cpd, columns, positions)], axis=1)
    rows[~is_scored, : cpd.size] = np.nan
    return rows


def _build_discrete_rows(network: Network, cpd: DiscreteCPD, columns: Columns, positions: np.ndarray) -> Columns:
    variable, is_scored = cpd.variable, np.ones(len(positions), bool)
    if variable.name in columns and variable.name not in network.parent_names:
        is_scored = columns[variable.name] != MISSING
    is_initial = positions < variable.max_lag
    for parent in _list_required_parents(network, cpd):
        is_in_initial = cpd.has_initial and not parent.lag and (parent in variable.parents or cpd.is_stationary)
        _require_parent(network, cpd, parent, is_scored & (~is_initial | is_in_initial), columns, positions)
    if not variable.covariates:
        return {}
    return {cpd.covariate_key: np.column_stack([gather_covariates(network, cpd, columns, positions), is_initial])}


def _find_missing_frames(columns: Columns, parent: VariableRef, positions: np.ndarray) -> np.ndarray:
    """Find the frames for which `parent` is within the sequence and has a missing value."""
    return np.roll(flag_missing_values(columns[parent.name]), parent.lag) & (positions >= parent.lag)


def _require_parent(
    network: Network, cpd: CPD, parent: VariableRef, is_required: np.ndarray, columns: Columns, positions: np.ndarray
) -> None:
    """Raise an error unless `parent` has a value for every frame of `cpd`'s variable that `is_required` marks."""
    if not is_required.any():
        return
    child = cpd.variable.name
    if network.cpds[parent.name].is_input:
        reason = f"it is an input, and {child!r} depends on {parent}"
    else:
        reason = f"{child!r} depends on {parent}, and a continuous parent must be observed"
    if parent.name not in columns:
        raise Error(f"the evidence has no values for {parent.name!r}; {reason}")
    frames = np.flatnonzero(is_required & _find_missing_frames(columns, parent, positions))
    if len(frames):
        raise FrameError(int(frames[0]) - parent.lag, f"{parent.name!r} is missing; {reason}")
