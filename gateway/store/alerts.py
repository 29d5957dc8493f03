"""A web subscriber's inbox entries as rows."""

from collections.abc import Iterator, Mapping

import msgspec

from gateway.core.inbox import Entry
from gateway.store.database import Database

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Entry).decode


class StoredEntries:
    """Implements `Entries`, reading only what the rules ask for."""

    def __init__(self, database: Database, subscriber: str) -> None:
        self._database, self._subscriber = database, subscriber
        self.items = _Rows(database, subscriber)

    def put(self, key: str, value: Entry) -> None:
        """An entry's place is its sequence number."""
        row = value.sequence, self._subscriber, key, _encode(value).decode()
        self._database.write("REPLACE INTO alerts VALUES (?, ?, ?, ?)", *row)

    amend = put

    def remove(self, key: str) -> Entry | None:
        if entry := self.items.get(key):
            self._database.write("DELETE FROM alerts WHERE sequence = ?", entry.sequence)
        return entry


class _Rows(Mapping[str, Entry]):
    def __init__(self, database: Database, subscriber: str) -> None:
        self._database, self._subscriber = database, subscriber

    def get(self, key: str, default: None = None) -> Entry | None:  # type: ignore[override]
        row = self._database.one(
            "SELECT entry FROM alerts WHERE subscriber = ? AND key = ?", self._subscriber, key
        )
        return _decode(row[0]) if row else None

    def __getitem__(self, key: str) -> Entry:
        if entry := self.get(key):
            return entry
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        """A full inbox asks for its oldest with every new alert, so that one comes without a sort."""
        query = "SELECT key, min(sequence) FROM alerts WHERE subscriber = ? GROUP BY subscriber"
        if oldest := self._database.one(query, self._subscriber):
            yield oldest[0]
            yield from [entry.key for entry in self.values() if entry.sequence > oldest[1]]

    def values(self) -> list[Entry]:  # type: ignore[override]
        query = "SELECT entry FROM alerts WHERE subscriber = ? ORDER BY sequence"
        return [_decode(row[0]) for row in self._database.rows(query, self._subscriber)]

    def __len__(self) -> int:
        row = self._database.one("SELECT count(*) FROM alerts WHERE subscriber = ?", self._subscriber)
        return row[0] if row else 0
