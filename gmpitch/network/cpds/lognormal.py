"""`lognormal`: positive values whose logarithm is normal."""

from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from gmpitch.network.cpds.parametric import IDENTITY_LINK, Arrays, ParametricCPD


class Lognormal(ParametricCPD):
    """The parameters `log_means` and `log_deviations` are the mean and the standard deviation of the logarithm."""

    location_name = "log_means"
    link = IDENTITY_LINK
    dispersion_limits: ClassVar = {"log_deviations": (3e-4, 1e3)}
    support = (0, np.inf)
    support_description = "a number above 0"
    has_exact_estimate = True

    def compute_features(self, values: np.ndarray) -> Arrays:
        log_values = np.log(values)
        return [log_values, log_values**2]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        (deviations,) = dispersions
        return -0.5 * _compute_squared_residuals(features, predictor) / deviations**2 - np.log(deviations)

    def compute_log_base(self, values: np.ndarray) -> np.ndarray:
        return -np.log(values) - 0.5 * np.log(2 * np.pi)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        precisions = dispersions[0] ** -2
        deviation_score = _compute_squared_residuals(features, predictor) * precisions - 1
        return [((features[0] - predictor) * precisions, precisions), (deviation_score, np.array(2.0))]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        return [mean_features[0], np.sqrt(np.maximum(mean_features[1] - mean_features[0] ** 2, 0))]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        return ndtr((np.log(values) - predictor) / dispersions[0])

    def compute_family_mean(self, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        return np.exp(predictor + dispersions[0] ** 2 / 2)

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        return rng.lognormal(predictor, dispersions[0])


def _compute_squared_residuals(features: Arrays, predictor: np.ndarray) -> np.ndarray:
    """Compute (log value - predictor)^2, or its mean if `features` are means over frames."""
    log_values, squared_log_values = features
    return (log_values - predictor) ** 2 + (squared_log_values - log_values**2)
