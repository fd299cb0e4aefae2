"""Starting values for an additive emission, from the differences between consecutive frames.

Chains usually keep their state, so most differences are noise, or noise plus or minus one chain's term.
"""

import numpy as np

_MAX_JUMPS = 4000
_REFINEMENT_ROUNDS = 15
_MAX_SIMULTANEOUS_SWITCHES = 4


def find_jump_directions(jumps: np.ndarray, direction_count: int, rng: np.random.Generator) -> np.ndarray:
    """Find vectors such that each of `jumps` is near a signed sum of a few of them.

    Args:
        jumps: Differences between consecutive frames, shaped (frames, size), with NaN where missing.
        direction_count: The number of vectors.
        rng: The source of the differences between starts.

    Returns:
        The vectors, shaped (direction_count, size).
    """
    jumps = np.nan_to_num(jumps[rng.permutation(len(jumps))[:_MAX_JUMPS]].astype(float))
    directions = np.zeros((direction_count, jumps.shape[1]))
    if not jumps.any():
        return directions
    scales = np.sqrt(np.square(jumps).mean(axis=0))
    jumps = jumps / np.where(scales > 0, scales, 1)
    residuals = jumps.copy()
    for index in range(direction_count):
        directions[index] = _select_direction(residuals, rng)
        residuals -= match_jumps(residuals, directions[index : index + 1]) @ directions[index : index + 1]
    for _ in range(_REFINEMENT_ROUNDS):
        signs = match_jumps(jumps, directions)
        directions += np.linalg.lstsq(signs, jumps - signs @ directions)[0]
    return directions * scales


def _select_direction(residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the row of `residuals`, among some drawn by their energy, that explains the most of all the rows."""
    energies = np.square(residuals).sum(axis=1) + 1e-300
    candidates = residuals[rng.choice(len(residuals), rng.integers(8, 64), p=energies / energies.sum())]
    gains = 2 * abs(candidates @ residuals.T) - np.square(candidates).sum(axis=1, keepdims=True)
    return candidates[np.maximum(gains, 0).sum(axis=1).argmax()]


def match_jumps(jumps: np.ndarray, directions: np.ndarray, min_gain: float = 0.0) -> np.ndarray:
    """Explain each of `jumps` as a signed sum of a few `directions`, by matching pursuit.

    A direction is used only if it lowers the squared error by `min_gain`. The result holds -1, 0 or 1, and is shaped
    (jumps, directions).
    """
    signs, rows = np.zeros((len(jumps), len(directions))), np.arange(len(jumps))
    correlations, gram = jumps @ directions.T, directions @ directions.T
    for _ in range(min(_MAX_SIMULTANEOUS_SWITCHES, len(directions))):
        gains = (2 * abs(correlations) - gram.diagonal() - min_gain) * (signs == 0)
        best = gains.argmax(axis=1)
        chosen_signs = np.sign(correlations[rows, best]) * (gains[rows, best] > 0)
        signs[rows, best] += chosen_signs
        correlations -= chosen_signs[:, None] * gram[best]
    return signs
