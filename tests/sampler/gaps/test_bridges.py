"""A bridge is found wherever one exists, and `None` means that none does."""

import itertools
import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail import Grammar, LimitError, Limits, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.sampler.gaps.gap import Gap


def completion(grammar, prefix, suffix, steps=20_000):
    matcher = Matcher(grammar, byte_vocabulary())
    if matcher.advance_bytes(prefix.encode()) < len(prefix.encode()):
        return None
    gap = Gap(matcher, prefix.encode(), suffix.encode(), Limits(), grammar._language)
    found = gap.completion(b"", steps)
    return None if found is None else found.decode()


PIECES = st.sampled_from(["a", "b", "[ab]", "a*", "(ab)+", "c?", "(a|bc)", "[bc]{2}"])
WORDS = st.text("abc", max_size=3)


@settings(max_examples=200)
@given(st.lists(PIECES, min_size=1, max_size=3).map("".join), WORDS, WORDS)
def test_regexes_agree_with_enumeration(pattern, prefix, suffix):
    found = completion(Grammar.from_regex(pattern), prefix, suffix)
    if found is None:
        middles = ("".join(m) for size in range(7) for m in itertools.product("abc", repeat=size))
        assert not any(re.fullmatch(pattern, prefix + middle + suffix) for middle in middles)
    else:
        assert re.fullmatch(pattern, prefix + found + suffix)


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


ORDER = record(
    id={"type": "string", "format": "uuid"},
    paid={"type": "boolean"},
    lines={
        "type": "array",
        "minItems": 2,
        "items": record(sku={"type": "string", "minLength": 3}, count={"minimum": 10}),
    },
    note={"enum": ["gift", "é😀"]},
)
DOCUMENT = {
    "note": "é😀",
    "lines": [{"sku": "abc-1", "count": 12}, {"count": 250, "sku": "xyz"}],
    "id": "3f2b8c1e-5a47-4d09-9b6e-0c1d2e3f4a5b",
    "paid": False,
}


@pytest.mark.parametrize("schema", [ORDER, {}])
@settings(max_examples=40)
@given(data=st.data())
def test_any_span_cut_from_a_document_is_bridged(schema, data):
    text = json.dumps(DOCUMENT, ensure_ascii=False, indent=data.draw(st.sampled_from([None, 1])))
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2)))
    found = completion(Grammar.from_json_schema(schema), text[:start], text[end:])
    whole = json.loads(text[:start] + found + text[end:])
    jsonschema.validate(whole, schema, format_checker=jsonschema.FormatChecker())


def test_a_search_that_runs_out_does_not_say_no():
    with pytest.raises(LimitError, match="search_steps"):
        completion(Grammar.from_regex(r"\w{9}-\w+"), "a", "-z!", steps=20)


def test_a_json_suffix_that_nothing_can_join_is_found_out():
    assert completion(Grammar.from_json_schema({}), "[", "1]x") is None
