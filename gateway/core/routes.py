"""Ways to a real handset, which never attaches: the gateway just sends."""

from collections import OrderedDict
from typing import Literal

import attrs


@attrs.define(eq=False)
class Allowance:
    """How many more pushes one bearer will take, shared by all the mailboxes that use it.

    A push beyond it stays untransmitted in its mailbox, where it can still be replaced or deleted.
    """

    room: int
    closed: str | None = None  # Why it takes nothing for now.
    waiting: OrderedDict[str, None] = attrs.Factory(OrderedDict)  # Subscribers with pushes ready.

    @property
    def is_open(self) -> bool:
        return self.room > 0 and self.closed is None


@attrs.frozen
class Route:
    bearer: Literal["UDP", "SMPP"]
    address: str
    allowance: Allowance | None = None
