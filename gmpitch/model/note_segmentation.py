"""Notes from a track, decoded by a model of the `notes` recipe."""

from collections.abc import Iterable
from functools import cache
from typing import cast

import numpy as np

from gmpitch.errors import Error, UsageError
from gmpitch.inference.streaming import LiveDecoder
from gmpitch.model.model import Model, ModelSource, load
from gmpitch.pitch.note_evidence import (
    CONTOUR,
    PHASE,
    compute_note_evidence,
    extract_notes,
    label_note_phases,
    resample_for_notes,
)
from gmpitch.pitch.notes import Note, estimate_tuning
from gmpitch.pitch.track import Track

_PHASE_NAMES = ("rest", "onset", "sustain")
_BLOCK_FRAME_COUNT = 4000
_MAX_TRACK_SECONDS = 100 * 3600


@cache
def _load_default_model() -> Model:
    return load("notes")


def segment_notes(track: Track, *, tuning: float | None = None, model: Model | ModelSource | None = None) -> list[Note]:
    """Divide a track into notes.

    Args:
        track: A one-talker track. One that was read from a file has no `level`, so a repeated note is found only if
            an unvoiced frame precedes it.
        tuning: The offset of the scale from 440 Hz in cents, for naming the notes. By default it is estimated.
        model: A model of the `notes` recipe, or what `load` takes; by default the shipped one.

    Returns:
        The notes in time order. They do not overlap.

    Raises:
        Error: `track` has several columns, or `model` lacks the variables of the `notes` recipe.
    """
    if tuning is not None and not abs(tuning) < 1200:
        raise UsageError(f"found `tuning={tuning}`; expected cents, between -1200 and 1200")
    if not isinstance(model, Model):
        model = _load_default_model() if model is None else load(model)
    if model.states.get(PHASE) != _PHASE_NAMES:
        raise Error(f"{model.name}: expected a variable {PHASE!r} with the states {', '.join(_PHASE_NAMES)}")
    if not len(track):
        return []
    frames = _resample_track(track)
    notes = extract_notes(frames, _decode_phases(model, compute_note_evidence(frames)))
    tuning = estimate_tuning(notes) if tuning is None else tuning
    return [note._replace(tuning=tuning) for note in notes]


def label_notes(track: Track, notes: Iterable[Note]) -> dict[str, np.ndarray]:
    """Return one sequence of training data for the `notes` recipe.

    Args:
        track: A one-talker track.
        notes: Its true notes in time order, of which `start` and `end` are used.

    Raises:
        Error: `track` is empty or has several columns.
    """
    frames = _resample_track(track)
    return {CONTOUR: compute_note_evidence(frames), PHASE: label_note_phases(frames.times, notes)}


def _decode_phases(model: Model, evidence: np.ndarray) -> np.ndarray:
    """Return the Viterbi path of `phase`. Decoding in blocks bounds the memory of the network's spliced input."""
    decoder = cast(LiveDecoder, model.live())
    starts = range(0, len(evidence), _BLOCK_FRAME_COUNT)
    results = [decoder.push({CONTOUR: evidence[start : start + _BLOCK_FRAME_COUNT]}) for start in starts]
    return np.concatenate([states[PHASE] for states in [*results, decoder.finish()]])


def _resample_track(track: Track) -> Track:
    columns = track.split_columns()
    if len(columns) > 1:
        raise UsageError(f"found a track of {len(columns)} talkers; expected one of its `split_columns()`")
    if not len(track) or not track.times[-1] - track.times[0] <= _MAX_TRACK_SECONDS + 1:
        raise Error(f"found a track of {len(track)} frames; expected at least one, over at most 100 hours")
    return resample_for_notes(columns[0])
