"""What waits for its turn, and what is under way, to one reachable device.

Each pending notification that could go to it has an attempt:

    push:  ready --> sent --(no acknowledgement)--> ready
    pull:  ready --> fetching --> transferring
    any:   ready --> held (by the policy) --> ready
           under way --(failure)--> backing off --> ready
    a pull outside a session, if the policy wakes phones:  ready --> waking --(no session)--> ready

An attempt leaves `ready` only when its window and its bearer have room. Until then nothing of it has been
sent, so it can be replaced at no cost. Pushes share one window and pulls have one for each origin, so a slow
origin holds up nothing else. None of this is stored: when the device goes away, its notifications are simply
pending again.

A replacement cancels the fetch of the pull that it replaces, but not twice running, or a URL that changes
faster than its origin answers would never arrive. The second is spared: it stays pending beside the newest,
for one try. Which are spared is the mailbox's to know, since other nodes must know it too.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Literal

import attrs
from msgspec import Struct

from gateway.common import urls
from gateway.common.times import to_text
from gateway.core.decisions import Decisions
from gateway.core.notification import Notification
from gateway.core.policy import PULL_WINDOW, PUSH_WINDOW
from gateway.core.routes import Link, Route, SendWindow

Phase = Literal["ready", "held", "waking", "sent", "fetching", "transferring", "backing off"]

_UNDER_WAY = ("sent", "fetching", "transferring")

# Rank, place and number. One that no longer applies stays in its heap until it reaches the top.
_Entry = tuple[float, int, int]


class Attempt(Struct, eq=False, gc=False):
    """One notification's progress. A result that names an attempt no longer current is ignored."""

    notification: Notification
    route: Route | None = None
    origin: str | None = None  # Whose window it takes. None for what goes as a push.
    place: int = 0  # In the order of waiting.
    phase: Phase = "ready"
    failures: int = 0
    retry_at: int | None = None
    is_refetch: bool = False  # Whether it came while an earlier version was being fetched.

    @property
    def is_under_way(self) -> bool:
        return self.phase in _UNDER_WAY


def fetches_the_same(old: Notification, new: Notification) -> bool:
    """Whether both are one service's pulls of one URL, and nothing of `old` has been transmitted."""
    is_alike = (new.service, new.key, new.content.channel) == (old.service, old.key, old.content.channel)
    has_nothing_to_fetch = old.content.payload or new.content.payload or new.content.remove_alert
    return is_alike and old.content.channel == "pull" and not (old.stamp or has_nothing_to_fetch)


@attrs.define
class Delivery:
    push_bearer: str  # In words, for reasons.
    decisions: Decisions
    route: Route | None = None  # In place of an attached device.
    link: Link | None = None  # To a simulated phone.
    in_session: bool = False
    attempts: dict[int, Attempt] = attrs.Factory(dict)
    _pushes: list[_Entry] = attrs.Factory(list)  # A heap of those that are ready, as is `_pulls`.
    _pulls: list[_Entry] = attrs.Factory(list)
    _over_window: dict[str, list[_Entry]] = attrs.Factory(dict)  # Heaps of pulls, by origin.
    _under_way: dict[str | None, int] = attrs.Factory(dict)  # How many, by `Attempt.origin`.
    _last_place: int = 0
    _passed_over: int = 0  # Those ready up to this place have already had to wait.

    @property
    def send_window(self) -> SendWindow | None:
        return self.route.send_window if self.route else None

    def add(self, n: Notification, place: int = 0) -> None:
        """Take on a notification, at the back unless it has a `place`."""
        origin = None
        if n.handed_over:
            return
        if n.content.channel == "pull":
            if self.in_session:
                origin = "payloads" if n.content.payload else urls.origin(n.key or "")
            elif not (self.link and self.link.can_wake and self.decisions.wakes(n)):
                return
        self.attempts[n.number] = attempt = Attempt(n, self.route, origin)
        self.make_ready(attempt, place)

    def place_of(self, n: Notification) -> int:
        """The place that its replacement takes over. Else a URL that changes often would never be sent."""
        attempt = self.attempts.get(n.number)
        has_waited = attempt and attempt.phase in ("ready", "held") and attempt.place <= self._passed_over
        return attempt.place if attempt and has_waited else 0

    def is_refetch(self, old: Notification, new: Notification) -> bool:
        """Whether `new` would fetch again what `old` has yet to send, after a fetch that has begun."""
        attempt = self.attempts.get(old.number)
        if attempt is None or attempt.origin is None:
            return False
        return (attempt.is_under_way or attempt.is_refetch) and fetches_the_same(old, new)

    def is_under_way(self, n: Notification) -> bool:
        return n.number in self.attempts and self.attempts[n.number].is_under_way

    def make_ready(self, attempt: Attempt, place: int = 0) -> None:
        if not place:
            self._last_place = place = self._last_place + 1
        attempt.phase, attempt.retry_at, attempt.place = "ready", None, place
        rank = 0 if self.decisions.is_default else self.decisions.rank(attempt.notification)
        heap = self._pushes if attempt.origin is None else self._pulls
        self._push(heap, (rank, place, attempt.notification.number))

    def fail(self, attempt: Attempt, problem: str) -> None:
        """End a try that was under way."""
        self._release(attempt)
        attempt.phase, attempt.notification.problem = "backing off", problem
        attempt.failures += 1

    def remove(self, number: int) -> Attempt | None:
        attempt = self.attempts.pop(number, None)
        if attempt and attempt.phase in _UNDER_WAY:
            self._release(attempt)
        return attempt

    def start(self, subscriber: str, hold: Callable[[Attempt], bool] | None = None) -> Iterator[Attempt]:
        """Yield, in order, what the windows and the bearer have room for. The caller sets each one's phase.

        `hold` is offered each one whose turn has come, and says whether it has put that one aside.
        """
        pushes, pulls, under_way = self._pushes, self._pulls, self._under_way
        link = self.link if self.link and self.link.is_limited else None
        if self._over_window:
            self._readmit()
        may_push = may_pull = True
        while True:
            if may_push and pushes and not (may_pull and pulls and pulls[0] < pushes[0]):
                heap = pushes
            elif may_pull and pulls:
                heap = pulls
            else:
                break
            rank, place, number = heap[0]
            attempt = self.attempts.get(number)
            if attempt is None or attempt.place != place or attempt.phase != "ready":
                heapq.heappop(heap)
                continue
            origin = attempt.origin
            count = under_way.get(origin, 0)
            if origin is not None and count >= PULL_WINDOW:
                self._push(self._over_window.setdefault(origin, []), heapq.heappop(heap))
            elif hold and hold(attempt):
                heapq.heappop(heap)
            elif (
                count >= PUSH_WINDOW
                or (link and not link.reserve(number, "push" if origin is None else "pull", rank))
                or (self.route and self.route.send_window and not self.route.send_window.take(subscriber))
            ):
                may_push, may_pull = may_push and heap is pulls, may_pull and heap is pushes
            else:
                heapq.heappop(heap)
                if origin is not None or attempt.notification.content.channel == "push":  # Not a wake-up.
                    under_way[origin] = count + 1
                yield attempt
        self._passed_over = self._last_place
        if link:
            link.end_round()

    def explain(self, notification: Notification) -> str:
        attempt = self.attempts[notification.number]
        if attempt.phase == "held":
            return f"held by the gateway's policy until {to_text(attempt.retry_at or 0)}"
        if self.send_window and (attempt.phase == "ready" or self.send_window.closed):
            return f"waiting for the SMS centre: {self.send_window.closed or 'it has earlier pushes to take'}"
        if attempt.phase == "sent" and self.route:
            return f"being sent by {self.route.bearer} to {self.route.address}"
        if attempt.phase == "backing off":
            assert attempt.retry_at is not None
            return f"{notification.problem}; trying again at {to_text(attempt.retry_at)}"
        if attempt.phase == "ready" and self.link and (busy := self.link.waits_for):
            return f"waiting for {busy}, which is busy with earlier messages"
        return {
            "ready": "waiting behind earlier notifications for this phone",
            "waking": "the phone has been asked to dial; waiting for it to open a session",
            "sent": f"sent by {self.push_bearer}; waiting for the phone to acknowledge it",
            "fetching": "fetching the content from the origin",
            "transferring": "sending the content in the phone's session",
        }[attempt.phase]

    def _release(self, attempt: Attempt) -> None:
        under_way, origin = self._under_way, attempt.origin
        if (count := under_way.pop(origin)) > 1:
            under_way[origin] = count - 1
        if attempt.route and attempt.route.send_window:
            attempt.route.send_window.room += 1
        elif self.link and self.link.is_limited:
            self.link.release(attempt.notification.number)

    def _readmit(self) -> None:
        """Put back among the ready pulls as many as each origin's window now has room for."""
        for origin, heap in list(self._over_window.items()):
            room = PULL_WINDOW - self._under_way.get(origin, 0)
            while heap and room:
                if self._applies(entry := heapq.heappop(heap)):
                    heapq.heappush(self._pulls, entry)
                    room -= 1
            if not heap:
                del self._over_window[origin]

    def _push(self, heap: list[_Entry], entry: _Entry) -> None:
        if len(heap) > 2 * len(self.attempts) + 8:
            heap[:] = sorted(filter(self._applies, heap))
        heapq.heappush(heap, entry)

    def _applies(self, entry: _Entry) -> bool:
        attempt = self.attempts.get(entry[2])
        return attempt is not None and attempt.place == entry[1] and attempt.phase == "ready"
