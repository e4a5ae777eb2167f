"""The memory of a search: interned records, an agenda, and a trail that can undo both.

Every change is logged, so the search can go back to the moment before it first looked at some
position, and go on from there with another template.
"""

from __future__ import annotations

from ...jit import Words, inner
from ...overflows import ChartFullError
from . import layout as at


@inner
def allocate(chart: Words, size: int) -> int:
    address = chart[at.TOP]
    if address + size > chart[at.TRAIL]:
        raise ChartFullError
    chart[at.TOP] = address + size
    return int(address)


@inner
def assign(chart: Words, address: int, word: int) -> None:
    if address < chart[at.STEP_TOP]:
        entry = chart[at.TRAIL] - 2
        if entry < chart[at.TOP]:
            raise ChartFullError
        chart[entry], chart[entry + 1], chart[at.TRAIL] = address, chart[address], entry
    chart[address] = word


@inner
def begin_step(chart: Words) -> None:
    chart[at.STEP_TOP] = chart[at.TOP]
    assign(chart, at.TOP, chart[at.TOP])


def rewind(chart: Words, position: int) -> None:
    """Undo the step that first looked at `position` or beyond, and all later steps."""
    entry, address = chart[at.TRAIL], at.TOP
    while entry < len(chart) and (address != at.TOP or chart[at.FURTHEST] >= position):
        address = int(chart[entry])
        chart[address] = chart[entry + 1]
        entry += 2
    chart[at.TRAIL] = entry


@inner
def look(template: Words, chart: Words, position: int) -> int:
    if position > chart[at.FURTHEST]:
        assign(chart, at.FURTHEST, position)
    return int(template[position + at.CODE])


@inner
def in_sketch(program: Words, sketch: int, code: int) -> bool:
    bit = min(code, 127)
    return bool(program[sketch + (bit >> 5)] >> (bit & 31) & 1)


@inner
def separation(program: Words, chart: Words, node: int) -> int:
    table = program[chart[node + at.CONTEXT] + at.SEPARATIONS]
    return int(program[table + program[chart[node + at.BOUNDARY] + at.BOUNDARY_NUMBER]])


@inner
def record_of(chart: Words, kind: int, first: int, second: int, third: int, fourth: int) -> int:
    code = (kind + (first << 16) + (second << 40)) * 0x2545F4914F6CDD1D
    code = ((code ^ code >> 29) + third + (fourth << 32)) * 0x2545F4914F6CDD1D
    bucket = at.BUCKETS + (code >> 32 & chart[at.BUCKET_MASK])
    record = int(chart[bucket])
    while record:
        key = record + at.KEY
        is_alike = chart[record + at.KIND] == kind and chart[key] == first
        if is_alike and (chart[key + 1], chart[key + 2], chart[key + 3]) == (second, third, fourth):
            return record
        record = int(chart[record + at.SAME_BUCKET])
    record = allocate(chart, at.RECORD_SIZE)
    key = record + at.KEY
    chart[record + at.SAME_BUCKET], chart[record + at.KIND] = chart[bucket], kind
    chart[key], chart[key + 1], chart[key + 2], chart[key + 3] = first, second, third, fourth
    chart[record + at.COST] = at.MOST_COST + 1
    chart[record + at.BACK] = chart[record + at.VIA] = chart[record + at.IS_DONE] = 0
    assign(chart, bucket, record)
    return record


@inner
def prepend(chart: Words, head: int, held: int, edge: int) -> None:
    cell = allocate(chart, at.CELL_SIZE)
    chart[cell + at.NEXT] = chart[head]
    chart[cell + at.HELD], chart[cell + at.HELD_EDGE] = held, edge
    assign(chart, head, cell)


@inner
def offer(chart: Words, record: int, rank: int, cost: int, back: int, via: int) -> None:
    """Put a record on the agenda, unless it is there at no greater cost, or has been."""
    chart[at.STEPS_LEFT] -= 1
    cost = min(cost, at.MOST_COST)
    if chart[record + at.IS_DONE] or cost >= chart[record + at.COST]:
        return
    assign(chart, record + at.COST, cost)
    assign(chart, record + at.BACK, back)
    assign(chart, record + at.VIA, via)
    link, level, lead = at.AGENDA, int(chart[at.AGENDA]), -1
    while level:
        lead = chart[level + at.LEVEL_RANK] - rank or cost - chart[level + at.LEVEL_COST]
        if lead <= 0:
            break
        link, level = level + at.NEXT, int(chart[level + at.NEXT])
    if lead:
        level = allocate(chart, at.LEVEL_SIZE)
        chart[level + at.NEXT], chart[level + at.LEVEL_CELLS] = chart[link], 0
        chart[level + at.LEVEL_RANK], chart[level + at.LEVEL_COST] = rank, cost
        assign(chart, link, level)
    prepend(chart, level + at.LEVEL_CELLS, record, 0)


@inner
def best(chart: Words) -> int:
    """The newest of the cheapest records of the highest rank, or 0."""
    level = chart[at.AGENDA]
    return int(chart[chart[level + at.LEVEL_CELLS] + at.HELD]) if level else 0


@inner
def drop_best(chart: Words) -> None:
    level = chart[at.AGENDA]
    following = chart[chart[level + at.LEVEL_CELLS] + at.NEXT]
    if following:
        assign(chart, level + at.LEVEL_CELLS, following)
    else:
        assign(chart, at.AGENDA, chart[level + at.NEXT])
