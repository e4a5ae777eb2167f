"""Ready-made checks, for `check=`. Each is a function from a text to its two answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from .sampler.checking.attributes import RealAttributes
from .sampler.checking.check import CheckFunction
from .sampler.checking.quoted_fields import QuotedFields
from .sampler.checking.quotes import Quote, Unit
from .sampler.errors import UsageError

__all__ = ["quote", "real_attributes"]


def quote(
    source: str | Sequence[str], *, field: str | Sequence[str] | None = None, unit: Unit = "word"
) -> CheckFunction:
    """The answer must be a verbatim span of `source`, or of one text in a list of them.

    With `field`, that holds for the strings under this key of a JSON answer instead.
    A span is made of whole units: "character", "word", "sentence" or "line".
    """
    whole = Quote(source, unit)
    return whole if field is None else QuotedFields(whole, _read_keys(field))


def real_attributes(namespace: Mapping[str, Any] | None = None) -> CheckFunction:
    """In Python text, a dot must be followed by an attribute that exists.

    It knows the objects in `namespace`, the modules that the text imports, and plain literals.
    """
    return RealAttributes(namespace)


def _read_keys(field: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(field) if isinstance(field, list | tuple) else (field,)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"must be a key or a list of keys, not {field!r:.60}", "field")
    return cast("tuple[str, ...]", names)
