"""Make a publication's notifications, one for each subscriber, in slices that hold nobody up.

The store has all the state, so a fan-out resumes after a crash or a failed commit where its last
committed slice ended. One topic's publications go in order, and topics take turns. So that a small
topic can pass a large one, a new publication gets its first slice in the transaction that accepts it.
"""

from collections.abc import Iterable, Iterator

from gateway.common.clock import Clock
from gateway.core.publication import Publication, PublicationState
from gateway.engine.backend import Backend
from gateway.engine.batcher import Batcher, Job
from gateway.engine.transaction import Needs, Transaction
from gateway.inbox.streams import Streams
from gateway.services.copies import Copies, reserve
from gateway.services.latest_versions import PUBLICATIONS, LatestVersions
from gateway.store.notifications import weigh
from gateway.store.store import Store
from gateway.store.topics import Audience

FAN_OUT = 500  # Subscribers in one slice.
MOST_ASSIGNED = 20  # Slices. A request that comes waits until they have all been made.

_Slice = tuple[Publication, Audience, bool]  # With whether it is the last.


class FanOut:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        batcher: Batcher,
        backend: Backend,
        streams: Streams,
        copies: Copies,
        versions: LatestVersions,
    ) -> None:
        self._table, self._subscriptions = store.publications, store.subscriptions
        self._assignments, self._batcher, self._backend = store.assignments, batcher, backend
        self._streams, self._copies, self._versions = streams, copies, versions
        self._next_topic = ""  # The first name that is still to have its turn. A broadcast's is "".
        self._job = Job(self._continue, self._needs, split=self._pass_assigned)
        self._alarm = clock.alarm(lambda: batcher.schedule(self._job))

    @property
    def is_sending(self) -> bool:
        return self._job.is_queued

    def load(self) -> None:
        """Have what a crash left assigned made before anything else."""
        if self._assignments.count():
            self._batcher.barrier = self._job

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
        is_worth_assigning = self._may_assign and p.reserved > FAN_OUT * weigh(p.content)
        room = 0 if is_worth_assigning else min(FAN_OUT, 2 * FAN_OUT - tx.fanned_out)
        if p.state == "sending" and room > 0:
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

    def _release(self, tx: Transaction, p: Publication) -> int | None:
        """Begin sending it. Gives the number of the scheduled one that it withdraws, and so has stopped."""
        p.release(tx.next_number())
        alert = self.withdrawn_early(p, p.send_at)
        return self.stop(tx, alert).number if alert and p.filter in (None, alert.filter) else None

    def _needs(self) -> Needs:
        if assignments := self._assignments.all():
            return Needs(
                [subscriber for each in assignments for subscriber in each.subscribers], PUBLICATIONS
            )
        return _needs_of(self._next_slices())

    def _continue(self, tx: Transaction) -> None:
        """While nothing else is to be done, streams come first. What is assigned holds up all other jobs."""
        is_alone = self._batcher.is_alone
        if is_alone and self._assign_next(tx):
            self._batcher.barrier = self._job
        elif assignments := self._assignments.all(most=1 if is_alone else MOST_ASSIGNED):
            for assignment in assignments:
                self._copies.make_assigned(tx, assignment)
        elif self._batcher.barrier:
            self._batcher.barrier = None
        else:
            self._send_next(tx)
        self.release_due(tx)
        self.plan()

    def _send_next(self, tx: Transaction) -> None:
        for each in self._next_slices():
            self._next_topic = f"{each[0].content.topic or ''}\x01"  # First, so one that fails is passed.
            self._send(tx, *each)

    def _pass_assigned(self) -> None:
        """The job has failed. If that was on what is assigned, the other topics still get their turns."""

        def apply(tx: Transaction) -> None:
            if self._assignments.count():
                self._send_next(tx)
                self.release_due(tx)

        self._batcher.run_in_background(apply, lambda: _needs_of(self._next_slices()))

    @property
    def _may_assign(self) -> bool:
        return bool(self._streams.open and self._backend.may_delay_commits)

    def _assign_next(self, tx: Transaction) -> bool:
        """Assign the next slice, if one publication is being sent and a stream waits for it there."""
        if not self._may_assign or len(sending := list(self._table.sending("", 2))) != 1:
            return False
        [p] = sending
        if self._assignments.count() >= MOST_ASSIGNED:
            return False
        audience = self._subscriptions.audience(p.content.topic, p.position, FAN_OUT)
        if self._streams.open.keys().isdisjoint(row[0] for row in audience) or not self._copies.assign(
            tx, p, audience
        ):
            return False
        p.position = audience[-1][0]
        self._table.put(p)
        return True

    def _next_slices(self) -> list[_Slice]:
        """They have room of their own, so that no stream of new publications can hold them up."""
        assigned = (self._table.get(each.publication, None) for each in self._assignments.all(most=1))
        held = {p.content.topic for p in assigned if p}
        for start in self._next_topic, "":
            sending = (p for p in self._table.sending(start, FAN_OUT) if p.content.topic not in held)
            if slices := list(self._slices(sending, FAN_OUT)):
                break
        return slices

    def _slices(self, publications: Iterable[Publication], room: int) -> Iterator[_Slice]:
        for p in publications:
            audience = self._subscriptions.audience(p.content.topic, p.position, room)
            yield p, audience, len(audience) < room
            if (room := room - 1 - len(audience)) <= 0:
                return

    def _send(self, tx: Transaction, p: Publication, audience: Audience, is_last: bool) -> None:
        if tx.now >= p.expires_at:
            self._end(tx, p, "expired")
            return
        self._copies.make(tx, p, audience)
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
            self._versions.forget(p.key, tx)


def _needs_of(slices: Iterable[_Slice]) -> Needs:
    return Needs([row[0] for _, audience, _ in slices for row in audience], PUBLICATIONS)
