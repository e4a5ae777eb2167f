"""The reader against independent verdicts: the Test Suite, MaskBench and `jsonschema`."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail.schemas.logic import matches
from gramrail.schemas.reading import read_schema

DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
# Optional behaviour that gramrail leaves out on purpose; see docs/json-schema.md.
LEFT_OUT = {"content.json", "dependencies-compatibility.json"}


@pytest.mark.parametrize("draft", DRAFTS)
def test_every_case_of_the_test_suite(test_suite_dir, draft):
    remotes = test_suite_dir / "remotes"
    refs = {
        f"http://localhost:1234/{file.relative_to(remotes).as_posix()}": json.loads(
            file.read_bytes()
        )
        for file in remotes.rglob("*.json")
    }
    folder = test_suite_dir / "tests" / draft
    optional = [file for file in folder.glob("optional/*.json") if file.name not in LEFT_OUT]
    wrong, cases = [], 0
    for file in [*folder.glob("*.json"), *optional]:
        for group in json.loads(file.read_bytes()):
            schema = group["schema"]
            if isinstance(schema, dict):
                schema = {"$schema": DRAFTS[draft], **schema}
            node = read_schema(schema, refs=refs, formats=file in optional)
            cases += len(group["tests"])
            wrong += [
                (file.name, group["description"], case["description"])
                for case in group["tests"]
                if matches(node, case["data"]) != case["valid"]
            ]
    assert cases > 600
    assert wrong == []


def test_a_sample_of_maskbench_labels(jsonschemabench_dir):
    wrong, labels = [], 0
    for file in sorted((jsonschemabench_dir / "maskbench" / "data").glob("*.json"))[::10]:
        entry = json.loads(file.read_bytes())
        if cases := entry.get("tests"):
            node = read_schema(entry["schema"])
            labels += len(cases)
            wrong += [file.name for case in cases if matches(node, case["data"]) != case["valid"]]
    assert labels > 2000
    assert wrong == []


KEYS = st.sampled_from(["a", "b", "ab"])
SCALARS = st.sampled_from([None, True, 0, 1, 2, 1.5, "", "a", "bb"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
FIXED_VALUES = [
    *(None, True, 0, 1, 2, 1.5, "", "a", "bb", [], [1], ["a"], [1, 1], [1, "a"], ["a", 1, None]),
    *({}, {"a": 1}, {"b": "a"}, {"ab": 2}, {"a": "a", "b": 1}, {"a": 0, "b": 1, "ab": None}),
]


def random_schema(random, depth, refs=True):
    """A small schema that mixes the keywords of every draft."""
    if depth == 0:
        return random.choice(
            [{}, {"not": {}}, {"type": "integer"}, {"type": "string"}, {"enum": [1]}]
        )

    def inner():
        return random_schema(random, random.randrange(depth), refs)

    def several():
        return [inner() for _ in range(random.randint(1, 3))]

    def named(*names):
        return {name: inner() for name in random.sample(names, random.randint(1, 2))}

    makers = {
        "type": lambda: random.choice(["object", "array", ["integer", "string"], "number"]),
        "const": lambda: random.choice(FIXED_VALUES),
        "enum": lambda: random.sample(FIXED_VALUES, 4),
        "required": lambda: random.sample(["a", "b"], random.randint(1, 2)),
        "properties": lambda: named("a", "b", "ab"),
        "patternProperties": lambda: named("^a", "b$"),
        "dependentRequired": lambda: {"a": ["b"]},
        "uniqueItems": lambda: True,
        "pattern": lambda: "^a",
        **dict.fromkeys(["dependencies", "dependentSchemas"], lambda: named("a", "b")),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
        **dict.fromkeys(["not", "if", "then", "else", "items", "contains"], inner),
        **dict.fromkeys(["additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems"], inner),
        **dict.fromkeys(
            ["minimum", "maxLength", "minItems", "maxProperties", "minContains", "maxContains"],
            lambda: random.randint(0, 2),
        ),
        **({"$ref": lambda: "#/definitions/shared"} if refs else {}),
    }
    return {name: makers[name]() for name in random.sample(sorted(makers), random.randint(1, 5))}


@pytest.mark.parametrize("draft", ["draft4", "draft6", "draft7", "draft2020-12"])
@settings(max_examples=120)
@given(random=st.randoms(use_true_random=True), value=VALUES)
def test_generated_schemas_agree_with_jsonschema(draft, random, value):
    schema = {
        "$schema": DRAFTS[draft],
        "definitions": {"shared": random_schema(random, 2, refs=False)},
        **random.choice([{}, {"unevaluatedProperties": False}, {"unevaluatedItems": False}]),
        **random_schema(random, 3),
    }
    oracle = jsonschema.validators.validator_for(schema)(schema)
    node = read_schema(schema)
    for instance in [value, *FIXED_VALUES]:
        assert matches(node, instance) == oracle.is_valid(instance), (schema, instance)
