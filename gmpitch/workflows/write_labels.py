"""The `label` workflow: training labels written as track files."""

import os
from collections.abc import Sequence
from pathlib import Path

from gmpitch.errors import Error
from gmpitch.formats.files import DerivedOutputs, PathLike, protect_inputs
from gmpitch.formats.manifests import Recording, derive_output_paths, read_recordings
from gmpitch.formats.tables import format_table
from gmpitch.formats.tracks import serialise_track
from gmpitch.progress import NO_PROGRESS, Progress
from gmpitch.runtime.parallel import iterate_successful_results
from gmpitch.training.labellers import Labeller, compute_labels

_MANIFEST_COLUMNS = ["audio", "reference", "speaker", "channel"]


def label(
    data: PathLike | Sequence[PathLike],
    folder: PathLike,
    *,
    by: str = "rapt",
    overwrite: bool = False,
    progress: Progress = NO_PROGRESS,
) -> Path:
    """Write the labels that `learn` would use as `folder`/STEM.csv, and a manifest that lists them.

    Args:
        data: Audio files, directories or manifests.
        folder: The output directory.
        by: "rapt" or a model, which labels the recordings that have no reference and no laryngograph.
        overwrite: Whether to replace files other than gmpitch's own unchanged output. Inputs are never replaced.
        progress: Receives the progress, and each failure.

    Returns:
        The path of the manifest.

    Raises:
        Error: If any recording failed, after the others and their manifest have been written.
    """
    labeller = Labeller(by)

    def serialise_labels(recording: Recording) -> bytes:
        return serialise_track(compute_labels(recording, *recording.read_samples(), labeller))

    with protect_inputs():
        recordings = read_recordings(data)
        label_paths = dict(zip(recordings, derive_output_paths(recordings, Path(folder), ".csv"), strict=True))
        manifest_path = Path(folder, "manifest.csv")
        references = [path for recording in recordings for path in recording.references]
        outputs = DerivedOutputs([*label_paths.values(), manifest_path], references, overwrite=overwrite)
        rows = []
        failures: list[str] = []
        for recording, contents in iterate_successful_results(serialise_labels, recordings, failures, progress, jobs=1):
            outputs.write(label_paths[recording], contents)
            paths = [_format_relative_path(path, folder) for path in (recording.audio, label_paths[recording])]
            rows.append((*paths, recording.speaker, recording.channel or ""))
        if rows:
            outputs.write(manifest_path, format_table(_MANIFEST_COLUMNS, rows).encode(errors="surrogateescape"))
    if failures:
        raise Error(f"{len(failures)} of {len(recordings)} recordings were not labelled; the first: {failures[0]}")
    return manifest_path


def _format_relative_path(path: Path, directory: PathLike) -> str:
    """Symbolic links to directories are resolved first, since `..` leads to the parent of a link's target."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, Path(directory).resolve())).as_posix()
