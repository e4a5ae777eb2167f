"""Reads a Python function as a tool. Its parameters become a TypedDict, which Pydantic handles."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, NotRequired, Required, cast

from ..grammar import GrammarError
from ..sampler.errors import first_line
from ..schemas.python_types import schema_of
from .docstrings import read_docstring


class Function(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    record: type | None = None
    """The type that the arguments are read into, if there is one."""


def read_function(given: Callable[..., Any]) -> Function:
    """A class stands for its fields, and a `partial` for the parameters that it leaves open."""
    function = given.func if isinstance(given, partial) else given
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>":
        raise GrammarError("a lambda has no name to call it by; use def")
    record = given if isinstance(given, type) else _arguments_type(given, function, name)
    schema = schema_of(record)
    properties = schema.get("properties", {})
    # A class inherits the docstring of BaseModel, which says nothing about the tool.
    text = inspect.cleandoc(function.__doc__ or "") if record is given else inspect.getdoc(function)
    summary, notes = read_docstring(text or "")
    for key, member in properties.items():
        if "$ref" not in member:
            member.pop("title", None)
        if key in notes:
            member.setdefault("description", notes[key])
    parameters = {
        key: value for key, value in schema.items() if key not in ("title", "description")
    }
    return Function(name, summary, parameters, record)


def _arguments_type(given: Callable[..., Any], function: Callable[..., Any], name: str) -> type:
    from pydantic.fields import FieldInfo
    from typing_extensions import TypedDict

    try:
        signature = inspect.signature(given)
    except ValueError as error:
        raise GrammarError(f"its signature cannot be read: {first_line(error)}") from None
    bound = given.keywords if isinstance(given, partial) else {}
    members = {}
    for key, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or key in bound:
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise GrammarError(f"arguments are passed by name, but {key} is positional-only")
        hint, default = _hint(parameter, function), parameter.default
        if isinstance(default, FieldInfo):  # Only Pydantic knows this default, so it fills it in.
            members[key] = Annotated[hint, default]
        else:
            members[key] = (Required if default is parameter.empty else NotRequired)[hint]
    return cast("Callable[..., type]", TypedDict)(name, members)


def _hint(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Hints are resolved one by one, since that of the result need not be known at run time."""
    if parameter.annotation is parameter.empty:
        return Any
    source = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    holder = type("holder", (), {"__annotations__": {parameter.name: parameter.annotation}})
    try:
        hints = typing.get_type_hints(holder, getattr(source, "__globals__", {}), {}, True)
    except Exception as error:  # A hint is an expression, and may raise anything.
        cause = f"the type hint of {parameter.name} cannot be resolved: {first_line(error)}"
        raise GrammarError(cause) from error
    return hints[parameter.name]
