"""Weighs every position of a text as the source of the next token.

Words are compared without case or leading space, so the key `startDate` finds "the start date".
"""

from __future__ import annotations

import math

import numpy as np

from ...automata.jit import Words

KEY, BARE, IS_WORD, STARTS_BLANK, IS_STOP, FACTS = range(6)
"""The fields of a token in a lexicon."""
TOKEN, CHANCE, GOES_ON, OFFER = range(4)
"""The fields of an offer. Its chance is a float32."""
RECENT_TOKENS, SCRATCH_ROWS = 24, 6
LEAST_CHANCE = 0.02

_LONGEST_RUN, _MOST_PLACES = 12, 16
_FADING = 0.9 ** np.arange(32)
"""A word's pull on the tokens that follow it."""
_MEMORY = 0.85
"""How a word of the text fades with each later word."""
_DISTANCES = np.log(np.arange(1, 401)) - 4
"""Beyond the last, one distance is as good as another."""

# Log odds that a position is copied next, against no copy; fitted by logistic regression.
_BY_RUN = np.array([-10.0, -2.9, *(-2.7 + 1.6 * np.log(np.arange(2, _LONGEST_RUN + 1) / 2))])
_BY_EVIDENCE = np.array([[1.2, 0.8, 0.6, -2.4, -1.2, 0.6], [0.8, 1.1, 0.1, -2.0, 0.2, 1.3]])
"""To start a copy, and to go on with one: by the pull of words and of pairs, by distance, for
lying in the answer, for having been copied before, and for being a word."""


def weigh(
    lexicon: Words,
    tokens: Words,
    answer: int,
    recent: Words,
    mask: Words,
    starts_value: bool,
    is_in_number: bool,
    marks: Words,
    scratch: Words,
    offers: Words,
) -> int:
    """Lists what may be copied from `tokens`, whose answer begins at `answer`, after `recent`.

    The first offer has only a chance: that of the copies which the mask stops. `marks` has a zero
    for each token, and is left so. Returns the number of offers.
    """
    size, last, floats = len(tokens), len(lexicon) // FACTS - 1, scratch.view(np.float32)
    keys, links, offered = scratch[:size], scratch[size : 2 * size], scratch[2 * size : 3 * size]
    words, pairs = floats[3 * size : 4 * size], floats[4 * size : 5 * size]
    weights, chances = floats[5 * size : 6 * size], offers.view(np.float32)

    # The positions of each key form a chain, from the last back, counted from 1.
    for place in range(size):
        key = keys[place] = lexicon[min(tokens[place], last) * FACTS + KEY]
        links[place], marks[key] = marks[key], place + 1
        words[place] = pairs[place] = 0
    for place in range(len(recent)):
        recent[place] = min(recent[place], last)

    # A word pulls on what follows its nearest place, and less if it has many. So does a pair.
    memory = 1.0
    for back in range(len(recent) - 1, 0, -1):
        if not lexicon[recent[back] * FACTS + IS_WORD]:
            continue
        key, before = lexicon[recent[back] * FACTS + KEY], lexicon[recent[back - 1] * FACTS + KEY]
        for is_pair in range(2):
            pulls, count, after = pairs if is_pair else words, 0, marks[key]
            while after:
                count += not is_pair or after == 1 or keys[after - 2] == before
                after = links[after - 1]
            left, after, until = min(count, _MOST_PLACES), marks[key], size
            while left:
                if not is_pair or after == 1 or keys[after - 2] == before:
                    left, strength = left - 1, memory / math.sqrt(count)
                    for step in range(min(len(_FADING), until - after)):
                        pulls[after + step] += strength * _FADING[step]
                    until = after
                after = links[after - 1]
        memory *= _MEMORY

    stopped, total = 0.0, 1.0
    for place in range(size):
        token, following, run = min(tokens[place], last), (place + 1) % size, 0
        while run < min(_LONGEST_RUN, len(recent), place) and (
            keys[place - run - 1] == lexicon[recent[len(recent) - run - 1] * FACTS + KEY]
        ):
            run += 1
        facts = token * FACTS
        if starts_value and not run:  # It starts without the space that prose gave it.
            token = lexicon[facts + BARE]
        is_allowed = token >> 5 < len(mask) and mask[token >> 5] >> (token & 31) & 1 == 1
        if is_in_number and lexicon[facts + IS_STOP]:
            is_allowed &= not lexicon[min(tokens[following], last) * FACTS + STARTS_BLANK]
        weights[place] = 0
        if not (is_allowed or run):
            continue
        after = marks[keys[place]]
        while after > answer and keys[after % size] != keys[following]:
            after = links[after - 1]
        row = int(run > 1)
        weight = math.exp(
            _BY_RUN[run]
            + _BY_EVIDENCE[row, 0] * (math.log(words[place] + 0.05) + 1.5)
            + _BY_EVIDENCE[row, 1] * (math.log(pairs[place] + 0.05) + 1.5)
            + _BY_EVIDENCE[row, 2] * _DISTANCES[min(size - place, len(_DISTANCES)) - 1]
            + _BY_EVIDENCE[row, 3] * (place >= answer)
            + _BY_EVIDENCE[row, 4] * (place < answer < after)
            + _BY_EVIDENCE[row, 5] * lexicon[facts + IS_WORD]
        )
        total += weight
        if is_allowed:
            weights[place], offered[place] = weight, 2 * token + row
        else:
            stopped += weight
    for place in range(size):
        marks[keys[place]] = 0

    # Now `marks` has the offer of each token.
    chances[CHANCE], end = stopped / total, OFFER
    for place in range(size):
        if weights[place] > total * LEAST_CHANCE / 20:
            token = offered[place] >> 1
            if not marks[token]:
                marks[token], offers[end + TOKEN], offers[end + GOES_ON] = end, token, 0
                chances[end + CHANCE] = 0
                end += OFFER
            chances[marks[token] + CHANCE] += weights[place] / total
            offers[marks[token] + GOES_ON] |= offered[place] & 1
    kept = OFFER
    for offer in range(OFFER, end, OFFER):
        marks[offers[offer + TOKEN]] = 0
        if chances[offer + CHANCE] >= LEAST_CHANCE:
            for field in range(OFFER):
                offers[kept + field] = offers[offer + field]
            kept += OFFER
    return kept // OFFER
