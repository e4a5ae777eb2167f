"""Completion in real Python files, as they are while somebody types in them.

`files` draws from all the `.py` files below the folders, and counts those that the `python` grammar
accepts, beside the verdict of the oracle's `ast.parse`.

`cursors` removes the rest of a line of code, completes there, plants one typing fault on another
line, and completes again. Half of the faults are within ten lines of the cursor. Without `--model`,
a scripted model that wants the file's true text writes. Grammar work is the CPU time of a whole
call, less the script's, in files that are cut to 2,000 lines.

Usage: python benchmarks/typed_files.py files [FOLDER...] [--count 2000] [--oracle PYTHON]
       python benchmarks/typed_files.py cursors [FOLDER...] [--count 200] [--model NAME]
"""

import argparse
import ast
import io
import json
import random
import re
import subprocess
import sys
import sysconfig
import time
import tokenize
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import gramrail

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG = 2000
ORACLE = """
import ast, json, sys, warnings
warnings.simplefilter("ignore")
def parses(path):
    try:
        return bool(ast.parse(open(path, "rb").read()))
    except (SyntaxError, ValueError, RecursionError):
        return False
print(json.dumps([sys.version.split()[0], [parses(path) for path in json.load(sys.stdin)]]))
"""
FAULTS = {
    "doubled =": (r" = ", " = = "),
    "no colon": (r":$", ""),
    "unclosed bracket": (r"[)\]}](?=:?,?$)", ""),
    "stray bracket": (r"(?<=[\w)])$", ")"),
    "unclosed quote": (r"""["'](?=[^"']*$)""", ""),
    "no comma": (r",(?= |$)", ""),
    "misspelt keyword": (
        r"\b([a-z])([a-z])(?<=de|re|im|fo|if|cl)(f|turn|port|r|ass)? ",
        r"\2\1\3 ",
    ),
    "indented": (r"^(?=\s*\S)", " "),
    "half a line": (r"(?<=[=(,.+]) ?\w.*$", ""),
    "stray else": (r"^( *)(?=\w)", r"\1else:\n\1"),
}


def read(path):
    with tokenize.open(path) as file:
        return file.read()


def parses(text):
    try:
        return bool(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return False


def count_files(paths, args):
    paths, python = paths[: args.count], gramrail.Grammar.builtin("python")
    asked = json.dumps(list(map(str, paths)))
    answer = subprocess.check_output([args.oracle, "-c", ORACLE], input=asked, text=True)
    (version, verdicts), counts = json.loads(answer), Counter()
    for path, is_python in zip(paths, verdicts, strict=True):
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(path.read_bytes()).readline)[0]
            is_accepted = python.accepts(path.read_bytes().decode(encoding.removesuffix("-sig")))
        except (SyntaxError, UnicodeError):
            is_accepted = False
        counts[is_accepted, is_python] += 1
        if is_accepted != is_python:
            print(f"{path}: {'only we accept it' if is_accepted else 'refused'}")
    accepted = counts[True, True] + counts[True, False]
    print(f"accepted {accepted:,} of {len(paths):,} files ({accepted / len(paths):.2%})")
    print(f"Python {version} parses {sum(verdicts):,}; we refuse {counts[False, True]} of those")


class Scripted:
    """A model that goes on with `wanted` after the cursor, in the longest tokens that it can."""

    def __init__(self):
        import torch
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
        self._texts = gramrail.Vocabulary.from_tokenizer(tokenizer).tokens
        self._ids = {text: token for token, text in enumerate(self._texts)}
        self._end, self.seconds = tokenizer.eos_token_id, 0.0
        module = torch.nn.Module()
        module.config = transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=self._end)
        module.device, module.generation_config = torch.device("cpu"), None
        module.forward = lambda input_ids, use_cache: SimpleNamespace(
            logits=torch.from_numpy(self._logits(input_ids[0].tolist()))[None, None]
        )
        self.model = gramrail.Model(module, tokenizer)

    def aim(self, prefix, wanted):
        self._text, self._cursor = (prefix + wanted).encode(), len(prefix.encode())

    def _logits(self, tokens):
        started = time.process_time()
        seen = b"".join(self._texts[token] or b"" for token in tokens)
        start = self._text.find(seen, max(self._cursor - len(seen) - 200, 0))
        rest = self._text[start + len(seen) :][:40] if start >= 0 else b""
        logits = np.full(len(self._texts), -50, np.float32)
        logits[self._end] = 0
        for size in range(1, len(rest) + 1):
            if rest[:size] in self._ids:
                logits[self._ids[rest[:size]]] = size
        self.seconds += time.process_time() - started
        return logits


def first_lines(text):
    """A long file, up to the first place from line 2,000 on at which a statement starts."""
    lines = text.splitlines(keepends=True)
    starts = (each.lineno - 1 for each in ast.walk(ast.parse(text)) if isinstance(each, ast.stmt))
    cuts = ("".join(lines[:n]) for n in sorted(starts) if n >= LONG)
    return next(filter(parses, cuts), text)


def draw_case(text, rng):
    """The fault, its distance, the removed text, and both sides without and with the fault."""
    kinds = (tokenize.NAME, tokenize.NUMBER, tokenize.OP)
    code = [t for t in tokenize.generate_tokens(io.StringIO(text).readline) if t.type in kinds]
    if not code:
        return None
    token, lines, kind = rng.choice(code), text.split("\n"), rng.choice(list(FAULTS))
    row, column = token.start[0] - 1, rng.randrange(token.start[1], token.end[1])
    reach, (pattern, typed) = rng.choice([10, len(lines)]), FAULTS[kind]
    rows = sorted({t.start[0] - 1 for t in code if 0 < abs(t.start[0] - 1 - row) <= reach})
    rows = [each for each in rows if re.search(pattern, lines[each])]

    def sides(lines):
        return "\n".join([*lines[:row], lines[row][:column]]), "\n".join(["", *lines[row + 1 :]])

    for other in rng.sample(rows, min(len(rows), 5)):
        faulty = [
            *lines[:other],
            re.sub(pattern, typed, lines[other], count=1),
            *lines[other + 1 :],
        ]
        if not parses("\n".join(faulty)):
            return kind, other - row, lines[row][column:], sides(lines), sides(faulty)
    return None


def count_cursors(paths, args):
    script = None if args.model else Scripted()
    model = script.model if script else gramrail.load(args.model)
    options = {"max_tokens": args.max_tokens, "context_tokens": args.context_tokens}
    rng, counts, work = random.Random(args.seed), Counter(), []

    def complete(sides, wanted):
        if script:
            script.aim(sides[0], wanted)
            script.seconds = 0
        started = time.process_time()
        result = gramrail.complete(*sides, "python", model, draft=None, **options)
        return result, time.process_time() - started - (script.seconds if script else 0)

    complete(("x = (1\ny = ", "\nz = = 2\n"), "1\nz")  # loads the grammar and the kernels
    long_files = (path for path in paths if path.read_bytes().count(b"\n") >= LONG)
    others = iter(paths)
    while counts["cases"] < args.count:
        is_long = counts["cases"] % 4 == 0
        path = next(long_files if is_long else others)
        if not parses(text := read(path)) or not (case := draw_case(first_lines(text), rng)):
            continue
        kind, distance, removed, clean, faulty = case
        counts["cases"] += 1
        try:
            # The faulty file comes first, so that it finds none of its text in the caches.
            found, seconds = complete(faulty, removed + clean[1])
            expected, _ = complete(clean, removed + clean[1])
        except gramrail.GramrailError as error:
            counts["raised"] += 1
            print(f"{path}, {kind} at {distance:+}: {error}")
            continue
        work += [(1000 * seconds, "".join(faulty).count("\n"), found.stats.model_passes)] * is_long
        counts["same"] += found.text == expected.text
        counts["true text in the clean file"] += expected.text == removed
        counts["fault reported"] += bool(found.left_out)
        if found.text != expected.text or args.show:
            line = clean[0].rpartition("\n")[2].strip()
            print(f"{path.name}, {kind} at {distance:+}: {line!r} + {found.text!r}", end="")
            print(f", clean {expected.text!r}; {'; '.join(map(str, found.left_out))}")
    print(", ".join(f"{name}: {counts[name]}" for name in dict.fromkeys([*counts, "raised"])))
    if not script:
        return
    times, (slowest, lines, passes) = [each[0] for each in work], max(work)
    print(
        f"grammar work in {len(work)} long files: median {np.median(times):.0f} ms,"
        f" {sum(each >= 200 for each in times)} over 200 ms,"
        f" most {slowest:.0f} ms ({lines:,} lines, {passes} passes)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["files", "cursors"])
    parser.add_argument("folders", nargs="*", default=[sysconfig.get_path("purelib")])
    parser.add_argument("--count", type=int)
    parser.add_argument("--oracle", default=sys.executable, help="the Python to compare with")
    parser.add_argument("--model")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--context-tokens", type=int, default=1024)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print every completion")
    args = parser.parse_args()
    args.count = args.count or {"files": 2000, "cursors": 200}[args.what]
    paths = sorted(path for folder in args.folders for path in Path(folder).rglob("*.py"))
    random.Random(args.seed).shuffle(paths)
    (count_files if args.what == "files" else count_cursors)(paths, args)


if __name__ == "__main__":
    main()
