"""A subscriber's own side: its web inbox, and Web Push."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from gateway.core.notification import Action, Urgency
from gateway.schema.common import StrictRequest, Time


class InboxAlert(Struct, gc=False):
    id: str
    key: Annotated[str, Meta(description="An alert replaces the one with its key.")]
    cursor: str
    url: str | None
    title: str
    urgency: Urgency
    topic: str | None
    read: bool
    received_at: Time
    count: Annotated[int, Meta(description="How many versions have come since it was last read.")]
    acknowledged: Annotated[bool, Meta(description="Whether some browser has had it.")]
    body: str | None
    icon: str | None
    image: str | None
    badge: str | None
    actions: tuple[Action, ...]
    silent: bool
    require_interaction: bool
    data: Any
    restored: Annotated[
        bool, Meta(description="It is back, since its replacement ended unseen. Do not signal it.")
    ] = False
    read_at: Time | None = None


class Badge(Struct):
    """Unread alerts."""

    total: int
    topics: dict[str, int]


class InboxView(Struct):
    subscriber: str
    alerts: list[InboxAlert]
    badge: Badge
    cursor: str


class StreamQuery(StrictRequest, kw_only=True):
    cursor: Annotated[str | None, Meta(description="Resume after this. `Last-Event-ID` overrides it.")] = None
    device: Annotated[str | None, Meta(description="This browser's name for itself.")] = None
    access_token: Annotated[str | None, Meta(description="For `EventSource`, which cannot set headers.")] = (
        None
    )


class Acknowledgement(StrictRequest, kw_only=True):
    """One of the two."""

    cursor: str | None = None
    ids: list[str] | None = None


class Acknowledged(Struct):
    acknowledged: int


class Selection(StrictRequest, kw_only=True):
    """One of the three."""

    ids: list[str] | None = None
    topic: str | None = None
    all: bool = False


class Changed(Struct):
    ids: list[str]


class PushKeys(StrictRequest, kw_only=True):
    p256dh: Annotated[str, Meta(description="The browser's P-256 public key, in base64url or base64.")]
    auth: Annotated[str, Meta(description="Its 16-byte secret, likewise.")]


class DeviceQuery(StrictRequest, kw_only=True):
    device: Annotated[str, Meta(description="This browser's name for itself.", examples=["laptop"])]


class PushSubscription(StrictRequest, kw_only=True):
    device: Annotated[
        str | None,
        Meta(description="This browser's name for itself. By default, one made from the endpoint."),
    ] = None
    endpoint: Annotated[str, Meta(description="The URL that the browser's push service gave it.")]
    keys: PushKeys
    expirationTime: Annotated[float | None, Meta(description="As the browser gives it. It is ignored.")] = (
        None
    )


class InboxSettings(Struct):
    live: Annotated[bool, Meta(description="False asks browsers to poll, not to hold a stream.")]
    poll_interval: Annotated[float, Meta(description="Seconds.")]
    poll_only_when_idle: bool
    push_key: Annotated[str | None, Meta(description="The VAPID public key, if Web Push is on.")]
