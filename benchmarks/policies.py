"""What each policy costs beside none, and in a long mailbox beside a short one.

python -m benchmarks.policies [FEW MANY]

A phone has so many waiting behind an SMS centre that takes one a second. In each virtual second, two come
for a new URL, so that one is replaced or dropped, and one is delivered. The figure is the CPU time of that
second, the phone's share included. At night `quiet-hours` delivers nothing, and holds them all.
"""

import sys
import time
from pathlib import Path

from benchmarks.harness import compare, scratch
from gateway import policy_config
from gateway.common.conditions import NetworkConditions
from gateway.common.times import HOUR, SECOND
from gateway.config import Settings
from gateway.core.notification import Alert, Content, Urgency
from gateway.policies import BUILT_IN
from phone_sim.lab.testbed import START, VirtualTestbed

ROUNDS, STEPS = 5, 200

_URGENCIES: tuple[Urgency, ...] = ("low", "medium", "medium", "high")
_MINE = """
from gateway.policies import Policy


class Freshest(Policy):
    def __init__(self):
        self.shown = {}

    def priority(self, notification):
        return notification.queued_at - self.shown.get(notification.subscriber, 0)

    def observe(self, event, notification, now):
        if event == "delivered":
            self.shown[notification.subscriber] = notification.queued_at
"""


class _Backlog:
    def __init__(self, policy: str | None, folder: Path, size: int, *, is_night: bool = False) -> None:
        settings = Settings(policy=policy_config.read(policy, {}, folder))
        self._testbed = testbed = VirtualTestbed(settings, start=START if is_night else START + 12 * HOUR)
        self._is_night, self._urls, self._delivered = is_night, 0, 0
        testbed.gateway.air.network.configure(NetworkConditions(sms_per_second=1))
        testbed.phone("alice").on_applied = self._count
        for _ in range(size):
            self._submit(versions=1)
        testbed.timeline.run_for(SECOND)

    def step_cost(self) -> float:
        """In microseconds."""
        self._delivered, started = 0, time.process_time()
        for _ in range(STEPS):
            self._submit(versions=2)
            self._testbed.timeline.run_for(SECOND)
        seconds = time.process_time() - started
        if self._delivered != (0 if self._is_night else STEPS):
            sys.exit(f"{self._delivered} were delivered in {STEPS} seconds")
        return seconds / STEPS * 1e6

    def _submit(self, versions: int) -> None:
        self._urls += 1
        urgency = "medium" if self._is_night else _URGENCIES[self._urls % len(_URGENCIES)]
        content = Content(f"http://127.0.0.1/{self._urls}", alert=Alert("News", urgency))
        for _ in range(versions):
            self._testbed.submit("alice", content)

    def _count(self, _: object) -> None:
        self._delivered += 1


def main(few: int = 100, many: int = 20_000) -> None:
    cases = [(name, name, False) for name in BUILT_IN]
    cases += [("a user's file", "mine.py", False), ("quiet-hours at night", "quiet-hours", True)]
    with scratch() as folder:
        (folder / "mine.py").write_text(_MINE)
        plain = [_Backlog(None, folder, size) for size in (few, many)]
        for name, policy, is_night in cases:
            sides = [*plain, *(_Backlog(policy, folder, size, is_night=is_night) for size in (few, many))]
            rounds = [[side.step_cost() for side in sides] for _ in range(ROUNDS)]
            plain_few, plain_many, with_few, with_many = zip(*rounds, strict=True)
            compare(f"policy {name}, {few:,} waiting", with_few, plain_few, "µs", "no policy")
            compare(f"  with {many:,}", with_many, with_few, "µs", f"with {few:,}")
        compare(f"no policy, {many:,} waiting", plain_many, plain_few, "µs", f"with {few:,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
