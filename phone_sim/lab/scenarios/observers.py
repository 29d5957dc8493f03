"""Writes a run's trace and capture, and samples its curves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from gateway.common.times import SECOND
from gateway.trace import Event
from phone_sim.handset import Handset
from phone_sim.lab.scenarios.measurements import Measurements
from phone_sim.lab.scenarios.merging import BLOCK, RecordFile
from phone_sim.lab.scenarios.prepared import Prepared
from phone_sim.lab.testbed import VirtualTestbed
from phone_sim.lab.virtual import Timeline

MOST_EVENTS = 400  # More would not make a legible sequence chart.
_SAMPLES = 200

_encode_lines = msgspec.json.Encoder().encode_lines


class Tracer:
    """Without a file it listens only for as long as the run may yet prove small."""

    def __init__(
        self, testbed: VirtualTestbed, start: int, file: RecordFile | None, *, is_whole: bool
    ) -> None:
        """A run that is divided is not small."""
        self.events: list[Event] | None = [] if is_whole else None
        self._timeline, self._start, self._file = testbed.timeline, start, file
        self._times: list[int] = []
        self._unwritten: list[Event] = []
        self._listening: list[tuple[list[Callable[[Event], None]], Callable[[Event], None]]] = []
        if file or is_whole:
            self._listen(testbed.gateway.trace.listeners, self._add)

    def follow(self, phones: Sequence[Handset]) -> None:
        if self._file or (self.events is not None and len(phones) < MOST_EVENTS):
            for phone in phones:
                phone.announces_radio = False  # The gateway's own events say as much.
                self._listen(phone.listeners, self._listener_for(phone.subscriber))

    def flush(self) -> None:
        times, events, self._times, self._unwritten = self._times, self._unwritten, [], []
        if self._file:
            self._file.write(times, _encode_lines(events).splitlines(keepends=True))
        if self.events is not None:
            self.events += events
            if len(self.events) > MOST_EVENTS:
                self.events = None
                for listeners, listener in self._listening:
                    listeners.remove(listener)

    def _listen(self, listeners: list[Callable[[Event], None]], listener: Callable[[Event], None]) -> None:
        listeners.append(listener)
        if not self._file:
            self._listening.append((listeners, listener))

    def _listener_for(self, subscriber: str) -> Callable[[Event], None]:
        return lambda event: self._add(
            {**event, "event": f"phone_{event['event']}", "subscriber": subscriber}
        )

    def _add(self, event: Event) -> None:
        now = self._timeline.now  # No work takes virtual time, so every event is told in its own instant.
        event["t"] = (now - self._start) / SECOND
        self._times.append(now)
        self._unwritten.append(event)
        if len(self._times) == BLOCK:
            self.flush()


class Capture:
    def __init__(self, timeline: Timeline, file: RecordFile) -> None:
        self._timeline, self._file = timeline, file
        self._times: list[int] = []
        self._records: list[bytes] = []

    def add(self, record: bytes) -> None:
        self._times.append(self._timeline.now)
        self._records.append(record)
        if len(self._times) == BLOCK:
            self.flush()

    def flush(self) -> None:
        self._file.write(self._times, self._records)
        self._times, self._records = [], []


class Sample(NamedTuple):
    """All but its time can be summed over the parts of a run."""

    time: float
    pending: int
    total_age: int
    members: int
    sms: int
    airtime: float


class Sampler:
    """A run's length is not known in advance, so it drops every other sample whenever it has too many."""

    def __init__(self, testbed: VirtualTestbed, measurements: Measurements, prepared: Prepared) -> None:
        duration = prepared.duration
        self._testbed, self._measurements = testbed, measurements
        self._step = max(duration // _SAMPLES, 1) if duration else SECOND // 8
        self._samples: list[Sample] = []
        self._before = self._spent() if prepared.warm_up else (0, 0.0)
        self._call = testbed.timeline.at(measurements.start, self._tick)

    def stop(self) -> list[Sample]:
        self._call.cancel()
        self._sample()
        return self._samples

    def _tick(self) -> None:
        self._sample()
        if len(self._samples) > 2 * _SAMPLES:
            self._samples, self._step = self._samples[::2], 2 * self._step
        self._call = self._testbed.timeline.at(self._testbed.timeline.now + self._step, self._tick)

    def _sample(self) -> None:
        measurements, (sms, airtime) = self._measurements, self._spent()
        time = (self._testbed.timeline.now - measurements.start) / SECOND
        spent = sms - self._before[0], airtime - self._before[1]
        ages = measurements.total_age, measurements.members
        self._samples.append(Sample(time, measurements.pending, *ages, *spent))

    def _spent(self) -> tuple[int, float]:
        trace = self._testbed.gateway.trace
        return trace.messages["sms", "down"], sum(trace.airtime.values())
