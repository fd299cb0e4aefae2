"""Vector intrinsics against NumPy."""

import numpy as np
import pytest

from gmpitch.runtime import simd
from gmpitch.runtime.compilation import allocate_padded, kernel


@kernel
def apply_intrinsics(left: np.ndarray, right: np.ndarray, vectors: np.ndarray, scalars: np.ndarray) -> int:
    lane_count = vectors.shape[1]
    a, b = simd.load(left, 1), simd.load(right, 0)
    simd.store(vectors, 0, (a + b) * a - 2.0 / b)
    simd.store(vectors, lane_count, simd.maximum(a, b) - simd.minimum(a, 1.5))
    simd.store(vectors, 2 * lane_count, simd.sqrt(a) + simd.exp(b) * simd.log(a))
    simd.store(vectors, 3 * lane_count, simd.mask_tail(a, 3, -1.0) + simd.splat(left[0]))
    scalars[0], scalars[1], scalars[2] = simd.reduce_sum(a), simd.reduce_max(a), simd.reduce_min(a)
    scalars[3] = simd.as_float_pointer(scalars.ctypes.data)[1]
    return simd.count_trailing_zeros(simd.compare_greater(a, 1.5))


@pytest.mark.parametrize(("dtype", "lane_count"), [(np.float64, 8), (np.float32, 16)])
def test_intrinsics_match_numpy(dtype, lane_count):
    left, right = np.random.default_rng(0).uniform(1, 2, (2, lane_count + 1)).astype(dtype)
    vectors, scalars = allocate_padded((4, lane_count), dtype), np.empty(4)
    first_above = apply_intrinsics(left, right, vectors, scalars)
    a, b = left[1:], right[:-1]
    expected = [
        (a + b) * a - 2 / b,
        np.maximum(a, b) - np.minimum(a, 1.5),
        np.sqrt(a) + np.exp(b) * np.log(a),
        np.where(np.arange(lane_count) < 3, a, -1) + left[0],
    ]
    np.testing.assert_allclose(vectors, expected, rtol=1e-5)
    np.testing.assert_allclose(scalars, [a.sum(), a.max(), a.min(), a.max()], rtol=1e-6)
    assert first_above == np.argmax(a > 1.5)


@kernel
def clip_integer(value: int) -> int:
    return simd.minimum(simd.maximum(-2, value), 3)


def test_maximum_and_minimum_accept_signed_integers():
    assert [clip_integer(value) for value in (-5, 1, 7)] == [-2, 1, 3]
