"""The bugs that were written after the tuning was over."""

from .reading import Bug

BUGS = [
    Bug(
        "query",
        "not(a and a) loses its brackets",
        '"not " + shown(value, level)',
        '"not " + shown(value, 2)',
    ),
    Bug("query", "`in` binds tighter than `+`", '"<=", "in"], 4)', '"<="], 4) | {"in": 6}'),
    Bug(
        "query",
        "keywords are read in any case",
        "reader = Reader(TOKENS, KEYWORDS, text)",
        "reader = Reader(TOKENS, KEYWORDS | {word.upper() for word in KEYWORDS}, text)",
    ),
    Bug("query", "a string cannot span lines", r"'(?:[^']|'')*' )", r"'(?:[^'\n]|'')*' )"),
    Bug(
        "query",
        "quotes are stripped, not cut",
        """string[1:-1].replace("''", "'")""",
        """string.strip("'").replace("''", "'")""",
    ),
    Bug(
        "query",
        "`desc` is printed for the last key only",
        'name + " desc" * is_down for name, is_down in keys)',
        'name for name, _ in keys) + " desc" * keys[-1][1]',
    ),
    Bug("query", "comparisons may be chained", "if level == 4:\n", "if level == 0:\n", is_lax=True),
    Bug("query", "text may follow the query", '    reader.need("<end>")\n', "", is_lax=True),
    Bug(
        "script",
        "`^` groups to the left",
        'return ("^", base, unary(reader)) if reader.take("^") else base',
        'while reader.take("^"):\n        base = "^", base, '
        'unary(reader) if reader.peek() in "-!" else postfix(reader)\n    return base',
    ),
    Bug(
        "script",
        "a*(a%a) loses its brackets",
        "shown(rest[0], level + 1)",
        "shown(rest[0], level + ((kind, rest[0][0]) != ('*', '%')))",
    ),
    Bug(
        "script",
        "(-a).a loses its brackets",
        "{shown(first, POSTFIX)}.{",
        "{shown(first, UNARY)}.{",
    ),
    Bug("script", "an exponent takes no `+`", r"(?:[eE][-+]?[0-9]+)? )", r"(?:[eE]-?[0-9]+)? )"),
    Bug(
        "script",
        "a block comment cannot end in `**/`",
        r"/\*[\s\S]*?\*/",
        r"/\*(?:[^*]|\*[^/])*\*/",
    ),
    Bug(
        "script",
        "a string ends at a quote that no backslash precedes",
        r""" "(?:[^"\\\n]|\\[nt"\\])*" )""",
        r""" ".*?(?<!\\)" )""",
    ),
    Bug(
        "script",
        "a third `else if` is dropped",
        "return word, test, body, other",
        "is_long = other and other[0][0] == 'if' and other[0][3] and other[0][3][0][0] == 'if'\n"
        "        return word, test, body, "
        "[(*other[0][:3], None), *other[1:]] if is_long else other",
    ),
    Bug(
        "script",
        "commas between arguments are optional",
        'reader.need(",")',
        'reader.take(",")',
        is_lax=True,
    ),
    Bug(
        "config",
        "the text is cut by `splitlines`",
        "Reader(TOKENS, KEYWORDS, text)",
        r'Reader(TOKENS, KEYWORDS, "\n".join(text.splitlines()))',
    ),
    Bug(
        "config",
        "a key with a dot is printed bare",
        r'r"[A-Za-z_][A-Za-z0-9_-]*", name',
        r'r"[A-Za-z_][A-Za-z0-9_.-]*", name',
    ),
    Bug(
        "config", "an empty key is lost", "return tuple(names)", "return tuple(filter(None, names))"
    ),
    Bug(
        "config",
        "the sign of -0.5 is lost",
        'return "float", digits',
        """return "float", f"{int(digits.split('.')[0])}.{digits.split('.')[1]}\"""",
    ),
    Bug(
        "config",
        "two entries may share a line",
        'reader.need("<newline>")',
        'reader.take("<newline>")',
        is_lax=True,
    ),
    Bug(
        "config",
        "either bracket closes a value",
        "reader.need(closer)",
        'reader.need("]", "}")',
        is_lax=True,
    ),
]
