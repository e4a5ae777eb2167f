"""Draws texts from a grammar, with choices made by Hypothesis or by a seeded generator."""

from .choices import Choices, NoTextError, SeededChoices
from .languages import Draw, text_drawer
from .misses import miss_drawer

__all__ = ["Choices", "Draw", "NoTextError", "SeededChoices", "miss_drawer", "text_drawer"]
