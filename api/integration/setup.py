"""The arguments that `LogitsProcessor` and `custom_generate` share, checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from ..accel.models.scored import scored_vocabulary
from ..accel.models.tokenizers import usable_tokenizer
from ..automata import Vocabulary
from ..calls.batches import RowConstraint, row_constraints
from ..calls.constraints import Constraint, ConstraintKeywords, resolve_constraint
from ..calls.turns import Turn
from ..sampler.control_tokens import PromptEncoder
from ..sampler.encoding import TokenEncoder
from ..sampler.errors import UsageError
from ..sampler.first_space import Spacing, decoded_spacing
from ..sampler.prompts import checked_text
from .calls import listed_ids
from .prefills import found_prefill, open_turn, require_ending, turn_openings

_LAST_TOKENS = 64


class Setup:
    def __init__(
        self,
        tokenizer: Any,
        constraint: ConstraintKeywords,
        constraints: Iterable[RowConstraint] | None,
        prefill: str | Sequence[str] | None,
        eos_ids: Iterable[int] | int | None,
    ) -> None:
        for name in constraint.keys() - ConstraintKeywords.__annotations__.keys():
            known = ", ".join(ConstraintKeywords.__annotations__)
            raise UsageError(f"no such option; a constraint is given with {known}", name)
        for name in ("schema", "regex", "grammar"):
            if isinstance(constraint.get(name), list | tuple):
                cause = f'one for each prompt is given as constraints=[{{"{name}": ...}}, ...]'
                raise UsageError(cause, name)
        shared = resolve_constraint(**constraint)
        if shared.is_free and constraints is None:
            raise UsageError("give a constraint, such as schema=, or constraints= for each prompt")
        listed = [None] if constraints is None else constraints
        self._constraints = [
            each.under(shared) if each else shared for each in row_constraints(listed)
        ]
        if not self._constraints:
            raise UsageError("needs an entry for each prompt, but is empty", "constraints")
        self._prefills = _read_prefills(prefill)
        self.checks = [check for each in self._constraints for check in each.checks]
        sizes = {len(self._constraints), len(self._prefills)} - {1}
        if 0 in sizes or len(sizes) > 1:
            raise UsageError("needs as many entries as there are prompts", "prefill")
        self._count = max(sizes, default=1)
        self.tokenizer = tokenizer = usable_tokenizer(tokenizer)
        if not hasattr(tokenizer, "all_special_ids"):
            cause = f"must be a transformers tokenizer, not {type(tokenizer).__name__}"
            raise UsageError(cause, "tokenizer")
        given = listed_ids(eos_ids)
        self._size = len(tokenizer)  # Too slow to ask at every step.
        self._eos_ids = _vocabulary(tokenizer, self._size, given).eos_ids
        self._turns = [
            Turn(each, tokenizer, self._eos_ids, renders=False) for each in self._constraints
        ]
        self._openings = turn_openings(tokenizer)

    def encoder(self, eos_ids: tuple[int, ...], width: int) -> TokenEncoder:
        """For logits of this `width`, and with these further ends of text."""
        ends = tuple(sorted({*self._eos_ids, *eos_ids}))
        return _encoder(self.tokenizer, self._size, ends, width)

    def numbers(self, rows: int, copies: int | None) -> list[int]:
        """The prompt that each row stands for. Each has `copies` rows, if that is known."""
        if self._count == 1:
            return [0] * rows
        if rows % self._count or copies not in (None, rows // self._count):
            raise UsageError(
                f"there are entries for {self._count} prompts, but the batch has"
                f" {rows // (copies or 1)}",
                "constraints" if len(self._constraints) > 1 else "prefill",
            )
        return [row * self._count // rows for row in range(rows)]

    def place(self, number: int) -> str:
        return "prompt" if self._count == 1 else f"prompts[{number}]"

    def constraint(self, number: int) -> Constraint:
        return self._constraints[number % len(self._constraints)]

    def turn(self, number: int) -> Turn:
        return self._turns[number % len(self._turns)]

    def prefill(self, number: int, prompt: list[int], encoder: TokenEncoder) -> str:
        """The part of the answer that the prompt holds."""
        last = [each for each in prompt[-_LAST_TOKENS:] if 0 <= each < self._size]
        self.turn(number).layout.warn_unless_ready(self.tokenizer.decode(last))
        given = self._prefills[number % len(self._prefills)]
        if given is not None:
            require_ending(prompt, given, encoder)
            return given
        constraint = self.turn(number).constraint
        return found_prefill(self.tokenizer, self._openings, prompt, constraint, encoder)

    def spacing(self, prompt: list[int], encoder: TokenEncoder) -> Spacing:
        """The caller decodes the answer's tokens, so only the decoder can drop a space."""
        is_turn = open_turn(self.tokenizer, self._openings, prompt, encoder) == ""
        return decoded_spacing(self.tokenizer, encoder, prompt, is_turn)


def _read_prefills(given: Any) -> list[str | None]:
    if isinstance(given, list | tuple):
        return [checked_text(each, f"prefill[{at}]") for at, each in enumerate(given)]
    return [None if given is None else checked_text(given, "prefill")]


# Processors are often made anew for each call. `size` notices tokens that were added since.
@lru_cache(maxsize=2)
def _vocabulary(tokenizer: Any, size: int, eos_ids: tuple[int, ...]) -> Vocabulary:
    return Vocabulary.from_tokenizer(tokenizer, eos_ids)


@lru_cache(maxsize=2)
def _encoder(tokenizer: Any, size: int, eos_ids: tuple[int, ...], width: int) -> TokenEncoder:
    vocab = scored_vocabulary(_vocabulary(tokenizer, size, ()), eos_ids, width)
    return TokenEncoder(vocab, PromptEncoder(tokenizer, reserved=eos_ids).encode_plain)
