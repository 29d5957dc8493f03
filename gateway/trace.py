"""What happens, as it happens: events for whoever listens, packets for a capture, and counts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Protocol

from gateway.common import times
from gateway.common.clock import Clock
from gateway.core.changes import Changes

Event = dict[str, Any]


class Recorder(Protocol):
    """Told everything, always, so it must cost far less than a listener, whose events are built for it."""

    def committed(self, changes: Changes) -> None: ...

    def happened(self, event: str, fields: Event) -> None: ...

    def on_air(
        self,
        bearer: str,
        direction: str,
        subscriber: str,
        payload: bytes,
        id: str | None,
        resent: bool,
        delay: float | None,
    ) -> None: ...


class Trace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.listeners: list[Callable[[Event], None]] = []
        self.recorder: Recorder | None = None
        self.capture: Callable[[bytes], None] | None = None  # Takes pcap records.
        self.captured_earlier = 0  # Bytes that earlier runs left in the capture.
        self.messages: Counter[tuple[str, str]] = Counter()  # By bearer and direction, as is `bytes`.
        self.bytes: Counter[tuple[str, str]] = Counter()
        self.retransmissions: Counter[str] = Counter()
        # The rest are of the simulated networks alone. Times are seconds.
        self.airtime: defaultdict[str, float] = defaultdict(float)
        self.lost: Counter[str] = Counter()
        self.duplicated: Counter[str] = Counter()
        self.gaps = 0
        self.calls = 0
        self.blocked_calls = 0
        self.call_time = 0.0  # Of the calls that have ended, from dialling.

    def emit(self, event: str, at: int | None = None, **fields: object) -> None:
        if self.recorder:
            self.recorder.happened(event, fields)
        if self.listeners:
            self.tell(
                {"time": times.to_text(self._clock.now() if at is None else at), "event": event, **fields}
            )

    def tell(self, event: Event) -> None:
        """Give the listeners an event that the recorder knows of already. Each may keep or change its own."""
        if len(self.listeners) == 1:
            self.listeners[0](event)
        else:
            for listener in tuple(self.listeners):
                listener(event.copy())

    def on_air(
        self,
        bearer: str,
        direction: str,
        subscriber: str,
        payload: bytes,
        record: Callable[[int], bytes],
        id: str | None = None,
        resent: bool = False,
        delay: float | None = 0.0,
        in_session: bool | None = None,
    ) -> None:
        """One message set off `down` to a phone or `up` from it, to arrive in `delay` seconds or never.

        `record` makes its pcap record, given the time. Only the simulated networks say `in_session`.
        """
        self.messages[bearer, direction] += 1
        self.bytes[bearer, direction] += len(payload)
        if resent:
            self.retransmissions[bearer] += 1
        if self.recorder:
            self.recorder.on_air(bearer, direction, subscriber, payload, id, resent, delay)
        if self.capture:
            self.capture(record(self._clock.now()))
        if self.listeners:
            self.tell(
                {
                    "time": times.to_text(self._clock.now()),
                    "event": "air",
                    "subscriber": subscriber,
                    "id": id,
                    "bearer": bearer,
                    "direction": direction,
                    "resent": resent,
                    "delay": delay,
                    "in_session": in_session,
                    "size": len(payload),
                    "hex": payload.hex(),
                }
            )
