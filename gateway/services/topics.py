"""Publish to topics: accept, query, edit and delete a publication."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

import attrs
from msgspec import structs
from twisted.internet.defer import Deferred

from gateway.common.errors import Conflict, NotFound, TooMany
from gateway.common.times import SECOND, to_datetime, to_text
from gateway.core.ids import Ids
from gateway.core.publication import Publication, reference
from gateway.engine.batcher import Batcher
from gateway.engine.transaction import Needs, Transaction
from gateway.schema import PublicationPage, PublicationQuery, PublicationRecord
from gateway.services.copies import reserve
from gateway.services.fan_out import FanOut
from gateway.services.idempotency import IdempotencyKey, IdempotencyKeys
from gateway.services.latest_versions import PUBLICATIONS
from gateway.services.notifications import When
from gateway.services.paging import fill_page
from gateway.services.quotas import Quotas, take_overflow
from gateway.services.revision import Revision
from gateway.store.engine import Row
from gateway.store.notifications import weigh
from gateway.store.store import Store

MAX_WAITING = 100_000  # Publications that are scheduled, and as many that are sending.

_COPIES = 1000  # How many of a publication's notifications one job looks at.
_BEHIND = object()

T = TypeVar("T")


@attrs.frozen
class TopicService:
    _store: Store
    _ids: Ids
    _batcher: Batcher
    _quotas: Quotas
    _keys: IdempotencyKeys
    _fan_out: FanOut
    _keep: int
    _free: Counter[bool] = attrs.Factory(Counter)  # How many more surely fit, by whether they are scheduled.

    def publish(
        self, draft: Publication, when: When | None, key: IdempotencyKey | None = None
    ) -> Deferred[PublicationRecord]:
        """A small audience has it by the time this answers, unless the batch has many publications."""

        def apply(tx: Transaction) -> PublicationRecord:
            if key and (numbers := self._keys.earlier(key, tx.now)):
                return self._record(self._find(draft.service, self._ids.of(numbers[0])))
            p = self.accept(tx, draft, max(tx.now, when.resolve(tx.now)) if when else tx.now)
            if key:
                self._keys.remember(key, [p.number], tx.now)
            return self._record(p)

        return self.run(apply, lambda: self._fan_out.first_recipients(draft.content.topic))

    def accept(self, tx: Transaction, draft: Publication, send_at: int) -> Publication:
        """Store a validated publication, if there is room for its audience."""
        if draft.content.callback_url is not None:
            self._quotas.check_callback(draft.service, draft.content)
        self._check_withdrawal(draft, send_at)
        reserved = self._room_needed(tx, draft, is_due=send_at == tx.now)
        if reserved or not draft.key:
            self._quotas.check_total(tx, draft.service, max(1, reserved))
        self._take_place(tx, draft.service, scheduled=send_at > tx.now)
        number = tx.next_number()
        self._store.publications.prune(tx.now - self._keep, most=10)
        self._store.contents.prune(tx.now, self._keep, most=10)
        content = structs.replace(draft.content, publication=number)
        p = structs.replace(draft, number=number, content=content, created_at=tx.now, send_at=send_at)
        reserve(tx, p, reserved)
        return self._add(tx, p)

    def change(
        self, tx: Transaction, p: Publication, draft: Publication | None, at: int | None
    ) -> Publication:
        """Give a scheduled publication what a validated one says, or another time, or both."""
        self._check_withdrawal(draft or p, p.send_at if at is None else at)
        if draft:
            if draft.content.callback_url is not None:
                self._quotas.check_callback(draft.service, draft.content)
            reserved = self._room_needed(tx, draft, is_due=False)
            if reserved > p.reserved:
                self._quotas.check_total(tx, p.service, reserved - p.reserved)
            p.content = structs.replace(draft.content, publication=p.number)
            p.key, p.ttl, p.filter = draft.key, draft.ttl, draft.filter
            reserve(tx, p, reserved)
        p.send_at = p.send_at if at is None else max(tx.now, at)
        return self._add(tx, p)

    def owns(self, service: str | None, id: str) -> bool:
        """Here and below, no service means an operator, who sees them all."""
        return self._store.publications.get(self._ids.number(id) or 0, service) is not None

    async def status(self, service: str | None, id: str) -> PublicationRecord:
        p, newest = await self.run(lambda tx: (self._find(service, id), tx.last_number))
        states, after = Counter[str](), 0
        while after is not None:
            copies, after = await self._copies(p, after)
            for number, state, is_read in copies:
                if number <= newest:  # Later slices are not in its `count` either.
                    states.update([state, "read"] if is_read else [state])
        return structs.replace(self._record(p), states=dict(states))

    def edit(
        self, service: str, id: str, revision: Revision | None, when: When | None
    ) -> Deferred[PublicationRecord]:
        def apply(tx: Transaction) -> PublicationRecord:
            p, draft = self._find(service, id), None
            if p.state != "scheduled":
                raise Conflict(f"{id} is {p.state}; only a scheduled one can be changed")
            if revision:
                draft = Publication.like(revision.apply(None, p.content, p.ttl), revision.filter_or(p.filter))
            return self._record(self.change(tx, p, draft, when.resolve(tx.now) if when else None))

        return self.run(apply)

    async def delete(self, service: str | None, id: str) -> PublicationRecord:
        """Stop it, and delete those of its notifications that still wait. It is safe to repeat."""
        p, after = await self.run(lambda tx: self._fan_out.stop(tx, self._find(service, id))), 0
        while after is not None:
            _, after = await self._copies(p, after, delete=True)
        return await self.status(service, id)

    def stop(self, tx: Transaction, number: int) -> bool:
        """Stop a publication that is scheduled or being sent. Says whether it was."""
        p = self._store.publications.get(number, None)
        return bool(p and p.state in ("scheduled", "sending") and self._fan_out.stop(tx, p))

    async def search(self, service: str | None, query: PublicationQuery) -> PublicationPage:
        async def step(before: int, wanted: int) -> tuple[list[PublicationRecord], int | None]:
            await self.run(lambda _: None)
            found, below = self._store.publications.search(service, query.topic, query.state, before, wanted)
            return list(map(self._record, found)), below

        return PublicationPage(*await fill_page(self._ids, query.cursor, query.limit, step))

    def run(
        self, apply: Callable[[Transaction], T], subscribers: Callable[[], Collection[str]] = tuple
    ) -> Deferred[T]:
        """Run a job once all that is due has been released, which after downtime may take some batches."""
        answer = self._batcher.run(
            lambda tx: apply(tx) if self._fan_out.release_due(tx) else _BEHIND,
            lambda: Needs(subscribers(), PUBLICATIONS),
        )
        return answer.addCallback(
            lambda result: self.run(apply, subscribers) if result is _BEHIND else result
        )

    def _add(self, tx: Transaction, p: Publication) -> Publication:
        if p.key is None and p.content.alert:  # So that one key withdraws all its copies.
            p.key = self._ids.of(p.number)
        return self._fan_out.add(tx, p)

    def _check_withdrawal(self, p: Publication, at: int) -> None:
        """An alert that is withdrawn before its time is stopped, which cannot be for only some."""
        alert = self._fan_out.withdrawn_early(p, at)
        if alert and p.filter not in (None, alert.filter):
            raise Conflict("filter: that alert will still be scheduled then; edit its filter, or delete it")

    def _room_needed(self, tx: Transaction, p: Publication, *, is_due: bool) -> int:
        """The weight of all its notifications. Where that does not fit, less what they surely replace."""
        each = weigh(p.content)
        weight = each * self._store.subscriptions.count(p.content.topic, p.filter)
        may_replace = is_due and p.key and not p.content.may_leave_several
        if (
            may_replace
            and not self._quotas.fits(tx, p.service, weight)
            and (last := self._store.publications.last_like(p))
        ):
            weight -= last.reserved + each * self._store.notifications.count_live(
                last.service, reference(last.number)
            )
        return max(0, weight)

    def _take_place(self, tx: Transaction, service: str, *, scheduled: bool) -> None:
        """Counting is slow, so it is done only when the places found last time are used up."""
        if self._free[scheduled] <= 0 and scheduled not in tx.publications_counted:
            tx.publications_counted += (scheduled,)
            self._free[scheduled] = MAX_WAITING - self._store.publications.count(scheduled=scheduled)
        count_own = partial(self._store.publications.count, service, scheduled=scheduled)
        if (free := self._free[scheduled]) <= 0 and not take_overflow(
            tx, (scheduled, service), MAX_WAITING, MAX_WAITING - free, count_own
        ):
            state = "scheduled" if scheduled else "being sent"
            raise TooMany(f"{MAX_WAITING} sends to topics are {state} already", retry_after=10)
        self._free[scheduled] -= 1

    def _find(self, service: str | None, id: str) -> Publication:
        if p := self._store.publications.get(self._ids.number(id) or 0, service):
            return p
        raise NotFound("id: this service has no such publication")

    def _copies(self, p: Publication, after: int, *, delete: bool = False) -> Deferred[tuple[list[Row], Any]]:
        """Gives the number, state and read mark of its next notifications, and where to go on, if at all."""

        def look_up() -> list[Row]:
            return self._store.notifications.made_by(p.service, reference(p.number), after, _COPIES)

        def apply(tx: Transaction) -> tuple[list[Row], int | None]:
            rows = look_up()
            for number, subscriber, state, _ in rows:
                if state is None and (n := (mailbox := tx.mailbox(subscriber)).live.get(number)) and delete:
                    mailbox.delete(n, tx.now, tx)
            ended = {n.number: n.state for n in tx.finished}
            copies = [
                (number, state or ended.get(number, "pending"), read) for number, _, state, read in rows
            ]
            return copies, rows[-1][0] if len(rows) == _COPIES else None

        return self._batcher.run(apply, lambda: Needs([row[1] for row in look_up() if row[2] is None]))

    def _record(self, p: Publication) -> PublicationRecord:
        content, made = p.content, f"it has made {p.count} notification{'' if p.count == 1 else 's'}"
        return PublicationRecord(
            id=self._ids.of(p.number),
            state=p.state,
            reason=f"scheduled for {to_text(p.send_at)}" if p.state == "scheduled" else made,
            service=p.service,
            topic=content.topic,
            filter=p.filter,
            url=content.url,
            channel=content.channel,
            alert=content.alert,
            invalidate=content.invalidate,
            remove_alert=content.remove_alert,
            ttl=p.ttl / SECOND,
            callback_url=content.callback_url,
            created_at=to_datetime(p.created_at),
            send_at=to_datetime(p.send_at),
            expires_at=to_datetime(p.expires_at),
            count=p.count,
            series=None if content.series is None else self._ids.of(content.series),
        )
