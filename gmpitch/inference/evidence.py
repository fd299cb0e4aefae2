"""Evidence: validated values of one or more sequences, and the pattern of what they observe."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gmpitch.errors import Error, FrameError, format_unknown_name
from gmpitch.inference.covariates import attach_covariates
from gmpitch.inference.evidence_values import MISSING, convert_to_floats, convert_to_state_indices
from gmpitch.network.cpd import ContinuousCPD
from gmpitch.network.graph import Network


class ObservationPattern(NamedTuple):
    """The variables that evidence names, and the discrete ones among them that may be missing in some frames."""

    named: frozenset[str]
    partially_observed: frozenset[str] = frozenset()


@dataclass
class Evidence:
    """One sequence, or several end to end.

    Attributes:
        values: By variable, state indices (-1 where missing) or floats (NaN where missing), with frames on axis 0.
        first: Booleans shaped (frames,), true where a sequence starts.
    """

    values: dict[str, np.ndarray]
    first: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, frames: slice | np.ndarray) -> "Evidence":
        return Evidence({name: values[frames] for name, values in self.values.items()}, self.first[frames])

    @property
    def last(self) -> np.ndarray:
        """Booleans shaped (frames,), true where a sequence ends."""
        return np.append(self.first[1:], True)[: len(self)]

    def drop_variables(self, names: Collection[str]) -> "Evidence":
        """Return the evidence with the variables `names` left out."""
        return Evidence({name: values for name, values in self.values.items() if name not in names}, self.first)

    def split_sequences(self) -> list["Evidence"]:
        """Split the evidence into views of its sequences."""
        starts = np.flatnonzero(self.first).tolist()
        return [self[start:stop] for start, stop in zip(starts, [*starts[1:], len(self)], strict=False)]

    def pattern(self, network: Network) -> ObservationPattern:
        """Return which variables of `network` are observed, and which of them have gaps."""
        partially_observed = set()
        for name in self.values.keys() & network.discrete.keys():
            values = self.values[name][~self.first] if name in network.absent else self.values[name]
            if values.min(initial=0) < 0:
                partially_observed.add(name)
        return ObservationPattern(frozenset(self.values), frozenset(partially_observed))


def create_sequence(values: dict[str, np.ndarray], frame_count: int, *, starts: bool = True) -> Evidence:
    """Wrap `frame_count` frames of validated `values` as a sequence, or as its continuation if not `starts`."""
    first = np.zeros(frame_count, bool)
    first[:1] = starts
    return Evidence(values, first)


def create_missing_values(template: np.ndarray, frame_count: int) -> np.ndarray:
    """Return `frame_count` missing frames with the type and frame shape of `template`."""
    fill_value = MISSING if template.dtype.kind == "i" else np.nan
    return np.full((frame_count, *template.shape[1:]), fill_value, template.dtype)


def concatenate_evidence(parts: Sequence[Evidence]) -> Evidence:
    """Join `parts` end to end. A variable that only some of them name is missing in the others."""
    if len(parts) == 1:
        return parts[0]
    templates = {name: column for part in parts for name, column in part.values.items()}
    values = {
        name: np.concatenate(
            [part.values[name] if name in part.values else create_missing_values(template, len(part)) for part in parts]
        )
        for name, template in templates.items()
    }
    return Evidence(values, np.concatenate([part.first for part in parts]))


@contextmanager
def prefix_variable_errors(name: str) -> Iterator[None]:
    """Report the errors of converting a column as errors in the evidence for the variable `name`."""
    try:
        yield
    except FrameError as error:
        raise FrameError(error.frame, f"evidence for {name!r}: {error.problem}") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"evidence for {name!r}: {error}") from None


def validate_evidence(network: Network, columns: Mapping[str, Any]) -> Evidence:
    """Convert a user's values to one sequence of evidence.

    Args:
        network: The network that declares the variables.
        columns: For each observed variable, a list or array with one value per frame.

    Raises:
        FrameError: For a value that its variable cannot take.
        Error: For an unknown variable, a wrong shape, or columns of different lengths.
    """
    if not hasattr(columns, "items"):
        raise Error(f"found evidence of type {type(columns).__name__}; expected a mapping from variables to values")
    values = {}
    for name, column in columns.items():
        if name not in network.variables:
            raise Error(format_unknown_name("variable", name, network.variables))
        with prefix_variable_errors(name):
            if states := network.variables[name].states:
                values[name] = convert_to_state_indices(column, states)
            else:
                values[name] = convert_to_floats(column, network.continuous[name])
    lengths = {name: len(column) for name, column in values.items()}
    if len(set(lengths.values())) != 1:
        raise Error(f"expected evidence for at least one variable, all of one length; found the lengths {lengths}")
    return create_sequence(values, max(lengths.values()))


def encode_evidence(network: Network, evidence: Evidence) -> Evidence:
    """Return validated `evidence` with its covariates, and each continuous variable of `network` encoded by its CPD.

    Raises:
        FrameError: For a value outside its family's support, or a missing covariate.
    """
    values = {
        name: _encode_column(network.continuous[name], column, evidence.first) if name in network.continuous else column
        for name, column in attach_covariates(network, evidence.values, evidence.first).items()
    }
    return Evidence(values, evidence.first)


def _encode_column(cpd: ContinuousCPD, column: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Encode all frames in one call, unless the CPD reads neighbouring frames: those must not cross sequences."""
    if not len(column):
        return column
    if (cpd.context == (0, 0) and cpd.stride == 1) or not first[1:].any():
        return cpd.encode(column)
    return np.concatenate([cpd.encode(sequence) for sequence in np.split(column, np.flatnonzero(first[1:]) + 1)])
