"""The validators in the types of tools' parameters, as the final check of a turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..sampler.checking.check import Built, Check, Fault
from .reading import WrittenCall
from .tools import Tool


class CallValidators(Check):
    """`calls_in` finds the calls of a whole turn. A turn without any is left to `otherwise`.

    Unless the calls are JSON, their grammar lets items and free keys repeat, which is found here.
    """

    is_final = True

    def __init__(
        self,
        tools: Sequence[Tool],
        calls_in: Callable[[str], list[WrittenCall]],
        otherwise: Check | None,
        is_json: bool,
    ) -> None:
        self._is_json = is_json
        self._calls_in = calls_in
        self._otherwise = otherwise
        checks = [check for check in (*(tool.validators for tool in tools), otherwise) if check]
        self.name = " or ".join(check.name for check in checks) or "tools"
        self.may_see_filler = all(check.may_see_filler for check in checks)

    def examine(self, text: str) -> Fault | Built | None:
        calls = []
        for number, call in enumerate(self._calls_in(text)):
            tool, arguments = call.tool, call.json
            found: Fault | Built | None = None
            if not (self._is_json or tool.in_any_order.accepts(arguments)):
                found = Fault("its arguments break their schema: an item or a key may repeat")
            found = found or (tool.validators.examine(arguments) if tool.validators else None)
            if isinstance(found, Fault):
                span = call.span(*(found.span or (0, len(arguments))))
                return Fault(f"{tool.name}: {found.reason}", span, (number, *(found.path or ())))
            calls.append(tool.call(arguments, found.value if found else None))
        if calls:
            return Built(calls)
        return self._otherwise.examine(text) if self._otherwise else None
