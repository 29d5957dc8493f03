"""Gathers what is written to streams, and sends it once the sockets have been read or before any response.

Several events for one stream then take one system call. A message to many streams is nearly all kernel time,
for which the interpreter's lock is released, so a second thread shares those sends. The reactor waits for it,
and nothing else ever runs beside it.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

MOST_GATHERED = 16 * 1024  # Bytes for one stream.
SHARED_FROM = 100  # Streams. Fewer take under a millisecond, and are not worth waking the thread for.


class Socket(Protocol):
    send_directly: Callable[[bytes], int]  # It never blocks, and any thread may call it.

    def send_rest(self, data: bytes) -> None:
        """Take what the kernel would not, and all that is written after it."""


class StreamWrites:
    def __init__(self, after_reads: Callable[[Callable[[], object]], object]) -> None:
        self._after_reads = after_reads
        self._thread: ThreadPoolExecutor | None = None
        self.waiting: dict[Socket, bytes] = {}

    def add(self, socket: Socket, data: bytes) -> None:
        waiting = self.waiting
        if not waiting:
            self._after_reads(self.flush)
        waiting[socket] = data = waiting.get(socket, b"") + data
        if len(data) > MOST_GATHERED:
            self._send(deque([(socket, waiting.pop(socket))]))

    def flush(self) -> None:
        writes, self.waiting = deque(self.waiting.items()), {}
        self._send(writes)

    def stop(self) -> None:
        if self._thread:
            self._thread.shutdown()
            self._thread = None

    def _send(self, writes: deque[tuple[Socket, bytes]]) -> None:
        unsent: list[tuple[Socket, bytes]] = []
        other = None
        if len(writes) >= SHARED_FROM:
            self._thread = self._thread or ThreadPoolExecutor(1, "stream-writes")
            try:
                other = self._thread.submit(_send_each, writes, unsent)
            except RuntimeError:  # The system allows no more threads, so this one sends them all.
                self.stop()
        _send_each(writes, unsent)
        if other and not other.cancel():
            other.result()
        for socket, rest in unsent:
            socket.send_rest(rest)


def _send_each(writes: deque[tuple[Socket, bytes]], unsent: list[tuple[Socket, bytes]]) -> None:
    while True:
        try:
            socket, data = writes.popleft()
        except IndexError:  # The other thread may take the last one at any moment.
            return
        if rest := unsent_of(socket, data):
            unsent.append((socket, rest))


def unsent_of(socket: Socket, data: bytes) -> bytes:
    """Send as much as the kernel takes at once, and give the rest."""
    try:
        return data[socket.send_directly(data) :]
    except OSError:  # It is full, or lost. Twisted will find out which.
        return data
