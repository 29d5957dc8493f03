"""One submission to a topic, or to everyone. It makes a notification for each subscriber, in slices.

scheduled --> sending --> sent
    '-----------'---------'--> deleted        scheduled, sending --> expired
"""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from gateway.common.times import END_OF_TIME
from gateway.core.notification import Content, Notification

PublicationState = Literal["scheduled", "sending", "sent", "deleted", "expired"]

REFERENCE_MARK = "\x01"  # No PAP push-id can start with a control character.


def reference(number: int) -> str:
    """What the notifications of a publication or a series are filed under."""
    return f"{REFERENCE_MARK}{number}"


class Place(NamedTuple):
    """Where a version stands in the order. That of a publication's notification is the publication's."""

    number: int
    due_at: int
    sequence: int

    @classmethod
    def of(cls, n: Notification) -> "Place":
        if n.content.publication and n.content.released:
            return cls(n.content.publication, *n.content.released)
        return cls(n.number, n.enters_at, n.sequence)

    @classmethod
    def on_time(cls, n: Notification) -> "Place":
        """Where it would stand had the gateway missed no occurrence of a series."""
        place, series, missed_at = cls.of(n), n.content.series, n.content.missed_at
        return cls(series, missed_at, place.sequence) if series and missed_at else place


class Assignment(NamedTuple):
    """Copies of a publication that have their numbers, from `first` on, and have yet to be made."""

    first: int
    publication: int
    at: int
    subscribers: list[str]


class Publication(Struct, kw_only=True, forbid_unknown_fields=True):
    service: str
    key: str | None
    content: Content  # Its `topic` is None for a broadcast.
    ttl: int
    filter: str | None = None
    sender: str | None = None  # The subscriber who sent it, and who gets no echo.
    number: int = 0
    created_at: int = 0
    send_at: int = 0
    state: PublicationState = "scheduled"
    as_of: int = 0  # The counter when it fell due. Later subscriptions are too late for it.
    position: str = ""  # The last subscriber dealt with.
    count: int = 0
    reserved: int = 0  # The weight of the notifications that it has yet to make, as far as that was known.

    @classmethod
    def like(cls, model: Notification, filter: str | None, sender: str | None = None) -> "Publication":
        """A draft that says what a validated notification does."""
        return cls(
            service=model.service,
            key=model.key,
            content=model.content,
            ttl=model.ttl,
            filter=filter,
            sender=sender,
        )

    @property
    def expires_at(self) -> int:
        return min(self.send_at + self.ttl, END_OF_TIME)

    @property
    def shared_content(self) -> Content:
        """That of its notifications, once it has been released."""
        return structs.replace(self.content, released=(self.send_at, self.as_of))

    def release(self, sequence: int) -> None:
        """Fix its place in the order, and begin sending."""
        self.state, self.as_of = "sending", sequence

    def is_before(self, other: Place, now: int) -> bool:
        """Whether that version is newer, although it entered a mailbox before this one's copy."""
        if other.number > self.as_of:
            return True
        if self.content.missed_at:
            return self.content.missed_at < other.due_at <= now
        # The system's clock can be put back, so times alone do not prove it.
        return other[1:] > (self.send_at, self.as_of) and other.due_at <= now and other.sequence > self.number

    def notifications(
        self, subscribers: Iterable[str], now: int, weigh: Callable[[Content], int]
    ) -> list[Notification]:
        """Its copies for those subscribers. They all expire together, however late they are made."""
        service, key, content = self.service, self.key, self.shared_content
        ttl, name, weight = self.expires_at - now, reference(self.number), weigh(content)
        return [Notification(service, each, key, content, ttl, name, weight=weight) for each in subscribers]
