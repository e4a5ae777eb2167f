"""The escapes of a JSON pointer's steps (RFC 6901)."""


def escape_step(step: object) -> str:
    return str(step).replace("~", "~0").replace("/", "~1")


def unescape_step(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")
