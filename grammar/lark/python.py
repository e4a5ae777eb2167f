"""The bundled `python` grammar: the one that lark ships."""

from __future__ import annotations

from importlib.resources import files

from ..cfg import Cfg
from ..limits import Limits
from . import read_lark

START = "file_input"


def python_lark() -> str:
    return files("lark").joinpath("grammars", "python.lark").read_text(encoding="utf-8")


def python_cfg(limits: Limits) -> Cfg:
    return read_lark(python_lark(), START, "contextual", limits)
