"""The `city` scenario: its memory, its cost against a tenth of it, and against a live daemon with a fleet.

The lab's figures are those of the whole command, start-up and report included, and of all its processes. The
live side replays the notifications of a smaller city, with its day squeezed into seconds so that the daemon
batches as it would under load. Its start-up, the attaching of its phones, the load and the origin are not
counted. It does serve HTTP and write to its database, which the lab does not.

The city's arrivals share whole seconds, and a tenth of them share fewer, which makes each dearer. So the
tenth is also run with instants ten times as long, which is the stricter test of growth.

`python -m benchmarks.city 0.1` tries it all at a tenth of the size.
"""

import csv
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import SCRIPTS, Server, compare, gateway, scratch, send_all
from benchmarks.lab import run_scenario
from gateway.client import Client
from gateway.common.times import HOUR, SECOND, duration
from phone_sim.lab.scenarios import plan
from phone_sim.lab.scenarios.scenario import ORIGIN, Population, Scenario
from phone_sim.lab.testbed import deck

LIVE_SHARE = 0.03
LIVE_DAYS = 15, 45, 135  # Seconds. A longer one is tried if the machine cannot keep up.
BURSTS = 15  # In a day of any length, so that the daemon's batches stay as large.
CALL = "250ms"  # The scenario's own length, squeezed, would end a call before its first fetch.


class Cost(NamedTuple):
    notifications: int
    cpu: float  # Seconds, as is `wall`.
    wall: float
    peak: int  # Bytes.
    delivered: int
    calls: int

    @property
    def each(self) -> float:
        return self.cpu / self.notifications * 1e6

    def show(self, name: str) -> "Cost":
        share = self.delivered / self.notifications
        print(
            f"{name}: {self.notifications:,} notifications, {share:.0%} delivered,"
            f" {self.calls:,} calls; {self.wall:.1f} s, {self.cpu:.1f} s of CPU",
            flush=True,
        )
        return self


def _scaled(share: float) -> list[str]:
    return [
        f"phones.{each.name}.count={round(each.count * share)}" for each in plan.load("city").first.phones
    ]


def _lab(share: float, folder: Path, *options: str) -> Cost:
    options += tuple(f"--set={each}" for each in _scaled(share))
    wall, cpu, peak = run_scenario("city", "--out", folder, *options)
    summary = json.loads((folder / "summary.json").read_text())
    return Cost(summary["submitted"], cpu, wall, peak, summary["states"]["delivered"], summary["calls"])


@contextmanager
def _origin(city: Scenario) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # Kept connections spare the daemon work.

        def do_GET(self) -> None:
            body = deck("", city.traffic[int(self.path.split("/")[1])].text).body
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/x-hdml\r\nContent-Length: %d\r\n\r\n" % len(body)
            self.wfile.write(head + body)

    class Origin(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request: object, client_address: object) -> None:
            """A phone hung up, so the daemon dropped its fetch."""

    with Origin(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _requests(city: Scenario, day: int, rows: Path, origin: str) -> list[list[tuple[str, str, bytes]]]:
    """For each burst of the squeezed day. A push keeps its TTL, which a burst must not outlast."""
    squeeze, tables = day * SECOND / city.length, {each.name: each for each in city.traffic}
    bursts: list[list[tuple[str, str, bytes]]] = [[] for _ in range(BURSTS)]
    with rows.open() as file:
        for row in csv.DictReader(file):
            traffic = tables[row["traffic"]]
            ttl = duration(traffic.ttl, "ttl") / SECOND
            rest = {"ttl": ttl, "alert": {"title": traffic.text}}
            if traffic.channel == "pull":
                rest = {"ttl": max(ttl * squeeze, 2), "channel": "pull"}
            body = {"subscriber": row["subscriber"], "url": row["url"].replace(ORIGIN, origin), **rest}
            request = "POST", "/v1/notifications", json.dumps(body).encode()
            bursts[int(float(row["queued"]) * SECOND * BURSTS // city.length)].append(request)
    return bursts


@contextmanager
def _fleet(
    server: Server, city: Scenario, day: int, population: Population
) -> Iterator[subprocess.Popen[str]]:
    sessions = population.sessions_per_hour * city.length / (day * SECOND)
    command = [
        *(SCRIPTS / "phone-sim", "--gateway", server.url, "--network", population.network, "--json"),
        *("fleet", population.count, "--prefix", f"{population.name}-", "--every", HOUR / SECOND),
        *("--sessions-per-hour", sessions, "--session-length", CALL),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, env={}, **pipes) as running:
        try:
            if "fleet ready" not in (line := running.stderr.readline()):
                sys.exit(f"the fleet did not start: {line}")
            yield running
        finally:
            running.terminate()


def _replay(city: Scenario, day: int, rows: Path) -> Cost:
    with ExitStack() as stack:
        bursts = _requests(city, day, rows, stack.enter_context(_origin(city)))
        server = stack.enter_context(gateway(stack.enter_context(scratch())))
        client = stack.enter_context(Client(server.url))
        # Those who dial start last and stop first, so that the calls counted are the calls paid for.
        populations = sorted(city.phones, key=lambda each: each.sessions_per_hour)
        fleets = [stack.enter_context(_fleet(server, city, day, each)) for each in populations]
        together = Server([*server.pids, *(fleet.pid for fleet in fleets)], server.port)
        cpu, started = together.cpu_seconds(), time.perf_counter()
        for sent, requests in enumerate(bursts, 1):
            send_all(server, requests)
            time.sleep(max(0, started + sent * day / BURSTS - time.perf_counter()))
        while next(iter(client.notifications(state="pending")), None):
            time.sleep(day / BURSTS / 2)
        cpu, wall = together.cpu_seconds() - cpu, time.perf_counter() - started
        fleets[-1].terminate()
        calls = json.loads(fleets[-1].stdout.read())["sessions"]
        delivered = sum(1 for _ in client.notifications(state="delivered"))
    return Cost(sum(map(len, bursts)), cpu, wall, 0, delivered, calls)


def _live(share: float, folder: Path) -> Cost | None:
    """A daemon that falls behind pays for more calls than the city makes, which would flatter the lab."""
    simulated = _lab(share, folder).show("the smaller city")
    city = plan.load("city", _scaled(share)).first
    # The lab counts the day's calls. The fleet goes on dialling until the last pull has ended.
    longest = max(duration(each.ttl, "ttl") for each in city.traffic if each.channel == "pull")
    expected = simulated.calls * (1 + longest / city.length)
    for day in LIVE_DAYS:
        live = _replay(city, day, folder / "notifications.csv").show(f"the same, live in {day} s")
        if live.calls <= 1.1 * expected:
            return live
    return None


def main(size: float = 1) -> None:
    with scratch() as folder:
        live = _live(min(LIVE_SHARE, size), folder)
        tenth = _lab(size / 10, folder).show("a tenth of the city")
        dense = _lab(size / 10, folder, "--set=resolution=10s").show("a tenth, as much in each instant")
        alone = _lab(size / 10, folder, "--jobs=1").show("a tenth, on one core")
        whole = _lab(size, folder).show("the city")
    compare("city: time of a tenth, on all cores", [tenth.wall], [alone.wall], "s", "one core")
    compare("city: peak memory", [whole.peak / 2**20], [2048], "MiB", "the limit")
    compare("city: time (at most 12x)", [whole.wall], [tenth.wall], "s", "a tenth")
    compare("city: time, with as much in each instant", [whole.wall], [dense.wall], "s", "a tenth")
    if live is None:
        sys.exit("city: the live daemon could not keep up, so there is no fair figure for it")
    compare("city: CPU a notification", [whole.each], [live.each], "µs", "daemon and fleet")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
