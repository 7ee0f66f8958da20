"""Webhooks at a steady rate, while real plans keep every worker and core busy."""

import asyncio
import hashlib
import hmac
import json
import sqlite3
import time
from contextlib import closing
from statistics import median, quantiles

from gitea import AUTHOR
from lab import Furrow, Lab, Repository, roots
from stage import Failure

CONNECTIONS = 50
RATE = 550
SECONDS = 5
ROUNDS = 5
FIRST_ID = 1_000_000


def run(lab: Lab) -> None:
    furrow, repository = Furrow(lab), Repository(lab, roots(1, "base"))
    head = repository.propose("busy", roots(1_000, "busy"))
    lab.gitea.api("POST", f"{repository.path}/issues/1/comments", {"body": "furrow help"}, AUTHOR)
    lab.stage.until("the comment's webhook", lambda: len(lab.mailbox.held) > 1)
    opened, comment = lab.mailbox.take()
    furrow.deliver(opened)
    lab.stage.until("the plans to start", lambda: any((furrow.home / "data" / "runs").glob("*")))

    def request(number: int) -> bytes:
        event = json.loads(comment.body)
        event["comment"]["id"] = FIRST_ID + number
        body = json.dumps(event).encode()
        signature = hmac.new(lab.secret.encode(), body, hashlib.sha256).hexdigest()
        kept = {name: value for name, value in comment.headers.items() if "Signature" not in name}
        headers = {**kept, "Host": "127.0.0.1", "X-Gitea-Signature": signature, "Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST /webhooks/gitea HTTP/1.1\r\n{lines}\r\n".encode() + body

    each = RATE * SECONDS
    batches = [[request(round * each + number) for number in range(each)] for round in range(ROUNDS)]
    rounds = [asyncio.run(_send(furrow.port, batch)) for batch in batches]
    furrow.kill()
    if lab.tap.finished(head, 0):
        raise Failure("the plans ended before the webhooks did, so the workers were not busy throughout")
    with closing(sqlite3.connect(furrow.home / "data" / "furrow.db")) as store:
        stored = store.execute("SELECT COUNT(*) FROM orders WHERE comment >= ?", (FIRST_ID,)).fetchone()[0]
    rate, p99 = median(rate for rate, _ in rounds), median(p99 for _, p99 in rounds)
    lost = each * ROUNDS - stored
    lab.row(
        "Webhooks, with every worker busy",
        f"{rate:.0f} a second, p99 {p99 * 1000:.0f} ms, {lost} of {each * ROUNDS:,} lost in a `kill -9`",
        "500 a second, p99 under 100 ms, none lost",
        rate >= 500 and p99 < 0.1 and lost == 0,
    )


async def _send(port: int, requests: list[bytes]) -> tuple[float, float]:
    """The rate reached, and the 99th percentile of the time from when each was due to its answer."""
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CONNECTIONS)]
    start, waits = time.perf_counter(), []

    async def serve(index: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for number in range(index, len(requests), CONNECTIONS):
            due = start + number / RATE
            await asyncio.sleep(due - time.perf_counter())
            writer.write(requests[number])
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            if not head.startswith(b"http/1.1 202"):
                raise Failure(f"a webhook was answered with {head.decode()}")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split(b"\r")[0] or 0))
            waits.append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*(serve(index, *connection) for index, connection in enumerate(connections)))
    return len(requests) / (time.perf_counter() - start), quantiles(waits, n=100)[98]
