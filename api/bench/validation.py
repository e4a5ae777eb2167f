"""An independent judge of finished texts: `jsonschema`, made exact where Python is not.

Numbers are decimals, a repeated key is an error, and formats are asserted. Patterns are ECMA-262
(through `regress`), unless they are plainly of another dialect. No code is shared with the engine,
and no reference is ever fetched.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import jsonschema
from jsonschema import ValidationError, validators
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.jsonschema import specification_with

from .workers import describe

Search = Callable[[str, str], bool]
FORMAT_CHECKER = jsonschema.FormatChecker(formats=())
FORMAT_CHECKER.checkers = dict(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)
_LARGEST_EXPONENT = 10**15
_RUST_SYNTAX = re.compile(r"\[:\^?[a-z]+:\].*\]|(?<!\\)\\(?:x\{|[Az])")
_DRAFTS = {
    "draft-04": jsonschema.Draft4Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-07": jsonschema.Draft7Validator,
    "2019-09": jsonschema.Draft201909Validator,
}


class Judgement(NamedTuple):
    verdict: Literal["valid", "invalid", "bad_format", "undecided"]
    """`bad_format` texts break nothing but a format; `undecided` ones broke the judge."""
    reason: str = ""


def ecma_search(pattern: str, text: str) -> bool:
    if pattern.startswith("(?#python)"):
        return python_search(pattern, text)
    if pattern.startswith("(?#rust)") or _RUST_SYNTAX.search(pattern):
        return _rust_validator(pattern.removeprefix("(?#rust)")).isinstance_python(text)
    return _ecma_regex(pattern).find(text) is not None


def python_search(pattern: str, text: str) -> bool:
    """What plain `jsonschema` does: here `$` may precede a line break, and `\\d` is Unicode."""
    return re.search(pattern, text) is not None


def judge(
    schema: Any, text: str, refs: Mapping[str, Any] | None = None, search: Search = ecma_search
) -> Judgement:
    try:
        value = parse_exactly(text)
    except ValueError as error:
        return Judgement("invalid", f"not JSON: {error}")
    except RecursionError as error:
        return Judgement("undecided", describe(error))
    try:
        validator = _validator(schema, refs or {}, search)
        fault = next(validator.iter_errors(value), None)
        if fault is None:
            return Judgement("valid")
        only_format = validator.evolve(format_checker=None).is_valid(value)
    except Exception as error:  # Real schemas break the library in many ways.
        return Judgement("undecided", describe(error))
    fault = jsonschema.exceptions.best_match([fault])
    reason = f"{fault.json_path}: {fault.validator}: {fault.message[:200]}"
    return Judgement("bad_format" if only_format else "invalid", reason)


def parse_exactly(text: str) -> Any:
    return json.loads(
        text, parse_float=_decimal, parse_constant=_no_constant, object_pairs_hook=_unique_keys
    )


def exactly(value: Any) -> Any:
    """A copy in which each float is the decimal that it was written as."""
    if isinstance(value, dict):
        return {key: exactly(child) for key, child in value.items()}
    if isinstance(value, list):
        return [exactly(child) for child in value]
    return Decimal(repr(value)) if isinstance(value, float) else value


def _decimal(literal: str) -> Decimal:
    mantissa, _, exponent = literal.lower().partition("e")
    # Decimal cannot hold more, and no bound in a schema tells such exponents apart.
    clamped = max(-_LARGEST_EXPONENT, min(int(exponent or 0), _LARGEST_EXPONENT))
    return Decimal(f"{mantissa}e{clamped}")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is repeated")
        members[key] = value
    return members


def _validator(schema: Any, refs: Mapping[str, Any], search: Search) -> Any:
    draft = _draft_of(schema, jsonschema.Draft202012Validator)
    resources = [
        (uri, _specification(_draft_of(target, draft)).create_resource(exactly(target)))
        for uri, target in refs.items()
    ]
    registry: Registry[Any] = Registry().with_resources(resources)
    return _exact_class(draft, search)(
        exactly(schema), registry=registry, format_checker=FORMAT_CHECKER
    )


def _draft_of(schema: Any, default: Any) -> Any:
    dialect = str(schema.get("$schema", "")) if isinstance(schema, dict) else ""
    if "2020-12" in dialect:
        return jsonschema.Draft202012Validator
    return next((draft for name, draft in _DRAFTS.items() if name in dialect), default)


def _specification(draft: Any) -> Any:
    return specification_with(draft.ID_OF(draft.META_SCHEMA))


@lru_cache
def _exact_class(draft: Any, search: Search) -> Any:
    def is_integer(_: object, value: Any) -> bool:
        if isinstance(value, Decimal):  # Only draft 4 goes by the spelling.
            return draft is not jsonschema.Draft4Validator and value == value.to_integral_value()
        return type(value) is int

    keywords = {
        "multipleOf": _multiple_of,
        "pattern": partial(_pattern, search),
        "patternProperties": partial(_pattern_properties, search),
        "additionalProperties": partial(_additional_properties, search),
    }
    type_checker = draft.TYPE_CHECKER.redefine("integer", is_integer)
    extend: Any = validators.extend  # Its stub has no types.
    exact_class = extend(draft, keywords, type_checker=type_checker)
    stock_evolve = exact_class.evolve

    def evolve(validator: Any, **changes: Any) -> Any:
        """On meeting `$schema`, jsonschema changes to the stock class of that draft."""
        new = stock_evolve(validator, **changes)
        if type(new) is exact_class:
            return new
        declared: Any = type(new)
        return _exact_class(declared, search)(
            new.schema, format_checker=new.format_checker, _resolver=new._resolver
        )

    exact_class.evolve = evolve
    return exact_class


def _multiple_of(validator: Any, step: Any, value: Any, _: Any) -> Iterator[ValidationError]:
    if validator.is_type(value, "number") and not _divides(Decimal(step), Decimal(value)):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _divides(step: Decimal, value: Decimal) -> bool:
    """Exact, without ever expanding a large exponent."""
    (divisor, step_exponent), (digits, exponent) = _scaled(step), _scaled(value)
    shift = exponent - step_exponent
    if shift >= 0:
        return digits * pow(10, shift, divisor) % divisor == 0
    return digits == 0 or (-shift <= len(str(digits)) and digits % (divisor * 10**-shift) == 0)


def _scaled(number: Decimal) -> tuple[int, int]:
    _, digits, exponent = number.as_tuple()
    return int("".join(map(str, digits))), int(exponent)


def _pattern(
    search: Search, validator: Any, pattern: str, value: Any, _: Any
) -> Iterator[ValidationError]:
    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    search: Search, validator: Any, patterns: Any, value: Any, _: Any
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        for pattern, subschema in patterns.items():
            for key in filter(partial(search, pattern), value):
                yield from validator.descend(value[key], subschema, path=key)


def _additional_properties(
    search: Search, validator: Any, subschema: Any, value: Any, schema: Any
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        declared, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
        for key in value:
            if key not in declared and not any(search(pattern, key) for pattern in patterns):
                yield from validator.descend(value[key], subschema, path=key)


@FORMAT_CHECKER.checks("regex")
def _is_regex(value: object) -> bool:
    import regress

    try:
        return not isinstance(value, str) or _ecma_regex(value) is not None
    except regress.RegressError:
        return False


def _is_iri(uri_format: str, value: object) -> bool:
    """An IRI maps to a URI by percent-encoding (RFC 3987, section 3.1)."""
    if isinstance(value, str):
        value = re.sub("[^\x00-\x9f]", lambda found: quote(found[0]), value)
    return FORMAT_CHECKER.conforms(value, uri_format)


if "uri" in FORMAT_CHECKER.checkers:
    FORMAT_CHECKER.checks("iri")(partial(_is_iri, "uri"))
    FORMAT_CHECKER.checks("iri-reference")(partial(_is_iri, "uri-reference"))


@lru_cache(maxsize=1024)
def _rust_validator(pattern: str) -> SchemaValidator:
    return SchemaValidator(core_schema.str_schema(pattern=pattern))


@lru_cache(maxsize=1024)
def _ecma_regex(pattern: str) -> Any:
    import regress

    try:
        return regress.Regex(pattern, "u")
    except regress.RegressError:  # Escapes such as `\_` are legal only without the flag.
        return regress.Regex(pattern)
