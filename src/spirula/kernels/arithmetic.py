"""Arithmetic that keeps the width of its operands, for use inside kernels.

Numba widens every integer result to 64 bits. That leaves 4 lanes in a vector register that holds 16 differences
of 8-bit pixels.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _same_width(integer_instruction: str, float_instruction: str) -> Any:
    def operation(context: Any, left: Any, right: Any) -> Any:
        instruction = float_instruction if left.name.startswith("float") else integer_instruction

        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return getattr(builder, instruction)(*operands)

        return left(left, left), emit

    operation.__name__ = integer_instruction
    return intrinsic(operation)


def _count_ones(context: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, operands: builder.ctpop(*operands)


def _not_negative(context: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        compare = builder.fcmp_ordered if value.name.startswith("float") else builder.icmp_signed
        return compare(">=", operands[0], operands[0].type(0))

    return types.boolean(value), emit


add = _same_width("add", "fadd")
subtract = _same_width("sub", "fsub")
multiply = _same_width("mul", "fmul")
not_negative: Any = intrinsic(_not_negative)
count_ones: Any = intrinsic(_count_ones)
