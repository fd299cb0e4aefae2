"""Discrete networks to and from pgmpy, and through it BIF and XMLBIF.

A file holds two frames of the network: NAME_0 is a variable in the first frame, and NAME_1 in any later one.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gmpitch.errors import Error, prefix_errors
from gmpitch.formats.files import read_text
from gmpitch.network.cpd import DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.optional_imports import import_optional

MAX_BIF_BYTES = 2**26


def check_exportable(network: Network, library: str) -> None:
    """Raise `Error` if `network` uses a construct that `library` cannot express."""
    for name, cpd in network.cpds.items():
        variable = cpd.variable
        constructs = {
            "has a weight": cpd.options.weight != 1,
            "has state offsets": cpd.offsets is not None and cpd.offsets.any(),
            "is a constant (`observed`)": variable.observed is not None,
            "is an input": cpd.is_input,
            "has a continuous parent": variable.covariates,
            "has a parent more than one frame back": variable.max_lag > 1,
            "is `static`": variable.is_static,
            "has `final` states": variable.final_states,
            "has explicit durations": cpd.options.type == "semi_markov",
            "is absent in frame 0": name in network.absent,
        }
        for construct, is_used in constructs.items():
            if is_used:
                raise Error(f"{name!r} {construct}, which {library} cannot express")


def convert_to_pgmpy(network: Network, frame_count: int | None) -> Any:
    """Convert `network` to a DynamicBayesianNetwork, or with `frame_count` to an unrolled DiscreteBayesianNetwork."""
    if network.continuous:
        name, family = next(iter(network.continuous.items()))
        raise Error(f"{name!r} has {family.description}, which pgmpy's discrete networks cannot express")
    check_exportable(network, "pgmpy")
    models, is_dynamic = import_optional("pgmpy.models", "interop"), frame_count is None
    frames = range(2 if frame_count is None else frame_count)
    cpds = [
        _create_tabular_cpd(network, cpd, frame, is_dynamic=is_dynamic)
        for frame in frames
        for cpd in network.discrete.values()
    ]
    result = models.DynamicBayesianNetwork() if is_dynamic else models.DiscreteBayesianNetwork()
    result.add_nodes_from(list(network.cpds) if is_dynamic else [cpd.variable for cpd in cpds])
    for cpd in cpds:
        result.add_edges_from([(parent, cpd.variable) for parent in cpd.variables[1:]])
        if cpd.variable not in result.nodes:
            # A dynamic network's own `add_node` adds only to frame 0, so a node without edges needs the base class's.
            node_type = type(next(iter(result.nodes)))
            super(models.DynamicBayesianNetwork, result).add_node(node_type(*cpd.variable))
    result.add_cpds(*cpds)
    return result


def _create_tabular_cpd(network: Network, cpd: DiscreteCPD, frame: int, *, is_dynamic: bool) -> Any:
    """Create pgmpy's CPD for one `frame`. Nodes are (NAME, FRAME) if `is_dynamic`, and otherwise NAME_FRAME."""
    refs = [*(parent for parent in cpd.variable.parents if parent.lag <= frame), VariableRef(cpd.variable.name)]
    state_names = {
        (name, frame - lag) if is_dynamic else f"{name}_{frame - lag}": list(network.get_state_names(name))
        for name, lag in refs
    }
    *parents, node = state_names
    table = cpd.get_initial_table() if frame == 0 and cpd.has_initial else cpd.get_table()
    values, parent_shape = table.reshape(-1, cpd.state_count).T, list(table.shape[:-1])
    factors = import_optional("pgmpy.factors.discrete", "interop")
    return factors.TabularCPD(node, cpd.state_count, values, parents or None, parent_shape or None, state_names)


class _Position(NamedTuple):
    """The variable and the frame that a node stands for."""

    name: str
    frame: int


class _FrameTable(NamedTuple):
    """A variable's CPD in one frame, with `probs` shaped (*parents, states)."""

    parents: list[VariableRef]
    probs: np.ndarray


def convert_from_pgmpy(source: Any) -> dict[str, Any]:
    """Convert pgmpy's discrete network `source` to a recipe.

    A network whose nodes are NAME_0, NAME_1, ... and whose frames repeat is read as an unrolled dynamic network. Any
    other static network keeps its nodes' names, and its frames are independent.
    """
    if not hasattr(source, "cpds") or not source.cpds:
        raise Error(f"found a {type(source).__name__} without CPDs; expected a discrete Bayesian network of pgmpy's")
    for cpd in source.cpds:
        if not hasattr(cpd, "cardinality"):
            raise Error(f"{cpd.variable} has a {type(cpd).__name__}; only tabular CPDs can be imported")
    nodes = dict.fromkeys([*source.nodes, *(node for cpd in source.cpds for node in cpd.variables)])
    if hasattr(source, "get_slice_nodes"):
        return _build_recipe(source, {node: _Position(str(node[0]), node[1]) for node in nodes}, is_dynamic=True)
    matches = {node: re.fullmatch(r"(.+)_(\d+)", str(node)) for node in nodes}
    positions = {node: _Position(match[1], int(match[2])) for node, match in matches.items() if match}
    frame_count = max((position.frame + 1 for position in positions.values()), default=0)
    variable_count = len({position.name for position in positions.values()})
    if frame_count > 1 and len(nodes) == len(positions) == frame_count * variable_count:
        with suppress(Error):
            return _build_recipe(source, positions, is_dynamic=False)
    return _build_recipe(source, {node: _Position(str(node), 0) for node in nodes}, is_dynamic=False)


def _build_recipe(source: Any, positions: Mapping[Any, _Position], *, is_dynamic: bool) -> dict[str, Any]:
    states: dict[str, list[str]] = {}
    for cpd in sorted(source.cpds, key=lambda cpd: positions[cpd.variable].frame):
        states.setdefault(positions[cpd.variable].name, list(map(str, cpd.state_names[cpd.variable])))
    tables: dict[str, dict[int, _FrameTable]] = {position.name: {} for position in positions.values()}
    undefined = [name for name in tables if name not in states]
    if undefined:
        raise Error(f"{undefined[0]!r} has no CPD")
    for cpd in source.cpds:
        name, frame = positions[cpd.variable]
        tables[name][frame] = _read_frame_table(cpd, positions, states, is_dynamic=is_dynamic)
    lagged_parents = [
        ref for frames in tables.values() for table in frames.values() for ref in table.parents if ref.lag
    ]
    variables = {}
    for name, frames in tables.items():
        (parents, probs), initial = _merge_frames(name, frames)
        if initial is not None and not any(parent.lag for parent in parents):
            if not is_dynamic:
                raise Error(f"{name!r} has another CPD in frame 0 than in the last")
            # Only a variable with a lagged parent has an `initial`, so it gets a parent that changes nothing.
            parent = min(lagged_parents, key=lambda ref: len(states[ref.name]), default=VariableRef(name, 1))
            parents, probs = [parent, *parents], np.stack([probs] * len(states[parent.name]))
        section = {"type": "table", "probs": probs} | ({} if initial is None else {"initial": initial})
        variables[name] = {"states": states[name], "parents": list(map(str, parents)), "cpd": section}
    return {"variables": variables}


def _read_frame_table(
    cpd: Any, positions: Mapping[Any, _Position], states: Mapping[str, list[str]], *, is_dynamic: bool
) -> _FrameTable:
    """Read pgmpy's `cpd`, with each axis in the order of `states`. Unnamed states are taken in their order."""
    probs, refs = np.asarray(cpd.values, float), []
    for axis, node in enumerate(cpd.variables):
        name, frame = positions[node]
        refs.append(VariableRef(name, positions[cpd.variable].frame - frame))
        if refs[-1].lag not in (0, 1):
            raise Error(f"{cpd.variable} depends on {node}; a parent must be in the same frame or the one before")
        own_states = list(map(str, cpd.state_names[node]))
        is_unnamed = own_states == list(map(str, range(len(states[name]))))
        if sorted(own_states) == sorted(states[name]):
            probs = probs.take([own_states.index(state) for state in states[name]], axis)
        elif not is_unnamed or (axis == 0 and not is_dynamic):
            raise Error(f"{node} has the states {own_states} in the CPD of {cpd.variable}; expected {states[name]}")
    return _FrameTable(refs[1:], np.moveaxis(probs, 0, -1))


def _merge_frames(name: str, frames: Mapping[int, _FrameTable]) -> tuple[_FrameTable, np.ndarray | None]:
    """Return the table that the variable `name` has in all later `frames`, and frame 0's if that is another."""
    last, initial = frames[max(frames)], None
    for frame, (parents, probs) in frames.items():
        expected_parents = [parent for parent in last.parents if parent.lag <= frame]
        if sorted(parents) != sorted(expected_parents):
            raise Error(f"{name!r} has other parents in frame {frame} than in the last, which a recipe cannot express")
        probs = probs.transpose(*map(parents.index, expected_parents), -1)
        if probs.shape != last.probs.shape or not np.allclose(probs, last.probs):
            if frame > 0:
                raise Error(
                    f"{name!r} has another CPD in frame {frame} than in the last, which a recipe cannot express"
                )
            initial = probs
    return last, initial


def format_bif(network: Network, *, xml: bool) -> str:
    """Format two frames of `network` as BIF, or as XMLBIF if `xml`."""
    for name, variable in network.variables.items():
        for word in (name, *(variable.states.names if variable.states else ())):
            if not re.fullmatch(r"\w+", word, re.ASCII):
                raise Error(f"{name!r}: BIF cannot express the name {word!r}; it takes letters, digits and underscores")
    unrolled, formats = convert_to_pgmpy(network, 2), import_optional("pgmpy.readwrite", "interop")
    return str(formats.XMLBIFWriter(unrolled) if xml else formats.BIFWriter(unrolled))


def read_bif(path: Path, *, xml: bool) -> dict[str, Any]:
    """Read the BIF file at `path`, or XMLBIF if `xml`, as a recipe."""
    formats, text = import_optional("pgmpy.readwrite", "interop"), read_text(path, MAX_BIF_BYTES)
    with prefix_errors(path):
        try:
            source = (formats.XMLBIFReader if xml else formats.BIFReader)(string=text).get_model()
        except Exception as error:  # pgmpy's parsers raise no common type.
            raise Error(f"this is not {'XMLBIF' if xml else 'BIF'} that pgmpy can read ({error})") from None
        return convert_from_pgmpy(source)
