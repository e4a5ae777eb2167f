"""The validators in the types of tools' parameters, as the final check of a turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..sampler.checking.check import Built, Check, Fault
from .reading import WrittenCall
from .tools import Tool


class CallValidators(Check):
    """`calls_in` finds the calls of a whole turn. A turn without any is left to `otherwise`."""

    is_final = True

    def __init__(
        self,
        tools: Sequence[Tool],
        calls_in: Callable[[str], list[WrittenCall]],
        otherwise: Check | None,
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._calls_in = calls_in
        self._otherwise = otherwise
        checks = [check for check in (*(tool.validators for tool in tools), otherwise) if check]
        self.name = " or ".join(check.name for check in checks)
        self.may_see_filler = all(check.may_see_filler for check in checks)

    def examine(self, text: str) -> Fault | Built | None:
        calls = []
        for number, (name, start, arguments) in enumerate(self._calls_in(text)):
            tool = self._tools[name]
            found = tool.validators.examine(arguments) if tool.validators else None
            if isinstance(found, Fault):
                first, end = found.span or (0, len(arguments))
                path = (number, *(found.path or ()))
                return Fault(f"{name}: {found.reason}", (start + first, start + end), path)
            calls.append(tool.call(arguments, found.value if found else None))
        if calls:
            return Built(calls)
        return self._otherwise.examine(text) if self._otherwise else None
