"""The base of the emission families whose dimensions are independent, with a location and positive dispersions."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit

from gmpitch.errors import FrameError, RecipeError
from gmpitch.network.constraints import MIN_PROBABILITY, OPEN_UNIT_INTERVAL, POSITIVE, PROBABILITY, REAL, Constraint
from gmpitch.network.cpd import MIN_COUNT, ContinuousCPD, CPDOptions, Statistics, divide_or_default
from gmpitch.network.data_summary import assign_random_groups
from gmpitch.network.newton import limit_step, maximise_by_newton, solve_newton_step
from gmpitch.network.regression import LinearPredictor

Arrays = Sequence[np.ndarray]

_MAX_LOG_DISPERSION_STEP = 2.0


class Link(NamedTuple):
    """The mapping between a location parameter and the linear predictor.

    Attributes:
        compute_predictor: The link function.
        compute_location: Its inverse.
        constraint: The range of the location.
        max_step: The largest change of the predictor in one Newton step.
    """

    compute_predictor: Callable[[np.ndarray], np.ndarray]
    compute_location: Callable[[np.ndarray], np.ndarray]
    constraint: Constraint
    max_step: float


IDENTITY_LINK = Link(np.asarray, np.asarray, REAL, np.inf)
LOG_LINK = Link(np.log, np.exp, POSITIVE, 4.0)
LOGIT_LINK = Link(logit, expit, OPEN_UNIT_INTERVAL, 4.0)


class ParametricOptions(CPDOptions):
    """`zero_inflated` adds the parameter `zero_probs`, the probability of an extra mass at 0."""

    zero_inflated: bool = False


class ParametricCPD(ContinuousCPD):
    """Missing values, zero inflation, covariates, tying and the M-step, for a family that supplies its formulas.

    Every parameter is shaped (*parents, size). With continuous parents, the linear predictor is an intercept plus
    `coefficients @ covariates`. The intercept keeps the location's name under an identity link, and is otherwise named
    `intercepts`, since it is on the link's scale.

    A subclass implements the methods that raise `NotImplementedError`. Their array arguments broadcast against each
    other: `predictor` is the location on the link's scale, and `dispersions` follow the order of `dispersion_limits`.
    """

    Options: ClassVar[type[CPDOptions]] = ParametricOptions
    accepts_covariates = True
    supports_batching = True

    location_name: ClassVar[str]
    link: ClassVar[Link]
    dispersion_limits: ClassVar[dict[str, tuple[float, float]]] = {}  # the range that learning keeps each one in
    support_description: ClassVar[str] = "any number"
    typical_value: ClassVar[float] = 1.0  # any value in the support; it stands in for those that are not scored
    allows_zero_inflation: ClassVar[bool] = True
    has_sufficient_statistics: ClassVar[bool] = True  # whether the log kernel is linear in the features
    has_exact_estimate: ClassVar[bool] = False  # whether `estimate_parameters` gives the maximum likelihood

    def __init_subclass__(cls) -> None:
        cls.parameter_names = (cls.location_name, "intercepts", "coefficients", *cls.dispersion_limits, "zero_probs")

    def is_in_support(self, values: np.ndarray) -> np.ndarray:
        """Return which `values` the family can produce without zero inflation."""
        in_range = (values > self.support[0]) & (values < self.support[1])
        return (values >= 0) & (values == np.round(values)) if self.is_integer else in_range

    def compute_features(self, values: np.ndarray) -> Arrays:
        """Compute the functions of `values` that the other formulas read."""
        raise NotImplementedError

    def compute_log_kernel(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        """Compute the log density without the term of `compute_log_base`."""
        raise NotImplementedError

    def compute_log_base(self, values: np.ndarray) -> np.ndarray | float:
        """Compute the term of the log density of `values` that depends on no parameter."""
        return 0.0

    def compute_derivatives(self, features: Arrays, predictor: np.ndarray, dispersions: Arrays) -> list[Arrays]:
        """Compute the score and the Fisher information of the predictor, and then of each log dispersion."""
        raise NotImplementedError

    def estimate_parameters(self, mean_features: Arrays) -> Arrays:
        """Estimate the predictor and each dispersion from the means of the features."""
        raise NotImplementedError

    def estimate_starting_parameters(self, values: np.ndarray, weights: np.ndarray) -> Arrays:
        """Like `estimate_parameters`, from `values` (size, frames) and `weights` (states, size, frames)."""
        features = np.array(self.compute_features(values))
        return self.estimate_parameters(np.einsum("fdt,jdt->fjd", features, weights) / weights.sum(axis=-1))

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        """Map `values` (frames, size) to points whose distances suit the clustering of starting values."""
        raise NotImplementedError

    def compute_family_cdf(self, values: np.ndarray, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        """Compute the cumulative distribution without zero inflation, for `values` within the limits of `support`."""
        raise NotImplementedError

    def compute_family_mean(self, predictor: np.ndarray, dispersions: Arrays) -> np.ndarray:
        """Compute the mean without zero inflation."""
        return self.link.compute_location(predictor)

    def draw_family_values(self, predictor: np.ndarray, dispersions: Arrays, rng: np.random.Generator) -> np.ndarray:
        """Draw values from `rng` without zero inflation."""
        raise NotImplementedError

    def get_dispersion_limits(self) -> np.ndarray:
        """Return the lower and the upper limits of the dispersions, shaped (2, 1 or size, dispersions)."""
        return np.array(list(self.dispersion_limits.values())).reshape(-1, 2).T[:, None]

    def validate(self) -> None:
        super().validate()
        if self.options.zero_inflated and not self.allows_zero_inflation:
            raise RecipeError(("zero_inflated",), f"a {self.options.type} CPD has no lower limit of 0 to inflate")
        is_transformed = bool(self.variable.covariates) and self.link.constraint is not REAL
        self._intercept_name = "intercepts" if is_transformed else self.location_name
        self._intercept_link = IDENTITY_LINK if is_transformed else self.link
        self._predictor = LinearPredictor(self, self._intercept_name, np.zeros((0, self.variable.covariate_count)))
        self.constraints = dict.fromkeys(self.dispersion_limits, POSITIVE)
        self.constraints |= {self._intercept_name: self._intercept_link.constraint, "zero_probs": PROBABILITY}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shape = (*self.variable.parent_shape, self.size)
        shapes = {self._intercept_name: shape}
        if self.variable.covariates:
            shapes["coefficients"] = (*shape, self.variable.covariate_count)
        shapes |= dict.fromkeys(self.dispersion_limits, shape)
        return shapes | ({"zero_probs": shape} if self.options.zero_inflated else {})

    def describe_options(self) -> list[str]:
        return super().describe_options() + (["zero-inflated"] if self.options.zero_inflated else [])

    def validate_evidence(self, values: np.ndarray) -> None:
        is_valid = np.isnan(values) | self.is_in_support(values) | ((values == 0) & self.options.zero_inflated)
        if not is_valid.all():
            frame, dimension = np.argwhere(~is_valid)[0]
            value = values[frame, dimension]
            hint = ", or `zero_inflated: true` in the recipe" if value == 0 and self.allows_zero_inflation else ""
            problem = f"found {value:.12g} for {self.variable.name!r}, which has a {self.options.type} CPD"
            raise FrameError(int(frame), f"{problem}; expected {self.support_description}{hint}")

    def log_factors(self, values: np.ndarray) -> list[np.ndarray]:
        values, covariates = self.split_covariates(values)
        is_scored, scored_values = self._select_scored_values(values)
        log_densities = self._compute_log_densities(scored_values, covariates)
        if self.options.zero_inflated:
            log_densities = self._inflate_zeros(log_densities, values.T == 0)[0]
            is_scored = ~np.isnan(values.T)
        if not is_scored.all():
            log_densities = np.where(is_scored, log_densities, 0.0)
        log_densities = log_densities.sum(axis=1) if self.size > 1 else log_densities[:, 0]
        return [log_densities.T.reshape(-1, *self.variable.parent_shape)]

    def statistics(self, values: np.ndarray, posterior: np.ndarray) -> Statistics:
        """Sum the features where they are sufficient, and otherwise collect the weighted frames themselves."""
        values, covariates = self.split_covariates(values)
        scored_values = self._select_scored_values(values)[1]
        weights, is_missing = np.ascontiguousarray(posterior.T)[:, None], np.isnan(values.T)
        if self.size > 1 or np.count_nonzero(is_missing):
            weights = weights * ~is_missing
        statistics: Statistics = {}
        if self.options.zero_inflated:
            log_densities = self._compute_log_densities(scored_values, covariates) if self.is_integer else np.zeros(())
            inflated_weights = weights * self._inflate_zeros(log_densities, values.T == 0)[1]
            weights = weights - inflated_weights
            statistics["zeros"] = inflated_weights.sum(axis=-1)
        statistics["count"] = weights.sum(axis=-1)
        if self.has_sufficient_statistics and not self.variable.covariates:
            statistics["features"] = np.einsum("fdt,jdt->fjd", np.array(self.compute_features(scored_values)), weights)
        else:
            statistics["frames"] = [(scored_values, covariates.T, weights)]
        return statistics

    def prepare(self, values: np.ndarray) -> None:
        self._predictor = LinearPredictor(self, self._intercept_name, self.split_covariates(values)[1])

    def initialise(self, values: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> None:
        values, state_count = self.split_covariates(values)[0], self.variable.joint_state_count
        is_scored, scored_values = self._select_scored_values(values)
        is_member = states == np.arange(state_count)[:, None]
        is_unlabelled = ~is_member.any(axis=1)
        if is_unlabelled.any():
            groups = assign_random_groups(self.embed_values(scored_values.T), state_count, rng)
            is_member[is_unlabelled] = groups == np.flatnonzero(is_unlabelled)[:, None]
        # Half of the starts give each state a share of all frames, which suits states that overlap.
        overlap = rng.uniform(0, 1 / state_count) if is_unlabelled.any() and rng.random() < 0.5 else 1e-9
        weights = np.concatenate([is_member + overlap, np.ones((1, len(states)))])[:, None] * (is_scored + 1e-20)
        estimates = self._pack_estimates(self.estimate_starting_parameters(scored_values, weights))
        zero_share = np.clip((values == 0).mean(axis=0) / (2 if self.is_integer else 1), 0.01, 0.9)
        starts = self._convert_to_parameters(estimates[:-1], self.variable.parent_shape)
        pooled = self._convert_to_parameters(estimates[-1], ()) | {"zero_probs": zero_share}
        for name in self.missing_parameters:
            self.default_values[name] = pooled[name]
            self.update(name, pooled[name] if name in (*self.options.tied, "zero_probs") else starts[name])

    def maximise(self, statistics: Statistics) -> None:
        shape = self.parameters[self._intercept_name].shape
        count = statistics["count"].reshape(shape)
        if self.options.zero_inflated:
            self._update_zero_probs(statistics["zeros"].reshape(shape), count)
        if "frames" in statistics:
            values, covariates, weights = (
                np.concatenate(parts, axis=-1) for parts in zip(*statistics["frames"], strict=True)
            )
            vectors = self._fit_vectors(self.compute_features(values), covariates.T, weights)
        else:
            # The log kernel is linear in the features, so their means stand for all of a state's frames.
            typical_features = np.array(self.compute_features(np.full((1, 1), self.typical_value)))
            mean_features = divide_or_default(statistics["features"], statistics["count"], typical_features)
            is_constrained = set(self.options.fixed + self.options.tied) - {"zero_probs"}
            if self.has_exact_estimate and not is_constrained:
                vectors = self._pack_estimates(self.estimate_parameters(list(mean_features)))
            else:
                features = mean_features.reshape(len(mean_features), self.fit_count, -1, self.size, 1)
                vectors = self._fit_vectors(list(features), np.zeros((1, 0)), statistics["count"][..., None])
        for name, estimate in self._convert_to_parameters(vectors, self.variable.parent_shape).items():
            self.update_visited(name, estimate, count[..., None] if name == "coefficients" else count)
        if not self.is_integer:
            low, high = self.get_dispersion_limits()[..., 0]
            widths = self.parameters[next(iter(self.dispersion_limits))]
            self.detect_collapse(((widths < 1.01 * low) | (widths > 0.99 * high)) & (count > MIN_COUNT), count)

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.draw_values(states, np.zeros((len(states), self.variable.covariate_count)), rng)

    def draw_values(self, states: np.ndarray, covariates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        predictor = self._intercept_link.compute_predictor(self._get_by_state(self._intercept_name)[states, :, 0])
        if self.variable.covariates:
            slopes = self._get_by_state("coefficients")[states]
            predictor = self._limit_predictor(predictor + (slopes @ covariates[..., None])[..., 0])
        dispersions = [self._get_by_state(name)[states, :, 0] for name in self.dispersion_limits]
        values = self.draw_family_values(predictor, dispersions, rng).astype(float)
        if not self.is_integer and self.allows_zero_inflation:
            # Rounding can give a limit of the support, which is not valid evidence.
            values = np.clip(values, np.finfo(float).tiny, np.nextafter(self.support[1], 0))
        if self.options.zero_inflated:
            values[rng.random(values.shape) < self._get_by_state("zero_probs")[states, :, 0]] = 0
        return values

    def compute_means(self, covariates: np.ndarray) -> np.ndarray:
        means = self.compute_family_mean(*self._compute_predictor(covariates))
        if self.options.zero_inflated:
            means = means * (1 - self._get_by_state("zero_probs"))
        return np.moveaxis(np.broadcast_to(means, (*means.shape[:2], len(covariates))), -1, 0)

    def compute_cdf(self, values: np.ndarray, *, strict: bool = False) -> np.ndarray:
        values, covariates = self.split_covariates(values)
        values = limits = values.T
        if self.is_integer:
            limits = np.ceil(values) - 1 if strict else np.floor(values)
        if not self.is_circular:
            limits = np.clip(limits, *self.support)
        with np.errstate(divide="ignore"):
            cdf = self.compute_family_cdf(limits, *self._compute_predictor(covariates))
        if self.allows_zero_inflation:
            includes_zero = values > 0 if strict else values >= 0
            zero_probs = self._get_by_state("zero_probs") if self.options.zero_inflated else 0
            cdf = includes_zero * (zero_probs + (1 - zero_probs) * cdf)
        return np.moveaxis(cdf, -1, 0)

    def _get_by_state(self, name: str) -> np.ndarray:
        """Return parameter `name` shaped (joint states, size, 1), or (joint states, size, covariates)."""
        return self.parameters[name].reshape(self.variable.joint_state_count, self.size, -1)

    def _select_scored_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which `values` the family's density scores, and them with the others replaced; both (size, frames)."""
        values = values.T.astype(float, order="C")
        is_scored = ~np.isnan(values)
        if self.options.zero_inflated and not self.is_integer:
            is_scored &= values != 0
        values[~is_scored] = self.typical_value
        return is_scored, values

    def _get_design_weights(self) -> np.ndarray:
        """Return the centred design's weights, shaped (joint states, size, 1 + covariates)."""
        intercepts = self._intercept_link.compute_predictor(self._get_by_state(self._intercept_name))
        if not self.variable.covariates:
            return intercepts
        return self._predictor.combine_weights(intercepts[..., 0], self._get_by_state("coefficients"))

    def _compute_predictor(self, covariates: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """Compute the predictor and the dispersions, which broadcast to (joint states, size, frames)."""
        predictor = self._get_design_weights()
        if self.variable.covariates:
            predictor = self._limit_predictor(predictor @ self._predictor.build_design(covariates).T)
        return predictor, [self._get_by_state(name) for name in self.dispersion_limits]

    def _limit_predictor(self, predictor: np.ndarray) -> np.ndarray:
        """Keep the location finite and inside its range, however extreme a covariate is."""
        limit = {POSITIVE: 300.0, OPEN_UNIT_INTERVAL: 35.0}.get(self.link.constraint)
        return predictor if limit is None else np.clip(predictor, -limit, limit)

    def _compute_log_densities(self, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """Compute the family's log densities of `values` (size, frames), shaped (joint states, size, frames)."""
        log_densities = self.compute_log_kernel(self.compute_features(values), *self._compute_predictor(covariates))
        log_densities += self.compute_log_base(values)
        return log_densities

    def _inflate_zeros(self, log_densities: np.ndarray, is_zero: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inflated `log_densities`, and the probability that each value is an inflated zero."""
        zero_probs = self._get_by_state("zero_probs")
        with np.errstate(divide="ignore"):
            log_zero_probs = np.log(zero_probs)
        log_densities = log_densities + np.log1p(-zero_probs)
        if not self.is_integer:
            return np.where(is_zero, log_zero_probs, log_densities), is_zero
        log_zero_masses = np.logaddexp(log_zero_probs, log_densities)
        return np.where(is_zero, log_zero_masses, log_densities), is_zero * np.exp(log_zero_probs - log_zero_masses)

    def _update_zero_probs(self, zeros: np.ndarray, count: np.ndarray) -> None:
        zeros, count = (self.pool_tied_statistics("zero_probs", sums) for sums in (zeros, zeros + count))
        zero_probs = divide_or_default(zeros, count, self.get_unvisited_values("zero_probs"))
        is_allowed = self.parameters["zero_probs"] > 0
        self.update("zero_probs", np.clip(zero_probs, MIN_PROBABILITY, 1 - MIN_PROBABILITY) * is_allowed)

    # A "vector" holds one state's and dimension's design weights, followed by its log dispersions.

    def _pack_estimates(self, estimates: Arrays) -> np.ndarray:
        """Convert `estimates` of the predictor and the dispersions to vectors with coefficients of 0."""
        predictor, *dispersions = estimates
        vectors = np.zeros((*predictor.shape, 1 + self.variable.covariate_count + len(dispersions)))
        vectors[..., 0] = predictor
        if dispersions:
            limited = np.clip(np.stack(dispersions, axis=-1), *self.get_dispersion_limits())
            vectors[..., -len(dispersions) :] = np.log(limited)
        return vectors

    def _convert_to_parameters(self, vectors: np.ndarray, parent_shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        vectors, term_count = vectors.reshape(*parent_shape, self.size, -1), 1 + self.variable.covariate_count
        parameters, intercepts = {}, vectors[..., 0]
        if self.variable.covariates:
            intercepts, parameters["coefficients"] = self._predictor.split_weights(vectors[..., :term_count])
        parameters[self._intercept_name] = self._intercept_link.compute_location(intercepts)
        for index, name in enumerate(self.dispersion_limits, term_count):
            parameters[name] = np.exp(vectors[..., index])
        return parameters

    def _fit_vectors(self, features: Arrays, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Improve the current vectors by Fisher scoring, for frames with `weights` (joint states, size, frames)."""
        design = self._predictor.build_design(covariates)
        term_count, names = design.shape[1], list(self.dispersion_limits)
        weights = weights.reshape(self.fit_count, -1, *weights.shape[1:])
        start = np.concatenate([self._get_design_weights(), *(np.log(self._get_by_state(n)) for n in names)], axis=-1)
        start = start.reshape(*weights.shape[:-1], -1)
        is_free = np.append(self._predictor.is_free, [name not in self.options.fixed for name in names]).astype(bool)
        is_tied = np.append(self._predictor.is_tied, [name in self.options.tied for name in names]).astype(bool)
        has_tied, design_ranges = bool(is_tied.any()), abs(design).max(axis=0)
        log_limits = np.log(self.get_dispersion_limits())

        def unpack_vectors(vectors: np.ndarray) -> tuple[np.ndarray, Arrays]:
            predictor = vectors[..., :1] if term_count == 1 else vectors[..., :term_count] @ design.T
            dispersions = [np.exp(vectors[..., index, None]) for index in range(term_count, vectors.shape[-1])]
            return self._limit_predictor(predictor), dispersions

        def compute_objective(vectors: np.ndarray) -> np.ndarray:
            return np.einsum("...t,...t->...", weights, self.compute_log_kernel(features, *unpack_vectors(vectors)))

        def compute_step(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # The information between the predictor and the dispersions is 0 or small, and is left out.
            (score, fisher), *dispersion_derivatives = self.compute_derivatives(features, *unpack_vectors(vectors))
            gradient, information = np.zeros(vectors.shape), np.zeros((*vectors.shape, vectors.shape[-1]))
            gradient[..., :term_count] = (weights * score) @ design
            information[..., :term_count, :term_count] = ((weights * fisher)[..., None, :] * design.T) @ design
            for index, (score, fisher) in enumerate(dispersion_derivatives, term_count):
                gradient[..., index] = (weights * score).sum(axis=-1)
                information[..., index, index] = (weights * fisher).sum(axis=-1)
            step = solve_newton_step(information, gradient, is_free, is_tied)
            max_step = self.link.max_step * term_count
            step[..., :term_count] = limit_step(step[..., :term_count], design_ranges, max_step, has_tied=has_tied)
            # A dispersion that starts beyond a limit may stay there: moving it could lower the objective.
            lowest, highest = (limit - vectors[..., term_count:] for limit in log_limits)
            lowest, highest = (
                np.clip(lowest, -_MAX_LOG_DISPERSION_STEP, 0),
                np.clip(highest, 0, _MAX_LOG_DISPERSION_STEP),
            )
            step[..., term_count:] = np.clip(step[..., term_count:], lowest, highest)
            return step, gradient

        return maximise_by_newton(start, compute_objective, compute_step, has_tied=has_tied)
