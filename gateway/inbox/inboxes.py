"""Read, acknowledge and mark web subscribers' inboxes, which all of a subscriber's browsers share.

An entry's sequence number is its cursor, so a scheduled one takes its place when it is released.
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import TypeVar

import attrs
from twisted.internet.defer import Deferred

from gateway.common.errors import Conflict, Invalid, Unauthenticated
from gateway.core.ids import Ids
from gateway.core.inbox import Entry, Inbox
from gateway.core.mailbox import Mailbox
from gateway.core.notification import Notification
from gateway.engine.backend import Backend
from gateway.engine.batcher import Batcher
from gateway.engine.events import AlertsMarked
from gateway.engine.transaction import Needs, Transaction
from gateway.inbox.updates import CAPACITY, InboxUpdates, describe
from gateway.schema import Badge, Changed, InboxAlert, InboxView, Profile
from gateway.store.store import Store

T = TypeVar("T")


@attrs.frozen
class Inboxes:
    _store: Store
    _ids: Ids
    _batcher: Batcher
    _backend: Backend
    _updates: InboxUpdates

    def is_web(self, subscriber: str) -> bool:
        return self._store.subscribers.network(subscriber) == "web"

    def set_profile(self, tx: Transaction, mailbox: Mailbox, profile: Profile) -> None:
        """Store a profile. What is pending moves into the inbox or out of it, as the network says."""
        self.update(tx)  # So that nothing of this transaction is shown twice.
        was_web, is_web = self.is_web(mailbox.subscriber), profile.network == "web"
        tx.inbox_position = len(tx.log)
        self._store.subscribers.put(mailbox.subscriber, profile)
        if is_web != was_web:
            self.forget(mailbox.subscriber)  # Its inbox may gain entries that are older than its oldest.
            live = sorted(mailbox.live.values(), key=attrgetter("sequence"))
            self._updates.apply(tx, live if is_web else [], [] if is_web else live)

    def update(self, tx: Transaction) -> None:
        """Apply to the inboxes what has happened in the queue since the last call."""
        while self._store.subscribers.may_have_web and tx.inbox_position < len(tx.log):
            # Showing one can end others, which adds to the log.
            log, tx.inbox_position = tx.log[tx.inbox_position :], len(tx.log)
            on_the_web = self._store.subscribers.on_the_web({n.subscriber for _, _, n in log})
            queued = [n for kind, _, n in log if kind == "queued" and n.subscriber in on_the_web]
            ended = [
                n
                for kind, _, n in log
                if kind == "finished" and n.state != "delivered" and n.subscriber in on_the_web
            ]
            if queued or ended:
                self._updates.apply(tx, queued, ended)

    def announce(self, tx: Transaction, model: Notification, numbers: dict[str, int]) -> None:
        self.update(tx)
        self._updates.announce(tx, model, numbers)

    def forget(self, subscriber: str) -> None:
        """Drop what is remembered of an inbox."""
        self._store.alerts.sizes.forget(subscriber)

    # What browsers do.

    def view(self, subscriber: str, then: Callable[[InboxView], T]) -> Deferred[T]:
        """Read the inbox. `then` runs between commits, so a stream that it adds misses nothing."""

        def look(_: object) -> T:
            entries = Inbox(self._store.alerts.all(subscriber), CAPACITY).newest_first()
            alerts = [self.alert(subscriber, entry) for entry in entries]
            # One may have been added since our commit.
            cursor = self._ids.of(max([self._backend.last_number, *(e.sequence for e in entries[:1])]))
            return then(InboxView(subscriber, alerts, Badge(*Inbox.badge(entries)), cursor))

        return self._batcher.run(lambda tx: self._open(tx, subscriber), Needs([subscriber]), look)

    def acknowledge(self, subscriber: str, ids: Iterable[str], cursor: str | None) -> Deferred[int]:
        """Those with these IDs, and all up to the cursor."""
        numbers = set(map(self._ids.number, ids))
        last = 0 if cursor is None else self._ids.number(cursor)

        def apply(tx: Transaction) -> int:
            if last is None or last > tx.last_number:
                raise Invalid("cursor: not one from this gateway")
            mailbox = self._open(tx, subscriber)
            pending = (each for each in mailbox.live.values() if each.state == "pending")
            shown = [each for each in pending if each.number in numbers or each.sequence <= last]
            self._deliver(mailbox, (each.number for each in shown), tx)
            return len(shown)

        return self._batcher.run(apply, Needs([subscriber]))

    def mark(self, subscriber: str, chosen: Callable[[Entry], bool], *, delete: bool) -> Deferred[Changed]:
        """Mark entries read, or delete them. Either way the user has seen them."""

        def apply(tx: Transaction) -> Changed:
            mailbox = self._open(tx, subscriber)
            inbox = Inbox(entries := self._store.alerts.all(subscriber), CAPACITY)
            change = inbox.remove if delete else partial(inbox.mark_read, now=tx.now)
            changed = Changed([each.id for each in inbox.newest_first() if chosen(each) and change(each.key)])
            self._store.alerts.save({subscriber: entries})
            numbers = list(filter(None, map(self._ids.number, changed.ids)))
            if not delete:
                tx.read += [(tx.now, number) for number in numbers]
                for notification in filter(None, map(mailbox.live.get, numbers)):
                    notification.read_at = tx.now  # For its callback.
            self._deliver(mailbox, numbers, tx)
            if changed.ids:
                tx.events.append(AlertsMarked(subscriber, "removed" if delete else "read", changed))
            return changed

        return self._batcher.run(apply, Needs([subscriber]))

    def alert(self, subscriber: str, entry: Entry) -> InboxAlert:
        mailbox = self._backend.queue.mailboxes.get(subscriber)
        is_live = mailbox is not None and self._ids.number(entry.id) in mailbox.live
        return describe(
            entry, self._ids, acknowledged=not is_live and entry.sequence <= self._backend.last_number
        )

    def _open(self, tx: Transaction, subscriber: str) -> Mailbox:
        mailbox, table = tx.mailbox(subscriber), self._store.subscribers
        if not self.is_web(subscriber):
            profile = table.profile(subscriber)
            if profile is None:
                raise Unauthenticated("Authorization: the token's subscriber has been deleted")
            if profile.network or profile.address:
                raise Conflict(f"the subscriber {subscriber} is a handset; PUT its network as web first")
            mailbox.detach(tx)
            self.set_profile(tx, mailbox, Profile(network="web"))
        self.update(tx)
        return mailbox

    def _deliver(self, mailbox: Mailbox, numbers: Iterable[int | None], tx: Transaction) -> None:
        for notification in list(filter(None, (mailbox.live.get(number or 0) for number in numbers))):
            mailbox.finish(notification, "delivered", "a browser acknowledged it", tx.now, tx)
