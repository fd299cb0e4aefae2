"""Tables of evidence, from CSV files and DataFrames alike, and the tables of results that extend them."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from gmpitch.errors import Error, FrameError, prefix_errors
from gmpitch.formats.files import read_text
from gmpitch.formats.tables import (
    MAX_TABLE_BYTES,
    Table,
    escape_formula,
    escape_formulas,
    find_column_index,
    format_number,
    format_rows,
    format_table,
    normalise_column_name,
    read_table,
)
from gmpitch.inference.evidence import Evidence, create_sequence, prefix_variable_errors, validate_evidence
from gmpitch.inference.evidence_values import (
    convert_to_floats,
    factorise_column,
    look_up_states,
    parse_number,
    parse_numbers,
)
from gmpitch.network.graph import Network

SEQUENCE_COLUMN = "sequence"
_TOTAL_LABELS = ("total", "totals", "grand total")
_UNNAMED_SEQUENCE_LABELS = frozenset({"", "nan", "None", "<NA>", "NaT"})


class GroupedRows(NamedTuple):
    """Rows that are divided into sequences.

    Attributes:
        evidence: The sequences end to end, in order of first appearance.
        rows: The input row of each frame, or None if no row has moved.
        sequence_names: Each sequence's name, or None if there is no `sequence` column.
    """

    evidence: Evidence
    rows: np.ndarray | None = None
    sequence_names: list[str] | None = None


class ColumnSource(Protocol):
    """Named columns of equal length. `name` is the source's name in messages, if it has one."""

    name: str | None
    header: list[str]

    def factorise(self, column: int) -> tuple[list[Any], np.ndarray]:
        """Return the distinct values of `column`, and each row's index among them."""

    def parse_numbers(self, column: int) -> np.ndarray:
        """Return `column` as floats, with NaN where it is missing."""

    def describe_row(self, row: int) -> str:
        """Return the location of `row` for a message."""


class CsvColumns:
    """The `ColumnSource` of a table that was read from a file."""

    def __init__(self, table: Table) -> None:
        self.table, self.header = table, table.header
        self.name: str | None = str(table.path)

    def factorise(self, column: int) -> tuple[list[Any], np.ndarray]:
        return self.table.factorise_column(column)

    def parse_numbers(self, column: int) -> np.ndarray:
        return self.table.parse_numbers(column)

    def describe_row(self, row: int) -> str:
        return f"{self.name}, line {self.table.get_line_number(row)}"


class DataFrameColumns:
    """The `ColumnSource` of a DataFrame. A level of its index that is named `sequence` counts as a column."""

    name: str | None = None

    def __init__(self, frame: Any) -> None:
        if SEQUENCE_COLUMN in getattr(getattr(frame, "index", None), "names", ()) and SEQUENCE_COLUMN not in frame:
            frame = frame.reset_index(SEQUENCE_COLUMN)
        self._frame, self._labels = frame, list(frame.columns)
        self.header = list(map(str, self._labels))

    def factorise(self, column: int) -> tuple[list[Any], np.ndarray]:
        return factorise_column(self._frame[self._labels[column]])

    def parse_numbers(self, column: int) -> np.ndarray:
        with prefix_variable_errors(self.header[column]):
            return parse_numbers(self._frame[self._labels[column]])

    def describe_row(self, row: int) -> str:
        return f"row {row}"


def get_column_names(network: Network, name: str) -> list[str]:
    """Return the columns of `network`'s variable `name`: NAME, or NAME_1, NAME_2, ... for several dimensions."""
    size = prod(network.continuous[name].value_shape) if name in network.continuous else 1
    return [name] if size == 1 else [f"{name}_{number}" for number in range(1, size + 1)]


def open_evidence_table(path: Path, variables: Network | Sequence[str]) -> Table:
    """Read the table at `path`, whose header is the first line that names a column of one of `variables`."""
    if isinstance(variables, Network):
        column_names = [get_column_names(variables, name) for name in variables.variables]
    else:
        column_names = [[name] for name in variables]
    known = {normalise_column_name(column) for columns in column_names for column in columns}
    expected = "a column for one of the variables " + ", ".join(columns[0] for columns in column_names[:12])
    text = read_text(path, MAX_TABLE_BYTES)
    table = read_table(path, lambda header: not known.isdisjoint(header), expected, text, keep_blank_cells=True)
    if not len(table):
        raise Error(f"{path}: the table has no rows")
    if len(table.header) > 1 and normalise_column_name(table.header[0]) not in known:
        _reject_footer(table, text)
    return table


def _reject_footer(table: Table, text: str) -> None:
    """Raise `Error` if the last line of `text` is a note or totals. No variable reads its first cell to refuse it."""
    first_cell, delimiter, _ = text[-1000:].rstrip("\r\n").rpartition("\n")[2].partition(table.delimiter)
    if not delimiter and '"' not in first_cell and parse_number(first_cell.strip() or "0") is None:
        raise table.create_cell_error(len(table) - 1, 0, "a note under the table is not a frame; delete it")
    if first_cell.strip('" :').casefold() in _TOTAL_LABELS and text.count(first_cell + delimiter) == 1:
        raise table.create_cell_error(len(table) - 1, 0, "a row of totals is not a frame; delete it")


def convert_columns(network: Network, source: ColumnSource) -> GroupedRows:
    """Convert the columns of `source` that name variables of `network` to evidence."""
    with prefix_errors(source.name):
        indices_by_variable = _match_columns(network, source.header)
        has_own_sequence = SEQUENCE_COLUMN in map(normalise_column_name, network.variables)
        sequence_index = None if has_own_sequence else find_column_index(source.header, SEQUENCE_COLUMN)
    try:
        values = {
            name: _convert_variable(network, name, source, indices) for name, indices in indices_by_variable.items()
        }
        if sequence_index is None:
            return GroupedRows(create_sequence(values, len(next(iter(values.values())))))
        return group_rows(values, *source.factorise(sequence_index))
    except FrameError as error:
        raise Error(f"{source.describe_row(error.frame)}: {error.problem}") from None


def _match_columns(network: Network, header: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices in `header` of the columns of each variable that has any."""
    column_names = {name: get_column_names(network, name) for name in network.variables}
    exact_names = {column for columns in column_names.values() for column in columns}
    candidates: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        candidates.setdefault(normalise_column_name(cell), []).append(index)

    def find_index(column: str) -> int | None:
        # A column with exactly another variable's name is not this one's in another case.
        indices = [
            index
            for index in candidates.get(normalise_column_name(column), ())
            if header[index].strip() == column or header[index].strip() not in exact_names
        ]
        match = find_column_index([header[index] for index in indices], column)
        return None if match is None else indices[match]

    indices_by_variable = {}
    for name, columns in column_names.items():
        matches = list(map(find_index, columns))
        indices = [index for index in matches if index is not None]
        if 0 < len(indices) < len(columns):
            missing = columns[matches.index(None)]
            raise Error(f"{name!r} needs the columns {columns[0]} to {columns[-1]}; {missing} is missing")
        if indices:
            indices_by_variable[name] = indices
    if not indices_by_variable:
        expected = ", ".join(columns[0] for columns in list(column_names.values())[:12])
        raise Error(f"found the columns {', '.join(header[:12])}; expected one of the variables {expected}")
    return indices_by_variable


def _convert_variable(network: Network, name: str, source: ColumnSource, indices: Sequence[int]) -> np.ndarray:
    if states := network.variables[name].states:
        with prefix_variable_errors(name):
            return look_up_states(*source.factorise(indices[0]), states)
    columns = [source.parse_numbers(index) for index in indices]
    with prefix_variable_errors(name):
        return convert_to_floats(np.stack(columns, 1) if len(columns) > 1 else columns[0], network.continuous[name])


def group_rows(values: dict[str, np.ndarray], labels: Sequence[object], codes: np.ndarray) -> GroupedRows:
    """Divide rows into sequences.

    Args:
        values: Each variable's validated column.
        labels: The distinct names of the sequences, in order of first appearance.
        codes: Each row's index in `labels`.
    """
    texts = list(map(str, labels))
    if not _UNNAMED_SEQUENCE_LABELS.isdisjoint(texts):
        unnamed = next(code for code, text in enumerate(texts) if text in _UNNAMED_SEQUENCE_LABELS)
        raise FrameError(int(np.argmax(codes == unnamed)), "expected the name of this row's sequence")
    if texts and texts[codes[-1]].casefold() in _TOTAL_LABELS and (codes == codes[-1]).sum() == 1:
        raise FrameError(len(codes) - 1, "a row of totals is not a sequence; delete it")
    rows = None
    if (codes[1:] < codes[:-1]).any():
        rows = np.argsort(codes, kind="stable")
        codes, values = codes[rows], {name: column[rows] for name, column in values.items()}
    first = np.ones(len(codes), bool)
    first[1:] = codes[1:] != codes[:-1]
    return GroupedRows(Evidence(values, first), rows, texts)


class ResultColumn(NamedTuple):
    """One value for each row of a table.

    Attributes:
        values: Floats; or state indices, with -1 for NA.
        state_names: The names of the states, if `values` holds indices.
        gaps: The rows to fill in, if the table has this column already.
    """

    values: np.ndarray
    state_names: Sequence[str] | None = None
    gaps: np.ndarray | None = None


def append_result_columns(table: Table, results: Mapping[str, ResultColumn]) -> str:
    """Return `table` as CSV, followed by the columns of `results`, by name."""
    added_names = [name for name, result in results.items() if result.gaps is None]
    parts = [format_table([*table.header, *added_names], ())]
    parts += (format_rows(zip(*columns, strict=True)) for columns in _iterate_result_blocks(table, results))
    return "".join(parts)


def _iterate_result_blocks(table: Table, results: Mapping[str, ResultColumn]) -> Iterator[list[list[str]]]:
    """Yield the escaped cells of each block of rows, by column."""
    cells_by_state = {
        name: np.array([*map(escape_formula, result.state_names), "NA"], object)
        for name, result in results.items()
        if result.state_names is not None
    }
    filled_indices = {name: table.find_column(name) for name, result in results.items() if result.gaps is not None}
    for rows in table.iterate_row_slices():
        columns = [escape_formulas(table.get_texts(index, rows)) for index in range(len(table.header))]
        for name, result in results.items():
            if name in cells_by_state:
                cells = cells_by_state[name][result.values[rows]].tolist()
            else:
                cells = list(map(format_number, result.values[rows].tolist()))
            if result.gaps is not None and (index := filled_indices[name]) is not None:
                for row in np.flatnonzero(result.gaps[rows]).tolist():
                    columns[index][row] = cells[row]
            else:
                columns.append(cells)
        yield columns


def _format_states(network: Network, name: str, indices: np.ndarray) -> list[object]:
    """Return the names of the states of the variable `name` at `indices`, with NA for -1."""
    return np.array([*network.get_state_names(name), "NA"], object)[indices].tolist()


def format_evidence_table(network: Network, sequences: Sequence[Mapping[str, Any]], names: list[str] | None) -> str:
    """Format `sequences` of evidence for `network` as CSV, with a `sequence` column if they have `names`."""
    header = [column for name in sequences[0] for column in get_column_names(network, name)]
    rows: list[Sequence[object]] = []
    for index, sequence in enumerate(sequences):
        evidence = validate_evidence(network, sequence)
        columns: list[Sequence[object]] = [[names[index]] * len(evidence)] if names else []
        for name, values in evidence.values.items():
            columns += [_format_states(network, name, values)] if name in network.discrete else values.T.tolist()
        rows += zip(*columns, strict=True)
    return format_table([SEQUENCE_COLUMN, *header] if names else header, rows)
