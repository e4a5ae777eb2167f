"""Vocabularies, byte automata, the matchers and their masks."""

from .matcher import Matcher, byte_vocabulary, fill_masks
from .vocabulary.vocabulary import Vocabulary

__all__ = ["Matcher", "Vocabulary", "byte_vocabulary", "fill_masks"]
