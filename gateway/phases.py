"""The phases of a batch, in order, and what the gateway does about each event that a commit announces."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
from twisted.logger import Logger

from gateway.bearers.simulated.air_link import AirPort
from gateway.delivery.devices import DeviceDelivery
from gateway.delivery.smpp_receipts import SmppReceipts
from gateway.engine import events
from gateway.engine.backend import Backend
from gateway.engine.batcher import Batcher, Job
from gateway.engine.transaction import Transaction
from gateway.inbox.inboxes import Inboxes
from gateway.inbox.streams import Streams
from gateway.services.callbacks import CallbackService
from gateway.services.fan_out import FanOut
from gateway.services.latest_versions import LatestVersions
from gateway.services.occurrences import Occurrences
from gateway.services.quotas import Quotas
from gateway.services.retention import Retention
from gateway.services.statistics import Statistics
from gateway.store.notifications import NotificationTable

if TYPE_CHECKING:
    from gateway.inbox.web_push import WebPush

_log = Logger()


@attrs.define(kw_only=True)
class Phases:
    _notifications: NotificationTable
    _backend: Backend
    _batcher: Batcher
    _inboxes: Inboxes
    _streams: Streams
    _fan_out: FanOut
    _versions: LatestVersions
    _occurrences: Occurrences
    _quotas: Quotas
    _callbacks: CallbackService
    _statistics: Statistics
    _retention: Retention
    _devices: DeviceDelivery
    _receipts: SmppReceipts
    _air: AirPort
    _web_push: "WebPush | None"
    observer: Callable[[Transaction], object] | None = None  # The lab measures each commit through this.

    def run(self, jobs: list[Job]) -> None:
        """Run one batch. Nobody hears of a change before its commit is synced."""
        backend, batcher = self._backend, self._batcher
        if backend.is_in_doubt:
            self._callbacks.post(backend.reload())  # A commit that was said to fail may have been made.

        # Lock, and apply.
        tx = backend.lock(jobs)
        batcher.apply(jobs, tx)

        # Follow up: show what has entered the queue in web inboxes, and choose what to send.
        if tx.spared:
            self._quotas.end_spared_over_cap(tx)
        if tx.log:
            self._inboxes.update(tx)
            self._versions.note(tx)
        tx.queue.close(tx.now, tx)
        if backend.may_delay_commits and batcher.delays_commit(tx):
            batcher.plan_next(tx.queue.deadline)
            return

        # Commit.
        if tx.finished:
            self._callbacks.store(tx)
            if self._web_push:
                self._web_push.forget_finished(tx)
        early, late = batcher.committed(wrote=backend.commit(tx))

        # Send. The trace comes first, so that it has causes before their effects.
        if tx.log:
            _contain(self._statistics.record, tx)
        if early:  # Their callers can then write their next requests while we send.
            batcher.answer(early)
        batcher.plan_next(tx.queue.deadline)
        if tx.finished:
            _contain(self._retention.note, tx)
        if tx.has_effects or tx.attached:
            _contain(self._devices.send, tx)
        if tx.callbacks:
            _contain(self._callbacks.post, tx)
        if tx.events:
            if self._web_push:
                _contain(self._web_push.send, tx)
            _contain(backend.announce, tx)
        if self.observer:
            _contain(self.observer, tx)

        # Answer.
        if late:
            batcher.answer(late)
        backend.release()

    def roll_back(self) -> None:
        self._backend.roll_back()

    def resume(self, tx: Transaction) -> None:
        """After a failure, find out whether a submission can be stored, and plan background work anew."""
        self._notifications.probe()
        self._retention.plan()
        self.plan_work()

    # What the backend reports.

    def handle(self, event: events.Event) -> None:
        match event:
            case events.AlertAdded() | events.AlertsMarked():
                self._streams.send(event)
            case events.CopiesAdded():
                self._streams.send_copies(event)
            case events.ProfileChanged(subscriber, address, is_web):
                self._devices.readdress(subscriber, address)
                if is_web:
                    self._devices.evict(subscriber, "this subscriber has moved to the web")
                else:
                    self._streams.close(subscriber)
            case events.TokensRevoked(subscriber, token):
                if token is None:
                    self._devices.evict(subscriber, "this subscriber's tokens were revoked")
                self._streams.close(subscriber, token)
            case events.SubscriberDeleted(subscriber):
                self._devices.forget(subscriber)
                self._streams.close(subscriber)
                self._air.forget(subscriber)

    def load_work(self) -> None:
        """Take up the background work that the database holds for this gateway."""
        self._retention.plan()
        self._fan_out.load()
        self._callbacks.load()
        if self._web_push:
            self._web_push.load()

    def plan_work(self) -> None:
        """Look for work that has no timer of its own, or whose timer may be out of date."""
        self._fan_out.plan()
        self._occurrences.plan()
        self._receipts.retry()

    def displace(self, subscriber: str) -> None:
        self._devices.displace(subscriber)

    def drop_connections(self) -> None:
        """Without its database the gateway would miss events, revocations among them."""
        self._devices.evict_handsets("the gateway has lost its database")
        self._streams.close_all()
        for link in list(self._air.links):
            link.transport.abortConnection()


def _contain(send: Callable[[Transaction], object], tx: Transaction) -> None:
    """The commit has been made, so a failure must keep neither the other sends nor the answers back."""
    try:
        send(tx)
    except Exception:
        _log.failure("acting on a commit")
