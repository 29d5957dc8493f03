"""Slices of publications that have been assigned and not yet made, as rows."""

import attrs
import msgspec

from gateway.core.publication import Assignment
from gateway.store.engine import Engine, as_array

_decode = msgspec.json.Decoder(list[str]).decode


@attrs.frozen
class AssignmentTable:
    _database: Engine

    def add(self, assignment: Assignment) -> None:
        row = *assignment[:3], as_array(assignment.subscribers)
        self._database.write("INSERT INTO assigned_copies VALUES (?, ?, ?, ?)", *row)

    def remove(self, assignment: Assignment) -> None:
        self._database.write("DELETE FROM assigned_copies WHERE first = ?", assignment.first)

    def count(self) -> int:
        [(count,)] = self._database.rows("SELECT count(*) FROM assigned_copies")
        return int(count)

    def all(self, most: int = 1 << 30) -> list[Assignment]:
        """Oldest first. A damaged one has no subscribers."""
        rows = self._database.rows("SELECT * FROM assigned_copies ORDER BY first LIMIT ?", most)
        read = self._database.damaged.read
        return [
            Assignment(first, publication, at, read(_decode, subscribers, "assigned_copies", first) or [])
            for first, publication, at, subscribers in rows
        ]
