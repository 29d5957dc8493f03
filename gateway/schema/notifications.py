"""Submitting, editing, listing and deleting notifications and series."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from gateway.core.notification import Alert, Channel, Invalidate, State
from gateway.core.series import SeriesState
from gateway.schema.common import (
    AllServices,
    Duration,
    Moment,
    PageQuery,
    Repeat,
    StrictRequest,
    SubscriberId,
    Time,
    Url,
    Zone,
)


class Timing(StrictRequest, kw_only=True):
    """When to send: `send_at` or `delay`."""

    send_at: Moment | None = None
    zone: Zone | None = None
    delay: Duration | None = None


class Message(Timing, kw_only=True):
    url: Url | None = None
    channel: Annotated[
        Channel, Meta(description="A push carries its content. A pull has the URL fetched into the cache.")
    ] = "push"
    ttl: Annotated[Duration | None, Meta(description="How long to try. 0 or none is the maximum.")] = None
    alert: Annotated[Alert | str | None, Meta(description="Or just its title.")] = None
    invalidate: Annotated[
        Invalidate | None,
        Meta(description="Drop this URL, all under it, or up to 32 that are listed, from the phone's cache."),
    ] = None
    remove_alert: Annotated[
        bool | str, Meta(description="Take this URL's alert out of the inbox, or one with no URL by its ID.")
    ] = False
    callback_url: Annotated[str | None, Meta(description="Gets the finished record by POST.")] = None
    repeat: Annotated[Repeat | None, Meta(description="Makes it a series, from `send_at` or now.")] = None
    until: Annotated[Moment | None, Meta(description="When the series ends. A date is included.")] = None


class Submission(Message, kw_only=True):
    """One notification. A push needs `alert`, `invalidate` or `remove_alert`; a pull needs `url`."""

    subscriber: SubscriberId
    topic: Annotated[str | None, Meta(description="The badge that it counts towards.")] = None


class Edit(Timing, kw_only=True):
    """The fields to change, each as a whole. Null clears one."""

    url: Url | UnsetType | None = UNSET
    channel: Channel | UnsetType = UNSET
    ttl: Duration | UnsetType | None = UNSET
    alert: Alert | str | UnsetType | None = UNSET
    invalidate: Invalidate | UnsetType | None = UNSET
    remove_alert: bool | str | UnsetType = UNSET
    callback_url: str | UnsetType | None = UNSET
    topic: Annotated[str | UnsetType | None, Meta(description="Of one for a subscriber.")] = UNSET
    filter: Annotated[str | UnsetType | None, Meta(description="Of one for a topic.")] = UNSET
    repeat: Annotated[Repeat | UnsetType, Meta(description="Of a series.")] = UNSET
    until: Annotated[Moment | UnsetType | None, Meta(description="Of a series.")] = UNSET


class Record(Struct, gc=False):
    """A notification and what has become of it."""

    id: str
    state: State
    reason: Annotated[str, Meta(description="Why it waits, or why it ended.")]
    service: str
    subscriber: str
    url: str | None
    channel: Channel
    alert: Alert | None
    invalidate: Invalidate | None
    remove_alert: bool | str
    ttl: Annotated[int | float, Meta(description="Seconds.")]
    send_at: Time | None
    callback_url: str | None
    attempts: int
    created_at: Time
    expires_at: Time
    finished_at: Time | None
    replaces: Annotated[str | None, Meta(description="Never another service's ID.")]
    replaced_by: Annotated[str | None, Meta(description="Never another service's ID.")]
    topic: str | None
    publication: Annotated[str | None, Meta(description="The ID of the topic send that made it.")]
    read_at: Annotated[Time | None, Meta(description="In a browser. A handset does not tell.")] = None
    series: Annotated[str | None, Meta(description="The ID of the series that it comes from.")] = None


class ListQuery(PageQuery, kw_only=True):
    subscriber: SubscriberId | None = None
    url: Url | None = None
    state: State | None = None
    publication: Annotated[str | None, Meta(description="Only those that this topic send made.")] = None
    series: Annotated[str | None, Meta(description="Only those that come from this series.")] = None
    all: AllServices = False


class Page(Struct):
    """Newest first."""

    notifications: list[Record]
    next: str | None


class DeleteQuery(StrictRequest, kw_only=True):
    subscriber: SubscriberId | None = None
    url: Url | None = None
    prefix: Annotated[str | None, Meta(description="Everything under this URL, in whole segments.")] = None


class Deleted(Struct, omit_defaults=True):
    deleted: Annotated[int, Meta(description="How many scheduled and pending notifications ended.")]
    series: Annotated[int, Meta(description="How many series were stopped.")] = 0
    publications: Annotated[int, Meta(description="How many sends to topics were stopped.")] = 0


class SeriesRecord(Struct, kw_only=True):
    """A notification that recurs, for a subscriber or a topic."""

    id: str
    state: SeriesState
    reason: str
    repeat: Repeat
    zone: str
    until: Time | None
    next_at: Time | None
    next_id: Annotated[str | None, Meta(description="The scheduled occurrence. Delete it to skip it.")]
    service: str
    subscriber: str | None
    topic: str | None
    filter: str | None
    url: str | None
    channel: Channel
    alert: Alert | None
    invalidate: Invalidate | None
    remove_alert: bool | str
    ttl: Annotated[float | None, Meta(description="Of each occurrence, in seconds, if it was given.")]
    callback_url: str | None
    created_at: Time


class SeriesQuery(PageQuery, kw_only=True):
    subscriber: SubscriberId | None = None
    topic: str | None = None
    state: SeriesState | None = None
    all: AllServices = False


class SeriesPage(Struct):
    """Newest first."""

    series: list[SeriesRecord]
    next: str | None
