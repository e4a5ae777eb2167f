"""Masks, by two walks that give the same answer.

`fill` follows the entries of the lexemes that the parser allows, so its cost is the number of
distinct runs of terminals within tokens. `fill_plainly` steps through the trie byte by byte.
"""

from __future__ import annotations

from ...jit import Words, inner
from ...vocabulary import layout as vocab_at
from ...vocabulary.bits import allow_eos, allow_listed, clear_words
from . import layout as at
from .entries import build_entry, frontier_of
from .heap import key_end, need, put_row, record_of
from .stepping import PENDING_BITS, SHORT_KEY, lexemes_of, scan, step_byte, takes

# Ambiguous splits can be exponentially many. Past this many, the plain walk takes over.
_MOST_EXITS = 30_000

# Exits that this mask has followed are noted in the heap's scratch space. A slot holds the last.
_SEEN_SLOTS = 512


@inner
def _whole_vocabulary(program: Words, vocab: Words, cache: Words) -> int:
    if not cache[at.WHOLE_VOCABULARY]:
        root = vocab[vocab[vocab_at.FULL_TRIE] + vocab_at.TRIE_NODES]
        key = end = (
            cache[at.SCRATCH] + SHORT_KEY + vocab[vocab_at.MASK_WORDS] + cache[at.NODE_WORDS]
        )
        need(cache, key + 257)
        for child in range(vocab[root + vocab_at.FIRST_CHILD], vocab[root + vocab_at.CHILDREN_END]):
            end += 1
            cache[end] = child
        cache[at.WHOLE_VOCABULARY] = frontier_of(program, vocab, cache, key, end + 1)
    return int(cache[at.WHOLE_VOCABULARY])


@inner
def _allow_entry(cache: Words, row: Words, block: int, words: int) -> None:
    tokens, count = cache[block + at.TOKENS], cache[block + at.TOKEN_COUNT]
    if count == at.AS_MASK:
        mask = cache[tokens : tokens + words]
        for word in range(len(mask)):
            row[word] |= mask[word]
    else:
        allow_listed(row, cache, tokens, tokens + count)


@inner
def _first_sight(heap: Words, seen: int, frontier: int, boundary: int, parse: int) -> bool:
    slot = (
        seen + (((frontier * 31 + boundary) * 31 + parse) * 0x9E3779B1 >> 20) % _SEEN_SLOTS * at.ROW
    )
    if heap[slot] == frontier and heap[slot + 1] == boundary and heap[slot + 2] == parse:
        return False
    put_row(heap, slot, frontier, boundary, parse)
    return True


@inner
def _entry(
    program: Words, vocab: Words, cache: Words, frontier: int, state: int, terminal: int
) -> int:
    entry = record_of(cache, at.ENTRY, frontier, state, terminal == program[at.NEWLINE])
    if not cache[entry + at.VALUE]:
        build_entry(program, vocab, cache, entry)
    return entry


def fill(
    program: Words, heap: Words, vocab: Words, cache: Words, row: Words, state: int, ends: bool
) -> bool:
    """Write the mask of a state, or give up. `ends` says whether the text is complete."""
    clear_words(row)
    if ends:
        allow_eos(row, vocab)
    stamp = cache[at.STAMP] = cache[at.STAMP] % 2**30 + 1
    seen = heap[at.SCRATCH] + SHORT_KEY
    top = bottom = seen + _SEEN_SLOTS * at.ROW  # a stack of rows: entry, terminal, parse
    need(heap, top)
    clear_words(heap[seen:top])
    everything = _whole_vocabulary(program, vocab, cache)
    for thread in range(state + at.THREADS, key_end(heap, state), at.ROW):
        terminal = heap[thread + at.THREAD_TERMINAL]
        entry = _entry(program, vocab, cache, everything, heap[thread + at.THREAD_STATE], terminal)
        top = put_row(heap, top, entry, terminal, heap[thread + at.THREAD_PARSE])
    exits_left = _MOST_EXITS
    while top > bottom and exits_left > 0:
        top -= at.ROW
        entry, terminal, before = heap[top], heap[top + 1], heap[top + 2]
        block = cache[entry + at.VALUE]
        if cache[entry + at.MARK] != stamp:
            cache[entry + at.MARK] = stamp
            _allow_entry(cache, row, block, vocab[vocab_at.MASK_WORDS])
        exits_left -= cache[block + at.EXIT_COUNT]
        for number in range(cache[block + at.EXIT_COUNT]):
            way = block + at.EXITS + number * at.ROW
            boundary, frontier = cache[way + at.EXIT_BOUNDARY], cache[way + at.EXIT_FRONTIER]
            column = cache[way + at.EXIT_COLUMN]
            column += heap[state + at.COLUMN] - at.RELATIVE if column >= at.RELATIVE else 0
            parse = scan(program, heap, before, terminal, column, top)
            if not parse or not _first_sight(heap, seen, frontier, boundary, parse):
                continue
            sketch = cache[frontier + at.VALUE]
            lexemes = lexemes_of(program, heap, parse)
            for each in range(len(lexemes)):
                lexeme, shared = lexemes[each], 0
                for word in range(at.SKETCH_WORDS):
                    shared |= cache[sketch + word] & program[lexeme + at.LEXEME_SKETCH + word]
                if not shared:
                    continue
                start = program[lexeme + at.LEXEME_STARTS + program[boundary + at.BOUNDARY_NUMBER]]
                following = program[lexeme + at.LEXEME_TERMINAL]
                if start and takes(program, heap, parse, following):
                    entry = _entry(program, vocab, cache, frontier, start, following)
                    top = put_row(heap, top, entry, following, parse)
    return bool(top == bottom)


def fill_plainly(
    program: Words, heap: Words, vocab: Words, row: Words, place: int, ends: bool
) -> None:
    clear_words(row)
    if ends:
        allow_eos(row, vocab)
    trie = vocab[vocab_at.FULL_TRIE]
    labels, nodes = vocab[trie + vocab_at.TRIE_LABELS], vocab[trie + vocab_at.TRIE_NODES]
    bottom = heap[at.SCRATCH] + SHORT_KEY  # a stack of rows: node, state, pending
    top = put_row(heap, bottom, nodes, place >> 32, place & PENDING_BITS)
    while top > bottom:
        top -= at.ROW
        parent, place = heap[top], heap[top + 1] << 32 | heap[top + 2]
        for child in range(
            vocab[parent + vocab_at.FIRST_CHILD], vocab[parent + vocab_at.CHILDREN_END]
        ):
            after = step_byte(program, heap, place, vocab[labels + child], top)
            if after:
                node = nodes + child * vocab_at.NODE_SIZE
                allow_listed(
                    row, vocab, vocab[node + vocab_at.TOKENS], vocab[node + vocab_at.OWN_TOKENS_END]
                )
                top = put_row(heap, top, node, after >> 32, after & PENDING_BITS)
