"""`negative_binomial`: counts whose variance exceeds their mean."""

from typing import ClassVar

import numpy as np
from scipy.special import betainc, digamma, gammaln

from gmpitch.network.cpds.parametric import LOG_LINK, Arrays, ParametricCPD
from gmpitch.network.cpds.poisson import MIN_RATE, draw_counts


class NegativeBinomial(ParametricCPD):
    """The parameters are `means` and `sizes`. The variance is mean + mean^2 / size."""

    location_name = "means"
    link = LOG_LINK
    dispersion_limits: ClassVar = {"sizes": (1e-6, 1e6)}
    support = (0, np.inf)
    support_description = "a whole number, 0 or more"
    is_integer = True
    has_sufficient_statistics = False

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [values, values**2]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        counts, (sizes,) = features[0], dispersions
        log_odds = predictor - np.log(sizes)
        log_gamma_ratio = _evaluate_by_count(gammaln, counts, sizes) - gammaln(sizes)
        return log_gamma_ratio + counts * log_odds - (counts + sizes) * np.log1p(np.exp(log_odds))

    def compute_log_base(self, values: np.ndarray) -> np.ndarray:
        return -gammaln(values + 1)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        counts, means, (sizes,) = features[0], np.exp(predictor), dispersions
        shrinkage = sizes / (sizes + means)
        mean_score = shrinkage * (counts - means)
        digamma_difference = _evaluate_by_count(digamma, counts, sizes) - digamma(sizes)
        size_score = sizes * (digamma_difference - np.log1p(means / sizes)) - mean_score
        # The size's information has no closed form. The squared score has the same expectation.
        return [(mean_score, shrinkage * means), (size_score, size_score**2)]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        means = np.maximum(mean_features[0], MIN_RATE)
        excess_variances = np.maximum(mean_features[1] - means**2 - means, 0.1 * means)
        return [np.log(means), means**2 / excess_variances]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(values)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        (sizes,) = dispersions
        return betainc(sizes, values + 1, sizes / (sizes + np.exp(predictor)))

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        (sizes,) = dispersions
        return draw_counts(rng.gamma(sizes, np.exp(predictor) / sizes), rng)


def _evaluate_by_count(function: np.ufunc, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Evaluate `function(counts + sizes)` once for each distinct count, since it costs far more than a lookup.

    `counts` is shaped (size, frames), and `sizes` (..., size, 1).
    """
    distinct_counts, indices = np.unique(counts, return_inverse=True)
    return function(distinct_counts + sizes)[..., np.arange(len(counts))[:, None], indices.reshape(counts.shape)]
