"""Kernel decorators, and the padded arrays that vector loads and stores need.

A kernel is written for numba and compiled once for each combination of argument types. Its machine code is cached on
disk, and later processes load it with llvmlite alone, which saves the import and initialisation of numba. For that, a
kernel must not depend on numba's runtime:

- Its arguments are positional: arrays, Python or NumPy scalars, or None.
- It returns None or one scalar, as its return annotation declares.
- It allocates nothing, or its compilation raises TypeError. The caller passes the output and workspace arrays.
- It validates nothing. Like an index out of bounds, an exception would end the process.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

VECTOR_BYTES = 64
PADDING_LENGTH = 64  # elements

# Maps each decorated function, as its callers see it, to the function that numba compiles.
KERNEL_SOURCES: dict[Callable[..., Any], Callable[..., Any]] = {}

# Maps each kernel to a function that returns its machine code for the types of a tuple of arguments.
_SELECTORS: dict[Callable[..., Any], Callable[[tuple[Any, ...]], Any]] = {}

_load_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile `function` on first use, or load it from the cache. Calls release the GIL."""
    specialisations: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def select_specialisation(arguments: tuple[Any, ...]) -> Any:
        argument_types = tuple(
            [
                (value.dtype, value.ndim, value.flags.c_contiguous) if isinstance(value, np.ndarray) else type(value)
                for value in arguments
            ]
        )
        specialisation = specialisations.get(argument_types)
        if specialisation is None:
            from gmpitch.runtime.kernel_loader import load_kernel

            with _load_lock:
                specialisation = specialisations[argument_types] = load_kernel(function, argument_types)
        return specialisation

    @functools.wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        return select_specialisation(arguments)(*arguments)

    KERNEL_SOURCES[call_kernel], _SELECTORS[call_kernel] = function, select_specialisation
    return cast(Function, call_kernel)


def bind_arguments(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Return `functools.partial(function, *arguments)`. For a kernel, its dispatch and conversions are done once."""
    if function not in _SELECTORS:
        return functools.partial(function, *arguments)
    specialisation = _SELECTORS[function](arguments)
    pairs = zip(specialisation.argtypes, arguments, strict=True)
    return functools.partial(specialisation, *[c_type(value) for c_type, value in pairs])


def inline_kernel(function: Function) -> Function:
    """Compile `function` into each kernel that calls it, where its constant arguments select its branches."""
    KERNEL_SOURCES[function] = function
    return function


def allocate_padded(shape: tuple[int, ...], dtype: type = np.float64, *, zeros: bool = False) -> np.ndarray:
    """Allocate a contiguous array followed by `PADDING_LENGTH` elements, into which vectors may run past its end.

    Args:
        shape: The shape of the array, without the padding.
        dtype: The element type.
        zeros: Whether to zero the array and the padding. Otherwise both are uninitialised.
    """
    size = prod(shape)
    allocate = np.zeros if zeros else np.empty
    return allocate(size + PADDING_LENGTH, dtype)[:size].reshape(shape)


def copy_aligned(values: np.ndarray) -> np.ndarray:
    """Return a padded copy of `values` that starts on a cache line, so that no vector straddles two lines."""
    buffer = np.zeros(values.size + 2 * PADDING_LENGTH, values.dtype)
    start = -get_address(buffer) % VECTOR_BYTES // values.itemsize
    copy = buffer[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy


def get_address(array: np.ndarray) -> int:
    """Return `array.ctypes.data` in a fifth of the time: it is the first field of NumPy's `PyArrayObject`."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


@functools.cache
def raise_malloc_threshold() -> None:
    """Make glibc keep freed blocks of up to 30 MiB, instead of unmapping them.

    glibc raises its threshold to the size of the largest block that was freed. Without this, each call would fault its
    buffers in again, which costs more than decoding them. The pages of this block are never touched.
    """
    np.empty(30 * 2**20, np.uint8)
