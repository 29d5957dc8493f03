"""Playing a seed, judging it, and counting what happened in it."""

import traceback
from collections import Counter
from contextlib import closing
from unittest import mock

import attrs
from twisted.logger import globalLogPublisher

from gateway.store.engine import StoreError
from tests.simulation.oracle import Oracle
from tests.simulation.peers import BY_SMS, BY_UDP
from tests.simulation.scenario import TOPICS, Scenario
from tests.simulation.storage import OnPostgres
from tests.simulation.system import NETWORKS

_DETAILS = ("point", "outage", "outcome", "bearer")


@attrs.frozen
class Run:
    seed: int
    history: list
    faults: list[tuple[str, str]]

    @property
    def report(self):
        lines = [f"  {guarantee}: {fault}" for guarantee, fault in self.faults]
        replay = f"python -m tests.simulation --replay {self.seed}"
        return "\n".join([f"seed {self.seed} fails; see its history with `{replay}`", *lines])

    @property
    def counts(self):
        counts, last_reply = Counter(), {}
        for _, _, kind, about in self.history:
            counts[": ".join([kind, *(str(about[name]) for name in _DETAILS if name in about)])] += 1
            if kind == "answered":
                counts[f"answered: {about['status'] or 'cut off by a crash'}"] += 1
                last_reply = about["reply"] or {}
            elif kind == "sent" and about["resent"]:
                counts["sent again"] += 1
        if not self.faults:
            counts.update(f"notifications: {each['state']}" for each in last_reply["notifications"])
        return counts


@mock.patch("gateway.services.fan_out.FAN_OUT", 1)  # So that other things happen during a fan-out.
@mock.patch("gateway.engine.backend.LOADED_AT_ONCE", 0)  # And during the loading after a restart.
@mock.patch("gateway.cluster.node.SWEEP", 10)  # Each costs real queries, and a run lasts up to hours.
def run(seed, postgres=None):
    """With a PostgreSQL server there are two nodes on it, and otherwise one on SQLite."""
    scenario = Scenario(seed, postgres and OnPostgres(postgres))
    system = scenario.system

    def watch(event):
        """Twisted logs what it catches, and goes on."""
        if (failure := event.get("log_failure")) and not (failure.check(StoreError) or system.just_killed):
            system.note("error", text=failure.getTraceback())

    globalLogPublisher.addObserver(watch)
    try:
        with closing(system):
            scenario.play()
    except Exception:
        return Run(seed, system.history, [("no errors", traceback.format_exc())])
    finally:
        globalLogPublisher.removeObserver(watch)
    return Run(
        seed,
        system.history,
        Oracle(system.history, NETWORKS, TOPICS, {BY_UDP: "udp", BY_SMS: "sms"}).faults(),
    )
