"""The slow, obvious twin of a mask, and random walks that compare the two at each step."""

import json
from fractions import Fraction

import numpy as np

from gramrail import Matcher, Vocabulary

_PIECES = [
    *('{"', '":', '": ', '","', '", "', '"}', '"]', '":"', '": "', '":{"', '":[', '"},{"', "[]"),
    *('{"a', '{"a":', 'a"', 'b"', 'a":', 'b":1', 'ab":', 'a","a"', 'a","b"]', '"a"', '"b"', '""'),
    *('a":0,"a"', ',"', ', "', "},", "],", "}]", "]]", "}}", "{}", "[[", "[{", ' "', ', "a', '["a'),
    *("aa", "ab", "ba", "bb", "aaa", "abab", "é", "😀", 'é"', "aé", " a", "a b", "c", 'c"'),
    *("\\n", '\\"', "\\u", "\\u00", "\\u0061", '\\u0061"', "\\ud83d", "\\ude00", '61"', '\\\\"'),
    *("00", "10", "12", "100", "1,", "1]", "0}", ".5", "1.", "e1", "-1", "1,1", "0,0]", "e-"),
    *("true", "false", "null", "nul", "ll,", "true,true", "  ", "\n ", " \n  ", " ]", " }"),
]
_SINGLE_BYTES = b'{}[],:" \n\\/abcdeflnrstuxAED0123456789.-+_\x01\xc3\xa9\xf0\x9f\x98\x80\xff'
_SPLIT_CHARACTERS = [b"\xf0\x9f", b"\x98\x80", b'\xa9"', b'\x98\x80":', b"a\xc3", b"\xa9a"]
_TOKENS = [*(bytes([b]) for b in _SINGLE_BYTES), *map(str.encode, _PIECES), *_SPLIT_CHARACTERS]
AWKWARD_VOCAB = Vocabulary([*_TOKENS, b"ab", None, None], eos_ids=[len(_TOKENS) + 2])


def allowed_ids(matcher, vocab):
    row = np.full(vocab.mask_words, -1, np.int32)
    matcher.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def brute_force_ids(matcher, vocab):
    """Feeds each token's bytes to the matcher, which uses none of the vocabulary's indexes."""
    ids = list(vocab.eos_ids) if matcher.is_complete else []
    for token, data in enumerate(vocab.tokens):
        if data and (taken := matcher.advance_bytes(data)):
            matcher.rollback(1)
            if taken == len(data):
                ids.append(token)
    return sorted(ids)


def checked_walk(grammar, random, is_valid, steps=30, vocab=AWKWARD_VOCAB):
    """Each mask must equal brute force, and each prefix must finish as a text that `is_valid`."""
    matcher, text = Matcher(grammar, vocab), b""
    for _ in range(steps):
        ids = allowed_ids(matcher, vocab)
        expected = brute_force_ids(matcher, vocab)
        assert ids == expected, (text, [vocab.tokens[t] for t in set(ids) ^ set(expected)])
        ending = matcher.completion()
        assert is_valid((text + ending).decode()), (text, ending)
        twin = matcher.fork()
        assert twin.advance_bytes(ending) == len(ending) and twin.is_complete, (text, ending)
        texts = [token for token in ids if vocab.tokens[token]]
        if not texts:
            break
        # Punctuation moves a document on, and a plain choice would rarely leave a string.
        weights = [4 if set(vocab.tokens[t]) & set(b'",:[{') else 1 for t in texts]
        (token,) = random.choices(texts, weights)
        assert matcher.advance(token), (text, vocab.tokens[token])
        text += vocab.tokens[token]


def strict_loads(text):
    """JSON with no duplicate key, and with numbers that no float rounds."""

    def number(digits):
        value = Fraction(digits)
        return int(value) if value.denominator == 1 else value

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), text
        return dict(pairs)

    return json.loads(text, parse_float=number, object_pairs_hook=unique)
