"""Lists of recordings: manifests, directories and single files."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isinf, isnan
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.errors import Error, UsageError, prefix_errors
from gmpitch.formats.audio import AUDIO_SUFFIXES, open_audio_file
from gmpitch.formats.files import PathLike, register_inputs
from gmpitch.formats.tables import Table, read_table
from gmpitch.formats.tracks import REFERENCE_SUFFIXES, read_track
from gmpitch.inference.evidence_values import MISSING_WORDS
from gmpitch.pitch.track import Track

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
_PATH_COLUMNS = ("reference", "reference_1", "reference_2", "egg")
_NUMBER_COLUMNS = ("channel", "fmin", "fmax", "hop", "offset")


@dataclass(frozen=True)
class Recording:
    """An audio file, and what its manifest or directory says about it.

    Attributes:
        audio: The path of the audio file.
        name: That path, relative to the directory that holds all the recordings of its list.
        references: A track file, or one for each talker of a mixture.
        egg: A laryngograph recording, or the number of the channel that holds one.
        speaker: The speaker's name in Unicode NFC, or "".
        channel: The number of the voice's channel, from 1.
        fmin: The lowest pitch to consider, in Hz.
        fmax: The highest pitch to consider, in Hz.
        hop: The seconds between the frames of a reference whose format has no times.
        offset: The time of that reference's first frame, in seconds.
        kind: The kind of material, such as "singing", by which a recipe weights recordings; or "".
    """

    audio: Path
    name: Path
    references: tuple[Path, ...] = ()
    egg: Path | int | None = None
    speaker: str = ""
    channel: int | None = None
    fmin: float | None = None
    fmax: float | None = None
    hop: float | None = None
    offset: float = 0.0
    kind: str = ""

    @property
    def is_labelled(self) -> bool:
        """Whether it has a reference or a laryngograph."""
        return bool(self.references or self.egg)

    def read_samples(self) -> tuple[np.ndarray, int]:
        """Return the float32 samples of the voice's channel, and their sample rate."""
        source = open_audio_file(self.audio)
        with prefix_errors(self.audio):
            return source.read_all_samples(self.channel), source.rate

    def read_reference(self, duration: float) -> Track:
        """Return the track of the reference files, or else of the laryngograph. `duration` is the audio's, in s."""
        if self.references:
            return self._read_reference_files(duration)
        if self.egg is None:
            raise Error(f"{self.audio}: it has no reference; name one in a manifest, or put STEM.csv beside it")
        from gmpitch.pitch.training.reference_labels import track_laryngograph

        source = replace(self, channel=self.egg) if isinstance(self.egg, int) else Recording(self.egg, self.name)
        return track_laryngograph(*source.read_samples(), self.fmin, self.fmax)

    def _read_reference_files(self, duration: float) -> Track:
        tracks = [read_track(path, hop=self.hop, offset=self.offset) for path in self.references]
        for path, track in zip(self.references, tracks, strict=True):
            if len(track) and track.times[-1] > 1.1 * duration + 0.5:
                raise Error(f"{path}: it ends at {track.times[-1]:g} s, and its recording at {duration:g} s")
        if len(tracks) == 1:
            return tracks[0]
        times = max((track.times for track in tracks), key=len)
        return Track(times, np.column_stack([track.at(times) for track in tracks]))


def is_recording_list(path: Path) -> bool:
    """Return whether `path` is a directory or a manifest, as opposed to one recording."""
    return os.path.isdir(path) or path.suffix.lower() in MANIFEST_SUFFIXES


def normalise_speaker_name(name: str) -> str:
    """Return `name` in Unicode NFC. macOS decomposes the accents in file names, and keyboards compose them."""
    return unicodedata.normalize("NFC", name)


def read_recordings(source: PathLike | Recording | Sequence[PathLike | Recording]) -> list[Recording]:
    """List the recordings of `source`: a manifest, a directory tree, one file, or a sequence of those.

    Their audio and laryngograph files are registered as inputs, which no output may replace.

    Raises:
        Error: If a manifest is invalid, or there are no recordings.
    """
    sources = [source] if isinstance(source, str | os.PathLike | Recording) else source
    recordings = [recording for item in sources for recording in _list_recordings(item)]
    if not recordings:
        raise Error("found an empty list of recordings; expected at least one")
    register_inputs(
        path for recording in recordings for path in (recording.audio, recording.egg) if isinstance(path, Path)
    )
    return recordings


def derive_output_paths(recordings: Sequence[Recording], directory: Path, suffix: str) -> list[Path]:
    """Return a path in `directory` for each recording: its own subdirectories and stem, with `suffix`.

    Raises:
        UsageError: If `directory` is a file, or two recordings would share a path.
    """
    if os.path.exists(directory) and not os.path.isdir(directory):
        raise UsageError(f"{directory}: this is a file; expected an output directory")
    paths = []
    recordings_by_key: dict[str, Recording] = {}
    for recording in recordings:
        path = directory / recording.name.parent / (recording.name.stem + suffix)
        # Many file systems ignore case and Unicode normalisation.
        key = unicodedata.normalize("NFC", str(path)).casefold()
        if key in recordings_by_key:
            raise UsageError(f"{recordings_by_key[key].audio} and {recording.audio} would both be written to {path}")
        recordings_by_key[key] = recording
        paths.append(path)
    return paths


def _list_recordings(source: PathLike | Recording) -> list[Recording]:
    if isinstance(source, Recording):
        return [source]
    path = Path(source)
    if not is_recording_list(path):
        suffixes = [spelling for suffix in REFERENCE_SUFFIXES for spelling in (suffix, suffix.lower(), suffix.upper())]
        references = [path.with_suffix(suffix) for suffix in suffixes if os.path.isfile(path.with_suffix(suffix))]
        return [Recording(path, Path(path.name), tuple(references[:1]))]
    recordings = list(_walk_directory(path)) if os.path.isdir(path) else _read_manifest(path)
    if not recordings:
        raise Error(f"{path}: there are no recordings in it")
    return recordings


def _walk_directory(root: Path) -> Iterator[Recording]:
    """Yield the recordings below `root` in sorted order. A top-level subdirectory's name is their speaker."""
    for directory, file_names in _walk_following_links(root):
        paths = [directory / name for name in file_names]
        paths_by_name = {(path.stem, path.suffix.lower()): path for path in paths}
        for path in paths:
            if path.suffix.lower() in AUDIO_SUFFIXES:
                name = path.relative_to(root)
                keys = [(path.stem, suffix.lower()) for suffix in REFERENCE_SUFFIXES]
                references = [paths_by_name[key] for key in keys if key in paths_by_name]
                speaker = normalise_speaker_name(name.parts[0]) if len(name.parts) > 1 else ""
                yield Recording(path, name, tuple(references[:1]), speaker=speaker)


def _walk_following_links(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory once with its visible files. A link to `root`'s own tree, or above it, is not followed."""

    def raise_error(error: OSError) -> None:
        raise Error(f"{error.filename}: {error.strerror}")

    real_root = root.resolve()
    visited = {real_root, *real_root.parents}
    for directory, subdirectories, file_names in os.walk(root, onerror=raise_error, followlinks=True):
        names = sorted(name for name in subdirectories if not name.startswith("."))
        subdirectories.clear()
        for name in names:
            path = Path(directory, name)
            target = path.resolve()
            if target not in visited and not (path.is_symlink() and _is_visible_below(target, real_root)):
                visited.add(target)
                subdirectories.append(name)
        yield Path(directory), sorted(name for name in file_names if not name.startswith("."))


def _is_visible_below(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) and not any(part.startswith(".") for part in path.relative_to(root).parts)


def _read_manifest(path: Path) -> list[Recording]:
    table = read_table(path, lambda header: "audio" in header, "an `audio` column")
    texts = {name: table.get_texts(table.find_column(name)) for name in ("audio", "speaker", "kind", *_PATH_COLUMNS)}
    numbers = {name: _read_number_column(table, name) for name in _NUMBER_COLUMNS}
    for name in ("audio", *_PATH_COLUMNS):
        for row, cell in enumerate(texts[name]):
            if "\0" in cell or (name == "audio" and not cell):
                raise table.create_cell_error(row, table.find_column(name), "expected the path of a file")
    audio_paths = [_locate_file(cell, path) for cell in texts["audio"]]
    recordings = []
    for row, relative_path in enumerate(_compute_relative_names(audio_paths, path.parent)):
        cells = {column: texts[column][row] for column in _PATH_COLUMNS if texts[column][row] not in MISSING_WORDS}
        options = {column: values[row] for column, values in numbers.items() if values[row] is not None}
        is_mixture = "reference_1" in cells or "reference_2" in cells
        columns = ["reference_1", "reference_2"] if is_mixture else ["reference"]
        references = tuple(_locate_file(cells[column], path) for column in columns if column in cells)
        egg = _parse_egg_cell(cells["egg"], path) if "egg" in cells else None
        if egg in (1, 2):
            options.setdefault("channel", 2 if egg == 1 else 1)
        speaker = normalise_speaker_name(texts["speaker"][row])
        recordings.append(
            Recording(audio_paths[row], relative_path, references, egg, speaker, kind=texts["kind"][row], **options)
        )
    return recordings


def _locate_file(cell: str, manifest_path: Path) -> Path:
    return manifest_path.parent / os.path.expanduser(cell.replace("\\", "/"))


def _parse_egg_cell(cell: str, manifest_path: Path) -> Path | int:
    """A channel number may be written `2.0`, as pandas does in a column with blanks."""
    digits = cell.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) <= 3 else _locate_file(cell, manifest_path)


def _read_number_column(table: Table, name: str) -> list[Any]:
    """Return the values of an optional column, with None for a blank cell."""
    values = table.parse_numbers(table.find_column(name)).tolist()
    for row, value in enumerate(values):
        if isinf(value):
            raise table.create_cell_error(row, table.find_column(name), "expected a finite number")
        if value <= 0 and name != "offset":
            raise table.create_cell_error(row, table.find_column(name), "expected a number above 0")
        if value % 1 > 0 and name == "channel":
            raise table.create_cell_error(row, table.find_column(name), "expected a whole number")
    convert = int if name == "channel" else float
    return [None if isnan(value) else convert(value) for value in values]


def _compute_relative_names(paths: Sequence[Path], directory: Path) -> list[Path]:
    """Return each path relative to `directory` or, if any is outside it, to the directory that holds them all."""
    absolute_paths = [os.path.abspath(path) for path in paths]
    root = os.path.abspath(directory)
    if not all(path.startswith(root + os.sep) for path in absolute_paths):
        root = os.path.commonpath([os.path.dirname(path) for path in absolute_paths])
    return [Path(path[len(root) :].lstrip(os.sep)) for path in absolute_paths]
