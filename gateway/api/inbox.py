"""The endpoints for a web subscriber's own side. Its token opens nothing else."""

from collections.abc import Awaitable, Callable
from functools import partial

import attrs

from gateway.application import Application
from gateway.common.errors import Invalid, Unauthenticated
from gateway.common.times import SECOND
from gateway.core.inbox import Entry
from gateway.http.messages import EVENT_STREAM, Response, Stream, event_stream
from gateway.http.router import Call, Route
from gateway.inbox.streams import InboxStream, server_sent_event
from gateway.schema import (
    Acknowledged,
    Acknowledgement,
    Changed,
    InboxSettings,
    InboxView,
    Selection,
    StreamQuery,
)

MAX_STREAMS = 1000  # Of one subscriber. Each of its alerts is written to them all.


@attrs.frozen
class InboxRoutes:
    _gateway: Application

    def routes(self) -> list[Route]:
        route = partial(Route, who="subscriber", foreign=True, refusals=(409,))
        select = partial(route, method="POST", body=Selection, example={"all": True}, returns=Changed)
        return [
            route(method="GET", path="/v1/inbox", handler=self.inbox, returns=InboxView),
            route(
                method="GET",
                path="/v1/inbox/events",
                handler=self.follow,
                query=StreamQuery,
                returns=EVENT_STREAM,
            ),
            route(
                method="POST",
                path="/v1/inbox/ack",
                handler=self.acknowledge,
                body=Acknowledgement,
                example={"cursor": "CURSOR"},
                returns=Acknowledged,
            ),
            select(path="/v1/inbox/read", handler=self.mark_read),
            select(path="/v1/inbox/delete", handler=self.delete_alerts),
            route(
                method="GET",
                path="/v1/inbox/settings",
                handler=self.settings,
                returns=InboxSettings,
                refusals=(),
            ),
            route(method="DELETE", path="/v1/inbox/token", handler=self.sign_out, status=204, refusals=()),
        ]

    def inbox(self, call: Call) -> Awaitable[InboxView]:
        """Get the inbox, newest first, with its badge.

        Looking changes nothing: acknowledge with the cursor once the alerts have been shown.
        """
        return self._gateway.inboxes.view(call.subscriber_token.subscriber, lambda view: view)

    def follow(self, call: Call) -> Awaitable[Response]:
        """Follow the inbox, as server-sent events.

        First comes an `alert` for each one after the cursor, then `ready` with the read state of all that
        the inbox holds. After that come `alert`, `read` and `removed`, as they happen.
        """
        streams, ids, subscriber = self._gateway.streams, self._gateway.ids, call.subscriber_token.subscriber
        cursor = call.request.headers.get(b"last-event-id", b"").decode("latin-1") or call.query.cursor

        def start(view: InboxView, stream: Stream) -> Callable[[], None]:
            after = ids.number(cursor or "")
            reset = bool(cursor) and (after is None or after > (ids.number(view.cursor) or 0))
            after = 0 if reset else after or 0
            missed = [each for each in reversed(view.alerts) if (ids.number(each.cursor) or 0) > after]
            read = {each.id: each.read for each in view.alerts}
            ready = {"cursor": view.cursor, "alerts": read, "badge": view.badge, "reset": reset}
            events = [
                *(server_sent_event("alert", each, each.cursor) for each in missed),
                server_sent_event("ready", ready, view.cursor),
            ]
            stream.write(b"".join(events))
            if len(others := streams.open.get(subscriber, {})) >= MAX_STREAMS:
                next(iter(others)).close()  # The oldest, whose browser is the likeliest to have gone.
            token, device = call.subscriber_token.digest, call.query.device
            return streams.add(view, InboxStream(stream.write, stream.end, token, device))

        def answer(view: InboxView) -> Response:
            # A revocation in this same batch found no stream to close.
            if self._gateway.store.subscribers.find_token(call.subscriber_token.digest) is None:
                raise Unauthenticated("Authorization: the subscriber's token has been revoked")
            return event_stream(partial(start, view))

        return self._gateway.inboxes.view(subscriber, answer)

    async def acknowledge(self, call: Call) -> Acknowledged:
        """Acknowledge alerts, up to a cursor or by ID. Their notifications become `delivered`."""
        request: Acknowledgement = call.body
        if (request.cursor is None) == (request.ids is None):
            raise Invalid("cursor: give either cursor or ids")
        inboxes = self._gateway.inboxes
        return Acknowledged(
            await inboxes.acknowledge(call.subscriber_token.subscriber, request.ids or (), request.cursor)
        )

    def mark_read(self, call: Call) -> Awaitable[Changed]:
        """Mark alerts read, for all of this user's browsers. The answer names those that were unread."""
        return self._gateway.inboxes.mark(call.subscriber_token.subscriber, _chosen(call.body), delete=False)

    def delete_alerts(self, call: Call) -> Awaitable[Changed]:
        """Take alerts out of the inbox."""
        return self._gateway.inboxes.mark(call.subscriber_token.subscriber, _chosen(call.body), delete=True)

    def settings(self, call: Call) -> InboxSettings:
        """Get how the operator wants browsers to receive."""
        web, web_push = self._gateway.settings.web, self._gateway.web_push
        key = web_push.public_key if web_push else None
        return InboxSettings(web.live, web.poll_interval / SECOND, web.poll_only_when_idle, key)

    async def sign_out(self, call: Call) -> Response:
        """Revoke the token that makes this request."""
        await self._gateway.subscribers.revoke_tokens(
            call.subscriber_token.subscriber, call.subscriber_token.digest
        )
        return Response(204)


def _chosen(selection: Selection) -> Callable[[Entry], bool]:
    if [selection.ids is not None, selection.topic is not None, selection.all].count(True) != 1:
        raise Invalid("ids: give exactly one of ids, topic and all")
    ids = set(selection.ids or ())
    return lambda entry: selection.all or entry.id in ids or (entry.topic or False) == selection.topic
