"""Submit, replace, cancel and query pushes by the push-id that their PAP initiator gave them."""

from collections.abc import Callable
from functools import partial

import attrs
from msgspec import structs
from twisted.internet.defer import Deferred

from gateway.core.notification import Notification
from gateway.engine.batcher import Answer, Batcher, Job
from gateway.engine.transaction import Needs, Transaction
from gateway.services.notifications import NotificationService
from gateway.services.records import Records
from gateway.store.notifications import NotificationTable
from gateway.wire.pap.requests import Code, Push, Refusal


@attrs.frozen
class PapService:
    _table: NotificationTable
    _batcher: Batcher
    _notifications: NotificationService
    _records: Records
    _reuse_push_ids: bool

    def submit(
        self, push: Push, drafts: list[Notification], describe: Callable[[int], object], answer: Answer
    ) -> None:
        """Accept it for all its recipients or none. `describe` is told the time, once that is durable.

        `answer` is called before the push is sent.
        """

        def needs() -> Needs:
            service = drafts[0].service
            own = Needs([n.subscriber for n in drafts], f"push\n{service}\n{push.push_id}")
            earlier = push.replaces, push.push_id if self._reuse_push_ids else None
            return self._needs(service, own, *filter(None, earlier))

        self._table.expect_reference(drafts[0].service, push.push_id)
        self._batcher.add(
            Job(partial(self._accept, push, drafts), needs, answer, describe, answers_early=True)
        )

    def cancel(
        self, service: str, push_id: str, subscribers: set[str] | None
    ) -> Deferred[list[tuple[Notification, Code]]]:
        """Gives how it went for each recipient that is among `subscribers`. None means all."""

        def apply(tx: Transaction) -> list[tuple[Notification, Code]]:
            results = []
            for n in self._known(tx, service, push_id):
                if subscribers is not None and n.subscriber not in subscribers:
                    continue
                if _can_cancel(tx, n):
                    tx.mailbox(n.subscriber).delete(n, tx.now, tx)
                    results.append((n, Code.OK))
                else:
                    results.append((n, Code.CANCELLATION_NOT_POSSIBLE if n.stamp else Code.NOT_POSSIBLE))
            return results

        return self._batcher.run(apply, partial(self._needs, service, Needs(), push_id))

    def status(self, service: str, push_id: str) -> Deferred[list[tuple[Notification, str]]]:
        """Gives each recipient's notification, and why it waits or ended."""
        return self._batcher.run(
            lambda tx: self._known(tx, service, push_id),
            partial(self._needs, service, Needs(), push_id),
            lambda _: [(n, n.reason or self._records.why_waiting(n)) for n in self._stored(service, push_id)],
        )

    def _needs(self, service: str, own: Needs, *push_ids: str) -> Needs:
        """Add the recipients of these pushes. Those of one that is not stored yet are locked already."""
        others = [n.subscriber for push_id in push_ids for n in self._stored(service, push_id)]
        return Needs([*own.subscribers, *others], own.name)

    def _accept(self, push: Push, drafts: list[Notification], tx: Transaction) -> int:
        service, notifications = drafts[0].service, list(map(structs.replace, drafts))
        if self._is_taken(tx, service, push.push_id):
            raise Refusal(Code.DUPLICATE_PUSH_ID, "push-id: this service has already used it")
        if push.before is not None or push.after is not None:
            _schedule(push, notifications, tx.now)
        replaced = {}  # What can still be cancelled of the push to be replaced, by subscriber.
        if push.replaces:
            found = (self._known if push.pending_only else self._find)(tx, service, push.replaces)
            replaced = {n.subscriber: n for n in found if _can_cancel(tx, n)}
            if push.pending_only:
                notifications = [n for n in notifications if n.subscriber in replaced]
            if not notifications:
                why = "replace-push-id: that push no longer waits for any of these recipients"
                raise Refusal(Code.CANCELLATION_NOT_POSSIBLE, why)
        self._notifications.accept(tx, notifications)
        tx.pap_pushes[service, push.push_id] = notifications
        for new in notifications if replaced else ():
            if old := replaced.get(new.subscriber):
                why = f"replaced by the push {push.push_id}"
                tx.mailbox(old.subscriber).replace(old, new, why, tx.now, tx)
        return tx.now

    def _is_taken(self, tx: Transaction, service: str, push_id: str) -> bool:
        if (service, push_id) not in tx.pap_pushes and not self._table.has_reference(service, push_id):
            return False
        return not self._reuse_push_ids or any(_is_live(tx, n) for n in self._find(tx, service, push_id))

    def _known(self, tx: Transaction, service: str, push_id: str) -> list[Notification]:
        if found := self._find(tx, service, push_id):
            return found
        why = f"this service has no push {push_id}; finished ones are kept for a limited time"
        raise Refusal(Code.PUSH_ID_NOT_FOUND, why)

    def _find(self, tx: Transaction, service: str, push_id: str) -> list[Notification]:
        """A push's notifications, with their mailboxes brought up to now. Live ones are the queue's own."""
        found = tx.pap_pushes.get((service, push_id)) or self._stored(service, push_id)
        return [tx.mailbox(n.subscriber).live.get(n.number, n) for n in found]

    def _stored(self, service: str, push_id: str) -> list[Notification]:
        """Those of the latest push with this id, which may have been used any number of times."""
        found: dict[str, Notification] = {}
        accepted_at = None
        for n in self._table.by_reference(service, push_id):
            if n.subscriber in found or accepted_at not in (None, n.created_at):
                break
            found[n.subscriber], accepted_at = n, n.created_at
        return list(reversed(found.values()))


def _is_live(tx: Transaction, n: Notification) -> bool:
    return n.number in tx.mailbox(n.subscriber).live


def _can_cancel(tx: Transaction, n: Notification) -> bool:
    return not n.stamp and _is_live(tx, n)


def _schedule(push: Push, notifications: list[Notification], now: int) -> None:
    enters_at = max(now, push.after or now)
    if push.before is not None and push.before <= now:
        raise Refusal(Code.FORBIDDEN, "deliver-before-timestamp: that time has passed")
    if push.before is not None and push.before <= enters_at:
        raise Refusal(Code.BAD_REQUEST, "deliver-before-timestamp: not later than deliver-after-timestamp")
    for notification in notifications:
        notification.send_at = push.after
        if push.before is not None:
            notification.ttl = min(notification.ttl, push.before - enters_at)
