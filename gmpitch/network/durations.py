"""Distributions of the length of a segment, from 1 frame to a maximum, and their estimation from hazard counts.

The last axis of every array is the length minus 1. The hazard of a length is the probability that a segment which has
lasted that long ends there.
"""

from collections.abc import Callable

import numpy as np

from gmpitch.network.newton import maximise_by_newton, solve_newton_step

MAX_LOG_PARAMETER = np.log(1e6)  # The parametric families' parameters stay between 1e-6 and 1e6.
_DIFFERENCE_STEP = 1e-5
_MAX_LOG_STEP = 2.0

# Maps the logs of a family's parameters, shaped (..., parameters), and a maximum length to unnormalised log weights.
DurationFamily = Callable[[np.ndarray, int], np.ndarray]


def compute_poisson_weights(log_parameters: np.ndarray, max_duration: int) -> np.ndarray:
    """The length minus 1 is Poisson with the rate exp(`log_parameters[..., 0]`)."""
    return _accumulate_log_ratios(log_parameters - np.log(np.arange(1, max_duration)))


def compute_negative_binomial_weights(log_parameters: np.ndarray, max_duration: int) -> np.ndarray:
    """The length minus 1 is negative binomial, with the logs of its mean and its size in `log_parameters`."""
    log_means, log_sizes, counts = log_parameters[..., :1], log_parameters[..., 1:], np.arange(1, max_duration)
    log_success = log_means - np.logaddexp(log_means, log_sizes)
    return _accumulate_log_ratios(np.log((counts - 1 + np.exp(log_sizes)) / counts) + log_success)


def _accumulate_log_ratios(log_ratios: np.ndarray) -> np.ndarray:
    """Return log weights that start at 0, given each one's log ratio to the one before."""
    return np.concatenate([np.zeros((*log_ratios.shape[:-1], 1)), log_ratios.cumsum(axis=-1)], axis=-1)


def compute_log_hazards(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log probabilities of ending and of continuing at each length. A length beyond the support ends."""
    log_survival = np.logaddexp.accumulate(log_weights[..., ::-1], axis=-1)[..., ::-1]
    is_reachable = log_survival > -np.inf
    log_ending, log_continuing = np.zeros(log_weights.shape), np.full(log_weights.shape, -np.inf)
    np.subtract(log_weights, log_survival, out=log_ending, where=is_reachable)
    np.subtract(
        log_survival[..., 1:], log_survival[..., :-1], out=log_continuing[..., :-1], where=is_reachable[..., :-1]
    )
    return log_ending, log_continuing


def estimate_duration_table(endings: np.ndarray, continuations: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the likeliest distribution: the product-limit estimate, which allows for unfinished segments.

    Args:
        endings: The expected number of segments that ended at each length.
        continuations: The expected number that went on from each length.
        current: The present probabilities. Their hazards are kept at the lengths that no segment has passed.
    """
    with np.errstate(divide="ignore"):
        hazards = np.exp(compute_log_hazards(np.log(current))[0])
    totals = endings + continuations
    hazards = np.divide(endings, totals, out=hazards, where=totals > 1e-100)
    survival = np.cumprod(1 - hazards[..., :-1], axis=-1)
    return hazards * np.concatenate([np.ones((*survival.shape[:-1], 1)), survival], axis=-1)


def fit_duration_family(
    family: DurationFamily,
    log_parameters: np.ndarray,
    counts: tuple[np.ndarray, np.ndarray],
    is_free: np.ndarray,
    is_tied: np.ndarray,
) -> np.ndarray:
    """Improve a parametric distribution by Fisher scoring on its hazards. The likelihood never falls.

    Args:
        family: The distribution's log weights.
        log_parameters: The present values, shaped (parent states, parameters).
        counts: The expected endings and continuations, each shaped (parent states, lengths).
        is_free: Which parameters may change, shaped (parameters,).
        is_tied: Which parameters all parent states share, shaped (parameters,).
    """
    max_duration = counts[0].shape[-1]
    # At the maximum length every segment ends, whatever the parameters.
    endings, continuations = (values[:, :-1] for values in counts)
    has_tied = bool(is_tied.any())

    def compute_hazards(candidate: np.ndarray) -> list[np.ndarray]:
        return [values[..., :-1] for values in compute_log_hazards(family(candidate, max_duration))]

    def compute_logits(candidate: np.ndarray) -> np.ndarray:
        return np.subtract(*compute_hazards(candidate))

    def compute_objective(candidate: np.ndarray) -> np.ndarray:
        log_ending, log_continuing = compute_hazards(candidate.clip(-MAX_LOG_PARAMETER, MAX_LOG_PARAMETER))
        return (endings * log_ending + continuations * log_continuing).sum(axis=-1)

    def compute_step(candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        candidate = candidate.clip(-MAX_LOG_PARAMETER, MAX_LOG_PARAMETER)
        ending, continuing = map(np.exp, compute_hazards(candidate))
        shifts = _DIFFERENCE_STEP * np.eye(candidate.shape[-1])
        jacobian = compute_logits(candidate[..., None, :] + shifts) - compute_logits(candidate[..., None, :] - shifts)
        jacobian /= 2 * _DIFFERENCE_STEP
        gradient = (jacobian * (endings * continuing - continuations * ending)[..., None, :]).sum(axis=-1)
        information = (jacobian * ((endings + continuations) * ending * continuing)[..., None, :]) @ jacobian.mT
        # A mean far beyond `max_duration` has almost no information. This damping bounds its step, and not the others.
        pooled_gradient = np.where(is_tied, gradient.mean(axis=1, keepdims=True), gradient)
        information += abs(pooled_gradient)[..., None] * np.eye(len(is_free)) / _MAX_LOG_STEP
        return solve_newton_step(information, gradient, is_free, is_tied), gradient

    fitted = maximise_by_newton(log_parameters[None], compute_objective, compute_step, has_tied=has_tied)[0]
    return fitted.clip(-MAX_LOG_PARAMETER, MAX_LOG_PARAMETER)
