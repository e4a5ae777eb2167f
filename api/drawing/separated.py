"""Rewrites `x ("," x)*` as the list `l: x | l "," x`, which has the same texts.

As written, the first item is unlike the others, and a shrinker could never delete it.
"""

from __future__ import annotations

Names = tuple[str, ...]
Bodies = dict[str, list[Names]]


def with_separated_lists(rules: Bodies) -> Bodies:
    loops = {name: loop for name, bodies in rules.items() if (loop := _loop(name, bodies))}
    rewritten: Bodies = {}

    def rewrite(body: Names, siblings: set[Names], covered: set[Names]) -> Names:
        for place in reversed(range(len(body))):
            rounds, may_be_empty = loops.get(body[place], ((), False))
            width = _shared_ending([body[:place], *rounds]) if rounds else 0
            without = body[:place] + body[place + 1 :]
            if width and (may_be_empty or without in siblings):
                name = f"{body[place]} as a list of {width}"
                rewritten[name] = [body[place - width : place], *((name, *r) for r in rounds)]
                covered.add(without)
                return (*body[: place - width], name, *body[place + 1 :])
        return body

    for name, bodies in rules.items():
        siblings, covered, kept = set(bodies), set[Names](), {}
        for body in sorted(bodies, key=len, reverse=True):
            if body not in covered:
                kept[body] = body if name in loops else rewrite(body, siblings, covered)
        rewritten[name] = [kept[body] for body in bodies if body in kept]
    return rewritten


def _loop(name: str, bodies: list[Names]) -> tuple[list[Names], bool] | None:
    """The rounds of a rule that only repeats them, and whether it allows none."""
    bases = [body for body in bodies if name not in body]
    recursive = [body for body in bodies if name in body]
    for rounds in (
        [body[1:] for body in recursive if body[0] == name],
        [body[:-1] for body in recursive if body[-1] == name],
    ):
        is_plain = rounds and len(rounds) == len(recursive) and all(name not in r for r in rounds)
        if is_plain and set(bases) in ({()}, set(rounds)):
            return rounds, () in bases
    return None


def _shared_ending(sequences: list[Names]) -> int:
    columns = zip(*map(reversed, sequences), strict=False)
    differences = (width for width, names in enumerate(columns) if len(set(names)) > 1)
    return next(differences, min(map(len, sequences)))
