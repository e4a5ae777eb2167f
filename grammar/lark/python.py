"""The bundled `python` grammar: the one that lark ships, held closer to Python's own rules.

Lark reads `x = class` and `f() = 1` as assignments and `a information` as `a in formation`, and it
takes arguments in any order. The changes here only take texts away, so Lark parses all the rest.
"""

from __future__ import annotations

import keyword
import re
from dataclasses import replace
from importlib.resources import files

from ..cfg import Cfg, Terminal
from ..limits import Limits
from ..regex import Sequence, parse_python
from . import read_lark

START = "file_input"

_NARROWED = """
%override parameters: _required | _optional | _variadic
_required: typedparam ("," (_required | _optional | _variadic | SLASH ("," _unmarked?)?)?)?
_optional: typedparam "=" test ("," (_optional | _variadic | SLASH ("," _defaults?)?)?)?
_unmarked: typedparam ("," _unmarked?)? | _defaults
_defaults: typedparam "=" test ("," _defaults?)? | _variadic
_variadic: (starparam | starguard "," paramvalue) poststarparams | kwparams

%override arguments: _positional | comprehension{test}
_positional: test ("," _positional?)? | _named | _spread | _mapping
_named: _keyword ("," (_named | _late_spread | _mapping)?)?
_spread: stararg ("," (_spread | _after_spread))?
_after_spread: test ("," _after_spread)? | _late_named
_late_spread: stararg ("," (_late_spread | _late_named))?
_late_named: _keyword ("," _late_named)? | _mapping
_mapping: "**" test ("," _keyword)*
_keyword: name "=" test

// Each use gets rules of its own, which keeps the table free of conflicts.
_target{use}: name | atom_expr "." name | atom_expr "[" subscriptlist "]"
    | "(" (test | _tuple_inner)? ")" | "[" _exprlist? "]"
%override exprlist: "*"? _target{"for"} ("," exprlist?)?
%override annassign: _target{"="} ":" test ("=" test)?
%override augassign: _target{"="} augassign_op (yield_expr | testlist)
%override assign: (_target{"="} | _targets) "=" (assign | yield_expr | testlist_star_expr)
_targets: test_or_star_expr (("," test_or_star_expr)+ ","? | ",")
"""


def python_lark() -> str:
    """Lark's own text, as installed."""
    return files("lark").joinpath("grammars", "python.lark").read_text(encoding="utf-8")


def python_cfg(limits: Limits) -> Cfg:
    cfg = read_lark(python_lark() + _NARROWED, START, "contextual", limits)
    assert cfg.contextual is not None
    terminals = [_narrowed(each, each.name in cfg.ignore) for each in cfg.terminals]
    reserved = tuple(each.name for each in terminals if keyword.iskeyword(each.literal or ""))
    parser = replace(cfg.contextual, reserved=reserved)
    return replace(cfg, terminals=tuple(terminals), contextual=parser, unused=())


def _narrowed(terminal: Terminal, is_ignored: bool) -> Terminal:
    before = after = ""
    if (terminal.literal or "").isidentifier():
        after = r"(?!\w)"
    elif is_ignored and re.fullmatch(terminal.pattern, " "):
        before = r"(?!\A[\t ]+[^\t \f\r\n#])"  # the first line has no indentation
    elif is_ignored and re.fullmatch(terminal.pattern, "\\\n"):
        before = r"(?!\\[\t \f])"  # a line that goes on ends at its backslash
    if not (terminal.tree and (before or after)):
        return terminal
    parts = (parse_python(before), terminal.tree, parse_python(after))
    return replace(terminal, tree=Sequence(parts))
