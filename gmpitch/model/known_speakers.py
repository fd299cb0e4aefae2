"""The `enrol` and `turns` options of tracking: reading what the user knows of two talkers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmpitch.errors import Error, UsageError, prefix_errors
from gmpitch.formats.audio import open_audio_source
from gmpitch.formats.files import PathLike
from gmpitch.formats.turns import read_turns
from gmpitch.options import format_value
from gmpitch.pitch.session import TrackingSession
from gmpitch.pitch.speakers.recording import KnownSpeakers
from gmpitch.pitch.speakers.turns import Turn, list_speakers
from gmpitch.pitch.tracker import Tracker

_UNNAMED_SPEAKER = "(other)"

TurnSource = PathLike | Sequence[tuple[float, float, str]]


def resolve_known_speakers(
    tracker: Tracker,
    enrol: Sequence[Any] | None,
    turns: TurnSource | None,
    rate: int,
    recording_path: str | None = None,
) -> KnownSpeakers | None:
    """Read the enrolment recordings or the turns, if either is given.

    Args:
        tracker: The model.
        enrol: A recording of each talker: a path, or samples at `rate`.
        turns: The path of an RTTM file or a TextGrid, or rows of (start, end, speaker).
        rate: The sample rate of the audio that is to be tracked, in Hz.
        recording_path: That audio's path, if it has one.

    Raises:
        Error: If the model has no speaker assignment, or the options or their files are invalid.
    """
    if enrol is None and turns is None:
        return None
    if tracker.speaker_assigner is None:
        raise UsageError("`enrol=` and `turns=` need a model that assigns voices to talkers, such as two-voices")
    if turns is None:
        return _enrol_speakers(tracker, enrol, rate)
    if enrol is not None:
        raise UsageError("`enrol=` and `turns=` each decide the order of the columns; give only one of them")
    return read_speaker_turns(turns, recording_path)


def read_speaker_turns(source: TurnSource, recording_path: PathLike | None) -> KnownSpeakers:
    """Return the turns in `source` for the audio at `recording_path`, with the names of their two columns."""
    if isinstance(source, str | os.PathLike):
        location, turns = source, read_turns(source, Path(recording_path).stem if recording_path else None)
    else:
        location, turns = "`turns=`", _validate_turns(source)
    names = list_speakers(turns)
    if len(names) > 2:
        raise Error(f"{location}: found {len(names)} speakers ({', '.join(names[:5])[:200]}); expected at most two")
    return KnownSpeakers((*names, _UNNAMED_SPEAKER)[:2], turns=turns)


def _validate_turns(rows: Any) -> list[Turn]:
    try:
        turns = [Turn(float(start), float(end), str(speaker)) for start, end, speaker in rows]
    except (TypeError, ValueError):
        turns = []
    if not turns or not all(turn.start <= turn.end for turn in turns):
        raise UsageError(
            f"found `turns=` {format_value(rows)}; expected a path, or rows of (start, end, speaker) with start <= end"
        )
    return turns


def _enrol_speakers(tracker: Tracker, recordings: Any, rate: int) -> KnownSpeakers:
    count = len(recordings) if isinstance(recordings, list | tuple) else 1
    if count != 2:
        raise UsageError(f"found {count} for `enrol=`; expected two recordings, each of one talker alone")
    enrolments = []
    for index, recording in enumerate(recordings):
        source = open_audio_source(recording, None if isinstance(recording, str | os.PathLike) else rate)
        with prefix_errors(source.name or f"enrolment {index + 1}"):
            enrolments.append(TrackingSession(tracker, source.rate).compute_enrolment(source.iterate_mono_blocks()))
    if np.array_equal(enrolments[0], enrolments[1]):
        raise UsageError("the two recordings for `enrol=` are the same; expected one of each talker")
    stems = tuple(Path(recording).stem for recording in recordings if isinstance(recording, str | os.PathLike))
    return KnownSpeakers(stems if len(set(stems)) == 2 else (), np.array(enrolments))
