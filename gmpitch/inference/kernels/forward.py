"""The forward pass of any program, under max-product and under sum-product on probabilities."""

from typing import Any

import numpy as np

from gmpitch.inference.kernels.encoding import (
    ELEMENTWISE,
    INNER_COUNT,
    KIND,
    LANE_COUNT,
    MAX_LOG_DRIFT,
    MAX_PRODUCT,
    MIN_LOG_PEAK,
    MIN_MESSAGE_SUM,
    MIN_PROBABILITY,
    MIN_VECTOR_WIDTH,
    OUT_BUFFER,
    OUTER_COUNT,
    OUTGOING,
    PEAK_COLUMN,
    RANGE_COLUMN,
    ROW_BYTES,
    SPARSE,
    SUM_PRODUCT,
    TERM_BOUNDS,
    TERM_COUNT,
    TILE_HIGH,
    TILE_LENGTH,
    TILE_LOW,
    TILE_OFFSETS,
    TILE_SHIFT,
    TILE_START,
    TILE_WIDTH,
    TILED,
    TILES,
    VALUES,
    X_BUFFER,
    X_OUTER,
    X_TERMS,
    Y_BUFFER,
    Y_OUTER,
    Y_TERMS,
    Address,
    add_log_scales,
    find_maximum,
    get_indices,
    get_row,
    get_step,
    get_zero,
    multiply,
    multiply_add,
)
from gmpitch.runtime.compilation import inline_kernel, kernel
from gmpitch.runtime.simd import (
    Pointer,
    Vector,
    as_float_pointer,
    as_int_pointer,
    compare_greater,
    count_trailing_zeros,
    load,
    log,
    mask_tail,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    reduce_sum,
    splat,
    sqrt,
    store,
)

_MIN_SELECTIVE_PRODUCTS = 1024  # With fewer, finding the terms that cannot win costs more than reading them.


@kernel
def run_max_product(
    program: np.ndarray,
    table: np.ndarray,
    is_last: np.ndarray,
    scores: np.ndarray,
    workspace: int,
    start: int,
    stop: int,
    min_peak: float,
    beam: float | None,
    top_k: int,
    uses_loops: bool | None,
    uses_tiles: bool | None,
    uses_peaks: bool | None,
) -> int:
    """Run every step for the frames from `start` to `stop`, under max-product.

    Args:
        program: The steps.
        table: The buffer table, shaped (buffers, BUFFER_LENGTH).
        is_last: For each frame, whether it ends a sequence. Such a frame's message has the maximum 0.
        scores: Receives, for each frame, the log constant that was removed from its message.
        workspace: The address of `Program.workspace_length` floats.
        start: The first frame.
        stop: The frame after the last.
        min_peak: Replaces MIN_LOG_PEAK in frame `start`.
        beam: States more than this far below a message's maximum are pruned. None compiles no pruning.
        top_k: With a `beam`, only this many states of a message are kept.
        uses_loops: None if every step is TILED, or ELEMENTWISE on vectors. Each None compiles less code.
        uses_tiles: None if no step is TILED.
        uses_peaks: None if no step has a PEAK_COLUMN.

    Returns:
        The first frame whose message's maximum is at most MIN_LOG_PEAK, which is left unfinished; otherwise `stop`.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    state_count = table[OUTGOING, ROW_BYTES] // 8
    for frame in range(start, stop):
        for index in range(program[0]):
            step = get_step(address, index)
            x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
            out = get_row(buffers, step[OUT_BUFFER], VALUES, frame)
            if step[KIND] == ELEMENTWISE and step[INNER_COUNT] >= MIN_VECTOR_WIDTH:
                _multiply_vectors(MAX_PRODUCT, address, step, x, y, out)
            elif step[KIND] == TILED:
                if uses_tiles is not None:
                    _maximise_tiles(address, step, x, y, out, workspace, uses_peaks)
            elif uses_loops is not None:
                _contract_all_terms(MAX_PRODUCT, address, step, x, y, out)
        message = get_row(buffers, OUTGOING, VALUES, frame)
        peak = find_maximum(message, state_count)
        if not peak > min_peak:
            stop = frame
            break
        min_peak = MIN_LOG_PEAK
        shift = peak if abs(peak) > MAX_LOG_DRIFT or is_last[frame] else 0.0
        if shift:
            for state in range(0, state_count, LANE_COUNT):
                store(message, state, load(message, state) - shift)
        if beam is not None:
            _prune_message(message, state_count, peak - shift, beam, top_k)
        scores[frame] = shift
    add_log_scales(buffers, len(table), scores, start, stop)
    return stop


@kernel
def run_sum_product(
    program: np.ndarray,
    table: np.ndarray,
    scores: np.ndarray,
    normalisers: np.ndarray,
    workspace: int,
    stop: int,
    floor: float,
    uses_loops: bool | None,
    uses_tiles: bool | None,
) -> int:
    """Run every step for the first `stop` frames, under sum-product on probabilities. Each message sums to 1.

    Args:
        program: The steps.
        table: The buffer table, shaped (buffers, BUFFER_LENGTH).
        scores: Receives the log probability of each frame's evidence, given the frames before it.
        normalisers: Receives the sum that each message was divided by.
        workspace: The address of `Program.workspace_length` floats.
        stop: The number of frames.
        floor: Added to every result. With 0 the results are lower bounds, and above MIN_PROBABILITY upper bounds.
        uses_loops: As for `run_max_product`.
        uses_tiles: As for `run_max_product`.

    Returns:
        The first frame whose message sums to less than MIN_MESSAGE_SUM; otherwise `stop`.
    """
    address, buffers = np.int64(program.ctypes.data), as_int_pointer(table.ctypes.data)
    state_count = table[OUTGOING, ROW_BYTES] // 8
    for frame in range(stop):
        for index in range(program[0]):
            step = get_step(address, index)
            x, y = get_row(buffers, step[X_BUFFER], VALUES, frame), get_row(buffers, step[Y_BUFFER], VALUES, frame)
            out = get_row(buffers, step[OUT_BUFFER], VALUES, frame)
            if step[KIND] == ELEMENTWISE and step[INNER_COUNT] >= MIN_VECTOR_WIDTH:
                _multiply_vectors(SUM_PRODUCT, address, step, x, y, out)
            elif step[KIND] == TILED:
                if uses_tiles is not None:
                    _sum_tiles(address, step, x, y, out, workspace)
            elif uses_loops is not None:
                _contract_all_terms(SUM_PRODUCT, address, step, x, y, out)
            if floor:
                for element in range(0, step[OUTER_COUNT] * step[INNER_COUNT], LANE_COUNT):
                    store(out, element, load(out, element) + floor)
        message = get_row(buffers, OUTGOING, VALUES, frame)
        sums = splat(0.0)
        for state in range(0, state_count, LANE_COUNT):
            sums = sums + mask_tail(load(message, state), state_count - state, 0.0)
        total = reduce_sum(sums)
        if not total > MIN_MESSAGE_SUM:
            return frame
        scale = 1 / total
        for state in range(0, state_count, LANE_COUNT):
            store(message, state, mask_tail(load(message, state), state_count - state, 0.0) * scale)
        normalisers[frame] = total
        scores[frame] = log(total)
    add_log_scales(buffers, len(table), scores, 0, stop)
    return stop


@inline_kernel
def _multiply_vectors(semiring: int, program: Address, step: Pointer, x: Pointer, y: Pointer, out: Pointer) -> None:
    """Run an ELEMENTWISE step whose rows fill vectors."""
    x_outer, y_outer = get_indices(program, step[X_OUTER]), get_indices(program, step[Y_OUTER])
    for outer in range(step[OUTER_COUNT]):
        x_start, y_start, out_start = x_outer[outer], y_outer[outer], outer * step[INNER_COUNT]
        for inner in range(0, step[INNER_COUNT], LANE_COUNT):
            store(out, out_start + inner, multiply(semiring, load(x, x_start + inner), load(y, y_start + inner)))


@inline_kernel
def _contract_all_terms(semiring: int, program: Address, step: Pointer, x: Pointer, y: Pointer, out: Pointer) -> None:
    """Run a SPARSE or DENSE step, or an ELEMENTWISE one on short rows."""
    term_count, inner_count = step[TERM_COUNT], step[INNER_COUNT]
    x_terms, y_terms = get_indices(program, step[X_TERMS]), get_indices(program, step[Y_TERMS])
    if step[KIND] == SPARSE:
        bounds, term = get_indices(program, step[TERM_BOUNDS]), 0
        for element in range(step[OUTER_COUNT]):
            total = get_zero(semiring)
            while term < bounds[element + 1]:
                total = multiply_add(semiring, total, x[x_terms[term]], y[y_terms[term]])
                term += 1
            out[element] = total
        return
    x_outer, y_outer = get_indices(program, step[X_OUTER]), get_indices(program, step[Y_OUTER])
    if inner_count < MIN_VECTOR_WIDTH:
        x_stride = 1 if step[KIND] == ELEMENTWISE else 0
        for outer in range(step[OUTER_COUNT]):
            for inner in range(MIN_VECTOR_WIDTH - 1):  # The constant bound lets LLVM unroll the loop.
                if inner < inner_count:
                    x_start, y_start = x_outer[outer] + inner * x_stride, y_outer[outer] + inner
                    total = multiply(semiring, x[x_start], y[y_start])
                    for term in range(1, term_count):
                        total = multiply_add(semiring, total, x[x_start + x_terms[term]], y[y_start + y_terms[term]])
                    out[outer * inner_count + inner] = total
    else:
        for outer in range(step[OUTER_COUNT]):
            for inner in range(0, inner_count, LANE_COUNT):
                x_start, y_start = x_outer[outer], y_outer[outer] + inner
                totals = multiply(semiring, splat(x[x_start]), load(y, y_start))
                for term in range(1, term_count):
                    x_value = splat(x[x_start + x_terms[term]])
                    totals = multiply_add(semiring, totals, x_value, load(y, y_start + y_terms[term]))
                store(out, outer * inner_count + inner, totals)


@inline_kernel
def select_terms(x: Pointer, start: int, x_terms: Pointer, term_count: int, threshold: float, workspace: int) -> Any:
    """List the terms whose x is above `threshold`, in the first 3 * term_count + 1 elements of `workspace`.

    Returns:
        (values, indices, counts): the selected x, their term indices, and how many are selected before each term.
    """
    values, indices = as_float_pointer(workspace), as_int_pointer(workspace + 8 * term_count)
    counts, count = as_int_pointer(workspace + 16 * term_count), 0
    for term in range(term_count):
        value = x[start + x_terms[term]]
        values[count], indices[count], counts[term] = value, term, count
        count += value > threshold
    counts[term_count] = count
    return values, indices, counts


@inline_kernel
def _accumulate_tile(
    semiring: int,
    width: int,
    totals: tuple[Vector, Vector, Vector, Vector],
    values: Pointer,
    indices: Pointer,
    low: int,
    high: int,
    y: Pointer,
    offsets: Pointer,
    shift: int,
) -> Any:
    """Add the selected terms from `low` to `high` to a tile's `totals`. Each `width` has a loop without branches."""
    first, second, third, fourth = totals
    if width > 3 * LANE_COUNT:
        for selected in range(low, high):
            x, row = splat(values[selected]), shift + offsets[indices[selected]]
            first = multiply_add(semiring, first, x, load(y, row))
            second = multiply_add(semiring, second, x, load(y, row + LANE_COUNT))
            third = multiply_add(semiring, third, x, load(y, row + 2 * LANE_COUNT))
            fourth = multiply_add(semiring, fourth, x, load(y, row + 3 * LANE_COUNT))
    elif width > 2 * LANE_COUNT:
        for selected in range(low, high):
            x, row = splat(values[selected]), shift + offsets[indices[selected]]
            first = multiply_add(semiring, first, x, load(y, row))
            second = multiply_add(semiring, second, x, load(y, row + LANE_COUNT))
            third = multiply_add(semiring, third, x, load(y, row + 2 * LANE_COUNT))
    elif width > LANE_COUNT:
        for selected in range(low, high):
            x, row = splat(values[selected]), shift + offsets[indices[selected]]
            first = multiply_add(semiring, first, x, load(y, row))
            second = multiply_add(semiring, second, x, load(y, row + LANE_COUNT))
    else:
        for selected in range(low, high):
            row = shift + offsets[indices[selected]]
            first = multiply_add(semiring, first, splat(values[selected]), load(y, row))
    return first, second, third, fourth


@inline_kernel
def _store_tile(out: Pointer, start: int, totals: tuple[Vector, Vector, Vector, Vector]) -> None:
    store(out, start, totals[0])
    store(out, start + LANE_COUNT, totals[1])
    store(out, start + 2 * LANE_COUNT, totals[2])
    store(out, start + 3 * LANE_COUNT, totals[3])


@inline_kernel
def _sum_tiles(program: Address, step: Pointer, x: Pointer, y: Pointer, out: Pointer, workspace: int) -> None:
    """Run a TILED step under sum-product, without the terms whose x is negligible."""
    x_outer, y_outer = get_indices(program, step[X_OUTER]), get_indices(program, step[Y_OUTER])
    x_terms, tiles, zero = get_indices(program, step[X_TERMS]), get_indices(program, step[TILES]), splat(0.0)
    for outer in range(step[OUTER_COUNT]):
        values, indices, counts = select_terms(x, x_outer[outer], x_terms, step[TERM_COUNT], MIN_PROBABILITY, workspace)
        for tile in range(1, tiles[0] * TILE_LENGTH, TILE_LENGTH):
            low, high = counts[tiles[tile + TILE_LOW]], counts[tiles[tile + TILE_HIGH]]
            offsets, shift = get_indices(program, tiles[tile + TILE_OFFSETS]), y_outer[outer] + tiles[tile + TILE_SHIFT]
            width, totals = tiles[tile + TILE_WIDTH], (zero, zero, zero, zero)
            totals = _accumulate_tile(SUM_PRODUCT, width, totals, values, indices, low, high, y, offsets, shift)
            _store_tile(out, outer * step[INNER_COUNT] + tiles[tile + TILE_START], totals)


@inline_kernel
def _select_above(
    x: Pointer, bonuses: Pointer, start: int, term_count: int, threshold: float, values: Pointer, indices: Pointer
) -> int:
    """List the terms whose x, plus `bonuses[start + term]` if start >= 0, is above `threshold`; return their count.

    `x` is contiguous, and padded with -inf.
    """
    count = 0
    for first_term in range(0, term_count, 64):
        bits = 0
        for term in range(first_term, min(first_term + 64, term_count), LANE_COUNT):
            bounds = load(x, term) if start < 0 else load(x, term) + load(bonuses, start + term)
            bits |= compare_greater(bounds, threshold) << (term - first_term)
        while bits:
            term = first_term + count_trailing_zeros(bits)
            values[count], indices[count] = x[term], term
            count += 1
            bits &= bits - 1
    return count


@inline_kernel
def _maximise_tiles(
    program: Address, step: Pointer, x: Pointer, y: Pointer, out: Pointer, workspace: int, uses_peaks: bool | None
) -> None:
    """Run a TILED step under max-product, without the terms that cannot win.

    An x further below the largest x than the range of y wins in no column. If y has peaks, each tile takes two rounds:
    a few leading terms give it a lower bound, and then only the terms whose x plus peak exceeds that are read.
    """
    term_count, has_peaks, zero = step[TERM_COUNT], step[PEAK_COLUMN] >= 0, splat(-np.inf)
    x_outer, y_outer = get_indices(program, step[X_OUTER]), get_indices(program, step[Y_OUTER])
    x_terms, tiles = get_indices(program, step[X_TERMS]), get_indices(program, step[TILES])
    is_selective = step[RANGE_COLUMN] >= 0 and (has_peaks or term_count * step[INNER_COUNT] >= _MIN_SELECTIVE_PRODUCTS)
    y_range = y[step[RANGE_COLUMN]] if is_selective else np.inf
    leading_values, leading_indices = as_float_pointer(workspace), as_int_pointer(workspace + 8 * term_count)
    counts = as_int_pointer(workspace + 16 * term_count)
    other_values = as_float_pointer(workspace + 32 * term_count)
    other_indices = as_int_pointer(workspace + 40 * term_count)
    gathered_x = as_float_pointer(workspace + 48 * term_count)
    for outer in range(step[OUTER_COUNT]):
        x_start, leading_count, round_count = x_outer[outer], 0, 1
        if uses_peaks is not None and has_peaks:
            for term in range(term_count):
                gathered_x[term] = x[x_start + x_terms[term]]
            store(gathered_x, term_count, zero)
            lane_peaks = zero
            for term in range(0, term_count, LANE_COUNT):
                lane_peaks = maximum(lane_peaks, load(gathered_x, term))
            threshold = _compute_threshold(reduce_max(lane_peaks), y_range)
            if reduce_min(lane_peaks) >= threshold:
                threshold, round_count = reduce_min(lane_peaks), 2
            leading_count = _select_above(gathered_x, y, -1, term_count, threshold, leading_values, leading_indices)
            for selected in range(leading_count):
                gathered_x[leading_indices[selected]] = -np.inf
        else:
            even_peak = odd_peak = x[x_start + x_terms[term_count - 1]]  # Two chains of comparisons overlap.
            for term in range(0, term_count - 1 if y_range < np.inf else 0, 2):
                even_peak = maximum(even_peak, x[x_start + x_terms[term]])
                odd_peak = maximum(odd_peak, x[x_start + x_terms[term + 1]])
            threshold = _compute_threshold(maximum(even_peak, odd_peak), y_range)
            select_terms(x, x_start, x_terms, term_count, threshold, workspace)
        for tile_index in range(tiles[0]):
            tile = 1 + tile_index * TILE_LENGTH
            offsets, shift = get_indices(program, tiles[tile + TILE_OFFSETS]), y_outer[outer] + tiles[tile + TILE_SHIFT]
            width, totals = tiles[tile + TILE_WIDTH], (zero, zero, zero, zero)
            values, indices, low, high = leading_values, leading_indices, 0, leading_count
            if not has_peaks:
                low, high = counts[tiles[tile + TILE_LOW]], counts[tiles[tile + TILE_HIGH]]
            for round_index in range(round_count):
                if uses_peaks is not None and round_index == 1:
                    values, indices, peaks = other_values, other_indices, step[PEAK_COLUMN] + tile_index * term_count
                    high = _select_above(gathered_x, y, peaks, term_count, _find_floor(totals, width), values, indices)
                totals = _accumulate_tile(MAX_PRODUCT, width, totals, values, indices, low, high, y, offsets, shift)
            _store_tile(out, outer * step[INNER_COUNT] + tiles[tile + TILE_START], totals)


@inline_kernel
def _compute_threshold(peak: float, y_range: float) -> float:
    """Return the value at or below which an x cannot win against `peak`, with a margin for rounding."""
    return peak - (abs(peak) * 1e-12 + (y_range * (1 + 1e-12) + 1e-6))


@inline_kernel
def _find_floor(totals: tuple[Vector, Vector, Vector, Vector], width: int) -> float:
    """Return the smallest total in the vectors that a tile of `width` uses."""
    lowest = minimum(totals[0], totals[1] if width > LANE_COUNT else totals[0])
    lowest = minimum(lowest, totals[2] if width > 2 * LANE_COUNT else lowest)
    return reduce_min(minimum(lowest, totals[3] if width > 3 * LANE_COUNT else lowest))


@inline_kernel
def _prune_message(message: Pointer, state_count: int, peak: float, beam: float, top_k: int) -> None:
    """Set to -inf the states more than `beam` below `peak`, and all but the `top_k` best. Ties are kept."""
    threshold = peak - beam
    if top_k < state_count:
        low, high = peak, peak
        for state in range(state_count):
            low = minimum(low, message[state] if message[state] > -np.inf else peak)
        # Bisection on log(1 + distance from the peak) converges whatever the scale of the scores.
        for _ in range(60):
            middle = minimum(peak + 1 - sqrt(1 + peak - low) * sqrt(1 + peak - high), high)
            count = 0
            for state in range(state_count):
                count += message[state] >= middle
            if count < top_k:
                high = middle
            else:
                low = middle
                if count == top_k:
                    break
        threshold = maximum(threshold, low)
    for state in range(state_count):
        message[state] = message[state] if message[state] >= threshold else -np.inf
