"""Submits a run's updates, and follows each to its end.

Only what is submitted while the window is open is measured. The rest is there to keep the load steady.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from msgspec import structs

from gateway.core.changes import Changes
from gateway.core.notification import Content, Notification
from gateway.engine.transaction import Transaction
from gateway.wire.air import Label
from phone_sim.lab.scenarios.depth import Depth
from phone_sim.lab.scenarios.freshness import Integrals
from phone_sim.lab.scenarios.records import (
    COLUMNS,
    FETCHED,
    IN_QUEUE,
    INFORMS,
    MEASURED,
    PENDING,
    PULL,
    STATE_CODES,
    Flow,
    Records,
    Tally,
)
from phone_sim.lab.testbed import SERVICE, VirtualTestbed

DATABASE_ID = "lab"  # Notifications are lab-1, lab-2 and so on, which no spreadsheet takes for a date.


class Measurements:
    def __init__(self, testbed: VirtualTestbed, start: int, letter: str) -> None:
        """`start` is when the window will open. `letter` is that of the part, for its IDs."""
        self.flows: list[Flow] = []
        self.start = start
        self.live = 0  # Scheduled or pending.
        self.owed = 0  # Invalidations that the gateway has queued for itself.
        self.pending = 0
        self.depth = Depth(start, 0)
        self.unfinished = 0  # Of those that are measured, as is the next.
        self.awaited: Counter[str] = Counter()  # By subscriber, once the window has closed.
        self._testbed, self._measured = testbed, 0
        self._notifications = Records(DATABASE_ID + letter, self.flows)
        self._polled, self._polled_count = Records("poll" + letter, self.flows, are_polled=True), 0
        testbed.gateway.phases.observer = self._note

    def add(self, flow: Flow) -> Flow:
        self.flows.append(flow)
        flow.index = len(self.flows)
        return flow

    def open_window(self) -> None:
        self._measured, self.depth = MEASURED, Depth(self.start, self.pending)
        for flow in self.flows:
            if flow.freshness:
                flow.freshness.open_window()

    def close_window(self) -> list[Integrals]:
        """One for each flow."""
        self._measured, now = 0, self._testbed.timeline.now - self.start
        self.depth.end_instant()
        for records in self._notifications, self._polled:
            self.awaited.update(records.phone_of(number).subscriber for number in records.unfinished())
        return [flow.freshness.integrals(now) if flow.freshness else Integrals() for flow in self.flows]

    @property
    def total_age(self) -> int:
        """The ages of information now, summed over `members`."""
        now = self._testbed.timeline.now - self.start
        return sum(flow.freshness.total_age(now) for flow in self.flows if flow.freshness)

    @property
    def members(self) -> int:
        return sum(len(flow.freshness.held) for flow in self.flows if flow.freshness)

    def tallies(self) -> list[Tally]:
        """One for each flow."""
        tallies = [Tally() for _ in self.flows]
        self._notifications.count_into(tallies)
        self._polled.count_into(tallies)
        return tallies

    def rows(self) -> Iterator[tuple[Any, ...]]:
        rows = self._notifications.rows(self.start)
        if not self._polled_count:
            return rows
        return heapq.merge(rows, self._polled.rows(self.start), key=itemgetter(COLUMNS.index("queued")))

    # Updates that go through the gateway.

    def draft(self, content: Content, ttl: int) -> Notification:
        """Checked once, it can be submitted for any number of phones."""
        return self._testbed.gateway.validator.check(SERVICE, "anyone", content, ttl)

    def submit(self, flow: Flow, member: int, draft: Notification, delay: int | None = None) -> Notification:
        gateway, content = self._testbed.gateway, draft.content
        notification = structs.replace(draft, subscriber=flow.phone(member).subscriber)
        kind = PULL | INFORMS if content.channel == "pull" else INFORMS if content.alert else 0
        flags = self._measured | kind
        self.unfinished += self._measured

        def accept(tx: Transaction) -> None:
            notification.send_at = None if delay is None else tx.now + delay
            gateway.notifications.accept(tx, [notification])
            self._notifications.add(notification.number, flow, member, flags, notification.enters_at)
            if flow.freshness:
                flow.freshness.update(member, tx.now - self.start)

        gateway.batcher.run_in_background(accept)
        return notification

    def applied(self, label: Label) -> None:
        """A phone has taken a notification as news."""
        records, number = self._notifications, int(label.id.rpartition("-")[2])
        if number < len(records.flow) and records.flow[number] and not records.arrived[number]:
            self._arrive(records, number)

    def _note(self, changes: Changes) -> None:
        records = self._notifications
        for step, at, n in changes.log:
            number = n.number
            if not n.service:
                self.owed += (step == "accepted") - (step == "finished")
            elif step == "accepted":
                self.live += 1
            elif step == "queued":
                self.pending += 1
                records.flags[number] |= IN_QUEUE
            elif step == "finished":
                self.live -= 1
                self.pending -= bool(records.flags[number] & IN_QUEUE)
                records.attempts[number] = n.attempts
                self._finish(records, number, n.state, at, n.replaced_by or 0)
            elif step == "fetched":  # The origin has the newest, whichever notification asks for it.
                records.flags[number] |= FETCHED
                if freshness := records.flow_of(number).freshness:
                    records.version[number] = self.start + freshness.latest[records.member[number]]
        if self._measured and changes.log:
            self.depth.note(self._testbed.timeline.now, self.pending)

    # Updates that wait at the origin for a poll.

    def publish(self, flow: Flow, member: int, previous: int) -> int:
        """Gives the update's number. `previous` is that of the member's last, or 0."""
        assert flow.freshness
        records, now = self._polled, self._testbed.timeline.now
        number = self._polled_count = self._polled_count + 1
        records.add(number, flow, member, self._measured | PULL | INFORMS, now)
        self.unfinished += self._measured
        flow.freshness.update(member, now - self.start)
        if previous and records.state[previous] == PENDING and not records.flags[previous] & FETCHED:
            self._finish(records, previous, "replaced", now, number)
        return number

    def poll_served(self, number: int) -> None:
        if self._polled.state[number] == PENDING:  # Else it has arrived, and the poll only finds that out.
            self._polled.flags[number] |= FETCHED
            self._polled.attempts[number] += 1

    def poll_ended(self, number: int, newest: int, *, has_arrived: bool) -> None:
        """`number` was served. `newest` is its member's last update by now."""
        records, now = self._polled, self._testbed.timeline.now
        if records.state[number] != PENDING:
            return
        if has_arrived:
            self._arrive(records, number)
            self._finish(records, number, "delivered", now, 0)
        elif newest != number:
            self._finish(records, number, "replaced", now, newest)
        else:
            records.flags[number] &= ~FETCHED

    def _arrive(self, records: Records, number: int) -> None:
        now = records.arrived[number] = self._testbed.timeline.now
        if records.flags[number] & INFORMS and (freshness := records.flow_of(number).freshness):
            freshness.refresh(records.member[number], records.version[number] - self.start, now - self.start)

    def _finish(self, records: Records, number: int, state: str, at: int, replaced_by: int) -> None:
        records.state[number], records.finished[number] = STATE_CODES[state], at
        records.replaced_by[number] = replaced_by
        if records.flags[number] & MEASURED:
            self.unfinished -= 1
            if self.awaited:
                subscriber = records.phone_of(number).subscriber
                self.awaited[subscriber] -= 1
                if not self.awaited[subscriber]:
                    del self.awaited[subscriber]
