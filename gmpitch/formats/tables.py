"""CSV tables, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.byte_spans import SEPARATOR, factorise_spans, join_spans, parse_plain_decimals
from gmpitch.formats.files import read_text
from gmpitch.inference.evidence_values import MISSING_WORDS, factorise_values, parse_number

MAX_TABLE_BYTES = 2**30
MAX_TITLE_LINES = 30
_CHUNK_CHARACTERS = 2**16
_BLOCK_ROWS = 500  # With more lists than this alive, the garbage collector takes longer than the parsing.
_MAX_CELLS_PER_CHARACTER = 64  # Short rows are padded, which must not multiply a file's size without limit.
_MAX_PADDED_BYTES = 2**31 - 1
_BLOCK_CELLS = 2**15  # the cells that become Python strings at a time

_NUMBER = r"[-+]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?|-inf"
_FORMULA = rf"(?=[=+\-@\t\r])(?!(?:{_NUMBER})(?:\0|\Z))"
_FORMULA_CELL = re.compile(_FORMULA)
_JOINED_FORMULA_CELL = re.compile(rf"\0{_FORMULA}")
_ESCAPED_FORMULA_CELL = re.compile(r"'[=+\-@\t\r]")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(rb"(?<![^\0])[-+]?\d++,\d++(?![^\0])")
_NAN_BY_MISSING_WORD = dict.fromkeys(MISSING_WORDS, "nan")


def normalise_column_name(name: str) -> str:
    """Return a column's name as it is compared: without case or surrounding space, and with inner spaces as `_`."""
    return "_".join(name.casefold().split())


def find_column_index(header: Sequence[str], name: str) -> int | None:
    """Return the index of `name` in `header`: in the same case if there is one, otherwise in any; or None."""
    for normalise in (str.strip, normalise_column_name):
        matches = [index for index, cell in enumerate(header) if normalise(cell) == normalise(name)]
        if len(matches) > 1:
            raise Error(f"there are {len(matches)} columns named {name!r}; expected one")
        if matches:
            return matches[0]
    return None


class _RowBlock(NamedTuple):
    """Consecutive rows: their `line_numbers`, and their cells as UTF-8 `data`, with `SEPARATOR` after each."""

    line_numbers: Sequence[int]
    data: bytes


def _clean_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if _ESCAPED_FORMULA_CELL.match(cell) else cell


def _create_block(rows: Sequence[Sequence[str]], line_numbers: Sequence[int]) -> _RowBlock:
    return _RowBlock(line_numbers, SEPARATOR.join(chain(chain.from_iterable(rows), [""])).encode())


class Table:
    """Text cells under a header. They are kept as bytes, so a table takes little more memory than its file.

    Attributes:
        path: The file, for messages.
        header: The columns' names, as written.
        delimiter: The file's delimiter. A semicolon says that commas in numbers mark decimals.
    """

    def __init__(self, path: Path, header: list[str], blocks: Sequence[_RowBlock], delimiter: str) -> None:
        self.path, self.header, self.delimiter = path, header, delimiter
        self._line_numbers = [block.line_numbers for block in blocks]
        self._row_count = sum(map(len, self._line_numbers))
        self._bytes = b"".join(block.data for block in blocks)
        self._data = np.frombuffer(self._bytes, np.uint8)
        # Cell n, in the order of the file, is followed by the separator at index `_ends[n + 1]`.
        self._ends = np.full(self._row_count * len(header) + 1, -1, np.int32)
        cell_count = 1
        for start in range(0, len(self._data), _CHUNK_CHARACTERS):
            ends = np.flatnonzero(self._data[start : start + _CHUNK_CHARACTERS] == ord(SEPARATOR))
            self._ends[cell_count : cell_count + len(ends)] = start + ends
            cell_count += len(ends)

    @classmethod
    def from_rows(
        cls, path: Path, header: list[str], rows: Sequence[Sequence[str]], line_numbers: Sequence[int], delimiter: str
    ) -> "Table":
        """Create a table from `rows` that each have one cell per column of `header`, and their `line_numbers`."""
        if any(SEPARATOR in cell for row in rows for cell in row):
            raise Error(f"{path}: this is not a text table: it has NUL characters")
        return cls(path, header, [_create_block(rows, line_numbers)], delimiter)

    def __len__(self) -> int:
        return self._row_count

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or None. Raise `Error` if several have that name."""
        try:
            return find_column_index(self.header, name)
        except Error as error:
            raise Error(f"{self.path}: {error}") from None

    def get_line_number(self, row: int) -> int:
        """Return the line of the file, from 1, on which the row with index `row` starts."""
        for line_numbers in self._line_numbers:
            if row < len(line_numbers):
                return int(line_numbers[row])
            row -= len(line_numbers)
        raise IndexError(row)

    def get_texts(self, column: int | None, rows: slice | np.ndarray = slice(None)) -> list[str]:
        """Return the cells of `column` in `rows`, without surrounding space or the apostrophe that escapes a formula.

        If `column` is None, every row has an empty string.
        """
        if column is None:
            return [""] * len(self)
        joined = join_spans(self._data, *self._get_spans(column, rows))
        return list(map(_clean_cell if "'" in joined else str.strip, joined.split(SEPARATOR)[:-1]))

    def iterate_row_slices(self) -> Iterator[slice]:
        """Divide the rows into slices whose cells take little memory as strings."""
        step = max(_BLOCK_CELLS // len(self.header), _BLOCK_ROWS)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def factorise_column(self, column: int) -> tuple[list[str], np.ndarray]:
        """Return the distinct cells of `column` in order of appearance, and each row's index among them."""
        first_rows, codes = factorise_spans(self._data, *self._get_spans(column))
        cells = self.get_texts(column, first_rows)
        if len(set(cells)) == len(cells):
            return cells, codes
        distinct_cells, merged_codes = factorise_values(cells, len(cells))  # Some differ only in surrounding space.
        return distinct_cells, merged_codes[codes]

    def parse_numbers(self, column: int | None) -> np.ndarray:
        """Return the numbers of `column`, shaped (rows,): NaN for a missing cell, and for all if `column` is None.

        Raises:
            Error: For a cell that is not a number, or whose comma or point may mark either decimals or thousands.
        """
        if column is None:
            return np.full(len(self), np.nan)
        self._check_decimal_marks(column)
        numbers = parse_plain_decimals(self._data, *self._get_spans(column), decimal_mark=",")
        for start in range(0, len(self), _BLOCK_CELLS):
            rows = start + np.flatnonzero(np.isnan(numbers[start : start + _BLOCK_CELLS]))
            if len(rows):
                numbers[rows] = self._convert_cells(column, rows)
        return numbers

    def _convert_cells(self, column: int, rows: np.ndarray) -> np.ndarray:
        cells = [cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in self.get_texts(column, rows)]
        cells = list(map(_NAN_BY_MISSING_WORD.get, cells, cells))
        if "_" not in "".join(cells):  # `float` would accept Python's digit separator.
            with suppress(ValueError):
                return np.array(cells, float)
        row = next(row for row, cell in zip(rows.tolist(), cells, strict=True) if parse_number(cell) is None)
        raise self.create_cell_error(row, column, "expected a number")

    def create_cell_error(self, row: int, column: int | None, problem: str) -> Error:
        """Return an error of `problem`, with the file, the line of `row`, and the text in `column` unless None."""
        location = f"{self.path}, line {self.get_line_number(row)}"
        if column is None:
            return Error(f"{location}: {problem}")
        [cell] = self.get_texts(column, slice(row, row + 1))
        return Error(f"{location}, column {self.header[column]!r}: found {cell[:60]!r}; {problem}")

    def _get_spans(self, column: int, rows: slice | np.ndarray = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        width = len(self.header)
        return self._ends[column:-1:width][rows] + 1, self._ends[column + 1 :: width][rows]

    def _iterate_cells(self, column: int) -> Iterator[str]:
        return chain.from_iterable(self.get_texts(column, rows) for rows in self.iterate_row_slices())

    @cached_property
    def _has_commas(self) -> bool:
        return b"," in self._bytes

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return bool(_DECIMAL_COMMA.search(self._bytes))

    def _check_decimal_marks(self, column: int) -> None:
        """Raise `Error` if the commas or points of `column` may be thousands separators, as in 1,234."""
        if not self._has_commas:
            return
        texts = [join_spans(self._data, *self._get_spans(column, rows)) for rows in self.iterate_row_slices()]
        marks = [mark for mark in ",." if any(mark in text for text in texts)]
        if not marks or (marks == [","] and self.delimiter == ";"):
            return
        if marks == ["."] and not (self.delimiter == ";" and self._has_decimal_commas):
            return
        marked_cells = (cell for cell in self._iterate_cells(column) if marks[0] in cell)
        if len(marks) == 2 or all(map(_GROUPED_THOUSANDS.fullmatch, marked_cells)):
            row = next(row for row, cell in enumerate(self._iterate_cells(column)) if marks[0] in cell)
            mark_name = "comma" if marks[0] == "," else "point"
            problem = f"its {mark_name} may or may not mark decimals; write plain numbers with a point"
            raise self.create_cell_error(row, column, problem)


def read_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str,
    text: str | None = None,
    *,
    keep_blank_cells: bool = False,
) -> Table:
    """Read the table under the first line that is a header, with whichever of comma, semicolon and tab makes it one.

    Blank rows and repeats of the header are dropped.

    Args:
        path: The file.
        is_header: Tests a line's normalised cells.
        expected: Describes the header, for the message if there is none.
        text: The file's text, if it has been read already.
        keep_blank_cells: In a table of one column, read a blank line as an empty cell.
    """
    text = read_text(path, MAX_TABLE_BYTES) if text is None else text
    if SEPARATOR in text:
        raise Error(f"{path}: this is not a text table: it has NUL characters; save it as UTF-8 CSV")
    # Unlike StringIO, this does not hold four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.rstrip().encode() + b"\n"), "utf-8")
    for line_number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        for delimiter in sorted(",;\t", key=line.count, reverse=True):
            try:
                header = next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error as error:
                raise Error(f"{path}, line {line_number}: this is not a table that can be read: {error}") from None
            if is_header(list(map(normalise_column_name, header))):
                reader = _BodyReader(path, header, delimiter, lines, line_number, keep_blank_cells)
                return Table(path, header, reader.read_blocks(_MAX_CELLS_PER_CHARACTER * len(text)), delimiter)
    first_line = text[:1000].partition("\n")[0].strip()
    found = f"its first line is {first_line[:80]!r}" if text else "the file is empty"
    raise Error(f"{path}: expected a header with {expected}, but {found}")


class _BodyReader:
    """Parses the `lines` that follow a table's header, which is on line `header_line_number`."""

    def __init__(
        self,
        path: Path,
        header: list[str],
        delimiter: str,
        lines: TextIO,
        header_line_number: int,
        keep_blank_cells: bool,
    ) -> None:
        self._path, self._header, self._lines = path, header, lines
        self._next_line_number = header_line_number + 1
        self._drops_blank_rows = len(header) > 1 or not keep_blank_cells
        # In a table of one column a comma belongs to the cell, as in 1,5.
        self._delimiter = delimiter if len(header) > 1 else ";"
        self._header_bytes = self._delimiter.join(header).encode() or b"\n"
        self._separator_table = bytes.maketrans(f"{self._delimiter}\n".encode(), 2 * SEPARATOR.encode())

    def read_blocks(self, max_cell_count: int) -> list[_RowBlock]:
        blocks, cell_count, byte_count = [], 0, 0
        for block in self._iterate_blocks():
            blocks.append(block)
            cell_count += len(self._header) * len(block.line_numbers)
            byte_count += len(block.data)
            if cell_count > max_cell_count or byte_count > _MAX_PADDED_BYTES:
                raise Error(f"{self._path}: its rows have far fewer cells than its header of {len(self._header)}")
        return blocks

    def _iterate_blocks(self) -> Iterator[_RowBlock]:
        while chunk := self._lines.read(_CHUNK_CHARACTERS) + self._lines.readline():
            if '"' in chunk:  # A quoted cell may continue into the next chunk.
                yield from self._parse_csv(chain(io.StringIO(chunk), self._lines))
            elif block := self._split_plain_chunk(chunk):
                yield block
            else:
                yield from self._parse_csv(io.StringIO(chunk))

    def _split_plain_chunk(self, chunk: str) -> _RowBlock | None:
        """Split whole lines without quotation marks, with no list for each row. Return None if a row is irregular."""
        width, data = len(self._header), chunk.encode()
        characters = np.frombuffer(data, np.uint8)
        is_line_end = characters == ord("\n")
        line_ends = np.flatnonzero(is_line_end | (characters == ord(self._delimiter)))[width - 1 :: width]
        if len(line_ends) != np.count_nonzero(is_line_end) or not is_line_end[line_ends].all():
            return None
        # The search is slow, so it runs only if a line starts like a blank row, or starts and ends like the header.
        first_bytes = characters.take(line_ends + 1, mode="wrap")
        is_suspect = (first_bytes.view(np.int8) <= ord(" ")) | (first_bytes == ord(self._delimiter))
        is_suspect |= (first_bytes == self._header_bytes[0]) & (self._header_bytes[-1] in characters[line_ends - 1])
        if is_suspect.any() and self._dropped_line.search("\n" + chunk):
            return None
        first_line_number = self._next_line_number
        self._next_line_number += len(line_ends)
        return _RowBlock(range(first_line_number, self._next_line_number), data.translate(self._separator_table))

    @cached_property
    def _dropped_line(self) -> re.Pattern[str]:
        """Matches an unquoted line that `_regularise_rows` may drop."""
        header = f"{self._delimiter} *+".join(map(re.escape, self._header))
        blank = rf"|(?:[^\S\n]|{self._delimiter})*+" if self._drops_blank_rows else ""
        return re.compile(rf"\n(?: *+{header}{blank})\n")

    def _parse_csv(self, lines: Iterable[str]) -> Iterator[_RowBlock]:
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        first_line_number = self._next_line_number
        while rows := self._read_rows(reader):
            line_numbers: Sequence[int] = range(self._next_line_number, first_line_number + reader.line_num)
            self._next_line_number = first_line_number + reader.line_num
            if len(line_numbers) != len(rows) or not self._are_regular(rows):
                rows, line_numbers = self._regularise_rows(rows, line_numbers)
            if rows:
                yield _create_block(rows, line_numbers)

    def _read_rows(self, reader: Iterator[list[str]]) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, max(1, min(_BLOCK_ROWS, _CHUNK_CHARACTERS // len(self._header)))))
        except csv.Error as error:
            line_number = self._next_line_number + sum(map(_count_lines, rows))
            raise Error(f"{self._path}, line {line_number}: {error}; is a quotation mark left open?") from None
        return rows

    def _are_regular(self, rows: list[list[str]]) -> bool:
        """Return whether `rows` certainly need none of the checks of `_regularise_rows`, which are slower."""
        if set(map(len, rows)) != {len(self._header)} or "\n" in rows[-1][-1]:
            return False
        first_cells = [row[0] for row in rows]
        return self._header[0] not in first_cells and all(map(str.strip, first_cells))

    def _regularise_rows(self, rows: list[list[str]], lines: Sequence[int]) -> tuple[list[list[str]], Any]:
        """Pad short rows, and drop blank rows and repeated headers. Return the rows and their line numbers."""
        kept_rows, line_numbers, width = [], [], len(self._header)
        next_line_number = lines[0]
        for row in rows:
            line_number, row_text = next_line_number, "".join(row)
            next_line_number += 1 + row_text.count("\n")
            if ("\n" in row_text or len(row) != width) and self._has_stray_quote(row, next_line_number > lines[-1] + 1):
                raise Error(
                    f'{self._path}, line {line_number}: a quotation mark (") is left open, or used as a ditto mark; '
                    "close it, or write the value"
                )
            if self._drops_blank_rows and not row_text.strip():
                continue
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise Error(f"{self._path}, line {line_number}: found {len(row)} cells under a header of {width}")
                row = (row + [""] * width)[:width]
            if row != self._header:
                kept_rows.append(row)
                line_numbers.append(line_number)
        return kept_rows, np.array(line_numbers, np.int32)

    def _has_stray_quote(self, row: list[str], is_unterminated: bool) -> bool:
        """Return whether a quoted cell of `row` has absorbed other cells or rows, and is not a multi-line note."""
        width = len(self._header)
        for index, cell in enumerate(row):
            first_line, newline, rest = cell.partition("\n")
            starts_with_ditto_mark = first_line.lstrip(" ")[:1] in ("", self._delimiter)
            if cell and starts_with_ditto_mark:
                return True
            if newline:
                first_line_width = index + 1 + first_line.count(self._delimiter)
                last_line_width = len(row) - index + rest.rpartition("\n")[2].count(self._delimiter)
                if is_unterminated or len(row) != width or min(first_line_width, last_line_width) >= width:
                    return True
        return False


def _count_lines(row: Sequence[str]) -> int:
    return 1 + "".join(row).count("\n")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a `cell` that a spreadsheet would run as a formula. Reading removes it again."""
    return "'" + cell if _FORMULA_CELL.match(cell) else cell


def escape_formulas(cells: Sequence[str]) -> list[str]:
    """Apply `escape_formula` to the `cells` of a table that was read, in one pass."""
    joined = SEPARATOR + SEPARATOR.join(cells)
    return _JOINED_FORMULA_CELL.sub("\0'", joined).split(SEPARATOR)[1:]


def format_number(value: float) -> str:
    """Format `value` with ten significant digits, and NaN as NA."""
    return f"{value:.10g}" if value == value else "NA"


def format_rows(rows: Iterable[Sequence[object]]) -> str:
    """Format `rows` of cells that are already escaped as CSV lines."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format `header` and `rows` as CSV, with floats as by `format_number` and text as by `escape_formula`."""

    def format_cell(value: object) -> object:
        if isinstance(value, float):
            return format_number(value)
        return escape_formula(value) if isinstance(value, str) else value

    return format_rows(list(map(format_cell, row)) for row in chain([header], rows))
