"""One subscriber's queue: scheduling, coalescing, expiry and when to deliver.

Every rule is told the time and records what it did in a `Changes`. Callers `advance` the mailbox
before any other rule, so a dead notification never displaces a live one, and call `dispatch` after
the last, so only the survivor of a burst goes on the air. It follows the defaults in `policy`;
`PolicyMailbox` asks a user's policy instead.
"""

from collections.abc import Collection

from gateway.common import urls
from gateway.common.times import END_OF_TIME
from gateway.core import reasons
from gateway.core.changes import Changes
from gateway.core.delivery import Attempt, Delivery, Phase, fetches_the_same
from gateway.core.mailbox_state import ENTER, EXPIRE, OUTDATED, RETRY, MailboxState
from gateway.core.notification import NOBODY, Content, FinalState, Notification
from gateway.core.policy import FIRST_RETRY_AFTER_ERROR
from gateway.core.routes import Link, Route

_REPLACED = "replaced by a newer notification for the same URL"


def _progress(n: Notification) -> tuple[object, ...]:
    return n.send_at, n.sequence, n.handed_over, n.content, n.ttl


def _is_out_of_order(new: Notification, old: Notification) -> bool:
    """Whether a phone that got both would keep the old one (WAP-167 6.2), as the queue then must."""
    if new.content.dated is None or old.content.dated is None:
        return False
    return new.content.dated <= old.content.dated and (new.service, new.key) == (old.service, old.key)


class Mailbox(MailboxState, gc=False):
    # What services do.

    def submit(self, notification: Notification, now: int, changes: Changes) -> None:
        self._accept(notification, now, changes)
        if notification.send_at is not None and notification.send_at > now:
            self.restore(notification)
            return
        if notification.send_at is not None:
            notification.send_at = now
        self._enter(notification, notification.sequence or notification.number, changes)

    def submit_too_late(self, late: Notification, now: int, changes: Changes) -> None:
        """End it as if it had come in its turn: with a record, and with its invalidation still owed."""
        self._accept(late, now, changes)
        self._discard(late, "a newer notification for the same URL had come first", now, changes)

    def turn_away(self, notification: Notification, why: str, now: int, changes: Changes) -> None:
        """Give it a record that says why, where nobody is there to be refused."""
        self._accept(notification, now, changes)
        self.restore(notification)
        self.finish(notification, "undeliverable", why, now, changes)

    def replace(self, old: Notification, new: Notification, why: str, now: int, changes: Changes) -> None:
        """End `old` in favour of `new`, which its service has named as the replacement whatever its key."""
        # One with the same key has been replaced already, unless a policy kept it and ended `new`.
        if old.finished_at is None and new.finished_at is None:
            new.replaces, old.replaced_by = new.replaces or old.number, new.number
            self.finish(old, "replaced", why, now, changes)

    def replace_spared(self, old: Notification, new: Notification, now: int, changes: Changes) -> None:
        """End a spared pull after all."""
        old.replaced_by, new.replaces = new.number, old.number
        self.finish(old, "replaced", _REPLACED, now, changes)

    def move(self, notification: Notification, send_at: int, now: int, changes: Changes) -> None:
        notification.send_at = max(send_at, now)
        changes.log.append(("moved", now, notification))
        self._remind(notification.send_at, ENTER, notification)
        self.advance(now, changes)

    def edit(self, scheduled: Notification, model: Notification, now: int, changes: Changes) -> None:
        """Give a scheduled notification the content and TTL of another."""
        self.forget(scheduled)
        scheduled.key, scheduled.content = model.key, model.content
        scheduled.ttl, scheduled.weight = model.ttl, model.weight
        self.restore(scheduled)
        changes.log.append(("edited", now, scheduled))
        changes.edited.append(scheduled)

    def delete(self, notification: Notification, now: int, changes: Changes, by: str = "its service") -> None:
        self.finish(notification, "deleted", f"deleted by {by}", now, changes)

    def empty(self, why: str, now: int, changes: Changes) -> None:
        while self.live:  # Ending one can queue the invalidation that it owed.
            for notification in list(self.live.values()):
                if notification.finished_at is None:
                    self.finish(notification, "deleted", why, now, changes)

    # What time does.

    def advance(self, now: int, changes: Changes, most: int = -1) -> int:
        """Handle what has fallen due, each thing as of its own instant, and count it."""
        handled = 0
        while handled != most and self._deadlines and (due := self._pop_due(now)):
            handled += 1
            at, kind, notification = due
            try:
                if kind == EXPIRE:
                    self.finish(
                        notification, "expired", reasons.why_expired(notification, self.delivery), at, changes
                    )
                elif kind == ENTER:
                    self.forget(notification)
                    self._enter(notification, changes.next_number(), changes)
                elif kind == RETRY:
                    self._retry(notification, at)
                else:
                    self._end_outdated(notification, _REPLACED, now, changes)
            except Exception:  # A rollback restores only what is in the log, and its deadline has been taken.
                changes.log.append(("moved", at, notification))
                raise
        return handled

    # What devices do.

    def attach(
        self, push_bearer: str, changes: Changes, route: Route | None = None, link: Link | None = None
    ) -> None:
        self.detach(changes)
        self.set_spared((), is_in_session_elsewhere=False)
        self.delivery = Delivery(push_bearer, self.decisions, route, link)
        for notification in self._queued(None):
            self.delivery.add(notification)

    def detach(self, changes: Changes) -> None:
        for attempt in list(self.delivery.attempts.values()) if self.delivery else ():
            self._withdraw(attempt.notification, changes)
        self.delivery = None

    def open_session(self, changes: Changes) -> None:
        self.close_session(changes)
        if self.delivery:
            self.delivery.in_session = True
            for notification in self._queued("pull"):
                self._withdraw(notification, changes)  # It may have been waiting to wake the phone.
                self.delivery.add(notification)

    def close_session(self, changes: Changes) -> None:
        if self.delivery and self.delivery.in_session:
            self.delivery.in_session = False
            for notification in self._queued("pull"):
                self._withdraw(notification, changes)

    def dispatch(self, now: int, changes: Changes) -> None:
        """Start whatever can start. The mailbox must be up to `now`."""
        if self.delivery:
            for attempt in self.delivery.start(self.subscriber):
                self._begin(attempt, now, changes)

    def is_current(self, attempt: Attempt) -> bool:
        return bool(self.delivery and self.delivery.attempts.get(attempt.notification.number) is attempt)

    def fetched(self, attempt: Attempt, now: int, changes: Changes) -> None:
        attempt.phase = "transferring"
        changes.log.append(("fetched", now, attempt.notification))
        changes.to_transmit.append(attempt)
        self._withdraw_spared(attempt.notification, changes)

    def postpone(self, number: int, problem: str, now: int) -> None:
        """What was under way failed in a way that may pass."""
        attempt = self.delivery and self.delivery.attempts.get(number)
        if self.delivery and attempt and attempt.is_under_way:
            delay = self.decisions.retry_delay(
                attempt.notification, attempt.failures, FIRST_RETRY_AFTER_ERROR
            )
            self.delivery.fail(attempt, problem)
            self._pause(attempt, "backing off", now + delay)
            self._stop_sparing(attempt.notification)

    def hasten_retries(self, by: int, now: int) -> None:
        """The clock has been put back by so much. A retry is due after a wait, not at a date."""
        for attempt in self.delivery.attempts.values() if self.delivery else ():
            if attempt.retry_at and attempt.phase != "held":
                attempt.retry_at = max(now, attempt.retry_at - by)
                self._remind(attempt.retry_at, RETRY, attempt.notification)

    def hand_over(self, notification: Notification, now: int, changes: Changes) -> None:
        notification.handed_over = True
        changes.log.append(("handed_over", now, notification))
        self._withdraw(notification, changes)

    def acknowledge(self, number: int, now: int, changes: Changes) -> None:
        """Naming the number, not the key, keeps a late acknowledgement from finishing a replacement."""
        notification = self.live.get(number)
        if notification and notification.stamp:
            self.finish(notification, "delivered", "the phone stored it and acknowledged", now, changes)

    def finish(
        self,
        notification: Notification,
        state: FinalState,
        why: str,
        at: int,
        changes: Changes,
        *,
        may_arrive: bool = True,
    ) -> None:
        """`may_arrive` is false when the bearer itself has said that it will not."""
        arrived = state in ("delivered", "sent")
        if self.delivery and state != "sent":
            self._withdraw(notification, changes)
        self.forget(notification)
        if notification.stamp and may_arrive and not arrived:
            why += "; it had been transmitted, so it may still arrive"
        notification.state, notification.reason, notification.finished_at = state, why, at
        changes.log.append(("finished", at, notification))
        changes.finished.append(notification)
        if notification.owed_until > at and not arrived:
            self._owe_invalidations(notification, at, changes)
        if self.spared and state != "replaced":
            self._withdraw_spared(notification, changes)

    # What the store does, at start-up, after a failed commit, and after another node's.

    def catch_up(self, stored: dict[int, Notification | None], changes: Changes) -> None:
        """Hold these, by number, as they are now. None has ended. What is under way and unchanged goes on."""
        arrivals, delivery = [], self.delivery
        newest = {n.key: n for n in stored.values() if n and n.key and n.sequence} if delivery else {}
        inherited: dict[int, tuple[int, bool]] = {}  # What each replacement takes over, as in `_add_pending`.
        for number, new in stored.items():
            old = self.live.get(number)
            if old and new and _progress(old) == _progress(new):
                old.attempts, old.stamp = new.attempts, new.stamp
                continue
            if old:
                if delivery and not new and old.sequence and (heir := newest.get(old.key or "")):
                    inherited[heir.number] = delivery.place_of(old), delivery.is_refetch(old, heir)
                self._withdraw(old, changes)
                self.forget(old)
            if new:
                new.subscriber = self.subscriber
                arrivals.append(new)
        for new in sorted(arrivals, key=lambda each: each.sequence):
            place, is_refetch = inherited.get(new.number, (0, False))
            self.restore(new, place)
            if is_refetch and delivery:
                delivery.attempts[new.number].is_refetch = True

    def set_spared(self, numbers: Collection[int], *, is_in_session_elsewhere: bool) -> None:
        """Spare those that any node has, for as long as their fetches may be under way, and no others."""
        self.is_in_session_elsewhere = is_in_session_elsewhere
        for number in self.live.keys() & numbers if numbers else ():
            self._spare(self.live[number])
        for n in list(self.spared.values()):
            is_under_way = self.delivery.is_under_way(n) if self.delivery else is_in_session_elsewhere
            if not (n.number in numbers and is_under_way):
                self._stop_sparing(n)

    def _accept(self, notification: Notification, now: int, changes: Changes) -> None:
        notification.number = notification.number or changes.next_number()  # A copy's may be assigned.
        notification.created_at = now
        notification.subscriber = self.subscriber  # One string, however many notifications.
        changes.log.append(("accepted", now, notification))
        changes.accepted.append(notification)

    def _enter(self, new: Notification, sequence: int, changes: Changes) -> None:
        self._add_pending(new, None if new.key is None else self._pending.get(new.key), sequence, changes)

    def _add_pending(
        self, new: Notification, old: Notification | None, sequence: int, changes: Changes
    ) -> None:
        at, place = new.enters_at, 0
        if new.content.withdraws and not old:
            old = self.live.get(new.content.withdraws)
        if old and _is_out_of_order(new, old):
            self._discard(new, "a version with a `created` at least as late was already waiting", at, changes)
            return
        new.state, new.sequence = "pending", sequence
        delivery, is_refetch = self.delivery, False
        if old and delivery:
            place, is_refetch = delivery.place_of(old), delivery.is_refetch(old, new)
        elif old and self.is_in_session_elsewhere:
            is_refetch = fetches_the_same(old, new)
        if old and is_refetch and old.key not in self.spared and self._is_second_fetch(old):
            self._spare(old)
            changes.spared += ((old, new),)
        elif old:
            self._replace(old, new, at, changes)
            if not is_refetch:
                self._withdraw_spared(old, changes)
        changes.log.append(("queued", at, new))
        self.restore(new, place)
        if is_refetch and delivery:
            delivery.attempts[new.number].is_refetch = True

    def _is_second_fetch(self, old: Notification) -> bool:
        """Another node goes by what is stored, and the phone's own node checks that in `set_spared`."""
        if self.delivery is None:
            return bool(old.attempts and old.replaces)
        attempt = self.delivery.attempts[old.number]
        return attempt.is_refetch and attempt.is_under_way

    def _spare(self, old: Notification) -> None:
        self.spared[old.key] = old
        MailboxState._unindex(self, old)  # A policy's own groups can hold both.

    def _replace(self, old: Notification, new: Notification, at: int, changes: Changes) -> None:
        if old.pushed_invalidation:
            old.owed_until = max(old.owed_until, old.expires_at)
            if new.pushed_invalidation == old.pushed_invalidation and new.key == old.key:
                # The replacement says the same, so it stands for both and no extra push is needed.
                new.owed_until, old.owed_until = old.owed_until, 0
        whose = "another service's"
        if old.service == new.service:
            whose, new.replaces, old.replaced_by = "a newer", old.number, new.number
        which = "for the same URL" if new.key == old.key else "that the gateway's policy groups with it"
        which = "that withdraws it" if new.content.withdraws else which
        self.finish(old, "replaced", f"replaced by {whose} notification {which}", at, changes)

    def _end_outdated(self, older: Notification, why: str, at: int, changes: Changes) -> None:
        if older.pushed_invalidation:
            older.owed_until = max(older.owed_until, older.expires_at)
        self.finish(older, "replaced", why, at, changes)

    def _withdraw_spared(self, newer: Notification, changes: Changes) -> None:
        """Give up the older version that was to arrive first, now that `newer` has been fetched or ended."""
        older = self.spared.get(newer.key)
        if older and older.sequence < newer.sequence:
            self._withdraw(older, changes)

    def _stop_sparing(self, notification: Notification) -> None:
        """A spared one gets no second try. It ends at the next `advance`, before anything is sent."""
        if self.spared.get(notification.key) is notification:
            del self.spared[notification.key]
            self._remind(notification.enters_at, OUTDATED, notification)

    def _discard(self, new: Notification, why: str, at: int, changes: Changes) -> None:
        """End one before it enters the queue, so that it replaces nothing. Its invalidation is still sent."""
        self.restore(new)
        new.owed_until = new.expires_at if new.pushed_invalidation else 0
        self.finish(new, "replaced", why, at, changes)

    def _owe_invalidations(self, ended: Notification, at: int, changes: Changes) -> None:
        """Queue each bare invalidation, under a key that only another of the same can replace."""
        for scope, url in ended.content.invalidations:
            invalidation = Notification(
                service=NOBODY,
                subscriber=self.subscriber,
                key=f"invalidate {scope} {urls.normalise(url)}",
                content=Content(url=url, invalidate=scope),
                ttl=ended.owed_until - at,
                reference=ended.charged_to,
                sequence=ended.sequence,  # So that it spares content fetched since.
            )
            self.submit(invalidation, at, changes)

    def _begin(self, attempt: Attempt, now: int, changes: Changes) -> None:
        notification = attempt.notification
        notification.attempts += 1
        changes.log.append(("attempted", now, notification))
        if notification.content.channel == "push":
            attempt.phase = "sent"
            changes.to_transmit.append(attempt)
            if not attempt.route:  # A real bearer always reports how it went.
                attempt.retry_at = now + self.decisions.retry_delay(notification, attempt.failures)
                self._remind(attempt.retry_at, RETRY, notification)
        elif notification.content.payload:
            attempt.phase = "transferring"
            changes.to_transmit.append(attempt)
        else:
            attempt.phase = "fetching"
            changes.to_fetch.append(attempt)

    def _pause(self, attempt: Attempt, phase: Phase, until: int) -> None:
        attempt.phase, attempt.retry_at = phase, min(until, END_OF_TIME)
        self._remind(attempt.retry_at, RETRY, attempt.notification)

    def _retry(self, notification: Notification, at: int) -> None:
        assert self.delivery
        attempt = self.delivery.attempts[notification.number]
        if attempt.phase == "sent":
            self.delivery.fail(attempt, "the phone did not acknowledge it")
        self.delivery.make_ready(attempt, attempt.place if attempt.phase == "held" else 0)

    def _withdraw(self, notification: Notification, changes: Changes) -> None:
        if self.spared:
            self._stop_sparing(notification)
        attempt = self.delivery and self.delivery.remove(notification.number)
        if attempt and (
            attempt.phase in ("fetching", "transferring") or (attempt.phase == "sent" and attempt.route)
        ):
            changes.to_withdraw.append(attempt)
