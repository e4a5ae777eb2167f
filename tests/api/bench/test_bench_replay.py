import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramrail.bench.cases import BenchCase, LabelledInstance
from gramrail.bench.engines import ENGINES, EngineCursor, MaskEngine, installed_version
from gramrail.bench.replay import Replayer, ReplayTask
from gramrail.bench.timings import Timings
from gramrail.bench.tokenizer import from_transformers, load_tokenizer

BYTES = load_tokenizer("bytes")


class Listed(MaskEngine):
    """Its schema is a pair: the texts that its masks allow, and those that advance takes."""

    refusals = (ValueError,)
    unsatisfiable = re.compile("empty")
    exact_masks = True

    def prepare(self, case):
        return case.schema

    def compile(self, prepared):
        if isinstance(prepared, str):
            raise ValueError(prepared)
        return [[[*text.encode(), 256] for text in texts] for texts in prepared]

    def start(self, compiled):
        written = []

        def following(texts):
            return {text[len(written)] for text in texts if text[: len(written)] == written}

        def fill():
            flags = np.zeros(32 * len(self.row), np.uint8)
            flags[list(following(compiled[0]))] = 1
            self.row[:] = np.packbits(flags, bitorder="little").view(np.int32)

        def advance(token):
            return token in following(compiled[1]) and not written.append(token)

        return EngineCursor(fill, advance)


def replay(engine, schema, valid=(), invalid=(), tokenizer=BYTES):
    instances = [LabelledInstance(d, True) for d in valid] + [
        LabelledInstance(d, False) for d in invalid
    ]
    return Replayer(engine)(
        ReplayTask.of(BenchCase("", "labelled", "", schema, instances), tokenizer)
    )


@pytest.mark.parametrize(
    ("valid", "invalid", "expected"),
    [
        ([12, 3], [1, 123, 4], ("pass", 5, [], [])),
        ([12, 1], [4], ("valid_rejected", 2, [1], [])),
        ([5], [4, 3], ("invalid_accepted", 1, [0], [2])),
        ([], [], ("pass", 0, [], [])),
    ],
)
def test_an_instance_needs_every_token_and_the_end(valid, invalid, expected):
    got = replay(Listed(BYTES), [["12", "3"]] * 2, valid, invalid)
    assert (got.verdict, got.right, got.valid_rejected, got.invalid_accepted) == expected


def test_every_step_is_timed_up_to_the_first_refused_token():
    assert replay(Listed(BYTES), [["12"]] * 2, [12], [1345]).masks.count == 3 + 2


@pytest.mark.parametrize(
    ("schema", "said"),
    [([["1", "2"], ["1"]], "advance refused it"), ([["1"], ["1", "2"]], "advance took it")],
)
def test_a_mask_that_disagrees_with_advance_fails_even_if_the_label_agrees(schema, said):
    result = replay(Listed(BYTES), schema, invalid=[2])
    assert result.verdict == "failed" and said in result.detail


@pytest.mark.parametrize(
    ("message", "valid", "invalid", "verdict", "right"),
    [
        ("empty", [], [1, 2], "pass", 2),
        ("empty", [1], [2], "valid_rejected", 1),
        ("empty", [], [], "refused", 0),
        ("unsupported", [], [1, 2], "refused", 0),
    ],
)
def test_only_a_refusal_as_unsatisfiable_answers_instances(message, valid, invalid, verdict, right):
    result = replay(Listed(BYTES), message, valid, invalid)
    assert (result.verdict, result.right, result.compiled) == (verdict, right, False)


@pytest.mark.parametrize("name", ENGINES)
def test_each_engine_follows_a_plain_schema_and_refuses_a_dangling_one(name):
    if installed_version(name) is None:
        pytest.skip(f"{name} is not installed")
    engine = ENGINES[name](BYTES)
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    result = replay(engine, schema, [{"a": "é"}, {"a": ""}], [{"a": 1}, {}])
    assert (result.verdict, result.right) == ("pass", 4)
    assert replay(engine, {"$ref": "#/$defs/absent"}, invalid=[1]).verdict == "refused"
    if engine.unsatisfiable:
        empty = {"type": "integer", "minimum": 2, "maximum": 1}
        assert replay(engine, empty, invalid=[1]).verdict == "pass"
        assert replay(engine, False, invalid=[1]).verdict == "pass"


@pytest.mark.parametrize("kind", ["byte_level_tokenizer", "space_marker_tokenizer"])
@pytest.mark.parametrize("text", ['{"name": "Ada"}', '"<|end|> ▁ é"', "7"])
def test_tokens_spell_the_text_exactly(kind, text):
    import toy_models

    tokenizer = from_transformers(getattr(toy_models, kind)())
    assert b"".join(tokenizer.tokens[token] for token in tokenizer.encode(text)) == text.encode()


@given(st.lists(st.lists(st.integers(1, 10**10), min_size=1), min_size=1))
def test_pooled_timings_agree_with_the_raw_durations(parts):
    pooled = Timings.pooled(map(Timings.of, parts))
    raw = np.concatenate(parts) / 1000
    assert pooled.mean_us() == pytest.approx(raw.mean())
    for share in (0.5, 0.99):
        exact = np.quantile(raw, share, method="inverted_cdf")
        assert pooled.quantile_us(share) == pytest.approx(exact, rel=0.011)
