"""Which texts may stand at a cursor in a file that has faults elsewhere.

Whether a suffix has a fault depends on the middle. So the yardstick is the best *plain* middle, one
that only finishes what is open at the cursor. A fault that this meets too is the file's own,
unless it lies in the *seam*: the rest of the cursor's line and the next word, which a middle may
yet give a meaning. A middle fits if it leaves the file with no other faults.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...automata import Matcher
from ...automata.matcher import Language
from .gap import Gap
from .probing import after
from .recovery import Patch, closers, ending, fillers, patched, suffix_patches

_SEAM = re.compile(rb"[^\n]{0,80}(?:\n\s*[\w\x80-\xff]*)?")
_TELLING_LINES = 3
_LONG_QUOTES = (b'"""', b"'''", b"`", b"*/")
_COMPARED_BYTES = 1024
"""Middles are compared by how far they get only if they stop this close to the cursor."""


class _Damage(NamedTuple):
    faults: int
    is_in_string: bool
    """An open string reads on past any fault, which is no merit."""
    size: int


class TolerantGap:
    """`matcher` stands at the end of `prefix`, which is patched. Every method leaves it there."""

    def __init__(self, matcher: Matcher, prefix: bytes, suffix: bytes, language: Language) -> None:
        self.prefix, self.suffix = prefix, suffix
        self._matcher, self._language = matcher, language
        self._unfinished, self._valid = len(suffix) + 1, len(suffix) + 2
        seam = _SEAM.match(suffix)
        self._seam = seam.end() if seam and suffix.strip() else self._unfinished
        self.reach = lru_cache(256)(self._reach)
        self.faults = lru_cache(16)(self._faults)
        self._damages: dict[int, _Damage] = {}
        self._plain = self._best_plain_middle()
        self.plain_reach = self.reach(self._plain)

    @cached_property
    def strict(self) -> Gap:
        """The gap before a suffix whose own faults are patched, where a middle must be valid."""
        is_away = min(self.plain_reach, len(self.suffix)) > self._seam
        faults = self.faults(self._plain) if is_away else ()
        suffix = patched(self.suffix, faults)
        return Gap(self._matcher, self.prefix, suffix, self._language)

    def fits(self, middle: bytes) -> bool:
        reach, plain = self.reach(middle), self._plain
        if reach == self._valid:
            return True
        if reach <= self._seam or self.plain_reach == self._valid:
            return False
        if reach == self.plain_reach:
            is_open = reach == self._unfinished
            return not is_open or self.missing(middle + self.suffix) <= self.missing(
                plain + self.suffix
            )
        has_joined = self.plain_reach <= self._seam
        if has_joined and self._reads_on(middle):
            return True
        own, least = self._damage(middle), self._damage(plain)
        if own.faults == least.faults and self._depth(middle) <= self._depth(b""):
            return has_joined or own < least
        return own.faults < least.faults  # What it leaves open may only hide a fault.

    def fitting(self, middles: Iterable[bytes]) -> Iterator[bytes]:
        """Those that fit, in order, but first the ones that get past a fault near the cursor."""
        put_off = []
        for middle in middles:
            if self.reach(middle) <= min(_COMPARED_BYTES, self._unfinished):
                put_off.append(middle)
            elif self.fits(middle):
                yield middle
        yield from filter(self.fits, sorted(put_off, key=lambda middle: -self.reach(middle)))

    def is_rounded_off(self, middle: bytes) -> bool:
        """Whether it leaves no more to finish than there was at the cursor."""
        return self.missing(middle) <= self.missing(b"")

    def lets_end(self, middle: bytes) -> bool:
        """Also where only the suffix's next line refuses it, as it refuses every plain middle."""
        reach = self.reach(middle)
        is_later = self.plain_reach <= reach <= self._seam and b"\n" in self.suffix[: max(reach, 0)]
        return self.fits(middle) or (is_later and self.is_rounded_off(middle))

    def closings(self, start: bytes, only_its_own: bool = False) -> list[bytes]:
        """`start` with nothing, with ever more of what it leaves open closed, or with a comma."""
        with after(self._matcher, start):
            middles = [start + text for text in closers(self._matcher)]
        if only_its_own:
            depth = self._depth(b"")
            middles[1:] = [each for each in middles[1:] if self._depth(each) >= depth]
        return [*middles, *(each + b"," for each in middles)]

    def missing(self, text: bytes) -> int:
        """The length of the shortest way to finish after it."""
        return len(self._ending(text))

    def _reach(self, middle: bytes) -> int:
        """How many bytes of the suffix can follow. If all, 1 more, or 2 if they end the text."""
        with after(self._matcher, middle + self.suffix) as left:
            if left:
                return len(self.suffix) - left
            return self._valid if self._matcher.is_complete else self._unfinished

    def _faults(self, middle: bytes) -> list[Patch]:
        if self.reach(middle) == self._valid:
            return []
        with after(self._matcher, middle):
            return suffix_patches(self._matcher, self.suffix)

    def _reads_on(self, middle: bytes) -> bool:
        """Whether some lines beyond the seam can follow it, as code."""
        lines = self.suffix[self._seam : self.reach(middle)].strip().count(b"\n")
        is_far = lines >= _TELLING_LINES and self.reach(middle) < self._unfinished
        return is_far and not self._ending(middle).startswith(_LONG_QUOTES)

    def _ending(self, text: bytes) -> bytes:
        with after(self._matcher, text):
            return ending(self._matcher)

    def _depth(self, text: bytes) -> int:
        """About how many brackets and strings are open after it."""
        rest = self._ending(text)
        return sum(map(rest.count, b")]}")) + rest.startswith((b'"', b"'"))

    def _best_plain_middle(self) -> bytes:
        by_reach: dict[int, list[bytes]] = {}
        for middle in dict.fromkeys([*fillers(self._matcher), *self.closings(b"")]):
            if (reach := self.reach(middle)) == self._valid:
                return middle
            by_reach.setdefault(reach, []).append(middle)
        if unfinished := by_reach.get(self._unfinished):
            unfinished.sort(key=lambda middle: self.missing(middle + self.suffix))
        rivals = [middles[0] for reach, middles in by_reach.items() if reach > self._seam]
        if len(rivals) < 2:
            return by_reach[max(by_reach)][0]
        return min(rivals, key=self._damage)

    def _damage(self, middle: bytes) -> _Damage:
        """Middles that stop at the same place are taken to fare alike after it."""
        if (reach := self.reach(middle)) not in self._damages:
            faults, in_string = self.faults(middle), self._ending(middle).startswith(_LONG_QUOTES)
            size = sum(end - start + len(assumed) for start, end, assumed in faults)
            self._damages[reach] = _Damage(len(faults), in_string, size)
        return self._damages[reach]
