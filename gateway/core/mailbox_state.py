"""What one mailbox holds, indexed by number, by key and by deadline. `Mailbox` adds the rules.

Deadlines sit in one heap of integers. An entry that no longer applies stays there until it reaches
the top or the heap is mostly such entries, which keeps each rule's amortised cost logarithmic.
"""

import heapq
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field

from gateway.common import urls
from gateway.core import reasons
from gateway.core.decisions import DEFAULT, Decisions
from gateway.core.delivery import Delivery
from gateway.core.notification import Notification

# A heap entry is (time, kind, number) packed into one integer. At one instant, expiry comes first.
EXPIRE, ENTER, RETRY, OUTDATED = range(4)
_NUMBER_BITS = 48
_TIME_SHIFT = _NUMBER_BITS + 2
_NUMBER_MASK = (1 << _NUMBER_BITS) - 1


def due_at(deadline: int) -> int:
    return deadline >> _TIME_SHIFT


def postponed(deadline: int, until: int) -> int:
    """The same deadline, due no earlier than that time."""
    return deadline + (max(0, until - due_at(deadline)) << _TIME_SHIFT)


class MailboxState(Struct, gc=False):
    subscriber: str
    decisions: Decisions = DEFAULT
    live: dict[int, Notification] = field(default_factory=dict)  # Scheduled and pending, by number.
    delivery: Delivery | None = None  # Present while a device is reachable.
    filed_under: int | None = None  # The queue's note of when it will next look here.
    is_in_session_elsewhere: bool = False  # With another node.
    spared: dict[str | None, Notification] = field(default_factory=dict)  # By key. See `delivery`.
    _pending: dict[str, Notification] = field(default_factory=dict)  # By key.
    _scheduled: dict[str | None, dict[int, Notification]] = field(default_factory=dict)  # By key.
    _deadlines: list[int] = field(default_factory=list)
    _scheduled_count: int = 0
    _own_count: int = 0  # Invalidations of no service, which are never scheduled.

    def count(self) -> Counter[str]:
        """How many of the services' notifications are in each live state."""
        scheduled = self._scheduled_count
        return Counter(scheduled=scheduled, pending=len(self.live) - scheduled - self._own_count)

    def with_key(self, key: str) -> list[Notification]:
        pending = [self._pending[key]] if key in self._pending else []
        if key in self.spared:
            pending.append(self.spared[key])
        return [*pending, *self._scheduled.get(key, {}).values()]

    def would_replace(self, key: str) -> bool:
        return key in self._pending

    def under(self, prefix: str) -> list[Notification]:
        return [each for each in self.live.values() if each.key and urls.is_under(each.key, prefix)]

    def explain(self, notification: Notification, *, known: bool) -> str:
        """Why a live notification waits. `known` says whether its subscriber has ever been heard of."""
        return reasons.why_waiting(notification, self.delivery, known=known)

    def waits_for_time(self) -> Iterator[tuple[int, str]]:
        """What would reach the device if only time passed, and when."""
        for scheduled in self._scheduled.values():
            yield from ((each.enters_at, "a scheduled notification") for each in scheduled.values())
        for attempt in self.delivery.attempts.values() if self.delivery else ():
            if attempt.retry_at:
                yield attempt.retry_at, reasons.what_is_awaited(attempt)

    def next_deadline(self) -> int | None:
        """Perhaps too early. It sorts by time, no other mailbox has the same, and `due_at` reads it."""
        return self._deadlines[0] if self.live else None

    def has_due(self, now: int) -> bool:
        """Perhaps wrongly, since a deadline that no longer applies counts too."""
        return self._deadlines[0] >> _TIME_SHIFT <= now if self._deadlines else False

    def _pop_due(self, now: int) -> tuple[int, int, Notification] | None:
        """Take the first deadline up to `now` that still applies: its time, its kind and whose it is."""
        deadlines = self._deadlines
        while deadlines and (at := deadlines[0] >> _TIME_SHIFT) <= now:
            if self._applies(entry := heapq.heappop(deadlines)):
                return at, entry >> _NUMBER_BITS & 3, self.live[entry & _NUMBER_MASK]
        return None

    def drop_stale_deadlines(self) -> None:
        while self._deadlines and not self._applies(self._deadlines[0]):
            heapq.heappop(self._deadlines)

    def restore(self, notification: Notification, place: int = 0) -> None:
        """Hold a live notification as it is. `place` is its place among those that wait to be sent."""
        key = notification.key
        self.live[notification.number] = notification
        if notification.state == "scheduled":
            self._scheduled.setdefault(key, {})[notification.number] = notification
            self._scheduled_count += 1
            self._remind(notification.enters_at, ENTER, notification)
            return
        if not notification.service:
            self._own_count += 1
        self._index(notification)
        self._remind(notification.expires_at, EXPIRE, notification)
        if self.delivery:
            self.delivery.add(notification, place)

    def forget(self, notification: Notification) -> None:
        key = notification.key
        del self.live[notification.number]
        if not notification.service:
            self._own_count -= 1
        if notification.state == "scheduled":
            self._scheduled_count -= 1
            del self._scheduled[key][notification.number]
            if not self._scheduled[key]:
                del self._scheduled[key]
        else:
            self._unindex(notification)
        if self.spared and self.spared.get(key) is notification:
            del self.spared[key]
        if self.delivery:
            self.delivery.remove(notification.number)

    def _index(self, notification: Notification) -> None:
        key = notification.key
        if key is not None and (other := self._pending.setdefault(key, notification)) is not notification:
            # Both were stored: a policy kept them, or the older was being fetched.
            older, self._pending[key] = sorted((other, notification), key=lambda each: each.sequence)
            self._remind(self._pending[key].enters_at, OUTDATED, older)

    def _unindex(self, notification: Notification) -> None:
        if notification.key is not None and self._pending.get(notification.key) is notification:
            del self._pending[notification.key]

    def _queued(self, channel: str | None) -> list[Notification]:
        """The pending ones of that channel, or of both, in order."""
        pending = (each for each in self.live.values() if each.state == "pending")
        chosen = (each for each in pending if channel in (None, each.content.channel))
        return sorted(chosen, key=lambda each: each.sequence)

    def _remind(self, at: int, kind: int, notification: Notification) -> None:
        deadlines = self._deadlines
        if len(deadlines) > 3 * len(self.live) + 4:
            deadlines[:] = sorted(set(filter(self._applies, deadlines)))
        heapq.heappush(deadlines, at << _TIME_SHIFT | kind << _NUMBER_BITS | notification.number)

    def _applies(self, entry: int) -> bool:
        notification = self.live.get(entry & _NUMBER_MASK)
        if notification is None:
            return False
        at, kind = entry >> _TIME_SHIFT, entry >> _NUMBER_BITS & 3
        if kind == EXPIRE:
            return notification.state == "pending" and notification.expires_at == at
        if kind == OUTDATED:
            key = notification.key or ""
            return self._pending.get(key) is not notification and self.spared.get(key) is not notification
        if kind == ENTER:
            return notification.state == "scheduled" and notification.send_at == at
        attempt = self.delivery and self.delivery.attempts.get(notification.number)
        return bool(attempt and attempt.retry_at == at)
