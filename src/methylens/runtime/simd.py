"""Vectors of 16 float32 lanes for kernels whose inner loops are too short to auto-vectorise.

LLVM maps a vector to whatever registers the processor has. Vectors support `+`, `-` and `*` with
exact IEEE rounding, exist only inside kernels, and are loaded and stored without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from methylens.runtime.jit import inline_kernel

LANE_COUNT = 16

type Vector = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANE_COUNT}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR, _BUFFER = _VectorType(), types.float32[::1]


def _get_pointer(context: Any, builder: Any, buffer: Any, offset: Any) -> Any:
    data = context.make_array(_BUFFER)(context, builder, buffer).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


@intrinsic
def load_vector(_: Any, buffer: Any, offset: Any) -> Any:
    """Read a vector from a contiguous one-dimensional float32 array."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, *arguments), align=4)

    return _VECTOR(_BUFFER, types.intp), generate_code


@intrinsic
def store_vector(_: Any, buffer: Any, offset: Any, vector: Any) -> Any:
    """Write a vector to a contiguous one-dimensional float32 array."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, *arguments[:2]), align=4)

    return types.void(_BUFFER, types.intp, _VECTOR), generate_code


@intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return the vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))

    return _VECTOR(types.float32), generate_code


def _define_binary(result_type: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply_operation(_: Any, left: Any, right: Any) -> Any:
        return result_type(_VECTOR, _VECTOR), lambda _, builder, __, pair: emit(builder, *pair)

    return apply_operation


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _emit_less_mask(builder: Any, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANE_COUNT))
    return builder.zext(bits, ir.IntType(64))


take_minimum = _define_binary(_VECTOR, _emit_minimum)
"""The lane-wise minimum of two vectors."""
compare_less = _define_binary(types.int64, _emit_less_mask)
"""A bit mask of the lanes in which the first vector is less than the second."""


@intrinsic
def reduce_minimum(_: Any, vector: Any) -> Any:
    """Return the smallest lane."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result, step = arguments[0], LANE_COUNT
        while step := step // 2:
            partners = [lane ^ step for lane in range(LANE_COUNT)]
            mask = ir.VectorType(ir.IntType(32), LANE_COUNT)(partners)
            result = _emit_minimum(builder, result, builder.shuffle_vector(result, result, mask))
        return builder.extract_element(result, ir.IntType(32)(0))

    return types.float32(_VECTOR), generate_code


def _overload_operator(function: Callable[..., Any], instruction: str) -> None:
    apply_operation = _define_binary(
        _VECTOR, lambda builder, left, right: getattr(builder, instruction)(left, right)
    )

    @overload(function, jit_options={"forceinline": True})
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if left == right == _VECTOR:
            return lambda left, right: apply_operation(left, right)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")


@inline_kernel
def count_lanes(mask: int) -> int:
    """Return the number of set bits in a mask from `compare_less`."""
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count
