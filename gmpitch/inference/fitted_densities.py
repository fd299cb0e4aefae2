"""Each state's fitted density beside a histogram of the data. They come from CPDs' cumulative distributions."""

from math import ceil
from typing import NamedTuple

import numpy as np

from gmpitch.network.cpd import ContinuousCPD

_POINT_COUNT = 200
_MAX_BIN_COUNT = 50
_MAX_COVARIATE_FRAMES = 300
_TAIL_SHARE = 0.002


class FittedDensity(NamedTuple):
    """One dimension of a continuous variable.

    Attributes:
        bin_edges: The edges of the histogram, shaped (bins + 1,).
        histogram: The data's density in each bin.
        points: The values at which the fit is evaluated.
        state_densities: Each joint parent state's density times its share of the frames, shaped (points, states).
        is_discrete: Whether the values are counts.
    """

    bin_edges: np.ndarray
    histogram: np.ndarray
    points: np.ndarray
    state_densities: np.ndarray
    is_discrete: bool


def compute_fitted_density(
    cpd: ContinuousCPD, rows: np.ndarray, posterior: np.ndarray, dimension: int
) -> FittedDensity:
    """Compare one `dimension` of the encoded `rows` with `cpd`, given the `posterior` (frames, joint states)."""
    values, covariates = cpd.split_covariates(rows)
    frames = np.flatnonzero(~np.isnan(values[:, dimension]))
    column = values[frames, dimension]
    if cpd.is_circular:
        column = np.angle(np.exp(1j * column))
    bin_edges, grid = _choose_edges(cpd, column)
    if cpd.variable.covariates:
        frames = frames[:: ceil(len(frames) / _MAX_COVARIATE_FRAMES)]
        weights, covariates = posterior[frames] / len(frames), covariates[frames]
    else:
        weights, covariates = posterior[frames].mean(axis=0, keepdims=True), covariates[:1]
    cumulative = np.zeros((len(grid), posterior.shape[1]))
    for own_weights, own_covariates in zip(weights, covariates, strict=True):
        grid_rows = np.hstack([np.tile(grid[:, None], cpd.size), np.tile(own_covariates, (len(grid), 1))])
        cumulative += own_weights * cpd.compute_cdf(grid_rows)[..., dimension]
    histogram = np.histogram(column, bin_edges)[0] / (len(column) * np.diff(bin_edges))
    densities = np.diff(cumulative, axis=0) / np.diff(grid)[:, None]
    if cpd.is_integer:
        return FittedDensity(bin_edges, histogram, (grid[1:] + grid[:-1] + 1) / 2, densities, True)
    return FittedDensity(bin_edges, histogram, (grid[1:] + grid[:-1]) / 2, densities, False)


def _choose_edges(cpd: ContinuousCPD, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the histogram's edges, and the finer grid on which the cumulative distribution is evaluated."""
    low, high = np.quantile(column, [_TAIL_SHARE, 1 - _TAIL_SHARE], method="nearest")
    if cpd.is_circular:
        low, high = -np.pi + 1e-9, np.pi - 1e-9
    if cpd.is_integer:
        step = ceil((high - low + 1) / _MAX_BIN_COUNT)
        grid = np.arange(low - 1, high + step, step)
        return grid + 0.5, grid
    high = high if high > low else low + 1
    bin_count = int(np.clip(2 * len(column) ** (1 / 2.5), 8, _MAX_BIN_COUNT))
    return np.linspace(low, high, bin_count + 1), np.linspace(low, high, _POINT_COUNT + 1)
