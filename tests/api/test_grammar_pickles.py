import base64
import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from gramrail import Grammar, GrammarError

RELEASED = base64.decodebytes(Path(__file__).with_name("grammars_0_1.pickle.b64").read_bytes())
"""A list that gramrail 0.1 pickled, with every kind of grammar. It cannot be made again."""
TEXTS = ["true", "aab", "no", "acdb", "acb", "(x)", "[1]", "SELECT c FROM t", "so:<s>-"]
DATA_MODULES = {"limits", "cfg", "regex.tree", "bundled.database"}


def assert_meanings(grammars):
    for grammar, text in zip(grammars, TEXTS, strict=True):
        assert grammar.accepts(text) and not grammar.accepts(text + "!"), text


def test_released_pickles_load():
    assert_meanings(pickle.loads(RELEASED))


def test_released_pickles_load_before_anything_is_imported():
    code = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)))"
    assert int(subprocess.check_output([sys.executable, "-c", code], input=RELEASED)) == len(TEXTS)


def test_a_pickle_names_only_the_loader_and_data_classes():
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            if (module, name) != ("gramrail.grammar_object", "load_pickled"):
                assert module.removeprefix("gramrail.grammar.") in DATA_MODULES
                assert isinstance(super().find_class(module, name), type)
            return super().find_class(module, name)

    assert_meanings(Strict(io.BytesIO(pickle.dumps(pickle.loads(RELEASED)))).load())


def test_a_later_format_is_refused_by_name():
    load, (version, kind, arguments) = Grammar.from_regex("a").__reduce__()
    for later in ((version + 1, kind), (version, "peg")):
        with pytest.raises(GrammarError, match="a later gramrail pickled it"):
            load(*later, arguments)
