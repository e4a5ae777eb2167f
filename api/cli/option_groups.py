"""Lets commands share options: a parameter that is a dataclass stands for each of its fields."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it. Groups may hold groups, but no name twice."""
    parameters = list(_flattened(command))

    @wraps(command)
    def flat(**values: Any) -> None:
        _call(command, values)

    flat.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat


def _flattened(owner: Any) -> Iterator[Parameter]:
    for parameter in signature(owner).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flattened(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call(owner: Any, values: dict[str, Any]) -> Any:
    return owner(
        **{
            name: _call(each.annotation, values) if is_dataclass(each.annotation) else values[name]
            for name, each in signature(owner).parameters.items()
        }
    )
