"""Variables, their states, and references to them across frames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from gmpitch.errors import Error, format_unknown_name
from gmpitch.options import format_value
from gmpitch.registry import Registry

MAX_STATES = 65_536
AUTOMATIC_STATES = "auto"


class VariableRef(NamedTuple):
    """A reference to the value that the variable `name` had `lag` frames before the current frame."""

    name: str
    lag: int = 0

    def __str__(self) -> str:
        return f"{self.name}(-{self.lag})" if self.lag else self.name


@dataclass(frozen=True)
class States:
    """The names of a discrete variable's states, in index order, and the one that stands for any other value."""

    names: tuple[str, ...]
    unknown_index: int | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def indices(self) -> dict[str, int]:
        """The index of each state name."""
        return {name: index for index, name in enumerate(self.names)}

    def get_index(self, name: object) -> int:
        """Return the index of the state called `name`, which may be a string, a number or a boolean.

        Raises:
            Error: No state has that name.
        """
        state_name = format_state_name(name)
        if state_name not in self.indices:
            raise Error(format_unknown_name("state", state_name, self.names))
        return self.indices[state_name]


GRIDS: Registry[Callable[[Mapping[str, Any]], States]] = Registry("grid")


def format_state_name(value: object) -> str:
    """Convert a recipe's or a user's `value` to a state name. Booleans become `true` and `false`."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_states(section: object) -> States:
    """Parse the `section` under a variable's `states` key: a count, a list of names or a registered grid."""
    if isinstance(section, Mapping):
        return GRIDS.resolve_entry(section, "grid")(section)
    if isinstance(section, str) and section == AUTOMATIC_STATES:
        raise Error("`auto` takes the states from the training data; fit this recipe with `gmpitch learn`")
    if type(section) is int and 1 <= section <= MAX_STATES:
        return States(tuple(map(str, range(section))))
    if not isinstance(section, list | tuple) or not 1 <= len(section) <= MAX_STATES:
        raise Error(f"found {format_value(section)}; expected a list of names, or a count from 1 to {MAX_STATES}")
    if not all(isinstance(name, str | int | float) and name != "" for name in section):
        raise Error(f"found {format_value(section)}; expected a word or number as each state's name")
    states = States(tuple(map(format_state_name, section)))
    if len(states.indices) < len(states):
        raise Error(f"found {format_value(section)}; expected each name once")
    return states


@dataclass(frozen=True)
class Variable:
    """One node of the graph.

    Attributes:
        name: The variable's key in the recipe.
        states: The states of a discrete variable, or None.
        size: The number of dimensions of a continuous variable, or None.
        parents: The discrete parents. They are the leading axes of the CPD's parameters and factors.
        parent_states: The states of each of `parents`.
        observed: The index of the state that a constant has in every frame, or None.
        streams: The size of each feature that supplies the variable's values, by name.
        covariates: The continuous parents, which must be observed.
        covariate_count: The total number of dimensions of `covariates`.
        is_static: Whether the variable has one value for each sequence.
        final_states: The indices of the states in which a sequence may end; empty if it may end in any.
    """

    name: str
    states: States | None
    size: int | None
    parents: tuple[VariableRef, ...]
    parent_states: tuple[States, ...]
    observed: int | None = None
    streams: Mapping[str, int] = field(default_factory=dict)
    covariates: tuple[VariableRef, ...] = ()
    covariate_count: int = 0
    is_static: bool = False
    final_states: tuple[int, ...] = ()

    def with_own_previous_parent(self) -> "Variable":
        """Return the variable with its own previous value as a parent: the last one, unless it is listed already."""
        previous = VariableRef(self.name, 1)
        if self.states is None or previous in self.parents:
            return self
        return replace(self, parents=(*self.parents, previous), parent_states=(*self.parent_states, self.states))

    @cached_property
    def parent_shape(self) -> tuple[int, ...]:
        """The number of states of each discrete parent."""
        return tuple(map(len, self.parent_states))

    @cached_property
    def joint_state_count(self) -> int:
        """The number of combinations of the discrete parents' states."""
        return prod(self.parent_shape)

    @cached_property
    def has_lagged_parent(self) -> bool:
        """Whether a discrete parent is in an earlier frame."""
        return any(parent.lag for parent in self.parents)

    @cached_property
    def max_lag(self) -> int:
        """The largest lag of any parent, discrete or continuous."""
        return max((parent.lag for parent in self.parents + self.covariates), default=0)

    @cached_property
    def initial_shape(self) -> tuple[int, ...]:
        """`parent_shape` without the lagged parents, which frame 0 lacks."""
        return tuple(size for parent, size in zip(self.parents, self.parent_shape, strict=True) if not parent.lag)
