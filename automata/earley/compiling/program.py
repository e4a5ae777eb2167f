"""Writes lexemes and their DFAs into one array, and keeps what Python needs to read it back."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ....grammar import Limits
from ...jit import Words
from ...vocabulary import layout as vocab_at
from ..kernels import layout as at
from ..lexing.lexer import FIRST_BOUNDARY, NO_EXIT, Lexer, members
from ..lexing.nfa import Alphabet
from .productions import Productions

_COPIES_PER_STATE = 4
_ENDLESS = 2**30


@dataclass
class Dfa:
    """The states of a program, by address."""

    moves: dict[int, list[tuple[bytes, int]]] = field(default_factory=dict)
    exits: dict[int, int] = field(default_factory=dict)
    exit_counts: dict[int, int] = field(default_factory=dict)
    _endings: dict[int, list[bytes]] = field(default_factory=dict)

    def endings(self, state: int) -> list[bytes]:
        """A shortest text to each boundary at which the lexeme can end, shortest first."""
        if state not in self._endings:
            found: dict[int, bytes] = {}
            reached: dict[int, tuple[int, bytes]] = {state: (0, b"")}
            queue = [state]
            for source in queue:
                if self.exits[source] and self.exits[source] not in found:
                    chars, back = [], source
                    while back:
                        back, char = reached[back]
                        chars.append(char)
                    found[self.exits[source]] = b"".join(reversed(chars))
                    if len(found) == self.exit_counts[state]:
                        break
                for char, target in self.moves[source]:
                    if target not in reached:
                        reached[target] = (source, char)
                        queue.append(target)
            self._endings[state] = list(found.values())
        return self._endings[state]


@dataclass(frozen=True)
class CfgProgram:
    words: Words
    alphabet: Alphabet
    dfa: Dfa
    productions: Productions
    labels: dict[int, str]
    """What to call each terminal."""
    first_state: int
    """The DFA state of a thread that has read nothing and can only end."""
    first_dot: int = 0
    """Earley: the address of dot 0."""
    kernels: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    """LALR: the dots of each state, and how many symbols precede them. The first is the start."""


class ProgramWriter:
    def __init__(self, lexer: Lexer, limits: Limits) -> None:
        self.words = array("i", [0] * at.PROGRAM_HEADER)
        self.dfa = Dfa()
        self._lexer = lexer
        self._limits = limits
        self._states: dict[tuple[int, int], int] = {}
        self._unwritten: list[tuple[int, int, int]] = []
        self._lexemes: dict[tuple[int, int, int], int] = {}
        self._lists: dict[tuple[int, ...], int] = {(): at.EMPTY_LIST}
        self._widest: dict[int, tuple[int, int]] = {}
        self._bytes_of, self._byte_set = cache(self._list_bytes), cache(self._as_byte_set)
        self._members = cache(lambda classes: tuple(members(classes)))
        alphabet = self._alphabet = lexer.alphabet
        self._blank = array("i", [0] * (at.TARGETS + alphabet.size))
        self._examples = [example.encode() for example in alphabet.examples]
        ends = [*alphabet.span_starts[1:], 0x110000]
        wide = {each for each, end in zip(alphabet.span_classes, ends, strict=True) if end > 0x80}
        self._beyond_ascii = sum(1 << each for each in wide)
        self._ascii = sum(1 << each for each in set(alphabet.ascii_classes))
        self.words[at.SPAN_COUNT] = len(alphabet.span_starts)
        self.words[at.SPAN_STARTS] = self.add(alphabet.span_starts)
        self.words[at.SPAN_CLASSES] = self.add(alphabet.span_classes)
        self.words[at.ASCII_CLASSES : at.PROGRAM_HEADER] = array("i", alphabet.ascii_classes)
        self.words[at.NEWLINE] = self.words[at.INDENT] = self.words[at.DEDENT] = -1
        self._boundaries = [
            self.add(
                [number, each.may_end, bool(each.permits & self._beyond_ascii)]
                + [each.permits >> char & 1 for char in range(alphabet.size)]
            )
            for number, each in enumerate(lexer.boundaries)
        ]
        self.first_state = self._blank_state(self._boundaries[FIRST_BOUNDARY], 1)

    def add(self, record: Iterable[int]) -> int:
        address = len(self.words)
        self.words.extend(record)
        return address

    def add_list(self, items: Iterable[int]) -> int:
        key = tuple(dict.fromkeys(items))
        if key not in self._lists:
            self._lists[key] = self.add([len(key), *key])
        return self._lists[key]

    def finished(self) -> Words:
        self._write_runs()
        return np.array(self.words, np.int32)

    def lexeme(self, lexeme: int, terminal: int, goal: int) -> list[int]:
        """The record of a lexeme that must end at a boundary in `goal`, if it can."""
        key = (lexeme, terminal, goal & self._lexer.ends(lexeme))
        if key[2] and key not in self._lexemes:
            starts = self._lexer.starts[lexeme]
            first = 0
            for state in set(starts):
                first |= sum(classes for classes, _ in self._lexer.rows[state])
            sketch = sum({1 << (char & 127) for char in members(first & self._ascii)})
            head = [terminal, *_as_words(sketch), bool(first & self._beyond_ascii)]
            self._lexemes[key] = self.add(head + [self._state(each, goal) for each in starts])
            while self._unwritten:
                self._write_row(*self._unwritten.pop())
        return [self._lexemes[key]] if key[2] else []

    def _blank_state(self, boundary: int, exit_count: int) -> int:
        address = self.add(self._blank)
        self.words[address + at.EXIT] = boundary
        self.dfa.exits[address], self.dfa.exit_counts[address] = boundary, exit_count
        self.dfa.moves[address] = []
        return address

    def _state(self, state: int, goal: int) -> int:
        goal &= self._lexer.reach[state]
        if goal and (state, goal) not in self._states:
            if len(self._states) > _COPIES_PER_STATE * self._limits.lexer_states:
                raise self._limits.exceeded("lexer_states", "the number of lexer states", "grammar")
            leaves = self._lexer.exits[state]
            boundary = self._boundaries[leaves] if leaves != NO_EXIT and goal >> leaves & 1 else 0
            address = self._states[state, goal] = self._blank_state(boundary, goal.bit_count())
            self._unwritten.append((address, state, goal))
        return self._states[state, goal] if goal else 0

    def _write_row(self, address: int, state: int, goal: int) -> None:
        words, moves = self.words, self.dfa.moves[address]
        leading_to: dict[int, int] = {}
        for classes, following in self._lexer.rows[state]:
            if target := self._state(following, goal):
                chars = self._members(classes)
                for char in chars:
                    words[address + at.TARGETS + char] = target
                moves.append((self._examples[chars[0]], target))
                leading_to[target] = leading_to.get(target, 0) | classes
        if leading_to:
            target = moves[0][1]
            if len(leading_to) > 1:
                target = max(leading_to, key=lambda each: len(self._bytes_of(leading_to[each])))
            classes = leading_to[target]
            if words[address + at.EXIT]:
                classes &= ~self._lexer.boundaries[self._lexer.exits[state]].permits
            self._widest[address] = (classes, target)

    def _write_runs(self) -> None:
        """Follow each state's widest move for as long as the next state's is no narrower."""
        widest, words = self._widest, self.words
        for first in widest:
            chain: dict[int, None] = {}
            state = first
            while state and state not in chain and not words[state + at.RUN_LENGTH]:
                chain[state] = None
                classes, target = widest[state]
                state = target if target in widest and not classes & ~widest[target][0] else 0
            length = _ENDLESS if state in chain else state and words[state + at.RUN_LENGTH]
            for state in reversed(chain):
                length = words[state + at.RUN_LENGTH] = min(length + 1, _ENDLESS)
                byte_set = self._byte_set(widest[state][0])
                words[state + at.RUN_BYTES : state + at.RUN_LENGTH] = byte_set

    def _list_bytes(self, classes: int) -> list[int]:
        return [
            byte for byte, char in enumerate(self._alphabet.ascii_classes) if classes >> char & 1
        ]

    def _as_byte_set(self, classes: int) -> array[int]:
        flags = ~(vocab_at.BEYOND_ASCII | vocab_at.BROKEN_UTF8)
        flags |= vocab_at.BEYOND_ASCII * (not self._beyond_ascii & ~classes)
        return array("i", [*_as_words(sum(1 << byte for byte in self._bytes_of(classes))), flags])


def _as_words(bits: int) -> list[int]:
    """128 bits as signed words."""
    words: list[int] = np.frombuffer(bits.to_bytes(16, "little"), "<i4").tolist()
    return words
