"""Parses JSON with exact numbers. Comments and trailing commas are skipped.

The standard parser does the work; the text is scanned again only to place a fault.
"""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from ...grammar import GrammarError, GramrailError, Limits
from ...grammar.lines import Lines

# The closing marks are optional so that an unclosed string or comment is scanned only once.
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)\*/)|/\*(?s:.*)")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(,)(?=\s*+[\]}}])")
_TOKEN = re.compile(rf"(?P<string>{_STRING})(?P<colon>\s*+:)?|[\[\]{{}}]|(?P<word>[-+.\w]+)")
_HINTS = {
    "'": "JSON strings take double quotes",
    "“": "JSON strings take straight double quotes",
    "True": "JSON spells it true",
    "False": "JSON spells it false",
    "None": "JSON spells it null",
    "\xa0": "this is a no-break space",
    "```": "remove the Markdown fence",
    "/*": "this comment is never closed",
}


def parse_json(text: str, name: str | None, limits: Limits) -> Any:
    try:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError:
            text = _STRING_OR_LAST_COMMA.sub(_blank, _STRING_OR_COMMENT.sub(_blank, text))
            return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        cause = f"not valid JSON: {cause[0].lower()}{cause[1:]}"
        if error.pos >= len(text):
            cause += " (the text ends too early)"
        for opening, hint in _HINTS.items():
            if text.startswith(opening, error.pos):
                cause += f" ({hint})"
        raise GrammarError(cause, place_in(text, error.pos, name)) from None
    except ValueError:
        raise _find_fault(text, name) from None
    except RecursionError:
        raise limits.exceeded("nesting", "the depth of the JSON text", name) from None


def exact_number(spelling: str) -> float | Decimal:
    """A float where printing it gives the same number again, and otherwise a Decimal."""
    try:
        exact = Decimal(spelling)
    except ArithmeticError:
        raise ValueError(spelling) from None
    nearest = float(spelling)
    return nearest if Decimal(repr(nearest)) == exact else exact


def place_in(text: str, index: int, name: str | None) -> str:
    return place_at(*Lines(text[:index]).position(index), name)


def place_at(line: int, column: int, name: str | None) -> str:
    return f"{name}:{line}:{column}" if name else f"line {line}, column {column}"


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of the first group, so that lines and columns stay as they were."""
    return re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("repeated key")
    return members


def _refuse(spelling: str) -> None:
    raise ValueError(spelling)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=exact_number, parse_constant=_refuse
)


def _find_fault(text: str, name: str | None) -> GramrailError:
    """The first repeated key or unusable number; the decoder's hooks cannot tell their place."""
    open_keys: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        cause = None
        if token["colon"]:
            key = json.loads(token["string"])
            if key in open_keys[-1]:
                cause = f"the key {token['string']} appears twice in one object"
            open_keys[-1].add(key)
        elif token["word"] in ("NaN", "Infinity", "-Infinity"):
            cause = f"{token[0]} is not a JSON number"
        elif token["word"]:
            try:
                _DECODER.decode(token[0])
            except ValueError:
                cause = f"the number {token[0][:20]}… is too large to read"
        elif token[0] == "{":
            open_keys.append(set())
        elif token[0] == "}":
            open_keys.pop()
        if cause:
            return GrammarError(cause, place_in(text, token.start(), name))
    return GrammarError("not valid JSON", name)
