"""The versions that have overtaken a publication or a series' occurrence, as rows."""

from collections.abc import Iterable

import attrs

from gateway.core.publication import Place
from gateway.store.engine import Engine, as_array, indexable


@attrs.frozen
class VersionTable:
    _database: Engine

    def put(self, places: dict[tuple[str, str], Place]) -> None:
        """By key and subscriber."""
        self._database.write_many(
            "INSERT INTO latest_versions VALUES (?, ?, ?, ?, ?) ON CONFLICT (key, subscriber) DO UPDATE"
            " SET number = excluded.number, due_at = excluded.due_at, sequence = excluded.sequence",
            [(indexable(key), subscriber, *place) for (key, subscriber), place in places.items()],
        )

    def of(self, key: str, subscribers: Iterable[str]) -> dict[str, Place]:
        query = (
            "SELECT subscriber, number, due_at, sequence FROM latest_versions"
            f" WHERE key = ? AND subscriber {self._database.is_among('text')}"
        )
        rows = self._database.rows(query, indexable(key), as_array(subscribers))
        return {subscriber: Place(*place) for subscriber, *place in rows}

    def is_empty(self) -> bool:
        return self._database.one("SELECT 1 FROM latest_versions LIMIT 1") is None

    def remove(self, key: str, most: int) -> int:
        query = "SELECT key, subscriber FROM latest_versions WHERE key = ? LIMIT ?"
        rows = self._database.claim(query, indexable(key), most)
        self._database.write_many("DELETE FROM latest_versions WHERE key = ? AND subscriber = ?", rows)
        return len(rows)
