"""Reads the completion off a chart, from its last character to its first."""

from __future__ import annotations

from ...jit import Words, inner
from ...overflows import ChartFullError
from . import layout as at
from .chart import in_sketch, separation


@inner
def _put(text: Words, start: int, code: int) -> int:
    if start > 0:
        text[start - 1] = code
    return start - 1


@inner
def _needs_space(program: Words, chart: Words, node: int, text: Words, start: int) -> bool:
    if start == len(text):
        return not program[chart[node + at.BOUNDARY] + at.MAY_END]
    return in_sketch(program, separation(program, chart, node) + at.NEEDS_SPACE, text[start])


def spell(program: Words, template: Words, chart: Words, text: Words) -> int:
    """Write it at the end of `text`. Returns where it starts, or less than 0 if it does not fit."""
    start, record = len(text), int(chart[at.ANSWER])
    if chart[record + at.COST] == at.MOST_COST:
        return -1
    stack = int(chart[at.TOP])  # of the items that wait for a result to be spelled
    while record and start >= 0 and chart[at.STEPS_LEFT] >= 0:
        chart[at.STEPS_LEFT] -= 1
        back, via = int(chart[record + at.BACK]), int(chart[record + at.VIA])
        if not back:
            if stack > chart[at.TOP]:
                stack -= 1
                back = int(chart[stack])
        elif chart[record + at.KIND] == at.ITEM:
            has_moved = chart[record + at.NODE] != chart[back + at.NODE]
            if via and (has_moved or chart[record + at.COST] != chart[back + at.COST]):
                if stack >= chart[at.TRAIL]:
                    raise ChartFullError
                chart[stack] = back
                stack, back = stack + 1, via
        elif via == at.COPIED:
            first = chart[back + at.POSITION]
            for position in range(chart[record + at.POSITION] - at.STRIDE, first - 1, -at.STRIDE):
                if template[position + at.CODE] >= 0:
                    start = _put(text, start, template[position + at.CODE])
        elif via == at.SPACE_IF_NEEDED:
            if _needs_space(program, chart, chart[back + at.NODE], text, start):
                start = _put(text, start, 0x20)
        elif via != at.NO_CHAR:
            start = _put(text, start, via)
        record = back
    return start
