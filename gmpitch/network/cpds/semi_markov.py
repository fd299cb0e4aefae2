"""`semi_markov`: a chain that stays in each state for an explicitly distributed number of frames.

Inference sees an auxiliary counter of the frames since the segment began. A segment ends with the hazard of its length,
and the next segment is in another state, so the states determine the counter and each path is counted once. The last
segment of a sequence may be unfinished.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, RecipeError
from gmpitch.network import durations
from gmpitch.network.constraints import POSITIVE, SIMPLEX
from gmpitch.network.cpd import CPDS, CPDOptions, DiscreteCPD, Statistics, validate_parameter_size
from gmpitch.network.sparse import SparseTable, join_entries, list_initial_entries
from gmpitch.network.variable import MAX_STATES, Variable, VariableRef

_DURATION_PARAMETERS = {"poisson": ("rates",), "negative_binomial": ("means", "sizes"), "table": ("duration_probs",)}
_DURATION_FAMILIES = {
    "poisson": durations.compute_poisson_weights,
    "negative_binomial": durations.compute_negative_binomial_weights,
}
_MIN_LOG_HAZARD = -690.0  # A smaller hazard would round to a probability of 0.


class SemiMarkovOptions(CPDOptions):
    """The options of a `semi_markov` CPD.

    Attributes:
        durations: The distribution of a segment's length. The parametric ones describe the length minus 1.
        max_duration: The longest segment, in frames. The distribution is truncated there and normalised.
        smoothing: A pseudo-count for every probability that is not declared 0.
    """

    durations: Literal["poisson", "negative_binomial", "table"]
    max_duration: int = Field(ge=1, le=MAX_STATES)
    smoothing: float = Field(0.0, ge=0)


@CPDS.register("semi_markov")
class SemiMarkov(DiscreteCPD):
    """`probs` chooses the next segment's state, and `initial` the first one's.

    The lengths have `rates`, or `means` and `sizes`, or `duration_probs`. In these, the axis of the variable's own
    previous value is the segment's state.
    """

    Options = SemiMarkovOptions
    parameter_names = ("probs", "initial", "rates", "means", "sizes", "duration_probs")
    constraints: Mapping[str, Any] = {
        **dict.fromkeys(("probs", "initial", "duration_probs"), SIMPLEX),
        **dict.fromkeys(("rates", "means", "sizes"), POSITIVE),
    }

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        if isinstance(section.get("initial"), str):
            raise RecipeError(("initial",), f"found {section['initial']!r}; expected a probability for each state")
        super().__init__(variable.with_own_previous_parent(), section)
        if self.state_count == 2 and "probs" not in self.parameters:
            self.set_parameter("probs", ~self._is_staying)

    def validate(self) -> None:
        super().validate()
        variable = self.variable
        if self.state_count < 2 or variable.max_lag > 1:
            raise Error("a semi_markov CPD needs at least 2 states, and parents with a lag of at most 1")
        if "probs" in self.options.tied:
            raise RecipeError(("tied",), "`probs` cannot be tied: each state's row leaves out that state")
        validate_parameter_size("the hazards", (*variable.parent_shape, 2 * self.options.max_duration))
        validate_parameter_size("probs", shape := (*variable.parent_shape, self.state_count))
        self._own_axis = variable.parents.index(VariableRef(variable.name, 1))
        indices = np.indices(shape, sparse=True)
        self._is_staying = np.broadcast_to(indices[self._own_axis] == indices[-1], shape)
        self._duration_names = _DURATION_PARAMETERS[self.options.durations]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        parent_shape = self.variable.parent_shape
        lengths = (self.options.max_duration,) if self.options.durations == "table" else ()
        return {
            "probs": (*parent_shape, self.state_count),
            "initial": (*self.variable.initial_shape, self.state_count),
            **dict.fromkeys(self._duration_names, parent_shape + lengths),
        }

    def count_parent_axes(self, name: str) -> int:
        return len(self.variable.initial_shape if name == "initial" else self.variable.parents)

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        values = super().validate_parameter(name, values)
        if name == "probs":
            staying = values[self._is_staying]
            if ((staying > 0) & (staying < 1)).any():
                raise Error(
                    f"found {staying[(staying > 0) & (staying < 1)][0]:g} on the diagonal; expected 0, because "
                    "`durations` decides how long a state lasts, or 1 for a state that is never left"
                )
        return values

    def update_probabilities(self, name: str, counts: np.ndarray) -> None:
        super().update_probabilities(name, counts * (self.parameters[name] > 0))

    @property
    def has_initial(self) -> bool:
        return True

    @property
    def has_declared_zeros(self) -> bool:
        return True

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def auxiliary_state_counts(self) -> dict[str, int]:
        return {f"{self.variable.name}(elapsed)": self.options.max_duration}

    def get_table(self) -> np.ndarray:
        raise Error(
            f"{self.variable.name!r} is semi_markov, so it has no transition table; it cannot be sampled or forecast "
            "while it depends on a continuous value that is drawn too"
        )

    def get_initial_table(self) -> np.ndarray:
        return self.parameters["initial"]

    def list_sparse_tables(self) -> list[SparseTable]:
        """Return the tables of the counter given its previous value, and of the state given the counter."""
        variable, (counter,) = self.variable, self.auxiliary_state_counts
        # `get_entry_probs` holds the hazards, their complements, `probs` and `initial`.
        grid = np.indices((*variable.parent_shape, self.options.max_duration)).reshape(len(variable.parents) + 1, -1)
        hazard_count, elapsed = grid.shape[1], grid[-1]
        hazard_indices, can_continue = 1 + np.arange(hazard_count), elapsed + 1 < self.options.max_duration
        counting = (
            np.hstack([np.vstack([grid, 0 * elapsed]), np.vstack([grid, elapsed + 1])[:, can_continue]]),
            np.concatenate([hazard_indices, hazard_count + hazard_indices[can_continue]]),
        )
        first_prob_index = 1 + 2 * hazard_count
        initial_states, initial_indices = list_initial_entries(variable, first_prob_index + self._is_staying.size)
        initial_parents = initial_states[:-1, initial_states[-1] == 0]
        counter_start = np.pad(initial_parents, ((0, 2), (0, 0))), np.zeros(initial_parents.shape[1], np.int64)

        jumps = np.insert(np.indices(self._is_staying.shape).reshape(len(grid), -1), -1, 0, axis=0)
        stays = np.vstack([grid, grid[self._own_axis]])[:, elapsed > 0]
        moving = (
            np.hstack([jumps, stays]),
            np.concatenate([first_prob_index + np.arange(jumps.shape[1]), np.zeros(stays.shape[1], np.int64)]),
        )
        state_start = np.insert(initial_states, -1, 0, axis=0), initial_indices
        return [
            join_entries((*variable.parents, VariableRef(counter, 1), VariableRef(counter)), counting, counter_start),
            join_entries((*variable.parents, VariableRef(counter), VariableRef(variable.name)), moving, state_start),
        ]

    def get_entry_probs(self) -> np.ndarray:
        log_hazards = np.stack(durations.compute_log_hazards(self._compute_log_weights()))
        hazards = np.exp(np.maximum(log_hazards, _MIN_LOG_HAZARD)) * (log_hazards > -np.inf)
        # A state that is never left starts a new segment in every frame, so its counter stays at 0.
        hazards[:, self._find_absorbing_rows()] = np.array([1.0, 0.0])[:, None, None]
        return np.concatenate([hazards.ravel(), self.parameters["probs"].ravel(), self.parameters["initial"].ravel()])

    def convert_entry_counts(self, counts: np.ndarray) -> Statistics:
        hazard_count = 2 * self.variable.joint_state_count * self.options.max_duration
        hazards, probs, initial = np.split(counts, [hazard_count, hazard_count + self._is_staying.size])
        endings, continuations = hazards.reshape(2, *self.variable.parent_shape, -1)
        return {
            "endings": endings,
            "continuations": continuations,
            "probs": probs.reshape(self._is_staying.shape),
            "initial": initial.reshape(self.parameters["initial"].shape),
        }

    def initialise(self, rng: np.random.Generator) -> None:
        parent_shape, max_duration = self.variable.parent_shape, self.options.max_duration
        typical_mean = np.exp(rng.uniform(0, np.log(max(max_duration / 2, 1))))
        means = typical_mean * rng.uniform(0.7, 1.4, parent_shape)
        starts = {
            "probs": (rng.gamma(2.0, size=self._is_staying.shape) + 0.01) * ~self._is_staying,
            "initial": np.ones((*self.variable.initial_shape, self.state_count)),
            "rates": means,
            "means": means,
            "sizes": np.ones(parent_shape),
            "duration_probs": (means / (1 + means))[..., None] ** np.arange(max_duration) + 1e-6,
        }
        for name in self.missing_parameters:
            values = self.pool_tied_statistics(name, starts[name]) / self.count_tied_copies(name)
            is_distribution = self.get_constraint(name) is SIMPLEX
            self.update(name, values / values.sum(axis=-1, keepdims=True) if is_distribution else values)
            if name in ("probs", "initial"):
                self.default_values[name] = (starts[name] > 0) / (starts[name] > 0).sum(axis=-1, keepdims=True)

    def maximise(self, statistics: Statistics) -> None:
        is_timed = ~self._find_absorbing_rows()[..., None]
        endings, continuations = statistics["endings"] * is_timed, statistics["continuations"] * is_timed
        for name in self.trainable_parameters:
            if name in ("probs", "initial"):
                counts = self.pool_tied_statistics(name, statistics[name]) + self.options.smoothing
                self.update_probabilities(name, counts)
        if self.options.durations == "table":
            self._maximise_duration_table(endings, continuations)
        elif set(self._duration_names) & set(self.trainable_parameters):
            self._maximise_duration_family(endings, continuations)

    def compute_log_prior(self) -> float:
        log_prior = 0.0
        for name in self.trainable_parameters:
            if self.options.smoothing and self.get_constraint(name) is SIMPLEX:
                probs = self.parameters[name]
                log_prior += self.options.smoothing * np.log(probs[probs > 0]).sum() / self.count_tied_copies(name)
        return log_prior

    def describe_options(self) -> list[str]:
        lengths = f"{self.options.durations} durations of up to {self.options.max_duration:,} frames"
        return [*super().describe_options(), lengths]

    def _find_absorbing_rows(self) -> np.ndarray:
        """Return whether the state is never left, for each combination of the parents' states."""
        return (self.parameters["probs"] * self._is_staying).any(axis=-1)

    def _stack_log_parameters(self) -> np.ndarray:
        return np.log(np.stack([self.parameters[name] for name in self._duration_names], axis=-1))

    def _compute_log_weights(self) -> np.ndarray:
        """Return the unnormalised log probability of each length, shaped (*parents, max_duration)."""
        if self.options.durations == "table":
            with np.errstate(divide="ignore"):
                return np.log(self.parameters["duration_probs"])
        return _DURATION_FAMILIES[self.options.durations](self._stack_log_parameters(), self.options.max_duration)

    def _maximise_duration_table(self, endings: np.ndarray, continuations: np.ndarray) -> None:
        name = "duration_probs"
        current = self.pool_tied_statistics(name, self.parameters[name]) / self.count_tied_copies(name)
        pseudocounts = self.options.smoothing * (current > 0)
        longer_pseudocounts = pseudocounts[..., ::-1].cumsum(axis=-1)[..., ::-1] - pseudocounts
        endings = self.pool_tied_statistics(name, endings) + pseudocounts
        continuations = self.pool_tied_statistics(name, continuations) + longer_pseudocounts
        self.update_probabilities(name, durations.estimate_duration_table(endings, continuations, current))

    def _maximise_duration_family(self, endings: np.ndarray, continuations: np.ndarray) -> None:
        names, row_count = self._duration_names, self.variable.joint_state_count
        log_parameters = durations.fit_duration_family(
            _DURATION_FAMILIES[self.options.durations],
            self._stack_log_parameters().reshape(row_count, -1),
            (endings.reshape(row_count, -1), continuations.reshape(row_count, -1)),
            np.array([name not in self.options.fixed for name in names]),
            np.array([name in self.options.tied for name in names]),
        )
        for name, log_values in zip(names, log_parameters.T, strict=True):
            self.update(name, np.exp(log_values).reshape(self.variable.parent_shape))
