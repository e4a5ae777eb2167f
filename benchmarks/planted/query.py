"""A query language: clauses, keywords among the operators, and comments to the end of the line."""

from .reading import Reader

GRAMMAR = r"""
start: "from" NAME where? select? order? limit?
where: "where" expr
select: "select" column ("," column)*
column: expr ("as" NAME)?
order: "order" "by" key ("," key)*
key: NAME ("asc" | "desc")?
limit: "limit" INT
expr: conjunction | expr "or" conjunction
conjunction: negation | conjunction "and" negation
negation: comparison | "not" negation
comparison: sum | sum ("=" | "!=" | "<" | "<=" | "in") sum
sum: product | sum ("+" | "-") product
product: atom | product ("*" | "/") atom
atom: NAME | NUMBER | STRING | "null" | "(" expr ")" | "[" (expr ("," expr)*)? "]"
NAME: /[A-Za-z_][A-Za-z0-9_]*/
INT: /[0-9]+/
NUMBER: /[0-9]+(\.[0-9]+)?/
STRING: /'([^']|'')*'/
%ignore /[ \t\r\n]+/
%ignore /#[^\n]*/
"""

TOKENS = r"""
      (?P<skip> [ \t\r\n]+ | \#[^\n]* )
    | (?P<float> [0-9]+\.[0-9]+ ) | (?P<int> [0-9]+ )
    | (?P<string> '(?:[^']|'')*' )
    | (?P<name> [A-Za-z_][A-Za-z0-9_]* )
    | (?P<mark> <= | != | [-+*/=<,()\[\]] )
"""
KEYWORDS = {"from", "where", "select", "as", "order", "by", "asc", "desc", "limit"}
KEYWORDS |= {"or", "and", "not", "in", "null"}
LEVELS = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6}
LEVELS |= dict.fromkeys(["=", "!=", "<", "<=", "in"], 4)


def parse(text):
    reader = Reader(TOKENS, KEYWORDS, text)
    reader.need("from")
    table = reader.need("<name>")
    where = expression(reader) if reader.take("where") else None
    columns = several(reader, column) if reader.take("select") else []
    keys = several(reader, key) if reader.take("order") and reader.need("by") else []
    limit = int(reader.need("<int>")) if reader.take("limit") else None
    reader.need("<end>")
    return table, where, columns, keys, limit


def several(reader, item):
    items = [item(reader)]
    while reader.take(","):
        items.append(item(reader))
    return items


def column(reader):
    return expression(reader), reader.take("as") and reader.need("<name>")


def key(reader):
    return reader.need("<name>"), reader.take("asc", "desc") == "desc"


def expression(reader, level=1):
    if level == 7:
        return atom(reader)
    if level == 3:
        return ("not", expression(reader, 3)) if reader.take("not") else expression(reader, 4)
    left = expression(reader, level + 1)
    while LEVELS.get(reader.peek()) == level:
        left = (reader.take(reader.peek()), left, expression(reader, level + 1))
        if level == 4:
            break
    return left


def atom(reader):
    if reader.take("("):
        inner = expression(reader)
        reader.need(")")
        return inner
    if reader.take("["):
        items = [] if reader.peek() == "]" else several(reader, expression)
        reader.need("]")
        return ("list", items)
    if string := reader.take("<string>"):
        return ("string", string[1:-1].replace("''", "'"))
    if number := reader.take("<int>", "<float>"):
        return ("number", number)
    return ("null", None) if reader.take("null") else ("name", reader.need("<name>"))


def show(query):
    table, where, columns, keys, limit = query
    parts = ["from", table]
    if where is not None:
        parts += ["where", shown(where)]
    if columns:
        named = [shown(value) + (f" as {name}" if name else "") for value, name in columns]
        parts += ["select", ", ".join(named)]
    if keys:
        parts += ["order by", ", ".join(name + " desc" * is_down for name, is_down in keys)]
    if limit is not None:
        parts += ["limit", str(limit)]
    return " ".join(parts)


def shown(node, least=1):
    kind, value, *_ = node
    if kind == "list":
        return "[" + ", ".join(map(shown, value)) + "]"
    if kind == "string":
        return "'" + value.replace("'", "''") + "'"
    if kind not in LEVELS:
        return value or "null"
    level = LEVELS[kind]
    if kind == "not":
        text = "not " + shown(value, level)
    else:
        left = shown(value, level + (level == 4))
        right = shown(node[2], level + 1)
        text = f"{left} {kind} {right}"
    return f"({text})" if level < least else text
