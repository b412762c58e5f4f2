"""A Numba number type that holds one float32 for each of several networks.

Training one tiny network is a serial chain, but a population can train in lockstep, one individual
in each SIMD lane. Kernels written on this type read like scalar code:

    weights, inputs = view(weight_memory, (units,)), view(input_memory, (units,))
    total = splat(0.0)
    for k in range(units):
        total += weights[k] * inputs[k]

No operation mixes lanes, so a result depends neither on its neighbours nor on how many there are.
That number, the width, is `LANES` unless a kernel asks for another.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from evolve.networks.compiler import inline

LANES = 16
CALL_SIZE = 1 << 24  # lane operations in a kernel call; Python handles Ctrl-C only between calls
BLOCK_ROWS = 4096  # rows whose squared errors are added in float32

Lanes: TypeAlias = float  # inside a kernel it takes a float's operators
LaneArray: TypeAlias = Any  # an array of Lanes, which exists only inside a kernel
Memory: TypeAlias = NDArray[np.float32]  # the same numbers seen from NumPy, lanes on the last axis

_FLAGS = ("contract",)  # fuse multiply and add; full fast-math would assume NaN away

LOG2_E = 1.4426950408889634
ROUNDER = 1.5 * 2**23  # adding it to a float32 leaves the nearest integer in the lowest bits
# exp2() stops at 2^-43, so that products of a few results stay clear of denormal numbers.
LOWEST_POWER = -43.0
# The minimax polynomial for 2^f on [-1/2, 1/2] that is exact at 0.
C1, C2, C3, C4 = 0.69312419, 0.24024099, 0.055906426, 0.0095828532


def allocate(*shape: int, width: int = LANES) -> Memory:
    """Zeroed memory for an array of lanes, aligned as vector instructions require."""
    size = math.prod(shape) * width
    spare = np.zeros(size + width, np.float32)
    start = -spare.ctypes.data // spare.itemsize % width
    return spare[start : start + size].reshape(*shape, width)


def spread(individuals: NDArray[Any], width: int = LANES) -> Memory:
    """Put one individual in each vector lane. The result is indexed by vector first.

    Spare lanes repeat earlier individuals, which keeps slow denormal numbers out of them.
    """
    vectors, shape = math.ceil(len(individuals) / width), individuals.shape[1:]
    memory = allocate(vectors, *shape, width=width)
    memory[:] = np.moveaxis(np.resize(individuals, (vectors, width, *shape)), 1, -1)
    return memory


def gather(vectors: NDArray[Any], count: int) -> NDArray[np.float64]:
    """Undo `spread` for the first `count` individuals."""
    by_individual = np.moveaxis(vectors, -1, 1).reshape(-1, *vectors.shape[1:-1])
    return by_individual[:count].astype(np.float64)


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes{width}")
        self.width = width

    @property
    def floats(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.width)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.floats)


def _integers(width: int) -> Any:
    return ir.VectorType(ir.IntType(32), width)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, lanes: _LanesType) -> Any:
    if given == lanes:
        return value
    scalar = context.cast(builder, value, given, types.float32)
    first = builder.insert_element(lanes.floats(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _integers(lanes.width)(None))


@intrinsic(prefer_literal=True)
def _splat(_typing: Any, number: Any, width: Any) -> Any:
    lanes = _LanesType(width.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], number, lanes)

    return lanes(number, width), generate


@inline
def splat(number: float, width: int = LANES) -> Lanes:
    """The same number in every lane."""
    return _splat(number, width)


@intrinsic
def _width_of(_typing: Any, array: Any) -> Any:
    """The width of an array's lanes, as a constant."""

    def generate(context: Any, _builder: Any, _signature: Any, _values: Any) -> Any:
        return context.get_constant(types.intp, array.dtype.width)

    return types.IntegerLiteral(array.dtype.width)(array), generate


def _lanewise(emit: Callable[..., Any]) -> Callable[[Lanes, Lanes], Lanes]:
    """Make a two-argument operation from its LLVM instructions. A scalar fills every lane."""

    def operation(_typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _LanesType) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, *pair, lanes) for pair in pairs))

        return lanes(left, right), generate

    return intrinsic(operation)


def _define_operator(instruction: str, *symbols: Any) -> None:
    operation = _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FLAGS))

    def apply(left: Any, right: Any) -> Any:
        return operation(left, right)

    def choose(left: Any, right: Any) -> Any:
        return apply if _LanesType in (type(left), type(right)) else None

    for symbol in symbols:
        overload(symbol)(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)

# Where either argument is NaN these give the second, as the x86 instructions do.
maximum = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _lanewise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


@_lanewise
def add_to_exponent(builder: Any, x: Any, n: Any) -> Any:
    """x times 2 to the power of the integer in the lowest bits of n."""
    integers = _integers(x.type.count)
    shifted = builder.shl(builder.bitcast(n, integers), integers([23] * x.type.count))
    return builder.bitcast(builder.add(builder.bitcast(x, integers), shifted), x.type)


def _lane_array(context: Any, builder: Any, array_type: Any, sizes: Any, data: Any) -> Any:
    strides = [context.get_constant(types.intp, 4 * array_type.dtype.width)]
    for size in reversed(sizes[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(array_type)(context, builder)
    data = builder.bitcast(data, array.data.type)
    populate_array(array, data, sizes, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@intrinsic(prefer_literal=True)
def _view(_typing: Any, memory: Any, shape: Any, width: Any) -> Any:
    array_type = types.Array(_LanesType(width.literal_value), len(shape), "C")

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        data = context.make_array(memory)(context, builder, values[0]).data
        sizes = cgutils.unpack_tuple(builder, values[1])
        return _lane_array(context, builder, array_type, sizes, data)

    return array_type(memory, types.UniTuple(types.intp, len(shape)), width), generate


@inline
def view(memory: Memory, shape: tuple[int, ...], width: int = LANES) -> LaneArray:
    """See memory from `allocate` as an array of lanes. A constant shape makes indexing free."""
    return _view(memory, shape, width)


@intrinsic(prefer_literal=True)
def scratch(_typing: Any, size: Any, width: Any) -> Any:
    """An unfilled array of lanes, of constant size, that the compiler may keep in registers."""
    lanes = _LanesType(width.literal_value)
    array_type = types.Array(lanes, 1, "C")

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        builder.function.attributes.alignstack = 64  # or spills straddle cache lines
        data = cgutils.alloca_once(builder, ir.ArrayType(lanes.floats, size.literal_value))
        return _lane_array(context, builder, array_type, values[:1], data)

    return array_type(size, width), generate


@intrinsic
def reload_memory(_typing: Any) -> Any:
    """Make the compiler read arrays again after this point, not park copies on the stack."""

    def generate(context: Any, builder: Any, _signature: Any, _values: Any) -> Any:
        builder.fence("seq_cst", targetscope="singlethread")  # emits no instruction
        return context.get_dummy_value()

    return types.void(), generate


@inline
def exp2(x: Lanes) -> Lanes:
    """2^x for x up to 127, to a relative error of 3e-6."""
    power = maximum(x, LOWEST_POWER)
    whole = power + ROUNDER
    f = power - (whole - ROUNDER)
    return add_to_exponent(1.0 + f * (C1 + f * (C2 + f * (C3 + f * C4))), whole)


@inline
def tanh(x: Lanes) -> Lanes:
    return 2.0 / (1.0 + exp2(minimum(-LOWEST_POWER, -2.0 * LOG2_E * x))) - 1.0


@inline
def dot(start: Lanes, a: LaneArray, b: LaneArray) -> Lanes:
    """start + a . b. A long sum is made in four parts, which the processor works on together."""
    whole = len(a) // 4 * 4 if len(a) >= 8 else 0
    if whole:
        second = third = fourth = _splat(-0.0, _width_of(a))
        for k in range(0, whole, 4):
            start += a[k] * b[k]
            second += a[k + 1] * b[k + 1]
            third += a[k + 2] * b[k + 2]
            fourth += a[k + 3] * b[k + 3]
        start = (start + second) + (third + fourth)
    for k in range(whole, len(a)):
        start += a[k] * b[k]
    return start


@inline
def exponentiate(logits: LaneArray) -> Lanes:
    """Turn base-2 logits, in place, into multiples of their softmax. Returns their sum."""
    if len(logits) == 1:
        logits[0] = _splat(1.0, _width_of(logits))
        return logits[0]
    top = logits[0]
    for i in range(1, len(logits)):
        top = maximum(top, logits[i])
    for i in range(len(logits)):
        logits[i] = exp2(logits[i] - top)
    total = logits[0]
    for i in range(1, len(logits)):
        total += logits[i]
    return total
