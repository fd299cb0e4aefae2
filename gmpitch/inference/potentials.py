"""Input potentials: the factors of a network, grouped by their hidden variables and packed for the kernels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmpitch.inference.arena import Arena
from gmpitch.inference.factors import (
    ContinuousFactor,
    CovariateFactor,
    DiscreteFactor,
    EndFactor,
    Factor,
    LabelFactor,
    OffsetFactor,
    TableFactor,
)
from gmpitch.inference.kernels.encoding import LANE_COUNT, MAX_LOG_DRIFT, MAX_PRODUCT, SUM_PRODUCT
from gmpitch.inference.kernels.packing import exponentiate_rows, pack_rows
from gmpitch.inference.partition import Block, Scope, VariablePartition
from gmpitch.inference.program import NO_INDICES, Layout
from gmpitch.inference.sparse_factors import build_sparse_factors
from gmpitch.runtime.compilation import allocate_padded, get_address

_MAX_MERGED_SIZE = 512  # Up to this size, adding table rows in each frame is cheaper than a step for each table.
_NO_ADDENDS = np.zeros((0, 0))
_ALL_ROWS = np.zeros(0, bool)


class PackedRows(NamedTuple):
    """Rows in a step's layout and semiring, and the log constant that was removed from each."""

    values: np.ndarray
    log_scales: np.ndarray


class InputPotential:
    """The sum of the log values of `factors`, which have the same hidden variables.

    Attributes:
        table: All the potential's rows, if frames only choose among them. Otherwise None: each frame has its own row.
        is_constant: Whether `table` is the sum of the factors' `constant_rows`.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = factors
        self.hidden, self.hidden_shape = factors[0].hidden, factors[0].hidden_shape
        self.size, self.support = factors[0].size, factors[0].support
        constant = [factor for factor in factors if isinstance(factor, TableFactor) and factor.constant_rows]
        self._initial_frame_count = max((factor.initial_frame_count for factor in constant), default=0)
        self._constant = [factor for factor in constant if factor.initial_frame_count in (0, self._initial_frame_count)]
        self._varying = [factor for factor in factors if factor not in self._constant and not factor.is_neutral]
        self.is_constant = len(self._constant) == len(factors)
        self._lookup = factors[0] if len(factors) == 1 and isinstance(factors[0], TableFactor) else None
        self._constant_values = allocate_padded((2, self.size), zeros=True) if self._constant else _NO_ADDENDS
        self.table: np.ndarray | None = None
        if self.is_constant:
            self.table = self._constant_values
        elif self._lookup:
            self.table = self._lookup.table
        self.refresh_parameters()

    def refresh_parameters(self) -> None:
        """Read the factors' tables again."""
        for index, factor in enumerate(self._constant):
            assert factor.constant_rows
            if index == 0:
                factor.table.take(factor.constant_rows, axis=0, out=self._constant_values, mode="clip")
            else:
                self._constant_values += factor.table[factor.constant_rows]

    def get_row_indices(self, block: Block) -> np.ndarray | int:
        """Return the row of `table` that each frame of `block` uses."""
        if self._lookup and not self.is_constant:
            return self._lookup.get_row_indices(block)
        return block.get_initial_mask(self._initial_frame_count) if self._initial_frame_count else 0

    def compute_log_range(self) -> float:
        """Return how far apart the log values of a row can be after the initial frames; inf if that is unknown."""
        if self.support is not None or (self._varying and not self._lookup):
            return np.inf
        rows = self._lookup.get_later_rows() if self._varying and self._lookup else self._constant_values[:1]
        if not rows.size:
            return 0.0
        lowest = rows.min()
        return float(rows.max() - lowest) if lowest > -np.inf else np.inf

    def pack_table(self, layout: Layout, semiring: int) -> PackedRows:
        """Return `table` in the given `layout` and `semiring`."""
        assert self.table is not None
        values = Arena([len(self.table) * layout.width], zeros=False).get_rows(0, len(self.table), layout.width)
        packed = PackedRows(values, np.empty(len(self.table)))
        workspace = np.empty(2 * (self.size + LANE_COUNT))
        inputs = (self.table, 1.0, _ALL_ROWS, _NO_ADDENDS, NO_INDICES)
        pack_rows(*inputs, layout.gather_indices, *packed, get_address(workspace), 0.0)
        if semiring == SUM_PRODUCT:
            exponentiate_rows(packed.values)
        elif semiring == MAX_PRODUCT and len(layout.segment_offsets):
            gathered = packed.values[:, : len(layout.gather_indices)]
            peaks = np.maximum.reduceat(gathered, layout.segment_offsets, axis=1)
            packed.values[:, -len(layout.segment_offsets) :] = peaks
        return packed

    def pack_frames(self, block: Block, layout: Layout, semiring: int, out: PackedRows, workspace: int) -> None:
        """Write the row of each frame of `block` to `out`, in the given `layout` and `semiring`.

        Each factor is shifted to a maximum of 0 before it is added, so that one huge score absorbs no other factor.
        `workspace` is the address of at least 2 * (size + LANE_COUNT) floats.
        """
        addends, addend_rows, earlier_log_scales = self._constant_values, NO_INDICES, None
        if self._constant:
            addend_rows = np.empty(len(block), np.int64)
            addend_rows[:] = self.get_row_indices(block)
        for factor in self._varying[:-1]:
            partial = PackedRows(allocate_padded((len(block), self.size)), np.empty(len(block)))
            pack_rows(*_compute_values(factor, block), addends, addend_rows, NO_INDICES, *partial, workspace, 0.0)
            addends, addend_rows = partial.values, np.arange(len(block))
            earlier_log_scales = partial.log_scales + (0 if earlier_log_scales is None else earlier_log_scales)
        if self._varying:
            inputs = _compute_values(self._varying[-1], block)
        else:
            inputs = np.zeros((len(block), self.size)), 1.0, _ALL_ROWS
        max_drift = 0.0 if semiring == SUM_PRODUCT else MAX_LOG_DRIFT
        pack_rows(*inputs, addends, addend_rows, layout.gather_indices, *out, workspace, max_drift)
        if earlier_log_scales is not None:
            out.log_scales[:] += earlier_log_scales
        if semiring == SUM_PRODUCT:
            exponentiate_rows(out.values)


def _compute_values(factor: Factor, block: Block) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the `values`, `weight` and `is_scored` that `pack_rows` needs for `factor` in `block`."""
    if isinstance(factor, ContinuousFactor) and factor.weight > 0:
        values, is_scored = factor.compute_raw_values(block), factor.select_scored_frames(block)
        return np.ascontiguousarray(values, np.float64), factor.weight, _ALL_ROWS if is_scored is None else is_scored
    return np.ascontiguousarray(factor.compute_log_values(block), np.float64), 1.0, _ALL_ROWS


def build_factors(partition: VariablePartition) -> list[Factor]:
    """Return every factor of the partition's network. A discrete variable's own table precedes its other factors."""
    network, named = partition.network, partition.pattern.named
    factors: list[Factor] = []
    for name, cpd in network.discrete.items():
        has_table = partition.has_table_factor(name)
        if has_table and cpd.is_sparse:
            factors += build_sparse_factors(partition, cpd)
        elif has_table:
            factors.append((CovariateFactor if cpd.variable.covariates else DiscreteFactor)(partition, cpd))
        if cpd.offsets is not None:
            factors.append(OffsetFactor(partition, name, cpd.offsets))
        if cpd.variable.final_states:
            factors.append(EndFactor(partition, name))
        if name in named and (not has_table or name in partition.hidden or cpd.variable.observed is not None):
            factors.append(LabelFactor(partition, name))
    for name, family in network.continuous.items():
        if name in named:
            scopes = map(tuple, family.scopes)
            factors += [ContinuousFactor(partition, family, scope, index) for index, scope in enumerate(scopes)]
    return factors


def group_factors(factors: Sequence[Factor]) -> Iterator[InputPotential]:
    """Merge the `factors` that have the same hidden variables, except for sparse factors and large look-up tables."""
    groups: dict[Scope | Factor, list[Factor]] = {}
    for factor in factors:
        is_lookup = isinstance(factor, TableFactor) and not factor.constant_rows
        is_separate = factor.support is not None or (is_lookup and factor.size > _MAX_MERGED_SIZE)
        groups.setdefault(factor if is_separate else factor.hidden, []).append(factor)
    return map(InputPotential, groups.values())
