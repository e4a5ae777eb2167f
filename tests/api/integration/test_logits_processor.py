import copy
import gc
import json
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import jsonschema
import pytest
import torch
import transformers
from pydantic import AfterValidator

import gramrail
from gramrail import GramrailError, LimitError, LogitsProcessor, OutputError
from gramrail.automata.dfa import table
from gramrail.integration import following
from toy_models import END, TURN_END, byte_level_tokenizer, random_model, space_marker_tokenizer

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
CODE = "[a-z]{3}-[0-9]{4}"
MODES = {
    "greedy": {},
    "sampling": {"do_sample": True},
    "untruncated": {"do_sample": True, "top_k": 0},
    "several": {"do_sample": True, "num_return_sequences": 3},
    "beams": {"num_beams": 3, "num_return_sequences": 2},
    "sampled beams": {"num_beams": 3, "do_sample": True},
}


@pytest.fixture(scope="module")
def tokenizer():
    padded = copy.deepcopy(byte_level_tokenizer())
    padded.pad_token, padded.padding_side = END, "left"
    padded.chat_template = padded.chat_template.replace("}}: {{", "}}:\n{{")
    return padded


@pytest.fixture(scope="module")
def model(tokenizer):
    return random_model(pad_token_id=tokenizer.eos_token_id).hf_model


@pytest.fixture
def write(model, tokenizer):
    def write(prompts, processor=None, model=model, max_new_tokens=20, **options):
        torch.manual_seed(1)
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        processors = [] if processor is None else [processor]
        output = model.generate(
            **inputs, logits_processor=processors, max_new_tokens=max_new_tokens, **options
        )
        answers = output[:, inputs.input_ids.shape[1] :]
        return tokenizer.batch_decode(answers, skip_special_tokens=True)

    return write


def test_greedy_output_is_that_of_plain_masking(write, model, tokenizer):
    own = gramrail.Generator(
        gramrail.Model(model, tokenizer), sampler="mask", regex=CODE, fast_forward=False, chat=False
    )
    prompts = ["hello world", "no", "the answer is here"]
    assert write(prompts, LogitsProcessor(tokenizer, regex=CODE)) == [own(p).text for p in prompts]


@pytest.mark.parametrize("mode", MODES)
def test_each_prompt_of_a_padded_batch_keeps_its_constraint(write, tokenizer, mode):
    patterns = [CODE, "(yes|no)[.!]", "[0-9]{7}"]
    processor = LogitsProcessor(tokenizer, constraints=[{"regex": each} for each in patterns])
    texts = write(["hello world", "no", "no"], processor, **MODES[mode])
    copies = MODES[mode].get("num_return_sequences", 1)
    assert len(texts) == 3 * copies
    for row, text in enumerate(texts):
        assert re.fullmatch(patterns[row // copies], text)


@pytest.mark.parametrize("mode", MODES)
def test_answers_finish_within_a_budget(write, tokenizer, mode):
    processor = LogitsProcessor(tokenizer, schema=PERSON, max_tokens=14, best_effort=True)
    for text in write(["hello", "no"], processor, max_new_tokens=14, **MODES[mode]):
        jsonschema.validate(json.loads(text), PERSON)


def test_a_budget_raises_only_when_it_changes_the_answer(write, tokenizer):
    roomy = write(["hello"], LogitsProcessor(tokenizer, regex=CODE, max_tokens=20))
    assert roomy == write(["hello"], LogitsProcessor(tokenizer, regex=CODE))
    with pytest.raises(OutputError, match="does not fit max_tokens=3"):
        write(["hello"], LogitsProcessor(tokenizer, regex="[a-z]+[.]{2}[a-z]*", max_tokens=3))


@pytest.mark.parametrize("mode", [*MODES, "lookup"])
def test_a_text_that_the_call_cuts_is_never_returned(write, tokenizer, mode):
    options = MODES.get(mode, {"prompt_lookup_num_tokens": 4})
    fast = gramrail.custom_generate(tokenizer, regex="[a-z]+[.]{9}")
    for hook in (
        {"processor": LogitsProcessor(tokenizer, regex="[a-z]+[.]{9}")},
        {"custom_generate": fast},
    ):
        with warnings.catch_warnings(action="ignore"), pytest.raises(OutputError, match="not fit"):
            write(["hello"], max_new_tokens=11, **hook, **options)


@pytest.mark.parametrize("mode", [*MODES, "lookup"])
def test_a_text_that_a_criterion_cuts_is_never_returned(write, tokenizer, mode):
    options = MODES.get(mode, {"prompt_lookup_num_tokens": 4})
    regex = "a=[0-9]{12};"

    def stopping_at(text):
        return {"stopping_criteria": [transformers.StopStringCriteria(tokenizer, text)]}

    for hook in (
        {"processor": LogitsProcessor(tokenizer, regex=regex)},
        {"custom_generate": gramrail.custom_generate(tokenizer, regex=regex)},
    ):
        with warnings.catch_warnings(action="ignore"):
            for stop in ({"max_time": 1e-9}, stopping_at("=")):
                with pytest.raises(OutputError, match="a stopping criterion"):
                    write(["hello"], **hook, **stop, **options)
            texts = write(["hello"], **hook, **stopping_at(";"), **options)
        assert {bool(re.fullmatch(regex, text)) for text in texts} == {True}


def test_a_criterion_is_asked_once_a_step_and_may_end_a_whole_document(write, tokenizer):
    lengths = []

    def closed(input_ids, scores):
        lengths.append(input_ids.shape[1])
        return torch.tensor(["]" in text for text in tokenizer.batch_decode(input_ids)])

    processor = LogitsProcessor(tokenizer, schema={"const": [1]})
    (text,) = write(["hello"], processor, max_new_tokens=200, stopping_criteria=[closed])
    assert json.loads(text) == [1] and len(set(lengths)) == len(lengths) > 1


def test_a_budget_that_is_too_small_is_an_error(write, tokenizer):
    with pytest.raises(LimitError, match="max_tokens=2 is too small"):
        write(["hello"], LogitsProcessor(tokenizer, schema=PERSON, max_tokens=2))


@pytest.mark.parametrize("budget", [None, 12])
@pytest.mark.parametrize("drafts", ["assistant", "lookup", "foreign"])
def test_drafts_are_undone(write, tokenizer, drafts, budget):
    other = space_marker_tokenizer()
    options = {
        "assistant": {"assistant_model": random_model(hidden_size=8).hf_model},
        "lookup": {"prompt_lookup_num_tokens": 4},
        "foreign": {
            "assistant_model": random_model(other).hf_model,
            "assistant_tokenizer": other,
            "tokenizer": tokenizer,
        },
    }[drafts]
    pattern = "[ab]{9}-[0-9]{2}"
    processor = LogitsProcessor(tokenizer, regex=pattern, max_tokens=budget)
    prompt = ["abbaab-12 aab bba"]
    assert write(prompt, processor, **options) == write(prompt, processor)
    if drafts != "foreign":
        assert re.fullmatch(pattern, write(prompt, processor, do_sample=True, **options)[0])


def test_a_second_call_starts_afresh_even_if_its_prompt_extends_the_first(write, tokenizer):
    processor = LogitsProcessor(tokenizer, regex=CODE)
    (first,) = write(["1"], processor)
    for prompt in ("1", "1" + first[0], "1" + first, "1" + first + END, "2"):
        assert write([prompt], processor) == write([prompt], LogitsProcessor(tokenizer, regex=CODE))
    assert not processor._rows


def test_threads_share_a_processor(write, tokenizer):
    processor, prompts = LogitsProcessor(tokenizer, regex=CODE), [["yes"], ["no"]] * 4
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda prompt: write(prompt, processor), prompts))
    assert shared == [write(prompt, processor) for prompt in prompts[:2]] * 4


def test_memory_stays_flat_over_many_schemas(monkeypatch):
    monkeypatch.setattr(table, "HEAVY_BYTES", 20_000)
    bare = space_marker_tokenizer()
    ids, scores, blocks = torch.tensor([[5]]), torch.zeros(1, len(bare)), []
    for number in range(601):
        LogitsProcessor(bare, schema={"required": [f"key {number}"]})(ids, scores)
        if number % 300 == 0:
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < 10 * 300  # A kept schema would take dozens of blocks.


def test_a_pipeline_continues_a_prefilled_answer(model, tokenizer):
    pipe = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    processor = LogitsProcessor(tokenizer, schema=PERSON, max_tokens=20, best_effort=True)
    question = {"role": "user", "content": "Who?"}
    chats = [[question, {"role": "assistant", "content": '{"name": "Ada", "age":'}], [question]]
    for chat in chats:
        (output,) = pipe(chat, logits_processor=[processor], max_new_tokens=20)
        person = json.loads(output["generated_text"][-1]["content"])
        jsonschema.validate(person, PERSON)
        assert (person["name"] == "Ada") == (len(chat) == 2)


def test_a_prefill_can_be_named_for_each_prompt(write, tokenizer):
    processor = LogitsProcessor(tokenizer, regex=CODE, prefill=["ab", "abc-1"])
    first, second = write(["Code: ab", "Code: abc-1"], processor)
    assert re.fullmatch(CODE, "ab" + first) and re.fullmatch("[0-9]{3}", second)


def test_an_open_turn_is_a_lead_in_unless_it_starts_like_an_answer(write, tokenizer):
    processor = LogitsProcessor(tokenizer, regex=CODE)
    for turn in ("Code: ", "abc-1234 and ", "abc" + TURN_END):
        assert re.fullmatch(CODE, write(["assistant:\n" + turn], processor)[0])
    with pytest.raises(GramrailError, match='pass prefill=""'):
        write(["assistant:\nab7"], processor)


def test_the_ends_of_text_of_the_call_count(write, tokenizer):
    processor = LogitsProcessor(tokenizer, regex="a[a-z]*")
    stop = tokenizer.convert_tokens_to_ids(TURN_END)
    options = {"eos_token_id": stop, "sequence_bias": [[[stop], 100.0]]}
    assert len(tokenizer.encode(write(["no"], processor, **options)[0])) == 1


def test_the_constraint_overrules_other_processors(write, tokenizer):
    processor = LogitsProcessor(tokenizer, regex="z{6}")
    assert write(["no"], processor, no_repeat_ngram_size=1, min_new_tokens=12) == ["z" * 6]


def test_logits_may_be_wider_than_the_tokenizer(write, tokenizer):
    wide = random_model(vocab_size=len(tokenizer) + 500).hf_model
    processor = LogitsProcessor(tokenizer, regex=CODE)
    assert re.fullmatch(CODE, write(["no"], processor, model=wide, do_sample=True)[0])


def by_hand(tokenizer, **options):
    """A function that gives what a new processor allows after each of some texts."""
    processor = LogitsProcessor(tokenizer, **options)

    def allowed(*texts):
        ids = torch.tensor([tokenizer.encode(text) for text in texts])
        scores = processor(ids, torch.zeros(len(texts), len(tokenizer)))
        return [tokenizer.decode(row.isfinite().nonzero().flatten()) for row in scores]

    return allowed


def test_in_a_loop_of_ones_own_state_follows_the_tokens(tokenizer):
    allowed = by_hand(tokenizer, constraints=[{"regex": "x[12]"}, {"regex": "z[34]"}])
    assert allowed("!", "?") == ["x", "z"]
    assert allowed("?z", "!x") == ["34", "12"]
    assert allowed("!x1", "!x2") == [END, END]
    assert allowed("!x1" + END, "!x2" + END) == [END, END]
    assert allowed("!x", "!x") == ["12", "12"]
    assert allowed("#", "#") == ["x", "z"]
    assert allowed("#%", "#%") == ["x", "z"]
    assert allowed("?", "!") == ["x", "z"]
    assert allowed("!", "?") == ["x", "z"]


@pytest.mark.parametrize(
    "steps",
    [
        {"!": "x", "!xz1": "2", "!xz12" + END * 2: END, "!x": "z"},
        {"!": "x", "!x": "z", "!x#": "x", "!x##": "x", "!xz": "1"},
        {"!": "x", "?": "x", "!x": "z", "?x": "z", "!xz": "1"},
        {"!": "x", "!xz12": END, "!xz12" + END + "?": "x", "!xz12?#": "x"},
        {"assistant:\n": "x", "assistant:\nx": "z", "assistant:\nx#": END, "assistant:\nxz": "1"},
    ],
    ids=["leaps", "rejected drafts", "turns", "longer prompts", "drafts in a chat"],
)
def test_a_loop_of_ones_own_may_move_in_any_way(tokenizer, steps):
    allowed = by_hand(tokenizer, regex="xz12")
    assert {text: allowed(text)[0] for text in steps} == steps


def test_rows_may_join_and_leave_a_loop_of_ones_own(tokenizer):
    allowed = by_hand(tokenizer, regex="xz12")
    assert allowed("!", "?") == ["x", "x"]
    assert allowed("?x", "##") == ["z", "x"]
    assert allowed("##x", "!xz", "?xz") == ["z", "1", "1"]


def test_a_loop_of_ones_own_keeps_only_recent_prompts(tokenizer, monkeypatch):
    monkeypatch.setattr(following, "_RESTING_TOKENS", 5000)
    processor, scores = LogitsProcessor(tokenizer, regex="x"), torch.zeros(1, len(tokenizer))
    for first in range(2, 30):
        processor(torch.tensor([[first]]), scores)
    assert len(processor._own_loops._tracks) == 10


@pytest.mark.parametrize(
    ("prompt", "prefill"),
    [
        ('As in {"name": "Al", "age": 4}: ', '{"name": "A'),
        ("assistant:\nHere it is: ", '{\n "age": 3,'),
        ('As in {"name": "Al", "age": 4}', ""),
        ('Start with "{', ""),
        ('user:\nMend {"name": "A' + TURN_END, ""),
    ],
)
def test_an_open_json_value_is_continued_without_a_chat(write, tokenizer, prompt, prefill):
    processor = LogitsProcessor(tokenizer, schema=PERSON, max_tokens=20, best_effort=True)
    fast = gramrail.custom_generate(tokenizer, schema=PERSON, best_effort=True)
    for options in ({"processor": processor}, {"custom_generate": fast}):
        jsonschema.validate(json.loads(prefill + write([prompt + prefill], **options)[0]), PERSON)


def test_a_template_without_a_generation_prompt_still_shows_the_open_turn(tokenizer):
    bare = copy.deepcopy(tokenizer)
    bare.chat_template = "{% for each in messages %}[I] {{ each.content }} [/I]{% endfor %}"
    assert by_hand(bare, regex="xz12")("[I] Hi [/I] xz") == ["1"]
    assert by_hand(bare, schema=list[str])('[I] Mend ["a [/I]')[0].startswith("[")


def test_a_smaller_budget_of_the_call_counts(write, tokenizer):
    processor = LogitsProcessor(tokenizer, schema=PERSON, max_tokens=99, best_effort=True)
    jsonschema.validate(json.loads(write(["no"], processor, max_new_tokens=14)[0]), PERSON)
    with pytest.raises(LimitError, match="max_new_tokens=2 is too small"):
        write(["no"], processor, max_new_tokens=2)


def test_an_encoder_decoder_model_is_held(tokenizer):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    ends = {"decoder_start_token_id": 0, "eos_token_id": 0}
    config = transformers.T5Config(vocab_size=len(tokenizer), **sizes, **ends)
    output = transformers.T5ForConditionalGeneration(config).generate(
        **tokenizer(["no"], return_tensors="pt"),
        logits_processor=[LogitsProcessor(tokenizer, regex=CODE, eos_ids=torch.tensor([0]))],
        num_beams=2,
        max_new_tokens=12,
    )
    assert re.fullmatch(CODE, tokenizer.decode(output[0], skip_special_tokens=True))


def test_what_is_no_tensor_is_named(tokenizer):
    with pytest.raises(GramrailError, match="input_ids: must be a torch tensor, not list"):
        LogitsProcessor(tokenizer, regex=CODE)([[1]], torch.zeros(1, len(tokenizer)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a constraint"),
        ({"regex": "[a-"}, "unterminated"),
        ({"shema": PERSON}, "shema: no such option"),
        ({"constraints": [PERSON]}, r"constraints\[0\]"),
        ({"constraints": [{"regex": "a"}] * 2}, "entries for 2 prompts, but the batch has 4"),
        ({"regex": "a", "prefill": "o"}, "breaks the constraint"),
        ({"regex": "ab", "prefill": "a"}, "prefill: the prompt does not end with 'a'"),
        ({"schema": [PERSON] * 4}, "schema: one for each prompt is given as constraints="),
        ({"regex": "a", "max_tokens": -1}, "max_tokens"),
    ],
)
def test_bad_arguments_are_named(write, tokenizer, options, message):
    with pytest.raises(GramrailError, match=message):
        write(["no"] * 4, LogitsProcessor(tokenizer, **options))


@pytest.mark.parametrize("prompts", [["hello"], ["hello world", "no"]])
def test_the_fast_loop_gives_what_the_processor_gives(model, tokenizer, prompts):
    inputs = tokenizer(prompts, return_tensors="pt", padding=True) | {"max_new_tokens": 20}
    pattern = "[a-z]{2,9}[0-9]"
    fast = gramrail.custom_generate(tokenizer, regex=pattern)
    slow = model.generate(**inputs, logits_processor=[LogitsProcessor(tokenizer, regex=pattern)])
    with warnings.catch_warnings(action="error"):
        assert torch.equal(model.generate(**inputs, custom_generate=fast), slow)


def test_the_fast_loop_saves_passes_and_keeps_the_budget(write, model, tokenizer):
    fast, passes = gramrail.custom_generate(tokenizer, schema=PERSON, best_effort=True), []
    write(["no"], custom_generate=fast)
    hook = model.model.register_forward_hook(lambda *_: passes.append(1))
    (text,) = write(["no"], custom_generate=gramrail.custom_generate(tokenizer, choices=["x" * 15]))
    hook.remove()
    assert text == "x" * 15 and len(passes) < 8
    texts = write(["no", "yes"], custom_generate=fast, **MODES["several"])
    assert texts == write(["no", "yes"], custom_generate=fast, **MODES["several"])
    assert len(set(texts)) == 6
    for text in texts:
        jsonschema.validate(json.loads(text), PERSON)


@pytest.mark.parametrize("options", [{"num_beams": 2}, {"repetition_penalty": 9.0}])
def test_what_the_fast_loop_cannot_do_is_left_to_transformers(write, tokenizer, options):
    fast = gramrail.custom_generate(tokenizer, regex=CODE)
    with pytest.warns(UserWarning, match="slower loop, because of (num_beams|Repetition)"):
        texts = write(["no"], custom_generate=fast, **options)
    assert texts == write(["no"], LogitsProcessor(tokenizer, regex=CODE), **options)


def test_the_fast_loop_feeds_a_streamer(write, tokenizer):
    streamer = transformers.TextIteratorStreamer(
        tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=10
    )
    fast = gramrail.custom_generate(tokenizer, regex=CODE)
    assert write(["no"], custom_generate=fast, streamer=streamer) == ["".join(streamer)]


def test_checks_need_the_fast_loop(write, tokenizer):
    options = {"regex": "[a-z]{4}", "check": lambda text: set(text) <= {"q"}}
    assert write(["no"], custom_generate=gramrail.custom_generate(tokenizer, **options)) == ["qqqq"]
    with pytest.raises(GramrailError, match="check: needs a loop that can back up"):
        LogitsProcessor(tokenizer, **options)


def test_validators_hold_on_every_loop(write, tokenizer):
    def refuse(flag):
        raise ValueError("no flag will do")

    schema = Annotated[bool, AfterValidator(refuse)]
    fast = gramrail.custom_generate(tokenizer, schema=schema)
    for options in (
        {"processor": LogitsProcessor(tokenizer, schema=schema)},
        {"custom_generate": fast},
        {"custom_generate": fast, "num_beams": 2},
    ):
        with warnings.catch_warnings(action="ignore"), pytest.raises(OutputError, match="no flag"):
            write(["no"], max_new_tokens=99, **options)


@pytest.mark.parametrize("options", [{"regex": CODE}, {"regex": CODE, "check": lambda _: True}])
def test_the_fast_loop_ends_with_the_id_that_the_model_chose(tokenizer, options):
    ends = tokenizer.convert_tokens_to_ids([END, TURN_END])
    model = random_model(eos_token_id=ends, pad_token_id=ends[0]).hf_model
    inputs = tokenizer(list("abcdefgh"), return_tensors="pt") | {"max_new_tokens": 12}
    plain = model.generate(**inputs, logits_processor=[LogitsProcessor(tokenizer, regex=CODE)])
    fast = gramrail.custom_generate(tokenizer, fast_forward=False, **options)
    assert {next(token for token in row if token in ends) for row in plain.tolist()} == {*ends}
    assert model.generate(**inputs, custom_generate=fast).equal(plain)


def test_continuous_batching_does_not_drop_a_constraint_in_silence(write, model, tokenizer):
    processor = LogitsProcessor(tokenizer, regex=CODE)
    fast = gramrail.custom_generate(tokenizer, regex=CODE)
    for options in ({"processor": processor}, {"custom_generate": fast}):
        with pytest.raises(GramrailError, match=r'"paged": .* would ignore the constraint'):
            write(["a"], cache_implementation="paged", **options)
    with pytest.raises(GramrailError, match="generate_batch: "):
        model.generate_batch([[5]], logits_processor=[processor])
    assert model.generate_batch([]) == {}
