"""Features that turn audio into audio: `bandpass` and `centre_clip`."""

from functools import partial

import numpy as np
from pydantic import Field

from gmpitch.audio.features.feature import FEATURES, FeatureContext, FeatureOptions, RangeFeature
from gmpitch.errors import Error
from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.pipeline import RangeFunction
from gmpitch.runtime.simd import maximum, minimum

_IDENTITY_SECTION = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0)


def design_butterworth(cutoff: float, sample_rate: int, order: int = 2, *, highpass: bool = False) -> np.ndarray:
    """Design a Butterworth filter by the bilinear transform.

    `scipy.signal.butter` gives the same filter, but its import would dominate start-up, and its cost augmentation.

    Args:
        cutoff: The frequency of half power, in Hz.
        sample_rate: In Hz.
        order: An even number.
        highpass: Whether to pass the frequencies above `cutoff` and not those below.

    Returns:
        Second-order sections shaped (order / 2, 6), each as (b0, b1, b2, 1, a1, a2).
    """
    warped = np.tan(np.pi * cutoff / sample_rate)
    numerator = (1, -2, 1) if highpass else (warped**2, 2 * warped**2, warped**2)
    dampings = 2 * warped * np.sin(np.pi * np.arange(1, order, 2) / (2 * order))
    sections = np.array(
        [(*numerator, 1 + damping + warped**2, 2 * (warped**2 - 1), 1 - damping + warped**2) for damping in dampings]
    )
    return sections / sections[:, 3:4]


@kernel
def _apply_two_sections(signal: np.ndarray, sections: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """Apply two sections in series, each y[n] = b0 x[n] + b1 x[n-1] + b2 x[n-2] - a1 y[n-1] - a2 y[n-2].

    `state` holds the last two values of the input and of each section's output, and is updated.
    """
    b0, b1, b2, a1, a2 = sections[0, 0], sections[0, 1], sections[0, 2], sections[0, 4], sections[0, 5]
    d0, d1, d2, c1, c2 = sections[1, 0], sections[1, 1], sections[1, 2], sections[1, 4], sections[1, 5]
    x1, x2, y1, y2, z1, z2 = state[0], state[1], state[2], state[3], state[4], state[5]
    for n in range(len(signal)):
        x = np.float64(signal[n])
        # The constant keeps a state that decays in silence out of the subnormal range, where arithmetic is slow.
        y = (b0 * x + b1 * x1 + b2 * x2 + 1e-40 - a2 * y2) - a1 * y1
        z = (d0 * y + d1 * y1 + d2 * y2 - c2 * z2) - c1 * z1
        x1, x2, y1, y2, z1, z2 = x, x1, y, y1, z, z1
        out[n] = z if abs(z) > 1e-17 else 0.0
    state[0], state[1], state[2], state[3], state[4], state[5] = x1, x2, y1, y2, z1, z2


class BandpassOptions(FeatureOptions):
    """The cutoff frequencies, in Hz. Without `high`, the filter is a high-pass."""

    low: float = Field(ge=10)
    high: float | None = Field(None, gt=0)


@FEATURES.register("bandpass")
class Bandpass(RangeFeature):
    """A second-order Butterworth high-pass at `low` Hz, then a low-pass at `high` Hz."""

    Options = BandpassOptions

    def __init__(self, options: BandpassOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        sample_rate = setting.audio.rate
        if not options.low < (options.high or options.low + 1) < sample_rate / 2:
            raise Error(f"expected low < high < {sample_rate / 2:g} Hz, half the sample rate")
        lowpass = design_butterworth(options.high, sample_rate) if options.high else _IDENTITY_SECTION
        self._sections = np.vstack([design_butterworth(options.low, sample_rate, highpass=True), lowpass])
        self.size = setting.audio.hop_length

    def create_range_function(self, is_live: bool) -> RangeFunction:
        return partial(self._filter_rows, np.zeros(6))

    def _filter_rows(self, state: np.ndarray, executor: Executor, frames: slice, rows: np.ndarray) -> np.ndarray:
        rows = executor.convert(rows[frames], np.float32)
        out = np.empty_like(rows)
        executor.call(_apply_two_sections, rows.ravel(), self._sections, state, out.ravel())
        return out


@kernel
def _find_row_peaks(row_bits: np.ndarray, peak_bits: np.ndarray) -> None:
    """peak[t] = max |rows[t]|, on float32 arrays viewed as int32.

    Magnitudes order as their bits do, and unlike a float maximum an integer one is vectorised.
    """
    for t in range(len(row_bits)):
        peak = np.int32(0)
        for n in range(row_bits.shape[1]):
            peak = max(peak, np.int32(row_bits[t, n] & 0x7FFFFFFF))
        peak_bits[t] = peak


@kernel
def _clip_centres(rows: np.ndarray, peaks: np.ndarray, share: float, out: np.ndarray) -> None:
    """Move the samples of row t towards 0 by `share` of min(max(peaks[t : t + 2]), max(peaks[t + 1 : t + 3]))."""
    for t in range(len(rows)):
        limit = np.float32(share) * minimum(maximum(peaks[t], peaks[t + 1]), maximum(peaks[t + 1], peaks[t + 2]))
        for n in range(rows.shape[1]):
            out[t, n] = rows[t, n] - minimum(maximum(rows[t, n], -limit), limit)


class CentreClipOptions(FeatureOptions):
    """`share` is the clipping level, as a fraction of the local peak."""

    share: float = Field(0.3, ge=0, lt=1)


@FEATURES.register("centre_clip")
class CentreClip(RangeFeature):
    """Removes the part of the waveform within `share` of its local peak, which flattens the formants.

    The local peak is the smaller of those in the two hops that end with a sample's own, and the two that start with it.
    """

    Options = CentreClipOptions
    context = (1, 1)

    def __init__(self, options: CentreClipOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        self.size = setting.audio.hop_length

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        rows = executor.convert(inputs[0], np.float32)
        peaks, out = np.zeros(len(rows) + 2, np.float32), np.empty_like(rows)
        executor.call(_find_row_peaks, rows.view(np.int32), peaks[1:].view(np.int32))
        executor.call(_clip_centres, rows, peaks, self.options.share, out)
        return out[frames]
