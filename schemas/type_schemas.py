"""Pydantic's JSON Schemas, narrowed to the documents from which it can build an instance.

Left alone, they allow more than the types do: any URI for an `HttpUrl`, any string for a `UUID4`.
"""

from __future__ import annotations

import datetime
import sys
import zoneinfo
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from ..grammar import GrammarError
from . import type_patterns as patterns

Schema = dict[str, Any]

# Pydantic reads these types from keys, but its schemas let a key be any string.
_KEY_PATTERNS = {
    "int": r"0|-?[1-9]\d{0,17}",
    "float": r"-?(?:0|[1-9]\d{0,17})(?:\.\d{1,17})?",
    "decimal": patterns.DECIMAL,
    "bool": "true|false",
}
_BOUNDS = ("gt", "ge", "lt", "le")


class NarrowSchemas(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        self._refuse_alias_path(schema.get("validation_alias"))
        result = super().generate_inner(schema)
        name = result.get("format")
        if name == "zoneinfo" and (zones := zoneinfo.available_timezones()):
            return result | {"enum": sorted(zones)}
        if isinstance(name, str) and name in patterns.BY_FORMAT:
            return _matching(result, patterns.BY_FORMAT[name])
        return result

    def _refuse_alias_path(self, alias: object) -> None:
        """Pydantic's schema gives such a field its own name, from which it is not read."""
        settings = self._config.config_dict
        if (
            isinstance(alias, list)
            and not any(isinstance(path, list) and len(path) == 1 for path in alias)
            and not (settings.get("populate_by_name") or settings.get("validate_by_name"))
        ):
            cause = "an AliasPath has no JSON Schema; use a plain alias, or set validate_by_name"
            raise GrammarError(cause, f"validation_alias {alias}")

    def url_schema(self, schema: Any) -> Schema:
        pattern = patterns.url(schema.get("allowed_schemes"), bool(schema.get("host_required")))
        return _matching(super().url_schema(schema), pattern)

    def multi_host_url_schema(self, schema: Any) -> Schema:
        pattern = patterns.url(schema.get("allowed_schemes"), needs_host=True)
        return _matching(super().multi_host_url_schema(schema), f"(?!.*,)(?:{pattern})")

    def date_schema(self, schema: Any) -> Schema:
        return _within_bounds(super().date_schema(schema), schema, datetime.date.today())

    def time_schema(self, schema: Any) -> Schema:
        return _within_bounds(super().time_schema(schema), schema, None)

    def datetime_schema(self, schema: Any) -> Schema:
        result, now = super().datetime_schema(schema), datetime.datetime.now()
        if schema.get("tz_constraint") == "naive":
            return _within_bounds(
                _matching({"type": "string"}, patterns.NAIVE_DATETIME), schema, now
            )
        return _within_bounds(result, schema, now.astimezone(datetime.UTC))

    def float_schema(self, schema: Any) -> Schema:
        result = super().float_schema(schema)
        if schema.get("allow_inf_nan") is False:
            return {"minimum": -sys.float_info.max, "maximum": sys.float_info.max} | result
        return result

    def decimal_schema(self, schema: Any) -> Schema:
        """Only a number can be held to bounds, so only a plain `Decimal` may be a string."""
        number = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if digits is not None:
            splits = range(digits + 1) if places is None else [min(places, digits)]
            return number | {"anyOf": [_with_digits(digits - each, each) for each in splits]}
        if places is not None:
            return number | {"allOf": [{"multipleOf": Decimal(10) ** -places}]}
        if len(number) > 1:
            return number
        return {"anyOf": [number, _matching({"type": "string"}, patterns.DECIMAL)]}

    def fraction_schema(self, schema: Any) -> Schema:
        number = {"type": "number"}
        self.update_with_validations(number, schema, self.ValidationsMapping.numeric)
        if len(number) == 1:
            return {"type": "string", "format": "fraction"}
        return {key: value if key == "type" else float(value) for key, value in number.items()}

    def complex_schema(self, schema: Any) -> Schema:
        real = patterns.DECIMAL
        return _matching({"type": "string"}, rf"{real}(?:j|[+-]\d+(?:\.\d+)?j)?")

    def dict_schema(self, schema: Any) -> Schema:
        result, keys = super().dict_schema(schema), schema.get("keys_schema", {})
        if "patternProperties" in result:
            result["additionalProperties"] = False
        if pattern := _KEY_PATTERNS.get(keys.get("type")):
            result["propertyNames"] = _matching({}, pattern)
        elif keys.get("sub_type") == "int":
            result["propertyNames"] = {"enum": [str(each.value) for each in keys["members"]]}
        elif keys and len(names := self.generate_inner(keys)) > 1 and names.get("type") == "string":
            result["propertyNames"] = names
        return result

    def tagged_union_schema(self, schema: Any) -> Schema:
        """The tag picks the member, so it must be written even where it has a default."""
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:
            result["required"] = [result["discriminator"]["propertyName"]]
        return result


def _matching(schema: Schema, pattern: str) -> Schema:
    return _also(schema, f"^(?:{pattern})$")


def _also(schema: Schema, pattern: str) -> Schema:
    if schema.setdefault("pattern", pattern) != pattern:
        others = schema.setdefault("allOf", [])
        others += [{"pattern": pattern}] * ({"pattern": pattern} not in others)
    return schema


def _with_digits(whole: int, places: int) -> Schema:
    bounds = {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
    # Zero counts as one whole digit.
    return (
        bounds | {"multipleOf": Decimal(10) ** -places} | ({} if whole else {"not": {"const": 0}})
    )


def _within_bounds(result: Schema, schema: Any, now: datetime.date | None) -> Schema:
    """ISO 8601 texts with one offset sort as the dates and times do."""
    bounds = [(name, schema[name]) for name in _BOUNDS if name in schema]
    if "now_op" in schema:
        bounds.append(("lt" if schema["now_op"] == "past" else "gt", now))
    for name, bound in bounds:
        if not isinstance(bound, datetime.date | datetime.time):
            continue
        later, inclusive, text = name[0] == "g", name[1] == "e", bound.isoformat()
        if isinstance(bound, datetime.datetime | datetime.time):
            inclusive = inclusive and not (later and bound.microsecond)
            text = bound.replace(microsecond=0, tzinfo=None).isoformat()
            offset = bound.replace(microsecond=0).isoformat().removeprefix(text)
            offset = offset.replace("+00:00", "Z").replace("+", r"\+")
            _also(result, f"^[^.t]*{offset}$")
        _also(result, f"^(?:{patterns.beyond(text, later, inclusive)})")
    return result
