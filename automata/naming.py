"""What a language says of special tokens. `composite/special.py` gives it its meaning."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from .matcher import Language, Matcher
from .vocabulary.vocabulary import Vocabulary


class Naming:
    """The names that a language gives to special tokens, and its twin that knows where."""

    def __init__(
        self, names: frozenset[str], unfold: Callable[[], Language], driver: type[Matcher]
    ) -> None:
        self.names = names
        self._unfold = unfold
        self._driver = driver

    @cached_property
    def unfolded(self) -> Language:
        return self._unfold()

    def matcher_class(self, vocab: Vocabulary) -> type[Matcher] | None:
        """None if the vocabulary has no token of any of the names."""
        return None if vocab.special_tokens.keys().isdisjoint(self.names) else self._driver
