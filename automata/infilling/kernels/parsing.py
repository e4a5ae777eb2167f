"""Earley's algorithm over a template, which intersects it with a grammar. Exact.

A gap is a position that a lexeme can stay in, so there are finitely many items, and a "no" is the
agenda running dry. The order of the agenda only decides which completion is found, and how soon:
the highest rank comes first, then the fewest characters written since the start of the text.
"""

from __future__ import annotations

from ...jit import Words, inner
from . import layout as at
from .chart import (
    assign,
    begin_step,
    best,
    drop_best,
    in_sketch,
    look,
    offer,
    prepend,
    record_of,
    separation,
)
from .lexing import lex


@inner
def _move(template: Words, chart: Words, item: int, target: int, node: int, result: int) -> None:
    cost = int(chart[item + at.COST])
    if result:
        cost += chart[result + at.COST] - chart[chart[result + at.OWNER] + at.COST]
    moved = record_of(chart, at.ITEM, target, chart[item + at.OWNER], node, 0)
    offer(chart, moved, template[chart[node + at.POSITION] + at.RANK], cost, item, result)


@inner
def _start_line(
    program: Words,
    template: Words,
    chart: Words,
    item: int,
    edge: int,
    result: int,
    position: int,
    column: int,
) -> None:
    """Move over a NEWLINE, or a DEDENT if there is no result, and note what the column is due."""
    width = chart[chart[item + at.OWNER] + at.WIDTH]
    boundary = chart[(result or chart[item + at.NODE]) + at.BOUNDARY]
    context = program[edge + at.EDGE_CONTEXT]
    is_open = column == width and width == chart[at.DEEP]
    for sign in range(-1, 2 if result else 1):
        if is_open or sign == (column > width) - (column < width):
            node = record_of(chart, context, boundary, 0, position, sign * (column + 1))
            _move(template, chart, item, program[edge + at.EDGE_TARGET], node, result)


@inner
def _deliver(
    program: Words, template: Words, chart: Words, item: int, edge: int, result: int
) -> None:
    node = int(chart[result + at.NODE])
    if chart[result + at.KIND] == at.LEXED:
        position, column = chart[result + at.POSITION], chart[result + at.COLUMN]
        if chart[chart[result + at.OWNER] + at.READING] == at.NEWLINE:
            _start_line(program, template, chart, item, edge, result, position, column)
            return
        context = program[edge + at.EDGE_CONTEXT] or chart[chart[item + at.NODE] + at.CONTEXT]
        node = record_of(chart, context, chart[result + at.BOUNDARY], 0, position, 0)
    _move(template, chart, item, program[edge + at.EDGE_TARGET], node, result)


@inner
def _wait(
    program: Words, template: Words, chart: Words, item: int, edge: int, call: int, start: int
) -> None:
    """Let an item move over each result of a CALL or a LEXING, now and later."""
    if not chart[call + at.WAITERS]:
        cost = chart[call + at.COST] = chart[item + at.COST]
        kind = at.ITEM if chart[call + at.KIND] == at.CALL else at.RUN
        first = record_of(chart, kind, start, call, chart[call + at.NODE], 0)
        rank = template[chart[chart[item + at.NODE] + at.POSITION] + at.RANK]
        offer(chart, first, rank, cost, 0, 0)
    prepend(chart, call + at.WAITERS, item, edge)
    cell = chart[call + at.RESULTS]
    while cell:
        _deliver(program, template, chart, item, edge, chart[cell + at.HELD])
        cell = chart[cell + at.NEXT]


@inner
def _is_forbidden(program: Words, chart: Words, node: int, terminal: int) -> bool:
    link = chart[node + at.FORBIDDEN]
    while link:
        terminals = chart[link + at.STATE]
        for each in range(terminals + 1, terminals + 1 + program[terminals]):
            if program[each] == terminal:
                return True
        link = chart[link + at.OWNER]
    return False


@inner
def _complete(program: Words, template: Words, chart: Words, item: int) -> None:
    call, node = chart[item + at.OWNER], chart[item + at.NODE]
    context, position = chart[node + at.CONTEXT], chart[node + at.POSITION]
    boundary, pending = chart[node + at.BOUNDARY], chart[node + at.PENDING]
    forbids = program[chart[item + at.STATE] + at.FORBIDS]
    forbidden = link = int(chart[node + at.FORBIDDEN])
    while link and chart[link + at.STATE] != forbids:
        link = int(chart[link + at.OWNER])
    if forbids and not link:
        forbidden = record_of(chart, at.FORBIDDING, forbids, forbidden, 0, 0)
    via = at.NO_CHAR
    is_skip = program[chart[call + at.STATE] + at.SYMBOL_KIND] == at.SKIP
    if is_skip and template[position + at.CODE] == at.GAP and not pending:
        first = chart[call + at.NODE]
        is_served = position == chart[first + at.POSITION] and separation(program, chart, first) > 0
        if is_served and node != first:
            return
        own = separation(program, chart, node)
        if own and program[own + at.FREEST] != boundary:
            boundary, via = program[own + at.FREEST], at.SPACE_IF_NEEDED
    node = record_of(chart, context, boundary, forbidden, position, pending)
    result = record_of(chart, at.PARSED, 0, call, node, 0)
    offer(chart, result, template[position + at.RANK], chart[item + at.COST], item, via)


@inner
def _scan_layout(program: Words, template: Words, chart: Words, item: int, edge: int) -> None:
    """Move over INDENT, DEDENT or END, which have no text. The end closes every block."""
    node, kind = chart[item + at.NODE], program[program[edge + at.EDGE_SYMBOL] + at.SYMBOL_KIND]
    position, pending = int(chart[node + at.POSITION]), chart[node + at.PENDING]
    boundary = chart[node + at.BOUNDARY]
    if not pending:
        position += at.STRIDE * (template[position + at.CODE] == at.GAP)
        if look(template, chart, position) != at.END_OF_TEXT or not program[boundary + at.MAY_END]:
            return
    if kind == at.DEDENT and pending <= 0:
        _start_line(program, template, chart, item, edge, 0, position, max(-pending - 1, 0))
    elif (kind == at.INDENT and pending > 0) or (kind == at.END and not pending):
        node = record_of(chart, program[edge + at.EDGE_CONTEXT], boundary, 0, position, 0)
        _move(template, chart, item, program[edge + at.EDGE_TARGET], node, 0)


@inner
def _expand(program: Words, template: Words, chart: Words, item: int) -> None:
    state, call, node = chart[item + at.STATE], chart[item + at.OWNER], chart[item + at.NODE]
    position, pending = chart[node + at.POSITION], chart[node + at.PENDING]
    code = look(template, chart, position)
    is_open = code < 0 or pending != 0
    edges = program[state + at.EDGES]
    chart[at.STEPS_LEFT] -= program[edges] >> 4
    for edge in range(edges + 1, edges + 1 + program[edges], at.EDGE_SIZE):
        symbol = program[edge + at.EDGE_SYMBOL]
        if not (is_open or in_sketch(program, symbol + at.FIRSTS, code)):
            continue
        kind = program[symbol + at.SYMBOL_KIND]
        if kind <= at.SKIP:
            width = chart[call + at.WIDTH] * program[symbol + at.SEES_WIDTH]
            width = pending - 1 if kind == at.BLOCK else width
            if width >= 0:
                callee = record_of(chart, at.CALL, symbol, 0, node, width)
                start = program[symbol + at.SYMBOL_START]
                _wait(program, template, chart, item, edge, callee, start)
        elif _is_forbidden(program, chart, node, program[symbol + at.TERMINAL_NUMBER]):
            continue
        elif kind >= at.INDENT:
            _scan_layout(program, template, chart, item, edge)
        elif not pending:
            terminal = program[symbol + at.TERMINAL_NUMBER]
            lexemes = program[chart[node + at.CONTEXT] + at.LEXEMES + terminal]
            number = program[chart[node + at.BOUNDARY] + at.BOUNDARY_NUMBER]
            for each in range(lexemes + 1, lexemes + 1 + program[lexemes]):
                start = program[program[each] + number]
                if start:
                    lexing = record_of(chart, at.LEXING, start, kind, position, 0)
                    _wait(program, template, chart, item, edge, lexing, start)
    follows = chart[call + at.STATE] + at.FOLLOWS
    if program[state + at.IS_FINAL] and (is_open or in_sketch(program, follows, code)):
        _complete(program, template, chart, item)


@inner
def _publish(program: Words, template: Words, chart: Words, result: int) -> None:
    call = chart[result + at.OWNER]
    if call == chart[at.ROOT_CALL]:
        assign(chart, at.ANSWER, result)
    prepend(chart, call + at.RESULTS, result, 0)
    cell = chart[call + at.WAITERS]
    while cell:
        item, edge = chart[cell + at.HELD], chart[cell + at.HELD_EDGE]
        _deliver(program, template, chart, item, edge, result)
        cell = chart[cell + at.NEXT]


def search(program: Words, template: Words, chart: Words) -> int:
    """Go on until the answer is known, the steps run out, or a DFA state needs its row."""
    if not chart[at.ROOT_CALL]:
        begin_step(chart)
        root = program[at.ROOT]
        node = record_of(chart, program[at.FIRST_CONTEXT], program[at.FIRST_BOUNDARY], 0, 0, 0)
        assign(chart, at.ROOT_CALL, record_of(chart, at.CALL, root, 0, node, 0))
        start = program[root + at.SYMBOL_START]
        offer(chart, record_of(chart, at.ITEM, start, chart[at.ROOT_CALL], node, 0), 0, 0, 0, 0)
    while not chart[at.ANSWER]:
        record = best(chart)
        if not record or chart[at.STEPS_LEFT] < 0:
            return at.PAUSED if record else at.EXHAUSTED
        kind = chart[record + at.KIND]
        if kind == at.RUN and not program[chart[record + at.STATE] + at.ROW]:
            return int(chart[record + at.STATE])
        begin_step(chart)
        drop_best(chart)
        if not chart[record + at.IS_DONE]:
            assign(chart, record + at.IS_DONE, 1)
            if kind == at.ITEM:
                _expand(program, template, chart, record)
            elif kind == at.RUN:
                lex(program, template, chart, record)
            else:
                _publish(program, template, chart, record)
    return at.FOUND
