"""Ancestral sampling of discrete variables, with their CPDs compiled into integer tables for one kernel."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from gmpitch.network.cpd import DiscreteCPD
from gmpitch.network.graph import Network
from gmpitch.network.sparse import SparseTable
from gmpitch.network.variable import VariableRef
from gmpitch.runtime.compilation import kernel

# The columns of a row of `nodes`
_FIRST_EDGE, _STOP_EDGE, _STATE_COUNT, _KIND, _OFFSET, _FRAME_STRIDE = range(6)
_INITIAL_OFFSET, _INITIAL_FRAMES, _ABSENT_FRAMES, _IS_STATIC, _ENTRY_OFFSET, _TARGET_OFFSET, _NODE_LENGTH = range(6, 13)
_TABLE, _MAP, _SPARSE = range(3)
# The columns of a row of `edges`
_PARENT, _LAG, _STRIDE, _INITIAL_STRIDE = range(4)


@kernel
def _draw_states(
    uniforms: np.ndarray, nodes: np.ndarray, edges: np.ndarray, tables: np.ndarray, states: np.ndarray
) -> None:
    """states[t, v] = the first state whose cumulative probability, in the row that v's parents select, passes uniforms.

    `tables` holds each variable's cumulative probabilities, or its map of states. The columns of `states` after the
    first len(`nodes`) are given. A sparse node's rows hold the bounds of their entries, whose cumulative probabilities
    and states follow.
    """
    for t in range(len(states)):
        for v in range(len(nodes)):
            node = nodes[v]
            if t < node[_ABSENT_FRAMES]:
                states[t, v] = -1
                continue
            if node[_IS_STATIC] and t > 0:
                states[t, v] = states[0, v]
                continue
            is_initial = t < node[_INITIAL_FRAMES]
            row = t * node[_FRAME_STRIDE]
            for edge in range(node[_FIRST_EDGE], node[_STOP_EDGE]):
                stride = edges[edge, _INITIAL_STRIDE] if is_initial else edges[edge, _STRIDE]
                row += states[max(t - edges[edge, _LAG], 0), edges[edge, _PARENT]] * stride
            if node[_KIND] == _MAP and not is_initial:
                states[t, v] = int(tables[node[_OFFSET] + row])
                continue
            offset = node[_INITIAL_OFFSET] if is_initial else node[_OFFSET]
            if node[_KIND] == _SPARSE:
                start, low, high = node[_ENTRY_OFFSET], int(tables[offset + row]), int(tables[offset + row + 1]) - 1
            else:
                start, low, high = offset + row * node[_STATE_COUNT], 0, node[_STATE_COUNT] - 1
            while low < high:
                middle = (low + high) // 2
                if tables[start + middle] <= uniforms[t, v]:
                    low = middle + 1
                else:
                    high = middle
            states[t, v] = int(tables[node[_TARGET_OFFSET] + low]) if node[_KIND] == _SPARSE else low


def draw_discrete_variables(
    network: Network, names: Sequence[str], given: Mapping[str, np.ndarray], frame_count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Draw the states of discrete variables, each shaped (frames,), with -1 where it is absent.

    Args:
        network: The network that declares the variables.
        names: The variables to draw, each after its parents in the same frame.
        given: Encoded evidence with all their other parents, and the rows of those that have covariates.
        frame_count: The length of the sequence.
        rng: The random generator.
    """
    drawn_names = [node for name in names for node in (*network.discrete[name].auxiliary_state_counts, name)]
    given_names = [name for name in given if name in network.discrete]
    compiler = _SamplerCompiler(network, [*drawn_names, *given_names])
    for name in names:
        cpd = network.discrete[name]
        if cpd.is_sparse and cpd.state_map is None and cpd.variable.observed is None:
            for table in cpd.list_sparse_tables():
                compiler.add_sparse_node(cpd, table)
        else:
            compiler.add_dense_node(cpd, given.get(cpd.covariate_key))
    states = np.zeros((frame_count, len(compiler.columns)), np.int64)
    for name in given_names:
        states[:, compiler.columns[name]] = given[name]
    _draw_states(rng.random((frame_count, len(drawn_names))), *compiler.get_arrays(), states)
    return {name: states[:, compiler.columns[name]].copy() for name in names}


class _SamplerCompiler:
    """Builds the arguments of `_draw_states` for the variables `names`, which are the columns of its `states`."""

    def __init__(self, network: Network, names: Sequence[str]) -> None:
        self._network = network
        self.columns = {name: index for index, name in enumerate(names)}
        self._nodes: list[np.ndarray] = []
        self._edges: list[tuple[int, int, int, int]] = []
        self._tables = [np.zeros(0)]

    def get_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `nodes`, `edges` and `tables`."""
        edges = np.array(self._edges, np.int64).reshape(-1, _INITIAL_STRIDE + 1)
        return np.array(self._nodes), edges, np.concatenate(self._tables)

    def add_dense_node(self, cpd: DiscreteCPD, covariate_rows: np.ndarray | None) -> None:
        """Add a variable whose CPD is a constant, a map, or a table for all frames or for each of `covariate_rows`."""
        variable, is_constant = cpd.variable, cpd.variable.observed is not None
        edges = [] if is_constant else self._list_edges(variable.parents, variable.parent_shape, is_sparse=False)
        node = self._add_node(cpd, edges)
        if is_constant:
            node[_KIND], node[_OFFSET] = _MAP, self._add_table(np.array([variable.observed]))
        elif covariate_rows is not None:
            node[_FRAME_STRIDE] = variable.joint_state_count
            node[_OFFSET] = self._add_table(accumulate_probabilities(np.exp(cpd.compute_log_tables(covariate_rows))))
        else:
            if cpd.state_map is None:
                node[_OFFSET] = self._add_table(accumulate_probabilities(cpd.get_table()))
            else:
                node[_KIND], node[_OFFSET] = _MAP, self._add_table(cpd.state_map)
            if cpd.has_initial:
                node[_INITIAL_OFFSET] = self._add_table(accumulate_probabilities(cpd.get_initial_table()))
                node[_INITIAL_FRAMES] = variable.max_lag

    def add_sparse_node(self, cpd: DiscreteCPD, table: SparseTable) -> None:
        """Add the last variable of a sparse `table` of `cpd`, whose other variables have a lag of at most 1."""
        counts = {name: cpd.state_count for name, cpd in self._network.discrete.items()} | cpd.auxiliary_state_counts
        parents = table.scope[:-1]
        shape = tuple(counts[parent.name] for parent in parents)
        node = self._add_node(cpd, self._list_edges(parents, shape, is_sparse=True))
        probs = np.append(1.0, cpd.get_entry_probs())[table.prob_indices]
        rows = np.ravel_multi_index((table.is_initial, *table.states[:-1]), (2, *shape))
        order = np.flatnonzero(probs > 0)
        order = order[np.argsort(rows[order], kind="stable")]
        bounds = np.searchsorted(rows[order], np.arange(2 * prod(shape) + 1))
        sums = np.append(0.0, probs[order].cumsum())
        node[_KIND], node[_INITIAL_FRAMES] = _SPARSE, 1
        node[_OFFSET] = self._add_table(bounds)
        node[_INITIAL_OFFSET] = node[_OFFSET] + prod(shape)
        node[_ENTRY_OFFSET] = self._add_table(sums[1:] - sums[bounds[rows[order]]])
        node[_TARGET_OFFSET] = self._add_table(table.states[-1, order])

    def _add_node(self, cpd: DiscreteCPD, edges: list[tuple[int, int, int, int]]) -> np.ndarray:
        node = np.zeros(_NODE_LENGTH, np.int64)
        node[_FIRST_EDGE], node[_STOP_EDGE] = len(self._edges), len(self._edges) + len(edges)
        node[_STATE_COUNT], node[_IS_STATIC] = cpd.state_count, cpd.variable.is_static
        node[_ABSENT_FRAMES] = self._network.absent.get(cpd.variable.name, 0)
        self._nodes.append(node)
        self._edges += edges
        return node

    def _add_table(self, values: np.ndarray) -> int:
        """Append `values` to `tables`, and return their offset."""
        self._tables.append(values.ravel())
        return sum(map(len, self._tables[:-1]))

    def _list_edges(
        self, parents: Sequence[VariableRef], shape: Sequence[int], *, is_sparse: bool
    ) -> list[tuple[int, int, int, int]]:
        """List the row of `edges` for each of `parents`. Only a sparse table's initial rows keep the lagged axes."""
        edges = []
        for axis, parent in enumerate(parents):
            later_axes = list(zip(parents, shape, strict=True))[axis + 1 :]
            stride = prod(size for _, size in later_axes)
            initial_stride = prod(size for other, size in later_axes if is_sparse or not other.lag)
            edges.append((self.columns[parent.name], parent.lag, stride, 0 if parent.lag else initial_stride))
        return edges


def accumulate_probabilities(probs: np.ndarray) -> np.ndarray:
    """Return the cumulative sums of `probs` along the last axis, ending in exactly 1."""
    sums = probs.cumsum(axis=-1)
    return sums / sums[..., -1:]
