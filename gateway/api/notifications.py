"""The JSON endpoints for notifications."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import attrs
from msgspec import UNSET
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.python.failure import Failure

from gateway.api.messages import (
    content_and_ttl,
    idempotency_key_of,
    once,
    owner,
    revision_of,
    schedule,
    series_of,
    when,
)
from gateway.common import urls
from gateway.common.errors import Invalid, NotFound, Refused, TooLarge
from gateway.common.text import check_line
from gateway.config import Service
from gateway.core import topics
from gateway.core.ids import Ids
from gateway.core.notification import Notification
from gateway.core.publication import reference
from gateway.http.admission import Admission
from gateway.http.router import Call, Route, Steps
from gateway.schema import (
    MAX_BATCH,
    Deleted,
    DeleteQuery,
    Edit,
    ListQuery,
    OwnerQuery,
    Page,
    PublicationRecord,
    Record,
    SeriesPage,
    SeriesQuery,
    SeriesRecord,
    Submission,
)
from gateway.services.deletion import BulkDeletion
from gateway.services.idempotency import IdempotencyKey
from gateway.services.notifications import Draft, NotificationService, UrlMatch
from gateway.services.records import Records
from gateway.services.series import SeriesService
from gateway.services.topics import TopicService
from gateway.services.validation import Validator
from gateway.store.notifications import Search
from gateway.store.series import SeriesSearch

_AnyRecord = Record | PublicationRecord | SeriesRecord
_EXAMPLE = {
    "subscriber": "alice",
    "url": "http://127.0.0.1:8000/quote.hdml",
    "ttl": "1h",
    "alert": {"title": "ACME 42.10", "urgency": "high"},
    "invalidate": "url",
}


@attrs.frozen
class NotificationRoutes:
    _validator: Validator
    _notifications: NotificationService
    _topics: TopicService
    _series: SeriesService
    _deletion: BulkDeletion
    _records: Records
    _ids: Ids
    _admission: Admission

    def routes(self) -> list[Route]:
        every, one = "/v1/notifications", "/v1/notifications/{id}"
        return [
            Route(
                method="POST",
                path=every,
                handler=self.submit,
                who="sender",
                body=Submission | list[Submission],
                example=_EXAMPLE,
                returns=Record | list[Record] | SeriesRecord,
                status=202,
                idempotent=True,
                refusals=(404, 413),
            ),
            Route(method="GET", path=every, handler=self.search, query=ListQuery, returns=Page),
            Route(
                method="DELETE", path=every, handler=self.delete_matching, query=DeleteQuery, returns=Deleted
            ),
            Route(method="GET", path=one, handler=self.status, returns=_AnyRecord, refusals=(404,)),
            Route(
                method="DELETE",
                path=one,
                handler=self.delete,
                query=OwnerQuery,
                returns=_AnyRecord,
                refusals=(404, 409),
            ),
            Route(
                method="PATCH",
                path=one,
                handler=self.edit,
                body=Edit,
                example={"delay": "10m", "alert": "ACME 42.30"},
                returns=_AnyRecord,
                refusals=(404, 409, 429),
            ),
            Route(
                method="GET",
                path="/v1/series",
                handler=self.list_series,
                query=SeriesQuery,
                returns=SeriesPage,
            ),
        ]

    def submit(self, call: Call) -> Steps | Awaitable[list[Record] | SeriesRecord]:
        """Submit a notification, or an array of them.

        The answer comes once it is synced to disk. It replaces the pending notification with the same
        subscriber and URL. An array is accepted whole or not at all. With `repeat` it makes a series,
        whose ID works under `/v1/notifications/{id}`.
        """
        service, body, key = call.service, call.body, idempotency_key_of(call, call.service)
        if isinstance(body, list):
            return self._submit_array(service, body, key)
        if body.repeat is None:
            return self._submit_one(call, key)
        draft, start = series_of(service, body, self._check(service, body))
        return self._series.create(service, draft, start, key)

    def search(self, call: Call) -> Awaitable[Page]:
        """List this service's notifications, newest first."""
        query: ListQuery = call.query
        search = Search(
            service=owner(call),
            subscriber=None if query.subscriber is None else check_line(query.subscriber, "subscriber"),
            key=None if query.url is None else urls.normalise(query.url),
            state=query.state,
            reference=query.publication and reference(self._ids.number(query.publication) or 0),
            series=None if query.series is None else self._ids.number(query.series) or 0,
        )
        return self._notifications.search(search, query.cursor, query.limit)

    def list_series(self, call: Call) -> Awaitable[SeriesPage]:
        """List this service's recurring notifications, newest first."""
        query: SeriesQuery = call.query
        search = SeriesSearch(
            service=owner(call),
            subscriber=None if query.subscriber is None else check_line(query.subscriber, "subscriber"),
            topic=None if query.topic is None else topics.check_name(query.topic),
            state=query.state,
        )
        return self._series.search(search, query.cursor, query.limit)

    def delete_matching(self, call: Call) -> Awaitable[Deleted]:
        """Delete by subscriber, URL or prefix.

        Ends this service's scheduled and pending notifications, and its series. With `subscriber` alone, that
        is all of one subscriber's. With `url` or `prefix` alone it is everyone's, and sends to topics too.
        """
        query: DeleteQuery = call.query
        if query.url is not None and query.prefix is not None:
            raise Invalid("url: give either url or prefix")
        url = query.prefix if query.url is None else query.url
        match = None if url is None else UrlMatch.read(url, as_prefix=query.url is None)
        if query.subscriber is not None:
            subscriber = check_line(query.subscriber, "subscriber")
            return self._deletion.for_subscriber(call.service.name, subscriber, match)
        if match is None:
            raise Invalid("subscriber: give subscriber, url or prefix")
        return self._deletion.for_everyone(call.service.name, match)

    def status(self, call: Call) -> Awaitable[_AnyRecord]:
        """Get by ID.

        Gives a notification, a series, or a send to a topic with a count of its notifications' states.
        """
        name = call.service.name
        return self._by_id(name, call.id, lambda service: service.status(name, call.id))

    def delete(self, call: Call) -> Awaitable[_AnyRecord]:
        """Delete by ID.

        Ends a scheduled or pending notification, or all those of a series or a send to a topic.
        To take back an alert that has been delivered, submit `remove_alert` instead.
        """
        name = owner(call)
        return self._by_id(name, call.id, lambda service: service.delete(name, call.id))

    def edit(self, call: Call) -> Awaitable[_AnyRecord]:
        """Edit what is scheduled.

        Changes the time or content of a series, or of a scheduled notification or send to a topic.
        """
        edit: Edit = call.body
        name, revision = call.service.name, revision_of(self._validator, call.service, edit)
        if edit == Edit():
            raise Invalid("send_at: give send_at, delay or another field to change")
        if self._series.owns(name, call.id):
            self._admission.charge_service(call.service)  # It can make another occurrence.
            return self._series.edit(call.service, call.id, revision, partial(schedule, edit))
        if edit.repeat is not UNSET or edit.until is not UNSET:
            raise NotFound("id: this service has no such series, and only a series has repeat and until")
        time = when(edit)
        return self._by_id(name, call.id, lambda service: service.edit(name, call.id, revision, time))

    def _by_id(self, name: str | None, id: str, ask: Callable[[Any], Any]) -> Awaitable[_AnyRecord]:
        """Ask the service that has this ID. Most are notifications', so that is tried first."""

        def else_another(failure: Failure) -> object:
            for service in (self._topics, self._series) if failure.check(NotFound) else ():
                if service.owns(name, id):
                    return ensureDeferred(ask(service))
            return failure

        answer: Deferred[_AnyRecord] = ask(self._notifications).addErrback(else_another)
        return answer

    def _submit_one(self, call: Call, key: IdempotencyKey | None) -> Steps:
        drafts = [(self._check(call.service, call.body), once(call.body))]
        yield
        self._notifications.submit_and_answer(drafts, self._only_record, key, call.answer)

    def _submit_array(
        self, service: Service, submissions: list[Submission], key: IdempotencyKey | None
    ) -> Deferred[list[Record]]:
        if len(submissions) > MAX_BATCH:
            raise TooLarge(f"body: more than {MAX_BATCH} notifications in one array")
        drafts: list[Draft] = []
        for index, submission in enumerate(submissions):
            try:
                if submission.repeat is not None:
                    raise Invalid("repeat: a series cannot be in an array; submit it alone")
                drafts.append((self._check(service, submission), once(submission)))
            except Refused as refusal:
                refusal.args = (f"[{index}].{refusal}",)
                raise
        records = self._notifications.submit(drafts, lambda all: list(map(self._records.of, all)), key)
        self._admission.track(len(drafts), records)
        return records

    def _only_record(self, accepted: list[Notification]) -> Record:
        return self._records.of(accepted[0])

    def _check(self, service: Service, submission: Submission) -> Notification:
        if (topic := submission.topic) is not None:
            topics.check_right(service.topics, topics.check_name(topic), "send to")
        content, ttl = content_and_ttl(submission, topic)
        return self._validator.check(service, submission.subscriber, content, ttl)
