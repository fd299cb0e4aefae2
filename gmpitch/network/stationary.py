"""Stationary distributions of Markov chains, and the M-step of a chain that starts in one.

`transitions` is shaped (..., states, states), with the previous state on the second last axis.
"""

import numpy as np

from gmpitch.errors import Error, RecipeError
from gmpitch.network.constraints import floor_probabilities
from gmpitch.network.cpd import divide_or_default
from gmpitch.network.variable import Variable, VariableRef

STATIONARY = "stationary"

_MAX_STEPS = 200
_MAX_HALVINGS = 12


def is_stationary(initial: object) -> bool:
    """Return whether the value of a recipe's `initial` key requests the stationary distribution."""
    return isinstance(initial, str) and initial == STATIONARY


def find_previous_state_axis(variable: Variable) -> int:
    """Return the parent axis of `variable`'s own previous value, which must be its only lagged parent."""
    previous = VariableRef(variable.name, 1)
    if [parent for parent in variable.parents + variable.covariates if parent.lag] != [previous]:
        raise RecipeError(("initial",), f"`stationary` needs {previous} as the only parent in an earlier frame")
    return variable.parents.index(previous)


def validate_unique_stationary(is_allowed: np.ndarray) -> None:
    """Raise `Error` unless chains with the transitions that `is_allowed` marks have one stationary distribution."""
    if is_allowed.all():
        return
    uniform = is_allowed / is_allowed.sum(axis=-1, keepdims=True)
    if (np.linalg.matrix_rank(_build_system(uniform)) < is_allowed.shape[-1]).any():
        raise Error("the zeros split the states into several closed sets, so `initial: stationary` is not unique")


def compute_stationary_distribution(transitions: np.ndarray) -> np.ndarray:
    """Compute the distribution that `transitions` leaves unchanged, shaped (..., states)."""
    return _invert_system(transitions)[1]


def compute_start_gradient(transitions: np.ndarray, start_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the log-likelihood of a stationary chain's first states, and its derivative.

    Args:
        transitions: The transition probabilities.
        start_counts: The expected number of sequences that start in each state, shaped (..., states).

    Returns:
        The log-likelihood, shaped (...), and its derivative by each of `transitions`, up to a constant in each row.
    """
    inverse, stationary = _invert_system(transitions)
    stationary = np.maximum(stationary, 1e-300)
    sensitivity = inverse @ (start_counts / stationary)[..., None]
    return (start_counts * np.log(stationary)).sum(axis=-1), stationary[..., None] * sensitivity.mT


def maximise_stationary_chain(transitions: np.ndarray, counts: np.ndarray, start_counts: np.ndarray) -> np.ndarray:
    """Improve a stationary chain's `transitions`, which have no closed-form estimate. The objective never falls.

    Each step adds the start's gradient, shifted to be positive, to the transition counts and normalises the rows.
    Its fixed points are the objective's stationary points. A step that lowers the objective is halved.

    Args:
        transitions: The current probabilities. Their zeros are kept.
        counts: The expected number of each transition, shaped like `transitions`.
        start_counts: The expected number of sequences that start in each state, shaped (..., states).
    """

    def evaluate_objective(candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start_term, gradient = compute_start_gradient(candidate, start_counts)
        return start_term + (counts * np.log(np.maximum(candidate, 1e-300))).sum(axis=(-2, -1)), gradient

    objective, gradient = evaluate_objective(transitions)
    min_gain = 1e-9
    for _ in range(_MAX_STEPS):
        weights = counts + transitions * (gradient - gradient.min(axis=-1, keepdims=True))
        candidate = divide_or_default(weights, weights.sum(axis=-1, keepdims=True), transitions)
        candidate = floor_probabilities(candidate, transitions)
        for halvings in range(_MAX_HALVINGS + 1):
            candidate_objective, gradient = evaluate_objective(candidate)
            is_worse = (candidate_objective < objective - 1e-11)[..., None, None]
            if not is_worse.any():
                break
            shorter = (candidate + transitions) / 2 if halvings < _MAX_HALVINGS - 1 else transitions
            candidate = np.where(is_worse, shorter, candidate)
        gain = (candidate_objective - objective).max()
        transitions, objective = candidate, candidate_objective
        # The next E-step changes the counts by an amount like the first gain, so much smaller gains are wasted.
        min_gain = max(min_gain, 0.1 * gain)
        if gain < min_gain:
            break
    return transitions


def _build_system(transitions: np.ndarray) -> np.ndarray:
    """Return I - transitions + 1, which the stationary distribution multiplies to a row of ones."""
    return np.eye(transitions.shape[-1]) - transitions + 1


def _invert_system(transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverse of `_build_system(transitions)` and the stationary distribution."""
    system = _build_system(transitions)
    try:
        inverse = np.linalg.inv(system)
    except np.linalg.LinAlgError:  # Switching probabilities below the rounding error leave several closed sets.
        inverse = np.linalg.pinv(system)
    stationary = np.maximum(inverse.sum(axis=-2), 0)
    return inverse, stationary / stationary.sum(axis=-1, keepdims=True)
