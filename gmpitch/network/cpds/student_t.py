"""`student_t`: real values with heavy tails."""

from typing import ClassVar

import numpy as np
from scipy.special import betaln, digamma, stdtr, zeta

from gmpitch.network.cpds.parametric import IDENTITY_LINK, Arrays, ParametricCPD
from gmpitch.network.data_summary import summarise_columns

_STARTING_DEGREES_OF_FREEDOM = 5.0


class StudentT(ParametricCPD):
    """The parameters are `locations`, `scales` and `degrees_of_freedom`.

    The limits of the scales are relative to the data's deviation within a state.
    """

    location_name = "locations"
    link = IDENTITY_LINK
    dispersion_limits: ClassVar = {"scales": (1e-4, 1e100), "degrees_of_freedom": (0.5, 1e4)}
    allows_zero_inflation = False
    has_sufficient_statistics = False

    def prepare(self, values: np.ndarray) -> None:
        super().prepare(values)
        self._summary = summarise_columns(self.split_covariates(values)[0], self.variable.joint_state_count)

    def get_dispersion_limits(self) -> np.ndarray:
        units = np.stack([self._summary.within_state_deviations, np.ones(self.size)], axis=1)
        return super().get_dispersion_limits() * units

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [values]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        scales, degrees = dispersions
        log_normalisers = -betaln(degrees / 2, 0.5) - np.log(scales * np.sqrt(degrees))
        return log_normalisers - (degrees + 1) / 2 * np.log1p(((features[0] - predictor) / scales) ** 2 / degrees)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        scales, degrees = dispersions
        residuals = (features[0] - predictor) / scales
        influences = (degrees + 1) * residuals / (degrees + residuals**2)
        scale_score = influences * residuals - 1
        digamma_difference = digamma((degrees + 1) / 2) - digamma(degrees / 2)
        degrees_score = (degrees * (digamma_difference - np.log1p(residuals**2 / degrees)) + scale_score) / 2
        trigamma_difference = zeta(2, degrees / 2) - zeta(2, (degrees + 1) / 2)
        degrees_fisher = degrees**2 * trigamma_difference / 4 - degrees * (degrees + 5) / (
            2 * (degrees + 1) * (degrees + 3)
        )
        return [
            (influences / scales, (degrees + 1) / ((degrees + 3) * scales**2)),
            (scale_score, 2 * degrees / (degrees + 3)),
            (degrees_score, np.maximum(degrees_fisher, 1e-12)),
        ]

    def estimate_starting_parameters(self, values: np.ndarray, weights: np.ndarray) -> Arrays:
        """Use medians, since the moments of heavy tails are unreliable."""
        locations = _compute_weighted_medians(np.broadcast_to(values, weights.shape), weights)
        scales = _compute_weighted_medians(abs(values - locations[..., None]), weights) / 0.7
        scales = np.maximum(scales, 0.05 * self._summary.within_state_deviations)
        return [locations, scales, np.full(scales.shape, _STARTING_DEGREES_OF_FREEDOM)]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        limits = np.quantile(values, [0.005, 0.995], axis=0)
        return (np.clip(values, *limits) - self._summary.medians) / self._summary.within_state_deviations

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        scales, degrees = dispersions
        return stdtr(degrees, (values - predictor) / scales)

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        scales, degrees = dispersions
        return predictor + scales * rng.standard_t(degrees)


def _compute_weighted_medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=-1, weights=weights, method="inverted_cdf")
