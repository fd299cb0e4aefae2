"""Generated recordings whose pitch is known, for examples."""

from typing import NamedTuple

import numpy as np

from gmpitch.errors import UsageError
from gmpitch.pitch.notes import Note
from gmpitch.pitch.scales import convert_midi_to_hz
from gmpitch.pitch.track import Track


class _Syllable(NamedTuple):
    """A vowel from `start` to `end`, in seconds, with the F0 in Hz at its start, centre and end."""

    start: float
    end: float
    f0: tuple[float, float, float]


_SAMPLE_RATE, _SECONDS, _HOP_LENGTH = 16000, 3, 160
_MAX_HARMONIC_HZ, _FORMANT_BANDWIDTH_HZ = 4500, 130
_VOWEL_RMS, _NOISE_RMS, _FADE_SECONDS = 0.1, 0.001, 0.02
_FORMANTS = ((730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410), (530, 1840, 2480), (300, 870, 2240))
_FORMANT_SCALES = (1.0, 1.15)
_PHRASES = (
    (
        _Syllable(0.2, 0.6, (115, 140, 130)),
        _Syllable(0.72, 1.1, (135, 155, 120)),
        _Syllable(1.3, 1.8, (120, 110, 135)),
        _Syllable(2.0, 2.7, (145, 125, 92)),
    ),
    (
        _Syllable(0.4, 0.95, (225, 250, 215)),
        _Syllable(1.1, 1.5, (205, 200, 240)),
        _Syllable(1.65, 2.2, (260, 230, 205)),
        _Syllable(2.35, 2.85, (200, 190, 250)),
    ),
)
_MELODY = tuple(
    Note(start, end, midi_number + 0.2, tuning=20.0)
    for start, end, midi_number in [
        (0.2, 0.6, 57),
        (0.6, 1.0, 57),
        (1.0, 1.3, 59),
        (1.3, 1.6, 60),
        (1.6, 2.1, 64),
        (2.1, 2.8, 62),
    ]
)
_GLIDE_SECONDS, _VIBRATO_HZ, _VIBRATO_SEMITONES, _REPEAT_GAIN = 0.06, 5.5, 0.4, 0.15


def example_voice(talkers: int = 1) -> tuple[np.ndarray, int, Track]:
    """Generate three seconds of vowels with speech-like intonation.

    Args:
        talkers: 1, or 2 for a higher voice that overlaps the first.

    Returns:
        The float32 samples, their rate in Hz, and the true track.

    Raises:
        UsageError: `talkers` is neither 1 nor 2.
    """
    if talkers not in (1, 2):
        raise UsageError(f"found `talkers={talkers}`; expected 1 or 2")
    times = np.arange(_SECONDS * _SAMPLE_RATE + 1) / _SAMPLE_RATE
    samples = _NOISE_RMS * np.random.default_rng(0).standard_normal(len(times))
    f0 = np.zeros((len(times), talkers))
    for talker, phrase in enumerate(_PHRASES[:talkers]):
        for index, (start, end, knots) in enumerate(phrase):
            is_inside = (times >= start) & (times < end)
            f0[is_inside, talker] = np.polyval(np.polyfit([start, (start + end) / 2, end], knots, 2), times[is_inside])
            formants = np.multiply(_FORMANTS[index + talker], _FORMANT_SCALES[talker])
            vowel = _synthesise_vowel(f0[is_inside, talker], max(knots), formants)
            samples[is_inside] += vowel * _compute_fade(times[is_inside], start, end)
    frame_f0 = f0[::_HOP_LENGTH, 0] if talkers == 1 else f0[::_HOP_LENGTH]
    return samples[:-1].astype(np.float32), _SAMPLE_RATE, Track(times[::_HOP_LENGTH], frame_f0)


def example_melody() -> tuple[np.ndarray, int, list[Note]]:
    """Generate three seconds of singing, 20 cents sharp, with vibrato, glides and a repeated note.

    Returns:
        The float32 samples, their rate in Hz, and the true notes.
    """
    starts, ends, midi = np.array([note[:3] for note in _MELODY]).T
    times = np.arange(_SECONDS * _SAMPLE_RATE) / _SAMPLE_RATE
    is_inside = (times >= starts[0]) & (times < ends[-1])
    sung_times = times[is_inside]
    knots = np.column_stack([starts + _GLIDE_SECONDS / 2, ends - _GLIDE_SECONDS / 2]).ravel()
    vibrato = _VIBRATO_SEMITONES * np.sin(2 * np.pi * _VIBRATO_HZ * sung_times)
    f0 = convert_midi_to_hz(np.interp(sung_times, knots, midi.repeat(2)) + vibrato)
    repeat_times = starts[1:][np.diff(midi) == 0]
    distances = abs(sung_times[:, None] - repeat_times).min(axis=1)
    gain = np.clip(distances / _GLIDE_SECONDS, _REPEAT_GAIN, 1)
    samples = _NOISE_RMS * np.random.default_rng(0).standard_normal(len(times))
    vowel = _synthesise_vowel(f0, f0.max(), np.array(_FORMANTS[0]))
    samples[is_inside] += vowel * gain * _compute_fade(sung_times, starts[0], ends[-1])
    return samples.astype(np.float32), _SAMPLE_RATE, list(_MELODY)


def _synthesise_vowel(f0: np.ndarray, max_f0: float, formants: np.ndarray) -> np.ndarray:
    """Return a sample for each value of `f0`: harmonics at -6 dB an octave, through a resonance at each formant."""
    harmonics = np.arange(1, _MAX_HARMONIC_HZ // max_f0)[:, None]
    frequencies, response = harmonics * f0, 1 / harmonics
    for formant in formants:
        response = response / (1 - (frequencies / formant) ** 2 + 1j * _FORMANT_BANDWIDTH_HZ * frequencies / formant**2)
    wave = (response * np.exp(2j * np.pi * harmonics * np.cumsum(f0) / _SAMPLE_RATE)).sum(axis=0).real
    return _VOWEL_RMS * wave / wave.std()


def _compute_fade(times: np.ndarray, start: float, end: float) -> np.ndarray:
    """Return the gain at `times` of a sound that fades in at `start` and out at `end`."""
    return np.minimum(1, np.minimum(times - start, end - times) / _FADE_SECONDS)
