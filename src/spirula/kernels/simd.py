"""Short vectors for kernels whose loops LLVM would vectorise badly: many inputs, short rows, or mixed types.

A vector holds `LANES` numbers in the processor's SIMD registers, and LLVM picks the instructions for each machine.
Vectors take ``+``, ``-``, ``*``, ``abs`` and comparisons, and a plain number stands for itself in every lane.
Nothing checks bounds, so a caller pads its rows to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from spirula.aliases import Array
from spirula.kernels.compiler import helper

LANES = 16  # one register of AVX-512, two of AVX2, or four of NEON


@helper
def aligned(rows: int, columns: int) -> Array:
    """Return an empty float32 matrix that starts on a cache line, since a vector across two lines takes two reads."""
    room = np.empty(rows * columns + LANES, np.float32)
    first = LANES - np.intp(room.ctypes.data) // 4 % LANES
    return room[first : first + rows * columns].reshape(rows, columns)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), LANES))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    """Return a pointer to the `vector` that starts at a flat `index` of a C-ordered array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return _broadcast(builder, context.cast(builder, value, given, wanted.element))


def _load(typing: Any, array: Any, index: Any) -> Any:
    result = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        held = context.get_value_type(result)
        return builder.load(_address(context, builder, array, operands[0], operands[1], held), align=1)

    return result(array, types.intp), emit


def _store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        stored = context.get_value_type(Vector(array.dtype))
        value = operands[2] if vector.element == array.dtype else builder.trunc(operands[2], stored)
        builder.store(value, _address(context, builder, array, operands[0], operands[1], stored), align=1)

    return types.void(array, types.intp, vector), emit


def _where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    result = chosen if isinstance(chosen, Vector) else Vector(types.int32)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        choices = (_as_vector(context, builder, operands[n], signature.args[n], result) for n in (1, 2))
        return builder.select(operands[0], *choices)

    return result(condition, chosen, otherwise), emit


def _multiply_pairs(typing: Any, vector: Any, pair: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        both = operands[0], _broadcast(builder, operands[1])
        products = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in both))
        lanes = (ir.VectorType(ir.IntType(32), LANES)(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, each) for each in lanes))

    return vector(vector, types.int32), emit


multiply_pairs: Any = intrinsic(_multiply_pairs)  # (vector, number): each int32 is two int16, whose products are added
load: Any = intrinsic(_load)  # (array, flat index)
store: Any = intrinsic(_store)  # (array, flat index, vector); integers are cut to the array's width
where: Any = intrinsic(_where)  # (condition, chosen, otherwise); two plain numbers give int32


def _define(function: Callable[..., Any], for_floats: str, for_integers: str, comparison: str = "") -> None:
    """Give a binary operator to vectors, by the names of the builder's methods."""

    def result(left: Any, right: Any) -> Vector | None:
        kind = left if isinstance(left, Vector) else right
        if not isinstance(kind, Vector):
            return None
        return Vector(types.boolean) if comparison else kind

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = next(each for each in signature.args if isinstance(each, Vector))
        left, right = (_as_vector(context, builder, operands[n], signature.args[n], kind) for n in (0, 1))
        is_float = isinstance(kind.element, types.Float)
        method = getattr(builder, for_floats if is_float else for_integers)
        if comparison:
            return method(comparison, left, right)
        return method(left, right, flags=["contract"] if is_float else [])

    type_callable(function)(lambda context: lambda left, right: result(left, right))
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(emit)


def _emit_abs(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    kind, held = signature.return_type, operands[0].type
    name = f"llvm.fabs.v{LANES}f{kind.element.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(held, [held]), name), operands)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.ge, "fcmp_ordered", "icmp_signed", ">=")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")
type_callable(abs)(lambda context: lambda vector: vector if isinstance(vector, Vector) else None)
lower_builtin(abs, Vector)(_emit_abs)
