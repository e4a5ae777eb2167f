"""One gap of a template, with all the text before it written and the gaps after it still open."""

from __future__ import annotations

from collections.abc import Sequence

from ...automata.infilling import Filler


class TemplateGap:
    """`following` holds the fragments after this gap. Every answer is exact."""

    def __init__(self, filler: Filler, prefix: bytes, following: Sequence[bytes]) -> None:
        self._filler = filler
        self._prefix = prefix
        self.suffix, *self._later = following

    def fits(self, middle: bytes) -> bool:
        """Whether the gap may hold just `middle`."""
        return self._filler.fits([self._prefix + middle + self.suffix, *self._later])

    def may_start_with(self, start: bytes) -> bool:
        return self._filler.fits([self._prefix + start, self.suffix, *self._later])

    def plan_ending_at(self, middle: bytes) -> list[bytes] | None:
        """Short texts for this gap, which holds just `middle`, and for each later one."""
        later = self._filler.fill([self._prefix + middle + self.suffix, *self._later])
        return None if later is None else [middle, *later]

    def plan_starting_with(self, start: bytes) -> list[bytes] | None:
        rest = self._filler.fill([self._prefix + start, self.suffix, *self._later])
        return None if rest is None else [start + rest[0], *rest[1:]]
