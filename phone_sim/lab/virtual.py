"""Stand-ins for the reactor and for a TCP connection, in which time passes only when nothing is left to do.

Calls run in the order of their time and then of their making, so a run depends on nothing but its inputs.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from twisted.internet import protocol

from gateway.common.clock import Clock
from gateway.common.times import SECOND

_LEAST_TO_TIDY = 256


class Call(Struct, eq=False):
    when: int
    owner: object
    function: Callable[..., object] | None
    arguments: tuple[object, ...]

    def active(self) -> bool:
        return self.function is not None

    def getTime(self) -> float:
        return self.when / SECOND

    def cancel(self) -> None:
        self.function = None


class Timeline:
    """Times are in milliseconds since 1970."""

    def __init__(self, start: int) -> None:
        self.now = start
        self._due: deque[Call] = deque()
        self._ahead: list[tuple[int, int, Call]] = []
        self._order = itertools.count()
        self._tidy_from = _LEAST_TO_TIDY

    def at(self, when: int, function: Callable[..., object], *arguments: object) -> Call:
        return self.add(Call(when, None, function, arguments))

    def add(self, call: Call) -> Call:
        if call.when <= self.now:
            self._due.append(call)
        else:
            heapq.heappush(self._ahead, (call.when, next(self._order), call))
            if len(self._ahead) > self._tidy_from:  # Calls that were cancelled may lie weeks ahead.
                self._ahead[:] = sorted(entry for entry in self._ahead if entry[2].function)
                self._tidy_from = 2 * len(self._ahead) + _LEAST_TO_TIDY
        return call

    def settle(self) -> None:
        """Do all that takes no time."""
        self.run_until(self.now)

    def run_for(self, length: int) -> None:
        self.run_until(self.now + length)

    def run_until(self, end: int, is_done: Callable[[], object] | None = None) -> bool:
        """Stops early, and says so, at the close of the first instant at which `is_done`."""
        due, ahead = self._due, self._ahead
        while True:
            while due:
                call = due.popleft()
                if function := call.function:
                    call.function = None
                    function(*call.arguments)
            if is_done and is_done():
                return True
            if not ahead or ahead[0][0] > end:
                self.now = max(self.now, end)
                return False
            self.now = now = ahead[0][0]
            while ahead and ahead[0][0] == now:
                due.append(heapq.heappop(ahead)[2])

    def jump(self, by: int) -> None:
        """As when the system's clock is set, either way. Calls that it passes are overdue, and run next."""
        self.now += by
        while self._ahead and self._ahead[0][0] <= self.now:
            self._due.append(heapq.heappop(self._ahead)[2])

    def cancel_all(self, owner: object) -> None:
        for call in (*self._due, *(entry[2] for entry in self._ahead)):
            if call.owner is owner:
                call.cancel()


class VirtualReactor:
    """One process's timers: as much of `IReactorTime` as the gateway and the phones use."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    def seconds(self) -> float:
        return self.timeline.now / SECOND

    def callLater(self, delay: float, function: Callable[..., Any], /, *arguments: object) -> Call:
        timeline = self.timeline
        return timeline.add(Call(timeline.now + round(delay * SECOND), self, function, arguments))


class VirtualClock(Clock):
    """A clock that reads the timeline's own milliseconds, and sleeps right up to its next alarm.

    It cannot be held or set. A run asks the time some twenty times for each notification.
    """

    def __init__(self, reactor: VirtualReactor) -> None:
        super().__init__(reactor)
        self._timeline = reactor.timeline

    def now(self) -> int:
        return self._timeline.now

    def hold(self, at: int) -> None:
        raise TypeError("a virtual clock follows its timeline")

    def _wake_at(self, at: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at, self._timer = at, self._timeline.add(Call(at, self._source, self._ring_due, ()))


class VirtualConnection:
    """Joins two protocols. What one writes reaches the other within the same instant, but never at once."""

    def __init__(self, timeline: Timeline, server: protocol.Protocol, client: protocol.Protocol) -> None:
        self.is_connected = True
        self._ends = server, client
        transports: list[Any] = [_Transport(timeline, self, peer) for peer in (server, client)]
        client.makeConnection(transports[0])
        server.makeConnection(transports[1])

    def cut(self, dead: protocol.Protocol | None = None) -> None:
        """What is on its way is lost. A `dead` end is not told."""
        if self.is_connected:
            self.is_connected = False
            for end in self._ends:
                if end is not dead:
                    end.connectionLost(protocol.connectionDone)


class _Transport:
    def __init__(self, timeline: Timeline, connection: VirtualConnection, peer: protocol.Protocol) -> None:
        self._timeline, self._connection, self._peer = timeline, connection, peer
        self._written: list[bytes] = []

    def write(self, data: bytes) -> None:
        if not self._written:
            self._timeline.add(Call(0, None, self._deliver, ()))
        self._written.append(data)

    def abortConnection(self) -> None:
        self._timeline.at(0, self._connection.cut)

    def setTcpNoDelay(self, enabled: bool) -> None:
        pass

    setTcpKeepAlive = setTcpNoDelay

    def _deliver(self) -> None:
        written, self._written = self._written, []
        if self._connection.is_connected:
            self._peer.dataReceived(b"".join(written))
