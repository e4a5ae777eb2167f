"""A plan is a run of bytes that has been checked to finish the text.

Masks allow every tokenisation, so a plan costs as many tokens as its shortest spelling.
"""

from __future__ import annotations

from ..protocols import State


def shortest_plan(state: State) -> bytes | None:
    """The state's own completion, or None at a dead end. `state` is left as it was."""
    if state.is_complete:
        return b""
    plan = state.completion()
    return plan if finishes(state, plan) else None


def finishes(state: State, plan: bytes) -> bool:
    """`state` is left as it was."""
    taken = state.advance_bytes(plan)
    is_complete = taken == len(plan) and state.is_complete
    state.rollback(int(taken > 0))
    return is_complete
