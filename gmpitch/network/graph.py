"""The network: a recipe's `variables` section, parsed and validated as a graph."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from pydantic import Field

from gmpitch.errors import Error, RecipeError, format_unknown_name, prefix_recipe_key
from gmpitch.network.cpd import CPD, CPDS, ContinuousCPD, DiscreteCPD
from gmpitch.network.variable import MAX_STATES, States, Variable, VariableRef, parse_states
from gmpitch.options import Options, format_value, validate_mapping

MAX_VARIABLES = 500
MAX_PARENTS = 100
MAX_LAG = 10_000
MAX_COVARIATES = 1000

_PARENT_PATTERN = re.compile(r"(?P<name>[^()]+?)\s*(?:\(\s*(?:0|-(?P<lag>[0-9]{1,9}))\s*\))?")


class _VariableOptions(Options):
    states: Any = None
    size: int | None = Field(None, ge=1, le=MAX_STATES)
    feature: Any = None
    parents: Any = None
    observed: Any = None
    static: bool = False
    final: Any = None
    unknown: Any = None
    min_count: Any = None
    cpd: Any


class Network:
    """Variables and their CPDs.

    Attributes:
        cpds: Each variable's CPD, in the recipe's order. `discrete` and `continuous` partition it.
        variables: Each variable, in the same order.
        inputs: The variables that are conditioned on and have no distribution.
        parent_names: The discrete variables that have a child.
        interface_variables: The discrete variables that have a child in a later frame.
        order: All variables, with each one after its parents in the same frame.
        absent: The variables that do not exist at the start of a sequence, with the number of such frames.
    """

    def __init__(self, cpds: Mapping[str, CPD]) -> None:
        self.cpds = dict(cpds)
        self.variables = {name: cpd.variable for name, cpd in cpds.items()}
        self.discrete = {name: cpd for name, cpd in cpds.items() if isinstance(cpd, DiscreteCPD)}
        self.continuous = {name: cpd for name, cpd in cpds.items() if isinstance(cpd, ContinuousCPD)}
        self.inputs = [name for name, cpd in cpds.items() if cpd.is_input]
        parents = {parent for variable in self.variables.values() for parent in variable.parents}
        self.parent_names = {parent.name for parent in parents}
        self.interface_variables = {parent.name for parent in parents if parent.lag}
        self.order = self._sort_topologically()
        self.absent = self._find_absent_variables()
        for name, cpd in self.cpds.items():
            with prefix_recipe_key(name, "parents"):
                self._validate_parents(cpd.variable)
            with prefix_recipe_key(name, "cpd"):
                cpd.resolve_references(self.cpds)

    def copy(self) -> "Network":
        """Return a network whose parameters can be replaced without changing this one."""
        duplicate = copy(self)
        duplicate.cpds = {name: cpd.copy() for name, cpd in self.cpds.items()}
        duplicate.discrete = {name: cpd for name, cpd in duplicate.cpds.items() if isinstance(cpd, DiscreteCPD)}
        duplicate.continuous = {name: cpd for name, cpd in duplicate.cpds.items() if isinstance(cpd, ContinuousCPD)}
        for cpd in duplicate.cpds.values():
            cpd.resolve_references(duplicate.cpds)
        return duplicate

    def get_state_count(self, name: str) -> int:
        """Return the number of states of the discrete variable `name`."""
        return self.discrete[name].state_count

    def get_state_names(self, name: str) -> tuple[str, ...]:
        """Return the names of the states of the discrete variable `name`."""
        return (self.variables[name].states or States(())).names

    def remove_final_states(self) -> "Network":
        """Return a copy whose sequences may end in any state, for evidence that is not yet complete."""
        cpds = {name: cpd.copy() for name, cpd in self.cpds.items()}
        for cpd in cpds.values():
            cpd.variable = replace(cpd.variable, final_states=())
        return Network(cpds)

    @property
    def parameters(self) -> dict[str, dict[str, np.ndarray]]:
        """The values, by variable and parameter. The arrays are not copies."""
        return {name: dict(cpd.parameters) for name, cpd in self.cpds.items()}

    @property
    def missing_parameters(self) -> list[str]:
        """The parameters that have no values yet, each as `VARIABLE.PARAMETER`."""
        return [f"{name}.{parameter}" for name, cpd in self.cpds.items() for parameter in cpd.missing_parameters]

    def _sort_topologically(self) -> list[str]:
        same_frame_parents = {
            name: [parent.name for parent in variable.parents + variable.covariates if not parent.lag]
            for name, variable in self.variables.items()
        }
        try:
            return list(TopologicalSorter(same_frame_parents).static_order())
        except CycleError as error:
            cycle = error.args[1]
            problem = f"the parents form a cycle, {' -> '.join(cycle)}; is one in the frame before, {cycle[0]}(-1)?"
            raise RecipeError((cycle[0], "parents"), problem) from None

    def _find_absent_variables(self) -> dict[str, int]:
        """Find the variables with a lagged parent and no `initial`, and their descendants within a frame."""
        absent: dict[str, int] = {}
        for name in self.order:
            parents = self.variables[name].parents
            frame_counts = [absent.get(parent.name, 0) for parent in parents if not parent.lag]
            if any(frame_counts) or not (name in self.discrete and self.discrete[name].has_initial):
                frame_counts += [parent.lag for parent in parents]
            if any(frame_counts):
                absent[name] = max(frame_counts)
        return absent

    def _validate_parents(self, variable: Variable) -> None:
        for parent in variable.parents + variable.covariates:
            is_static = self.variables[parent.name].is_static
            if is_static and parent.lag:
                raise Error(f"found {parent}; expected {parent.name}, which is `static` and so has no earlier value")
            if variable.is_static and not is_static:
                raise Error(f"found {parent}; expected only `static` parents, because {variable.name!r} is `static`")
        for parent in variable.parents:
            if parent.lag and parent.name in self.absent:
                raise Error(f"{parent} cannot be a parent: it is absent in frame 0, because it has no `initial`")
        for parent in variable.covariates:
            if self.continuous[parent.name].takes_log_scores:
                raise Error(f"{parent} cannot be a parent: its evidence holds log-likelihoods, not values")


def parse_declared_states(section: object) -> dict[str, States]:
    """Validate the keys of a recipe's `variables` `section`, and return the states of each discrete variable."""
    entries = validate_mapping(section)
    if not 1 <= len(entries) <= MAX_VARIABLES:
        raise Error(f"found {len(entries)} variables; expected 1 to {MAX_VARIABLES}")
    states = {}
    for name, entry in entries.items():
        with prefix_recipe_key(name):
            if not isinstance(name, str) or not re.fullmatch(r"[^().]+", name):
                raise Error(f"found the name {name!r}; expected text without brackets or full stops")
            options = _VariableOptions.parse(entry)
            if options.states is not None:
                with prefix_recipe_key("states"):
                    states[name] = parse_states(options.states)
            if options.min_count is not None:
                raise RecipeError(("min_count",), "it applies only with `states: auto`")
            if options.unknown is not None:
                with prefix_recipe_key("unknown"):
                    unknown_index = states.get(name, States(())).get_index(options.unknown)
                states[name] = replace(states[name], unknown_index=unknown_index)
    return states


def build_network(section: Mapping[str, Any], states: Mapping[str, States], streams: Mapping[str, int]) -> Network:
    """Build the network that a recipe declares.

    Args:
        section: The recipe's `variables` section.
        states: The result of `parse_declared_states` for that section.
        streams: The size of each feature that the recipe declares, by name.

    Raises:
        RecipeError: A variable, a CPD or the graph is invalid.
    """
    options = {name: _VariableOptions.parse(entry) for name, entry in section.items()}
    variable_streams, sizes = {}, {}
    for name in section:
        with prefix_recipe_key(name):
            variable_streams[name] = _select_streams(options[name], streams)
            sizes[name] = sum(variable_streams[name].values()) or options[name].size
    cpds = {}
    for name, entry in section.items():
        with prefix_recipe_key(name):
            variable = _build_variable(name, options[name], states, sizes, variable_streams[name])
            with prefix_recipe_key("cpd"):
                family = CPDS.resolve_entry(entry["cpd"])
                cpds[name] = family.select_class(variable, entry["cpd"])(variable, entry["cpd"])
    return Network(cpds)


def _convert_to_list(value: object) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _select_streams(options: _VariableOptions, streams: Mapping[str, int]) -> dict[str, int]:
    """Return the size of each feature that a variable's `options` name."""
    if options.states is not None and (options.size or options.feature):
        raise Error("found `states` with `size` or `feature`; a variable is either discrete or continuous")
    selected = {}
    for feature in map(str, _convert_to_list(options.feature)):
        if feature not in streams:
            raise RecipeError(("feature",), format_unknown_name("feature", feature, streams))
        selected[feature] = streams[feature]
    size = sum(selected.values())
    if selected and options.size not in (None, size):
        raise RecipeError(("size",), f"found {options.size}; its feature has {size} dimensions")
    return selected


def _build_variable(
    name: str,
    options: _VariableOptions,
    states: Mapping[str, States],
    sizes: Mapping[str, int | None],
    streams: Mapping[str, int],
) -> Variable:
    with prefix_recipe_key("parents"):
        references = [_parse_parent(text, list(sizes)) for text in _convert_to_list(options.parents)]
        if len(set(references)) < len(references) or len(references) > MAX_PARENTS:
            raise Error(f"found {format_value(options.parents)}; expected at most {MAX_PARENTS} parents, each once")
        parents = tuple(parent for parent in references if parent.name in states)
        covariates = tuple(parent for parent in references if parent.name not in states)
        for parent in covariates:
            if sizes[parent.name] is None:
                raise Error(f"{parent.name!r} has neither `states` nor `size`, so it cannot be a parent")
        covariate_count = sum(sizes[parent.name] or 0 for parent in covariates)
        if covariate_count > MAX_COVARIATES:
            raise Error(f"the continuous parents have {covariate_count:,} dimensions; the limit is {MAX_COVARIATES:,}")
    with prefix_recipe_key("observed"):
        if options.observed is not None and name not in states:
            raise Error("only a discrete variable can be a constant")
        observed = None if options.observed is None else states[name].get_index(options.observed)
    with prefix_recipe_key("final"):
        final_states = _parse_final_states(options.final, states.get(name))
    return Variable(
        name=name,
        states=states.get(name),
        size=sizes[name],
        parents=parents,
        parent_states=tuple(states[parent.name] for parent in parents),
        observed=observed,
        streams=streams,
        covariates=covariates,
        covariate_count=covariate_count,
        is_static=options.static,
        final_states=final_states,
    )


def _parse_final_states(section: object, states: States | None) -> tuple[int, ...]:
    if section is None:
        return ()
    if states is None:
        raise Error("only a discrete variable has states to end in")
    names = _convert_to_list(section)
    if not names:
        raise Error("found an empty list; expected the states in which a sequence may end")
    return tuple(sorted({states.get_index(name) for name in names}))


def _parse_parent(text: object, variable_names: list[str]) -> VariableRef:
    match = _PARENT_PATTERN.fullmatch(str(text))
    if not match:
        raise Error(f"found {format_value(text)}; expected NAME, or NAME(-1) for the frame before")
    name, lag = match["name"], int(match["lag"] or 0)
    if name not in variable_names:
        raise Error(format_unknown_name("variable", name, variable_names))
    if lag > MAX_LAG:
        raise Error(f"found a lag of {lag:,}; the limit is {MAX_LAG:,}")
    return VariableRef(name, lag)
