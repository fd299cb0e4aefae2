"""One component's forward and backward pass over one block of frames, with the buffers that they fill."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmpitch.inference.arena import Arena
from gmpitch.inference.component import ConnectedComponent
from gmpitch.inference.errors import UnderflowError, UnreachableEndError, ZeroProbabilityError
from gmpitch.inference.kernels import backward, forward, log_space, small_chain, traceback
from gmpitch.inference.kernels.encoding import (
    GRADIENTS,
    INCOMING,
    LANE_COUNT,
    LOG_SUM_PRODUCT,
    MAX_PRODUCT,
    MIN_LOG_PEAK,
    OUTGOING,
    START_ROW,
    SUM_PRODUCT,
    UNIT,
)
from gmpitch.inference.kernels.packing import add_columns
from gmpitch.inference.partition import Block
from gmpitch.inference.potentials import PackedRows
from gmpitch.runtime.compilation import copy_aligned, get_address

_UPPER_BOUND_FLOOR = 1e-190
_FRAME_INDICES = np.arange(2**16)
_UNITS = {MAX_PRODUCT: np.zeros(1), SUM_PRODUCT: np.ones(1), LOG_SUM_PRODUCT: np.zeros(1)}
_UNIT_BUFFERS = {semiring: copy_aligned(unit) for semiring, unit in _UNITS.items()}


class ForwardOptions(NamedTuple):
    """How a forward pass runs.

    Attributes:
        semiring: One of the constants of `kernels/encoding.py`.
        beam: Under max-product, states more than this many nats below a frame's best are pruned.
        top_k: Under max-product, the number of states that each frame keeps.
        tolerance: Under sum-product, the factor by which a message's sum may differ from 1.
    """

    semiring: int
    beam: float = np.inf
    top_k: int = 2**62
    tolerance: float = 1.0

    @property
    def is_pruned(self) -> bool:
        return self.beam < np.inf or self.top_k < 2**62


class BlockPass:
    """The buffers of `component` for up to `capacity` frames. Frames are loaded, and then run, in one or more pieces.

    Args:
        component: The component.
        options: How the forward pass runs.
        start: The index of the first frame within the evidence.
        capacity: The number of frames to allocate.
        incoming: The message before the first frame, unless that starts a sequence.

    Attributes:
        frame_count: The number of frames loaded.
        messages: The score of each state of the interface after each frame, shaped (capacity, states).
        scores: The log constant that was removed in each frame, shaped (capacity,).
        table: The buffer table.
    """

    def __init__(
        self,
        component: ConnectedComponent,
        options: ForwardOptions,
        start: int,
        capacity: int,
        incoming: np.ndarray | None,
    ) -> None:
        self.component, self.options, self.start, self.capacity = component, options, start, capacity
        self.frame_count = self._run_count = 0
        program, semiring, potentials = component.program, options.semiring, component.potentials
        widths = program.widths
        frame_potentials = [index for index in program.layouts if potentials[index].table is None]
        # The arena has an array for each buffer, which is empty if the buffer is stored elsewhere, and the workspace.
        lengths = [0] * len(widths)
        lengths[INCOMING] = (capacity + 2) * widths[INCOMING]
        for buffer in program.result_buffers:
            lengths[buffer] = capacity * widths[buffer]
        workspace_length = program.workspace_length
        for index in frame_potentials:
            lengths[program.layouts[index].buffer] = capacity * program.layouts[index].width
            workspace_length = max(workspace_length, 2 * (potentials[index].size + LANE_COUNT))
        arena = self._arena = Arena([*lengths, workspace_length], zeros=False)
        self.workspace = arena.get_address(-1)

        # Row 0 of the messages starts a sequence, row 1 continues one, and row t + 2 follows frame t.
        self._all_messages = arena.get_rows(INCOMING, capacity + 2, widths[INCOMING])
        self._all_messages[:2] = 0.0 if semiring == SUM_PRODUCT else -np.inf
        self._all_messages[0, component.start_states] = _UNITS[semiring]
        if incoming is not None:
            self._all_messages[1] = incoming
        self.messages = self._all_messages[2:]
        self.is_last = np.empty(capacity, bool)
        self.scores, self.normalisers = np.empty(capacity), np.empty(capacity)
        self.elements = np.empty(len(widths), np.int64)

        self._frame_indices = _FRAME_INDICES if capacity < len(_FRAME_INDICES) else np.arange(capacity + 1)
        self._incoming_rows = self._frame_indices[1 : capacity + 1].copy()
        frames = get_address(self._frame_indices)
        table = [(arena.get_address(buffer), 0, frames, 8 * width, 0) for buffer, width in enumerate(widths)]
        message_address, message_bytes = table[INCOMING][0], 8 * widths[INCOMING]
        table[INCOMING] = (message_address, 0, get_address(self._incoming_rows), message_bytes, 0)
        table[OUTGOING] = (message_address + 2 * message_bytes, 0, frames, message_bytes, 0)
        table[UNIT] = (get_address(_UNIT_BUFFERS[semiring]), 0, frames, 0, 0)
        self.packed: dict[int, PackedRows] = {}
        self._table_rows: dict[int, np.ndarray] = {}
        for index, layout in program.layouts.items():
            if potentials[index].table is None:
                packed = PackedRows(arena.get_rows(layout.buffer, capacity, layout.width), np.empty(capacity))
                rows = frames
            else:
                packed = component.get_packed_table(index, semiring)
                self._table_rows[index] = np.empty(capacity, np.int64)
                rows = get_address(self._table_rows[index])
            self.packed[index] = packed
            table[layout.buffer] = (
                get_address(packed.values),
                0,
                rows,
                8 * layout.width,
                get_address(packed.log_scales),
            )
        self.table = np.array(table, np.int64)
        self.is_small_chain = program.is_small_chain and semiring != LOG_SUM_PRODUCT

    @property
    def byte_count(self) -> int:
        return 8 * self.capacity * self.component.frame_width

    @property
    def incoming(self) -> np.ndarray:
        """The message before the first frame."""
        return self._all_messages[1]

    @property
    def outgoing(self) -> np.ndarray:
        """The message after the last frame that has been run."""
        return self._all_messages[self._run_count + 1]

    def load_frames(self, block: Block) -> None:
        """Append the frames of `block`: compute each potential's rows, or their indices into its table."""
        self._block, component = block, self.component
        start = self.frame_count
        stop = self.frame_count = start + len(block.first)
        self.is_last[start:stop] = block.last
        self._incoming_rows[start:stop][block.first] = START_ROW
        for index, layout in component.program.layouts.items():
            potential = component.potentials[index]
            if potential.table is None:
                values, log_scales = self.packed[index]
                rows = PackedRows(values[start:stop], log_scales[start:stop])
                potential.pack_frames(block, layout, self.options.semiring, rows, self.workspace)
            else:
                self._table_rows[index][start:stop] = potential.get_row_indices(block)

    def run_forward(self) -> np.ndarray:
        """Run the frames that were loaded last, and return their `scores`.

        Raises:
            UnderflowError: Under sum-product on probabilities, a message is too small.
            ZeroProbabilityError: Under the other semirings, no path reaches a frame.
        """
        start, stop = self._run_count, self.frame_count
        if self.options.semiring == SUM_PRODUCT:
            self._run_sum_product(0.0)
        else:
            frame = self._run_on_logs(start, MIN_LOG_PEAK)
            while frame < stop:
                if not self.messages[frame].max() > -np.inf:
                    raise self._diagnose_failure(frame)
                self._recentre_frame(frame)
                frame = self._run_on_logs(frame, -np.inf)
        self._run_count = stop
        return self.scores[start:stop]

    def run_bounded_forward(self, upper_incoming: np.ndarray | None) -> np.ndarray:
        """Run sum-product as an upper bound and as a lower bound on the exact result, and check that they agree.

        Args:
            upper_incoming: The upper bound's message before the block, if it continues another.

        Returns:
            The upper bound's message after the block.

        Raises:
            UnderflowError: The bounds differ.
        """
        lower_incoming = self.incoming.copy()
        if upper_incoming is not None:
            self.incoming[:] = upper_incoming
        self._run_sum_product(_UPPER_BOUND_FLOOR)
        upper_normalisers, upper_outgoing = self.normalisers.copy(), self.messages[-1].copy()
        self.incoming[:] = lower_incoming
        self.run_forward()
        if not (upper_normalisers <= self.normalisers * (1 + 1e-11)).all():
            raise UnderflowError
        return upper_outgoing

    def _run_sum_product(self, floor: float) -> None:
        stop, scores, normalisers = self.frame_count, self.scores, self.normalisers
        if self.is_small_chain:
            tolerance = self.options.tolerance
            frame = small_chain.run_sum_product(self.table, self.is_last, scores, normalisers, stop, floor, tolerance)
        else:
            program = self.component.program
            arrays = (program.code, self.table, scores, normalisers, self.workspace)
            frame = forward.run_sum_product(*arrays, stop, floor, *program.code_paths[:2])
        if frame < stop:
            raise UnderflowError

    def _run_on_logs(self, start: int, min_peak: float) -> int:
        code, options, stop = self.component.program.code, self.options, self.frame_count
        if options.semiring == LOG_SUM_PRODUCT:
            return log_space.run_log_forward(code, self.table, self.scores, start, stop, min_peak)
        if self.is_small_chain and not options.is_pruned:
            return small_chain.run_max_product(self.table, self.is_last, self.scores, start, stop, min_peak)
        arrays = (code, self.table, self.is_last, self.scores, self.workspace)
        beam, code_paths = options.beam if options.is_pruned else None, self.component.program.code_paths
        return forward.run_max_product(*arrays, start, stop, min_peak, beam, options.top_k, *code_paths)

    def _recentre_frame(self, frame: int) -> None:
        """Shift each potential's row in `frame` so that the best reachable state scores 0.

        Packing shifts a row by its maximum. If that belongs to an unreachable state, all reachable states can lie so
        far below it that adding their scores would round away the message.
        """
        program = self.component.program
        path = np.empty((len(program.path_scopes), 1), np.int64)
        traceback.trace_best_path(program.code, self.table, self.elements, path, -frame, frame, frame + 1, -1)
        for index, layout in program.layouts.items():
            if index not in self._table_rows:
                values, log_scales = self.packed[index]
                shift = values[frame, self.elements[layout.buffer]]
                values[frame, : len(layout.gather_indices) or self.component.potentials[index].size] -= shift
                log_scales[frame] += shift

    def _diagnose_failure(self, frame: int) -> ZeroProbabilityError:
        """Return the error for a `frame` that no path reaches, naming the `final` states if they are the cause."""
        end_factors = self.component.end_factors
        if end_factors and self.is_last[frame] and self._block.is_complete:
            offset = frame - self._run_count
            retry = BlockPass(self.component, self.options, self.start + frame, 1, self._all_messages[frame + 1])
            retry.load_frames(replace(self._block[offset : offset + 1], is_complete=False))
            retry.run_forward()
            constraint = " and ".join(factor.describe_constraint() for factor in end_factors)
            return UnreachableEndError(self.start + frame, None, constraint)
        return ZeroProbabilityError(self.start + frame)

    def trace_best_path(self, path: np.ndarray, path_start: int, stop: int, state: int) -> int:
        """Write the best path to `path`, whose first column is frame `path_start` of the evidence.

        Args:
            path: Shaped (rows, frames).
            path_start: The earliest frame to trace.
            stop: The frame after the latest.
            state: The state in that latest frame, or -1 for the best.

        Returns:
            The state before the earliest frame traced, or -1 if that frame starts a sequence.
        """
        offset = self.start - path_start
        frames = (offset, max(-offset, 0), min(stop - self.start, self.frame_count), state)
        if self.is_small_chain:
            return small_chain.trace_best_path(self.table, path, *frames)
        return traceback.trace_best_path(self.component.program.code, self.table, self.elements, path, *frames)


class BackwardPass:
    """The backward pass over a full `block_pass` of sum-product, and the posteriors that it gives.

    Args:
        block_pass: The forward pass.
        is_last: For each frame, whether later evidence is to be ignored.
        outgoing: The `incoming_gradient` of the next block, if there is one.
        requested: The indices of the potentials whose posteriors will be read. One that has a table maps to a padded
            array, shaped like its packed table, to which the gradient is added. The others map to None.
    """

    def __init__(
        self,
        block_pass: BlockPass,
        is_last: np.ndarray,
        outgoing: np.ndarray | None,
        requested: Mapping[int, np.ndarray | None],
    ) -> None:
        self._pass, program, frame_count = block_pass, block_pass.component.program, block_pass.frame_count
        buffers = [program.layouts[index].buffer for index, gradient in requested.items() if gradient is None]
        if not block_pass.is_small_chain:
            buffers += program.result_buffers
        state_count = program.widths[INCOMING]
        lengths = [frame_count * program.widths[buffer] for buffer in buffers]
        self._arena = Arena([*lengths, (frame_count + 2) * state_count], zeros=True)
        self._arena_indices = {buffer: index for index, buffer in enumerate(buffers)}
        self._message_gradients = self._arena.get_rows(-1, frame_count + 2, state_count)
        if outgoing is not None:
            self._message_gradients[-1] = outgoing
        addresses = [0] * len(program.widths)
        addresses[INCOMING] = self._arena.get_address(-1)
        addresses[OUTGOING] = addresses[INCOMING] + 2 * 8 * state_count
        for buffer, index in self._arena_indices.items():
            addresses[buffer] = self._arena.get_address(index)
        for index, gradient in requested.items():
            if gradient is not None:
                addresses[program.layouts[index].buffer] = get_address(gradient)
        table = block_pass.table
        table[:, GRADIENTS] = addresses
        if block_pass.is_small_chain:
            small_chain.run_backward(table, is_last, block_pass.normalisers, block_pass.workspace)
        elif block_pass.options.semiring == SUM_PRODUCT:
            backward.run_backward(program.code, table, is_last, block_pass.normalisers, block_pass.workspace)
        else:
            log_space.run_log_backward(program.code, table, is_last)

    @property
    def incoming_gradient(self) -> np.ndarray:
        """The gradient of the message before the block."""
        return self._message_gradients[1]

    def compute_interface_posterior(self, out: np.ndarray | None = None) -> np.ndarray:
        """Return the posterior of the interface, shaped (frames, joint states), in `out` if that is given."""
        factor = self._pass.messages if self._pass.options.semiring == SUM_PRODUCT else 1.0
        return np.multiply(self._message_gradients[2:], factor, out=out)

    def compute_frame_posterior(self, potential: int) -> np.ndarray:
        """Return the posterior of a requested `potential` that has no table, shaped (frames, size)."""
        component = self._pass.component
        layout = component.program.layouts[potential]
        gradient = self._arena.get_rows(self._arena_indices[layout.buffer], self._pass.frame_count, layout.width)
        return convert_gradient(
            component, potential, self._pass.options.semiring, self._pass.packed[potential], gradient
        )


def convert_gradient(
    component: ConnectedComponent, potential: int, semiring: int, packed: PackedRows, gradient: np.ndarray
) -> np.ndarray:
    """Convert the `gradient` of a `potential`'s `packed` rows to posteriors in its own order, shaped (rows, size)."""
    posterior = gradient * packed.values if semiring == SUM_PRODUCT else gradient
    gather_indices, size = component.program.layouts[potential].gather_indices, component.potentials[potential].size
    if not len(gather_indices):
        return posterior if posterior.shape[1] == size else np.ascontiguousarray(posterior[:, :size])
    unpacked = np.zeros((len(posterior), size))
    add_columns(unpacked, gather_indices, posterior)
    return unpacked
