"""The bundled `python` grammar: the one that lark ships, with Python's own rules for keywords.

Lark's contextual lexer reads `x = class` as an assignment, and `a information` as `a in formation`.
The changes here only take such texts away, so Lark parses all that is left.
"""

from __future__ import annotations

import keyword
from dataclasses import replace
from importlib.resources import files

from ..cfg import Cfg
from ..limits import Limits
from ..regex import Sequence, parse_python
from . import read_lark

START = "file_input"


def python_lark() -> str:
    return files("lark").joinpath("grammars", "python.lark").read_text(encoding="utf-8")


def python_cfg(limits: Limits) -> Cfg:
    cfg = read_lark(python_lark(), START, "contextual", limits)
    assert cfg.contextual is not None
    word_end = parse_python(r"(?!\w)")
    terminals = [
        replace(each, tree=Sequence((each.tree, word_end)))
        if each.tree and (each.literal or "").isidentifier()
        else each
        for each in cfg.terminals
    ]
    reserved = tuple(each.name for each in terminals if keyword.iskeyword(each.literal or ""))
    parser = replace(cfg.contextual, reserved=reserved)
    return replace(cfg, terminals=tuple(terminals), contextual=parser, unused=())
