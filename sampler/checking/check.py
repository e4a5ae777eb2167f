"""What a check is asked, and how a user's function becomes one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import CheckError, UsageError, first_line

CheckFunction: TypeAlias = Callable[[str], bool | tuple[bool, bool]]
CheckLike: TypeAlias = CheckFunction | Sequence[CheckFunction] | None

_BOOLS = (bool, np.bool_)
_CONTRACT = "(can_become_valid, is_valid), or one bool that stands for both"


class Verdict(NamedTuple):
    can_become_valid: bool
    is_valid: bool

    def __bool__(self) -> bool:
        return self.is_valid


VALID, UNFINISHED, HOPELESS = Verdict(True, True), Verdict(True, False), Verdict(False, False)


class Fault(NamedTuple):
    """Why a whole text is invalid, and the JSON value that is to blame, if that is known."""

    reason: str = ""
    span: tuple[int, int] | None = None
    path: tuple[str | int, ...] | None = None

    def lies_within(self, size: int) -> bool:
        """Whether the value is closed by then, so that nothing after it can mend it."""
        return self.span is not None and self.span[1] < size


class Built(NamedTuple):
    """What a final check made of a valid text."""

    value: Any


class Check:
    """Serves many calls and threads. Only `__call__` must be written."""

    name = "check"
    is_final = False
    """Whether it speaks only of whole texts, so that any text can still become valid."""
    may_see_filler = True
    """Whether to try endings that the model did not write, before anything has gone wrong."""
    guides = False
    """Whether it is as cheap and as sure as a mask, so that its refusals are worth a search."""
    characters: str | None = None
    """Outside ASCII, it tells only these apart from the rest. None if that is not known."""

    def __call__(self, text: str) -> Verdict:
        raise NotImplementedError

    def examine(self, text: str) -> Fault | Built | None:
        """Asked only of a final check, in place of a verdict. None if it has no say."""
        raise NotImplementedError

    def forced(self, text: str) -> str:
        """What must follow `text`."""
        return ""

    def expected(self, text: str) -> str:
        """What is likely to follow `text`, as a draft."""
        return ""

    def mend(self, text: str, ending: str) -> str:
        """An ending like the grammar's, with a better chance of making `text` valid."""
        return ending

    def around(self, prefix: str, suffix: str) -> Check:
        """The check for texts whose start and end the user wrote."""
        return self

    def require(self, has_grammar: bool, json_schema: Any) -> None:
        """Raises if it makes no sense under this constraint."""


class FunctionCheck(Check):
    def __init__(self, function: CheckFunction) -> None:
        self._function = function
        name = getattr(function, "__name__", "")
        self.name = f"check {name}" if name.isidentifier() else "check"

    def __call__(self, text: str) -> Verdict:
        try:
            answer: object = self._function(text)
        except Exception as error:
            raise raised(error, text, self.name) from error
        pair = answer if isinstance(answer, (tuple, list)) else (answer, answer)
        if len(pair) != 2 or type(pair[0]) not in _BOOLS or type(pair[1]) not in _BOOLS:
            cause = f"returned {answer!r:.60} for {excerpt(text)}; it must return {_CONTRACT}"
            raise CheckError(cause, self.name)
        return VALID if pair[1] else UNFINISHED if pair[0] else HOPELESS


def read_checks(given: CheckLike) -> tuple[Check, ...]:
    if given is None:
        return ()
    if isinstance(given, list | tuple):
        return tuple(check for each in given for check in read_checks(each))
    if isinstance(given, Check):
        return (given,)
    if not callable(given):
        raise UsageError(f"must be a function or a list of functions, not {given!r:.60}", "check")
    if inspect.iscoroutinefunction(given) or not _takes_one_argument(given):
        cause = f"must be a plain function of one argument, the text, that returns {_CONTRACT}"
        raise UsageError(cause, "check")
    return (FunctionCheck(given),)


def raised(error: Exception, text: str, place: str) -> CheckError:
    kind, gist = type(error).__name__, first_line(error)
    what = kind if gist == kind else f"{kind} ({gist})"
    return CheckError(f"raised {what} for {excerpt(text)}", place)


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 80 else "…" + text[-80:])


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind("")
    except ValueError:  # Some built-in functions have no signature.
        return True
    except TypeError:
        return False
    return True
