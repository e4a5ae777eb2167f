"""Walks at random under the masks, and has `jsonschema` judge every finished text.

A walk starts from nothing, or from a prefix of a labelled instance, which takes it deep into the
schema. It then draws allowed tokens, leaning towards punctuation and the schema's own words, and
ends with `completion()`. Exits with 1 if a text is invalid or the engine breaks.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from gramrail import Grammar, GramrailError, LimitError, Matcher, Vocabulary
from gramrail.bench.cases import STANDARD_FORMATS, BenchCase, features, subschemas
from gramrail.bench.sources import open_sources, select
from gramrail.bench.tables import new_table, number
from gramrail.bench.tokenizer import LLAMA3, load_tokenizer
from gramrail.bench.validation import FORMAT_CHECKER, judge, python_search
from gramrail.bench.workers import Caps, TaskFailure, Worker, describe

PROFILES: dict[str, dict[str, Any]] = {
    "default": {},
    "writing": {"key_order": "required", "extra_keys": False},
    "spaced": {"key_order": "declared", "whitespace": "spaced", "extra_keys": False},
}
OUTCOMES = {
    "valid": "valid",
    "python_differs": "valid, but not with Python's re for the patterns",
    "bad_format": "refused by a format checker alone",
    "invalid": "invalid",
    "undecided": "jsonschema could not judge",
    "dead_end": "dead end",
    "limit": "ran into a limit",
    "fault": "the engine broke or contradicted itself",
}
TOKEN_KINDS: list[tuple[int, Callable[[bytes], bool]]] = [
    (5, lambda token: not set(token).isdisjoint(b'"{[,:')),
    (2, lambda token: not set(token).isdisjoint(b"}]")),
    (2, lambda token: len(token) == 1 and not token.isspace()),
    (1, lambda token: b"\\" in token or token.isdigit()),
    (2, lambda token: True),
]
"""A kind is drawn by its weight, and then a token of that kind."""
MASKED_COMPLETION_BYTES = 256


class WalkEnded(Exception):
    """Its arguments are an outcome and the reason."""


@dataclass
class Report:
    """What the walks over one schema found, in one profile."""

    refused: bool = False
    outcomes: Counter[str] = field(default_factory=Counter)
    findings: list[dict[str, Any]] = field(default_factory=list)


class Walker:
    def __init__(self, tokenizer_name: str, walks: int, steps: int, seed: int) -> None:
        self.tokenizer = load_tokenizer(tokenizer_name)
        self.vocabulary = Vocabulary(self.tokenizer.tokens, eos_ids=self.tokenizer.eos_ids)
        self.row = np.zeros(self.vocabulary.mask_words, np.int32)
        self.kinds = [self._bitmap(belongs) for _, belongs in TOKEN_KINDS]
        self.walks, self.steps, self.seed = walks, steps, seed
        Matcher(Grammar.from_json_schema({}), self.vocabulary).fill_mask(self.row)

    def __call__(self, task: tuple[BenchCase, str]) -> Report:
        case, profile = task
        try:
            source = case.path or case.schema
            grammar = Grammar.from_json_schema(source, refs=case.refs, **PROFILES[profile])
        except GramrailError:
            return Report(refused=True)
        report, words = Report(), schema_words(case.schema)
        for index in range(self.walks):
            rng = random.Random(f"{self.seed} {case.name} {index}")
            tokens: list[int] = []
            try:
                matcher = Matcher(grammar, self.vocabulary)
                if index % 2 and case.instances:
                    self._follow(matcher, tokens, rng.choice(case.instances).text, rng)
                self._wander(matcher, tokens, words, rng)
                text = self._finish(matcher, tokens)
                outcome, reason = verdict(case, text)
            except Exception as error:
                text = self.tokenizer.decode(tokens).decode(errors="backslashreplace")
                outcome, reason = blame(error)
            report.outcomes[outcome] += 1
            if outcome != "valid":
                finding = {"outcome": outcome, "reason": reason, "text": text, "tokens": tokens}
                report.findings.append(finding)
        return report

    def _follow(self, matcher: Matcher, tokens: list[int], text: str, rng: random.Random) -> None:
        spelling = self.tokenizer.encode(text)[:2000]
        for token in spelling[: rng.randint(0, len(spelling))]:
            self._fill(matcher)
            if not self._allowed(token):
                return
            take(matcher, tokens, token)

    def _wander(
        self, matcher: Matcher, tokens: list[int], words: list[bytes], rng: random.Random
    ) -> None:
        word = b""
        for _ in range(rng.randint(1, self.steps)):
            self._fill(matcher)
            if not word and words and rng.random() < 0.4:
                word = self._next_word(matcher, words, rng)
            token = self._spell(word, rng)
            word = b"" if token is None else word[len(self.tokenizer.decode([token])) :]
            token = self._draw(rng) if token is None else token
            if token is None:
                return
            take(matcher, tokens, token)

    def _finish(self, matcher: Matcher, tokens: list[int]) -> str:
        self._fill(matcher)
        try:
            ending = matcher.completion()
        except LimitError:
            raise
        except GramrailError as error:
            raise WalkEnded("dead_end", describe(error)) from error
        for token in self.tokenizer.longest_first(ending[:MASKED_COMPLETION_BYTES]):
            if not self._allowed(token):
                raise WalkEnded("fault", f"the mask refuses part of the completion {ending!r:.200}")
            take(matcher, tokens, token)
            self._fill(matcher)
        for token in self.tokenizer.longest_first(ending[MASKED_COMPLETION_BYTES:]):
            take(matcher, tokens, token)
        self._fill(matcher)
        if not self._allowed(self.tokenizer.eos_ids[0]):
            raise WalkEnded("dead_end", f"the completion {ending!r:.200} does not finish the text")
        return self.tokenizer.decode(tokens).decode()

    def _fill(self, matcher: Matcher) -> None:
        matcher.fill_mask(self.row)
        if not self.row.any():
            raise WalkEnded("dead_end", "the mask is empty")
        if self._allowed(self.tokenizer.eos_ids[0]) != matcher.is_complete:
            raise WalkEnded("fault", "the end of text in the mask disagrees with is_complete")

    def _allowed(self, token: int) -> bool:
        return bool(int(self.row[token >> 5]) >> (token & 31) & 1)

    def _next_word(self, matcher: Matcher, words: list[bytes], rng: random.Random) -> bytes:
        for word in rng.sample(words, min(len(words), 4)):
            if matcher.fork().advance_bytes(word) == len(word):
                return word
        return b""

    def _spell(self, word: bytes, rng: random.Random) -> int | None:
        """Any token that begins `word`, so that unusual tokenisations are walked too."""
        prefixes = (self.tokenizer.ids.get(word[:end]) for end in range(1, min(len(word), 16) + 1))
        allowed = [token for token in prefixes if token is not None and self._allowed(token)]
        return rng.choice(allowed) if allowed else None

    def _draw(self, rng: random.Random) -> int | None:
        """None if only the end of text is left."""
        (drawn,) = rng.choices(self.kinds, [weight for weight, _ in TOKEN_KINDS])
        for kind in (drawn, self.kinds[-1]):
            candidates = self.row & kind
            (occupied,) = candidates.nonzero()
            if len(occupied):
                word = int(occupied[rng.randrange(len(occupied))])
                bits = int(candidates[word])
                return 32 * word + rng.choice([bit for bit in range(32) if bits >> bit & 1])
        return None

    def _bitmap(self, belongs: Callable[[bytes], bool]) -> NDArray[np.int32]:
        flags = np.zeros(32 * len(self.row), np.uint8)
        tokens = enumerate(self.tokenizer.tokens)
        flags[[index for index, token in tokens if token and belongs(token)]] = 1
        return np.packbits(flags, bitorder="little").view(np.int32)


def take(matcher: Matcher, tokens: list[int], token: int) -> None:
    tokens.append(token)
    if not matcher.advance(token):
        raise WalkEnded("fault", "advance refused the last token")


def blame(error: Exception) -> tuple[str, str]:
    if isinstance(error, WalkEnded):
        return error.args[0], error.args[1]
    return "limit" if isinstance(error, LimitError) else "fault", describe(error)


def verdict(case: BenchCase, text: str) -> tuple[str, str]:
    """By ECMA-262 patterns, as JSON Schema says; where Python's differ, that is told apart."""
    judgement = judge(case.schema, text, case.refs)
    if judgement.verdict == "valid" and "patterns" in features(case.schema):
        plain = judge(case.schema, text, case.refs, python_search)
        if plain.verdict != "valid":
            return "python_differs", plain.reason
    return judgement


def schema_words(schema: Any) -> list[bytes]:
    """Keys and constants, which uniform draws would never spell."""
    words = set()
    for subschema in subschemas(schema):
        for keyword, suffix in (("properties", ":"), ("required", ":"), ("enum", "")):
            if isinstance(values := subschema.get(keyword), dict | list):
                words |= {json.dumps(value, default=str) + suffix for value in values}
    return sorted(word.encode() for word in words)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="as for gramrail bench")
    parser.add_argument("--only", action="append", default=[], help="a glob of splits or cases")
    parser.add_argument("--sample", type=int, help="how many files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--walks", type=int, default=4, help="per schema and profile")
    parser.add_argument("--steps", type=int, default=120, help="most random tokens in a walk")
    parser.add_argument("--profile", choices=PROFILES, help="both, unless given")
    parser.add_argument("--tokenizer", default=LLAMA3)
    parser.add_argument("--timeout", type=float, default=30, help="seconds per schema and profile")
    parser.add_argument("--out", type=Path, default=Path("gramrail-bench/walks.jsonl"))
    return parser.parse_args()


def show(reports: dict[str, list[Report]]) -> None:
    table = new_table(
        "Random walks", ("",), [f"{p}\n{n}" for p in reports for n in ("schemas", "walks")]
    )
    walked = {name: [r for r in part if not r.refused] for name, part in reports.items()}

    def add(label: str, count: Callable[[Report], int]) -> None:
        counts = [[count(report) for report in part] for part in walked.values()]
        table.add_row(label, *(number(n) for c in counts for n in (sum(map(bool, c)), sum(c))))

    add("walked", lambda report: report.outcomes.total())
    for outcome, label in OUTCOMES.items():
        add(label, lambda report, outcome=outcome: report.outcomes[outcome])  # type: ignore[misc]
    Console(width=100).print(table)
    for name, part in walked.items():
        dead = sum(bool(report.outcomes["dead_end"]) for report in part) / max(len(part), 1)
        refused = len(reports[name]) - len(part)
        print(f"{name}: {dead:.3%} of walked schemas reach a dead end; {refused} more are refused")
    if unchecked := sorted(STANDARD_FORMATS - FORMAT_CHECKER.checkers.keys()):
        print(f"No checker is installed for these formats: {', '.join(unchecked)}")


def main() -> int:
    arguments = parse_arguments()
    job = partial(Walker, arguments.tokenizer, arguments.walks, arguments.steps, arguments.seed)
    reports: defaultdict[str, list[Report]] = defaultdict(list)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with (
        open_sources(arguments.paths) as files,
        Worker[tuple[BenchCase, str], Report]("gramrail", job, Caps(arguments.timeout)) as worker,
        arguments.out.open("w", buffering=1) as out,
    ):
        chosen = select(files, arguments.only, arguments.sample, arguments.seed)
        for file in track(chosen, "Walking", console=Console(stderr=True), transient=True):
            for case in file.read():
                for profile in [arguments.profile] if arguments.profile else PROFILES:
                    report = worker.run((case, profile))
                    if isinstance(report, TaskFailure):
                        finding = {"outcome": "fault", "reason": str(report)}
                        report = Report(outcomes=Counter(fault=1), findings=[finding])
                    reports[profile].append(report)
                    context = {"case": case.name, "options": PROFILES[profile]}
                    for finding in report.findings:
                        record = {**context, **finding, "schema": case.schema}
                        print(json.dumps(record, default=str), file=out)
    show(reports)
    print(f"Every walk that was not plainly valid, with its schema and tokens: {arguments.out}")
    every = (report.outcomes for part in reports.values() for report in part)
    return int(any(outcomes["invalid"] or outcomes["fault"] for outcomes in every))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except GramrailError as error:
        sys.exit(f"error: {error}")
