"""One run of the benchmark: every case through every engine, into a journal and results.json."""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ..grammar import GramrailError
from .cases import BenchCase, features
from .engines import ENGINES, OURS, installed_version
from .generation import FREE, AnswerWriter, Generation, GenerationTask, open_window
from .journal import FORMAT, Journal, Record
from .optional import require
from .quality import is_extraction
from .replay import Replay, Replayer, ReplayTask
from .sources import CaseFile, open_sources, select
from .summary import Figures, summarise
from .tokenizer import LLAMA3, load_tokenizer
from .workers import Caps, Worker

RECORDS, RESULTS, PLOT = "records.jsonl", "results.json", "plot.png"


@dataclass(frozen=True, kw_only=True)
class BenchOptions:
    path: Path
    out: Path
    test_suite: Path | None = None
    against: Sequence[str] = ()
    tokenizer: str = LLAMA3
    only: Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    turn: int = 1
    resume: bool = False
    caps: Caps = field(default_factory=Caps)
    model: str | None = None
    trust_remote_code: bool = False
    model_sample: int = 20
    model_seconds: float = 300
    max_tokens: int = 256


def run(options: BenchOptions, console: Console) -> Figures:
    """Measures, writes the records and results under `options.out`, and returns the results."""
    versions = _engine_versions(options.against, console)
    require("psutil", purpose="the memory cap")
    with ExitStack() as stack:
        with console.status("Listing the cases"):
            files = _chosen_files(options, stack)
            tasks = _generation_tasks(files, options)
        progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            refresh_per_second=1,  # Drawing competes with the engine that is being timed.
            transient=True,
        )
        measuring = _Run(options, versions, progress, stack)
        with progress:
            measuring.replay(files)
            if options.model is not None:
                measuring.generate(options.model, tasks)
    if not measuring.records:
        raise GramrailError(next(iter(measuring.skipped.values()), "holds no case"))
    results = {
        "format": FORMAT,
        "settings": {
            **measuring.settings,
            "engines": versions,
            "only": list(options.only),
            "sample": options.sample,
            "seed": options.seed,
            "turn": options.turn,
            "model": options.model,
            "max_tokens": options.max_tokens if options.model else None,
        },
        "skipped": sorted(measuring.skipped.values()),
        **summarise(measuring.records, list(versions)),
    }
    (options.out / RESULTS).write_text(json.dumps(results, indent=1) + "\n")
    return results


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(models, platform.processor() or platform.machine())
    python = platform.python_version()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {python}"


def _engine_versions(peers: Sequence[str], console: Console) -> dict[str, str]:
    versions = {OURS: installed_version(OURS) or "unknown"}
    for peer, version in {peer: installed_version(peer) for peer in peers}.items():
        if version is None:
            console.print(f"Leaving out {peer}: {ENGINES[peer].distribution} is not installed.")
        else:
            versions[peer] = version
    return versions


def _chosen_files(options: BenchOptions, stack: ExitStack) -> list[CaseFile]:
    files = stack.enter_context(open_sources([options.path]))
    # Results kept inside the user's own folder are no schemas.
    results = (options.out / RESULTS).resolve()
    files = [file for file in files if file.path != results]
    chosen = select(files, options.only, options.sample, options.seed)
    if options.test_suite is not None:
        suite = stack.enter_context(open_sources([options.test_suite]))
        if suite[0].remotes is None:
            raise GramrailError("has no tests/draft* folder", str(options.test_suite))
        chosen = [file for file in chosen if file.remotes is None] + suite
    return chosen


def read_cases(files: Iterable[CaseFile], skipped: dict[str, str]) -> Iterator[BenchCase]:
    for file in files:
        try:
            yield from file.read()
        except GramrailError as error:
            skipped[file.name] = str(error)


def _generation_tasks(files: Sequence[CaseFile], options: BenchOptions) -> list[GenerationTask]:
    """The first cases whose prompts leave the model room to answer."""
    if options.model is None:
        return []
    fits = partial(open_window(options.model, options.trust_remote_code), options.max_tokens)
    files = [file for file in files if file.remotes is None]
    sides = (
        (GenerationTask("generation", case) for case in read_cases(files, {})),
        (GenerationTask("quality", case) for case in read_cases(files, {}) if is_extraction(case)),
    )
    tasks = [task for side in sides for task in islice(filter(fits, side), options.model_sample)]
    if not tasks:
        raise GramrailError(
            "no schema outside the Test Suite leaves this model room for --max-tokens", "--model"
        )
    return tasks


class _Run:
    def __init__(
        self, options: BenchOptions, versions: dict[str, str], progress: Progress, stack: ExitStack
    ) -> None:
        self.settings = {
            "machine": machine(),
            "tokenizer": options.tokenizer,
            "timeout": options.caps.seconds,
            "memory": options.caps.megabytes,
        }
        self.records: list[Record] = []
        self.skipped: dict[str, str] = {}
        self._options = options
        self._versions = versions
        self._progress = progress
        self._tokenizer = load_tokenizer(options.tokenizer)
        self._journal = stack.enter_context(
            Journal(options.out / RECORDS, self.settings, options.resume)
        )

    def replay(self, files: Sequence[CaseFile]) -> None:
        """Engines take turns, so that a drift in the machine touches all alike."""
        with ExitStack() as stack:
            workers: dict[str, Worker[ReplayTask, Replay]] = {}
            for engine in self._versions:
                job = partial(Replayer.warmed, engine, self._options.tokenizer)
                workers[engine] = stack.enter_context(Worker(engine, job, self._options.caps))
            turns = list(workers)
            cases = read_cases(self._progress.track(files, description="Masks"), self.skipped)
            while batch := list(islice(cases, self._options.turn)):
                for engine, key, case, task, facts in self._replays_due(batch, turns):
                    replay = Replay.of(workers[engine].run(task))
                    outcome = {**vars(replay), "masks": vars(replay.masks)}
                    self._keep(key, case, {**facts, **outcome})
                turns.append(turns.pop(0))

    def _replays_due(
        self, batch: Sequence[BenchCase], engines: Sequence[str]
    ) -> list[tuple[str, Record, BenchCase, ReplayTask, Record]]:
        """One engine's after another's, all tokenised before any is timed."""
        prepared: dict[str, tuple[ReplayTask, Record]] = {}
        due = []
        for engine in engines:
            for case in batch:
                key = self._key("masks", engine, case, case.digest)
                if not self._resumed(key):
                    if case.name not in prepared:
                        facts = {
                            "features": features(case.schema),
                            "instances": len(case.instances),
                        }
                        prepared[case.name] = (ReplayTask.of(case, self._tokenizer), facts)
                    due.append((engine, key, case, *prepared[case.name]))
        return due

    def generate(self, model: str, tasks: Sequence[GenerationTask]) -> None:
        """One engine after another, so that only one copy of the model is ever loaded."""
        options = self._options
        caps = Caps(options.model_seconds, options.caps.megabytes)
        for engine in [*self._versions, FREE]:
            job = partial(
                AnswerWriter, engine, model, options.max_tokens, options.trust_remote_code
            )
            with Worker[GenerationTask, Generation](engine, job, caps) as worker:
                for task in self._progress.track(tasks, description=f"Generating: {engine}"):
                    digest = f"{task.case.digest} {model} {options.max_tokens} {caps.seconds:g}"
                    key = self._key(task.side, engine, task.case, digest)
                    if not self._resumed(key):
                        self._keep(key, task.case, vars(Generation.of(worker.run(task), task)))

    def _key(self, side: str, engine: str, case: BenchCase, digest: str) -> dict[str, str]:
        digest = f"{digest} {self._versions.get(engine, '')}".strip()
        return {"side": side, "engine": engine, "case": case.name, "digest": digest}

    def _resumed(self, key: dict[str, str]) -> bool:
        record = self._journal.find(**key)
        if record is not None:
            self.records.append(record)
        return record is not None

    def _keep(self, key: dict[str, str], case: BenchCase, outcome: dict[str, Any]) -> None:
        record = {**key, "collection": case.collection, "split": case.split, **outcome}
        self._journal.add(record)
        self.records.append(record)
