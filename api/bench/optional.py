"""Packages that only the benchmark needs. A missing one is named before any slow work."""

from __future__ import annotations

from importlib.util import find_spec

from ..grammar import GramrailError


def require(*modules: str, purpose: str) -> None:
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise GramrailError(
            f"{purpose} needs {' and '.join(missing)}; install gramrail with its [bench] extra"
        )
