"""Begins, commits and rolls back transactions, keeping the queue in memory in step with the database."""

import heapq
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from twisted.logger import Logger

from gateway.common.clock import Clock
from gateway.common.times import SECOND
from gateway.core.notification import Notification
from gateway.core.queue import Queue
from gateway.engine.batcher import Job
from gateway.engine.events import Event
from gateway.engine.loading import Loader
from gateway.engine.transaction import Transaction
from gateway.engine.usage import Usage
from gateway.store.engine import Row, StoreError
from gateway.store.notifications import UNREADABLE
from gateway.store.store import Store

LOADED_AT_ONCE = 8  # Blocks. A queue that is spread over more is loaded in the background.

_log = Logger()


class Listener(Protocol):
    """The rest of the gateway, as the backend sees it."""

    def handle(self, event: Event) -> None: ...

    def load_work(self) -> None: ...

    def plan_work(self) -> None: ...

    def displace(self, subscriber: str) -> None: ...

    def drop_connections(self) -> None: ...


class Backend:
    """The backend of a gateway that owns its database, and so has the whole queue in memory."""

    may_delay_commits = True
    write_lag = 0  # For how many milliseconds a write that is under way may be out of this gateway's sight.

    def __init__(self, store: Store, clock: Clock, queue: Queue) -> None:
        self._store, self._clock, self.queue = store, clock, queue
        self.run = secrets.token_hex(8), store.last_number  # Its name, and the counter when it began.
        self.usage = Usage()
        self.is_in_doubt = False  # Whether memory may differ from the database, until `reload`.
        self.transaction = self._begin(store.last_number)

    def start(self, listener: Listener) -> None:
        self._listener = listener
        tx, table = self.transaction, self._store.notifications
        tx.now = self._clock.now()
        table.summarise_blocks()
        if len(blocks := table.unfinished_blocks()) > LOADED_AT_ONCE:
            self.queue.source = Loader(table, self.queue, blocks, self.usage, self._restore)
        else:
            self._restore(table.live(blocks))
        self._recount(self._store.publications.reserved())
        self.queue.stamps.restore(table.stamps(tx.now // SECOND), tx.now)

    def stop(self) -> None:
        self.queue.discard()

    @property
    def last_number(self) -> int:
        return self.transaction.last_number

    def lock(self, jobs: list[Job]) -> Transaction:
        """Give the open transaction, with what these jobs need. Here everything is always ours."""
        tx = self.transaction
        tx.now = self._clock.now()
        return tx

    def commit(self, tx: Transaction) -> bool:
        """Make it durable, and begin the next. Says whether there was anything to write."""
        wrote = self._store.commit(tx, self._clock.now() if self._clock.is_manual else None)
        self.transaction = self._begin(tx.last_number)
        self.usage.add_changes(tx)
        return wrote

    def announce(self, tx: Transaction) -> None:
        for event in tx.events:
            try:
                self._listener.handle(event)
            except Exception:
                _log.failure("acting on a commit")

    def release(self) -> None:
        """Drop what was kept only for the batch that has been answered."""

    def roll_back(self) -> None:
        self.is_in_doubt = True
        with suppress(StoreError):  # `reload` tries again.
            self._store.roll_back()

    def reload(self) -> Transaction:
        """Put memory back as the database has it. Gives the transaction that failed."""
        self._store.roll_back()
        failed = self.transaction
        touched = {n.number: n.subscriber for _, _, n in failed.log}
        stored = [n for n in self._store.notifications.among(touched) if n.finished_at is None]
        # Whether a commit was made cannot be told from notifications if it changed only publications.
        reserved = list(self._store.publications.reserved()) if failed.reserved else None
        for number, subscriber in touched.items():
            self.queue.forget(subscriber, number)
        if self._store.has_committed(failed):  # Although it was said to have failed.
            self.usage.add_changes(failed)
        self._begin_after(failed)
        self._restore(stored)
        if reserved is not None:
            self._recount(reserved)
        return failed

    def mailbox_names(self, after: str, start: str, most: int) -> list[str]:
        """The first subscribers, past `after` and from `start`, with something waiting or a device attached.

        It reads every name, since keeping them in order would slow each submission.
        """
        is_in_range = start.__le__ if start > after else after.__lt__
        return heapq.nsmallest(most, filter(is_in_range, self.queue.mailboxes))

    def read_ahead(self, subscribers: Iterable[str]) -> None:
        """Get ready to describe these subscribers without opening their mailboxes."""

    def refresh(self) -> None:
        """Find out soon what has changed outside transactions, such as who follows the trace."""

    def _begin(self, last_number: int) -> Transaction:
        return Transaction(last_number, queue=self.queue)

    def _begin_after(self, failed: Transaction) -> None:
        self._store.last_abandoned = failed.last_number
        self.transaction = tx = self._begin(failed.last_number)
        tx.now, tx.to_withdraw, self.is_in_doubt = self._clock.now(), failed.to_withdraw, False

    def _recount(self, reserved: Iterable[Row]) -> None:
        self.usage.clear()
        self.usage.add_all(n for mailbox in self.queue.mailboxes.values() for n in mailbox.live.values())
        self.usage.add_all(self.transaction.finished)  # The commit takes them off.
        if isinstance(loader := self.queue.source, Loader):
            for service, sums in loader.unloaded.by_service.items():
                self.usage.add(service, *sums)
        for service, weight in reserved:
            self.usage.add(service, 0, weight)

    def _restore(self, notifications: Iterable[Notification]) -> None:
        tx = self.transaction
        for n in notifications:
            self.queue.restore(n)
            if n.content is UNREADABLE:
                tx.end_unreadable(n)
