"""Tracks as columns of text: CSV, MIREX, ESPS, and Praat's listings and spreadsheets."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gmpitch.errors import Error
from gmpitch.formats.tables import Table, normalise_column_name, read_table
from gmpitch.formats.track_points import convert_points_to_track, has_gaps, validate_times
from gmpitch.pitch.track import Track

_MAX_HEADER_LENGTH = 10_000
_MAX_TALKER_COUNT = 2
_ESPS_COLUMN_COUNT = 4
_F0_NAMES = "f0|f0_[12]|pitch|freq|frequency"
_COMMENT_START = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet's error value, such as #DIV/0!, is data.
_LINE = re.compile(r"[^\n-\r\x1c-\x1e\x85\u2028\u2029]+")  # as `str.splitlines` divides text
_BLOCK_ROW_COUNT = 4096  # Rows become Python floats a block at a time, since those take four times the memory.


def format_numeric_rows(columns: Sequence[np.ndarray], separator: str) -> str:
    """Return a line for each row of `columns`, which have equal lengths, with `separator` between the values."""
    line_format = separator.join(["%.12g"] * len(columns)) + "\n"
    blocks = []
    for start in range(0, len(columns[0]), _BLOCK_ROW_COUNT):
        rows = np.column_stack([column[start : start + _BLOCK_ROW_COUNT] for column in columns])
        blocks.append((line_format * len(rows)) % tuple(rows.ravel().tolist()))
    return "".join(blocks)


def serialise_csv(track: Track) -> bytes:
    """Return `track` as CSV with a header. A filled track has a `voiced` column."""
    data = io.BytesIO()
    for start in range(0, max(len(track), 1), _BLOCK_ROW_COUNT):
        columns = _get_csv_columns(track[start : start + _BLOCK_ROW_COUNT])
        if start == 0:
            data.write(",".join(columns).encode() + b"\n")
        data.write(format_numeric_rows(list(columns.values()), ",").encode())
    return data.getvalue()


def _get_csv_columns(track: Track) -> dict[str, np.ndarray]:
    talker_count = track.columns.shape[1]
    fields = {"f0": track.f0.round(3), "voiced": track.voicing, "confidence": track.confidence}
    columns = {"time": track.times.round(6)}
    for name, values in fields.items():
        if values is not None:
            for talker_number, column in enumerate(values.reshape(-1, talker_count).T, 1):
                columns[name if talker_count == 1 else f"{name}_{talker_number}"] = column.astype(float).round(4)
    return columns


def serialise_mirex(track: Track) -> bytes:
    """Return `track` as MIREX text.

    With one talker, the unvoiced frames of a filled track are negative. With several, a row lists the voiced pitches
    only, as the multi-pitch task requires.
    """
    times, f0 = track.times.round(6), track.f0.round(3)
    if track.columns.shape[1] == 1:
        return format_numeric_rows([times, np.where(track.voiced | (f0 == 0), f0, -f0)], "\t").encode()
    text = format_numeric_rows([times, *np.where(track.voiced, f0, np.nan).T], "\t")
    return text.replace("\tnan", "").encode()


def serialise_esps(track: Track) -> bytes:
    """Return a one-talker `track` as get_f0's four columns. RMS is written as 0, and confidence as the peak."""
    peaks = track.voiced if track.confidence is None else track.confidence.round(4)
    return format_numeric_rows([track.f0.round(3), track.voiced, np.zeros(len(track)), peaks], " ").encode()


def parse_text_track(text: str, path: Path) -> Track | np.ndarray:
    """Parse a track from columns of text, with or without a header.

    Args:
        text: The file's contents.
        path: The file's path, for error messages.

    Returns:
        The track or, if the file has no times, its F0 in Hz shaped (frames,).

    Raises:
        Error: A cell is not a number, or the columns cannot be identified.
    """
    text = text.replace("--undefined--", "0")
    first_line = next(filter(_is_data_line, (line[0] for line in _LINE.finditer(text))), "")
    if _is_numeric_line(first_line):
        delimiter = _detect_delimiter(first_line.replace('"', ""))
        return _build_headerless_track(_read_headerless_columns(path, delimiter, text.splitlines()))
    if not re.search(r"[,;\t]", first_line) and _is_header(_replace_spaces(first_line).split("\t")):
        text = "\n".join(map(_replace_spaces, text.splitlines()))
    table = read_table(path, _is_header, "`time` and `f0`", text)
    if not len(table):
        raise Error("found no rows; expected rows with a time and one or two pitches")
    times = table.parse_numbers(_find_columns(table.header, "time")[0])
    f0, voicing, confidence = (
        [table.parse_numbers(index) for index in _find_columns(table.header, names)]
        for names in (_F0_NAMES, "voiced|voiced_[12]", "confidence|confidence_[12]")
    )
    return _build_track(times, f0, voicing, confidence)


def has_track_header(path: Path) -> bool:
    """Return whether the first line of the CSV file `path` names a time and a pitch column."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return _is_header(re.split(r'[,;\t"]', file.readline(_MAX_HEADER_LENGTH)))
    except OSError:
        return False


def _is_data_line(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT_START.match(line)


def _is_numeric_line(line: str) -> bool:
    try:
        return bool([float(cell) for cell in re.findall(r'[^\s,;"]+', line)])
    except ValueError:
        return False


def _detect_delimiter(line: str) -> str | None:
    """Return the delimiter of a line of numbers, or None for white space."""
    if ";" in line:
        return ";"
    return "," if "," in line and not re.search(r"\d\s+[-+.\dnN]", line) else None


def _replace_spaces(line: str) -> str:
    """Return `line` with tabs between its cells. A unit in brackets stays with its column's name."""
    return "\t".join(line.split()).replace("\t(", " (").replace("\t[", " [")


def _find_columns(header: Sequence[str], name_pattern: str) -> list[int]:
    with_unit = rf"({name_pattern})[ _]?([(\[]?(s|sec|hz)[)\]]?)?"
    return [index for index, cell in enumerate(header) if re.fullmatch(with_unit, normalise_column_name(cell))]


def _is_header(cells: list[str]) -> bool:
    return bool(_find_columns(cells, "time") and _find_columns(cells, _F0_NAMES))


def _read_headerless_columns(path: Path, delimiter: str | None, lines: list[str]) -> list[np.ndarray]:
    first_data_index = next(index for index, line in enumerate(lines) if _is_data_line(line))
    try:  # NumPy reads regular rows ten times as fast as `_split_headerless_lines`.
        return list(np.loadtxt(lines[first_data_index:], delimiter=delimiter, comments=None, ndmin=2).T)
    except ValueError:
        table = _split_headerless_lines(path, delimiter, lines)
    return [table.parse_numbers(index) for index in range(len(table.header))]


def _split_headerless_lines(path: Path, delimiter: str | None, lines: list[str]) -> Table:
    rows = {
        number: [cell.strip('" ') for cell in line.split(delimiter)]
        for number, line in enumerate(lines, 1)
        if _is_data_line(line)
    }
    widths = [len(cells) for cells in rows.values()]
    width = widths[0] if widths else 0
    # Multi-pitch MIREX rows omit unvoiced pitches. In a file that writes them as 0, a short row is damage.
    has_zero_pitch = any(not cell.strip("0.") for cells in rows.values() for cell in cells[1:])
    if delimiter is None and not has_zero_pitch and max(widths, default=0) <= 1 + _MAX_TALKER_COUNT:
        width = max(widths, default=0)
        rows = {number: cells + ["0"] * (width - len(cells)) for number, cells in rows.items()}
    for number, cells in rows.items():
        if len(cells) != width:
            raise Error(f"{path}, line {number}: found {len(cells)} values; the first line has {width}")
    return Table.from_rows(path, [str(index + 1) for index in range(width)], list(rows.values()), list(rows), ";")


def _build_headerless_track(columns: list[np.ndarray]) -> Track | np.ndarray:
    """Identify the columns by their number and their values."""
    if len(columns) == 1:
        return columns[0]
    if len(columns) == _ESPS_COLUMN_COUNT and _is_probability(columns[1]):
        return np.where(columns[1] == 0, columns[0] * 0, columns[0])
    times, *f0 = columns
    if len(f0) == 2 and _is_probability(f0[1]) and f0[1].any():
        is_flag = np.isin(f0[1], (0, 1)).all()
        return _build_track(times, f0[:1], f0[1:], []) if is_flag else _build_track(times, f0[:1], [], f0[1:])
    validate_times(times)
    if len(f0) == 1 and (f0[0] > 0).all() and has_gaps(times):
        return convert_points_to_track(times, f0[0], 0.0, times[-1] + np.diff(times).min())
    return _build_track(times, f0, [], [])


def _is_probability(values: np.ndarray) -> bool:
    return not ((values < 0) | (values > 1)).any()


def _build_track(
    times: np.ndarray, f0: list[np.ndarray], voicing: list[np.ndarray], confidence: list[np.ndarray]
) -> Track:
    """Each list has a column for each talker. `voicing` and `confidence` are ignored unless they match `f0`."""
    if len(f0) > _MAX_TALKER_COUNT:
        raise Error(f"found {len(f0)} columns of pitch; expected one or two, or a header that names `time` and `f0`")
    if len(voicing) == len(f0):
        f0 = [np.where((flags == 0) & (hertz > 0), 0.0, hertz) for hertz, flags in zip(f0, voicing, strict=True)]
    has_confidence = len(confidence) == len(f0) and all(map(_is_probability, confidence))
    track = Track(times, np.column_stack(f0), np.column_stack(confidence) if has_confidence else None)
    return track.split_columns()[0] if len(f0) == 1 else track
