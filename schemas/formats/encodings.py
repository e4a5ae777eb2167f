"""OpenAPI's ways to hold binary data: base64 (RFC 4648) and integers of a fixed width."""

from __future__ import annotations

BASE64 = "(?:{0}{{4}})*(?:{0}{{2}}==|{0}{{3}}=)?".format("[A-Za-z0-9+/]")
BASE64_URL = "(?:{0}{{4}})*(?:{0}{{2}}(?:==)?|{0}{{3}}=?)?".format("[A-Za-z0-9_-]")

INTEGER_RANGES = {
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}


def integer(name: str, wide: bool) -> str:
    """The numeral in a string, as Protocol Buffers send an `int64`."""
    least, most = INTEGER_RANGES[name]
    return f"0|{_from_one_to(most)}" + (f"|-(?:{_from_one_to(-least)})" if least else "")


def _from_one_to(most: int) -> str:
    digits = str(most)
    forms = [digits, rf"[1-9]\d{{0,{len(digits) - 2}}}"]
    for index, digit in enumerate(map(int, digits)):
        lowest = 0 if index else 1
        if digit > lowest:
            forms.append(rf"{digits[:index]}[{lowest}-{digit - 1}]\d{{{len(digits) - index - 1}}}")
    return "|".join(forms)
