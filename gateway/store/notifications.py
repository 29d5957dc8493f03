"""Notifications as rows."""

import sys
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from operator import attrgetter

import attrs
import msgspec

from gateway.core.changes import Changes
from gateway.core.notification import NOBODY, Content, Notification, State
from gateway.core.publication import REFERENCE_MARK, reference
from gateway.store.alerts import is_read
from gateway.store.blocks import BLOCK_BITS, Blocks, span
from gateway.store.contents import ContentTable, read_content
from gateway.store.engine import LAST_NUMBER, Engine, Row, as_array, as_object

_PROBE = 1 << 47  # A number that is never given out.
_BLOCKS = 16  # How many one step of a search reads.
_SLICE = _BLOCKS << BLOCK_BITS

_OWN_COLUMNS = (  # In the order of `Notification`'s fields.
    "service, subscriber, key, content, ttl, reference, number, created_at, send_at, sequence, replaces,"
    " owed_until, attempts, stamp, handed_over"
)
_COLUMNS = f"{_OWN_COLUMNS}, state, reason, finished_at, replaced_by, read_at"
_SELECT = f"SELECT {_COLUMNS} FROM notifications LEFT JOIN outcomes USING (number)"
_HAS_REFERENCE = "SELECT 1 FROM notifications WHERE service = ? AND reference = ?"
_OWNERS = "SELECT subscriber, service FROM notifications WHERE number = ?"
_BLOCK, _IN_BLOCK = f"number >> {BLOCK_BITS}", "number BETWEEN ? AND ?"
_BY_SUBSCRIBER = "notifications INDEXED BY notifications_by_subscriber"
_IS_LIVE = "number NOT IN (SELECT number FROM outcomes)"
_WEIGHT = (  # As `weigh`, in SQLite. It spares most rows the parsing of their JSON.
    "length(content) / 1024 + CASE WHEN instr(content, '\"invalidate\":[') AND json_valid(content)"
    " AND json_extract(content, '$.channel') IS NULL"
    " THEN max(1, coalesce(json_array_length(content, '$.invalidate'), 1)) ELSE 1 END"
)
_LIVE_STATES = {"scheduled": "state IS NULL AND sequence = 0", "pending": "state IS NULL AND sequence > 0"}

# The sqlite3 module looks for an adapter for each None, bool or bytes, at the cost of ten plain values.
_PROGRESS = "nullif(?, 0), ?, nullif(?, 0), ?, ?, ?, ?"
_INSERT = f"INSERT INTO notifications VALUES (?, ?, ?, nullif(?, ''), nullif(?, ''), ?, ?, ?, {_PROGRESS})"
_UPDATE = (
    "UPDATE notifications SET (send_at, sequence, replaces, owed_until, attempts, stamp, handed_over)"
    f" = ({_PROGRESS}) WHERE number = ?"
)
_EDIT = "UPDATE notifications SET key = nullif(?, ''), content = ?, ttl = ? WHERE number = ?"

UNREADABLE = Content()  # Stands for content whose row is damaged.

_encode = msgspec.json.Encoder().encode
_released = attrgetter("content.released")


@attrs.frozen(kw_only=True)
class Search:
    service: str | None  # None is every service.
    subscriber: str | None = None
    key: str | None = None
    state: State | None = None
    reference: str | None = None
    series: int | None = None
    key_start: str | None = None
    is_live: bool = False


class NotificationTable:
    def __init__(self, database: Engine, contents: ContentTable) -> None:
        self._database, self._contents = database, contents
        self._blocks = None if database.is_shared else Blocks(database)

    def save(self, changes: Changes) -> None:
        write, accepted = self._database.write_many, changes.accepted
        altered = {n.number: n for step, _, n in changes.log if step != "finished"}
        for n in accepted:
            del altered[n.number]
        for released, run in groupby(accepted, _released):
            some = list(run)
            write(_INSERT, self._share(some) if released else list(map(_row, some)))
        if altered:
            write(_UPDATE, [(*_progress(n), n.number) for n in altered.values()])
        write(
            "INSERT INTO outcomes (number, state, reason, finished_at, replaced_by)"
            " VALUES (?, ?, ?, ?, nullif(?, 0))",
            [(n.number, n.state, n.reason, n.finished_at, n.replaced_by or 0) for n in changes.finished],
        )
        if changes.edited:
            edited = {
                n.number: (n.key or "", _encode(n.content).decode(), n.ttl, n.number) for n in changes.edited
            }
            write(_EDIT, list(edited.values()))
        if changes.read:
            write("UPDATE outcomes SET read_at = ? WHERE number = ?", changes.read)
        if self._blocks:
            self._blocks.note(changes)

    def rolled_back(self) -> None:
        if self._blocks:
            self._blocks.rolled_back()

    def probe(self) -> None:
        """Write a row and delete it, so that the next commit shows whether a submission can be stored."""
        n = Notification(NOBODY, "", None, Content(), 0, "probe", _PROBE)
        self._database.write_many(_INSERT, [_row(n)])
        self._database.write("DELETE FROM notifications WHERE number = ?", _PROBE)

    def by_reference(self, service: str, reference: str) -> Iterator[Notification]:
        """Newest first, as last committed."""
        query = f"{_SELECT} WHERE service = ? AND reference = ? ORDER BY number DESC"
        return map(self._notification, self._database.rows(query, service, reference))

    def has_reference(self, service: str, reference: str) -> bool:
        return self._database.one(_HAS_REFERENCE, service, reference) is not None

    def expect_reference(self, service: str, reference: str) -> None:
        self._database.expect(_HAS_REFERENCE, service, reference)

    def made_by(self, service: str, reference: str, after: int, most: int) -> list[Row]:
        """Number, subscriber, final state if any, and whether it has been read in a web inbox."""
        query = (
            "SELECT number, n.subscriber, state, entry, sequence FROM notifications n"
            " LEFT JOIN outcomes USING (number) LEFT JOIN alerts USING (sequence)"
            " WHERE service = ? AND reference = ? AND number > ? ORDER BY number LIMIT ?"
        )
        rows = self._database.rows(query, service, reference, after, most)
        return [(*row[:3], is_read(self._database, row[3], row[4])) for row in rows]

    def count_live(self, service: str, reference: str) -> int:
        query = (
            "SELECT count(*) FROM notifications LEFT JOIN outcomes USING (number)"
            " WHERE service = ? AND reference = ? AND state IS NULL"
        )
        [(count,)] = self._database.rows(query, service, reference)
        return int(count)

    def get(self, number: int) -> Notification | None:
        row = self._database.one(f"{_SELECT} WHERE number = ?", number)
        return self._notification(row) if row else None

    def expect_number(self, number: int) -> None:
        self._database.expect(_OWNERS, number)

    def subscriber_of(self, number: int, service: str | None) -> str | None:
        """If it is that service's. None is any service."""
        row = self._database.one(_OWNERS, number)
        return row[0] if row and row[1] != NOBODY and service in (None, row[1]) else None

    # For a gateway that owns its database, at its start.

    def unfinished_blocks(self) -> list[int]:
        """The blocks of numbers that may have live notifications, in order."""
        return self._blocks.unfinished() if self._blocks else []

    def summarise_blocks(self) -> None:
        if self._blocks:
            self._blocks.catch_up()

    def live(self, blocks: Iterable[int]) -> Iterator[Notification]:
        for block in blocks:
            query = f"SELECT {_OWN_COLUMNS}, NULL FROM notifications WHERE {_IN_BLOCK} AND {_IS_LIVE}"
            yield from map(self._notification, self._database.rows(query, *span(block)))

    def live_of(self, subscriber: str, blocks: Container[int]) -> Iterator[Notification]:
        query = f"SELECT {_OWN_COLUMNS}, NULL FROM {_BY_SUBSCRIBER} WHERE subscriber = ? AND {_IS_LIVE}"
        query += f" AND {_BLOCK} {self._database.is_among('bigint')} ORDER BY {_BLOCK}, number"
        own = [block for block in self._blocks.of(subscriber) if block in blocks] if self._blocks else []
        return map(self._notification, self._database.rows(query, subscriber, as_array(own)) if own else ())

    def usage(self, block: int) -> Iterator[Row]:
        """Each service charged for what is live there, the count, and the weight."""
        shared = f"(SELECT {_WEIGHT} FROM contents WHERE contents.number = notifications.content)"
        return self._database.rows(
            "SELECT coalesce(nullif(service, ''), reference, ''), sum(service <> ''),"
            f" sum(CASE WHEN service = '' THEN 1 WHEN content GLOB '{{*' THEN {_WEIGHT}"
            f" ELSE coalesce({shared}, 1) END) FROM notifications"
            f" WHERE {_IN_BLOCK} AND {_IS_LIVE} GROUP BY 1",
            *span(block),
        )

    def among(self, numbers: Iterable[int]) -> Iterator[Notification]:
        query = f"{_SELECT} WHERE number {self._database.is_among('bigint')} ORDER BY number"
        yield from map(self._notification, self._database.rows(query, as_array(numbers)))

    def stamps(self, since: int, subscribers: Iterable[str] | None = None) -> Iterator[Row]:
        """Subscriber, key and stamp of whatever is dated that second or later."""
        query = "SELECT subscriber, key, stamp FROM notifications WHERE stamp >= ?"
        query += " AND stamp > 0 AND key IS NOT NULL"  # As in PostgreSQL's index.
        if subscribers is not None:
            query += f" AND subscriber {self._database.is_among('text')}"
            yield from self._database.rows(query, since, as_array(subscribers))
        elif self._blocks:
            for block in self._blocks.unfinished(or_stamped_since=since):
                yield from self._database.rows(f"{query} AND {_IN_BLOCK}", since, *span(block))

    def search(self, search: Search, before: int, limit: int) -> tuple[list[Notification], int | None]:
        """One bounded step of a search, newest first. Also returns the `before` of the next, if any."""
        where = ["service <> ?" if search.service is None else "service = ?"]
        values: list[object] = [search.service or NOBODY]
        if search.subscriber is not None and self._blocks:
            blocks = self._blocks.of(search.subscriber)
            del blocks[bisect_right(blocks, (before - 1) >> BLOCK_BITS) :]
            bottom = blocks[-_BLOCKS] << BLOCK_BITS if len(blocks) > _BLOCKS else 0
            source, order = _BY_SUBSCRIBER, f"{_BLOCK} DESC, number DESC"
            where.append(f"number < ? AND {_BLOCK} {self._database.is_among('bigint')}")
            values += before, as_array(blocks[-_BLOCKS:])
        else:
            [(top,)] = self._database.rows("SELECT max(number) FROM notifications WHERE number < ?", before)
            if top is None:
                return [], None
            source, order, bottom = "notifications", "number DESC", max(0, top - _SLICE)
            where.append("number BETWEEN ? AND ?")
            values += bottom, top
        if search.subscriber is not None:
            where.append("subscriber = ?")
            values.append(search.subscriber)
        if search.reference is not None:
            where.append("reference = ?")
            values.append(search.reference)
        if search.key is not None:
            where.append("key = ?")
            values.append(search.key)
        if search.series is not None:  # Its occurrences, or the notifications that those made.
            made = "SELECT CAST(? AS text) || number FROM publications WHERE series = ?"
            where.append(f"(reference = ? OR reference IN ({made}))")
            values += reference(search.series), REFERENCE_MARK, search.series
        if search.key_start is not None:
            where.append(f"substr(key, 1, {len(search.key_start)}) = ?")
            values.append(search.key_start)
        if search.is_live:
            where.append("state IS NULL")
        if search.state in _LIVE_STATES:
            where.append(_LIVE_STATES[search.state])
        elif search.state:
            where.append("coalesce(state, '') = ?")  # A bare column would have the search start there.
            values.append(search.state)
        rows = self._database.rows(
            f"SELECT {_COLUMNS} FROM {source} LEFT JOIN outcomes USING (number)"
            f" WHERE {' AND '.join(where)} ORDER BY {order} LIMIT ?",
            *values,
            limit,
        )
        return [self._notification(row) for row in rows], bottom or None

    def oldest_finish(self) -> int | None:
        row = self._database.one("SELECT min(finished_at) FROM outcomes")
        return row[0] if row else None

    def prune(self, finished_by: int, most: int) -> None:
        old = self._database.claim(
            "SELECT number FROM outcomes WHERE finished_at <= ? LIMIT ?", finished_by, most
        )
        if old and not self._database.is_shared:  # The newest, which records the counter, may be among them.
            self._database.write(f"UPDATE gateway SET last_number = {LAST_NUMBER}")
        for table in "outcomes", "awaited_receipts", "notifications":
            self._database.write_many(f"DELETE FROM {table} WHERE number = ?", old)
        if self._blocks:
            self._blocks.pruned([number for (number,) in old])

    def _share(self, copies: list[Notification]) -> list[Row]:
        """Insert together those of one publication's that differ only in whose they are. Gives the rest."""
        model, alike, rest = copies[0], {}, []
        content, created_at = model.content, model.created_at
        if (number := self._contents.number_of(content)) is None:
            return list(map(_row, copies))
        for n in copies:
            if n.content is not content:
                rest.append(_row(n, str(number) if n.content == content else None))
            elif (
                n.sequence == n.number
                and n.created_at == created_at
                and not (n.replaces or n.attempts or n.owed_until)
            ):
                alike[n.subscriber] = n.number
            else:
                rest.append(_row(n, str(number)))
        if alike:
            self._database.write(
                "INSERT INTO notifications SELECT CAST(value AS bigint), ?, key, ?, ?, ?, ?, ?, NULL,"
                f" CAST(value AS bigint), NULL, 0, 0, 0, 0 FROM {self._database.members}",
                *(model.service, model.key, model.reference, str(number), model.ttl, created_at),
                as_object(alike),
            )
        return rest

    def _read_content(self, stored: str) -> tuple[Content, int]:
        """The content and the size of its JSON. A number stands for a row of `contents`."""
        return self._contents.get(int(stored)) if stored.isdigit() else (read_content(stored), len(stored))

    def _notification(self, row: Row) -> Notification:
        read = self._database.damaged.read(self._read_content, row[3], "notifications", row[6])
        content, size = read or (UNREADABLE, len(row[3]))
        key = content.url if row[2] == content.url else row[2]  # Share the string.
        n = Notification(sys.intern(row[0]), row[1], key, content, *row[4:14], bool(row[14]))  # type: ignore[call-arg]
        if n.service:  # As `weigh` does. The gateway's own count once.
            n.weight = content.places + size // 1024
        if content is UNREADABLE:
            n.owed_until = 0  # What it would invalidate is not known.
        if row[15]:
            n.state, n.reason, n.finished_at, n.replaced_by, n.read_at = row[15:]
        elif n.sequence:
            n.state = "pending"
        return n


def weigh(content: Content) -> int:
    """How many a notification counts as towards the cap on pending: once more for each KiB that is stored."""
    return (content.places if content.invalidate else 1) + len(_encode(content).decode()) // 1024


def _row(n: Notification, content: str | None = None) -> Row:
    return (
        n.number,
        n.service,
        n.subscriber,
        n.key or "",
        n.reference or "",
        content or _encode(n.content).decode(),
        n.ttl,
        n.created_at,
        *_progress(n),
    )


def _progress(n: Notification) -> Row:
    return n.send_at or 0, n.sequence, n.replaces or 0, n.owed_until, n.attempts, n.stamp, +n.handed_over
