"""Guesses the few continuations that the grammar leaves: keys, enums and closers.

Each is spelt as the tokenizer would spell it, which is the spelling that a model knows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...sampler.speculation.drafter import Drafter, Guess, Place, Setting
from ...sampler.spelling import Speller, unfinished_bytes

_FEW = 16
_MOST_FORKS = 2
_FORCED, _ONE_OF_FEW, _CLOSER = range(3)
_CHANCES = (0.9, 0.6, 0.15)


class Continuations(Drafter):
    def __init__(self, setting: Setting) -> None:
        self._speller = setting.speller

    def propose(self, place: Place) -> Sequence[Guess]:
        starts = place.state.next_bytes()
        if len(starts) > _FEW:
            kind, tokens = _CLOSER, closers(place, self._speller)
        else:
            kind = _FORCED if len(starts) == 1 else _ONE_OF_FEW
            tokens = _first_tokens(place, self._speller, starts)
        return [Guess(token, _CHANCES[kind] / len(tokens), kind) for token in tokens]


def closers(place: Place, speller: Speller) -> list[int]:
    """The tokens that would end the string, number or other run of text at `place`."""
    starts = place.state.next_bytes()
    if len(starts) > _FEW:
        return _first_tokens(place, speller, place.state.completion()[:1])
    return _first_tokens(place, speller, starts.translate(None, b".eE"))


def _first_tokens(place: Place, speller: Speller, starts: bytes) -> list[int]:
    if sum(chr(byte).isdigit() for byte in starts) > _FEW // 4:  # A number could be anything.
        starts = starts.translate(None, b"0123456789.eE")
    tokens = (token for byte in starts for token in _spell(place, speller, bytes([byte]), 0))
    return [token for token in dict.fromkeys(tokens) if place.allows(token)]


def _spell(place: Place, speller: Speller, data: bytes, forks: int) -> Iterator[int]:
    """The first token of each likely text that starts with `data`."""
    state = place.state
    state.advance_bytes(data)
    forced = state.forced_bytes()
    steps = 1 + (state.advance_bytes(forced) > 0)
    data, ahead = data + forced, state.next_bytes()
    state.rollback(steps)
    longer = speller.extensions(data)
    is_open = (place.mask[longer >> 5] >> (longer & 31) & 1).any()
    if is_open and 0 < len(ahead) <= _FEW // 2 and forks < _MOST_FORKS:
        for byte in ahead:
            yield from _spell(place, speller, data + bytes([byte]), forks + 1)
    elif whole := data[: len(data) - unfinished_bytes(data)]:
        yield from speller.canonical(place.sequence, whole)[:1] or [*speller.prefixes(whole)][-1:]
