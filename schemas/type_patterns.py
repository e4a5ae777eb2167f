"""ECMA-262 patterns for the strings that Pydantic's own types can be built from.

A mask bends a spelling that it lacks into some other value, so each pattern has every spelling
that a model is likely to use. What no small automaton can tell, such as whether Punycode decodes,
is left for Pydantic to refuse at the end. None is anchored at its start.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial

from .formats import times
from .formats.addresses import IPV4, IPV6
from .formats.hostnames import RIGHT_TO_LEFT_LETTERS, left_to_right_letters

_HEX = "[0-9A-Fa-f]"
_GROUP = f"{_HEX}{{1,4}}"
_PORT = r"(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_URL_TEXT = r"[^\x00-\x1F\x7F]*"
_WEB_SCHEMES = ("http", "https", "ws", "wss", "ftp")
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")
_CAPITALS = "À-ÖØ-ÞĄĆČĎĐĘĚĞŁŃŇŐŘŚŞŠŤŮŰŹŻŽΑ-ΡΣ-ΩЀ-Я"
_MARK = r"(?=[\u0901-\u0EFF])\p{M}"
_HOUR, _SIXTY = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
_CLOCK = rf"{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:[.,]\d+)?)?"
_OFFSET = f"(?:[Zz]|[+-]{_HOUR}:?{_SIXTY})"
_SEPARATORS = {"T": "[Tt _]", ".": "[.,]"}
_UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)"
# No `Decimal` has a longer exponent.
_REAL = rf"{_UNSIGNED}(?:[eE][+-]?\d{{1,17}})?"

INTEGER = r"[+-]?\d+"
DECIMAL = f"[+-]?{_REAL}"
PLAIN_DECIMAL = r"-?(?:0|[1-9]\d*)(?:\.\d+)?"
BOOLEAN = "[Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[01]"
FRACTION = rf"[+-]?(?:{_UNSIGNED}|\d+/[1-9]\d*)"
_COMPLEX = f"{DECIMAL}|(?:{DECIMAL}[+-]|[+-]?)(?:{_REAL})?j"
COMPLEX = rf"{_COMPLEX}|\((?:{_COMPLEX})\)"
HEXADECIMAL = f"(?:{_HEX}{_HEX})*"
NO_OFFSET = r"(?!.*(?:[Zz+]|:.*-))"


def url(schemes: Sequence[str] | None, needs_host: bool, many_hosts: bool = False) -> str:
    """As the WHATWG standard reads one."""
    letter = f"[A-Za-z0-9_{_letters()}-]"
    label = f"{letter}(?:{letter}|{_MARK})*"
    # A host whose last label is a number is read as an address.
    name = rf"(?:{label}\.)*(?!0[Xx])\d*(?!\d){label}|{_right_to_left_name()}"
    host = rf"(?:(?:{name})\.?|{IPV4}|\[{IPV6}\])"
    server = rf"(?:[\w.~!$&'()*+;=:%{_letters()}-]+@)?{host}(?::{_PORT})?"
    servers = f"{server}(?:,{server})*" if many_hosts else server
    tail = f"(?:[/?#]{_URL_TEXT})?"
    if schemes is None:
        scheme = f"(?!{_caseless('file')}:)[A-Za-z][A-Za-z0-9+.-]*"
    else:
        scheme = "|".join(_caseless(each) for each in schemes if each != "file") or "[]"
    forms = [f"(?:{scheme})://{servers}{tail}"]
    if not needs_host and (schemes is None or "file" in schemes):
        forms.append(rf"{_caseless('file')}:(?://{host}?/|/(?![/\\])){_URL_TEXT}")
    if not (needs_host or many_hosts):
        web = "|".join(map(_caseless, _WEB_SCHEMES))
        forms.append(f"(?!(?:{web}):)(?:{scheme}):(?:///|(?!//)){_URL_TEXT}")
    return "|".join(forms)


def uuid(version: int | None) -> str:
    third, fourth = (f"{version}{_HEX}", f"[89ABab]{_HEX}") if version else (_HEX * 2, _HEX * 2)
    parts = [f"{_HEX}{{8}}", f"{_HEX}{{4}}", third + _HEX * 2, fourth + _HEX * 2, f"{_HEX}{{12}}"]
    usual = "-".join(parts)
    return rf"(?:urn:uuid:)?{usual}|\{{{usual}\}}|{''.join(parts)}"


def time(zone: object) -> str:
    """`zone` is Pydantic's `tz_constraint`."""
    return _CLOCK + ("" if zone == "naive" else f"{_OFFSET}?" if zone is None else _OFFSET)


def date_time(zone: object, strict: bool) -> str:
    may_be_a_date = zone in (None, "naive") and not strict
    return f"{times.date(False)}(?:{_SEPARATORS['T']}{time(zone)}){'?' * may_be_a_date}"


def duration() -> str:
    """ISO 8601, or as Python prints one. With these digits no sum overflows."""

    def amounts(**digits: int) -> str:
        fraction = r"(?:\.\d+(?=[A-Z]$))?"
        return "".join(rf"(?:\d{{1,{most}}}{fraction}{unit})?" for unit, most in digits.items())

    clock = rf"{amounts(H=5, M=7, S=9)}|{amounts(H=6, M=7, S=7)}|[1-3]\d{{9}}(?:\.\d+)?S"
    iso = rf"P(?=.){amounts(Y=6, M=7, W=7, D=8)}(?:T(?=.)(?:{clock}))?"
    rest = rf":{_SIXTY}:{_SIXTY}(?:\.\d+)?"
    days = rf"\d{{1,8}} ?(?:[Dd]|days?)(?:,? ?(?:\d|{_HOUR}){rest})?"
    return rf"[+-]?(?:{iso}|{days}|\d{{1,6}}{rest}|\d\d:{_SIXTY})"


def later(bound: str, inclusive: bool) -> str:
    """The starts of the dates or times after `bound`. Digits that are left out count as zeros."""
    starts = [*_greater_starts(bound), *[bound.rstrip("0:.T")] * inclusive]
    return "|".join(re.sub("[T.]", lambda m: _SEPARATORS[m[0]], each) for each in starts) or "[]"


def offset(text: str) -> str:
    """The texts that end with an offset such as +01:00."""
    spelled = r"[Zz]|[+-]00:?00" if text == "+00:00" else _escaped(text).replace(":", ":?")
    return f"(?=.*:.*(?:{spelled})$)"


def above(bound: Decimal, inclusive: bool, mirrored: bool) -> str:
    """The plain decimals above `bound`; or, if `mirrored`, those below minus that."""
    toward, away = ("-", "(?!-)") if mirrored else ("(?!-)", "-")
    if bound > 0 or (bound == 0 and not inclusive):
        return f"{toward}(?:{_larger(bound, inclusive)})"
    return f"{toward}|{away}(?!{_larger(bound, not inclusive)})"


def with_digits(whole: int | None, places: int) -> str:
    """The plain decimals with at most so many digits before the point, and after it."""
    before = r"\d+" if whole is None else rf"\d{{1,{whole}}}" if whole else "0(?=.*[1-9])"
    return rf"-?{before}(?:\.\d{{0,{places}}}0*)?"


def base64(extras: str, padded: bool = True) -> str:
    digit, pad = f"[A-Za-z0-9{extras}]", "" if padded else "?"
    ends = f"{digit}[AQgw](?:==){pad}|{digit}{{2}}[AEIMQUYcgkosw048]={pad}"
    return f"(?:{digit}{{4}})*(?:{ends})?"


def _larger(bound: Decimal, inclusive: bool) -> str:
    """The starts of the unsigned decimals that are larger than the size of `bound`."""
    whole, _, fraction = f"{bound.copy_abs():f}".partition(".")
    text = f"{whole}.{fraction.rstrip('0')}"
    starts = [*_greater_starts(text), text.rstrip(".") if inclusive else f"{text}0*[1-9]"]
    same_length = "|".join(start.replace(".", r"\.") for start in starts)
    return rf"\d{{{len(whole) + 1}}}|(?=\d{{{len(whole)}}})(?:{same_length})"


def _greater_starts(text: str) -> list[str]:
    return [
        f"{text[:at]}[{int(char) + 1}-9]" for at, char in enumerate(text) if char in "012345678"
    ]


def _letters() -> str:
    return left_to_right_letters() + _CAPITALS


def _right_to_left_name() -> str:
    """Beside a right-to-left label, every label starts with a letter."""
    letter = f"[{RIGHT_TO_LEFT_LETTERS}]"
    label = f"(?:[A-Za-z](?:-?[A-Za-z0-9])*|{letter}(?:-?{letter})*)"
    return rf"(?:{label}\.)*{label}"


def _email() -> str:
    atom = f"(?:[A-Za-z0-9{_letters()}!#$%&'*+/=?^_`{{|}}~-]|(?<=[^\\x00-\\x7F]){_MARK})+"
    letter = f"[A-Za-z0-9{_letters()}]"
    # A label has 63 bytes as Punycode, which spends more on a letter the higher its code is.
    fits = r"(?=(?:[\w-]{1,63}|[\w\x80-\u052F-]{1,30}|[^.]{1,11})(?:\.|>?$))"
    label = f"{fits}(?:[Xx][Nn]--|(?![^.][^.]--)){letter}(?:-*{letter}|{_MARK})*"
    reserved = "|".join(map(_caseless, _RESERVED_DOMAINS))
    last = rf"(?!(?:{reserved})>?$){label}(?<!\d)"
    return rf"{atom}(?:\.{atom})*@(?:{label}\.)+{last}"


def _name_email() -> str:
    word = f"[\\w{_letters()}'&+-]+"
    return rf'(?:(?:{word}(?:\.? {word})*\.?|"[^"\x00-\x1F]+") ?)?<{_email()}>|{_email()}'


def _ipv4_network() -> str:
    """The bits after the prefix are zero."""
    octet = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
    forms = [IPV4, rf"0\.0\.0\.0/(?:{_ipv4_prefix(0)})"]
    for length in range(1, 33):
        whole, bits = divmod(length - 1, 8)
        last = "|".join(map(str, range(0, 256, 128 >> bits)))
        address = rf"(?:{octet}\.){{{whole}}}(?:{last})(?:\.0){{{3 - whole}}}"
        forms.append(f"{address}/(?:{_ipv4_prefix(length)})")
    return "|".join(forms)


def _ipv4_prefix(length: int) -> str:
    mask = (2**32 - 2 ** (32 - length)).to_bytes(4)
    return f"{length}|" + r"\.".join(map(str, mask))


def _ipv6_network() -> str:
    """The bits after the prefix are zero, so it reaches into the last group that is not."""
    forms = [f"{IPV6}(?:/128)?", f"::/{_IPV6_LENGTH}"]
    for count in range(1, 9):
        forms.append(f"(?:{_GROUP}:){{{count - 1}}}{_last_group(count, may_shorten=count < 8)}")
        if count >= 6:
            forms.append(f"(?:(?:{_GROUP}:){{1,4}}|:):{_last_group(count, may_shorten=False)}")
    return "|".join(forms)


def _last_group(count: int, may_shorten: bool) -> str:
    """Group number `count`, the zeros after it, and each length of prefix that it allows."""
    zeros = f"(?::0{{1,4}}){{{8 - count}}}"
    if may_shorten:
        zeros = f"(?:{zeros}|(?::0{{1,4}}){{0,{7 - count}}}::)"
    forms = [f"{_GROUP}{zeros}/(?:{'|'.join(map(str, range(16 * count, 129)))})"]
    for spare in range(1, 16):
        whole, bits = divmod(spare, 4)
        digits = "".join(f"{digit:x}{digit:X}" for digit in range(0, 16, 1 << bits))
        forms.append(f"{_HEX}{{0,{3 - whole}}}[{digits}]{'0' * whole}{zeros}/{16 * count - spare}")
    return f"(?:{'|'.join(forms)})"


def _ipv4_interface() -> str:
    return f"{IPV4}(?:/(?:{'|'.join(map(_ipv4_prefix, range(33)))}))?"


def _caseless(word: str) -> str:
    return re.sub("[a-z]", lambda m: f"[{m[0]}{m[0].upper()}]", _escaped(word))


def _escaped(text: str) -> str:
    return re.sub("[.+]", r"\\\g<0>", text)


_IPV6_LENGTH = r"(?:12[0-8]|1[01]\d|[1-9]?\d)"
_IPV6_ADDRESS = rf"{IPV6}(?:%[\w.-]+)?"
_IPV6_INTERFACE = rf"{_IPV6_ADDRESS}(?:/{_IPV6_LENGTH})?"

BY_FORMAT: dict[str, Callable[[], str]] = {
    "base64": partial(base64, "+/"),
    "base64url": partial(base64, "_-"),
    "email": _email,
    "fraction": lambda: FRACTION,
    "ipv4interface": _ipv4_interface,
    "ipv4network": _ipv4_network,
    "ipv6": lambda: _IPV6_ADDRESS,
    "ipv6interface": lambda: _IPV6_INTERFACE,
    "ipv6network": _ipv6_network,
    "ipvanyaddress": lambda: f"{IPV4}|{_IPV6_ADDRESS}",
    "ipvanyinterface": lambda: f"{_ipv4_interface()}|{_IPV6_INTERFACE}",
    "ipvanynetwork": lambda: f"{_ipv4_network()}|{_ipv6_network()}",
    "name-email": _name_email,
}
"""For the types that Pydantic reads with a function, by the format that it gives them."""
