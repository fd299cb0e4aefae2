"""`gaussian` with `mean_adjusted: true`: Hamilton's autoregression of the deviations from a switching mean."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, Literal

import numpy as np

from gmpitch.errors import RecipeError
from gmpitch.network.cpd import Statistics, validate_parameter_size
from gmpitch.network.cpds.gaussian import GaussianOptions
from gmpitch.network.cpds.linear_gaussian import LinearGaussian
from gmpitch.network.newton import solve_newton_step
from gmpitch.network.variable import Variable


class _MeanAdjustedOptions(GaussianOptions):
    mean_adjusted: Literal[True]  # type: ignore[assignment]


class MeanAdjustedGaussian(LinearGaussian):
    """y[t] - means[s[t]] = sum over lags n of coefficients[s[t]] @ (y[t - n] - means[s[t - n]]) + noise.

    The parameters have the axes of the listed discrete parents, s. Their values at each lag n are added as parents, so
    this is a `LinearGaussian` whose intercept for each history of s is a function of `means` and `coefficients`.
    """

    Options = _MeanAdjustedOptions
    supports_batching = False

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        lags = [parent.lag for parent in variable.covariates if parent.name == variable.name]
        if not lags or len(lags) < len(variable.covariates) or variable.has_lagged_parent:
            expected = f"discrete parents in the same frame, and earlier values of {variable.name!r}"
            raise RecipeError(("mean_adjusted",), f"it needs only {expected}, such as {variable.name}(-1)")
        self._listed_shape, self._lag_count = variable.parent_shape, len(lags)
        parents = tuple(parent._replace(lag=lag) for lag in (0, *lags) for parent in variable.parents)
        parent_states = variable.parent_states * (1 + len(lags))
        super().__init__(replace(variable, parents=parents, parent_states=parent_states), section)

    def validate(self) -> None:
        super().validate()
        state_count, weight_count = prod(self._listed_shape), self.size * (1 + self.variable.covariate_count)
        jacobian_shape = (*self.variable.parent_shape, weight_count, state_count * weight_count)
        validate_parameter_size("the derivatives of the regression", jacobian_shape)
        # The joint state of the listed parents now and at each lag, shaped (1 + lags, histories).
        self._histories = np.indices((state_count,) * (1 + self._lag_count)).reshape(1 + self._lag_count, -1)

    @property
    def component_shape(self) -> tuple[int, ...]:
        return self._listed_shape

    def count_parent_axes(self, name: str) -> int:
        return len(self._listed_shape)

    def describe_options(self) -> list[str]:
        return [*super().describe_options(), "mean-adjusted"]

    def get_component_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the intercepts and the variances or covariances of each history."""
        means, covariances = super().get_component_parameters()
        earlier_means = np.hstack(list(means[self._histories[1:]]))
        intercepts = means[self._histories[0]] - np.einsum("jdp,jp->jd", self.get_coefficients(), earlier_means)
        return intercepts, covariances[self._histories[0]]

    def get_coefficients(self) -> np.ndarray:
        return super().get_coefficients()[self._histories[0]]

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        super().initialise(values, states // prod(self._listed_shape) ** self._lag_count, rng)

    def maximise(self, statistics: Statistics) -> None:
        """Maximise over `coefficients` and then `means`: the regression's weights are linear in each of them."""
        gram, weights = statistics["gram"], self.compute_weights()
        covariances = self.get_component_parameters()[1]
        precisions = (
            np.linalg.inv(covariances) if self.has_full_covariance else np.eye(self.size) / covariances[:, None]
        )
        for name in ("coefficients", "means"):
            if name in self.trainable_parameters:
                step = self.compute_weights() - weights
                self._maximise_parameter(name, gram, statistics["cross"] - (gram @ step[..., None])[..., 0], precisions)
        second = self.compute_residual_products(statistics, self.compute_weights() - weights)
        second, count = (
            sums.reshape(*self._listed_shape, -1, *sums.shape[1:]).sum(axis=len(self._listed_shape))
            for sums in (second, gram[..., 0, 0])
        )
        self.update_covariances(second, count)

    def _maximise_parameter(self, name: str, gram: np.ndarray, cross: np.ndarray, precisions: np.ndarray) -> None:
        """Solve the weighted least squares for parameter `name`, given the moments of the current residuals."""
        values, weights = self.parameters[name], self.compute_weights()
        distinct_shape = self.pool_tied_statistics(name, values).shape
        # Steps of the parameter's own size keep the differences accurate at any scale of the data.
        directions = np.eye(prod(distinct_shape)).reshape(-1, *distinct_shape) * (abs(values).max() or 1.0)
        jacobian = np.empty((len(directions), *weights.shape))
        for index, direction in enumerate(directions):
            self.update(name, values + direction)
            jacobian[index] = self.compute_weights() - weights
        weighted = precisions @ jacobian
        information = np.tensordot(weighted, (gram @ jacobian[..., None])[..., 0], ((1, 2, 3), (1, 2, 3)))
        gradient = np.tensordot(weighted, cross, 3)
        step = solve_newton_step(information, gradient, np.ones(len(gradient), bool), np.zeros(len(gradient), bool))
        self.update(name, values + np.tensordot(step, directions, 1))
