"""The fields of a program, a template and a chart. All are int32 arrays; addresses are offsets.

A list is counted: its length in words, then its items. Address 0 stands for nothing.
"""

# A program's header.
(
    EMPTY_LIST,
    ROOT,  # the symbol for a whole text
    FIRST_CONTEXT,
    FIRST_BOUNDARY,
    TAB_WIDTH,
    MOST_HIDING_COST,  # for a lexeme that begins in a gap and takes in the whole next fragment
    IS_REGULAR,
    PROGRAM_HEADER,
) = range(8)

SKETCH_WORDS = 4
"""A sketch has a bit for each ASCII character. The last bit stands for all others too."""

# A DFA state.
(
    EXIT,  # the boundary that it leaves if the lexeme ends here
    ROW,  # as in `dfa.layout`; 0 until Python has built it
    MOVES,  # a list of pairs, each a character to write and the state after it
) = range(3)

# A boundary between lexemes.
BOUNDARY_NUMBER, MAY_END, PERMITS = range(3)

# A context: what the lexer does after some terminal.
(
    SEPARATIONS,  # by boundary number
    LEXEMES,  # by terminal number: a list of lexemes, which are start states by boundary number
) = range(2)

# A separation: in a gap, one boundary that serves for all that ignored text can lead to.
(
    FREEST,  # the boundary itself, or the one after a space
    NEEDS_SPACE,  # a sketch of the characters before which that space cannot be left out
) = range(2)

# A symbol.
SYMBOL_KIND = 0
SYMBOL_START = TERMINAL_NUMBER = 1
SEES_WIDTH = 2  # whether the width of the block around it matters
FIRSTS = 3
FOLLOWS = FIRSTS + SKETCH_WORDS

# Kinds of symbol. A block opens with INDENT. Ignored text is skipped after each terminal.
RULE, BLOCK, SKIP, TERMINAL, IGNORED, NEWLINE, INDENT, DEDENT, END = range(9)

# A state of a rule's automaton.
(
    IS_FINAL,
    FORBIDS,  # a list of the terminals before which the rule cannot end here
    EDGES,  # a list
) = range(3)
EDGE_SYMBOL, EDGE_TARGET, EDGE_CONTEXT, EDGE_SIZE = range(4)

# A position of a template. Its code is a character, a mark, or minus the address of a fork.
CODE, RANK, STRIDE = range(3)
GAP, END_OF_TEXT = -1, -2

# A fork lists the ways to read a character that is split. Each allows the codes from LOW to HIGH
# whose FIXED bits are as in BITS.
LOW, HIGH, FIXED, BITS, LANDING, WAY_SIZE = range(6)

# A chart's header. Records grow up from the buckets, and the trail grows down from the end.
(
    TOP,
    TRAIL,  # pairs of an address and the word that it held
    STEP_TOP,  # where the records of the current step begin
    BUCKET_MASK,
    STEPS_LEFT,
    DEEP,  # the column that stands for itself and all greater ones
    FURTHEST,  # the last position looked at
    AGENDA,
    ROOT_CALL,
    ANSWER,
    BUCKETS,
) = range(1, 12)

# A record. Equal keys have one address.
SAME_BUCKET, KIND, KEY = range(3)
COST, BACK, VIA, IS_DONE, RECORD_SIZE = range(KEY + 4, KEY + 9)

# Kinds of record, and their keys.
(
    CALL,  # STATE (a symbol), 0, NODE, WIDTH
    ITEM,  # STATE, OWNER, NODE
    PARSED,  # 0, OWNER, NODE
    LEXING,  # STATE, READING (a kind of symbol), POSITION
    RUN,  # STATE, OWNER, POSITION, COLUMN
    LEXED,  # BOUNDARY, OWNER, POSITION, COLUMN
    FORBIDDING,  # STATE (a list of terminals), OWNER (more of them)
) = range(7)
STATE = BOUNDARY = KEY
OWNER = READING = KEY + 1
NODE = POSITION = KEY + 2
WIDTH = COLUMN = KEY + 3
WAITERS, RESULTS = BACK, VIA  # of a CALL or a LEXING

# A node is a place between terminals: CONTEXT, BOUNDARY, FORBIDDEN, POSITION, PENDING. Pending is
# 1 + the column that an INDENT is due to, or minus that for a DEDENT.
CONTEXT, FORBIDDEN, PENDING = KIND, OWNER, WIDTH

# Beside a character, what a RUN or a result can be reached by.
COPIED, NO_CHAR, SPACE_IF_NEEDED = -1, -2, -3

# A cell of a linked list, and a level of the agenda, whose records all have one rank and cost.
NEXT, HELD, HELD_EDGE, CELL_SIZE = range(4)
LEVEL_RANK, LEVEL_COST, LEVEL_CELLS, LEVEL_SIZE = range(NEXT + 1, NEXT + 5)

MOST_COST = 2**30

# What a search ends with, unless it is the address of a state that needs its row.
FOUND, EXHAUSTED, PAUSED = -1, -2, -3
