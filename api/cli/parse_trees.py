"""The parse tree that `gramrail check` shows below a valid document."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from time import process_time
from typing import Any

from ..constraints.builders import lark_source
from ..grammar import DEFAULT_LIMITS
from ..grammar.cfg import Cfg
from ..grammar.lark.parsing import lark_parser
from ..grammar.lark.source import LarkSource

_MOST_LINES = 60
_LONGEST_TEXT = 50_000
_MOST_SECONDS = 2


class _Hurried(str):
    """Lark's Earley parser, which can take cubic time, iterates over the text."""

    def __iter__(self) -> Iterator[str]:
        deadline = process_time() + _MOST_SECONDS
        for char in super().__iter__():
            if process_time() > deadline:
                raise TimeoutError
            yield char


class TreePrinter:
    def __init__(self, source: str | Path, cfg: Cfg, is_whole: bool) -> None:
        self._source, self._cfg, self._is_whole = source, cfg, is_whole
        self._literals = {each.name for each in cfg.terminals if each.literal is not None}

    def lines(self, text: str) -> list[str]:
        try:
            if self._is_whole:
                return list(self._lines(self._parser.parse(text)))
            if len(text) > _LONGEST_TEXT:
                raise TimeoutError
            lines = list(islice(self._lines(self._parser.parse(_Hurried(text))), _MOST_LINES + 1))
        except TimeoutError:
            return ["(its tree takes long to build; --tree waits for it)"]
        except Exception as error:  # The verdict stands, however Lark's tree builder fails.
            return [f"(Lark could not build its tree: {error!r:.200})"]
        return lines[:_MOST_LINES] + ["… (--tree shows all)"] * (len(lines) > _MOST_LINES)

    @cached_property
    def _parser(self) -> Any:
        text, file, importer = lark_source(self._source, DEFAULT_LIMITS)
        source = LarkSource(text, file, DEFAULT_LIMITS)
        return lark_parser(source, self._cfg, DEFAULT_LIMITS, importer)

    def _lines(self, tree: Any) -> Iterator[str]:
        """A rule that holds only terminals takes one line."""
        stack = [(tree, "")]
        while stack:
            node, indent = stack.pop()
            if isinstance(node, str):
                yield indent + self._terminal(node)
            elif all(isinstance(child, str) for child in node.children):
                yield " ".join([f"{indent}{node.data}:", *map(self._terminal, node.children)])
            else:
                yield f"{indent}{node.data}:"
                stack += [(child, indent + "  ") for child in reversed(node.children)]

    def _terminal(self, token: Any) -> str:
        text = json.dumps(str(token), ensure_ascii=False)
        is_unnamed = token.type in self._literals or token.type.startswith("__")
        return text if is_unnamed else f"{token.type}={text}"
