import codecs

from hypothesis import given
from hypothesis import strategies as st

from gramrail import Vocabulary
from gramrail.sampler.encoding import TokenEncoder, unfinished_bytes


def words(**sizes):
    return st.text("abc", **sizes).map(str.encode)


def spelling_lengths(data, tokens):
    if not data:
        return {0}
    starts = (token for token in tokens if data.startswith(token))
    return {1 + rest for token in starts for rest in spelling_lengths(data[len(token) :], tokens)}


@given(st.sets(words(min_size=1, max_size=4), min_size=1, max_size=12), words(max_size=8))
def test_spellings_agree_with_enumeration(tokens, data):
    tokens = sorted(tokens)
    encoder = TokenEncoder(Vocabulary([*tokens, None], eos_ids=[len(tokens)]), encode=list)
    lengths = spelling_lengths(data, tokens)
    fewest = encoder.fewest(data)
    if lengths:
        assert (len(fewest), encoder.bytes_of(fewest)) == (min(lengths), data)
    else:
        assert fewest is None
    for room in range(-1, 9):
        assert encoder.fits(data, room) == any(length <= room for length in lengths)
    longer = {token for token in tokens if token.startswith(data[:2]) and token != data[:2]}
    assert {tokens[token] for token in encoder.extensions(data[:2])} == longer


@given(st.text(max_size=4), st.integers(0, 16))
def test_unfinished_bytes_are_those_that_a_decoder_holds_back(text, cut):
    data = text.encode()[:cut]
    decoder = codecs.getincrementaldecoder("utf-8")()
    decoder.decode(data)
    assert unfinished_bytes(data) == len(decoder.getstate()[0])
