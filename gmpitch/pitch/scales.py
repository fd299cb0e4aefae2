"""Conversions between Hz and the scales of phonetics and music."""

import numpy as np
from numpy.typing import ArrayLike

_A4_HZ, _A4_MIDI = 440.0, 69
_PITCH_CLASS_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")


def convert_hz_to_midi(hertz: ArrayLike) -> np.ndarray:
    """Return fractional MIDI numbers, which are semitones with 440 Hz at 69, for positive frequencies `hertz`."""
    return _A4_MIDI + 12 * np.log2(np.divide(hertz, _A4_HZ))


def convert_midi_to_hz(midi: ArrayLike) -> np.ndarray:
    """Return the frequencies in Hz of the fractional MIDI numbers `midi`."""
    return _A4_HZ * 2 ** (np.subtract(midi, _A4_MIDI) / 12)


def convert_hz_to_erb(hertz: np.ndarray) -> np.ndarray:
    """Return the ERB rate of the frequencies `hertz`, by the formula that Praat uses."""
    return 11.17 * np.log((hertz + 312) / (hertz + 14680)) + 43


def format_note_name(midi_number: int) -> str:
    """Return the scientific name of `midi_number`: "C4" for 60."""
    octave, pitch_class = divmod(midi_number, 12)
    return f"{_PITCH_CLASS_NAMES[pitch_class]}{octave - 1}"
