"""A slow, obvious reading of regex syntax trees, to check parsers and formats against."""

from bisect import bisect_right

from gramrail.grammar.regex import Anchor, Chars, Choice, Look, Repeat, Sequence


def holds(ranges, char):
    index = bisect_right(ranges, (ord(char), 0x110000))
    return index > 0 and ord(char) <= ranges[index - 1][1]


def ends(tree, text, starts):
    """Every position where a match of `tree` that begins at one of `starts` can end."""
    if not starts:
        return set()
    match tree:
        case Chars(ranges):
            return {at + 1 for at in starts if at < len(text) and holds(ranges, text[at])}
        case Sequence(items):
            for item in items:
                starts = ends(item, text, starts)
            return starts
        case Choice(options):
            return set().union(*(ends(option, text, starts) for option in options))
        case Repeat(item, least, most):
            for _ in range(least):
                starts = ends(item, text, starts)
            reached, count = set(starts), least
            while starts and count != most:
                starts = ends(item, text, starts) - reached
                reached |= starts
                count += 1
            return reached
        case Look(item, True, negated):
            return {at for at in starts if bool(ends(item, text, {at})) != negated}
        case Look(item, False, negated):
            match_ends = ends(item, text, set(range(len(text) + 1)))
            return {at for at in starts if (at in match_ends) != negated}
        case Anchor(at_end):
            return starts & {len(text) if at_end else 0}
    raise TypeError(tree)


def fullmatch(tree, text):
    return len(text) in ends(tree, text, {0})


def search(tree, text):
    return bool(ends(tree, text, set(range(len(text) + 1))))


def random_match(tree, rng):
    """A text that a tree with no assertions matches. The edges of ranges and counts are likely."""
    match tree:
        case Chars(ranges):
            first, last = rng.choice(ranges)
            return chr(rng.choice([first, last, rng.randint(first, last)]))
        case Sequence(items):
            return "".join(random_match(item, rng) for item in items)
        case Choice(options):
            return random_match(rng.choice(options), rng)
        case Repeat(item, least, most):
            most = least + 3 if most is None else most
            count = rng.choice([least, most, rng.randint(least, most)])
            return "".join(random_match(item, rng) for _ in range(count))
    raise TypeError(tree)
