"""The fields of DFA records in the shared table, and of the mask cache. Both are int32 arrays."""

NO_BOUND = 2**30
"""Stands for any count too large to reach."""

EMPTY_LIST = 0
"""Lists are counted: their length, then their items. The table's first word is zero."""

# A state. Address 0 is the dead state, and no other state is dead.
(
    DISTANCE,  # characters to the nearest match
    TIGHT,  # whether a match here has so few extensions that they could all get used up
    ROW,  # 0 until Python has built it
    STATE_SIZE,
) = range(4)

ANY_TEXT_STATE = 1
"""The address of the state that takes every text."""

# A row: its partition, a byte set of what leads back to the same state, then a state per class.
ROW_PARTITION = 0
ROW_LOOP = 1
ROW_TARGETS = 6

# A partition: the class of each ASCII character, then the starts of its spans, then their classes.
SPAN_COUNT = 128
SPAN_STARTS = 129

# How the bytes of a token spell characters.
RAW, JSON, PLAIN_JSON, DIGITS = range(4)

# The mask cache begins with a hash table of these slots.
SLOT_STATE, SLOT_READING, SLOT_ROOM, SLOT_ENTRY, SLOT_SIZE = range(5)
SLOT_COUNT = 8192

# An entry: a mask, then the closers that end in a match, each as `2 * address + tight`.
(
    SLACK,  # the greatest distance to a match after any of its tokens
    PEAK,  # with this much room, a length bound removes none of its tokens
    ENTRY_CLOSERS,
    ENTRY_MASK,
) = range(4)
