"""Factors: the CPDs' log scores over the hidden variables, once the known variables are fixed.

For a block of frames, a factor gives rows of log values and the row that each frame uses. A transition matrix is
therefore stored once, and a discrete emission is a look-up that copies nothing.
"""

from functools import cached_property
from math import prod

import numpy as np

from gmpitch.inference.partition import Block, Scope, VariablePartition
from gmpitch.network.cpd import ContinuousCPD, DiscreteCPD, Statistics
from gmpitch.network.variable import VariableRef
from gmpitch.options import format_value


class Factor:
    """A function of the variables in `scope`, contributed by the variable `name`.

    Attributes:
        given: The variables of the scope that select a row.
        hidden: The variables that a row spans.
        size: The length of a row.
        support: For a sparse factor, the joint state of `hidden` that each column of a row stands for.
        is_summed: Whether the scope ends with a summed variable. Its missing value has a row of its own.
    """

    support: np.ndarray | None = None
    is_neutral = False  # whether every log value is 0

    def __init__(self, partition: VariablePartition, name: str, scope: Scope) -> None:
        self.name, self.scope = name, scope
        self.given = tuple(ref for ref in scope if partition.is_given(ref))
        self.hidden = tuple(ref for ref in scope if ref not in self.given)
        self.is_summed = bool(scope) and scope[-1].name in partition.summed
        counts = partition.state_counts
        self.given_shape = tuple(counts[ref.name] + (ref.name in partition.summed) for ref in self.given)
        self.hidden_shape = tuple(counts[ref.name] for ref in self.hidden)
        self.size = prod(self.hidden_shape)
        # Axis orders for arrays with one leading axis: from `scope` to `given + hidden`, and back.
        self._row_axes = (0, *(1 + scope.index(ref) for ref in self.given + self.hidden))
        self._scope_axes = (0, *(1 + (self.given + self.hidden).index(ref) for ref in scope))

    @property
    def is_trainable(self) -> bool:
        """Whether the E-step needs this factor's posterior."""
        return False

    def refresh_parameters(self) -> bool:
        """Read the CPD's parameters again. Return False if the factor has to be rebuilt instead."""
        return True

    def compute_log_values(self, block: Block) -> np.ndarray:
        """Return the row of each frame of `block`, shaped (frames, size)."""
        raise NotImplementedError

    def compute_statistics(self, block: Block, posterior: np.ndarray) -> Statistics:
        """Return the CPD's statistics for `block`, given the `posterior` of its rows, shaped (frames, size)."""
        raise NotImplementedError

    def predict_states(self, block: Block, parent_posterior: np.ndarray) -> np.ndarray:
        """Return a summed variable's distribution (frames, states), given its parents', shaped (frames, *parents)."""
        raise NotImplementedError

    def compute_given_states(self, block: Block) -> np.ndarray:
        """Return each frame's index into `given_shape`, flattened. The result may be a view of the evidence."""
        if not self.given:
            return np.zeros(len(block), np.int64)
        joint_states = block.known[self.given[0]]
        for ref, count in zip(self.given[1:], self.given_shape[1:], strict=True):
            joint_states = joint_states * count + block.known[ref]
        return joint_states + 1 if self.is_summed else joint_states

    def expand_posterior(self, block: Block, posterior: np.ndarray) -> np.ndarray:
        """Convert a `posterior` shaped (frames, size) to one over the whole scope, shaped (frames, *scope)."""
        if self.given:
            expanded = np.zeros((len(block), prod(self.given_shape), self.size))
            expanded[np.arange(len(block)), self.compute_given_states(block)] = posterior
            posterior = expanded
        return self._view_by_scope(posterior)

    def _view_by_scope(self, rows: np.ndarray) -> np.ndarray:
        """View contiguous `rows` with the shape (any, *scope), leaving out the rows of a missing summed variable."""
        view = rows.reshape(-1, *self.given_shape, *self.hidden_shape).transpose(self._scope_axes)
        return view[..., 1:] if self.is_summed else view


class TableFactor(Factor):
    """A factor whose rows depend only on the parameters.

    Attributes:
        table: The rows. The second half serves the first `initial_frame_count` frames of a sequence.
        constant_rows: The rows of the later and of the initial frames, if the evidence does not choose them.
    """

    def __init__(self, partition: VariablePartition, name: str, scope: Scope) -> None:
        super().__init__(partition, name, scope)
        self.initial_frame_count = partition.count_initial_frames(name)
        self.is_absent, self.is_static = name in partition.network.absent, name in partition.static
        self.constant_rows = self._find_constant_rows(partition)

    @cached_property
    def table(self) -> np.ndarray:
        return np.zeros((2 * prod(self.given_shape), self.size))

    def get_row_indices(self, block: Block) -> np.ndarray:
        """Return the row of `table` that each frame of `block` uses."""
        row_indices = self.compute_given_states(block)
        if not self.initial_frame_count:
            return row_indices
        return row_indices + len(self.table) // 2 * block.get_initial_mask(self.initial_frame_count)

    def get_later_rows(self) -> np.ndarray:
        """Return the rows that can be used after the initial frames."""
        return self.table[: len(self.table) // 2]

    def compute_log_values(self, block: Block) -> np.ndarray:
        return self.table.take(self.get_row_indices(block), axis=0)

    def convert_counts(self, counts: np.ndarray) -> Statistics:
        """Return the CPD's statistics, given the expected `counts` of the entries of `table`."""
        raise NotImplementedError

    def _find_constant_rows(self, partition: VariablePartition) -> list[int] | None:
        later_row = initial_row = 0
        for ref, count in zip(self.given, self.given_shape, strict=True):
            state = partition.network.variables[ref.name].observed
            if state is None or ref.lag or (ref.name in partition.network.absent and ref.name != self.name):
                return None
            later_row = later_row * count + state
            initial_row = initial_row * count + (0 if ref.name in partition.network.absent else state)
        return [later_row, initial_row + (prod(self.given_shape) if self.initial_frame_count else 0)]


class DiscreteFactor(TableFactor):
    """The dense table of a discrete CPD."""

    def __init__(self, partition: VariablePartition, cpd: DiscreteCPD) -> None:
        variable = cpd.variable
        super().__init__(partition, variable.name, (*variable.parents, VariableRef(variable.name)))
        self.cpd = cpd
        self._lagged_axes = tuple(axis for axis, parent in enumerate(variable.parents) if parent.lag)
        self._later, initial = self._view_by_scope(self.table)
        # A parent from before the sequence is in state 0. Its other states are left impossible, which keeps a banded
        # table banded.
        is_before_start = [
            parent.lag >= self.initial_frame_count > 0 and parent.name not in partition.mapped
            for parent in variable.parents
        ]
        initial[...] = -np.inf
        self._initial = initial[tuple(slice(1 if flag else None) for flag in is_before_start)]
        if self.is_absent:
            self._initial[..., 0] = 0
        self.refresh_parameters()

    @cached_property
    def is_trainable(self) -> bool:
        return self.cpd.free_parameters > 0

    def refresh_parameters(self) -> bool:
        cpd = self.cpd
        write_weighted_logs(cpd.get_table(), cpd.options.weight, self._initial if self.is_static else self._later)
        if self._lagged_axes and not self.is_absent:
            probs = cpd.get_initial_table().reshape(self._initial_shape)
            write_weighted_logs(probs, cpd.options.weight, self._initial)
        return True

    @cached_property
    def _initial_shape(self) -> tuple[int, ...]:
        """The shape of the table, with length 1 on the lagged parents' axes."""
        return tuple(1 if axis in self._lagged_axes else count for axis, count in enumerate(self._later.shape))

    def convert_counts(self, counts: np.ndarray) -> Statistics:
        later, initial = self._view_by_scope(counts)
        if self.is_static:
            return {"probs": initial}
        return {"probs": later, "initial": initial.sum(axis=self._lagged_axes) * (not self.is_absent)}

    def predict_states(self, block: Block, parent_posterior: np.ndarray) -> np.ndarray:
        state_count = self.cpd.state_count
        predicted = parent_posterior.reshape(len(block), -1) @ self.cpd.get_table().reshape(-1, state_count)
        if self.cpd.has_initial:
            is_initial = block.get_initial_mask(self.initial_frame_count)
            initial_table = self.cpd.get_initial_table().reshape(-1, state_count)
            same_frame = parent_posterior[is_initial].sum(axis=tuple(axis + 1 for axis in self._lagged_axes))
            predicted[is_initial] = same_frame.reshape(-1, len(initial_table)) @ initial_table
        return predicted


def write_weighted_logs(probs: np.ndarray, weight: float, out: np.ndarray) -> None:
    """Write `weight * log(probs)` to `out`. A probability of 0 gives -inf at any weight."""
    with np.errstate(divide="ignore"):
        np.log(probs, out=out)
    if weight != 1:
        np.multiply(out, weight, out=out, where=probs > 0)


class OffsetFactor(TableFactor):
    """The `offsets` of a discrete variable's states."""

    def __init__(self, partition: VariablePartition, name: str, offsets: np.ndarray) -> None:
        super().__init__(partition, name, (VariableRef(name),))
        later, initial = self._view_by_scope(self.table)
        later[...] = 0 if self.is_static else offsets
        initial[...] = 0 if self.is_absent else offsets


class EndFactor(TableFactor):
    """The constraint that a sequence ends in a `final` state. The second half of `table` serves its last frame."""

    def __init__(self, partition: VariablePartition, name: str) -> None:
        super().__init__(partition, name, (VariableRef(name),))
        self.variable, self.constant_rows = partition.network.variables[name], None
        last = self._view_by_scope(self.table)[1]
        last[...] = -np.inf
        last[list(self.variable.final_states)] = 0

    def get_row_indices(self, block: Block) -> np.ndarray:
        is_constrained = block.last & block.is_complete
        if self.is_absent:
            is_constrained &= ~block.get_initial_mask(self.initial_frame_count)
        return self.compute_given_states(block) + len(self.table) // 2 * is_constrained

    def get_later_rows(self) -> np.ndarray:
        return self.table

    def describe_constraint(self) -> str:
        """Name the variable and its final states, for an error message."""
        assert self.variable.states
        names = [self.variable.states.names[state] for state in self.variable.final_states]
        return f"the `final` states {format_value(names)} of {self.name!r}"


class FrameFactor(Factor):
    """A factor that computes a new row for every frame. Its log values are multiplied by `weight`."""

    weight = 1.0

    def __init__(self, partition: VariablePartition, name: str, scope: Scope) -> None:
        super().__init__(partition, name, scope)
        self._absent_frame_count = partition.network.absent.get(name, 0)
        self._is_scored_once = name in partition.static

    def compute_full_values(self, block: Block) -> np.ndarray:
        """Return the unweighted log values of `block`, shaped (frames, *scope)."""
        raise NotImplementedError

    def select_scored_frames(self, block: Block) -> np.ndarray | None:
        """Return a mask of the frames in which the factor applies, or None if it applies in all of them."""
        if self._is_scored_once:
            return block.first
        if self._absent_frame_count and (is_absent := block.get_initial_mask(self._absent_frame_count)).any():
            return ~is_absent
        return None

    def compute_raw_values(self, block: Block) -> np.ndarray:
        """Return the rows of `block`, shaped (frames, size), before the weight and `select_scored_frames` apply."""
        values = self.compute_full_values(block)
        if self.given:
            values = values.transpose(self._row_axes)[np.arange(len(block)), *map(block.known.get, self.given)]
        values = values.reshape(len(block), self.size)
        if self.is_summed:
            values = np.where(block.known[self.given[-1]][:, None] < 0, 0.0, values)
        return values

    def compute_log_values(self, block: Block) -> np.ndarray:
        values, is_scored = self.apply_weight(self.compute_raw_values(block)), self.select_scored_frames(block)
        return values if is_scored is None else np.where(is_scored[:, None], values, 0.0)

    def apply_weight(self, log_values: np.ndarray) -> np.ndarray:
        """Multiply `log_values` by the weight. Minus infinity is kept at a weight of 0."""
        if self.weight == 0:
            return np.where(log_values == -np.inf, log_values, 0.0)
        return log_values if self.weight == 1 else log_values * self.weight


class ContinuousFactor(FrameFactor):
    """The log factor of a continuous CPD over `cpd.scopes[index]`."""

    def __init__(self, partition: VariablePartition, cpd: ContinuousCPD, scope: Scope, index: int) -> None:
        super().__init__(partition, cpd.variable.name, scope)
        self.cpd, self.index, self.weight = cpd, index, float(cpd.options.weight)

    @cached_property
    def is_trainable(self) -> bool:
        return self.cpd.free_parameters > 0 and not needs_joint_factor(self.cpd) and self.spans_parents

    @property
    def spans_parents(self) -> bool:
        """Whether the scope is the one that the CPD's statistics need."""
        return self.scope == self.cpd.variable.parents

    def compute_full_values(self, block: Block) -> np.ndarray:
        if self.name not in block.log_factors:
            block.log_factors[self.name] = self.cpd.log_factors(block.values[self.name])
        return block.log_factors[self.name][self.index]

    def compute_statistics(self, block: Block, posterior: np.ndarray) -> Statistics:
        values = block.values[self.name]
        if self.given:
            posterior = self.expand_posterior(block, posterior).reshape(len(block), -1)
        if (is_scored := self.select_scored_frames(block)) is not None:
            values, posterior = values[is_scored], posterior[is_scored]
        return self.cpd.statistics(values, posterior) if len(values) else {}


class JointStatisticsFactor(ContinuousFactor):
    """A factor of 1 over all the parents of a CPD with other `scopes`. It collects the CPD's statistics."""

    is_neutral = True

    def __init__(self, partition: VariablePartition, cpd: ContinuousCPD) -> None:
        super().__init__(partition, cpd, cpd.variable.parents, 0)

    @cached_property
    def is_trainable(self) -> bool:
        return True

    def compute_log_values(self, block: Block) -> np.ndarray:
        return np.zeros((len(block), self.size))


def needs_joint_factor(cpd: ContinuousCPD) -> bool:
    """Return whether EM trains `cpd`, although it has not exactly one factor over all its parents."""
    has_statistics = type(cpd).statistics is not ContinuousCPD.statistics
    return has_statistics and list(map(tuple, cpd.scopes)) != [cpd.variable.parents] and cpd.free_parameters > 0


class CovariateFactor(FrameFactor):
    """The table of a discrete CPD with continuous parents, which differs in every frame."""

    def __init__(self, partition: VariablePartition, cpd: DiscreteCPD) -> None:
        variable = cpd.variable
        super().__init__(partition, variable.name, (*variable.parents, VariableRef(variable.name)))
        self.cpd, self.weight = cpd, float(cpd.options.weight)

    @cached_property
    def is_trainable(self) -> bool:
        return self.cpd.free_parameters > 0

    def compute_full_values(self, block: Block) -> np.ndarray:
        return self.cpd.compute_log_tables(block.values[self.cpd.covariate_key])

    def compute_log_values(self, block: Block) -> np.ndarray:
        values = super().compute_log_values(block)
        if self._absent_frame_count and VariableRef(self.name) in self.hidden:
            # An absent variable is in state 0, which keeps it from multiplying the number of paths.
            is_absent = block.get_initial_mask(self._absent_frame_count)
            values.reshape(len(block), -1, self.cpd.state_count)[is_absent, :, 1:] = -np.inf
        return values

    def compute_statistics(self, block: Block, posterior: np.ndarray) -> Statistics:
        is_scored = self.select_scored_frames(block)
        if self.is_summed:
            is_observed = block.known[self.given[-1]] >= 0
            is_scored = is_observed if is_scored is None else is_scored & is_observed
        frames = slice(None) if is_scored is None else is_scored
        rows = block.values[self.cpd.covariate_key][frames]
        return self.cpd.statistics(rows, self.expand_posterior(block, posterior)[frames]) if len(rows) else {}

    def predict_states(self, block: Block, parent_posterior: np.ndarray) -> np.ndarray:
        tables = np.exp(self.compute_full_values(block)).reshape(len(block), -1, self.cpd.state_count)
        return np.einsum("tp,tps->ts", parent_posterior.reshape(len(block), -1), tables)


class LabelFactor(FrameFactor):
    """Holds a variable that stays in the plan to its observed state, in the frames that have one."""

    def __init__(self, partition: VariablePartition, name: str) -> None:
        super().__init__(partition, name, (VariableRef(name),))
        self._states, self._is_scored_once = np.arange(partition.state_counts[name]), False

    def compute_full_values(self, block: Block) -> np.ndarray:
        labels = block.values[self.name][:, None]
        return np.where((labels == self._states) | (labels < 0), 0.0, -np.inf)


class QueryFactor(Factor):
    """A factor of 1. The backward pass gives each frame's posterior over its scope."""

    is_neutral = True
