"""Reads YAML by version 1.2's core schema: `on`, `no`, `12:30` and dates stay strings.

Values are built from PyYAML's events, without recursion. Keys are always strings, and an alias
counts as all that it stands for, so a small file cannot expand without bound.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from ...grammar import GrammarError, Limits
from .json_text import exact_number, place_at

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CORE_TAG = re.compile(r"!|tag:yaml\.org,2002:(?:str|int|float|bool|null|map|seq)")
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_RADIX_INTEGER = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_HINTS = {
    "(?m)^```": "remove the Markdown fence",
    "(?m)^ *\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space on this line or the one before",
}


def parse_yaml(text: str, name: str | None, limits: Limits) -> Any:
    builder = _Builder(name, limits)
    try:
        for event in yaml.parse(text, _LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, (error.context, error.problem))) + _hint(text, error)
        raise GrammarError(f"not valid YAML: {cause}", builder.place(error.problem_mark)) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise GrammarError(f"not valid YAML: {str(error).splitlines()[0]}", name) from None
    return builder.documents[0] if builder.documents else None


def _hint(text: str, error: yaml.MarkedYAMLError) -> str:
    """PyYAML's messages do not say which character it could not take."""
    line = error.problem_mark.line if error.problem_mark else 0
    near = "\n".join(text.splitlines()[max(line - 1, 0) : line + 1])
    return next((f" ({hint})" for sign, hint in _HINTS.items() if re.search(sign, near)), "")


@dataclass
class _Collection:
    value: Any
    anchor: str | None = None
    size: int = 1
    key: str | None = None
    """The key whose value comes next."""
    merging: bool = False
    written_keys: set[str] = field(default_factory=set)


class _Builder:
    def __init__(self, name: str | None, limits: Limits) -> None:
        self.name = name
        self.limits = limits
        self.documents: list[Any] = []
        self.open = [_Collection(self.documents)]
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.repeated_values = 0

    def place(self, mark: Any) -> str | None:
        return place_at(mark.line + 1, mark.column + 1, self.name) if mark else self.name

    def fault(self, cause: str, event: Any) -> GrammarError:
        return GrammarError(cause, self.place(event.start_mark))

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            done = self.open.pop()
            self.add(done.value, done.size, done.anchor, event)
        if not isinstance(event, yaml.NodeEvent):
            return
        tag = getattr(event, "tag", None)
        if tag and not _CORE_TAG.fullmatch(tag):
            raise self.fault(f"the tag {tag} has no JSON meaning", event)
        parent = self.open[-1]
        if len(self.open) == 1 and self.documents:
            if getattr(event, "value", None) != "":
                raise self.fault("a schema file holds one YAML document, not several", event)
        elif isinstance(parent.value, dict) and parent.key is None:
            self.take_key(parent, event)
        elif isinstance(event, yaml.ScalarEvent):
            self.add(self.scalar(event), 1, event.anchor, event)
        elif isinstance(event, yaml.AliasEvent):
            self.add(*self.alias(event), None, event)
        else:
            # A subschema takes at most two levels; the rest is room for values inside `enum`.
            if len(self.open) > 3 * self.limits.nesting:
                place = self.place(event.start_mark)
                raise self.limits.exceeded("nesting", "the depth of the YAML text", place)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self.open.append(_Collection({} if is_mapping else [], event.anchor))

    def take_key(self, parent: _Collection, event: Any) -> None:
        key = self.alias(event)[0] if isinstance(event, yaml.AliasEvent) else None
        key = getattr(event, "value", key)
        if not isinstance(key, str):
            raise self.fault("a key must be a string", event)
        if key in parent.written_keys:
            raise self.fault(f'the key "{key}" appears twice in one mapping', event)
        if event.anchor:
            self.anchors[event.anchor] = (key, 1)
        parent.written_keys.add(key)
        parent.key = key
        parent.merging = key == "<<" and not getattr(event, "style", None)

    def alias(self, event: Any) -> tuple[Any, int]:
        if event.anchor not in self.anchors:
            cause = f"*{event.anchor} names no finished anchor; write recursion with $ref"
            raise self.fault(cause, event)
        value, size = self.anchors[event.anchor]
        self.repeated_values += size
        if self.repeated_values > self.limits.subschemas:
            place = self.place(event.start_mark)
            raise self.limits.exceeded("subschemas", "the expansion of YAML aliases", place)
        return value, size

    def scalar(self, event: Any) -> Any:
        text: str = event.value
        if event.tag in ("!", "tag:yaml.org,2002:str") or (event.style and not event.tag):
            return text
        if _NOT_FINITE.fullmatch(text):
            raise self.fault(f"{text} is not a JSON number", event)
        try:
            if _INTEGER.fullmatch(text):
                return int(text)
            if _RADIX_INTEGER.fullmatch(text):
                return int(str(int(text, 0)))  # `str` refuses one that is too long to print
            if _DECIMAL.fullmatch(text):
                return exact_number(text)
        except ValueError:
            raise self.fault(f"the number {text[:20]}… is too large to read", event) from None
        return _WORDS.get(text, text)

    def add(self, value: Any, size: int, anchor: str | None, event: Any) -> None:
        if anchor:
            self.anchors[anchor] = (value, size)
        parent = self.open[-1]
        parent.size += size
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.merging:
            for mapping in value if isinstance(value, list) else [value]:
                if not isinstance(mapping, dict):
                    raise self.fault("only mappings can be merged with <<", event)
                for key, member in mapping.items():
                    parent.value.setdefault(key, member)
        else:
            parent.value[parent.key] = value
        parent.key = None
