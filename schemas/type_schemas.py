"""Pydantic's JSON Schemas, made to agree with what it reads.

Left alone, they allow more than the types do: any URI for an `HttpUrl`, any string for a `UUID4`.
They also allow less, such as no `datetime` without an offset, and a mask bends what they lack.
"""

from __future__ import annotations

import datetime
import itertools
import math
import sys
import zoneinfo
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from ..grammar import GrammarError
from . import type_patterns as patterns
from .core_schemas import Core, aliases_of, definitions_of, readers
from .pydantic_patterns import schema_pattern
from .unreadable_types import as_key, json_values

Schema = dict[str, Any]

# Pydantic reads these types from keys, but its schemas let a key be any string.
_KEY_PATTERNS = {"int": patterns.INTEGER, "float": patterns.DECIMAL, "bool": patterns.BOOLEAN}
# A standard format is enforced as its RFC has it, so these types' own spellings need other names.
_WIDER_FORMATS = {"email": "email-address", "ipv6": "ipv6-address", "regex": "python-regex"}
_READ_BY_FUNCTIONS = ("function-", "lax-or-strict", "json-or-python")
_BOUNDS = ("gt", "ge", "lt", "le")
_MOST_NAMINGS = 16
_ZONE_HOURS = (*range(-12, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75)


class ShownSchemas(GenerateJsonSchema):
    """Short enough for a prompt: standard formats, and one name for each field."""

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        self._core_definitions = definitions_of(schema)
        self._settings: Core = {}
        return super().generate(schema, mode)

    def generate_inner(self, schema: Any) -> Schema:
        outer, self._settings = self._settings, schema.get("config", self._settings)
        try:
            return super().generate_inner(schema)
        finally:
            self._settings = outer

    def _named_required_fields_schema(self, named_required_fields: Any) -> Schema:
        for name, _, field in named_required_fields:
            if not self._keys_of(name, field):
                cause = (
                    "an AliasPath has no JSON Schema; use a plain alias, or set validate_by_name"
                )
                raise GrammarError(cause, f"{self._settings.get('title', 'the field')}.{name}")
        return super()._named_required_fields_schema(named_required_fields)

    def dict_schema(self, schema: Any) -> Schema:
        result = super().dict_schema(dict(schema, keys_schema={"type": "any"}))  # type: ignore[arg-type]
        names = self._key_schemas(schema.get("keys_schema", {"type": "any"}))
        if {} not in names and {"type": "string"} not in names:
            result["propertyNames"] = names[0] if len(names) == 1 else {"anyOf": names}
        return result

    ordered_dict_schema = counter_schema = frozendict_schema = dict_schema

    def tagged_union_schema(self, schema: Any) -> Schema:
        """The tag picks the member, so it must be written even where it has a default."""
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:
            result["required"] = [result["discriminator"]["propertyName"]]
        else:  # A function picks one, though several may fit.
            result["anyOf"] = result.pop("oneOf")
        return result

    def _keys_of(self, name: str, field: Core) -> list[str]:
        """The keys from which a field is read."""
        settings = self._settings
        if "validation_alias" not in field or settings.get("validate_by_alias") is False:
            return [name]
        by_name = settings.get("populate_by_name") or settings.get("validate_by_name")
        return list(dict.fromkeys([*aliases_of(field), *[name] * bool(by_name)]))

    def _key_schemas(self, keys: Core) -> list[Schema]:
        match keys["type"]:
            case kind if kind in _KEY_PATTERNS:
                return [_string(f"{kind}-text", _KEY_PATTERNS[kind])]
            case "literal" | "enum":
                return [
                    {"enum": [as_key(each) for _, each in json_values(keys) if each is not None]}
                ]
        found = readers(keys, self._core_definitions)
        kinds = (*_KEY_PATTERNS, "literal", "enum")
        if keys["type"] not in ("function-before", "function-wrap") and any(
            reader["type"] in kinds for reader in found
        ):
            return [names for reader in found for names in self._key_schemas(reader)]
        names = self.generate_inner(keys)
        return [names if names.get("type", "string") == "string" else {}]


class EnforcedSchemas(ShownSchemas):
    def generate_inner(self, schema: Any) -> Schema:
        result = super().generate_inner(schema)
        name = result.get("format")
        if not (isinstance(name, str) and schema["type"].startswith(_READ_BY_FUNCTIONS)):
            return result
        if name == "zoneinfo" and (zones := zoneinfo.available_timezones()):
            return result | {"enum": sorted(zones)}
        if name in patterns.BY_FORMAT:
            _matching(result, patterns.BY_FORMAT[name]())
        result["format"] = _WIDER_FORMATS.get(name, name)
        return result

    def _named_required_fields_schema(self, named_required_fields: Any) -> Schema:
        """A field with several names is written under any one."""
        result = super()._named_required_fields_schema(named_required_fields)
        members, choices = result["properties"], []
        properties: Schema = {}
        for name, _, field in named_required_fields:
            first, *others = self._keys_of(name, field)
            if first in members:
                others = [key for key in others if key not in members and key not in properties]
                properties |= dict.fromkeys([first, *others], members[first])
                choices += [[first, *others]] * bool(others)
        if not choices:
            return result
        required = result.get("required", [])
        return result | {
            "properties": properties,
            "required": [key for key in required if key not in (keys[0] for keys in choices)],
            "anyOf": list(_namings(choices, required)),
        }

    def str_schema(self, schema: Any) -> Schema:
        result = super().str_schema(schema)
        if "pattern" in schema:
            engine = schema.get("regex_engine") or self._settings.get("regex_engine", "rust-regex")
            result["pattern"] = schema_pattern(schema["pattern"], engine)
        return result

    def bytes_schema(self, schema: Any) -> Schema:
        match self._settings.get("val_json_bytes"):
            case "base64":
                alphabets = (patterns.base64(extras, padded=False) for extras in ("_-", "+/"))
                return _string("base64-bytes", "|".join(alphabets))
            case "hex":
                return _string("hex", patterns.HEXADECIMAL)
        return super().bytes_schema(schema) | {"format": "binary"}

    def set_schema(self, schema: Any) -> Schema:
        """A repeated item is read as one. Forbidding it would turn it into a new one."""
        result = super().set_schema(schema)
        result["uniqueItems"] = schema.get("min_length", 0) > 1
        return result

    frozenset_schema = set_schema

    def uuid_schema(self, schema: Any) -> Schema:
        return _string("uuid-text", patterns.uuid(schema.get("version")))

    def url_schema(self, schema: Any) -> Schema:
        pattern = patterns.url(schema.get("allowed_schemes"), bool(schema.get("host_required")))
        return super().url_schema(schema) | _string("whatwg-url", pattern)

    def multi_host_url_schema(self, schema: Any) -> Schema:
        pattern = patterns.url(schema.get("allowed_schemes"), needs_host=True, many_hosts=True)
        return _matching(super().multi_host_url_schema(schema), pattern)

    def date_schema(self, schema: Any) -> Schema:
        result = {"type": "string", "format": "date"}
        for name, bound in _bounds(schema, datetime.date.today()):
            _also(result, f"^{_beyond(name, bound.isoformat()[:10])}")
        return result

    def time_schema(self, schema: Any) -> Schema:
        result = _string("iso-time", patterns.time(schema.get("tz_constraint")))
        for name, bound in _bounds(schema, None):
            _also(result, _beyond_in_zones(name, bound, [bound]))
        return result

    def datetime_schema(self, schema: Any) -> Schema:
        pattern = patterns.date_time(schema.get("tz_constraint"), self._is_strict(schema))
        result = _string("iso-date-time", pattern)
        now = datetime.datetime.now().astimezone().replace(microsecond=0)
        for name, bound in _bounds(schema, now):
            if not isinstance(bound, datetime.datetime):
                bound = datetime.datetime.combine(bound, datetime.time())
            _also(result, _beyond_in_zones(name, bound, list(_in_each_zone(bound))))
        return result

    def timedelta_schema(self, schema: Any) -> Schema:
        text = _string("iso-duration", patterns.duration())
        most = datetime.timedelta.max.days * 24 * 60 * 60
        seconds = {"type": "number", "minimum": -most, "maximum": most}
        return text if self._is_strict(schema) else {"anyOf": [text, seconds]}

    def float_schema(self, schema: Any) -> Schema:
        result = super().float_schema(schema)
        if schema.get("allow_inf_nan") is False:
            return {"minimum": -sys.float_info.max, "maximum": sys.float_info.max} | result
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        number: Schema = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        splits = _digit_splits(schema.get("max_digits"), schema.get("decimal_places"))
        if len(number) == 1 and not splits:
            return {"anyOf": [number, _string("decimal", patterns.DECIMAL)]}
        text = _string("decimal", patterns.PLAIN_DECIMAL)
        for name in filter(schema.__contains__, _BOUNDS):
            bound, is_upper = Decimal(str(schema[name])), name[0] == "l"
            bound = bound.copy_negate() if is_upper else bound
            _also(text, f"^(?:{patterns.above(bound, name[1] == 'e', is_upper)})")
        if splits:
            number["allOf"] = [{"anyOf": [_with_digits(*split) for split in splits]}]
            _matching(text, "|".join(patterns.with_digits(*split) for split in splits))
        if "multiple_of" in schema:
            step = Decimal(str(schema["multiple_of"]))
            if step > 1 or step != Decimal(10) ** step.adjusted():  # No short pattern tells these.
                return number
            _matching(text, patterns.with_digits(None, -step.adjusted()))
        return {"anyOf": [number, text]}

    def fraction_schema(self, schema: Any) -> Schema:
        number = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        if len(number) == 1:
            return _string("fraction", patterns.FRACTION)
        return {key: value if key == "type" else float(value) for key, value in number.items()}

    def complex_schema(self, schema: Any) -> Schema:
        text = _string("complex", patterns.COMPLEX)
        return text if self._is_strict(schema) else {"anyOf": [text, {"type": "number"}]}

    def _is_strict(self, schema: Core) -> bool:
        return bool(schema.get("strict", self._settings.get("strict")))


def _string(format_name: str, pattern: str) -> Schema:
    return _matching({"type": "string", "format": format_name}, pattern)


def _matching(schema: Schema, pattern: str) -> Schema:
    return _also(schema, f"^(?:{pattern})$")


def _also(schema: Schema, pattern: str) -> Schema:
    if schema.setdefault("pattern", pattern) != pattern:
        others = schema.setdefault("allOf", [])
        others += [{"pattern": pattern}] * ({"pattern": pattern} not in others)
    return schema


def _namings(choices: Sequence[list[str]], required: Sequence[str]) -> Iterator[Schema]:
    """The ways to take one key of each choice. Among many fields, all take the same one.

    All but the first way are `deprecated`, so that an outline shows each field once.
    """
    namings: Iterator[tuple[str, ...]] = itertools.product(*choices)
    if math.prod(map(len, choices)) > _MOST_NAMINGS:
        ranks = range(max(map(len, choices)))
        namings = (tuple(keys[min(rank, len(keys) - 1)] for keys in choices) for rank in ranks)
    for number, naming in enumerate(namings):
        taken = list(zip(naming, choices, strict=True))
        yield {
            "required": [key for key, keys in taken if keys[0] in required],
            "properties": {other: False for key, keys in taken for other in keys if other != key},
            "deprecated": number > 0,
        }


def _digit_splits(digits: int | None, places: int | None) -> list[tuple[int | None, int]]:
    """How many digits may stand before the point, and how many after it."""
    if digits is None:
        return [] if places is None else [(None, places)]
    afters = range(digits + 1) if places is None else [min(places, digits)]
    return [(digits - after, after) for after in afters]


def _with_digits(whole: int | None, places: int) -> Schema:
    schema: Schema = {"multipleOf": Decimal(10) ** -places}
    if whole is not None:
        schema |= {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
    # Zero counts as one whole digit.
    return schema | {"not": {"const": 0}} if whole == 0 else schema


def _bounds(schema: Core, now: datetime.date | None) -> list[tuple[str, Any]]:
    bounds = [(name, schema[name]) for name in _BOUNDS if name in schema]
    if "now_op" in schema:
        bounds.append(("lt" if schema["now_op"] == "past" else "gt", now))
    return [each for each in bounds if isinstance(each[1], datetime.date | datetime.time)]


def _beyond(name: str, bound: str) -> str:
    """ISO 8601 texts with one offset sort as the dates and times do."""
    later = patterns.later(bound, inclusive=name in ("ge", "lt"))
    return f"(?={later})" if name[0] == "g" else f"(?!{later})"


def _beyond_in_zones(name: str, bound: Any, in_zones: Sequence[Any]) -> str:
    """Pydantic compares what the clocks show, unless both sides have an offset."""

    def split(moment: Any) -> tuple[str, str]:
        clock = moment.replace(tzinfo=None).isoformat(timespec="microseconds")
        return _beyond(name, clock), moment.isoformat(timespec="microseconds").removeprefix(clock)

    beyond, own_offset = split(bound)
    if not own_offset:
        return f"^{beyond}"
    zoned = (start + patterns.offset(offset) for start, offset in map(split, in_zones))
    return f"^(?:{beyond}{patterns.NO_OFFSET}|{'|'.join(zoned)})"


def _in_each_zone(moment: datetime.datetime) -> Iterator[datetime.datetime]:
    yield moment
    if moment.tzinfo and datetime.MINYEAR < moment.year < datetime.MAXYEAR:
        for hours in _ZONE_HOURS:
            yield moment.astimezone(datetime.timezone(datetime.timedelta(hours=hours)))


class DumpedSchemas(GenerateJsonSchema):
    """Only for their keys and kinds, so without patterns, which may be in Rust's dialect."""

    def str_schema(self, schema: Any) -> Schema:
        return {"type": "string"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}
