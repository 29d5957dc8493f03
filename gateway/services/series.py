"""Create, query, edit and delete a service's recurring notifications."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import attrs
from msgspec import structs
from twisted.internet.defer import Deferred

from gateway.common.errors import Conflict, Invalid, NotFound, TooLarge, TooMany
from gateway.common.times import DAY, SECOND, to_datetime, to_text
from gateway.config import Service
from gateway.core.ids import Ids
from gateway.core.recurrence import Recurrence
from gateway.core.series import Series
from gateway.engine.transaction import Transaction
from gateway.schema import SeriesPage, SeriesRecord
from gateway.services.idempotency import IdempotencyKey, IdempotencyKeys
from gateway.services.notifications import NotificationService, When
from gateway.services.occurrences import SLICE, Occurrences, needs_of
from gateway.services.paging import fill_page
from gateway.services.revision import Revision
from gateway.services.topics import TopicService
from gateway.store.notifications import Search
from gateway.store.series import SeriesSearch
from gateway.store.store import Store

MAX_SERIES = 100_000  # Active ones, for one service.

T = TypeVar("T")
Schedule = tuple[Recurrence, When | None]  # With when it starts.


@attrs.frozen
class SeriesService:
    """No service means an operator, who sees them all."""

    _store: Store
    _ids: Ids
    _keys: IdempotencyKeys
    _notifications: NotificationService
    _topics: TopicService
    _occurrences: Occurrences
    _keep: int

    def create(
        self, service: Service, draft: Series, start: When | None, key: IdempotencyKey | None
    ) -> Deferred[SeriesRecord]:
        table = self._store.series

        def apply(tx: Transaction) -> SeriesRecord:
            if key and (numbers := self._keys.earlier(key, tx.now)):
                return self._record(self._find(tx, service.name, self._ids.of(numbers[0])))
            s = structs.replace(draft, created_at=tx.now, starts_at=start.resolve(tx.now) if start else 0)
            s.has_token = self._occurrences.token_rights(service.name) is service
            s.at, s.per_day = _first(s, tx.now), s.recurrence.per_day
            self._check_room(service, 1, s.per_day)
            s.number = tx.next_number()
            s.content = structs.replace(s.content, series=s.number)
            s.occurrence = self._occurrences.make(tx, s, s.at)
            if key:
                self._keys.remember(key, [s.number], tx.now)
            table.add_usage(s.service, 1, s.per_day)
            table.prune(tx.now - self._keep, most=10)
            return self._save(s)

        return self._topics.run(apply, lambda: needs_of(draft).subscribers)

    def owns(self, service: str | None, id: str) -> bool:
        return self._get(service, id) is not None

    def status(self, service: str | None, id: str) -> Deferred[SeriesRecord]:
        return self._run(service, id, lambda _, s: self._record(s))

    def edit(
        self,
        service: Service,
        id: str,
        revision: Revision | None,
        reschedule: Callable[[Recurrence], Schedule],
    ) -> Deferred[SeriesRecord]:
        """The scheduled occurrence changes with it. Those that have entered the queue stay as they are."""

        def apply(tx: Transaction, old: Series) -> SeriesRecord:
            if old.state != "active":
                raise Conflict(f"{id} is {old.state}; only an active series can be changed")
            recurrence, start = reschedule(old.recurrence)
            s = structs.replace(old, recurrence=recurrence, per_day=recurrence.per_day)
            if revision:
                model = revision.apply(s.subscriber, s.content, s.ttl)
                s.key, s.content, s.filter = model.key, model.content, revision.filter_or(s.filter)
                s.ttl = s.ttl if revision.ttl is None else revision.ttl
                check_repeatable(s)
            if start or recurrence != old.recurrence:
                s.starts_at = start.resolve(tx.now) if start else s.starts_at
                s.at = _first(s, tx.now)
            self._check_room(service, 0, s.per_day - old.per_day)
            self._occurrences.follow(tx, s, is_moved=s.at != old.at)
            self._store.series.add_usage(s.service, 0, s.per_day - old.per_day)
            return self._save(s)

        return self._run(service.name, id, apply)

    async def delete(self, service: str | None, id: str) -> SeriesRecord:
        """Stop it, and delete those of its occurrences that still wait. It is safe to repeat."""
        by = "its service" if service else "an operator"

        def apply(tx: Transaction, s: Series) -> Series:
            if s.subscriber is None:
                self._topics.stop(tx, s.occurrence or 0)
            else:
                mailbox = tx.mailbox(s.subscriber)
                for n in [n for n in mailbox.live.values() if n.content.series == s.number]:
                    mailbox.delete(n, tx.now, tx, by)
            self.stop(tx, [s], f"deleted by {by}")
            return s

        s: Series = await self._run(service, id, apply)
        if s.subscriber is None:
            await self._delete_publications(s, by)
        return self._record(s)

    def stop(self, tx: Transaction, series: Iterable[Series], why: str) -> int:
        """End those that are active, and count them. The caller deletes their occurrences."""
        active = [s for s in series if s.state == "active"]
        for s in active:
            self._occurrences.end(tx, s, "deleted", why)
        self._store.series.put(active)
        return len(active)

    async def search(self, search: SeriesSearch, cursor: str | None, limit: int) -> SeriesPage:
        async def step(before: int, wanted: int) -> tuple[list[SeriesRecord], int | None]:
            await self._topics.run(lambda _: None)
            found, below = self._store.series.search(search, before, wanted)
            return list(map(self._record, found)), below

        return SeriesPage(*await fill_page(self._ids, cursor, limit, step))

    async def _delete_publications(self, s: Series, by: str) -> None:
        """An earlier one may have been postponed, and its notifications may not have been replaced."""

        def stop_some(tx: Transaction) -> int:
            numbers = self._store.publications.unfinished_of_series(s.number, SLICE)
            return sum(self._topics.stop(tx, number) for number in numbers)

        while await self._topics.run(stop_some) == SLICE:
            pass
        search = Search(service=s.service, series=s.number)
        await self._notifications.delete_found(search, after=s.number, by=by)

    def _run(self, service: str | None, id: str, apply: Callable[[Transaction, Series], T]) -> Deferred[T]:
        def subscribers() -> Collection[str]:
            return needs_of(s).subscribers if (s := self._get(service, id)) else ()

        return self._topics.run(lambda tx: apply(tx, self._find(tx, service, id)), subscribers)

    def _get(self, service: str | None, id: str) -> Series | None:
        return self._store.series.get(self._ids.number(id) or 0, service)

    def _find(self, tx: Transaction, service: str | None, id: str) -> Series:
        """The series, brought up to now."""
        if (s := self._get(service, id)) is None:
            raise NotFound("id: this service has no such series")
        if s.state == "active" and s.at <= tx.now:
            self._occurrences.advance(tx, [s])
        return s

    def _save(self, s: Series) -> SeriesRecord:
        self._store.series.put([s])
        self._occurrences.plan()
        return self._record(s)

    def _check_room(self, service: Service, more: int, more_per_day: int) -> None:
        """Nobody is there to refuse an occurrence, so a service's series must fit its rate in advance."""
        active, per_day = self._store.series.usage(service.name)
        if more and active + more > MAX_SERIES:
            raise TooMany(f"repeat: a service may have {MAX_SERIES} active series", retry_after=60)
        rate, total = service.rate, per_day + more_per_day
        if rate and more_per_day > 0 and total * rate.period > rate.count * DAY:
            raise TooLarge(
                f"repeat: this service's series would recur {total} times a day, and its rate is {rate}"
            )

    def _record(self, s: Series) -> SeriesRecord:
        content, rule, is_active = s.content, s.recurrence, s.state == "active"
        reason = s.problem or "its last occurrence has been due"
        if is_active:
            reason = f"next at {to_text(s.at)}" + (
                f", unless it is refused: {s.problem}" if s.problem else ""
            )
        return SeriesRecord(
            id=self._ids.of(s.number),
            state=s.state,
            reason=reason,
            repeat=rule.repeat,
            zone=rule.zone,
            until=None if rule.until is None else to_datetime(rule.until),
            next_at=to_datetime(s.at) if is_active else None,
            next_id=self._ids.of(s.occurrence) if s.occurrence else None,
            service=s.service,
            subscriber=s.subscriber,
            topic=content.topic,
            filter=s.filter,
            url=content.url,
            channel=content.channel,
            alert=content.alert,
            invalidate=content.invalidate,
            remove_alert=content.remove_alert,
            ttl=s.ttl / SECOND or None,
            callback_url=content.callback_url,
            created_at=to_datetime(s.created_at),
        )


def check_repeatable(s: Series) -> Series:
    if s.content.withdraws:
        raise Invalid("remove_alert: an alert can be withdrawn by its ID only once, so this cannot repeat")
    return s


def _first(s: Series, now: int) -> int:
    if (at := s.recurrence.first_after(max(now, s.starts_at - 1))) is None:
        field = "repeat" if s.recurrence.until is None else "until"
        raise Invalid(f"{field}: the series would have no occurrence to come")
    return at
