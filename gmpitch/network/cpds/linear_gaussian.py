"""A `gaussian` with continuous parents: regression and autoregression."""

import numpy as np

from gmpitch.network import gaussian_math
from gmpitch.network.cpd import Statistics
from gmpitch.network.cpds.gaussian import Gaussian
from gmpitch.network.newton import solve_newton_step
from gmpitch.network.regression import LinearPredictor, prepend_ones


class LinearGaussian(Gaussian):
    """The mean is `means + coefficients @ covariates`, with `coefficients` shaped (*parents, size, covariates)."""

    parameter_names = (*Gaussian.parameter_names, "coefficients")
    accepts_covariates = True

    def validate(self) -> None:
        super().validate()
        self._predictor = LinearPredictor(self, "means", np.zeros((0, self.variable.covariate_count)))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = super().shapes()
        return {"means": shapes["means"], "coefficients": (*shapes["means"], self.variable.covariate_count), **shapes}

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        values, covariates = self.split_covariates(values)
        log_densities = gaussian_math.compute_regression_log_density(
            values, self._predictor.build_design(covariates), self.compute_weights(), self.get_component_parameters()[1]
        )
        return [log_densities.reshape(-1, *self.variable.parent_shape)]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        values, covariates = self.split_covariates(values)
        design, covariances = self._predictor.build_design(covariates), self.get_component_parameters()[1]
        return gaussian_math.compute_regression_moments(values, design, posterior, self.compute_weights(), covariances)

    def prepare(self, values: np.ndarray) -> None:
        self._predictor = LinearPredictor(self, "means", self.split_covariates(values)[1])
        super().prepare(values)

    def estimate_state_deviations(self, values: np.ndarray) -> np.ndarray:
        """Use the residuals of one regression if they are narrower, so that a trend does not raise the floor."""
        deviations = super().estimate_state_deviations(values)
        values, covariates = self.split_covariates(values[~np.isnan(values).any(axis=1)])
        if len(values) <= 2 * (covariates.shape[1] + 1):
            return deviations
        design = prepend_ones(covariates - covariates.mean(axis=0))
        residuals = values - design @ np.linalg.lstsq(design, values)[0]
        # The lower limit keeps the floor above rounding error when the regression is exact.
        narrower = np.clip(residuals.std(axis=0), 1e-9 * deviations, deviations)
        return np.where(self._is_constant, deviations, narrower)

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        super().initialise(self.split_covariates(values)[0], states, rng)
        if "coefficients" in self.missing_parameters:
            self.update("coefficients", np.zeros(()))
            self.default_values["coefficients"] = np.zeros(())

    def maximise(self, statistics: Statistics) -> None:
        gram, cross = statistics["gram"], statistics["cross"]
        weights, shape = self.compute_weights(), self.parameters["means"].shape
        step = self._compute_weight_step(gram, cross)
        means, coefficients = self._predictor.split_weights((weights + step).reshape(*shape, -1))
        count = gram[..., 0, 0].reshape(shape)
        self.update_visited("means", means, count)
        self.update_visited("coefficients", coefficients, count[..., None])
        second = self.compute_residual_products(statistics, step)
        self.update_covariances(second.reshape(self.parameters[self.covariance_name].shape), count)

    def compute_residual_products(self, statistics: Statistics, step: np.ndarray) -> np.ndarray:
        """Return what the `statistics`' second moments of the residuals become when the weights change by `step`."""
        gram, cross, second = statistics["gram"], statistics["cross"], statistics["second"]
        if self.has_full_covariance:
            return second - step @ cross.mT - (cross - step @ gram[:, 0]) @ step.mT
        return second - (step * (2 * cross - (gram @ step[..., None])[..., 0])).sum(axis=-1)

    def draw_values(self, states: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.sample(states, rng) + (self.get_coefficients()[states] @ covariates[..., None])[..., 0]

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        return super().compute_means(covariates) + np.einsum("jdp,tp->tjd", self.get_coefficients(), covariates)

    def get_coefficients(self) -> np.ndarray:
        """Return the coefficients, shaped (joint states, size, covariates)."""
        return self.parameters["coefficients"].reshape(-1, self.size, self.variable.covariate_count)

    def compute_weights(self) -> np.ndarray:
        """Return the centred design's weights, shaped (joint states, size, 1 + covariates)."""
        return self._predictor.combine_weights(self.get_component_parameters()[0], self.get_coefficients())

    def _compute_weight_step(self, gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
        """Solve the weighted least squares. States that share a weight contribute in proportion to their precision."""
        is_free, is_tied = self._predictor.is_free, self._predictor.is_tied
        covariances = self.get_component_parameters()[1]
        state_axes = (self.fit_count, -1)
        if not is_tied.any():
            return solve_newton_step(gram, cross, is_free, is_tied)
        if self.has_full_covariance:
            # The dimensions are coupled, so they form one system of size x terms unknowns.
            precisions, unknown_count = np.linalg.inv(covariances), cross[0].size
            information = np.einsum("jde,jpq->jdpeq", precisions, gram[:, 0])
            information = information.reshape(*state_axes, unknown_count, unknown_count)
            gradient = (precisions @ cross).reshape(*state_axes, unknown_count)
            is_free, is_tied = np.tile(is_free, self.size), np.tile(is_tied, self.size)
        else:
            information = (gram / covariances[..., None, None]).reshape(*state_axes, *gram.shape[1:])
            gradient = (cross / covariances[..., None]).reshape(*state_axes, *cross.shape[1:])
        return solve_newton_step(information, gradient, is_free, is_tied).reshape(cross.shape)
