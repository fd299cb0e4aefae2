"""Linear predictors: the intercepts and coefficients through which continuous parents enter a CPD."""

import numpy as np

from gmpitch.network.cpd import CPD


class LinearPredictor:
    """Converts between a CPD's intercepts and coefficients and the weights of a centred design matrix.

    Centring keeps the M-step well conditioned for covariates far from 0, such as years. It mixes the coefficients
    into the intercept, so it is skipped where the intercept is fixed, or is tied while the coefficients are not.

    Args:
        cpd: The CPD whose `fixed` and `tied` options apply.
        intercept_name: The name of its intercept parameter. Its slopes are named `coefficients`.
        covariates: The training data's covariates, shaped (frames, covariates), with NaN where they are missing.

    Attributes:
        is_free: For each column of the design matrix, whether learning changes its weight.
        is_tied: For each column, whether all parent states share its weight.
    """

    def __init__(self, cpd: CPD, intercept_name: str, covariates: np.ndarray) -> None:
        names = [intercept_name] + ["coefficients"] * covariates.shape[1]
        self.is_free = np.array([name not in cpd.options.fixed for name in names])
        self.is_tied = np.array([name in cpd.options.tied for name in names])
        self._centres = np.zeros(covariates.shape[1])
        complete = covariates[~np.isnan(covariates).any(axis=1)]
        if len(complete) and self.is_free[0] and (self.is_tied.all() or not self.is_tied[0]):
            self._centres = np.median(complete, axis=0)

    def build_design(self, covariates: np.ndarray) -> np.ndarray:
        """Return a column of ones followed by the centred `covariates`, shaped (frames, 1 + covariates)."""
        return prepend_ones(covariates - self._centres)

    def combine_weights(self, intercepts: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the design's weights (..., 1 + covariates) for `intercepts` (...) and their `coefficients`."""
        return np.concatenate([(intercepts + coefficients @ self._centres)[..., None], coefficients], axis=-1)

    def split_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Invert `combine_weights`: return the intercepts and the coefficients that `weights` stand for."""
        return weights[..., 0] - weights[..., 1:] @ self._centres, weights[..., 1:]


def prepend_ones(covariates: np.ndarray) -> np.ndarray:
    """Return a column of ones followed by `covariates` (frames, covariates), with NaN replaced by 0."""
    design = np.ones((len(covariates), 1 + covariates.shape[1]))
    design[:, 1:] = np.where(np.isnan(covariates), 0, covariates)
    return design
