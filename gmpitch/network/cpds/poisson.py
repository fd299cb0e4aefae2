"""`poisson`: counts whose variance equals their mean."""

import numpy as np
from scipy.special import gammaln, pdtr

from gmpitch.network.cpds.parametric import LOG_LINK, Arrays, ParametricCPD

MIN_RATE = 1e-10  # A state that saw only zeros must not make a later count impossible.


class Poisson(ParametricCPD):
    """The parameter is `rates`."""

    location_name = "rates"
    link = LOG_LINK
    support = (0, np.inf)
    support_description = "a whole number, 0 or more"
    is_integer = True
    has_exact_estimate = True

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [values]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        return features[0] * predictor - np.exp(predictor)

    def compute_log_base(self, values: np.ndarray) -> np.ndarray:
        return -gammaln(values + 1)

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        rates = np.exp(predictor)
        return [(features[0] - rates, rates)]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        return [np.log(np.maximum(mean_features[0], MIN_RATE))]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(values)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        return pdtr(values, np.exp(predictor))

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        return draw_counts(np.exp(predictor), rng)


def draw_counts(rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a Poisson count from `rng` for each of `rates`. A rate past NumPy's limit is its own draw."""
    return np.where(rates < 1e18, rng.poisson(np.fmin(rates, 1e18)), rates)
