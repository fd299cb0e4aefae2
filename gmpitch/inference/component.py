"""A connected component of a network: its input potentials, its plan and its program."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from gmpitch.inference.factors import EndFactor
from gmpitch.inference.junction_tree import Tensor, build_plan
from gmpitch.inference.partition import Scope, VariablePartition
from gmpitch.inference.potentials import InputPotential, PackedRows
from gmpitch.inference.program import compile_program

_MAX_SAFE_LOG_RANGE = 150.0


class ConnectedComponent:
    """Hidden variables that `potentials` join to each other and to no other hidden variable.

    Attributes:
        state_counts: The number of states of each hidden variable.
        start_states: The states of the incoming message that are possible before a sequence starts.
        frame_width: The number of floats that each frame adds to a block's buffers.
    """

    def __init__(self, partition: VariablePartition, potentials: Sequence[InputPotential]) -> None:
        self.partition, self.potentials = partition, potentials
        inputs = [
            Tensor(
                partition.expand_scope(potential.hidden), index, None if potential.support is None else potential.size
            )
            for index, potential in enumerate(potentials)
        ]
        names = {ref.name for tensor in inputs for ref in tensor.scope}
        self.state_counts = {name: count for name, count in partition.state_counts.items() if name in names}
        self.plan = build_plan(inputs, self.state_counts, partition.static)
        self._compiled_masks: dict[int, np.ndarray] = {}
        self.program = compile_program(self.plan, self.state_counts, self)
        self.interface_shape = self.get_shape(self.plan.interface)
        self.static_axes = [axis for axis, ref in enumerate(self.plan.interface) if ref.name in partition.static]
        start_index = tuple(slice(None) if ref.name in partition.static else 0 for ref in self.plan.interface)
        self.start_states = np.arange(self.program.widths[0]).reshape(self.interface_shape)[start_index].ravel()
        self.end_factors = [
            factor for potential in potentials for factor in potential.factors if isinstance(factor, EndFactor)
        ]
        table_width = sum(
            layout.width for index, layout in self.program.layouts.items() if potentials[index].table is not None
        )
        self.frame_width = sum(self.program.widths[1:]) - table_width + len(potentials) + 2
        self._max_lag = max((ref.lag for ref in self.plan.incoming.scope), default=0)
        self._lagged_potentials = [
            potential
            for potential, tensor in zip(potentials, inputs, strict=True)
            if any(ref.lag for ref in tensor.scope)
        ]
        self._path_digits = list(self._list_path_digits())
        self._packed_tables: dict[tuple[int, int], PackedRows] = {}
        self._log_range: float | None = None

    def refresh_parameters(self) -> bool:
        """Read the factors' tables again. Return False if an entry that the program skips has become possible."""
        for potential in self.potentials:
            potential.refresh_parameters()
        self._packed_tables, self._log_range = {}, None
        return not any(
            (self._compute_possible_mask(index) > mask).any() for index, mask in self._compiled_masks.items()
        )

    def get_shape(self, scope: Scope) -> tuple[int, ...]:
        """Return the number of states of each variable of `scope`."""
        return tuple(self.state_counts[ref.name] for ref in scope)

    @property
    def operation_count(self) -> int:
        """The number of products in a frame, before any are skipped."""
        return sum(step.operation_count for step in self.plan.steps)

    @property
    def transition_log_range(self) -> float:
        """A bound, in nats, on how much the state of one frame can favour any continuation; inf if there is none."""
        if self._log_range is None:
            ranges = (potential.compute_log_range() for potential in self._lagged_potentials)
            self._log_range = np.inf if self.static_axes else self._max_lag * sum(ranges)
        return self._log_range

    @property
    def is_underflow_safe(self) -> bool:
        """Whether every state can follow every other with enough probability that underflow loses nothing."""
        return self.transition_log_range < _MAX_SAFE_LOG_RANGE

    def get_packed_table(self, potential: int, semiring: int) -> PackedRows:
        """Return the table of the `potential` with this index in `semiring`, packing it on first use."""
        key = (potential, semiring)
        if key not in self._packed_tables:
            self._packed_tables[key] = self.potentials[potential].pack_table(self.program.layouts[potential], semiring)
        return self._packed_tables[key]

    def split_path(self, path: np.ndarray) -> dict[str, np.ndarray]:
        """Return each hidden variable's states along a traced `path`, which is shaped (..., rows, frames)."""
        return {
            name: path[..., row, :] if count is None else path[..., row, :] // stride % count
            for name, row, stride, count in self._path_digits
        }

    def _list_path_digits(self) -> Iterator[tuple[str, int, int, int | None]]:
        """Yield each variable's name, its row in a path, and its stride and state count if it shares that row."""
        for row, scope in enumerate(self.program.path_scopes):
            for axis, ref in enumerate(scope):
                if ref.lag == 0:
                    count = self.state_counts[ref.name] if len(scope) > 1 else None
                    yield ref.name, row, prod(self.get_shape(scope[axis + 1 :])), count

    def locate_entries(self, potential: int, axes: Scope) -> np.ndarray | None:
        """See `PotentialSource`."""
        hidden, shape = self.potentials[potential].hidden, self.get_shape(axes)
        if hidden == axes:
            return None
        grids = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
        states = [np.broadcast_to(self.partition.compute_states(ref, grids), shape) for ref in hidden]
        return np.asarray(np.ravel_multi_index(states, self.potentials[potential].hidden_shape))

    def get_possible_mask(self, potential: int) -> np.ndarray | None:
        """See `PotentialSource`."""
        if self.potentials[potential].table is None:
            return None
        mask = self._compute_possible_mask(potential)
        if not mask.all():
            self._compiled_masks[potential] = mask
        return mask

    def list_sparse_states(self, potential: int) -> tuple[np.ndarray, ...]:
        """See `PotentialSource`."""
        support = self.potentials[potential].support
        assert support is not None
        return np.unravel_index(support, self.potentials[potential].hidden_shape)

    def _compute_possible_mask(self, potential: int) -> np.ndarray:
        table = self.potentials[potential].table
        assert table is not None
        return table.max(axis=0) > -np.inf
