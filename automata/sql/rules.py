"""The queries that SQLite prepares, as rules without left recursion.

A symbol is a rule, a `'literal`, a class of WORDS or a PATTERN in capitals, a `<name>` that a scope
lists, or an `@action` on the scope, which may refuse. The alternatives before `//` are enough to
finish any query in few steps, and the first that can is taken. `_` is the empty alternative.
"""

from __future__ import annotations

import re

_RULES = """
start: query ending
ending: _ // ';
query: core after_core // 'with recursive table_definition more_definitions core after_core
after_core: _ // sorting limit | compound more_compounds compound_sorting limit
compound: set_operator @next_core core
set_operator: 'union | 'union 'all | 'intersect | 'except
more_compounds: _ // compound more_compounds
subquery: '( @enter_value query ') @leave

recursive: _ // 'recursive
table_definition: <new_table> column_list 'as '( @enter_definition definition ') @define
more_definitions: _ // ', table_definition more_definitions
column_list: _ // '( <new_column> more_columns ')
more_columns: _ // ', <new_column> more_columns
definition: query // core 'union all @recur rows limit
all: _ // 'all

core: rows grouping
rows: 'select distinct @selecting result more_results from where
distinct: _ // 'distinct | 'all
more_results: @has_width | ', @lacks_width result more_results // ', result more_results
result: NUMBER @result naming
    // '* @star | <qualifier> '. '* @star
    | <result_column> naming | <qualifier> '. <result_column> naming
    | column step steps @result naming | computed steps @result naming
naming: _ | 'as <result_name> // <result_name>
where: _ // 'where expression
grouping: _ // 'group 'by @grouping group_key more_group_keys having
group_key: <ordinal> | 'null // key
more_group_keys: _ // ', group_key more_group_keys
having: _ // 'having @having expression
sorting: _ // 'order 'by @sorting sort_key direction more_sort_keys
sort_key: <ordinal> // <sort_alias> | key
more_sort_keys: _ // ', sort_key direction more_sort_keys
compound_sorting: _ // 'order 'by @sorting output direction more_outputs
output: <ordinal> // <output_name>
more_outputs: _ // ', output direction more_outputs
direction: _ // DIRECTION nulls | nulls
nulls: _ // 'nulls 'first | 'nulls 'last
limit: _ // 'limit INTEGER offset
offset: _ // 'offset INTEGER | ', INTEGER

from: @close | 'from @joining @owes_table owed_table @declare joins
    // 'from @joining source @declare joins
joins: @close | ', @owes_table owed_table @declare joins
    // ', source @declare joins | join source constraint joins
    | 'natural join source @declare_natural joins
    | RIGHT outer 'join source @declare 'on expression joins
join: 'join // 'inner 'join | 'cross 'join | 'left outer 'join
outer: _ // 'outer
constraint: @declare | 'using '( shared_columns // @declare 'on expression
shared_columns: <first_shared> more_shared // <shared> more_shared
more_shared: ') @declare | ', shared_columns
source: owed_table | '( @enter_table query ') @derive alias // <table> alias
owed_table: <owed_table> owed_alias
owed_alias: @unaliased | <owed_alias>
alias: <promised_alias> | _ | <alias> // 'as as_alias
as_alias: <promised_alias> | <alias>

expression: operand steps
expressions: expression more_expressions
more_expressions: _ // ', expressions
steps: _ // step steps
step: test | 'and operand | 'or operand
tests: _ // test tests
test: OPERATOR operand
    // not LIKE operand | not 'like STRING 'escape STRING | 'collate COLLATION
    | not 'between operand tests 'and operand | not 'in '( expressions ') | not 'in subquery
not: _ // 'not
operand: NUMBER // column | computed
column: <column> // <qualifier> '. <column>
computed: NUMBER
    // STRING | CONSTANT | call | '( expression ') | '- operand | '+ operand | 'not operand

# A key is never a bare integer, which would be an ordinal. SQLite reads `a AND 0` as one, too.
key: key_start tests
key_start: 'null // column | call | '( key ') | '- key_start | NUMBER OPERATOR operand

call: subquery
    // 'exists '( @enter_rows query ') @leave
    | 'cast '( expression 'as type ') | 'case case_subject when more_whens else 'end
    | FUNCTION_0 '( ') | FUNCTION_1 '( expression ') | FUNCTION_2 '( pair ')
    | FUNCTION_3 '( expression ', pair ') | FUNCTION_N '( expression ', expressions ')
    | @aggregate aggregate filter @resume
    | @aggregate AGGREGATE '( 'distinct expression ') filter @resume
    | @window window_call 'over '( partition window_order frame ') @resume
pair: expression ', expression
type: TYPE type_size
type_size: _ // '( INTEGER ') | '( INTEGER ', INTEGER ')
case_subject: _ // expression
when: 'when expression 'then expression
more_whens: _ // when more_whens
else: _ // 'else expression
aggregate: 'count '( '* ') // AGGREGATE '( expression ') | 'group_concat '( pair ')
filter: _ // 'filter '( 'where expression ')
window_call: RANKING '( ')
    // aggregate | WINDOW_1 '( expression ') | WINDOW_2 '( pair ')
    | WINDOW_3 '( pair ', expression ')
partition: _ // 'partition 'by expressions
window_order: _ // 'order 'by expression direction more_window_keys
more_window_keys: _ // ', expression direction more_window_keys
frame: _ // 'rows rows_start | 'rows 'between rows_start 'and rows_end
    | 'range range_start | 'range 'between range_start 'and range_end
range_start: 'current 'row // 'unbounded 'preceding
range_end: 'current 'row // 'unbounded 'following
rows_start: range_start // INTEGER 'preceding
rows_end: range_end // INTEGER 'following
"""

_DATES = "date time datetime julianday"
_TRIMS = "trim ltrim rtrim"

_WORDS = {
    "DIRECTION": "asc desc",
    "RIGHT": "right full",
    "OPERATOR": "= == != <> < <= > >= + - * / % || & | is",
    "LIKE": "like glob",
    "COLLATION": "nocase binary rtrim",
    "CONSTANT": "null true false current_date current_time current_timestamp",
    "TYPE": "int integer bigint real float double numeric decimal text char varchar blob date",
    "FUNCTION_0": f"random {_DATES}",
    "FUNCTION_1": f"abs length lower upper round typeof hex unicode quote {_TRIMS} {_DATES}",
    "FUNCTION_2": f"ifnull nullif instr round substr substring {_TRIMS}",
    "FUNCTION_3": "replace substr substring iif",
    "FUNCTION_N": f"coalesce min max printf strftime json_extract {_DATES}",
    "AGGREGATE": "count sum total avg min max group_concat",
    "RANKING": "rank row_number dense_rank percent_rank cume_dist",
    "WINDOW_1": "lag lead ntile first_value last_value",
    "WINDOW_2": "lag lead nth_value",
    "WINDOW_3": "lag lead",
}

PATTERNS = {
    "INTEGER": re.compile(rb"[0-9]{1,18}"),
    "NUMBER": re.compile(rb"[0-9]{1,18}(?:\.[0-9]{1,18})?"),
    "STRING": re.compile(rb"''"),  # The matcher keeps none of its content.
}

Symbols = tuple[str, ...]


def _alternatives(text: str) -> list[Symbols]:
    return [tuple(each.split()) * (each.strip() != "_") for each in text.split(" | ") if each]


def _read_rules() -> tuple[dict[str, list[Symbols]], dict[str, list[Symbols]]]:
    finishing, everything = {}, {}
    for name, body in re.findall(r"^(\w+):(.*(?:\n +.*)*)", _RULES, re.MULTILINE):
        short, _, others = " ".join(body.split()).partition(" // ")
        finishing[name] = _alternatives(short)
        everything[name] = finishing[name] + _alternatives(others)
    return finishing, everything


FINISHING_RULES, RULES = _read_rules()

WORDS = {name: words.encode().split() for name, words in _WORDS.items()}
WORDS |= {literal: [literal[1:].encode()] for literal in re.findall(r"'\S+", _RULES)}
