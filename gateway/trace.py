"""What happens, as it happens: events for whoever listens, packets for a capture, and counts."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from gateway.core import times
from gateway.core.clock import Clock

Event = dict[str, Any]


class Trace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.listeners: list[Callable[[Event], None]] = []
        self.capture: Callable[[bytes], None] | None = None  # Takes pcap records.
        self.captured_earlier = 0  # Bytes that earlier runs left in the capture.
        self.messages: Counter[tuple[str, str]] = Counter()  # By bearer and direction, as is `bytes`.
        self.bytes: Counter[tuple[str, str]] = Counter()
        self.retransmissions: Counter[str] = Counter()

    def emit(self, event: str, at: int | None = None, **fields: object) -> None:
        if self.listeners:
            time = times.to_text(self._clock.now() if at is None else at)
            for listener in tuple(self.listeners):
                listener({"time": time, "event": event, **fields})

    def on_air(
        self,
        bearer: str,
        direction: str,
        subscriber: str,
        payload: bytes,
        record: Callable[[int], bytes],
        id: str | None = None,
        resent: bool = False,
    ) -> None:
        """One message went `down` to a phone or came `up`. `record` makes its pcap record, given the time."""
        self.messages[bearer, direction] += 1
        self.bytes[bearer, direction] += len(payload)
        if resent:
            self.retransmissions[bearer] += 1
        if self.capture:
            self.capture(record(self._clock.now()))
        if self.listeners:
            self.emit(
                "air",
                subscriber=subscriber,
                id=id,
                bearer=bearer,
                direction=direction,
                resent=resent,
                size=len(payload),
                hex=payload.hex(),
            )
