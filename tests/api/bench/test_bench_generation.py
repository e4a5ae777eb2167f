import pytest

from gramrail.bench import generation
from gramrail.bench.cases import BenchCase, LabelledInstance
from gramrail.bench.engines import installed_version
from gramrail.bench.generation import AnswerWriter, Generation, GenerationTask
from gramrail.bench.quality import extraction_prompt, is_extraction, json_part, right_fields
from gramrail.bench.workers import TaskFailure
from toy_models import reciting

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
CASE = BenchCase(
    "a", "labelled", "JME", SCHEMA, (LabelledInstance({"name": "Ada", "age": 36}, True),)
)
TASK = GenerationTask("quality", CASE)


@pytest.fixture
def writer(monkeypatch):
    def build(engine, answer, max_tokens=60):
        if engine != "free" and installed_version(engine) is None:
            pytest.skip(f"{engine} is not installed")
        monkeypatch.setattr(generation, "load", lambda name, **_: reciting(name))
        return AnswerWriter(engine, answer, max_tokens)

    return build


@pytest.mark.parametrize("engine", ["gramrail", "llguidance", "xgrammar", "outlines", "free"])
def test_every_engine_lets_a_valid_answer_through_and_it_is_scored(writer, engine):
    answer = '{"name": "Ada", "age": 41}'
    result = Generation.of(writer(engine, answer)(TASK), TASK)
    assert (result.text, result.finish, result.judgement) == (answer, "stop", "valid")
    assert (result.right_fields, result.fields) == (1, 2)


def test_only_the_free_baseline_can_break_the_schema(writer):
    answer = '{"name": "Ada", "age": "36"}'
    assert writer("free", answer)(TASK).judgement == "invalid"
    held = writer("gramrail", answer)(TASK)
    assert held.judgement == "valid" or held.finish == "length"


def test_running_out_of_tokens_is_recorded(writer):
    answer = '{"name": "' + "z" * 50 + '", "age": 36}'
    results = [writer(engine, answer, 30)(TASK) for engine in ("gramrail", "free")]
    assert [(r.finish, r.judgement) for r in results] == [
        ("length", "invalid"),
        ("length", "invalid"),
    ]


def test_a_refusal_or_timeout_scores_nothing(writer):
    dangling = GenerationTask("generation", BenchCase("b", "bare", "", {"$ref": "#/$defs/absent"}))
    assert writer("gramrail", "1")(dangling).finish == "refused"
    timeout = Generation.of(TaskFailure("timeout", ""), TASK)
    assert (timeout.compiled, timeout.right_fields, timeout.fields) == (False, 0, 2)


def test_the_prompt_states_facts_unless_the_record_has_its_own():
    data = {"userID": 7, "home_towns": [{"name": "Bath"}]}
    case = BenchCase(
        "a", "labelled", "JME", {}, (LabelledInstance(0, False), LabelledInstance(data, True))
    )
    facts = 'The user id is 7. The name of item 1 of home towns is "Bath".'
    assert extraction_prompt(case)[-1]["content"].endswith(facts)
    own = BenchCase("a", "labelled", "mine", {}, case.instances, prompt="Who?")
    assert extraction_prompt(own)[-1]["content"].endswith("\n\nWho?")
    assert is_extraction(own) and not is_extraction(
        BenchCase("a", "labelled", "mine", {}, own.instances)
    )


def test_fields_match_by_path_and_json_value():
    expected = {"a": 1.0, "b": [True, "x"], "c": [], "d": None}
    assert right_fields(expected, {"a": 1, "b": [1, "x"], "c": [], "e": None}) == 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Here:\n```json\n{"a": [1]}\n```\nDone.', '{"a": [1]}'),
        ('Sure! {"a": 1} is it.', '{"a": 1}'),
        ('"a [1]"', '"a [1]"'),
        ('{"a": {"b": 1}', '{"a": {"b": 1}'),
    ],
)
def test_a_free_answer_is_read_leniently_but_not_repaired(text, expected):
    assert json_part(text) == expected
