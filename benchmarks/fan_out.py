"""One message to many open streams, beside ntfy, and the CPU for each recipient, beside version 0.1.0.

ntfy forwards a message before it stores it. The gateway first syncs the message and its recipients' IDs, and
makes their copies afterwards. Any request has it make those at once, so the streams are also timed with one.
"""

import json
import resource
import select
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import urllib3

from benchmarks.harness import Server, compare, gateway, release, scratch, send_all
from benchmarks.submissions import ntfy
from gateway.client import Alert, Client

ROUNDS, MESSAGES, RECIPIENTS = 3, 7, 20_000

_PUBLICATIONS = {
    "a title": {"alert": {"title": "ACME 42.10"}},
    "one URL again": {"alert": {"title": "ACME 42.10"}, "url": "http://127.0.0.1:8000/quote.hdml"},
    "3 KiB": {"alert": {"title": "ACME 42.10", "body": "x" * 3072}},
}


class _Streams(NamedTuple):
    time: float  # The median milliseconds until every stream has a message.
    busy_time: float  # The same, with another request after each read.
    memory: float  # KiB for each stream.
    cpu: float  # Microseconds for each stream and message, until all is stored.


def _streams(server: Server, requests: list[str], publish: Callable[[str], object], other: str) -> _Streams:
    before, peers, poller = server.resident_bytes(), {}, select.epoll()
    for first in range(0, len(requests), 200):
        wave = [server.connect() for _ in requests[first : first + 200]]
        for peer, request in zip(wave, requests[first:], strict=False):
            peer.sendall(f"GET {request} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        for peer in wave:
            if not peer.recv(65536).startswith(b"HTTP/1.1 200"):
                sys.exit("a stream was refused")
            peers[peer.fileno()] = peer
            poller.register(peer, select.EPOLLIN)
    memory, bystander = (server.resident_bytes() - before) / len(peers) / 1024, server.connect()

    def time_one(title: str, *, is_busy: bool) -> float:
        reached, is_asking, started = set[int](), False, time.perf_counter()
        publish(title)
        while len(reached) < len(peers):
            for number, _ in poller.poll(30) or sys.exit("some streams never got it"):
                if number == bystander.fileno():
                    is_asking = not bystander.recv(65536)
                elif title.encode() in peers[number].recv(65536):
                    reached.add(number)
            if is_busy and not is_asking:
                bystander.sendall(f"GET {other} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                is_asking = True
        elapsed = (time.perf_counter() - started) * 1000
        time.sleep(0.4)  # For the copies to be made.
        return elapsed

    poller.register(bystander, select.EPOLLIN)
    cpu = server.cpu_seconds()
    quiet = statistics.median(time_one(f"message-{n}", is_busy=False) for n in range(MESSAGES))
    cpu = (server.cpu_seconds() - cpu) / MESSAGES / len(peers) * 1e6
    busy = statistics.median(time_one(f"another-{n}", is_busy=True) for n in range(MESSAGES))
    for peer in bystander, *peers.values():
        peer.close()
    return _Streams(quiet, busy, memory, cpu)


def subscribe(server: Server, count: int) -> None:
    send_all(server, [("PUT", f"/v1/subscribers/s{n}", b'{"network": "web"}') for n in range(count)])
    send_all(server, [("PUT", f"/v1/subscribers/s{n}/topics/fan", b"") for n in range(count)])


def _ours(count: int, source: Path | None = None) -> _Streams:
    with scratch() as folder, gateway(folder, source=source) as server, Client(server.url) as client:
        subscribe(server, count)
        _, tokens = send_all(server, [("POST", f"/v1/subscribers/s{n}/tokens", b"") for n in range(count)])
        requests = [f"/v1/inbox/events?access_token={json.loads(each)['token']}" for each in tokens]
        return _streams(server, requests, lambda title: client.publish("fan", alert=Alert(title)), "/v1/info")


def _theirs(count: int) -> _Streams:
    with scratch() as folder, ntfy(folder) as server:
        publish = partial(urllib3.request, "POST", f"{server.url}/fan")
        return _streams(server, ["/fan/sse"] * count, lambda text: publish(body=text), "/v1/health")


def _publish_whole(server: Server, message: object) -> None:
    send_all(server, [("POST", "/v1/topics/fan/notifications", json.dumps(message).encode())])
    while urllib3.request("GET", f"{server.url}/v1/publications?state=sending").json()["publications"]:
        time.sleep(0.2)


def _stored(source: Path | None) -> dict[str, float]:
    """Microseconds of CPU for each recipient, with no stream open."""
    costs = {}
    with scratch() as folder, gateway(folder, source=source) as server:
        subscribe(server, RECIPIENTS)
        for name, message in _PUBLICATIONS.items():
            _publish_whole(server, message)  # So that each one with a URL has a version to replace.
            cpu = server.cpu_seconds()
            for _ in range(3):
                _publish_whole(server, message)
            costs[name] = (server.cpu_seconds() - cpu) / 3 / RECIPIENTS * 1e6
    return costs


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with release() as source:
        # A gateway gives HTTP half of its open files, of which 20,000 is a common limit.
        for count in 1000, 9000:
            rounds = ((_ours(count), _theirs(count), _ours(count, source)) for _ in range(ROUNDS))
            ours, theirs, released = zip(*rounds, strict=True)
            for field, name, unit, others, baseline in (
                ("time", f"one message to {count:,} streams", "ms", theirs, "ntfy"),
                ("busy_time", "  among other requests", "ms", theirs, "ntfy"),
                ("memory", "  memory for each", "KiB", theirs, "ntfy"),
                ("cpu", "  CPU for each", "µs", released, "0.1.0"),
            ):
                figures = ([getattr(each, field) for each in side] for side in (ours, others))
                compare(name, *figures, unit, baseline)
        now, then = zip(*((_stored(None), _stored(source)) for _ in range(ROUNDS)), strict=True)
    for name in _PUBLICATIONS:
        figures = ([costs[name] for costs in side] for side in (now, then))
        compare(f"CPU for each of {RECIPIENTS:,} recipients, {name}", *figures, "µs", "0.1.0")


if __name__ == "__main__":
    main()
