"""The rules and terminals of SQL that is held to a database.

They leave out whatever SQLite would refuse to prepare: an aggregate in WHERE, a wrong number of
arguments, compounds of unequal width. No text is ignored; terminals hold their own spacing.
"""

MOST_BLANKS = 24
"""In a row. The cap stops a model from looping on whitespace."""

SORTABLE_NAMES = ("amount", "average", "cnt", "count", "n", "num", "result", "score", "total")
"""The result names that ORDER BY may refer to. Each one costs a rule in every scope."""

SHARED_RULES = """
    start: LEAD query FINISH
    query: query1 | wide | wide LIMIT
    query1: core1 | core1 LIMIT | sorted1 | sorted1 LIMIT | union1 | union1 SORT1 | union1 LIMIT
    query1: union1 SORT1 LIMIT
    wide: sorted | core2 SORT2 | core3 SORT3 | union2 | union2 SORT2 | union3 | union3 SORT3
    wide: FROM_QUERY query CLOSE | FROM_QUERY query CLOSE RESULT_NAME
    union1: core1 COMPOUND core1 | union1 COMPOUND core1
    union2: core2 COMPOUND core2 | union2 COMPOUND core2
    union3: core3 COMPOUND core3 | union3 COMPOUND core3
"""

# `@` stands for a scope. The code adds its `column@`, `star@`, `from@` and `subquery@`.
SCOPE_RULES = """
    core1: SELECT item@ body@
    core2: SELECT item@ COMMA item@ body@
    core3: SELECT item@ COMMA item@ COMMA item@ body@
    sorted1: SELECT item@ sorted_body@
    sorted: SELECT results@ body@ | SELECT results@ sorted_body@ | SELECT last@ named@
    results@: result@ | results@ COMMA result@
    result@: item@ | STAR | star@
    last@: bare@ | results@ COMMA bare@
    item@: bare@ | bare@ RESULT_NAME
    bare@: expr_group@ | RANKING window@ | aggregate@ OVER window@
    window@: SHUT | partition@ CLOSE | OPEN_SORT keys_row@ CLOSE | partition@ SORT keys_row@ CLOSE
    partition@: PARTITION key_row@ | partition@ COMMA key_row@
    more@: body@ | COMMA results@ body@
    more_keys@: | COMMA keys_row@
    rows@: FROM from@ | FROM from@ WHERE expr_row@
    groups@: rows@ GROUP key_row@ | groups@ COMMA key_row@
    grouped@: groups@ | groups@ HAVING expr_group@
    body@: rows@ | grouped@
    sorted_body@: body@ SORT1 | rows@ SORT keys_row@ | grouped@ SORT keys_group@
    aggregate@: COUNT_ALL | AGGREGATE expr_row@ CLOSE | GROUP_CONCAT expr_row@ COMMA expr_row@ CLOSE
    named_group@: aggregate@ | DISTINCT_AGGREGATE expr_row@ CLOSE
"""

# `~` stands for `_row`, where no aggregate may stand, and for `_group`. A key is never a bare
# number, which SQLite would take for a column's position.
EXPRESSION_RULES = """
    expr~@: test~@ | NOT test~@ | expr~@ LOGIC test~@
    test~@: value~@ | value~@ BETWEEN value~@ AND value~@
    test~@: value~@ IN list~@ CLOSE | value~@ IN subquery@ CLOSE | EXISTS exists@ CLOSE
    value~@: atom~@ | MINUS atom~@ | value~@ OPERATOR atom~@ | value~@ COLLATE
    atom~@: LITERAL | named~@ | OPEN expr~@ CLOSE | OPEN subquery@ CLOSE
    named~@: column@ | FUNCTION0 | FUNCTION1 expr~@ CLOSE | FUNCTION2 expr~@ COMMA expr~@ CLOSE
    named~@: FUNCTION3 expr~@ COMMA expr~@ COMMA expr~@ CLOSE | FUNCTION_N expr~@ COMMA list~@ CLOSE
    named~@: CAST expr~@ AS_TYPE | CASE cases~@ END | CASE cases~@ ELSE expr~@ END
    cases~@: WHEN expr~@ THEN expr~@ | SPACE expr~@ WHEN expr~@ THEN expr~@
    cases~@: cases~@ WHEN expr~@ THEN expr~@
    list~@: expr~@ | list~@ COMMA expr~@
    key~@: named~@ | OPEN key~@ CLOSE | key~@ OPERATOR atom~@ | key~@ COLLATE
    sort_key~@: key~@ | key~@ DIRECTION
    keys~@: sort_key~@ | keys~@ COMMA sort_key~@
"""

_DIRECTION = "(?: (?:asc|desc)| (?:(?:asc|desc) )?nulls (?:first|last))"
_AGGREGATES = "count|sum|total|avg|min|max|group_concat"
_DATES = "date|time|datetime|julianday"
_TRIMS = "trim|ltrim|rtrim"


def sort_by(key: str) -> str:
    return f" order by {key}{_DIRECTION}?"


# Regexes, without regard to case. A space stands for whitespace, and `~` for optional whitespace.
TERMINALS = {
    "LEAD": "~",
    "FINISH": r"~|~;(?:\r?\n)?",
    "SPACE": " ",
    "COMMA": "~,~",
    "OPEN": r"\(~",
    "CLOSE": r"~\)",
    "SHUT": r"\)",
    "STAR": r"\*",
    "DOT_STAR": r"\.\*",
    "DOT": r"\.",
    "MINUS": "-",
    "SELECT": "select (?:(?:distinct|all) )?",
    "FROM": " from ",
    "FROM_QUERY": r"select (?:\*|count\(\*\)) from \(~",
    "JOIN": " (?:inner |cross |left (?:outer )?)?join ",
    "NATURAL_JOIN": " natural join ",
    "ON": " on ",
    "USING": r" using~\(~",
    "EQUALS": "~=~",
    "WHERE": " where ",
    "GROUP": " group by ",
    "HAVING": " having ",
    "SORT": " order by ",
    "SORT1": sort_by("1"),
    "SORT2": sort_by("[12]") + f"(?:~,~[12]{_DIRECTION}?)?",
    "SORT3": sort_by("[123]") + f"(?:~,~[123]{_DIRECTION}?)*",
    "DIRECTION": _DIRECTION,
    "LIMIT": " limit [0-9]{1,18}(?:(?: offset |~,~)[0-9]{1,18})?",
    "COMPOUND": " (?:union(?: all)?|intersect|except) ",
    "OVER": r" over~\(~",
    "RANKING": r"(?:row_number|rank|dense_rank|percent_rank|cume_dist)\(\) over~\(~",
    "PARTITION": "partition by ",
    "OPEN_SORT": "order by ",
    "NOT": "not ",
    "AND": " and ",
    "LOGIC": " (?:and|or) (?:not )?",
    "BETWEEN": " (?:not )?between ",
    "IN": r" (?:not )?in~\(~",
    "EXISTS": r"exists~\(~",
    "COLLATE": " collate (?:nocase|binary|rtrim)",
    # Two minus signs in a row would begin a comment.
    "OPERATOR": r"~(?:\|\||[<>=!]=|<>|[<>=+*/%])~-?|~-(?: -?)?"
    r"| (?:is(?: not)?|(?:not )?(?:like|glob)) -?",
    "LITERAL": r"[0-9]{1,18}(?:\.[0-9]{1,18})?|'(?:[^'\x00]|'')*'"
    r"|null|true|false|current_(?:date|time|timestamp)",
    "CAST": r"cast~\(~",
    "AS_TYPE": r" as (?:int|integer|real|float|numeric|text|blob)~\)",
    "CASE": "case",
    "WHEN": " when ",
    "THEN": " then ",
    "ELSE": " else ",
    "END": " end",
    "COUNT_ALL": r"count~\(~\*~\)",
    "AGGREGATE": rf"(?:{_AGGREGATES})~\(~",
    "DISTINCT_AGGREGATE": rf"(?:{_AGGREGATES})~\(~distinct ",
    "GROUP_CONCAT": r"group_concat~\(~",
    "FUNCTION0": rf"(?:random|{_DATES})\(\)",
    "FUNCTION1": rf"(?:abs|length|lower|upper|round|typeof|hex|unicode|{_TRIMS}|{_DATES})~\(~",
    "FUNCTION2": rf"(?:ifnull|nullif|instr|round|substr|{_TRIMS})~\(~",
    "FUNCTION3": r"(?:replace|substr|iif)~\(~",
    "FUNCTION_N": rf"(?:coalesce|min|max|printf|strftime|{_DATES})~\(~",
}
