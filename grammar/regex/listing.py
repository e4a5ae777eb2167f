"""Lists the texts of a small tree, such as a keyword's or an operator's."""

from __future__ import annotations

from .tree import Chars, Choice, Repeat, Sequence, Tree

_MOST_TEXTS = 256
_MOST_ROUNDS = 3


def few_texts(tree: Tree) -> list[str] | None:
    """None if there are many. Lookarounds count as met, and of several cases one is kept."""
    texts: list[str] = []
    match tree:
        case Chars(ranges):
            if sum(last + 1 - first for first, last in ranges) > _MOST_TEXTS:
                return None
            chars = [chr(code) for first, last in ranges for code in range(first, last + 1)]
            chars.sort(key=lambda char: (char.isascii(), char.islower()))
            texts = list({char.upper().lower()[0]: char for char in chars}.values())
        case Sequence(items):
            texts = [""]
            for item in items:
                if (tails := few_texts(item)) is None or len(texts) * len(tails) > _MOST_TEXTS:
                    return None
                texts = [head + tail for head in texts for tail in tails]
        case Choice(options):
            for option in options:
                if (more := few_texts(option)) is None or len(texts) + len(more) > _MOST_TEXTS:
                    return None
                texts += more
        case Repeat(item, least, most):
            if most is None or most > _MOST_ROUNDS:
                return None
            return few_texts(Choice(tuple(Sequence((item,) * n) for n in range(least, most + 1))))
        case _:
            texts = [""]
    return list(dict.fromkeys(texts))
