"""Finds where a `stop` text ends an answer: at the first one before which the answer is valid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence


class Stops:
    def __init__(
        self, texts: Sequence[str], may_end: Callable[[bytes], bool], drops_space: bool = False
    ) -> None:
        self._drops_space = drops_space
        self._texts = [text.encode(errors="surrogatepass") for text in texts]
        self._any = re.compile(b"(?=" + b"|".join(map(re.escape, self._texts)) + b")")
        self._longest = max(map(len, self._texts))
        self._may_end = may_end

    def places(self, text: bytes, fresh: int) -> Iterator[int]:
        """Where `text` may end, for a stop that its last `fresh` bytes can have finished."""
        first = int(self._drops_space and text.startswith(b" "))
        for found in self._any.finditer(text, max(len(text) - fresh - self._longest + 1, first)):
            if self._may_end(text[: found.start()]):
                yield found.start()

    def unsettled(self, text: bytes) -> int:
        """How many bytes at the end may yet turn out to begin a stop."""
        sizes = range(min(self._longest - 1, len(text)), 0, -1)
        begun = (n for n in sizes if any(stop.startswith(text[-n:]) for stop in self._texts))
        return next(begun, 0)
