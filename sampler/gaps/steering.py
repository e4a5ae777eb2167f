"""Lets a causal model write one gap of a template, and finds where it hands over to what follows.

The grammar's masks know only the text so far. So each token is also checked against the rest of
the template. One that leaves no way to finish shows that the model has run past the gap's end, and
the continuation is cut where it best agrees with the next fragment. If no cut fits, the token is
banned.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ..backend import Backend
from ..encoding import shared_length
from ..protocols import Mask
from ..queries import Task
from ..sampling import Sampler
from ..stats import Stats
from .continuation import Continuation
from .cuts import Cuts
from .framing import Frame
from .template_gap import TemplateGap

if TYPE_CHECKING:
    from torch import Tensor

_TELLING_BYTES = 24
"""A model that writes this much of the next fragment has arrived at it."""
_MOST_BANS = 16
_LAST_WORD = re.compile(rb"[\w\x80-\xff]+\Z")


class SteeredContinuation(Continuation):
    """`cuts` reads the layout of code and prose; `shunned` is text that a gap should not copy."""

    _gap: TemplateGap

    def __init__(
        self,
        gap: TemplateGap,
        frame: Frame,
        backend: Backend,
        sampler: Sampler,
        stats: Stats,
        cuts: Cuts | None,
        shunned: bytes | None,
    ) -> None:
        super().__init__(gap, frame, backend, sampler, stats)
        self._verifier.defer_to(self._pick, needs_whole_rows=True)
        self._cuts = cuts
        self._shunned = shunned
        self._opening = gap.suffix[:_TELLING_BYTES]

    def run(self, room: int, window: float) -> Task[bytes | None]:
        """The gap's text, or None if the model does not end it within `room` tokens."""
        while self._has_room(room) and len(self.sequence) <= window:
            seen = len(self.text)
            if not (yield from self.grow(int(min(room, window - len(self.sequence))))):
                return self._last_cut(self.text, seen)
            if (middle := self._arrival(seen)) is not None:
                return middle
            if not self._gap.may_start_with(self.text):
                return self._last_cut(self.text, seen)
        return None

    def _has_room(self, room: int) -> bool:
        """Tokens that may turn out to spell the next fragment are not charged."""
        charged = next(self._running_into(self.text), len(self.text))
        return sum(end <= charged for end in self.token_ends) <= room

    def _running_into(self, text: bytes) -> Iterator[int]:
        """The offsets from which `text` spells a start of the next fragment."""
        near = range(max(len(text) - len(self._opening), 0), len(text))
        return (offset for offset in near if self._opening.startswith(text[offset:]))

    def _arrival(self, seen: int) -> bytes | None:
        """The gap's text, if the bytes after the first `seen` show that the gap is over."""
        text, opening = self.text, self._opening
        if self.sees_suffix or not opening or len(text) == seen:
            return None
        near = range(max(seen - len(opening) + 1, 0), len(text))
        offsets = [offset for offset in near if text.startswith(opening, offset)]
        if not opening.strip():  # A model may begin with the blank that should end the gap.
            offsets = [offset for offset in offsets if text[:offset].strip()]
        if self._cuts is not None:
            offsets += self._cuts.so_far(text, seen)
        return self._first_fit(text, offsets)

    def _last_cut(self, text: bytes, seen: int) -> bytes | None:
        """The best cut of a text that cannot go on. Its bytes after `seen` are the last token's."""
        if self.sees_suffix and len(text) == seen:
            return self._first_fit(text, [seen])
        merits = {offset: self._agreement(text, offset) for offset in range(len(text))}
        agreeing = sorted(filter(merits.get, merits), key=lambda at: (merits[at], at), reverse=True)
        in_last_token = range(len(text), seen - 1, -1)
        return self._first_fit(text, [*self._running_into(text), *agreeing, *in_last_token])

    def _agreement(self, text: bytes, offset: int) -> int:
        """How much of the next fragment stands at `offset`, not counting blanks or half a word."""
        opening = self._opening
        shared = opening[: shared_length(text[offset : offset + len(opening)], opening)]
        end = offset + len(shared)
        if _LAST_WORD.match(opening[len(shared) :][:1]) or _LAST_WORD.match(text[end : end + 1]):
            shared = _LAST_WORD.sub(b"", shared)
        return len(b"".join(shared.split()))

    def _first_fit(self, text: bytes, offsets: Iterable[int]) -> bytes | None:
        return next(filter(self._gap.fits, (text[:offset] for offset in offsets)), None)

    def _pick(self, logits: Tensor, _: Mask) -> int:
        """The model's choice among the tokens after which the gap can go on, or end."""
        for token in islice(filter(self._is_welcome, self._choices(logits)), _MOST_BANS):
            text = self._text_with(token)
            if token not in self._frame.end_ids and self._gap.may_start_with(text):
                return token
            if self._last_cut(text, len(self.text)) is not None:
                return token
        completion = self._gap.completion_starting_with(self.text)
        assert completion is not None, "the draft went where the template cannot follow"
        ahead = self._unhealed + completion[0][len(self.text) :]
        if not (planned := list(self._encoder.prefixes(ahead))):
            return self._frame.end_ids[0]
        return self._sampler.choose(logits, self._mask_of(planned))

    def _choices(self, logits: Tensor) -> Iterator[int]:
        """Draws without replacement. The first is mostly enough, and needs no sorting."""
        first = self._sampler.choose(logits, self._mask)
        yield first
        others = self._mask & ~self._mask_of([first])
        if others.any():
            yield from self._sampler.rank(logits, others, len(logits))

    def _is_welcome(self, token: int) -> bool:
        text = self._text_with(token)
        if self._shunned and self._shunned in text[max(len(self.text) - len(self._shunned), 0) :]:
            return False
        return self._gap.passes_checks(text)

    def _text_with(self, token: int) -> bytes:
        if token in self._frame.end_ids:
            return self.text
        return self.text + self._bytes_of(token)[len(self._unhealed) :]
