"""Guesses the few continuations that the grammar leaves: keys, enums, closers and JSON's layout.

Each is spelt as the tokenizer would spell it, which is the spelling that a model knows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from ...sampler.encoding import unfinished_bytes
from ...sampler.speculation.drafter import Drafter, Guess, Place
from ...sampler.trimming import JSON_BLANKS
from .layout import LayoutHabits, gaps_before
from .setting import Setting

Texts = list[tuple[bytes, float]]
"""Ways to go on, each with its share of the chance."""

_FEW = 16
_MOST_FORKS = 3
_LEAST_SHARE = 0.03
_DIGITS = b"0123456789"
_NUMERIC = _DIGITS + b".eE"
_TOKENS_READ = 256
"""How far back the layout is looked for."""
_OWN_HABIT = 0.6
"""The chance that an answer is laid out as the last one was, and not as the prompt's JSON is."""
_FORCED, _ONE_OF_FEW, _CLOSER, _LAID_OUT, _LAID_OUT_CHOICE = range(5)
_CHANCES = (0.9, 0.6, 0.15, 0.98, 0.85)


class Continuations(Drafter):
    def __init__(self, setting: Setting) -> None:
        self._encoder = setting.encoder
        self._memory = setting.memory
        self._start = len(setting.prompt)
        self._prompt = self._bytes_of(setting.prompt[-_TOKENS_READ:])
        # A prompt's JSON may be examples, or a schema that says nothing of the answer's layout.
        self._priors: list[tuple[LayoutHabits, float]] = [
            (setting.memory.get("layout", LayoutHabits()), _OWN_HABIT),
            (LayoutHabits().after(self._prompt), 1 - _OWN_HABIT),
        ]
        self._habits = self._priors
        self._closers: dict[bytes, dict[int, float]] = {}
        self._ahead: dict[bytes, tuple[bytes, bytes]] = {}
        """The nodes of one tree look ahead to the same texts."""
        self._read: tuple[list[int], bytes] = ([], self._prompt)
        """The answer's last tokens at the last place, and the last bytes of the whole text."""

    def propose(self, place: Place) -> Sequence[Guess]:
        starts = place.state.next_bytes()
        is_gap = starts.startswith(JSON_BLANKS) and not self._text_before(place)[-1:].isdigit()
        if len(starts) > _FEW and not is_gap:
            kind, shares = _CLOSER, self.closers(place)
        else:
            shares = self._first_tokens(place, starts)
            kind = _FORCED if len(starts) == 1 else _ONE_OF_FEW
            if is_gap:
                kind = _LAID_OUT if max(shares.values(), default=0) > 0.99 else _LAID_OUT_CHOICE
        return [Guess(token, _CHANCES[kind] * share, kind) for token, share in shares.items()]

    def is_sure(self, guesses: Sequence[Guess]) -> bool:
        return any(each.kind == _LAID_OUT for each in guesses)

    def closers_after(self, place: Place, mark: bytes) -> dict[int, float]:
        """The tokens that hold a last `mark` of a string and its end."""
        found = self._spell(place, mark + b'"', 1, 0)
        return {token: share for token, share in found if self._encoder.lengths[token] > len(mark)}

    def closers(self, place: Place) -> dict[int, float]:
        """The tokens that would end the string, number or other run of text, with their shares."""
        starts, text = place.state.next_bytes(), self._text_before(place)
        if not starts.startswith(b' !"'):
            return self._find_closers(place, starts)
        # They are the same all through one JSON string.
        if (opening := text[: text.rfind(b'"')]) not in self._closers:
            self._closers[opening] = self._find_closers(place, starts)
        return self._closers[opening]

    def _find_closers(self, place: Place, starts: bytes) -> dict[int, float]:
        if len(starts) > _FEW and not starts.startswith(JSON_BLANKS):
            return self._first_tokens(place, place.state.completion()[:1])
        is_number = _count(_NUMERIC, starts) > _FEW // 4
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
        has_numbers = _count(_DIGITS, starts) > _FEW // 4
        if has_numbers:  # A number could be anything, so one digit stands for them all.
            starts = starts.translate(None, _NUMERIC + b"-" * is_gap) + b"1" * is_gap
        if not is_gap:
            return [(bytes([byte]), 1 / len(starts)) for byte in starts]
        before = self._text_before(place) + data
        chances: dict[bytes, float] = {}
        for byte, (habits, weight) in product(starts, self._habits):
            weight *= 0.2 if byte in b"]}" and before[-1:] in b"[{" else 1
            for gap, chance in gaps_before(byte, before, habits):
                text = gap + bytes([byte])
                chances[text] = chances.get(text, 0) + chance * weight
        texts = chances.items()
        total = sum(chance for _, chance in texts)
        return [
            (text, chance / total)
            for text, chance in texts
            if data or not (has_numbers and text == b"1")
        ]

    def _text_before(self, place: Place) -> bytes:
        answer = place.sequence[max(self._start, len(place.sequence) - _TOKENS_READ) :]
        if answer != self._read[0]:
            text = self._bytes_of(answer)
            self._read = answer, self._prompt * (len(answer) < _TOKENS_READ) + text
            (own, weight), (shown, rest) = self._priors
            own, shown = own.after(text), shown.after(text)
            self._habits = [(own, 1)] if own == shown else [(own, weight), (shown, rest)]
            if not place.depth:
                self._memory["layout"], self._closers, self._ahead = own, {}, {}
        return self._read[1]

    def _bytes_of(self, tokens: Sequence[int]) -> bytes:
        size = len(self._encoder.vocab)
        return self._encoder.bytes_of([token for token in tokens if token < size])

    def _forced(self, place: Place, data: bytes) -> tuple[bytes, bytes]:
        """What is allowed of `data`, with the text that it forces; and the bytes that may
        follow."""
        text, state = self._text_before(place) + data, place.state
        if (known := self._ahead.get(text)) is not None:
            return data + known[0], known[1]
        taken = state.advance_bytes(data)
        forced = state.forced_bytes()
        steps = (taken > 0) + (state.advance_bytes(forced) > 0)
        ahead = state.next_bytes()
        state.rollback(steps)
        if taken == len(data):
            self._ahead[text] = forced, ahead
        return data[:taken] + forced, ahead

    def _spell(
        self, place: Place, data: bytes, share: float, forks: int
    ) -> Iterator[tuple[int, float]]:
        """The first token of each likely text that starts with `data`, and its part of `share`."""
        encoder, (data, ahead), texts = self._encoder, self._forced(place, data), []
        if forks < _MOST_FORKS and (len(ahead) <= _FEW // 2 or ahead.startswith(JSON_BLANKS)):
            longer = encoder.extensions(data)
            if len(longer) and (place.mask[longer >> 5] >> (longer & 31) & 1).any():
                texts = self._texts(place, data, ahead)
        for text, part in texts:
            if share * part >= _LEAST_SHARE:
                yield from self._spell(place, data + text, share * part, forks + 1)
        if not texts and (whole := data[: len(data) - unfinished_bytes(data)]):
            first = encoder.canonical(place.sequence, whole)[:1] or [*encoder.prefixes(whole)][-1:]
            yield from ((token, share) for token in first)


def _count(kinds: bytes, among: bytes) -> int:
    return len(among) - len(among.translate(None, kinds))
