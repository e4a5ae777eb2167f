"""The diagnosis of a JSON document, in JSON's own terms: keys, values and the words allowed."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..automata import Matcher
from .diagnosis import Diagnosis, either, first_fault, matcher_after, name_bytes
from .reasons import broken_rule

if TYPE_CHECKING:
    from ..grammar_object import Grammar

_WHITESPACE = b" \t\r\n"
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.?)*+(?P<closed>")?|[][{},:]|[^][{},:"\s]+', re.DOTALL)
_VALUE_OPENINGS = {
    "a string": b'"',
    "a number": b"-0123456789",
    "an object": b"{",
    "an array": b"[",
    "true": b"t",
    "false": b"f",
    "null": b"n",
}
_NUMBER_PARTS = b"+-.0123456789Ee"
_MOST_LISTED = 8
_LISTING_STEPS = 2000


@dataclass
class _Cursor:
    """Where a valid start of a JSON text has got to."""

    path: list[str | int | None] = field(default_factory=list)
    """The key or index in each open container; None until an object's next key has ended."""
    keys: list[set[str]] = field(default_factory=list)
    last: bytes = b""
    """The last token."""
    open_string: int | None = None
    """The offset of the quote that opened the string that the text ends in."""

    @property
    def wants_key(self) -> bool:
        return bool(self.path) and self.path[-1] is None

    @property
    def wants_value(self) -> bool:
        return not self.wants_key and self.last in (b"", b"[", b",", b":")


def diagnose_json(
    grammar: Grammar, data: bytes, schema: Any, base_uri: str, refs: Mapping[str, Any]
) -> Diagnosis | None:
    """None when `data` is valid under `grammar`, which was made from `schema`."""
    data = data.rstrip(_WHITESPACE)
    start = len(data) - len(data.lstrip(_WHITESPACE))
    text = data[start:]
    offset = first_fault(grammar, text)
    if offset is None:
        return None
    cursor = _cursor_after(text[:offset])
    key = _whole_key(text, cursor)
    if key is not None and key in cursor.keys[-1]:
        reason: str | None = f"the key {json.dumps(key, ensure_ascii=False)} appears twice"
    else:
        path = cursor.path if key is None else [*cursor.path[:-1], key]
        reason = broken_rule(text, path, schema, base_uri, refs)
    return Diagnosis(data, start + offset, _expected(grammar, text[:offset], cursor), reason)


def _cursor_after(prefix: bytes) -> _Cursor:
    cursor = _Cursor()
    for token in _TOKEN.finditer(prefix):
        cursor.last = word = token[0]
        if word in (b"{", b"["):
            cursor.path.append(None if word == b"{" else 0)
            cursor.keys.append(set())
        elif word in (b"}", b"]"):
            cursor.path.pop()
            cursor.keys.pop()
        elif word == b",":
            step = cursor.path[-1]
            cursor.path[-1] = step + 1 if isinstance(step, int) else None
        elif word.startswith(b'"') and not token["closed"]:
            cursor.open_string = token.start()
        elif cursor.wants_key:
            cursor.path[-1] = key = json.loads(word)
            cursor.keys[-1].add(key)
    return cursor


def _expected(grammar: Grammar, prefix: bytes, cursor: _Cursor) -> str:
    matcher = matcher_after(grammar, prefix)
    allowed = matcher.next_bytes()
    if cursor.open_string is not None:
        listed = _list_strings(matcher_after(grammar, prefix[: cursor.open_string]))
        if listed:
            return ("the key " if cursor.wants_key else "") + either(listed)
        if re.search(rb"(?<!\\)(?:\\\\)*+\\(?:u[0-9a-fA-F]{0,3})?\Z", cursor.last):
            return f"an escape that goes on with {either(name_bytes(allowed))}"
        # An escape is only another spelling, so it is named only when there is no other.
        plain = allowed.translate(None, b'"\\')
        options = name_bytes(plain + b'"\\' if len(plain) > 120 else plain)
        return either(options + ["the closing quote"] * (b'"' in allowed) or ["an escape"])

    options = []
    allowed = allowed.translate(None, _WHITESPACE)
    more = bytes(byte for byte in allowed if byte in _NUMBER_PARTS)
    if cursor.wants_key and b'"' in allowed:
        listed = _list_strings(matcher)
        options.append(f"the key {either(listed)}" if listed else "a key in double quotes")
        allowed = allowed.replace(b'"', b"")
    elif cursor.wants_value:
        for name, openings in _VALUE_OPENINGS.items():
            possible = bytes(byte for byte in openings if byte in allowed)
            if possible and name == "a string":
                options += _list_strings(matcher) or [name]
            elif possible and name == "a number":
                some = f" that starts with {either(name_bytes(possible))}"
                options.append(name if possible == openings else name + some)
            elif possible:
                options.append(name)
            allowed = allowed.translate(None, openings)
    elif more and cursor.last[:1] in _VALUE_OPENINGS["a number"]:
        options.append(f"more of the number ({either(name_bytes(more))})")
        allowed = allowed.translate(None, more)
    return either(options + name_bytes(allowed) + ["the end of the text"] * matcher.is_complete)


def _list_strings(matcher: Matcher) -> list[str] | None:
    """The strings that may start here, when there are few enough to name."""
    start = matcher.fork()
    start.advance_bytes(b'"')
    found: list[str] = []
    stack = [(start, b"")]
    for _ in range(_LISTING_STEPS):
        if not stack:
            return found
        state, text = stack.pop()
        allowed = state.next_bytes()
        plain = allowed.translate(None, b'"\\')
        if b'"' in allowed:
            found.append(f'"{text.decode()}"')
        elif not plain:
            return None  # only an escape can go on, so the list would leave this string out
        if len(found) + len(stack) + len(plain) > _MOST_LISTED:
            return None
        for byte in reversed(plain):
            successor = state.fork()
            successor.advance_bytes(bytes([byte]))
            stack.append((successor, text + bytes([byte])))
    return None


def _whole_key(text: bytes, cursor: _Cursor) -> str | None:
    """The key that the cursor stands in, read to its end."""
    if cursor.wants_key and cursor.open_string is not None:
        token = _TOKEN.match(text, cursor.open_string)
        with contextlib.suppress(ValueError):
            return str(json.loads(token[0])) if token else None
    return None
