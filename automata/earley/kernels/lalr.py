"""Lark's LALR(1) parser and its indenter, over interned stacks."""

from __future__ import annotations

from ...jit import Words, inner
from . import layout as at
from .heap import record_of

_IDLE_REDUCTIONS_PER_STATE = 64


@inner
def _shift(program: Words, heap: Words, stack: int, terminal: int) -> int:
    """The stack after a terminal, or 0. END gives the stack that accepts."""
    if not stack:
        return 0
    state, below = heap[stack + at.STACK_STATE], heap[stack + at.BELOW]
    height = idle = 0
    # Priorities can make a table reduce in a circle, where Lark itself would never return.
    while idle < _IDLE_REDUCTIONS_PER_STATE * program[at.STATE_COUNT]:
        action = program[state + at.ACTIONS + terminal]
        if action == 0:
            break
        if action > 0:
            return record_of(heap, at.STACK, action, record_of(heap, at.STACK, state, below, 0), 0)
        length = program[at.REDUCED_LENGTH - action]
        if length == 0:
            below = record_of(heap, at.STACK, state, below, 0)
        for _ in range(length - 1):
            below = heap[below + at.BELOW]
        state = program[heap[below + at.STACK_STATE] + at.ACTIONS + program[at.REDUCED_TO - action]]
        if terminal == at.END and state == program[at.ACCEPTING_STATE]:
            return stack
        height, idle = height + 1 - length, idle + 1
        if height < 0:
            height = idle = 0
    return 0


@inner
def scan_stack(program: Words, heap: Words, parse: int, terminal: int, column: int) -> int:
    """The parse after a terminal, or 0. `column` is the indentation that a newline ends with."""
    stack, levels = heap[parse + at.PARSE_STACK], heap[parse + at.LEVELS]
    depth = heap[parse + at.DEPTH] + program[program[at.BRACKETS] + terminal]
    if terminal != at.END:
        stack = _shift(program, heap, stack, terminal)
    if terminal == at.END or (terminal == program[at.NEWLINE] and column != at.NO_COLUMN):
        if column > (heap[levels + at.WIDTH] if levels else 0):
            levels = record_of(heap, at.LEVEL, column, levels, 0)
            stack = _shift(program, heap, stack, program[at.INDENT])
        while levels and column < heap[levels + at.WIDTH]:
            levels = heap[levels + at.BELOW]
            stack = _shift(program, heap, stack, program[at.DEDENT])
        if column != (heap[levels + at.WIDTH] if levels else 0):
            return 0
    if terminal == at.END:
        stack = _shift(program, heap, stack, terminal)
    return record_of(heap, at.LAID_OUT, stack, levels, depth) if stack and depth >= 0 else 0
