"""The table of track formats, and the functions that read and write tracks through it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from gmpitch.errors import Error, UsageError, format_unknown_name, prefix_errors
from gmpitch.formats import note_files, track_arrays, track_praat, track_text, turns
from gmpitch.formats.files import PathLike, read_bytes, read_text, write_related_files
from gmpitch.formats.praat import is_praat_file
from gmpitch.formats.track_points import validate_times
from gmpitch.pitch.track import Track

MAX_TRACK_BYTES = 2**30


@dataclass(frozen=True)
class TrackFormat:
    """One row of `TRACK_FORMATS`.

    Attributes:
        suffix: The file name's extension. Of the formats that share one, it selects the first.
        serialise: Returns a file's contents from a track, and from the recording's name if `needs_recording_name`.
        parse: Returns a track, or only its F0, from a binary file's contents. Praat files are identified by their
            signature, and other text by its columns.
        aliases: Other names and extensions for the format.
        is_reference: Whether a file with this suffix and a recording's stem is taken as that recording's reference.
        shares_suffix_with_text: Whether columns of text have this suffix too, as ESPS files do with .f0.
        holds_talkers: Whether one file holds several talkers. Otherwise each talker gets STEM.SPEAKER.EXT.
        holds_confidence: Whether the format stores confidence.
        holds_notes: Whether the format stores the track's notes, and not its frames.
        has_header: Whether the first line is a header, which a stream writes only once.
        needs_recording_name: Whether the contents name the recording.
        voicing_format: For a format that cannot store a filled track's voicing flags, that of STEM.voiced.EXT.
        track_options: The options of `Model.track` that supply what the format stores.
    """

    suffix: str
    serialise: Callable[..., bytes]
    parse: Callable[[bytes], Track | np.ndarray] | None = None
    aliases: tuple[str, ...] = ()
    is_reference: bool = True
    shares_suffix_with_text: bool = False
    holds_talkers: bool = False
    holds_confidence: bool = False
    holds_notes: bool = False
    has_header: bool = False
    needs_recording_name: bool = False
    voicing_format: str | None = None
    track_options: Mapping[str, bool] = field(default_factory=dict)


def _create_array_formats(name_suffix: str, dtype: str) -> dict[str, TrackFormat]:
    f0, lf0, npy = (name + name_suffix for name in ("f0", "lf0", "npy"))
    serialise_f0 = partial(track_arrays.serialise_raw_f0, dtype=dtype)
    serialise_lf0 = partial(track_arrays.serialise_raw_log_f0, dtype=dtype)
    serialise_npy = partial(track_arrays.serialise_npy, dtype=dtype)
    return {
        f0: TrackFormat(
            ".f0", serialise_f0, track_arrays.parse_raw_f0, shares_suffix_with_text=True, voicing_format=f0
        ),
        lf0: TrackFormat(".lf0", serialise_lf0, track_arrays.parse_raw_log_f0, voicing_format=f0),
        npy: TrackFormat(
            ".npy", serialise_npy, track_arrays.parse_npy, ("numpy",), holds_talkers=True, voicing_format=npy
        ),
    }


# In the order of preference among the references that lie beside one recording.
TRACK_FORMATS: dict[str, TrackFormat] = {
    "csv": TrackFormat(".csv", track_text.serialise_csv, holds_talkers=True, holds_confidence=True, has_header=True),
    # A .txt file beside a recording is its transcript.
    "mirex": TrackFormat(
        ".txt", track_text.serialise_mirex, aliases=("txt", "text", "tsv"), is_reference=False, holds_talkers=True
    ),
    "pitchtier": TrackFormat(".PitchTier", track_praat.serialise_pitch_tier, aliases=("praat",)),
    "pitch": TrackFormat(
        ".Pitch", track_praat.serialise_pitch, holds_confidence=True, track_options={"candidates": True}
    ),
    "esps": TrackFormat(".esps", track_text.serialise_esps, holds_confidence=True),
    "rttm": TrackFormat(
        ".rttm", turns.serialise_rttm, is_reference=False, holds_talkers=True, needs_recording_name=True
    ),
    "textgrid": TrackFormat(".TextGrid", turns.serialise_turn_textgrid, is_reference=False, holds_talkers=True),
    **_create_array_formats("", "<f4"),
    **_create_array_formats("-float64", "<f8"),
    "midi": TrackFormat(".mid", note_files.serialise_midi, aliases=("mid",), is_reference=False, holds_notes=True),
    "notes": TrackFormat(".notes.csv", note_files.serialise_note_table, is_reference=False, holds_notes=True),
}
TRACK_SUFFIXES = {name: track_format.suffix for name, track_format in TRACK_FORMATS.items()}
REFERENCE_SUFFIXES = tuple(dict.fromkeys(row.suffix for row in TRACK_FORMATS.values() if row.is_reference))


def resolve_track_format(name: str | None, path: PathLike | None = None) -> str:
    """Return the key in `TRACK_FORMATS` for the format `name`, or else for the extension of `path`, or else "csv".

    Raises:
        UsageError: No format has that name or extension.
    """
    if not name and path is not None and (by_suffix := _find_format_by_suffix(Path(path))):
        return by_suffix
    requested = (name or Path(path or "").suffix[1:] or "csv").lower()
    for key, track_format in TRACK_FORMATS.items():
        if requested == key or requested in track_format.aliases:
            return key
    hint = "" if name else "; name one with `format=`"
    raise UsageError(format_unknown_name("track format", requested, TRACK_FORMATS) + hint)


def _find_format_by_suffix(path: Path) -> str | None:
    matches = [name for name, suffix in TRACK_SUFFIXES.items() if path.name.lower().endswith(suffix.lower())]
    return max(matches, key=lambda name: len(TRACK_SUFFIXES[name]), default=None)


def check_format(name: str, *, talkers: int = 1, confidence: bool = False) -> None:
    """Raise `UsageError` if one file in the format `name` cannot store that many `talkers`, or their `confidence`."""
    if talkers > 1 and not TRACK_FORMATS[name].holds_talkers:
        raise UsageError(f"the format {name} needs a file for each of the {talkers} talkers; name an output file")
    if confidence and not TRACK_FORMATS[name].holds_confidence:
        names = [key for key, track_format in TRACK_FORMATS.items() if track_format.holds_confidence]
        raise UsageError(f"the format {name} cannot store confidence; use one of: {', '.join(names)}")


def list_track_paths(
    path: Path, name: str, *, talker_count: int = 1, speakers: Sequence[str] = (), is_filled: bool = False
) -> list[Path]:
    """Return the files that hold a track which is written to `path`.

    Args:
        path: The output's path.
        name: A key of `TRACK_FORMATS`.
        talker_count: The number of columns of the track.
        speakers: Their names. Without names, the talkers' files are numbered from 1.
        is_filled: Whether the track's unvoiced gaps are filled.

    Returns:
        `path`, or a file for each talker; then, where the format needs them, their files of voicing flags.
    """
    track_format = TRACK_FORMATS[name]
    paths = [path]
    if talker_count > 1 and not track_format.holds_talkers:
        paths = [derive_talker_path(path, label) for label in list_talker_labels(talker_count, speakers)]
    if is_filled and track_format.voicing_format:
        voicing_suffix = ".voiced" + TRACK_SUFFIXES[track_format.voicing_format]
        paths += [f0_path.with_suffix(voicing_suffix) for f0_path in paths]
    return paths


def list_talker_labels(talker_count: int, speakers: Sequence[str] = ()) -> list[str]:
    """Return `speakers` as parts of file names or, unless that gives `talker_count` distinct parts, numbers from 1."""
    labels = [re.sub(r"[^\w-]+", "_", speaker) for speaker in speakers]
    if len({label.casefold() for label in labels if label}) == len(labels) == talker_count:
        return labels
    return [str(index + 1) for index in range(talker_count)]


def derive_talker_path(path: Path, label: str) -> Path:
    """Insert `label` in `path`: STEM.EXT becomes STEM.LABEL.EXT. EXT may have two parts, as .notes.csv has."""
    format_name = _find_format_by_suffix(path)
    stem_length = len(path.name) - len(TRACK_SUFFIXES[format_name] if format_name else path.suffix)
    return path.with_name(f"{path.name[:stem_length]}.{label}{path.name[stem_length:]}")


def serialise_track(track: Track, name: str = "csv", *, header: bool = True, recording_name: str = "audio") -> bytes:
    """Return the contents of one file.

    Args:
        track: The track to write.
        name: A key of `TRACK_FORMATS`.
        header: Whether to include the header line, if the format has one.
        recording_name: The stem of the recording, for a format that stores it.

    Raises:
        UsageError: `track` has several talkers, and the format needs a file for each.
    """
    track_format = TRACK_FORMATS[name]
    talker_count = track.columns.shape[1]
    check_format(name, talkers=talker_count)
    if talker_count == 1:
        track = track.split_columns()[0]
    arguments = (track, recording_name) if track_format.needs_recording_name else (track,)
    data = track_format.serialise(*arguments)
    return data.partition(b"\n")[2] if track_format.has_header and not header else data


def serialise_track_files(
    track: Track, path: Path, name: str, *, recording_name: str | None = None
) -> dict[Path, bytes]:
    """Return the contents of each file that `list_track_paths` gives for `track`, `path` and the format `name`.

    A format that names the recording uses `recording_name`, or else the stem of `path`.
    """
    track_format = TRACK_FORMATS[name]
    parts = [track] if track_format.holds_talkers else track.split_columns()
    contents = [serialise_track(part, name, recording_name=recording_name or path.stem) for part in parts]
    is_filled = track.voicing is not None
    if is_filled and track_format.voicing_format:
        flag_tracks = [Track(part.times, part.voiced.astype(float)) for part in parts]
        contents += [serialise_track(flags, track_format.voicing_format) for flags in flag_tracks]
    paths = list_track_paths(path, name, talker_count=len(parts), speakers=track.speakers, is_filled=is_filled)
    return dict(zip(paths, contents, strict=True))


def write_track(track: Track, path: PathLike, format: str | None = None, *, overwrite: bool = False) -> None:
    """Write a track.

    Args:
        track: The track to write.
        path: The output file. A format that holds one talker writes STEM.SPEAKER.EXT for each of several.
        format: The name of a track format. By default, the extension of `path` selects it.
        overwrite: Whether a file whose name is derived from `path` may replace one that gmpitch did not write.

    Raises:
        Error: The format is unknown, or a file cannot be written.
    """
    contents = serialise_track_files(track, Path(path), resolve_track_format(format, path))
    write_related_files(Path(path), contents, overwrite=overwrite)


def read_track(path: PathLike, *, hop: float | None = None, offset: float = 0.0) -> Track:
    """Read a track in any of the formats that hold F0.

    Args:
        path: The file to read.
        hop: Seconds between frames, which a format without times requires.
        offset: The time of the first frame in seconds, for a format without times.

    Raises:
        Error: The file is unreadable or damaged, or it has no times and `hop` is None.
    """
    path = Path(path)
    with prefix_errors(path):
        track = _parse_track_file(path)
        if isinstance(track, np.ndarray):
            if hop is None:
                raise Error("this format has no times; state its hop with `reference_hop=` or a manifest's hop column")
            track = Track(offset + hop * np.arange(len(track)), track)
        validate_times(track.times)
        if (track.f0 > track_arrays.MAX_F0_HZ).any():
            raise Error(f"found a pitch of {np.nanmax(track.f0):g}; expected Hz")
    return replace(track, f0=np.where(track.f0 < 0, 0.0, track.f0))


def _parse_track_file(path: Path) -> Track | np.ndarray:
    data = read_bytes(path, MAX_TRACK_BYTES)
    if is_praat_file(data):
        return track_praat.parse_praat_track(data)
    track_format = TRACK_FORMATS[_find_format_by_suffix(path) or "csv"]
    is_text = track_format.shares_suffix_with_text and re.fullmatch(rb"[\t-\r -~]+", data)
    if track_format.parse and not is_text:
        return track_format.parse(data)
    return track_text.parse_text_track(read_text(path, MAX_TRACK_BYTES), path)
