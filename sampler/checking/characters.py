"""The characters that could finish a text whose last token ends inside one."""

from __future__ import annotations

from collections.abc import Iterator

_BY_LENGTH = {2: range(0x80, 0x800), 3: range(0x800, 0x10000), 4: range(0x10000, 0x110000)}
_SURROGATES = range(0xD800, 0xE000)
_IN_USE = (
    range(0x1F000, 0x20000),  # emoji
    range(0x10000, 0x1F000),
    range(0x20000, 0x33480),
    range(0xE0000, 0xE01F0),
)
"""Of the million characters that take four bytes, the blocks that Unicode has assigned."""


def code_points(start: bytes) -> range:
    """Those whose UTF-8 begins with `start`, which is less than a character."""
    length = 2 + (start[0] >= 0xE0) + (start[0] >= 0xF0)
    value = start[0] - (0xFF00 >> length & 0xFF)
    for byte in start[1:]:
        value = value << 6 | byte & 0x3F
    bits, allowed = 6 * (length - len(start)), _BY_LENGTH[length]
    stop = min(value + 1 << bits, allowed.stop)
    if stop - 1 in _SURROGATES:
        stop = _SURROGATES.start
    return range(max(value << bits, allowed.start), stop)


def endings(start: bytes) -> Iterator[str]:
    """Every character that begins with `start`; if that is one byte of four, those in use."""
    span = code_points(start)
    if len(span) <= 64 * 64:
        yield from map(chr, span)
        return
    yield chr(span.start)
    for block in _IN_USE:
        if block.start in span:
            yield from map(chr, block)
