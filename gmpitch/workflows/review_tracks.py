"""The spans of a corpus that are most worth checking by eye, as a table and as TextGrid tiers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.formats.files import DerivedOutputs, PathLike, protect_inputs
from gmpitch.formats.manifests import Recording, derive_output_paths
from gmpitch.formats.textgrids import Interval, TextGrid, Tier, serialise_textgrid
from gmpitch.model.model import Model
from gmpitch.options import validate_whole_number
from gmpitch.pitch.suspect_spans import SuspectSpan, estimate_speaker_range, find_suspect_spans
from gmpitch.pitch.track import Track
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.parallel import iterate_successful_results
from gmpitch.workflows.existing_tracks import TrackSource, list_track_sources, report_track_files
from gmpitch.workflows.measure_intervals import Measurements
from gmpitch.workflows.tracking_task import TrackingTask

_TEXTGRID_SUFFIX = ".review.TextGrid"
_TIER_NAME = "review"


@dataclass(frozen=True)
class _ReviewTask:
    """Returns a track with confidence for each channel or talker of a recording, with any corrections applied."""

    tracking: TrackingTask

    def __call__(self, source: TrackSource) -> list[Track]:
        columns, _ = source.load_columns(self.tracking)
        return [_compact_track(column) for column in columns]


def _compact_track(track: Track) -> Track:
    """Return only F0 and confidence, as float32, since a whole corpus is held until its speakers' ranges are known."""
    confidence = np.ones(len(track)) if track.confidence is None else np.nan_to_num(track.confidence, nan=1.0)
    return Track(track.times, track.f0.astype(np.float32), confidence.astype(np.float32))


@dataclass
class _ReviewedColumn:
    """One channel or talker of a recording. `number` counts from 1."""

    recording: Recording
    number: int
    track: Track
    spans: list[SuspectSpan]

    @property
    def speaker_key(self) -> tuple[str | Path, int]:
        return self.recording.speaker or self.recording.audio, self.number


def _find_spans(columns: list[_ReviewedColumn], count: int | None) -> list[tuple[_ReviewedColumn, SuspectSpan]]:
    """Return the `count` spans with the highest priority, highest first, and add each to its column's `spans`."""
    f0_by_speaker = defaultdict(list)
    for column in columns:
        f0_by_speaker[column.speaker_key].append(column.track.f0[column.track.f0 > 0])
    ranges = {key: estimate_speaker_range(np.concatenate(arrays)) for key, arrays in f0_by_speaker.items()}
    spans = [
        (column, span) for column in columns for span in find_suspect_spans(column.track, ranges[column.speaker_key])
    ]
    spans = sorted(spans, key=lambda pair: -pair[1].priority)[:count]
    for column, span in spans:
        column.spans.append(span)
    return spans


def _build_textgrid(columns: list[_ReviewedColumn]) -> TextGrid:
    tiers = [
        Tier(
            _TIER_NAME if len(columns) == 1 else f"{_TIER_NAME} {column.number}",
            sorted(Interval(span.start, span.end, span.reason) for span in column.spans),
        )
        for column in columns
    ]
    end = max(column.track.times.max(initial=0) + column.track.hop / 2 for column in columns)
    return TextGrid(0.0, round(float(end), 6), tiers)


def review(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    *,
    count: int | None = None,
    textgrid_output: PathLike | None = None,
    tracks: PathLike | None = None,
    retrack: bool = False,
    overwrite: bool = False,
    jobs: int | None = 1,
    progress: Progress = NO_PROGRESS,
    **options: Any,
) -> Measurements:
    """List the spans with low confidence, an octave jump, or an F0 far from the speaker's range.

    Args:
        model: The tracker.
        inputs: Recordings, directories or manifests.
        count: The number of spans to keep; by default all.
        textgrid_output: A directory in which to write STEM.review.TextGrid for each recording.
        tracks: The directory of the corrected tracks, if they are not beside the recordings.
        retrack: Whether to ignore corrected tracks.
        overwrite: Whether to replace TextGrids that gmpitch did not write, or that have changed since.
        jobs: The number of processes; None for one for each core.
        progress: Receives progress, failures, and a note of the corrected tracks that are used.
        **options: The options of `Model.track`.

    Returns:
        A row for each span, highest priority first. A recording that fails does not stop the others.

    Raises:
        UsageError: `count` is below 1, or a TextGrid would replace a file of the user's.
    """
    count = None if count is None else validate_whole_number("count", count, 1)
    tracking = TrackingTask(model, options | {"confidence": True})
    with protect_inputs():
        sources = list_track_sources(inputs, tracking, directory=tracks, retrack=retrack)
        # A manifest may list one file for each of its channels, which then share a TextGrid.
        recordings = {source.recording.audio: source.recording for source in sources}
        paths = []
        if textgrid_output is not None:
            paths = derive_output_paths(list(recordings.values()), Path(textgrid_output), _TEXTGRID_SUFFIX)
        outputs = DerivedOutputs(paths, overwrite=overwrite)
    report_track_files(sources, progress)

    failures: list[str] = []
    columns_by_audio = defaultdict(list)
    for source, columns in iterate_successful_results(_ReviewTask(tracking), sources, failures, progress, jobs=jobs):
        recording = source.recording
        first_number = recording.channel if recording.channel and len(columns) == 1 else 1
        for number, track in enumerate(columns, first_number):
            columns_by_audio[recording.audio].append(_ReviewedColumn(recording, number, track, []))
    spans = _find_spans([column for columns in columns_by_audio.values() for column in columns], count)
    for audio, path in zip(recordings, paths, strict=False):
        if audio in columns_by_audio:
            outputs.write(path, serialise_textgrid(_build_textgrid(columns_by_audio[audio])))
    rows = [
        (column.recording.name.as_posix(), column.recording.speaker, column.number, *span) for column, span in spans
    ]
    return Measurements(["file", "speaker", "track", *SuspectSpan._fields], rows, failures)
