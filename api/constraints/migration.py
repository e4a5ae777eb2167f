"""Reads the pickles of gramrail 0.1, which have no version and name their builders by module."""

from __future__ import annotations

import pickle
import sys
from collections import namedtuple
from types import ModuleType

from ..schemas.compiling import from_snapshot, unpickled
from . import builders, composition
from .recipes import Recipe
from .text_or_path import ref_sources

_Parts = namedtuple("_Parts", "items depth leaves")
_MOVED = {
    "gramrail.composition": {**vars(composition), "Parts": _Parts},
    "gramrail.grammar_builders": vars(builders),
}


def offer_moved_modules() -> None:
    for name, members in _MOVED.items():
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).update({key: each for key, each in members.items() if key[0] != "_"})


def migrated(recipe: Recipe) -> Recipe:
    build, (first, *others) = recipe
    if build is from_snapshot:  # A path in `refs` may be a string.
        schema, base_uri, refs, files = unpickled(first)
        first = pickle.dumps((schema, base_uri, ref_sources(refs), files), 5)
    return build, (tuple(first) if isinstance(first, _Parts) else first, *others)
