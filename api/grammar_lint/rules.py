"""Rules that no valid text uses. Helper rules, whose names start with `__`, are not reported."""

from __future__ import annotations

from ..grammar.cfg import Cfg, Rule
from .findings import Finding


def unreachable_definitions(cfg: Cfg) -> list[Finding]:
    findings = {}
    for each in cfg.unused:
        kind = "rule" if isinstance(each, Rule) else "terminal"
        if not each.name.startswith("__"):
            message = f"the {kind} `{each.name}` is unreachable from `{cfg.start}`"
            findings[each.name] = Finding(each.place, message)
    return list(findings.values())


def unproductive_rules(cfg: Cfg) -> list[Finding]:
    productive = _productive(cfg)
    findings = {}
    for rule in cfg.rules:
        if rule.name not in productive and not rule.name.startswith("__"):
            message = f"the rule `{rule.name}` is unproductive: no finite text matches it"
            findings[rule.name] = Finding(rule.place, message)
    return list(findings.values())


def _productive(cfg: Cfg) -> set[str]:
    """A least fixpoint, in linear time. A terminal that is only declared has no text."""
    agenda = [each.name for each in cfg.terminals if each.tree is not None]
    if cfg.contextual and (layout := cfg.contextual.indentation):
        agenda += [layout.indent, layout.dedent]
    agenda += [rule.name for rule in cfg.rules if not rule.symbols]
    missing = [len(rule.symbols) for rule in cfg.rules]
    users: dict[str, list[int]] = {}
    for number, rule in enumerate(cfg.rules):
        for symbol in rule.symbols:
            users.setdefault(symbol, []).append(number)
    productive: set[str] = set()
    while agenda:
        symbol = agenda.pop()
        productive.add(symbol)
        for number in users.pop(symbol, ()):
            missing[number] -= 1
            if not missing[number]:
                agenda.append(cfg.rules[number].name)
    return productive
