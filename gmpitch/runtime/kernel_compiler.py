"""Compilation of a kernel with numba, into object code that runs without numba."""

import functools
import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import CodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.extending import lower_cast, models, overload, register_model
from numba.np.numpy_support import as_dtype

from gmpitch.runtime import simd_lowering  # noqa: F401  # The import registers the intrinsics.
from gmpitch.runtime.compilation import KERNEL_SOURCES

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True}
# Kernels have no closures or array expressions. `ir_legalization` only inserts the statements that free arrays.
_SKIPPED_PASSES = {"inline_closure_likes", "inline_overloads", "nopython_rewrites", "ir_legalization"}
_RUNTIME_SYMBOL_PREFIXES = ("NRT_", "numba", "_numba", "_ZN", "Py", "_Py")
# Kernels reach numba's runtime only to print an exception, for which they take the GIL, or to free an array, of which
# they own none. Both end the process instead.
_RUNTIME_STUBS = """
declare void @llvm.trap()
define void @numba_gil_ensure(ptr %state) { call void @llvm.trap()  unreachable }
define void @NRT_MemInfo_call_dtor(ptr %array) { call void @llvm.trap()  unreachable }
"""


def compile_object_code(
    function: Callable[..., Any], argument_types: tuple[Any, ...], result_type: Any, symbol: str, target_machine: Any
) -> bytes:
    """Compile a kernel into an object file whose only undefined symbols are the C library's.

    Args:
        function: The undecorated kernel.
        argument_types: For each argument, an array's (dtype, ndim, is C-contiguous), or a scalar's class.
        result_type: The class of the returned scalar, or None.
        symbol: The name of the exported C function, which takes an array as its `PyObject *`.
        target_machine: llvmlite's description of the processor.

    Raises:
        TypeError: If the kernel allocates, which needs numba's runtime.
    """
    for decorated, source in list(KERNEL_SOURCES.items()):
        _register_kernel(decorated, source)
    parameters = dict(zip(signature(function).parameters, map(_convert_type, argument_types), strict=True))
    arrays = {name: kind.array_type for name, kind in parameters.items() if isinstance(kind, _ArrayObjectType)}
    # LLVM leaves the upper 7 bits of a returned boolean undefined.
    c_signature = _convert_type(np.uint8 if result_type is bool else result_type or type(None))(*parameters.values())
    with _pause_garbage_collection():
        compiled = numba.cfunc(c_signature, locals=arrays, pipeline_class=_Pipeline, **_OPTIONS)(function)
    # Reference counting is marked `noinline`. Inlined, it disappears, because the arrays have no owner.
    module = llvm.parse_assembly(re.sub(r"\bnoinline\b", "alwaysinline", compiled.inspect_llvm()))
    module.get_function(compiled.native_name).name = symbol
    module.link_in(llvm.parse_assembly(_RUNTIME_STUBS))
    _optimise_module(module, symbol, target_machine)
    undefined = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    if runtime_symbols := [name for name in undefined if name.startswith(_RUNTIME_SYMBOL_PREFIXES)]:
        raise TypeError(f"the kernel {function.__qualname__} allocates: it refers to {runtime_symbols}")
    return target_machine.emit_object(module)


class _Pipeline(CompilerBase):
    """numba's usual passes, without those for language features that kernels do not use."""

    def define_pipelines(self) -> list[Any]:
        self.state.library = _IrLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [entry for entry in manager.passes if entry[0].name() not in _SKIPPED_PASSES]
        return [manager]


class _IrLibrary(CodeLibrary):
    """Collects a function's IR. numba's own library would optimise it and generate code, again for each caller."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.sources: dict[Any, str] = {}  # the text of each module, by that module or its library

    def add_ir_module(self, ir_module: Any) -> None:
        self.sources[ir_module] = cgutils.normalize_ir_text(str(ir_module))

    def add_linking_library(self, library: Any) -> None:
        self.sources |= library.sources if isinstance(library, _IrLibrary) else {library: _get_library_text(library)}

    def get_llvm_str(self) -> str:
        module, *dependencies = map(llvm.parse_assembly, self.sources.values())
        for dependency in dependencies:
            module.link_in(dependency)
        return str(module)

    @property
    def codegen(self) -> Any:
        return self

    def _skip_code_generation(self, *arguments: Any) -> int:
        """Stand in for the methods that need machine code, which numba calls but kernels never use."""
        return 0

    finalize = get_function = get_asm_str = get_pointer_to_function = set_env = _skip_code_generation


@functools.cache
def _get_library_text(library: Any) -> str:
    """Return the IR of one of numba's own libraries, linked with its dependencies."""
    library._ensure_finalized()
    return library.get_llvm_str()


class _ArrayObjectType(types.Type):
    """A `PyArrayObject *`, which becomes a numba array of `array_type` when it is assigned to one."""

    def __init__(self, array_type: Any) -> None:
        self.array_type = array_type
        super().__init__(f"object({array_type})")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return context.can_convert(self.array_type, other)


register_model(_ArrayObjectType)(models.OpaqueModel)


@lower_cast(_ArrayObjectType, types.Array)
def _view_array(context: Any, builder: Any, object_type: Any, array_type: Any, array_object: Any) -> Any:
    """Emit a numba array that borrows the memory of `array_object`."""
    array = context.make_array(array_type)(context, builder)
    # After its object header, NumPy's C API declares: char *data; int nd; intp *dimensions; intp *strides.
    extents = ir.ArrayType(cgutils.intp_t, array_type.ndim).as_pointer()
    layout = ir.LiteralStructType([array.data.type, ir.IntType(32), extents, extents])
    fields = builder.bitcast(builder.gep(array_object, [cgutils.intp_t(object.__basicsize__)]), layout.as_pointer())
    data, _, shape, strides = (builder.load(cgutils.gep(builder, fields, 0, index)) for index in range(4))
    itemsize = as_dtype(array_type.dtype).itemsize
    shape = cgutils.unpack_tuple(builder, builder.load(shape))
    if array_type.layout == "C":  # NumPy allows any stride along an axis of length 1.
        last_stride = cgutils.intp_t(itemsize)
        strides = [functools.reduce(builder.mul, shape[axis + 1 :], last_stride) for axis in range(len(shape))]
    else:
        strides = builder.load(strides)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


def _convert_type(kind: Any) -> Any:
    if isinstance(kind, tuple):
        dtype, ndim, is_contiguous = kind
        return _ArrayObjectType(types.Array(numba.from_dtype(dtype), ndim, "C" if is_contiguous else "A"))
    return types.none if kind is type(None) else numba.from_dtype(np.dtype(kind))


def _optimise_module(module: Any, symbol: str, target_machine: Any) -> None:
    """Inline and optimise what `symbol` calls. The rest is removed, so that it leaves no undefined symbols."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(target_machine, options)
    builder.getModulePassManager().run(module, builder)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """numba allocates so many objects that collections take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _register_kernel(decorated: Callable[..., Any], source: Callable[..., Any]) -> None:
    """Make a decorated function callable from compiled code."""
    options = {**_OPTIONS, "no_cfunc_wrapper": True, "pipeline_class": _Pipeline}
    overload(decorated, jit_options=options, strict=False)(lambda *args, **kwargs: source)
