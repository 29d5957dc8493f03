"""Pushes and pulls all the way into `phone-sim`: what one costs in a large backlog against a small one."""

import subprocess
import sys
import time

from benchmarks.harness import SCRIPTS, compare, gateway, scratch
from gateway.client import Alert, Client, Submission
from gateway.schema import Channel
from hdml_samples.server import Origin
from hdml_samples.service import Samples

ROUNDS = 3
CASES: list[tuple[str, Channel, str, int]] = [
    ("push by SMS", "push", "circuit", 1000),
    ("push by datagram", "push", "packet", 1000),
    ("pull in a call", "pull", "circuit", 300),
]


def _microseconds_each(channel: Channel, network: str, count: int) -> float:
    with scratch() as folder, gateway(folder) as server, Client(server.url) as client:
        origin = Origin(Samples(client))

        def connect() -> float:
            options = ["--gateway", server.url, "--state", str(folder), "--network", network]
            started = time.perf_counter()
            subprocess.run([SCRIPTS / "phone-sim", *options, "connect"], check=True, capture_output=True)
            return time.perf_counter() - started

        idle = min(connect(), connect())
        client.send_all(
            Submission(
                subscriber="alice", url=f"{origin.url}/quote.hdml?{n}", channel=channel, alert=Alert("hi")
            )
            for n in range(count)
        )
        seconds = connect() - idle
        origin.close()
        if sum(1 for _ in client.notifications(state="delivered")) != count:
            sys.exit("not all were delivered")
    return seconds / count * 1e6


def main() -> None:
    for name, channel, network, count in CASES:
        rounds = [
            [_microseconds_each(channel, network, n) for n in (10 * count, count)] for _ in range(ROUNDS)
        ]
        compare(f"{name}, {10 * count:,} waiting", *zip(*rounds, strict=True), "µs", f"with {count:,}")


if __name__ == "__main__":
    main()
