"""Turns a schema as people keep it (a dict, JSON or YAML, text or a file) into plain data.

Decimals keep their exact value, and what cannot be read is named with its line and column.
"""

from .files import decode_text, encoding_of, folders_open_to, lies_within, read_file, read_text
from .sources import JSON_OPENING, LoadedSchema, load_file, load_schema

__all__ = [
    "JSON_OPENING",
    "LoadedSchema",
    "decode_text",
    "encoding_of",
    "folders_open_to",
    "lies_within",
    "load_file",
    "load_schema",
    "read_file",
    "read_text",
]
