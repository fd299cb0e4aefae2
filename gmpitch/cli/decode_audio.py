"""`gmpitch decode` for audio: one recording, many recordings, or raw samples on standard input."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gmpitch
from gmpitch.cli.console import exit_on_failures, print_message, show_progress, write_result
from gmpitch.errors import UsageError
from gmpitch.formats.files import DerivedOutputs, write_related_files

if TYPE_CHECKING:
    from gmpitch.model.model import Model
    from gmpitch.pitch.track import Track

_READ_BYTES = 2**16


def decode_to_file(
    model: "Model",
    path: Path,
    output: Path | None,
    track_options: dict[str, Any],
    *,
    format: str | None,
    interpolate: bool,
    overwrite: bool,
    plot: Path | None,
    reference: Path | None,
) -> None:
    """Write the track of the recording at `path` to `output` or stdout, and draw it to `plot` if that is given."""
    from gmpitch.formats.manifests import Recording
    from gmpitch.formats.tracks import TRACK_FORMATS, resolve_track_format
    from gmpitch.workflows.decode_files import TrackFileTask

    if reference is not None and plot is None:
        raise UsageError("--reference is only drawn, so it needs --plot")
    task = TrackFileTask(model, track_options, resolve_track_format(format, output), interpolate)
    recording = Recording(path, Path(path.name))
    named_path = output or Path(path.name)
    derived_paths = [target for target in task.list_paths(recording, named_path) if target != named_path]
    if output is None and derived_paths:
        raise UsageError(f"with these options, the format {task.format} needs several files; give -o")
    DerivedOutputs(derived_paths, overwrite=overwrite)  # Refuse them before the work.
    track = task.tracking_task(recording)
    if plot is not None:
        channel = track_options["channel"]
        reference = reference or _find_plot_reference(path, output, track)
        holds_notes = TRACK_FORMATS[task.format].holds_notes
        notes = [note for column in track.split_columns() for note in column.segment_notes()] if holds_notes else []
        unit = "notes" if holds_notes else "hz"
        gmpitch.plot_track(track, path, reference=reference, channel=channel, notes=notes, unit=unit, path=plot)
    contents = task.serialise(track, recording, named_path)
    if output is None:
        write_result(contents[named_path])
    else:
        write_related_files(output, contents, overwrite=overwrite)


def _find_plot_reference(path: Path, output: Path | None, track: "Track") -> Path | None:
    """Return the file of timed F0 beside the recording at `path`, unless it is `output` or a copy of `track`."""
    from gmpitch.formats.manifests import read_recordings
    from gmpitch.formats.tracks import read_track
    from gmpitch.workflows.reference_check import is_copy_of_estimate

    for reference in read_recordings(path)[0].references:
        is_output = output is not None and reference.resolve() == output.resolve()
        if reference.suffix.lower() in (".csv", ".pitchtier", ".pitch") and not is_output:
            stored = read_track(reference)
            estimate = track.at(stored.times)
            if estimate.shape != stored.f0.shape or not is_copy_of_estimate([reference], stored, estimate):
                return reference
    return None


def decode_to_directory(
    model: "Model", inputs: list[Path], directory: Path | None, batch_options: dict[str, Any]
) -> None:
    """Write a track for each recording of `inputs` into `directory`. `batch_options` are for `decode_files`."""
    if directory is None:
        raise UsageError(
            "a directory, a manifest or several recordings need -o DIRECTORY; a table of evidence needs its -m MODEL"
        )
    batch_options = {**batch_options, "format": batch_options["format"] or "csv"}
    with show_progress() as progress:
        result = gmpitch.decode_files(model, inputs, directory, progress=progress, **batch_options)
    summary = f"{len(result.written)} written to {directory}"
    if batch_options["resume"]:
        summary += f", {len(result.skipped)} finished before"
    exit_on_failures(result.failures, summary)
    print_message(summary)


def decode_standard_input(live_tracker: Any, encoding: str) -> None:
    """Feed little-endian samples of the NumPy type `encoding` to `live_tracker`, and print frames as it gives them."""
    import numpy as np

    from gmpitch.formats.tracks import serialise_track

    dtype = np.dtype(encoding).newbyteorder("<")
    write_result(serialise_track(live_tracker.push(np.zeros(0))))
    partial_sample = b""
    while data := sys.stdin.buffer.read1(_READ_BYTES):  # type: ignore[union-attr]
        data = partial_sample + data
        sample_count = len(data) // dtype.itemsize
        partial_sample = data[sample_count * dtype.itemsize :]
        write_result(serialise_track(live_tracker.push(np.frombuffer(data, dtype, sample_count)), header=False))
    write_result(serialise_track(live_tracker.finish(), header=False))
