"""Praat TextGrids: read in the long, short, chronological and binary forms, and written in the long form."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.files import PathLike, read_bytes
from gmpitch.formats.praat import CHRONOLOGICAL_TEXTGRID, TextReader, ValueReader, format_text_header, open_praat_object

MAX_TEXTGRID_BYTES = 2**28
_INTERVAL_TIER_CLASS, _POINT_TIER_CLASS = "IntervalTier", "TextTier"


class Interval(NamedTuple):
    """A labelled time span in seconds. A point has `start == end`."""

    start: float
    end: float
    label: str


class Tier(NamedTuple):
    """A named list of intervals or points, sorted by time."""

    name: str
    intervals: list[Interval]
    is_point_tier: bool = False


class TextGrid(NamedTuple):
    """Tiers over the time domain from `start` to `end`, in seconds."""

    start: float
    end: float
    tiers: list[Tier]


def read_textgrid(path: PathLike) -> TextGrid:
    """Read a TextGrid, with its unlabelled intervals.

    Of two intervals with the same start, Praat keeps only the first, so a zero-length interval hides the one after it.
    This function keeps both.

    Args:
        path: A file in any of Praat's four forms.

    Raises:
        Error: The file is unreadable, truncated or not a TextGrid.
    """
    data = read_bytes(Path(path), MAX_TEXTGRID_BYTES)
    with prefix_errors(path):
        class_name, _, reader = open_praat_object(data)
        if class_name not in ("TextGrid", CHRONOLOGICAL_TEXTGRID):
            raise Error(f"found a Praat object of class {class_name!r}; expected a TextGrid")
        start, end = reader.read_time_domain()
        if class_name == CHRONOLOGICAL_TEXTGRID and isinstance(reader, TextReader):
            tiers = _read_chronological_tiers(reader)
        else:
            tiers = _read_sequential_tiers(reader)
    for tier in tiers:
        tier.intervals.sort(key=lambda interval: (interval.start, interval.end))
    return TextGrid(start, end, tiers)


def _read_sequential_tiers(reader: ValueReader) -> list[Tier]:
    tiers = []
    tier_count = reader.read_integer() if reader.read_flag() else 0
    for _ in range(tier_count):
        tier = _read_tier_header(reader)
        tier.intervals.extend(_read_interval(reader, tier) for _ in range(reader.read_integer()))
        tiers.append(tier)
    return tiers


def _read_chronological_tiers(reader: TextReader) -> list[Tier]:
    tiers = [_read_tier_header(reader) for _ in range(reader.read_integer())]
    while not reader.is_exhausted:
        tier_number = reader.read_integer()
        if not 1 <= tier_number <= len(tiers):
            raise Error(f"found an interval of tier {tier_number}; expected a tier from 1 to {len(tiers)}")
        tier = tiers[tier_number - 1]
        tier.intervals.append(_read_interval(reader, tier))
    return tiers


def _read_tier_header(reader: ValueReader) -> Tier:
    class_name = reader.read_string(1).partition(" ")[0]
    if class_name not in (_INTERVAL_TIER_CLASS, _POINT_TIER_CLASS):
        raise Error(f"found a tier of class {class_name[:40]!r}; expected IntervalTier or TextTier")
    name = reader.read_string()
    reader.read_time_domain()
    return Tier(name, [], class_name == _POINT_TIER_CLASS)


def _read_interval(reader: ValueReader, tier: Tier) -> Interval:
    if not tier.is_point_tier:
        return Interval(*reader.read_time_domain(), reader.read_string())
    time = reader.read_real()
    if not isfinite(time):
        raise Error(f"found a point at {time} s in tier {tier.name!r}; expected a finite time")
    return Interval(time, time, reader.read_string())


def serialise_textgrid(grid: TextGrid) -> bytes:
    """Return `grid` in the long text form, as UTF-8. Gaps between intervals become unlabelled intervals."""
    domain = [f"xmin = {float(grid.start)}", f"xmax = {float(grid.end)}"]
    lines = [*domain, "tiers? <exists>", f"size = {len(grid.tiers)}", "item []:"]
    for tier_number, tier in enumerate(grid.tiers, 1):
        class_name = _POINT_TIER_CLASS if tier.is_point_tier else _INTERVAL_TIER_CLASS
        tier_lines = [f'class = "{class_name}"', f"name = {_quote_string(tier.name)}", *domain]
        tier_lines += _format_points(tier) if tier.is_point_tier else _format_intervals(tier, grid)
        lines += [f"    item [{tier_number}]:", *(f"        {line}" for line in tier_lines)]
    return (format_text_header("TextGrid") + "".join(f"{line} \n" for line in lines)).encode(errors="replace")


def _format_points(tier: Tier) -> Iterator[str]:
    yield f"points: size = {len(tier.intervals)}"
    for point_number, point in enumerate(tier.intervals, 1):
        yield f"points [{point_number}]:"
        yield f"    number = {float(point.start)}"
        yield f"    mark = {_quote_string(point.label)}"


def _format_intervals(tier: Tier, grid: TextGrid) -> Iterator[str]:
    intervals = list(_fill_gaps(tier.intervals, grid.start, grid.end))
    yield f"intervals: size = {len(intervals)}"
    for interval_number, interval in enumerate(intervals, 1):
        yield f"intervals [{interval_number}]:"
        yield f"    xmin = {float(interval.start)}"
        yield f"    xmax = {float(interval.end)}"
        yield f"    text = {_quote_string(interval.label)}"


def _fill_gaps(intervals: list[Interval], start: float, end: float) -> Iterator[Interval]:
    covered_until = start
    for interval in intervals:
        if interval.start > covered_until:
            yield Interval(covered_until, interval.start, "")
        yield interval
        covered_until = max(covered_until, interval.end)
    if covered_until < end:
        yield Interval(covered_until, end, "")


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
