"""Turns a schema as people keep it (a dict, JSON or YAML, text or a file) into plain data.

Decimals keep their exact value, and what cannot be read is named with its line and column.
"""

from .sources import LoadedSchema, decode_text, load_file, load_schema, read_file

__all__ = ["LoadedSchema", "decode_text", "load_file", "load_schema", "read_file"]
