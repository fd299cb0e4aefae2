"""The LLVM implementations of the declarations in `simd.py`, through numba's low-level extension API.

Each implementation is a typer: it takes the argument types, and returns the signature with a function that emits the
instructions; or None if it does not apply to those types.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from gmpitch.runtime import simd
from gmpitch.runtime.compilation import VECTOR_BYTES

Typer = Callable[..., Any]
Instruction = Callable[[Any, Any, Any], Any]

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _implement(declaration: Any, *patterns: tuple[Any, ...]) -> Callable[[Typer], Typer]:
    """Register the decorated typer for calls of `declaration` whose argument types match a pattern (default: all)."""

    def register(typer: Typer) -> Typer:
        @functools.wraps(typer)
        def get_signature(*argument_types: Any) -> Any:
            implementation = typer(*argument_types)
            return implementation and implementation[0]

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return typer(*signature.args)[1](context, builder, *arguments)

        type_callable(declaration)(lambda context: get_signature)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(declaration, *pattern)(lower)
        return typer

    return register


def _shuffle_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _broadcast_scalar(builder: Any, value: Any, lane_count: int) -> Any:
    undefined = ir.Constant(ir.VectorType(value.type, lane_count), ir.Undefined)
    return _shuffle_lanes(builder, builder.insert_element(undefined, value, _INT32(0)), [0] * lane_count)


def _convert_operand(context: Any, builder: Any, value: Any, source_type: Any, target_type: Any) -> Any:
    if source_type == target_type or not isinstance(target_type, _VectorType):
        return context.cast(builder, value, source_type, target_type)
    scalar = context.cast(builder, value, source_type, target_type.dtype)
    return _broadcast_scalar(builder, scalar, target_type.lane_count)


def _get_vector_pointer(context: Any, builder: Any, source_type: Any, source: Any, offset: Any) -> Any:
    if isinstance(source_type, types.Array):
        source = context.make_array(source_type)(context, builder, source).data
    vector_type = context.get_value_type(_VectorType(source_type.dtype))
    return builder.bitcast(builder.gep(source, [offset]), vector_type.as_pointer())


def _create_pointer_typer(dtype: Any) -> Typer:
    def type_pointer(address: Any) -> Any:
        def emit(context: Any, builder: Any, value: Any) -> Any:
            return builder.inttoptr(value, context.get_value_type(types.CPointer(dtype)))

        return types.CPointer(dtype)(types.int64), emit

    return type_pointer


@_implement(simd.load)
def _type_load(source_type: Any, offset_type: Any) -> Any:
    def emit(context: Any, builder: Any, source: Any, offset: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, source_type, source, offset), align=1)

    return _VectorType(source_type.dtype)(source_type, types.int64), emit


@_implement(simd.store)
def _type_store(target_type: Any, offset_type: Any, vector_type: Any) -> Any:
    def emit(context: Any, builder: Any, target: Any, offset: Any, vector: Any) -> Any:
        builder.store(vector, _get_vector_pointer(context, builder, target_type, target, offset), align=1)
        return context.get_dummy_value()

    return types.void(target_type, types.int64, _VectorType(target_type.dtype)), emit


@_implement(simd.splat)
def _type_splat(scalar_type: Any) -> Any:
    vector_type = _VectorType(scalar_type)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        return _broadcast_scalar(builder, value, vector_type.lane_count)

    return vector_type(scalar_type), emit


@_implement(simd.mask_tail)
def _type_mask_tail(vector_type: Any, count_type: Any, fill_type: Any) -> Any:
    lane_count = vector_type.lane_count

    def emit(context: Any, builder: Any, vector: Any, count: Any, fill: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(_INT32, lane_count), list(range(lane_count)))
        is_kept = builder.icmp_signed("<", lanes, _broadcast_scalar(builder, count, lane_count))
        return builder.select(is_kept, vector, _broadcast_scalar(builder, fill, lane_count))

    return vector_type(vector_type, types.int32, vector_type.dtype), emit


@_implement(simd.compare_greater)
def _type_compare_greater(vector_type: Any, threshold_type: Any) -> Any:
    def emit(context: Any, builder: Any, vector: Any, threshold: Any) -> Any:
        is_greater = builder.fcmp_ordered(">", vector, _broadcast_scalar(builder, threshold, vector_type.lane_count))
        return builder.zext(builder.bitcast(is_greater, ir.IntType(vector_type.lane_count)), _INT64)

    return types.int64(vector_type, vector_type.dtype), emit


@_implement(simd.count_trailing_zeros)
def _type_count_trailing_zeros(bits_type: Any) -> Any:
    def emit(context: Any, builder: Any, bits: Any) -> Any:
        return builder.cttz(bits, ir.IntType(1)(0))

    return types.int64(types.int64), emit


@_implement(simd.fused_multiply_add)
def _type_fused_multiply_add(left_type: Any, right_type: Any, addend_type: Any) -> Any:
    def emit(context: Any, builder: Any, left: Any, right: Any, addend: Any) -> Any:
        return builder.fma(left, right, addend)

    return left_type(left_type, left_type, left_type), emit


def _create_binary_typer(instruction: Instruction, *, accepts_scalars: bool) -> Typer:
    """For a lane-wise operation on two vectors, a vector and a scalar, or (if accepted) two scalars."""

    def type_binary(left_type: Any, right_type: Any) -> Any:
        result_type = right_type if isinstance(right_type, _VectorType) else types.unliteral(left_type)
        if not accepts_scalars and not isinstance(result_type, _VectorType):
            return None

        def emit(context: Any, builder: Any, left: Any, right: Any) -> Any:
            left = _convert_operand(context, builder, left, left_type, result_type)
            return instruction(builder, left, _convert_operand(context, builder, right, right_type, result_type))

        return result_type(left_type, right_type), emit

    return type_binary


def _create_reduction_typer(instruction: Instruction) -> Typer:
    """For a reduction of a vector's lanes to one scalar, by repeated halving."""

    def type_reduction(vector_type: Any) -> Any:
        def emit(context: Any, builder: Any, vector: Any) -> Any:
            lane_count = vector_type.lane_count
            while lane_count > 1:
                lane_count //= 2
                lower = _shuffle_lanes(builder, vector, list(range(lane_count)))
                upper = _shuffle_lanes(builder, vector, list(range(lane_count, 2 * lane_count)))
                vector = instruction(builder, lower, upper)
            return builder.extract_element(vector, _INT32(0))

        return vector_type.dtype(vector_type), emit

    return type_reduction


def _create_math_typer(name: str) -> Typer:
    """For the LLVM intrinsic `llvm.NAME` of a vector or a scalar."""

    def type_math(value_type: Any) -> Any:
        if isinstance(value_type, _VectorType):
            suffix = f"v{value_type.lane_count}f{value_type.dtype.bitwidth}"
        else:
            suffix = f"f{value_type.bitwidth}"

        def emit(context: Any, builder: Any, value: Any) -> Any:
            function_type = ir.FunctionType(value.type, [value.type])
            intrinsic = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.{suffix}")
            return builder.call(intrinsic, [value])

        return value_type(value_type), emit

    return type_math


def _create_arithmetic(name: str) -> Instruction:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _create_selection(comparison: str) -> Instruction:
    def select(builder: Any, left: Any, right: Any) -> Any:
        compare = builder.icmp_signed if isinstance(left.type, ir.IntType) else builder.fcmp_ordered
        return builder.select(compare(comparison, left, right), left, right)

    return select


def _implement_operators(name: str, *operators: Any) -> None:
    patterns = (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)
    for function in operators:
        _implement(function, *patterns)(_create_binary_typer(_create_arithmetic(name), accepts_scalars=False))


_implement_operators("fadd", operator.add, operator.iadd)
_implement_operators("fsub", operator.sub, operator.isub)
_implement_operators("fmul", operator.mul, operator.imul)
_implement_operators("fdiv", operator.truediv, operator.itruediv)
_implement(simd.as_float_pointer)(_create_pointer_typer(types.float64))
_implement(simd.as_int_pointer)(_create_pointer_typer(types.int64))
_implement(simd.maximum)(_create_binary_typer(_create_selection(">"), accepts_scalars=True))
_implement(simd.minimum)(_create_binary_typer(_create_selection("<"), accepts_scalars=True))
_implement(simd.reduce_sum)(_create_reduction_typer(_create_arithmetic("fadd")))
_implement(simd.reduce_max)(_create_reduction_typer(_create_selection(">")))
_implement(simd.reduce_min)(_create_reduction_typer(_create_selection("<")))
_implement(simd.sqrt)(_create_math_typer("sqrt"))
_implement(simd.exp)(_create_math_typer("exp"))
_implement(simd.log)(_create_math_typer("log"))
