"""Speaker turns: as evidence for speaker assignment, and as found in a track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmpitch.pitch.track import Track

MAX_PAUSE_SECONDS = 0.5  # A talker's shorter gaps in voicing, which include the consonants, lie within a turn.
MIN_TURN_SECONDS = 0.1  # A turn has at least this much voice.


class Turn(NamedTuple):
    """`speaker` talks from `start` to `end`, in seconds."""

    start: float
    end: float
    speaker: str


def list_speakers(turns: Sequence[Turn]) -> list[str]:
    """Return the speakers of `turns` in the order of their first appearance in time."""
    return list(dict.fromkeys(turn.speaker for turn in sorted(turns, key=lambda turn: turn.start)))


def flag_turn_frames(turns: Sequence[Turn], speakers: Sequence[str], times: np.ndarray) -> np.ndarray:
    """Return whether each of `speakers` is in a turn at each of the ascending `times`: (times, speakers)."""
    is_speaking = np.zeros((len(times), len(speakers)), bool)
    for turn in turns:
        start, stop = np.searchsorted(times, [turn.start, turn.end])
        is_speaking[start:stop, speakers.index(turn.speaker)] = True
    return is_speaking


def find_turns(track: Track, speakers: Sequence[str]) -> list[Turn]:
    """Return the turns of `track`'s columns, which are named `speakers`, in the order of their starts."""
    turns, hop = [], track.hop
    for speaker, is_voiced in zip(speakers, track.voiced.reshape(track.columns.shape).T, strict=True):
        times = track.times[is_voiced]
        for group in np.split(times, np.flatnonzero(np.diff(times) > MAX_PAUSE_SECONDS + hop) + 1):
            if len(group) * hop > MIN_TURN_SECONDS - 1e-9:
                turns.append(Turn(max(float(group[0]) - hop / 2, 0.0), float(group[-1]) + hop / 2, speaker))
    return sorted(turns)


def find_overlaps(turns: Sequence[Turn]) -> list[tuple[float, float]]:
    """Return the (start, end) times between which two or more of `turns` are in progress."""
    events = sorted([(turn.start, 1) for turn in turns] + [(turn.end, -1) for turn in turns])
    edges, active_count = [], 0
    for time, change in events:
        if (active_count > 1) != (active_count + change > 1):
            edges.append(time)
        active_count += change
    return list(zip(edges[::2], edges[1::2], strict=True))
