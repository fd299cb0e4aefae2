"""Newton steps for M-steps in which each parent state has a vector of parameters, some of them tied or fixed.

Arrays are shaped (fits, joint states, ..., parameters), with one more axis of parameters for an information matrix.
The axes after the second index independent problems, such as the dimensions of a variable.
"""

from collections.abc import Callable

import numpy as np

_MAX_STEPS = 100
_MAX_HALVINGS = 20
_RELATIVE_DAMPING = 1e-11
_ABSOLUTE_DAMPING = 1e-100


def solve_newton_step(
    information: np.ndarray, gradient: np.ndarray, is_free: np.ndarray, is_tied: np.ndarray
) -> np.ndarray:
    """Maximise `gradient . step - step . information . step / 2`, summed over the states.

    Args:
        information: Positive semi-definite matrices. Slight damping keeps singular directions where they are.
        gradient: The gradients.
        is_free: Which parameters may change; it broadcasts against `gradient`.
        is_tied: Which parameters take one step for all states, shaped (parameters,).

    Returns:
        The step, shaped like `gradient`.
    """
    system = information * (is_free[..., None] & is_free[..., None, :])
    diagonal = np.einsum("...nn->...n", system)
    diagonal *= 1 + _RELATIVE_DAMPING
    diagonal += _ABSOLUTE_DAMPING
    gradient = (gradient * is_free)[..., None]
    if not is_tied.any():
        return np.linalg.solve(system, gradient)[..., 0]
    # Eliminate each state's own parameters, which leaves one small system for the tied ones (a Schur complement).
    own_rows = np.concatenate([system[..., ~is_tied, :][..., is_tied], gradient[..., ~is_tied, :]], axis=-1)
    tied_rows = np.concatenate([system[..., is_tied, :][..., is_tied], gradient[..., is_tied, :]], axis=-1)
    eliminated = np.linalg.solve(system[..., ~is_tied, :][..., ~is_tied], own_rows)
    reduced = (tied_rows - own_rows[..., :-1].mT @ eliminated).sum(axis=1, keepdims=True)
    tied_step = np.linalg.solve(reduced[..., :-1], reduced[..., -1:])
    step = np.empty(gradient.shape[:-1])
    step[..., is_tied] = tied_step[..., 0]
    step[..., ~is_tied] = (eliminated[..., -1:] - eliminated[..., :-1] @ tied_step)[..., 0]
    return step


def maximise_by_newton(
    parameters: np.ndarray,
    compute_objective: Callable[[np.ndarray], np.ndarray],
    compute_step: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    *,
    has_tied: bool,
) -> np.ndarray:
    """Improve `parameters` by Newton steps, halving each until it does not lower the objective.

    Args:
        parameters: The starting values.
        compute_objective: Maps parameters to each state's objective, shaped (fits, joint states, ...).
        compute_step: Maps parameters to a step and to the objective's gradient, both shaped like `parameters`.
        has_tied: Whether the states share parameters, and so must accept or reject a step together.
    """

    def pool_states(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True) if has_tied else values

    objective = pool_states(compute_objective(parameters))
    min_gain = 1e-10
    for _ in range(_MAX_STEPS):
        step, gradient = compute_step(parameters)
        expected_gain = pool_states((step * gradient).sum(axis=-1)) / 2
        is_pending = expected_gain > 1e-13 * abs(objective) + 1e-12
        previous_objective = objective
        for _ in range(_MAX_HALVINGS):
            if not is_pending.any():
                break
            candidate = parameters + step
            candidate_objective = pool_states(compute_objective(candidate))
            is_accepted = is_pending & (candidate_objective >= objective)
            parameters = np.where(is_accepted[..., None], candidate, parameters)
            objective = np.where(is_accepted, candidate_objective, objective)
            step, expected_gain = step / 2, expected_gain / 2
            is_pending = is_pending & ~is_accepted & (expected_gain > 1e-13 * abs(objective) + 1e-12)
        gain = (objective - previous_objective).max()
        # The next E-step changes the objective by an amount like the first gain, so much smaller gains are wasted.
        min_gain = max(min_gain, 0.1 * gain)
        if gain < min_gain:
            break
    return parameters


def limit_step(step: np.ndarray, ranges: np.ndarray, limit: float, *, has_tied: bool) -> np.ndarray:
    """Shorten `step` so that no parameter changes a linear predictor by more than `limit`.

    Args:
        step: The Newton step.
        ranges: The largest absolute value that each parameter multiplies, shaped (parameters,).
        limit: The largest change.
        has_tied: Whether all states must be shortened by one factor.
    """
    change = (abs(step) * ranges).max(axis=(1, -1) if has_tied else -1, keepdims=True)
    return step / np.maximum(change / limit, 1)
