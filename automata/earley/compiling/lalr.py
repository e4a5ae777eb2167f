"""Compiles Lark's LALR(1) table, with the lexemes of each state, for the kernels."""

from __future__ import annotations

from functools import cache

from ....grammar import GrammarError, Limits
from ....grammar.cfg import END, Cfg, Contextual, Indentation
from ..kernels import layout as at
from ..lexing.terminals import LexemeRegistry, label
from .lalr_exact import exact_table
from .lalr_rough import rough_table
from .lalr_table import LalrTable, Spot, contexts_of, layout_terminals
from .productions import Productions
from .program import CfgProgram, ProgramWriter


def lalr_program(cfg: Cfg, parser: Contextual, limits: Limits) -> CfgProgram:
    lexemes = LexemeRegistry(cfg, limits)
    contexts = contexts_of(cfg, parser, lexemes)
    lexer = lexemes.build()
    table = exact_table(cfg, parser, contexts, lexer) or rough_table(cfg, parser, contexts, lexer)
    if not table.allows_text:
        place = next(rule.place for rule in cfg.rules if rule.name == cfg.start)
        raise GrammarError("the grammar allows no text under the contextual lexer", place)

    names = dict.fromkeys([*lexemes.terminals, *(rule.name for rule in cfg.rules)])
    numbers = {END: at.END} | {name: n for n, name in enumerate(names, at.FIRST_SYMBOL)}
    writer = ProgramWriter(lexer, limits)
    costs = {at.END: 0} | {numbers[name]: 1 for name in layout_terminals(parser)}
    record = cache(writer.lexeme)
    lists: dict[Spot, int] = {}
    for spot, options in table.reads.items():
        records = []
        for lexeme, name, goal in options:
            terminal = at.IGNORED if name is None else numbers[name]
            records += record(lexeme, terminal, goal)
            if name is not None and not costs.get(terminal):
                costs[terminal] = lexer.length(lexeme)
        lists[spot] = writer.add_list(records)
    rules = [(numbers[rule.name], [numbers[each] for each in rule.symbols]) for rule in cfg.rules]
    productions = Productions([*rules, (at.ROOT, [numbers[cfg.start], at.END])], costs)
    addresses = _write_table(writer, cfg, table, numbers, lists)
    if parser.indentation:
        _write_layout(writer, parser.indentation, numbers)
    kernels = {
        address: [(productions.first_dots[rule] + read, read) for rule, read in state.kernel]
        for address, state in zip(addresses, table.states, strict=True)
    }
    kernels[addresses[0]].append((productions.first_dots[-1], 0))
    kernels[writer.words[at.ACCEPTING_STATE]].append((productions.first_dots[-1] + 1, 1))
    labels = {numbers[name]: label(each) for name, each in lexemes.terminals.items()}
    words = writer.finished()
    return CfgProgram(
        words, lexer.alphabet, writer.dfa, productions, labels, writer.first_state, 0, kernels
    )


def _write_table(
    writer: ProgramWriter,
    cfg: Cfg,
    table: LalrTable,
    numbers: dict[str, int],
    lists: dict[Spot, int],
) -> list[int]:
    words, width = writer.words, max(numbers.values()) + 1
    reductions = [writer.add([len(rule.symbols), numbers[rule.name]]) for rule in cfg.rules]
    addresses = [
        writer.add([lists.get((number, False), 0), lists.get((number, True), 0)] + [0] * width)
        for number in range(len(table.states))
    ]
    for address, state in zip(addresses, table.states, strict=True):
        for name, target in state.shifts.items():
            words[address + at.ACTIONS + numbers[name]] = addresses[target]
        for name, rule in state.reductions.items():
            words[address + at.ACTIONS + numbers[name]] = -reductions[rule]
    words[at.ACCEPTING_STATE] = addresses[table.states[0].shifts[cfg.start]]
    words[at.STATE_COUNT] = len(addresses)
    words[at.BRACKETS] = writer.add([0] * width)
    return addresses


def _write_layout(writer: ProgramWriter, layout: Indentation, numbers: dict[str, int]) -> None:
    words = writer.words
    words[at.NEWLINE], words[at.TAB_WIDTH] = numbers[layout.newline], layout.tab_width
    words[at.INDENT], words[at.DEDENT] = numbers[layout.indent], numbers[layout.dedent]
    for name in numbers.keys() & {*layout.opening, *layout.closing}:
        words[words[at.BRACKETS] + numbers[name]] = 1 if name in layout.opening else -1
