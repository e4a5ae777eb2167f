"""What the `python` grammar needs beyond Lark's notation: reserved and soft keywords, Unicode's
identifiers, and f-strings in whose text nothing is ignored."""

from __future__ import annotations

import keyword
from dataclasses import replace
from functools import cache

from ..cfg import Cfg, Terminal
from ..lark import read_lark
from ..limits import Limits
from ..regex import parse_python
from ..regex.charsets import ranges_of
from ..regex.tree import Chars, Look, Repeat, Sequence

_SOFT = ("MATCH", "CASE", "TYPE", "WITH_BRACKET")
_NAME_PLANES = (range(0x40000), range(0xE0000, 0xE1000))
_NO_STRING_PREFIX = r"""(?![rRbBfFuU]{1,2}["'])"""


def python_cfg(text: str, limits: Limits) -> Cfg:
    cfg = read_lark(text, "start", "contextual", limits)
    assert cfg.contextual is not None
    reserved = tuple(each.name for each in cfg.terminals if keyword.iskeyword(each.literal or ""))
    verbatim = [each.name for each in cfg.terminals if each.name.endswith(("_TEXT", "_SPEC"))]
    parser = replace(
        cfg.contextual,
        order=tuple(name for name in cfg.contextual.order if name not in _SOFT),
        absorbed={**cfg.contextual.absorbed, **dict.fromkeys(verbatim, (*cfg.ignore, "_NEWLINE"))},
        reserved=reserved,
    )
    terminals = tuple(_refined(each, each.name in (*reserved, *_SOFT)) for each in cfg.terminals)
    return replace(cfg, terminals=terminals, contextual=parser, unused=())


def _refined(terminal: Terminal, is_keyword: bool) -> Terminal:
    later = _name_characters("a")
    if terminal.name in _SOFT:  # Lark would not let two terminals be the same string.
        terminal = replace(terminal, literal=terminal.pattern)
    if is_keyword and terminal.tree:  # Or `a information` would be `a in formation`.
        return replace(
            terminal, tree=Sequence((terminal.tree, Look(later, ahead=True, negated=True)))
        )
    if terminal.name != "NAME":
        return terminal
    name = (parse_python(_NO_STRING_PREFIX), _name_characters(""), Repeat(later, 0, None))
    return replace(terminal, tree=Sequence(name))


@cache
def _name_characters(start: str) -> Chars:
    """Those that can follow `start`, in this interpreter's version of Unicode."""
    chars = (chr(code) for plane in _NAME_PLANES for code in plane)
    return Chars(ranges_of(char for char in chars if (start + char).isidentifier()))
