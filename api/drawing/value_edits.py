"""Small changes to a JSON value that leave its text well formed."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ..automata.json.forms import Style

_Path = tuple[Any, ...]
_OTHER_VALUES: tuple[Any, ...] = (None, 0, "", [], {}, False, True, 0.5, -1, "a")


class Edit(NamedTuple):
    places: int
    apply: Callable[[int, int], str]
    """From a place, and a number that picks among the variants there, to the edited text."""


def value_edits(text: str, style: Style) -> list[Edit]:
    document = json.loads(text)
    values: list[tuple[_Path, Any]] = [((), document)]
    for path, value in values:
        if isinstance(value, dict | list):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            values += [((*path, step), member) for step, member in members]

    def edit(kinds: tuple[type, ...], variants: Callable[[Any], list[Any]]) -> Edit:
        places = [(path, value) for path, value in values if not kinds or type(value) in kinds]

        def apply(at: int, variant: int) -> str:
            path, value = places[at]
            options = variants(value) or [value]
            edited = _replaced(document, path, options[variant % len(options)])
            return json.dumps(edited, ensure_ascii=False, separators=(style.comma, style.colon))

        return Edit(len(places), apply)

    return [
        edit((dict,), lambda v: [{k: v[k] for k in v if k != key} for key in list(v)[:20]]),
        edit((), lambda v: [*_OTHER_VALUES, json.dumps(v), [v]]),
        edit((int, float), lambda v: [v + 1, v - 1, -v, v + 0.5, v * 10]),
        edit((str,), lambda v: [v[:-1], v + "a", v[1:], v.swapcase(), v + " ", v * 2, "!" + v[1:]]),
        edit((list,), lambda v: [v[:-1], v + v[-1:], [*v, None], v[1:], v[::-1]]),
        edit((dict,), lambda v: [{**v, "a": None}, *(_misspelt(v, key) for key in list(v)[:20])]),
    ]


def _misspelt(members: dict[str, Any], key: str) -> dict[str, Any]:
    return {k + "_" * (k == key): member for k, member in members.items()}


def _replaced(value: Any, path: _Path, new: Any) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy
