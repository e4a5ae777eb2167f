"""Reads the file that an argument names, where `-` is stdin."""

from __future__ import annotations

import sys
from pathlib import Path

from ..grammar import DEFAULT_LIMITS, Limits


def input_name(file: str | Path) -> str:
    return "<stdin>" if str(file) == "-" else str(file)


def read_input(file: str | Path, limits: Limits = DEFAULT_LIMITS) -> str:
    from ..schemas.loading import decode_text, read_file

    data = sys.stdin.buffer.read() if str(file) == "-" else read_file(Path(file), limits)
    return decode_text(data, input_name(file))
