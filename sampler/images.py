"""Reads the images in chat messages. No URL is fetched, and no string is opened as a path."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..grammar import GramrailError, LimitError
from .errors import UsageError, first_line

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_TYPES = ("image", "image_url", "input_image")
_KEYS = ("image", "image_url", "url", "path")
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
"""Pillow knows more, but runs another program for some."""
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)
_MOST_BYTES, _MOST_PIXELS = 64 * 2**20, 64_000_000
_MOST_STRETCH = 200
"""Some processors enlarge the short side to a fixed length, whatever that makes of the long one."""


@dataclass(frozen=True)
class Image:
    """An image as it was when the call began. A file stays compressed, as a batch holds many."""

    digest: bytes
    place: str = field(compare=False)
    source: bytes | Picture = field(compare=False, repr=False)

    @classmethod
    def read(cls, part: Mapping[str, Any], place: str) -> Image:
        if find_spec("PIL") is None:
            raise UsageError("images need Pillow: pip install 'gramrail[images]'", place)
        source = _source_of(part)
        with _naming(place):
            if not _is_picture(source):
                data = _bytes_of(source)
                _decoded(data)
                return cls(hashlib.sha256(data).digest(), place, data)
            picture = _upright_rgb(source)
        digest = hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).digest()
        return cls(digest, place, picture)

    def picture(self) -> Picture:
        return _decoded(self.source) if isinstance(self.source, bytes) else self.source


def is_image_part(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") in _TYPES


def holds_an_image(part: object) -> bool:
    """As against data that only tells of one, such as a search's result with its address."""
    source = _source_of(part) if isinstance(part, Mapping) and is_image_part(part) else None
    is_inline = isinstance(source, str) and _DATA_URL.match(source) is not None
    return is_inline or isinstance(source, os.PathLike) or _is_picture(source)


def _source_of(part: Mapping[str, Any]) -> Any:
    if isinstance(part.get("base64"), str):
        return "data:;base64," + part["base64"]
    source = next((part[key] for key in _KEYS if part.get(key) is not None), None)
    return source.get("url") if isinstance(source, Mapping) else source


def _is_picture(source: object) -> bool:
    return any(kind.__module__ == "PIL.Image" for kind in type(source).__mro__)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except GramrailError as error:
        error.place = place
        raise
    except Exception as error:  # Each decoder has errors of its own.
        raise UsageError(f"cannot read the image: {first_line(error)}", place) from error


def _bytes_of(source: object) -> bytes:
    if isinstance(source, os.PathLike):
        if not (path := Path(source).expanduser()).is_file():
            raise UsageError(f"no such image file: {path}")
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    elif isinstance(source, str) and (start := _DATA_URL.match(source)):
        data = base64.b64decode("".join(source[start.end() :].split()), validate=True)
    else:
        why = "; no URL is fetched, and no string is opened as a path" * isinstance(source, str)
        kinds = "a PIL image, a pathlib.Path or a base64 data URL"
        raise UsageError(f"an image must be {kinds}, not {source!r:.60}{why}")
    if len(data) > _MOST_BYTES:
        raise LimitError(f"the image's file is larger than {_MOST_BYTES >> 20} MiB")
    return data


def _decoded(data: bytes) -> Picture:
    import PIL.Image

    try:
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            picture = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise LimitError(f"the image has too many pixels; scale it down: {error}") from None
    except PIL.UnidentifiedImageError:
        raise UsageError(f"the image is damaged, or is none of {', '.join(_FORMATS)}") from None
    # A camera's JPEG, which Pillow calls MPO, has its preview as a second frame.
    if getattr(picture, "is_animated", False) and picture.format != "MPO":
        raise UsageError("the file has several pages or frames; give each as an image of its own")
    return _upright_rgb(picture)


def _upright_rgb(picture: Picture) -> Picture:
    """A copy that looks as a viewer shows it. Plain `convert("RGB")` makes a clear background
    black, and 16-bit greys white."""
    import PIL.Image
    import PIL.ImageOps

    width, height = picture.size
    size = f"the image has {width:,} by {height:,} pixels"
    if width * height > _MOST_PIXELS:
        raise LimitError(f"{size}, and may have {_MOST_PIXELS:,} in all; scale it down")
    if not 0 < max(width, height) <= _MOST_STRETCH * min(width, height):
        raise LimitError(f"{size}, and one side may be {_MOST_STRETCH} times the other at most")
    picture = PIL.ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I;16"):
        picture = picture.convert("I").point(lambda grey: grey / 257)
    if picture.has_transparency_data:
        paper = PIL.Image.new("RGBA", picture.size, "white")
        picture = PIL.Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("RGB")
