"""The driver for SQL that is held to a database.

An alias ties two places of a query together, which no context-free grammar can say. So `rules` is
an attribute grammar, `scopes` holds what its names mean, and `parsing` runs it from the top down.
"""

from .matcher import SqlLanguage

__all__ = ["SqlLanguage"]
