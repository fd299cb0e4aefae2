"""`table` with `edges`: the transitions of a chain, as a list of those that are possible."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, RecipeError, prefix_recipe_key
from gmpitch.network import stationary
from gmpitch.network.constraints import MIN_PROBABILITY, SIMPLEX, Constraint
from gmpitch.network.cpd import MIN_COUNT, CPDOptions, DiscreteCPD, Statistics, validate_parameter_size
from gmpitch.network.sparse import SparseTable, join_entries, list_initial_entries
from gmpitch.network.variable import States, Variable, VariableRef, format_state_name
from gmpitch.options import format_value

MAX_STATIONARY_STATES = 1000  # The stationary distribution is solved densely.
_SOURCE, _TARGET, _PROBABILITY = range(3)


class EdgeOptions(CPDOptions):
    """`smoothing` is a pseudo-count for every edge, and for every `initial` probability that is not declared 0."""

    smoothing: float = Field(0.0, ge=0)


class EdgeConstraint(Constraint):
    """Rows of (source, target, probability), in which the probabilities of each source sum to 1.

    The free values are the log ratios to each source's largest probability.
    """

    def count_free_values(self, values: np.ndarray) -> int:
        return int(self._find_free_edges(values)[0].sum())

    def pack_values(self, values: np.ndarray) -> np.ndarray:
        is_free, largest = self._find_free_edges(values)
        return np.log((values[:, _PROBABILITY] / largest)[is_free])

    def unpack_values(self, vector: np.ndarray, template: np.ndarray) -> np.ndarray:
        ratios = (template[:, _PROBABILITY] > 0).astype(float)
        ratios[self._find_free_edges(template)[0]] = np.exp(vector)
        return _normalise_edges(template, ratios)

    @staticmethod
    def _find_free_edges(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which edges have a free value, and for each edge the largest probability of its source."""
        sources, probs = edges[:, _SOURCE].astype(np.int64), edges[:, _PROBABILITY]
        order = np.lexsort((-probs, sources))
        references = order[np.diff(sources[order], prepend=-1) > 0]
        is_free = probs > 0
        is_free[references] = False
        return is_free, probs[references][sources]


def _normalise_edges(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `edges` with probabilities that are proportional to `weights` for each source."""
    sources = edges[:, _SOURCE].astype(np.int64)
    return np.column_stack([edges[:, :_PROBABILITY], weights / np.bincount(sources, weights)[sources]])


class EdgeTable(DiscreteCPD):
    """The parameters are `edges`, with rows of (source index, target index, probability), and `initial`."""

    Options = EdgeOptions
    parameter_names = ("edges", "initial")
    constraints: Mapping[str, Any] = {"edges": EdgeConstraint(), "initial": SIMPLEX}

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        variable, section = variable.with_own_previous_parent(), dict(section)
        if variable.states is None or len(variable.parents) > 1 or variable.covariates:
            raise Error(f"`edges` needs a variable with `states` whose only parent is {variable.name}(-1)")
        if "probs" in section:
            raise Error("found both `edges` and `probs`; expected one of them")
        with prefix_recipe_key("edges"):
            self._declared_edges = section["edges"] = _parse_edges(section["edges"], variable.states)
        self.is_stationary = stationary.is_stationary(section.get("initial"))
        if self.is_stationary:
            del section["initial"]
        elif "initial" in section:
            with prefix_recipe_key("initial"):
                section["initial"] = _parse_initial(section["initial"], variable.states)
        self._sources, self._targets = self._declared_edges[:, :_PROBABILITY].astype(np.int64).T
        super().__init__(variable, section)

    def validate(self) -> None:
        super().validate()
        if self.options.tied:
            raise RecipeError(("tied",), "a table with `edges` has no parameter to tie")
        if self.is_stationary and self.state_count > MAX_STATIONARY_STATES:
            problem = f"found {self.state_count:,} states; `stationary` allows {MAX_STATIONARY_STATES:,}"
            raise RecipeError(("initial",), problem)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        initial = {} if self.is_stationary else {"initial": (self.state_count,)}
        return {"edges": self._declared_edges.shape, **initial}

    def count_parent_axes(self, name: str) -> int:
        return 0

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        if name != "edges":
            return super().validate_parameter(name, values)
        if not np.array_equal(values[:, :_PROBABILITY], self._declared_edges[:, :_PROBABILITY]):
            raise Error("found other edges than the recipe declares; expected the same ones, in the same order")
        probs = values[:, _PROBABILITY]
        if probs.min() < 0:
            raise RecipeError((int(probs.argmin()),), f"found {probs.min():g}; expected a probability")
        sums = np.bincount(self._sources, probs, self.state_count)
        if (errors := abs(sums - 1)).max() > 2e-3:
            assert self.variable.states
            state = int(errors.argmax())
            raise Error(
                f"the edges from state {self.variable.states.names[state]!r} sum to {sums[state]:g}; expected a sum of "
                "1 (a state that is never left has an edge to itself)"
            )
        if self.is_stationary:
            stationary.validate_unique_stationary(self._arrange_as_matrix(probs) > 0)
        return values if errors.max() < 1e-12 else _normalise_edges(values, probs)

    @property
    def has_initial(self) -> bool:
        return True

    @property
    def has_declared_zeros(self) -> bool:
        return bool(np.count_nonzero(self._declared_edges[:, _PROBABILITY]) < self.state_count**2)

    @property
    def is_sparse(self) -> bool:
        return True

    def get_table(self) -> np.ndarray:
        validate_parameter_size(f"the dense table of {self.variable.name!r}", (self.state_count, self.state_count))
        return self._arrange_as_matrix(self.parameters["edges"][:, _PROBABILITY])

    def get_initial_table(self) -> np.ndarray:
        if self.is_stationary:
            return stationary.compute_stationary_distribution(self.get_table())
        return self.parameters["initial"]

    def list_sparse_tables(self) -> list[SparseTable]:
        edge_count, scope = len(self._sources), (*self.variable.parents, VariableRef(self.variable.name))
        later = np.stack([self._sources, self._targets]), 1 + np.arange(edge_count)
        return [join_entries(scope, later, list_initial_entries(self.variable, 1 + edge_count))]

    def get_entry_probs(self) -> np.ndarray:
        return np.concatenate([self.parameters["edges"][:, _PROBABILITY], self.get_initial_table()])

    def convert_entry_counts(self, counts: np.ndarray) -> Statistics:
        return {"edges": counts[: len(self._sources)], "initial": counts[len(self._sources) :]}

    def initialise(self, rng: np.random.Generator) -> None:
        if "initial" in self.missing_parameters:
            self.parameters["initial"] = np.full(self.state_count, 1 / self.state_count)

    def maximise(self, statistics: Statistics) -> None:
        smoothing = self.options.smoothing
        if "initial" in self.trainable_parameters:
            self.update_probabilities("initial", statistics["initial"] + smoothing * (self.parameters["initial"] > 0))
        if "edges" not in self.trainable_parameters:
            return
        edges = self.parameters["edges"]
        is_allowed = edges[:, _PROBABILITY] > 0
        counts = statistics["edges"] + smoothing * is_allowed
        if self.is_stationary:
            matrix = stationary.maximise_stationary_chain(
                self.get_table(), self._arrange_as_matrix(counts), statistics["initial"]
            )
            weights = matrix[self._sources, self._targets]
        else:
            is_visited = np.bincount(self._sources, counts)[self._sources] > MIN_COUNT
            weights = np.where(is_visited, counts, edges[:, _PROBABILITY])
        probs = _normalise_edges(edges, weights)[:, _PROBABILITY]
        self.update("edges", _normalise_edges(edges, np.maximum(probs, MIN_PROBABILITY) * is_allowed))

    def compute_log_prior(self) -> float:
        if not self.options.smoothing:
            return 0.0
        probs = {"edges": self.parameters["edges"][:, _PROBABILITY], "initial": self.get_initial_table()}
        log_sums = (np.log(probs[name][probs[name] > 0]).sum() for name in self.trainable_parameters)
        return self.options.smoothing * float(sum(log_sums))

    def get_recipe_changes(self) -> dict[str, Any]:
        """Keep `edges` in the recipe: they declare the structure."""
        return {name: None for name in self.trainable_parameters if name != "edges"}

    def export_parameters(self) -> dict[str, np.ndarray]:
        assert self.variable.states
        names = np.array(self.variable.states.names, dtype=object)
        edges = self.parameters["edges"].astype(object)
        edges[:, _SOURCE], edges[:, _TARGET] = names[self._sources], names[self._targets]
        return {**self.parameters, "edges": edges}

    def describe_options(self) -> list[str]:
        start = ["stationary start"] if self.is_stationary else []
        return [*super().describe_options(), f"{len(self._sources):,} edges", *start]

    def _arrange_as_matrix(self, edge_values: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.state_count, self.state_count))
        matrix[self._sources, self._targets] = edge_values
        return matrix


def _create_state_parser(states: States) -> Callable[[object], int]:
    """Return a function from a state's name to its index. Unless a name is an integer, it also takes indices."""
    takes_indices = not any(name.lstrip("+-").isdigit() for name in states.names)

    def parse_state(state: object) -> int:
        if isinstance(state, float) and state.is_integer() and format_state_name(state) not in states.indices:
            state = int(state)
        if takes_indices and type(state) is int and 0 <= state < len(states):
            return state
        return states.get_index(state)

    return parse_state


def _parse_edges(section: object, states: States) -> np.ndarray:
    """Convert a recipe's list of [FROM, TO, PROBABILITY] to rows of (source index, target index, probability)."""
    section = section.tolist() if isinstance(section, np.ndarray) else section
    if not isinstance(section, list | tuple) or not section:
        raise Error(f"found {format_value(section)}; expected a list of [FROM, TO, PROBABILITY]")
    rows: dict[tuple[int, int], float] = {}
    parse_state = _create_state_parser(states)
    for index, edge in enumerate(section):
        edge = edge.tolist() if isinstance(edge, np.ndarray) else edge
        try:
            if not isinstance(edge, list | tuple) or len(edge) != 3 or not isinstance(edge[_PROBABILITY], Real):
                raise Error(f"found {format_value(edge)}; expected [FROM, TO, PROBABILITY]")
            pair = parse_state(edge[_SOURCE]), parse_state(edge[_TARGET])
            if pair in rows:
                raise Error(f"found a second edge from {edge[_SOURCE]!r} to {edge[_TARGET]!r}; expected each edge once")
            rows[pair] = min(edge[_PROBABILITY], 1e300)
        except Error as error:
            raise RecipeError((index,), str(error)) from None
    return np.column_stack([list(rows), np.fromiter(rows.values(), float)])


def _parse_initial(section: object, states: States) -> object:
    """Expand `initial` from one state, or from `{STATE: PROBABILITY}`, to a probability for every state."""
    if isinstance(section, list | tuple | np.ndarray):
        return section
    probs: list[object] = [0.0] * len(states)
    parse_state = _create_state_parser(states)
    for state, probability in section.items() if isinstance(section, Mapping) else [(section, 1.0)]:
        probs[parse_state(state)] = probability
    return probs
