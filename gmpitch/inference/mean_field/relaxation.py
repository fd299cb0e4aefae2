"""A start for mean field under an additive Gaussian, by expectation propagation.

Mean field takes the other chains' means as certain, so from a cold start each chain explains its neighbours' terms and
stays there. Here the chains' indicators z are relaxed to a joint Gaussian instead. Each chain receives that Gaussian's
marginal with its own message divided out, and returns its posterior mean in each frame and its mean covariance over
all frames (the shared variance of vector approximate message passing).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_DAMPING = 0.5  # the share of each new message
_MIN_VARIANCE = 1e-3
_MIN_PRECISION = 0.5


class GaussianRelaxation:
    """The messages between the chains and a linear Gaussian observation.

    Args:
        values: Whitened observations less the mean of the joint state 0, shaped (frames, dimensions), with NaN where
            they are missing.
        terms: For each group of parents, what its states from 1 up add to the mean, shaped (states - 1, dimensions).
    """

    def __init__(self, values: np.ndarray, terms: Sequence[np.ndarray]) -> None:
        self._values, self._is_missing, self._weights = values, np.isnan(values), np.vstack(terms)
        self._slices = [slice(*bounds) for bounds in pairwise(np.cumsum([0, *map(len, terms)]))]
        self._precision = np.zeros((len(self._weights), len(self._weights)))
        self._shifts = np.zeros((len(values), len(self._weights)))
        self._cavities = [
            (np.zeros((len(group_terms), len(group_terms))), np.zeros((len(values), len(group_terms))))
            for group_terms in terms
        ]
        self._empty_frames = np.flatnonzero(self._is_missing.all(axis=1))
        self._is_started = False

    def update_messages(self, posteriors: Sequence[np.ndarray]) -> None:
        """Take each group's posterior, shaped (frames, states), which `compute_potential` has led to."""
        share, self._is_started = _DAMPING if self._is_started else 1.0, True
        for block, posterior, (cavity_precision, cavity_shifts) in zip(
            self._slices, posteriors, self._cavities, strict=True
        ):
            means = posterior[:, 1:]
            covariance = np.diag(means.mean(axis=0) + _MIN_VARIANCE) - means.T @ means / len(means)
            eigenvalues, eigenvectors = np.linalg.eigh(np.linalg.inv(covariance) - cavity_precision)
            precision = eigenvectors * np.maximum(eigenvalues, _MIN_PRECISION) @ eigenvectors.T
            self._precision[block, block] += share * (precision - self._precision[block, block])
            self._shifts[:, block] += share * (
                means @ (precision + cavity_precision) - cavity_shifts - self._shifts[:, block]
            )
        values = self._values
        if self._is_missing.any():
            predicted = np.hstack([posterior[:, 1:] for posterior in posteriors]) @ self._weights
            values = np.where(self._is_missing, predicted, values)
        covariance = np.linalg.inv(self._weights @ self._weights.T + self._precision)
        means = (values @ self._weights.T + self._shifts) @ covariance
        for index, block in enumerate(self._slices):
            precision = np.linalg.inv(covariance[block, block])
            self._cavities[index] = (
                precision - self._precision[block, block],
                means[:, block] @ precision - self._shifts[:, block],
            )

    def compute_potential(self, index: int) -> np.ndarray:
        """Return the log message to the group at `index`, shaped (frames, states)."""
        precision, shifts = self._cavities[index]
        potential = np.zeros((len(shifts), len(precision) + 1))
        potential[:, 1:] = shifts - precision.diagonal() / 2
        potential[self._empty_frames] = 0
        return potential
