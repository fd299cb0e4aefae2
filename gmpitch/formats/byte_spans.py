"""Bulk operations on spans of UTF-8 bytes, such as a table's cells, without a Python object for each.

Span i is `data[starts[i] : ends[i]]`, where `data` is a uint8 array. It is followed by a byte that is in no span.
"""

from typing import Any

import numpy as np

from gmpitch.runtime.compilation import kernel
from gmpitch.runtime.simd import fused_multiply_add

SEPARATOR = "\0"

_MIN_KERNEL_SPANS = 2000  # Python converts fewer numbers in less time than a kernel takes to load.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # those that a float holds exactly
_MAX_MANTISSA = 10**17  # One more digit still fits in an int64.
_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b" +-.09eE"
_FNV_PRIME, _FNV_BASIS = 0x100000001B3, 0x4BF29CE484222325


def join_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> str:
    """Return the text of the spans of `data` from `starts` to `ends`, with `SEPARATOR` after each."""
    lengths = ends - starts + 1
    joined_ends = lengths.cumsum()
    joined = data[np.repeat(starts - joined_ends + lengths, lengths) + np.arange(lengths.sum())]
    joined[joined_ends - 1] = ord(SEPARATOR)
    return joined.tobytes().decode()


def parse_plain_decimals(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, decimal_mark: str = ".") -> np.ndarray:
    """Return what `float` gives for each span, or NaN where that is left to the caller.

    Args:
        data: The text.
        starts: The index of each span's first byte.
        ends: The index after each span's last byte.
        decimal_mark: What marks decimals, besides a point.
    """
    numbers = np.full(len(starts), np.nan)
    if len(starts) >= _MIN_KERNEL_SPANS:
        _parse_decimals(data, _convert_indices(starts), _convert_indices(ends), ord(decimal_mark), numbers)
    return numbers


def factorise_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the first span with each distinct content, and each span's index among those."""
    # The pages of these arrays are mapped only where they are written.
    slots = np.zeros(1 << (len(starts) * 3 // 2).bit_length(), np.int32)
    first_indices, codes = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    count = _assign_codes(data, _convert_indices(starts), _convert_indices(ends), slots, first_indices, codes)
    return first_indices[:count], codes


def _convert_indices(indices: np.ndarray) -> np.ndarray:
    """Give `indices` one type and layout, so that each kernel is compiled once."""
    return np.ascontiguousarray(indices, np.int32)


@kernel
def _parse_decimals(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, mark: int, out: np.ndarray) -> None:
    """Write `out[i]` if span i is (mantissa + fraction) / 10**scale with a scale up to 22, and far from a rounding tie.

    The mantissa has the first 18 digits. The remainder of its division is exact, and corrects the quotient.
    """
    for index in range(len(out)):
        position, end = np.int64(starts[index]), np.int64(ends[index])
        while position < end and data[position] == _SPACE:
            position += 1
        sign = -1.0 if data[position] == _MINUS else 1.0
        position += data[position] == _MINUS
        mantissa, fraction, weight, digit_count, scale, has_mark = 0, 0.0, 1.0, 0, 0, 0
        while position < end:
            character: Any = np.int64(data[position])
            if _ZERO <= character <= _NINE:
                digit_count += 1
                if mantissa < _MAX_MANTISSA:
                    mantissa, scale = 10 * mantissa + character - _ZERO, scale + has_mark
                else:
                    weight *= 0.1
                    fraction, scale = fraction + weight * (character - _ZERO), scale + has_mark - 1
            elif has_mark or character not in (_POINT, mark):
                break
            else:
                has_mark = 1
            position += 1
        # An exponent, as programs write it: a sign and two digits.
        if position == end - 4 and (data[position] == _LOWER_E or data[position] == _UPPER_E):
            exponent_sign = (data[end - 3] == _PLUS) - (data[end - 3] == _MINUS)
            tens, units = np.int64(data[end - 2]) - _ZERO, np.int64(data[end - 1]) - _ZERO
            if exponent_sign and 0 <= tens <= 9 and 0 <= units <= 9:
                position, scale = end, scale - exponent_sign * (10 * tens + units)
        if position == end and digit_count and 0 <= scale < len(_POWERS_OF_TEN):
            rounded, divisor = np.float64(mantissa), _POWERS_OF_TEN[scale]
            quotient = rounded / divisor
            remainder = fused_multiply_add(-quotient, divisor, rounded) + (mantissa - np.int64(rounded)) + fraction
            correction = remainder / divisor
            if quotient + correction * (1 - 1e-9) == quotient + correction * (1 + 1e-9):
                out[index] = sign * (quotient + correction)


@kernel
def _assign_codes(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    first_indices: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Number the distinct spans, and return their count. `slots` is a zeroed hash table of codes plus 1."""
    count, mask = 0, len(slots) - 1
    for index in range(len(codes)):
        start, length, hashed = starts[index], ends[index] - starts[index], _FNV_BASIS
        for offset in range(length):
            hashed = (hashed ^ data[start + offset]) * _FNV_PRIME
        slot = (hashed ^ (hashed >> 32)) & mask
        while slots[slot]:
            first, offset = first_indices[slots[slot] - 1], 0
            while offset < length and data[starts[first] + offset] == data[start + offset]:
                offset += 1
            if offset == length and ends[first] - starts[first] == length:
                break
            slot = (slot + 1) & mask
        if not slots[slot]:
            first_indices[count], slots[slot] = index, count + 1
            count += 1
        codes[index] = slots[slot] - 1
    return count
