"""What the three parsers share."""

import re
from typing import NamedTuple


class Bug(NamedTuple):
    """A change to a language's source. A lax one shows only on an invalid text."""

    language: str
    name: str
    old: str
    new: str
    is_lax: bool = False


class Reader:
    """A token's kind is its group's name, or for a keyword or a mark, its text."""

    def __init__(self, pattern, keywords, text):
        self.tokens, self.place, offset = [], 0, 0
        match = re.compile(pattern, re.VERBOSE).match
        while offset < len(text):
            found = match(text, offset)
            if not found:
                raise SyntaxError(f"unexpected {text[offset]!r}")
            kind, word, offset = found.lastgroup, found[0], found.end()
            if kind != "skip":
                is_own_kind = kind == "mark" or (kind == "name" and word in keywords)
                self.tokens.append((word if is_own_kind else f"<{kind}>", word))
        self.tokens.append(("<end>", "<end>"))

    def peek(self):
        return self.tokens[min(self.place, len(self.tokens) - 1)][0]

    def take(self, *kinds):
        """The next token's text if it is of one of these kinds, and else None."""
        if self.peek() not in kinds or self.place == len(self.tokens):
            return None
        self.place += 1
        return self.tokens[self.place - 1][1]

    def need(self, *kinds):
        if (text := self.take(*kinds)) is None:
            raise SyntaxError(f"expected {' or '.join(kinds)}, found {self.peek()}")
        return text
