"""The modules that the attribute monitor knows. No text can cause an import.

A name is only looked up among the modules that are loaded already. So that the common standard
ones are among them, a fixed list is loaded when a monitor is made.
"""

from __future__ import annotations

import importlib
import sys
from contextlib import suppress
from functools import cache
from types import ModuleType

_COMMON = """
    abc argparse array ast asyncio base64 binascii bisect calendar cmath codecs collections.abc
    concurrent.futures configparser contextlib copy csv dataclasses datetime decimal difflib enum
    errno fnmatch fractions functools gc getpass glob graphlib gzip hashlib heapq hmac html
    http.client inspect io ipaddress itertools json logging math numbers operator os pathlib pickle
    platform pprint queue random re secrets select shlex shutil signal socket sqlite3 stat
    statistics string struct subprocess tarfile tempfile textwrap threading time timeit tomllib
    traceback types typing unicodedata unittest urllib.parse urllib.request uuid warnings weakref
    xml.etree.ElementTree zipfile zlib zoneinfo
"""


@cache
def load_common_modules() -> None:
    for name in _COMMON.split():
        with suppress(ImportError):  # A build of Python may lack one.
            importlib.import_module(name)


def loaded_module(name: str) -> ModuleType | None:
    return None if name == "__main__" else sys.modules.get(name)
