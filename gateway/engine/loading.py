"""Reads a long queue into memory while the gateway already serves.

A mailbox is loaded whole when a job first opens it. Meanwhile the queue says that a deadline is due, and each
batch reads one more block or loads some mailboxes. So whatever waits for all deadlines also waits for this.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from gateway.core.notification import Notification
from gateway.core.queue import Queue
from gateway.engine.usage import Usage
from gateway.store.notifications import NotificationTable

_STEP = 2000  # Notifications that one batch puts in their mailboxes.


class Loader:
    """Implements `Source`."""

    def __init__(
        self,
        table: NotificationTable,
        queue: Queue,
        blocks: list[int],
        usage: Usage,
        restore: Callable[[Iterable[Notification]], None],
    ) -> None:
        self._table, self._queue, self._usage, self._restore = table, queue, usage, restore
        self._unread = dict.fromkeys(reversed(blocks))
        self._read = defaultdict[str, list[Notification]](list)  # Of mailboxes that are not loaded.
        self._loaded: set[str] = set()
        self.unloaded = Usage()  # So that the caps hold from the start.
        for block in blocks:
            for row in table.usage(block):
                self.unloaded.add(*row)

    def load(self, subscriber: str) -> None:
        if subscriber not in self._loaded:
            rest = list(self._table.live_of(subscriber, self._unread)) if self._unread else []
            self._loaded.add(subscriber)
            self._restore(live := self._read.pop(subscriber, []) + rest)
            self.unloaded.add_all(live, -1)

    def load_more(self) -> None:
        if self._unread:
            for n in list(self._table.live([next(reversed(self._unread))])):
                if n.subscriber not in self._loaded:
                    (own := self._read[n.subscriber]).append(n)
                    n.subscriber = own[0].subscriber  # One string, however many notifications.
            self._unread.popitem()
            return
        room = _STEP
        while self._read and room > 0:
            subscriber, live = next(reversed(self._read.items()))
            room -= len(live)
            self.load(subscriber)
        if not self._read:
            self._queue.source = None
            for service, (count, weight) in self.unloaded.by_service.items():  # Of damaged rows.
                self._usage.add(service, -count, -weight)
