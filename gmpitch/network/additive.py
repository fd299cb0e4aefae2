"""The interface through which inference reads an additive mean without listing its parents' joint states."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmpitch.network.cpd import ContinuousCPD, Statistics


class ParentGroup(NamedTuple):
    """Parents whose posterior is independent of the other parents'.

    Attributes:
        axes: Their positions among the variable's discrete parents.
        posterior: Their joint posterior, shaped (frames, joint states).
    """

    axes: tuple[int, ...]
    posterior: np.ndarray


class MissingPattern(NamedTuple):
    """The frames that have the same dimensions present."""

    frames: np.ndarray | slice
    is_present: np.ndarray


class AdditiveCPD(ContinuousCPD):
    """A family whose values are a sum of one term for each discrete parent, plus Gaussian noise."""

    def compute_group_terms(self, axes: Sequence[int]) -> np.ndarray:
        """Return what the parents at `axes` add to the mean in each of their joint states, as (joint states, size)."""
        raise NotImplementedError

    def subtract_covariates(self, values: np.ndarray) -> np.ndarray:
        """Return the variable's own part of encoded `values` less the covariates' effect, shaped (frames, size)."""
        raise NotImplementedError

    def compute_whitening(self, is_present: np.ndarray) -> tuple[np.ndarray, float]:
        """Return a matrix that whitens rows of the dimensions `is_present`, and their log density at the mean."""
        raise NotImplementedError

    def compute_group_statistics(self, values: np.ndarray, groups: Sequence[ParentGroup]) -> Statistics:
        """Return the `statistics` of encoded `values` under a posterior that is a product over `groups` of parents."""
        raise NotImplementedError


def iterate_missing_patterns(values: np.ndarray) -> Iterator[MissingPattern]:
    """Group the frames of `values` (frames, size) by which dimensions are not NaN. Empty frames are left out."""
    is_present = ~np.isnan(values)
    if is_present.all():
        yield MissingPattern(slice(None), np.ones(values.shape[1], bool))
        return
    patterns, codes, counts = np.unique(is_present, axis=0, return_inverse=True, return_counts=True)
    frames_by_pattern = np.split(np.argsort(codes.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for pattern, frames in zip(patterns, frames_by_pattern, strict=True):
        if pattern.any():
            yield MissingPattern(frames, pattern)
