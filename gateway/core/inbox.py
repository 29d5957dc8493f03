"""A subscriber's alerts: newest first, one for each key. Read is not deleted."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Protocol

import attrs
from msgspec import Struct, structs

from gateway.core.notification import Alert, Urgency


class Entry(Struct, frozen=True, kw_only=True, gc=False):
    key: str  # An alert without a URL has a key of its own.
    id: str
    url: str | None
    title: str
    urgency: Urgency
    received_at: int
    topic: str | None = None
    read: bool = False
    read_at: int | None = None  # In a web inbox.
    created: int | None = None  # As its PAP initiator dated it, in seconds.
    expires_at: int | None = None
    count: int = 1  # How many versions have come since it was last read.
    sequence: int = 0  # In a web inbox.
    details: Alert | None = None  # In a web inbox, and on a phone for an MMS or settings.
    shared: int | None = None  # In a web inbox: where its publication's content is stored.
    previous: "Entry | None" = None  # In a web inbox: the acknowledged version that it replaced.
    is_restored: bool = False  # It is such a version, and its replacement ended unseen.

    @property
    def lines(self) -> list[str]:
        """What a phone shows when one with no URL is opened."""
        return [self.title, *((self.details and self.details.body) or "").splitlines()]


def versions_unread(old: Entry | None) -> int:
    """What an entry adds to the count of the one that replaces it."""
    return old.count if old and not old.read else 0


class Entries(Protocol):
    """Where an inbox keeps its entries: by key, oldest first."""

    @property
    def items(self) -> Mapping[str, Entry]: ...

    def put(self, key: str, value: Entry) -> None:
        """As the newest."""

    def amend(self, key: str, value: Entry) -> None:
        """In its place."""

    def remove(self, key: str) -> Entry | None: ...


@attrs.frozen
class Inbox:
    _entries: Entries
    capacity: int

    def add(self, entry: Entry) -> tuple[Entry, list[Entry]]:
        """Put it on top, in place of any with its key. Gives it as stored, and those evicted to make room."""
        if unread := versions_unread(self.get(entry.key)):
            entry = structs.replace(entry, count=unread + entry.count)
        self._entries.put(entry.key, entry)
        return entry, self.trim()

    def amend(self, entry: Entry) -> None:
        """Store it in the place of the one with its key."""
        self._entries.amend(entry.key, entry)

    def trim(self) -> list[Entry]:
        """Evict the oldest, until it is within its capacity."""
        excess = len(self._entries.items) - self.capacity
        oldest = list(itertools.islice(self._entries.items, excess)) if excess > 0 else []
        return list(filter(None, map(self.remove, oldest)))

    def remove(self, key: str) -> Entry | None:
        return self._entries.remove(key)

    def expire(self, now: int) -> list[Entry]:
        """Remove the entries whose time has come, and return them."""
        entries = self._entries.items.values()
        expired = [each for each in entries if each.expires_at is not None and each.expires_at <= now]
        for entry in expired:
            self.remove(entry.key)
        return expired

    @property
    def next_expiry(self) -> int | None:
        return min(filter(None, (entry.expires_at for entry in self._entries.items.values())), default=None)

    def mark_read(self, key: str, now: int | None = None) -> bool:
        """Says whether it was unread."""
        entry = self.get(key)
        if entry is None or entry.read:
            return False
        self._entries.amend(key, structs.replace(entry, read=True, read_at=now))
        return True

    def get(self, key: str) -> Entry | None:
        return self._entries.items.get(key)

    def newest_first(self) -> list[Entry]:
        return list(self._entries.items.values())[::-1]

    @staticmethod
    def badge(entries: list[Entry]) -> tuple[int, dict[str, int]]:
        """How many are unread, in all and in each topic."""
        unread = [entry for entry in entries if not entry.read]
        return len(unread), dict(Counter(entry.topic for entry in unread if entry.topic))

    @property
    def unread(self) -> int:
        return sum(not entry.read for entry in self._entries.items.values())
