"""Sixteen float32 values that numba keeps in vector registers.

With a pixel in each lane, a kernel can state its equation for sixteen at once, as numpy would, with no branch and no
allocation. LLVM lowers each operation to whatever the processor has. All this works in kernels only.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from ads6311_core.jit.kernels import helper

WIDTH = 16
Lanes = NDArray[Any]  # how they look to a type checker
Mask = NDArray[np.bool_]
Vectors = list[Lanes]
STACKED = 37  # odd, so that the same index of several stacks falls in different sets of the cache

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)
_FLAGS = ("contract", "nsz")


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name)


class _Stack(types.Type):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name)


_lanes, _mask, _stack = _Vector("ads6311.lanes"), _Vector("ads6311.mask"), _Stack("ads6311.vectors")
register_model(_Stack)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS.as_pointer()))


@register_model(_Vector)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _Vector) -> Any:
    return models.PrimitiveModel(manager, kind, _FLOATS if kind == _lanes else ir.VectorType(ir.IntType(1), WIDTH))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number in every lane; a vector as it is."""
    if isinstance(kind, _Vector):
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _INT(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    return generate


def _operation(result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic of one to three vectors or numbers, from a function that emits its instructions."""
    generate = _generator(emit)
    typers = {
        2: lambda typing, a: (result(a), generate),
        3: lambda typing, a, b: (result(a, b), generate),
        4: lambda typing, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[emit.__code__.co_argcount])  # type: ignore[no-any-return]


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    return _operation(_lanes, emit)


def _binary(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    """Teach an operator. `numba.extending.overload` would compile a function for each, which takes seconds."""
    type_callable(function)(lambda typing: lambda a, b: result if _Vector in (type(a), type(b)) else None)
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *kinds)(_generator(emit))


def _llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32"), [value])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := value.type.count // 2) > 0:
        value = combine(*(_shuffle(builder, value, value, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(value, _INT(0))


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), _INT)


_binary(operator.add, _lanes, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))
_binary(operator.iadd, _lanes, lambda builder, a, b: builder.fadd(a, b, flags=_FLAGS))  # makes a new value
_binary(operator.imul, _lanes, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_binary(operator.sub, _lanes, lambda builder, a, b: builder.fsub(a, b, flags=_FLAGS))
_binary(operator.mul, _lanes, lambda builder, a, b: builder.fmul(a, b, flags=_FLAGS))
_binary(operator.truediv, _lanes, lambda builder, a, b: builder.fdiv(a, b, flags=_FLAGS))
_binary(operator.lt, _mask, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_binary(operator.ge, _mask, lambda builder, a, b: builder.fcmp_ordered(">=", a, b))
_binary(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_binary(operator.and_, _mask, lambda builder, a, b: builder.and_(a, b))
_binary(operator.or_, _mask, lambda builder, a, b: builder.or_(a, b))
type_callable(operator.invert)(lambda typing: lambda a: _mask if a == _mask else None)
lower_builtin(operator.invert, _Vector)(_generator(lambda builder, a: builder.xor(a, a.type([1] * WIDTH))))

# ramp(first) is first, first + 1, ...; first_of(mask) is the first lane that is set. The rest are as in numpy.
splat = _lanewise(lambda builder, a: a)
ramp = _lanewise(lambda builder, first: builder.fadd(first, _FLOATS([float(i) for i in range(WIDTH)])))
where = _lanewise(lambda builder, mask, a, b: builder.select(mask, a, b))
maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
absolute = _lanewise(lambda builder, a: _llvm(builder, "fabs", a))
sqrt = _lanewise(lambda builder, a: _llvm(builder, "sqrt", a))
total = _operation(types.float32, lambda builder, a: _fold(builder, a, builder.fadd))
largest = _operation(types.float32, lambda builder, a: _fold(builder, a, lambda x, y: _larger(builder, x, y)))
anywhere = _operation(types.boolean, lambda builder, mask: builder.icmp_unsigned("!=", _bits(builder, mask), _INT(0)))
first_of = _operation(types.int32, lambda builder, mask: builder.cttz(_bits(builder, mask), ir.IntType(1)(0)))
floor = _lanewise(lambda builder, a: _llvm(builder, "floor", a))
_nearest = _lanewise(lambda builder, a: _llvm(builder, "rint", a))
_as_bits = _lanewise(lambda builder, a: builder.sitofp(builder.bitcast(a, _INTS), _FLOATS))
_from_bits = _lanewise(lambda builder, a: builder.bitcast(builder.fptosi(a, _INTS), _FLOATS))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """To 16 elements, from an array and an index."""
    kind, index_kind = signature.args[:2]
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    pointer = cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, values[0]), index
    )
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer())


def _as_floats(builder: Any, value: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return value
    return (builder.sitofp if dtype.signed else builder.uitofp)(value, _FLOATS)


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, index: Any) -> Any:
    """load(array, index): from that index tuple on along the last axis, of a float32 or integer array. Not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_floats(builder, builder.load(_pointer(context, builder, signature, values), align=1), array.dtype)

    return _lanes(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """store(array, index, lanes), into a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=1)

    return types.none(array, index, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def lane(typing: Any, value: Any, index: Any) -> Any:
    """lane(lanes, i) is lanes[i]."""
    return types.float32(value, index), lambda context, builder, signature, values: builder.extract_element(*values)


def _places(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A pointer for each lane, from a contiguous array and flat indices."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    indices = builder.fptosi(values[1], _INTS)
    whole = (builder.zext(builder.extract_element(indices, _INT(i)), ir.IntType(64)) for i in range(WIDTH))
    return [builder.gep(data, [index]) for index in whole]


def _if_consecutive(builder: Any, indices: Any) -> Any:
    """Such indices need one load or store, and not sixteen."""
    from_first = builder.fsub(indices, _shuffle(builder, indices, indices, [0] * WIDTH))
    others = builder.fcmp_unordered("!=", from_first, _FLOATS([float(i) for i in range(WIDTH)]))
    return builder.if_else(builder.icmp_unsigned("==", _bits(builder, others), _INT(0)))


@intrinsic  # type: ignore[untyped-decorator]
def take(typing: Any, array: Any, indices: Any) -> Any:
    """take(array, indices) is array.flat[indices]. Not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        result, taken = cgutils.alloca_once(builder, kind), kind(None)
        with _if_consecutive(builder, values[1]) as (together, apart):
            with together:
                first = builder.bitcast(_places(context, builder, signature, values)[0], kind.as_pointer())
                builder.store(builder.load(first, align=1), result)
            with apart:
                for i, place in enumerate(_places(context, builder, signature, values)):
                    taken = builder.insert_element(taken, builder.load(place), _INT(i))
                builder.store(taken, result)
        return _as_floats(builder, builder.load(result), array.dtype)

    return _lanes(array, indices), generate


@intrinsic  # type: ignore[untyped-decorator]
def put(typing: Any, array: Any, indices: Any, value: Any) -> Any:
    """put(array, indices, lanes) is array.flat[indices] = lanes, for a float32 array. Not checked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with _if_consecutive(builder, values[1]) as (together, apart):
            with together:
                first = builder.bitcast(_places(context, builder, signature, values)[0], _FLOATS.as_pointer())
                builder.store(values[2], first, align=1)
            with apart:
                for i, place in enumerate(_places(context, builder, signature, values)):
                    builder.store(builder.extract_element(values[2], _INT(i)), place)

    return types.none(array, indices, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """prefetch(array, index): start to bring that element into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = builder.bitcast(_pointer(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind), [place, _INT(0), _INT(2), _INT(1)]
        )

    return types.none(array, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def compress(typing: Any, array: Any, index: Any, mask: Any, value: Any) -> Any:
    """compress(array, index, mask, lanes) stores lanes[mask] from that index tuple on, and gives their number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(_pointer(context, builder, signature, values), _FLOAT.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [_FLOATS, first.type, values[2].type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.compressstore.v{WIDTH}f32")
        builder.call(function, [values[3], first, values[2]])
        return builder.zext(builder.ctpop(_bits(builder, values[2])), ir.IntType(64))

    return types.int64(array, index, mask, value), generate


def _join(builder: Any, first: Any, second: Any) -> Any:
    return _shuffle(builder, first, second, range(2 * first.type.count))


def _interleave(builder: Any, first: Any, second: Any, order: tuple[int, ...]) -> Any:
    """The same shuffle within each four lanes, which is one instruction on any processor."""
    return _shuffle(builder, first, second, (at + i % 4 + i // 4 * WIDTH for at in range(0, WIDTH, 4) for i in order))


@intrinsic  # type: ignore[untyped-decorator]
def take_runs(typing: Any, array: Any, indices: Any, count: Any, out: Any) -> Any:
    """take_runs(array, indices, count, out) sets out[n] = array.flat[indices + n], for a count that 4 divides."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        four = ir.VectorType(context.get_data_type(array.dtype), 4).as_pointer()
        places = [builder.bitcast(place, four) for place in _places(context, builder, signature, values)]
        fours = builder.lshr(context.cast(builder, values[2], count, types.int64), ir.IntType(64)(2))
        with cgutils.for_range(builder, fours) as loop:
            runs = [builder.load(builder.gep(place, [loop.index]), align=1) for place in places]
            halves = [(_join(builder, *runs[i:8:4]), _join(builder, *runs[i + 8 :: 4])) for i in range(4)]
            a, b, c, d = (_as_floats(builder, _join(builder, *pair), array.dtype) for pair in halves)
            first = builder.gep(values[3], [builder.shl(loop.index, loop.index.type(2))])
            for half, mix in enumerate(((0, 4, 1, 5), (2, 6, 3, 7))):
                ab, cd = _interleave(builder, a, b, mix), _interleave(builder, c, d, mix)
                for n, order in enumerate(((0, 1, 4, 5), (2, 3, 6, 7))):
                    builder.store(_interleave(builder, ab, cd, order), builder.gep(first, [_INT(2 * half + n)]))

    return types.none(array, indices, count, out), generate


@intrinsic  # type: ignore[untyped-decorator]
def vectors(typing: Any) -> Any:
    """Room for `STACKED` vectors, not cleared. It is on the stack, so the function that makes it cannot return it."""
    return _stack(), lambda context, builder, signature, values: cgutils.alloca_once(builder, _FLOATS, STACKED)


type_callable(operator.getitem)(lambda typing: lambda stack, index: _lanes if stack == _stack else None)
type_callable(operator.setitem)(lambda typing: lambda stack, index, value: types.none if stack == _stack else None)


@lower_builtin(operator.getitem, _Stack, types.Integer)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.gep(values[0], [values[1]]))


@lower_builtin(operator.setitem, _Stack, types.Integer, _Vector)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], builder.gep(values[0], [values[1]]))
    return context.get_dummy_value()


_MANTISSA, _BIAS, _LN2 = 2.0**23, 127, float(np.log(2))


@helper
def clip(x: Lanes, least: Any, most: Any) -> Lanes:
    """NaN becomes `least`, so the result is safe as an index."""
    return minimum(maximum(x, least), most)


@helper
def decay(x: Lanes) -> Lanes:
    """exp(-x) to 3e-7 of itself. It stops at exp(-16), which keeps products of five clear of slow subnormal numbers."""
    x = minimum(x, 16.0)
    halvings = _nearest(x * (1 / _LN2))
    r = halvings * _LN2 - x
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    power: Lanes = series * _from_bits((_BIAS - halvings) * _MANTISSA)
    return power


@helper
def log(x: Lanes) -> Lanes:
    """ln(x) of positive numbers, to 1e-6."""
    doublings = _nearest(_as_bits(x) * (1 / _MANTISSA) - _BIAS)
    power = _from_bits((doublings + _BIAS) * _MANTISSA)
    r = (x - power) / (x + power)
    square = r * r
    value: Lanes = doublings * _LN2 + r * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return value


@intrinsic  # type: ignore[untyped-decorator]
def store_whole(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """store_whole(array, index, lanes), into an integer array that can hold them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        whole = builder.trunc(builder.fptosi(values[2], _INTS), ir.VectorType(ir.IntType(array.dtype.bitwidth), WIDTH))
        builder.store(whole, _pointer(context, builder, signature, values), align=1)

    return types.none(array, index, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def uniform(typing: Any, keys: Any, draw: Any) -> Any:
    """uniform(keys, n): the n-th random number of each lane's stream, between 0 and 1 and never either.

    `keys` is uint32 [32]: each stream's start, and then its odd step. Wellons's `lowbias32` hashes start + n * step.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(context.make_array(keys)(context, builder, values[0]).data, _INTS.as_pointer())
        start, step = (builder.load(builder.gep(pointer, [_INT(half)]), align=1) for half in (0, 1))
        number = builder.insert_element(_INTS(None), context.cast(builder, values[1], draw, types.int32), _INT(0))
        word = builder.add(start, builder.mul(step, _shuffle(builder, number, number, [0] * WIDTH)))
        for bits, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):  # its last shift changes only bits that are dropped
            word = builder.xor(word, builder.lshr(word, _INTS([bits] * WIDTH)))
            word = builder.mul(word, _INTS([factor] * WIDTH))
        odd = builder.or_(builder.lshr(word, _INTS([8] * WIDTH)), _INTS([1] * WIDTH))
        return builder.fmul(builder.sitofp(odd, _FLOATS), _FLOATS([2.0**-24] * WIDTH))

    return _lanes(keys, draw), generate
