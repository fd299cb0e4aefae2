"""The integer tables that the kernels interpret, and the accessors that they share.

A *program* is `[step count, steps..., end step, index arrays...]`. Each step has `STEP_LENGTH` fields, and computes

    out[o * INNER_COUNT + j] = sum over k of x[X_OUTER[o] + X_TERMS[k]] * y[Y_OUTER[o] + Y_TERMS[k] + j]

in a semiring. The end step sums the outgoing message; only tracebacks run it, to choose a sequence's last state.

A *buffer table* has `BUFFER_LENGTH` fields for each tensor. A buffer's values in frame t start at the byte address
`VALUES + ROW_INDICES[t] * ROW_BYTES`, so a constant table, a table indexed by the evidence and a tensor with one row
per frame are read alike.
"""

from typing import Any

import numpy as np

from gmpitch.runtime.compilation import inline_kernel
from gmpitch.runtime.simd import (
    Pointer,
    Vector,
    as_float_pointer,
    as_int_pointer,
    load,
    mask_tail,
    maximum,
    reduce_max,
)

Address = int | np.int64

# Semirings: max-product on logs, sum-product on rescaled probabilities, and sum-product on logs.
MAX_PRODUCT, SUM_PRODUCT, LOG_SUM_PRODUCT = range(3)

# The fields of a step. Those from X_OUTER to TERM_STATES are positions of index arrays within the program.
(
    X_BUFFER,
    Y_BUFFER,
    OUT_BUFFER,
    OUTER_COUNT,
    TERM_COUNT,
    INNER_COUNT,
    KIND,
    PATH_ROW,  # the row of a traced path that records the summed variables' joint state, or -1
    RANGE_COLUMN,  # where a row of y holds its maximum minus its minimum, or -1
    PEAK_COLUMN,  # where a row of y starts to hold its maximum for each tile and term, or -1
    X_OUTER,
    Y_OUTER,
    X_TERMS,
    Y_TERMS,
    TILES,
    TERM_BOUNDS,
    TERM_STATES,
    STEP_LENGTH,
) = range(18)

# The kinds of step. ELEMENTWISE has one term, and x also advances with j. TILED skips terms that cannot contribute.
# SPARSE has INNER_COUNT 1, and its element o sums the terms from TERM_BOUNDS[o] to TERM_BOUNDS[o + 1].
DENSE, ELEMENTWISE, TILED, SPARSE = range(4)

# TILES is `[tile count, tiles...]`. A tile covers TILE_WIDTH consecutive values of j from TILE_START. For k from
# TILE_LOW to TILE_HIGH, it reads y at `Y_OUTER[o] + TILE_OFFSETS[k] + TILE_SHIFT`.
TILE_START, TILE_WIDTH, TILE_OFFSETS, TILE_SHIFT, TILE_LOW, TILE_HIGH, TILE_LENGTH = range(7)

# The fields of a buffer. GRADIENTS and LOG_SCALES are addresses, or 0 where there is no such array.
VALUES, GRADIENTS, ROW_INDICES, ROW_BYTES, LOG_SCALES, BUFFER_LENGTH = range(6)

# The first three buffers: the messages before and after a frame, and the semiring's 1.
INCOMING, OUTGOING, UNIT = range(3)
START_ROW = 0  # the row of INCOMING that the first frame of a sequence reads

LANE_COUNT = 8
MAX_TILE_WIDTH = 4 * LANE_COUNT  # the results that stay in registers
MIN_VECTOR_WIDTH = 4  # Vectors over shorter rows would overlap, and stall on each other's stores.

MIN_PROBABILITY = 1e-200  # SUM_PRODUCT drops smaller terms.
MIN_MESSAGE_SUM = 1e-100  # Below this, SUM_PRODUCT reports underflow.
MAX_LOG_DRIFT = 256.0  # MAX_PRODUCT normalises a message whose maximum is further from 0.
MIN_LOG_PEAK = -1e7  # A message whose maximum is lower has lost precision, so its frame is recentred.


@inline_kernel
def get_zero(semiring: int) -> float:
    return 0.0 if semiring == SUM_PRODUCT else -np.inf


@inline_kernel
def multiply(semiring: int, left: Vector, right: Vector) -> Vector:
    return left * right if semiring == SUM_PRODUCT else left + right


@inline_kernel
def multiply_add(semiring: int, total: Vector, left: Vector, right: Vector) -> Vector:
    """Return total + left * right, under MAX_PRODUCT or SUM_PRODUCT."""
    return total + left * right if semiring == SUM_PRODUCT else maximum(total, left + right)


@inline_kernel
def get_step(program: Address, index: int) -> Pointer:
    """Return the fields of step `index` of the program at address `program`."""
    return as_int_pointer(program + 8 + 8 * STEP_LENGTH * index)


@inline_kernel
def get_indices(program: Address, position: int) -> Pointer:
    """Return the index array at `position` of the program at address `program`."""
    return as_int_pointer(program + 8 * position)


@inline_kernel
def get_row_index(buffers: Pointer, buffer: int, frame: int) -> int:
    return as_int_pointer(buffers[buffer * BUFFER_LENGTH + ROW_INDICES])[frame]


@inline_kernel
def get_row(buffers: Pointer, buffer: int, field: int, frame: int) -> Pointer:
    """Return the VALUES or the GRADIENTS of `buffer` in `frame`."""
    entry = buffer * BUFFER_LENGTH
    row_index = as_int_pointer(buffers[entry + ROW_INDICES])[frame]
    return as_float_pointer(buffers[entry + field] + row_index * buffers[entry + ROW_BYTES])


@inline_kernel
def add_log_scales(buffers: Pointer, buffer_count: int, scores: np.ndarray, start: int, stop: int) -> None:
    """Add to `scores[start:stop]` the log constants that packing removed from the rows which each frame reads."""
    totals = as_float_pointer(scores.ctypes.data)
    for entry in range((UNIT + 1) * BUFFER_LENGTH, buffer_count * BUFFER_LENGTH, BUFFER_LENGTH):
        log_scales, rows = as_float_pointer(buffers[entry + LOG_SCALES]), as_int_pointer(buffers[entry + ROW_INDICES])
        for frame in range(start, stop if buffers[entry + LOG_SCALES] else start):
            totals[frame] += log_scales[rows[frame]]


@inline_kernel
def find_maximum(values: Pointer, count: int) -> float:
    """Return the largest of `count` values, which are followed by padding."""
    tail = (count - 1) & -LANE_COUNT
    peaks = mask_tail(load(values, tail), count - tail, -np.inf)
    for index in range(0, tail, LANE_COUNT):
        peaks = maximum(peaks, load(values, index))
    return reduce_max(peaks)


@inline_kernel
def locate_terms(program: Address, step: Pointer, element: int) -> Any:
    """Describe the terms of one element of a step's result, for any kind of step.

    Returns:
        (x_start, y_start, x_terms, y_terms, low, high). For k from low to high, term k is the product of
        `x[x_start + x_terms[k]]` and `y[y_start + y_terms[k]]`.
    """
    x_terms, y_terms = get_indices(program, step[X_TERMS]), get_indices(program, step[Y_TERMS])
    if step[KIND] == SPARSE:
        bounds = get_indices(program, step[TERM_BOUNDS])
        return 0, 0, x_terms, y_terms, bounds[element], bounds[element + 1]
    outer = 0 if step[OUTER_COUNT] == 1 else element // step[INNER_COUNT]
    inner = element - outer * step[INNER_COUNT]
    x_start = get_indices(program, step[X_OUTER])[outer] + (inner if step[KIND] == ELEMENTWISE else 0)
    y_start = get_indices(program, step[Y_OUTER])[outer] + inner
    if step[KIND] != TILED:
        return x_start, y_start, x_terms, y_terms, 0, step[TERM_COUNT]
    tiles = get_indices(program, step[TILES])
    tile = 1 + inner // MAX_TILE_WIDTH * TILE_LENGTH
    while inner >= tiles[tile + TILE_START] + tiles[tile + TILE_WIDTH]:
        tile += TILE_LENGTH
    y_start += tiles[tile + TILE_SHIFT] - tiles[tile + TILE_START]
    y_terms = get_indices(program, tiles[tile + TILE_OFFSETS])
    return x_start, y_start, x_terms, y_terms, tiles[tile + TILE_LOW], tiles[tile + TILE_HIGH]
