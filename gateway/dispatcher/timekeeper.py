"""Advancing the manual clock: settle, step to the next timer, and repeat."""

from collections.abc import Callable, Collection
from typing import Protocol

import attrs
from twisted.internet import defer

from gateway.core.errors import Conflict, Invalid
from gateway.core.times import END_OF_TIME
from gateway.dispatcher.parts import Parts
from gateway.dispatcher.turns import SLICE
from gateway.dispatcher.visits import Visits


class Follower(Protocol):
    """Phones that keep their own timers by the gateway's clock."""

    is_stirred: bool
    deadline: int | None

    def sync(self) -> defer.Deferred[None]: ...


@attrs.frozen
class Timekeeper:
    _parts: Parts
    _visits: Visits
    _followers: Callable[[], Collection[Follower]]
    _lock: defer.DeferredLock = attrs.field(init=False, factory=defer.DeferredLock)

    async def advance(self, length: int) -> int:
        """Gives the new time, once all that fell due on the way has been handled."""
        clock, turns = self._parts.clock, self._parts.turns
        if not clock.is_manual:
            raise Conflict("advance: this gateway follows the real clock; start it with --clock manual")
        async with self._lock:
            target, steps = clock.now() + length, 0
            if target >= END_OF_TIME:
                raise Invalid("advance: reaches past the year 9999")
            while True:
                await self._settle()
                deadlines = [clock.deadline, *(follower.deadline for follower in self._followers())]
                due = [at for at in deadlines if at is not None and at <= target]
                if not due and clock.now() == target:
                    return await turns.read(clock.now)
                clock.hold(max(clock.now(), min(due, default=target)))
                for follower in self._followers():
                    if not due or (follower.deadline is not None and follower.deadline <= clock.now()):
                        follower.is_stirred = True
                steps += 1
                if steps % SLICE == 0:  # Steps that send nothing need no commit, but others need a turn.
                    await turns.read(lambda: None)

    async def _settle(self) -> None:
        while True:
            if not self._parts.turns.is_idle:
                await self._parts.turns.read(lambda: None)
            elif await self._visits.finish():
                pass
            elif stirred := [follower.sync() for follower in self._followers() if follower.is_stirred]:
                await defer.gatherResults(stirred)
            else:
                return
