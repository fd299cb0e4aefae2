"""The evidence of the `notes` recipe, from a track; and notes, from the states that are decoded."""

from collections.abc import Iterable

import numpy as np

from gmpitch.pitch.notes import Note
from gmpitch.pitch.scales import convert_hz_to_midi
from gmpitch.pitch.track import Track

NOTE_HOP_SECONDS = 0.01
CONTOUR, PHASE = "contour", "phase"  # the recipe's variables
REST, ONSET, SUSTAIN = range(3)  # the states of `phase`

_ONSET_RADIUS_SECONDS = 0.025
_MIN_VOICED_FRAMES = 3
_MAX_DEVIATION_SEMITONES = 1.5  # Frames further from a note's median are a glide or an error, and not vibrato.
_SHORT_WINDOW_FRAMES, _VIBRATO_WINDOW_FRAMES, _LEVEL_WINDOW_FRAMES, _PHRASE_WINDOW_FRAMES = 7, 17, 61, 401


def resample_for_notes(track: Track) -> Track:
    """Return a one-talker, non-empty `track` at `NOTE_HOP_SECONDS`, with 0 for every frame that is not voiced."""
    contour = Track(track.times, np.where(track.voiced, track.f0, 0.0), level=track.level)
    frame_count = int((track.times[-1] - track.times[0]) / NOTE_HOP_SECONDS + 1e-6) + 1
    return contour.resample(track.times[0] + NOTE_HOP_SECONDS * np.arange(frame_count))


def compute_note_evidence(track: Track) -> np.ndarray:
    """Return the values of `contour`, shaped (frames, 11), for a `track` from `resample_for_notes`.

    The columns are the voicing, five features of pitch and five of level. All are bounded, and invariant to
    transposition and gain. The scales here only set where a feature saturates, but a trained model depends on them.
    """
    is_voiced = track.f0 > 0
    columns = [
        is_voiced,
        *_compute_pitch_features(track.f0, is_voiced),
        *_compute_level_features(track.level, is_voiced),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _compute_pitch_features(f0: np.ndarray, is_voiced: np.ndarray) -> list[np.ndarray]:
    indices = np.arange(len(f0))
    midi = np.zeros(len(f0))
    if is_voiced.any():
        midi = np.interp(indices, indices[is_voiced], convert_hz_to_midi(f0[is_voiced]))
    steps = np.diff(midi, prepend=midi[0])
    # The mean pitch after a frame minus that before it. A window of one cycle cancels vibrato.
    contrasts = [
        _filter_frames(midi, np.repeat([-1, 0, 1], [length, 1, length]) / length)
        for length in (_SHORT_WINDOW_FRAMES, _VIBRATO_WINDOW_FRAMES)
    ]
    return [
        np.clip(steps, -0.6, 0.6),
        np.tanh(steps / 4),
        *(np.tanh(abs(contrast) / 1.5) for contrast in contrasts),
        np.tanh(abs(_compute_phrase_deviation(midi, is_voiced)) / 12),
    ]


def _compute_level_features(level: np.ndarray | None, is_voiced: np.ndarray) -> list[np.ndarray]:
    decibels = np.zeros(len(is_voiced)) if level is None else level.astype(float)
    power = 10 ** (decibels / 10)
    smoothed = 10 * np.log10(_filter_frames(power, np.array([0.25, 0.5, 0.25])))
    local_mean = 10 * np.log10(_filter_frames(power, np.full(_LEVEL_WINDOW_FRAMES, 1 / _LEVEL_WINDOW_FRAMES)))
    return [
        np.full(len(is_voiced), level is not None),
        np.tanh((smoothed - local_mean) / 15),
        *(np.tanh(np.diff(values, prepend=values[0]) / 6) for values in (smoothed, decibels)),
        np.tanh(_compute_phrase_deviation(decibels, is_voiced) / 12),
    ]


def _compute_phrase_deviation(values: np.ndarray, is_voiced: np.ndarray) -> np.ndarray:
    """Return `values` minus their mean over the phrase's voiced frames, or 0 where unvoiced.

    An accompaniment that is tracked during the melody's rests is quieter than the melody, and in another register.
    """
    window = np.ones(_PHRASE_WINDOW_FRAMES)
    means = _filter_frames(values * is_voiced, window) / np.maximum(_filter_frames(is_voiced.astype(float), window), 1)
    return np.where(is_voiced, values - means, 0.0)


def _filter_frames(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Correlate `values` with an odd number of centred `weights`, holding the values at both ends."""
    return np.correlate(np.pad(values, len(weights) // 2, mode="edge"), weights)


def label_note_phases(times: np.ndarray, notes: Iterable[Note]) -> np.ndarray:
    """Return the state of `phase` at each of `times`, in seconds, given the true `notes` in time order."""
    phases = np.full(len(times), REST)
    for note in notes:
        phases[(times >= note.start) & (times < note.end)] = SUSTAIN
        phases[abs(times - note.start) <= _ONSET_RADIUS_SECONDS] = ONSET
    return phases


def extract_notes(track: Track, phases: np.ndarray) -> list[Note]:
    """Return the notes of a `track` from `resample_for_notes`, given its decoded `phases`, shaped (frames,)."""
    run_starts = np.flatnonzero(np.diff(phases, prepend=-1))
    run_stops, run_phases = np.append(run_starts[1:], len(phases)), phases[run_starts]
    # A note lasts until the next boundary: the centre of an onset, or the start of a rest.
    is_boundary = (run_phases != SUSTAIN) | (np.append(REST, run_phases[:-1]) == REST)
    positions = np.where(run_phases == ONSET, (run_starts + run_stops - 1) / 2, np.maximum(run_starts - 0.5, 0))
    starts = positions[is_boundary]
    ends, is_note = np.append(starts[1:], len(phases) - 0.5), run_phases[is_boundary] != REST
    midi = convert_hz_to_midi(np.where(track.f0 > 0, track.f0, np.nan))
    notes = []
    for start, end in zip(starts[is_note].tolist(), ends[is_note].tolist(), strict=True):
        frames = slice(int(start + 0.5), int(end + 0.5))
        pitch = _estimate_pitch(midi[frames], phases[frames] == SUSTAIN)
        if pitch is not None:
            start_time, end_time = (
                round(float(track.times[0]) + NOTE_HOP_SECONDS * frame, 6) for frame in (start, end)
            )
            notes.append(Note(start_time, end_time, pitch))
    return notes


def _estimate_pitch(midi: np.ndarray, is_sustained: np.ndarray) -> float | None:
    """Return a note's pitch from its frames' `midi`, which is NaN where unvoiced; None if too few are voiced.

    The mean of the frames near the median is the centre of a vibrato. A taper discounts the glides at both ends.
    """
    values = midi[is_sustained & ~np.isnan(midi)]
    if len(values) < _MIN_VOICED_FRAMES:
        return None
    median = np.sort(values)[len(values) // 2]
    distances = np.arange(1, len(values) + 1)
    weights = np.minimum(np.minimum(distances, distances[::-1]), _SHORT_WINDOW_FRAMES)
    weights *= abs(values - median) < _MAX_DEVIATION_SEMITONES
    return float(weights @ values / weights.sum())
