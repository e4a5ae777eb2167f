"""Moves a state over one character. A state is the set of lexemes in progress.

A lexeme that could end stays a thread until the next character shows whether it did. Steps and
scans are remembered, so the heap is also a lazily built DFA.
"""

from __future__ import annotations

from ...dfa.decoding import BITS, decode, piece
from ...dfa.layout import RAW
from ...jit import Words, inner
from . import layout as at
from .earley import is_predicted, scan_set, set_of
from .heap import intern, key_end, put_row, record_of, sort_rows
from .lalr import scan_stack

PENDING_BITS = 2**32 - 1
"""A place is `state << 32 | pending`, where `pending` is a character in progress."""

SHORT_KEY = 4
"""Scratch words that `record_of` keeps for itself."""


@inner
def span_of(program: Words, code: int) -> int:
    low, high = 0, program[at.SPAN_COUNT]
    while high - low > 1:
        middle = (low + high) >> 1
        if program[program[at.SPAN_STARTS] + middle] <= code:
            low = middle
        else:
            high = middle
    return low


@inner
def class_of(program: Words, code: int) -> int:
    if code < 0x80:
        return int(program[at.ASCII_CLASSES + code])
    return int(program[program[at.SPAN_CLASSES] + span_of(program, code)])


@inner
def pending_classes(program: Words, pending: int) -> tuple[int, int]:
    """The run of the program that holds the classes which a character can still turn out as."""
    low, high = piece(pending, RAW, 0)
    if low > high:
        return 0, 0
    classes = program[at.SPAN_CLASSES]
    return classes + span_of(program, low), classes + span_of(program, high) + 1


@inner
def column_after(program: Words, column: int, char: int) -> int:
    """As Lark counts it: every space and tab since the last line break."""
    if char == program[at.ASCII_CLASSES + 0x0A]:
        return 0
    if char == program[at.ASCII_CLASSES + 0x09]:
        return int(column + program[at.TAB_WIDTH])
    return column + 1 if char == program[at.ASCII_CLASSES + 0x20] else column


@inner
def scan(program: Words, heap: Words, parse: int, terminal: int, column: int, free: int) -> int:
    """The parse after a terminal, or 0. After END, only that difference counts."""
    if terminal == at.IGNORED:
        return parse
    is_earley = not program[at.ACCEPTING_STATE]
    if is_earley and terminal == at.END:
        return parse * is_predicted(heap, heap[parse + at.VALUE], at.END)
    column = column if terminal == program[at.NEWLINE] else 0
    memo = record_of(heap, at.SCAN, parse, terminal, column)
    if not heap[memo + at.VALUE]:
        if is_earley:
            heap[memo + at.VALUE] = 1 + scan_set(program, heap, parse, terminal, free)
        else:
            heap[memo + at.VALUE] = 1 + scan_stack(program, heap, parse, terminal, column)
    return int(heap[memo + at.VALUE] - 1)


@inner
def lexemes_of(program: Words, heap: Words, parse: int) -> Words:
    if program[at.ACCEPTING_STATE]:
        state = heap[heap[parse + at.PARSE_STACK] + at.STACK_STATE]
        own = program[
            state + (at.BRACKETED_LEXEMES if heap[parse + at.DEPTH] else at.OUTER_LEXEMES)
        ]
        return program[own + 1 : own + 1 + program[own]]
    own = heap[parse + at.VALUE] + ((program[at.SYMBOL_COUNT] + 31) >> 5)
    return heap[own + 1 : own + 1 + heap[own]]


@inner
def takes(program: Words, heap: Words, parse: int, terminal: int) -> bool:
    """Whether a terminal among the lexemes of a parse can really follow. LALR lists too many."""
    if terminal == at.IGNORED or not program[at.ACCEPTING_STATE]:
        return True
    state = heap[heap[parse + at.PARSE_STACK] + at.STACK_STATE]
    if program[state + at.ACTIONS + terminal] > 0 and program[program[at.BRACKETS] + terminal] >= 0:
        return True
    memo = record_of(heap, at.SCAN, parse, terminal, -(terminal == program[at.NEWLINE]))
    if not heap[memo + at.VALUE]:
        heap[memo + at.VALUE] = 1 + scan_stack(program, heap, parse, terminal, at.NO_COLUMN)
    return bool(heap[memo + at.VALUE] > 1)


@inner
def _ended(program: Words, heap: Words, state: int, char: int, free: int) -> int:
    """Write a row for each boundary and parse that `char` can follow. Returns their end."""
    end = free
    for thread in range(state + at.THREADS, key_end(heap, state), at.ROW):
        boundary = program[heap[thread + at.THREAD_STATE] + at.EXIT]
        if boundary and program[boundary + at.PERMITS + char]:
            parse, terminal = heap[thread + at.THREAD_PARSE], heap[thread + at.THREAD_TERMINAL]
            parse = scan(program, heap, parse, terminal, heap[state + at.COLUMN], end)
            if parse:
                end = put_row(heap, end, boundary, parse, 0)
    end = sort_rows(heap, free, end)
    if program[at.ACCEPTING_STATE]:
        return end
    # Sets at one boundary become one, or ambiguous splits would multiply.
    row = kept = free
    while row < end:
        boundary, parse, last = heap[row], heap[row + 1], row + at.ROW
        while last < end and heap[last] == boundary:
            last += at.ROW
        if last > row + at.ROW:
            items_end = end + 1
            for each in range(row + 1, last, at.ROW):
                for item in range(heap[each] + at.ITEMS, key_end(heap, heap[each]), at.ROW):
                    items_end = put_row(heap, items_end, heap[item], heap[item + 1], heap[item + 2])
            parse = set_of(program, heap, end, items_end)
        kept, row = put_row(heap, kept, boundary, parse, 0), last
    return kept


@inner
def step(program: Words, heap: Words, state: int, char: int, free: int) -> int:
    """The state after a character of this class, or 0."""
    memo = record_of(heap, at.STEP, state, char, 0)
    if heap[memo + at.VALUE]:
        return int(heap[memo + at.VALUE] - 1)
    key = _ended(program, heap, state, char, free)
    end = threads = key + at.THREADS - at.KEY
    for thread in range(state + at.THREADS, key_end(heap, state), at.ROW):
        target = program[heap[thread + at.THREAD_STATE] + at.TARGETS + char]
        if target:
            end = put_row(heap, end, target, heap[thread + 1], heap[thread + 2])
    for row in range(free, key, at.ROW):
        number, parse = program[heap[row] + at.BOUNDARY_NUMBER], heap[row + 1]
        lexemes = lexemes_of(program, heap, parse)
        for each in range(len(lexemes)):
            lexeme = lexemes[each]
            start, terminal = program[lexeme + at.LEXEME_STARTS + number], program[lexeme]
            target = program[start + at.TARGETS + char] if start else 0
            if target and takes(program, heap, parse, terminal):
                end = put_row(heap, end, target, terminal, parse)
    following = 0
    if end > threads:
        heap[key], heap[key + 1] = at.STATE, 0
        for thread in range(threads, end, at.ROW):
            if heap[thread + at.THREAD_TERMINAL] == program[at.NEWLINE]:
                heap[key + 1] = column_after(program, heap[state + at.COLUMN], char)
        following = intern(heap, key, sort_rows(heap, threads, end))
    heap[memo + at.VALUE] = 1 + following
    return following


@inner
def step_byte(program: Words, heap: Words, place: int, byte: int, free: int) -> int:
    """The place after a byte, or 0."""
    state, code = place >> 32, decode(place & PENDING_BITS, byte, RAW)
    if code < 0:
        return 0
    if code <= BITS:
        return step(program, heap, state, class_of(program, code), free) << 32
    first, end = pending_classes(program, code)
    for each in range(first, end):
        if step(program, heap, state, program[each], free):
            return state << 32 | code
    return 0


@inner
def may_end(program: Words, heap: Words, state: int, free: int) -> bool:
    if not heap[state + at.VALUE]:
        complete = False
        for thread in range(state + at.THREADS, key_end(heap, state), at.ROW):
            boundary = program[heap[thread + at.THREAD_STATE] + at.EXIT]
            if boundary and program[boundary + at.MAY_END]:
                parse, terminal = heap[thread + at.THREAD_PARSE], heap[thread + at.THREAD_TERMINAL]
                parse = scan(program, heap, parse, terminal, heap[state + at.COLUMN], free)
                if parse and scan(program, heap, parse, at.END, 0, free):
                    complete = True
        heap[state + at.VALUE] = 1 + complete
    return bool(heap[state + at.VALUE] > 1)
