import dataclasses
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pydantic
import pytest
import torch

import gramrail
from gramrail import Generator, Grammar, GramrailError, LimitError
from toy_models import byte_level_tokenizer, function_model, random_model, reciting


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(description="Given name")
    age: int


@dataclasses.dataclass
class PersonClass:
    name: str
    age: int


class PersonDict(TypedDict):
    name: str
    age: int


ADA = {"name": "Ada", "age": 36}


def shown(model):
    """The text of the model's first input."""
    return model.tokenizer.decode(model.hf_model.inputs[0])


@pytest.mark.parametrize(
    ("constraint", "answer", "value"),
    [
        ({"schema": Person}, json.dumps(ADA), Person(**ADA)),
        ({"schema": PersonClass}, json.dumps(ADA), PersonClass(**ADA)),
        ({"schema": PersonDict}, json.dumps(ADA), ADA),
        ({"schema": Person.model_json_schema()}, json.dumps(ADA), ADA),
        ({"schema": list[int]}, "[1, 2]", [1, 2]),
        ({"schema": True}, "null", None),
        ({"regex": "[0-9]+"}, "36", "36"),
        ({"regex": ""}, "", ""),
        ({"choices": ["yes", "yes please"]}, "yes please", "yes please"),
        ({"choices": ["yes", "yes please"]}, "yes", "yes"),
        ({}, "hello world", "hello world"),
    ],
)
def test_each_kind_of_constraint_gives_its_value(constraint, answer, value):
    result = gramrail.generate("Hi", model=reciting(answer), **constraint)
    assert (result.text, result.value, result.finish_reason) == (answer, value, "stop")


def test_a_schema_file_is_read(tmp_path):
    path = tmp_path / "person.json"
    path.write_text(json.dumps(Person.model_json_schema()))
    result = gramrail.generate("Hi", model=reciting(json.dumps(ADA)), schema=path)
    assert pickle.loads(pickle.dumps(result)).value == ADA


def test_a_grammar_keeps_its_own_profile_and_a_bare_schema_gets_the_writing_one():
    model = reciting('{ "age":36,"name":"Ada"}')
    loose = gramrail.generate("Hi", model, grammar=Grammar.from_json_schema(Person))
    assert (loose.text, loose.value) == ('{ "age":36,"name":"Ada"}', ADA)
    written = gramrail.generate("Hi", model, schema=Person, max_tokens=20, best_effort=True)
    assert list(json.loads(written.text)) == ["name", "age"]


def test_greedy_free_text_equals_transformers():
    model = random_model()
    ids = torch.tensor([model.tokenizer.encode("hello world")])
    expected = model.hf_model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=30, suppress_tokens=[1]
    )
    tokens = gramrail.generate("hello world", model, chat=False, max_tokens=30).tokens
    assert len(tokens) >= 27  # Half a character at the end is dropped.
    assert tokens == expected[0, ids.shape[1] :].tolist()[: len(tokens)]


def test_fast_forward_saves_passes_and_spells_as_the_tokenizer_does():
    model = reciting(json.dumps(ADA))
    grammar = Grammar.from_json_schema(Person, "declared", "spaced", extra_keys=False)
    plain = gramrail.generate("Hi", model, sampler="mask", grammar=grammar, fast_forward=False)
    model.hf_model.inputs.clear()
    fast = gramrail.generate("Hi", model, sampler="mask", grammar=grammar)
    assert fast.tokens == model.tokenizer.encode(json.dumps(ADA))
    assert (plain.stats.forced_tokens, plain.stats.model_passes) == (0, len(plain.tokens))
    assert fast.stats.forced_tokens >= 5
    assert fast.stats.model_passes == len(model.hf_model.inputs)
    assert fast.stats.model_passes == len(fast.tokens) - fast.stats.forced_tokens
    assert 0 < fast.stats.mask_seconds < fast.stats.seconds


def test_forced_text_stops_where_a_token_could_run_past_it():
    result = gramrail.generate("Hi", reciting("international"), choices=["international", "info"])
    assert result.tokens == byte_level_tokenizer().encode("international")


def test_text_that_is_all_forced_needs_no_pass():
    result = gramrail.generate("Hi", random_model(), choices=["hello world"])
    assert (result.text, result.stats.model_passes) == ("hello world", 0)


def test_a_seed_fixes_calls_streams_batches_and_samples():
    generator = Generator(random_model(), regex="[a-z]{5,12}")
    options = {"temperature": 1.5, "seed": 7}
    results = [generator(prompt, **options) for prompt in ("Hi", "yes")]
    assert generator.batch(["Hi", "yes"], **options) == results
    assert "".join(generator.stream("Hi", **options)) == results[0].text
    assert generator("Hi", temperature=1.5, seed=8) != results[0]
    samples = generator.sample("Hi", 4, seed=1)
    assert samples == generator.sample("Hi", 4, seed=1)
    assert len({sample.text for sample in samples}) == 4
    assert [sample.weight for sample in samples] == [0.25] * 4


def test_threads_that_share_a_generator_get_the_results_of_one():
    generator = Generator(random_model(), schema=Person, show_schema=False)

    def run(seed):
        return generator("Hi", max_tokens=25, best_effort=True, temperature=1, seed=seed)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == [run(seed) for seed in range(8)]


def test_a_stream_runs_the_model_only_as_far_as_it_is_read():
    model = reciting("hello world the answer is here")
    stream = gramrail.stream("Hi", model)
    assert (next(stream), len(model.hf_model.inputs)) == ("hello", 1)
    assert stream.result.text == "hello world the answer is here"


@pytest.mark.parametrize(
    ("options", "prompt", "expected"),
    [
        ({"show_schema": False}, "Hi", "user: Hi<|turn|>assistant:\n"),
        ({"chat": False}, "Hi", "Hi"),
        ({"chat": False}, "", "<|end|>"),
        (
            {"show_schema": False},
            [
                {"role": "system", "content": "Be brief"},
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
            ],
            "system: Be brief<|turn|>user: Hi<|turn|>assistant:\n",
        ),
        (
            {},
            "Hi",
            'user: Hi\n\nAnswer in JSON of this form:\n{"name": string /* Given name */,'
            ' "age": integer}<|turn|>assistant:\n',
        ),
    ],
)
def test_what_the_model_is_shown(options, prompt, expected):
    model = reciting("")
    gramrail.generate(
        prompt, model, schema=Person, fast_forward=False, max_tokens=12, best_effort=True, **options
    )
    assert shown(model) == expected


@pytest.mark.parametrize(("show_schema", "is_shown"), [(None, False), (True, True)])
def test_a_schema_without_descriptions_is_shown_only_on_request(show_schema, is_shown):
    model = reciting("")
    gramrail.generate(
        "Hi", model, schema=PersonDict, show_schema=show_schema, max_tokens=12, best_effort=True
    )
    assert ('{"name": string, "age": integer}' in shown(model)) == is_shown


def test_the_models_window_bounds_the_outline_and_the_answer():
    model = function_model(
        reciting('{"name": "' + "x" * 99).hf_model.score, max_position_embeddings=45
    )
    with pytest.raises(gramrail.OutputError, match="shorten the prompt"):
        gramrail.generate("Hi", model, schema=Person)
    assert "JSON" not in shown(model)
    assert max(map(len, model.hf_model.inputs)) <= 45
    with pytest.raises(LimitError, match=r"prompt: is too long: it takes \d+ tokens.* 45 "):
        gramrail.generate("x" * 50, model, schema=Person)
    with pytest.raises(LimitError, match="room after this long prompt"):
        gramrail.generate("x" * 25, model, schema=Person)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("Hi", {"regex": "a", "choices": ["a"]}, "one constraint, not regex and choices"),
        ("Hi", {"regex": "(a"}, "position 0: missing"),
        ("Hi", {"schema": {"type": "strin"}}, "strin"),
        ("Hi", {"schema": False}, "unsatisfiable"),
        ("Hi", {"schema": "missing.json"}, "missing.json"),
        ("Hi", {"grammar": 3}, "grammar: must be a Grammar"),
        ("Hi", {"sampler": "best"}, "sampler: must be"),
        ("Hi", {"draft": "guess"}, "draft: must be"),
        ("Hi", {"max_tokens": -1}, "max_tokens: must be"),
        ("Hi", {"max_tokens": 2.5}, "max_tokens: must be"),
        ("Hi", {"temperature": float("nan")}, "temperature: must be"),
        ("Hi", {"temperature": "1"}, "temperature: must be"),
        ("Hi", {"top_p": 1.5}, "top_p: must be a number from 0 to 1"),
        ("Hi", {"seed": -1}, "seed: must be"),
        ("Hi", {"max_new_tokens": 5}, "max_new_tokens: no such option"),
        ("Hi", {"whitespace": "compact"}, "whitespace: pass grammar=Grammar.from_json_schema"),
        (None, {}, "prompt: must be text"),
        ([], {}, "not an empty list"),
        (["a", "b"], {}, r"prompt\[0\]: a chat message"),
        ([{"role": "user", "content": 3}], {}, "must be text"),
        ("a\udc80", {}, "character 1 is not valid Unicode"),
    ],
)
def test_bad_input_is_named_before_the_model_is_looked_for(prompt, options, message, tmp_path):
    with pytest.raises(GramrailError, match=message):
        gramrail.generate(prompt, model=tmp_path / "absent", **options)


def test_a_batch_is_checked_in_full_before_it_starts():
    model = reciting("yes")
    with pytest.raises(GramrailError, match="prompts: must be a list"):
        Generator(model).batch("Hi")
    with pytest.raises(LimitError):
        Generator(model).batch(["Hi", "x" * 2000])
    assert model.hf_model.inputs == []


def test_importing_every_public_name_loads_no_heavy_library():
    code = "from gramrail import *; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "gramrail.generator" in loaded.stdout.split()
    heavy = {"torch", "transformers", "pydantic", "jsonschema", "rich", "typer"}
    assert heavy.isdisjoint(loaded.stdout.split())


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ("x" * 2000, {}, ": is too long"),
        (3, {}, ": must be"),
        ("Hi", {"max_tokens": [40, 1]}, ".*max_tokens"),
    ],
    ids=["length", "type", "budget"],
)
def test_an_error_in_a_batch_names_its_row(second, options, message):
    with pytest.raises(GramrailError, match=r"^prompts\[1\]" + message):
        Generator(reciting("yes"), regex="[xz]{20}").batch(["Hi", second], **options)


@pytest.mark.parametrize("draft", [print, lambda: 1, dict, ["copy", gramrail.load]])
def test_a_callable_is_no_drafter(draft):
    with pytest.raises(GramrailError, match='draft: must be "auto"'):
        Generator(reciting("yes"), draft=draft)
