"""Subscriptions and publications as rows."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

import attrs
import msgspec

from gateway.core.notification import Content
from gateway.core.publication import Publication
from gateway.store.contents import checked
from gateway.store.damage import check_agrees
from gateway.store.engine import Engine, Row, as_array

SEARCH_STEP = 2000  # How many publications one step of a search looks at.

_RECENT = f"SELECT number FROM publications ORDER BY number DESC LIMIT 1 OFFSET {SEARCH_STEP}"
_COLUMNS = "number, service, topic, state, send_at, as_of, publication, reserved"
_KEY_LENGTH = 256  # Of a key's start, which is enough to rule most publications out.

Audience = list[tuple[str, list[str], int]]  # Subscribers, with their filters and when they subscribed.

_decode_filters = msgspec.json.Decoder(list[str]).decode
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Publication).decode


@attrs.frozen
class SubscriptionTable:
    _database: Engine

    def put(self, subscriber: str, topic: str, filters: list[str], since: int) -> None:
        self.put_all(topic, {subscriber: filters}, since)

    def put_all(self, topic: str, members: Mapping[str, list[str]], since: int) -> None:
        """`members` has the filters of each subscriber."""
        self._database.write_many(
            "INSERT INTO subscriptions VALUES (?, ?, ?, ?)"
            " ON CONFLICT (topic, subscriber) DO UPDATE SET filters = excluded.filters",
            [(topic, each, _encode(filters).decode(), since) for each, filters in members.items()],
        )

    def remove(self, topic: str, subscribers: Iterable[str]) -> None:
        rows = [(topic, each) for each in subscribers]
        self._database.write_many("DELETE FROM subscriptions WHERE topic = ? AND subscriber = ?", rows)

    def members_among(self, topic: str, subscribers: Iterable[str]) -> set[str]:
        among = self._database.is_among("text")
        query = f"SELECT subscriber FROM subscriptions WHERE topic = ? AND subscriber {among}"
        return {row[0] for row in self._database.rows(query, topic, as_array(subscribers))}

    def first_with(self, count: int, subscribers: Iterable[str]) -> str | None:
        """One of those subscribers that has at least that many subscriptions."""
        query = (
            f"SELECT subscriber FROM subscriptions WHERE subscriber {self._database.is_among('text')}"
            " GROUP BY subscriber HAVING count(*) >= ? LIMIT 1"
        )
        row = self._database.one(query, as_array(subscribers), count)
        return row[0] if row else None

    def tally(self, after: tuple[str, str], most: int) -> list[Row]:
        """Of the next subscriptions, in order: each topic, its last subscriber, and a count."""
        query = (
            "SELECT topic, max(subscriber), count(*) FROM (SELECT topic, subscriber FROM subscriptions"
            " WHERE (topic, subscriber) > (?, ?) ORDER BY topic, subscriber LIMIT ?) AS next"
            " GROUP BY topic ORDER BY topic"
        )
        return list(self._database.rows(query, *after, most))

    def of(self, subscriber: str) -> dict[str, list[str]]:
        query = "SELECT topic, filters FROM subscriptions WHERE subscriber = ? ORDER BY topic"
        return {
            topic: self._filters(filters, topic, subscriber)
            for topic, filters in self._database.rows(query, subscriber)
        }

    def audience(self, topic: str | None, after: str, most: int) -> Audience:
        """The next subscribers. No topic means everyone."""
        if topic is None:
            query = "SELECT id, '[]', 0 FROM subscribers WHERE id > ? ORDER BY id LIMIT ?"
            rows = self._database.rows(query, after, most)
        else:
            query = (
                "SELECT subscriber, filters, since FROM subscriptions WHERE topic = ? AND subscriber > ?"
                " ORDER BY subscriber LIMIT ?"
            )
            rows = self._database.rows(query, topic, after, most)
        return [
            (subscriber, [] if filters == "[]" else self._filters(filters, topic, subscriber), since)
            for subscriber, filters, since in rows
        ]

    def count(self, topic: str | None, chosen: str | None) -> int:
        """How many subscribers a send with that filter reaches."""
        if topic is None:
            rows = self._database.rows("SELECT count(*) FROM subscribers")
        elif chosen is None:
            rows = self._database.rows("SELECT count(*) FROM subscriptions WHERE topic = ?", topic)
        else:
            query = (
                "SELECT count(*) FROM subscriptions WHERE topic = ?"
                " AND (filters = '[]' OR replace(filters, ?, '') <> filters)"
            )
            rows = self._database.rows(query, topic, _encode(chosen).decode())
        [(count,)] = rows
        return int(count)

    def _filters(self, stored: str, topic: str | None, subscriber: str) -> list[str]:
        """Damaged ones match no filter, so the subscriber gets only what goes to the whole topic."""
        filters = self._database.damaged.read(_decode_filters, stored, "subscriptions", (topic, subscriber))
        return ["\ufffd"] if filters is None else filters


@attrs.define
class PublicationTable:
    _database: Engine
    _quiet_until: float | None = None  # Before when none is due or being sent, if that is known.

    def put(self, p: Publication) -> None:
        self._quiet_until = None
        self._database.write(
            "INSERT INTO publications VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (number)"
            " DO UPDATE SET key = excluded.key,"
            " state = excluded.state, send_at = excluded.send_at, as_of = excluded.as_of,"
            " expires_at = excluded.expires_at, publication = excluded.publication,"
            " reserved = excluded.reserved",
            *(p.number, p.service, p.content.topic or "", p.state, p.send_at, p.as_of, p.expires_at),
            *(_encode(p).decode(), p.key and p.key[:_KEY_LENGTH], p.reserved, p.content.series),
        )

    def get(self, number: int, service: str | None) -> Publication | None:
        """If it is that service's. None is any service."""
        return next((p for p in self._select("number = ?", number) if service in (None, p.service)), None)

    def unfinished_of_series(self, series: int, most: int) -> list[int]:
        """The numbers of those that are scheduled or being sent."""
        query = (
            "SELECT number FROM publications WHERE series = ? AND state IN ('scheduled', 'sending') LIMIT ?"
        )
        return [number for (number,) in self._database.rows(query, series, most)]

    def due(self, now: int, most: int) -> list[Publication]:
        return list(
            self._select("state = 'scheduled' AND send_at <= ? ORDER BY send_at, number LIMIT ?", now, most)
        )

    def next_due(self) -> int | None:
        row = self._database.one("SELECT min(send_at) FROM publications WHERE state = 'scheduled'")
        return row[0] if row else None

    def count(self, service: str | None = None, *, scheduled: bool) -> int:
        """Of those that are scheduled, or else sending. Only a literal state is sure to use its index."""
        query = f"SELECT count(*) FROM publications WHERE state = '{'scheduled' if scheduled else 'sending'}'"
        rows = self._database.rows
        [(count,)] = rows(query) if service is None else rows(f"{query} AND service = ?", service)
        return int(count)

    def sending(self, from_topic: str, most: int) -> Iterator[Publication]:
        """By topic from that one on, and oldest first within each. A broadcast's topic is "" here."""
        return self._select(
            "state = 'sending' AND topic >= ? ORDER BY topic, as_of LIMIT ?", from_topic, most
        )

    def may_be_active(self, now: int) -> bool:
        """Whether any is being sent or is due. Every transaction asks, so the answer is kept if it can be."""
        if self._database.is_shared:
            return True
        if self._quiet_until is None:
            self._quiet_until = 0 if next(self.sending("", 1), None) else self.next_due() or math.inf
        return now >= self._quiet_until

    def rolled_back(self) -> None:
        self._quiet_until = None

    def active_topics(self, keys: Collection[str], now: int) -> dict[str, set[str]]:
        """For each key, the topics in which one that may have that key is being sent or is due.

        A series' occurrence may be out of its topic's order, so a space and its number stand for its topic.
        """
        topic = "CASE WHEN series IS NULL THEN topic ELSE ' ' || number END"
        among, starts = (
            f"key {self._database.is_among('text')}",
            as_array({key[:_KEY_LENGTH] for key in keys}),
        )
        query = (
            f"SELECT key, {topic} FROM publications WHERE state = 'sending' AND {among} UNION"
            f" SELECT key, {topic} FROM publications WHERE state = 'scheduled' AND {among} AND send_at <= ?"
        )
        found: dict[str, set[str]] = {}
        for start, topic in self._database.rows(query, starts, starts, now):
            found.setdefault(start, set()).add(topic)
        return {key: topics for key in keys if (topics := found.get(key[:_KEY_LENGTH]))} if found else {}

    def reserved(self) -> Iterator[Row]:
        """Each service, and the weight that its publications hold."""
        return self._database.rows(
            "SELECT service, sum(reserved) FROM publications WHERE reserved > 0 GROUP BY service"
        )

    def last_like(self, p: Publication) -> Publication | None:
        """The latest of the recent ones that has its topic and key, and has been released."""
        where = (
            f"number >= coalesce(({_RECENT}), 0) AND topic = ? AND key = ? AND state IN ('sending', 'sent')"
            " ORDER BY number DESC LIMIT 1"
        )
        found = next(self._select(where, p.content.topic or "", (p.key or "")[:_KEY_LENGTH]), None)
        return found if found and found.key == p.key and found.filter == p.filter else None

    def search(
        self, service: str | None, topic: str | None, state: str | None, before: int, limit: int
    ) -> tuple[list[Publication], int | None]:
        """One bounded step of a search, newest first. Also returns the `before` of the next, if any."""
        query = "SELECT number FROM publications WHERE number < ? ORDER BY number DESC LIMIT 1 OFFSET ?"
        [bottom] = self._database.one(query, before, SEARCH_STEP - 1) or [0]
        where = (
            "number >= ? AND number < ? AND coalesce(service = ?, true) AND coalesce(topic = ?, true)"
            " AND coalesce(state = ?, true) ORDER BY number DESC LIMIT ?"
        )
        return list(self._select(where, bottom, before, service, topic, state, limit)), bottom or None

    def prune(self, expired_by: int, most: int) -> None:
        """One that still holds room, as after long downtime, must first end and give that back."""
        query = "SELECT number FROM publications WHERE expires_at <= ? AND reserved = 0 LIMIT ?"
        old = self._database.claim(query, expired_by, most)
        self._database.write_many("DELETE FROM publications WHERE number = ?", old)

    def _select(self, where: str, *values: object) -> Iterator[Publication]:
        rows = list(self._database.rows(f"SELECT {_COLUMNS} FROM publications WHERE {where}", *values))
        return map(self._publication, rows)

    def _publication(self, row: Row) -> Publication:
        """A damaged one has no content and no time to live, so it ends as expired and sends nothing."""
        number, service, topic, state, send_at, as_of, stored, reserved = row

        def read(stored: str) -> Publication:
            p = _decode(stored)
            check_agrees(
                (
                    p.number,
                    p.service,
                    checked(p.content).topic or "",
                    p.state,
                    p.send_at,
                    p.as_of,
                    p.reserved,
                ),
                (number, service, topic, state, send_at, as_of, reserved),
            )
            return p

        return self._database.damaged.read(read, stored, "publications", number) or Publication(
            service=service,
            key=None,
            content=Content(topic=topic or None),
            ttl=0,
            number=number,
            send_at=send_at,
            state=state,
            as_of=as_of,
            reserved=reserved,
        )
