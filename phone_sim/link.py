"""The phones' end of the air link. One link serves any number of phones, over successive connections."""

import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from twisted.internet import defer, protocol
from twisted.python.failure import Failure

from gateway.common.clock import Clock, TimeSource
from gateway.common.times import MINUTE, SECOND
from gateway.wire import air
from gateway.wire.errors import WireError
from phone_sim.errors import PhoneError

_GRACE = 1.0  # Real seconds to wait for a lull in new notifications, which may never come.
_TIMEOUT = MINUTE  # With an impaired network, by the gateway's clock.
_TIMEOUT_IN_A_CALL = 30 * MINUTE
_SYNC_FRAMES = air.Sync, air.Synced

T = TypeVar("T")


class LinkedPhone(Protocol):
    """A phone, as its link sees it."""

    @property
    def is_connecting(self) -> bool: ...

    @property
    def deadline(self) -> int | None:
        """When it will repeat what has gone unanswered."""

    def link_up(self, welcome: air.Welcome) -> None: ...

    def link_down(self) -> None: ...

    def receive(self, frame: air.PhoneFrame) -> None: ...

    def flush(self) -> None:
        """Store what has been received. No frame that was sent meanwhile leaves before this returns."""


class Link(protocol.Protocol):
    transport: Any

    def __init__(self, source: TimeSource, clock: Clock | None = None) -> None:
        self.clock = clock or Clock(source)
        self.welcome: air.Welcome | None = None  # While connected.
        self.lost: Callable[[PhoneError | None], None] = lambda _: None  # An error rules out reconnecting.
        self._source = source
        self._stations: dict[int, LinkedPhone] = {}
        self._numbers = itertools.count(1)
        self._greeted: defer.Deferred[None] | None = None
        self._syncs: deque[defer.Deferred[air.Synced]] = deque()
        self._held: list[bytes] | None = None
        self._frames_sent = 0
        self._fatal: PhoneError | None = None
        self._is_impaired = False  # As of the last sync.
        self._gave_up_at = 0

    def add(self, station: LinkedPhone) -> int:
        number = next(self._numbers)
        self._stations[number] = station
        return number

    def remove(self, number: int) -> None:
        del self._stations[number]

    def send(self, frame: air.Frame) -> None:
        if self.welcome is None:
            return
        self._frames_sent += not isinstance(frame, _SYNC_FRAMES)
        if self._held is None:
            self.transport.write(air.encode(frame))
        else:
            self._held.append(air.encode(frame))

    def greeting(self) -> defer.Deferred[None]:
        """Fires when the next connection has been welcomed."""
        self._greeted = defer.Deferred()
        return self._greeted

    async def settle(self, *, in_a_call: bool = False) -> air.Synced:
        """Take all that is on its way, waiting for an impaired network while the clock runs.

        `in_a_call` waits for a manual clock too, since hanging up would lose what is on its way.
        """
        synced, began = await self._sync(), self.clock.steady.now()
        # A command settles several times, and should not wait out a dead network in each.
        if not in_a_call and (self.clock.is_manual or began < self._gave_up_at + SECOND):
            return synced
        horizon = max(synced.horizon, 1)
        while (due := self._next_move(synced)) is not None and (
            synced.backlog or any(station.is_connecting for station in self._stations.values())
        ):
            due = self.clock.steady_at(due)
            if due > began + (_TIMEOUT_IN_A_CALL if in_a_call else _TIMEOUT):
                self._gave_up_at = self.clock.steady.now()
                break
            woken = defer.Deferred[None]()
            self.clock.steady.alarm(partial(woken.callback, None)).set(due)
            await woken
            synced = await self._sync(horizon)
        return synced

    async def see_through(self, action: Awaitable[T], pass_time: Callable[[int], Awaitable[object]]) -> T:
        """Do something on a settled link. `pass_time` is told each time that it waits for a manual clock."""
        if not (self._is_impaired and self.clock.is_manual):
            return await action

        async def act() -> T:
            return await action

        outcome: list[T | Failure] = []
        defer.ensureDeferred(act()).addBoth(outcome.append)
        while not outcome:
            due = self._next_move(await self._sync())
            if due is not None and not outcome and not self._syncs:  # Else it is still busy settling.
                await pass_time(max(0, due - self.clock.now()))
        if isinstance(outcome[0], Failure):
            outcome[0].raiseException()
        return outcome[0]

    def _next_move(self, synced: air.Synced) -> int | None:
        if not synced.impaired:
            return None
        own = [at for station in self._stations.values() if (at := station.deadline) is not None]
        moves = [synced.due, self.clock.date_of(min(own)) if own else None]
        return min((at for at in moves if at is not None), default=None)

    async def _sync(self, horizon: int = 0) -> air.Synced:
        """Exchange sync frames until a round passes in which no phone had anything to say."""
        began = self._source.seconds()
        while True:
            if self.welcome is None:
                raise self._fatal or PhoneError("the phone has lost the gateway")
            before, answer = self._frames_sent, defer.Deferred[air.Synced]()
            self._syncs.append(answer)
            self.send(air.Sync(horizon))
            limit = self._source.callLater(self.welcome.sync_timeout / SECOND, self.transport.abortConnection)
            try:
                synced = await answer
            finally:
                if limit.active():
                    limit.cancel()
            horizon, self._is_impaired = horizon or max(synced.horizon, 1), synced.impaired
            if self._frames_sent == before or (
                self._source.seconds() > began + _GRACE and not synced.backlog
            ):
                return synced

    def connectionMade(self) -> None:
        self._reader = air.FrameReader()

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        was_up, self.welcome = self.welcome, None
        waiting: list[defer.Deferred[Any]] = [*self._syncs, *filter(None, [self._greeted])]
        self._syncs, self._greeted = deque(), None
        if was_up:
            for station in list(self._stations.values()):
                station.link_down()
        for each in waiting:
            if not each.called:
                each.errback(self._fatal or PhoneError("the phone has lost the gateway"))
        if was_up:
            self.lost(self._fatal)

    def dataReceived(self, data: bytes) -> None:
        active: dict[LinkedPhone, None]
        self._held, active, answered = [], {}, []
        try:
            for frame in self._reader.feed(data):
                match frame:
                    case air.AboutPhone():
                        if station := self._stations.get(frame.phone):
                            active[station] = None
                            station.receive(frame)
                    case air.Welcome():
                        self._welcomed(frame)
                    case air.Time(now):
                        self.clock.hold(now)
                    case air.Sync():
                        self.send(air.Synced(self.clock.deadline))
                    case air.Synced() if self._syncs:
                        answered.append((self._syncs.popleft(), frame))
                    case air.Synced():
                        raise WireError("air link", "an answer to no sync frame")
            for station in active:
                station.flush()
        except (WireError, PhoneError) as error:
            self._fatal, self._held = PhoneError(str(error)), None
            self._syncs.extend(answer for answer, _ in answered)
            self.transport.abortConnection()
            return
        held, self._held = self._held, None
        if held:
            self.transport.write(b"".join(held))
        if self._greeted and self.welcome:
            greeted, self._greeted = self._greeted, None
            greeted.callback(None)
        for answer, synced in answered:
            answer.callback(synced)

    def _welcomed(self, welcome: air.Welcome) -> None:
        if welcome.version != air.VERSION:
            raise PhoneError(
                f"the gateway speaks air link version {welcome.version}, and this phone {air.VERSION}"
            )
        self.welcome = welcome
        (self.clock.hold if welcome.manual else self.clock.run_from)(welcome.now)
        for station in list(self._stations.values()):
            station.link_up(welcome)
