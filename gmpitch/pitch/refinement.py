"""Refinement of decoded pitches from the waveform, by the phase advance of their harmonics.

Two Hann windows lie a whole number of periods apart, one on each side of the frame's centre. On a periodic signal they
see the same samples, so the estimate is unbiased whatever the timbre. Noise, reverberation and other sources lower the
coherence between the two, and the correction is scaled down by the uncertainty that this implies.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided
from pydantic import Field

from gmpitch.audio.features.feature import AUDIO_STREAM
from gmpitch.audio.options import AudioOptions
from gmpitch.options import Options
from gmpitch.runtime.compilation import allocate_padded, inline_kernel, kernel
from gmpitch.runtime.executor import DIRECT_EXECUTOR, Executor
from gmpitch.runtime.pipeline import RangeComputation, Stage
from gmpitch.runtime.simd import load, maximum, splat, store

WAVEFORM_STREAM = "[waveform]"  # for each frame, the samples that are centred on it

_HARMONIC_COUNT = 8  # the float64 lanes of one vector
_MAX_HARMONIC_ANGLE = 0.85 * math.pi  # The resampling filter is flat up to here.
_CENTS_PER_NEPER = 1200 / math.log(2)
_MAX_CORRECTION = 0.06  # in nepers: about a semitone
_ITERATION_COUNT = 2


class RefinementOptions(Options):
    """The `track.refine` section of a recipe.

    Attributes:
        span: The two windows are the whole number of periods apart that is nearest to this many seconds.
        tolerance: The uncertainty, in cents, at which half of the correction is applied.
    """

    span: float = Field(0.008, gt=0, le=0.02)
    tolerance: float = Field(15.0, gt=0)


def create_waveform_stage(audio: AudioOptions, fmin: float) -> Stage:
    """Return the stage that gives each frame the samples that refining a pitch of `fmin` Hz or more reads."""
    radius = math.ceil(1.5 * max(1.1 / fmin, 0.03) / audio.hop - 0.5)
    return Stage(WAVEFORM_STREAM, (AUDIO_STREAM,), _WaveformWindows(radius), (radius, radius))


class _WaveformWindows(RangeComputation):
    """Maps rows of samples to overlapping views of 2 * `radius` + 1 rows, with silence beyond the ends."""

    def __init__(self, radius: int) -> None:
        self._radius = radius

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        (frame_count, hop_length), radius = inputs[0].shape, self._radius
        padded = np.zeros((frame_count + 2 * radius, hop_length), np.float32)
        executor.copy(padded[radius : radius + frame_count], inputs[0])
        shape = frame_count, (2 * radius + 1) * hop_length
        return np.ndarray(shape, np.float32, padded, strides=padded.strides)[frames]


@inline_kernel
def _multiply_complex(left_re: float, left_im: float, right_re: float, right_im: float) -> tuple[float, float]:
    """numba's complex type would double the time to compile this module."""
    return left_re * right_re - left_im * right_im, left_re * right_im + left_im * right_re


@inline_kernel
def _correlate_harmonics(
    samples: np.ndarray, centre: int, angle: float, half_width: float, shift: np.int64, sums: np.ndarray
) -> None:
    """Run Goertzel's recurrence at each multiple of `angle`, on the windows `shift` samples to each side of `centre`.

    Rows 0 and 1 of `sums` receive the earlier window's last two states, rows 2 and 3 the later one's, and rows 4 and 5
    the cosine and sine of each multiple.
    """
    cosine, sine = math.cos(angle), math.sin(angle)
    sums[4, 0], sums[5, 0] = cosine, sine
    for k in range(1, _HARMONIC_COUNT):
        sums[4, k], sums[5, k] = _multiply_complex(sums[4, k - 1], sums[5, k - 1], cosine, sine)
    coefficients = load(sums, 4 * _HARMONIC_COUNT) * 2.0
    radius, step = np.int64(half_width), math.pi / half_width
    window_coefficient = 2 * math.cos(step)
    window, previous_window = math.cos(-radius * step), math.cos((-radius - 1) * step)
    early = previous_early = late = previous_late = splat(0.0)
    for n in range(centre - radius, centre + radius + 1):
        early_input, late_input = splat((1 + window) * samples[n - shift]), splat((1 + window) * samples[n + shift])
        early, previous_early = coefficients * early + (early_input - previous_early), early
        late, previous_late = coefficients * late + (late_input - previous_late), late
        window, previous_window = window_coefficient * window - previous_window, window
    store(sums, 0, early)
    store(sums, _HARMONIC_COUNT, previous_early)
    store(sums, 2 * _HARMONIC_COUNT, late)
    store(sums, 3 * _HARMONIC_COUNT, previous_late)


@inline_kernel
def _estimate_angle(angle: float, distance: np.int64, sums: np.ndarray) -> tuple[float, float]:
    """Return the fundamental in radians a sample, and its relative uncertainty, from windows `distance` apart."""
    turn_re, turn_im = math.cos(angle * distance), -math.sin(angle * distance)
    rotation_re, rotation_im = turn_re, turn_im
    early_power = late_power = cross_power = moment = weighted_advance = weighted_squares = 1e-200
    for k in range(_HARMONIC_COUNT):
        if k > 0 and (k + 1) * angle > _MAX_HARMONIC_ANGLE:
            break
        early_re, early_im = sums[0, k] - sums[4, k] * sums[1, k], sums[5, k] * sums[1, k]
        late_re, late_im = sums[2, k] - sums[4, k] * sums[3, k], sums[5, k] * sums[3, k]
        cross_re, cross_im = _multiply_complex(late_re, late_im, early_re, -early_im)
        cross_re, cross_im = _multiply_complex(cross_re, cross_im, rotation_re, rotation_im)
        rotation_re, rotation_im = _multiply_complex(rotation_re, rotation_im, turn_re, turn_im)
        advance, magnitude = math.atan2(cross_im, cross_re), math.sqrt(cross_re * cross_re + cross_im * cross_im)
        early_power += early_re * early_re + early_im * early_im
        late_power += late_re * late_re + late_im * late_im
        cross_power += magnitude
        moment += magnitude * (k + 1) * (k + 1)
        weighted_advance += magnitude * (k + 1) * advance
        weighted_squares += magnitude * advance * advance
    # The residual is what the best advance leaves of the phases, plus the mismatch of the magnitudes.
    phase_residual = weighted_squares - weighted_advance * weighted_advance / moment
    residual = phase_residual + 2 * (math.sqrt(early_power) * math.sqrt(late_power) - cross_power)
    uncertainty = math.sqrt(maximum(residual, 0.0) / moment) / (angle * distance)
    return angle + weighted_advance / (moment * distance), uncertainty


@kernel
def _refine_frames(
    samples: np.ndarray,
    stride: int,
    radius: int,
    f0: np.ndarray,
    sample_rate: float,
    span: float,
    tolerance: float,
    sums: np.ndarray,
) -> None:
    """Refine the voiced `f0` (frames,) in place, from the `samples` within `radius` of index radius + t stride.

    `tolerance` is relative.
    """
    for t in range(len(f0)):
        if not f0[t] > 0:
            continue
        start = angle = 2 * math.pi * f0[t] / sample_rate
        period_count, uncertainty = np.int64(maximum(span * f0[t] + 0.5, 1.0)), math.inf
        for _ in range(_ITERATION_COUNT):
            half_width = period_count * 2 * math.pi / angle
            shift = np.int64(half_width / 2 + 0.5)
            if half_width + shift >= radius:
                break
            _correlate_harmonics(samples, radius + t * stride, angle, half_width, shift, sums)
            angle, uncertainty = _estimate_angle(angle, 2 * shift, sums)
            if not abs(angle / start - 1) < _MAX_CORRECTION:
                uncertainty = math.inf
                break
        f0[t] *= 1 + (angle / start - 1) / (1 + uncertainty * uncertainty / (tolerance * tolerance))


def refine_pitches(
    f0: np.ndarray,
    waveforms: np.ndarray,
    sample_rate: int,
    options: RefinementOptions,
    executor: Executor = DIRECT_EXECUTOR,
) -> np.ndarray:
    """Move each pitch towards the one that the waveform shows, as far as the waveform can be trusted.

    Args:
        f0: The decoded pitches in Hz, shaped (frames,); 0 is unvoiced.
        waveforms: The samples that are centred on each frame: float32, shaped (frames, samples), with contiguous rows.
        sample_rate: Their rate, in Hz.
        options: The recipe's `track.refine` section.
        executor: Runs the computation.

    Returns:
        The refined pitches, shaped like `f0`.
    """
    refined, sums = np.empty(len(f0)), allocate_padded((6, _HARMONIC_COUNT))
    executor.copy(refined, f0)
    # As one flat array, rows that overlap and rows that do not need only one specialisation of the kernel.
    stride, width = waveforms.strides[0] // waveforms.itemsize, waveforms.shape[1]
    samples = as_strided(waveforms, ((len(f0) - 1) * stride + width,), (waveforms.itemsize,))
    tolerance = options.tolerance / _CENTS_PER_NEPER
    executor.call(
        _refine_frames, samples, stride, width // 2, refined, float(sample_rate), options.span, tolerance, sums
    )
    return refined
