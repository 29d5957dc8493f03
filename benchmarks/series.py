"""Recurring series, few and many, beside as many notifications that are scheduled once.

python -m benchmarks.series [FEW MANY]
"""

import json
import sys
import time

from benchmarks.harness import compare, gateway, scratch, send_all
from gateway.client import Client

ROUNDS = 3


def _costs(count: int, *, repeats: bool) -> tuple[float, float]:
    """Microseconds to submit one reminder, and for it to occur. Each is another subscriber's."""
    timing = {"repeat": "0 9 * * *", "zone": "Asia/Tokyo"} if repeats else {"delay": "12h"}
    bodies = (json.dumps({"subscriber": f"s{n}", "alert": "Stand-up", **timing}) for n in range(count))
    with scratch() as folder, gateway(folder, "--clock", "manual") as server, Client(server.url) as client:
        client.delete(client.send("first", alert="Loads the zones", repeat="@daily", zone="UTC").id)
        creating, _ = send_all(server, [("POST", "/v1/notifications", each.encode()) for each in bodies])
        started = time.perf_counter()
        client.advance("1d")
        occurring = time.perf_counter() - started
        if sum(1 for _ in client.notifications(state="pending")) != count:
            sys.exit("not every reminder came once")
    return creating / count * 1e6, occurring / count * 1e6


def main(few: int = 1000, many: int = 100_000) -> None:
    runs = [
        (_costs(few, repeats=True), _costs(many, repeats=True), _costs(many, repeats=False))
        for _ in range(ROUNDS)
    ]
    for field, name in enumerate(("making a series", "an occurrence")):
        small, large, once = ([run[side][field] for run in runs] for side in range(3))
        compare(f"{name}, among {many:,}", large, small, "µs", f"among {few:,}")
        compare("  the same, beside one that does not repeat", large, once, "µs", "scheduled once")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
