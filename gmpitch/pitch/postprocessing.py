"""The steps from a path of pitch states to frequencies and confidences, and the recipe's `track` section."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from gmpitch.options import Options
from gmpitch.pitch.grids import PitchGrid
from gmpitch.pitch.metrics import GROSS_ERROR_THRESHOLD
from gmpitch.pitch.refinement import RefinementOptions
from gmpitch.pitch.track import MAX_GLIDE_RATIO
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.executor import DIRECT_EXECUTOR, Executor
from gmpitch.runtime.simd import maximum

Calibration = tuple[float, float]


class TrackOptions(Options):
    """The `track` section of a recipe.

    Attributes:
        read: The state's own frequency, or the `peak` or `mean` of the emission's scores around the state.
        refine: If given, each pitch is then refined from the waveform.
        smooth: The length, in frames, of a moving average within voiced runs.
        calibration: The slope and offset that map posterior logits to the logits of confidence.
        posterior_floor: Added to the posterior masses before their logit is taken. An emission with a large weight
            needs a lower floor, or most frames have the same confidence.
        confidence_context: The seconds of evidence on each side of a block that its posteriors are computed from.
        lag: The decoder's default lag in live decoding, in seconds.
        unison_cost: The nats for each frame in which two separately enrolled talkers have the same pitch.
        voiceprint_weight: For a `duet` network, the weight of one frame's speaker embedding against the contour.
    """

    read: Literal["state", "peak", "mean"] = "state"
    refine: RefinementOptions | None = None
    smooth: int = Field(1, ge=1, le=99)
    calibration: Calibration = (1.0, 0.0)
    posterior_floor: float = Field(1e-7, ge=1e-300, lt=1)
    confidence_context: float = Field(0.6, ge=0, le=60)
    lag: float = Field(0.05, ge=0)
    unison_cost: float = Field(0.0, ge=0, le=500)
    voiceprint_weight: float = Field(0.2, gt=0)


@inline_kernel
def _get_clamped_score(scores: np.ndarray, index: int) -> float:
    return float(scores[min(max(index, 0), len(scores) - 1)])


@kernel
def _shift_to_mean(states: np.ndarray, scores: np.ndarray, positions: np.ndarray) -> None:
    """positions[t] = the mean state under softmax(scores[t]), within two states of a voiced states[t].

    `states` and `positions` are shaped (frames,). Column k of `scores` (frames, voiced states) is state k + 1.
    """
    for t in range(len(states)):
        positions[t] = 0.0
        if states[t] <= 0:
            continue
        start = states[t] - 3 if states[t] > 3 else 0
        stop = states[t] + 2 if states[t] + 2 < scores.shape[1] else scores.shape[1]
        peak = -math.inf
        for column in range(start, stop):
            peak = maximum(peak, scores[t, column])
        moment = mass = 0.0
        for column in range(start, stop):
            weight = math.exp(scores[t, column] - peak)
            moment += (column + 1) * weight
            mass += weight
        positions[t] = moment / mass


@kernel
def _shift_to_peak(states: np.ndarray, scores: np.ndarray, positions: np.ndarray) -> None:
    """positions[t] = the vertex of the parabola through the best score within one state of a voiced states[t].

    The path may lie one state off the peak, since it also pays for transitions. Shapes are as in `_shift_to_mean`.
    """
    for t in range(len(states)):
        positions[t] = 0.0
        if states[t] <= 0:
            continue
        row, best = scores[t], states[t] - 2
        for column in range(states[t] - 1, states[t] + 1):
            if _get_clamped_score(row, column) > _get_clamped_score(row, best):
                best = column
        left, right = _get_clamped_score(row, best - 1), _get_clamped_score(row, best + 1)
        curvature = max(2 * (2 * _get_clamped_score(row, best) - left - right), 1e-9)
        shift = min(max((right - left) / curvature, -0.5), 0.5)
        positions[t] = min(max(best + 1 + shift, 1), len(row))


def refine_state_positions(
    states: np.ndarray, scores: np.ndarray, read: str, executor: Executor = DIRECT_EXECUTOR
) -> np.ndarray:
    """Return fractional state indices, shaped (frames,), that are 0 where `states` is unvoiced.

    Args:
        states: The decoded states, shaped (frames,).
        scores: Log scores shaped (frames, voiced states).
        read: "mean" or "peak".
        executor: Runs the computation.
    """
    positions = np.empty(len(states))
    shift_positions = _shift_to_mean if read == "mean" else _shift_to_peak
    executor.call(shift_positions, executor.convert(states, np.int64), executor.convert(scores, np.float32), positions)
    return positions


def smooth_voiced_runs(f0: np.ndarray, length: int) -> np.ndarray:
    """Average `f0`, shaped (frames,), over `length` frames, without crossing an unvoiced frame or a jump."""
    sums, counts = f0.copy(), np.ones(f0.shape)
    is_linked = (f0[1:] < f0[:-1] * MAX_GLIDE_RATIO) & (f0[:-1] < f0[1:] * MAX_GLIDE_RATIO)
    for distance in range(1, min(length // 2 + 1, len(f0))):
        sums[distance:] += np.where(is_linked, f0[:-distance], 0)
        sums[:-distance] += np.where(is_linked, f0[distance:], 0)
        counts[distance:] += is_linked
        counts[:-distance] += is_linked
        is_linked = is_linked[1:] & is_linked[:-1]
    return sums / counts


def compute_confidence_logits(grid: PitchGrid, f0: np.ndarray, marginals: np.ndarray, floor: float) -> np.ndarray:
    """Return the logit of the posterior probability that each frame has neither a voicing nor a gross error.

    Args:
        grid: The pitch variable's states.
        f0: Its estimates in Hz, shaped (frames,); 0 is unvoiced.
        marginals: Its posterior, shaped (frames, states).
        floor: Added to that probability and to its complement.
    """
    is_near = abs(f0[:, None] - grid.frequencies) <= GROSS_ERROR_THRESHOLD * grid.frequencies
    is_correct = np.column_stack([f0 == 0, is_near])
    correct_mass, error_mass = (marginals * is_correct).sum(axis=1), (marginals * ~is_correct).sum(axis=1)
    return np.log(correct_mass + floor) - np.log(error_mass + floor)


def calibrate_confidence(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    """Return sigmoid(slope * logits + offset), where `calibration` is (slope, offset)."""
    slope, offset = calibration
    return 0.5 + 0.5 * np.tanh((slope * logits + offset) / 2)


def fit_calibration(logits: np.ndarray, is_correct: np.ndarray) -> Calibration:
    """Fit (slope, offset) by logistic regression of `is_correct` on `logits`, with a weak prior at (1, 0)."""
    from scipy.optimize import minimize

    signs = np.where(is_correct, -1.0, 1.0)

    def compute_loss(line: np.ndarray) -> float:
        return np.logaddexp(0, signs * (line[0] * logits + line[1])).sum() + ((line - [1, 0]) ** 2).sum()

    slope, offset = minimize(compute_loss, np.array([0.5, 0.0])).x.round(3).tolist()
    return slope, offset
