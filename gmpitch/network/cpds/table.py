"""`table`: a probability for each state, given each combination of the parents' states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import RecipeError, prefix_recipe_key
from gmpitch.network import stationary
from gmpitch.network.constraints import SIMPLEX
from gmpitch.network.cpd import CPD, CPDS, CPDOptions, DiscreteCPD, Statistics
from gmpitch.network.cpds.edge_table import EdgeTable
from gmpitch.network.cpds.logit_table import LogitTable
from gmpitch.network.random_tables import draw_table_weights
from gmpitch.network.variable import States, Variable


class TableOptions(CPDOptions):
    """The options of a `table`.

    Attributes:
        smoothing: A pseudo-count for every probability that is not declared 0.
        even: `{STATE: count}` adds a pseudo-count to the other states among themselves. It moves their probabilities
            towards each other and leaves STATE's as it was counted.
    """

    smoothing: float = Field(0.0, ge=0)
    even: dict[str, float] = Field(default_factory=dict)


@CPDS.register("table")
class Table(DiscreteCPD):
    """The parameters are `probs` and, with lagged parents, `initial`, which may be `stationary` instead."""

    Options = TableOptions
    parameter_names = ("probs", "initial")
    constraints: Mapping[str, Any] = {"probs": SIMPLEX, "initial": SIMPLEX}
    supports_batching = True

    @classmethod
    def select_class(cls, variable: Variable, section: Mapping[str, Any]) -> type[CPD]:
        if "edges" in section:
            return EdgeTable
        if variable.covariates:
            return LogitTable
        return cls

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        self.is_stationary = stationary.is_stationary(section.get("initial"))
        if self.is_stationary:
            section = {key: value for key, value in section.items() if key != "initial"}
        super().__init__(variable, section)

    def validate(self) -> None:
        super().validate()
        if self.is_stationary:
            stationary.find_previous_state_axis(self.variable)
            if self.options.tied or self.options.even:
                raise RecipeError(("initial",), "`stationary` cannot be combined with `tied` or `even`")
        states = self.variable.states or States(())
        self._uniform_pseudocount = max(self.options.even.values(), default=0.0)
        self._is_equalised = np.ones(self.state_count, bool)
        with prefix_recipe_key("even"):
            self._is_equalised[[states.get_index(name) for name in self.options.even]] = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {"probs": (*self.variable.parent_shape, self.state_count)}
        if self.has_initial and not self.is_stationary:
            shapes["initial"] = (*self.variable.initial_shape, self.state_count)
        return shapes

    def count_parent_axes(self, name: str) -> int:
        return len(self.variable.initial_shape if name == "initial" else self.variable.parents)

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        values = super().validate_parameter(name, values)
        if self.is_stationary:
            stationary.validate_unique_stationary(self._arrange_as_matrices(values) > 0)
        return values

    @property
    def has_initial(self) -> bool:
        return self.variable.has_lagged_parent

    def get_table(self) -> np.ndarray:
        return self.parameters["probs"]

    def get_initial_table(self) -> np.ndarray:
        if self.is_stationary:
            return stationary.compute_stationary_distribution(self._arrange_as_matrices(self.parameters["probs"]))
        return self.parameters["initial"]

    def initialise(self, rng: np.random.Generator) -> None:
        for name in self.missing_parameters:
            shape = self.parameter_shapes[name] or ()
            weights = draw_table_weights(self.variable, shape, rng, is_transition=name == "probs")
            weights = self.pool_tied_statistics(name, weights)
            self.update(name, weights / weights.sum(axis=-1, keepdims=True))
            self.default_values[name] = np.full(self.state_count, 1 / self.state_count)

    def maximise(self, statistics: Statistics) -> None:
        for name in self.trainable_parameters:
            counts = self._add_pseudocounts(name, self.pool_tied_statistics(name, statistics[name]))
            if self.is_stationary:
                self._maximise_stationary(counts, statistics["initial"])
            else:
                self.update_probabilities(name, counts)

    def compute_log_prior(self) -> float | np.ndarray:
        log_prior: float | np.ndarray = 0.0
        if not self.options.smoothing and not self._uniform_pseudocount:
            return log_prior
        for name in self.trainable_parameters:
            probs = self.parameters[name]
            terms = self.options.smoothing * _sum_allowed_logs(probs)
            if self._uniform_pseudocount:
                equalised = probs[..., self._is_equalised]
                shares = equalised / np.maximum(equalised.sum(axis=-1, keepdims=True), 1e-300)
                terms += self._uniform_pseudocount * _sum_allowed_logs(shares)
            row_axes = tuple(range(self.batch_axis_count, probs.ndim - 1))
            log_prior = log_prior + terms.sum(axis=row_axes) / self.count_tied_copies(name)
        return log_prior

    def describe_options(self) -> list[str]:
        return super().describe_options() + (["stationary start"] if self.is_stationary else [])

    def _add_pseudocounts(self, name: str, counts: np.ndarray) -> np.ndarray:
        if not self.options.smoothing and not self._uniform_pseudocount:
            return counts
        is_allowed = self.pool_tied_statistics(name, self.parameters[name]) > 0
        counts = counts + self.options.smoothing * is_allowed
        if self._uniform_pseudocount:
            original = counts[..., self._is_equalised]
            equalised = original + self._uniform_pseudocount * is_allowed[..., self._is_equalised]
            scale = original.sum(axis=-1, keepdims=True) / np.maximum(equalised.sum(axis=-1, keepdims=True), 1e-300)
            counts[..., self._is_equalised] = equalised * scale
        return counts

    def _maximise_stationary(self, counts: np.ndarray, start_counts: np.ndarray) -> None:
        current, counts = self._arrange_as_matrices(self.parameters["probs"]), self._arrange_as_matrices(counts)
        if "probs" in self.default_values:
            is_unvisited = counts.sum(axis=(-2, -1), keepdims=True) + start_counts.sum(axis=-1)[..., None, None] == 0
            current = np.where(is_unvisited, self.default_values["probs"], current)
        transitions = stationary.maximise_stationary_chain(current, counts, start_counts)
        self.update("probs", np.moveaxis(transitions, -2, stationary.find_previous_state_axis(self.variable)))

    def _arrange_as_matrices(self, table: np.ndarray) -> np.ndarray:
        """Move the previous state's axis of `table` next to the last, giving transition matrices."""
        return np.moveaxis(table, stationary.find_previous_state_axis(self.variable), -2)


def _sum_allowed_logs(probs: np.ndarray) -> np.ndarray:
    """Sum the logs of the nonzero `probs` along the last axis."""
    return np.log(probs, out=np.zeros(probs.shape), where=probs > 0).sum(axis=-1)
