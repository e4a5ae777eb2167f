"""Ctrl-C at any line of building leaves what matchers share usable, and their masks right."""

from functools import partial
from itertools import count

import pytest

from gramrail import Grammar, Matcher
from gramrail.automata.dfa import mask_cache, table
from gramrail.automata.earley import heaps
from gramrail.automata.json import program
from gramrail.schemas.lowering import fixpoint
from interrupting import interrupted
from mask_oracles import AWKWARD_VOCAB, allowed_ids


def tree(name):
    """Nodes are interned, so only a new `name` gives ones of which nothing is known."""
    children = {"type": "array", "items": {"$ref": "#"}, "minItems": 1}
    return Grammar.from_json_schema(
        {
            "type": "object",
            "properties": {
                "a": {"anyOf": [children, {"type": "integer", "maximum": 120}]},
                "b": {"type": "array", "uniqueItems": True, "items": {"pattern": f"b|Z{name}"}},
            },
            "required": ["a"],
        }
    )


def pattern(name):
    return Grammar.from_regex(f"(?!.*bb)[abé]{{1,3}}(?:c|Z{name:06})")


def brackets(name):
    return Grammar.from_lark('start: "[" (start | /[ab]+/) "]"')


def observed(grammar, vocab, pieces):
    matcher, seen = Matcher(grammar, vocab), []
    for piece in pieces:
        seen.append((allowed_ids(matcher, vocab), len(matcher.completion()) > 0))
        assert matcher.advance_bytes(piece) == len(piece)
    return seen, matcher.is_complete


@pytest.mark.parametrize(
    ("build", "pieces", "modules"),
    [
        (tree, [b'{"a":', b'[{"a":1', b'}],"b":["', b'b","a', b'b"]}'], [program]),
        (pattern, [b"a", b"\xc3", b"\xa9c"], [table, mask_cache]),
        (brackets, [b"[[", b"a", b"]]"], [heaps]),
    ],
)
def test_an_interrupt_at_any_line_spoils_no_mask(build, pieces, modules, monkeypatch):
    names = count(100_000)

    def fresh():
        monkeypatch.setattr(table, "_current", None)
        return partial(observed, build(next(names)), AWKWARD_VOCAB, pieces)

    expected = fresh()()
    for place, work in interrupted(fresh, modules):
        assert work() == expected, place


def test_an_interrupt_at_any_line_spoils_no_fixpoint():
    def fresh():
        """The steps to node 0, from a ring with a way out and from one without."""
        edges, settled = {1: [2], 2: [3, 1], 3: [1, 0], 4: [5], 5: [4]}, {0: 0}

        def steps(node):
            return settled[node] if node in settled else solver.value(node)

        def evaluate(node):
            return min((n + 1 for n in map(steps, edges[node]) if n is not None), default=None)

        solver = fixpoint.Fixpoint(evaluate, int, settled.__setitem__)
        return lambda: [steps(node) for node in (3, 1, 2, 4, 5)]

    for place, work in interrupted(fresh, [fixpoint]):
        assert work() == [1, 3, 2, None, None], place
