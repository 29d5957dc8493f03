"""Topics: subscriptions, and fanning a publication out in slices that hold nobody up.

The store has all the state, so a fan-out resumes after a crash or a failed commit where its last
committed slice ended. One topic's publications go in order, and topics take turns.
"""

from collections import Counter, deque
from collections.abc import Callable

from msgspec import structs
from twisted.internet.defer import Deferred

from gateway.core import publication as publications
from gateway.core import topics
from gateway.core.changes import Changes
from gateway.core.errors import Conflict, Invalid, NotFound, TooLarge
from gateway.core.publication import Publication
from gateway.core.times import SECOND, to_datetime, to_text
from gateway.dispatcher.desk import When
from gateway.dispatcher.parts import Parts
from gateway.schema import PublicationPage, PublicationQuery, PublicationRecord, Topics

FAN_OUT = 200  # Subscribers in one turn.
MAX_SUBSCRIPTIONS = 1000  # For one subscriber.

_SURVEY = 1000


class Publisher:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._table = parts, parts.store.publications
        self._sending = deque[str]()  # Topics that may have work, the next first. A broadcast's is "".
        self._batch: Changes | None = None
        self._room = 0
        self._next_due: int | None = None
        self._alarm = parts.clock.alarm(self._ask_for_a_turn)
        parts.turns.after_steps.insert(0, self._work)  # Before the inboxes, which show what it queues.
        parts.turns.after_commit.append(self._go_on)
        parts.turns.after_reload.append(self.start)

    @property
    def is_sending(self) -> bool:
        return bool(self._sending)

    def start(self) -> None:
        self._sending = deque(self._table.topics_sending())
        self._plan()

    # Subscriptions.

    def subscribe(self, subscriber: str, topic: str, filters: list[str] | None) -> Deferred[Topics]:
        """No `filters` at all unsubscribes."""
        table = self._parts.store.subscriptions

        def step(now: int, changes: Changes) -> Topics:
            current = table.of(subscriber)
            if filters is not None and topic not in current and len(current) >= MAX_SUBSCRIPTIONS:
                raise TooLarge(f"topic: a subscriber can have {MAX_SUBSCRIPTIONS} subscriptions")
            self._release(now, changes)
            if filters is None:
                table.remove(subscriber, topic)
            else:
                self._parts.store.subscribers.create(subscriber)
                table.put(subscriber, topic, filters, since=changes.next_number())
            return Topics(table.of(subscriber))

        return self._parts.turns.ask(step)

    def subscriptions(self, subscriber: str) -> Deferred[Topics]:
        return self._parts.turns.read(lambda: Topics(self._parts.store.subscriptions.of(subscriber)))

    # Publications.

    def publish(self, p: Publication, when: When | None) -> Deferred[PublicationRecord]:
        """A small audience has it by the time this answers."""

        def step(now: int, changes: Changes) -> PublicationRecord:
            p.created_at, p.send_at = now, max(now, when.resolve(now)) if when else now
            p.number = changes.next_number()
            p.content = structs.replace(p.content, publication=p.number)
            self._table.prune(now - self._parts.settings.keep, most=10)
            return self._store_and_work(p, now, changes)

        return self._parts.turns.ask(step)

    def owns(self, service: str, id: str) -> bool:
        return self._table.get(self._parts.ids.number(id) or 0, service) is not None

    async def status(self, service: str, id: str) -> PublicationRecord:
        p = await self._parts.turns.ask(lambda now, changes: self._find(service, id, now, changes))
        states = Counter[str]()
        await self._survey(p, lambda subscriber, number, state, now, changes: states.update([state]))
        return structs.replace(self._record(p), states=dict(states))

    def move(self, service: str, id: str, when: When) -> Deferred[PublicationRecord]:
        def step(now: int, changes: Changes) -> PublicationRecord:
            p = self._find(service, id, now, changes)
            if p.state != "scheduled":
                raise Conflict(f"{id} is {p.state}; only a scheduled one can be moved")
            p.send_at = max(now, when.resolve(now))
            return self._store_and_work(p, now, changes)

        return self._parts.turns.ask(step)

    async def delete(self, service: str, id: str) -> PublicationRecord:
        """Stop it, and delete those of its notifications that still wait. It is safe to repeat."""

        def stop(now: int, changes: Changes) -> Publication:
            p = self._find(service, id, now, changes)
            p.state = "deleted"
            self._table.put(p)
            return p

        def delete(subscriber: str, number: int, state: str, now: int, changes: Changes) -> None:
            if state == "pending":
                mailbox = self._parts.queue.mailboxes[subscriber]
                mailbox.delete(mailbox.live[number], now, changes)

        await self._survey(await self._parts.turns.ask(stop), delete)
        return await self.status(service, id)

    def search(self, service: str, query: PublicationQuery) -> Deferred[PublicationPage]:
        before = 1 << 62 if query.cursor is None else self._parts.ids.number(query.cursor)
        if before is None:
            raise Invalid("cursor: not the `next` of a page from this gateway")

        def page(_: object) -> PublicationPage:
            found = self._table.search(service, query.topic, query.state, before, query.limit + 1)
            records = list(map(self._record, found[: query.limit]))
            return PublicationPage(records, records[-1].id if len(found) > query.limit else None)

        return self._parts.turns.ask_then(self._release, page)

    def _find(self, service: str, id: str, now: int, changes: Changes) -> Publication:
        self._release(now, changes)
        if p := self._table.get(self._parts.ids.number(id) or 0, service):
            return p
        raise NotFound("id: this service has no such publication")

    async def _survey(self, p: Publication, visit: Callable[[str, int, str, int, Changes], object]) -> None:
        """Visit each of its notifications, a slice a turn, and again as "read" if a web inbox says so."""
        parts, after = self._parts, 0

        def step(now: int, changes: Changes) -> int | None:
            rows = parts.store.notifications.made_by(
                p.service, publications.reference(p.number), after, _SURVEY
            )
            for number, subscriber, state, is_read in rows:
                if state is None:
                    is_live = number in parts.queue.open(subscriber, now, changes).live
                    state = "pending" if is_live else _ended_just_now(number, changes)
                for each in [state, "read"] if is_read else [state]:
                    visit(subscriber, number, each, now, changes)
            return rows[-1][0] if len(rows) == _SURVEY else None

        while more := await parts.turns.ask(step):
            after = more

    def _record(self, p: Publication) -> PublicationRecord:
        content, made = p.content, f"it has made {p.count} notification{'' if p.count == 1 else 's'}"
        return PublicationRecord(
            id=self._parts.ids.of(p.number),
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
        )

    # Fanning out.

    def _store_and_work(self, p: Publication, now: int, changes: Changes) -> PublicationRecord:
        self._table.put(p)
        self._plan()
        self._release(now, changes)
        if (topic := p.content.topic or "") in self._sending:
            self._sending.remove(topic)
            self._serve(topic, now, changes)
        return self._record(self._table.get(p.number, p.service) or p)

    def _ask_for_a_turn(self) -> None:
        if not self._parts.turns.failure:  # Then the next try is already planned.
            self._parts.turns.read(lambda: None).addErrback(lambda _: None)

    def _go_on(self, changes: Changes) -> None:
        self._alarm.set(self._next_due)  # It may have rung while the database was failing.
        if self._sending:
            self._ask_for_a_turn()

    def _plan(self) -> None:
        self._next_due = self._table.next_due()
        self._alarm.set(self._next_due)

    def _release(self, now: int, changes: Changes) -> None:
        if self._next_due is None or self._next_due > now:
            return
        for p in self._table.due(now, FAN_OUT):
            p.state, p.as_of = "sending", changes.next_number()
            self._table.put(p)
            if (topic := p.content.topic or "") not in self._sending:
                self._sending.append(topic)
        self._plan()

    def _work(self, now: int, changes: Changes) -> None:
        self._release(now, changes)
        for _ in range(len(self._sending)):
            if self._room_in(changes) > FAN_OUT:
                self._serve(self._sending.popleft(), now, changes)

    def _room_in(self, changes: Changes) -> int:
        """Half is kept for new requests, so that a small topic can pass a large one."""
        if changes is not self._batch:
            self._batch, self._room = changes, 2 * FAN_OUT
        return self._room

    def _serve(self, topic: str, now: int, changes: Changes) -> None:
        share = min(self._room_in(changes), FAN_OUT)
        while share > 0 and (p := self._table.first_sending(topic)):
            used = 1 + self._send_slice(p, share, now, changes)
            share, self._room = share - used, self._room - used
        if share <= 0:
            self._sending.append(topic)

    def _send_slice(self, p: Publication, most: int, now: int, changes: Changes) -> int:
        expired = now >= p.expires_at
        audience = (
            [] if expired else self._parts.store.subscriptions.audience(p.content.topic, p.position, most)
        )
        for subscriber, filters, since in audience:
            if since < p.as_of and subscriber != p.sender and topics.passes(filters, p.filter):
                self._parts.queue.open(subscriber, now, changes).submit(
                    p.notification(subscriber, now), now, changes
                )
                p.count += 1
        if len(audience) == most:
            p.position = audience[-1][0]
        else:
            p.state = "expired" if expired else "sent"
        self._table.put(p)
        return len(audience)


def _ended_just_now(number: int, changes: Changes) -> str:
    return next(n.state for _, _, n in reversed(changes.log) if n.number == number)
