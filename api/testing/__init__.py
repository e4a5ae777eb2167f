"""Hypothesis strategies for any grammar: valid texts, valid values, and almost valid texts."""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ImportError("gramrail.testing needs Hypothesis: install gramrail's [testing] extra")

from .strategies import from_grammar, from_schema, near_misses

__all__ = ["from_grammar", "from_schema", "near_misses"]
