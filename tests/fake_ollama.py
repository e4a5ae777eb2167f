"""A program that answers as Ollama's does, and writes down its settings and requests."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def note(entry):
    with open(os.environ["FAKE_OLLAMA_DIARY"], "a") as diary:
        diary.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        note(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if request.get("prompt") == "hang":
            threading.Event().wait()
        replies = [{"response": piece} for piece in ('{"track":', ' "x"}', "")]
        self.send_response(200)
        self.end_headers()
        for reply in [{"error": "refused"}] if request.get("prompt") == "refuse" else replies:
            self.wfile.write(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__" and sys.argv[1] == "serve":
    own = {name: each for name, each in os.environ.items() if name.startswith(("OLLAMA", "HOME"))}
    note(own | {"pid": os.getpid()})
    host, port = os.environ["OLLAMA_HOST"].split(":")
    ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
