"""The main job, with a real model."""

import datetime
import json
from importlib import import_module
from pathlib import Path

import pydantic
import pytest

import gramrail
from gramrail.accel.models import loading
from gramrail.sampler.fast_forward import forced_tokens
from toy_vision import stock_inputs, user

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "home_city": {"type": "string"},
    },
    "required": ["name", "age", "home_city"],
}


class Cheap(pydantic.BaseModel):
    date: datetime.date
    total: float = pydantic.Field(le=10)


@pytest.fixture(scope="module")
def model():
    return loading.resolve_model(NAME)


def test_a_record_is_extracted_in_fewer_passes_than_tokens(model):
    out = gramrail.generate("Ada is 36 years old and lives in London.", model, schema=PERSON)
    assert out.value == {"name": "Ada", "age": 36, "home_city": "London"}
    assert out.finish_reason == "stop"
    assert out.stats.model_passes < out.stats.tokens


@pytest.mark.parametrize(("name", "age", "city"), [("Ada", 36, "London"), ("", -1, "Zürich!")])
def test_forced_tokens_prefix_the_tokenizers_own_spelling(model, name, age, city):
    text = json.dumps({"name": name, "age": age, "home_city": city}, ensure_ascii=False)
    grammar = gramrail.Grammar.from_json_schema(
        PERSON, key_order="declared", whitespace="spaced", extra_keys=False
    )
    matcher, tokens = gramrail.Matcher(grammar, model.vocabulary), model.tokenizer.encode(text)
    runs = []
    for position, token in enumerate(tokens):
        runs.append(forced_tokens(matcher, model.encoder, tokens[:position]))
        assert runs[-1] == tokens[position : position + len(runs[-1])]
        assert matcher.advance(token)
    assert max(map(len, runs)) >= 3


@pytest.mark.parametrize("name", ["key-order", "pretty-array"])
def test_the_models_own_order_and_layout_keep_its_value(model, shared_dir, name):
    lines = (shared_dir / "cases" / "values.jsonl").read_text().splitlines()
    (case,) = [case for case in map(json.loads, lines) if case["id"] == name]
    out = gramrail.generate(case["messages"], model, schema=case["schema"])
    assert out.value == case["right"]
    assert out.stats.model_passes < out.stats.tokens / 2  # The layout is drafted.


@pytest.mark.slow
def test_a_receipt_is_read_as_transformers_reads_it(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    receipts, model = (
        import_module("receipts"),
        gramrail.load("HuggingFaceTB/SmolVLM-256M-Instruct"),
    )
    image, right = receipts.rendered(3)
    asked = [user(image, receipts.QUESTION)]
    tiled = model.tokenizer.decode(stock_inputs(model.processor, asked)["input_ids"][0])
    assert gramrail.Generator(model).render(asked) == tiled
    model.processor.image_processor.do_image_splitting = False
    out = gramrail.generate(asked, model, schema=receipts.Receipt)
    assert out.value == right and out.stats.model_passes < out.stats.tokens
    stock = model.weights().generate(**stock_inputs(model.processor, asked), max_new_tokens=20)
    assert list(gramrail.generate(asked, model, max_tokens=20).tokens) == stock[0, -20:].tolist()
    with pytest.raises(gramrail.OutputError, match=f"/total: the model read {right.total}"):
        gramrail.generate(asked, model, schema=Cheap)
