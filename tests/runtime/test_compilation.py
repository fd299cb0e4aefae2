"""Kernels' calling convention, and padded arrays."""

import math

import numpy as np
import pytest

from gmpitch.runtime.compilation import PADDING_LENGTH, allocate_padded, copy_aligned, get_address, kernel


@kernel
def add_scaled(values: np.ndarray, scale: float, offsets: np.ndarray | None, out: np.ndarray) -> int:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            out[row, column] = values[row, column] * scale
            if offsets is not None:
                out[row, column] += offsets[column]
    return values.size


@kernel
def compute_log_factorial(count: int) -> float:
    return math.lgamma(count + 1.0)


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-2, 1::2], np.s_[2:3, :], np.s_[:0, :]])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_kernel_reads_any_layout(view, transpose):
    values = np.arange(20, dtype=np.int16).reshape(4, 5)[view]
    values = values.T if transpose else values
    out = np.empty(values.shape)
    assert add_scaled(values, 0.5, None, out) == values.size
    np.testing.assert_array_equal(out, values / 2)


def test_a_kernel_takes_numpy_scalars_and_optional_arrays():
    out = np.empty((1, 2))
    add_scaled(np.array([[1.0, 2.0]]), np.float32(3), np.array([10.0, 20.0]), out)
    assert out.tolist() == [[13, 26]]


def test_a_kernel_calls_the_c_library():
    assert compute_log_factorial(5) == pytest.approx(math.log(120))


def test_padding_and_alignment():
    array = allocate_padded((3, 5), np.float32, zeros=True)
    assert (array.shape, array.base.size, array.base.any()) == ((3, 5), 15 + PADDING_LENGTH, False)
    values = np.arange(7.0)[1:]
    copy = copy_aligned(values)
    assert (copy.ctypes.data % 64, copy.tolist()) == (0, values.tolist())
    assert get_address(values) == values.ctypes.data


@kernel
def get_first_of_copy(values: np.ndarray) -> float:
    return values.copy()[0]


@kernel
def is_above(value: np.float32, is_inclusive: bool) -> bool:
    return value > 1 or (is_inclusive and value == 1)


def test_a_kernel_that_allocates_is_refused():
    with pytest.raises(TypeError, match="get_first_of_copy allocates"):
        get_first_of_copy(np.ones(3))


def test_booleans_cross_the_boundary():
    assert [is_above(np.float32(1), is_inclusive) for is_inclusive in (True, False)] == [True, False]
