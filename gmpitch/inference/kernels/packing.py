"""Conversion of log factors into the rows that steps read, and of rows back into counts."""

import math

import numpy as np

from gmpitch.inference.kernels.encoding import LANE_COUNT, find_maximum
from gmpitch.runtime.compilation import PADDING_LENGTH, inline_kernel, kernel
from gmpitch.runtime.simd import (
    Pointer,
    as_float_pointer,
    as_int_pointer,
    load,
    mask_tail,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    splat,
    store,
)

_MIN_EXPONENT = -600.0  # The steps would drop a smaller probability, and products must not become subnormal.
_ROUNDING_CONSTANT = 1.5 * 2**52  # Adding this leaves the nearest integer in the low bits of the mantissa.
_LOG2_E = math.log2(math.e)
_LN2_HIGH = float(np.float32(math.log(2)))  # It has few bits, so its product with an exponent is exact.
_LN2_LOW = -1.904654299957768e-09  # ln 2 - _LN2_HIGH
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@inline_kernel
def _combine_row(
    source: Pointer, shift: float, weight: float, addend: Pointer, has_addend: bool, size: int, row: Pointer
) -> float:
    """Write `(source - shift) * weight + addend` to `row`, and return its maximum."""
    peaks, sums = splat(-np.inf), splat(-np.inf)
    for index in range(0, size, LANE_COUNT):
        peaks = maximum(peaks, sums)
        sums = (load(source, index) - shift) * weight
        if has_addend:
            sums = sums + load(addend, index)
        store(row, index, sums)
    return reduce_max(maximum(peaks, mask_tail(sums, (size - 1) % LANE_COUNT + 1, -np.inf)))


@kernel
def pack_rows(
    values: np.ndarray,
    weight: float,
    is_scored: np.ndarray,
    addends: np.ndarray,
    addend_rows: np.ndarray,
    gather_indices: np.ndarray,
    out: np.ndarray,
    log_scales: np.ndarray,
    workspace: int,
    max_drift: float,
) -> None:
    """Write `weight * values[r] + addends[addend_rows[r]] - log_scales[r]` to `out[r]`, with a maximum near 0.

    The maximum of `values[r]` is subtracted first, so that a huge common term does not absorb the addends.

    Args:
        values: Log values, shaped (rows, size). They need no padding.
        weight: A positive factor.
        is_scored: False for the rows of `values` that count as zeros; empty if there are none.
        addends: Padded log values, shaped (any, size); ignored if `addend_rows` is empty.
        addend_rows: Shaped (rows,), or empty.
        gather_indices: The element of a row that each column of `out` takes; empty to keep their order.
        out: Padded, shaped (rows, width). Spare columns receive the row's maximum minus its minimum.
        log_scales: Receives the constant that was subtracted from each row.
        workspace: The address of 2 * (size + LANE_COUNT) floats.
        max_drift: How far from 0 the maximum of a row may be.
    """
    row_count, size = values.shape
    width, gather_count, has_addends = out.shape[1], len(gather_indices), len(addend_rows) > 0
    indices, tail = as_int_pointer(gather_indices.ctypes.data), (size - 1) & -LANE_COUNT
    for row_index in range(row_count):
        source = as_float_pointer(np.int64(values.ctypes.data) + 8 * size * row_index)
        is_ignored = len(is_scored) > 0 and not is_scored[row_index]
        if is_ignored or (row_count - row_index - 1) * size < LANE_COUNT:  # A vector would run past `values`.
            source = as_float_pointer(workspace + 8 * (size + LANE_COUNT))
            for index in range(size):
                source[index] = 0.0 if is_ignored else values[row_index, index]
        target = as_float_pointer(np.int64(out.ctypes.data) + 8 * width * row_index)
        row = as_float_pointer(workspace) if gather_count else target
        addend_row = addend_rows[row_index] if has_addends else 0
        addend = as_float_pointer(np.int64(addends.ctypes.data) + 8 * size * addend_row)
        peak, highest = 0.0, np.inf
        if max_drift > 0:  # Most rows need no shift, and then one pass is enough.
            highest = _combine_row(source, 0.0, weight, addend, has_addends, size, row)
        if not abs(highest) <= max_drift:
            peak = find_maximum(source, size)
            peak = peak if peak > -np.inf else 0.0
            highest = _combine_row(source, peak, weight, addend, has_addends, size, row)
        log_scale = weight * peak
        if max_drift < abs(highest) < np.inf:
            for index in range(0, size, LANE_COUNT):
                store(row, index, load(row, index) - highest)
            log_scale, highest = log_scale + highest, 0.0
        log_scales[row_index] = log_scale
        for index in range(gather_count):
            target[index] = row[indices[index]]
        if width > (gather_count or size):
            lowest = mask_tail(load(row, tail), size - tail, np.inf)
            for index in range(0, tail, LANE_COUNT):
                lowest = minimum(lowest, load(row, index))
            value_range = highest - reduce_min(lowest) if highest > -np.inf else np.inf
            for index in range(gather_count or size, width):
                target[index] = value_range
    padding = as_float_pointer(np.int64(out.ctypes.data) + 8 * out.size)
    for index in range(0, PADDING_LENGTH, LANE_COUNT):
        store(padding, index, splat(0.0))


@kernel
def exponentiate_rows(rows: np.ndarray) -> None:
    """Replace the log values in contiguous `rows` by their exponentials. Values above 0 count as 0.

    NumPy's float64 `exp` is vectorised only with AVX-512. This loop is vectorised everywhere, and its relative error
    is below 1e-15: exp(x) = 2**n exp(r), with n the integer nearest to x / ln 2 and a Taylor series for exp(r).
    """
    values = as_float_pointer(rows.ctypes.data)
    for index in range(rows.size):
        exponent = minimum(maximum(values[index], _MIN_EXPONENT), 0.0)
        shifted = exponent * _LOG2_E + _ROUNDING_CONSTANT
        nearest = shifted - _ROUNDING_CONSTANT
        remainder = (exponent - nearest * _LN2_HIGH) - nearest * _LN2_LOW
        series = 0.0
        for power in range(len(_TAYLOR_COEFFICIENTS)):
            series = series * remainder + _TAYLOR_COEFFICIENTS[power]
        power_of_two = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        values[index] = series * power_of_two if exponent > _MIN_EXPONENT else 0.0


@kernel
def add_rows(target: np.ndarray, row_indices: np.ndarray, values: np.ndarray) -> None:
    """Do `target[row_indices[t]] += values[t]` for each t, repeated indices included."""
    for index in range(len(row_indices)):
        for column in range(values.shape[1]):
            target[row_indices[index], column] += values[index, column]


@kernel
def add_columns(target: np.ndarray, column_indices: np.ndarray, values: np.ndarray) -> None:
    """Do `target[:, column_indices[i]] += values[:, i]` for each i, repeated indices included."""
    for row in range(len(values)):
        for index in range(len(column_indices)):
            target[row, column_indices[index]] += values[row, index]
