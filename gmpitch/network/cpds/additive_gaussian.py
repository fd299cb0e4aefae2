"""`gaussian` with `additive: true`: the emission of Ghahramani and Jordan's factorial HMM.

The mean is linear in a design vector z, which holds one indicator for each state of each discrete parent, and then the
covariates. The M-step is a least-squares fit to the posterior's first and second moments of z.
"""

from collections.abc import Sequence
from functools import cached_property
from math import log, pi, prod
from typing import Any, Literal

import numpy as np

from gmpitch.errors import Error
from gmpitch.network import gaussian_math
from gmpitch.network.additive import AdditiveCPD, ParentGroup, iterate_missing_patterns
from gmpitch.network.constraints import Constraint, MaskedConstraint
from gmpitch.network.cpd import MAX_PARAMETERS, Statistics
from gmpitch.network.cpds.gaussian import Gaussian, GaussianOptions
from gmpitch.network.data_summary import summarise_columns
from gmpitch.network.jump_directions import find_jump_directions

MAX_TERMS = 4096
_MAX_RESOLVED_STATES = 256
_MAX_JUMP_FRAMES = 20_000


class _AdditiveOptions(GaussianOptions):
    additive: Literal[True]  # type: ignore[assignment]


class AdditiveGaussian(Gaussian, AdditiveCPD):
    """A Gaussian whose mean is a sum of one term for each discrete parent, with one covariance for all states.

    `means` has a row for each state of each parent in turn, shaped (terms, size). With covariates, `coefficients` is
    shaped (size, covariates).
    """

    Options = _AdditiveOptions
    parameter_names = ("means", "coefficients", "variances", "covariances")
    accepts_covariates = True
    supports_batching = False

    def validate(self) -> None:
        super().validate()
        parent_shape = self.variable.parent_shape
        if not parent_shape or sum(parent_shape) > MAX_TERMS:
            raise Error(f"an additive mean needs discrete parents, with at most {MAX_TERMS:,} states between them")
        if "means" in self.options.tied:
            raise Error("the terms of an additive mean cannot be tied")
        self._term_offsets = np.cumsum([0, *parent_shape])
        self._term_count = sum(parent_shape)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {"means": (self._term_count, self.size)}
        if self.variable.covariates:
            shapes["coefficients"] = (self.size, self.variable.covariate_count)
        return shapes | {self.covariance_name: (self.size, self.size) if self.has_full_covariance else (self.size,)}

    def count_parent_axes(self, name: str) -> int:
        return 0

    def get_constraint(self, name: str) -> Constraint:
        if name != "means":
            return super().get_constraint(name)
        # A constant can move between two parents' terms, so the first term of each later parent is not free.
        return MaskedConstraint(~np.isin(np.arange(self._term_count), self._term_offsets[1:])[:, None])

    def set_parameter(self, name: str, values: Any) -> None:
        """Also accept `means` as one list of terms for each parent."""
        if name == "means" and isinstance(values, list | tuple | np.ndarray) and self._is_nested_by_parent(values):
            values = [term for terms in values for term in terms]
        super().set_parameter(name, values)

    def describe_options(self) -> list[str]:
        return [*super().describe_options(), "additive"]

    def get_indicators(self, axes: Sequence[int]) -> np.ndarray:
        """Return which terms each joint state of the parents at `axes` selects, shaped (joint states, terms)."""
        shape = [self.variable.parent_shape[axis] for axis in axes]
        if prod(shape) * max(self._term_count, self.size) > MAX_PARAMETERS:
            raise Error(
                f"the parents of {self.variable.name!r} have {prod(shape):,} joint states, too many for exact "
                "inference; use `inference: {method: mean_field}`"
            )
        indicators = np.zeros((prod(shape), self._term_count))
        for axis, states in zip(axes, np.unravel_index(np.arange(prod(shape)), shape), strict=True):
            indicators[np.arange(len(states)), self._term_offsets[axis] + states] = 1
        return indicators

    @cached_property
    def _joint_indicators(self) -> np.ndarray:
        return self.get_indicators(range(len(self.variable.parents)))

    def compute_group_terms(self, axes: Sequence[int]) -> np.ndarray:
        return self.get_indicators(axes) @ self.parameters["means"]

    def get_component_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        means, covariance = self._joint_indicators @ self.parameters["means"], self.parameters[self.covariance_name]
        return means, np.broadcast_to(covariance, (len(means), *covariance.shape))

    def subtract_covariates(self, values: np.ndarray) -> np.ndarray:
        values, covariates = self.split_covariates(values)
        return values - self._compute_covariate_effect(covariates)

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        values, means = self.subtract_covariates(values), self._joint_indicators @ self.parameters["means"]
        log_densities = np.zeros((len(values), len(means)))
        for pattern in iterate_missing_patterns(values):
            whitening, log_normaliser = self.compute_whitening(pattern.is_present)
            points = values[pattern.frames][:, pattern.is_present] @ whitening
            centres = means[:, pattern.is_present] @ whitening
            # Whitened, the covariance is the identity, which the diagonal kernel scores.
            scores = gaussian_math.compute_log_density(points, centres, np.ones(centres.shape))
            log_densities[pattern.frames] = scores + (log_normaliser + len(whitening) * log(2 * pi) / 2)
        return [log_densities.reshape(-1, *self.variable.parent_shape)]

    def compute_whitening(self, is_present: np.ndarray) -> tuple[np.ndarray, float]:
        factor = np.linalg.cholesky(self._get_covariance_matrix()[np.ix_(is_present, is_present)])
        return np.linalg.inv(factor).T, -float(np.log(factor.diagonal()).sum() + len(factor) * log(2 * pi) / 2)

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        return self.compute_group_statistics(values, [ParentGroup(tuple(range(len(self.variable.parents))), posterior)])

    def score_labelled_frames(self, values: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, Statistics]:
        """Score one parent at a time, since their joint states may be too many to list."""
        shape = self.variable.parent_shape
        groups = [
            ParentGroup((axis,), (own_states[:, None] == np.arange(shape[axis])).astype(float))
            for axis, own_states in enumerate(np.unravel_index(states, shape))
        ]
        residuals = self.subtract_covariates(values) - self._compute_joint_means(states)
        scores = np.zeros(len(values))
        for pattern in iterate_missing_patterns(residuals):
            whitening, log_normaliser = self.compute_whitening(pattern.is_present)
            whitened = residuals[pattern.frames][:, pattern.is_present] @ whitening
            scores[pattern.frames] = log_normaliser - np.square(whitened).sum(axis=1) / 2
        return scores, self.compute_group_statistics(values, groups)

    def compute_group_statistics(self, values: np.ndarray, groups: Sequence[ParentGroup]) -> Statistics:
        """Sum the frames as `count`, E[z z'] as `gram`, E[z r'] as `cross` and E[r r'] as `second`.

        r is the residual under the current parameters. Missing dimensions are integrated over.
        """
        values, covariates = self.split_covariates(values)
        weights, covariance = self._get_weights(), self._get_covariance_matrix()
        indicators = [self._get_group_indicators(group.axes) for group in groups]
        expected_terms = np.zeros((len(values), self._term_count))
        for group, (terms, selection) in zip(groups, indicators, strict=True):
            expected_terms[:, terms] = group.posterior @ selection
        designs = np.hstack([expected_terms, covariates])
        count, gram = 0, np.zeros((len(weights), len(weights)))
        cross, second = np.zeros(weights.shape), np.zeros(covariance.shape)
        for frames, is_present in iterate_missing_patterns(values):
            design, design_covariance = designs[frames], np.zeros(gram.shape)
            for group, (terms, selection) in zip(groups, indicators, strict=True):
                second_moment = selection.T * group.posterior[frames].sum(axis=0) @ selection
                design_covariance[np.ix_(terms, terms)] = second_moment - design[:, terms].T @ design[:, terms]
            present_weights = weights[:, is_present]
            residuals = values[frames][:, is_present] - design @ present_weights
            uncertainty = design_covariance @ present_weights
            # `gain` predicts the residuals of all dimensions from those that are present.
            gain = np.linalg.solve(covariance[np.ix_(is_present, is_present)], covariance[is_present])
            count += len(design)
            gram += design.T @ design + design_covariance
            cross += (design.T @ residuals - uncertainty) @ gain
            second += gain.T @ (residuals.T @ residuals + present_weights.T @ uncertainty) @ gain
            second += len(design) * (covariance - covariance[:, is_present] @ gain)
        return {"count": np.array(float(count)), "gram": gram, "cross": cross, "second": second}

    def maximise(self, statistics: Statistics) -> None:
        gram, cross, weights = statistics["gram"], statistics["cross"], self._get_weights()
        is_term = np.arange(len(weights)) < self._term_count
        is_free = np.where(is_term, "means" not in self.options.fixed, "coefficients" not in self.options.fixed)
        is_free &= gram.diagonal() > 1e-100
        step = np.zeros(weights.shape)
        if is_free.any():
            scales = np.sqrt(gram.diagonal()[is_free])[:, None]
            scaled_gram = gram[np.ix_(is_free, is_free)] / scales / scales.T
            step[is_free] = np.linalg.pinv(scaled_gram, 1e-11, hermitian=True) @ (cross[is_free] / scales) / scales
        self._set_weights(weights + step)
        second = statistics["second"] - step.T @ cross - cross.T @ step + step.T @ gram @ step
        second = second if self.has_full_covariance else second.diagonal()
        self.update_covariances(second, np.full(self.size, statistics["count"]))

    def prepare(self, values: np.ndarray) -> None:
        values = values[:, : self.size]
        self._summary = summarise_columns(values, min(self.variable.joint_state_count, _MAX_RESOLVED_STATES))
        self._is_constant = self._summary.is_constant
        floors = np.where(self._is_constant, 1.0, self.options.floor)
        self._variance_floors = floors * self._summary.within_state_deviations**2
        self._jumps = np.diff(values[:_MAX_JUMP_FRAMES], axis=0)

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        """Start each parent's terms along a direction in which the data jumps, as it does when one chain switches."""
        summary, missing_parameters, parent_shape = self._summary, self.missing_parameters, self.variable.parent_shape
        if "coefficients" in missing_parameters:
            self.update("coefficients", np.zeros(()))
        if "means" in missing_parameters:
            directions = find_jump_directions(self._jumps, len(parent_shape), rng)
            terms = [
                np.linspace(-0.5, 0.5, count)[:, None] * (count - 1) * direction
                for count, direction in zip(parent_shape, directions, strict=True)
            ]
            means = np.concatenate(terms)
            noise_share = 10 ** rng.uniform(-2, -0.5)
            means += noise_share * np.sqrt(summary.variances / len(terms)) * rng.standard_normal(means.shape)
            means[: parent_shape[0]] += summary.means
            self.update("means", self._move_constants_to_first_parent(means))
        if self.covariance_name in missing_parameters:
            self.update(self.covariance_name, self._convert_variances(summary.variances * rng.uniform(0.1, 0.5)))

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        covariance = self.parameters[self.covariance_name][None]
        return self._compute_joint_means(states) + gaussian_math.draw_noise(covariance, np.zeros_like(states), rng)

    def draw_values(self, states: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.sample(states, rng) + self._compute_covariate_effect(covariates)

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        return self.get_component_parameters()[0] + self._compute_covariate_effect(covariates)[:, None]

    def _is_nested_by_parent(self, values: Any) -> bool:
        lengths = tuple(len(terms) if isinstance(terms, list | tuple | np.ndarray) else 0 for terms in values)
        return lengths == self.variable.parent_shape and len(lengths) != self._term_count

    def _get_group_indicators(self, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the terms of the parents at `axes`, and those columns of `get_indicators`."""
        is_all = axes == tuple(range(len(self.variable.parents)))
        terms = np.concatenate([np.arange(*self._term_offsets[axis : axis + 2]) for axis in axes])
        return terms, self._joint_indicators if is_all else self.get_indicators(axes)[:, terms]

    def _compute_joint_means(self, states: np.ndarray) -> np.ndarray:
        means = np.zeros((len(states), self.size))
        for axis, parent_states in enumerate(np.unravel_index(states, self.variable.parent_shape)):
            means += self.parameters["means"][self._term_offsets[axis] + parent_states]
        return means

    def _compute_covariate_effect(self, covariates: np.ndarray) -> np.ndarray:
        return covariates @ self._get_weights()[self._term_count :]

    def _get_covariance_matrix(self) -> np.ndarray:
        covariance = self.parameters[self.covariance_name]
        return covariance if self.has_full_covariance else np.diag(covariance)

    def _get_weights(self) -> np.ndarray:
        """Return the matrix that maps the design vector to the mean, shaped (terms + covariates, size)."""
        return np.vstack([self.parameters["means"], self.parameters.get("coefficients", np.zeros((self.size, 0))).T])

    def _set_weights(self, weights: np.ndarray) -> None:
        self.update("means", self._move_constants_to_first_parent(weights[: self._term_count]))
        if self.variable.covariates:
            self.update("coefficients", weights[self._term_count :].T)

    def _move_constants_to_first_parent(self, means: np.ndarray) -> np.ndarray:
        """Return equivalent terms in which state 0 of every parent but the first adds nothing."""
        first_terms = means[self._term_offsets[:-1]]
        shifts = -first_terms
        shifts[0] = first_terms[1:].sum(axis=0)
        return means + np.repeat(shifts, self.variable.parent_shape, axis=0)
