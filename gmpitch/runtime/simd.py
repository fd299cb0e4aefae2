"""What kernels are written in: raw pointers and 64-byte vectors.

numba vectorises a loop only when it can rule out aliasing, and never keeps a tile of results in registers across an
outer loop. Explicit vectors do both. LLVM splits them into whatever registers the processor has.

A vector has 8 float64 or 16 float32 lanes, and supports `+`, `-`, `*` and `/` with a vector or a scalar. `load` and
`store` always move a whole vector, so allocate every array that they touch with `compilation.allocate_padded`.

These are declarations, which only a kernel can call. `simd_lowering.py` implements them, so that importing a module
with kernels does not import numba.
"""

from typing import Any

Pointer = Any
Vector = Any


def as_float_pointer(address: Any, /) -> Pointer:
    """Convert an integer `address` to a pointer to float64."""


def as_int_pointer(address: Any, /) -> Pointer:
    """Convert an integer `address` to a pointer to int64."""


def load(source: Any, offset: Any, /) -> Vector:
    """Return the vector that starts at element `offset` of `source`, a contiguous array or a pointer."""


def store(target: Any, offset: Any, vector: Vector, /) -> None:
    """Write `vector` from element `offset` of `target`, a contiguous array or a pointer."""


def splat(value: Any, /) -> Vector:
    """Return a vector with the float `value` in every lane."""


def mask_tail(vector: Vector, count: Any, fill: Any, /) -> Vector:
    """Return the first `count` lanes of `vector`, and `fill` in the other lanes."""


def compare_greater(vector: Vector, threshold: Any, /) -> Any:
    """Return an integer whose bit n is set if lane n of `vector` is greater than `threshold`."""


def count_trailing_zeros(bits: Any, /) -> Any:
    """Return the index of the lowest set bit of the 64-bit integer `bits`; 64 if there is none."""


def maximum(left: Any, right: Any, /) -> Any:
    """Return the lane-wise maximum; `right` where either is NaN. Two scalars, signed integers too, give `left`'s type.

    Unlike the built-in `max`, it costs numba no compilation.
    """


def minimum(left: Any, right: Any, /) -> Any:
    """Return the lane-wise minimum, with the rules of `maximum`."""


def reduce_sum(vector: Vector, /) -> Any:
    """Return the sum of the lanes of `vector`."""


def reduce_max(vector: Vector, /) -> Any:
    """Return the largest lane of `vector`."""


def reduce_min(vector: Vector, /) -> Any:
    """Return the smallest lane of `vector`."""


def fused_multiply_add(left: Any, right: Any, addend: Any, /) -> Any:
    """Return `left * right + addend` of scalars, in the float type of `left`, rounded only once."""


def sqrt(value: Any, /) -> Any:
    """Return the square root of a scalar or of each lane."""


def exp(value: Any, /) -> Any:
    """Return the exponential of a scalar or of each lane."""


def log(value: Any, /) -> Any:
    """Return the natural logarithm of a scalar or of each lane."""
