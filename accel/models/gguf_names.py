"""Finds the GGUF file that a name means: a path, a folder, or a repository on the Hub."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ...sampler.errors import ModelError, UsageError, first_line

_MAGIC = b"GGUF"
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+)|/(.+\.gguf))?", re.IGNORECASE)
_PART = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")


def find_gguf(name: str, revision: str | None) -> Callable[[], str] | None:
    """What gives the file's path, after any download. None if the name is no GGUF model's."""
    path = Path(os.path.expanduser(name))
    if name and os.path.exists(path):
        found = _on_disk(path, name)
        if found and revision is not None:
            raise UsageError(f"is for a model on the Hub, and {name} is on disk", "revision")
        return partial(str, found) if found else None
    parts = _ON_THE_HUB.fullmatch(name)
    if name.lower().endswith(".gguf") and not (parts and (parts[2] or parts[3])):
        raise ModelError("no such file", name)
    if parts and (parts[2] or "gguf" in name.lower()):
        return _on_the_hub(name, parts[1], parts[2] or parts[3], revision)
    return None


def _on_disk(path: Path, name: str) -> str | None:
    if path.is_dir():
        files = [] if (path / "config.json").exists() else _models(_files_in(path, "*.gguf"))
        return str(path.absolute() / _chosen(files, None, name)) if files else None
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) == _MAGIC:  # Ollama's files have no suffix.
                return str(path.absolute())
    except OSError as error:
        raise ModelError(f"cannot read it: {error.strerror}", name) from error
    if path.suffix.lower() == ".gguf":
        raise ModelError("the file is damaged or incomplete: it does not start with GGUF", name)
    return None


def _on_the_hub(
    name: str, repository: str, wanted: str | None, revision: str | None
) -> Callable[[], str] | None:
    import huggingface_hub

    with _asking_the_hub(name):
        listed = _listing(repository, revision)
    if not (files := _models(listed)) and not wanted:
        return None
    chosen = _PART.sub("-part", _chosen(files, wanted, repository))
    parts = sorted(file for file in listed if _PART.sub("-part", file) == chosen)

    def download() -> str:
        fetch = partial(huggingface_hub.hf_hub_download, repository, revision=revision)
        with _asking_the_hub(name):
            first, *_ = map(fetch, parts)
        return str(first)

    return download


@contextmanager
def _asking_the_hub(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client passes on the errors of its HTTP library.
        cause = f"it is not on disk, and the Hub did not serve it: {first_line(error)}"
        raise ModelError(cause, name) from error


def _listing(repository: str, revision: str | None) -> list[str]:
    """Without the Hub, the files that have been downloaded before."""
    import huggingface_hub

    try:
        return huggingface_hub.list_repo_files(repository, revision=revision)
    except Exception:
        with suppress(OSError):
            folder = huggingface_hub.snapshot_download(
                repository, revision=revision, local_files_only=True, allow_patterns=[]
            )
            return _files_in(Path(folder), "**/*.gguf")
        raise


def _files_in(folder: Path, pattern: str) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.glob(pattern)]


def _models(files: list[str]) -> list[str]:
    """A model in several parts is known by its first. A projector for images is no model."""
    return sorted(
        file
        for file in files
        if file.lower().endswith(".gguf")
        and "mmproj" not in file.lower()
        and not ((part := _PART.search(file)) and int(part[1]) > 1)
    )


def _chosen(files: list[str], wanted: str | None, place: str) -> str:
    """`wanted` is a file, or the quantisation that ends a file's name."""
    fitting = [
        file
        for file in files
        if wanted in (None, file)
        or re.search(rf"(?i)(^|[-./]){re.escape(wanted or '')}\.gguf$", _PART.sub("", file))
    ]
    if len(fitting) == 1:
        return fitting[0]
    if not files:
        raise ModelError("it holds no GGUF file", place)
    fault = "it holds several GGUF files" if fitting else f"it holds no {wanted}"
    listed = fitting or files
    advice = f"name one, as in {place.rstrip('/')}/{listed[0]}"
    raise ModelError(f"{fault}; {advice}. It has {', '.join(listed)}", place)
