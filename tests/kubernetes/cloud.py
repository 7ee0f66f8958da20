"""A pretend cloud, which counts the calls to each path and can hold one back."""

import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Cloud:
    def __init__(self, address):
        self.calls = Counter()
        self._gates = {}
        arrive = self._arrive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                arrive(self.path)
                # The caller may have been killed while it was held.
                with suppress(OSError):
                    self.send_response(204)
                    self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer((address, 0), Handler)
        self.url = f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    @contextmanager
    def holding(self, path):
        """Calls to `path` count at once, but are answered only after the block."""
        self._gates[path] = threading.Event()
        try:
            yield
        finally:
            self._gates.pop(path).set()

    def _arrive(self, path):
        self.calls[path] += 1
        if gate := self._gates.get(path):
            gate.wait()
