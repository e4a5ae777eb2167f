"""ECMA-262 patterns for the strings that Pydantic's own types can be built from.

Each is sound, and covers the usual spellings. None is anchored.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .formats import times
from .formats.addresses import IPV4, IPV6

# Two hyphens in a row could start Punycode, which has to decode.
_LABEL = "[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*"
_PORT = r"(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_URL_CHARACTER = "(?:[A-Za-z0-9._~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")
_GROUP = "[0-9A-Fa-f]{1,4}"

NAIVE_DATETIME = rf"{times.date(False)}T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"
DECIMAL = r"-?\d+(?:\.\d+)?"


def url(schemes: Sequence[str] | None, needs_host: bool) -> str:
    # A host whose last label starts with a digit is read as a number.
    host = rf"(?:(?:{_LABEL}\.)*(?=[A-Za-z]){_LABEL}|{IPV4}|\[{IPV6}\])"
    user = "(?:[A-Za-z0-9._~-]+(?::[A-Za-z0-9._~-]+)?@)?"
    tail = f"(?:[/?]{_URL_CHARACTER}*)?(?:#{_URL_CHARACTER}*)?"
    if schemes == ["file"]:
        return f"file:///{_URL_CHARACTER}*"
    scheme = "|".join(map(_escaped, schemes)) if schemes else "(?!file:)[a-z][a-z0-9+.-]*"
    with_host = f"(?:{scheme})://{user}{host}(?::{_PORT})?{tail}"
    if schemes or needs_host:
        return with_host
    return f"{with_host}|(?:file:///|(?:data|mailto|tel|urn):(?!/)){_URL_CHARACTER}*"


def uuid(version: int) -> str:
    digit = "[0-9A-Fa-f]"
    return f"{digit}{{8}}-{digit}{{4}}-{version}{digit}{{3}}-[89ABab]{digit}{{3}}-{digit}{{12}}"


def beyond(bound: str, later: bool, inclusive: bool) -> str:
    """The starts of the dates or times that sort after `bound`, or before it."""
    starts = [_escaped(bound)] if inclusive else []
    for index, character in enumerate(bound):
        if character.isdigit() and character != ("9" if later else "0"):
            digits = f"{int(character) + 1}-9" if later else f"0-{int(character) - 1}"
            starts.append(f"{_escaped(bound[:index])}[{digits}]")
    return "|".join(starts) or "[]"


def _email() -> str:
    reserved = "|".join(
        "".join(f"[{letter}{letter.upper()}]" for letter in name) for name in _RESERVED_DOMAINS
    )
    # The lookaheads hold the name to 64 characters and the domain to 63.
    return (
        rf"(?=[^@]{{1,64}}@){_ATOM}(?:\.{_ATOM})*@(?=[^>]{{1,63}}>?$)"
        rf"(?:{_LABEL}\.)+(?!(?:{reserved})>?$)[A-Za-z]{{2,}}"
    )


def _ipv4_network() -> str:
    """The bits after the prefix are zero."""
    octet = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
    forms = [r"0\.0\.0\.0/0"]
    for length in range(1, 33):
        whole, bits = divmod(length - 1, 8)
        last = "|".join(map(str, range(0, 256, 128 >> bits)))
        forms.append(rf"(?:{octet}\.){{{whole}}}(?:{last})(?:\.0){{{3 - whole}}}/{length}")
    return "|".join(forms)


def _ipv6_network() -> str:
    """The prefix takes in every group that is written."""
    forms = ["::/0", f"{IPV6}/128"]
    for groups in range(1, 8):
        lengths = "|".join(map(str, range(16 * groups, 129)))
        forms.append(f"(?:{_GROUP}:){{{groups}}}:/(?:{lengths})")
    return "|".join(forms)


def _base64(extras: str) -> str:
    digit = f"[A-Za-z0-9{extras}]"
    return f"(?:{digit}{{4}})*(?:{digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?"


def _escaped(text: str) -> str:
    return re.sub("[.+]", r"\\\g<0>", text)


_IPV4_INTERFACE = rf"{IPV4}(?:/(?:3[0-2]|[12]?\d))?"
_IPV6_INTERFACE = rf"{IPV6}(?:/(?:12[0-8]|1[01]\d|[1-9]?\d))?"

BY_FORMAT = {
    "base64": _base64("+/"),
    "base64url": _base64("_-"),
    "email": _email(),
    "fraction": rf"{DECIMAL}|-?\d+/[1-9]\d*",
    "ipv4interface": _IPV4_INTERFACE,
    "ipv4network": _ipv4_network(),
    "ipv6interface": _IPV6_INTERFACE,
    "ipv6network": _ipv6_network(),
    "ipvanyaddress": f"{IPV4}|{IPV6}",
    "ipvanyinterface": f"{_IPV4_INTERFACE}|{_IPV6_INTERFACE}",
    "ipvanynetwork": f"{_ipv4_network()}|{_ipv6_network()}",
    "name-email": f"[A-Za-z]+(?: [A-Za-z]+)* <{_email()}>|{_email()}",
    **{f"uuid{version}": uuid(version) for version in range(1, 9)},
}
"""By the name of the format that Pydantic gives the type."""
