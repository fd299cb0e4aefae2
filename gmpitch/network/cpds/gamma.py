"""`gamma`: positive values whose deviation is proportional to their mean."""

from typing import ClassVar

import numpy as np
from scipy.special import digamma, gammainc, gammaln, zeta

from gmpitch.network.cpds.parametric import LOG_LINK, Arrays, ParametricCPD


class Gamma(ParametricCPD):
    """The parameters are `means` and `shapes`. The standard deviation is mean / sqrt(shape)."""

    location_name = "means"
    link = LOG_LINK
    dispersion_limits: ClassVar = {"shapes": (1e-4, 1e7)}
    support = (0, np.inf)
    support_description = "a number above 0"
    has_exact_estimate = True

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [values, np.log(values)]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        (values, log_values), (shapes,) = features, dispersions
        log_normalisers = shapes * np.log(shapes) - gammaln(shapes)
        return shapes * (log_values - predictor - values * np.exp(-predictor)) + log_normalisers

    def compute_log_base(self, values: np.ndarray) -> np.ndarray:
        return -np.log(values)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        (values, log_values), (shapes,) = features, dispersions
        relative_errors = values * np.exp(-predictor) - 1
        shape_score = shapes * (np.log(shapes) - digamma(shapes) + log_values - predictor - relative_errors)
        return [(shapes * relative_errors, shapes), (shape_score, shapes * (shapes * zeta(2, shapes) - 1))]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        log_means = np.log(mean_features[0])
        # The shape solves log(shape) - digamma(shape) = gap, which is nearly linear in 1 / shape.
        gaps = np.maximum(log_means - mean_features[1], 1e-8)
        shapes = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
        for _ in range(3):
            errors = np.log(shapes) - digamma(shapes) - gaps
            shapes = 1 / (1 / shapes + errors / (shapes - shapes**2 * zeta(2, shapes)))
        return [log_means, shapes]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        (shapes,) = dispersions
        return gammainc(shapes, shapes * values * np.exp(-predictor))

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        (shapes,) = dispersions
        return rng.gamma(shapes, np.exp(predictor) / shapes)
