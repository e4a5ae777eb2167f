"""Encodes text so that a control token's name in it stays text.

A name is hidden by a stand-in for its first character, which passes through a chat template. The
names that are still in sight afterwards become tokens. All else is spelled by a twin of the
tokenizer, which shares its model but knows the control tokens only by secret aliases. So the
spelling is that of ordinary text, and the tokenizer, which threads share, is never changed.

transformers' `sanitize_control_tokens` covers no dict key and no prefill, and cuts the text
around a name. Its `split_special_tokens` is a switch on the shared tokenizer.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any

# Digits survive whatever a template does to text: `tojson`, `upper`, or a dict's repr.
_STAND_IN, _MARKUP, _ALIAS = (f"{secrets.randbits(96):030}" for _ in range(3))
_HIDDEN = re.compile(_STAND_IN + r"(\d{7})")
_TAG = re.compile(r"[^\w\s].*\w.*[^\w\s]|<\|.+\|>")


def as_markup(text: str) -> str:
    """Marks gramrail's own words in a message, so that `TextEncoder.hide` leaves them in sight."""
    return _MARKUP + text + _MARKUP


def shown(text: str) -> str:
    """The text without stand-ins and marks."""
    return _HIDDEN.sub(lambda found: chr(int(found[1])), text.replace(_MARKUP, ""))


class PromptEncoder:
    """Control tokens are the special ones, and the tags that are in `template` or `reserved`."""

    def __init__(self, tokenizer: Any, template: str = "", reserved: Iterable[int] = ()) -> None:
        self._tokenizer = tokenizer
        self._added = dict(tokenizer.added_tokens_decoder)
        names = {
            token: added.content
            for token, added in self._added.items()
            if added.special or (added.content in template and _TAG.fullmatch(added.content))
        }
        names |= zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True)
        for token in set(reserved) - names.keys():
            if token < len(tokenizer) and _TAG.fullmatch(
                name := tokenizer.convert_ids_to_tokens(token) or ""
            ):
                names[token] = name
        self._ids = {name: token for token, name in names.items() if token is not None and name}
        self._names = {token: name for name, token in self._ids.items()}
        self._unknown = tokenizer.unk_token_id
        listed = "|".join(map(re.escape, sorted(self._ids, key=len, reverse=True))) or "(?!)"
        self._any_name = re.compile(f"({listed})")

    def names_in(self, text: str) -> list[str]:
        return self._any_name.findall(text)

    def hide(self, text: str, kept: Container[str] = (), with_parts: bool = False) -> str:
        """Hides each name but the `kept`, and `with_parts` whatever could be joined into one."""

        def hidden(found: re.Match[str]) -> str:
            name = found[0]
            if name in kept:
                return name
            return f"{_STAND_IN}{ord(name[0]):07}{pattern.sub(hidden, name[1:])}"

        pattern = self._any_part if with_parts else self._any_name
        pieces = text.split(_MARKUP)
        pieces[::2] = [pattern.sub(hidden, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def encode_plain(self, text: str) -> list[int]:
        """The ids of a text, with no control token among them."""
        return self.encode(self.hide(text))

    def encode(self, text: str) -> list[int]:
        """The ids of a text in which the names that are not hidden are control tokens."""
        whole, wanted = shown(text), len(self.names_in(text))
        if len(self.names_in(whole)) == wanted:
            ids = self._tokenizer.encode(whole, add_special_tokens=False, verbose=False)
            # A normaliser can make a name of other characters.
            if sum(token in self._names and token != self._unknown for token in ids) <= wanted:
                return list(ids)
        pieces = self._any_name.split(text)
        pieces[::2] = map(shown, pieces[::2])
        is_fast = hasattr(self._tokenizer, "backend_tokenizer")
        return self._through_twin(pieces) if is_fast else self._run_by_run(pieces)

    @cached_property
    def _any_part(self) -> re.Pattern[str]:
        """A name, its first character, or a text that a template's brackets would make one."""
        tags = [name for name in self._ids if _TAG.fullmatch(name)]
        starts = sorted({re.escape(name[0]) for name in tags})
        insides = "|".join(re.escape(name[1:-1]) for name in tags) or "(?!)"
        return re.compile("|".join([self._any_name.pattern, *starts, rf"\A(?:{insides})\Z"]))

    @cached_property
    def _twin(self) -> tuple[Any, dict[int, int]]:
        """The twin, and the real id for each of its added tokens."""
        from tokenizers import AddedToken, Tokenizer

        backend = self._tokenizer.backend_tokenizer
        twin: Any = Tokenizer(backend.model)
        twin.normalizer, twin.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
        added = {}
        for token in self._added.keys() | self._names.keys():
            real = self._added.get(token) or AddedToken(normalized=False)
            added[token] = AddedToken(
                _alias(token) if token in self._names else real.content,
                single_word=real.single_word,
                lstrip=real.lstrip,
                rstrip=real.rstrip,
                normalized=real.normalized,
            )
        twin.add_tokens(list(added.values()))
        return twin, {twin.token_to_id(each.content): token for token, each in added.items()}

    def _through_twin(self, pieces: list[str]) -> list[int]:
        """`pieces` are runs of text, with a control token's name between each two."""
        twin, real_ids = self._twin
        pieces[1::2] = [_alias(self._ids[name]) for name in pieces[1::2]]
        text = "".join(pieces)
        encoded, ids = twin.encode(text), []
        for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
            ids += [real_ids[token]] if token in real_ids else self._as_text(token, text[start:end])
        return ids

    def _run_by_run(self, pieces: list[str]) -> list[int]:
        """A tokenizer in Python reads the runs between control tokens apart in any case."""
        controls = [self._ids[name] for name in pieces[1::2]]
        flags = [None, *map(self._added.get, controls), None]
        ids = []
        for number, run in enumerate(pieces[::2]):
            run = run.lstrip() if getattr(flags[number], "rstrip", False) else run
            run = run.rstrip() if getattr(flags[number + 1], "lstrip", False) else run
            tokens = self._tokenizer.tokenize(run, split_special_tokens=True) if run else []
            for token in self._tokenizer.convert_tokens_to_ids(tokens):
                ids += self._as_text(token, "")
            ids += controls[number : number + 1]
        return ids

    def _as_text(self, token: int, source: str) -> list[int]:
        """Some models, as Unigram's, hold control tokens among their ordinary pieces."""
        name, is_unknown = self._names.get(token), token == self._unknown
        if name is None or (is_unknown and name not in source):
            return [token]
        letters = self._tokenizer.convert_tokens_to_ids([*(source if is_unknown else name)])
        return [letter for letter in letters if letter is not None]


def _alias(token: int) -> str:
    return f"<{_ALIAS}{token}>"
