"""A scripting language: blocks, prefix and postfix operators, and both of C's comments."""

import re

from .reading import Reader

GRAMMAR = r"""
start: statement*
statement: "let" NAME "=" expr ";" | "print" expr ";" | "return" expr? ";" | branch
    | "while" expr block | "fn" NAME "(" (NAME ("," NAME)*)? ")" block
branch: "if" expr block ("else" (block | branch))?
block: "{" statement* "}"
expr: either | either "?" expr ":" expr
either: both | either "||" both
both: equality | both "&&" equality
equality: sum | equality ("==" | "<") sum
sum: product (("+" | "-") product)*
product: unary (("*" | "/" | "%") unary)*
unary: power | ("-" | "!") unary
power: postfix | postfix "^" unary
postfix: atom | postfix "(" (expr ("," expr)*)? ")" | postfix "[" expr "]" | postfix "." NAME
atom: NAME | NUMBER | STRING | "true" | "false" | "(" expr ")"
NAME: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?/
STRING: /"([^"\\\n]|\\[nt"\\])*"/
%ignore /[ \t\r\n]+/
%ignore /\/\/[^\n]*/
%ignore /\/\*(.|\n)*?\*\//
"""

TOKENS = r"""
      (?P<skip> [ \t\r\n]+ | //[^\n]* | /\*[\s\S]*?\*/ )
    | (?P<number> [0-9]+ (?:\.[0-9]+)? (?:[eE][-+]?[0-9]+)? )
    | (?P<string> "(?:[^"\\\n]|\\[nt"\\])*" )
    | (?P<name> [A-Za-z_][A-Za-z0-9_]* )
    | (?P<mark> == | && | \|\| | [-+*/%^!?:<=,;.(){}\[\]] )
"""
KEYWORDS = {"let", "print", "return", "while", "fn", "if", "else", "true", "false"}
BINARY = {"||": 2, "&&": 3, "==": 4, "<": 4, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
UNARY, POWER, POSTFIX = 7, 8, 9
ESCAPES = {"\\": "\\", "n": "\n", "t": "\t", '"': '"'}


def parse(text):
    return statements(Reader(TOKENS, KEYWORDS, text), "<end>")


def statements(reader, closer):
    body = []
    while not reader.take(closer):
        body.append(statement(reader))
    return body


def block(reader):
    reader.need("{")
    return statements(reader, "}")


def statement(reader):
    word = reader.need("let", "print", "return", "while", "fn", "if")
    if word == "if":
        test, body, other = expression(reader), block(reader), None
        if reader.take("else"):
            other = [statement(reader)] if reader.peek() == "if" else block(reader)
        return word, test, body, other
    if word == "while":
        return word, expression(reader), block(reader)
    if word == "fn":
        name, _ = reader.need("<name>"), reader.need("(")
        return word, name, listed(reader, lambda reader: reader.need("<name>")), block(reader)
    name = None
    if word == "let":
        name, _ = reader.need("<name>"), reader.need("=")
    value = None if word == "return" and reader.peek() == ";" else expression(reader)
    reader.need(";")
    return word, name, value


def listed(reader, item):
    items = []
    while not reader.take(")"):
        if items:
            reader.need(",")
        items.append(item(reader))
    return items


def expression(reader):
    test = binary(reader, 2)
    if not reader.take("?"):
        return test
    first, _ = expression(reader), reader.need(":")
    return "?", test, first, expression(reader)


def binary(reader, least):
    left = unary(reader)
    while BINARY.get(operator := reader.peek(), 0) >= least:
        reader.take(operator)
        left = operator, left, binary(reader, BINARY[operator] + 1)
    return left


def unary(reader):
    if sign := reader.take("-", "!"):
        return "sign", sign, unary(reader)
    base = postfix(reader)
    return ("^", base, unary(reader)) if reader.take("^") else base


def postfix(reader):
    node = atom(reader)
    while mark := reader.take("(", "[", "."):
        if mark == "(":
            node = "call", node, listed(reader, expression)
        elif mark == "[":
            node, _ = ("index", node, expression(reader)), reader.need("]")
        else:
            node = "field", node, reader.need("<name>")
    return node


def atom(reader):
    if reader.take("("):
        inner, _ = expression(reader), reader.need(")")
        return inner
    if string := reader.take("<string>"):
        return "string", re.sub(r"\\(.)", lambda found: ESCAPES[found[1]], string[1:-1])
    if number := reader.take("<number>"):
        return "number", number
    return "word", reader.need("<name>", "true", "false")


def show(body):
    return "".join(map(shown_statement, body))


def shown_statement(node):
    word, first, second, *rest = node
    if word == "if":
        ending = "" if rest[0] is None else f" else {{\n{show(rest[0])}}}"
        return f"if {shown(first)} {{\n{show(second)}}}{ending}\n"
    if word == "while":
        return f"while {shown(first)} {{\n{show(second)}}}\n"
    if word == "fn":
        return f"fn {first}({', '.join(second)}) {{\n{show(rest[0])}}}\n"
    target = f" {first} =" if word == "let" else ""
    return f"{word}{target}{'' if second is None else ' ' + shown(second)};\n"


def shown(node, least=1):
    kind, first, *rest = node
    if kind in ("word", "number"):
        return first
    if kind == "string":
        for letter, char in ESCAPES.items():
            first = first.replace(char, "\\" + letter)
        return f'"{first}"'
    if kind == "?":
        level, text = 1, f"{shown(first, 2)} ? {shown(rest[0])} : {shown(rest[1])}"
    elif kind == "sign":
        level, text = UNARY, first + shown(rest[0], UNARY)
    elif kind == "^":
        level, text = POWER, f"{shown(first, POSTFIX)}^{shown(rest[0], UNARY)}"
    elif kind == "call":
        level, text = POSTFIX, f"{shown(first, POSTFIX)}({', '.join(map(shown, rest[0]))})"
    elif kind == "index":
        level, text = POSTFIX, f"{shown(first, POSTFIX)}[{shown(rest[0])}]"
    elif kind == "field":
        level, text = POSTFIX, f"{shown(first, POSTFIX)}.{rest[0]}"
    else:
        level = BINARY[kind]
        text = f"{shown(first, level)} {kind} {shown(rest[0], level + 1)}"
    return f"({text})" if level < least else text
