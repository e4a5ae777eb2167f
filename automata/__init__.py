"""Vocabularies, byte automata, the matchers and their masks."""

from .filling import fill_masks
from .matcher import Matcher, byte_vocabulary
from .vocabulary.vocabulary import Vocabulary

__all__ = ["Matcher", "Vocabulary", "byte_vocabulary", "fill_masks"]
