"""Short vectors that live in registers, for numba loops that are too short to be vectorised.

A vector takes its length and its precision from a tuple, `like`, since numba compiles a function
anew for each type of tuple. The arrays are flat and contiguous, and no index is checked.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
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
        return _fused(builder, _broadcast(builder, factor, vector.type), vector, other)

    return lanes(lanes.dtype, lanes, lanes), generate


@intrinsic
def add_squared_difference(_: Any, number: Any, lanes: Any, addend: Any) -> Any:
    """(lanes − number)² + addend, in the precision of the vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        centre, vector, other = arguments
        difference = builder.fsub(vector, _broadcast(builder, centre, vector.type))
        return _fused(builder, difference, difference, other)

    return lanes(lanes.dtype, lanes, lanes), generate


@intrinsic
def accumulator_like(_: Any, array: Any) -> Any:
    """The `like` of the longest vectors of which four take half the processor's registers."""
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else get_host_cpu_features()
    bits = 2048 if "+avx512f" in features else 512

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return types.UniTuple(array.dtype, bits // array.dtype.bitwidth)(array), generate


def _broadcast(builder: Any, number: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, vector.count)(None))


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


def _address(context: Any, builder: Any, kind: Any, arguments: Any, vector: Any) -> Any:
    array, start = arguments[:2]
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
