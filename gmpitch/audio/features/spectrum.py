"""Spectral features: `spectrogram`, `phase_spectrogram` and `spectral_change`."""

import math

import numpy as np
from pydantic import Field

from gmpitch.audio.features.feature import (
    FEATURES,
    POWER_FLOOR,
    Feature,
    FeatureContext,
    FeatureOptions,
    LevelledOptions,
    RangeFeature,
)
from gmpitch.errors import Error
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.simd import load, reduce_sum, splat

_BLOCK_FRAME_COUNT = 128  # The transforms of this many frames stay in the processor's cache.
_NO_LEVELS = np.zeros(_BLOCK_FRAME_COUNT, np.float32)
_CHANGE_BAND_COUNT = 8
_LN2 = np.float32(math.log(2))
# A least-squares fit of atan(r) / r from 0 to 1, in falling powers of r squared
_ARCTANGENT_COEFFICIENTS = tuple(map(np.float32, (-0.0114654, 0.0519496, -0.1157286, 0.1932350, -0.3325683, 0.9999745)))
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


@kernel
def _apply_window(signal: np.ndarray, start: int, hop_length: int, window: np.ndarray, out: np.ndarray) -> None:
    """out[t, n] = signal[start + t hop_length + n] window[n]. Where `signal` has no sample, `out` is left as it is."""
    for t in range(len(out)):
        offset = start + t * hop_length
        first = max(-offset, 0)
        row, samples, weights = out[t, first:], signal[offset + first :], window[first:]
        for n in range(min(len(weights), len(samples))):
            row[n] = samples[n] * weights[n]


@inline_kernel
def _compute_log(value: np.float32) -> np.float32:
    """Return the log of a positive, normal `value` to within rounding, in a form that a loop can vectorise.

    value = 2**n m with m near 1, and log(m) = 2 atanh(s) with s = (m - 1) / (m + 1), whose series converges quickly.
    """
    bits = np.float32(value).view(np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = s * s
    series = np.float32(2) + square * (np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7)))
    return np.float32(np.int32(exponent)) * _LN2 + s * series


@inline_kernel
def _repeat_first_row(rows: np.ndarray) -> None:
    for repeat in range(1, len(rows)):
        for k in range(rows.shape[1]):
            rows[repeat, k] = rows[0, k]


@kernel
def _compute_log_power(spectra: np.ndarray, levels: np.ndarray, floor: np.float32, out: np.ndarray) -> None:
    """out[t, r, k] = log(|X[t, k]|^2 / levels[t] + floor), where `spectra` interleaves X's real and imaginary parts.

    A level of 0 is replaced by the row's mean power.
    """
    for t in range(len(out)):
        row, spectrum = out[t, 0], spectra[t]
        for k in range(len(row)):
            row[k] = spectrum[2 * k] * spectrum[2 * k] + spectrum[2 * k + 1] * spectrum[2 * k + 1]
        level = levels[t]
        if level == 0:
            sums, tail_sum, vector_end = splat(np.float32(0)), np.float32(0), len(row) // 16 * 16
            for k in range(0, vector_end, 16):
                sums = sums + load(row, k)
            for k in range(vector_end, len(row)):
                tail_sum += row[k]
            level = np.float32((reduce_sum(sums) + tail_sum) / len(row) + POWER_FLOOR)
        gain = np.float32(1) / level
        for k in range(len(row)):
            row[k] = _compute_log(row[k] * gain + floor)
        _repeat_first_row(out[t])


@inline_kernel
def _compute_angle(y: np.float32, x: np.float32) -> np.float32:
    """Return atan2(y, x) to within 1e-5, in a form that a loop can vectorise.

    The angle in the first quadrant is pi/4 + atan(r), with r = (|y| - |x|) / (|y| + |x|) from -1 to 1.
    """
    ratio = (abs(y) - abs(x)) / (abs(y) + abs(x) + np.float32(POWER_FLOOR))
    series = np.float32(0)
    for coefficient in _ARCTANGENT_COEFFICIENTS:
        series = series * ratio * ratio + coefficient
    angle = np.float32(math.pi / 4) + ratio * series
    angle = np.float32(math.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@kernel
def _compute_phases(spectra: np.ndarray, rotations: np.ndarray, out: np.ndarray) -> None:
    """out[t, r, k] = the angle of X[t, k] R[k], where `spectra` and `rotations` interleave real and imaginary parts."""
    for t in range(len(out)):
        row, spectrum = out[t, 0], spectra[t]
        for k in range(len(row)):
            real, imaginary, cosine, sine = spectrum[2 * k], spectrum[2 * k + 1], rotations[2 * k], rotations[2 * k + 1]
            row[k] = _compute_angle(real * sine + imaginary * cosine, real * cosine - imaginary * sine)
        _repeat_first_row(out[t])


def create_hann_window(rise_length: int, fall_length: int) -> np.ndarray:
    """Return a float32 window of unit energy: Hann halves of `rise_length` and then `fall_length` samples."""
    phases = np.concatenate([np.arange(-rise_length, 0) / rise_length, np.arange(fall_length) / fall_length])
    window = 1 + np.cos(np.pi * phases)
    return (window / np.linalg.norm(window)).astype(np.float32)


class TransformOptions(FeatureOptions):
    """The options of a short-time Fourier transform.

    Attributes:
        window: The window's length in seconds.
        lookahead: The part of the window that follows the frame's centre, in seconds; half of it by default.
        padding: The transform's length as a multiple of the window's.
        fmax: The highest bin's frequency in Hz; half the sample rate by default.
        every: Only one frame in this many is computed, and those after it repeat it.
    """

    window: float = Field(0.032, ge=0.002, le=0.5)
    lookahead: float | None = Field(None, ge=0.001)
    padding: float = Field(1.0, ge=1, le=8)
    fmax: float | None = Field(None, gt=0)
    every: int = Field(1, ge=1, le=16)


class SpectrogramOptions(TransformOptions, LevelledOptions):
    floor: float = Field(1e-6, gt=0)  # added to the relative power before the logarithm


class _ShortTimeTransform(RangeFeature):
    """A function of the transform under a Hann window, in evenly spaced bins from 0 Hz to `fmax`."""

    def __init__(self, options: TransformOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        sample_rate = setting.audio.rate
        self.fmax = fmax = options.fmax or sample_rate / 2
        if fmax > sample_rate / 2:
            raise Error(f"found fmax {fmax:g}; expected at most half the sample rate, {sample_rate / 2:g}")
        window_length = round(options.window * sample_rate / 2) * 2
        fall_length = round(options.lookahead * sample_rate) if options.lookahead else window_length // 2
        if fall_length >= window_length:
            raise Error(f"found lookahead {options.lookahead:g}; expected less than the window, {options.window:g}")
        self._rise_length = window_length - fall_length
        self._transform_length = round(window_length * options.padding / 2) * 2
        # Scaled to cancel the transform's normalisation.
        self._window = create_hann_window(self._rise_length, fall_length) * np.float32(self._transform_length)
        self.size = int(fmax * self._transform_length / sample_rate) + 1
        self.stride = options.every
        self.context = (
            self.count_context_frames(self._rise_length) + self.stride - 1,
            self.count_context_frames(fall_length),
        )

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        stride, hop_length = self.stride, self.audio.hop_length
        signal, first_frame = executor.convert(inputs[0], np.float32).ravel(), frames.start - frames.start % stride
        out = np.empty((math.ceil((frames.stop - first_frame) / stride), stride, self.size), np.float32)
        for index in range(0, len(out), _BLOCK_FRAME_COUNT):
            block, frame = out[index : index + _BLOCK_FRAME_COUNT], first_frame + index * stride
            windowed = np.zeros((len(block), self._transform_length), np.float32)
            spectra = np.empty((len(block), self._transform_length // 2 + 1), np.complex64)
            first_sample = frame * hop_length + hop_length // 2 - self._rise_length
            executor.call(_apply_window, signal, first_sample, hop_length * stride, self._window, windowed)
            # Only with a normalisation does NumPy stay in float32, and match scipy.fft, which is slow to import.
            executor.call(np.fft.rfft, windowed, None, -1, "forward", spectra)
            self._write_block(executor, spectra, [other[frame::stride][: len(block)] for other in inputs[1:]], block)
        return out.reshape(-1, self.size)[frames.start - first_frame : frames.stop - first_frame]

    def _write_block(self, executor: Executor, spectra: np.ndarray, inputs: list[np.ndarray], out: np.ndarray) -> None:
        """Fill `out`, shaped (transforms, stride, size), from `spectra` and the same frames of any further `inputs`."""
        raise NotImplementedError


@FEATURES.register("spectrogram")
class Spectrogram(_ShortTimeTransform):
    """log(power / level + floor). Without a `level` stream, each frame's power is relative to its own mean."""

    Options = SpectrogramOptions

    def _write_block(self, executor: Executor, spectra: np.ndarray, inputs: list[np.ndarray], out: np.ndarray) -> None:
        levels = executor.convert(inputs[0][:, 0], np.float32) if inputs else _NO_LEVELS
        executor.call(_compute_log_power, spectra.view(np.float32), levels, np.float32(self.options.floor), out)


@FEATURES.register("phase_spectrogram")
class PhaseSpectrogram(_ShortTimeTransform):
    """Each bin's phase at the frame's centre, in radians from -pi to pi."""

    Options = TransformOptions

    def __init__(self, options: TransformOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        delays = 2 * np.pi * self._rise_length / self._transform_length * np.arange(self.size)
        self._rotations = np.exp(1j * delays).astype(np.complex64).view(np.float32)

    def _write_block(self, executor: Executor, spectra: np.ndarray, inputs: list[np.ndarray], out: np.ndarray) -> None:
        executor.call(_compute_phases, spectra.view(np.float32), self._rotations, out)


@FEATURES.register("spectral_change")
class SpectralChange(Feature):
    """The Hellinger distance, from 0 to 1, between a spectrogram's frame and the one before, in eight bands."""

    reads_audio = False
    context = (1, 0)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        band_starts = np.unique(np.arange(_CHANGE_BAND_COUNT) * inputs[0].shape[1] // _CHANGE_BAND_COUNT)
        powers = np.add.reduceat(np.exp(inputs[0]), band_starts, axis=1)
        root_shares = np.sqrt(powers / powers.sum(axis=1, keepdims=True))
        changes = np.diff(root_shares, axis=0, prepend=root_shares[:1])
        return np.linalg.norm(changes, axis=1, keepdims=True) / np.float32(2**0.5)
