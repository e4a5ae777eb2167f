"""The options of one call, checked when they are set."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypedDict, cast

import numpy as np

from .errors import UsageError

_SCHEMA_OPTIONS = ("extra_keys", "formats", "key_order", "whitespace")
ADJUSTMENTS = ("repetition_penalty", "presence_penalty", "frequency_penalty", "logit_bias")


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
    stop: str | Sequence[str] | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    logprobs: int | None
    timeout: float | None
    grounded: bool | str | Sequence[str]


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
    stop: tuple[str, ...] = ()
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: tuple[tuple[int, float], ...] = ()
    logprobs: int | None = None
    timeout: float | None = None
    grounded: bool | tuple[str, ...] = False

    def __post_init__(self) -> None:
        require_integer("max_tokens", self.max_tokens, least=0)
        require_integer("retries", self.retries, least=0)
        if self.best_effort not in (True, False):
            raise UsageError(f"must be True or False, not {self.best_effort!r:.60}", "best_effort")
        _require_number("temperature", self.temperature, most=math.inf)
        for name in ("top_k", "seed", "logprobs"):
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), least=0)
        for name in ("top_p", "min_p", "top_h"):
            if getattr(self, name) is not None:
                _require_number(name, getattr(self, name), most=1)
        for name in ("presence_penalty", "frequency_penalty"):
            _require_number(name, getattr(self, name), least=-2, most=2)
        _require_positive("repetition_penalty", self.repetition_penalty)
        if self.timeout is not None:
            _require_positive("timeout", self.timeout)

    @cached_property
    def truncates(self) -> bool:
        return bool(self.top_k or self.min_p or {self.top_p, self.top_h} - {None, 1})

    @cached_property
    def adjusts(self) -> bool:
        """Whether the logits are changed before the mask."""
        return any(map(self._is_given, ADJUSTMENTS))

    def rng(self) -> np.random.Generator:
        """A greedy call repeats, even where a refusal makes it draw."""
        is_greedy = self.temperature == 0 and self.seed is None
        return np.random.default_rng(0 if is_greedy else self.seed)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raises if any of these options is given."""
        for name in filter(self._is_given, names):
            raise UsageError(f"does not go with {reason}", name)

    def _is_given(self, name: str) -> bool:
        return bool(getattr(self, name) != getattr(Options, name))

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
        read: dict[str, Any] = {
            "stop": _read_stops(given.get("stop")),
            "logit_bias": _read_biases(given.get("logit_bias")),
            "grounded": _read_fields(given.get("grounded", False)),
        }
        return cls(**{**given, **read})


def _read_stops(given: object) -> tuple[str, ...]:
    is_one = isinstance(given, str) or not isinstance(given, Sequence)
    texts = () if given is None else (given,) if is_one else tuple(cast("Sequence[str]", given))
    if not all(isinstance(each, str) and each for each in texts):
        raise UsageError(f"must be one or more texts, none empty, not {given!r:.60}", "stop")
    return cast("tuple[str, ...]", texts)


def _read_fields(given: object) -> bool | tuple[str, ...]:
    if isinstance(given, bool | None):
        return bool(given)
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(each, str) and each for each in names):
        raise UsageError(f"must be True, False or a list of keys, not {given!r:.60}", "grounded")
    return names or False


def _read_biases(given: object) -> tuple[tuple[int, float], ...]:
    """An id may be a string of digits, as it is in JSON."""
    if not isinstance(given, Mapping | None):
        raise UsageError(f"must map token ids to numbers, not {given!r:.60}", "logit_bias")
    biases = {}
    for key, bias in (given or {}).items():
        token = int(key) if isinstance(key, str) and key.isdecimal() else key
        require_integer("logit_bias, a token id", token, least=0)
        if bias != -math.inf:
            _require_number(f"logit_bias[{token}]", bias, least=-100, most=100)
        biases[int(token)] = float(bias)
    return tuple(biases.items())


def require_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"must be an integer of at least {least}, not {value!r}", name)


def _require_number(name: str, value: object, most: float, least: float = 0) -> None:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and least <= number <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise UsageError(f"must be a number {span}, not {value!r}", name)


def _require_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise UsageError(f"must be a number above 0, not {value!r}", name)
