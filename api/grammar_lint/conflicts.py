"""The shift/reduce conflicts of an LALR(1) table, one finding for each rule that loses."""

from __future__ import annotations

import re
from collections import defaultdict

from ..automata.earley.lexing.terminals import label
from ..grammar import Limits
from ..grammar.cfg import Cfg, Rule
from .findings import GrammarFinding

_TERMINALS_NAMED = 4
_HELPER = re.compile(r"__(\w+?)_(?:plus|star)_\d+")


def lalr_conflicts(cfg: Cfg, limits: Limits) -> list[GrammarFinding]:
    if cfg.contextual is None:
        return []
    from ..grammar.lark.contextual import Conflict, conflicts  # imports lark

    labels = {each.name: label(each) for each in cfg.terminals}

    def spelt(rule: Rule, dot: int | None = None) -> str:
        symbols = [labels.get(each, each) for each in rule.symbols]
        if dot is not None:
            symbols.insert(dot, "•")
        return _HELPER.sub(r"(a repeat in \1)", " ".join([f"{rule.name}:", *symbols]))

    places = {rule: number for number, rule in enumerate(cfg.rules)}
    found = sorted(conflicts(cfg, limits), key=lambda c: (places[c[1]], places[c[2]], c.dot))
    by_rule: defaultdict[str, list[Conflict]] = defaultdict(list)
    for conflict in found:
        by_rule[conflict.ended.name].append(conflict)
    findings = []
    for first, *others in by_rule.values():
        more = sorted({labels[each.terminal] for each in others} - {labels[first.terminal]})
        message = (
            f"LALR(1) conflict: before {labels[first.terminal]}, `{spelt(first.ended)}` could end,"
            f" but Lark goes on with `{spelt(first.continued, first.dot)}`,"
            " and rejects a text that needs the other reading"
        )
        if more:
            message += f" (also before {', '.join(more[:_TERMINALS_NAMED])}"
            message += ", …)" if more[_TERMINALS_NAMED:] else ")"
        findings.append(GrammarFinding(first.ended.place, message))
    return findings
