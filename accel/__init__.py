"""The same answers, sooner."""

from .masking import apply_mask

__all__ = ["apply_mask"]
