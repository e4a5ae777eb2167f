"""IP addresses (as RFC 3986 spells them) and mailboxes (RFC 5321 and RFC 6531)."""

from __future__ import annotations

from .hostnames import ALPHANUMERIC, LABEL_LETTERS, NON_ASCII, unbounded_label, unicode_label

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_PADDED_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_GROUP = "[0-9A-Fa-f]{1,4}"


def _ipv4(octet: str) -> str:
    return rf"{octet}(?:\.{octet}){{3}}"


def _ipv6(ipv4: str, most_beside_gap: int) -> str:
    """Eight groups, or at most `most_beside_gap` around a `::`. An IPv4 tail counts as two."""
    forms = [f"(?:{_GROUP}:){{6}}(?:{_GROUP}:{_GROUP}|{ipv4})"]
    for before in range(most_beside_gap + 1):
        room = most_beside_gap - before
        tails = [""]
        if room >= 1:
            tails.append(f"(?:{_GROUP}:){{0,{room - 1}}}{_GROUP}")
        if room >= 2:
            tails.append(f"(?:{_GROUP}:){{0,{room - 2}}}{ipv4}")
        head = f"(?:{_GROUP}:){{{before}}}" if before else ":"
        forms.append(f"{head}:(?:{'|'.join(tails)})")
    return f"(?:{'|'.join(forms)})"


IPV4 = _ipv4(_OCTET)
IPV6 = _ipv6(IPV4, most_beside_gap=7)


def email(wide: bool) -> str:
    return _mailbox("", unbounded_label(ALPHANUMERIC), wide)


def idn_email(wide: bool) -> str:
    if wide:
        return _mailbox(NON_ASCII, unbounded_label(ALPHANUMERIC + NON_ASCII), wide)
    return _mailbox(NON_ASCII, f"(?:{unbounded_label(ALPHANUMERIC)}|{unicode_label()})", wide)


def idn_email_to_write() -> str:
    return _mailbox(NON_ASCII, unbounded_label(rf"{LABEL_LETTERS}\p{{Lu}}"), wide=False)


def _mailbox(more_letters: str, label: str, wide: bool) -> str:
    atom = f"[{ALPHANUMERIC}{more_letters}!#$%&'*+/=?^_`{{|}}~-]+"
    quoted = rf'"(?:[ !#-\[\]-~{more_letters}]|\\[ -~])*"'
    if wide:
        literal = rf"{_ipv4(_PADDED_OCTET)}|[{ALPHANUMERIC}-]+:[!-Z^-~]+"
    else:
        # In a mailbox, a `::` stands for at least two groups.
        literal = f"{IPV4}|IPv6:{_ipv6(IPV4, most_beside_gap=6)}"
    return rf"(?:{atom}(?:\.{atom})*|{quoted})@(?:{label}(?:\.{label})*|\[(?:{literal})\])"
