"""Handsets fetch WML through the WSP proxy, beside Kannel's wapbox, from the same origin.

They ask by connectionless WSP, 16 at a time, and accept only compiled WML. A deck that differs each time
must be compiled each time. The origin and the handsets share this process, and cost both sides the same.
"""

import re
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from benchmarks.harness import Server, compare, gateway, in_own_network, kannel, scratch
from benchmarks.wml import menu, news
from gateway.wire.wap import wml, wmlc, wsp

ROUNDS, SECONDS, AT_ONCE = 3, 1, 16
_WSP_PORT, _PAP_PORT = 9200, 23080

_HEADERS = (("Accept", wml.BINARY_TYPE), ("Accept-Charset", "utf-8"), ("User-Agent", "Benchmark/1.0"))
_ASKED = re.compile(rb"GET /(\d{9}) ")
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: text/vnd.wap.wml\r\nContent-Length: %d\r\n\r\n%b"


class _Load:
    """Each handset asks again as soon as it has its reply. The URL has a number, which the deck repeats."""

    def __init__(self, deck: bytes, *, is_new_each_time: bool, first: int) -> None:
        self._halves = deck.split(b"</p>", 1)
        self._step, self._number = int(is_new_each_time), first
        self._asked: dict[socket.socket, bytes] = {}
        self._selector, self._sockets = selectors.DefaultSelector(), ExitStack()
        self._count, self._until, self._reply = 0, 0.0, b""

    def run(self) -> tuple[int, float]:
        """Gives how many decks came, and in how many seconds."""
        with self._selector, self._sockets:
            origin = self._watch(socket.create_server(("127.0.0.1", 0), backlog=128), self._accept)
            self._get = wsp.encode(wsp.Get(f"http://127.0.0.1:{origin.getsockname()[1]}/#########", _HEADERS))
            started = time.perf_counter()
            self._until = started + SECONDS
            for _ in range(AT_ONCE):
                handset = self._watch(socket.socket(type=socket.SOCK_DGRAM), self._receive)
                handset.connect(("127.0.0.1", _WSP_PORT))
                self._ask(handset)
            while self._asked:
                for key, _ in self._selector.select(20) or sys.exit("a request was never answered"):
                    key.data(key.fileobj)
            seconds = time.perf_counter() - started
        reply = wsp.decode(self._reply[1:])
        if not (isinstance(reply, wsp.Reply) and wmlc.decode(reply.body).root.elements("card")):
            sys.exit(f"expected a compiled deck, but got {reply}")
        return self._count, seconds

    def _watch(self, peer: socket.socket, read: Callable[[socket.socket], None]) -> socket.socket:
        self._selector.register(self._sockets.enter_context(peer), selectors.EVENT_READ, read)
        return peer

    def _ask(self, handset: socket.socket) -> None:
        self._number += self._step
        self._asked[handset] = number = b"%09d" % self._number
        handset.send(b"%c%b" % (self._count % 256, self._get.replace(b"#########", number)))

    def _receive(self, handset: socket.socket) -> None:
        self._reply = reply = handset.recv(0x10000)
        if reply[1:3] != b"\x04\x20" or self._asked.pop(handset) not in reply:  # A Reply, with 200.
            sys.exit(f"that is not the deck that was asked for: {reply[:300]!r}")
        self._count += 1
        if time.perf_counter() < self._until:
            self._ask(handset)

    def _accept(self, origin: socket.socket) -> None:
        self._watch(origin.accept()[0], self._serve).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _serve(self, connection: socket.socket) -> None:
        if not (request := connection.recv(0x10000)):
            self._selector.unregister(connection)
            connection.close()
        elif asked := _ASKED.match(request):
            deck = (asked[1] + b"</p>").join(self._halves)
            connection.sendall(_REPLY % (len(deck), deck))


def _ours(folder: Path) -> AbstractContextManager[Server]:
    return gateway(folder, "--wsp", "--wsp-port", _WSP_PORT)


def _kannel(folder: Path) -> AbstractContextManager[Server]:
    return kannel(folder, "wapbox", _PAP_PORT)


def _run(
    start: Callable[[Path], AbstractContextManager[Server]], cases: list[tuple[bytes, bool]]
) -> list[tuple[float, float]]:
    """For each case, decks a second and the microseconds of CPU for each."""
    figures = []
    with scratch() as folder, start(folder) as server:
        time.sleep(0.5)  # Kannel's boxes find each other.
        for n, (deck, is_new) in enumerate(cases):
            cpu = server.cpu_seconds()
            count, seconds = _Load(deck, is_new_each_time=is_new, first=10**6 * n).run()
            figures.append((count / seconds, (server.cpu_seconds() - cpu) / count * 1e6))
    return figures


def measure() -> None:
    cases = [(deck, is_new) for deck in (menu(), news(30)) for is_new in (True, False)]
    runs = [(_run(_ours, cases), _run(_kannel, cases)) for _ in range(ROUNDS)]
    for n, (deck, is_new) in enumerate(cases):
        title = f"decks of {len(deck):,} bytes browsed, {'each new' if is_new else 'all the same'}"
        for field, (name, unit) in enumerate([(title, "/s"), ("  CPU for each", "µs")]):
            compare(name, *([run[side][n][field] for run in runs] for side in (0, 1)), unit, "Kannel")


def main() -> None:
    in_own_network("browsing")


if __name__ == "__main__":
    main()
