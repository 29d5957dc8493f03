"""The console's endpoints, which show an operator every service's notifications in bounded pages.

The page asks again every second or so. Nothing is sent to it unasked, so however busy the gateway is,
an open console costs the same.
"""

from collections.abc import Awaitable
from functools import partial

import attrs
from twisted.internet import defer
from twisted.python.failure import Failure

from gateway.api import chart
from gateway.api.console_schema import (
    Chart,
    Dissection,
    MessageQuery,
    Overview,
    QueueQuery,
    SubscriberPage,
    SubscriberQuery,
    SubscriberRow,
)
from gateway.application import Application
from gateway.bearers.simulated.circuit import CircuitRadio
from gateway.common import times, urls
from gateway.common.conditions import IDEAL, resolve
from gateway.common.errors import NotFound
from gateway.common.text import check_line
from gateway.http.router import Call, Route
from gateway.schema import Page, Record
from gateway.store.notifications import Search


@attrs.frozen
class ConsoleRoutes:
    _gateway: Application

    def routes(self) -> list[Route]:
        route = partial(Route, method="GET", who="operator")
        one = "/v1/console/notifications/{id}"
        return [
            route(path="/v1/console", handler=self.overview, returns=Overview),
            route(path="/v1/console/notifications", handler=self.queue, query=QueueQuery, returns=Page),
            route(path=one, handler=self.sequence_chart, returns=Chart, refusals=(404,)),
            route(method="DELETE", path=one, handler=self.delete_any, returns=Record, refusals=(404, 409)),
            route(
                path=f"{one}/bytes",
                handler=self.message_bytes,
                query=MessageQuery,
                returns=Dissection,
                refusals=(404,),
            ),
            route(
                path="/v1/console/subscribers",
                handler=self.list_subscribers,
                query=SubscriberQuery,
                returns=SubscriberPage,
            ),
        ]

    def overview(self, call: Call) -> Overview:
        """Get the clock and the running counts."""
        gateway, network = self._gateway, self._gateway.air.network
        is_ideal = resolve(network.conditions) == IDEAL and not network.conditions.sms_per_second
        return Overview(
            database=gateway.store.id,
            now=times.to_datetime(gateway.clock.now()),
            clock="manual" if gateway.clock.is_manual else "real",
            waiting=gateway.backend.usage.live,
            phones=gateway.devices.device_count,
            accepted=gateway.statistics.accepted,
            finished=dict(gateway.statistics.finished),
            air_messages=gateway.trace.messages.total(),
            air_bytes=gateway.trace.bytes.total(),
            impaired=bool(network.overrides) or not is_ideal,
            failure=gateway.batcher.failure,
        )

    def queue(self, call: Call) -> Awaitable[Page]:
        """List all services' notifications, newest first.

        One request looks through a bounded stretch of the history, so a page can be short or empty and
        still have a `next`.
        """
        query: QueueQuery = call.query
        search = Search(
            service=None if query.service is None else check_line(query.service, "service"),
            subscriber=None if query.subscriber is None else check_line(query.subscriber, "subscriber"),
            key=None if query.url is None else urls.normalise(query.url),
            state=query.state,
        )
        return self._gateway.notifications.search(search, query.cursor, query.limit, most_steps=1)

    async def sequence_chart(self, call: Call) -> Chart:
        """Get any service's notification, with its sequence chart."""
        record = await self._gateway.notifications.status(None, call.id)
        network = self._gateway.store.subscribers.network(record.subscriber)
        return chart.chart(record, self._gateway.recent.timeline(record.subscriber, record.id), network)

    def delete_any(self, call: Call) -> Awaitable[Record]:
        """Delete any service's scheduled or pending notification."""
        return self._gateway.notifications.delete(None, call.id)

    async def message_bytes(self, call: Call) -> Dissection:
        """Get one message of a notification's chart, byte by byte."""
        record = await self._gateway.notifications.status(None, call.id)
        return chart.dissection(
            record, self._gateway.recent.timeline(record.subscriber, record.id), call.query.message
        )

    async def list_subscribers(self, call: Call) -> SubscriberPage:
        """List subscribers and their radios, with those who are unknown but have notifications waiting."""
        query: SubscriberQuery = call.query
        prefix = query.prefix and check_line(query.prefix, "prefix")
        after = check_line(query.cursor, "cursor") if query.cursor else ""
        while self._gateway.queue.source:  # Not every mailbox is in memory yet.
            await self._gateway.batcher.read(lambda: None)
        ids = await self._gateway.batcher.read(lambda: self._subscriber_ids(after, prefix, query.limit + 1))
        ids, next = ids[: query.limit], ids[query.limit - 1] if len(ids) > query.limit else None
        # Asked all at once, they take one batch.
        asked = [self._gateway.subscribers.get(id).addErrback(_unless_unknown) for id in ids]
        try:
            found = await defer.gatherResults(asked, consumeErrors=True)
        except defer.FirstError as first:
            first.subFailure.raiseException()
        air, listed = self._gateway.air, []
        for each in filter(None, found):
            phone = air.phones.get(each.id)
            in_gap = phone is not None and phone.in_gap
            dialling = phone is not None and isinstance(phone.radio, CircuitRadio) and phone.radio.is_dialling
            listed.append(SubscriberRow(each, air.network.overrides.get(each.id), in_gap, dialling))
        return SubscriberPage(listed, next)

    def _subscriber_ids(self, after: str, prefix: str, most: int) -> list[str]:
        known = [id for id, _ in self._gateway.store.subscribers.page(after, prefix, most)]
        waiting = [
            id for id in self._gateway.backend.mailbox_names(after, prefix, most) if id.startswith(prefix)
        ]
        return sorted({*known, *waiting})[:most]


def _unless_unknown(failure: Failure) -> None:
    failure.trap(NotFound)
