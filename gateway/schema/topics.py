"""Subscriptions, and sends to topics."""

from typing import Annotated

from msgspec import Meta, Struct, field

from gateway.core.notification import Alert, Channel, Invalidate
from gateway.core.publication import PublicationState
from gateway.schema.common import AllServices, PageQuery, StrictRequest, SubscriberId, Time
from gateway.schema.notifications import Message


class TopicSubmission(Message, kw_only=True):
    """A notification for each of a topic's subscribers."""

    filter: Annotated[str | None, Meta(description="Skips those whose filters do not list it.")] = None


class Subscription(StrictRequest, kw_only=True):
    filters: Annotated[list[str], Meta(description="With none, it gets all that the topic does.")] = field(
        default_factory=list
    )


class Topics(Struct):
    topics: Annotated[dict[str, list[str]], Meta(description="The filters of each.")]


class Member(StrictRequest, kw_only=True, omit_defaults=False):
    subscriber: SubscriberId
    filters: list[str] = field(default_factory=list)


class MembershipChange(StrictRequest, kw_only=True):
    """Up to 10,000 subscribers in all."""

    add: Annotated[list[str | Member], Meta(description="IDs, or members with filters.")] = field(
        default_factory=list
    )
    remove: list[str] = field(default_factory=list)


class MembershipChanged(Struct):
    added: Annotated[int, Meta(description="How many were not subscribed before.")]
    removed: Annotated[int, Meta(description="How many were.")]


class MemberPage(Struct):
    """By ID."""

    subscribers: list[Member]
    next: str | None


class TopicSize(Struct):
    topic: str
    subscribers: int


class TopicPage(Struct):
    """By name."""

    topics: list[TopicSize]
    next: str | None


class PublicationRecord(Struct, kw_only=True):
    """One send to a topic, or a broadcast."""

    id: str
    state: PublicationState
    reason: str
    count: Annotated[int, Meta(description="How many notifications it has made so far.")]
    states: Annotated[
        dict[str, int] | None,
        Meta(description="When asked for by ID: those in each state, and how many are `read`."),
    ] = None
    service: str
    topic: str | None
    filter: str | None
    url: str | None
    channel: Channel
    alert: Alert | None
    invalidate: Invalidate | None
    remove_alert: bool | str
    ttl: float
    callback_url: str | None
    created_at: Time
    send_at: Time
    expires_at: Time
    series: Annotated[str | None, Meta(description="The ID of the series that it comes from.")] = None


class PublicationQuery(PageQuery, kw_only=True):
    topic: str | None = None
    state: PublicationState | None = None
    all: AllServices = False


class PublicationPage(Struct):
    publications: list[PublicationRecord]
    next: str | None
