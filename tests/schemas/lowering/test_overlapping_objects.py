"""Objects under `oneOf` and `not`, against a list of every document."""

import itertools
import json
import random

import jsonschema
import pytest

from effort import scaled
from gramrail import Grammar, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.schemas.lowering import source

KEYS = "abcdef"
RULES = [{}, {}, {"const": True}, {"const": False}]


def random_overlap(rng):
    def branch():
        properties = {key: rng.choice(RULES) for key in KEYS}
        return {"properties": properties, "required": rng.sample(KEYS, rng.choice([0, 0, 1, 3]))}

    logic = rng.choice(
        [
            {"oneOf": [branch(), branch()]},
            {"oneOf": [branch(), branch(), branch()]},
            {"not": {"oneOf": [branch(), branch()]}},
        ]
    )
    flags = {key: {"type": "boolean"} for key in KEYS}
    return {"type": "object", "properties": flags, "additionalProperties": False, **logic}


@pytest.mark.parametrize("seed", range(scaled(24)))
def test_a_member_is_allowed_exactly_if_a_document_has_it(seed, monkeypatch):
    monkeypatch.setattr(source, "_MOST_WAYS", 0)  # These are small enough to run side by side.
    rng = random.Random(seed)
    oracle = jsonschema.Draft202012Validator(schema := random_overlap(rng))
    rows = itertools.product([True, False, None], repeat=len(KEYS))
    documents = [{k: v for k, v in zip(KEYS, row, strict=True) if v is not None} for row in rows]
    valid = list(filter(oracle.is_valid, documents))
    grammar = Grammar.from_json_schema(schema, whitespace="compact")
    for _ in range(6):
        matcher, written, fitting, text = Matcher(grammar, byte_vocabulary()), {}, valid, b""
        while True:
            assert oracle.is_valid(json.loads(text + matcher.completion()))
            allowed = []
            for key, value in itertools.product(KEYS, [True, False]):
                member = (b"," if written else b"{") + f'"{key}":{json.dumps(value)}'.encode()
                fits = key not in written and any(each.get(key) is value for each in fitting)
                assert (matcher.fork().advance_bytes(member) == len(member)) == fits, (text, member)
                allowed += [(key, value, member)] * fits
            if written:
                assert bool(matcher.fork().advance_bytes(b"}")) == (written in fitting), text
            if not allowed:
                break
            key, written[key], member = rng.choice(allowed)
            fitting = [each for each in fitting if each.get(key) is written[key]]
            matcher.advance_bytes(member)
            text += member
