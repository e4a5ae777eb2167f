"""How many planted bugs the strategies find, beside `hypothesis.extra.lark`.

Each language has two property tests. A valid text must parse to the tree that the sound parser
gives, and so must its printed form. An invalid text must be refused. The peer has no invalid texts,
so it gets a random edit of one character. Whether an example fails has no bearing on the ones
before it, so one run's examples are shown to all the bugs of a language.

    python benchmarks/planted_bugs.py
"""

import argparse
import inspect
import time
from types import SimpleNamespace

import lark
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark
from planted import config, later, query, script, tuning

from gramrail.testing import from_grammar, near_misses

LANGUAGES = {"query": query, "script": script, "config": config}
HALVES = {"tuning": tuning.BUGS, "later": later.BUGS}


def planted(bug):
    source = inspect.getsource(LANGUAGES[bug.language])
    if source.count(bug.old) != 1:
        raise ValueError(f"{bug.name}: the text to change stands {source.count(bug.old)} times")
    names = {"__package__": "planted", "__name__": "planted.buggy"}
    exec(source.replace(bug.old, bug.new), names)
    return SimpleNamespace(**names)


def tree_of(language, text):
    try:
        return language.parse(text)
    except SyntaxError:
        return None


def fails(buggy, text, tree):
    """`tree` is the sound parser's, or None if the text is invalid."""
    try:
        if tree is None:
            return tree_of(buggy, text) is not None
        return buggy.parse(text) != tree or buggy.parse(buggy.show(tree)) != tree
    except Exception:
        return True


def examples(strategy, run, count):
    texts = []

    @seed(run)
    @settings(
        max_examples=count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(text):
        texts.append(text)

    collect()
    return texts


def gramrail_strategies(language):
    return from_grammar(language.GRAMMAR), near_misses(language.GRAMMAR)


def peer_strategies(language):
    valid = from_lark(lark.Lark(language.GRAMMAR))

    @st.composite
    def edited(draw):
        text = draw(valid)
        place = draw(st.integers(0, len(text)))
        new = draw(st.text(st.characters(codec="ascii"), max_size=1))
        return text[:place] + new + text[place + draw(st.booleans()) :]

    # It lets two names run together, which a test would filter out.
    return (
        valid.filter(lambda text: tree_of(language, text) is not None),
        edited().filter(lambda text: tree_of(language, text) is None),
    )


ENGINES = {"gramrail": gramrail_strategies, "hypothesis.extra.lark": peer_strategies}


def measure(engine, bugs, runs, count):
    """For each bug, the number of failing examples in each run; and the false alarms."""
    failures, false_alarms = {bug: [] for bug in bugs}, []
    for name, language in LANGUAGES.items():
        for is_lax, strategy in enumerate(ENGINES[engine](language)):
            own = {b: planted(b) for b in bugs if b.language == name and b.is_lax == is_lax}
            for run in runs if own else ():
                cases = []
                for text in examples(strategy, run, count):
                    tree = tree_of(language, text)
                    if (tree is None) != is_lax or fails(language, text, tree):
                        false_alarms.append(text)
                    else:
                        cases.append((text, tree))
                for bug, buggy in own.items():
                    failures[bug].append(sum(fails(buggy, *case) for case in cases))
    return failures, false_alarms


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--engine", choices=ENGINES, action="append")
    parser.add_argument("--half", choices=HALVES, action="append")
    options = parser.parse_args()
    halves = {name: HALVES[name] for name in options.half or HALVES}
    bugs = [bug for half in halves.values() for bug in half]
    runs = range(options.first_seed, options.first_seed + options.runs)
    for engine in options.engine or ENGINES:
        started = time.process_time()
        failures, false_alarms = measure(engine, bugs, runs, options.examples)
        print(f"\n{engine}: {time.process_time() - started:.0f} s of CPU")
        print(f"{len(false_alarms)} false alarms, such as {sorted(false_alarms, key=len)[:3]}")
        for name, half in halves.items():
            found = {bug: sum(map(bool, failures[bug])) for bug in half}
            reliable = sum(each >= 0.9 * len(runs) for each in found.values())
            print(f"{name} half: {reliable} of {len(half)} are found in 9 runs of 10")
            for bug in half:
                mean = sum(failures[bug]) / len(runs)
                print(f"  {found[bug]:3} runs, {mean:5.1f} a run  {bug.language}: {bug.name}")


if __name__ == "__main__":
    main()
