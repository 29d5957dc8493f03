"""All the mailboxes, and which of them needs looking at next."""

from collections.abc import Callable
from itertools import islice, takewhile
from typing import Literal, Protocol

from sortedcontainers import SortedList

from gateway.core.changes import Changes
from gateway.core.decisions import DEFAULT
from gateway.core.ids import spans_restore
from gateway.core.mailbox import Mailbox
from gateway.core.mailbox_state import due_at, postponed
from gateway.core.notification import Notification
from gateway.core.policy_mailbox import PolicyMailbox
from gateway.core.publication import Place
from gateway.core.routes import Route, SendWindow
from gateway.core.stamps import Stamps

Presence = Literal["attached", "in session"]


class Source(Protocol):
    """Has what is live in the mailboxes that are not in memory yet."""

    def load(self, subscriber: str) -> None:
        """Restore that one's notifications, unless that has been done."""

    def load_more(self) -> None: ...


class Queue:
    """A batch `open`s the mailboxes that it needs, applies their rules, and ends with `close`."""

    def __init__(self) -> None:
        self.decisions = DEFAULT  # Another may be set before any mailbox is opened.
        self.mailboxes: dict[str, Mailbox] = {}  # Only those with something live or a device.
        self.source: Source | None = None
        self.stamps = Stamps()
        self.find_route: Callable[[str], Route | None] = lambda subscriber: None
        self.send_windows: list[SendWindow] = []
        # A mailbox is filed no later than its deadline. Looking too early is harmless, so it is
        # filed anew only when its deadline comes forward.
        self._deadlines: SortedList[int] = SortedList()
        self._filed: dict[int, Mailbox] = {}
        self._opened: dict[str, Mailbox] = {}
        self._set_aside: dict[str, int] = {}  # Until when.

    @property
    def deadline(self) -> int | None:
        if self.source:
            return 0
        return due_at(self._deadlines[0]) if self._deadlines else None

    def open(self, subscriber: str, now: int, changes: Changes) -> Mailbox:
        mailbox = self._mailbox(subscriber)
        if mailbox.has_due(now) and subscriber not in self._set_aside:
            mailbox.advance(now, changes)
        return mailbox

    def due(self, now: int, most: int) -> list[str]:
        """The first subscribers for whom something has fallen due."""
        entries = takewhile(lambda entry: due_at(entry) <= now, islice(self._deadlines, most))
        return [self._filed[entry].subscriber for entry in entries]

    def set_aside(self, subscriber: str, until: int | None) -> None:
        """Leave a mailbox's deadlines unhandled, and file it no earlier than `until`. None ends that."""
        self._file_under(None, self._mailbox(subscriber))
        if until is None:
            self._set_aside.pop(subscriber, None)
        else:
            self._set_aside[subscriber] = until

    def explain(self, notification: Notification, *, known: bool) -> str:
        """Say why a live notification waits. `known` says whether its subscriber has ever been heard of."""
        mailbox = self.mailboxes.get(notification.subscriber) or Mailbox(notification.subscriber)
        return mailbox.explain(notification, known=known)

    def presence(self, subscriber: str) -> Presence | None:
        """Whether a device or a route is delivering to this subscriber, and whether it is in a session."""
        mailbox = self.mailboxes.get(subscriber)
        if not (mailbox and mailbox.delivery):
            return None
        return "in session" if mailbox.delivery.in_session else "attached"

    def advance(self, now: int, changes: Changes, most: int) -> None:
        """Handle up to `most` things that have fallen due."""
        if self.source:
            self.source.load_more()
        deadlines = self._deadlines
        while most > 0 and deadlines and due_at(deadlines[0]) <= now:
            mailbox = self._filed.pop(deadlines.pop(0))
            self._opened[mailbox.subscriber], mailbox.filed_under = mailbox, None
            handled = 0 if mailbox.subscriber in self._set_aside else mailbox.advance(now, changes, most)
            if not handled:
                mailbox.drop_stale_deadlines()
            most -= handled or 1

    def close(self, now: int, changes: Changes) -> None:
        """Start deliveries in the mailboxes that were opened, and file them again."""
        self._dispatch_opened(now, changes)
        for send_window in self.send_windows:
            while send_window.is_open and (subscriber := self._next_waiting(send_window)) is not None:
                del send_window.waiting[subscriber]
                send_window.serving = subscriber
                self.open(subscriber, now, changes)
                self._dispatch_opened(now, changes)
            send_window.serving = None
        for attempt in changes.to_transmit:
            notification = attempt.notification
            if not notification.stamp and notification.state == "pending":
                key = None if notification.content.payload else notification.key  # Not ours to date.
                is_restored = spans_restore(
                    notification.content.publication or notification.number, changes.last_number
                )
                due_at = Place.of(notification).due_at if is_restored else None
                notification.stamp = self.stamps.next(notification.subscriber, key, now, due_at)

    def restore(self, notification: Notification) -> None:
        mailbox = self._mailbox(notification.subscriber)
        notification.subscriber = mailbox.subscriber  # One string, however many notifications.
        mailbox.restore(notification)

    def forget(self, subscriber: str, number: int) -> None:
        mailbox = self._mailbox(subscriber)
        if number in mailbox.live:
            mailbox.forget(mailbox.live[number])

    def discard(self) -> None:
        """Let go of every mailbox. They are untracked, so the garbage collector cannot free their cycles."""
        for mailboxes in self.mailboxes, self._filed, self._opened, self._deadlines:
            mailboxes.clear()
        self.source = None

    def _dispatch_opened(self, now: int, changes: Changes) -> None:
        for mailbox in self._opened.values():
            if mailbox.delivery is None and mailbox.live and (route := self._route(mailbox.subscriber)):
                mailbox.attach(route.bearer, changes, route)
            if mailbox.delivery and not (mailbox.live and mailbox.has_due(now)):
                mailbox.dispatch(now, changes)
            self._file(mailbox)
        self._opened.clear()

    def _next_waiting(self, send_window: SendWindow) -> str | None:
        return next(iter(send_window.waiting), None)

    def _route(self, subscriber: str) -> Route | None:
        return self.find_route(subscriber)

    def _mailbox(self, subscriber: str) -> Mailbox:
        mailbox = self.mailboxes.get(subscriber)
        if mailbox is None and self.source:
            self.source.load(subscriber)
            mailbox = self.mailboxes.get(subscriber)
        if mailbox is None:
            kind = Mailbox if self.decisions.is_default else PolicyMailbox
            mailbox = self.mailboxes[subscriber] = kind(subscriber, self.decisions)
        self._opened[subscriber] = mailbox
        return mailbox

    def _deadline_of(self, mailbox: Mailbox) -> int | None:
        deadline = mailbox.next_deadline()
        if deadline is None or (until := self._set_aside.get(mailbox.subscriber)) is None:
            return deadline
        return postponed(deadline, until)

    def _file(self, mailbox: Mailbox) -> None:
        deadline = self._deadline_of(mailbox) if self._set_aside else mailbox.next_deadline()
        filed = mailbox.filed_under
        if deadline is None or filed is None or deadline < filed:
            self._file_under(deadline, mailbox)
        if deadline is None and (mailbox.delivery is None or mailbox.delivery.route):
            del self.mailboxes[mailbox.subscriber]

    def _file_under(self, deadline: int | None, mailbox: Mailbox) -> None:
        if mailbox.filed_under is not None:
            self._deadlines.remove(mailbox.filed_under)
            del self._filed[mailbox.filed_under]
        if deadline is not None:
            self._deadlines.add(deadline)
            self._filed[deadline] = mailbox
        mailbox.filed_under = deadline
