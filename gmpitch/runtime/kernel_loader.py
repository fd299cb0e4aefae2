"""The disk cache of kernels' machine code, and its loading through llvmlite and ctypes."""

import ctypes
import functools
import hashlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from gmpitch.runtime.compilation import KERNEL_SOURCES, raise_malloc_threshold
from gmpitch.runtime.storage import get_cache_directory, write_atomically

# An array's (dtype, ndim, is C-contiguous), or the class of any other argument.
ArgumentType = tuple[np.dtype, int, bool] | type

_CHECKSUM_LENGTH = 32


def load_kernel(function: Callable[..., Any], argument_types: tuple[ArgumentType, ...]) -> Callable[..., Any]:
    """Return the machine code of a kernel as a callable, compiling it if the cache lacks it.

    Args:
        function: The undecorated kernel.
        argument_types: One entry for each of its arguments.
    """
    raise_malloc_threshold()
    result_type = function.__annotations__["return"]
    symbol = f"{function.__name__}_{_compute_fingerprint(function, argument_types)}"
    object_code = _read_cache(symbol)
    if object_code is None:
        _announce_compilation()
        from gmpitch.runtime.kernel_compiler import compile_object_code

        object_code = compile_object_code(function, argument_types, result_type, symbol, _create_target_machine())
        _write_cache(symbol, object_code)
    engine = _get_execution_engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    c_types = [
        ctypes.py_object if isinstance(kind, tuple) or kind is type(None) else np.ctypeslib.as_ctypes_type(kind)
        for kind in argument_types
    ]
    result_c_type = None if result_type is None else np.ctypeslib.as_ctypes_type(result_type)
    return ctypes.CFUNCTYPE(result_c_type, *c_types)(engine.get_function_address(symbol))


def _compute_fingerprint(function: Callable[..., Any], argument_types: tuple[ArgumentType, ...]) -> str:
    """Hash everything that the machine code depends on."""
    parts = [_describe_toolchain(), argument_types, function.__annotations__.get("return")]
    parts += _iterate_function_dependencies(function, set())
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def _describe_toolchain() -> tuple[str, ...]:
    directory = Path(__file__).parent
    sources = b"".join((directory / name).read_bytes() for name in ("kernel_compiler.py", "simd_lowering.py"))
    versions = (
        str(sys.implementation.cache_tag),
        llvmlite.__version__,
        np.__version__,
        hashlib.sha256(sources).hexdigest(),
    )
    return llvm.get_process_triple(), *_get_processor(), *versions


def _iterate_dependencies(value: Any, visited: set[Any]) -> Iterator[object]:
    """Yield the bytecode and the constants that numba compiles for `value`, through every kernel that it calls."""
    if isinstance(value, CodeType):
        yield value.co_code, value.co_names
        for constant in value.co_consts:
            yield from _iterate_dependencies(constant, visited)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _iterate_dependencies(item, visited)
    elif not callable(value):
        yield value.__name__ if isinstance(value, ModuleType) else value
    elif value in visited or value not in KERNEL_SOURCES:
        yield getattr(value, "__name__", None)
    else:
        visited.add(value)
        yield from _iterate_function_dependencies(KERNEL_SOURCES[value], visited)


def _iterate_function_dependencies(function: Callable[..., Any], visited: set[Any]) -> Iterator[object]:
    names = list(_iterate_referenced_names(function.__code__))
    values = [function.__code__, function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for value in values:
        yield from _iterate_dependencies(value, visited)
        if isinstance(value, ModuleType):  # as in `kernels.MAX`
            for name in names:
                yield from _iterate_dependencies(vars(value).get(name), visited)


def _iterate_referenced_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_referenced_names(constant)


def _list_cache_directories() -> list[Path]:
    """`NUMBA_CACHE_DIR` if it is set; otherwise the directory beside the package, then the user's cache."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(configured, "gmpitch")]
    return [Path(__file__).parent / "__pycache__", get_cache_directory() / "kernels"]


def _read_cache(symbol: str) -> bytes | None:
    """Return the cached object code; None if it is absent or corrupt."""
    for directory in _list_cache_directories():
        with suppress(OSError):
            data = (directory / f"{symbol}.kernel").read_bytes()
            checksum, object_code = data[:_CHECKSUM_LENGTH], data[_CHECKSUM_LENGTH:]
            if checksum == hashlib.sha256(object_code).digest():
                return object_code
    return None


def _write_cache(symbol: str, object_code: bytes) -> None:
    for directory in _list_cache_directories():
        with suppress(OSError):
            write_atomically(directory / f"{symbol}.kernel", hashlib.sha256(object_code).digest() + object_code)
            return


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger(__name__).info("Compiling kernels for this processor. They are cached for later runs.")


@functools.cache
def _get_processor() -> tuple[str, str]:
    """Return LLVM's name for the host processor, and its features."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _create_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = _get_processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def _get_execution_engine() -> Any:
    """Return the process's linker, which owns the memory of every loaded kernel."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _create_target_machine())
