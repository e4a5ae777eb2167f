"""Counts that a text can use up in many ways, and least lengths that no search could walk to."""

import itertools
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effort import examples
from gramrail import Grammar, GrammarError, LimitError, Limits, Matcher, Vocabulary
from gramrail.automata import byte_vocabulary
from gramrail.automata.regular import terms, translate
from gramrail.automata.regular.derivatives import after
from gramrail.grammar import DEFAULT_LIMITS
from gramrail.grammar.regex import parse_python
from mask_oracles import allowed_ids, brute_force_ids
from regex_oracle import fullmatch

_PIECES = ["".join(t) for n in (1, 2, 3) for t in itertools.product("ab .", repeat=n)]
_PIECES += ["a b " * 3, "a" * 20, "ab" * 9 + ".", "a a a a.", '"', 'a"', 'a b a b"', '."', "é"]
VOCAB = Vocabulary([*map(str.encode, _PIECES), b"\xc3", b"\xa9", None], eos_ids=len(_PIECES) + 2)


def random_counts(rng, depth=2):
    if not depth:
        return rng.choice(["a", "b", " ", "[ab]", "[^ ]"])
    parts = [random_counts(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))]
    counts = ["", "?", "*", "+", "+", "{2}", "{0,4}", "{1,7}", "{3,5}", "{4,}", "{1,20}", "{18}"]
    return "".join(f"(?:{part}){rng.choice(counts)}" for part in parts)


def walk(grammar, rng, is_valid, steps):
    matcher, text = Matcher(grammar, VOCAB), b""
    for _ in range(steps):
        ids = allowed_ids(matcher, VOCAB)
        assert ids == brute_force_ids(matcher, VOCAB), text
        assert is_valid((text + matcher.completion()).decode()), text
        if not (ids := [each for each in ids if VOCAB.tokens[each]]):
            break
        token = rng.choice(ids)
        assert matcher.advance(token)
        text += VOCAB.tokens[token]


@examples(90)
@given(st.randoms(use_true_random=True))
def test_generated_counts_agree_with_a_plain_reading(rng):
    tree = parse_python(pattern := random_counts(rng), DEFAULT_LIMITS)
    grammar = Grammar.from_regex(pattern)
    walk(grammar, rng, lambda text: fullmatch(tree, text), steps=6)
    shortest = Matcher(grammar, VOCAB).completion().decode()
    for _ in range(30):
        cut = rng.randint(0, len(shortest))
        text = shortest[:cut] + "".join(rng.choices("aab ", k=rng.randrange(9))) + shortest[cut:]
        assert grammar.accepts(text) == fullmatch(tree, text), (pattern, text)


@pytest.mark.parametrize(
    "pattern",
    [
        r"(\w+\s?){1,500}",
        r"(?:\S+\s*){200}\.",
        r"([a-z ]+){1,5000}",
        r"(\w{1,20} ?){1,500}",
        r"((\w+ ?){1,10}\.?){1,90}",
        r"(?:\w+ ?)?" * 200,
        "[ab]?a? ?" * 300,
    ],
    ids=lambda pattern: pattern[:30],
)
def test_a_state_does_not_grow_with_the_ways_to_split_a_text(pattern):
    state = after(
        translate.full_match(parse_python(pattern, DEFAULT_LIMITS)), "abba aba " * 8 + "ab"
    )
    assert state is not terms.NO_TEXT and len(state.parts) <= 4


def test_at_most_so_many_words():
    grammar = Grammar.from_regex(r"(\w+\s?){1,50}")
    assert [grammar.accepts("word " * n) for n in (0, 1, 50, 51)] == [False, True, True, False]


@pytest.mark.parametrize("pattern", ["^[ab ]+$", r"^[ab]+\.$", "^(ab)+$", r"^a*\.(ab|b a)*$", "b"])
@pytest.mark.parametrize(("least", "most"), [(21, None), (71, 72), (75, None)])
def test_a_pattern_with_a_least_length(pattern, least, most):
    def is_valid(text):
        value = json.loads(text)
        return re.search(pattern, value) and least <= len(value) <= (most or len(value))

    schema = {"type": "string", "pattern": pattern, "minLength": least}
    grammar = Grammar.from_json_schema(
        schema | ({"maxLength": most} if most else {}), whitespace="compact"
    )
    walk(grammar, random.Random(0), is_valid, steps=25)


@pytest.mark.parametrize(
    ("pattern", "length"),
    [("^[a-z ]+$", 250_001), ("^x(abc)*$", 250_003), (r"^\d+@a\.b$", 250_001)],
)
def test_a_huge_least_length_is_met_by_the_first_that_fits(pattern, length):
    grammar = Grammar.from_json_schema({"type": "string", "minLength": 250_001, "pattern": pattern})
    value = json.loads(Matcher(grammar, byte_vocabulary()).completion())
    assert re.search(pattern, value) and len(value) == length


def test_lengths_that_no_match_has_are_refused():
    schema = {"type": "string", "pattern": "^(abc)+$", "minLength": 25_000, "maxLength": 25_001}
    with pytest.raises(GrammarError, match="unsatisfiable"):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize("required", [[], ["note"]])
def test_a_search_that_runs_out_names_its_subschema(required):
    note = {"type": "string", "pattern": "^(?!.*a.{20}$)[ab]*a[ab]{20}$"}
    schema = {"type": "object", "properties": {"note": note}, "required": required}
    with pytest.raises(LimitError, match=r"^#/properties/note: .*search_steps"):
        Matcher(Grammar.from_json_schema(schema, limits=Limits(search_steps=300)), VOCAB)
