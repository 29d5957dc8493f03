"""Idempotency keys as rows."""

import attrs
import msgspec

from gateway.store.engine import Engine, Row, as_array

_SELECT = "SELECT fingerprint, numbers, created_at FROM repeats WHERE service = ? AND key = ?"

_decode = msgspec.json.Decoder(list[int]).decode


@attrs.frozen
class IdempotencyKeyTable:
    _database: Engine
    _unsaved: dict[tuple[str, str], Row] = attrs.Factory(dict)

    def expect(self, service: str, key: str) -> None:
        self._database.expect(_SELECT, service, key)

    def get(self, service: str, key: str, since: int) -> tuple[bytes, list[int] | None] | None:
        """The fingerprint of the request that used the key after that time, and what it made, if readable."""
        row = self._unsaved.get((service, key)) or self._database.one(_SELECT, service, key)
        if not (row and row[2] > since):
            return None
        return row[0], self._database.damaged.read(_decode, row[1], "repeats", (service, key))

    def put(self, service: str, key: str, fingerprint: bytes, numbers: list[int], now: int) -> None:
        self._unsaved[service, key] = fingerprint, as_array(numbers), now

    def save(self) -> None:
        if self._unsaved:
            self._database.write_many(
                "INSERT INTO repeats VALUES (?, ?, ?, ?, ?) ON CONFLICT (service, key) DO UPDATE SET"
                " fingerprint = excluded.fingerprint, numbers = excluded.numbers,"
                " created_at = excluded.created_at",
                [name + row for name, row in self._unsaved.items()],
            )
            self._unsaved.clear()

    def rolled_back(self) -> None:
        self._unsaved.clear()

    def prune(self, created_by: int, most: int) -> None:
        query = "SELECT service, key FROM repeats WHERE created_at <= ? LIMIT ?"
        old = self._database.claim(query, created_by, most)
        self._database.write_many("DELETE FROM repeats WHERE service = ? AND key = ?", old)
