"""Reports of final states, posted to the services that asked for them.

A report is stored by the commit that stores its state, and removed once its receiver answers 2xx,
so it is posted at least once, across restarts. Each receiver has its own lane and its own back-off:
a dead one costs one request now and then, however many reports wait for it.
"""

from collections import deque
from collections.abc import Callable

import attrs
from twisted.internet import defer, interfaces
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.core import urls
from gateway.core.changes import Changes
from gateway.core.delivery import back_off
from gateway.core.notification import Notification
from gateway.core.times import DAY, SECOND
from gateway.dispatcher.parts import Parts
from gateway.origin.fetcher import Fetch, FetchError, Request, Response
from gateway.store.outbox import Report

GIVE_UP_AFTER = 7 * DAY
WINDOW = 16

_log = Logger()


@attrs.define
class _Lane:
    receiver: str
    waiting: deque[int] = attrs.Factory(deque)
    under_way: int = 0
    failures: int = 0
    rest: interfaces.IDelayedCall | None = None


class Outbox:
    def __init__(
        self,
        parts: Parts,
        reactor: interfaces.IReactorTime,
        fetch: Fetch,
        render: Callable[[Notification], tuple[str, bytes]],
    ) -> None:
        self._parts, self._reactor, self._fetch, self._render = parts, reactor, fetch, render
        self._lanes: dict[str, _Lane] = {}
        self._added: list[Report] = []
        self._stopped = False
        parts.turns.before_commit.append(self._store)
        parts.turns.after_commit.append(
            lambda _: self._enqueue([(each.number, each.url) for each in self._added])
        )

    @property
    def size(self) -> int:
        return sum(len(lane.waiting) + lane.under_way for lane in self._lanes.values())

    def start(self) -> None:
        self._enqueue(list(self._parts.store.outbox.waiting()))

    def stop(self) -> None:
        self._stopped = True
        for lane in self._lanes.values():
            if lane.rest:
                lane.rest.cancel()

    def _store(self, changes: Changes) -> None:
        self._added = [
            Report(n.number, urls.normalise(url), *self._render(n), self._real_time() + GIVE_UP_AFTER)
            for step, _, n in changes.log
            if step == "finished" and (url := n.content.callback_url)
        ]
        self._parts.store.outbox.add(self._added)

    def _enqueue(self, reports: list[tuple[int, str]]) -> None:
        for number, url in reports:
            receiver = urls.without_query(url)
            lane = self._lanes.get(receiver) or self._lanes.setdefault(receiver, _Lane(receiver))
            lane.waiting.append(number)
            self._run(lane)

    def _run(self, lane: _Lane) -> None:
        while lane.waiting and not lane.rest and lane.under_way < (1 if lane.failures else WINDOW):
            lane.under_way += 1
            number = lane.waiting.popleft()
            defer.ensureDeferred(self._post(number)).addBoth(self._posted, lane, number)
        if not lane.waiting and not lane.under_way and not lane.rest:
            self._lanes.pop(lane.receiver, None)

    async def _post(self, number: int) -> None:
        table = self._parts.store.outbox
        report = await self._parts.turns.read(lambda: table.get(number))
        if report and self._real_time() >= report.give_up_at:
            _log.warn("gave up the callback for {id}", id=self._parts.ids.of(number))
        elif report:
            request = Request(report.url, "POST", (), report.content_type, report.body, follow_as_get=False)
            response: Response = await self._fetch(request)
            if not 200 <= response.status < 300:
                raise FetchError(f"it answered {response.status}")
        self._parts.turns.tell(lambda *_: table.remove(number))

    def _posted(self, result: Failure | None, lane: _Lane, number: int) -> None:
        lane.under_way -= 1
        if self._stopped:
            return
        if result is None:
            lane.failures = 0
        else:
            lane.waiting.append(number)  # At the back, so one that is always refused blocks no other.
            if not lane.rest:
                delay = back_off(SECOND, lane.failures) / SECOND
                _log.warn(
                    "a callback to {to} failed: {why}; trying again in {delay:g}s",
                    to=urls.origin(lane.receiver),
                    why=result.value,
                    delay=delay,
                )
                lane.failures += 1
                lane.rest = self._reactor.callLater(delay, self._rested, lane)
        self._run(lane)

    def _rested(self, lane: _Lane) -> None:
        lane.rest = None
        self._run(lane)

    def _real_time(self) -> int:
        return round(self._reactor.seconds() * SECOND)
