"""How much is scheduled and pending, as last committed."""

from collections.abc import Iterable

import attrs

from gateway.core.notification import Notification
from gateway.engine.transaction import Transaction


@attrs.define
class Usage:
    live: int = 0  # The services' notifications.
    weight: int = 0  # Of those, the gateway's own, and the copies that publications have yet to make.
    by_service: dict[str, tuple[int, int]] = attrs.Factory(dict)  # The same two figures.

    def clear(self) -> None:
        self.live, self.weight, self.by_service = 0, 0, {}

    def add(self, service: str, live: int, weight: int) -> None:
        self.live += live
        self.weight += weight
        had_live, had_weight = self.by_service.pop(service, (0, 0))
        if had_live + live or had_weight + weight:
            self.by_service[service] = had_live + live, had_weight + weight

    def add_all(self, notifications: Iterable[Notification], sign: int = 1) -> None:
        """Neighbours are nearly always of one service, so each run of them is added at once."""
        service, count, weight = "", 0, 0
        for n in notifications:
            if not n.service:
                self.add(n.charged_to, 0, sign * n.weight)
                continue
            if n.service != service:
                if count:
                    self.add(service, count, weight)
                service, count, weight = n.service, 0, 0
            count += sign
            weight += sign * n.weight
        if count:
            self.add(service, count, weight)

    def add_changes(self, tx: Transaction) -> None:
        if tx.accepted:
            self.add_all(tx.accepted)
        if tx.finished:
            self.add_all(tx.finished, -1)
        for service, weight in tx.reserved.items():
            self.add(service, 0, weight)
