"""Make a slice of a publication's notifications, or have streams hear of them first.

Making a copy costs more than writing it to a stream. So where it is certain that each copy of a slice will
simply enter its mailbox, the slice can be *assigned*: one small row fixes its numbers and its time, and
streams hear of it once that is committed. It is made later, as of that time, before any other job is applied.
Nobody can then tell the difference, and after a crash it is made at the start.
"""

from collections.abc import Mapping

import attrs

from gateway.core import topics
from gateway.core.mailbox import Mailbox
from gateway.core.notification import Notification
from gateway.core.publication import Assignment, Place, Publication
from gateway.engine.transaction import Transaction
from gateway.inbox.inboxes import Inboxes
from gateway.services.latest_versions import LatestVersions
from gateway.services.quotas import Quotas
from gateway.store.notifications import weigh
from gateway.store.store import Store
from gateway.store.topics import Audience


@attrs.frozen
class Copies:
    _store: Store
    _quotas: Quotas
    _versions: LatestVersions
    _inboxes: Inboxes

    def make(self, tx: Transaction, p: Publication, audience: Audience) -> None:
        recipients = _recipients(p, audience)
        self._submit(tx, p, p.notifications(recipients, tx.now, weigh), recipients)

    def assign(self, tx: Transaction, p: Publication, audience: Audience) -> bool:
        """Assign the slice, if nothing about it is left to decide. Says whether it has."""
        recipients, queue = _recipients(p, audience), tx.queue
        if not (
            recipients
            and p.content.alert
            and tx.now < p.expires_at
            and queue.decisions.is_default
            and (queue.deadline is None or queue.deadline > tx.now)
            and self._all_fit(tx, p, recipients)
            and not self._versions.of(tx, p.key, recipients)
        ):
            return False
        first, tx.last_number = tx.last_number + 1, tx.last_number + len(recipients)
        self._store.assignments.add(Assignment(first, p.number, tx.now, list(recipients)))
        [model] = p.notifications([""], tx.now, weigh)
        model.created_at = tx.now
        self._inboxes.announce(
            tx, model, dict(zip(recipients, range(first, tx.last_number + 1), strict=True))
        )
        return True

    def make_assigned(self, tx: Transaction, assignment: Assignment) -> None:
        self._store.assignments.remove(assignment)
        p = self._store.publications.get(assignment.publication, None)
        if p and p.state == "sending" and assignment.at < p.expires_at:
            now, tx.now = tx.now, assignment.at
            copies = p.notifications(assignment.subscribers, tx.now, weigh)
            for number, n in enumerate(copies, assignment.first):
                n.number = number
            self._submit(tx, p, copies, dict.fromkeys(assignment.subscribers, 0))
            self._inboxes.update(tx)
            self._store.publications.put(p)
            tx.now = now

    def _submit(
        self, tx: Transaction, p: Publication, copies: list[Notification], recipients: Mapping[str, int]
    ) -> None:
        if not copies:
            return
        self._store.contents.put(p)
        now, open_mailbox = tx.now, tx.queue.open
        mailboxes = [open_mailbox(subscriber, now, tx) for subscriber in recipients]
        latest = self._versions.of(tx, p.key, recipients)
        is_plain = not latest and self._all_fit(tx, p, recipients)
        for mailbox, n in zip(mailboxes, copies, strict=True):
            if is_plain:
                mailbox.submit(n, now, tx)
            else:
                self._submit_one(tx, p, mailbox, n, recipients[n.subscriber], latest.get(n.subscriber))
        p.count += len(copies)
        reserve(tx, p, max(0, p.reserved - len(copies) * copies[0].weight))

    def _all_fit(self, tx: Transaction, p: Publication, recipients: Mapping[str, int]) -> bool:
        """Room in the queue was reserved for those who had subscribed when it was accepted."""
        return max(recipients.values()) < p.number and self._quotas.fits_each(tx, recipients, p.content)

    def _submit_one(
        self,
        tx: Transaction,
        p: Publication,
        mailbox: Mailbox,
        n: Notification,
        since: int,
        other: Place | None,
    ) -> None:
        has_room = self._quotas.fits_mailbox(tx, mailbox, n) and (
            since < p.number or self._quotas.fits(tx, p.service, n.weight)
        )
        if other and p.is_before(other, tx.now):
            mailbox.submit_too_late(n, tx.now, tx)
        elif has_room or (p.key and mailbox.would_replace(p.key) and not p.content.may_leave_several):
            mailbox.submit(n, tx.now, tx)
        else:
            mailbox.turn_away(n, "too many were already waiting, for this subscriber or in all", tx.now, tx)


def reserve(tx: Transaction, p: Publication, weight: int) -> None:
    """Set how much of the cap on pending a publication holds."""
    tx.reserved[p.service] = tx.reserved.get(p.service, 0) + weight - p.reserved
    p.reserved = weight


def _recipients(p: Publication, audience: Audience) -> dict[str, int]:
    """Those whom it is for, each with when it subscribed."""
    as_of, sender, chosen = p.as_of, p.sender, p.filter
    return {
        subscriber: since
        for subscriber, filters, since in audience
        if since < as_of and subscriber != sender and (not filters or topics.passes(filters, chosen))
    }
