"""The clock that every queue, network and phone timer follows: running with real time, or held.

It keeps its own ordered alarms and asks its source, usually a reactor, for one timer at most.
"""

import itertools
from collections.abc import Callable
from typing import Any, Protocol

from sortedcontainers import SortedList

from gateway.core.times import MINUTE, SECOND


class TimeSource(Protocol):
    def seconds(self) -> float: ...

    def callLater(self, delay: float, callable: Callable[..., Any], /) -> Any: ...


class Alarm:
    """A timer that can be set again and again."""

    __slots__ = ("_clock", "_entry", "ring")

    def __init__(self, clock: "Clock", ring: Callable[[], object]) -> None:
        self._clock = clock
        self._entry: tuple[int, int, Alarm] | None = None
        self.ring = ring

    def set(self, at: int | None) -> None:
        """Ring at that time and at no other; None switches it off."""
        if at != (self._entry and self._entry[0]):
            self._entry = self._clock._replace(self._entry, at, self)


class Clock:
    def __init__(self, source: TimeSource) -> None:
        self._source = source
        self._held_at: int | None = None
        self._offset = 0
        self._alarms: SortedList[tuple[int, int, Alarm]] = SortedList()
        self._order = itertools.count()
        self._timer: Any = None
        self._timer_at = 0

    @property
    def is_manual(self) -> bool:
        return self._held_at is not None

    @property
    def deadline(self) -> int | None:
        return self._alarms[0][0] if self._alarms else None

    def now(self) -> int:
        if self._held_at is None:
            return round(self._source.seconds() * SECOND) + self._offset
        return self._held_at

    def alarm(self, ring: Callable[[], object]) -> Alarm:
        return Alarm(self, ring)

    def hold(self, at: int) -> None:
        """Make it that time until told otherwise, and ring what is due."""
        self._held_at = at
        self._ring_due()

    def run_from(self, at: int) -> None:
        """Make it that time now, and let it pass as the source's does."""
        self._held_at, self._offset = None, 0
        self._offset = at - self.now()
        self._ring_due()

    def stop(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        self._timer = None

    def _replace(
        self, old: tuple[int, int, Alarm] | None, at: int | None, alarm: Alarm
    ) -> tuple[int, int, Alarm] | None:
        if old:
            self._alarms.remove(old)
        if at is None:
            return None
        entry = (at, next(self._order), alarm)
        self._alarms.add(entry)
        if self._timer is None or at < self._timer_at:
            self._wake_at(at)
        return entry

    def _ring_due(self) -> None:
        self.stop()
        now, newest = self.now(), next(self._order)
        try:
            # An alarm set while ringing waits for the next round, so others get a turn.
            while self._alarms and self._alarms[0][0] <= now and self._alarms[0][1] < newest:
                alarm = self._alarms[0][2]
                alarm.set(None)
                alarm.ring()
        finally:
            if self.deadline is not None:
                self._wake_at(self.deadline)

    def _wake_at(self, at: int) -> None:
        now = self.now()
        if self.is_manual and at > now:
            return
        self.stop()
        # Looking once a minute keeps far deadlines within what the system's poll call accepts.
        self._timer_at = min(at, now + MINUTE)
        self._timer = self._source.callLater(max(0, self._timer_at - now) / SECOND, self._ring_due)
