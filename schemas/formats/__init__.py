"""JSON Schema's standard string formats, as regular languages."""

from .rules import FORMAT_NAMES, FormatRule, format_rule

__all__ = ["FORMAT_NAMES", "FormatRule", "format_rule"]
