from hypothesis import given
from hypothesis import strategies as st

from gramrail.grammar.regex.charsets import ALL_CHARS, complement, intersection, normalise, union
from regex_oracle import holds

EDGES = [0, 1, 2, 3, 5, 0xD7FE, 0xD7FF, 0xD800, 0xDFFF, 0xE000, 0xE001, 0x10FFFE, 0x10FFFF]
PROBES = {point + step for point in EDGES for step in (-1, 0, 1)} - {-1, 0x110000}
CHARACTERS = {point for point in PROBES if not 0xD800 <= point <= 0xDFFF}
raw_ranges = st.lists(st.tuples(st.sampled_from(EDGES), st.sampled_from(EDGES)), max_size=5)


def members(ranges):
    """The probes in a set, which must be in canonical form."""
    assert all(first <= last for first, last in ranges)
    assert all(ranges[i][1] + 1 < ranges[i + 1][0] for i in range(len(ranges) - 1))
    return {point for point in PROBES if holds(ranges, chr(point))}


@given(raw_ranges)
def test_normalise_keeps_every_character_and_no_surrogate(raw):
    expected = {point for point in CHARACTERS if any(a <= point <= b for a, b in raw)}
    assert members(normalise(raw)) == expected


@given(raw_ranges.map(normalise), raw_ranges.map(normalise))
def test_operations_agree_with_python_sets(left, right):
    assert members(union(left, right)) == members(left) | members(right)
    assert members(intersection(left, right)) == members(left) & members(right)
    assert members(complement(left)) == CHARACTERS - members(left)
    assert union(left, complement(left)) == ALL_CHARS
