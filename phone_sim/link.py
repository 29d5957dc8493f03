"""The phones' end of the air link. One link serves any number of phones, over successive connections."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from twisted.internet import defer, protocol
from twisted.python.failure import Failure

from gateway.core.clock import Clock, TimeSource
from gateway.core.times import SECOND
from gateway.wire import air
from gateway.wire.errors import WireError
from phone_sim.errors import PhoneError

_GRACE = 1.0  # Real seconds to wait for a lull in new notifications, which may never come.


class Station(Protocol):
    """A phone, as its link sees it."""

    def link_up(self, welcome: air.Welcome) -> None: ...

    def link_down(self) -> None: ...

    def receive(self, frame: air.PhoneFrame) -> None: ...

    def flush(self) -> None:
        """Store what has been received. No frame that was sent meanwhile leaves before this returns."""


class Link(protocol.Protocol):
    transport: Any

    def __init__(self, source: TimeSource) -> None:
        self.clock = Clock(source)
        self.welcome: air.Welcome | None = None  # While connected.
        self.lost: Callable[[PhoneError | None], None] = lambda _: None  # An error rules out reconnecting.
        self._source = source
        self._stations: dict[int, Station] = {}
        self._numbers = itertools.count(1)
        self._greeted: defer.Deferred[None] | None = None
        self._syncs: deque[defer.Deferred[air.Synced]] = deque()
        self._held: list[bytes] | None = None
        self._frames_sent = 0
        self._fatal: PhoneError | None = None

    def add(self, station: Station) -> int:
        number = next(self._numbers)
        self._stations[number] = station
        return number

    def remove(self, number: int) -> None:
        del self._stations[number]

    def send(self, frame: air.Frame) -> None:
        if self.welcome is None:
            return
        self._frames_sent += not isinstance(frame, air.Sync | air.Synced)
        if self._held is None:
            self.transport.write(air.encode(frame))
        else:
            self._held.append(air.encode(frame))

    def greeting(self) -> defer.Deferred[None]:
        """Fires when the next connection has been welcomed."""
        self._greeted = defer.Deferred()
        return self._greeted

    async def settle(self) -> air.Synced:
        """Exchange sync frames until a round passes in which no phone had anything to say."""
        began, horizon = self._source.seconds(), 0
        while True:
            if self.welcome is None:
                raise self._fatal or PhoneError("the phone has lost the gateway")
            before, answer = self._frames_sent, defer.Deferred[air.Synced]()
            self._syncs.append(answer)
            self.send(air.Sync(horizon))
            limit = self._source.callLater(self.welcome.patience / SECOND, self.transport.abortConnection)
            try:
                synced = await answer
            finally:
                if limit.active():
                    limit.cancel()
            horizon = horizon or max(synced.horizon, 1)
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
        self._held, stirred, answered = [], dict[Station, None](), []
        try:
            for frame in self._reader.feed(data):
                match frame:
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
                    case _ if station := self._stations.get(frame.phone):
                        stirred[station] = None
                        station.receive(frame)
            for station in stirred:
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
