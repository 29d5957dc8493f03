"""What the dispatcher and a bearer know of each other."""

from collections.abc import Iterable
from typing import Protocol

import attrs
from twisted.internet.defer import Deferred

from gateway.core.notification import Network, Notification
from gateway.wire import wsp
from gateway.wire.air import Label


@attrs.define
class Parcel:
    """One transmission of a notification."""

    id: str
    notification: Notification
    pushes: list[wsp.Push]
    as_of: int = 0  # For a pull: the last sequence number given out before its fetch began.

    def label(self, part: int) -> Label:
        n = self.notification
        return Label(self.id, n.key, n.sequence, n.expires_at, n.attempts, part, len(self.pushes))


class Device(Protocol):
    """A reachable phone."""

    subscriber: str
    network: Network
    push_bearer: str

    def push(self, parcel: Parcel) -> None:
        """Send it unasked."""

    def transfer(self, parcel: Parcel) -> None:
        """Send it in the open session."""

    def withdraw(self, id: str) -> None:
        """Send no more of a transfer."""

    def evict(self, reason: str) -> None:
        """The gateway has let go of this device."""


class Exchange(Protocol):
    """The gateway, as a bearer sees it. Nothing here calls back before it returns, except `attach`."""

    def admit(self, subscriber: str, token: str | None) -> None:
        """Raise `Refused` unless a phone may attach as this subscriber."""

    def attach(self, device: Device) -> None:
        """Evicts any other device of that subscriber."""

    def detach(self, device: Device) -> None: ...

    def session_opened(self, device: Device, headers: wsp.Headers) -> None: ...

    def session_closed(self, device: Device) -> None: ...

    def acknowledged(self, device: Device, id: str) -> None: ...

    def transfer_failed(self, device: Device, id: str, reason: str) -> None: ...

    def browse(self, device: Device, request: wsp.Get | wsp.Post) -> Deferred[tuple[wsp.Reply, int]]:
        """The reply and its `as_of`. Failures come as replies too."""

    def is_fetching(self, device: Device) -> bool: ...

    async def settled(self, devices: Iterable[Device]) -> list[tuple[int, str]]:
        """Wait for commits and these devices' fetches. Gives what still waits for a manual clock."""
