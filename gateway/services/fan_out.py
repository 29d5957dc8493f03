"""Make a publication's notifications, one for each subscriber, in slices that hold nobody up.

The store has all the state, so a fan-out resumes after a crash or a failed commit where its last
committed slice ended. One topic's publications go in order, and topics take turns. So that a small
topic can pass a large one, a new publication gets its first slice in the transaction that accepts it.

A publication's place in the order is fixed when it falls due. Until it has been sent, any other version with
its key that enters a mailbox is noted, so that the slice which comes later does not undo a newer one.
The same goes for a series that is overdue, until it has made up the occurrence that it missed.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from gateway.common.clock import Clock
from gateway.core import topics
from gateway.core.notification import Content
from gateway.core.publication import Place, Publication, PublicationState
from gateway.engine.batcher import Batcher, Job
from gateway.engine.transaction import Needs, Transaction
from gateway.services.quotas import Quotas
from gateway.store.notifications import weigh
from gateway.store.store import Store

FAN_OUT = 200  # Subscribers in one slice.
PUBLICATIONS = "publications"  # What any job on topics or series needs to itself.

_FORGOTTEN = 1000  # Versions in one transaction.
_Slice = tuple[Publication, list[tuple[str, list[str], int]], bool]  # With whether it is the last.


class FanOut:
    def __init__(self, store: Store, clock: Clock, batcher: Batcher, quotas: Quotas) -> None:
        self._table, self._subscriptions = store.publications, store.subscriptions
        self._versions, self._batcher, self._quotas = store.versions, batcher, quotas
        self._series = store.series
        self._next_topic = ""  # The first name that is still to have its turn. A broadcast's is "".
        self._job = Job(self._continue, self._needs)
        self._alarm = clock.alarm(lambda: batcher.schedule(self._job))

    @property
    def is_sending(self) -> bool:
        return self._job.is_queued

    def plan(self) -> None:
        """Go on with what is being sent, and wake when the next publication is due."""
        self._alarm.set(self._table.next_due())
        if next(self._table.sending("", 1), None):
            self._batcher.schedule(self._job)

    def first_recipients(self, topic: str | None) -> list[str]:
        return [row[0] for row in self._subscriptions.audience(topic, "", FAN_OUT)]

    def add(self, tx: Transaction, p: Publication) -> Publication:
        """Store a new or moved publication. If it is due and first in its topic, send its first slice."""
        if p.send_at <= tx.now:
            self._release(tx, p)
        self._table.put(p)
        if p.state == "sending" and (room := min(FAN_OUT, 2 * FAN_OUT - tx.fanned_out)) > 0:
            first = next(self._table.sending(p.content.topic or "", 1))
            for each in self._slices([p] if first.number == p.number else [], room):
                if tx.has(_needs_of([each])):
                    tx.fanned_out += 1 + len(each[1])
                    self._send(tx, *each)
        self.plan()
        return p

    def stop(self, tx: Transaction, p: Publication) -> Publication:
        self._end(tx, p, "deleted")
        return p

    def release_due(self, tx: Transaction) -> bool:
        """Start sending the publications that are due, a slice in each transaction. Says if all have been."""
        if (due := self._table.next_due()) is None or due > tx.now:
            return True
        if tx.has_released:
            return False
        tx.has_released = True
        stopped = set[int | None]()
        for p in self._table.due(tx.now, FAN_OUT):
            if p.number not in stopped:
                stopped.add(self._release(tx, p))
                self._table.put(p)
        self.plan()
        return self.release_due(tx)

    def withdrawn_early(self, p: Publication, at: int) -> Publication | None:
        """The publication that this one withdraws, if that is still scheduled at that time."""
        alert = self._table.get(p.content.withdraws, p.service) if p.content.withdraws else None
        return alert if alert and alert.state == "scheduled" and alert.send_at > at else None

    def note_versions(self, tx: Transaction) -> None:
        """Store the place of each version that has entered the queue beside a publication with its key."""
        start, tx.version_position = tx.version_position, len(tx.log)
        if self._series.may_be_overdue(tx.now):
            places = ((n, Place.on_time(n)) for kind, _, n in tx.log[start:] if kind == "queued" and n.key)
            self._versions.put(
                {
                    (n.key, n.subscriber): place
                    for n, place in places
                    if n.key and self._series.is_overdue(n.key, place.due_at)
                }
            )
        if not self._table.may_be_active(tx.now):
            return
        entered = [(n.key, n) for kind, _, n in tx.log[start:] if kind == "queued" and n.key]
        if active := entered and self._table.active_topics({key for key, _ in entered}, tx.now):
            self._versions.put(
                {
                    (key, n.subscriber): Place.on_time(n)
                    for key, n in entered
                    # One topic's publications are sent in order.
                    if key in active and not (n.content.publication and active[key] == {_topic_of(n.content)})
                }
            )

    def _release(self, tx: Transaction, p: Publication) -> int | None:
        """Begin sending it. Gives the number of the scheduled one that it withdraws, and so has stopped."""
        p.release(tx.next_number())
        alert = self.withdrawn_early(p, p.send_at)
        return self.stop(tx, alert).number if alert and p.filter in (None, alert.filter) else None

    def _needs(self) -> Needs:
        return _needs_of(self._next_slices())

    def _continue(self, tx: Transaction) -> None:
        for each in self._next_slices():
            self._next_topic = f"{each[0].content.topic or ''}\x01"  # First, so one that fails is passed.
            self._send(tx, *each)
        self.release_due(tx)
        self.plan()

    def _next_slices(self) -> list[_Slice]:
        """They have room of their own, so that no stream of new publications can hold them up."""
        slices = list(self._slices(self._table.sending(self._next_topic, FAN_OUT), FAN_OUT))
        return slices or list(self._slices(self._table.sending("", FAN_OUT), FAN_OUT))

    def _slices(self, publications: Iterable[Publication], room: int) -> Iterator[_Slice]:
        for p in publications:
            audience = self._subscriptions.audience(p.content.topic, p.position, room)
            yield p, audience, len(audience) < room
            if (room := room - 1 - len(audience)) <= 0:
                return

    def _send(
        self, tx: Transaction, p: Publication, audience: list[tuple[str, list[str], int]], is_last: bool
    ) -> None:
        if tx.now >= p.expires_at:
            self._end(tx, p, "expired")
            return
        recipients = [
            (tx.mailbox(subscriber), since)
            for subscriber, filters, since in audience
            if since < p.as_of and subscriber != p.sender and topics.passes(filters, p.filter)
        ]
        self.note_versions(tx)  # Opening a mailbox can release what was scheduled there.
        latest = self._versions.of(p.key, (row[0] for row in audience)) if p.key and recipients else {}
        now, make, weight = tx.now, p.notifications(tx.now, weigh), 0
        for mailbox, since in recipients:
            n, other = make(mailbox.subscriber), latest.get(mailbox.subscriber)
            # Room was reserved for those who had subscribed when it was accepted.
            has_room = self._quotas.fits_mailbox(tx, mailbox, n) and (
                since < p.number or self._quotas.fits(tx, p.service, n.weight)
            )
            if other and p.is_before(other, now):
                mailbox.submit_too_late(n, now, tx)
            elif has_room or (p.key and mailbox.would_replace(p.key) and not p.content.may_leave_several):
                mailbox.submit(n, now, tx)
            else:
                mailbox.turn_away(n, "too many were already waiting, for this subscriber or in all", now, tx)
            weight += n.weight
        p.count += len(recipients)
        reserve(tx, p, max(0, p.reserved - weight))
        if is_last:
            self._end(tx, p, "sent")
        else:
            p.position = audience[-1][0]
            self._table.put(p)

    def _end(self, tx: Transaction, p: Publication, state: PublicationState) -> None:
        reserve(tx, p, 0)
        p.state = state
        self._table.put(p)
        if p.key:
            self.forget_versions(p.key, tx)

    def forget_versions(self, key: str, tx: Transaction) -> None:
        if (
            not self._table.active_topics([key], tx.now)
            and not self._series.is_overdue(key, tx.now)
            and self._versions.remove(key, _FORGOTTEN) == _FORGOTTEN
        ):
            self._batcher.run_in_background(partial(self.forget_versions, key), Needs(name=PUBLICATIONS))


def reserve(tx: Transaction, p: Publication, weight: int) -> None:
    """Set how much of the cap on pending a publication holds."""
    tx.reserved[p.service] = tx.reserved.get(p.service, 0) + weight - p.reserved
    p.reserved = weight


def _topic_of(content: Content) -> str:
    """As `active_topics` names it."""
    return f" {content.publication}" if content.series else content.topic or ""


def _needs_of(slices: Iterable[_Slice]) -> Needs:
    return Needs([row[0] for _, audience, _ in slices for row in audience], PUBLICATIONS)
