"""Which terminals can come after a symbol."""

from __future__ import annotations

from collections import defaultdict

from .cfg import Cfg


def follow_sets(cfg: Cfg, bits: dict[str, int], nullable: set[str], end: int = 0) -> dict[str, int]:
    """For each symbol, the `bits` of the terminals that can come next. `end` follows the start."""
    first, opens = defaultdict(int, bits), defaultdict(set)
    for rule in cfg.rules:
        for symbol in rule.symbols:
            opens[symbol].add(rule.name)
            if symbol not in nullable:
                break
    _spread(first, opens)
    follow, ends_with = defaultdict(int, {cfg.start: end}), defaultdict(set)
    for rule in cfg.rules:
        following, is_last = 0, True
        for symbol in reversed(rule.symbols):
            follow[symbol] |= following
            if is_last:
                ends_with[rule.name].add(symbol)
            following = first[symbol] | (following if symbol in nullable else 0)
            is_last &= symbol in nullable
    _spread(follow, ends_with)
    return follow


def _spread(sets: dict[str, int], edges: dict[str, set[str]]) -> None:
    changed = list(sets)
    for source in changed:
        for target in edges[source]:
            if sets[source] & ~sets[target]:
                sets[target] |= sets[source]
                changed.append(target)
