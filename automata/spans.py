"""A numba type for a run of int32 words: an address and a length.

`inner` functions take arrays as spans. A span travels in two registers where an array needs seven,
and no index is tested for being negative, which makes the kernels faster to run and to compile.
It supports `len`, indexing from 0 up, and slices with no step. NUMBA_BOUNDSCHECK=1 checks them all.
"""

from __future__ import annotations

import operator
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, register_model

WORD_ARRAY = types.int32[::1]


class SpanType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("span")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == WORD_ARRAY else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if other == WORD_ARRAY else None


SPAN = SpanType()


class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: SpanType) -> None:
        super().__init__(
            manager, kind, [("data", types.CPointer(types.int32)), ("size", types.intp)]
        )


class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        if arguments[0] == SPAN and arguments[1] == types.slice2_type:
            return signature(SPAN, *arguments)
        return signature(types.int32, SPAN, types.intp) if arguments[0] == SPAN else None


class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        is_word = arguments[0] == SPAN and isinstance(arguments[2], types.Integer | types.Boolean)
        return signature(types.none, SPAN, types.intp, types.int32) if is_word else None


class _Length(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return signature(types.intp, SPAN) if tuple(arguments) == (SPAN,) else None


def _pack(context: Any, builder: Any, data: Any, size: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, (data, size), context.get_value_type(SPAN))


def _from_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    array = context.make_array(source)(context, builder, value)
    return _pack(context, builder, array.data, array.nitems)


def _require(context: Any, builder: Any, comparison: str, first: Any, second: Any) -> None:
    if numba.config.BOUNDSCHECK:
        holds = builder.icmp_unsigned(comparison, first, second)
        with builder.if_then(builder.not_(holds), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))


def _address(context: Any, builder: Any, span: Any, index: Any) -> Any:
    _require(context, builder, "<", index, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


def _load(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, *arguments))


def _store(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, *arguments[:2]))
    return context.get_dummy_value()


def _slice(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    data, size = (builder.extract_value(arguments[0], field) for field in range(2))
    bounds = context.make_helper(builder, types.slice2_type, arguments[1])
    stop = builder.select(builder.icmp_signed("<", bounds.stop, size), bounds.stop, size)
    _require(context, builder, "<=", bounds.start, stop)
    start = builder.gep(data, [bounds.start], inbounds=True)
    return _pack(context, builder, start, builder.sub(stop, bounds.start))


def _length(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


register_model(SpanType)(_Model)
infer_global(operator.getitem)(_GetItem)
infer_global(operator.setitem)(_SetItem)
infer_global(len)(_Length)
lower_cast(types.Array, SpanType)(_from_array)
lower_builtin(operator.getitem, SpanType, types.Integer)(_load)
lower_builtin(operator.getitem, SpanType, types.SliceType)(_slice)
lower_builtin(operator.setitem, SpanType, types.Integer, types.Integer)(_store)
lower_builtin(len, SpanType)(_length)
