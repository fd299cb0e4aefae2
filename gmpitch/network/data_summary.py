"""Summaries of training data, from which continuous families take their starting values and variance floors."""

from dataclasses import dataclass

import numpy as np

_MAX_SUMMARY_FRAMES = 100_000
_MIN_CLUSTERED_POINTS = 2000
_SEED_CANDIDATES = 4
_MAX_WINDOW_SCALE = 200


@dataclass(frozen=True)
class ColumnSummary:
    """Statistics of each column of the data over the frames where it is present, each shaped (size,).

    Attributes:
        means: The means, or 0 where a column is missing in every frame.
        medians: The medians, which an outlier does not move.
        variances: The variances.
        within_state_deviations: An estimate of the deviation within a state: see `estimate_local_deviation`.
        is_constant: Whether a column has at most one value, up to rounding error.
    """

    means: np.ndarray
    medians: np.ndarray
    variances: np.ndarray
    within_state_deviations: np.ndarray
    is_constant: np.ndarray


def summarise_columns(values: np.ndarray, state_count: int) -> ColumnSummary:
    """Summarise `values` (frames, size), with NaN where missing, for a variable with `state_count` parent states."""
    size = values.shape[1]
    means, medians, variances = np.zeros((3, size))
    deviations, is_constant = np.ones(size), np.ones(size, bool)
    for dimension, column in enumerate(values.T):
        column = column[~np.isnan(column)].astype(float)
        if not len(column):
            continue
        low, high = column.min(), column.max()
        is_constant[dimension] = high - low <= max(1e-14 * abs(high), 1e-100)
        if is_constant[dimension]:
            means[dimension], medians[dimension], deviations[dimension] = low, low, max(abs(low), 1.0)
            continue
        means[dimension] = column.sum() / len(column)
        variances[dimension] = np.square(column - means[dimension]).sum() / len(column)
        step = (len(column) // _MAX_SUMMARY_FRAMES) | 1  # An odd step is less likely to match a period in the data.
        sorted_values = np.sort(column[::step])
        medians[dimension] = sorted_values[len(sorted_values) // 2]
        is_distinct = np.ones(len(sorted_values), bool)
        is_distinct[1:] = sorted_values[1:] - sorted_values[:-1] > 1e-14 * abs(sorted_values[1:])
        distinct = sorted_values[is_distinct]
        deviations[dimension] = estimate_local_deviation(distinct, state_count) if len(distinct) > 1 else high - low
    return ColumnSummary(means, medians, variances, np.maximum(deviations, 1e-100), is_constant)


def estimate_local_deviation(sorted_values: np.ndarray, state_count: int) -> float:
    """Estimate the deviation within a state from the median density of distinct `sorted_values`.

    The density is measured in windows that hold at most half of the values of one of `state_count` equal states.
    Most windows then lie within one state, so outliers and the distance between states have no effect. For normal
    data the result is near the standard deviation; for separated states it is up to `state_count` times theirs.
    """
    window_length = max(1, len(sorted_values) // max(100, 2 * state_count))
    widths = sorted_values[window_length:] - sorted_values[:-window_length]
    middle = (len(widths) - 1) // 2
    median_width = np.partition(widths, middle)[middle]
    return median_width * min(len(sorted_values) / window_length, _MAX_WINDOW_SCALE) / np.pi


def compute_squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Compute the squared distances of `points` (points, size) from `centres` (centres, size), as (centres, points)."""
    if points.shape[1] == 1:
        return np.square(points.T - centres)
    point_norms, centre_norms = np.einsum("nd,nd->n", points, points), np.einsum("kd,kd->k", centres, centres)
    return np.maximum(point_norms - 2 * centres @ points.T + centre_norms[:, None], 0)


def subsample_points(points: np.ndarray, centre_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw, in a random order, enough of `points` to locate `centre_count` clusters."""
    return points[rng.permutation(len(points))[: max(_MIN_CLUSTERED_POINTS, 20 * centre_count)]]


def find_cluster_centres(points: np.ndarray, centre_count: int, rng: np.random.Generator) -> np.ndarray:
    """Find `centre_count` centres among complete `points` (points, size), shaped (centres, size).

    Greedy k-means++ seeds are followed by a random number of k-means rounds, so that starts differ. SciPy's `kmeans2`
    draws one candidate for each seed, which more often leaves one of many groups without a centre.
    """
    points = subsample_points(points, centre_count, rng)
    seed_indices = [0]
    nearest = compute_squared_distances(points, points[:1])[0]
    for uniform in rng.random((centre_count - 1, _SEED_CANDIDATES)):
        cumulative = np.cumsum(nearest + 1e-12)
        candidates = np.searchsorted(cumulative[:-1], uniform * cumulative[-1])
        candidate_nearest = np.minimum(nearest, compute_squared_distances(points, points[candidates]))
        best = candidate_nearest.sum(axis=1).argmin()
        seed_indices.append(candidates[best])
        nearest = candidate_nearest[best]
    centres = points[seed_indices]
    for _ in range(rng.integers(6)):
        is_member = compute_squared_distances(points, centres).argmin(axis=0) == np.arange(centre_count)[:, None]
        # The small weight on the old centre keeps an empty cluster where it is.
        centres = (is_member @ points + 1e-3 * centres) / (is_member.sum(axis=1, keepdims=True) + 1e-3)
    return centres


def assign_random_groups(points: np.ndarray, group_count: int, rng: np.random.Generator) -> np.ndarray:
    """Assign each of `points` (points, size) to one of `group_count` clusters, numbered in a random order."""
    centres = rng.permutation(find_cluster_centres(points, group_count, rng))
    return compute_squared_distances(points, centres).argmin(axis=0)
