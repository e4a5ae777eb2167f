"""Kernel steps through strings, numbers and constants.

In a gap, a DFA can always end by its shortest way. Its other states matter only for reaching the
next fragment, and only a bucket of them is tried; the rest give way to the rule's loose DFA.
"""

from __future__ import annotations

from ...dfa import layout as dfa_at
from ...dfa.stepping import _span_of, target_of
from ...jit import Words, inner
from ...json.stepping import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    LETTER_E,
    MINUS,
    PLUS,
    POINT,
    QUOTE,
    SPACE,
    _is_numeric,
)
from ...json.threads import WORD_ENDED, word_char
from . import layout as at
from .characters import find_edges, next_code
from .chart import (
    bucket_of,
    byte_at,
    draft_afresh,
    expect,
    is_gap,
    may_be_next,
    offer,
    redraft,
    request,
    set_step,
)

# In the order in which they stand in a number.
_NUMBER_BYTES = (*b"0123456789", MINUS, POINT, LETTER_E, PLUS)
_BEFORE_POINT, _BEFORE_EXPONENT = _NUMBER_BYTES.index(POINT), _NUMBER_BYTES.index(LETTER_E)


@inner
def expect_letters(chart: Words, item: int, letters: int, slot: int) -> None:
    """Go on with the first of the bytes that end a value."""
    draft_afresh(chart, item, at.IN_LETTERS if letters >> 8 else at.FINISHED)
    chart[at.DRAFT + at.LETTERS], chart[at.DRAFT + at.TAKEN_SLOT] = letters >> 8, slot
    expect(chart, letters & 0xFF)


@inner
def _row_of(chart: Words, table: Words, state: int) -> int:
    if not table[state + dfa_at.ROW]:
        request(chart, at.BUILD_ROW, state)
    return int(table[state + dfa_at.ROW])


@inner
def _is_one_too_many(chart: Words, table: Words, item: int, loose: int) -> bool:
    """Take a place in the rule's bucket, or else offer the loose state."""
    rule = chart[item + at.RULE]
    if chart[item + at.IS_LOOSE]:
        return False
    bucket = bucket_of(chart, chart[item + at.CALL], rule, 0, 0, rule)
    if chart[bucket + at.FREE_PLACES]:
        if _row_of(chart, table, chart[item + at.STATE]):
            chart[bucket + at.FREE_PLACES] -= 1
        return False
    redraft(chart, item, chart[item + at.PHASE])
    chart[at.DRAFT + at.STATE], chart[at.DRAFT + at.IS_LOOSE] = loose, True
    set_step(chart, at.LOOSENED, 0, rule)
    offer(chart, 0, at.DOUBT)
    return True


@inner
def _first_word_from(chart: Words, table: Words, item: int, code: int) -> int:
    """The first of an item's words whose next character is at least `code`."""
    words = table[chart[item + at.RULE] + at.RULE_WORDS]
    low, high = chart[item + at.FIRST_WORD], chart[item + at.WORDS_END]
    while low < high:
        middle = (low + high) >> 1
        if word_char(table, words, middle, chart[item + at.USED]) < code:
            low = middle + 1
        else:
            high = middle
    return int(low)


@inner
def _next_in_words(chart: Words, table: Words, item: int, code: int) -> int:
    """The least character from `code` up that one of an item's words goes on with."""
    word = _first_word_from(chart, table, item, code)
    if word == chart[item + at.WORDS_END]:
        return dfa_at.NO_BOUND
    words = table[chart[item + at.RULE] + at.RULE_WORDS]
    return word_char(table, words, word, chart[item + at.USED])


@inner
def _draft_longer(chart: Words, table: Words, item: int, state: int, length: int) -> bool:
    """Draft the string, with no words, after more characters. False if it could not end."""
    rule, used = chart[item + at.RULE], chart[item + at.USED] + length
    most, floor = table[rule + at.RULE_MOST], min(used, table[rule + at.RULE_LEAST])
    if most != dfa_at.NO_BOUND and used + table[state + dfa_at.DISTANCE] > most:
        return False
    redraft(chart, item, at.IN_STRING)
    draft = chart[at.DRAFT :]
    draft[at.STATE], draft[at.FIRST_WORD], draft[at.WORDS_END] = state, 0, 0
    draft[at.FLOOR], draft[at.USED] = floor, floor if most == dfa_at.NO_BOUND else used
    return True


@inner
def _follow_words(chart: Words, table: Words, item: int) -> None:
    state, here = chart[item + at.STATE], chart[at.HERE]
    has_one_edge = chart[at.EDGES_END] == chart[at.EDGES] + at.EDGE_SIZE
    code = _next_in_words(chart, table, item, chart[chart[at.EDGES] + at.LOW] * has_one_edge)
    while code != dfa_at.NO_BOUND:
        target = target_of(table, table[state + dfa_at.ROW], code) if state else 0
        # Where any key will do, nothing is gained by writing the start of a name.
        is_written = state == dfa_at.ANY_TEXT_STATE or not is_gap(chart, here)
        for edge in range(chart[at.EDGES], chart[at.EDGES_END], at.EDGE_SIZE):
            advance = chart[edge + at.ADVANCE]
            if (is_written and not advance) or not chart[edge + at.LOW] <= code <= chart[
                edge + at.HIGH
            ]:
                continue
            if (target or not state) and next_code(chart, edge, code) == code:
                is_written = is_written or not advance
                redraft(chart, item, at.IN_STRING)
                draft = chart[at.DRAFT :]
                draft[at.FIRST_WORD] = _first_word_from(chart, table, item, code)
                draft[at.WORDS_END] = _first_word_from(chart, table, item, code + 1)
                draft[at.STATE], draft[at.USED] = target, draft[at.USED] + 1
                draft[at.FLOOR] = draft[at.USED]
                set_step(chart, at.SPELLED, code, edge)
                offer(chart, advance, chart[edge + at.EDGE_COST])
        code = dfa_at.NO_BOUND if has_one_edge else _next_in_words(chart, table, item, code + 1)


@inner
def _live_code(chart: Words, table: Words, row: int, edge: int, code: int) -> int:
    """The edge's first character from `code` up that keeps a DFA alive, or -1."""
    code = next_code(chart, edge, code)
    while code <= chart[edge + at.HIGH]:
        if target_of(table, row, code):
            return code
        code = next_code(chart, edge, _after_span(chart, table, row, edge, code))
    return -1


@inner
def _after_span(chart: Words, table: Words, row: int, edge: int, code: int) -> int:
    """The next character that the DFA may treat differently."""
    partition = table[row + dfa_at.ROW_PARTITION]
    if code < chart[edge + at.HIGH]:
        span = _span_of(table, partition, code) + 1
        if span < table[partition + dfa_at.SPAN_COUNT]:
            return int(table[partition + dfa_at.SPAN_STARTS + span])
    return int(chart[edge + at.HIGH] + 1)


@inner
def _is_offered(chart: Words, first: int, state: int, column: int) -> bool:
    for item in range(first, chart[at.TOP], at.ITEM_SIZE):
        if chart[item + at.STATE] == state and chart[item + at.COLUMN] == column:
            return True
    return False


@inner
def _follow_dfa(chart: Words, table: Words, item: int) -> None:
    """Offer each state that a character outside the item's words leads to."""
    state, first = chart[item + at.STATE], chart[at.TOP]
    row, least = table[state + dfa_at.ROW], table[chart[item + at.RULE] + at.RULE_LEAST]
    has_words = chart[item + at.WORDS_END] != 0
    is_idle = state == dfa_at.ANY_TEXT_STATE and not has_words and chart[item + at.USED] >= least
    for edge in range(chart[at.EDGES], chart[at.EDGES_END], at.EDGE_SIZE):
        advance = chart[edge + at.ADVANCE]
        code = -1 if is_idle and not advance else _live_code(chart, table, row, edge, 0)
        while code >= 0:
            if has_words and _next_in_words(chart, table, item, code) == code:
                code = _live_code(chart, table, row, edge, code + 1)
                continue
            target = target_of(table, row, code)
            is_new = not _is_offered(chart, first, target, chart[at.HERE] + advance)
            if is_new and _draft_longer(chart, table, item, target, 1):
                set_step(chart, at.SPELLED, code, edge)
                offer(chart, advance, chart[edge + at.EDGE_COST])
            code = _live_code(chart, table, row, edge, _after_span(chart, table, row, edge, code))


@inner
def _may_leave_gap(chart: Words, table: Words, loose: int) -> bool:
    """Whether a string of this rule could hold the next fragment's first byte."""
    row = table[loose + dfa_at.ROW]
    for edge in range(chart[at.EDGES], chart[at.EDGES_END], at.EDGE_SIZE):
        if chart[edge + at.ADVANCE] and _live_code(chart, table, row, edge, 0) >= 0:
            return True
    return False


@inner
def _plain_run(chart: Words) -> int:
    """How many bytes from here are characters by themselves. Runs end together, to be merged."""
    column = here = chart[at.HERE]
    while not is_gap(chart, column) and (column == here or column % at.REACH):
        byte = byte_at(chart, column)
        if not SPACE <= byte < 0x80 or byte in (QUOTE, BACKSLASH):
            break
        column += 1
    return int(column - here)


@inner
def _end_string(chart: Words, table: Words, item: int) -> None:
    rule, state, used = chart[item + at.RULE], chart[item + at.STATE], chart[item + at.USED]
    word, slot = chart[item + at.FIRST_WORD], table[rule + at.RULE_SLOT]
    has_words = chart[item + at.WORDS_END] != 0
    is_word = has_words and word_char(table, table[rule + at.RULE_WORDS], word, used) == WORD_ENDED
    if not state:
        if is_word:
            expect_letters(chart, item, QUOTE, word if slot == at.SLOT_OF_WORD else slot)
    elif not table[state + dfa_at.DISTANCE]:
        if not is_word and used >= table[rule + at.RULE_LEAST]:
            expect_letters(chart, item, QUOTE, slot)
    elif not has_words and is_gap(chart, chart[at.HERE]):
        draft_afresh(chart, item, at.IN_LETTERS)
        chart[at.DRAFT + at.LETTERS], chart[at.DRAFT + at.TAKEN_SLOT] = QUOTE, slot
        set_step(chart, at.WROTE_ENDING, 0, state)
        offer(chart, 0, min(table[state + dfa_at.DISTANCE], at.MOST_COST))


@inner
def expand_string(chart: Words, table: Words, item: int) -> None:
    state, has_words = chart[item + at.STATE], chart[item + at.WORDS_END] != 0
    length = _plain_run(chart) if state == dfa_at.ANY_TEXT_STATE and not has_words else 0
    if length:
        if _draft_longer(chart, table, item, state, length):
            offer(chart, length, 0)
        return
    if may_be_next(chart, QUOTE):
        _end_string(chart, table, item)
    find_edges(chart)
    if chart[at.EDGES] == chart[at.EDGES_END]:
        return
    if state and state != dfa_at.ANY_TEXT_STATE and is_gap(chart, chart[at.HERE]):
        loose = table[chart[item + at.RULE] + at.RULE_LOOSE]
        if not (has_words or _may_leave_gap(chart, table, loose)):
            return
        if _is_one_too_many(chart, table, item, loose):
            return
    if state and not _row_of(chart, table, state):
        return
    if has_words:
        _follow_words(chart, table, item)
    if state:
        _follow_dfa(chart, table, item)


@inner
def _useful_number_bytes(chart: Words) -> int:
    """How many of _NUMBER_BYTES could help a number in this gap to take in the next fragment."""
    here, useful = chart[at.HERE], len(_NUMBER_BYTES)
    for column in range(here, here + at.REACH):
        byte = byte_at(chart, column)
        if column > here and is_gap(chart, column):
            break
        if byte == at.END_OF_TEMPLATE or not _is_numeric(byte):
            may_follow = byte <= SPACE or byte in (COMMA, CLOSE_ARRAY, CLOSE_OBJECT)
            return useful if column > here and (may_follow or byte == at.END_OF_TEMPLATE) else 0
        if byte == POINT or byte | 0x20 == LETTER_E:
            useful = min(useful, _BEFORE_POINT if byte == POINT else _BEFORE_EXPONENT)
    return useful


@inner
def _draft_number(chart: Words, table: Words, item: int, byte: int) -> bool:
    state, shadow = chart[item + at.STATE], chart[item + at.SHADOW]
    target = target_of(table, table[state + dfa_at.ROW], byte)
    if target:
        redraft(chart, item, at.IN_NUMBER)
        chart[at.DRAFT + at.STATE] = target
        chart[at.DRAFT + at.SHADOW] = target_of(table, table[shadow + dfa_at.ROW], byte)
    return target != 0


@inner
def expand_number(chart: Words, table: Words, item: int) -> None:
    state, here = chart[item + at.STATE], chart[at.HERE]
    byte, in_gap = byte_at(chart, here), is_gap(chart, here)
    goes_on = byte != at.END_OF_TEMPLATE and _is_numeric(byte)
    left = table[state + dfa_at.DISTANCE]
    if in_gap or not (left or goes_on):
        draft_afresh(chart, item, at.FINISHED)
        set_step(chart, at.WROTE_ENDING if left else at.READ, 0, state)
        offer(chart, 0, left)
    useful = _useful_number_bytes(chart) if in_gap else 0
    if not (useful if in_gap else goes_on):
        return
    if in_gap and _is_one_too_many(chart, table, item, chart[item + at.SHADOW]):
        return
    if not _row_of(chart, table, state):
        return
    if _draft_number(chart, table, item, byte):
        offer(chart, 1, 0)
    first = chart[at.TOP]
    for number in range(useful):
        byte = _NUMBER_BYTES[number]
        if _draft_number(chart, table, item, byte) and not _is_offered(
            chart, first, chart[at.DRAFT + at.STATE], here
        ):
            set_step(chart, at.WROTE_BYTE, byte, 0)
            offer(chart, 0, 1)
