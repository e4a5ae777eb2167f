"""Threads share the tables, get the answers of one thread, and never wait for another's search."""

import gc
import json
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from gramrail import Grammar, Matcher, Vocabulary
from gramrail.automata.dfa import mask_cache, table
from gramrail.automata.regular import derivatives, reach, terms
from gramrail.automata.vocabulary import index
from gramrail.grammar import DEFAULT_LIMITS
from gramrail.schemas.lowering import examples, liveness, source
from gramrail.schemas.reading import scalars
from mask_oracles import AWKWARD_VOCAB as VOCAB
from mask_oracles import allowed_ids

HUNG_SECONDS = 120

_numbers = count(1000)


def new_schema(number=None):
    """Its numbers and patterns are new to the process, so that no memo answers for them."""
    number = next(_numbers) if number is None else number
    link = {"anyOf": [{"$ref": "#"}, {"type": "integer", "maximum": number}]}
    properties = {
        "a": {"type": "string", "pattern": f"^(?!.*bb)[ab]{{2,}}(?:{number})?$"},
        "b": {"type": "array", "items": link, "uniqueItems": True, "minItems": 2},
    }
    return {"type": "object", "properties": properties, "required": ["a", "b"]}


def new_regex(number=None):
    return rf"(?=.*a)(?!.*ab)[abé]{{3,}}(?:{next(_numbers) if number is None else number})?"


def compile_a_schema():
    return Grammar.from_json_schema(new_schema())


def compile_a_regex():
    return Grammar.from_regex(new_regex())


def complete_a_document():
    return Matcher(compile_a_schema(), VOCAB).completion()


def mask_a_regex():
    return allowed_ids(Matcher(compile_a_regex(), VOCAB), VOCAB)


def fill_a_document():
    return Grammar.from_json_schema(new_schema(), whitespace="spaced").fill(["{", ..., "]}"])


def index_a_vocabulary():
    return Matcher(compile_a_regex(), Vocabulary([b"a", None], eos_ids=[1]))


def unrelated_work():
    matcher = Matcher(compile_a_schema(), Vocabulary(VOCAB.tokens, eos_ids=VOCAB.eos_ids))
    filled = compile_a_schema().fill(["{", ..., "]}"])
    return all([allowed_ids(matcher, VOCAB), matcher.completion(), mask_a_regex(), filled])


@pytest.fixture
def park(monkeypatch):
    """Starts a job on another thread, and stops it where it first calls `owner.name`."""
    parked, released, jobs = threading.Event(), threading.Event(), []

    def start(job, owner, name):
        function = getattr(owner, name)

        def parking(*arguments):
            if not parked.is_set():
                parked.set()
                released.wait()
            return function(*arguments)

        monkeypatch.setattr(owner, name, parking)
        jobs.append(pool.submit(job))
        assert parked.wait(HUNG_SECONDS)
        return pool

    with ThreadPoolExecutor(2) as pool:
        try:
            yield start
        finally:
            released.set()
    assert jobs[0].result()


@pytest.mark.parametrize(
    ("job", "owner", "name"),
    [
        (compile_a_schema, scalars, "read_string_rule"),
        (compile_a_schema, liveness.Liveness, "has_object"),
        (compile_a_regex, reach, "moves"),
        (complete_a_document, source.SchemaSource, "shape_form"),
        (complete_a_document, examples.Examples, "items"),
        (mask_a_regex, table, "moves"),
        (fill_a_document, source.SchemaSource, "shape_form"),
        (index_a_vocabulary, index, "build_trie"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_slow_job_holds_up_no_other_grammar(park, job, owner, name):
    assert unrelated_work()
    assert park(job, owner, name).submit(unrelated_work).result(HUNG_SECONDS)


def test_the_guesses_of_an_unfinished_search_stay_with_its_thread(park):
    grammar = compile_a_schema()

    def complete():
        return grammar.accepts(Matcher(grammar, VOCAB).completion())

    assert park(complete, examples.Examples, "items").submit(complete).result(HUNG_SECONDS)


def test_a_fork_amid_a_compilation_works_and_collects_garbage(park):
    assert unrelated_work()
    park(compile_a_schema, liveness.Liveness, "has_object")
    if not (child := os.fork()):
        succeeded = False
        try:
            succeeded = gc.isenabled() and unrelated_work()
        finally:
            os._exit(not succeeded)
    assert os.waitpid(child, 0)[1] == 0


def test_a_distance_that_another_thread_finds_amid_a_search_is_counted(monkeypatch):
    def no_shorter_than(length):  # Its `low` is 1, which tells the search nothing.
        return terms.complement(terms.length_between(0, length - 1))

    near, far = no_shorter_than(41), no_shorter_than(43)
    start = terms.union([terms.literal("a", near), terms.literal("b", far)])
    pop = reach.heappop

    def pop_after_the_other_thread(queue):
        if len(queue) > 1:
            near.distance, far.distance = 41, 43
        return pop(queue)

    monkeypatch.setattr(reach, "heappop", pop_after_the_other_thread)
    assert reach.distance(start, DEFAULT_LIMITS) == 42


def walk(grammar, seed):
    """Each mask of a random walk, and the length of a completion that the grammar accepts."""
    rng, matcher, seen, text = random.Random(seed), Matcher(grammar, VOCAB), [], b""
    for _ in range(20):
        ids, rest = allowed_ids(matcher, VOCAB), matcher.completion()
        assert grammar.accepts((text + rest).decode())
        seen.append((ids, len(rest)))
        if not (ids := [token for token in ids if VOCAB.tokens[token]]):
            break
        token = rng.choice(ids)
        assert matcher.advance(token)
        text += VOCAB.tokens[token]
    return seen


def answers(job):
    number, seed, (schema, regex) = job
    own = Grammar.from_json_schema(new_schema(number), whitespace="compact")
    filled = [schema.fill(['{"b":[', ..., "]", ..., "}"]), regex.fill(["b", ..., "é"])]
    assert json.loads(filled[0]) and schema.accepts(filled[0]) and regex.accepts(filled[1])
    return walk(schema, seed), walk(regex, seed), walk(own, seed)


@pytest.mark.parametrize("evicts", [False, True])
@pytest.mark.parametrize("rounds", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_threads_that_race_to_build_get_the_answers_of_one(rounds, evicts, monkeypatch):
    def jobs(number):
        monkeypatch.setattr(table, "_current", None)
        schema = Grammar.from_json_schema(new_schema(number), whitespace="compact")
        shared = schema, Grammar.from_regex(new_regex(number))
        return [(number, seed // 2, shared) for seed in range(4)]

    if evicts:
        monkeypatch.setattr(mask_cache, "CACHE_BYTES", 0)
        monkeypatch.setattr(table, "HEAVY_BYTES", 50_000)
        monkeypatch.setattr(derivatives, "REMEMBERED_STATES", 20)
    usual = sys.getswitchinterval()
    for _ in range(rounds):
        number = next(_numbers)
        sys.setswitchinterval(1e-6)
        try:
            with ThreadPoolExecutor(4) as pool:
                together = list(pool.map(answers, jobs(number)))
        finally:
            sys.setswitchinterval(usual)
        assert together == list(map(answers, jobs(number)))
    assert gc.isenabled()
