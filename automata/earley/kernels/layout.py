"""The fields of a program and of a heap. Both are int32 arrays, and addresses are offsets.

A list is counted: its length, then its items. Address 0 stands for nothing, or a dead end.
"""

# A program's header.
(
    EMPTY_LIST,
    SPAN_COUNT,  # the code points split into spans, each of one class
    SPAN_STARTS,
    SPAN_CLASSES,
    SYMBOLS,  # Earley: the records of the symbols, by number
    SYMBOL_COUNT,
    ACCEPTING_STATE,  # LALR: the state after the start symbol. It is 0 for Earley.
    STATE_COUNT,
    NEWLINE,  # with indentation, the numbers of its terminals; else -1
    INDENT,
    DEDENT,
    TAB_WIDTH,
    BRACKETS,  # LALR: for each symbol, 1 if it opens a bracket and -1 if it closes one
    MOST_STEPS,  # Earley: the items that one scan may look at
    ASCII_CLASSES,  # 128 words
) = range(15)
PROGRAM_HEADER = ASCII_CLASSES + 128

# Symbols with a fixed number.
IGNORED, END, ROOT, FIRST_SYMBOL = range(4)

# A DFA state. None is dead.
EXIT = 0  # the boundary that it leaves if the lexeme ends here
RUN_BYTES = 1  # a vocabulary byte set, any run of which stays in the lexeme and passes no exit
RUN_LENGTH = 6  # the longest run of which that is true
TARGETS = 7  # by class

# A boundary.
BOUNDARY_NUMBER, MAY_END, PERMITS_BEYOND_ASCII, PERMITS = range(4)

# A lexeme. A sketch has bit `class % 128` for each ASCII character that can come first, then a
# word that says whether any other can.
SKETCH_WORDS = 5
LEXEME_TERMINAL = 0
LEXEME_SKETCH = 1
LEXEME_STARTS = LEXEME_SKETCH + SKETCH_WORDS  # by boundary number

# An Earley symbol.
(
    NULLABLE,
    OPENS,  # a list of the dots before it that only nullable symbols precede
    BEGINS_WITH,  # a list of the symbols after such dots in its own rules
    LEXEMES,  # a list of what to read where it is expected, ignored text included
    SYMBOL_SIZE,
) = range(5)

# A dot: a place in a rule. The next record is the place after one more symbol.
NEXT, OWNER, DOT_SIZE = range(3)

# An LALR state. An action is a state to go to, or minus the address of a reduction.
OUTER_LEXEMES, BRACKETED_LEXEMES, ACTIONS = range(3)
REDUCED_LENGTH, REDUCED_TO = range(2)

# Every record in a heap. Equal keys have one address.
SAME_BUCKET, KEY_LENGTH, VALUE, MARK, KEY = range(5)
KIND = KEY

# A heap's header, after a blank record at address 0. Records grow up to the scratch space.
(
    TOP,
    SCRATCH,
    BUCKET_MASK,
    IS_FULL,
    STAMP,  # counts masks
    READ_UP_TO,
    WHOLE_VOCABULARY,  # a cache's frontier of all tokens
    NODE_WORDS,  # how many words it takes to give each node of a cache's trie a bit
    LONGEST_TOKEN,
    BUCKETS,
) = range(KEY + 1, KEY + 11)

# Kinds of record, and the rest of their keys.
(
    STATE,  # COLUMN, then threads. Its value is 1 + whether the text is complete.
    SET,  # Earley items. Its value is a PREDICTION.
    STACK,  # STACK_STATE, BELOW
    LEVEL,  # WIDTH, BELOW
    LAID_OUT,  # an LALR parse: PARSE_STACK, LEVELS, DEPTH
    PREDICTION,  # symbols. Its value is a bit for each symbol, then a list of lexemes.
    STEP,  # a state and a class. Its value is 1 + the next state.
    SCAN,  # a parse, a terminal and a column. Its value is 1 + the next parse.
    CONTEXT,  # a set and a symbol. Its value is the set of those items that wait for the symbol.
    FRONTIER,  # trie nodes. Its value is their sketch.
    ENTRY,  # a frontier, a DFA state, and whether columns count. Its value is a block, as below.
) = range(11)

COLUMN = STACK_STATE = WIDTH = PARSE_STACK = KEY + 1
BELOW = LEVELS = KEY + 2
DEPTH = KEY + 3
THREADS = KEY + 2
ITEMS = NODES = KEY + 1

ROW = 3
"""The width of threads, items and exits."""

# A thread is a lexeme in progress: its DFA state, its terminal, and the parse before it.
THREAD_STATE, THREAD_TERMINAL, THREAD_PARSE = range(ROW)

# An item: once its dot has reached the end, its symbol has been read from its origin.
ITEM_DOT, ITEM_SYMBOL, ITEM_ORIGIN = range(ROW)

# An entry's block: the tokens that stay in the lexeme, and the exits on the way to the others.
TOKEN_COUNT, TOKENS, EXIT_COUNT, EXITS = range(4)
AS_MASK = -1  # a count which says that the tokens are a mask, not a list
EXIT_BOUNDARY, EXIT_COLUMN, EXIT_FRONTIER = range(ROW)

NO_COLUMN = -1
"""Scans a newline without the indentation that follows it."""
RELATIVE = 1 << 30
"""Added to a column that counts from the start of the token."""
