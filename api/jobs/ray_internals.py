"""The one private name of Ray that jobs use. pyproject.toml bounds Ray's version for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_api_server() -> Iterator[None]:
    """Even with no dashboard and no statistics, Ray starts a server that asks the metadata services
    of three clouds where it is running. No option turns it off, and jobs do not need it.
    """
    from ray._private.node import Node

    start = Node.start_api_server  # If Ray renames it, this raises before anything starts.
    Node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = start
