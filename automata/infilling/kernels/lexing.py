"""Runs a lexeme's DFA through a template: straight through fragments, and every way in a gap."""

from __future__ import annotations

from ...dfa import layout as dfa_at
from ...dfa.stepping import target_of
from ...jit import Words, inner
from . import layout as at
from .chart import in_sketch, look, offer, record_of

_COMMENT_COST = 20  # for a character: a completion should not hide fragments in comments


@inner
def _column_after(program: Words, chart: Words, owner: int, column: int, code: int) -> int:
    """As Lark counts it: every space and tab since the last line break."""
    if chart[owner + at.READING] != at.NEWLINE or code == 0x0A:
        return 0
    width = int(program[at.TAB_WIDTH]) if code == 0x09 else int(code == 0x20)
    return min(column + width, int(chart[at.DEEP]))


@inner
def _price(program: Words, reading: int, code: int) -> int:
    if code == at.NO_CHAR:
        return 0
    if reading == at.TERMINAL or code == 0x20 or code == 0x0A:
        return 1
    return int(program[at.TAB_WIDTH]) + 2 if code == 0x09 else _COMMENT_COST


@inner
def _rank(program: Words, template: Words, chart: Words, owner: int, position: int) -> int:
    """A grammar's lexeme gains rank only by ending, or every string and comment would lead."""
    start = position if program[at.IS_REGULAR] else chart[owner + at.POSITION]
    return int(template[start + at.RANK])


@inner
def _write(
    program: Words, template: Words, chart: Words, run: int, code: int, target: int, position: int
) -> None:
    owner = chart[run + at.OWNER]
    column = _column_after(program, chart, owner, chart[run + at.COLUMN], code)
    following = record_of(chart, at.RUN, target, owner, position, column)
    cost = chart[run + at.COST] + _price(program, chart[owner + at.READING], code)
    offer(chart, following, _rank(program, template, chart, owner, position), cost, run, code)


@inner
def _next_with_bits(code: int, fixed: int, bits: int) -> int:
    """The least number from `code` on whose fixed bits are these."""
    differing = (code & fixed) ^ bits
    if not differing:
        return code
    below = 0  # the highest bit that differs, and all under it
    while below < differing:
        below = 2 * below + 1
    if bits & below < code & fixed & below:
        code = (code | fixed | below) + 1
    return code & ~(fixed | below) | bits


@inner
def _cross_fork(program: Words, template: Words, chart: Words, run: int, fork: int) -> None:
    row = program[chart[run + at.STATE] + at.ROW]
    partition = program[row + dfa_at.ROW_PARTITION]
    starts = partition + dfa_at.SPAN_STARTS
    for way in range(fork + 1, fork + 1 + template[fork], at.WAY_SIZE):
        code = -1
        for span in range(starts, starts + program[partition + dfa_at.SPAN_COUNT]):
            if program[span] > code:
                least = max(program[span], template[way + at.LOW])
                code = _next_with_bits(least, template[way + at.FIXED], template[way + at.BITS])
                if code > template[way + at.HIGH]:
                    break
                target = target_of(program, row, code)
                if target:
                    _write(program, template, chart, run, code, target, template[way + at.LANDING])


@inner
def _end_here(
    program: Words, template: Words, chart: Words, run: int, state: int, position: int, column: int
) -> None:
    boundary, code = program[state + at.EXIT], template[position + at.CODE]
    if boundary and (code < 0 or in_sketch(program, boundary + at.PERMITS, code)):
        owner = chart[run + at.OWNER]
        result = record_of(chart, at.LEXED, boundary, owner, position, column)
        rank = _rank(program, template, chart, owner, position)
        offer(chart, result, rank, chart[run + at.COST], run, at.COPIED)


@inner
def lex(program: Words, template: Words, chart: Words, run: int) -> None:
    """Offer all that follows from a RUN, up to the next mark or the next state without a row."""
    state, owner = int(chart[run + at.STATE]), chart[run + at.OWNER]
    position, column = int(chart[run + at.POSITION]), int(chart[run + at.COLUMN])
    code = look(template, chart, position)
    _end_here(program, template, chart, run, state, position, column)
    if code < at.GAP:
        if code != at.END_OF_TEXT:
            _cross_fork(program, template, chart, run, -code)
        return
    may_hide = position == chart[owner + at.POSITION] and chart[run + at.BACK] != 0
    if code == at.GAP:
        moves = program[state + at.MOVES]
        for move in range(moves + 1, moves + 1 + program[moves], 2):
            _write(program, template, chart, run, program[move], program[move + 1], position)
        position += at.STRIDE
        code = look(template, chart, position)
    length = 0
    while code >= 0:
        state = target_of(program, program[state + at.ROW], code)
        if not state:
            chart[at.STEPS_LEFT] -= length >> 2
            return
        column = _column_after(program, chart, owner, column, code)
        position, length = position + at.STRIDE, length + 1
        code = look(template, chart, position)
        if code < 0 or not program[state + at.ROW]:
            break
        _end_here(program, template, chart, run, state, position, column)
    chart[at.STEPS_LEFT] -= length >> 2
    cost = chart[run + at.COST] + may_hide * min(length, program[at.MOST_HIDING_COST])
    following = record_of(chart, at.RUN, state, owner, position, column)
    offer(chart, following, _rank(program, template, chart, owner, position), cost, run, at.COPIED)
