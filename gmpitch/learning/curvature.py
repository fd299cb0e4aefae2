"""The curvature of a log-likelihood at its maximum, by finite differences whose steps adapt to each direction."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gmpitch.progress import Progress

Objective = Callable[[np.ndarray], float]

_TARGET_DROP = 0.01  # the second difference, in nats, of a step of a tenth of a standard error
_MAX_STEP_TRIALS = 14
_QUADRATIC_TOLERANCE = 0.12
_MIN_EIGENVALUE = 0.02  # Below this, in correlation units, the error of the differences would show in the inverse.


class Curvature(NamedTuple):
    """The directions of a parameter vector, divided by what the objective says about them.

    Attributes:
        covariance_factor: L, shaped (parameters, directions), such that L L' inverts the negative Hessian.
        boundary_indices: The coordinates along which the objective is not a downward parabola: they are on the
            boundary of their range, or have no effect. They are held constant.
        coordinate_steps: For each coordinate, a step that lowers the objective equally; 0 at `boundary_indices`.
        flat_directions: Unit vectors, in units of `coordinate_steps`, along which the objective is not a downward
            parabola, shaped (parameters, directions). They are held constant too.
    """

    covariance_factor: np.ndarray
    boundary_indices: list[int]
    coordinate_steps: np.ndarray
    flat_directions: np.ndarray


def measure_curvature(objective: Objective, point: np.ndarray, progress: Progress) -> Curvature:
    """Measure the Hessian of `objective` at `point`, and invert it where it is negative definite.

    If the coordinates are strongly correlated, it is measured again along its own eigenvectors, where it is nearly
    diagonal. That also separates the directions that are weakly determined from those that are flat.
    """
    trial_steps = np.diag(1e-4 * np.maximum(abs(point), 1e-3))
    scales, information = _measure_information(objective, point, trial_steps, progress)
    coordinate_steps, is_kept = trial_steps.diagonal() * scales, scales > 0
    basis, flat_directions = np.eye(len(point))[:, is_kept], np.zeros((len(point), 0))
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    if eigenvalues.min(initial=np.inf) < _MIN_EIGENVALUE * _TARGET_DROP:
        basis = basis @ eigenvectors
        scales, information = _measure_information(objective, point, coordinate_steps[:, None] * basis, progress)
        flat_directions, basis = basis[:, scales == 0], (basis * scales)[:, scales > 0]
        eigenvalues, eigenvectors = np.linalg.eigh(information)
    basis, is_positive = basis @ eigenvectors, eigenvalues > 0
    rising_directions = basis[:, ~is_positive] / np.linalg.norm(basis[:, ~is_positive], axis=0)
    return Curvature(
        coordinate_steps[:, None] * basis[:, is_positive] / np.sqrt(eigenvalues[is_positive]),
        np.flatnonzero(~is_kept).tolist(),
        coordinate_steps,
        np.hstack([flat_directions, rising_directions]),
    )


def _measure_information(
    objective: Objective, point: np.ndarray, directions: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Scale each column of `directions` to a suitable step, and measure the negative Hessian in units of those steps.

    Returns:
        The scales, with 0 for a direction that has no suitable step; and the matrix for the other directions.
    """
    peak = objective(point)

    def measure_drop(step: np.ndarray) -> float:
        return 2 * peak - objective(point + step) - objective(point - step)

    results = [_find_step_scale(measure_drop, direction) for direction in directions.T]
    scales, drops = np.array(results).reshape(-1, 2).T
    steps, information = (directions * scales).T[scales > 0], np.diag(drops[scales > 0])
    for row, column in progress.iterate("Curvature", list(combinations(range(len(steps)), 2))):
        excess = measure_drop(steps[row] + steps[column]) - information[row, row] - information[column, column]
        information[row, column] = information[column, row] = excess / 2 if np.isfinite(excess) else 0
    return scales, information


def _find_step_scale(measure_drop: Callable[[np.ndarray], float], direction: np.ndarray) -> tuple[float, float]:
    """Return the multiple of `direction` whose drop is near `_TARGET_DROP`, and that drop; or else zeros."""
    scale, too_short, too_long = 1.0, 0.0, np.inf
    for _ in range(_MAX_STEP_TRIALS):
        drop = measure_drop(scale * direction)
        size = abs(drop) if np.isfinite(drop) else np.inf
        if _TARGET_DROP / 2 < size < 2 * _TARGET_DROP:
            is_quadratic = abs(4 * measure_drop(scale * direction / 2) / drop - 1) < _QUADRATIC_TOLERANCE
            return (scale, drop) if drop > 0 and is_quadratic else (0.0, 0.0)
        too_short, too_long = (scale, too_long) if size < _TARGET_DROP else (too_short, scale)
        scale *= np.clip(np.sqrt(_TARGET_DROP / max(size, 1e-300)), 1e-3, 1e3)
        if not too_short < scale < too_long:
            scale = np.sqrt(too_short * too_long)
    return 0.0, 0.0
