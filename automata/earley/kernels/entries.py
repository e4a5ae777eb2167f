"""Splits the vocabulary by what one lexeme does to it, whatever the parse.

A *frontier* is a set of trie nodes whose bytes are still to be read. The *entry* of a frontier
and a DFA state holds the tokens that end inside the lexeme, and for each boundary at which the
lexeme can end on the way, the frontier of what is left. Entries live in a heap of their own.
"""

from __future__ import annotations

from ...dfa.decoding import BITS, decode
from ...dfa.layout import RAW
from ...jit import Words, inner
from ...vocabulary import layout as vocab_at
from . import layout as at
from .heap import allocate, intern, key_end, need, put_row
from .stepping import SHORT_KEY, class_of, column_after, pending_classes

# The scratch space: a bit for each token, a bit for each node, a stack of visits, then a row
# (boundary, column, node) for each exit found.
_NODE, _NODES_END, _STATE, _PENDING, _COLUMN, _VISIT_SIZE = range(6)

_WORDS_PER_LISTED_TOKEN = 8


@inner
def _bits_to_list(cache: Words, start: int, end: int, target: int) -> int:
    """List the bits that are set, and clear them. Returns the end of the list."""
    for word in range(start, end):
        bits, number = cache[word] & 0xFFFFFFFF, (word - start) << 5
        if bits:
            cache[word] = 0
            need(cache, target + 32)
            while bits:
                if bits & 1:
                    cache[target] = number
                    target += 1
                bits, number = bits >> 1, number + 1
    return target


@inner
def frontier_of(program: Words, vocab: Words, cache: Words, key: int, end: int) -> int:
    """The frontier of the nodes from `key + 1` up to `end`."""
    cache[key] = at.FRONTIER
    frontier = intern(cache, key, end)
    if not cache[frontier + at.VALUE]:
        sketch = cache[frontier + at.VALUE] = allocate(cache, at.SKETCH_WORDS)
        labels = vocab[vocab[vocab_at.FULL_TRIE] + vocab_at.TRIE_LABELS]
        for place in range(key + 1, end):
            byte = vocab[labels + cache[place]]
            if byte < 0x80:
                char = program[at.ASCII_CLASSES + byte] & 127
                cache[sketch + (char >> 5)] |= 1 << (char & 31)
            else:
                cache[sketch + at.SKETCH_WORDS - 1] = 1
    return frontier


@inner
def _target(program: Words, state: int, code: int) -> int:
    """The state after a character. One in progress stays in `state` if it can go on."""
    if code <= BITS:
        return int(program[state + at.TARGETS + class_of(program, code)]) if code >= 0 else 0
    first, end = pending_classes(program, code)
    for each in range(first, end):
        if program[state + at.TARGETS + program[each]]:
            return state
    return 0


@inner
def _walk(
    program: Words, vocab: Words, cache: Words, stack: int, end: int, counts: bool
) -> tuple[int, int]:
    """Run the visit at `stack`. Returns the end of the exits, and how many tokens it allowed."""
    trie, mask = vocab[vocab_at.FULL_TRIE], cache[at.SCRATCH] + SHORT_KEY
    labels, nodes = vocab[trie + vocab_at.TRIE_LABELS], vocab[trie + vocab_at.TRIE_NODES]
    visit, allowed = stack, 0
    while visit >= stack:
        child = cache[visit + _NODE]
        if child == cache[visit + _NODES_END]:
            visit -= _VISIT_SIZE
            continue
        cache[visit + _NODE] = child + 1
        state, pending, column = (
            cache[visit + _STATE],
            cache[visit + _PENDING],
            cache[visit + _COLUMN],
        )
        byte, node = vocab[labels + child], nodes + child * vocab_at.NODE_SIZE
        boundary = 0 if pending else program[state + at.EXIT]
        if byte < 0x80 and not pending:
            char, code = program[at.ASCII_CLASSES + byte], 0
            if boundary and program[boundary + at.PERMITS + char]:
                end = put_row(cache, end, boundary, column, child)
            target = program[state + at.TARGETS + char]
            column = column_after(program, column, char) if counts else 0
        else:
            if boundary and program[boundary + at.PERMITS_BEYOND_ASCII]:
                end = put_row(cache, end, boundary, column, child)
            code = decode(pending, byte, RAW)
            target = _target(program, state, code)
        if not target:
            continue
        stray = pending or vocab[node + vocab_at.HEIGHT] > program[state + at.RUN_LENGTH]
        for word in range(vocab_at.BYTE_SET_WORDS):
            stray |= (
                vocab[node + vocab_at.BYTES_BELOW + word] & ~program[state + at.RUN_BYTES + word]
            )
        first = vocab[node + vocab_at.TOKENS]
        last = vocab[node + (vocab_at.OWN_TOKENS_END if stray else vocab_at.TOKENS_END)]
        for place in range(first, last):
            cache[mask + (vocab[place] >> 5)] |= 1 << (vocab[place] & 31)
        allowed += last - first
        if last != vocab[node + vocab_at.TOKENS_END]:
            visit += _VISIT_SIZE
            cache[visit + _NODE] = vocab[node + vocab_at.FIRST_CHILD]
            cache[visit + _NODES_END] = vocab[node + vocab_at.CHILDREN_END]
            cache[visit + _STATE], cache[visit + _COLUMN] = target, column
            cache[visit + _PENDING] = code if code > BITS else 0
    return end, allowed


@inner
def _group_exits(program: Words, vocab: Words, cache: Words, bits: int, rows: int, end: int) -> int:
    """Turn the rows into one for each boundary and column, with a frontier. Returns their end."""
    kept = rows
    for row in range(rows, end, at.ROW):
        boundary, column = cache[row], cache[row + 1]
        if boundary:
            highest = 0
            for other in range(row, end, at.ROW):
                if cache[other] == boundary and cache[other + 1] == column:
                    cache[other], node = 0, cache[other + 2]
                    cache[bits + (node >> 5)] |= 1 << (node & 31)
                    highest = max(highest, node)
            nodes_end = _bits_to_list(cache, bits, bits + (highest >> 5) + 1, end + 1)
            frontier = frontier_of(program, vocab, cache, end, nodes_end)
            kept = put_row(cache, kept, boundary, column, frontier)
    return kept


@inner
def build_entry(program: Words, vocab: Words, cache: Words, entry: int) -> None:
    frontier, state, counts = (
        cache[entry + at.KEY + 1],
        cache[entry + at.KEY + 2],
        cache[entry + at.KEY + 3],
    )
    words, mask = vocab[vocab_at.MASK_WORDS], cache[at.SCRATCH] + SHORT_KEY
    stack = mask + words + cache[at.NODE_WORDS]
    end = rows = stack + (cache[at.LONGEST_TOKEN] + 1) * _VISIT_SIZE
    need(cache, rows)
    allowed = 0
    for place in range(frontier + at.NODES, key_end(cache, frontier)):
        cache[stack + _NODE], cache[stack + _NODES_END] = cache[place], cache[place] + 1
        cache[stack + _STATE], cache[stack + _PENDING] = state, 0
        cache[stack + _COLUMN] = at.RELATIVE * counts
        end, more = _walk(program, vocab, cache, stack, end, counts != 0)
        allowed += more
    end = _group_exits(program, vocab, cache, mask + words, rows, end)
    block = allocate(cache, at.EXITS + end - rows)
    cache[block + at.EXIT_COUNT] = (end - rows) // at.ROW
    for offset in range(end - rows):
        cache[block + at.EXITS + offset] = cache[rows + offset]
    source, size = mask, words
    cache[block + at.TOKEN_COUNT] = at.AS_MASK
    if allowed * _WORDS_PER_LISTED_TOKEN < words:
        source, size = rows, _bits_to_list(cache, mask, mask + words * (allowed > 0), rows) - rows
        cache[block + at.TOKEN_COUNT] = size
    tokens = cache[block + at.TOKENS] = allocate(cache, size)
    for offset in range(size):
        cache[tokens + offset], cache[source + offset] = cache[source + offset], 0
    cache[entry + at.VALUE] = block
