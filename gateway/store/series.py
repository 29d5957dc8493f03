"""Series as rows, and how much each service has of them."""

import math
from collections.abc import Collection

import attrs
import msgspec

from gateway.core.notification import Content
from gateway.core.recurrence import Recurrence
from gateway.core.series import Series
from gateway.store.contents import checked
from gateway.store.damage import check_agrees
from gateway.store.engine import Engine, Row, as_array, indexable

SEARCH_STEP = 2000  # How many series one step of a search looks at.

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Series).decode


@attrs.frozen(kw_only=True)
class SeriesSearch:
    service: str | None  # None is every service.
    subscriber: str | None = None
    topic: str | None = None
    state: str | None = None


@attrs.define
class SeriesTable:
    _database: Engine
    _quiet_until: float | None = None  # What `next_due` last found.

    def put(self, series: Collection[Series]) -> None:
        self._database.write_many(
            "INSERT INTO series VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (number) DO UPDATE"
            " SET topic = excluded.topic, state = excluded.state, at = excluded.at,"
            " per_day = excluded.per_day, key = excluded.key, series = excluded.series",
            [(*_columns(s), _encode(s).decode()) for s in series],
        )

    def get(self, number: int, service: str | None) -> Series | None:
        """If it is that service's. None is any service."""
        return next((s for s in self._select("number = ?", number) if service in (None, s.service)), None)

    def among(self, numbers: Collection[int]) -> list[Series]:
        return self._select(f"number {self._database.is_among('bigint')}", as_array(numbers))

    def active_for(self, subscriber: str) -> list[Series]:
        return self._select("subscriber = ? AND state = 'active'", subscriber)

    def due(self, now: int, most: int) -> list[Series]:
        return self._select("state = 'active' AND at <= ? ORDER BY at, number LIMIT ?", now, most)

    def subscribers_due(self, now: int, most: int) -> list[str]:
        """Of the same series as `due` gives."""
        query = "SELECT subscriber FROM series WHERE state = 'active' AND at <= ? ORDER BY at, number LIMIT ?"
        return [subscriber for (subscriber,) in self._database.rows(query, now, most) if subscriber]

    def next_due(self) -> int | None:
        row = self._database.one("SELECT min(at) FROM series WHERE state = 'active'")
        at: int | None = row[0] if row else None
        self._quiet_until = math.inf if at is None else at
        return at

    def may_be_overdue(self, now: int) -> bool:
        """Every transaction asks, so the answer is kept. On a shared database each sweep renews it."""
        if self._quiet_until is None:
            self.next_due()
        return now > (self._quiet_until or 0)

    def is_overdue(self, key: str, now: int) -> bool:
        """Whether one with that key was due before then, and has yet to make up what it has missed."""
        query = "SELECT 1 FROM series WHERE state = 'active' AND key = ? AND at < ? LIMIT 1"
        return self.may_be_overdue(now) and self._database.one(query, indexable(key), now) is not None

    def rolled_back(self) -> None:
        self._quiet_until = None

    def search(self, search: SeriesSearch, before: int, limit: int) -> tuple[list[Series], int | None]:
        """One bounded step of a search, newest first. Also returns the `before` of the next, if any."""
        scope, values = "number < ?", list[object]([before])
        if search.subscriber is not None:
            scope += " AND subscriber = ?"
            values.append(search.subscriber)
        query = f"SELECT number FROM series WHERE {scope} ORDER BY number DESC LIMIT 1 OFFSET ?"
        [bottom] = self._database.one(query, *values, SEARCH_STEP - 1) or [0]
        where = (
            f"{scope} AND number >= ? AND coalesce(service = ?, true) AND coalesce(topic = ?, true)"
            " AND coalesce(state = ?, true) ORDER BY number DESC LIMIT ?"
        )
        found = self._select(where, *values, bottom, search.service, search.topic, search.state, limit)
        return found, bottom or None

    def prune(self, ended_by: int, most: int) -> None:
        query = "SELECT number FROM series WHERE state <> 'active' AND at <= ? LIMIT ?"
        old = self._database.claim(query, ended_by, most)
        self._database.write_many("DELETE FROM series WHERE number = ?", old)

    def usage(self, service: str) -> tuple[int, int]:
        """How many active series it has, and the sum of their `per_day`."""
        row = self._database.one("SELECT active, per_day FROM series_usage WHERE service = ?", service)
        return (row[0], row[1]) if row else (0, 0)

    def add_usage(self, service: str, active: int, per_day: int) -> None:
        self._database.write(
            "INSERT INTO series_usage VALUES (?, ?, ?) ON CONFLICT (service) DO UPDATE"
            " SET active = series_usage.active + excluded.active,"
            " per_day = series_usage.per_day + excluded.per_day",
            service,
            active,
            per_day,
        )

    def _select(self, where: str, *values: object) -> list[Series]:
        rows = list(self._database.rows(f"SELECT * FROM series WHERE {where}", *values))
        return list(map(self._series, rows))

    def _series(self, row: Row) -> Series:
        """A damaged one has no content and no further occurrence, so it ends when it next falls due."""
        number, service, subscriber, topic, state, at, per_day, _, stored = row

        def read(stored: str) -> Series:
            s = _decode(stored)
            checked(s.content)
            check_agrees(_columns(s), row[:-1])
            return s

        return self._database.damaged.read(read, stored, "series", number) or Series(
            service=service,
            subscriber=subscriber or None,
            key=None,
            content=Content(topic=topic or None, series=number),
            ttl=0,
            recurrence=Recurrence("0 0 1 1 *", "UTC", until=0),
            number=number,
            state=state,
            at=at,
            per_day=per_day,
            occurrence=0,
            problem="its stored row is damaged",
        )


def _columns(s: Series) -> Row:
    key = s.key and indexable(s.key)
    return s.number, s.service, s.subscriber or "", s.content.topic or "", s.state, s.at, s.per_day, key
