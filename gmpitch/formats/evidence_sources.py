"""Reading evidence from whatever `learn` and the queries accept: a table, a DataFrame, a mapping, or a list of them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.errors import Error, FrameError
from gmpitch.formats.evidence_tables import (
    SEQUENCE_COLUMN,
    ColumnSource,
    CsvColumns,
    DataFrameColumns,
    convert_columns,
    group_rows,
    open_evidence_table,
)
from gmpitch.formats.tables import Table, find_column_index
from gmpitch.inference.errors import ZeroProbabilityError
from gmpitch.inference.evidence import Evidence, concatenate_evidence, validate_evidence
from gmpitch.inference.evidence_values import factorise_column
from gmpitch.network.graph import Network
from gmpitch.progress import Progress


@dataclass(frozen=True)
class Observations:
    """Validated evidence, with where each frame came from.

    Attributes:
        evidence: The sequences, end to end, in order of first appearance.
        rows: The input row of each frame, or None if they are in the same order. They differ where a table
            interleaves its sequences.
        sequence_names: Each sequence's name, if the data was one table with a `sequence` column.
        describe_row: Returns the location of an input row for a message, or None if its frame says as much.
        table: The file that was read, if the data was one file.
    """

    evidence: Evidence
    rows: np.ndarray | None = None
    sequence_names: list[str] | None = None
    describe_row: Callable[[int], str | None] | None = None
    table: Table | None = None

    def get_sequence_names(self) -> list[str]:
        """Return `sequence_names`, or else each sequence's number from 1."""
        return self.sequence_names or [str(index + 1) for index in range(np.count_nonzero(self.evidence.first))]

    def restore_row_order(self, frames: np.ndarray) -> np.ndarray:
        """Reorder `frames`, which has one entry per frame on axis 0, to the order of the input rows."""
        if self.rows is None:
            return frames
        restored = np.empty_like(frames)
        restored[self.rows] = frames
        return restored

    def report_variables(self, progress: Progress) -> None:
        """Tell `progress` which variables a file observes, since a misspelt column is ignored like any other."""
        if self.table is not None:
            progress.note(f"{self.table.path}: observed {', '.join(self.evidence.values)}")

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add the line, row or sequence to the errors about a frame that are raised inside."""
        try:
            yield
        except FrameError as error:
            starts = np.flatnonzero(self.evidence.first[: error.frame + 1])
            location = self._describe_frame(error.frame)
            if location is None and not self.evidence.first[1:].any():
                raise
            location = location or f"sequence {len(starts) - 1}, frame {error.frame - starts[-1]}"
            raise Error(f"{location}: {error.problem}") from None
        except ZeroProbabilityError as error:
            location = self._describe_frame(np.flatnonzero(self.evidence.first)[error.sequence or 0] + error.frame)
            if location is None:
                raise
            raise Error(f"{location}: {error}") from error

    def _describe_frame(self, frame: int) -> str | None:
        row = int(frame if self.rows is None else self.rows[frame])
        return self.describe_row(row) if self.describe_row else None


def read_observations(network: Network, data: Any) -> Observations:
    """Read and validate evidence.

    Args:
        network: The network that declares the variables.
        data: A table's path; a DataFrame; a mapping from variables to one value per frame; or a list of these. A
            `sequence` column divides the rows into sequences. Other columns of a table or DataFrame are ignored.
    """
    if isinstance(data, Observations):
        return data
    if _is_single_source(data):
        return _read_source(network, data)
    sources = list(_iterate_sources(data))
    if not sources:
        raise Error("there are no frames in the data")
    return _read_uniform_mappings(network, sources) or _concatenate_observations(network, sources)


class BlockReader:
    """Reads consecutive blocks of one sequence of evidence for `network`, as live decoding receives them."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._sequence_name: str | None = None

    def read_block(self, data: Any) -> Evidence:
        """Read and validate `data`, which is as for `read_observations`. Raise `Error` if it has a second sequence."""
        observations = read_observations(self._network, data)
        if np.count_nonzero(observations.evidence.first) > 1:
            raise Error("found several sequences in a block; expected one, since each needs its own live decoder")
        if observations.sequence_names:
            [name] = observations.sequence_names
            if self._sequence_name not in (None, name):
                raise Error(
                    f"found a block of the sequence {name!r}; expected {self._sequence_name!r}, "
                    "since each sequence needs its own live decoder"
                )
            self._sequence_name = name
        return observations.evidence


def count_values(data: Any, name: str) -> Counter[object]:
    """Count each distinct value of the variable `name` in `data`, which is as for `read_observations`."""
    counts: Counter[object] = Counter()
    for source in _iterate_sources(data):
        if isinstance(source, Mapping):
            distinct_values, codes = factorise_column(source.get(name, []))
        else:
            columns = _open_columns(source, [name])
            index = find_column_index(columns.header, name)
            distinct_values, codes = factorise_column([]) if index is None else columns.factorise(index)
        for value, count in zip(distinct_values, np.bincount(codes).tolist(), strict=True):
            counts[value] += count
    return counts


def _is_single_source(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) or hasattr(data, "items") or hasattr(data, "columns")


def _iterate_sources(data: Any) -> Iterator[Any]:
    if _is_single_source(data):
        yield data
    elif isinstance(data, np.ndarray | bytes) or not hasattr(data, "__iter__"):
        raise Error(
            f"found evidence of type {type(data).__name__}; expected a mapping from variables to values, a DataFrame, "
            "a table's path, or a list of them"
        )
    else:
        for item in data:
            yield from (item,) if type(item) is dict else _iterate_sources(item)


def _open_columns(source: Any, variables: Network | Sequence[str]) -> ColumnSource:
    if isinstance(source, str | os.PathLike):
        return CsvColumns(open_evidence_table(Path(source), variables))
    return DataFrameColumns(source)


def _read_source(network: Network, source: Any) -> Observations:
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        columns = _open_columns(source, network)
        table = columns.table if isinstance(columns, CsvColumns) else None
        return Observations(*convert_columns(network, columns), columns.describe_row, table)
    if SEQUENCE_COLUMN not in source or SEQUENCE_COLUMN in network.variables:
        return Observations(validate_evidence(network, source))
    evidence = validate_evidence(network, {name: column for name, column in source.items() if name != SEQUENCE_COLUMN})
    labels, codes = factorise_column(source[SEQUENCE_COLUMN])
    if len(codes) != len(evidence):
        raise Error(f"found {len(codes)} values of `{SEQUENCE_COLUMN}`; expected {len(evidence)}, one for each frame")
    return Observations(*group_rows(evidence.values, labels, codes))


def _read_uniform_mappings(network: Network, sources: Sequence[Any]) -> Observations | None:
    """Validate many dicts of one form in a single pass. Return None if they differ, or if one is invalid."""
    names = sources[0].keys() if type(sources[0]) is dict else None
    if not names or any(type(source) is not dict or source.keys() != names for source in sources):
        return None
    columns: dict[str, Any] = {}
    lengths = set()
    try:
        for name in names:
            parts = [source[name] for source in sources]
            lengths.add(tuple(map(len, parts)))
            types = set(map(type, parts))
            if types == {list}:
                columns[name] = list(chain.from_iterable(parts))
            elif types == {np.ndarray} and len({part.dtype.kind for part in parts}) == 1:
                columns[name] = np.concatenate(parts)
            else:
                return None
        evidence = validate_evidence(network, columns)
    except (TypeError, ValueError):
        return None
    if len(lengths) > 1:
        return None
    ends = np.cumsum(lengths.pop())
    evidence.first[ends[ends < len(evidence)]] = True
    return Observations(evidence)


def _concatenate_observations(network: Network, sources: Sequence[Any]) -> Observations:
    parts = []
    for index, source in enumerate(sources):
        try:
            parts.append(_read_source(network, source))
        except Error as error:
            if len(sources) == 1 or isinstance(source, str | os.PathLike):
                raise
            raise Error(f"sequence {index}: {error}") from None
    offsets = np.cumsum([0, *(len(part.evidence) for part in parts)])

    def describe_row(row: int) -> str | None:
        index = int(np.searchsorted(offsets, row, side="right")) - 1
        describe_file_row = None if parts[index].table is None else parts[index].describe_row
        return describe_file_row(row - int(offsets[index])) if describe_file_row else None

    rows = None
    if any(part.rows is not None for part in parts):
        own_rows = [np.arange(len(part.evidence)) if part.rows is None else part.rows for part in parts]
        rows = np.concatenate(own_rows) + np.repeat(offsets[:-1], np.diff(offsets))
    return Observations(concatenate_evidence([part.evidence for part in parts]), rows, None, describe_row)
