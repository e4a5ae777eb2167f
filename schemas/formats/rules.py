"""Looks up a format. A rule accepts only what both the standard and common validators accept.

Each format is a function from `wide` to an ECMA-262 pattern. The narrow pattern is the one that
is enforced. The wide one also takes in the valid strings that the narrow one has to leave out,
because they are not regular or because validators reject them; docs/formats.md lists those.
A mask would bend such a string into another, so some formats have a fuller pattern for writing.
Every state of a pattern costs a vocabulary mask, so none uses a lookaround.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from ...grammar.regex import Tree, parse_ecma
from . import addresses, encodings, hostnames, references, regexes, times

_PATTERNS: dict[str, Callable[[bool], str]] = {
    "date": times.date,
    "time": times.time,
    "date-time": times.date_time,
    "duration": times.duration,
    "email": addresses.email,
    "idn-email": addresses.idn_email,
    "hostname": hostnames.hostname,
    "idn-hostname": hostnames.idn_hostname,
    "ipv4": lambda wide: addresses.IPV4,
    "ipv6": lambda wide: addresses.IPV6,
    "uri": references.uri,
    "uri-reference": references.uri_reference,
    "iri": references.iri,
    "iri-reference": references.iri_reference,
    "uri-template": references.uri_template,
    "uuid": lambda wide: references.UUID,
    "json-pointer": lambda wide: references.JSON_POINTER,
    "relative-json-pointer": references.relative_json_pointer,
    "regex": regexes.regex,
}
_FULLER_PATTERNS: dict[str, Callable[[bool], str]] = {
    "time": lambda _: times.time_to_write(),
    "date-time": lambda _: times.date_time_to_write(),
    "idn-email": lambda _: addresses.idn_email_to_write(),
    "hostname": lambda _: hostnames.hostname(wide=True),
    "idn-hostname": lambda _: hostnames.idn_hostname_to_write(),
    "uri-template": lambda _: references.uri_template(wide=True),
    "relative-json-pointer": lambda _: references.relative_json_pointer(wide=True),
    "regex": lambda _: regexes.regex_to_write(),
}
"""What stands in for the narrow pattern when writing."""

_PATTERNS_TO_WRITE: dict[str, Callable[[bool], str]] = {
    **_PATTERNS,
    "url": references.url,
    "byte": lambda wide: encodings.BASE64,
    "base64url": lambda wide: encodings.BASE64_URL,
    **{name: partial(encodings.integer, name) for name in encodings.INTEGER_RANGES},
}
_MAX_LENGTHS = {"hostname": 253, "idn-hostname": 253}

FORMAT_NAMES = frozenset(_PATTERNS)
FORMAT_NAMES_TO_WRITE = frozenset(_PATTERNS_TO_WRITE)
ENCODINGS = {"base64": "byte", "base64url": "base64url"}
"""The format that stands for each `contentEncoding`."""


@dataclass(frozen=True)
class FormatRule:
    """The strings that match `tree` in full and have at most `max_length` characters."""

    tree: Tree
    max_length: int | None = None


def format_rule(name: str, *, wide: bool = False, to_write: bool = False) -> FormatRule | None:
    """A rule that accepts no invalid string, or None if the format is unknown.

    With `wide`, a rule that rejects no valid string instead: the one that is sound to negate.
    One `to_write` by holds every likely valid string, at the price of a few invalid ones.
    """
    pattern = (_PATTERNS_TO_WRITE if to_write else _PATTERNS).get(name)
    if to_write and not wide:
        pattern = _FULLER_PATTERNS.get(name, pattern)
    return None if pattern is None else _rule(pattern, wide, _MAX_LENGTHS.get(name))


@cache
def _rule(pattern: Callable[[bool], str], wide: bool, max_length: int | None) -> FormatRule:
    return FormatRule(parse_ecma(pattern(wide)), max_length)
