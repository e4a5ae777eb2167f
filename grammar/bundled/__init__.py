"""The grammars that ship with gramrail."""

from __future__ import annotations

from importlib.resources import files

from ..cfg import Cfg
from ..lark import read_lark
from ..limits import Limits

NAMES = ("json", "python", "sql")


def lark_text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lark").read_text(encoding="utf-8")


def bundled_cfg(name: str, limits: Limits) -> Cfg:
    if name == "python":
        from ..lark.python import python_cfg  # It imports lark, which is slow.

        return python_cfg(limits)
    return read_lark(lark_text(name), limits=limits)
