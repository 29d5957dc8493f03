"""The tables of one database, and the commit that they share."""

from gateway.core.changes import Changes
from gateway.core.ids import Ids
from gateway.store.alerts import AlertTable
from gateway.store.assignments import AssignmentTable
from gateway.store.callbacks import CallbackTable
from gateway.store.contents import ContentTable
from gateway.store.endpoints import EndpointTable
from gateway.store.engine import LAST_NUMBER, Engine
from gateway.store.idempotency_keys import IdempotencyKeyTable
from gateway.store.notifications import NotificationTable
from gateway.store.receipts import ReceiptTable
from gateway.store.series import SeriesTable
from gateway.store.subscribers import SubscriberTable
from gateway.store.topics import PublicationTable, SubscriptionTable
from gateway.store.versions import VersionTable


class Store:
    def __init__(self, database: Engine, id: str | None = None) -> None:
        """`id` replaces the random one of a new database, so that an experiment's IDs repeat."""
        self.database = database
        if id is not None:
            database.write("UPDATE gateway SET id = ?", id)
            database.commit()
        self.id: str
        self.last_number: int
        self.manual_time: int | None
        [(self.id, self.last_number, self.manual_time)] = database.rows(
            f"SELECT id, {LAST_NUMBER}, manual_time FROM gateway"
        )
        self.ids = Ids(self.id[:4])
        self.contents = ContentTable(database)
        self.notifications = NotificationTable(database, self.contents)
        self.subscribers = SubscriberTable(database)
        self.receipts = ReceiptTable(database)
        self.subscriptions = SubscriptionTable(database)
        self.publications = PublicationTable(database)
        self.assignments = AssignmentTable(database)
        self.series = SeriesTable(database)
        self.versions = VersionTable(database)
        self.alerts = AlertTable(database, self.contents, self.ids)
        self.callbacks = CallbackTable(database)
        self.endpoints = EndpointTable(database)
        self.idempotency_keys = IdempotencyKeyTable(database)
        self.last_abandoned = 0  # The counter as a failed transaction left it. Nobody was told its numbers.

    def commit(self, changes: Changes, manual_time: int | None) -> bool:
        """Make these changes and all other writes durable. Says whether there were any."""
        self.notifications.save(changes)
        self.idempotency_keys.save()
        # Nodes number from a sequence, since one row that all must write would make each wait for the rest.
        is_recorded = changes.last_number == (
            changes.accepted[-1].number if changes.accepted else self.last_number
        )
        if manual_time != self.manual_time:
            self.database.write("UPDATE gateway SET manual_time = ?", manual_time)
        if changes.last_number == self.last_abandoned and not self.database.is_dirty:
            return False  # So that queries are answered while the disk is full.
        if not (is_recorded or self.database.is_shared):
            self.database.write("UPDATE gateway SET last_number = ?", changes.last_number)
        if not self.database.is_dirty:
            return False
        self.database.commit()
        self.last_number, self.manual_time = changes.last_number, manual_time
        self.subscribers.committed()
        return True

    def has_committed(self, changes: Changes) -> bool:
        """Whether a commit whose outcome is in doubt was made, as far as its notifications can tell."""
        n = next(iter(changes.finished or changes.accepted), None)
        stored = n and self.notifications.get(n.number)
        return bool(n and stored and stored.finished_at == n.finished_at)

    def roll_back(self) -> None:
        self.database.roll_back()
        self.idempotency_keys.rolled_back()
        self.subscribers.rolled_back()
        self.publications.rolled_back()
        self.series.rolled_back()
        self.contents.rolled_back()
        self.notifications.rolled_back()
        self.alerts.sizes.forget()

    def close(self) -> None:
        self.database.close()
