"""`nccf` and `yin`: how closely the waveform repeats at the period of each of a variable's pitch states."""

import numpy as np
from pydantic import Field

from gmpitch.audio.features.feature import FEATURES, POWER_FLOOR, FeatureContext, LevelledOptions, RangeFeature
from gmpitch.errors import Error, RecipeError, format_unknown_name
from gmpitch.runtime.compilation import allocate_padded, kernel
from gmpitch.runtime.executor import Executor
from gmpitch.runtime.simd import load, splat, sqrt, store

_MIN_PERIOD_SAMPLES = 3


@kernel
def _score_lags(
    signal: np.ndarray,
    reversed_signal: np.ndarray,
    first_centre: int,
    hop_length: int,
    window_length: int,
    step: int,
    levels: np.ndarray,
    ballast: np.float32,
    first_half_lag: int,
    is_difference: bool,
    workspace: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each lag L = 2 first_half_lag + l, compare a = x[n - L // 2] with b = x[n + (L + 1) // 2].

    n takes every `step`-th of the `window_length` samples around first_centre + t hop_length, so the comparison is
    centred on frame t at every lag. With c = ballast levels[t], out[t, l] is sum(a b) / sqrt((sum(a a) + c)
    (sum(b b) + c)), or if `is_difference` sum((a - b)^2) + 2 c. In `reversed_signal` a runs forwards with the lag, as b
    does in `signal`, so one pass computes sixteen even and sixteen odd lags. `workspace` has a row for each parity.
    """
    last_index, even_scores, odd_scores = len(signal) - 1, workspace[0], workspace[1]
    for t in range(len(out)):
        start = first_centre + t * hop_length - (window_length - step + 1) // 2
        frame_ballast = splat(levels[t] * ballast + np.float32(POWER_FLOOR))
        for offset in range(0, len(even_scores), 16):
            half_lag = first_half_lag + offset
            even_product = odd_product = early_energy = even_energy = odd_energy = splat(np.float32(0))
            for n in range(start, start + window_length, step):
                early = load(reversed_signal, last_index - n + half_lag)
                even, odd = load(signal, n + half_lag), load(signal, n + half_lag + 1)
                even_product, odd_product = even_product + early * even, odd_product + early * odd
                even_energy, odd_energy = even_energy + even * even, odd_energy + odd * odd
                early_energy = early_energy + early * early
            if is_difference:
                even_score = early_energy + even_energy - (even_product + even_product) + frame_ballast + frame_ballast
                odd_score = early_energy + odd_energy - (odd_product + odd_product) + frame_ballast + frame_ballast
            else:
                early_norm = sqrt(early_energy + frame_ballast)
                even_score = even_product / (early_norm * sqrt(even_energy + frame_ballast))
                odd_score = odd_product / (early_norm * sqrt(odd_energy + frame_ballast))
            store(even_scores, offset, even_score)
            store(odd_scores, offset, odd_score)
        row = out[t]
        for offset in range(len(row) // 2):
            row[2 * offset], row[2 * offset + 1] = even_scores[offset], odd_scores[offset]


@kernel
def _interpolate_scores(scores: np.ndarray, first_taps: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out[t, s] = the sum over k < 4 of weights[s, k] scores[t, first_taps[s] + k]."""
    for t in range(len(scores)):
        row = scores[t]
        for s in range(len(first_taps)):
            tap = np.uint64(first_taps[s])  # An unsigned index needs no check for wrap-around.
            first_pair = weights[s, 0] * row[tap] + weights[s, 1] * row[tap + np.uint64(1)]
            second_pair = weights[s, 2] * row[tap + np.uint64(2)] + weights[s, 3] * row[tap + np.uint64(3)]
            out[t, s] = first_pair + second_pair


def _compute_cubic_weights(x: np.ndarray) -> np.ndarray:
    """Return Lagrange's weights of the points -1, 0, 1 and 2 for interpolation at each `x`, shaped (len(x), 4)."""
    return np.column_stack(
        [
            -x * (x - 1) * (x - 2) / 6,
            (x + 1) * (x - 1) * (x - 2) / 2,
            -(x + 1) * x * (x - 2) / 2,
            (x + 1) * x * (x - 1) / 6,
        ]
    )


class PeriodicityOptions(LevelledOptions):
    """The options of `nccf` and `yin`.

    Attributes:
        grid: The variable whose voiced states are scored.
        window: The length of the comparison, in seconds.
        step: Only every `step`-th sample of the window is compared, which is faster, and as good for low-passed input.
        ballast: The fraction of the level that is added to the powers, so that faint sounds score low.
        tilt: The fraction by which scores fall towards the longest period, since a waveform also repeats at every
            multiple of its period.
    """

    grid: str
    window: float = Field(0.01, ge=0.001, le=0.2)
    step: int = Field(1, ge=1, le=16)
    ballast: float = Field(0.0, ge=0)
    tilt: float = Field(0.0, ge=0, lt=1)


@FEATURES.register("nccf")
class NCCF(RangeFeature):
    """The normalised cross-correlation at the period of each voiced state."""

    Options = PeriodicityOptions
    _is_difference = False

    def __init__(self, options: PeriodicityOptions, setting: FeatureContext) -> None:
        super().__init__(options, setting)
        if options.grid not in setting.frequencies:
            raise RecipeError(("grid",), format_unknown_name("pitch variable", options.grid, setting.frequencies))
        sample_rate, frequencies = setting.audio.rate, setting.frequencies[options.grid]
        periods = (sample_rate / frequencies).round(6)
        if periods.min() < _MIN_PERIOD_SAMPLES:
            raise Error(f"the grid reaches {frequencies.max():g} Hz; expected at most a third of the sample rate")
        self.size, self._term_count = len(periods), max(1, round(options.window * sample_rate / options.step))
        self._window_length = self._term_count * options.step
        whole_periods, fractions = periods.astype(np.int64), periods % 1
        self._gains = (1 - options.tilt * periods / periods.max()).astype(np.float32)
        self._has_consecutive_lags = bool((np.diff(whole_periods) == 1).all() and not fractions.any())
        self._weights = (_compute_cubic_weights(fractions) * self._gains[:, None]).astype(np.float32)
        self._first_half_lag = 0 if self._is_difference else int(whole_periods.min() - 1) // 2
        self._first_taps = whole_periods - 1 - 2 * self._first_half_lag
        self._lag_count = (int(self._first_taps.max()) + 5) // 2 * 2
        context_count = self.count_context_frames(self._window_length / 2 + periods.max() / 2 + 2)
        self.context = context_count, context_count

    def _compute_lag_scores(
        self, executor: Executor, frames: slice, rows: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """Return the scores of `_lag_count` whole lags from 2 `_first_half_lag` on, shaped (frames, lags)."""
        hop_length, margin = self.audio.hop_length, self._window_length + self._first_half_lag + self._lag_count + 64
        signal, reversed_signal = np.zeros((2, rows.size + 2 * margin), np.float32)
        executor.copy(signal[margin:-margin].reshape(rows.shape), rows)
        executor.copy(reversed_signal, signal[::-1])
        workspace = np.empty((2, (self._lag_count + 31) // 32 * 16), np.float32)
        scores = allocate_padded((len(levels), self._lag_count), np.float32)
        executor.call(
            _score_lags,
            signal,
            reversed_signal,
            margin + frames.start * hop_length + hop_length // 2,
            hop_length,
            self._window_length,
            self.options.step,
            levels,
            np.float32(self.options.ballast * self._term_count),
            self._first_half_lag,
            self._is_difference,
            workspace,
            scores,
        )
        return scores

    def compute_range(self, executor: Executor, frames: slice, *inputs: np.ndarray) -> np.ndarray:
        out = np.empty((frames.stop - frames.start, self.size), np.float32)
        levels = inputs[1][frames, 0] if len(inputs) > 1 else np.zeros(len(out), np.float32)
        scores = self._compute_lag_scores(executor, frames, inputs[0], executor.convert(levels, np.float32))
        if self._has_consecutive_lags:
            executor.call(np.multiply, scores[:, self._first_taps[0] + 1 : self._first_taps[-1] + 2], self._gains, out)
        else:
            executor.call(_interpolate_scores, scores, self._first_taps, self._weights, out)
        return out


@kernel
def _normalise_cumulatively(differences: np.ndarray) -> None:
    """Replace each d[t, L] by max(1 - d[t, L] / mean(d[t, 1 : L + 1]), -1), in place."""
    for t in range(len(differences)):
        row = differences[t]
        total, row[0] = 1e-37, 0.0
        for lag in range(1, len(row)):
            total += row[lag]
            row[lag] = max(1 - row[lag] * lag / total, -1.0)


@FEATURES.register("yin")
class Yin(NCCF):
    """One minus de Cheveigné and Kawahara's cumulative mean normalised difference, so that 1 is periodic."""

    _is_difference = True

    def _compute_lag_scores(
        self, executor: Executor, frames: slice, rows: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        differences = super()._compute_lag_scores(executor, frames, rows, levels)
        executor.call(_normalise_cumulatively, differences)
        return differences
