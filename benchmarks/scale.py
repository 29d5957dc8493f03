"""What an operation costs with 1,000,000 pending against 1,000, over HTTP, and the memory that takes.

Two gateways run side by side and take turns. What each round replaces, deletes and lets expire is
drawn at random from the whole queue. `python -m benchmarks.scale N` puts N in each mailbox.
"""

import itertools
import random
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import msgspec
import urllib3

from benchmarks.harness import Server, compare, gateway, scratch, send_all
from gateway.client import Client
from gateway.schema import MAX_BATCH

SMALL, LARGE = 1000, 1_000_000
ROUNDS, OPERATIONS = 40, 320
_EXPIRIES = 2 * ROUNDS * OPERATIONS
_PATH = "/v1/notifications"
_HOUR, _LONG = 3600, 50 * 24 * 3600


class _Id(msgspec.Struct):
    id: str


def _dying(hour: int) -> list[int]:
    """TTLs that end within an hour: one after another, as on a real clock, or in odd hours all together."""
    return [_HOUR] * OPERATIONS if hour % 2 else list(range(1, OPERATIONS + 1))


class Population:
    """A gateway whose queue stays at one size."""

    def __init__(self, server: Server, size: int, per_mailbox: int) -> None:
        self._server, self._client = server, Client(server.url)
        self._size, self.subscribers = size, max(1, size // per_mailbox)
        self._chance, self._serials = random.Random(size), itertools.count()
        self.costs: dict[str, list[float]] = defaultdict(list)
        # In the large queue, those that will expire in each round lie scattered among the rest.
        self._planted = size > 10 * _EXPIRIES
        ttls = [ttl + hour * _HOUR for hour in range(2 * ROUNDS * self._planted) for ttl in _dying(hour)]
        ttls += [0] * (size - len(ttls))
        self._chance.shuffle(ttls)
        keys = [self._new_key(n % self.subscribers) for n in range(size)]
        self._chance.shuffle(keys)
        ids = self._load([self._body(key, ttl) for key, ttl in zip(keys, ttls, strict=True)])
        self._lasting = [(id, key) for id, key, ttl in zip(ids, keys, ttls, strict=True) if not ttl]

    def play_round(self) -> None:
        self._submit("replace", [key for _, key in self._take()])
        self._time("delete", [("DELETE", f"{_PATH}/{id}", b"") for id, _ in self._take()])
        self._submit("submit", self._new_keys())
        drawn = self._chance.sample(self._lasting, OPERATIONS)
        self._time("status", [("GET", f"{_PATH}/{id}", b"") for id, _ in drawn])
        self._time(
            "list by subscriber",
            [("GET", f"{_PATH}?limit=5&subscriber=s{key[0]}", b"") for _, key in drawn],
        )

        for hour, name in enumerate(["expiry", "expiry at one instant"]):
            ttls = [0] * OPERATIONS if self._planted else _dying(hour)
            self._load([self._body(key, ttl) for key, ttl in zip(self._new_keys(), ttls, strict=True)])
            started = time.perf_counter()
            self._client.advance(_HOUR)
            self.costs[name].append((time.perf_counter() - started) / OPERATIONS * 1e6)

    def check_size(self) -> None:
        metrics = urllib3.request("GET", f"{self._server.url}/metrics").data.decode()
        expired = f'wapgate_finished_total{{state="expired"}} {_EXPIRIES}.0'
        [waiting] = [line.split()[1] for line in metrics.splitlines() if line.startswith("wapgate_waiting ")]
        if float(waiting) != self._size or expired not in metrics:
            sys.exit(f"the queue did not behave as planned:\n{metrics}")

    def _new_key(self, subscriber: int) -> tuple[int, int]:
        return subscriber, next(self._serials)

    def _new_keys(self) -> list[tuple[int, int]]:
        return [self._new_key(self._chance.randrange(self.subscribers)) for _ in range(OPERATIONS)]

    def _body(self, key: tuple[int, int], ttl: int = 0) -> dict[str, object]:
        url = f"http://127.0.0.1:8000/quotes/{key[1]}.hdml"
        ttl = ttl or _LONG + self._chance.randrange(_HOUR)
        return {"subscriber": f"s{key[0]}", "url": url, "ttl": ttl, "alert": {"title": f"ACME {key[1]}"}}

    def _take(self) -> list[tuple[str, tuple[int, int]]]:
        lasting, taken = self._lasting, []
        for _ in range(OPERATIONS):
            index = self._chance.randrange(len(lasting))
            lasting[index], lasting[-1] = lasting[-1], lasting[index]
            taken.append(lasting.pop())
        return taken

    def _load(self, bodies: list[dict[str, object]]) -> list[str]:
        ids = []
        for first in range(0, len(bodies), MAX_BATCH):
            _, [answer] = send_all(
                self._server, [("POST", _PATH, msgspec.json.encode(bodies[first : first + MAX_BATCH]))]
            )
            ids += [record.id for record in msgspec.json.decode(answer, type=list[_Id])]
        return ids

    def _submit(self, name: str, keys: list[tuple[int, int]]) -> None:
        answers = self._time(name, [("POST", _PATH, msgspec.json.encode(self._body(key))) for key in keys])
        self._lasting += [
            (msgspec.json.decode(each, type=_Id).id, key) for each, key in zip(answers, keys, strict=True)
        ]

    def _time(self, name: str, requests: list[tuple[str, str, bytes]]) -> list[bytes]:
        seconds, answers = send_all(self._server, requests)
        self.costs[name].append(seconds / len(requests) * 1e6)
        return answers


def main(per_mailbox: int = 10) -> None:
    with scratch() as one, scratch() as other:
        with gateway(one, "--clock=manual") as first, gateway(other, "--clock=manual") as second:
            empty = second.resident_bytes()
            small, large = Population(first, SMALL, per_mailbox), Population(second, LARGE, per_mailbox)
            for _ in range(ROUNDS):
                small.play_round()
                large.play_round()
            small.check_size()
            large.check_size()
            used = second.resident_bytes() - empty
        for name in large.costs:
            # Means of five rounds, so that the occasional checkpoint is paid for.
            means = (
                [sum(each.costs[name][n : n + 5]) / 5 for n in range(0, ROUNDS, 5)] for each in (large, small)
            )
            compare(f"{name}, 1,000,000 pending", *means, "µs", "with 1,000")
        budget = 1024 * (LARGE + large.subscribers)
        compare(
            f"memory, {large.subscribers:,} subscribers",
            [used / 2**20],
            [budget / 2**20],
            "MiB",
            "1 KiB each",
        )
        _compare_starts(other)


def _start(folder: Path) -> tuple[float, float]:
    """The seconds until a submission has been accepted, and until a list of everyone's has been given."""
    started = time.perf_counter()
    with gateway(folder, "--clock=manual") as server, Client(server.url, timeout=120) as client:
        client.send("s1", alert="hi", ttl=1)
        serving = time.perf_counter() - started
        next(client.notifications(page=1))
        return serving, time.perf_counter() - started


def _compare_starts(full: Path) -> None:
    def beside_empty(measure: str) -> list[float]:
        with scratch() as empty:
            ours, theirs = zip(*((_start(full), _start(empty)) for _ in range(3)), strict=True)
        compare(measure, *([serving * 1000 for serving, _ in each] for each in (ours, theirs)), "ms", "empty")
        return [loaded for _, loaded in ours]

    loaded = beside_empty("start, until it serves, 1,000,000 pending")
    print(f"  until all of them are in memory: {statistics.median(loaded):.1f} s")
    with gateway(full, "--clock=manual") as server, Client(server.url, timeout=120) as client:
        client.advance(_LONG + _HOUR)
        if any(client.notifications(state="pending")):
            sys.exit("some are still pending")
    beside_empty("start, until it serves, 1,000,000 finished")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
