"""When things happen to a population: Poisson arrivals, a schedule, and the sessions that its users open.

Many independent Poisson processes of one rate are one process of their summed rate, each of whose arrivals
falls to a member chosen evenly. So a population costs one timer and one generator, whatever its size.
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from random import Random
from typing import Generic, TypeVar

from gateway.common.clock import Clock
from gateway.common.times import END_OF_TIME, HOUR
from phone_sim.errors import PhoneError
from phone_sim.handset import Handset

T = TypeVar("T")


class Schedule(Generic[T]):
    """Calls `happen` with each item at its time. `items` are in order of time, and need not end."""

    def __init__(self, clock: Clock, items: Iterable[tuple[int, T]], happen: Callable[[T], object]) -> None:
        self._clock, self._items, self._happen = clock, iter(items), happen
        self._due: int | None = None
        self._next: T
        self._resolution = 1
        self._alarm = clock.alarm(self._ring)

    def start(self, resolution: int = 1) -> None:
        """Times are rounded down to a multiple of `resolution`."""
        self._resolution = resolution
        self._advance()
        self._alarm.set(self._due)

    def stop(self) -> None:
        self._alarm.set(None)

    def _advance(self) -> None:
        if item := next(self._items, None):
            self._due, self._next = item[0] - item[0] % self._resolution, item[1]
        else:
            self._due = None

    def _ring(self) -> None:
        now = self._clock.now()
        while self._due is not None and self._due <= now:
            item = self._next
            self._advance()
            self._happen(item)
        self._alarm.set(self._due)


class Arrivals(Schedule[int]):
    """Calls `arrive` with a member's index in `own`. The draws depend on neither of those."""

    def __init__(
        self,
        clock: Clock,
        random: Random,
        members: int,
        own: range,
        per_hour: float,
        arrive: Callable[[int], object],
    ) -> None:
        super().__init__(clock, (), arrive)
        self._random, self._members, self._own, self._rate = random, members, own, members * per_hour / HOUR

    def start(self, resolution: int = 1) -> None:
        if self._rate and self._own:
            self._items = self._draw(self._clock.now())
        super().start(resolution)

    def restart(self, random: Random) -> None:
        """Go on with other draws. The process has no memory, so that changes nothing about it."""
        self._random = random
        self.start(self._resolution)

    def _draw(self, since: int) -> Iterator[tuple[int, int]]:
        # Most draws may be for others' members, and `expovariate` and `randrange` take three times as long.
        uniform, bits, log, rate = self._random.random, self._random.getrandbits, math.log, self._rate
        members, width, first, end = (
            self._members,
            self._members.bit_length(),
            self._own.start,
            self._own.stop,
        )
        following = since - log(1.0 - uniform()) / rate
        while following < END_OF_TIME:
            at = following
            following -= log(1.0 - uniform()) / rate
            while (member := bits(width)) >= members:
                pass
            if first <= member < end:
                yield int(at), member - first


def periodic(phases: Sequence[int], period: int, since: int) -> Iterator[tuple[int, int]]:
    """From `since` on, each member's index at its phase and at every whole period before and after that."""
    order = sorted(range(len(phases)), key=lambda member: (phases[member] - since) % period)
    for cycle in itertools.count(since, period) if phases else ():
        for member in order:
            yield cycle + (phases[member] - since) % period, member


class RandomSessions:
    """Users who open sessions at random. A packet phone is always in one, so this changes nothing for it."""

    def __init__(
        self,
        clock: Clock,
        phones: Sequence[Handset],
        random: Random,
        sessions_per_hour: float,
        session_length: int | None,
        *,
        first: int = 0,
        among: int | None = None,
    ) -> None:
        """A user hangs up `session_length` after the session opens. With None, it is left to the gateway.

        `phones` may be a slice, from the index `first`, of a population of `among`.
        """
        self._clock, self._phones, self._length = clock, phones, session_length
        own = range(first, first + len(phones))
        self._arrivals = Arrivals(clock, random, among or len(phones), own, sessions_per_hour, self._open)
        self._leaving: OrderedDict[Handset, int] = OrderedDict()  # Soonest first, as all stay equally long.
        self._alarm = clock.alarm(self._hang_up)
        self.opened = 0
        self.only: Container[str] | None = None  # The subscribers who still dial, if not all do.

    def start(self, resolution: int = 1) -> None:
        self._arrivals.start(resolution)

    def restart(self, random: Random) -> None:
        self._arrivals.restart(random)

    def stop(self) -> None:
        """Open no more. Those that are open run their course."""
        self._arrivals.stop()

    def _open(self, index: int) -> None:
        phone = self._phones[index]
        if self.only is not None and phone.subscriber not in self.only:
            return
        self.opened += 1
        self._leaving.pop(phone, None)
        phone.modem.open_session().addCallbacks(
            lambda _: self._stay(phone), lambda failure: failure.trap(PhoneError)
        )

    def _stay(self, phone: Handset) -> None:
        if self._length is not None:
            self._leaving[phone] = self._clock.now() + self._length
            self._leaving.move_to_end(phone)
            self._alarm.set(next(iter(self._leaving.values())))

    def _hang_up(self) -> None:
        while self._leaving:
            phone, at = next(iter(self._leaving.items()))
            if at > self._clock.now():
                self._alarm.set(at)
                return
            del self._leaving[phone]
            phone.modem.hang_up()
