"""The driver for context-free grammars."""
