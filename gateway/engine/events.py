"""What a job leaves in `Transaction.events`, for open connections to hear of once it is committed."""

from typing import Literal

from msgspec import Struct

from gateway.schema import Changed, InboxAlert


class Event(Struct, tag=True, array_like=True):
    pass


class AlertAdded(Event):
    subscriber: str
    alert: InboxAlert
    sequence: int  # Its cursor.


class CopiesAdded(Event):
    """A publication's alert in many inboxes. In each, its ID and its cursor are the subscriber's number."""

    alert: InboxAlert
    numbers: dict[str, int]
    is_early: bool = False  # They have only been assigned. Another event follows when they are made.


class AlertsMarked(Event):
    subscriber: str
    how: Literal["read", "removed"]
    changed: Changed


class ProfileChanged(Event):
    subscriber: str
    address: str | None
    is_web: bool


class TokensRevoked(Event):
    subscriber: str
    token: str | None  # Its digest. None is all of them.


class SubscriberDeleted(Event):
    subscriber: str
