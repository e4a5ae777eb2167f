"""An Ollama server of the benchmark's own: on loopback, in a temporary folder, and capped."""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, perf_counter, sleep
from typing import Any, Self

from ...grammar import GramrailError
from ..optional import require
from ..workers import Caps

OLLAMA = "ollama"
_LOOPBACK = "127.0.0.1"
_MODEL = "bench"
_START_SECONDS = 60
_WATCH_SECONDS = 0.5


class OllamaFault(Exception):
    """It gave no answer to one request."""


def is_installed() -> bool:
    return shutil.which(OLLAMA) is not None


class OllamaServer:
    """Serves one GGUF file. It may use `caps.megabytes` beyond that file's size."""

    def __init__(self, file: Path, caps: Caps, at_once: int) -> None:
        require("psutil", purpose="the memory cap")
        self._file, self._caps, self._at_once = file, caps, at_once
        self._is_over_memory = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(TemporaryDirectory(prefix="gramrail-ollama-")))
            self._start(stack)
            self._wait_until_it_listens()
            self._import_file()
            start = perf_counter()
            try:
                list(self.generate({}))  # With no prompt, it only loads the model.
            except OllamaFault as fault:
                raise GramrailError(f"could not load {self._file}: {fault}", OLLAMA) from None
            self.load_seconds = perf_counter() - start
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def generate(self, request: Mapping[str, Any]) -> Iterator[str]:
        """The pieces of an answer as they come. Hanging up stops the model."""
        deadline = monotonic() + self._caps.seconds
        try:
            with closing(HTTPConnection(_LOOPBACK, self._port, timeout=self._caps.seconds)) as link:
                link.request("POST", "/api/generate", json.dumps({"model": _MODEL, **request}))
                with link.getresponse() as response:
                    for reply in map(json.loads, response):
                        if "error" in reply:
                            raise OllamaFault(reply["error"])
                        if monotonic() > deadline:
                            raise TimeoutError
                        yield reply["response"]
        except TimeoutError:
            raise OllamaFault(f"over {self._caps.seconds:g} s") from None
        except (OSError, HTTPException, ValueError) as error:
            raise OllamaFault(repr(error)) from error
        finally:
            self._require_alive()

    def _start(self, stack: ExitStack) -> None:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            self._port = probe.getsockname()[1]
        self._environment = {
            **{name: each for name, each in os.environ.items() if not name.startswith("OLLAMA_")},
            **dict.fromkeys(("HOME", "USERPROFILE"), str(self._folder)),  # It writes a key there.
            "OLLAMA_MODELS": str(self._folder / "models"),
            "OLLAMA_HOST": f"{_LOOPBACK}:{self._port}",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_NUM_PARALLEL": str(self._at_once),
        }
        import psutil

        with (self._folder / "log").open("wb") as log:
            self._process = psutil.Popen(
                [OLLAMA, "serve"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
            )
        stack.callback(self._process.wait)
        stack.callback(self._kill)
        is_done = threading.Event()
        watcher = threading.Thread(target=self._watch_memory, args=(is_done,), daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(is_done.set)

    def _wait_until_it_listens(self) -> None:
        deadline = monotonic() + _START_SECONDS
        while monotonic() < deadline:
            self._require_alive()
            with suppress(OSError), socket.create_connection((_LOOPBACK, self._port), timeout=1):
                return
            sleep(0.05)
        raise GramrailError(f"did not start within {_START_SECONDS} seconds", OLLAMA)

    def _import_file(self) -> None:
        (recipe := self._folder / "Modelfile").write_text(f'FROM "{self._file}"\n', "utf-8")
        try:
            subprocess.run(
                [OLLAMA, "create", _MODEL, "-f", recipe],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                env=self._environment,
                timeout=max(self._caps.seconds, _START_SECONDS),
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            self._require_alive()
            cause = f"could not import {self._file}: {_last_line(error.stderr or b'')}"
            raise GramrailError(cause, OLLAMA) from error

    def _require_alive(self) -> None:
        if self._is_over_memory:
            cause = f"took over {self._caps.megabytes} MB beyond its model; raise --memory"
            raise GramrailError(cause, OLLAMA)
        if self._process.poll() is not None:
            raise GramrailError(f"ended: {_last_line((self._folder / 'log').read_bytes())}", OLLAMA)

    def _watch_memory(self, is_done: threading.Event) -> None:
        import psutil

        most = self._caps.megabytes * 2**20 + self._file.stat().st_size
        while not is_done.wait(_WATCH_SECONDS):
            with suppress(psutil.Error):
                if sum(each.memory_info().rss for each in self._family()) > most:
                    self._is_over_memory = True
                    self._kill()

    def _kill(self) -> None:
        import psutil

        with suppress(psutil.Error):
            for process in self._family():
                with suppress(psutil.Error):
                    process.kill()

    def _family(self) -> list[Any]:
        """The model runs in a child of the server."""
        return [self._process, *self._process.children(recursive=True)]


def _last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2][-300:]
