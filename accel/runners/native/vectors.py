"""Vectors, raw memory and atomic counters for kernels. LLVM fits them to any processor."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from .layout import LANES

INT, WORD, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
FLOATS, WORDS = ir.VectorType(FLOAT, LANES), ir.VectorType(WORD, LANES)
HIDDEN = -1e30
_TAYLOR = (1 / 5040, 1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("gramrail_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


_VECTOR = _VectorType()
_TYPES = {"i": types.int64, "f": types.float32, "v": _VECTOR, "": types.void}


def instruction(takes: str, gives: str) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable in a kernel. Types are i, f, and v for a vector."""
    signature = _TYPES[gives](*(_TYPES[each] for each in takes))

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            found = emit(builder, *cgutils.unpack_tuple(builder, packed[0]))
            return found if gives else context.get_dummy_value()

        def typed(context: Any, *given: Any) -> Any:
            return signature.return_type(types.StarArgTuple.from_types(signature.args)), lower

        made = intrinsic(typed)
        made.emits = emit  # The cache of kernels is named after it too.
        return made

    return define


def read(builder: Any, address: Any, kind: Any, offset: int = 0) -> Any:
    pointer = builder.inttoptr(builder.add(address, INT(offset)), kind.as_pointer())
    return builder.load(pointer, align=2, typ=kind)


def write(builder: Any, address: Any, value: Any, offset: int = 0) -> None:
    pointer = builder.inttoptr(builder.add(address, INT(offset)), value.type.as_pointer())
    builder.store(value, pointer, align=4)


def spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(FLOATS(None), value, WORD(0))
    return builder.shuffle_vector(first, first, WORDS(None))


def call(builder: Any, name: str, gives: Any, *values: Any) -> Any:
    kind = ir.FunctionType(gives, [each.type for each in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def fused(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, first, second, addend)


def _all(value: float) -> Any:
    return FLOATS([value] * LANES)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _exp(builder: Any, power: Any) -> Any:
    """To a unit in the last place or two, and exactly 0 below -87."""
    is_tiny, top = builder.fcmp_ordered("<", power, _all(-87.0)), _all(88.0)
    power = builder.select(builder.fcmp_ordered(">", power, top), top, power)
    rounder = _all(1.5 * 2**23)  # Adding it leaves the nearest integer in the low bits.
    shifted = fused(builder, power, _all(1.4426950408889634), rounder)
    twos = builder.fsub(shifted, rounder)
    rest = fused(builder, twos, _all(-0.693359375), power)
    rest, total = fused(builder, twos, _all(2.12194440e-4), rest), _all(_TAYLOR[0])
    for factor in _TAYLOR[1:]:
        total = fused(builder, total, rest, _all(factor))
    exponent = builder.add(builder.bitcast(shifted, WORDS), WORDS([127] * LANES))
    scale = builder.bitcast(builder.shl(exponent, WORDS([23] * LANES)), FLOATS)
    return builder.select(is_tiny, _all(0.0), builder.fmul(total, scale))


def _total(builder: Any, vector: Any) -> Any:
    return call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(0), vector)


def _seen(builder: Any, scores: Any, values: Any, low: Any, high: Any) -> Any:
    """Hides the lanes whose value is not from `low` up to `high`."""
    is_above = builder.fcmp_ordered(">=", values, spread(builder, low))
    is_below = builder.fcmp_ordered("<", values, spread(builder, high))
    return builder.select(builder.and_(is_above, is_below), scores, _all(HIDDEN))


def _counter(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, INT.as_pointer())


def _claim(builder: Any, address: Any, ticket: Any) -> Any:
    following = builder.add(ticket, INT(1))
    outcome = builder.cmpxchg(_counter(builder, address), ticket, following, "acq_rel", "acquire")
    return builder.zext(builder.extract_value(outcome, 1), INT)


def _run(builder: Any, address: Any) -> None:
    builder.call(builder.inttoptr(address, ir.FunctionType(WORD, []).as_pointer()), [])


field = instruction("ii", "i")(lambda b, at, n: read(b, b.add(at, b.mul(n, INT(8))), INT))
peek = instruction("i", "f")(lambda builder, address: read(builder, address, FLOAT))
load = instruction("i", "v")(lambda builder, address: read(builder, address, FLOATS))
poke, store = instruction("if", "")(write), instruction("iv", "")(write)
splat, total = instruction("f", "v")(spread), instruction("v", "f")(_total)
exp, larger = instruction("v", "v")(_exp), instruction("vv", "v")(_larger)
seen = instruction("vvff", "v")(_seen)
count = instruction("i", "i")(lambda b, at: b.load_atomic(_counter(b, at), "acquire", 8, typ=INT))
raise_count = instruction("i", "i")(
    lambda b, at: b.atomic_rmw("add", _counter(b, at), INT(1), "acq_rel")
)
claim, run_function = instruction("ii", "i")(_claim), instruction("i", "")(_run)


def _define(operation: Any, name: str) -> None:
    apply = instruction("vv", "v")(lambda builder, *values: getattr(builder, name)(*values))

    def typed(first, second):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda first, second: apply(first, second)) if first == second == _VECTOR else None

    overload(operation)(typed)


for _pair in zip(
    (operator.add, operator.sub, operator.mul, operator.truediv),
    ("fadd", "fsub", "fmul", "fdiv"),
    strict=True,
):
    _define(*_pair)
