"""`gaussian`: a normal distribution for each combination of the parents' states."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from gmpitch.network import gaussian_math
from gmpitch.network.constraints import COVARIANCE, POSITIVE
from gmpitch.network.cpd import MIN_COUNT, ContinuousCPD, CPDOptions, Statistics, divide_or_default
from gmpitch.network.data_summary import (
    compute_squared_distances,
    find_cluster_centres,
    subsample_points,
    summarise_columns,
)
from gmpitch.network.variable import Variable


class GaussianOptions(CPDOptions):
    """The options of a `gaussian`.

    Attributes:
        covariance: Whether the parameter is `variances` (diagonal) or `covariances` (full).
        floor: The lowest variance that learning chooses, as a share of the data's variance within a state.
        additive: `true` selects `AdditiveGaussian`.
        mean_adjusted: `true` selects `MeanAdjustedGaussian`.
    """

    covariance: Literal["diagonal", "full"] = "diagonal"
    floor: float = Field(1e-6, gt=0, le=1)
    additive: Literal[False] = False
    mean_adjusted: Literal[False] = False


class Gaussian(ContinuousCPD):
    """The parameters are `means`, and `variances` or `covariances`."""

    Options: ClassVar[type[CPDOptions]] = GaussianOptions
    parameter_names: ClassVar[tuple[str, ...]] = ("means", "variances", "covariances")
    constraints: Mapping[str, Any] = {"variances": POSITIVE, "covariances": COVARIANCE}
    supports_batching = True
    # The means and covariances that were scored last, and their density function.
    _density_cache: tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]] | None = None

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        super().__init__(variable, {"covariance": "full", **section} if "covariances" in section else section)
        self._variance_floors = np.full(self.size, self.options.floor)
        self._is_constant = np.zeros(self.size, bool)

    @cached_property
    def has_full_covariance(self) -> bool:
        """Whether the dimensions are correlated."""
        return self.options.covariance == "full"

    @cached_property
    def covariance_name(self) -> str:
        """The name of the parameter that holds the second moments."""
        return "covariances" if self.has_full_covariance else "variances"

    @property
    def component_shape(self) -> tuple[int, ...]:
        """The axes that index the Gaussian components."""
        return self.variable.parent_shape

    def get_component_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the variances or covariances, with `component_shape` flattened into one axis."""
        matrix_shape = (self.size, self.size) if self.has_full_covariance else (self.size,)
        covariances = self.parameters[self.covariance_name].reshape(-1, *matrix_shape)
        return self.parameters["means"].reshape(-1, self.size), covariances

    def shapes(self) -> dict[str, tuple[int, ...]]:
        means = (*self.component_shape, self.size)
        return {"means": means, self.covariance_name: (*means, self.size) if self.has_full_covariance else means}

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        means, covariances, cache = self.parameters["means"], self.parameters[self.covariance_name], self._density_cache
        if cache is None or cache[0] is not means or cache[1] is not covariances:
            density_function = gaussian_math.create_density_function(*self.get_component_parameters())
            cache = self._density_cache = means, covariances, density_function
        return [cache[2](values).reshape(-1, *self.variable.parent_shape)]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        return gaussian_math.compute_moments(values, posterior, *self.get_component_parameters())

    def prepare(self, values: np.ndarray) -> None:
        self._summary = summarise_columns(values[:, : self.size], self.variable.joint_state_count)
        self._is_constant = self._summary.is_constant
        floors = np.where(self._is_constant, 1.0, self.options.floor)
        self._variance_floors = floors * self.estimate_state_deviations(values) ** 2
        self._equalise_constant_columns(~np.isnan(values[:, : self.size]).all(axis=0) & self._is_constant)

    def estimate_state_deviations(self, values: np.ndarray) -> np.ndarray:
        """Estimate each dimension's deviation within a state from the training `values`, as the floor's unit."""
        return self._summary.within_state_deviations

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        summary, missing_parameters = self._summary, self.missing_parameters
        points = (values - summary.medians) / summary.within_state_deviations
        points[np.isnan(points)] = 0
        if "means" in missing_parameters:
            means = self._draw_starting_means(points, states, rng).reshape(*self.component_shape, self.size)
            means = self.pool_tied_statistics("means", means) / self.count_tied_copies("means")
            means = summary.medians + means * summary.within_state_deviations
            self.update("means", np.where(summary.is_constant, summary.means, means))
            self.default_values["means"] = summary.means
        if self.covariance_name in missing_parameters:
            means = self.parameters["means"].reshape(-1, self.size)
            centres = (means - summary.medians) / summary.within_state_deviations
            points = subsample_points(points, len(centres), rng)
            residuals = points - centres[compute_squared_distances(points, centres).argmin(axis=0)]
            variances = np.square(residuals).mean(axis=0) * summary.within_state_deviations**2 * rng.uniform(1, 4)
            self.update(self.covariance_name, self._convert_variances(variances))
            self.default_values[self.covariance_name] = self._convert_variances(summary.variances)

    def maximise(self, statistics: Statistics) -> None:
        means, covariances = self.parameters["means"], self.parameters[self.covariance_name]
        count, first = statistics["count"].reshape(means.shape), statistics["first"].reshape(means.shape)
        second = statistics["second"].reshape(covariances.shape)
        is_plain = not (self.options.fixed or self.options.tied or self.has_full_covariance)
        # The usual case takes a third of the general one's array operations.
        if is_plain and np.count_nonzero(count > MIN_COUNT) == count.size:
            step = first / count
            variances = second / count - step * step
            if not np.count_nonzero(variances < self._variance_floors):
                self.parameters |= {"means": means + step, "variances": variances}
                self.is_collapsed = False
                return
        self.update_visited("means", means + self._compute_mean_step(count, first, covariances), count)
        step = self.parameters["means"] - means
        if self.has_full_covariance:
            second = second - first[..., None] * step[..., None, :]
            second = second - step[..., None] * (first - count * step)[..., None, :]
        else:
            second = second - step * (2 * first - count * step)
        self.update_covariances(second, count)

    def update_covariances(self, second: np.ndarray, count: np.ndarray) -> None:
        """Set the most likely variances or covariances above the floor.

        The floor never exceeds the current values, since EM's objective could then fall.

        Args:
            second: The weighted sums of the residuals' products, shaped like the parameter.
            count: The sums of the weights, shaped like `means`.
        """
        name = self.covariance_name
        current = self.parameters[name]
        pooled_count = self.pool_tied_statistics(name, count)
        divisor = pooled_count[..., None] if self.has_full_covariance else pooled_count
        estimate = divide_or_default(self.pool_tied_statistics(name, second), divisor, self.get_unvisited_values(name))
        if self.has_full_covariance:
            estimate, is_at_floor = self._floor_covariances(estimate, current)
        else:
            is_at_floor = (estimate < self._variance_floors) & ~self._is_constant
            estimate = np.maximum(estimate, np.minimum(self._variance_floors, current))
        self.update(name, estimate)
        self.detect_collapse(is_at_floor, count)

    def get_recipe_changes(self) -> dict[str, Any]:
        """Record `covariance: full`, which the starting `covariances` may have only implied."""
        return super().get_recipe_changes() | ({"covariance": "full"} if self.has_full_covariance else {})

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, covariances = self.get_component_parameters()
        return means[states] + gaussian_math.draw_noise(covariances, states, rng)

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        means = self.get_component_parameters()[0]
        return np.broadcast_to(means, (len(covariates), *means.shape))

    def compute_cdf(self, values: np.ndarray, *, strict: bool = False) -> np.ndarray:
        values, covariates = self.split_covariates(values)
        covariances = self.get_component_parameters()[1]
        return gaussian_math.compute_marginal_cdf(values, self.compute_means(covariates), covariances)

    def _floor_covariances(self, estimate: np.ndarray, current: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Raise the eigenvalues of `estimate` to 1 in units of the floor, and return which matrices needed it."""
        # The second term keeps a matrix positive definite in floating point when an outlier dominates it.
        floors = np.maximum(self._variance_floors, 1e-12 * np.einsum("...dd->...d", estimate))
        unit = np.sqrt(floors[..., None]) * np.sqrt(floors[..., None, :])
        eigenvalues, eigenvectors = np.linalg.eigh(estimate / unit)
        if eigenvalues.min() < 1:
            is_outlier = (floors > self._variance_floors).any(axis=-1, keepdims=True)
            limits = np.clip(np.linalg.eigvalsh(current / unit)[..., :1], is_outlier, 1)
            increase = (eigenvectors * np.maximum(limits - eigenvalues, 0)[..., None, :]) @ eigenvectors.mT
            estimate = estimate + increase * unit
        is_at_floor = (eigenvalues < 1).sum(axis=-1, keepdims=True) > self._is_constant.sum()
        return (estimate + estimate.mT) / 2, is_at_floor

    def _convert_variances(self, variances: np.ndarray) -> np.ndarray:
        """Raise `variances` (size,) to the floor, and return them in the form of `covariance_name`."""
        variances = np.maximum(variances, self._variance_floors)
        return np.diag(variances) if self.has_full_covariance else variances

    def _equalise_constant_columns(self, is_constant: np.ndarray) -> None:
        """Give all states the same starting values in the constant columns, so that these never favour a state."""
        if not is_constant.any():
            return
        if "means" in self.parameters:
            self.update("means", np.where(is_constant, self._summary.means, self.parameters["means"]))
        if self.covariance_name in self.parameters:
            is_replaced = is_constant | is_constant[:, None] if self.has_full_covariance else is_constant
            floors = self._convert_variances(self._variance_floors)
            self.update(self.covariance_name, np.where(is_replaced, floors, self.parameters[self.covariance_name]))

    def _draw_starting_means(self, points: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Cluster a labelled state's own `points`, and all of them otherwise, as (states, components, size)."""
        state_count = prod(self.variable.parent_shape[: self.count_parent_axes("means")])
        components_per_state = prod(self.component_shape) // state_count
        labelled_states = np.unique(states[states >= 0])
        means = np.zeros((state_count, components_per_state, self.size))
        if len(labelled_states) < state_count:
            means = find_cluster_centres(points, state_count * components_per_state, rng)
            if components_per_state > 1:  # A state's components start as neighbours.
                means = means[np.argsort(means @ rng.standard_normal(self.size))]
            means = rng.permutation(means.reshape(state_count, components_per_state, self.size))
        for state in labelled_states:
            state_points = points[states == state]
            if components_per_state > 1:
                means[state] = find_cluster_centres(state_points, components_per_state, rng)
            else:
                means[state] = state_points.mean(axis=0)
        return means + 1e-3 * rng.standard_normal(means.shape)

    def _compute_mean_step(self, count: np.ndarray, first: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Compute the change of the means. States that share a mean contribute in proportion to their precision."""
        if "means" not in self.options.tied:
            return divide_or_default(first, count, 0.0)
        if not self.has_full_covariance:
            total_precision = self.pool_tied_statistics("means", count / covariances)
            gradient = self.pool_tied_statistics("means", first / covariances)
            return gradient / np.where(total_precision > 0, total_precision, 1)
        precision = np.linalg.inv(covariances)
        total_precision = self.pool_tied_statistics("means", precision * count[..., None])
        gradient = self.pool_tied_statistics("means", precision @ first[..., None])
        return (np.linalg.pinv(total_precision) @ gradient)[..., 0]
