"""`mixture`: a mixture of Gaussians for each combination of the parents' states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.network import gaussian_math
from gmpitch.network.constraints import SIMPLEX
from gmpitch.network.cpd import CPDS, Statistics
from gmpitch.network.cpds.gaussian import Gaussian, GaussianOptions


class MixtureOptions(GaussianOptions):
    """`components` is the number of Gaussians in each mixture."""

    components: int = Field(ge=1)


@CPDS.register("mixture")
class Mixture(Gaussian):
    """A Gaussian's parameters with an axis of components after the parents' axes, and the components' `weights`."""

    Options = MixtureOptions
    parameter_names = ("weights", *Gaussian.parameter_names)
    constraints: Mapping[str, Any] = {"weights": SIMPLEX, **Gaussian.constraints}
    has_latent_variables = True

    @property
    def component_shape(self) -> tuple[int, ...]:
        return (*self.variable.parent_shape, self.options.components)

    def compute_log_weights(self) -> np.ndarray:
        """Compute the logs of `weights`, shaped (joint states, components)."""
        with np.errstate(divide="ignore"):
            return np.log(self.parameters["weights"]).reshape(-1, self.options.components)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weights": self.component_shape, **super().shapes()}

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        log_densities, _ = _compute_responsibilities(
            values, self.compute_log_weights(), *self.get_component_parameters()
        )
        return [log_densities.reshape(-1, *self.variable.parent_shape)]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        means, covariances = self.get_component_parameters()
        _, responsibilities = _compute_responsibilities(values, self.compute_log_weights(), means, covariances)
        weights = (responsibilities * posterior[..., None]).reshape(len(values), -1)
        return _compute_component_statistics(values, weights, means, covariances)

    def score_labelled_frames(self, values: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, Statistics]:
        """Evaluate only the components of each frame's own state."""
        means, covariances = self.get_component_parameters()
        log_weights, component_count = self.compute_log_weights(), self.options.components
        scores = np.zeros(len(values))
        totals = {
            "count": np.zeros(means.shape),
            "first": np.zeros(means.shape),
            "second": np.zeros(covariances.shape),
            "frames": np.zeros(len(means)),
        }
        for state in np.unique(states):
            frames, components = states == state, slice(state * component_count, (state + 1) * component_count)
            parameters = means[components], covariances[components]
            log_densities, weights = _compute_responsibilities(values[frames], log_weights[state, None], *parameters)
            scores[frames] = log_densities[:, 0]
            for name, sums in _compute_component_statistics(values[frames], weights[:, 0], *parameters).items():
                totals[name][components] = sums
        return scores, totals

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        super().initialise(values, states, rng)
        if "weights" in self.missing_parameters:
            self.update("weights", np.array(1 / self.options.components))

    def maximise(self, statistics: Statistics) -> None:
        super().maximise(statistics)
        counts = statistics["frames"].reshape(self.component_shape)
        self.update_probabilities("weights", self.pool_tied_statistics("weights", counts))

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_weights = self.compute_log_weights()[states]
        components = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        return super().sample(states * self.options.components + components, rng)

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        return self._average_components(super().compute_means(covariates))

    def compute_cdf(self, values: np.ndarray, *, strict: bool = False) -> np.ndarray:
        return self._average_components(gaussian_math.compute_marginal_cdf(values, *self.get_component_parameters()))

    def _average_components(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values` (frames, joint states x components, size) to (frames, joint states, size)."""
        weights = self.parameters["weights"].reshape(-1, self.options.components)
        return np.einsum("tjcd,jc->tjd", values.reshape(len(values), *weights.shape, self.size), weights)


def _compute_responsibilities(
    values: np.ndarray, log_weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute log densities (frames, mixtures) and the components' posteriors (frames, mixtures, components)."""
    log_densities = gaussian_math.compute_log_density(values, means, covariances)
    # With the components' axis first, numpy reduces over it a whole array at a time.
    scores = log_densities.reshape(-1, *log_weights.shape).transpose(2, 0, 1).copy()
    scores += log_weights.T[:, None]
    max_scores = np.maximum(scores.max(axis=0), -1e300)
    scores -= max_scores
    responsibilities = np.exp(np.maximum(scores, -700, out=scores), out=scores)
    totals = responsibilities.sum(axis=0)
    responsibilities /= totals
    return max_scores + np.log(totals), responsibilities.transpose(1, 2, 0)


def _compute_component_statistics(
    values: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> Statistics:
    """Compute the Gaussian moments, and in `frames` each component's expected count of frames that have a value."""
    frame_counts = ~np.isnan(values).all(axis=1) @ weights
    return {"frames": frame_counts, **gaussian_math.compute_moments(values, weights, means, covariances)}
