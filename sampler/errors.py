"""The errors of generation that are about neither a constraint nor a cap."""

from ..grammar import GramrailError


class UsageError(GramrailError, ValueError):
    """An option or a prompt is malformed."""


class ModelError(GramrailError, ValueError):
    """A model cannot be found, loaded or run."""


class OutputError(GramrailError, ValueError):
    """Text that meets its JSON Schema was refused by the Python type's own validators."""


class CheckError(GramrailError, ValueError):
    """A check raised, gave something that is no verdict, or accepted no text."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
