"""The bugs that the strategies were tuned on."""

from .reading import Bug

RIGHT = "right = shown(node[2], level + 1)"

BUGS = [
    Bug(
        "query",
        "a-(a+a) loses its brackets",
        RIGHT,
        RIGHT[:-5] + " + ((kind, node[2][0]) != ('-', '+')))",
    ),
    Bug(
        "query",
        "a/(a*a) loses its brackets",
        RIGHT,
        RIGHT[:-5] + " + ((kind, node[2][0]) != ('/', '*')))",
    ),
    Bug("query", "(a<a)=a loses its brackets", "level + (level == 4)", "level"),
    Bug("query", "a comment needs a line break", r"\#[^\n]* )", r"\#[^\n]*\n )"),
    Bug("query", "a name that starts with `not` is split", "(?P<name> ", "(?P<name> not | "),
    Bug("query", "a quote is printed undoubled", """value.replace("'", "''")""", "value"),
    Bug("query", "`limit 0` is not printed", "if limit is not None:", "if limit:"),
    Bug(
        "query",
        "`[a,]` is accepted",
        "else several(reader, expression)",
        "else [each for each in "
        "several(reader, lambda r: r.peek() != ']' and expression(r)) if each]",
        is_lax=True,
    ),
    Bug(
        "query",
        "`limit 1.5` is accepted",
        'int(reader.need("<int>"))',
        'int(reader.need("<int>", "<float>").partition(".")[0])',
        is_lax=True,
    ),
    Bug("script", "CR is no blank", r"(?P<skip> [ \t\r\n]+", r"(?P<skip> [ \t\n]+"),
    Bug("script", "block comments are greedy", r"[\s\S]*?\*/", r"[\s\S]*\*/"),
    Bug(
        "script", "(-a)^a loses its brackets", "{shown(first, POSTFIX)}^", "{shown(first, UNARY)}^"
    ),
    Bug("script", "(a?a:a)?a:a loses its brackets", "{shown(first, 2)} ?", "{shown(first)} ?"),
    Bug(
        "script",
        "an empty `else` is not printed",
        '"" if rest[0] is None else',
        '"" if not rest[0] else',
    ),
    Bug(
        "script",
        "comments are stripped inside strings",
        "Reader(TOKENS, KEYWORDS, text)",
        r"""Reader(TOKENS, KEYWORDS, re.sub(r"//[^\n]*|/\*[\s\S]*?\*/", " ", text))""",
    ),
    Bug(
        "script",
        "the last block may stay open",
        "while not reader.take(closer):",
        'while not reader.take(closer) and reader.peek() != "<end>":',
        is_lax=True,
    ),
    Bug("config", "CRLF is no line break", r"(?P<newline> \r?\n )", r"(?P<newline> \n )"),
    Bug(
        "config",
        "escapes are read one kind after another",
        "meaning, string[1:-1])",
        r"""meaning, string[1:-1].replace("\\n", "\n"))""",
    ),
    Bug("config", "a key that is a keyword is printed bare", " and name not in KEYWORDS", ""),
    Bug("config", "integers go through a float", "int(digits)", "int(float(digits))"),
    Bug(
        "config",
        "a repeated key of a table is dropped",
        'items(reader, entry, "}")',
        'list(dict(items(reader, entry, "}")).items())',
    ),
    Bug(
        "config",
        "leading zeros are accepted",
        "(?P<int> -?(?:0|[1-9][0-9]*) )",
        "(?P<int> -?[0-9]+ )",
        is_lax=True,
    ),
]
