"""`von_mises`: angles in radians."""

from typing import ClassVar

import numpy as np
from scipy.special import i0e, i1e

from gmpitch.network.constraints import REAL
from gmpitch.network.cpds.parametric import Arrays, Link, ParametricCPD


def wrap_angles(angles: np.ndarray) -> np.ndarray:
    """Return the angles from -pi to pi that equal `angles`."""
    return angles - 2 * np.pi * np.round(angles / (2 * np.pi))


class VonMises(ParametricCPD):
    """The parameters are the mean directions `means` and the `concentrations`."""

    location_name = "means"
    link = Link(np.asarray, wrap_angles, REAL, 1.5)
    dispersion_limits: ClassVar = {"concentrations": (1e-8, 1e6)}
    support = (-np.pi, np.pi)
    support_description = "an angle in radians, from -2 pi to 2 pi"
    is_circular = True
    allows_zero_inflation = False
    has_exact_estimate = True

    def is_in_support(self, values: np.ndarray) -> np.ndarray:
        """Accept both conventions for radians, rounded to one decimal, and so refuse degrees."""
        return abs(values) <= 6.3

    def compute_features(self, values: np.ndarray) -> Arrays:
        return [np.cos(values), np.sin(values)]

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        (cosines, sines), (concentrations,) = features, dispersions
        alignments = cosines * np.cos(predictor) + sines * np.sin(predictor)
        return concentrations * (alignments - 1) - np.log(2 * np.pi * i0e(concentrations))

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        (cosines, sines), (concentrations,) = features, dispersions
        mean_cosines, mean_sines = np.cos(predictor), np.sin(predictor)
        lengths, slopes = _compute_resultant_lengths(concentrations)
        mean_score = concentrations * (sines * mean_cosines - cosines * mean_sines)
        concentration_score = concentrations * (cosines * mean_cosines + sines * mean_sines - lengths)
        return [(mean_score, concentrations * lengths), (concentration_score, concentrations**2 * slopes)]

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        observed_lengths = np.clip(np.hypot(*mean_features), 1e-9, 1 - 4e-7)
        concentrations = observed_lengths * (2 - observed_lengths**2) / (1 - observed_lengths**2)
        for _ in range(3):
            lengths, slopes = _compute_resultant_lengths(concentrations)
            concentrations = concentrations - (lengths - observed_lengths) / slopes
        return [np.arctan2(mean_features[1], mean_features[0]), concentrations]

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate(self.compute_features(values), axis=1)

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        """Integrate from -pi to the wrapped value."""
        from scipy.stats import vonmises

        upper = vonmises.cdf(wrap_angles(values) - predictor, dispersions[0])
        return np.clip(upper - vonmises.cdf(-np.pi - predictor, dispersions[0]), 0, 1)

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        return rng.vonmises(wrap_angles(predictor), dispersions[0])


def _compute_resultant_lengths(concentrations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the expected cosine of the angle from the mean, and its derivative by the concentration."""
    lengths = i1e(concentrations) / i0e(concentrations)
    return lengths, np.maximum(1 - lengths / concentrations - lengths**2, 1e-15)
