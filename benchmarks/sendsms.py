"""WAP pushes by /cgi-bin/sendsms, beside Kannel's smsbox, with the same load and the same SMS centre.

The load lasts a second, and the time runs until the centre has had every short message.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.harness import Server, compare, gateway, in_own_network, kannel, scratch, wrk
from benchmarks.pap import SMSC_SETTINGS, Sink

ROUNDS = 3
_SENDSMS_PORT = 23013
_QUIET = 0.3  # Seconds with no arrival, after which there is no more to come.


class Case(NamedTuple):
    name: str
    text: str
    parts: int
    recipients: int


CASES = (
    Case("one SMS", "Low tide", 1, 1),
    Case("3 SMS", "Low tide is at noon. " * 14, 3, 1),
    Case("100 recipients", "Low tide", 1, 100),
)


def _load(case: Case, first: int) -> str:
    """Each request is an SI with its own link, so nothing coalesces. They go round 1,000 numbers."""
    push = b"\x01\x06\x01\xae\x02\x05\x6a\x00\x45\xc6\x0c\x03127.0.0.1/NUMBER\0\x01\x03%b\0\x01\x01"
    fields = f"udh=%06%05%04%0B%84%23%F0&coding=1&text={quote(push % case.text.encode())}"
    return f"""
local n = {first}
request = function()
  n = n + 1
  local to = {{}}
  for i = 1, {case.recipients} do to[i] = 15555550000 + (n * {case.recipients} + i) % 1000 end
  return wrk.format("GET", "/cgi-bin/sendsms?username=bench&password=bench&to=" .. table.concat(to, "+") ..
    "&{fields.replace("NUMBER", '" .. n .. "')}")
end
"""


@contextmanager
def _ours(folder: Path) -> Iterator[Server]:
    (folder / "wapgate.toml").write_text(SMSC_SETTINGS)
    with gateway(folder, "--config", "wapgate.toml") as server:
        yield server


def _kannel(folder: Path) -> AbstractContextManager[Server]:
    return kannel(folder, "smsbox", _SENDSMS_PORT)


def _measure(server: Server, folder: Path, sink: Sink, case: Case, first: int) -> tuple[float, float]:
    """Pushes a second that reached the centre, and the microseconds of CPU for each."""
    before, cpu, started = sink.submitted, server.cpu_seconds(), time.perf_counter()
    answered = wrk(server, folder, _load(case, first), 1).requests
    count, ended = sink.submitted, time.perf_counter()
    while time.perf_counter() - ended < _QUIET:
        time.sleep(0.005)
        if sink.submitted != count:
            count, ended = sink.submitted, time.perf_counter()
    # Those that were unanswered when the load stopped may have been sent too.
    requests = (count - before) / case.parts / case.recipients
    if not (requests.is_integer() and answered <= requests <= answered + 64):
        sys.exit(f"{case.name}: {answered} requests were answered, and {requests} reached the centre")
    pushes = requests * case.recipients
    return pushes / (ended - started), (server.cpu_seconds() - cpu) / pushes * 1e6


def _run(start: Callable[[Path], AbstractContextManager[Server]]) -> list[tuple[float, float]]:
    with closing(Sink("SMPP")) as sink, scratch() as folder, start(folder) as server:
        if not sink.ready.wait(10):
            sys.exit("nothing bound to the SMS centre")
        time.sleep(0.5)  # Kannel's boxes find each other.
        return [_measure(server, folder, sink, case, 10**6 * (n + 1)) for n, case in enumerate(CASES)]


def measure() -> None:
    runs = [(_run(_ours), _run(_kannel)) for _ in range(ROUNDS)]
    for n, case in enumerate(CASES):
        rows = (f"sendsms pushes delivered, {case.name}", "/s"), ("  CPU for each", "µs")
        for field, (name, unit) in enumerate(rows):
            compare(name, *([run[side][n][field] for run in runs] for side in (0, 1)), unit, "Kannel")


def main() -> None:
    in_own_network("sendsms")


if __name__ == "__main__":
    main()
