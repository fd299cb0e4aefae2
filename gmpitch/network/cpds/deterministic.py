"""`deterministic`: a state that is a function of the parents' states."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gmpitch.errors import Error, prefix_recipe_key
from gmpitch.network.constraints import SIMPLEX
from gmpitch.network.cpd import CPDS, MAX_PARAMETERS, CPDOptions, DiscreteCPD, Statistics
from gmpitch.network.sparse import SparseTable, join_entries, list_initial_entries
from gmpitch.network.variable import Variable, VariableRef
from gmpitch.options import format_value
from gmpitch.registry import Registry

MAX_DENSE_TABLE_SIZE = 4096  # Inference lists the entries of a map whose one-hot table would be larger.

FUNCTIONS: Registry[Callable[[Variable], np.ndarray]] = Registry("function")
register_function = FUNCTIONS.register


class DeterministicOptions(CPDOptions):
    """`function` names a registered function that computes the `map` from the variable."""

    function: str | None = None


@CPDS.register("deterministic")
class Deterministic(DiscreteCPD):
    """`map` holds a state index for each combination of the parents' states, and is never learned.

    `initial` holds frame 0's probabilities, which are learned, or its state indices.
    """

    Options = DeterministicOptions
    parameter_names = ("map", "initial")
    constraints: Mapping[str, Any] = {"initial": SIMPLEX}

    def __init__(self, variable: Variable, section: Mapping[str, Any]) -> None:
        self._declares_initial = "initial" in section
        super().__init__(variable, section)
        if self.options.function is not None:
            if "map" in section:
                raise Error("found both `map` and `function`; expected one of them")
            function = FUNCTIONS.resolve_entry(section, "function")
            with prefix_recipe_key("function"):
                self.set_parameter("map", function(variable))
        elif "map" not in section:
            raise Error("a deterministic CPD needs a `map` or a `function`")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {"map": self.variable.parent_shape}
        if self.has_initial:
            shapes["initial"] = (*self.variable.initial_shape, self.state_count)
        return shapes

    def count_parent_axes(self, name: str) -> int:
        return len(self.variable.initial_shape if name == "initial" else self.variable.parents)

    def set_parameter(self, name: str, values: object) -> None:
        if name == "initial":
            cells = np.array(values, dtype=object)
            if cells.shape == self.variable.initial_shape:
                if not all(type(cell) is int for cell in cells.flat):
                    raise Error(f"found {format_value(values)}; expected state numbers or probabilities")
                values = self._encode_one_hot(self.validate_parameter("map", cells.astype(float)))
        super().set_parameter(name, values)

    def validate_parameter(self, name: str, values: np.ndarray) -> np.ndarray:
        if name != "map":
            return super().validate_parameter(name, values)
        invalid = values[(values % 1 != 0) | (values < 0) | (values >= self.state_count)]
        if invalid.size:
            raise Error(f"found {invalid[0]:g}; expected state numbers from 0 to {self.state_count - 1}")
        return values.astype(np.int64)

    @property
    def has_initial(self) -> bool:
        return self._declares_initial and self.variable.has_lagged_parent

    @property
    def state_map(self) -> np.ndarray:
        return self.parameters["map"]

    @property
    def trainable_parameters(self) -> list[str]:
        return [name for name in super().trainable_parameters if name != "map"]

    @property
    def is_sparse(self) -> bool:
        return self.state_map.size * self.state_count > MAX_DENSE_TABLE_SIZE

    def list_sparse_tables(self) -> list[SparseTable]:
        variable, entry_count = self.variable, self.state_map.size
        parent_states = np.indices(variable.parent_shape).reshape(-1, entry_count)
        later = np.vstack([parent_states, self.state_map.reshape(1, -1)]), np.zeros(entry_count, np.int64)
        initial = list_initial_entries(variable, 1) if self.has_initial else None
        return [join_entries((*variable.parents, VariableRef(variable.name)), later, initial)]

    def get_entry_probs(self) -> np.ndarray:
        return self.parameters["initial"].ravel() if self.has_initial else np.zeros(0)

    def convert_entry_counts(self, counts: np.ndarray) -> Statistics:
        return {"initial": counts.reshape(self.parameters["initial"].shape)}

    def get_table(self) -> np.ndarray:
        if self.state_map.size * self.state_count > MAX_PARAMETERS:
            raise Error(f"{self.variable.name!r} is intractable: this query needs its table of every parent state")
        return self._encode_one_hot(self.state_map)

    def get_initial_table(self) -> np.ndarray:
        return self.parameters["initial"]

    def maximise(self, statistics: Statistics) -> None:
        if self.trainable_parameters:
            self.update_probabilities("initial", self.pool_tied_statistics("initial", statistics["initial"]))

    def get_recipe_changes(self) -> dict[str, Any]:
        """Keep `initial` in the recipe: it declares that the variable exists in frame 0."""
        return {}

    def export_parameters(self) -> dict[str, np.ndarray]:
        computed = "map" if self.options.function else None
        return {name: values for name, values in self.parameters.items() if name != computed}

    def _encode_one_hot(self, states: np.ndarray) -> np.ndarray:
        return (states[..., None] == np.arange(self.state_count)).astype(float)
