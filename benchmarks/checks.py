"""Counts the checks that AWRS makes on a real model, against testing the whole vocabulary.

A mask for a check would test every token once for each choice. Each task is sampled at
temperature 1 under `sampler="awrs"`, so the counts include the test that gives the weight.
"""

import argparse
import re

import gramrail
from gramrail.checks import quote, real_attributes

REPORT = (
    "The Harbour Street library reopened on 4 March after two years of repairs. Its roof had "
    "been damaged by a storm. The work cost 1.2 million euros, most of which came from the city."
)


def no_e(text):
    return "e" not in text.lower()


def short_words(text):
    return all(len(word) <= 4 for word in re.findall(r"[^\W\d]+", text))


def no_repeats(text):
    *earlier, last = re.split(r"\W+", text.lower())
    return len(set(earlier)) == len(earlier), len({*earlier, last}) == len(earlier) + 1


def rising_numbers(text):
    if not re.fullmatch(r"([1-9][0-9], ){0,3}([1-9][0-9]?|[1-9][0-9],)?", text):
        return False, False
    numbers = [int(each.ljust(2, "9")) for each in re.findall("[0-9]+", text)]
    rises = numbers == sorted(set(numbers)) and max(numbers, default=0) <= 95 + len(numbers)
    return rises and len(text) <= 14, rises and len(text) == 14


TASKS = {
    "No letter e": (no_e, "Describe a cat in one sentence."),
    "Words of at most four letters": (short_words, "Describe a cat in one sentence."),
    "No word twice": (no_repeats, "Describe a cat in one sentence."),
    "Four rising numbers": (rising_numbers, "List four two-digit numbers in rising order."),
    "A quote": (quote(REPORT), f"{REPORT}\n\nQuote what damaged the roof."),
    "Real attributes": (real_attributes(), "import os\nimport json\n\nsettings = json."),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=20)
    arguments = parser.parse_args()
    model = gramrail.load(arguments.model, dtype=arguments.dtype)
    size = len(model.vocabulary)

    print(
        f"| Check | Choices | Checks | A choice | Fewer than {size:,} by |\n|---|---|---|---|---|"
    )
    all_choices = all_checks = 0
    for name, (check, prompt) in TASKS.items():
        calls = []
        generator = gramrail.Generator(
            model,
            check=counted(check, calls),
            sampler="awrs",
            draft=None,
            chat=not prompt.startswith("import"),
        )
        results = generator.sample(
            prompt, arguments.samples, max_tokens=arguments.max_tokens, best_effort=True, seed=0
        )
        for result in results:
            verdict = check(result.text)
            assert verdict[1] if isinstance(verdict, tuple) else verdict, result.text
        # Only the choices that are in the answers count, the end of text among them.
        choices = sum(len(each.tokens) + (each.finish_reason == "stop") for each in results)
        print(row(name, choices, len(calls), size), flush=True)
        all_choices, all_checks = all_choices + choices, all_checks + len(calls)
    print(row("All", all_choices, all_checks, size))


def counted(check, calls):
    return lambda text: calls.append(text) or check(text)


def row(name, choices, checks, size):
    saving = size * choices / checks
    return f"| {name} | {choices} | {checks:,} | {checks / choices:,.1f} | {saving:,.0f}x |"


if __name__ == "__main__":
    main()
