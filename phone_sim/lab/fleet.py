"""Many phones on one air link to a live gateway, with users who dial at random."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import attrs
from msgspec import Struct
from twisted.internet import defer, task
from twisted.python.failure import Failure

from gateway.common.clock import use_monotonic_time
from gateway.common.times import SECOND
from gateway.wire.air import Label
from phone_sim.connection import Connection
from phone_sim.errors import PhoneError
from phone_sim.handset import Handset
from phone_sim.lab.arrivals import RandomSessions
from phone_sim.link import Link
from phone_sim.state_folder import Options

_WAVE = 1000  # Phones that attach together. More would keep the gateway from its other work.
_GLANCE = 0.01


@attrs.frozen(kw_only=True)
class Plan:
    """Lengths of time are milliseconds."""

    subscribers: Sequence[str]
    sessions_per_hour: float
    session_length: int | None
    duration: int | None  # Of real time, once the phones are on.
    seed: int
    every: int  # Between reports.


class Counts(Struct):
    seconds: float  # Since all the phones were on.
    phones: int
    attached: int
    in_session: int
    displaced: int  # Switched off by the gateway since.
    sessions: int  # Opened so far. The rest are totals too.
    received: int  # Notifications applied, each once.
    pulls: int  # Among those.
    alerts: int
    messages: int  # On the air, both ways, as the phones saw them.
    bytes: int
    links_lost: int


class _Tally:
    def __init__(self) -> None:
        self.states: Counter[object] = Counter()
        self.totals: Counter[str] = Counter()
        self.refusal: str | None = None


class _Member(Handset):
    """It counts its events as they are announced, since building them for a listener costs far more."""

    tally: _Tally
    follows_radio = True
    _counted_as: object = None

    def announce(self, event: str, **fields: Any) -> None:
        tally = self.tally
        tally.totals[event] += 1
        if event == "air":
            tally.totals["bytes"] += fields["size"]
        elif event == "radio":
            tally.states[self._counted_as] -= 1
            self._counted_as = state = fields["state"]
            tally.states[state] += 1
            tally.totals["sessions"] += state == "online"
            if self.modem.refusal:
                tally.refusal = f"{self.subscriber}: {self.modem.refusal}"


class Fleet:
    def __init__(self, reactor: Any, options: Options, plan: Plan, tokens: dict[str, str]) -> None:
        self._reactor, self._options, self._plan, self._tokens = reactor, options, plan, tokens
        self._link = Link(reactor)
        self._connection = Connection(reactor, options.gateway_url, self._link, options.ca_file)
        self._phones: list[Handset] = []
        self._tally = _Tally()
        self._began: float | None = None
        self._fatal: list[PhoneError] = []

    def counts(self) -> Counts:
        states, totals = self._tally.states, self._tally.totals
        return Counts(
            seconds=0 if self._began is None else round(self._reactor.seconds() - self._began, 3),
            phones=len(self._plan.subscribers),
            attached=sum(states[each] for each in ("idle", "dialling", "connecting", "online")),
            in_session=states["online"],
            displaced=states["off"],
            sessions=totals["sessions"],
            received=totals["received"],
            pulls=sum(phone.pulls_received for phone in self._phones),
            alerts=totals["alert"],
            messages=totals["air"],
            bytes=totals["bytes"],
            links_lost=totals["links_lost"],
        )

    async def run(self, ready: Callable[[], None], report: Callable[[Counts], None]) -> None:
        """Returns when the plan's duration is over."""
        plan, reactor = self._plan, self._reactor
        await self._connect()
        for first in range(0, len(plan.subscribers), _WAVE):
            await self._attach(plan.subscribers[first : first + _WAVE])
        RandomSessions(
            self._link.clock, self._phones, Random(plan.seed), plan.sessions_per_hour, plan.session_length
        ).start()
        self._began = began = reactor.seconds()
        ready()
        end = float("inf") if plan.duration is None else began + plan.duration / SECOND
        while (left := end - reactor.seconds()) > 0:
            await self._pause(min(plan.every / SECOND, left))
            if self._tally.states["off"] == len(self._phones):
                raise PhoneError(f"the gateway has switched off every phone, lastly {self._tally.refusal}")
            if reactor.seconds() < end:
                report(self.counts())

    def close(self) -> None:
        self._connection.close()

    async def _connect(self) -> None:
        await self._connection.open()
        self._connection.keep_open(self._fatal.append)
        reconnect = self._link.lost

        def lost(fatal: PhoneError | None) -> None:
            self._tally.totals["links_lost"] += 1
            reconnect(fatal)

        self._link.lost = lost

    async def _attach(self, subscribers: Sequence[str]) -> None:
        options, applied = self._options, self._applied
        for subscriber in subscribers:
            token = self._tokens.get(subscriber)
            phone = _Member(self._link, subscriber, network=options.network, model=options.model, token=token)
            phone.tally, phone.on_applied = self._tally, applied
            phone.modem.switch_on()
            self._phones.append(phone)
        last = self._phones[-1].modem  # The gateway answers in order.
        while last.state == "searching" and not last.in_gap:
            if self._link.welcome is None:
                raise PhoneError("the gateway went away while the phones were attaching")
            await self._pause(_GLANCE)
        if self._tally.refusal:
            advice = (
                "; give --operator-token" if "needs its subscriber's token" in self._tally.refusal else ""
            )
            raise PhoneError(self._tally.refusal + advice)

    def _applied(self, label: Label) -> None:
        self._tally.totals["received"] += 1

    async def _pause(self, seconds: float) -> None:
        await task.deferLater(self._reactor, seconds)
        if self._fatal:
            raise self._fatal[0]


def run(
    options: Options,
    plan: Plan,
    tokens: dict[str, str],
    ready: Callable[[], None],
    report: Callable[[Counts], None],
) -> Counts:
    """Run the reactor until the duration is over or the user interrupts, and give the counts then."""
    from twisted.internet import reactor

    running = use_monotonic_time(reactor)
    fleet = Fleet(running, options, plan, tokens)
    failures: list[Failure] = []
    final: list[Counts] = []

    def finish(result: Failure | None) -> None:
        if not final:
            failures.extend(filter(None, [result]))
            running.stop()

    def close() -> defer.Deferred[None]:
        final.append(fleet.counts())
        fleet.close()
        return task.deferLater(running, _GLANCE)  # For the last acknowledgements to leave.

    running.addSystemEventTrigger("before", "shutdown", close)
    running.callWhenRunning(lambda: defer.ensureDeferred(fleet.run(ready, report)).addBoth(finish))
    running.run()
    if failures:
        failures[0].raiseException()
    return final[0]
