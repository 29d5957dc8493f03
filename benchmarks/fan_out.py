"""One message to many open streams, beside ntfy.

ntfy forwards a message before it stores it. The gateway first syncs the message and its recipients' IDs.
"""

import json
import resource
import select
import socket
import statistics
import sys
import time
from collections.abc import Callable

import urllib3

from benchmarks.harness import Server, compare, gateway, scratch, send_all
from benchmarks.submissions import ntfy
from gateway.client import Client

ROUNDS, MESSAGES = 3, 7


def _streams(server: Server, requests: list[str], publish: Callable[[str], object]) -> tuple[float, float]:
    """The median milliseconds until every stream has a message, and the KiB of memory for each stream."""
    before, peers, poller = server.resident_bytes(), {}, select.epoll()
    for first in range(0, len(requests), 200):
        wave = [socket.create_connection(("127.0.0.1", server.port)) for _ in requests[first : first + 200]]
        for peer, request in zip(wave, requests[first:], strict=False):
            peer.sendall(f"GET {request} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        for peer in wave:
            if not peer.recv(65536).startswith(b"HTTP/1.1 200"):
                sys.exit("a stream was refused")
            peers[peer.fileno()] = peer
            poller.register(peer, select.EPOLLIN)
    memory, times = (server.resident_bytes() - before) / len(peers) / 1024, []
    for n in range(MESSAGES):
        time.sleep(0.2)
        title, reached, started = f"message-{n}", set[int](), time.perf_counter()
        publish(title)
        while len(reached) < len(peers):
            ready = poller.poll(30) or sys.exit("some streams never got it")
            reached.update(number for number, _ in ready if title.encode() in peers[number].recv(65536))
        times.append((time.perf_counter() - started) * 1000)
    for peer in peers.values():
        peer.close()
    return statistics.median(times), memory


def subscribe(server: Server, count: int) -> None:
    send_all(server, [("PUT", f"/v1/subscribers/s{n}", b'{"network": "web"}') for n in range(count)])
    send_all(server, [("PUT", f"/v1/subscribers/s{n}/topics/fan", b"") for n in range(count)])


def _ours(count: int) -> tuple[float, float]:
    with scratch() as folder, gateway(folder) as server, Client(server.url) as client:
        subscribe(server, count)
        _, tokens = send_all(server, [("POST", f"/v1/subscribers/s{n}/tokens", b"") for n in range(count)])
        requests = [f"/v1/inbox/events?access_token={json.loads(each)['token']}" for each in tokens]
        return _streams(server, requests, lambda title: client.publish("fan", alert=title))


def _theirs(count: int) -> tuple[float, float]:
    with scratch() as folder, ntfy(folder) as server:
        return _streams(
            server, ["/fan/sse"] * count, lambda text: urllib3.request("POST", f"{server.url}/fan", body=text)
        )


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for count in (
        1000,
        9000,
    ):  # A gateway gives HTTP half of its open files, of which 20,000 is a common limit.
        runs = [(_ours(count), _theirs(count)) for _ in range(ROUNDS)]
        for field, name, unit in (
            (0, f"one message to {count:,} streams", "ms"),
            (1, "  memory for each", "KiB"),
        ):
            compare(name, *([run[side][field] for run in runs] for side in (0, 1)), unit, "ntfy")


if __name__ == "__main__":
    main()
