"""The driver for regexes and choices, whose whole state is a DFA state."""

from .languages import choices_language, regex_language
from .matcher import TextLanguage

__all__ = ["TextLanguage", "choices_language", "regex_language"]
