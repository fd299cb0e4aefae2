"""Compilation of a plan into the integer tables of `kernels/encoding.py`, with a layout for each input potential."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Protocol

import numpy as np

from gmpitch.inference.junction_tree import UNIT_TENSOR, Plan, Step, Tensor
from gmpitch.inference.kernels import encoding, small_chain
from gmpitch.inference.kernels.encoding import LANE_COUNT, MAX_TILE_WIDTH, MIN_VECTOR_WIDTH
from gmpitch.inference.partition import Scope
from gmpitch.inference.tiling import Tile, Tiling, tile_by_bands, tile_by_diagonals

NO_INDICES = np.zeros(0, np.int64)
_MIN_TILED_TERMS = 13  # With fewer terms, selecting among them costs more than it saves.


class PotentialSource(Protocol):
    """What the compiler needs to know about the input potentials, which it refers to by index."""

    def locate_entries(self, potential: int, axes: Scope) -> np.ndarray | None:
        """Return the index, in the potential's row, of each joint state of `axes`; None if they are in that order."""

    def get_possible_mask(self, potential: int) -> np.ndarray | None:
        """Return which elements of the potential's row can be nonzero; None if that depends on the evidence."""

    def list_sparse_states(self, potential: int) -> tuple[np.ndarray, ...]:
        """Return, for each variable of a sparse potential, its state in each element of the row."""


@dataclass(frozen=True)
class Layout:
    """How an input potential is stored in its `buffer`.

    Attributes:
        gather_indices: The element of the potential's row in each column; empty if they are in their own order.
        width: The length of a stored row. Columns after the values hold their range, and then the segments' peaks.
        segment_offsets: The first column of each segment whose maximum max-product keeps.
    """

    buffer: int
    gather_indices: np.ndarray
    width: int
    segment_offsets: np.ndarray


@dataclass(frozen=True)
class Program:
    """A compiled plan.

    Attributes:
        code: The steps and their index arrays.
        widths: The length of a row of each buffer.
        layouts: The layout of each input potential, by index.
        result_buffers: The buffers between steps.
        path_scopes: The variables whose joint state each row of a traced path holds.
        workspace_length: The number of floats of scratch memory that the kernels need.
        is_small_chain: Whether the kernels of `small_chain.py` can run it.
        code_paths: The `uses_loops`, `uses_tiles` and `uses_peaks` of `kernels.forward`, each True or None.
    """

    code: np.ndarray
    widths: tuple[int, ...]
    layouts: Mapping[int, Layout]
    result_buffers: tuple[int, ...]
    path_scopes: tuple[Scope, ...]
    workspace_length: int
    is_small_chain: bool
    code_paths: tuple[bool | None, ...]


def compile_program(plan: Plan, state_counts: Mapping[str, int], potentials: PotentialSource) -> Program:
    """Compile `plan`, given the `state_counts` of its variables and a description of its input `potentials`."""
    return _Compiler(plan, state_counts, potentials).compile_steps()


class _Compiler:
    def __init__(self, plan: Plan, state_counts: Mapping[str, int], potentials: PotentialSource) -> None:
        self._plan, self._state_counts, self._potentials = plan, state_counts, potentials
        self._message_size = self._count_states(plan.interface)
        self._buffers = {plan.incoming: encoding.INCOMING, plan.steps[-1].out: encoding.OUTGOING}
        self._buffers[UNIT_TENSOR] = encoding.UNIT
        self._widths = [self._message_size, self._message_size, 1]
        self._layouts: dict[int, Layout] = {}
        self._result_buffers: list[int] = []
        self._path_scopes = [plan.interface]
        self._header = np.zeros((len(plan.steps) + 1, encoding.STEP_LENGTH), np.int64)
        self._header[:, [encoding.PATH_ROW, encoding.RANGE_COLUMN, encoding.PEAK_COLUMN]] = -1
        self._arrays: list[np.ndarray] = []
        self._length = 1 + self._header.size

    def compile_steps(self) -> Program:
        for fields, step in zip(self._header, self._plan.steps, strict=False):
            if any(ref.lag == 0 for ref in step.summed):
                fields[encoding.PATH_ROW] = len(self._path_scopes)
                self._path_scopes.append(step.summed)
            if step.is_sparse:
                self._compile_sparse_step(step, fields)
            else:
                self._compile_dense_step(step, fields)
            fields[encoding.OUT_BUFFER] = self._assign_buffer(step.out, self._count_states(step.out.scope))
            fields[encoding.OUTER_COUNT] = self._count_states(step.outer)
            fields[encoding.INNER_COUNT] = self._count_states(step.inner)
        self._compile_end_step(self._header[-1])
        is_vectorised = self._header[:, encoding.INNER_COUNT] >= MIN_VECTOR_WIDTH
        term_count = int(self._header[is_vectorised, encoding.TERM_COUNT].max(initial=0))
        return Program(
            code=np.concatenate([[len(self._plan.steps)], self._header.ravel(), *self._arrays]),
            widths=tuple(self._widths),
            layouts=self._layouts,
            result_buffers=tuple(self._result_buffers),
            path_scopes=tuple(self._path_scopes),
            workspace_length=max(12 * term_count + 2 * LANE_COUNT, small_chain.WORKSPACE_LENGTH),
            is_small_chain=self._is_small_chain(),
            code_paths=self._find_code_paths(),
        )

    def _find_code_paths(self) -> tuple[bool | None, ...]:
        steps = self._header[:-1]
        is_tiled = steps[:, encoding.KIND] == encoding.TILED
        is_wide = steps[:, encoding.INNER_COUNT] >= MIN_VECTOR_WIDTH
        is_product = is_wide & (steps[:, encoding.KIND] == encoding.ELEMENTWISE)
        masks = (~is_tiled & ~is_product, is_tiled, steps[:, encoding.PEAK_COLUMN] >= 0)
        return tuple(True if mask.any() else None for mask in masks)

    def _count_states(self, scope: Scope) -> int:
        return prod(self._state_counts[ref.name] for ref in scope)

    def _compute_stride(self, scope: Scope, axis: object) -> int:
        return self._count_states(scope[scope.index(axis) + 1 :]) if axis in scope else 0

    def _compute_offsets(self, scope: Scope, axes: Scope) -> np.ndarray:
        """Return the offset of each joint state of `axes` in a tensor over `scope`."""
        offsets = np.zeros(1, np.int64)
        for ref in axes:
            moves = self._compute_stride(scope, ref) * np.arange(self._state_counts[ref.name])
            offsets = (offsets[:, None] + moves).ravel()
        return offsets

    def _append_array(self, values: np.ndarray) -> int:
        """Add an index array to the program, and return its position."""
        self._arrays.append(values)
        self._length += len(values)
        return self._length - len(values)

    def _assign_buffer(
        self,
        tensor: Tensor,
        width: int,
        gather_indices: np.ndarray | None = None,
        segment_offsets: np.ndarray = NO_INDICES,
    ) -> int:
        if tensor not in self._buffers:
            buffer = self._buffers[tensor] = len(self._widths)
            self._widths.append(width)
            if tensor.potential is None:
                self._result_buffers.append(buffer)
            else:
                indices = NO_INDICES if gather_indices is None else gather_indices.ravel()
                self._layouts[tensor.potential] = Layout(buffer, indices, width, segment_offsets)
        return self._buffers[tensor]

    def _choose_axes(self, step: Step, tensor: Tensor) -> tuple[Scope, np.ndarray | None]:
        """Return the order of an operand's axes in memory, and the gather indices that put a potential in it."""
        if tensor.potential is None or tensor is UNIT_TENSOR:
            return tensor.scope, None
        axes = tuple(ref for ref in step.clique if ref in tensor.scope)
        return axes, self._potentials.locate_entries(tensor.potential, axes)

    def _compile_dense_step(self, step: Step, fields: np.ndarray) -> None:
        (x_axes, x_indices), (y_axes, y_indices) = self._choose_axes(step, step.x), self._choose_axes(step, step.y)
        term_count, inner_count = self._count_states(step.summed), self._count_states(step.inner)
        y_width, segment_offsets, tiling = self._count_states(y_axes), NO_INDICES, None
        kind = encoding.ELEMENTWISE if step.is_elementwise else encoding.DENSE
        if term_count >= _MIN_TILED_TERMS and inner_count >= MIN_VECTOR_WIDTH:
            kind = encoding.TILED
        if kind == encoding.TILED and step.y.potential is not None:
            if y_width == term_count * inner_count:
                tiling = self._choose_tiling(step.y.potential, y_indices, (term_count, inner_count))
            if tiling:
                _, y_indices, segment_offsets = tiling
                y_width = len(y_indices)
            fields[encoding.RANGE_COLUMN] = y_width
            y_width = (y_width + len(segment_offsets) + LANE_COUNT) // LANE_COUNT * LANE_COUNT
            if len(segment_offsets):
                fields[encoding.PEAK_COLUMN] = y_width - len(segment_offsets)
        fields[encoding.KIND], fields[encoding.TERM_COUNT] = kind, term_count
        fields[encoding.X_BUFFER] = self._assign_buffer(step.x, self._count_states(x_axes), x_indices)
        fields[encoding.Y_BUFFER] = self._assign_buffer(step.y, y_width, y_indices, segment_offsets)
        fields[encoding.X_OUTER] = self._append_array(self._compute_offsets(x_axes, step.outer))
        fields[encoding.Y_OUTER] = self._append_array(self._compute_offsets(y_axes, step.outer))
        fields[encoding.X_TERMS] = self._append_array(self._compute_offsets(x_axes, step.summed))
        fields[encoding.Y_TERMS] = y_terms = self._append_array(self._compute_offsets(y_axes, step.summed))
        if kind != encoding.ELEMENTWISE:
            tiles = (
                self._encode_tiles(tiling.tiles) if tiling else _encode_plain_tiles(term_count, inner_count, y_terms)
            )
            fields[encoding.TILES] = self._append_array(np.append(len(tiles), tiles))

    def _choose_tiling(self, potential: int, indices: np.ndarray | None, shape: tuple[int, int]) -> Tiling | None:
        if indices is not None and (tiling := tile_by_diagonals(indices.reshape(shape))):
            return tiling
        is_possible = self._potentials.get_possible_mask(potential)
        if is_possible is None:
            return None
        return tile_by_bands((np.arange(prod(shape)) if indices is None else indices).reshape(shape), is_possible)

    def _encode_tiles(self, tiles: list[Tile]) -> np.ndarray:
        shared_offsets = {id(tile.offsets): tile.offsets for tile in tiles}
        positions = {key: self._append_array(offsets) for key, offsets in shared_offsets.items()}
        return np.array([tile._replace(offsets=positions[id(tile.offsets)]) for tile in tiles])  # type: ignore[arg-type]

    def _compile_sparse_step(self, step: Step, fields: np.ndarray) -> None:
        """List every nonzero product: each entry of y, with each joint state of the axes that only x has."""
        assert step.y.potential is not None and step.y.entry_count is not None
        x_axes, x_indices = self._choose_axes(step, step.x)
        entry_states = self._potentials.list_sparse_states(step.y.potential)
        other_axes = tuple(ref for ref in x_axes if ref not in step.y.scope)

        def locate_products(scope: Scope) -> np.ndarray:
            strides = (self._compute_stride(scope, ref) for ref in step.y.scope)
            entry_offsets = sum(stride * states for stride, states in zip(strides, entry_states, strict=True))
            return np.add.outer(self._compute_offsets(scope, other_axes), entry_offsets).ravel()

        elements, summed_states = locate_products(step.out.scope), locate_products(step.summed)
        order = np.lexsort((summed_states, elements))
        bounds = np.searchsorted(elements[order], np.arange(self._count_states(step.out.scope) + 1))
        fields[encoding.KIND] = encoding.SPARSE
        fields[encoding.X_BUFFER] = self._assign_buffer(step.x, self._count_states(x_axes), x_indices)
        fields[encoding.Y_BUFFER] = self._assign_buffer(step.y, step.y.entry_count)
        fields[encoding.X_TERMS] = self._append_array(locate_products(x_axes)[order])
        fields[encoding.Y_TERMS] = self._append_array(order % step.y.entry_count)
        fields[encoding.TERM_BOUNDS] = self._append_array(bounds)
        if fields[encoding.PATH_ROW] > 0:
            fields[encoding.TERM_STATES] = self._append_array(summed_states[order])

    def _compile_end_step(self, fields: np.ndarray) -> None:
        fields[[encoding.X_BUFFER, encoding.OUT_BUFFER]] = encoding.OUTGOING
        fields[encoding.Y_BUFFER] = encoding.UNIT
        fields[[encoding.OUTER_COUNT, encoding.INNER_COUNT]] = 1
        fields[encoding.KIND], fields[encoding.TERM_COUNT] = encoding.DENSE, self._message_size
        fields[encoding.X_TERMS] = self._append_array(np.arange(self._message_size))
        zeros = self._append_array(np.zeros(self._message_size, np.int64))
        fields[[encoding.X_OUTER, encoding.Y_OUTER, encoding.Y_TERMS]] = zeros

    def _is_small_chain(self) -> bool:
        plan = self._plan
        if len(plan.steps) != 2 or not 2 <= self._message_size <= LANE_COUNT or len(self._layouts) != 2:
            return False
        transition, emission = plan.steps
        return (
            transition.x is plan.incoming
            and (transition.summed, transition.inner) == (plan.incoming.scope, plan.interface)
            and set(transition.y.scope) == set(transition.clique)
            and emission.is_elementwise
            and emission.inner == plan.interface
            and self._widths[small_chain.EMISSIONS] == self._message_size
        )


def _encode_plain_tiles(term_count: int, inner_count: int, offsets_position: int) -> np.ndarray:
    """Return the tiles of a y that is stored in its own order, with row offsets at `offsets_position`."""
    starts = np.arange(0, inner_count, MAX_TILE_WIDTH)
    tiles = np.zeros((len(starts), encoding.TILE_LENGTH), np.int64)
    tiles[:, encoding.TILE_START] = tiles[:, encoding.TILE_SHIFT] = starts
    tiles[:, encoding.TILE_WIDTH] = np.minimum(MAX_TILE_WIDTH, inner_count - starts)
    tiles[:, encoding.TILE_OFFSETS], tiles[:, encoding.TILE_HIGH] = offsets_position, term_count
    return tiles
