import json

import pydantic
import pytest
import torch
from typer.testing import CliRunner

import gramrail
from gramrail import GramrailError, LimitError, Limits, policies
from gramrail.accel.diffusion.task import watched_by
from gramrail.cli import app
from scripted_denoisers import END, always, knowing
from toy_denoisers import function_denoiser, random_diffusion_gemma, random_masked_lm
from toy_models import random_model


class Person(pydantic.BaseModel):
    name: str
    age: int


ADA = '{"name": "Ada", "age": 36}'


def after(prefill):
    return [{"role": "user", "content": "Go."}, {"role": "assistant", "content": prefill}]


def test_a_stream_shows_only_what_is_settled():
    stream = gramrail.stream("Go.", knowing(ADA), schema=Person, policy="one-per-step")
    pieces = list(stream)
    assert pieces[0] == '{"name": "' and len(pieces) > 2 and "".join(pieces) == ADA
    assert stream.result.value == Person(name="Ada", age=36)
    assert (stream.result.guarantee, stream.result.logprob) == ("valid", None)


def test_batches_and_samples_equal_single_calls():
    generator = gramrail.Generator(random_masked_lm(), schema=Person)
    options = {"max_tokens": 20, "temperature": 1, "seed": 3}
    rows = generator.batch(["a", "b"], constraints=[None, {"regex": r"\d\d"}], **options)
    assert rows[0] == generator("a", **options)
    assert len(rows[1].text) == 2 and rows[1].text.isdigit()
    drawn = generator.sample("a", 2, **options)
    assert drawn == generator.sample("a", 2, **options)
    assert drawn[0].text != drawn[1].text and drawn[0].weight == 0.5


@pytest.mark.parametrize("prefill", ['{"name": "A', '{"name": "Ada",', '{ "age":3,', ADA])
def test_a_prefilled_answer_is_kept_and_shown_once(prefill):
    model = always({END: 0.5, "7": 0.4})
    out = gramrail.generate(after(prefill), model, schema=Person, max_tokens=12, best_effort=True)
    assert out.text == prefill + model.tokenizer.decode(out.tokens)
    assert Person.model_validate_json(out.text)
    assert all(
        canvas[0] != model.tokenizer.encode(prefill)[0] for canvas in model.denoiser.canvases
    )


def test_a_space_before_a_gap_joins_the_next_word():
    out = gramrail.infill(["the ", ..., "!"], regex=r"the \w{4}!", model=always({" here": 0.99}))
    assert out.text == "the here!"


@pytest.mark.parametrize(("word", "budget"), [(" here", 9), (" here", 1), (" ", 9)])
def test_the_tokens_of_a_completion_spell_the_middle_alone(word, budget):
    model, options = always({word: 0.99}), {"max_tokens": budget, "policy": "prophet"}
    out = gramrail.complete("the ", "!", regex=r"the (here)?!", model=model, **options)
    assert model.tokenizer.decode(out.tokens) == out.text and out.value == f"the {out.text}!"
    assert len(out.origins) == len(out.tokens) <= budget
    assert budget == 1 or out.text == word.strip()


def test_a_completion_is_validated_once_and_as_a_whole():
    seen = []

    class Noted(Person):
        @pydantic.model_validator(mode="after")
        def note(self):
            seen.append(self)
            return self

    out = gramrail.complete('{"name": "Ada", "age": 3', "}", schema=Noted, model=always({END: 1}))
    assert [out.value] == seen and out.value.age == 3


@pytest.mark.parametrize(
    ("parts", "first_canvas"),
    [
        (["a=", ..., ";b=", ...], "a=_;b=_;c=_"),
        (["a=", ..., ";c=", ..., "2"], "a=_;b=_;c=_2"),
        (["a=", ..., "1", ...], "a=_1_"),  # The 1 could be in any of the three.
        (["a=", ..., ";", ...], "a=_;_"),
    ],
)
def test_several_gaps_get_the_skeleton_where_their_places_are_certain(parts, first_canvas):
    seen = []
    with watched_by(lambda canvas, *_: seen.append(b"_".join(f.text for f in canvas.fragments))):
        gramrail.infill(parts, regex="a=[12]*;b=[12]*;c=[12]*", model=always({END: 1}))
    assert seen[0].decode() == first_canvas


def test_a_model_of_noise_writes_valid_records():
    out = gramrail.generate(
        "Go.", random_diffusion_gemma(), schema=Person, max_tokens=20, best_effort=True
    )
    assert Person.model_validate_json(out.text) and len(out.tokens) <= 20


def test_checks_and_validators_judge_the_whole_text():
    class Even(pydantic.BaseModel):
        digit: int = pydantic.Field(ge=1, le=2)

        @pydantic.field_validator("digit")
        @classmethod
        def even(cls, digit):
            assert digit % 2 == 0
            return digit

    model = always({"1": 0.6, "2": 0.3})
    assert gramrail.generate("Go.", model, schema=Even, best_effort=True).value.digit == 2
    stream = gramrail.stream("Go.", model, regex="x[12]", check=lambda text: text == "x2")
    assert list(stream) == ["x2"] and stream.result.stats.dead_ends > 0
    with pytest.raises(LimitError, match=r"Limits\.check_attempts \(3\)"):
        few = Limits(check_attempts=3)
        gramrail.generate("Go.", model, regex="[12]", check=lambda text: False, limits=few)


@pytest.mark.parametrize(
    "option", [{"sampler": "smc"}, {"draft": "copy"}, {"corpus": ["a"]}, {"reasoning": True}]
)
def test_options_for_causal_models_are_refused(option):
    with pytest.raises(GramrailError, match=f"{next(iter(option))}: needs a causal model"):
        gramrail.Generator(always({}), **option)


def test_mistakes_with_policies_and_models_are_named():
    class Counting(policies.Policy):
        def choose(self, step):
            return [0]

    with pytest.raises(GramrailError, match="policy: is for diffusion models"):
        gramrail.Generator(random_model(), policy="threshold")
    with pytest.raises(GramrailError, match="policy: is for diffusion models"):
        gramrail.complete("a", regex="ab", model=random_model(), policy="threshold")
    with pytest.raises(GramrailError, match="delimiters: must be a list"):
        policies.AdaBlock(delimiters=None)
    with pytest.raises(GramrailError, match="show_template: cannot be off"):
        gramrail.infill([...], model=always({}), show_template=False)
    with pytest.raises(LimitError, match=r"^prompt: takes"):
        gramrail.infill([...], model=random_masked_lm(), prompt="ab " * 999)
    with pytest.raises(GramrailError, match="policy: must be"):
        gramrail.Generator("no/such-model", policy="fastest")
    with pytest.raises(GramrailError, match="a bool for each"):
        gramrail.generate("Go.", always({}), policy=Counting())
    broken = function_denoiser(lambda ids: torch.full((len(ids), 1000), torch.nan))
    with pytest.raises(GramrailError, match="logits hold nan"):
        gramrail.generate("Go.", broken, max_tokens=4)


def test_the_command_line_trains_a_filter_and_traces_the_canvas(tmp_path, monkeypatch):
    def run(*arguments):
        shared = ["--model", "tiny", "--schema", "person.json", "--max-tokens", "24"]
        return CliRunner().invoke(app, [*arguments, *shared], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    model = random_masked_lm()
    model.hf_model.save_pretrained("tiny")
    model.tokenizer.save_pretrained("tiny")
    (tmp_path / "person.json").write_text(json.dumps(Person.model_json_schema()))
    (tmp_path / "prompts.txt").write_bytes(b"Ada is 36.\r\n\r\nAlan is 41.\r\n")
    for output, message in [("prompts.txt", "holds the prompts"), ("no/f.json", "does not exist")]:
        with pytest.raises(GramrailError, match=message):
            run("train-filter", "prompts.txt", "-o", output)
    assert "learn2pd:f.json" in run("train-filter", "prompts.txt", "-o", "f.json").stderr
    (tmp_path / "old.json").write_text("mine")
    with pytest.raises(GramrailError, match=r"old\.json: exists already"):
        run("train-filter", "prompts.txt", "-o", "old.json")
    assert (tmp_path / "old.json").read_text() == "mine"
    run("train-filter", "prompts.txt", "-o", "old.json", "--overwrite")
    assert json.loads((tmp_path / "old.json").read_text())["version"] == 1

    done = run("generate", "Ada is 36.", "--policy", "learn2pd:f.json", "--trace")
    assert Person.model_validate_json(done.stdout)
    canvases = [line for line in done.stderr.split("\n") if line[:4].strip().isdigit()]
    assert canvases[0] == '   0  {"name": "░░░", "age":░░░}'
    assert len(canvases) > 2 and "░" not in canvases[-1]
