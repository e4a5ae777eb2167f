import pytest

from gramrail import Grammar
from gramrail.diagnose import diagnose

QUERY = r"""
start: "from" NAME ("where" value ("==" value)?)? ("limit" INT)?
value: NAME | STRING | "[" [value ("," value)*] "]"
STRING: /"([^"\\]|\\n)*"/
%import common (INT, CNAME, WS)
NAME: CNAME
%ignore WS
%ignore /\/\*.*?\*\//
"""
CLAUSES = '"where", "limit" or the end of the text'


def message(grammar, text):
    fault = diagnose(grammar, text.encode())
    return fault.position[1], f"{fault.found}, {fault.expected}"


@pytest.mark.parametrize("lexer", ["dynamic", "contextual"])
def test_faults_speak_of_terminals(lexer):
    grammar = Grammar.from_lark(QUERY, lexer=lexer)
    for text, expected in {
        "from t wehre a": (8, f"'wehre', {CLAUSES}"),
        "from t hwere a": (8, f"'hwere', {CLAUSES}"),
        "from t whe": (8, f"'whe', {CLAUSES}"),
        "form t": (1, "'form', \"from\""),
        "from": (5, "the end of the text, NAME"),
        "from t limit é": (14, "'é', INT"),
        "from t limit 1.5": (15, "'.', the end of the text"),
        "from t where [a,]": (17, "']', NAME, STRING or \"[\""),
        "from t where a = b": (16, '\'=\', "==", "limit" or the end of the text'),
        'from t where "é\\q"': (17, "'q', 'n', in STRING"),
        "from t /* a": (12, "the end of the text, a printable character, in ignored text"),
    }.items():
        assert message(grammar, text) == expected


def test_terminals_with_nothing_between_them_are_told_apart():
    assert message(Grammar.from_lark('start: "a" "bc"'), "abd") == (2, "'bd', \"bc\"")


def test_a_reserved_word_is_found_whole():
    column, text = message(Grammar.builtin("sql"), "select from t")
    assert column == 8 and text.startswith("'from', ")


def test_a_wrong_indentation_is_named():
    assert message(Grammar.builtin("python"), "if a:\n    b\n  c\n") == (
        3,
        "'c', another indentation",
    )


def test_other_grammars_speak_of_words():
    grammar = Grammar.from_gbnf('root ::= "from " [a-z]+ (" where " | " with ") [0-9]')
    assert message(grammar, "from t wehre 1") == (8, '\'wehre\', "where" or "with"')
    assert message(grammar, "from t with x") == (13, "'x', a digit")
