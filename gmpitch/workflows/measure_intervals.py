"""The pitch of each labelled interval or point of some recordings, as one table for a mixed model."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gmpitch.errors import Error, UsageError, format_unknown_name, prefix_errors
from gmpitch.formats.files import PathLike, register_inputs
from gmpitch.formats.manifests import Recording
from gmpitch.formats.textgrids import Interval, TextGrid, Tier, read_textgrid
from gmpitch.formats.tier_selection import (
    TierGroup,
    convert_groups_to_turns,
    find_context_tier,
    get_labelled_frame_mask,
    group_tiers_by_speaker,
    match_talkers_to_groups,
    name_groups,
    normalise_text,
    select_tiers,
)
from gmpitch.model.model import Model
from gmpitch.options import validate_whole_number
from gmpitch.pitch.interval_statistics import IntervalStatistics, compute_interval_statistics
from gmpitch.pitch.scales import convert_hz_to_erb, convert_hz_to_midi
from gmpitch.pitch.speakers.turns import Turn, list_speakers
from gmpitch.pitch.track import Track
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.parallel import iterate_successful_results
from gmpitch.workflows.existing_tracks import TrackSource, find_companion_file, list_track_sources, report_track_files
from gmpitch.workflows.tracking_task import TrackingTask

MAX_POINT_COUNT = 1000
_LEADING_COLUMNS = ("file", "label", "start", "end", "median_f0", "voiced_share")
_TRAILING_COLUMNS = ("speaker", "tier", "mean_f0", "min_f0", "max_f0", "confidence", "previous_label", "next_label")
_END_TOLERANCE_SECONDS = 0.1  # An interval that starts further past the audio's end belongs to another recording.
_MAX_NEIGHBOUR_GAP_SECONDS = 1e-3
_MIN_DEVIATION_SEMITONES = 1e-6


class Measurements(NamedTuple):
    """`rows` under `columns`, with NaN for a missing value, and a message in `failures` for each failed recording."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    failures: list[str]


class _Unit(NamedTuple):
    """A conversion from Hz and, for a relative unit, a function of the converted pitches of one speaker."""

    convert_pitch: Callable[[np.ndarray], np.ndarray]
    compute_origin_and_step: Callable[[np.ndarray], tuple[Any, Any]] | None = None


_UNITS = {
    "hz": _Unit(np.asarray),
    "semitones": _Unit(convert_hz_to_midi, lambda semitones: (np.median(semitones), 1.0)),
    "erb": _Unit(convert_hz_to_erb),
    "z": _Unit(convert_hz_to_midi, lambda semitones: (semitones.mean(), semitones.std())),
}


class _TierResult(NamedTuple):
    """One tier's matching intervals. `related_labels` has each one's previous, next and context labels."""

    name: str
    intervals: list[Interval]
    statistics: IntervalStatistics
    related_labels: list[tuple[str, ...]]


class _SpeakerResult(NamedTuple):
    """One speaker's tiers in one recording. `voiced_f0`, in Hz, is kept only for a unit relative to the speaker."""

    file: str
    speaker: str
    tiers: list[_TierResult]
    voiced_f0: np.ndarray

    @property
    def speaker_key(self) -> tuple[str, str]:
        """A recording whose speaker is unknown is not pooled with any other."""
        return self.speaker, "" if self.speaker else self.file


@dataclass(frozen=True)
class _MeasurementTask:
    """Measures one recording. The fields are the validated arguments of `measure`."""

    tracking: TrackingTask
    tier_names: tuple[str, ...]
    context_names: tuple[str, ...]
    label_pattern: re.Pattern[str]
    point_count: int
    min_voiced_frames: int
    unit: str
    textgrid_directory: PathLike | None

    def __call__(self, source: TrackSource) -> list[_SpeakerResult]:
        recording = source.recording
        path = self._find_textgrid(recording)
        grid, (columns, audio_end) = read_textgrid(path), source.load_columns(self.tracking)
        with prefix_errors(path):
            groups = group_tiers_by_speaker(select_tiers(grid, self.tier_names, len(columns)), len(columns))
            results = list(self._measure_groups(recording, grid, groups, columns))
            starts = [interval.start for result in results for tier in result.tiers for interval in tier.intervals]
            if starts and max(starts) > audio_end + _END_TOLERANCE_SECONDS:
                raise Error(f"an interval starts at {max(starts):g} s, after the end of {recording.audio}")
        return results

    def find_turns(self, recording: Recording) -> list[Turn]:
        """Return the labelled intervals of the measured tiers as turns, if they have two speakers."""
        try:
            tiers = select_tiers(read_textgrid(self._find_textgrid(recording)), self.tier_names, 2)
            turns = convert_groups_to_turns(group_tiers_by_speaker(tiers, 2))
        except Error:
            return []  # Measuring reports the error, without stopping the other recordings.
        return turns if len(list_speakers(turns)) == 2 else []

    def _find_textgrid(self, recording: Recording) -> Path:
        stems = _list_textgrid_stems(recording, self.textgrid_directory)
        path = find_companion_file(stems, ".TextGrid")
        if path is None:
            raise Error(f"{recording.audio}: there is no {stems[0].with_suffix('.TextGrid')}")
        return path

    def _measure_groups(
        self, recording: Recording, grid: TextGrid, groups: list[TierGroup], columns: Sequence[Track]
    ) -> Iterator[_SpeakerResult]:
        are_columns_channels = self.tracking.options.get("channel") == "each"
        if len(columns) == 2 and not are_columns_channels:
            columns = match_talkers_to_groups(columns, groups)
        for index, group in enumerate(_drop_other_channels(recording, groups)):
            track = columns[index] if len(columns) > 1 else columns[0]
            speaker = group.speaker or recording.speaker
            if len(columns) > 1 and not group.speaker:
                speaker = "/".join(filter(None, [recording.speaker, name_groups(groups)[index]]))
            voiced_f0 = np.zeros(0, np.float32)
            if _UNITS[self.unit].compute_origin_and_step:
                is_own_frame = track.f0 > 0
                if len(groups) > 1 and not all(tier.is_point_tier for tier in group.tiers):
                    is_own_frame &= get_labelled_frame_mask(group.tiers, track.times)
                voiced_f0 = track.f0[is_own_frame].astype(np.float32)
            tiers = [self._measure_tier(grid, tier, track) for tier in group.tiers]
            yield _SpeakerResult(recording.name.as_posix(), speaker, tiers, voiced_f0)

    def _measure_tier(self, grid: TextGrid, tier: Tier, track: Track) -> _TierResult:
        context_tiers = [find_context_tier(grid, name, tier) for name in self.context_names]
        labels = [normalise_text(interval.label) for interval in tier.intervals]
        indices = [index for index, label in enumerate(labels) if label and self.label_pattern.fullmatch(label)]
        intervals = [tier.intervals[index]._replace(label=labels[index]) for index in indices]
        statistics = compute_interval_statistics(
            track,
            np.reshape([(interval.start, interval.end) for interval in intervals], (-1, 2)),
            _UNITS[self.unit].convert_pitch,
            point_count=self.point_count,
            min_voiced_frames=1 if tier.is_point_tier else self.min_voiced_frames,
        )
        related_labels = [
            (
                _get_neighbour_label(tier, index, -1),
                _get_neighbour_label(tier, index, 1),
                *(_get_context_label(context_tier, tier.intervals[index]) for context_tier in context_tiers),
            )
            for index in indices
        ]
        return _TierResult(tier.name, intervals, statistics, related_labels)


def _list_textgrid_stems(recording: Recording, directory: PathLike | None) -> list[Path]:
    if directory is None:
        return [recording.audio]
    return [Path(directory, recording.name), Path(directory, recording.name.name)]


def _drop_other_channels(recording: Recording, groups: list[TierGroup]) -> list[TierGroup]:
    """Where a manifest gives a channel and its speaker, keep only the tiers that are named for that speaker."""
    if recording.channel is None or not recording.speaker:
        return groups
    own_tiers = [
        tier
        for group in groups
        for tier in group.tiers
        if recording.speaker in (group.speaker, normalise_text(tier.name))
    ]
    return [TierGroup(recording.speaker, own_tiers)] if own_tiers else groups


def _get_neighbour_label(tier: Tier, index: int, step: int) -> str:
    """Return the label `step` entries away: empty at either end of the tier, and across a gap between intervals."""
    if not 0 <= index + step < len(tier.intervals):
        return ""
    earlier, later = tier.intervals[min(index, index + step)], tier.intervals[max(index, index + step)]
    is_adjacent = tier.is_point_tier or later.start - earlier.end < _MAX_NEIGHBOUR_GAP_SECONDS
    return normalise_text(tier.intervals[index + step].label) if is_adjacent else ""


def _get_context_label(tier: Tier, interval: Interval) -> str:
    """Return the label of `tier` at the centre of `interval` or, for a point tier, the labels of the points in it."""
    get_start = attrgetter("start")
    if tier.is_point_tier:
        first = bisect_left(tier.intervals, interval.start, key=get_start)
        find_stop = bisect_left if interval.end > interval.start else bisect_right
        points = tier.intervals[first : find_stop(tier.intervals, interval.end, key=get_start)]
        return " ".join(normalise_text(point.label) for point in points)
    centre = (interval.start + interval.end) / 2
    index = bisect_right(tier.intervals, centre, key=get_start) - 1
    return normalise_text(tier.intervals[index].label) if index >= 0 and centre <= tier.intervals[index].end else ""


def _compute_speaker_scales(results: list[_SpeakerResult], unit: _Unit) -> dict[tuple[str, str], tuple[float, float]]:
    """Return the origin and step of `unit` for each speaker, over all of that speaker's recordings."""
    f0_by_speaker = defaultdict(list)
    for result in results:
        f0_by_speaker[result.speaker_key].append(result.voiced_f0)
    scales = {}
    for key, arrays in f0_by_speaker.items():
        pitches = unit.convert_pitch(np.concatenate(arrays, dtype=float))
        if unit.compute_origin_and_step is None:
            scales[key] = 0.0, 1.0
        else:
            origin, step = unit.compute_origin_and_step(pitches) if len(pitches) else (np.nan, np.nan)
            scales[key] = origin, step if step > _MIN_DEVIATION_SEMITONES else np.nan
    return scales


def _iterate_rows(result: _SpeakerResult, origin: float, step: float) -> Iterator[tuple[Any, ...]]:
    for tier in result.tiers:
        statistics = tier.statistics
        pitches = (np.column_stack([statistics.summaries, statistics.contours]) - origin) / step
        values = np.column_stack([statistics.voiced_shares, statistics.confidences, pitches]).round(3) + 0.0
        for interval, labels, row in zip(tier.intervals, tier.related_labels, values.tolist(), strict=True):
            voiced_share, confidence, median, mean, minimum, maximum, *contour = row
            leading = (result.file, interval.label, interval.start, interval.end, median, voiced_share)
            yield (*leading, *contour, result.speaker, tier.name, mean, minimum, maximum, confidence, *labels)


def _list_columns(point_count: int, context_names: Sequence[str]) -> list[str]:
    columns = [*_LEADING_COLUMNS, *(f"f0_{index + 1}" for index in range(point_count)), *_TRAILING_COLUMNS]
    return columns + [f"{name}_tier" if name in columns else name for name in context_names]


def _list_distinct_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))


def measure(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    *,
    tier: str | Sequence[str] | None = None,
    context: str | Sequence[str] | None = None,
    match: str = ".+",
    points: int = 5,
    unit: str = "hz",
    min_frames: int = 3,
    textgrids: PathLike | None = None,
    tracks: PathLike | None = None,
    retrack: bool = False,
    jobs: int | None = 1,
    progress: Progress = NO_PROGRESS,
    **options: Any,
) -> Measurements:
    """Tabulate the pitch of the labelled intervals and points in each recording's TextGrid.

    Args:
        model: The tracker. For a corrected track it supplies only the confidence.
        inputs: Recordings, directories or manifests.
        tier: The tiers to measure, unless the TextGrid has only one. With `channel="each"`, one for each channel.
        context: Tiers whose label at each row becomes a column, such as that of the enclosing word.
        match: A regular expression that a row's whole label must match.
        points: The number of evenly spaced times in an interval at which F0 is read.
        unit: "hz", "erb", "semitones" from the speaker's median, or "z" of the speaker's log F0.
        min_frames: The number of voiced frames below which an interval's median, mean, minimum and maximum are NaN.
        textgrids: The directory of the TextGrids, if they are not beside the recordings.
        tracks: The directory of the corrected tracks, if they are not beside the recordings.
        retrack: Whether to track the audio even where a corrected track exists.
        jobs: The number of processes; None for one for each core.
        progress: Receives progress, failures, and a note of the corrected tracks that are used.
        **options: The options of `Model.track`.

    Returns:
        A row for each matching interval or point. A recording that fails does not stop the others.

    Raises:
        UsageError: An argument is out of range.
    """
    try:
        label_pattern = re.compile(unicodedata.normalize("NFC", match), re.DOTALL)
    except re.error as error:
        raise UsageError(f"found {match!r} to match; expected a regular expression ({error})") from None
    points, min_frames = validate_whole_number("points", points, 0), validate_whole_number("min_frames", min_frames, 1)
    if points > MAX_POINT_COUNT:
        raise UsageError(f"found `points={points}`; expected at most {MAX_POINT_COUNT}")
    if unit not in _UNITS:
        raise UsageError(format_unknown_name("unit", unit, _UNITS))
    tracking = TrackingTask(model, options | {"confidence": True})
    tier_names, context_names = _list_distinct_names(tier), _list_distinct_names(context)
    task = _MeasurementTask(tracking, tier_names, context_names, label_pattern, points, min_frames, unit, textgrids)
    sources = list_track_sources(inputs, tracking, directory=tracks, retrack=retrack, find_turns=task.find_turns)
    register_inputs(
        find_companion_file(_list_textgrid_stems(source.recording, textgrids), ".TextGrid") for source in sources
    )
    report_track_files(sources, progress)

    failures: list[str] = []
    outcomes = iterate_successful_results(task, sources, failures, progress, jobs=jobs)
    results = [result for _, recording_results in outcomes for result in recording_results]
    if _UNITS[unit].compute_origin_and_step and not all(result.speaker for result in results):
        progress.note(f"Recordings without a speaker are each their own reference for the unit {unit}")
    scales = _compute_speaker_scales(results, _UNITS[unit])
    rows = [row for result in results for row in _iterate_rows(result, *scales[result.speaker_key])]
    return Measurements(_list_columns(points, context_names), rows, failures)
