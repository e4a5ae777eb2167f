"""Recognises grammars in notations that gramrail does not read, to say so."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from .errors import GrammarError

_OPENING = 20_000
_NOTATIONS = {
    "an ANTLR": ((".g4",), r"^(?:lexer |parser )?grammar \w+ ?;"),
    "an ABNF": ((".abnf",), r"^[A-Za-z][\w-]*[ \t]*=/? .*%[xd][0-9A-F]|^[\w-]+[ \t]*= +\d?\*[\w(]"),
    "a Yacc": ((".y", ".yy"), r"^%%[ \t\r]*$"),
    "a PEG": ((".peg", ".pegjs", ".peggy", ".pest"), r"^\w+[ \t]+<- "),
    "a nearley": ((".ne",), r"^@builtin "),
    "a tree-sitter": ((), r"^(?:module\.exports =|export default) grammar\("),
    "a BNF": ((), r"^[ \t]*<[\w -]+>\s*::="),
    "an ISO EBNF": ((), r"^\w[\w ]*=[^;\n]*[\"'][^;\n]*;[ \t\r]*$"),
}
"""Each has the endings that always mean it, and a telling line."""


def foreign_notation(text: str, file: str | None) -> str | None:
    suffix, opening = PurePath(file or "").suffix.lower(), text[:_OPENING].removeprefix("\ufeff")
    for name, (suffixes, _) in _NOTATIONS.items():
        if suffix in suffixes:
            return name
    if suffix in (".lark", ".gbnf"):  # One such line is a slip, which has an error of its own.
        return None
    lines = ((name, line) for name, (_, line) in _NOTATIONS.items())
    return next((name for name, line in lines if re.search(line, opening, re.MULTILINE)), None)


def notation_error(text: str, file: str | None) -> GrammarError | None:
    if (name := foreign_notation(text, file)) is None:
        return None
    cause = (
        f"this is {name} grammar, and gramrail reads Lark and GBNF; translate it as"
        ' docs/grammars.md shows under "Grammars for other languages"'
    )
    return GrammarError(cause, file or "grammar")


@contextmanager
def naming_notation(text: str, file: str | None) -> Iterator[None]:
    """Replaces the error of reading a text that is in another notation."""
    try:
        yield
    except GrammarError as error:
        is_ours = re.search(r"(?m)^(?:[?!]?start[ \t]*:[^;\n]*$|%ignore |root\s*::=)", text)
        raise (not is_ours and notation_error(text, file)) or error from None
