"""Gives every keyword of drafts 4 to 2020-12 its meaning, as logic nodes.

One eager scan covers each subschema that the root can reach, so whatever is malformed or cannot be
enforced is refused here, with its JSON pointer. The nodes share nothing mutable with the input.
"""

from .reader import read_schema

__all__ = ["read_schema"]
