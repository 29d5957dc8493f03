"""What the rules did and what should happen next, collected until it can be committed."""

from typing import Literal

import attrs

from gateway.core.delivery import Attempt
from gateway.core.notification import Notification

ChangeKind = Literal[
    "accepted", "edited", "moved", "queued", "attempted", "fetched", "handed_over", "finished"
]


@attrs.define
class Changes:
    last_number: int  # One counter gives both numbers and sequence numbers, and never goes back.
    log: list[tuple[ChangeKind, int, Notification]] = attrs.Factory(list)  # With the time of each change.
    accepted: list[Notification] = attrs.Factory(list)  # As in the log, for the many who want only these.
    finished: list[Notification] = attrs.Factory(list)
    edited: list[Notification] = attrs.Factory(list)
    read: list[tuple[int, int]] = attrs.Factory(list)  # When each was read in a web inbox, and its number.
    spared: tuple[tuple[Notification, Notification], ...] = ()  # Each pull, with the one that spared it.
    to_fetch: list[Attempt] = attrs.Factory(list)
    to_wake: list[Attempt] = attrs.Factory(list)  # Pulls whose phones are to be asked to dial.
    to_transmit: list[Attempt] = attrs.Factory(list)
    to_withdraw: list[Attempt] = attrs.Factory(list)

    def next_number(self) -> int:
        self.last_number += 1
        return self.last_number

    @property
    def growth(self) -> int:
        """How many more are live than before."""
        return len(self.accepted) - len(self.finished)

    @property
    def has_effects(self) -> bool:
        return bool(self.to_fetch or self.to_transmit or self.to_withdraw or self.to_wake)
