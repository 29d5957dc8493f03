"""Mailboxes as rows of a shared database: locking them, and telling whether a copy is still good."""

from collections.abc import Iterable

import attrs
import msgspec
from msgspec import Struct, structs

from gateway.core.changes import Changes
from gateway.store.engine import Row, as_array
from gateway.store.nodes import is_alive
from gateway.store.postgres import SPACE, Postgres

_SELECT = (
    "SELECT subscriber, life, version, recent, size, due_at, holder, in_session, is_stirred, is_stalled,"
    f" spared, holder IS NOT NULL AND {is_alive('holder')}, (SELECT last_value FROM numbers) FROM mailboxes"
)
_SIZES = "SELECT subscriber, size FROM mailboxes"

_decode_numbers = msgspec.json.Decoder(list[int]).decode


class MailboxRow(Struct, gc=False):
    """The migration explains the columns."""

    subscriber: str
    generation: int  # The column `life`.
    version: int
    recent: str
    size: int
    due_at: int | None
    owner: int | None  # `holder`.
    in_session: bool
    is_changed: bool  # `is_stirred`.
    is_stalled: bool
    spared: str
    is_owned_elsewhere: bool  # By another node, which is alive.


@attrs.frozen
class MailboxTable:
    _database: Postgres

    def lock(self, names: Iterable[str], subscribers: Iterable[str]) -> None:
        """A batch waits only here, once, and in the same order on every node. So none can deadlock."""
        if names:
            self._database.write(
                f"SELECT pg_advisory_xact_lock(hashtextextended(name, {SPACE}))"
                " FROM json_array_elements_text(?::json) AS name",
                as_array(sorted(names)),
            )
        if subscribers:
            self._database.write(  # A row that exists is locked even though nothing is set.
                "INSERT INTO mailboxes (subscriber) SELECT json_array_elements_text(?::json)"
                " ON CONFLICT (subscriber) DO UPDATE SET life = 0 WHERE false",
                as_array(sorted(subscribers)),
            )

    def claim_due(self, now: int, most: int) -> Iterable[Row]:
        """The subscriber and size of each, as `owned_by` and `stalled` give too."""
        return self._database.claim(f"{_SIZES} WHERE due_at <= ? ORDER BY due_at LIMIT ?", now, most)

    def next_due(self) -> int | None:
        [(at,)] = self._database.rows("SELECT min(due_at) FROM mailboxes")
        return None if at is None else int(at)

    def read(self, subscribers: Iterable[str]) -> tuple[list[MailboxRow], int]:
        """Also gives `last_number`, if it finds any, which spares a query."""
        query = f"{_SELECT} WHERE subscriber {self._database.is_among('text')}"
        rows = list(self._database.rows(query, as_array(subscribers)))
        return [MailboxRow(*row[:-1]) for row in rows], rows[0][-1] if rows else 0

    def names(self, after: str, start: str, most: int) -> list[str]:
        query = "SELECT subscriber FROM mailboxes WHERE subscriber > ? AND subscriber >= ? ORDER BY 1 LIMIT ?"
        return [name for (name,) in self._database.rows(query, after, start, most)]

    def recent(self, row: MailboxRow) -> list[int]:
        """The numbers of its latest changes. Without them a copy is loaded whole."""
        return self._database.damaged.read(_decode_numbers, row.recent, "mailboxes", row.subscriber) or []

    def spared(self, row: MailboxRow) -> list[int]:
        if row.spared == "[]":
            return []
        return self._database.damaged.read(_decode_numbers, row.spared, "mailboxes", row.subscriber) or []

    def owned_by(self, node: int, most: int, *, changed: bool) -> Iterable[Row]:
        query = f"{_SIZES} WHERE holder = ?{' AND is_stirred' * changed} LIMIT ?"
        return self._database.rows(query, node, most)

    def stalled(self, most: int) -> Iterable[Row]:
        return self._database.rows(f"{_SIZES} WHERE is_stalled LIMIT ?", most)

    def waiting(self, subscribers: Iterable[str]) -> Iterable[Row]:
        """The subscriber and number of each that is live."""
        query = f"SELECT subscriber, number FROM waiting WHERE subscriber {self._database.is_among('text')}"
        return self._database.rows(query, as_array(subscribers))

    def save(self, changed: list[MailboxRow], emptied: list[str], changes: Changes) -> None:
        write = self._database.write_many
        write(
            "UPDATE mailboxes"
            " SET (version, recent, size, due_at, holder, in_session, is_stirred, is_stalled, spared)"
            " = (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE subscriber = ?",
            [(*structs.astuple(row)[2:-1], row.subscriber) for row in changed],
        )
        write("DELETE FROM mailboxes WHERE subscriber = ?", [(each,) for each in emptied])
        came = {(n.subscriber, n.number) for n in changes.accepted}
        went = {(n.subscriber, n.number) for n in changes.finished}
        write("INSERT INTO waiting VALUES (?, ?)", list(came - went))
        write("DELETE FROM waiting WHERE subscriber = ? AND number = ?", list(went - came))

    def last_number(self) -> int:
        """The latest that any node has drawn."""
        [(number,)] = self._database.rows("SELECT last_value FROM numbers")
        return int(number)

    def draw(self, count: int) -> list[int]:
        """New numbers, highest first."""
        rows = self._database.rows("SELECT nextval('numbers') FROM generate_series(1, ?::integer)", count)
        return sorted((row[0] for row in rows), reverse=True)
