"""The reader against independent verdicts: the Test Suite, MaskBench and `jsonschema`."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effort import examples
from gramrail.schemas.logic import matches
from gramrail.schemas.reading import read_schema
from random_schemas import DRAFTS, FIXED_VALUES, VALUES, random_schema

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


@pytest.mark.parametrize("draft", ["draft4", "draft6", "draft7", "draft2020-12"])
@examples(120)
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
