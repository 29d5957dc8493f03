"""PAP pushes accepted and delivered a second, beside Kannel, with the same load and the same sink.

Kannel's ports are fixed and some listen on every interface, so this runs in a network namespace of
its own that has only loopback.
"""

import os
import re
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from benchmarks.harness import Load, Server, compare, gateway, in_own_network, kannel, scratch, wrk

ROUNDS, SECONDS, HELD = 5, 4, 25_000
_PUSH_PORT, _SMSC_PORT, _PAP_PORT = 2948, 23011, 23080

_ADDRESSES = {"UDP": "127.0.0.1/TYPE=IPv4", "SMPP": "+15555550100/TYPE=PLMN"}
# Every push has its own push-id, si-id and link, so nothing coalesces and no cache of ours helps.
_LOAD = r"""
local n = 0
local headers = {["Content-Type"] = 'multipart/related; boundary=b; type="application/xml"'}
request = function()
  n = n + 1
  return wrk.format("POST", "/wappush?username=bench&password=bench", headers,
    '--b\r\nContent-Type: application/xml\r\n\r\n<pap><push-message push-id="' .. n ..
    '"><address address-value="WAPPUSH=ADDRESS@localhost"/></push-message></pap>\r\n' ..
    '--b\r\nContent-Type: text/vnd.wap.si\r\n\r\n<si><indication href="http://127.0.0.1/' .. n ..
    '" si-id="' .. n .. '">Hello #' .. n .. '</indication></si>\r\n--b--\r\n')
end
"""
_MARK = re.compile(rb"Hello #(\d+)")
SMSC_SETTINGS = f"""
[smsc]
url = "smpp://bench:bench@127.0.0.1:{_SMSC_PORT}"
sender = "1234"
window = 1000
receipts = false
"""


class Sink:
    """A handset's push port or an SMS centre, counting distinct pushes."""

    def __init__(self, bearer: str) -> None:
        self.seen: set[bytes] = set()
        self.submitted = 0  # Short messages.
        self.ready = threading.Event()
        if bearer == "UDP":
            self._socket = socket.socket(type=socket.SOCK_DGRAM)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
            self._socket.bind(("127.0.0.1", _PUSH_PORT))
            self.ready.set()
        else:
            self._socket = socket.create_server(("127.0.0.1", _SMSC_PORT))
        self._thread = threading.Thread(
            target=self._datagrams if bearer == "UDP" else self._centre, daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # It wakes the thread.
        self._thread.join(10)
        self._socket.close()

    def _datagrams(self) -> None:
        while datagram := self._socket.recv(2048):
            self.seen.update(_MARK.findall(datagram))

    def _centre(self) -> None:
        with suppress(OSError), self._socket.accept()[0] as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            data = b""
            while more := link.recv(1 << 20):
                data, start, answers = data + more, 0, []
                while len(data) - start >= 16:
                    length, command, _, sequence = struct.unpack_from("!4I", data, start)
                    if start + length > len(data):
                        break
                    start += length
                    self.submitted += command == 0x04
                    body = b"%d\0" % sequence if command in (0x04, 0x09) else b""  # submit_sm, bind.
                    if command < 0x80000000:
                        answers.append(
                            struct.pack("!4I", 16 + len(body), command | 0x80000000, 0, sequence) + body
                        )
                self.seen.update(_MARK.findall(data, 0, start))
                data = data[start:]
                link.sendall(b"".join(answers))
                self.ready.set()


def _kannel(folder: Path, bearer: str) -> AbstractContextManager[Server]:
    return kannel(folder, "wapbox", _PAP_PORT)


def _ours(folder: Path, bearer: str) -> AbstractContextManager[Server]:
    (folder / "wapgate.toml").write_text(SMSC_SETTINGS if bearer == "SMPP" else "")
    return gateway(folder, "--config", "wapgate.toml")


def _run(start: Callable[[Path, str], AbstractContextManager[Server]], bearer: str, connections: int) -> Load:
    """Counts only what had reached the sink when the load stopped."""
    sink = Sink(bearer)
    with scratch() as folder, start(folder, bearer) as server:
        if not sink.ready.wait(10):
            sys.exit("nothing bound to the SMS centre")
        time.sleep(0.5)  # Kannel's boxes find each other.
        load = wrk(server, folder, _LOAD.replace("ADDRESS", _ADDRESSES[bearer]), SECONDS, connections)
        delivered = min(len(sink.seen), load.requests)
        time.sleep(0.5)
        if len(sink.seen) < load.requests:
            print(f"({start.__name__[1:]}: {load.requests - len(sink.seen)} pushes never reached the sink)")
    sink.close()
    return load._replace(requests=delivered)


def _held(start: Callable[[Path, str], AbstractContextManager[Server]]) -> float:
    """The rate of accepting more, once 25,000 are waiting for their deliver-after time."""
    later = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86_400))
    load = _LOAD.replace("ADDRESS", _ADDRESSES["UDP"]).replace(
        "push-id=", f'deliver-after-timestamp="{later}" push-id='
    )
    with scratch() as folder, start(folder, "UDP") as server:
        time.sleep(0.5)
        held = 0
        while held < HELD:  # Each run goes on from push-ids that none has used.
            held += wrk(server, folder, load.replace("n = 0", f"n = {100 * held}"), 1).requests
        return wrk(server, folder, load.replace("n = 0", f"n = {100 * held}"), 2).rate


def _sync_loop() -> float:
    """Writes of a page a second, each synced. It overwrites a file, as SQLite does its log."""
    with scratch() as folder, (folder / "log").open("wb", buffering=0) as file:
        file.write(bytes(1000 * 4096))
        os.fsync(file.fileno())
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < 2:
            os.pwrite(file.fileno(), os.urandom(4096), count % 1000 * 4096)
            os.fdatasync(file.fileno())
            count += 1
    return count / seconds


def measure() -> None:
    for bearer, connections, rounds in ("UDP", 64, ROUNDS), ("SMPP", 64, ROUNDS), ("UDP", 1, 3):
        runs, syncs = [], []
        for _ in range(rounds):
            runs.append([_run(start, bearer, connections) for start in (_ours, _kannel)])
            syncs += [_sync_loop()] if connections == 1 else []
        for name, field, unit in (
            (f"PAP pushes delivered by {bearer}, {connections} at once", "rate", "/s"),
            ("  p99 latency", "p99", "ms"),
            ("  CPU for each", "cpu", "µs"),
        ):
            compare(name, *([getattr(run[side], field) for run in runs] for side in (0, 1)), unit, "Kannel")
        if syncs:
            compare("  that rate again", [ours.rate for ours, _ in runs], syncs, "/s", "a bare sync loop")
    rates = [(_held(_ours), _held(_kannel)) for _ in range(2)]
    compare(f"PAP pushes accepted with {HELD:,} held", *zip(*rates, strict=True), "/s", "Kannel")


def main() -> None:
    in_own_network("pap")


if __name__ == "__main__":
    main()
