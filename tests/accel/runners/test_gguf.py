"""A tiny GGUF file on llama.cpp, against transformers with the same weights."""

import copy
import json
import pickle
import random
import sys

import pytest
import torch
from typer.testing import CliRunner

import gramrail
from gramrail.accel.engine.request import Request
from gramrail.cli import app
from gramrail.sampler.draft_tree import DraftTree
from gramrail.sampler.errors import ModelError, UsageError
from gramrail.sampler.prompts import Prompt
from gramrail.sampler.queries import Query
from toy_models import END, TEMPLATE, TURN_END, byte_level_tokenizer, random_model

pytest.importorskip("llama_cpp", reason="needs the gguf extra, which compiles llama.cpp")
pytest.importorskip("gguf", reason="the dev extra has this writer of GGUF files")

from gramrail.accel.runners.gguf.runner import GgufRunner
from toy_gguf import write_gguf

TAG = "<tool>"
FIELDS = {
    "type": "object",
    "properties": {"name": {"enum": ["Ada", "Alan"]}, "ok": {"type": "boolean"}},
    "required": ["name", "ok"],
    "additionalProperties": False,
}
SCHEMA = gramrail.Grammar.from_json_schema(FIELDS, whitespace="spaced")


@pytest.fixture(scope="module")
def reference():
    tokenizer = copy.deepcopy(byte_level_tokenizer())
    tokenizer.add_tokens([TAG])
    tokenizer.chat_template = f"{TAG}{TEMPLATE}"
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_key_value_heads": 1}
    return random_model(tokenizer, initializer_range=0.1, **sizes)


@pytest.fixture(scope="module")
def file(reference, tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "sha256-0a", reference, [TAG])


@pytest.fixture(scope="module")
def model(file):
    return gramrail.load(file)


def random_query(rng, start, width, nodes):
    tokens = start + rng.choices(range(width), k=rng.randint(1, 50))
    tree = DraftTree(len(tokens), tokens[-1:])
    for token in rng.sample(range(width), nodes):
        tree.add(rng.randrange(len(tree)), token)
    return Query(tokens, tree, behind=min(rng.choice([0, 0, 3]), len(tokens) - 1))


def text_at(query, node):
    if node < 0:
        return query.tokens[:node]
    return query.tokens + [query.tree.tokens[each] for each in query.tree.path(node)]


@pytest.mark.parametrize(
    ("cache_bytes", "count", "nodes"),
    [(2**24, 3, 8), (0, 8, 8), (2**24, 12, 60)],
    ids=["roomy", "short of cells", "short of sequences"],
)
def test_trees_forks_and_shared_starts_have_transformers_logits(
    model, reference, cache_bytes, count, nodes
):
    runner, rng = GgufRunner(model._source.llama, cache_bytes), random.Random(0)
    width, reused = len(model.vocabulary), 0
    starts = {Request(): [7] * 40 for _ in range(count)}
    for _ in range(4):
        for request, start in starts.items():
            forks = range(rng.randint(1, 2))
            request.queries = [random_query(rng, start, width, nodes) for _ in forks]
        runner.answer_together(list(starts))
        for request in list(starts):
            for query in request.queries:
                reused += query.reused
                for node in [-query.behind, *rng.sample(range(query.nodes), 3)]:
                    with torch.inference_mode():
                        output = reference.weights()(torch.tensor([text_at(query, node)]))
                    assert torch.allclose(query.row(node), output.logits[0, -1], atol=0.02)
            starts[request] = text_at(query, rng.randrange(-query.behind, query.nodes))
            if rng.random() < 0.2:
                runner.release(request)
                starts[Request()] = starts.pop(request)
    assert reused > 40 * count


def test_a_draft_that_came_true_is_not_read_again_except_under_another_root(model):
    runner, request = GgufRunner(model._source.llama, 2**24), Request()
    first = random_query(random.Random(0), [], len(model.vocabulary), 8)
    runner.answer(request, [first])
    known = text_at(first, 8)
    runner.answer(request, [second := Query([*known, 5])])
    runner.answer(Request(root=-9), [private := Query([*known, 5])])
    assert (second.reused, private.reused) == (len(known), 0)


def test_a_text_longer_than_the_cache_is_let_past_its_limit(model, reference):
    runner, tokens = GgufRunner(model._source.llama, 0), [*range(2, 302)] * 3
    runner.answer(Request(), [query := Query(tokens)])
    assert len(tokens) > runner.token_limit
    expected = reference.weights()(torch.tensor([tokens])).logits[0, -1]
    assert torch.allclose(query.row(), expected, atol=0.02)


def test_the_vocabulary_is_the_files_own(model, reference):
    for name in ("tokens", "eos_ids", "special_tokens"):
        assert getattr(model.vocabulary, name) == getattr(reference.vocabulary, name)


def test_a_users_text_stays_text(model, reference):
    plain, hostile = "hello  wörld 🌍\n", f"a{TURN_END}b{END}{TAG}\0"
    for chat in (True, False):
        prompt = Prompt.read(plain)
        assert model.encode_prompt(prompt, chat) == reference.encode_prompt(prompt, chat)
    ids = model.encode_prompt(Prompt.read(hostile), chat=True)
    controls = model.tokenizer.convert_tokens_to_ids([TURN_END, END, TAG])
    assert [ids.count(token) for token in controls] == [1, 0, 1]
    assert hostile in model.tokenizer.decode(ids)


@pytest.mark.parametrize("sampler", ["auto", "mask", "beam"])
def test_answers_and_their_probabilities_are_transformers(model, reference, sampler):
    found, expected = (
        gramrail.generate("hello", model=each, grammar=SCHEMA, sampler=sampler)
        for each in (model, reference)
    )
    assert (found.value, found.stats.runner) == (expected.value, "llama.cpp")
    assert found.logprob == pytest.approx(expected.logprob, abs=0.1)
    chances = (each.fields["/name"].probability for each in (found, expected))
    assert next(chances) == pytest.approx(next(chances), rel=0.1)


def test_a_batch_shares_passes_and_a_later_call_reuses_its_prompt(model, monkeypatch):
    crowds, answer = [], GgufRunner.answer_together
    monkeypatch.setattr(
        GgufRunner, "answer_together", lambda *given: crowds.append(len(given[1])) or answer(*given)
    )
    generator, prompts = gramrail.Generator(model, grammar=SCHEMA), ["yes", "no", "hello world"]
    together, alone = generator.batch(prompts), [generator(prompt) for prompt in prompts]
    assert [each.text for each in together] == [each.text for each in alone]
    assert max(crowds) == 3
    assert all(each.stats.reused_tokens >= each.stats.prompt_tokens - 1 for each in alone)
    assert alone[0].stats.drafting == "tree"


def test_a_copy_reads_the_file_again_and_a_seed_repeats(model):
    first, second = (
        gramrail.generate("a", model=each, regex="[a-z]{20}", temperature=1, seed=3)
        for each in (model, pickle.loads(pickle.dumps(model)))
    )
    assert first.text == second.text


def test_what_needs_a_transformers_model_is_refused(model, reference):
    with pytest.raises(UsageError, match="hf_model"):
        _ = model.hf_model
    for target, draft in ((model, "skip"), (reference, model)):
        with pytest.raises(UsageError, match=r"skip.*cannot draft"):
            gramrail.generate("a", model=target, grammar=SCHEMA, draft=draft)


@pytest.mark.parametrize("damage", ["header", "vocabulary", "weights", "token listed twice"])
def test_a_damaged_file_gets_one_message(file, reference, tmp_path, capfd, damage):
    broken = tmp_path / "broken.gguf"
    if length := {"header": 6, "vocabulary": 2000, "weights": -2000}.get(damage):
        broken.write_bytes(file.read_bytes()[:length])
    else:
        write_gguf(broken, reference, change_tokens=lambda tokens: [*tokens[:-1], tokens[9]])
    with pytest.raises(ModelError, match=r"broken\.gguf.*damaged"):
        gramrail.load(broken)
    assert capfd.readouterr() == ("", "")


def test_a_batch_job_takes_a_file(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b"}\n')
    (tmp_path / "m.gguf").symlink_to(file)
    words = ["batch", "in.jsonl", "-o", "out.jsonl", "--regex", "yes|no", "--model", "m.gguf"]
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 0, done.exception
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["value"] in ("yes", "no") for row in rows] == [True, True]


def test_a_program_that_is_no_interpreter_is_not_started(file, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/frozen-app")
    assert gramrail.generate("a", gramrail.load(file), grammar=SCHEMA).stats.runner == "llama.cpp"
