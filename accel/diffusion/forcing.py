"""Places what the constraint forces at the start of a gap, and closes a gap that it leaves full.

One run of a matcher along the completion visits every gap whose left context is known. It also
yields the masks of their first slots.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...automata import Matcher
from ...sampler.fast_forward import forced_tokens
from ...sampler.protocols import Mask
from .canvas import Canvas, Fragment
from .completions import Completions
from .editing import Editor


class Forcing:
    def __init__(self, completions: Completions, editor: Editor) -> None:
        self._completions = completions
        self._editor = editor
        self._encoder = completions.encoder

    def apply(self, canvas: Canvas) -> Canvas:
        index, matcher = 0, self._completions.matcher()
        matcher.advance_bytes(canvas.fragments[0].text)
        while index < len(canvas.gaps):
            forced = self._force(canvas, index, matcher) if canvas.is_anchored(index) else None
            if forced is None:
                matcher.advance_bytes(canvas.gaps[index].filling + canvas.fragments[index + 1].text)
                index += 1
            else:
                known = len(canvas.fragments[index].text)
                canvas = forced
                matcher.advance_bytes(canvas.fragments[index].text[known:])
        return canvas

    def first_masks(self, canvas: Canvas) -> Iterator[tuple[int, Mask]]:
        """Anchored gaps, with the tokens that may start each. The rest of the canvas may object."""
        matcher, end = self._completions.matcher(), self._editor.end
        for index, gap in enumerate(canvas.gaps):
            matcher.advance_bytes(canvas.fragments[index].text)
            if canvas.is_anchored(index):
                mask = np.empty(self._encoder.vocab.mask_words, np.int32)
                matcher.fill_mask(mask)
                bits = np.unpackbits(mask.view(np.uint8), bitorder="little")
                if gap.lead:
                    kept = [*self._encoder.prefixes(gap.lead), *self._encoder.extensions(gap.lead)]
                    allowed, bits = bits, np.zeros_like(bits)
                    bits[kept] = allowed[kept]
                bits[list(self._encoder.vocab.eos_ids)] = 0
                bits[end] = self._may_end(canvas, index, matcher)
                yield index, np.packbits(bits, bitorder="little").view(np.int32)
            matcher.advance_bytes(gap.filling)

    def _may_end(self, canvas: Canvas, index: int, matcher: Matcher) -> bool:
        following = canvas.gaps[index].lead + canvas.fragments[index + 1].text
        taken = matcher.advance_bytes(following)
        fits = taken == len(following) and (index + 1 < len(canvas.gaps) or matcher.is_complete)
        matcher.rollback(int(taken > 0))
        return fits

    def _force(self, canvas: Canvas, index: int, matcher: Matcher) -> Canvas | None:
        gap, before = canvas.gaps[index], canvas.fragments[index]
        forced = matcher.forced_bytes(len(gap.filling) + len(canvas.fragments[index + 1].text))
        if len(forced) >= len(gap.filling) and self._is_full(canvas, index, matcher, forced):
            spellings = (
                self._editor.spelled(before, gap.filling, "forced"),
                self._editor.fragment(self._encoder.fewest(gap.filling) or (), "forced"),
            )
            closed = (canvas.split(index, None, text, None) for text in spellings if text)
            return next(each for each in closed if self._completions.spare(each) >= 0)
        if not forced or not gap.filling:
            return None
        written = Fragment()
        for token in forced_tokens(matcher, self._encoder, [cell.token for cell in before.cells]):
            longer = written + self._editor.fragment([token], "forced")
            if not gap.filling.startswith(longer.text):
                break
            written = longer
        if not written.cells:
            return None
        filling, slots = gap.filling[len(written.text) :], gap.slots[len(written.cells) :]
        rest = replace(gap, filling=filling, slots=slots, lead=b"")
        edited = canvas.split(index, None, written, rest)
        return edited if self._completions.spare(edited) >= 0 else None

    def _is_full(self, canvas: Canvas, index: int, matcher: Matcher, forced: bytes) -> bool:
        """Whether the gap can be no longer than its filling, which `forced` starts with."""
        gap, following = canvas.gaps[index], canvas.fragments[index + 1].text
        beyond = forced[len(gap.filling) :]
        if index + 1 == len(canvas.gaps) and beyond == following:
            taken = matcher.advance_bytes(forced)
            is_over = not matcher.next_bytes()
            matcher.rollback(int(taken > 0))
            if is_over:
                return True
        if not beyond:
            return False
        if gap.is_last and gap.region.hole.is_delimited:
            return True
        texts = [fragment.text for fragment in canvas.fragments]
        texts[index] += gap.filling + beyond[:1]
        return self._completions.rules_out(texts)
