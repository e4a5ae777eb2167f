"""A language in the style of Go, whose statements may end at a comment that spans lines."""

RULES = r"""
start: breaks? "package" NAME end (declaration end)*
declaration: "import" STRING | "func" NAME signature block | variable | "type" NAME type
variable: ("var" | "const") NAME (type | type? "=" expressions)
signature: "(" (NAME type ("," breaks? NAME type)*)? ")" type?
type: NAME | "*" type | "[" expression? "]" type | "map" "[" type "]" type | "chan" type
    | "struct" "{" breaks? (NAME type end)* "}" | "interface" "{" breaks? (NAME signature end)* "}"
block: "{" (statement? end)* statement? "}"
statement: simple | variable | block | branch | "return" expressions? | "break" NAME?
    | "continue" NAME? | "goto" NAME | "fallthrough" | ("go" | "defer") expression
    | "for" (expression | simple? ";" expression? ";" simple? | "range" expression)? block
    | ("switch" expression? | "select") "{" (clause | statement? end)* "}"
clause: ("case" expressions | "default") ":"
branch: "if" expression block ("else" (branch | block))?
simple: expression ("++" | "--")?
    | expressions ("=" | ":=" | "+=" | "-=" | "*=" | "/=" | "<<=") expressions
expressions: expression ("," breaks? expression)*
expression: unary | expression operator breaks? unary
operator: "+" | "-" | "*" | "/" | "%" | "<<" | ">>" | "&" | "&^" | "|" | "^" | "==" | "!=" | "<"
    | "<=" | ">" | ">=" | "&&" | "||"
unary: primary | ("-" | "!" | "*" | "&" | "<-") unary
primary: NAME | INT | HEX | FLOAT | STRING | RAW | RUNE | "(" expression ")"
    | "func" signature block
    | primary "." NAME | primary "[" expression "]" | primary "(" expressions? "..."? ")"
end: ";" | breaks
breaks: BREAK+

NAME: /[^\W\d]\w*/
INT: /0|[1-9][0-9]*/
HEX.2: /0[xX][0-9a-fA-F]+/
FLOAT.2: /([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+/
ESCAPE: /\\([abfnrtv\\'"]|[0-7]{3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})/
STRING: "\"" (/[^"\\\n]/ | ESCAPE)* "\""
RUNE: "'" (/[^'\\\n]/ | ESCAPE) "'"
RAW: /`[^`]*`/
%ignore SKIPPED
"""

COMMENTS = {
    "greedy": r"""
BREAK: /\/\/[^\n]*\n/ | /(\r?\n[ \t]*)+/ | /\/\*[^\n]*\n([^*]|\*+[^*\/])*\*+\//
SKIPPED: /[ \t]/ | /\/\*([^*\n]|\*+[^*\/\n])*\*+\//
""",
    "lazy": r"""
BREAK: /\/\/[^\n]*/ | /[\r\n]+/ | /\/\*.*?\n(.|\n)*?\*\//
SKIPPED: /[ \t]+/ | /\/\*[^\r\n]*?\*\//
""",
    "exact": r"""
BREAK: /\/\/[^\n]*/ | /\r?\n/ | /\/\*((?!\*\/)[^\n])*\n((?!\*\/)[\s\S])*\*\//
SKIPPED: /[ \t]+/ | /\/\*((?!\*\/)[^\n])*\*\//
""",
}
