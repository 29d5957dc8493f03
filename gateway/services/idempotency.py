"""Idempotency keys. One is committed with its submission, so a retry finds both or neither."""

import attrs

from gateway.common.errors import Conflict, Mismatch
from gateway.common.times import DAY
from gateway.store.idempotency_keys import IdempotencyKeyTable

_PRUNE_EVERY = 100


@attrs.frozen
class IdempotencyKey:
    service: str
    key: str
    fingerprint: bytes  # Of the request.

    @property
    def name(self) -> str:
        """What a job that uses this key needs to itself."""
        return f"key\n{self.service}\n{self.key}"


class IdempotencyKeys:
    def __init__(self, table: IdempotencyKeyTable, keep: int) -> None:
        self._table = table
        self._window = min(DAY, keep)  # Any longer, and what a key made might be gone.
        self._count = 0

    def expect(self, key: IdempotencyKey) -> None:
        """Say that a job that is being queued will ask for this key."""
        self._table.expect(key.service, key.key)

    def earlier(self, key: IdempotencyKey, now: int) -> list[int] | None:
        """The numbers of what this request made when it first came, if it has come before."""
        found = self._table.get(key.service, key.key, now - self._window)
        if found and found[0] != key.fingerprint:
            raise Mismatch("Idempotency-Key: this service has already used it, for a different request")
        if found and found[1] is None:
            raise Conflict("Idempotency-Key: this request was accepted, but its stored answer is damaged")
        return found[1] if found else None

    def remember(self, key: IdempotencyKey, numbers: list[int], now: int) -> None:
        if self._count % _PRUNE_EVERY == 0:
            self._table.prune(now - self._window, 2 * _PRUNE_EVERY)
        self._count += 1
        self._table.put(key.service, key.key, key.fingerprint, numbers, now)
