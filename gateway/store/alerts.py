"""Web subscribers' inbox entries as rows. Many inboxes are read and written at once, in a few statements.

An entry from a publication leaves its text to the table `contents`. One that `put_copies` wrote also
leaves its numbers to the row's columns, so its JSON is the same in all inboxes that had the same versions.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import msgspec
from msgspec import structs

from gateway.core.ids import Ids
from gateway.core.inbox import Entry
from gateway.core.notification import Alert
from gateway.store.contents import ContentTable
from gateway.store.damage import check_agrees
from gateway.store.engine import Engine, Row, as_array, as_object, indexable
from gateway.store.inbox_sizes import InboxSizes

_COLUMNS = "subscriber, sequence, key, entry, previous_number"
_WRITTEN = "(sequence, subscriber, key, entry, shared, previous_shared)"
_REPLACE = (
    " ON CONFLICT (subscriber, key) DO UPDATE SET sequence = excluded.sequence, entry = excluded.entry,"
    " shared = excluded.shared, previous_shared = excluded.previous_shared"
)
_DAMAGED = Alert("This alert cannot be shown, because its stored copy is damaged", "low", silent=True)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Entry).decode


class _ShortEntry(Entry, frozen=True, kw_only=True, omit_defaults=True):
    pass


class LoadedEntries(msgspec.Struct, gc=False):
    """Implements `Entries` over those entries of one inbox that were read, and notes what is to be saved."""

    items: dict[str, Entry] = msgspec.field(default_factory=dict)
    changed: set[str] = msgspec.field(default_factory=set)
    growth: int = 0

    def put(self, key: str, value: Entry) -> None:
        self.growth += key not in self.items
        self.items[key] = value
        self.changed.add(key)

    amend = put  # An entry's place is its sequence number.

    def remove(self, key: str) -> Entry | None:
        if entry := self.items.pop(key, None):
            self.changed.add(key)
            self.growth -= 1
        return entry


class AlertTable:
    def __init__(self, database: Engine, contents: ContentTable, ids: Ids) -> None:
        self._database, self._contents, self._ids = database, contents, ids
        self.sizes = InboxSizes(database)

    def all(self, subscriber: str) -> LoadedEntries:
        """Oldest first."""
        query = f"SELECT {_COLUMNS} FROM alerts WHERE subscriber = ? ORDER BY sequence"
        return self._by_subscriber(self._database.rows(query, subscriber))[subscriber]

    def get(self, subscriber: str, key: str) -> Entry | None:
        return self.some([(subscriber, key)])[subscriber].items.get(key)

    def some(self, keys: Collection[tuple[str, str]]) -> defaultdict[str, LoadedEntries]:
        """The entries with these subscribers and keys, by subscriber."""
        query = f"SELECT {_COLUMNS} FROM {self._database.pairs} CROSS JOIN alerts"
        query += " WHERE subscriber = a AND key = b"
        pairs = as_array((subscriber, indexable(key)) for subscriber, key in keys)
        return self._by_subscriber(self._database.rows(query, pairs) if keys else ())

    def alike(self, key: str, subscribers: Iterable[str]) -> list[tuple[Entry, dict[str, int]]]:
        """Their entries with that key, in groups that differ only in their numbers.

        Each group is one of its entries, and the sequence number of each subscriber's.
        """
        query = (
            f"SELECT {_COLUMNS} FROM alerts WHERE subscriber {self._database.is_among('text')} AND key = ?"
        )
        groups: dict[str, tuple[Entry, dict[str, int]]] = {}
        for row in self._database.rows(query, as_array(subscribers), indexable(key)):
            if row[3] not in groups:
                groups[row[3]] = self._entry(*row[1:]), {}
            groups[row[3]][1][row[0]] = row[1]
        return list(groups.values())

    def save(self, inboxes: Mapping[str, LoadedEntries]) -> None:
        changed = [
            (subscriber, indexable(key), entries.items.get(key))
            for subscriber, entries in inboxes.items()
            for key in entries.changed
        ]
        for subscriber, entries in inboxes.items():
            if entries.growth:
                self.sizes.grow([subscriber], entries.growth)
        write = self._database.write_many
        write(
            "DELETE FROM alerts WHERE subscriber = ? AND key = ?", [row[:2] for row in changed if not row[2]]
        )
        write(
            f"INSERT INTO alerts {_WRITTEN} VALUES (?, ?, ?, ?, nullif(?, 0), nullif(?, 0)){_REPLACE}",
            [
                (entry.sequence, subscriber, key, *_stored(entry))
                for subscriber, key, entry in changed
                if entry
            ],
        )

    def put_copies(self, entry: Entry, numbers: Mapping[str, int], *, keeps_previous: bool) -> None:
        """Put that entry in each subscriber's inbox under its own number, in place of entries that are alike.

        Its `previous` stands for the entry that each replaces or, with `keeps_previous`, for that one's own.
        """
        self._database.write(
            f"INSERT INTO alerts {_WRITTEN}"
            " SELECT CAST(value AS bigint), key, ?, ?, nullif(?, 0), nullif(?, 0)"
            f" FROM {self._database.members} WHERE true{_REPLACE},"
            f" previous_number = alerts.{'previous_number' if keeps_previous else 'sequence'}",
            *(indexable(entry.key), *_stored(_without_numbers(entry)), as_object(numbers)),
        )

    def evict(self, subscribers: Collection[str], capacity: int) -> list[tuple[str, Entry]]:
        """Delete the oldest entries of those inboxes that are over their capacity, and give them."""
        database, rows = self._database, list[Row]()
        chosen = f"FROM alerts WHERE sequence {database.is_among('bigint')}"
        while excess := self.sizes.take_excess(subscribers, capacity):
            found = list(database.rows(f"SELECT {_COLUMNS} {chosen} ORDER BY sequence", as_array(excess)))
            database.write(f"DELETE {chosen}", as_array(excess))
            for row in found:
                self.sizes.grow(row[:1], -1)
            rows += found
            if len(found) == len(excess):
                break
        return [(row[0], self._entry(*row[1:])) for row in rows]

    def _by_subscriber(self, rows: Iterable[Row]) -> defaultdict[str, LoadedEntries]:
        inboxes = defaultdict[str, LoadedEntries](LoadedEntries)
        for subscriber, *rest in rows:
            entry = self._entry(*rest)
            inboxes[subscriber].items[entry.key] = entry
        return inboxes

    def _entry(self, sequence: int, key: str, stored: str, previous_number: int | None) -> Entry:
        """A damaged one keeps its place, so that it can be replaced, deleted and evicted."""

        def read(stored: str) -> Entry:
            entry = self._whole(_decode(stored), sequence, previous_number or 0)
            for each in filter(None, [entry, entry.previous]):
                check_agrees((indexable(each.key), entry.sequence, bool(each.details)), (key, sequence, True))
            return entry

        return self._database.damaged.read(read, stored, "alerts", sequence) or Entry(
            key=key,
            id=f"damaged-{sequence}",
            url=None,
            title=_DAMAGED.title,
            urgency=_DAMAGED.urgency,
            received_at=0,
            sequence=sequence,
            details=_DAMAGED,
        )

    def _whole(self, entry: Entry, sequence: int, previous_number: int = 0) -> Entry:
        """Put back what `_thin` and `_without_numbers` took out."""
        content = self._contents.get(entry.shared).content if entry.shared else None
        return structs.replace(
            entry,
            id=entry.id or self._ids.of(sequence),
            sequence=entry.sequence or sequence,
            url=content.url if content else entry.url,
            title=content.alert.title if content and content.alert else entry.title,
            details=content.alert if content else entry.details,
            previous=entry.previous and self._whole(entry.previous, previous_number),
        )


def _thin(entry: Entry) -> Entry:
    if entry.previous:
        entry = structs.replace(entry, previous=_thin(entry.previous))
    return structs.replace(entry, url=None, title="", details=None) if entry.shared else entry


def _without_numbers(entry: Entry) -> Entry:
    previous = entry.previous and _without_numbers(entry.previous)
    return _ShortEntry(**structs.asdict(entry) | {"id": "", "sequence": 0, "previous": previous})


def _stored(entry: Entry) -> Row:
    """The columns `entry`, `shared` and `previous_shared`."""
    return _encode(_thin(entry)).decode(), entry.shared or 0, (entry.previous and entry.previous.shared) or 0


def is_read(database: Engine, stored: str | None, sequence: int) -> bool:
    entry = stored and database.damaged.read(_decode, stored, "alerts", sequence)
    return bool(entry and entry.read)
