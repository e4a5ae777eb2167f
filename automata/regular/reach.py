"""What lies beyond a state: its nearest match, and whether its matches can run out."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count, islice

from ...grammar import Limits
from .alphabet import example_rank
from .derivatives import moves
from .terms import (
    ANY_TEXT,
    CONCAT,
    EXCEPT,
    NO_TEXT,
    REPEAT,
    UNBOUNDED,
    UNION,
    Term,
    both,
    length_between,
    links,
    split_length,
)

PLENTY = 2**20
"""More distinct strings than one array or object is expected to use up."""

_PLENTY_DEPTH = 24
_LONG_TEXT = 64
"""A search takes no more steps than this, one by one, towards a least length."""
_FEW_STATES = 24


def distance(term: Term, limits: Limits) -> int:
    """The length of the shortest match, or UNBOUNDED if there is none. Exact, by A* search."""
    if term.distance is not None:
        return term.distance
    if term.low > _LONG_TEXT and (length := _first_length(*split_length(term), limits)):
        term.distance = length
        return length
    reached: dict[Term, tuple[int, Term]] = {term: (0, term)}  # depth and parent
    queue = [(term.low, 0, 0, term)]
    pushed = tried = 0
    while queue:
        estimate, minus_depth, _, state = heappop(queue)
        depth = -minus_depth
        if depth > reached[state][0]:
            continue
        if state.distance is not None:
            if depth + state.distance > estimate:  # Another thread found it after it was queued.
                if state.distance != UNBOUNDED:
                    pushed += 1
                    heappush(queue, (depth + state.distance, minus_depth, pushed, state))
                continue
            while state is not term:
                state = reached[state][1]
                state.distance = estimate - reached[state][0]
            return estimate
        targets = moves(state)[1]
        tried += len(targets)
        if tried > limits.search_steps:
            raise limits.exceeded("search_steps", "the search for a string that fits a pattern")
        for target in targets:
            left = target.low if target.distance is None else target.distance
            if left != UNBOUNDED and depth + 1 < reached.get(target, (UNBOUNDED,))[0]:
                reached[target] = (depth + 1, state)
                pushed += 1
                heappush(queue, (depth + 1 + left, -depth - 1, pushed, target))
    for state in reached:
        state.distance = UNBOUNDED
    return UNBOUNDED


def _first_length(term: Term, least: int, most: int, limits: Limits) -> int | None:
    """The first length within bounds that a match has, if the states at each length soon recur."""
    depths: dict[frozenset[Term], int] = {}
    layer, tried = frozenset([term]), 0
    while layer not in depths:
        depth = depths[layer] = len(depths)
        if depth >= least or tried > limits.search_steps:
            return None
        following: set[Term] = set()
        for state in layer:
            targets = moves(state)[1]
            if state in targets and depth + distance(state, limits) <= least:
                return least
            following.update(targets)
            tried += len(targets)
        layer = frozenset(following - {NO_TEXT})
    cycle = list(depths)[depths[layer] :]
    for length in range(least, min(least + len(cycle), most + 1)):
        if any(state.nullable for state in cycle[(length - len(depths)) % len(cycle)]):
            return length
    return UNBOUNDED


def has_every_length(term: Term) -> bool:
    """True only if, after any start, matches have every length from the shortest on."""
    states = [term]
    for state in states:
        targets = moves(state)[1]
        if len(states) > _FEW_STATES or (state.nullable and not any(t.nullable for t in targets)):
            return False
        states += set(targets).difference(states)
    return True


def is_empty(term: Term, limits: Limits) -> bool:
    return distance(term, limits) == UNBOUNDED


def shortest(term: Term, limits: Limits) -> str | None:
    """A shortest match, in the plainest characters that fit."""
    left = distance(term, limits)
    if left == UNBOUNDED:
        return None
    if left > limits.completion_bytes:
        raise limits.exceeded("completion_bytes", "the shortest match of a pattern")
    written: list[str] = []
    met: dict[Term, int] = {}
    while left:
        pattern, least, most = split_length(term) if left > _LONG_TEXT else (term, 0, 0)
        if least and (cycle := written[met.setdefault(pattern, len(written)) :]):
            # The same characters lead back here, so they can fill most of a least length.
            rounds = (least - 1) // len(cycle)
            while size := rounds * len(cycle):
                ahead = both(
                    [pattern, length_between(least - size, most - size * (most < UNBOUNDED))]
                )
                if distance(ahead, limits) == left - size:
                    written, term, left = written + cycle * rounds, ahead, left - size
                    break
                rounds //= 2
            met.clear()
        left -= 1
        partition, targets = moves(term)
        for code, target in sorted(
            zip(partition.examples, targets, strict=True), key=lambda move: example_rank(move[0])
        ):
            if target.low <= left and distance(target, limits) == left:
                written.append(chr(code))
                term = target
                break
    return "".join(written)


def texts_by_length(term: Term, limits: Limits) -> Iterator[str]:
    """Every match, shortest first, found only as they are asked for."""
    queue: list[tuple[int, int, int, str, Term, Iterator[tuple[int, str, Term]]]] = []
    tickets = count()

    def offer(prefix: str, steps: Iterator[tuple[int, str, Term]]) -> None:
        for left, char, target in islice(steps, 1):
            text = prefix + char
            heappush(queue, (len(text) + left, -len(text), next(tickets), text, target, steps))

    if term.nullable:
        yield ""
    offer("", _steps_by_distance(term, limits))
    while queue:
        _, _, _, text, state, siblings = heappop(queue)
        if state.nullable:
            yield text
        offer(text[:-1], siblings)
        offer(text, _steps_by_distance(state, limits))


def _steps_by_distance(term: Term, limits: Limits) -> Iterator[tuple[int, str, Term]]:
    """Each character that keeps a state alive, with the distance and the state after it."""
    partition, targets = moves(term)
    distances = [distance(target, limits) for target in targets]
    for left in sorted({*distances} - {UNBOUNDED}):
        classes = {number for number, each in enumerate(distances) if each == left}
        for code, number in partition.codes(classes):
            yield left, chr(code), targets[number]


def distance_after_any_text(term: Term, limits: Limits) -> int:
    """For a search, a bound on the distance to a match whatever is read next; else UNBOUNDED."""
    searches = [
        distance(option, limits)
        for option in (term.parts if term.kind == UNION else (term,))
        if option.kind == CONCAT and option.parts[0] is ANY_TEXT
    ]
    return min(searches, default=UNBOUNDED)


def has_plenty(term: Term, limits: Limits) -> bool:
    """Whether at least PLENTY texts match. It may say no wrongly, which only costs time."""
    return count_matches(term.parts[0] if term.kind == EXCEPT else term, limits) >= PLENTY


def _repeats_plenty(term: Term) -> bool:
    """Whether a plain term has a repeat whose turns alone can begin in enough ways."""
    term = term.parts[0] if term.kind == UNION else term
    for _ in range(_FEW_STATES if term.counted else 0):
        head, term = links(term)
        if head.kind == REPEAT and head.detail[1] > 2:
            partition, targets = moves(head.parts[0])
            sizes = (
                n for n, each in zip(partition.sizes, targets, strict=True) if each is not NO_TEXT
            )
            if max(sizes, default=0) ** min(head.detail[1], _PLENTY_DEPTH) >= PLENTY:
                return True
    return False


def count_matches(term: Term, limits: Limits, most: int = UNBOUNDED) -> int:
    """A lower bound on the matches of up to `most` characters. It stops at PLENTY."""
    if term.plain and most == UNBOUNDED and (term.high == UNBOUNDED or _repeats_plenty(term)):
        return PLENTY
    layer = {term: 1}  # how many prefixes of one length lead to each live state
    ended, count = 0, int(term.nullable)
    for length in range(1, min(term.high, most, _PLENTY_DEPTH) + 1):
        following: dict[Term, int] = {}
        for state, prefixes in layer.items():
            ended += prefixes * state.nullable
            partition, targets = moves(state)
            for size, target in zip(partition.sizes, targets, strict=True):
                if target is not NO_TEXT and distance(target, limits) <= most - length:
                    following[target] = following.get(target, 0) + prefixes * size
        layer, count = following, ended + sum(following.values())
        if count >= PLENTY:
            return PLENTY
    return count
