"""Phones that poll: each asks for all its URLs through the gateway, at a fixed period."""

from collections import Counter
from collections.abc import Callable, Container
from email.utils import format_datetime
from functools import partial
from random import Random

from twisted.internet import defer
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.bearers.simulated.impairment import draws
from gateway.common import urls
from gateway.common.clock import Alarm
from gateway.common.times import to_datetime
from gateway.origin.fetcher import Request, Response
from gateway.wire.wap import wsp
from phone_sim.errors import PhoneError
from phone_sim.handset import Handset
from phone_sim.lab.scenarios.costs import Spent
from phone_sim.lab.scenarios.measurements import Measurements
from phone_sim.lab.scenarios.origin import OriginServer, page_of
from phone_sim.lab.scenarios.records import Flow
from phone_sim.lab.scenarios.scenario import Traffic

_SINCE = "If-Modified-Since"


class PollCalls:
    """The calls that polls have dialled. Each is hung up once no poll needs it."""

    def __init__(self) -> None:
        self._polls: Counter[Handset] = Counter()
        self._dialled: set[Handset] = set()

    def enter(self, phone: Handset) -> None:
        self._polls[phone] += 1
        if phone.modem.state == "idle":
            self._dialled.add(phone)

    def leave(self, phone: Handset) -> None:
        self._polls[phone] -= 1
        if not self._polls[phone] and phone in self._dialled:
            self._dialled.remove(phone)
            phone.modem.hang_up()


class Poller:
    """The updates and the polls of one flow. Each phone has its own phase.

    One whose poll fails tries again in a period on average, but at a new phase. Otherwise the same phones
    would find a cell's channels taken every time, by the same others.
    """

    def __init__(
        self,
        flow: Flow,
        traffic: Traffic,
        phases: Random,
        retries: str,
        measurements: Measurements,
        origin: OriginServer,
        calls: PollCalls,
        spent: Spent,
    ) -> None:
        """`retries` names the streams, one for each phone, that give the phases after failures."""
        assert flow.freshness
        self._flow, self._measurements, self._origin = flow, measurements, origin
        self._freshness, self._calls, self._spent = flow.freshness, calls, spent
        self._is_conditional, self._period = traffic.poll_conditional, traffic.poll_period
        self._clock, self._phases, self._retries = flow.phones[0].link.clock, phases, retries
        self._alarms: dict[int, Alarm] = {}  # By the index of their phone.
        self._resolution: int | None = None  # None unless it is running.
        self.turns = 0
        self.only: Container[str] | None = None  # The subscribers who still poll, if not all do.
        members = len(flow.freshness.held)
        self._newest, self._sizes = [0] * members, [traffic.content_bytes] * members
        self._urls = [urls.without_fragment(urls.normalise(url or "")) for url in flow.urls]
        self._members: list[list[int]] = [[] for _ in flow.phones]
        for member in range(members):
            self._members[flow.place(member)[0]].append(member)

    def update(self, member: int, size: int | None = None) -> None:
        self._newest[member] = self._measurements.publish(self._flow, member, self._newest[member])
        self._sizes[member] = size or self._sizes[member]

    def start(self, resolution: int) -> None:
        self._resolution, now = resolution, self._clock.now()
        for index in range(len(self._members)):
            phase = self._measurements.start + int(self._phases.random() * self._period)
            if self._members[index]:
                self._plan(index, now + (phase - now) % self._period)

    def stop(self) -> None:
        self._resolution = None
        for alarm in self._alarms.values():
            alarm.set(None)

    def _plan(self, index: int, due: int) -> None:
        if self._resolution:
            self._alarms[index] = self._clock.alarm(partial(self._ring, index, due))
            self._alarms[index].set(due // self._resolution * self._resolution)

    def _ring(self, index: int, due: int) -> None:
        if self.only is None or self._flow.phones[index].subscriber in self.only:
            defer.ensureDeferred(self._poll(index, due)).addErrback(_log_failure)

    async def _poll(self, index: int, due: int) -> None:
        phone, period = self._flow.phones[index], self._period
        self.turns += 1
        self._calls.enter(phone)
        try:
            await phone.modem.open_session()
            for member in self._members[index]:
                await self._get(phone, member)
        except PhoneError:
            due += int((draws(f"{self._retries} {phone.subscriber}", due)[0] - 0.5) * period)
        self._calls.leave(phone)
        missed = max(0, (self._clock.now() - due) // period)  # A turn that comes during a poll is skipped.
        self._plan(index, due + (missed + 1) * period)

    async def _get(self, phone: Handset, member: int) -> None:
        url, served, status = self._urls[self._flow.place(member)[1]], list[int](), 0
        held = to_datetime(self._measurements.start + self._freshness.held[member])
        headers = ((_SINCE, format_datetime(held, usegmt=True)),) if self._is_conditional else ()
        self._origin.personal[phone.subscriber, url] = partial(self._answer, member, served.append)
        self._spent.polls += 1
        try:
            status = (await phone.modem.request(wsp.Get(url, headers)))[0].status
        finally:
            self._origin.personal.pop((phone.subscriber, url), None)
            for number in served:
                self._measurements.poll_ended(number, self._newest[member], has_arrived=status in (200, 304))

    def _answer(self, member: int, note: Callable[[int], None], request: Request) -> Response:
        if number := self._newest[member]:
            self._measurements.poll_served(number)
            note(number)
        page = page_of(request.url, self._sizes[member])
        # HTTP's dates are whole seconds, so the versions themselves are compared.
        is_held = self._freshness.held[member] == self._freshness.latest[member]
        if is_held and wsp.header(request.headers, _SINCE):
            return Response(request.url, 304, page.headers, b"")
        return page


def _log_failure(failure: Failure) -> None:
    Logger().failure("a poll failed", failure)
