"""Tracking many recordings into a directory: in parallel, past bad files, and resumably."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import gmpitch
from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.audio import open_audio_file
from gmpitch.formats.files import DerivedOutputs, PathLike, protect_inputs
from gmpitch.formats.manifests import Recording, derive_output_paths, read_recordings
from gmpitch.formats.model_files import serialise_model
from gmpitch.formats.resume_log import describe_file_version
from gmpitch.formats.tracks import (
    TRACK_FORMATS,
    check_format,
    list_track_paths,
    resolve_track_format,
    serialise_track_files,
)
from gmpitch.formats.turns import check_several_recordings
from gmpitch.model.known_speakers import read_speaker_turns
from gmpitch.model.model import Model
from gmpitch.model.tracking import count_channel_columns
from gmpitch.pitch.track import Track
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.parallel import iterate_successful_results
from gmpitch.workflows.tracking_task import TrackingTask


class BatchResult(NamedTuple):
    """The outputs that were written, those that `resume` skipped, and a message for each input that failed."""

    written: list[Path]
    skipped: list[Path]
    failures: list[str]


class TrackFileJob(NamedTuple):
    """One recording, the path of its track, and a digest of everything that the track depends on."""

    recording: Recording
    output: Path
    origin: str


class TrackFileTask:
    """A picklable task that returns the contents of a recording's track files.

    Args:
        model: A pitch tracker.
        options: The options of `Model.track`.
        format: A key of `TRACK_FORMATS`.
        interpolate: Whether to fill the unvoiced gaps.
    """

    def __init__(self, model: Model, options: Mapping[str, Any], format: str, interpolate: bool) -> None:
        check_format(format, confidence=bool(options.get("confidence")))
        self.tracking_task = TrackingTask(model, {**options, **TRACK_FORMATS[format].track_options})
        self.format = format
        self.interpolate = interpolate

    def __call__(self, job: TrackFileJob) -> dict[Path, bytes]:
        track = self.tracking_task(job.recording)
        with prefix_errors(job.recording.audio):
            return self.serialise(track, job.recording, job.output)

    def serialise(self, track: Track, recording: Recording, output: Path) -> dict[Path, bytes]:
        """Return the contents of each file that holds the `track` of `recording`, when it is written to `output`."""
        track = track.filled() if self.interpolate else track
        return serialise_track_files(track, output, self.format, recording_name=recording.audio.stem)

    def list_paths(self, recording: Recording, output: Path) -> list[Path]:
        """Return the keys that `serialise` will give for `recording` and `output`, without tracking it."""
        task = self.tracking_task
        column_count, speakers = task.empty_track.columns.shape[1], task.empty_track.speakers
        with suppress(Error):  # The failure is reported when the file is tracked.
            if task.options.get("channel") == "each":
                column_count = count_channel_columns(task.model.tracker, open_audio_file(recording.audio).channels)
            if "turns" in task.options:
                speakers = read_speaker_turns(task.options["turns"], recording.audio).names
        return list_track_paths(
            output, self.format, talker_count=column_count, speakers=speakers, is_filled=self.interpolate
        )

    def compute_fingerprint(self) -> str:
        """Return a digest of the model, the options, the files that they name and gmpitch's version."""
        options = self.tracking_task.options
        files = [
            describe_file_version(Path(path))
            for path in [*options.get("enrol", ()), options.get("turns")]
            if isinstance(path, str | Path)
        ]
        settings = ascii((gmpitch.__version__, self.format, self.interpolate, sorted(options.items()), files))
        return hashlib.sha256(serialise_model(self.tracking_task.model.model_data) + settings.encode()).hexdigest()


def decode_files(
    model: Model,
    inputs: PathLike | Sequence[PathLike],
    folder: PathLike,
    *,
    format: str = "csv",
    interpolate: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = NO_PROGRESS,
    **options: Any,
) -> BatchResult:
    """Write a track for each recording to `folder`/STEM.EXT, keeping subdirectories.

    Args:
        model: A pitch tracker.
        inputs: Audio files, directories or manifests.
        folder: The output directory.
        format: The name of a track format.
        interpolate: Whether to fill the unvoiced gaps, keeping the voicing flags.
        overwrite: Whether to replace files other than gmpitch's own unchanged output. Inputs are never replaced.
        resume: Whether to skip the recordings that were finished with the same model, options and gmpitch version.
        jobs: The number of processes; by default, one for each core.
        scheduler: The address of a Dask scheduler whose workers see the same file system.
        progress: Receives the progress, and each failure.
        **options: The options of `Model.track`.

    Returns:
        The outputs and the failures. A recording that fails does not stop the others.

    Raises:
        Error: Before any work, if an option is invalid or an output may not be written.
    """
    if scheduler:
        options = _make_option_paths_absolute(options)
    with protect_inputs():
        task = TrackFileTask(model, options, resolve_track_format(format), interpolate)
        recordings = list(dict.fromkeys(read_recordings(inputs)))
        if options.get("turns") is not None and len(recordings) > 1:
            check_several_recordings(options["turns"])
        output_paths = derive_output_paths(recordings, Path(folder), TRACK_FORMATS[task.format].suffix)
        paths_by_output = dict(zip(output_paths, map(task.list_paths, recordings, output_paths), strict=True))
        outputs = DerivedOutputs([path for paths in paths_by_output.values() for path in paths], overwrite=overwrite)

        result = BatchResult([], [], [])
        fingerprint = task.compute_fingerprint()
        pending_jobs = []
        for recording, output in zip(recordings, output_paths, strict=True):
            origin = _describe_origin(recording, fingerprint)
            if resume and all(outputs.is_finished(path, origin) for path in paths_by_output[output]):
                result.skipped.append(output)
            else:  # A cluster's workers have their own working directories.
                located = replace(recording, audio=recording.audio.absolute()) if scheduler else recording
                pending_jobs.append(TrackFileJob(located, output, origin))
        for job, contents in iterate_successful_results(
            task, pending_jobs, result.failures, progress, jobs=jobs, scheduler=scheduler
        ):
            for path, data in contents.items():
                outputs.write(path, data, job.origin)
            result.written.append(job.output)
        return result


def _describe_origin(recording: Recording, fingerprint: str) -> str:
    audio_version = str(recording.audio.absolute()), describe_file_version(recording.audio)
    return ascii((fingerprint, audio_version, recording.channel, recording.fmin, recording.fmax))


def _make_option_paths_absolute(options: dict[str, Any]) -> dict[str, Any]:
    def make_absolute(value: Any) -> Any:
        return Path(value).absolute() if isinstance(value, str | Path) else value

    paths = {"turns": make_absolute(options.get("turns"))}
    if isinstance(options.get("enrol"), list | tuple):
        paths["enrol"] = [make_absolute(value) for value in options["enrol"]]
    return options | paths
