"""Notes, and the tuning of a performance."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gmpitch.pitch.scales import convert_midi_to_hz, format_note_name


class Note(NamedTuple):
    """One note of a melody.

    Attributes:
        start: The onset in seconds.
        end: The offset in seconds.
        midi: The measured pitch as a fractional MIDI number, with 440 Hz at 69.
        tuning: The performance's offset from 440 Hz, in cents, which `midi_number`, `name` and `cents` allow for.
    """

    start: float
    end: float
    midi: float
    tuning: float = 0.0

    @property
    def f0(self) -> float:
        """The measured pitch in Hz."""
        return float(convert_midi_to_hz(self.midi))

    @property
    def midi_number(self) -> int:
        """The nearest note of the tuned scale."""
        return round(self.midi - self.tuning / 100)

    @property
    def name(self) -> str:
        """The scientific name of `midi_number`, such as "C#4"."""
        return format_note_name(self.midi_number)

    @property
    def cents(self) -> float:
        """The deviation from `midi_number` in the tuned scale, from -50 to 50."""
        return 100 * (self.midi - self.midi_number) - self.tuning


def estimate_tuning(notes: Iterable[Note]) -> float:
    """Return the offset in cents, from -50 to 50, of the equal-tempered scale that fits `notes` best; 0 without notes.

    It is the circular mean of the notes' deviations from the scale at 440 Hz, weighted by their durations.
    """
    starts, ends, midi = np.reshape([note[:3] for note in notes], (-1, 3)).T
    resultant = (ends - starts) @ np.exp(2j * np.pi * midi)
    return float(100 * np.angle(resultant) / (2 * np.pi))
