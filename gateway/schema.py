"""The JSON API's requests and records. The same types validate, document and serve the client."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gateway.core.notification import Alert as Alert
from gateway.core.notification import Channel as Channel
from gateway.core.notification import Network as Network
from gateway.core.notification import Scope as Scope
from gateway.core.notification import State as State

MAX_BATCH = 10_000
MAX_PAGE = 1000

Duration = Annotated[float | str, Meta(description='Seconds, or text such as "30m" or "1h30m".')]
Time = Annotated[datetime, Meta(tz=True, description="RFC 3339, with an offset.")]
SubscriberId = Annotated[str, Meta(description="Any one line of text.", examples=["alice"])]
Url = Annotated[str, Meta(description="An http or https URL.", examples=["http://127.0.0.1:8000/quote.hdml"])]


class _Request(Struct, kw_only=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Submission(_Request, kw_only=True):
    """One notification. A push needs `alert`, `invalidate` or `remove_alert`; a pull needs `url`."""

    subscriber: SubscriberId
    url: Url | None = None
    channel: Annotated[
        Channel, Meta(description="A push carries its content. A pull has the URL fetched into the cache.")
    ] = "push"
    ttl: Annotated[Duration | None, Meta(description="How long to try. 0 or none is the maximum.")] = None
    alert: Alert | None = None
    invalidate: Annotated[
        Scope | None, Meta(description="Drop this URL, or all under it, from the phone's cache.")
    ] = None
    remove_alert: Annotated[bool, Meta(description="Take this URL's alert out of the inbox.")] = False
    send_at: Time | None = None
    delay: Duration | None = None
    callback_url: Annotated[str | None, Meta(description="Gets the finished record by POST.")] = None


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
    invalidate: Scope | None
    remove_alert: bool
    ttl: Annotated[int | float, Meta(description="Seconds.")]
    send_at: Time | None
    callback_url: str | None
    attempts: int
    created_at: Time
    expires_at: Time
    finished_at: Time | None
    replaces: Annotated[str | None, Meta(description="Never another service's ID.")]
    replaced_by: Annotated[str | None, Meta(description="Never another service's ID.")]


class ListQuery(_Request, kw_only=True):
    subscriber: SubscriberId | None = None
    url: Url | None = None
    state: State | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    cursor: Annotated[str | None, Meta(description="The `next` of the page before.")] = None


class Page(Struct):
    """Newest first."""

    notifications: list[Record]
    next: str | None


class DeleteQuery(_Request, kw_only=True):
    subscriber: SubscriberId
    url: Url | None = None
    prefix: Annotated[str | None, Meta(description="Everything under this URL, in whole segments.")] = None


class Deleted(Struct):
    deleted: Annotated[int, Meta(description="How many scheduled and pending notifications ended.")]


class Move(_Request, kw_only=True):
    """One of the two."""

    send_at: Time | None = None
    delay: Duration | None = None


class Profile(_Request, kw_only=True):
    """A simulated phone sets `network` itself when it attaches."""

    network: Network | None = None
    address: Annotated[str | None, Meta(description="A real handset's IP address.")] = None


class Counts(Struct):
    scheduled: int
    pending: int


class Subscriber(Struct):
    id: str
    network: Network | None
    address: str | None
    reachable: bool
    in_session: bool
    counts: Counts


class Token(Struct):
    token: Annotated[str, Meta(description="Shown once. It lets a phone attach as this subscriber.")]


class Advance(_Request, kw_only=True):
    advance: Duration


class Now(Struct):
    now: Time


class Limits(Struct):
    """Durations are in seconds and sizes in bytes."""

    max_ttl: float
    keep: float
    push_sms: int
    batch: int
    request_size: int
    origin_size: int
    origin_timeout: float
    idle_hang_up: float


class Info(Struct):
    version: str
    database: str
    clock: Literal["real", "manual"]
    air_port: int
    limits: Limits


class Health(Struct):
    status: Literal["ok"]


class Problem(Struct):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: Annotated[str, Meta(description="The field and the cause.")]
