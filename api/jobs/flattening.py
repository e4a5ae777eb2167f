"""`--flatten`: a column for each field of the answers. The schema fixes them before the first
row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from ..grammar import DEFAULT_LIMITS
from ..sampler.errors import UsageError
from ..schemas.logic.nodes import ARRAY, CONSTANT, NUMBER, OBJECT, STRING, Node, any_of
from ..schemas.logic.scalar_cases import NULL
from ..schemas.lowering.source import OVERRUNS, limit_error
from .json_rows import members
from .rows import Fields, unused
from .source import MOST_COLUMNS

Columns = Mapping[str, tuple[str, ...]]
"""By name, the keys that lead to a column's value."""

_DEEPEST = 6


def columns_of(root: Node, added: Sequence[str]) -> Columns:
    """A field with the name of an `added` one, such as `error`, becomes `value.error`."""
    columns: dict[str, tuple[str, ...]] = {}
    try:
        paths = list(islice(_paths(root, ()), MOST_COLUMNS + 1))
    except OVERRUNS as error:
        raise limit_error(error, root, DEFAULT_LIMITS) from None
    if len(paths) > MOST_COLUMNS:
        raise UsageError(f"the schema has over {MOST_COLUMNS:,} fields", "--flatten")
    for path in paths:
        name = ".".join(path)
        columns[unused(f"value.{name}" if name in added else name, columns)] = path
    if not columns:
        raise UsageError("needs a --schema for an object with named fields", "--flatten")
    return columns


def flattened(answer: Fields, columns: Columns) -> Fields:
    """Those of the columns that this answer has."""
    objects: dict[tuple[str, ...], Fields] = {}

    def text_at(path: tuple[str, ...]) -> str:
        if not path:
            return answer.get("value", "")
        if (above := path[:-1]) not in objects:
            text = text_at(above)
            objects[above] = members(text) if text.startswith("{") else {}
        return objects[above].get(path[-1], "")

    return {name: text for name, path in columns.items() if (text := text_at(path))}


def _paths(node: Node, above: tuple[Node, ...]) -> Iterator[tuple[str, ...]]:
    """A field that holds a list, an object of any keys or its own kind again stays whole."""
    fields: dict[str, list[Node]] = {}
    for case in node.cases(OBJECT):
        for key, field in case.named.items():
            fields.setdefault(key, []).append(field)
    above = (*above, node)
    for key, choices in fields.items():
        field = any_of(choices)
        if _is_record(field) and len(above) < _DEEPEST and not _is_among(field, above):
            yield from ((key, *path) for path in _paths(field, above))
        elif field.kinds:
            yield (key,)


def _is_record(node: Node) -> bool:
    cases = node.cases(OBJECT)
    is_other = any(map(node.cases, (NUMBER, STRING, ARRAY))) or set(node.cases(CONSTANT)) - {NULL}
    return bool(cases) and all(case.named for case in cases) and not is_other


def _is_among(node: Node, others: Sequence[Node]) -> bool:
    """By their fields, since a root, or a union with null, is a node of its own."""
    fields = [case.named for case in node.cases(OBJECT)]
    return any(case.named in fields for other in others for case in other.cases(OBJECT))
