"""Submit, query, edit and delete notifications for a service."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import attrs
from msgspec import structs
from twisted.internet.defer import Deferred

from gateway.common import urls
from gateway.common.errors import Conflict, Invalid, NotFound
from gateway.common.times import END_OF_TIME
from gateway.config import Settings
from gateway.core.ids import Ids
from gateway.core.mailbox import Mailbox
from gateway.core.notification import Notification
from gateway.engine.backend import Backend
from gateway.engine.batcher import BATCH_SIZE, Answer, Batcher, Job
from gateway.engine.transaction import Needs, Transaction
from gateway.schema import Page, Record
from gateway.services.idempotency import IdempotencyKey, IdempotencyKeys
from gateway.services.paging import fill_page
from gateway.services.quotas import Quotas
from gateway.services.records import Records
from gateway.services.revision import Revision
from gateway.store.notifications import Search
from gateway.store.store import Store

_MISSING = "id: this service has no such notification; finished ones are kept for a limited time"


@attrs.frozen
class When:
    """A time, or a delay from the instant at which the request is applied."""

    amount: int
    is_delay: bool

    def resolve(self, now: int) -> int:
        at = now + self.amount if self.is_delay else self.amount
        if at >= END_OF_TIME:
            raise Invalid(f"{'delay' if self.is_delay else 'send_at'}: reaches past the year 9999")
        return at


@attrs.frozen
class UrlMatch:
    """One URL in normal form, or everything under it."""

    url: str
    is_prefix: bool

    @classmethod
    def read(cls, url: str, *, as_prefix: bool) -> "UrlMatch":
        return cls(urls.normalise_prefix(url, "prefix") if as_prefix else urls.normalise(url), as_prefix)

    def covers(self, key: str | None) -> bool:
        return key is not None and (urls.is_under(key, self.url) if self.is_prefix else key == self.url)


Draft = tuple[Notification, When | None]
_Rule = Callable[[Mailbox, Notification, Transaction], None]
T = TypeVar("T")


@attrs.frozen
class NotificationService:
    _settings: Settings
    _store: Store
    _ids: Ids
    _batcher: Batcher
    _backend: Backend
    _quotas: Quotas
    _keys: IdempotencyKeys
    _records: Records

    def submit(
        self,
        drafts: list[Draft],
        describe: Callable[[list[Notification]], T],
        key: IdempotencyKey | None = None,
    ) -> Deferred[T]:
        """Accept all or none. `describe` is called once they are durable, or with what `key` made before."""
        result: Deferred[T] = Deferred()
        self.submit_and_answer(drafts, describe, key, result.callback)
        return result

    def submit_and_answer(
        self,
        drafts: list[Draft],
        describe: Callable[[list[Notification]], object],
        key: IdempotencyKey | None,
        answer: Answer,
    ) -> None:
        def apply(tx: Transaction) -> Iterable[Notification]:
            if key and (numbers := self._keys.earlier(key, tx.now)) is not None:
                return self._store.notifications.among(numbers)  # Lazily, so after this commit.
            accepted = []
            for draft, when in drafts:
                accepted.append(structs.replace(draft, send_at=when.resolve(tx.now) if when else None))
            self.accept(tx, accepted)
            if key:
                self._keys.remember(key, [n.number for n in accepted], tx.now)
            return accepted

        def needs() -> Needs:
            return Needs([draft.subscriber for draft, _ in drafts], key.name if key else None)

        if key:
            self._keys.expect(key)
        self._batcher.add(
            Job(apply, needs, answer, (lambda found: describe(list(found))) if key else describe)
        )

    def accept(self, tx: Transaction, notifications: list[Notification]) -> None:
        """Put one service's validated notifications in their mailboxes, all or none."""
        mailboxes, is_tight = [], False
        for n in notifications:
            mailboxes.append(mailbox := tx.mailbox(n.subscriber))
            is_tight = (
                is_tight
                or isinstance(n.content.invalidate, tuple)
                or not self._quotas.has_room(tx, mailbox, len(notifications))
            )
            if n.content.callback_url is not None:
                self._quotas.check_callback(n.service, n.content)
            if self._settings.refuse_unknown_subscribers:
                self.check_known(n.subscriber)
        if is_tight:
            self._quotas.check(tx, zip(mailboxes, notifications, strict=True))
        for index, mailbox in enumerate(mailboxes):
            mailbox.submit(notifications[index], tx.now, tx)

    def check_known(self, subscriber: str) -> None:
        if not self._store.subscribers.knows(subscriber):
            raise NotFound(
                f"subscriber: {subscriber} is unknown, and this gateway refuses unknown subscribers"
            )

    def status(self, service: str | None, id: str) -> Deferred[Record]:
        """Here and in `delete`, no service means an operator, who sees them all."""
        return self._change(service, id, None)

    def delete(self, service: str | None, id: str) -> Deferred[Record]:
        by = "its service" if service else "an operator"
        return self._change(service, id, lambda mailbox, n, tx: mailbox.delete(n, tx.now, tx, by))

    def edit(self, service: str, id: str, revision: Revision | None, when: When | None) -> Deferred[Record]:
        def rule(mailbox: Mailbox, n: Notification, tx: Transaction) -> None:
            if n.state != "scheduled":
                raise Conflict(
                    f"{id} has already entered the queue; only a scheduled notification can be changed"
                )
            model = revision.apply(n.subscriber, n.content, n.ttl) if revision else None
            self.change(tx, n, model, when.resolve(tx.now) if when else None)

        return self._change(service, id, rule)

    def change(self, tx: Transaction, n: Notification, model: Notification | None, at: int | None) -> None:
        """Give a scheduled notification the content and TTL of a validated one, or another time, or both."""
        mailbox = tx.mailbox(n.subscriber)
        if model:
            if model.content.callback_url is not None:
                self._quotas.check_callback(n.service, model.content)
            if model.content.places > n.content.places:
                self._quotas.check(tx, [(mailbox, structs.replace(model, key=None))])
            if (growth := model.weight - n.weight) > 0:
                self._quotas.check_total(tx, n.service, growth)
            if not (tx.accepted and n.number >= tx.accepted[0].number):  # Else the commit weighs it.
                tx.reserved[n.service] = tx.reserved.get(n.service, 0) + growth
            mailbox.edit(n, model, tx.now, tx)
        if at is not None:
            mailbox.move(n, at, tx.now, tx)

    def delete_matching(self, service: str, subscriber: str, match: UrlMatch | None) -> Deferred[int]:
        """Delete this service's for one subscriber: those that match, or all."""

        def apply(tx: Transaction) -> int:
            mailbox = tx.mailbox(subscriber)
            if match is None:
                found = list(mailbox.live.values())
            else:
                found = mailbox.under(match.url) if match.is_prefix else mailbox.with_key(match.url)
            own = [notification for notification in found if notification.service == service]
            for notification in own:
                mailbox.delete(notification, tx.now, tx)
            return len(own)

        return self._batcher.run(apply, Needs([subscriber]))

    async def delete_found(
        self, search: Search, match: UrlMatch | None = None, *, after: int = 0, by: str = "its service"
    ) -> int:
        """Delete the live ones that a search finds, a slice in each batch. None is numbered below `after`."""

        def delete(found: list[tuple[str, int]], tx: Transaction) -> int:
            live = [n for subscriber, number in found if (n := tx.mailbox(subscriber).live.get(number))]
            chosen = [n for n in live if match is None or match.covers(n.key)]
            for n in chosen:
                tx.mailbox(n.subscriber).delete(n, tx.now, tx, by)
            return len(chosen)

        step, count = partial(self._store.notifications.search, attrs.evolve(search, is_live=True)), 0
        before: int | None = 1 << 62
        while before is not None and before > after:
            page, below = await self._batcher.read(partial(step, before, BATCH_SIZE))
            before = page[-1].number if len(page) == BATCH_SIZE else below
            if found := [(n.subscriber, n.number) for n in page]:
                count += await self._batcher.run(partial(delete, found), Needs([each for each, _ in found]))
        return count

    async def search(
        self, search: Search, cursor: str | None, limit: int, most_steps: int | None = None
    ) -> Page:
        """A long search reads one slice of the history in each batch, so it holds nobody up."""
        subscriber = search.subscriber

        def catch_up(tx: Transaction) -> int:
            if subscriber is None:
                tx.queue.advance(tx.now, tx, BATCH_SIZE)
            else:
                tx.mailbox(subscriber)
            return tx.now

        def has_caught_up(now: int) -> bool:
            """Asked after the commit, since the mailboxes that were advanced are only then filed again."""
            return (
                subscriber is not None or (deadline := self._backend.queue.deadline) is None or deadline > now
            )

        async def step(before: int, wanted: int) -> tuple[list[Record], int | None]:
            needs = Needs([subscriber]) if subscriber else Needs(due=True)
            while not await self._batcher.run(catch_up, needs, has_caught_up):
                pass
            found, below = self._store.notifications.search(search, before, wanted)
            self._backend.read_ahead(n.subscriber for n in found if not n.reason)
            return list(map(self._records.of, found)), below

        return Page(*await fill_page(self._ids, cursor, limit, step, most_steps))

    def _change(self, service: str | None, id: str, rule: _Rule | None) -> Deferred[Record]:
        """Bring its mailbox up to now, apply a rule that needs it live, and give its record."""
        table, number = self._store.notifications, self._ids.number(id) or 0
        found: list[str] = []  # A notification's subscriber never changes, so one lookup is enough.

        def needs() -> Needs:
            if not found and (subscriber := table.subscriber_of(number, service)):
                found.append(subscriber)
            return Needs(found)

        def apply(tx: Transaction) -> Notification | None:
            if not needs().subscribers:
                raise NotFound(_MISSING)
            mailbox = tx.mailbox(found[0])
            notification = mailbox.live.get(number)
            if notification and rule:
                rule(mailbox, notification, tx)
            return notification

        def answer(live: Notification | None) -> Record:
            notification = live or table.get(number)
            if notification is None:
                raise NotFound(_MISSING)
            if rule and not live:
                raise Conflict(f"{id} has already finished as {notification.state}: {notification.reason}")
            return self._records.of(notification)

        table.expect_number(number)
        return self._batcher.run(apply, needs, answer)
