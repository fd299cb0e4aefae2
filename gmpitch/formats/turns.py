"""Speaker turns in RTTM files and in TextGrids."""

import math
import os
import re
import unicodedata
from pathlib import Path

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.files import PathLike, read_bytes, read_text
from gmpitch.formats.praat import is_praat_file
from gmpitch.formats.textgrids import Interval, TextGrid, Tier, read_textgrid, serialise_textgrid
from gmpitch.pitch.speakers.turns import Turn, find_overlaps, find_turns
from gmpitch.pitch.track import Track

MAX_TURNS_BYTES = 2**28
OVERLAP_TIER = "overlap"

# The record types of NIST's Rich Transcription Time Marked format, besides SPEAKER
_OTHER_RTTM_TYPES = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER", "EDIT", "IP", "SU", "CB"}
    | {"A/P", "SPKR-INFO"}
)
_RTTM_FIELD_COUNTS = (8, 9, 10)
_MAX_SHARED_TIME = 0.9  # Two tiers that are labelled at the same times for more than this describe one speaker.


def read_turns(path: PathLike, recording_name: str | None = None) -> list[Turn]:
    """Read the speaker turns of one recording.

    A TextGrid has either an interval tier for each speaker, whose labelled intervals are the turns, or a single
    interval tier whose labels are the speakers. Tiers named "NAME - words" and "NAME - phones" are one speaker's.

    Args:
        path: An RTTM file or a TextGrid.
        recording_name: The stem of the audio file. It selects the turns from an RTTM file of several recordings.

    Raises:
        Error: If the file is malformed, or has no turns for the recording.
    """
    path = Path(path)
    with prefix_errors(path):
        if is_praat_file(read_bytes(path, MAX_TURNS_BYTES)):
            turns = _extract_textgrid_turns(read_textgrid(path))
        else:
            turns = _select_recording(parse_rttm(read_text(path, MAX_TURNS_BYTES)), recording_name)
        if not turns:
            raise Error("found no speaker turns")
    return [turn._replace(speaker=unicodedata.normalize("NFC", turn.speaker)) for turn in turns]


def check_several_recordings(path: object) -> None:
    """Raise `Error` unless `path` is a file with the turns of several recordings, each under its name."""
    if not isinstance(path, str | os.PathLike):
        raise Error("found rows in `turns=`; several recordings need an RTTM file that names each by its stem")
    with prefix_errors(path := Path(path)):
        if is_praat_file(read_bytes(path, MAX_TURNS_BYTES)) or len(parse_rttm(read_text(path, MAX_TURNS_BYTES))) < 2:
            raise Error("found the turns of one recording; several need an RTTM file that names each by its stem")


def parse_rttm(text: str) -> dict[str, list[Turn]]:
    """Return the SPEAKER records of RTTM `text`, by the name of their recording.

    Raises:
        Error: If a line is not a valid record.
    """
    recordings: dict[str, list[Turn]] = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in _OTHER_RTTM_TYPES:
            continue
        with prefix_errors(f"line {line_number}"):
            if fields[0].upper() != "SPEAKER" or len(fields) not in _RTTM_FIELD_COUNTS:
                raise Error(
                    "expected an RTTM record, whose names have no spaces: "
                    "SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> NAME <NA> <NA>"
                )
            start, duration = _parse_seconds("start", fields[3]), _parse_seconds("duration", fields[4])
            if fields[7] == "<NA>":
                raise Error("found <NA> in field 8; expected the speaker's name")
            recordings.setdefault(fields[1], []).append(Turn(start, start + duration, fields[7]))
    return recordings


def serialise_rttm(track: Track, recording_name: str) -> bytes:
    """Return the turns of `track` as RTTM records of the recording `recording_name`. Overlapping turns overlap."""
    lines = [
        f"SPEAKER {_to_rttm_name(recording_name)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
        f"<NA> <NA> {_to_rttm_name(turn.speaker)} <NA> <NA>\n"
        for turn in find_turns(track, _list_column_names(track))
    ]
    return "".join(lines).encode(errors="replace")


def serialise_turn_textgrid(track: Track) -> bytes:
    """Return a TextGrid with a tier of turns for each talker of `track` and, for several talkers, one of overlaps."""
    speakers = _list_column_names(track)
    turns = find_turns(track, speakers)
    tiers = [Tier(speaker, [Interval(*turn) for turn in turns if turn.speaker == speaker]) for speaker in speakers]
    if len(speakers) > 1:
        tiers.append(Tier(OVERLAP_TIER, [Interval(*span, OVERLAP_TIER) for span in find_overlaps(turns)]))
    return serialise_textgrid(TextGrid(0.0, float(track.times.max(initial=0)) + track.hop / 2, tiers))


def _list_column_names(track: Track) -> list[str]:
    return list(track.speakers) or [f"talker_{index + 1}" for index in range(track.columns.shape[1])]


def _to_rttm_name(name: str) -> str:
    return re.sub(r"\s", "_", unicodedata.normalize("NFC", name)) or "<NA>"


def _parse_seconds(field_name: str, text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise Error(f"found the {field_name} {text[:20]!r}; expected seconds from 0 up, such as 1.25")
    return seconds


def _select_recording(recordings: dict[str, list[Turn]], recording_name: str | None) -> list[Turn]:
    if len(recordings) <= 1:
        return next(iter(recordings.values()), [])
    for name, turns in recordings.items():
        if recording_name and _to_rttm_name(name) == _to_rttm_name(recording_name):
            return turns
    expected = f"one of them to be {recording_name!r}" if recording_name else "one, since samples have no file name"
    raise Error(f"found turns for the recordings {', '.join(list(recordings)[:5])}; expected {expected}")


def _extract_textgrid_turns(grid: TextGrid) -> list[Turn]:
    tiers = [tier for tier in grid.tiers if not tier.is_point_tier and tier.name != OVERLAP_TIER]
    turns = [
        Turn(interval.start, interval.end, interval.label.strip() if len(tiers) == 1 else tier.name.split(" - ")[0])
        for tier in tiers
        for interval in tier.intervals
        if interval.label.strip()
    ]
    has_overlap_tier = any(tier.name == OVERLAP_TIER for tier in grid.tiers)
    if len({turn.speaker for turn in turns}) == len(tiers) == 2 and not has_overlap_tier:
        shared_time = sum(end - start for start, end in find_overlaps(turns))
        if 2 * shared_time > _MAX_SHARED_TIME * sum(turn.end - turn.start for turn in turns):
            raise Error(
                f"the tiers {tiers[0].name!r} and {tiers[1].name!r} are labelled at the same times; "
                "expected a tier for each speaker, or one tier whose labels are the speakers"
            )
    return turns
