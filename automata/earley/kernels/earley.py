"""Earley's recogniser over interned sets. `free` is where unused scratch space begins.

A set keeps only the items that began before it; the rest follow from its prediction. Equal sets
share an address, so a parse does not know its position and its scans can be remembered. Nullable
symbols are skipped as Aycock and Horspool do. An item at the tail of another returns straight to
that one's origin, as in Leo's method, so right recursion costs no more than left.

An item's origin holds only the items that wait for its symbol. So where a part may have begun at
many places, and the same would follow it at each, one item stands for them all.
"""

from __future__ import annotations

from ...jit import Words, inner
from . import layout as at
from .heap import allocate, intern, key_end, need, put_row, record_of, sort_rows

# An agenda entry is an item, or a symbol that has been read if its dot is 0, then a link to the
# last entry with the same origin. The origin's mark holds the latest.
_LINK = at.ROW
_ENTRY_SIZE = at.ROW + 1


class TooAmbiguousError(Exception):
    """One scan ran out of steps. The heap is still in order."""


@inner
def _field(program: Words, symbol: int, field: int) -> int:
    return int(program[program[at.SYMBOLS] + symbol * at.SYMBOL_SIZE + field])


@inner
def is_predicted(heap: Words, bits: int, symbol: int) -> bool:
    return bool(heap[bits + (symbol >> 5)] >> (symbol & 31) & 1)


@inner
def _predict(program: Words, heap: Words, record: int, free: int) -> None:
    bits = allocate(heap, (program[at.SYMBOL_COUNT] + 31) >> 5)
    end = free
    for place in range(record + at.KEY + 1, key_end(heap, record)):
        end = put_row(heap, end, heap[place], 0, 0)
    row = free
    while row < end:  # a row for each symbol, in which a 1 marks the first visit
        symbol = heap[row]
        if not is_predicted(heap, bits, symbol):
            heap[bits + (symbol >> 5)] |= 1 << (symbol & 31)
            heap[row + 1] = 1
            firsts = _field(program, symbol, at.BEGINS_WITH)
            for place in range(firsts + 1, firsts + 1 + program[firsts]):
                end = put_row(heap, end, program[place], 0, 0)
        row += at.ROW
    symbols_end = end
    for row in range(free, symbols_end, at.ROW):
        own = _field(program, heap[row], at.LEXEMES) * heap[row + 1]
        for place in range(own + 1, own + 1 + program[own]):
            end = put_row(heap, end, program[place], 0, 0)
    count = (sort_rows(heap, symbols_end, end) - symbols_end) // at.ROW
    lexemes = allocate(heap, 1 + count)
    heap[lexemes] = count
    for number in range(count):
        heap[lexemes + 1 + number] = heap[symbols_end + number * at.ROW]
    heap[record + at.VALUE] = bits


@inner
def _prediction(program: Words, heap: Words, key: int, count: int) -> int:
    """That of the `count` symbols from `key + 1` on."""
    heap[key] = at.PREDICTION
    record = intern(heap, key, key + 1 + count)
    if not heap[record + at.VALUE]:
        _predict(program, heap, record, key)
    return int(heap[record + at.VALUE])


@inner
def add_prediction(program: Words, heap: Words, parse: int, free: int) -> None:
    """Every set gets one as soon as it is made."""
    if heap[parse + at.VALUE]:
        return
    end = free + 1
    for item in range(parse + at.ITEMS, key_end(heap, parse), at.ROW):
        end = put_row(heap, end, program[heap[item + at.ITEM_DOT] + at.NEXT], 0, 0)
    count = (sort_rows(heap, free + 1, end) - free - 1) // at.ROW
    for number in range(count):
        heap[free + 1 + number] = heap[free + 1 + number * at.ROW]
    heap[parse + at.VALUE] = _prediction(program, heap, free, count)


@inner
def _return_address(program: Words, heap: Words, symbol: int, origin: int) -> tuple[int, int]:
    """The symbol and origin that reading `symbol` from `origin` comes down to."""
    while True:
        waiting = last_item = last_dot = 0
        for item in range(origin + at.ITEMS, key_end(heap, origin), at.ROW):
            if program[heap[item + at.ITEM_DOT] + at.NEXT] == symbol:
                waiting, last_item, last_dot = waiting + 1, item, heap[item + at.ITEM_DOT]
        dots = _field(program, symbol, at.OPENS)
        for place in range(dots + 1, dots + 1 + program[dots]):
            if waiting > 1:
                break
            if is_predicted(heap, heap[origin + at.VALUE], program[program[place] + at.OWNER]):
                waiting, last_dot = waiting + 1, program[place]
        if waiting != 1 or program[last_dot + at.DOT_SIZE + at.NEXT]:
            return symbol, origin
        if last_item:
            return heap[last_item + at.ITEM_SYMBOL], heap[last_item + at.ITEM_ORIGIN]
        symbol = program[last_dot + at.OWNER]


@inner
def _schedule(program: Words, heap: Words, end: int, dot: int, symbol: int, origin: int) -> int:
    """Add an item to the agenda, and those that skip its nullable symbols."""
    while True:
        following = program[dot + at.NEXT] if dot else 0
        dot = dot if following else 0
        entry = heap[origin + at.MARK]
        while entry:
            if heap[entry + at.ITEM_DOT] == dot and heap[entry + at.ITEM_SYMBOL] == symbol:
                return end
            entry = heap[entry + _LINK]
        need(heap, end + _ENTRY_SIZE)
        put_row(heap, end, dot, symbol, origin)
        heap[end + _LINK], heap[origin + at.MARK] = heap[origin + at.MARK], end
        end += _ENTRY_SIZE
        if not following or not _field(program, following, at.NULLABLE):
            return end
        dot += at.DOT_SIZE


@inner
def _complete(program: Words, heap: Words, end: int, symbol: int, origin: int) -> int:
    for item in range(origin + at.ITEMS, key_end(heap, origin), at.ROW):
        dot = heap[item + at.ITEM_DOT]
        if program[dot + at.NEXT] == symbol:
            owner, start = heap[item + at.ITEM_SYMBOL], heap[item + at.ITEM_ORIGIN]
            end = _schedule(program, heap, end, dot + at.DOT_SIZE, owner, start)
    dots = _field(program, symbol, at.OPENS)
    for place in range(dots + 1, dots + 1 + program[dots]):
        dot = program[place] + at.DOT_SIZE
        owner, start = program[dot + at.OWNER], origin
        if is_predicted(heap, heap[origin + at.VALUE], owner):
            if program[dot + at.NEXT]:
                owner, start = _return_address(program, heap, owner, origin)
            end = _schedule(program, heap, end, dot, owner, start)
    return end


@inner
def set_of(program: Words, heap: Words, key: int, end: int) -> int:
    """The set of the items from `key + 1` up to `end`."""
    heap[key] = at.SET
    parse = intern(heap, key, sort_rows(heap, key + 1, end))
    add_prediction(program, heap, parse, key)
    return parse


@inner
def _context(program: Words, heap: Words, symbol: int, origin: int, free: int) -> int:
    """The set of an origin's items whose next symbol can begin with this one."""
    if key_end(heap, origin) <= origin + at.ITEMS + at.ROW:
        return origin
    memo = record_of(heap, at.CONTEXT, origin, symbol, 0)
    if not heap[memo + at.VALUE]:
        end = free + 1
        for item in range(origin + at.ITEMS, key_end(heap, origin), at.ROW):
            dot = heap[item + at.ITEM_DOT]
            put_row(heap, end, 0, program[dot + at.NEXT], 0)
            if is_predicted(heap, _prediction(program, heap, end, 1), symbol):
                owner, start = heap[item + at.ITEM_SYMBOL], heap[item + at.ITEM_ORIGIN]
                end = put_row(heap, end, dot, owner, start)
        heap[memo + at.VALUE] = set_of(program, heap, free, end)
    return int(heap[memo + at.VALUE])


@inner
def scan_set(program: Words, heap: Words, parse: int, terminal: int, free: int) -> int:
    """The set after a terminal that `parse` expects."""
    entry, end = free, _schedule(program, heap, free, 0, terminal, parse)
    steps = 0
    while entry < end and steps <= program[at.MOST_STEPS]:
        if not heap[entry + at.ITEM_DOT]:
            symbol, origin = heap[entry + at.ITEM_SYMBOL], heap[entry + at.ITEM_ORIGIN]
            end = _complete(program, heap, end, symbol, origin)
            steps += heap[origin + at.KEY_LENGTH] // at.ROW
        entry += _ENTRY_SIZE
    for entry in range(free, end, _ENTRY_SIZE):
        heap[heap[entry + at.ITEM_ORIGIN] + at.MARK] = 0
    if steps > program[at.MOST_STEPS]:
        raise TooAmbiguousError
    items_end = end + 1
    for entry in range(free, end, _ENTRY_SIZE):
        dot, origin = heap[entry + at.ITEM_DOT], heap[entry + at.ITEM_ORIGIN]
        if dot:
            symbol = heap[entry + at.ITEM_SYMBOL]
            context = _context(program, heap, symbol, origin, items_end)
            items_end = put_row(heap, items_end, dot, symbol, context)
    return set_of(program, heap, end, items_end)
