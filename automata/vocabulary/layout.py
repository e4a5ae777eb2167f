"""The fields of a vocabulary's index, which is one int32 array. Addresses are offsets into it."""

# The header.
(
    MASK_WORDS,
    EOS_IDS,  # a counted list: its length, then its items
    TOKEN_OFFSETS,  # for each id, and one more, the address of its first byte; a word holds a byte
    FULL_TRIE,  # every token
    STRUCTURE_TRIE,  # tokens that can begin outside a JSON string, but for the next two kinds
    DIGIT_TRIE,  # tokens made of digits alone
    BLANKS,  # a counted list of the whitespace tokens longer than one byte, shortest first
    BLANK_MASK,  # the same tokens, as a mask
    CLOSER_TRIE,  # tokens that can close a string from between two of its characters
    TAIL_TRIE,  # what tokens hold from the quote that closes a string; its "tokens" are tail ids
    TAIL_WORDS,
    CLOSERS,  # the records of tokens that hold a quote
    CLOSER_COUNT,
    LENGTH_MASKS,  # mask n has the tokens that begin at most n characters of a JSON string
    LENGTH_MASK_COUNT,
    HEADER_SIZE,
) = range(16)

# A trie. The children of a node are numbered in a row, by label. The root is node 0.
TRIE_LABELS, TRIE_NODES, TRIE_SIZE = range(3)

# A node. Its tokens are a run of ids, sorted by their bytes, so its own come first.
(
    FIRST_CHILD,
    CHILDREN_END,
    TOKENS,
    OWN_TOKENS_END,
    TOKENS_END,
    HEIGHT,  # the most bytes from this node's label to the end of a token
    BYTES_BELOW,  # a byte set of those labels, its own included
) = range(7)

# A byte set: a bit for each ASCII byte, then a word of flags.
BYTE_SET_WORDS = 5
BEYOND_ASCII = 1
BROKEN_UTF8 = 2  # some token is no prefix of valid UTF-8
NEEDS_JSON_CARE = 4  # a quote, a backslash or a control character
NOT_BLANK = 8  # a byte that is not JSON whitespace

NODE_SIZE = BYTES_BELOW + BYTE_SET_WORDS
NODE_FLAGS = NODE_SIZE - 1

# A closer, as read from between two characters of a JSON string. Its head precedes the quote.
(
    CLOSER_TOKEN,
    CLOSER_TAIL,  # NO_TAIL if it cannot close a string from there
    HEAD_LENGTH,
    HEAD_HASH,
    HEAD_SCALE,  # the hash of a text and this head is hash * HEAD_SCALE + HEAD_HASH
    TAIL_CLOSES_AGAIN,  # whether the tail ends a second string, which might equal the first
    CLOSER_SIZE,
) = range(7)
NO_TAIL = -1

HASH_FACTOR = 0x2F0B4C47
HASH_MASK = 2**31 - 1
