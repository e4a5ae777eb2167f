"""A list of strings that loses one at a time. Each version shares nearly all with the last."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Gone:
    """The words that a run has lost. The kernels read the same tree; see `layout`."""

    count: int
    lower: Gone | None = None
    upper: Gone | None = None


@dataclass(slots=True, eq=False)
class WordsLeft(Collection[str]):
    words: Sequence[str]
    """All that there were, sorted."""
    gone: Gone | None = None

    def without(self, word: str) -> WordsLeft:
        if word not in self:
            return self
        number = bisect_left(self.words, word)
        return WordsLeft(self.words, _with_gone(self.gone, len(self.words), number))

    def __contains__(self, word: object) -> bool:
        if not isinstance(word, str):
            return False
        number, tree, size = bisect_left(self.words, word), self.gone, len(self.words)
        if number == size or self.words[number] != word:
            return False
        while tree and size > 1:
            half = size >> 1
            if number < half:
                tree, size = tree.lower, half
            else:
                tree, size, number = tree.upper, size - half, number - half
        return tree is None

    def __iter__(self) -> Iterator[str]:
        return map(self.words.__getitem__, self.between(0, len(self.words)))

    def between(self, first: int, end: int) -> Iterator[int]:
        """The numbers in this range whose words are left."""
        runs = [(self.gone, 0, len(self.words))]
        while runs:
            tree, start, stop = runs.pop()
            if tree is None:
                yield from range(max(start, first), min(stop, end))
            elif tree.count < stop - start and start < end and first < stop:
                middle = (start + stop) >> 1
                runs += [(tree.upper, middle, stop), (tree.lower, start, middle)]

    def __len__(self) -> int:
        return len(self.words) - (self.gone.count if self.gone else 0)


def _with_gone(tree: Gone | None, size: int, number: int) -> Gone:
    if size == 1:
        return Gone(1)
    tree, half = tree or Gone(0), size >> 1
    if number < half:
        return Gone(tree.count + 1, _with_gone(tree.lower, half, number), tree.upper)
    return Gone(tree.count + 1, tree.lower, _with_gone(tree.upper, size - half, number - half))
