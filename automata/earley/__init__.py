"""The driver for context-free grammars.

`lexing` turns terminals into DFAs, `compiling` writes them and the rules into a program, and
`kernels` runs that, by Earley's algorithm or, for Lark's contextual lexer, by Lark's LALR table.
"""

from .matcher import CfgLanguage, cfg_language

__all__ = ["CfgLanguage", "cfg_language"]
