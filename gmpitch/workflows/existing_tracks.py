"""The track files that a user may have corrected, and the tracks that `measure` and `review` take from them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gmpitch.errors import Error, format_count
from gmpitch.formats.audio import open_audio_file
from gmpitch.formats.files import PathLike, is_own_output, register_inputs
from gmpitch.formats.manifests import Recording, is_recording_list, read_recordings
from gmpitch.formats.track_text import has_track_header
from gmpitch.formats.tracks import derive_talker_path, list_talker_labels, read_track
from gmpitch.pitch.metrics import get_correct_frame_mask
from gmpitch.pitch.speakers.turns import Turn, list_speakers
from gmpitch.pitch.track import Track
from gmpitch.progress import Progress
from gmpitch.workflows.tracking_task import TrackingTask

_PRAAT_SUFFIXES = (".Pitch", ".PitchTier")
_MAX_LISTED_PATHS = 3


@dataclass(frozen=True)
class TrackSource:
    """A recording with its existing track files.

    Attributes:
        recording: The recording.
        paths: One file that holds every column of its track; or, for each column, a file or None. Empty if it has none.
        turns: Who speaks when, which then orders the columns.
    """

    recording: Recording
    paths: tuple[Path | None, ...] = ()
    turns: Sequence[Turn] = ()

    def load_columns(self, tracking: TrackingTask) -> tuple[list[Track], float]:
        """Return a track for each channel or talker: from its file if it has one, and otherwise from `tracking`.

        A file without confidence gets the model's for the frames where the two agree, and 1 for the corrected frames.

        Returns:
            The tracks, and the audio's end in seconds. If the files hold every column, the audio may be unreadable:
            its end is then infinite, and the tracks may lack confidence.
        """
        corrected = self._read_columns()
        complete = [column for column in corrected if column is not None] if None not in corrected else []
        try:
            track = tracking(self.recording, self.turns)
        except Error:
            if not complete:
                raise
            return complete, np.inf
        tracked, audio_end = track.split_columns(), float(track.times.max(initial=0))
        if len(corrected) != len(tracked):
            return complete or tracked, audio_end
        return list(map(_merge_correction, tracked, corrected)), audio_end

    def _read_columns(self) -> list[Track | None]:
        """Return a one-talker track for each column that has a file, and None for each other column."""
        columns: list[Track | None] = []
        for path in self.paths:
            if path is None:
                columns.append(None)
            else:
                columns += read_track(path, hop=self.recording.hop, offset=self.recording.offset).split_columns()
        return columns


def _merge_correction(tracked: Track, corrected: Track | None) -> Track:
    if corrected is None:
        return tracked
    aligned = tracked.resample(corrected.times)
    if corrected.confidence is not None or aligned.confidence is None:
        return corrected
    is_unchanged = get_correct_frame_mask(aligned.f0, corrected.f0)
    return replace(corrected, confidence=np.where(is_unchanged, aligned.confidence, 1.0))


def find_companion_file(stems: Sequence[Path], suffix: str) -> Path | None:
    """Return the first file that is one of `stems` with its extension replaced by `suffix`, in any of three cases."""
    paths = (stem.with_suffix(variant) for stem in stems for variant in (suffix, suffix.lower(), suffix.upper()))
    return next(filter(os.path.isfile, paths), None)


def list_track_sources(
    inputs: PathLike | Sequence[PathLike],
    tracking: TrackingTask,
    *,
    directory: PathLike | None,
    retrack: bool,
    find_turns: Callable[[Recording], Sequence[Turn]] | None = None,
) -> list[TrackSource]:
    """List recordings with their track files, and register both as inputs that no output may replace.

    A manifest's references take precedence. Otherwise a track has its recording's stem.

    Args:
        inputs: Recordings, directories or manifests.
        tracking: The model and options, which determine how many columns a track has.
        directory: Where the tracks are, if not beside the recordings.
        retrack: Whether to ignore all track files.
        find_turns: Returns the turns of a recording's two speakers, or none. Their tracks are STEM.SPEAKER.EXT.
    """
    if directory is not None and not os.path.isdir(directory):
        raise Error(f"{directory}: this is not a directory; expected the directory of the tracks")
    recordings = list(_iterate_recordings([inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    channel_counts = Counter(audio for audio, _ in {(entry.audio, entry.channel) for entry in recordings})
    sources = []
    for recording in recordings:
        stem = recording.audio if directory is None else Path(directory, recording.name)
        has_other_channels = channel_counts[recording.audio] > 1
        paths = recording.references or _find_track_files(recording, stem, tracking, has_other_channels)
        register_inputs([recording.audio, *paths])
        # Numbered files have the columns' order without turns.
        turns = find_turns(recording) if find_turns and tracking.accepts_turns and (retrack or not paths) else ()
        if turns:
            paths = _find_column_files(stem, list_talker_labels(2, list_speakers(turns)))
            register_inputs(paths)
        sources.append(TrackSource(recording, () if retrack else paths, turns))
    return sources


def report_track_files(sources: Sequence[TrackSource], progress: Progress) -> None:
    """Tell `progress` which of `sources` have track files."""
    paths = [str(path) for source in sources for path in source.paths if path is not None]
    if paths:
        names = ", ".join(paths[:_MAX_LISTED_PATHS]) + (", ..." if len(paths) > _MAX_LISTED_PATHS else "")
        count = sum(bool(source.paths) for source in sources)
        unedited_count = sum(is_own_output(Path(path)) for path in paths)
        unedited = f", {unedited_count} with no edits" if unedited_count else ""
        progress.note(
            f"Using corrected tracks for {count} of {format_count(len(sources), 'recording')} ({names}){unedited}; "
            "`retrack=True` ignores them"
        )


def _iterate_recordings(inputs: Sequence[PathLike]) -> Iterator[Recording]:
    """Yield the recordings, with only those references that a manifest names."""
    for source in inputs:
        is_manifest = os.path.isfile(source) and is_recording_list(Path(source))
        for recording in read_recordings(source):
            yield recording if is_manifest else replace(recording, references=())


def _find_track_files(
    recording: Recording, stem: Path, tracking: TrackingTask, has_other_channels: bool
) -> tuple[Path | None, ...]:
    channel = tracking.options.get("channel") or recording.channel
    if channel == "each":
        labels = list_talker_labels(_count_channels(recording))
    elif (talker_count := tracking.empty_track.columns.shape[1]) > 1:
        labels = list_talker_labels(talker_count, tracking.empty_track.speakers)
    else:
        labels = [str(channel)] if channel else []
    if column_paths := _find_column_files(stem, labels):
        return column_paths
    path = None if has_other_channels else _find_track_file(stem, include_praat=len(labels) < 2)
    return (path,) if path else ()


def _find_column_files(stem: Path, labels: Sequence[str]) -> tuple[Path | None, ...]:
    """Return STEM.LABEL.EXT or None for each of `labels`; nothing if none has a file."""
    paths = tuple(_find_track_file(derive_talker_path(stem, label)) for label in labels)
    return paths if any(paths) else ()


def _count_channels(recording: Recording) -> int:
    try:
        return open_audio_file(recording.audio).channels
    except Error:
        return 0  # Tracking reports the error, without stopping the other recordings.


def _find_track_file(stem: Path, *, include_praat: bool = True) -> Path | None:
    """Return the newest edited track or, failing that, an unchanged Praat file, which the user may have approved."""
    suffixes = _PRAAT_SUFFIXES if include_praat else ()
    praat_paths = [path for suffix in suffixes if (path := find_companion_file([stem], suffix))]
    csv_path = find_companion_file([stem], ".csv")
    paths = [*praat_paths, csv_path] if csv_path and has_track_header(csv_path) else praat_paths
    edited_paths = [path for path in paths if not is_own_output(path)]
    return max(edited_paths or praat_paths, key=os.path.getmtime, default=None)
