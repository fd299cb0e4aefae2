"""The backward pass of any program under sum-product on probabilities: the derivative of the forward pass."""

import numpy as np

from gmpitch.inference.kernels.encoding import (
    BUFFER_LENGTH,
    ELEMENTWISE,
    GRADIENTS,
    INNER_COUNT,
    KIND,
    LANE_COUNT,
    MIN_PROBABILITY,
    MIN_VECTOR_WIDTH,
    OUT_BUFFER,
    OUTER_COUNT,
    OUTGOING,
    ROW_BYTES,
    SPARSE,
    TERM_BOUNDS,
    TERM_COUNT,
    TILE_HIGH,
    TILE_LENGTH,
    TILE_LOW,
    TILE_OFFSETS,
    TILE_SHIFT,
    TILE_START,
    TILE_WIDTH,
    TILES,
    VALUES,
    X_BUFFER,
    X_OUTER,
    X_TERMS,
    Y_BUFFER,
    Y_OUTER,
    Y_TERMS,
    Address,
    get_indices,
    get_row,
    get_step,
)
from gmpitch.inference.kernels.forward import select_terms
from gmpitch.runtime.compilation import PADDING_LENGTH, inline_kernel, kernel
from gmpitch.runtime.simd import (
    Pointer,
    Vector,
    as_float_pointer,
    as_int_pointer,
    load,
    mask_tail,
    reduce_sum,
    splat,
    store,
)


@kernel
def run_backward(
    program: np.ndarray, table: np.ndarray, is_last: np.ndarray, normalisers: np.ndarray, workspace: int
) -> None:
    """Add to each buffer's GRADIENTS, if it has any, the derivative of the log-likelihood by its values.

    A value times its gradient is its posterior probability.

    Args:
        program: The steps.
        table: The buffer table after the forward pass, shaped (buffers, BUFFER_LENGTH).
        is_last: For each frame, whether later evidence is to be ignored.
        normalisers: The sum that the forward pass divided each message by.
        workspace: The address of `Program.workspace_length` floats.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    for index in range(program[0]):
        # Vectors read past the last row, and 0 times an uninitialised NaN is NaN.
        buffer = get_step(address, index)[OUT_BUFFER]
        last_row, row_length = get_row(buffers, buffer, VALUES, len(is_last) - 1), table[buffer, ROW_BYTES] // 8
        for element in range(row_length, row_length + PADDING_LENGTH):
            last_row[element] = 0.0
    for frame in range(len(is_last) - 1, -1, -1):
        if is_last[frame]:
            gradient = get_row(buffers, OUTGOING, GRADIENTS, frame)
            for state in range(table[OUTGOING, ROW_BYTES] // 8):
                gradient[state] = 1.0
        scale = 1 / normalisers[frame]
        for index in range(program[0] - 1, -1, -1):
            _differentiate_step(address, get_step(address, index), buffers, frame, scale, workspace)
            scale = 1.0


@inline_kernel
def _load_scaled(gradient: Pointer, start: int, count: int, scale: float) -> Vector:
    return mask_tail(load(gradient, start), count, 0.0) * scale


@inline_kernel
def _add_product(target: Pointer, start: int, left: Vector, right: Vector) -> None:
    store(target, start, load(target, start) + left * right)


@inline_kernel
def _differentiate_step(
    program: Address, step: Pointer, buffers: Pointer, frame: int, scale: float, workspace: int
) -> None:
    """Propagate the gradient of a step's result, times `scale`, to the gradients of its x and y.

    An x of at most MIN_PROBABILITY gets no gradient: the gradient of an impossible state could overflow.
    """
    x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
    x_gradient = get_row(buffers, step[X_BUFFER], GRADIENTS, frame)
    y_gradient = get_row(buffers, step[Y_BUFFER], GRADIENTS, frame)
    out_gradient = get_row(buffers, step[OUT_BUFFER], GRADIENTS, frame)
    has_x_gradient = buffers[step[X_BUFFER] * BUFFER_LENGTH + GRADIENTS] != 0
    has_y_gradient = buffers[step[Y_BUFFER] * BUFFER_LENGTH + GRADIENTS] != 0
    x_outer, y_outer = get_indices(program, step[X_OUTER]), get_indices(program, step[Y_OUTER])
    x_terms, y_terms = get_indices(program, step[X_TERMS]), get_indices(program, step[Y_TERMS])
    term_count, inner_count = step[TERM_COUNT], step[INNER_COUNT]

    if inner_count < MIN_VECTOR_WIDTH:
        bounds, x_stride = get_indices(program, step[TERM_BOUNDS]), 1 if step[KIND] == ELEMENTWISE else 0
        for outer in range(step[OUTER_COUNT]):
            if step[KIND] == SPARSE:
                x_start, y_start, low, high = 0, 0, bounds[outer], bounds[outer + 1]
            else:
                x_start, y_start, low, high = x_outer[outer], y_outer[outer], 0, term_count
            for inner in range(inner_count):
                gradient = out_gradient[outer * inner_count + inner] * scale
                for term in range(low, high):
                    x_index, y_index = x_start + x_terms[term] + inner * x_stride, y_start + y_terms[term] + inner
                    if has_x_gradient and x[x_index] > MIN_PROBABILITY:
                        x_gradient[x_index] += gradient * y[y_index]
                    if has_y_gradient:
                        y_gradient[y_index] += gradient * x[x_index]
        return

    if step[KIND] == ELEMENTWISE:
        for outer in range(step[OUTER_COUNT]):
            for inner in range(0, inner_count, LANE_COUNT):
                x_start, y_start, count = x_outer[outer] + inner, y_outer[outer] + inner, inner_count - inner
                gradients = _load_scaled(out_gradient, outer * inner_count + inner, count, scale)
                if has_x_gradient:
                    _add_product(x_gradient, x_start, gradients, load(y, y_start))
                if has_y_gradient:
                    _add_product(y_gradient, y_start, gradients, load(x, x_start))
        return

    tiles, dot_products = get_indices(program, step[TILES]), as_float_pointer(workspace + 32 * term_count + 8)
    for outer in range(step[OUTER_COUNT]):
        values, indices, counts = select_terms(x, x_outer[outer], x_terms, term_count, MIN_PROBABILITY, workspace)
        for selected in range(counts[term_count]):
            store(dot_products, LANE_COUNT * selected, splat(0.0))
        for tile in range(1, tiles[0] * TILE_LENGTH, TILE_LENGTH):
            offsets, shift = get_indices(program, tiles[tile + TILE_OFFSETS]), y_outer[outer] + tiles[tile + TILE_SHIFT]
            start, width = outer * inner_count + tiles[tile + TILE_START], tiles[tile + TILE_WIDTH]
            low, high = counts[tiles[tile + TILE_LOW]], counts[tiles[tile + TILE_HIGH]]
            first = _load_scaled(out_gradient, start, width, scale)
            second = _load_scaled(out_gradient, start + LANE_COUNT, width - LANE_COUNT, scale)
            third = _load_scaled(out_gradient, start + 2 * LANE_COUNT, width - 2 * LANE_COUNT, scale)
            fourth = _load_scaled(out_gradient, start + 3 * LANE_COUNT, width - 3 * LANE_COUNT, scale)
            if has_x_gradient:
                for selected in range(low, high):
                    row = shift + offsets[indices[selected]]
                    sums = load(dot_products, LANE_COUNT * selected) + first * load(y, row)
                    if width > LANE_COUNT:
                        sums = sums + second * load(y, row + LANE_COUNT)
                    if width > 2 * LANE_COUNT:
                        sums = sums + third * load(y, row + 2 * LANE_COUNT) + fourth * load(y, row + 3 * LANE_COUNT)
                    store(dot_products, LANE_COUNT * selected, sums)
            if has_y_gradient:
                for selected in range(low, high):
                    row, value = shift + offsets[indices[selected]], splat(values[selected])
                    _add_product(y_gradient, row, first, value)
                    if width > LANE_COUNT:
                        _add_product(y_gradient, row + LANE_COUNT, second, value)
                    if width > 2 * LANE_COUNT:
                        _add_product(y_gradient, row + 2 * LANE_COUNT, third, value)
                    if width > 3 * LANE_COUNT:
                        _add_product(y_gradient, row + 3 * LANE_COUNT, fourth, value)
        if has_x_gradient:
            for selected in range(counts[term_count]):
                x_index = x_outer[outer] + x_terms[indices[selected]]
                x_gradient[x_index] += reduce_sum(load(dot_products, LANE_COUNT * selected))
