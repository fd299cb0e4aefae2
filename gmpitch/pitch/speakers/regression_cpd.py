"""`speaker_regression`: a Gaussian emission for two talkers' embeddings, whose means are functions of pitch."""

from functools import cache
from math import ceil, log2

import numpy as np
from pydantic import Field

from gmpitch.errors import Error
from gmpitch.network.cpd import CPDS, Statistics
from gmpitch.pitch.speakers.cpd import TalkerCPD, TalkerCPDOptions
from gmpitch.runtime.compilation import inline_kernel, kernel

_MIN_HZ, _MAX_HZ = 50, 1000  # A pitch outside this range has the means of the nearer end.
_CORRELATION_OCTAVES = 0.6
_OFFSET_VARIANCE = 10.0  # of the constant that both talkers share: in effect, it has no prior


class SpeakerRegressionOptions(TalkerCPDOptions):
    """The variances are those of the prior on the means, relative to the variance of one embedding.

    Attributes:
        overlap_weight: The weight of an embedding where the talkers overlap, relative to where they take turns.
        per_octave: The number of knots in an octave. A mean is linear in log pitch between them.
        variance: Of the part of a talker's mean that changes smoothly with pitch.
        knot_variance: Of the part that is independent at each knot.
        shared_variance: Of the smooth part that both talkers have.
        folds: The number of folds.
        fold_seconds: The length of the consecutive blocks that are assigned to the folds round-robin.
    """

    overlap_weight: float = Field(1.0, ge=0)
    per_octave: int = Field(6, ge=1, le=48)
    variance: float = Field(0.05, ge=0, le=1e3)
    knot_variance: float = Field(0.04, ge=1e-6, le=1e3)
    shared_variance: float = Field(0.03, ge=0, le=1e3)
    folds: int = Field(6, ge=2, le=32)
    fold_seconds: float = Field(1.0, ge=0.01)


@inline_kernel
def _read_covariates(row: np.ndarray) -> tuple[int, np.float32, int, np.float32]:
    """Return an encoded row's lower knot, its fractional position above that knot, its fold and its weight."""
    knot = int(row[-3])
    return knot, np.float32(row[-3] - knot), int(row[-2]), row[-1]


@kernel
def _score_rows(rows: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(rows)):
        row = rows[t]
        knot, fraction, fold, weight = _read_covariates(row)
        if weight > 0:
            for talker in range(2):
                lower, upper, score = means[talker, fold, knot], means[talker, fold, knot + 1], 0.0
                for d in range(len(lower)):
                    mean = lower[d] + fraction * (upper[d] - lower[d])
                    score += (row[d] - 0.5 * mean) * mean
                out[t, talker] = weight * score


@kernel
def _accumulate_rows(rows: np.ndarray, posterior: np.ndarray, sums: np.ndarray, products: np.ndarray) -> None:
    for t in range(len(rows)):
        row = rows[t]
        knot, fraction, fold, weight = _read_covariates(row)
        if weight > 0:
            for talker in range(2):
                for side in range(2):
                    count, total = posterior[t, talker] * abs(1 - side - fraction), sums[fold, talker, knot + side]
                    products[fold, talker, knot + side, knot] += count * (1 - fraction)
                    products[fold, talker, knot + side, knot + 1] += count * fraction
                    for d in range(len(total)):
                        total[d] += count * row[d]


@cache
def _compute_prior_precision(
    knot_count: int, per_octave: int, variance: float, knot_variance: float, shared_variance: float
) -> np.ndarray:
    """Return the inverse covariance of the first talker's means at `knot_count` knots, and then the second's."""
    octaves = np.arange(knot_count) / per_octave
    correlations = np.exp(-abs(octaves[:, None] - octaves) / _CORRELATION_OCTAVES)
    own = variance * correlations + knot_variance * np.eye(knot_count)
    shared = shared_variance * correlations + _OFFSET_VARIANCE
    return np.linalg.inv(np.kron(np.eye(2), own) + np.kron(np.ones((2, 2)), shared))


@CPDS.register("speaker_regression")
class SpeakerRegressionCPD(TalkerCPD):
    """log p(x | talker k, pitch f) = -|x - mean[k](f)|^2 / 2 + a term in x alone.

    The talkers are thereby compared at the same pitch. That matters because a room's response differs at each harmonic
    frequency, and a raised voice differs from the same talker's usual one.

    Such means have enough freedom to fit any assignment, and so to confirm a wrong one. They are therefore
    cross-validated: each fold is scored by the means that the other folds give. EM's objective can then also fall.

    The covariates are the pitch in Hz, the time in seconds, 1 where the talkers overlap or else 0, and a weight.
    """

    Options = SpeakerRegressionOptions
    accepts_covariates = True

    def validate(self) -> None:
        super().validate()
        if self.variable.covariate_count != 4:
            raise Error(f"{self.description} needs four covariates: pitch, time, overlap and weight")
        self._knot_count = ceil(log2(_MAX_HZ / _MIN_HZ) * self.options.per_octave) + 2

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"means": (2, self.options.folds, self._knot_count, self.size)}

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Replace the covariates with the position among the knots, the fold, and a weight that is 0 if any is NaN."""
        options, rows = self.options, values[:, :-1].astype(np.float32)
        pitches, times, overlaps, weights = np.nan_to_num(self.split_covariates(values)[1]).T
        weights = weights * np.where(overlaps, options.overlap_weight, 1.0) * np.isfinite(values.sum(axis=1))
        rows[:, -3] = np.log2(pitches.clip(_MIN_HZ, _MAX_HZ) / _MIN_HZ) * options.per_octave
        rows[:, -2], rows[:, -1] = times // options.fold_seconds % options.folds, weights
        return rows

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        scores = np.zeros((len(values), 2))
        _score_rows(np.ascontiguousarray(values), self.parameters["means"], scores)
        return [scores]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        shape = self.options.folds, 2, self._knot_count
        sums, products = np.zeros((*shape, self.size)), np.zeros((*shape, self._knot_count))
        _accumulate_rows(np.ascontiguousarray(values), np.ascontiguousarray(posterior, float), sums, products)
        return {"sums": sums, "products": products}

    def maximise(self, statistics: Statistics) -> None:
        options, used_knots = self.options, np.flatnonzero(statistics["products"].sum(axis=(0, 1, 2)))
        if not len(used_knots):
            self.reset_means()
            return
        span, count = slice(used_knots[0], used_knots[-1] + 1), int(used_knots[-1] + 1 - used_knots[0])
        sums, products = statistics["sums"][:, :, span], statistics["products"][:, :, span, span]
        sums, products = sums.sum(axis=0) - sums, products.sum(axis=0) - products
        variances = options.variance, options.knot_variance, options.shared_variance
        precisions = np.tile(_compute_prior_precision(count, options.per_octave, *variances), (options.folds, 1, 1))
        precisions[:, :count, :count] += products[:, 0]
        precisions[:, count:, count:] += products[:, 1]
        means = (np.linalg.inv(precisions) @ sums.reshape(options.folds, -1, self.size)).reshape(sums.shape)
        nearest_knots = np.arange(self._knot_count).clip(span.start, span.stop - 1) - span.start
        self.update("means", means.swapaxes(0, 1)[:, :, nearest_knots])
