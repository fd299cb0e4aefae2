"""A `table` with continuous parents: a multinomial logit for each combination of the discrete parents' states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gmpitch.errors import Error, RecipeError, prefix_recipe_key
from gmpitch.network import stationary
from gmpitch.network.constraints import SIMPLEX, Constraint, MaskedConstraint, validate_probabilities
from gmpitch.network.cpd import DiscreteCPD, Statistics, validate_parameter_size
from gmpitch.network.newton import limit_step, maximise_by_newton, solve_newton_step
from gmpitch.network.random_tables import draw_table_weights
from gmpitch.network.regression import LinearPredictor
from gmpitch.network.variable import Variable, VariableRef

_MAX_LOGIT_STEP = 6.0
_CHUNK_VALUES = 2**18

# Each frame's design row (frames, terms), and its expected counts (fits, joint states, states, frames).
_Frames = tuple[np.ndarray, np.ndarray]


class LogitTable(DiscreteCPD):
    """The logit of each state is `intercepts + coefficients @ covariates`.

    `intercepts` is shaped (*parents, states) and `coefficients` (*parents, states, covariates). Both are 0 for each
    row's reference state: the variable's own previous state if that is a parent, and otherwise the first.

    The recipe may give `probs`, whose zeros are declared and whose other values start the intercepts. `initial` serves
    the frames that lack a lagged parent, and has no covariates unless it is `stationary`.
    """

    parameter_names = ("intercepts", "coefficients", "initial")
    accepts_covariates = True
    supports_batching = True

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        self.is_stationary = stationary.is_stationary(section.get("initial"))
        own_keys = ("probs", "initial") if self.is_stationary else ("probs",)
        self._declared_probs = section.get("probs")
        super().__init__(variable, {key: value for key, value in section.items() if key not in own_keys})
        if self._declared_probs is not None and "intercepts" not in section:
            self.set_parameter("intercepts", np.log(np.where(self._is_allowed, self._declared_probs, 1)))

    def validate(self) -> None:
        super().validate()
        shape = (*self.variable.parent_shape, self.state_count)
        validate_parameter_size("coefficients", (*shape, self.variable.covariate_count))
        self._predictor = LinearPredictor(self, "intercepts", np.zeros((0, self.variable.covariate_count)))
        self._is_allowed = np.ones(self.state_count, bool)
        if self._declared_probs is not None:
            with prefix_recipe_key("probs"):
                self._declared_probs = validate_probabilities(
                    self.convert_to_shape("probs", self._declared_probs, shape)
                )
            if not self._declared_probs.all():
                self._is_allowed = self._declared_probs > 0
        is_tied = self._predictor.is_tied.any()
        if is_tied and not self._is_allowed.all():
            raise RecipeError(("tied",), "a table with continuous parents cannot have both `tied` and zeros in `probs`")
        preference = self._is_allowed.astype(int)
        previous = VariableRef(self.variable.name, 1)
        if previous in self.variable.parents and not is_tied:
            indices = np.indices(shape, sparse=True)
            preference = preference * (1 + (indices[self.variable.parents.index(previous)] == indices[-1]))
        self._is_reference = preference.argmax(axis=-1, keepdims=True) == np.arange(self.state_count)
        self._is_free = self._is_allowed & ~self._is_reference
        if self.is_stationary:
            axis = stationary.find_previous_state_axis(self.variable)
            stationary.validate_unique_stationary(np.moveaxis(np.broadcast_to(self._is_allowed, shape), axis, -2))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shape = (*self.variable.parent_shape, self.state_count)
        shapes = {"intercepts": shape, "coefficients": (*shape, self.variable.covariate_count)}
        if self.has_initial and not self.is_stationary:
            shapes["initial"] = (*self.variable.initial_shape, self.state_count)
        return shapes

    def count_parent_axes(self, name: str) -> int:
        return len(self.variable.initial_shape if name == "initial" else self.variable.parents)

    def get_constraint(self, name: str) -> Constraint:
        if name == "initial":
            return SIMPLEX
        return MaskedConstraint(self._is_free if name == "intercepts" else self._is_free[..., None])

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        if name == "initial":
            return super().validate_parameter(name, values)
        if name == "intercepts":
            return self._subtract_reference(values[..., None])[..., 0]
        return self._subtract_reference(values)

    @property
    def has_initial(self) -> bool:
        return self.variable.max_lag > 0

    @property
    def has_declared_zeros(self) -> bool:
        return not self._is_allowed.all()

    def get_table(self) -> np.ndarray:
        parent = self.variable.covariates[0].name
        raise Error(f"{self.variable.name!r} has no constant table: its probabilities depend on {parent!r}")

    def get_initial_table(self) -> np.ndarray:
        return self.get_table() if self.is_stationary else self.parameters["initial"]

    def describe_options(self) -> list[str]:
        return [*super().describe_options(), "logit", *(["stationary start"] if self.is_stationary else [])]

    def compute_log_tables(self, rows: np.ndarray) -> np.ndarray:
        shape, is_initial = (*self.variable.parent_shape, self.state_count), rows[:, -1] > 0
        log_probs = self._compute_log_probs(self._get_weights(), self._predictor.build_design(rows[:, :-1]))
        tables = np.moveaxis(log_probs, -1, 0).reshape(-1, *shape)
        tables[np.isnan(rows).any(axis=1) & ~is_initial] = np.nan
        if is_initial.any():
            if self.is_stationary:
                axis = 1 + stationary.find_previous_state_axis(self.variable)
                initial = stationary.compute_stationary_distribution(np.moveaxis(np.exp(tables[is_initial]), axis, -2))
            else:
                initial = self.parameters["initial"][None]
            with np.errstate(divide="ignore"):
                tables[is_initial] = np.expand_dims(np.log(initial), self._get_lagged_axes())
        return tables

    def prepare(self, rows: np.ndarray) -> None:
        self._predictor = LinearPredictor(self, "intercepts", rows[rows[:, -1] == 0, :-1])

    def initialise(self, rng: np.random.Generator) -> None:
        for name in self.missing_parameters:
            self.default_values[name] = np.array(1 / self.state_count if name == "initial" else 0.0)
            if name == "coefficients":
                self.update(name, np.zeros(()))
                continue
            shape = self.parameter_shapes[name] or ()
            weights = draw_table_weights(self.variable, shape, rng, is_transition=name == "intercepts")
            weights = self.pool_tied_statistics(name, weights)
            probs = weights / weights.sum(axis=-1, keepdims=True)
            self.update(name, probs if name == "initial" else self.validate_parameter(name, np.log(probs)))

    def statistics(self, rows: np.ndarray, posterior: np.ndarray) -> Statistics:
        """Collect the frames themselves, since a logit has no sufficient statistics of a fixed size."""
        is_initial = rows[:, -1] > 0
        posterior = posterior.reshape(len(rows), *self.variable.parent_shape, self.state_count)
        start_counts = posterior[is_initial].sum(axis=self._get_lagged_axes())
        statistics: Statistics = {"frames": [(rows[~is_initial, :-1], posterior[~is_initial])]}
        if self.is_stationary:
            return statistics | {"starts": [(rows[is_initial, :-1], start_counts)]}
        return statistics | {"initial": start_counts.sum(axis=0)}

    def maximise(self, statistics: Statistics) -> None:
        if "initial" in self.parameters:
            self.update_probabilities("initial", self.pool_tied_statistics("initial", statistics["initial"]))
        covariates, counts = map(np.concatenate, zip(*statistics["frames"], strict=True))
        weights, shape = self._get_weights(), self.parameters["intercepts"].shape
        design = self._predictor.build_design(covariates)
        state_counts = counts.sum(axis=0).sum(axis=-1, keepdims=True)
        counts = np.ascontiguousarray(np.moveaxis(counts, 0, -1)).reshape(*weights.shape[:-1], len(design))
        chunk_length = max(16, _CHUNK_VALUES // weights.size)
        chunks = [
            (design[start : start + chunk_length], counts[..., start : start + chunk_length])
            for start in range(0, len(design), chunk_length)
        ]
        starts = None
        if self.is_stationary:
            start_covariates, start_counts = map(np.concatenate, zip(*statistics["starts"], strict=True))
            starts = self._predictor.build_design(start_covariates), start_counts
            state_counts = state_counts + 1  # Every row affects the stationary distribution.
        weights = self._fit_weights(weights, chunks, starts)
        intercepts, coefficients = self._predictor.split_weights(weights.reshape(*shape, -1))
        self.update_visited("intercepts", intercepts, state_counts)
        self.update_visited("coefficients", coefficients, state_counts[..., None])

    def _fit_weights(self, weights: np.ndarray, chunks: list[_Frames], starts: _Frames | None) -> np.ndarray:
        """Maximise the expected log-likelihood of `chunks`, and of a stationary chain's `starts`, over `weights`."""
        fit_count, joint_state_count, state_count, term_count = weights.shape
        vector_shape = (fit_count, joint_state_count, state_count * term_count)
        is_free = (
            np.broadcast_to(self._is_free, self.parameters["intercepts"].shape)[..., None] & self._predictor.is_free
        )
        is_tied = np.tile(self._predictor.is_tied, state_count)
        has_tied = bool(is_tied.any()) or self.is_stationary
        designs = [design for design, _ in chunks] + [np.ones((1, term_count))]
        design_ranges = np.tile(np.max([abs(design).max(axis=0) for design in designs], axis=0), state_count)

        def compute_objective(vectors: np.ndarray) -> np.ndarray:
            candidate, objective = vectors.reshape(weights.shape), np.zeros(vector_shape[:2])
            for design, counts in chunks:
                log_probs = np.maximum(self._compute_log_probs(candidate, design), -1e300)
                objective += np.einsum("bjst,bjst->bj", counts, log_probs)
            if starts is not None:
                objective[:, 0] += self._evaluate_starts(candidate, *starts)[0]
            return objective

        def compute_step(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            candidate = vectors.reshape(weights.shape)
            gradient, information = np.zeros(vector_shape), np.zeros((*vector_shape, vector_shape[-1]))
            start_chunks = [] if starts is None else [(starts[0], self._evaluate_starts(candidate, *starts)[1])]
            for design, counts in chunks + start_chunks:
                probs = np.exp(self._compute_log_probs(candidate, design))
                _add_derivatives(probs, design, counts, gradient, information)
            step = solve_newton_step(information, gradient, is_free.reshape(vector_shape), is_tied)
            return limit_step(step, design_ranges, _MAX_LOGIT_STEP * term_count, has_tied=has_tied), gradient

        vectors = maximise_by_newton(weights.reshape(vector_shape), compute_objective, compute_step, has_tied=has_tied)
        return vectors.reshape(weights.shape)

    def _evaluate_starts(self, weights: np.ndarray, design: np.ndarray, start_counts: np.ndarray) -> _Frames:
        """Return the stationary starts' log-likelihood (fits,), and transition counts with the same gradient."""
        axis = 1 + stationary.find_previous_state_axis(self.variable)
        probs = np.exp(self._compute_log_probs(weights, design))
        tables = np.moveaxis(probs, -1, 0).reshape(-1, *self.parameters["intercepts"].shape)
        transitions = np.moveaxis(tables, axis, -2)
        log_likelihoods, gradient = stationary.compute_start_gradient(transitions, start_counts)
        counts = np.moveaxis(transitions * (gradient - gradient.min(axis=-1, keepdims=True)), -2, axis)
        log_likelihoods = log_likelihoods.reshape(len(design), self.fit_count, -1).sum(axis=(0, 2))
        return log_likelihoods, np.moveaxis(counts, 0, -1).reshape(probs.shape)

    def _get_weights(self) -> np.ndarray:
        """Return the centred design's weights, shaped (fits, joint states, states, 1 + covariates)."""
        weights = self._predictor.combine_weights(self.parameters["intercepts"], self.parameters["coefficients"])
        return weights.reshape(self.fit_count, -1, *weights.shape[-2:])

    def _compute_log_probs(self, weights: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Compute each frame's log probabilities, shaped (fits, joint states, states, frames)."""
        logits = (weights.reshape(-1, design.shape[1]) @ design.T).reshape(*weights.shape[:-1], len(design))
        if self._is_allowed.ndim > 1:
            logits[:, ~self._is_allowed.reshape(-1, self.state_count)] = -np.inf
        logits -= logits.max(axis=2, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=2, keepdims=True))
        return logits

    def _get_lagged_axes(self) -> tuple[int, ...]:
        """Return the axes of the lagged parents in an array shaped (frames, *parents, states)."""
        return tuple(axis for axis, parent in enumerate(self.variable.parents, 1) if parent.lag)

    def _subtract_reference(self, weights: np.ndarray) -> np.ndarray:
        """Shift `weights` (*parents, states, terms), which changes no probability, to be 0 in the reference state."""
        reference = (weights * self._is_reference[..., None]).sum(axis=-2, keepdims=True)
        return np.where(self._is_free[..., None], weights - reference, 0.0)


def _add_derivatives(
    probs: np.ndarray, design: np.ndarray, counts: np.ndarray, gradient: np.ndarray, information: np.ndarray
) -> None:
    """Add a chunk's terms to the `gradient` and `information` of a multinomial logit's weights.

    `probs` and `counts` are shaped (fits, joint states, states, frames), and `design` (frames, terms).
    """
    totals = counts.sum(axis=2, keepdims=True)
    gradient += ((counts - totals * probs) @ design).reshape(gradient.shape)
    products = probs[..., None, :] * design.T
    weighted = products * totals[..., None, :]
    information -= weighted.reshape(*gradient.shape, -1) @ products.reshape(*gradient.shape, -1).mT
    blocks = information.reshape(*products.shape[:-1], *products.shape[2:-1])
    # The factor keeps the matrix positive definite where a probability rounds to 1.
    np.einsum("bjspsq->bjspq", blocks)[...] += (weighted @ design) * (1 + 1e-9)
