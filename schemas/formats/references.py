"""URIs (RFC 3986), IRIs (RFC 3987), URI templates (RFC 6570), JSON pointers and UUIDs."""

from __future__ import annotations

from .addresses import IPV6

_HEX = "[0-9A-Fa-f]"
_PERCENT_ENCODED = f"%{_HEX}{_HEX}"
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
_HOSTLESS_SCHEMES = "about|blob|data|geo|jdbc|magnet|mailto|news|sips?|sms|tel|urn"
# The RFC's `unreserved` and `sub-delims`, which every part after the scheme allows.
_PLAIN = r"A-Za-z0-9\-._~!$&'()*+,;="
_INTERNATIONAL = (
    r"\xA0-\uD7FF\uF900-\uFDCF\uFDF0-\uFFEF"
    + "".join(rf"\u{{{plane:X}0000}}-\u{{{plane:X}FFFD}}" for plane in range(1, 14))
    + r"\u{E1000}-\u{EFFFD}"
)
_PRIVATE_USE = r"\uE000-\uF8FF\u{F0000}-\u{FFFFD}\u{100000}-\u{10FFFD}"

UUID = "-".join(f"{_HEX}{{{digits}}}" for digits in (8, 4, 4, 4, 12))
JSON_POINTER = "(?:/(?:[^~]|~[01])*)?"


def uri(wide: bool) -> str:
    return _reference(wide, international=False, relative=False)


def uri_reference(wide: bool) -> str:
    return _reference(wide, international=False, relative=True)


def iri(wide: bool) -> str:
    return _reference(wide, international=True, relative=False)


def iri_reference(wide: bool) -> str:
    return _reference(wide, international=True, relative=True)


def url(wide: bool) -> str:
    """An IRI with a host, or of a scheme that is known to need none."""
    return _reference(wide, international=True, relative=False, needs_host=not wide)


def _reference(wide: bool, *, international: bool, relative: bool, needs_host: bool = False) -> str:
    def char(more: str) -> str:
        return f"(?:[{_PLAIN}{_INTERNATIONAL if international else ''}{more}]|{_PERCENT_ENCODED})"

    # Validators miss that the "v" of a future IP version may be a capital.
    future_ip = rf"{'[Vv]' if wide else 'v'}{_HEX}+\.[{_PLAIN}:]+"
    # An IPv4 address needs no case of its own: it is also a registered name.
    host = rf"(?:\[(?:{IPV6}|{future_ip})\]|{char('')}{'+' if needs_host else '*'})"
    path = char(":@/") + "*"
    hosted = rf"//(?:{char(':')}*@)?{host}(?::\d*)?(?:/{path})?"
    rooted = f"{hosted}|/(?:{char(':@')}{path})?"
    start = f"{_SCHEME}:(?:{rooted}|{char(':@')}{path})?"
    if needs_host:
        hostless = f"(?:{_HOSTLESS_SCHEMES}):{char(':@')}{path}"
        start = f"(?:{_SCHEME}:(?:{hosted})|(?:file|sqlite|unix):///{path}|{hostless})"
    if relative:
        start = f"(?:{start}|{rooted}|{char('@')}+(?:/{path})?)?"
    query = char(":@/?" + (_PRIVATE_USE if international else ""))
    return rf"{start}(?:\?{query}*)?(?:#{char(':@/?')}*)?"


def uri_template(wide: bool) -> str:
    literal = rf"[!#$&-;=?-\[\]_a-z~{_INTERNATIONAL}{_PRIVATE_USE}]|{_PERCENT_ENCODED}"
    letter = rf"(?:\w|{_PERCENT_ENCODED})"
    # `jsonschema` rejects a name that starts with "%", and a prefix length of four digits.
    first_letter, more_digits = (letter, 3) if wide else (r"\w", 2)
    variable = rf"{first_letter}(?:\.?{letter})*(?:\*|:[1-9]\d{{0,{more_digits}}})?"
    operator = "[+#./;?&=,!@|]" if wide else "[+#./;?&]"
    return rf"(?:{literal}|\{{{operator}?{variable}(?:,{variable})*\}})*"


def relative_json_pointer(wide: bool) -> str:
    # `jsonschema` rejects any digit after a zero, and knows no index adjustment.
    steps_up = r"(?:0|[1-9]\d*)(?:[+-]\d+)?" if wide else "(?:0|[1-9]+0?)"
    return f"{steps_up}(?:#|{JSON_POINTER})"
