"""Catches the commonest slips in a schema that a model is to write by."""

from __future__ import annotations

import hashlib
import logging
import pickle
from typing import Any

from ..grammar import Limits
from .logic import NULL
from .logic.nodes import ANYTHING, ARRAY, KINDS, OBJECT, Node, all_of, typed
from .lowering.liveness import Liveness
from .lowering.source import OVERRUNS, limit_error
from .reading.values import is_nullable

_ANNOTATIONS = frozenset({"$schema", "$id", "$comment", "title", "description"})
_MOST_WARNINGS = 10
_MOST_FOR_METASCHEMA = 500
_REMEMBERED_SCHEMAS = 4096

_log = logging.getLogger("gramrail")
_linted: set[bytes] = set()


def as_meant(root: Node, schema: Any, liveness: Liveness) -> Node:
    """A root with no `type` that speaks only of objects, or only of arrays, allows only those."""
    try:
        ruled = [kind for kind in KINDS if root.cases(kind) != ANYTHING.cases(kind)]
        if ruled in ([OBJECT], [ARRAY]):
            null = [NULL] if is_nullable(schema) else []
            narrowed = all_of([root, typed(*ANYTHING.cases(ruled[0]), *null)])
            return narrowed if liveness.is_live(narrowed) else root
    except OVERRUNS as error:
        raise limit_error(error, root, liveness.limits) from None
    if not ruled and isinstance(schema, dict) and (keys := schema.keys() - _ANNOTATIONS):
        _log.warning(
            "the schema allows any JSON value: nothing in %s constrains it. Fields go under"
            ' "properties"; for a tool definition, pass its parameters.',
            ", ".join(sorted(map(repr, keys))[:5]),
        )
    return root


def warn_of_slips(pickled: bytes, limits: Limits) -> None:
    """Logs what `gramrail check` would, the first time that a schema's snapshot is seen."""
    from .lint import lint_schema  # imports jsonschema, which is slow

    digest = hashlib.sha256(pickled).digest()
    if digest in _linted or not _log.isEnabledFor(logging.WARNING):
        return
    if len(_linted) >= _REMEMBERED_SCHEMAS:
        _linted.clear()
    _linted.add(digest)
    schema, _, refs, _ = pickle.loads(pickled)
    findings = lint_schema(
        schema, refs=refs, limits=limits, to_write=True, most_subschemas=_MOST_FOR_METASCHEMA
    )
    # `as_meant` has already spoken of a root that constrains nothing.
    findings = [finding for finding in findings if finding.place != "#"]
    for place, message in findings[:_MOST_WARNINGS]:
        _log.warning("schema %s: %s", place, message)
    if findings[_MOST_WARNINGS:]:
        left = len(findings) - _MOST_WARNINGS
        _log.warning("the schema has %d more such slips; `gramrail check` lists them", left)
