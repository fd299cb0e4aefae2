"""Factors of the CPDs that list their nonzero entries: edges, large deterministic maps and explicit durations."""

from functools import cached_property
from math import prod

import numpy as np

from gmpitch.inference.factors import Factor, TableFactor, write_weighted_logs
from gmpitch.inference.partition import Block, Scope, VariablePartition
from gmpitch.network.cpd import DiscreteCPD, Statistics
from gmpitch.network.sparse import SparseTable

# A row spans all joint states of the hidden variables if there are at most this many, or a quarter are possible.
MAX_DENSE_SIZE = 256


class _Entries:
    """The entries of a sparse `table` of `cpd`, by row and column of its `factor`, sorted by row.

    Attributes:
        rows: The flattened state of the given variables, offset by their number of states for the initial frames.
        columns: The position in a row.
        support: The flattened state of the hidden variables in each column, or None if the columns are all states.
        log_values: The weighted log probability of each entry.
    """

    def __init__(self, factor: Factor, cpd: DiscreteCPD, table: SparseTable, is_absent: bool) -> None:
        self._cpd = cpd
        probs = self._get_probs()
        self._prob_count = len(probs)
        states, prob_indices, is_initial = table.states, table.prob_indices, table.is_initial
        if is_absent:
            states, prob_indices, is_initial = _replace_initial_entries(table)
        is_possible = probs[prob_indices] > 0
        self._zero_indices = np.unique(prob_indices[~is_possible])

        def flatten_states(refs: Scope, shape: tuple[int, ...], joint_states: np.ndarray) -> np.ndarray:
            for ref, count in zip(refs, shape, strict=True):
                joint_states = joint_states * count + states[table.scope.index(ref)]
            return joint_states[is_possible]

        rows = flatten_states(factor.given, factor.given_shape, is_initial.astype(np.int64))
        columns = flatten_states(factor.hidden, factor.hidden_shape, np.zeros(len(is_initial), np.int64))
        support, sparse_columns = np.unique(columns, return_inverse=True)
        is_dense = factor.size <= max(MAX_DENSE_SIZE, 4 * len(support) if MAX_DENSE_SIZE else 1)
        order = np.argsort(rows, kind="stable")
        self.rows, self.columns = rows[order], (columns if is_dense else sparse_columns)[order]
        self.support = None if is_dense else support
        self._prob_indices = prob_indices[is_possible][order]
        self.log_values = np.empty(len(order))

    def refresh_values(self) -> bool:
        """Read the CPD's probabilities again. Return False if an entry that was left out is now possible."""
        probs = self._get_probs()
        write_weighted_logs(probs[self._prob_indices], self._cpd.options.weight, self.log_values)
        return not probs[self._zero_indices].any()

    def convert_counts(self, entry_counts: np.ndarray) -> Statistics:
        """Return the CPD's statistics, given the expected count of each entry."""
        counts = np.bincount(self._prob_indices, entry_counts, self._prob_count)
        return self._cpd.convert_entry_counts(counts[1:])

    def _get_probs(self) -> np.ndarray:
        """Return the constant 1 and then the CPD's probabilities, to which `SparseTable.prob_indices` refers."""
        return np.append(1.0, self._cpd.get_entry_probs())


def _replace_initial_entries(table: SparseTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the entries of a deterministic variable that is absent, and so in state 0, in the initial frames."""
    later = table.states[:, ~table.is_initial]
    initial = later.copy()
    initial[-1] = 0
    count = later.shape[1]
    return np.hstack([later, initial]), np.zeros(2 * count, np.int64), np.arange(2 * count) >= count


class SparseTableFactor(TableFactor):
    """A sparse table whose variables are all hidden. It has a row for the later and one for the initial frames."""

    def __init__(self, partition: VariablePartition, cpd: DiscreteCPD, table: SparseTable) -> None:
        super().__init__(partition, cpd.variable.name, table.scope)
        self.cpd, self._entries = cpd, _Entries(self, cpd, table, self.is_absent)
        self.support = self._entries.support
        self.size = self.size if self.support is None else len(self.support)
        if not table.is_initial.any() and not self.is_absent:
            self.initial_frame_count, self.constant_rows = 0, [0, 0]
        self.table[...] = -np.inf
        self.refresh_parameters()

    @cached_property
    def is_trainable(self) -> bool:
        return self.cpd.free_parameters > 0

    def refresh_parameters(self) -> bool:
        is_valid = self._entries.refresh_values()
        self.table[self._entries.rows, self._entries.columns] = self._entries.log_values
        return is_valid

    def convert_counts(self, counts: np.ndarray) -> Statistics:
        return self._entries.convert_counts(counts[self._entries.rows, self._entries.columns])


class SparseLookupFactor(Factor):
    """A sparse table with given variables. It has too many rows to store, so each frame looks up its entries."""

    def __init__(self, partition: VariablePartition, cpd: DiscreteCPD, table: SparseTable) -> None:
        name = cpd.variable.name
        super().__init__(partition, name, table.scope)
        is_absent = name in partition.network.absent
        self.cpd, self._entries = cpd, _Entries(self, cpd, table, is_absent)
        self.support = self._entries.support
        self.size = self.size if self.support is None else len(self.support)
        self._initial_frame_count = partition.count_initial_frames(name) if table.is_initial.any() or is_absent else 0
        self.refresh_parameters()

    @cached_property
    def is_trainable(self) -> bool:
        return self.cpd.free_parameters > 0

    def refresh_parameters(self) -> bool:
        return self._entries.refresh_values()

    def compute_log_values(self, block: Block) -> np.ndarray:
        frames, entries = self._find_entries(block)
        values = np.full((len(block), self.size), -np.inf)
        values[frames, self._entries.columns[entries]] = self._entries.log_values[entries]
        return values

    def compute_statistics(self, block: Block, posterior: np.ndarray) -> Statistics:
        frames, entries = self._find_entries(block)
        weights = posterior[frames, self._entries.columns[entries]]
        return self._entries.convert_counts(np.bincount(entries, weights, len(self._entries.rows)))

    def _find_entries(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return all pairs of a frame and an entry in that frame's row, as two index arrays."""
        rows = self.compute_given_states(block)
        if self._initial_frame_count:
            rows = rows + prod(self.given_shape) * block.get_initial_mask(self._initial_frame_count)
        starts, stops = self._entries.rows.searchsorted(rows), self._entries.rows.searchsorted(rows, side="right")
        counts = stops - starts
        frames = np.repeat(np.arange(len(block)), counts)
        return frames, np.arange(len(frames)) + (stops - counts.cumsum())[frames]


def build_sparse_factors(partition: VariablePartition, cpd: DiscreteCPD) -> list[Factor]:
    """Return a factor for each sparse table of `cpd`."""
    return [
        (SparseLookupFactor if any(map(partition.is_given, table.scope)) else SparseTableFactor)(partition, cpd, table)
        for table in cpd.list_sparse_tables()
    ]
