"""Reads llama.cpp's GBNF, as one regular tree where it can, and else as a context-free grammar."""

from .folding import whole_tree
from .lowering import to_cfg
from .rules import Gbnf, read_gbnf

__all__ = ["Gbnf", "read_gbnf", "to_cfg", "whole_tree"]
