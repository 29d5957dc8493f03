"""The events that only nodes send each other, and the decoder of all that they send."""

from typing import Any

import msgspec

from gateway.engine import events
from gateway.engine.events import Event


class MailboxesChanged(Event):
    """These mailboxes, which that node owns or owned, have changed."""

    node: int
    subscribers: list[str]


class WorkInherited(Event):
    """That node has taken over a dead one's work."""

    node: int


class WatchersChanged(Event):
    """A node has begun or ceased to want the others' trace."""


class Traced(Event):
    node: int
    events: list[dict[str, Any]]


decode = msgspec.json.Decoder(
    list[
        events.AlertAdded
        | events.CopiesAdded
        | events.AlertsMarked
        | events.ProfileChanged
        | events.TokensRevoked
        | events.SubscriberDeleted
        | MailboxesChanged
        | WorkInherited
        | WatchersChanged
        | Traced
    ]
).decode
