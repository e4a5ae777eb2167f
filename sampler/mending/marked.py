"""Reads the model's own spelling of a short value in a tool call that is not JSON."""

from __future__ import annotations

import re
from typing import NamedTuple, Self, cast

from ..protocols import State
from ..queries import Task
from ..speculation.verifier import Verifier
from ..turn_shape import TurnShape, ValueMarks
from .evidence import Evidence
from .meanings import Slot, is_nothing
from .numbers import read_number
from .places import Leaf
from .respelling import Outcome, Refusal, Respelled
from .written import Written

_MOST_BYTES = 96
_QUOTES = re.compile(r"""\A(?:['"]|<\|"\|>)|(?:['"]|<\|"\|>)\Z""")


class Marked(NamedTuple):
    leaf: Leaf
    """It starts at any quote. Its path is its key."""
    quote: bytes


class MarkedValues:
    def __init__(
        self, written: Written, verifier: Verifier, shape: TurnShape, evidence: Evidence
    ) -> None:
        self._written, self._verifier, self._shape = written, verifier, shape
        self._evidence = evidence
        self._dropped: set[object] = set()

    def at(self, text: bytes) -> Marked | None:
        """The scalar in which `text` ends, while that is short."""
        return self._scan(text)[1]

    def settled(self, text: bytes) -> int:
        """Where the last member ends that no reading will change or leave out."""
        return self._scan(text)[0]

    def _scan(self, text: bytes) -> tuple[int, Marked | None]:
        marks = self._shape.marks
        if marks is None or (at := self._shape.calls_start(text)) is None:
            return len(text), None
        while found := marks.opening.search(text, at):
            start, quote = found.end(), found["quote"] or b""
            is_container = not quote and text[start : start + 1] in (b"[", b"{")
            if is_container and marks.nests:
                at = start
            elif span := _ending(marks, text, start, quote):
                at = span[1]
            elif is_container or len(text) - start > _MOST_BYTES:
                return len(text), None
            else:
                key = found["key"].decode(errors="ignore")
                return at, Marked(Leaf((key,), found.start(), start - len(quote)), quote)
        return at, None

    def read(self, value: Marked, wish: int) -> Task[Outcome]:
        """The model wants `wish`, which is ruled out. It goes on freely to the value's end."""
        written, (leaf, quote), marks = self._written, value, self._shape.marks
        assert marks is not None
        tokens, start = [wish], leaf.start + len(quote)
        text = written.text + written.encoder.bytes_of(tokens)
        while (span := _ending(marks, text, start, quote)) is None:
            ids = [*written.sequence.context, *tokens]
            room = int(min(written.window - len(ids), start + 2 * _MOST_BYTES - len(text)))
            if room < 0 or not written.encoder.bytes_of(tokens[-1:]):
                return None
            tokens.append((yield from self._verifier.choose_freely(ids, room)))
            text += written.encoder.bytes_of(tokens[-1:])
        end, after = span
        spelling = _QUOTES.sub("", text[start:end].decode(errors="ignore").strip())
        inside = _UpTo(written.state_at(start), (quote,) if quote else marks.closers)
        slot = Slot(cast(State, inside), is_json=False)
        if (meant := next(slot.meanings(spelling, False), None)) is not None:
            rewrite = written.rewrite(text[:start] + meant + text[end:], tokens)
            return rewrite and Respelled(rewrite, start + len(meant))
        if slot.is_fixed:
            return None
        if is_nothing(spelling):
            left_out = self._without(leaf, text[: leaf.lead], text[after:], tokens)
            return left_out or Refusal(spelling, True)
        number = read_number(spelling)
        is_read = number is not None and self._evidence.may_show(number.digits)
        return Refusal(spelling) if is_read and slot.takes_digits else None

    def _without(self, leaf: Leaf, head: bytes, tail: bytes, own: list[int]) -> Respelled | None:
        """Leaves the member out, once. If it is required, the model is brought back to it."""
        if leaf.path in self._dropped:
            return None
        self._dropped.add(leaf.path)
        tries = (
            self._written.rewrite(head + each, own) for each in (tail, tail.lstrip(b", "), b"")
        )
        found = next(filter(None, tries), None)
        return found and Respelled(found)


def _ending(marks: ValueMarks, text: bytes, start: int, quote: bytes) -> tuple[int, int] | None:
    """Where the value that starts there ends, and where its member does."""
    found = (re.compile(re.escape(quote)) if quote else marks.ending).search(text, start)
    if found is None:
        return None
    return found.start(), found.start() if marks.nests and not quote else found.end()


class _UpTo:
    """A state whose text is complete where one of `closers` may follow, as `Slot` needs."""

    def __init__(self, state: State, closers: tuple[bytes, ...]) -> None:
        self._state, self._closers = state, closers
        self.advance_bytes, self.rollback = state.advance_bytes, state.rollback

    @property
    def is_complete(self) -> bool:
        return any(self._state.fork().advance_bytes(each) == len(each) for each in self._closers)

    def fork(self) -> Self:
        return type(self)(self._state.fork(), self._closers)

    def next_bytes(self) -> bytes:
        starts = bytes(each[0] for each in self._closers)
        return self._state.next_bytes().translate(None, starts)

    def forced_bytes(self) -> bytes:
        forced = self._state.forced_bytes()
        return min((forced.partition(each[:1])[0] for each in self._closers), key=len)
