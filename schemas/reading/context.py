"""What the meaning of a keyword depends on, beside its subschema and its draft."""

from __future__ import annotations

from ...grammar import Limits


class ScanContext:
    def __init__(self, formats: bool, limits: Limits, to_write: bool) -> None:
        self.formats = formats
        self.limits = limits
        self.to_write = to_write
        self.negated = False
        self.subschemas_left = limits.subschemas
