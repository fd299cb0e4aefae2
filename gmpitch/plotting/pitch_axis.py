"""The vertical axis of a track's figure, in Hz, semitones or note names."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmpitch.errors import UsageError, format_unknown_name
from gmpitch.pitch.scales import convert_hz_to_midi, convert_midi_to_hz, format_note_name

SEMITONE_REFERENCE_HZ = 100
# For each logarithmic unit, the MIDI number at coordinate 0.
_ORIGINS = {"semitones": float(convert_hz_to_midi(SEMITONE_REFERENCE_HZ)), "notes": 0.0}
_LABELS = {"hz": "Frequency (Hz)", "semitones": f"Semitones re {SEMITONE_REFERENCE_HZ} Hz", "notes": "Note"}
_MIN_DEFAULT_FMAX_HZ = 400
_MARGIN_RATIO = 1.3
_MAX_NOTE_TICK_COUNT = 24


@dataclass(frozen=True)
class PitchAxis:
    """An axis in `unit` that shows `fmin` to `fmax`, in Hz."""

    unit: str
    fmin: float
    fmax: float

    @property
    def limits(self) -> tuple[float, float]:
        """The coordinates of `fmin` and `fmax`."""
        return float(self.convert_from_hz(self.fmin)), float(self.convert_from_hz(self.fmax))

    def convert_from_hz(self, hertz: ArrayLike) -> np.ndarray:
        """Return the coordinates of the frequencies `hertz`."""
        return np.asarray(hertz) if self.unit == "hz" else convert_hz_to_midi(hertz) - _ORIGINS[self.unit]

    def convert_to_hz(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the frequencies in Hz at `coordinates`."""
        return coordinates if self.unit == "hz" else convert_midi_to_hz(coordinates + _ORIGINS[self.unit])

    def configure_axes(self, axes: Any) -> None:
        """Set the vertical limits, label and ticks of the matplotlib `axes`."""
        bottom, top = self.limits
        if self.unit == "notes":
            step = ceil((top - bottom) / _MAX_NOTE_TICK_COUNT)
            ticks = range(ceil(bottom / step) * step, int(top) + 1, step)
            axes.set_yticks(ticks, map(format_note_name, ticks), fontsize="small")
        axes.set(ylim=(bottom, top), ylabel=_LABELS[self.unit])


def create_pitch_axis(unit: str, voiced_f0: np.ndarray, fmin: float | None, fmax: float | None) -> PitchAxis:
    """Return an axis in `unit`. Where `fmin` or `fmax` is None, it is chosen to show `voiced_f0`. All are in Hz.

    Raises:
        UsageError: `unit` is unknown, or the range is empty.
    """
    if unit not in _LABELS:
        raise UsageError(format_unknown_name("unit", unit, _LABELS))
    lowest, highest = np.quantile(voiced_f0, [0.01, 0.99]) if len(voiced_f0) else (75, 300)
    if unit == "hz":
        default_fmin, default_fmax = 0.0, max(1.6 * highest, _MIN_DEFAULT_FMAX_HZ)
    else:
        default_fmin, default_fmax = lowest / _MARGIN_RATIO, highest * _MARGIN_RATIO
    if fmin is None:
        fmin = default_fmin if fmax is None else min(default_fmin, fmax / _MARGIN_RATIO)
    if fmax is None:
        fmax = max(default_fmax, fmin * _MARGIN_RATIO)
    if not 0 <= fmin < fmax < np.inf or (fmin == 0 and unit != "hz"):
        raise UsageError(f"found `fmin={fmin:g}` and `fmax={fmax:g}`; expected positive frequencies, fmin < fmax")
    return PitchAxis(unit, fmin, fmax)
