"""A start for mean field under an additive Gaussian with fewer dimensions than chains, from its jumps.

One frame cannot then tell the chains apart, but few of them switch at once. So each difference between consecutive
frames is matched to a few switches, and each chain keeps its state between its own.
"""

from collections.abc import Sequence

import numpy as np

from gmpitch.network.jump_directions import match_jumps

MAX_SWITCH_TYPES = 500
_MIN_GAIN = 16  # in squared whitened units; a difference has variance 2, so this is 4 nats


def detect_switches(values: np.ndarray, terms: Sequence[np.ndarray], first: np.ndarray) -> list[np.ndarray]:
    """Guess each group's states.

    Args:
        values: Whitened observations, shaped (frames, dimensions), with NaN where they are missing.
        terms: For each group of parents, what each of its states adds to the mean, shaped (states, dimensions).
        first: Booleans shaped (frames,), true where a sequence starts.

    Returns:
        For each group, probabilities shaped (frames, states): the mean of what its previous and next switch imply.
    """
    jumps = np.nan_to_num(np.diff(values, axis=0, prepend=values[:1])) * ~first[:, None]
    pairs = [np.triu_indices(len(own_terms), 1) for own_terms in terms]
    directions = [own_terms[upper] - own_terms[lower] for own_terms, (lower, upper) in zip(terms, pairs, strict=True)]
    signs = match_jumps(jumps, np.vstack(directions), _MIN_GAIN)
    signs_by_group = np.split(signs, np.cumsum(list(map(len, directions)))[:-1], axis=1)
    posteriors, sequence_indices = [], np.cumsum(first)
    for own_terms, (lower, upper), own_signs in zip(terms, pairs, signs_by_group, strict=True):
        frames, pair_indices = np.nonzero(own_signs)
        is_upward, lower, upper = own_signs[frames, pair_indices] > 0, lower[pair_indices], upper[pair_indices]
        votes = np.full((len(values), len(own_terms)), 1e-3)
        next_switches = np.searchsorted(frames, np.arange(len(values)), side="right")
        for switches, states in (
            (next_switches, np.where(is_upward, lower, upper)),
            (next_switches - 1, np.where(is_upward, upper, lower)),
        ):
            rows = np.flatnonzero((switches >= 0) & (switches < len(frames)))
            rows = rows[sequence_indices[rows] == sequence_indices[frames[switches[rows]]]]
            votes[rows, states[switches[rows]]] += 1
        posteriors.append(votes / votes.sum(axis=1, keepdims=True))
    return posteriors
