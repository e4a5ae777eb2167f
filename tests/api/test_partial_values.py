import copy
import json
import pickle
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gramrail
from gramrail import Grammar
from gramrail.chat.partial_values import GrowingJson, with_values
from toy_models import reciting

scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
strings = st.text('a"\\/\n\x01ué😀{,', max_size=5)
documents = st.recursive(
    scalars | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=8,
)


def pieces_of(texts):
    return list(with_values((text for text in texts), GrowingJson, is_json=True))


def is_start_of(part, whole):
    """Only the last member may be unfinished, and a scalar other than a string never is."""
    if type(part) is not type(whole):
        return False
    if isinstance(part, dict):
        keys, size = list(part), len(part)
        return keys == list(whole)[:size] and is_start_of([*part.values()], [*whole.values()])
    if isinstance(part, list):
        size = len(part)
        return not part or (
            part[:-1] == whole[: size - 1] and is_start_of(part[-1], whole[size - 1])
        )
    return whole.startswith(part) if isinstance(part, str) else part == whole


@settings(max_examples=80)
@given(documents, st.booleans(), st.sampled_from([None, 1]), st.integers(1, 4), st.booleans())
def test_each_value_is_a_start_of_the_next(document, escaped, indent, size, backwards):
    text = json.dumps(document, ensure_ascii=escaped, indent=indent)
    pieces = pieces_of(text[start : start + size] for start in range(0, len(text), size))
    assert "".join(pieces) == text
    if backwards:
        assert pieces[-1].value == document
    values = [piece.value for piece in pieces]
    assert values[-1] == document
    assert all(one is None or is_start_of(one, other) for one, other in pairwise(values))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (['{"a', '": 1', "2.", "5e", "1, ", '"b": "', "x"], [{}] * 4 + [{"a": 125.0}]),
        (['"a\\', "u00", "E9\\uD83D", "\\ude0", '0"'], ["a", "a", "aé", "aé", "aé😀"]),
        (['"\\ud83d', "\\ud83d", "x"], ["", "\ud83d", "\ud83d\ud83dx"]),
        (["[tr", "ue", ", nul", "l]"], [[], [True], [True], [True, None]]),
        (["-", "1", "2"], [None, None, -12]),
    ],
)
def test_nothing_is_shown_that_could_change(texts, values):
    assert [piece.value for piece in pieces_of(texts)][: len(values)] == values


def test_finished_members_are_built_once():
    pieces = pieces_of(['[{"a": [1]}', ", 2", ", 3", "]"])
    assert pieces[0].value[0] is pieces[-1].value[0]


def test_deep_nesting_needs_no_recursion():
    value, depth = pieces_of(["[" * 5000])[0].value, 0
    while value:
        value, depth = value[0], depth + 1
    assert depth == 4999


def test_a_stream_yields_strings_with_values():
    answer = '{"name": "Ada", "age": 36}'
    schema = {"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}}
    pieces = list(gramrail.stream("Hi", reciting(answer), grammar=Grammar.from_json_schema(schema)))
    values = [piece.value for piece in pieces]
    assert "".join(pieces) == answer
    assert {"name": ""} in values and {"name": "Ada"} in values
    assert values[-1] == json.loads(answer)
    assert {type(pickle.loads(pickle.dumps(pieces[0]))), type(copy.deepcopy(pieces[0]))} == {str}


def test_the_value_of_other_answers_is_the_text_so_far():
    stream = gramrail.stream("Hi", reciting("1é2"), regex=".*")
    assert [piece.value for piece in stream] == ["1", "1é", "1é2"]


def test_a_number_that_stands_alone_comes_with_the_last_piece():
    assert [
        piece.value for piece in gramrail.stream("Hi", reciting("25"), sampler="mask", schema=int)
    ] == [
        None,
        25,
    ]
