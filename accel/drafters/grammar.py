"""Guesses the few continuations that the grammar leaves: keys, enums, closers and JSON's layout.

Each is spelt as the tokenizer would spell it, which is the spelling that a model knows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...sampler.encoding import unfinished_bytes
from ...sampler.protocols import State
from ...sampler.speculation.drafter import Drafter, Guess, Place
from ...sampler.trimming import JSON_BLANKS
from .layout import LayoutHabits, gaps_before
from .setting import Setting

Texts = list[tuple[bytes, float]]
"""Ways to go on, each with its share of the chance."""

_FEW = 16
_MOST_FORKS = 3
_LEAST_SHARE = 0.03
_NUMERIC = b"0123456789.eE"
_TOKENS_READ = 256
"""How far back the layout is looked for."""
_FORCED, _ONE_OF_FEW, _CLOSER, _LAID_OUT, _LAID_OUT_CHOICE = range(5)
_CHANCES = (0.97, 0.6, 0.15, 0.98, 0.85)


class Continuations(Drafter):
    def __init__(self, setting: Setting) -> None:
        self._encoder = setting.encoder
        self._memory = setting.memory
        self._habits: LayoutHabits = setting.memory.get("layout", LayoutHabits())
        self._read: tuple[int, bytes] = (0, b"")
        """The length of the sequence at the root of the last tree, and its last bytes."""

    def propose(self, place: Place) -> Sequence[Guess]:
        starts = _usual_starts(place.state)
        is_gap = starts.startswith(JSON_BLANKS) and not self._text_before(place)[-1:].isdigit()
        if len(starts) > _FEW and not is_gap:
            kind, shares = _CLOSER, self.closers(place)
        else:
            shares = self._first_tokens(place, starts)
            kind = _FORCED if len(starts) == 1 else _ONE_OF_FEW
            if is_gap:
                kind = _LAID_OUT if max(shares.values(), default=0) > 0.99 else _LAID_OUT_CHOICE
        return [Guess(token, _CHANCES[kind] * share, kind) for token, share in shares.items()]

    def closers(self, place: Place) -> dict[int, float]:
        """The tokens that would end the string, number or other run of text, with their shares."""
        starts = place.state.next_bytes()
        if len(starts) > _FEW and not starts.startswith(JSON_BLANKS):
            return self._first_tokens(place, place.state.completion()[:1])
        is_number = sum(byte in _NUMERIC for byte in starts) > _FEW // 4
        return self._first_tokens(place, starts.translate(None, _NUMERIC if is_number else b".eE"))

    def _first_tokens(self, place: Place, starts: bytes) -> dict[int, float]:
        shares: dict[int, float] = {}
        for data, share in self._texts(place, b"", starts):
            for token, part in self._spell(place, data, share, 0):
                if place.allows(token):
                    shares[token] = shares.get(token, 0) + part
        return shares

    def _texts(self, place: Place, data: bytes, starts: bytes) -> Texts:
        """After `data`: each of `starts`, behind the whitespace that is likely to come first."""
        is_gap = starts.startswith(JSON_BLANKS)
        starts = starts.removeprefix(JSON_BLANKS)
        has_numbers = sum(chr(byte).isdigit() for byte in starts) > _FEW // 4
        if has_numbers:  # A number could be anything, so one digit stands for them all.
            starts = starts.translate(None, _NUMERIC + b"-" * is_gap) + b"1" * is_gap
        if not is_gap:
            return [(bytes([byte]), 1 / len(starts)) for byte in starts]
        before = self._text_before(place) + data
        texts = [
            (gap + bytes([byte]), chance * (0.2 if byte in b"]}" and before[-1:] in b"[{" else 1))
            for byte in starts
            for gap, chance in gaps_before(byte, before, self._habits)
        ]
        total = sum(chance for _, chance in texts)
        return [
            (text, chance / total)
            for text, chance in texts
            if data or not (has_numbers and text == b"1")
        ]

    def _text_before(self, place: Place) -> bytes:
        root = len(place.sequence) - place.depth
        if self._read[0] != root:
            last, size = (
                place.sequence[max(root - _TOKENS_READ, 0) : root],
                len(self._encoder.vocab),
            )
            text = self._encoder.bytes_of([token for token in last if token < size])
            self._read = root, text
            self._habits = self._memory["layout"] = self._habits.after(text)
        return self._read[1] + self._encoder.bytes_of(place.sequence[root:])

    def _spell(
        self, place: Place, data: bytes, share: float, forks: int
    ) -> Iterator[tuple[int, float]]:
        """The first token of each likely text that starts with `data`, and its part of `share`."""
        state, encoder = place.state, self._encoder
        taken = state.advance_bytes(data)
        data, steps = data[:taken], int(taken > 0)
        while len(ahead := _usual_starts(state)) == 1 and len(data) < encoder.longest:
            if not state.advance_bytes(run := state.forced_bytes() or ahead):
                break
            data, steps = data + run, steps + 1
        state.rollback(steps)
        longer = encoder.extensions(data)
        is_open = (place.mask[longer >> 5] >> (longer & 31) & 1).any()
        is_few = len(ahead) <= _FEW // 2 or ahead.startswith(JSON_BLANKS)
        texts = (
            self._texts(place, data, ahead) if is_open and is_few and forks < _MOST_FORKS else []
        )
        for text, part in texts:
            if share * part >= _LEAST_SHARE:
                yield from self._spell(place, data + text, share * part, forks + 1)
        if not texts and (whole := data[: len(data) - unfinished_bytes(data)]):
            first = encoder.canonical(place.sequence, whole)[:1] or [*encoder.prefixes(whole)][-1:]
            yield from ((token, share) for token in first)


def _usual_starts(state: State) -> bytes:
    """Any character of a JSON string may be escaped, but hardly one is."""
    starts = state.next_bytes()
    return starts.replace(b"\\", b"") or starts
