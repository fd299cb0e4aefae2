"""Tuning of the values that likelihood cannot choose, such as weights and offsets, against labelled data."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from gmpitch.progress import NO_PROGRESS, Progress

_ROUND_COUNT = 6
_SCAN_POINT_COUNT = 13
_INITIAL_STEP, _STEP_DIVISOR = 0.25, 1.7  # The step is a fraction of each range, and is divided after each round.
_DECIMALS = 3


def minimise_error(
    ranges: Mapping[str, tuple[float, float]],
    start: Mapping[str, float],
    compute_error: Callable[[dict[str, float]], float],
    progress: Progress = NO_PROGRESS,
) -> tuple[dict[str, float], float]:
    """Search a box for the values with the least error. The result is never worse than the start.

    An error count is rough and has no gradient. The search first scans each axis. It then steps along the axes and
    along random directions, which follow valleys, with a shrinking step.

    Args:
        ranges: The lower and upper bound of each value, by name.
        start: Initial values; the middle of the range for any that are missing.
        compute_error: The function to minimise, of the values by name. It is called once for each distinct point.
        progress: Receives the least error so far.

    Returns:
        The best values, rounded to three decimals, and their error.
    """
    lower_bounds, upper_bounds = np.array(list(ranges.values()), float).T
    axes, rng = np.diag(upper_bounds - lower_bounds), np.random.default_rng(0)

    @cache
    def evaluate_point(point: tuple[float, ...]) -> float:
        return compute_error(dict(zip(ranges, point, strict=True)))

    def select_best_point(points: np.ndarray) -> tuple[float, ...]:
        feasible_points = np.clip(points, lower_bounds, upper_bounds).round(_DECIMALS).tolist()
        return min(map(tuple, feasible_points), key=evaluate_point)

    best = select_best_point(np.array([[start.get(name, sum(bounds) / 2) for name, bounds in ranges.items()]]))
    for round_index in range(_ROUND_COUNT):
        directions = list(axes)
        if len(axes) > 1:
            directions.extend(rng.standard_normal(axes.shape) @ axes / len(axes) ** 0.5)
        for direction_index, direction in enumerate(directions):
            steps = np.array([-1, 1]) * _INITIAL_STEP / _STEP_DIVISOR**round_index
            if round_index == 0 and direction_index < len(axes):
                steps = np.linspace(-1, 1, _SCAN_POINT_COUNT)
            best = select_best_point(best + np.outer([0, *steps], direction))
            completed_rounds = round_index + (direction_index + 1) / len(directions)
            progress.update("Tuning", completed_rounds, _ROUND_COUNT, f"dev error {evaluate_point(best):.3f}")
    return dict(zip(ranges, best, strict=True)), evaluate_point(best)
