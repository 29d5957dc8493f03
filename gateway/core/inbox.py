"""A subscriber's alerts: newest first, one for each key."""

from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct

from gateway.core.notification import Urgency


class Entry(Struct, kw_only=True, gc=False):
    key: str  # An alert without a URL has a key of its own.
    id: str
    url: str | None
    title: str
    urgency: Urgency
    received_at: int
    topic: str | None = None
    read: bool = False


class Inbox:
    def __init__(self, capacity: int, oldest_first: Iterable[Entry] = ()) -> None:
        self.capacity = capacity
        self._entries = OrderedDict((entry.key, entry) for entry in oldest_first)

    def add(self, entry: Entry) -> list[Entry]:
        """Put it on top, in place of any with its key. Returns the entries evicted to make room."""
        self.remove(entry.key)
        self._entries[entry.key] = entry
        return [self._entries.popitem(last=False)[1] for _ in range(len(self._entries) - self.capacity)]

    def remove(self, key: str) -> Entry | None:
        return self._entries.pop(key, None)

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def newest_first(self) -> list[Entry]:
        return list(reversed(self._entries.values()))

    @property
    def unread(self) -> int:
        return sum(not entry.read for entry in self._entries.values())
