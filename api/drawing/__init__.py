"""Draws texts from a grammar, with choices made by Hypothesis or by a seeded generator."""

from .choices import Choices, NoTextError, SeededChoices
from .languages import Draw, Drawer
from .misses import miss_drawer
from .sources import open_grammar

__all__ = [
    "Choices",
    "Draw",
    "Drawer",
    "NoTextError",
    "SeededChoices",
    "miss_drawer",
    "open_grammar",
]
