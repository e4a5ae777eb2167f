"""The options of one call, checked when they are set."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypedDict

from .errors import UsageError

_SCHEMA_OPTIONS = ("extra_keys", "formats", "key_order", "refs", "whitespace")


class CallOptions(TypedDict, total=False):
    """The keywords that every generating call takes; `Options` holds their defaults."""

    max_tokens: int
    temperature: float
    top_p: float | None
    top_k: int | None
    min_p: float | None
    top_h: float | None
    seed: int | None
    best_effort: bool
    retries: int


@dataclass(frozen=True, kw_only=True)
class Options:
    max_tokens: int = 512
    temperature: float = 0
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    top_h: float | None = None
    seed: int | None = None
    best_effort: bool = False
    retries: int = 0

    def __post_init__(self) -> None:
        require_integer("max_tokens", self.max_tokens, least=0)
        require_integer("retries", self.retries, least=0)
        if self.best_effort not in (True, False):
            raise UsageError(f"must be True or False, not {self.best_effort!r:.60}", "best_effort")
        _require_number("temperature", self.temperature, most=math.inf)
        for name in ("top_k", "seed"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), least=0)
        for name in ("top_p", "min_p", "top_h"):
            if getattr(self, name) is not None:
                _require_number(name, getattr(self, name), most=1)

    @property
    def steers(self) -> bool:
        """Whether this is the last try, and takes any valid text rather than fail."""
        return self.best_effort and not self.retries

    @classmethod
    def from_call(cls, given: CallOptions) -> Options:
        known = CallOptions.__annotations__
        for name in given.keys() - known.keys():
            if name in _SCHEMA_OPTIONS:
                raise UsageError(f"pass grammar=Grammar.from_json_schema(schema, {name}=...)", name)
            raise UsageError(f"no such option; a call takes {', '.join(known)}", name)
        return cls(**given)


def require_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"must be an integer of at least {least}, not {value!r}", name)


def _require_number(name: str, value: object, most: float) -> None:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and 0 <= number <= most):
        span = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise UsageError(f"must be a number {span}, not {value!r}", name)
