"""Times the constraints whose cost could grow with the text, beside llguidance where it takes them.

Each figure comes from a fresh fork, in which the vocabulary is indexed and nothing else is known.
Times are CPU time. A token costs one mask and one advance, and the first mask counts.
"""

from __future__ import annotations

import argparse
import gc
import json
import multiprocessing
import random
import resource
import uuid
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from operator import add
from time import process_time as clock
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console

from gramrail import Grammar, GramrailError, LimitError, Matcher, Vocabulary
from gramrail.bench.engines import installed_version
from gramrail.bench.tables import new_table
from gramrail.bench.tokenizer import LLAMA3, Tokenizer, load_tokenizer

MEMORY = 8 * 2**30
SYLLABLES = ["".join(pair) for pair in product("bcdfghklmnprstvz", "aeiou")]
PROSE = "the old river runs past a small town where people still talk about its great flood"
SMILES = """root ::= frag
frag ::= unit (run | side)*
run ::= (link? unit)+
side ::= "(" link? frag+ ")"
unit ::= ("C" | "N" | "O" | "S" | "F" | "Cl" | "Br" | "c" | "n" | "o") [1-9]?
link ::= "-" | "=" | "#"
"""
MOLECULES = ("CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C(=O)N2C)C", "C(CC(C)(CCN(CC)CCl)CO)")
MARKUP = """start: block+
block: (inline | list)+ "\\n"?
inline: (WORD | " " | "*" inline+ "*")+
list: ("- " inline "\\n")+
WORD: /[a-z]+/
"""


class NoFigureError(Exception):
    """Its message stands in the table."""


class Case(NamedTuple):
    notation: str
    """"json_schema", "regex", "lark" or "gbnf"; or "built", where the source makes a `Grammar`."""
    source: Any
    text: str = ""


def names(count: int) -> list[str]:
    numbers = random.Random(0).sample(range(len(SYLLABLES) ** 3), count)
    return ["".join(SYLLABLES[n // 80**place % 80] for place in range(3)) for n in numbers]


def prose(words: int) -> str:
    return " ".join(random.Random(0).choices(PROSE.split(), k=words))


def shuffled(values: Any) -> list[Any]:
    return random.Random(1).sample(list(values), len(values))


def closed(**properties: Any) -> dict[str, Any]:
    members = {"properties": properties, "required": [*properties], "additionalProperties": False}
    return {"type": "object", **members}


def document(schema: Any, value: Any) -> Case:
    return Case("json_schema", schema, json.dumps(value))


def unique(items: Any, values: list[Any]) -> Case:
    return document({"type": "array", "uniqueItems": True, "items": items}, values)


def unique_objects(size: int) -> Case:
    items = closed(id={"type": "integer"}, name={"type": "string"})
    return unique(items, [{"id": n // 2, "name": name} for n, name in enumerate(names(size))])


def unique_uuids(size: int) -> Case:
    draw = random.Random(0).getrandbits
    values = [str(uuid.UUID(int=draw(128), version=4)) for _ in range(size)]
    return unique({"type": "string", "format": "uuid"}, values)


def unique_pairs(size: int) -> Case:
    side = {"type": "integer", "minimum": 0, "maximum": 99}
    pairs = shuffled([*product(range(100), repeat=2)])[:size]
    return unique({"type": "array", "items": side, "minItems": 2, "maxItems": 2}, pairs)


def contained(size: int) -> Case:
    schema = {"type": "array", "contains": {"type": "integer", "minimum": 5}, "minContains": size}
    return document(schema, [n % 10 for n in range(2 * size)])


def overlapping(size: int) -> Case:
    """Branches share their keys, and each holds every third value to a narrower range."""
    keys = names(size)
    kinds = [{"type": "integer", "maximum": 5}, {"type": "integer"}, {"type": "integer"}]
    branches = [
        {"type": "object", "properties": {key: kinds[(n + b) % 3] for n, key in enumerate(keys)}}
        for b in range(3)
    ]
    value = dict.fromkeys(keys, 1) | dict.fromkeys(keys[-2:], 7)
    return document({"oneOf": branches}, value)


def words_in_string(size: int) -> Case:
    return document({"type": "string", "pattern": rf"^(\w+\s?){{1,{size}}}$"}, prose(size))


def long_match(size: int) -> Case:
    schema = {"type": "string", "minLength": size, "pattern": "^[a-z ]+$"}
    return document(schema, prose(size)[:size])


def molecule(size: int) -> Case:
    return Case("gbnf", SMILES, "".join(random.Random(0).choices(MOLECULES, k=size)))


def markup(size: int) -> Case:
    lines = ("the *old* river\n", "- a town\n", "people *still talk* about it ")
    return Case("lark", MARKUP, "".join(random.Random(0).choices(lines, k=size)))


PER_TOKEN: dict[str, tuple[Callable[[int], Case], int]] = {
    "unique objects": (unique_objects, 60),
    "unique pairs": (unique_pairs, 100),
    "unique uuids": (unique_uuids, 260),
    "unique words": (lambda n: unique({"pattern": "^[a-z]{2,8}$"}, names(n)), 260),
    "unique enum values": (lambda n: unique({"enum": names(n)}, shuffled(names(n))), 300),
    "unique integers": (
        lambda n: unique({"type": "integer", "minimum": 0, "maximum": n - 1}, shuffled(range(n))),
        300,
    ),
    r"(\w+\s?){1,n}": (lambda n: Case("regex", rf"(\w+\s?){{1,{n}}}", prose(n)), 50),
    "the same in a schema": (words_in_string, 50),
    r"(?:\S+\s*){1,n}": (lambda n: Case("regex", rf"(?:\S+\s*){{1,{n}}}", prose(n)), 200),
    "a regex, repeat(1, n)": (
        lambda n: Case("built", lambda: Grammar.from_regex("[a-z ]+").repeat(1, n), prose(n // 10)),
        5000,
    ),
    "minLength, pattern": (long_match, 2500),
    "minContains": (contained, 1000),
    "overlapping oneOf": (overlapping, 12),
    "SMILES": (molecule, 5),
    "ambiguous markup": (markup, 20),
}


def listed(template: str) -> str:
    rng = random.Random(0)
    words = ("".join(rng.choices(SYLLABLES, k=rng.randint(3, 6))) for _ in range(10_000))
    return template % " | ".join(f'"{word}"' for word in words)


def added(count: int) -> Grammar:
    parts = (Grammar.from_json_schema({"type": "integer"}), ", ", Grammar.from_regex("[a-z]+"), " ")
    return reduce(add, [parts[n % 4] for n in range(count)])


LOADS: dict[str, Callable[[], Case]] = {
    "Lark terminal, 10,000 names": lambda: Case("lark", listed('start: N ("," N)*\nN: %s')),
    "Lark rule, 10,000 names": lambda: Case("lark", listed('start: n ("," n)*\nn: %s')),
    "GBNF, 10,000 names": lambda: Case("gbnf", listed('root ::= n | "(" root ")"\nn ::= %s')),
    "minLength 25,000, pattern": lambda: long_match(25_000),
    '"a?" * 1000 + "b"': lambda: Case("regex", "a?" * 1000 + "b"),
    "400 parts added": lambda: Case("built", partial(added, 400)),
}

Steps = tuple[Callable[[], object], Callable[[int], bool]]
Start = Callable[[Case], Steps]


def gramrail_engine(tokenizer: Tokenizer, row: Any) -> Start:
    vocab = Vocabulary(tokenizer.tokens, tokenizer.eos_ids)

    def start(case: Case) -> Steps:
        is_built = case.notation == "built"
        load = getattr(Grammar, f"from_{case.notation}", None)
        matcher = Matcher(case.source() if is_built else load(case.source), vocab)  # type: ignore[misc]
        return partial(matcher.fill_mask, row), matcher.advance

    return start


def llguidance_engine(tokenizer: Tokenizer, row: Any) -> Start:
    import llguidance
    from llguidance.tiktoken import lltokenizer_from_encoding

    vocab = lltokenizer_from_encoding(
        tokenizer.native, n_vocab=len(tokenizer.tokens), eos_token=list(tokenizer.eos_ids)
    )

    def start(case: Case) -> Steps:
        if case.notation == "built":
            raise NoFigureError("")
        source = case.source if isinstance(case.source, str) else json.dumps(case.source)
        grammar = llguidance.grammar_from(case.notation, source)
        matcher = llguidance.LLMatcher(vocab, grammar, log_level=0)
        if matcher.is_error():
            raise NoFigureError("refuses")

        def fill() -> None:
            matcher.unsafe_compute_mask_ptr(row.ctypes.data, row.nbytes)
            if matcher.is_error():
                raise NoFigureError("gives up")

        return fill, matcher.consume_token

    return start


class Bench:
    def __init__(self, tokenizer: Tokenizer, peers: list[str], seconds: float) -> None:
        self.tokenizer, self.seconds = tokenizer, seconds
        self.row = np.zeros(tokenizer.mask_words, np.int32)
        makers = {"gramrail": gramrail_engine, "llguidance": llguidance_engine}
        self.engines = {name: makers[name](tokenizer, self.row) for name in ("gramrail", *peers)}
        for start in self.engines.values():
            self.warm_up(start)
        gc.freeze()

    def warm_up(self, start: Start) -> None:
        """What a process pays once: imports, kernels and the vocabulary's indexes."""
        for case in (
            document(closed(a={"type": "string"}), {"a": "b"}),
            Case("regex", "xy", "xy"),
            Case("lark", 'start: "x" start?', "xx"),
            Case("gbnf", 'root ::= "x" root?', "xx"),
        ):
            self.per_token(start, case)

    def per_token(self, start: Start, case: Case) -> tuple[float, float]:
        """Milliseconds a token, and the megabytes that the text added to the peak."""
        tokens, row = self.tokenizer.encode(case.text), self.row
        fill, advance = start(case)
        before, started = peak_megabytes(), clock()
        for token in tokens:
            fill()
            if not (row.item(token >> 5) >> (token & 31) & 1 and advance(token)):
                raise NoFigureError("rejects")
        return (clock() - started) / len(tokens) * 1e3, peak_megabytes() - before

    def forked(self, start: Start, work: Callable[[], Any]) -> Any:
        """The result of `work`, or a word on why there is none."""
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)

        def run() -> None:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
            self.warm_up(start)
            try:
                writer.send(work())
            except NoFigureError as error:
                writer.send(str(error))
            except GramrailError:
                writer.send("refuses")

        child = context.Process(target=run)
        child.start()
        writer.close()
        try:
            return reader.recv() if reader.poll(self.seconds) else f"> {self.seconds:g} s"
        except EOFError:
            return "fails"
        finally:
            child.kill()
            child.join()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def seconds_of(work: Callable[[], object]) -> float:
    started = clock()
    work()
    return clock() - started


def first_mask(start: Start, case: Case) -> None:
    start(case)[0]()


def complete_integers() -> None:
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 500}
    vocab = Vocabulary([b"[", None], eos_ids=[1])
    if len(set(json.loads(Matcher(Grammar.from_json_schema(schema), vocab).completion()))) < 500:
        raise NoFigureError("repeats")


def refuse_nesting() -> None:
    try:
        Grammar.from_lark('start: "(" start* ")"').accepts("(" * 50_000_000)
    except LimitError:
        return
    raise NoFigureError("no limit")


ONLY_OURS = {
    "completion, 500 unique integers": complete_integers,
    "refusal at parser_bytes": refuse_nesting,
}


def cell(figure: Any, place: int | None = None, digits: int = 3) -> str:
    if isinstance(figure, str):
        return figure
    return f"{figure if place is None else figure[place]:.{digits}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="rows whose name holds this text")
    parser.add_argument("--against", default="llguidance", choices=("llguidance", "none"))
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one figure")
    arguments = parser.parse_args()
    peers = list(filter(installed_version, {arguments.against} - {"none"}))
    bench = Bench(load_tokenizer(LLAMA3), peers, arguments.timeout)
    ours = bench.engines["gramrail"]

    def chosen(rows: dict[str, Any]) -> list[tuple[str, Any]]:
        return [row for row in rows.items() if any(t in row[0] for t in arguments.only or [""])]

    columns = ["n", "ms", "at 10 n", "MB", "at 10 n"]
    columns += [heading for peer in peers for heading in (f"{peer} ms", "at 10 n")]
    table = new_table("A token, at size n and at ten times that", ("",), columns)
    for label, (make, size) in chosen(PER_TOKEN):
        cases = [make(size), make(10 * size)]
        own, *others = (
            [bench.forked(start, partial(bench.per_token, start, case)) for case in cases]
            for start in bench.engines.values()
        )
        cells = [*(cell(each, 0) for each in own), *(cell(each, 1, 0) for each in own)]
        table.add_row(label, f"{size:,}", *cells, *(cell(e, 0) for pair in others for e in pair))
    Console(width=110).print(table)

    table = new_table("Seconds; a load ends with the first mask", ("",), [*bench.engines])
    for label, make_case in chosen(LOADS):
        figures = (
            bench.forked(start, partial(seconds_of, partial(first_mask, start, make_case())))
            for start in bench.engines.values()
        )
        table.add_row(label, *map(cell, figures))
    for label, work in chosen(ONLY_OURS):
        table.add_row(label, cell(bench.forked(ours, partial(seconds_of, work))))
    Console(width=110).print(table)


if __name__ == "__main__":
    main()
