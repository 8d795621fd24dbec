"""Short vectors that live in registers, for numba loops that are too short to be vectorised.

A vector takes its length and its precision from a tuple, `like`, since numba compiles a function
anew for each type of tuple. The arrays are flat and contiguous, and no index is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype} x {count})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(like.dtype, like.count)(like), generate


@intrinsic
def load(_: Any, array: Any, start: Any, like: Any) -> Any:
    """array[start : start + len(like)]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, arguments, vector), align=1)

    return _Lanes(array.dtype, like.count)(array, types.intp, like), generate


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write a vector to the array, from `start` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, _Lanes(array.dtype, lanes.count)), generate


@intrinsic
def multiply_add(_: Any, number: Any, lanes: Any, addend: Any) -> Any:
    """number·lanes + addend, in the precision of the vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor, vector, other = arguments
        first = builder.insert_element(vector.type(None), factor, cgutils.int32_t(0))
        everywhere = ir.VectorType(cgutils.int32_t, lanes.count)(None)
        product = builder.fmul(
            builder.shuffle_vector(first, first, everywhere), vector, flags=["contract"]
        )
        return builder.fadd(product, other, flags=["contract"])

    return lanes(lanes.dtype, lanes, lanes), generate


def _address(context: Any, builder: Any, kind: Any, arguments: Any, vector: Any) -> Any:
    array, start = arguments[:2]
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
