"""`matched`: the Gaussian of Li, Malkin and Bilmes, in which each state reads its own component of the evidence."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gmpitch.errors import Error
from gmpitch.network.constraints import POSITIVE
from gmpitch.network.cpd import CPDS, ContinuousCPD, Statistics, divide_or_default
from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.simd import load, maximum, reduce_max, reduce_sum, splat

_LANES = 16
_MIN_VARIANCE = 1e-12


@kernel
def _score_components(
    values: np.ndarray, mean: float, variance: float, rest_mean: float, rest_variance: float, out: np.ndarray
) -> None:
    """Score float32 `values` (frames, size) into `out` (frames, size + 1), with zeros for a frame that has a NaN.

    out[t, 0] = log N(max values[t]; rest_mean, rest_variance), and out[t, i + 1] = log N(values[t, i]; mean, variance).
    """
    frame_count, size = values.shape
    log_normaliser, half_precision = -0.5 * math.log(2 * math.pi * variance), 0.5 / variance
    rest_log_normaliser, rest_half_precision = -0.5 * math.log(2 * math.pi * rest_variance), 0.5 / rest_variance
    vectorised_size = size // _LANES * _LANES
    for t in range(frame_count):
        maxima, sums = splat(values[t, 0]), splat(np.float32(0))
        for i in range(t * size, t * size + vectorised_size, _LANES):
            maxima, sums = maximum(maxima, load(values, i)), sums + load(values, i)
        max_value, checksum = reduce_max(maxima), reduce_sum(sums)
        for i in range(vectorised_size, size):
            max_value, checksum = maximum(max_value, values[t, i]), checksum + values[t, i]
        out[t, 0] = rest_log_normaliser - rest_half_precision * (max_value - rest_mean) ** 2
        for i in range(size):
            out[t, i + 1] = log_normaliser - half_precision * (values[t, i] - mean) ** 2
        if math.isnan(checksum):
            out[t, :] = 0.0


@CPDS.register("matched")
class Matched(ContinuousCPD):
    """State i + 1 expects component i to be near `mean`. State 0, no match, expects the largest near `rest_mean`.

    `rest_mean` is the least such maximum in the training data, so state 0's score falls as any component rises.
    """

    parameter_names = ("mean", "variance", "rest_mean", "rest_variance")
    constraints: Mapping[str, Any] = {"variance": POSITIVE, "rest_variance": POSITIVE}

    def validate(self) -> None:
        super().validate()
        if self.variable.parent_shape != (self.size + 1,):
            raise Error(f"a matched CPD of size {self.size} needs one parent, with {self.size + 1} states")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self.parameter_names, ())

    def count_parent_axes(self, name: str) -> int:
        return 0

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        out = np.empty((len(values), self.size + 1))
        mean, variance, rest_mean, rest_variance = (float(self.parameters[name]) for name in self.parameter_names)
        _score_components(np.ascontiguousarray(values, np.float32), mean, variance, rest_mean, rest_variance, out)
        return [out]

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        maxima = values.max(axis=1)
        variance = np.nanvar(maxima) + _MIN_VARIANCE
        means = {"mean": np.nanmax(maxima), "rest_mean": np.nanmin(maxima)}
        for name in self.missing_parameters:
            self.update(name, np.array(means.get(name, variance), dtype=float))

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        maxima = values.max(axis=1)
        is_present = ~np.isnan(maxima)
        rest_weights, match_weights = posterior[is_present, 0], posterior[is_present, 1:]
        residuals = values[is_present] - self.parameters["mean"]
        rest_residuals = maxima[is_present] - self.parameters["rest_mean"]
        weighted = match_weights * residuals
        return {
            "match": np.array([match_weights.sum(), weighted.sum(), np.vdot(weighted, residuals)]),
            "rest": np.array([rest_weights.sum(), rest_weights @ rest_residuals**2]),
        }

    def maximise(self, statistics: Statistics) -> None:
        previous_mean = self.parameters["mean"]
        count, first, second = statistics["match"]
        self.update("mean", previous_mean + divide_or_default(first, count, 0.0))
        step = self.parameters["mean"] - previous_mean
        self._update_variance("variance", second - 2 * step * first + step**2 * count, count)
        rest_count, rest_second = statistics["rest"]
        self._update_variance("rest_variance", rest_second, rest_count)

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The components that a state does not read have no distribution, and are set to the lower mean."""
        mean, variance, rest_mean, rest_variance = (float(self.parameters[name]) for name in self.parameter_names)
        match_values = rng.normal(mean, math.sqrt(variance), len(states))
        rest_values = rng.normal(rest_mean, math.sqrt(rest_variance), len(states))
        values = np.repeat(np.where(states == 0, rest_values, min(mean, rest_mean))[:, None], self.size, axis=1)
        matched_frames = np.flatnonzero(states)
        values[matched_frames, states[matched_frames] - 1] = match_values[matched_frames]
        return values

    def _update_variance(self, name: str, second: np.ndarray, count: np.ndarray) -> None:
        self.update(name, np.maximum(divide_or_default(second, count, self.parameters[name]), _MIN_VARIANCE))
