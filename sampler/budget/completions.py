"""A completion is a run of bytes that has been checked to finish the text.

Masks allow every tokenisation, so a completion costs as many tokens as its shortest spelling.
"""

from __future__ import annotations

from ...automata.matcher import finishes
from ..protocols import State


def shortest_completion(state: State) -> bytes | None:
    """The state's own completion, or None at a dead end. `state` is left as it was."""
    if state.is_complete:
        return b""
    completion = state.completion()
    return completion if finishes(state, completion) else None
