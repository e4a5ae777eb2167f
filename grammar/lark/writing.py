"""The writing profile of a Lark grammar: the part of its language that a model may write.

Under `"from" NAME`, Lark reads `froming` as two words, and ignored text lets a model write prose or
blanks in place of the answer. Those are ruled out here. The lexer still chooses as Lark's does, so
every text of the profile is a text of the grammar.
"""

from __future__ import annotations

import re
import string
import unicodedata
from dataclasses import fields, replace
from itertools import pairwise

from ..cfg import Cfg, NarrowedTerminal, Terminal
from ..regex import Chars, Choice, Repeat, Sequence, Tree, parse_python
from ..regex.listing import few_texts

_KEYWORD_END = re.compile(r"[^\W\d_]{2}\Z")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_LONG_RUN = 16
_LONG_PATTERN = 10_000
_TOO_MANY_BLANKS = r"""(?x)
    (?= \A[ \t]{2} | (?:\r?\n){3} | (?:\r?\n)* (?: [ \t]{17} | [ \t]+[\r\n] | \r[ \t\r] ) ) (?s:.*)
  | (?s:.*) [^\S \t\r\n] (?s:.*)
"""
_BEFORE_BLANKS = r"(?s:.*)(?=[ \t]{2})"


def keywords_of(terminal: Terminal) -> list[str]:
    """Its texts that end in two letters. One letter is as often a prefix, as in `"r" INT`."""
    texts = terminal.tree and few_texts(terminal.tree)
    return [text for text in texts or () if _KEYWORD_END.search(text)]


def with_keywords_apart(cfg: Cfg) -> Cfg:
    """No letter follows a keyword, and no digit if that would spell a name."""
    written = _written(cfg)
    if not any(each.name in cfg.ignore and re.fullmatch(each.pattern, " ") for each in written):
        return cfg
    names = [re.compile(t.pattern) for t in written if t.tree and few_texts(t.tree) is None]
    refusals, endings = {}, _optional_letters(cfg)
    for terminal in written:
        words = [word for word in keywords_of(terminal) if _stands_apart(word, names)]
        if terminal.name not in cfg.ignore and words:
            has_digits = any(name.fullmatch(words[0] + "0") for name in names)
            allowed = endings.get(terminal.name, "") + ("" if has_digits else r"\d")
            following = rf"[^\W{allowed}]"
            refusals[terminal.name] = rf"(?s:.*)[^\W\d_]{{2}}(?={following})"
            if terminal.literal is not None:  # It ends so in any case, which saves states.
                refusals[terminal.name] = rf"(?s:.*)(?={following})"
    return _narrowed(cfg, refusals)


def _stands_apart(word: str, names: list[re.Pattern[str]]) -> bool:
    """Not in a script without spaces, nor as a short code that runs into no name, as `Na` does."""
    if unicodedata.name(word[-1], "").startswith(_UNSPACED_SCRIPTS):
        return False
    return len(word) > 2 or any(name.fullmatch(word + word) for name in names)


def _optional_letters(cfg: Cfg) -> dict[str, str]:
    """The letters that a rule may add to a symbol, as in `"day" "s"?`."""
    letters = {t.name: t.literal for t in cfg.terminals if re.fullmatch("[a-z]", t.literal or "")}
    rules, endings = {(rule.name, rule.symbols) for rule in cfg.rules}, dict[str, str]()
    for name, symbols in sorted(rules):
        for index, (stem, ending) in enumerate(pairwise(symbols), 1):
            if ending in letters and (name, symbols[:index] + symbols[index + 1 :]) in rules:
                endings[stem] = f"{endings.get(stem, '')}{letters[ending]}"
    return endings


def without_comments(cfg: Cfg) -> Cfg:
    """Ignored text that can hold prose is cut down to its blanks and lone punctuation."""
    comments = {t.name for t in cfg.terminals if t.name in cfg.ignore and _holds_prose(t.tree)}
    if not comments:
        return cfg
    # The dynamic lexers also read such a terminal where a rule names it.
    in_rules = set() if cfg.contextual else {each for rule in cfg.rules for each in rule.symbols}
    refusals = {}
    for terminal in _written(cfg):
        if terminal.name in comments - in_rules or _is_line_end_with_comment(terminal):
            matches = re.compile(terminal.pattern).fullmatch
            marks = "".join(c for c in string.punctuation if matches(c) and not matches(c + "e"))
            refusals[terminal.name] = rf"(?s:.*[^\s{re.escape(marks)}].*)"
    ignore = tuple(name for name in cfg.ignore if name not in comments & in_rules)
    return _narrowed(cfg if ignore == cfg.ignore else replace(cfg, ignore=ignore), refusals)


def with_few_blanks(cfg: Cfg) -> Cfg:
    """Between two terminals stands one blank, or at most two line breaks and 16 blanks."""
    written = [(each.name, re.compile(each.pattern)) for each in _written(cfg)]
    refusals = {
        name: _TOO_MANY_BLANKS
        for name, pattern in written
        if name in cfg.ignore and any(map(pattern.fullmatch, " \t\n\f"))
    }
    others = [(name, pattern) for name, pattern in written if name not in cfg.ignore]
    is_needed = any(pattern.match(blank * _LONG_RUN) for _, pattern in others for blank in " \t")
    if refusals and not is_needed:
        refusals |= {name: _BEFORE_BLANKS for name, pattern in others if not pattern.match("\n")}
    return _narrowed(cfg, refusals)


def _written(cfg: Cfg) -> list[Terminal]:
    """Without long lists of words, which load quickly only while nothing bears on them."""
    return [each for each in cfg.terminals if each.tree and len(each.pattern) < _LONG_PATTERN]


def _is_line_end_with_comment(terminal: Terminal) -> bool:
    if not _holds_prose(terminal.tree):
        return False
    matches = re.compile(terminal.pattern).fullmatch
    return bool(matches("\n")) and not (matches("e") or matches("\ne"))


def _holds_prose(tree: Tree | None, is_repeated: bool = False) -> bool:
    match tree:
        case Chars(ranges):
            return is_repeated and any(first <= ord("t") <= last for first, last in ranges)
        case Sequence(parts) | Choice(parts):
            return any(_holds_prose(part, is_repeated) for part in parts)
        case Repeat(item, _, most):
            return _holds_prose(item, is_repeated or most is None or most > _LONG_RUN)
    return False


def _narrowed(cfg: Cfg, refusals: dict[str, str]) -> Cfg:
    trees = {pattern: parse_python(pattern) for pattern in set(refusals.values())}

    def narrowed(terminal: Terminal) -> Terminal:
        if terminal.name not in refusals:
            return terminal
        own = {field.name: getattr(terminal, field.name) for field in fields(Terminal)}
        refused = trees[refusals[terminal.name]]
        if isinstance(terminal, NarrowedTerminal):
            refused = Choice((terminal.refused, refused))
        return NarrowedTerminal(**own, refused=refused)

    return replace(cfg, terminals=tuple(map(narrowed, cfg.terminals))) if refusals else cfg
