"""A node's copies of the mailboxes. A batch locks their rows, updates the copies, and applies the rules.

A copy is kept between batches, and its row says what has changed since, so a long mailbox costs no more than
a short one. One node, the owner, delivers to a subscriber: it has the device, or first found a route. Only
it knows what is under way, and only its retries need a local timer. Any node does the rest that falls due.
Any node may also spare a pull, so the row lists those.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import attrs
from msgspec import structs

from gateway.cluster.events import MailboxesChanged
from gateway.common.text import check_line
from gateway.common.times import SECOND
from gateway.core.changes import Changes
from gateway.core.mailbox import Mailbox
from gateway.core.mailbox_state import due_at
from gateway.core.notification import Notification
from gateway.core.queue import Presence, Queue
from gateway.core.routes import Route, SendWindow
from gateway.engine.batcher import BATCH_SIZE
from gateway.engine.transaction import Declared, Needs, Transaction
from gateway.store.engine import Row, as_array
from gateway.store.mailboxes import MailboxRow, MailboxTable
from gateway.store.notifications import UNREADABLE
from gateway.store.store import Store

MOST_KEPT = 250_000  # The weight of the copies that are kept of mailboxes that we do not own.
MOST_RECENT = 1024  # Changes that a row lists, at least. A copy that has missed more is loaded anew.
MOST_LOADED = 20_000  # Notifications in one go, which must be well within the database's time-outs.

_LOOK_AGAIN = 20  # Milliseconds, when all that is due is in other nodes' hands.


@attrs.define(eq=False, kw_only=True)
class LockedTransaction(Transaction):
    queue: "MailboxCache"

    def has(self, needs: Declared) -> bool:
        return self.queue.is_locked(needs)

    def next_number(self) -> int:
        self.last_number = self.queue.draw()
        return self.last_number


def resolve(declared: Declared) -> Needs:
    needs = declared() if callable(declared) else declared
    for subscriber in needs.subscribers:  # What the database would refuse must not fail the whole batch.
        check_line(subscriber, "subscriber")
    return needs


class MailboxCache(Queue):
    def __init__(self, store: Store, table: MailboxTable) -> None:
        super().__init__()
        self._store, self._table = store, table
        self.next_due: int | None = None  # Among the rows, as far as we know.
        self._wanted: set[str] = set()  # By the next batch.
        self._versions: dict[str, tuple[int, int]] = {}  # The generation and version of each copy.
        self._kept = OrderedDict[str, int]()  # The size of each that we do not own, least lately used first.
        self._kept_size = 0
        self._to_revisit: dict[str, None] = {}  # Ours, whose row or copy is wrong until they are committed.
        self._had_smsc = False
        # For one batch:
        self._locked: dict[str, MailboxRow] = {}
        self._names: set[str] = set()
        self._rows: dict[str, MailboxRow] = {}
        self._due: list[str] = []
        self._in_session_elsewhere: dict[str, None] = {}  # Of those that were opened.
        self._numbers: list[int] = []
        self._demand = 0

    @property
    def deadline(self) -> int | None:
        return min((at for at in (super().deadline, self.next_due) if at is not None), default=None)

    @property
    def has_more_to_lock(self) -> bool:
        return bool(self._wanted or self._to_revisit)

    # What jobs ask.

    def is_locked(self, declared: Declared) -> bool:
        needs = declared() if callable(declared) else declared
        if all(map(self._locked.__contains__, needs.subscribers)) and (
            not needs.name or needs.name in self._names
        ):
            return True
        self._wanted.update(resolve(needs).subscribers)
        return False

    def open(self, subscriber: str, now: int, changes: Changes) -> Mailbox:
        if subscriber not in self._locked:
            raise AssertionError("a job opened a mailbox that it had not declared")
        mailbox = super().open(subscriber, now, changes)
        if mailbox.is_in_session_elsewhere:
            self._in_session_elsewhere[subscriber] = None
        return mailbox

    def explain(self, notification: Notification, *, known: bool) -> str:
        row = self._rows.get(notification.subscriber)
        if (
            not (row and row.is_owned_elsewhere)
            or notification.state != "pending"
            or notification.handed_over
        ):
            return super().explain(notification, known=known)
        is_push = notification.content.channel == "push"
        if is_push and row.is_stalled:
            return "waiting for the SMS centre: another node has it, and that node's link is down"
        if is_push or row.in_session:
            return "another node has the phone, and is delivering it"
        return "waiting for the phone to open a session"

    def presence(self, subscriber: str) -> Presence | None:
        row = self._rows.get(subscriber)
        if not (row and row.is_owned_elsewhere):
            return super().presence(subscriber)
        return "in session" if row.in_session else "attached"

    def read_ahead(self, subscribers: Iterable[str]) -> None:
        if unread := set(subscribers):
            self._rows |= {row.subscriber: row for row in self._table.read(unread)[0]}
            self._store.subscribers.read_ahead(unread)

    # What the sweep asks.

    @property
    def has_smsc(self) -> bool:
        return any(send_window.closed is None for send_window in self.send_windows)

    def lock_next(self, sizes: Iterable[Row]) -> list[str]:
        """Have the next batch lock as many of these mailboxes, from the first, as it can load."""
        self._wanted.update(some := self._affordable(sizes))
        return some

    # The course of a batch.

    def lock(self, needs: list[Needs], tx: Transaction) -> list[str]:
        """Lock all of that at once. Gives the subscribers that another node has taken from us."""
        now, is_due = tx.now, any(each.due for each in needs)
        self._due = super().due(now, BATCH_SIZE) if is_due else []
        declared = [subscriber for each in needs for subscriber in each.subscribers]
        self._names, self._demand = {each.name for each in needs if each.name}, len(declared)
        wanted, self._wanted = self._wanted.union(declared), set()
        if self.has_smsc != self._had_smsc:
            self._had_smsc = self.has_smsc
            self._to_revisit |= {name: None for name, box in self.mailboxes.items() if _send_window(box)}
        wanted.update(islice(self._to_revisit, BATCH_SIZE))
        for send_window in self.send_windows:  # Each that ends in this batch makes room for one that waits.
            wanted.update(
                islice(
                    send_window.waiting, 0 if send_window.closed else max(0, send_window.room + len(wanted))
                )
            )
        wanted.update(self._due)
        self._table.lock(self._names, wanted)
        if is_due and self.next_due is not None and self.next_due <= now:
            claimed = self._affordable(self._table.claim_due(now, BATCH_SIZE))
            self._due += claimed
            wanted.update(claimed)
            self.next_due = None if claimed else _unless_busy(self._table.next_due(), now)
        if not (wanted or self._names):
            return []
        # Only now: any number that is lower has been committed to these mailboxes, or never will be.
        rows, tx.last_number = self._table.read(wanted) if wanted else ([], self._table.last_number())
        self._locked, self._numbers = {row.subscriber: row for row in rows}, []
        if not wanted:
            return []
        self._rows |= self._locked
        self._store.subscribers.read_ahead(wanted)
        sizes = (
            (name, 0 if self._versions.get(name) == (row.generation, row.version) else row.size)
            for name, row in self._locked.items()
        )
        for some in _portions(sizes):
            self._load(some, tx)
        displaced = [
            name
            for name, row in self._locked.items()
            if row.is_owned_elsewhere and self.mailboxes[name].delivery
        ]
        for subscriber in displaced:
            self.mailboxes[subscriber].detach(tx)
        for name, row in self._locked.items():
            self.mailboxes[name].set_spared(
                self._table.spared(row), is_in_session_elsewhere=row.is_owned_elsewhere and row.in_session
            )
        return displaced

    def due(self, now: int, most: int) -> list[str]:
        return self._due

    def advance(self, now: int, changes: Changes, most: int) -> None:
        for mailbox in map(self._mailbox, self._due):
            self._file_under(None, mailbox)
            if most > 0 and mailbox.subscriber not in self._set_aside:
                most -= mailbox.advance(now, changes, most)

    def close(self, now: int, changes: Changes) -> None:
        """First end the pulls that are no longer spared, which their owner would go on to send."""
        for subscriber in self._in_session_elsewhere:
            super().open(subscriber, now, changes)
        super().close(now, changes)

    def save(self, node: int, tx: Transaction) -> None:
        touched: dict[str, dict[int, None]] = defaultdict(dict)
        for _, _, n in tx.log:
            touched[n.subscriber][n.number] = None
        changed, emptied, to_wake = [], [], defaultdict[int, list[str]](list)
        for subscriber, row in self._locked.items():
            mailbox, numbers = self.mailboxes.get(subscriber), touched.get(subscriber)
            new = _after(row, self._table.recent(row) if numbers else [], mailbox, list(numbers or ()), node)
            new.due_at = _next_look(row, self._deadline_of(mailbox) if mailbox else None, tx.now)
            if mailbox is None and new.owner is None:
                emptied.append(subscriber)
            elif new != row:
                changed.append(new)
            if row.is_owned_elsewhere and row.owner and (numbers or new.owner == node):
                to_wake[row.owner].append(subscriber)
            if new.due_at is not None and (self.next_due is None or new.due_at < self.next_due):
                self.next_due = new.due_at
            self._keep(subscriber, mailbox, new)
            self._to_revisit.pop(subscriber, None)
        self._table.save(changed, emptied, tx)
        tx.events += [MailboxesChanged(*each) for each in to_wake.items()]
        if self._due:
            self.next_due = self._table.next_due()

    def release(self) -> None:
        self._locked, self._names, self._rows, self._due = {}, set(), {}, []
        self._numbers, self._demand, self._in_session_elsewhere = [], 0, {}
        self._store.subscribers.forget()
        while self._kept_size > MOST_KEPT and len(self._kept) > 1:
            self._drop(next(iter(self._kept)))

    def invalidate(self, failed: Changes) -> None:
        """Drop or reload the copies that it had, since it may or may not have been committed."""
        for _, _, n in failed.log:
            self.forget(n.subscriber, n.number)
        for subscriber, row in self._locked.items():
            self._versions.pop(subscriber, None)
            if not (delivery := subscriber in self.mailboxes and self.mailboxes[subscriber].delivery):
                self._drop(subscriber)
            if delivery or (row.owner and not row.is_owned_elsewhere):  # Nobody else would look at it.
                self._to_revisit[subscriber] = None
        if self._due:  # Their rows are due again.
            self.next_due = 0
        self._opened.clear()
        self.release()

    def clear(self, changes: Changes) -> None:
        """Drop every copy. The other nodes have taken this one for dead, so nothing is its own."""
        self._to_revisit.clear()
        for subscriber, mailbox in list(self.mailboxes.items()):
            mailbox.detach(changes)
            self._drop(subscriber)

    def draw(self) -> int:
        if not self._numbers:  # Those left over are lost, since the next batch has other locks.
            self._numbers = self._table.draw(self._demand or 1)
            self._demand = min(2 * len(self._numbers), BATCH_SIZE)
        return self._numbers.pop()

    def _affordable(self, sizes: Iterable[Row]) -> list[str]:
        return next(_portions((name, 0 if name in self._versions else size) for name, size in sizes), [])

    def _load(self, subscribers: list[str], tx: Transaction) -> None:
        stale: dict[str, dict[int, Notification | None]] = {}
        whole = []
        for subscriber in subscribers:
            row = self._locked[subscriber]
            mailbox, (generation, version) = self._mailbox(subscriber), self._versions.get(subscriber, (0, 0))
            if (generation, version) == (row.generation, row.version):
                continue
            recent = self._table.recent(row)
            if generation == row.generation and 0 < row.version - version <= len(recent):
                stale[subscriber] = dict.fromkeys(recent[version - row.version :])
            else:
                stale[subscriber] = dict.fromkeys(mailbox.live)
                whole += [subscriber] if row.version else []
        if not stale:
            return
        for subscriber, number in self._table.waiting(whole) if whole else ():
            stale[subscriber][number] = None
        if numbers := [number for some in stale.values() for number in some]:
            for n in self._store.notifications.among(numbers):
                if n.finished_at is None:
                    stale[n.subscriber][n.number] = n
        for subscriber, stored in stale.items():
            self.mailboxes[subscriber].catch_up(stored, tx)
            for n in [n for n in stored.values() if n and n.content is UNREADABLE]:
                tx.end_unreadable(self.mailboxes[subscriber].live[n.number])
        self.stamps.restore(self._store.notifications.stamps(tx.now // SECOND, stale), tx.now)

    def _keep(self, subscriber: str, mailbox: Mailbox | None, row: MailboxRow) -> None:
        self._kept_size -= self._kept.pop(subscriber, 0)
        if mailbox is None:
            self._versions.pop(subscriber, None)
            return
        self._versions[subscriber] = row.generation, row.version
        if not mailbox.delivery:
            self._kept[subscriber] = size = 1 + len(mailbox.live)
            self._kept_size += size

    def _drop(self, subscriber: str) -> None:
        self._kept_size -= self._kept.pop(subscriber, 0)
        self._versions.pop(subscriber, None)
        if mailbox := self.mailboxes.pop(subscriber, None):
            self._file_under(None, mailbox)

    def _next_waiting(self, send_window: SendWindow) -> str | None:
        subscriber = super()._next_waiting(send_window)
        return subscriber if subscriber is not None and self.is_locked(Needs([subscriber])) else None

    def _route(self, subscriber: str) -> Route | None:
        row = self._locked[subscriber]
        is_theirs = row.is_owned_elsewhere and not (row.is_stalled and self.has_smsc)
        return None if is_theirs else self.find_route(subscriber)

    def _file_under(self, deadline: int | None, mailbox: Mailbox) -> None:
        super()._file_under(deadline if mailbox.delivery else None, mailbox)


def _portions(sizes: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    some: list[str] = []
    total = 0
    for name, size in sizes:
        if some and total + size > MOST_LOADED:
            yield some
            some, total = [], 0
        some.append(name)
        total += size
    if some:
        yield some


def _send_window(mailbox: Mailbox) -> SendWindow | None:
    return mailbox.delivery.send_window if mailbox.delivery else None


def _unless_busy(due: int | None, now: int) -> int | None:
    return due if due is None or due > now else now + _LOOK_AGAIN


def _after(
    row: MailboxRow, recent: list[int], mailbox: Mailbox | None, numbers: list[int], node: int
) -> MailboxRow:
    """The row as this batch leaves it, having changed the notifications with those numbers."""
    new = structs.replace(row, size=len(mailbox.live) if mailbox else 0)
    new.spared = as_array(n.number for n in mailbox.spared.values()) if mailbox and mailbox.spared else "[]"
    if mailbox and mailbox.delivery:
        new.owner, new.in_session, new.is_changed = node, mailbox.delivery.in_session, False
        new.is_stalled = bool((send_window := _send_window(mailbox)) and send_window.closed)
    elif row.is_owned_elsewhere:
        new.is_changed = row.is_changed or bool(numbers)
    else:
        new.owner, new.in_session, new.is_changed, new.is_stalled = None, False, False, False
    if numbers:
        # A large batch is listed whole, with the few before it, and the list halves with each small one.
        most = max(MOST_RECENT, 4 * len(numbers), len(recent) // 2)
        most = min(most, new.size)  # Loading all of it would cost no more.
        new.version += len(numbers)
        new.recent = as_array((recent + numbers)[-most:] if most else ())
    return new


def _next_look(row: MailboxRow, deadline: int | None, now: int) -> int | None:
    """The row's new `due_at`. It is left too early where it can be, which spares the index a write."""
    if deadline is None:
        return None
    return min(due_at(deadline), row.due_at) if row.due_at and row.due_at > now else due_at(deadline)
