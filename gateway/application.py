"""Builds a gateway's parts, and gives each the others that it uses."""

from typing import TYPE_CHECKING

from twisted.internet import interfaces

from gateway.bearers.simulated.air_link import AirPort
from gateway.bearers.simulated.radio import RadioContext
from gateway.common.allow import AllowRule
from gateway.common.clock import Clock
from gateway.common.times import SECOND
from gateway.config import Settings
from gateway.core.decisions import Decisions
from gateway.core.policy import Policy
from gateway.core.queue import Queue
from gateway.delivery.bearer_reports import BearerReports
from gateway.delivery.devices import DeviceDelivery
from gateway.delivery.origin_requests import OriginRequests
from gateway.delivery.routing import Routing
from gateway.delivery.smpp_receipts import SmppReceipts
from gateway.engine.backend import Backend
from gateway.engine.batcher import Batcher
from gateway.inbox.inboxes import Inboxes
from gateway.inbox.streams import Streams
from gateway.inbox.updates import InboxUpdates
from gateway.origin.fetcher import Fetch
from gateway.origin.proxy import Proxy
from gateway.origin.worker import Worker
from gateway.phases import Phases
from gateway.services.callbacks import CallbackService
from gateway.services.copies import Copies
from gateway.services.deletion import BulkDeletion
from gateway.services.fan_out import FanOut
from gateway.services.idempotency import IdempotencyKeys
from gateway.services.latest_versions import LatestVersions
from gateway.services.manual_clock import ManualClock
from gateway.services.notifications import NotificationService
from gateway.services.occurrences import Occurrences
from gateway.services.pap import PapService
from gateway.services.pap_content import PapContent
from gateway.services.policy_errors import PolicyErrors
from gateway.services.quotas import Quotas
from gateway.services.recent_events import RecentEvents
from gateway.services.records import Records
from gateway.services.retention import Retention
from gateway.services.series import SeriesService
from gateway.services.statistics import Statistics
from gateway.services.subscribers import SubscriberService
from gateway.services.subscriptions import SubscriptionService
from gateway.services.topics import TopicService
from gateway.services.validation import Validator
from gateway.store.store import Store
from gateway.trace import Trace
from gateway.wire import air

if TYPE_CHECKING:
    from gateway.origin.push_services import PushServices


class Application:
    """A whole gateway, less its sockets. Its only I/O is by `reactor`'s timers and `fetch`."""

    def __init__(
        self,
        reactor: interfaces.IReactorTime,
        store: Store,
        fetch: Fetch,
        settings: Settings,
        rule: AllowRule,
        *,
        manual_clock: bool,
        clock: Clock | None = None,
        clock_start: int | None = None,
        host_name: str = "localhost",
        needs_tokens: bool = False,
        coalesce: bool = True,
        push_services: "PushServices | None" = None,
    ) -> None:
        self.settings, self.store, subscribers = settings, store, store.subscribers
        self.clock = clock = clock or Clock(reactor)
        if manual_clock:
            clock.hold(store.manual_time or clock_start or clock.now())
        self.ids = ids = store.ids
        self.trace = trace = Trace(clock)
        self.recent = RecentEvents(ids, clock)  # It costs nothing until it is made the trace's recorder.
        self.batcher = batcher = Batcher(reactor, clock)
        if store.database.is_shared:
            from gateway.cluster.node import Node  # It needs the extra.

            node = Node(reactor, store, clock, batcher, trace, ids)
            self.backend: Backend = node
            self.streams: Streams = node.streams
        else:
            self.backend, self.streams = Backend(store, clock, Queue()), Streams(ids)
        backend, streams = self.backend, self.streams
        self.queue = queue = backend.queue

        self.routing = routing = Routing(settings, subscribers, queue)
        queue.find_route = routing.find
        receipts = SmppReceipts(settings.smsc, store.receipts, batcher, backend.write_lag)
        self.reports = BearerReports(batcher, store, routing, receipts)
        self.worker = Worker(reactor)
        proxy = Proxy(fetch, host_name, clock, self.worker)
        self._origins = origins = OriginRequests(store, clock, batcher, trace, proxy)
        self.devices = devices = DeviceDelivery(
            settings, subscribers, clock, ids, trace, batcher, backend, origins, routing, needs_tokens
        )
        clock.on_put_back = devices.hasten_retries
        self.air = AirPort(reactor, RadioContext(devices, clock, trace, settings.idle_hang_up), self._welcome)

        self.inboxes = inboxes = Inboxes(
            store, ids, batcher, backend, InboxUpdates(store.alerts, store.contents, ids)
        )
        self.web_push = None
        if push_services:
            from gateway.inbox.web_push import WebPush  # It needs the extra.

            self.web_push = WebPush(
                reactor, settings.web, store, ids, trace, batcher, queue, inboxes, streams, push_services
            )

        self.records = records = Records(ids, subscribers, queue)
        self.callbacks = callbacks = CallbackService(reactor, store.callbacks, ids, batcher, records, fetch)
        quotas = Quotas(settings, backend.usage, callbacks)
        keys = IdempotencyKeys(store.idempotency_keys, settings.keep)
        self.validator = Validator(settings, rule, routing, store, ids)
        self.policy_errors = PolicyErrors(reactor)
        queue.decisions = Decisions(
            settings.policy.make() if settings.policy else Policy(),
            settings.retry,
            coalesce=coalesce,
            can_push=self.validator.can_push,
            report=self.policy_errors.report,
        )
        self.notifications = NotificationService(
            settings, store, ids, batcher, backend, quotas, keys, records
        )
        self.pap_content = PapContent(settings, subscribers, self.validator, routing)
        self.pap = PapService(
            store.notifications, batcher, self.notifications, records, settings.reuse_push_ids
        )
        versions = LatestVersions(store, batcher)
        copies = Copies(store, quotas, versions, inboxes)
        fan_out = FanOut(store, clock, batcher, backend, streams, copies, versions)
        self.topics = TopicService(store, ids, batcher, quotas, keys, fan_out, settings.keep)
        self.subscriptions = SubscriptionService(store, batcher, self.topics, self.notifications)
        occurrences = Occurrences(
            settings, store, clock, batcher, self.notifications, self.topics, fan_out, versions
        )
        self.series = series = SeriesService(
            store, ids, keys, self.notifications, self.topics, occurrences, settings.keep
        )
        self.deletion = BulkDeletion(store, batcher, self.notifications, self.topics, series)
        self.subscribers = SubscriberService(
            subscribers, batcher, routing, inboxes, streams, store.series, series
        )
        self.statistics = Statistics(ids, trace)
        self.manual_clock = ManualClock(
            reactor,
            store.notifications,
            clock,
            batcher,
            backend,
            origins,
            devices,
            fan_out,
            occurrences,
            self.air.links,
        )
        self.phases = Phases(
            notifications=store.notifications,
            backend=backend,
            batcher=batcher,
            inboxes=inboxes,
            streams=streams,
            fan_out=fan_out,
            versions=versions,
            occurrences=occurrences,
            quotas=quotas,
            callbacks=callbacks,
            statistics=self.statistics,
            retention=Retention(store.notifications, clock, batcher, self.statistics, settings.keep),
            devices=devices,
            receipts=receipts,
            air=self.air,
            web_push=self.web_push,
        )

    def start(self) -> None:
        self.backend.start(self.phases)
        self.batcher.start(self.phases)
        self.phases.load_work()
        self.phases.plan_work()

    def stop(self) -> None:
        self.callbacks.stop()
        if self.web_push:
            self.web_push.stop()
        self._origins.stop()
        self.batcher.stop()
        self.backend.stop()
        self.clock.stop()

    def _welcome(self) -> air.Welcome:
        settings, clock, run = self.settings, self.clock, self.backend.run
        sync_timeout = settings.origin_timeout + 10 * SECOND
        return air.Welcome(
            air.VERSION, self.store.id, clock.now(), clock.is_manual, settings.max_ttl, *run, sync_timeout
        )
