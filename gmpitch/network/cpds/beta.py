"""`beta`: proportions between 0 and 1."""

from typing import ClassVar

import numpy as np
from scipy.special import betainc, betaln, digamma, expit, logit, zeta

from gmpitch.network.cpds.parametric import LOGIT_LINK, Arrays, ParametricCPD


class Beta(ParametricCPD):
    """The parameters are `means` and `precisions`. The usual shapes are mean x precision and (1 - mean) x precision."""

    location_name = "means"
    link = LOGIT_LINK
    dispersion_limits: ClassVar = {"precisions": (1e-4, 1e7)}
    support = (0, 1)
    support_description = "a number above 0 and below 1"
    typical_value = 0.5

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [np.log(values), np.log1p(-values)]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        alphas, betas = _compute_shapes(predictor, dispersions)
        return alphas * features[0] + betas * features[1] - betaln(alphas, betas)

    def compute_log_base(self, values: np.ndarray) -> np.ndarray:
        return -np.log(values) - np.log1p(-values)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        (alphas, betas), (precisions,) = _compute_shapes(predictor, dispersions), dispersions
        alpha_score = features[0] - digamma(alphas) + digamma(precisions)
        beta_score = features[1] - digamma(betas) + digamma(precisions)
        alpha_trigamma, beta_trigamma = zeta(2, alphas), zeta(2, betas)
        slopes = alphas * betas / precisions
        precision_fisher = alphas**2 * alpha_trigamma + betas**2 * beta_trigamma - precisions**2 * zeta(2, precisions)
        return [
            (slopes * (alpha_score - beta_score), slopes**2 * (alpha_trigamma + beta_trigamma)),
            (alphas * alpha_score + betas * beta_score, precision_fisher),
        ]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        # With digamma(x) approximated by log(x - 1/2), the likelihood equations have this solution.
        geometric_mean, complement_geometric_mean = np.exp(mean_features[0]), np.exp(mean_features[1])
        gaps = np.maximum(1 - geometric_mean - complement_geometric_mean, 1e-8)
        alphas, betas = (1 + geometric_mean / gaps) / 2, (1 + complement_geometric_mean / gaps) / 2
        return [np.log(alphas / betas), alphas + betas]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return logit(values)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        return betainc(*_compute_shapes(predictor, dispersions), values)

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(*_compute_shapes(np.clip(predictor, -300, 300), dispersions))


def _compute_shapes(predictor: np.ndarray, dispersions: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Compute the usual shape parameters, alpha and beta."""
    return expit(predictor) * dispersions[0], expit(-predictor) * dispersions[0]
