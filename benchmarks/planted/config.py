"""A configuration language: sections and entries, one to a line, with nested values."""

import re

from .reading import Reader

GRAMMAR = r"""
start: NEWLINE* (line NEWLINE+)* line?
line: "[" path "]" | "include" STRING | entry
entry: path "=" value
path: key ("." key)*
key: NAME | STRING
value: STRING | INT | FLOAT | "on" | "off" | array | table
array: "[" (value ("," value)*)? "]"
table: "{" (entry ("," entry)*)? "}"
NAME: /[A-Za-z_][A-Za-z0-9_-]*/
INT: /-?(0|[1-9][0-9]*)/
FLOAT.2: /-?(0|[1-9][0-9]*)\.[0-9]+/
STRING: /"([^"\\\r\n]|\\["\\nt]|\\u[0-9a-fA-F]{4})*"/
NEWLINE: /\r?\n/
%ignore /[ \t]+/
%ignore /;[^\r\n]*/
"""

TOKENS = r"""
      (?P<skip> [ \t]+ | ;[^\r\n]* )
    | (?P<newline> \r?\n )
    | (?P<float> -?(?:0|[1-9][0-9]*)\.[0-9]+ ) | (?P<int> -?(?:0|[1-9][0-9]*) )
    | (?P<string> "(?:[^"\\\r\n]|\\["\\nt]|\\u[0-9a-fA-F]{4})*" )
    | (?P<name> [A-Za-z_][A-Za-z0-9_-]* )
    | (?P<mark> [=,.{}\[\]] )
"""
KEYWORDS = {"include", "on", "off"}
ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}


def parse(text):
    reader, lines = Reader(TOKENS, KEYWORDS, text), []
    while not reader.take("<end>"):
        if not reader.take("<newline>"):
            lines.append(line(reader))
            if reader.peek() != "<end>":
                reader.need("<newline>")
    return lines


def line(reader):
    if reader.take("include"):
        return "include", unquoted(reader.need("<string>"))
    if reader.take("["):
        names, _ = path(reader), reader.need("]")
        return "section", names
    return "entry", entry(reader)


def entry(reader):
    names, _ = path(reader), reader.need("=")
    return names, value(reader)


def path(reader):
    names = []
    while not names or reader.take("."):
        quoted = reader.take("<string>")
        names.append(unquoted(quoted) if quoted else reader.need("<name>"))
    return tuple(names)


def value(reader):
    if reader.take("["):
        return "array", items(reader, value, "]")
    if reader.take("{"):
        return "table", items(reader, entry, "}")
    if string := reader.take("<string>"):
        return "string", unquoted(string)
    if digits := reader.take("<int>"):
        return "int", int(digits)
    if digits := reader.take("<float>"):
        return "float", digits
    return "switch", reader.need("on", "off") == "on"


def items(reader, item, closer):
    found = [] if reader.peek() == closer else [item(reader)]
    while found and reader.take(","):
        found.append(item(reader))
    reader.need(closer)
    return found


def unquoted(string):
    def meaning(found):
        return chr(int(found[1][1:], 16)) if found[1][0] == "u" else ESCAPES[found[1]]

    return re.sub(r"\\(u....|.)", meaning, string[1:-1])


def show(lines):
    forms = {
        "include": lambda name: f"include {quoted(name)}",
        "section": lambda names: f"[{shown_path(names)}]",
        "entry": shown_entry,
    }
    return "".join(forms[kind](content) + "\n" for kind, content in lines)


def shown_entry(pair):
    return f"{shown_path(pair[0])} = {shown(*pair[1])}"


def shown_path(names):
    def is_bare(name):
        return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name) and name not in KEYWORDS

    return ".".join(name if is_bare(name) else quoted(name) for name in names)


def shown(kind, content):
    if kind == "array":
        return "[" + ", ".join(shown(*each) for each in content) + "]"
    if kind == "table":
        return "{" + ", ".join(map(shown_entry, content)) + "}"
    if kind == "switch":
        return "on" if content else "off"
    return quoted(content) if kind == "string" else str(content)


def quoted(text):
    def spelling(found):
        letters = [letter for letter, char in ESCAPES.items() if char == found[0]]
        return "\\" + letters[0] if letters else f"\\u{ord(found[0]):04x}"

    return '"' + re.sub(r'["\\\x00-\x1f]', spelling, text) + '"'
