"""What stands between Gitea and furrow, so that calls are counted and timed with no polling."""

import re
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Optional

REQUEST_LINE = re.compile(rb"^([A-Z]+) (/\S*) HTTP/1\.1\r\n")
FINISHED_PLAN = re.compile(rb"/statuses/([0-9a-f]{40}) (?=.*\"furrow/plan\").*\"state\":\"(success|failure)\"", re.S)


@dataclass(frozen=True)
class Call:
    at: float
    method: str
    path: str


class Tap:
    """A TCP relay in front of Gitea. It notes each request, and when a `furrow/plan` status has finished."""

    def __init__(self, port: int) -> None:
        self.calls: list[Call] = []
        self.bytes = 0
        self._expected: tuple[Optional[re.Pattern[bytes]], list[float]] = (None, [])
        self._finished: dict[str, tuple[float, str]] = {}
        self._changed = threading.Condition()
        listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def finished(self, commit: str, patience: float) -> Optional[tuple[float, str]]:
        """When Gitea took the status, and its state."""
        with self._changed:
            return self._changed.wait_for(lambda: self._finished.get(commit), patience)

    def expect(self, pattern: bytes) -> list[float]:
        """Returns a list that gets the time at which Gitea has taken each request that matches, from now on."""
        self._expected = (re.compile(pattern), [])
        return self._expected[1]

    def _accept(self, listener: socket.socket, port: int) -> None:
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            request = bytearray()
            for source, sink in ((client, server), (server, client)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=(source, sink, request, source is client), daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, request: bytearray, is_request: bool) -> None:
        try:
            while data := source.recv(1 << 16):
                self.bytes += len(data)
                if is_request:
                    request += data
                    if line := REQUEST_LINE.match(data):
                        self.calls.append(Call(time.perf_counter(), line[1].decode(), line[2].decode()))
                elif request:
                    self._answered(bytes(request))
                    request.clear()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            sink.close()

    def _answered(self, request: bytes) -> None:
        pattern, times = self._expected
        if pattern and pattern.search(request):
            times.append(time.perf_counter())
        if status := FINISHED_PLAN.search(request):
            with self._changed:
                self._finished.setdefault(status[1].decode(), (time.perf_counter(), status[2].decode()))
                self._changed.notify_all()


@dataclass(frozen=True)
class Delivery:
    headers: dict[str, str]
    body: bytes


class Mailbox:
    """Takes Gitea's webhooks and holds them, so that the clock starts when Gitea has done its own work."""

    def __init__(self) -> None:
        held: list[Delivery] = []
        self.held = held

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                own = {name: value for name, value in self.headers.items() if name.lower().startswith("x-")}
                held.append(Delivery({**own, "Content-Type": "application/json"}, body))
                self.send_response(204)
                self.end_headers()

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def take(self) -> list[Delivery]:
        taken = self.held[:]
        del self.held[: len(taken)]
        return taken
