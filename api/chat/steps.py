"""Grammars whose parts say what their text means as JSON, so that one tree both holds a reply to
its format and reads it back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Literal, NamedTuple

from ..automata import Matcher, byte_vocabulary
from ..automata.composite.matcher import CompositeLanguage
from ..automata.composite.places import PartPlace, Places, Rest
from ..automata.composite.special import NamingMatcher
from ..automata.composite.structure import Node, Part, PartChoice, PartSequence
from ..automata.matcher import Language
from ..automata.naming import Naming
from ..automata.regular import terms, translate
from ..automata.regular.terms import Term
from ..automata.text.matcher import TextLanguage
from ..grammar import DEFAULT_LIMITS, Limits
from ..grammar.regex import parse_python
from ..grammar_object import Grammar, assemble
from .markup import BLANKS, ID, KEY, NUMBER, SPACE, Tags
from .tools import Tool

Role = Literal["is", "opens", "closes"]

_OVERSHOOT = 256
"""A part reads no further than this past its end: into a marker, or into whitespace."""


class Meaning(NamedTuple):
    json: str | Callable[[str], str] = ""
    """A function is given as much of the part's text as there is."""
    role: Role = "is"
    """Markup that opens or closes a value is no part of it."""
    tool: Tool | None = None
    """The part ends this tool's name."""


class MeantPart(Part):
    def __init__(self, language: Language, meaning: Meaning, token: str = "") -> None:
        super().__init__(language, frozenset([token.encode()] if token else []))
        self.meaning = meaning


def term_of(pattern: str) -> Term:
    return translate.full_match(parse_python(pattern, DEFAULT_LIMITS))


def without(marker: str) -> Term:
    return terms.complement(terms.concat(terms.ANY_TEXT, terms.literal(marker, terms.ANY_TEXT)))


_FILLINGS = {
    KEY: term_of(r"[^<>\n]+"),
    ID: term_of(r"[A-Za-z0-9_-]{1,64}"),
    NUMBER: term_of("[0-9]{1,4}"),
    SPACE: term_of(" ?"),
}


class Steps:
    """Makes the nodes of one grammar."""

    def __init__(self, tags: Tags, limits: Limits) -> None:
        self.tags, self.limits = tags, limits
        self._known: dict[tuple[str, Meaning], Node] = {}

    def text(self, term: Term, meaning: Meaning = Meaning()) -> Node:  # noqa: B008
        return MeantPart(TextLanguage(term, self.limits), meaning)

    def markup(self, text: str, meaning: Meaning = Meaning()) -> Node:  # noqa: B008
        """A special token can only end a part, so each has one."""
        if (text, meaning) not in self._known:
            pieces = [*self.tags.split(text), ""]
            runs = [each for each in zip(pieces[::2], pieces[1::2], strict=True) if any(each)]
            meant = 0 if meaning.role == "closes" else len(runs) - 1
            self._known[text, meaning] = chain(
                MeantPart(self._language(run + token), meaning if at == meant else Meaning(), token)
                for at, (run, token) in enumerate(runs)
            )
        return self._known[text, meaning]

    def grammar(self, root: Node, markup: str) -> Grammar:
        """`markup` holds all the added tokens that the tree may name."""
        language = CompositeLanguage(root, self.limits)
        names = frozenset(self.tags.split(markup)[1::2])
        language.naming = Naming(names, lambda: language, NamingMatcher)
        return assemble((lambda _: language, (self.limits,)), language)

    def _language(self, markup: str) -> TextLanguage:
        pieces = re.split(f"([{BLANKS}])", markup)
        items = [_FILLINGS.get(each) or terms.literal(each) for each in reversed(pieces)]
        return TextLanguage(reduce(lambda tail, head: terms.concat(head, tail), items), self.limits)


def chain(items: Iterable[Node]) -> Node:
    return PartSequence(tuple(items))


def either(options: Iterable[Node]) -> Node:
    return PartChoice(tuple(options))


class Taken(NamedTuple):
    """A part's text, and all that came before it."""

    meaning: Meaning
    start: int
    end: int
    is_whole: bool
    earlier: Taken | None


def parses(grammar: Grammar, data: bytes) -> Iterator[tuple[list[Taken], bool]]:
    """The ways to read `data` as the start of a text, each with whether that may end here.

    Earlier options come first, and so do parts that end sooner.
    """
    language = grammar._language
    assert isinstance(language, CompositeLanguage)
    places, seen = language.places, set()
    stack: list[tuple[Rest, Taken | None]] = [(places.start, None)]
    while stack:
        rest, last = stack.pop()
        at = last.end if last else 0
        if at == len(data):
            yield _listed(last), rest.may_end and (last is None or last.is_whole)
        elif (rest, at) not in seen:
            seen.add((rest, at))
            stack += [
                (place.rest, Taken(place.part.meaning, at, end, is_whole, last))
                for place in places.opening(rest).places
                if isinstance(place.part, MeantPart) and data[at] in place.part.first_bytes
                for end, is_whole in _ends(places, place, data, at)
            ][::-1]


def _ends(places: Places, place: PartPlace, data: bytes, at: int) -> Iterator[tuple[int, bool]]:
    matcher = Matcher(place.part, byte_vocabulary())
    furthest = at + matcher.advance_bytes(data[at:])
    is_whole = matcher.is_complete
    matcher.rollback(1)
    for cut in places.cuts(place).finditer(data, max(at + 1, furthest - _OVERSHOOT), furthest + 1):
        at += matcher.advance_bytes(data[at : cut.start()])
        if matcher.is_complete:
            yield at, True
    if furthest == len(data):
        yield furthest, is_whole


def _listed(last: Taken | None) -> list[Taken]:
    found = []
    while last is not None:
        found.append(last)
        last = last.earlier
    return found[::-1]
