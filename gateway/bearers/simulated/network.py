"""The simulated network: the conditions of each phone, and the messages on their way.

A phone under ideal conditions has no `Path`, and its radio sends straight through.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from gateway.bearers.simulated.activity import RadioActivity
from gateway.bearers.simulated.bottleneck import SHORT_MESSAGE, Bottleneck
from gateway.bearers.simulated.cell import CellState
from gateway.bearers.simulated.impairment import Coverage, Pipe, airtime
from gateway.common.clock import Alarm, Clock
from gateway.common.conditions import IDEAL, Bearer, Conditions, Model, NetworkConditions, check_cell, resolve
from gateway.common.errors import TooLarge
from gateway.common.times import END_OF_TIME, SECOND
from gateway.trace import Trace

if TYPE_CHECKING:
    from gateway.bearers.simulated.air_link import PoweredPhone

MOST_IN_FLIGHT = 250_000
MOST_IN_FLIGHT_FOR_ONE = 4096
MOST_BYTES_IN_FLIGHT = 128 * 1024 * 1024
MOST_OVERRIDES = 1_000_000

REAL_TIME_LEAD = 25  # Milliseconds. In real time a commit comes between a turn and its bytes.

_MOST_MODELS = 1024

Landing = Callable[[], str | None]  # Hands a message over, or says why nothing is there to take it.


class Message(Struct):
    bearer: Bearer
    direction: str
    land: Landing
    id: str | None = None
    size: int | None = None  # None for the phone's acknowledgement of a push, which has no real bytes.
    expires_at: int = END_OF_TIME

    @property
    def is_sms(self) -> bool:
        return self.bearer == "sms" and self.direction == "down"


class Fate(Struct, gc=False):
    arrivals: list[int]
    why_lost: str = "lost on the air"


class AirNetwork:
    def __init__(self, clock: Clock, trace: Trace) -> None:
        """`clock` is a steady one, and all times here are by it."""
        self.clock, self.trace = clock, trace
        self.conditions = NetworkConditions()
        self.overrides: dict[str, Conditions] = {}
        self.phones: dict[str, PoweredPhone] = {}  # By subscriber.
        self.activity: RadioActivity | None = None
        self.cells: dict[str, CellState] = {}
        self.in_flight = 0
        self.bytes_in_flight = 0
        self.centre: Bottleneck | None = None  # The SMS centre, if it has a rate.
        self.lead = 1  # How many milliseconds before a line is clear the gateway may send more to it.
        self._model = IDEAL
        self._models: dict[Conditions, Model] = {}  # A population shares one.
        self._paths: dict[str, Path] = {}  # They outlast attachments, or each would meet the same losses.
        self._changed_at = self._sent_at = 0

    def configure(self, conditions: NetworkConditions, *, afresh: bool = False) -> None:
        """Messages in flight keep their times. `afresh`, or a new seed, restarts the random streams."""
        self._model = resolve(conditions)
        self._models.clear()
        self._changed_at = self.clock.now()
        afresh = afresh or (conditions.seed or 0) != (self.conditions.seed or 0)
        if afresh or conditions.sms_per_second != self.conditions.sms_per_second:
            bit_rate = (conditions.sms_per_second or 0) * SHORT_MESSAGE * 8
            self.centre = self.bottleneck("the SMS centre", Pipe(), bit_rate)
        self.conditions = conditions
        self._keep_cells(afresh)
        if afresh:
            self._paths = {subscriber: path for subscriber, path in self._paths.items() if path.flights}
        for path in self._paths.values():
            if afresh:
                path.restart()
            path.follow(self.model_of(path.subscriber), self._changed_at)
        for phone in list(self.phones.values()):
            phone.link.follow_coverage(phone)

    def override(self, subscriber: str, conditions: Conditions | None) -> None:
        """Lay one subscriber's own conditions over the gateway's, or take them away."""
        if conditions is None:
            self.overrides.pop(subscriber, None)
        elif len(self.overrides) >= MOST_OVERRIDES and subscriber not in self.overrides:
            raise TooLarge(f"id: at most {MOST_OVERRIDES:,} subscribers can have conditions of their own")
        else:
            check_cell(conditions.cell, self.cells)
            self._resolve(conditions)
            self.overrides[subscriber] = conditions
        if path := self._paths.get(subscriber):
            path.follow(self.model_of(subscriber), self.clock.now())
        if phone := self.phones.get(subscriber):
            phone.link.follow_coverage(phone)

    def reset(self) -> None:
        self.overrides.clear()
        self.configure(NetworkConditions(), afresh=True)

    def forget(self, subscriber: str) -> None:
        """Its own conditions, its streams, and what is on its way to it. Its phone must be off."""
        self.overrides.pop(subscriber, None)
        if path := self._paths.pop(subscriber, None):
            path.drop_all()

    def model_of(self, subscriber: str) -> Model:
        own = self.overrides.get(subscriber)
        return self._model if own is None else self._resolve(own)

    def in_coverage(self, subscriber: str) -> bool:
        model = self.model_of(subscriber)
        path = self.path(subscriber) if model.gaps_per_hour else None
        return path.coverage()[0] if path else model.coverage

    def in_flight_for(self, subscriber: str) -> int:
        path = self._paths.get(subscriber)
        return len(path.flights) if path else 0

    def next_landing(self, subscriber: str) -> int | None:
        path = self._paths.get(subscriber)
        return min((at for at in path.flights.values() if at is not None), default=None) if path else None

    def path(self, subscriber: str) -> "Path | None":
        model = self.model_of(subscriber)
        if model == IDEAL and not self.conditions.sms_per_second:
            return None
        path = self._paths.get(subscriber)
        if path is None:
            path = self._paths[subscriber] = Path(self, subscriber)
            path.follow(model, self._changed_at or self.clock.now())
        return path

    def forward_stored(self, subscriber: str) -> None:
        """The phone is back, so the SMS centre hands over what it kept."""
        if path := self._paths.get(subscriber):
            path.forward_stored()

    def now(self) -> int:
        """If a source with no steady time has been put back, what is sent next must not wait for it."""
        now = self.clock.now()
        if now < self._sent_at:
            pipes = [pipe for cell in self.cells.values() for pipe in cell.pipes.values()]
            pipes += [pipe for path in self._paths.values() for pipe in path.pipes.values()]
            for pipe in [*pipes, self.centre.pipe] if self.centre else pipes:
                pipe.free_at = pipe.last_arrival = 0
        self._sent_at = now
        return now

    def bottleneck(self, name: str, pipe: Pipe, bit_rate: float) -> Bottleneck | None:
        return Bottleneck(name, self.clock, pipe, bit_rate, self.lead) if bit_rate else None

    def _keep_cells(self, afresh: bool) -> None:
        """A cell that keeps its name keeps its calls, and one that keeps its bit rate its queues."""
        before, self.cells = self.cells, {}
        for limits in self.conditions.cells or ():
            cell = self.cells[limits.name] = before.get(limits.name) or CellState(limits)
            if afresh or limits.name not in before or limits.bit_rate != cell.limits.bit_rate:
                cell.pipes = {direction: Pipe() for direction in cell.pipes}
                cell.bottleneck = self.bottleneck(
                    f"the cell {limits.name}", cell.pipes["down"], limits.bit_rate
                )
            cell.limits = limits

    def _resolve(self, own: Conditions) -> Model:
        model = self._models.get(own)
        if model is None:
            if len(self._models) >= _MOST_MODELS:
                self._models.clear()
            model = self._models[own] = resolve(own, self._model)
        return model


class _Flight:
    __slots__ = ("alarm", "message")
    alarm: Alarm

    def __init__(self, message: Message) -> None:
        self.message = message


class Path:
    """Between the gateway and one phone."""

    __slots__ = ("_gaps", "_network", "flights", "model", "pipes", "subscriber")

    def __init__(self, network: AirNetwork, subscriber: str) -> None:
        self._network, self.subscriber, self.model = network, subscriber, IDEAL
        self.flights: dict[_Flight, int | None] = {}  # When each lands. None while the SMS centre keeps it.
        self.pipes: dict[tuple[str, str], Pipe] = {}
        self._gaps: Coverage | None = None

    @property
    def cell(self) -> CellState | None:
        return self._network.cells.get(self.model.cell)

    def restart(self) -> None:
        self.pipes, self._gaps = {}, None

    def follow(self, model: Model, since: int) -> None:
        for (bearer, _), pipe in self.pipes.items():
            # Or a queue built up under the old conditions would hold back messages under the new.
            if getattr(model, bearer) != getattr(self.model, bearer) or model.cell != self.model.cell:
                pipe.free_at = pipe.last_arrival = 0
        self.model, gaps = model, self._gaps
        if not (model.gaps_per_hour and model.gap_length):
            self._gaps = None
        elif not gaps or (gaps.per_hour, gaps.gap_length) != (model.gaps_per_hour, model.gap_length):
            self._gaps = Coverage(model.gaps_per_hour, model.gap_length, since)

    def coverage(self) -> tuple[bool, int | None]:
        """Whether the phone has it, and until when that lasts."""
        if not (self.model.coverage and self._gaps):
            return self.model.coverage, None
        self._gaps.advance(self._stream("coverage"), self._network.clock.now())
        return self._gaps.covered, self._gaps.until

    def decide(self, message: Message) -> Fate:
        """Give a message its turn on the air. `launch` must follow, once the trace has heard of it."""
        network, model = self._network, getattr(self.model, message.bearer)
        if self._is_full():
            return Fate([], "the network is full")
        pipe, centre = (
            self._pipe(message.bearer, message.direction),
            network.centre if message.is_sms else None,
        )
        start = leaves_centre = now = float(network.now())
        cell = cell if (cell := self.cell) and cell.limits.bit_rate else None
        if centre:
            start = leaves_centre = max(start, centre.pipe.free_at)
        if message.size is not None:
            start = max(start, pipe.free_at, cell.pipes[message.direction].free_at if cell else 0)
        if start >= message.expires_at:
            return Fate([], "it would have expired before its turn")
        if centre:
            centre.pipe.free_at = leaves_centre + SHORT_MESSAGE * 8 * SECOND / centre.bit_rate
        left_at, length = start, 0.0
        if message.size is not None:
            cell_rate = cell.limits.bit_rate if cell else 0
            length = airtime(model, message.size, cell_rate)
            network.trace.airtime[message.bearer] += length
            if cell:  # It takes only its share of the cell's time, so a slow phone holds up no other.
                cell.carry(message.direction, message.size + model.overhead, now)
            if model.bit_rate or cell:
                pipe.free_at = left_at = start + length * SECOND
        if network.activity:
            end = start + length * SECOND
            network.activity.on_air(self.subscriber, message.bearer, message.direction, start, end)
        stream = self._stream(f"{message.bearer} {message.direction}")
        return Fate(pipe.arrivals(model, stream, left_at))

    def bottlenecks(self, bearer: Bearer) -> list[Bottleneck]:
        """What a message down that bearer has to wait for. The first, the phone's own line, is made anew."""
        network, cell = self._network, self.cell
        line = network.bottleneck(
            "the phone's line", self._pipe(bearer, "down"), getattr(self.model, bearer).bit_rate
        )
        found = line, network.centre if bearer == "sms" else None, cell.bottleneck if cell else None
        return [each for each in found if each]

    def clear_at(self, bearer: Bearer) -> float:
        """When all that has been sent down will have left."""
        return self._pipe(bearer, "down").free_at

    def delay(self, fate: Fate) -> float | None:
        """In seconds, for the trace."""
        return (fate.arrivals[0] - self._network.clock.now()) / SECOND if fate.arrivals else None

    def launch(self, message: Message, fate: Fate) -> None:
        if not fate.arrivals:
            self._lose(message, fate.why_lost)
        if len(fate.arrivals) > 1:
            self._network.trace.duplicated[message.bearer] += 1
            self._note("duplicated", message, delay=self.delay(Fate(fate.arrivals[1:])))
        for at in fate.arrivals:
            self._fly(message, at)

    def signal(self, bearer: Bearer, direction: str, land: Callable[[], None], takes: int | None) -> None:
        """Signalling is never lost, and does not overtake. By default it `takes` the bearer's latency."""
        now, pipe = self._network.now(), self._pipe(bearer, direction)
        at = now + (getattr(self.model, bearer).latency if takes is None else takes)
        if self._is_full():
            land()
        else:
            self._fly(Message(bearer, direction, land), max(at, pipe.last_arrival))

    def forward_stored(self) -> None:
        for flight in [flight for flight, at in self.flights.items() if at is None]:
            self._land(flight)

    def drop_all(self) -> None:
        for flight in list(self.flights):
            self._remove(flight)

    def _is_full(self) -> bool:
        network = self._network
        return (
            len(self.flights) >= MOST_IN_FLIGHT_FOR_ONE
            or network.in_flight >= MOST_IN_FLIGHT
            or network.bytes_in_flight >= MOST_BYTES_IN_FLIGHT
        )

    def _fly(self, message: Message, at: int | None) -> None:
        network = self._network
        if at is not None and at <= network.clock.now() and not self.flights:
            self._hand_over(message)
            return
        flight = _Flight(message)
        flight.alarm = network.clock.alarm(partial(self._land, flight))
        flight.alarm.set(message.expires_at if at is None else at)
        self.flights[flight] = at
        network.in_flight += 1
        network.bytes_in_flight += message.size or 0

    def _remove(self, flight: _Flight) -> None:
        del self.flights[flight]
        flight.alarm.set(None)
        del flight.alarm  # They refer to each other.
        self._network.in_flight -= 1
        self._network.bytes_in_flight -= flight.message.size or 0

    def _land(self, flight: _Flight) -> None:
        message, was_stored = flight.message, self.flights[flight] is None
        self._remove(flight)
        if was_stored and self._network.clock.now() >= message.expires_at:
            self._lose(message, "it expired in the SMS centre")
        else:
            self._hand_over(message)

    def _hand_over(self, message: Message) -> None:
        if problem := message.land():
            if message.is_sms and self._network.clock.now() < message.expires_at:
                self._fly(message, None)
            else:
                self._lose(message, problem)

    def _lose(self, message: Message, reason: str) -> None:
        self._network.trace.lost[message.bearer] += 1
        self._note("lost", message, reason=reason)

    def _note(self, event: str, message: Message, **fields: Any) -> None:
        self._network.trace.emit(
            event,
            subscriber=self.subscriber,
            id=message.id,
            bearer=message.bearer,
            direction=message.direction,
            what="ack" if message.size is None else "message",
            **fields,
        )

    def _pipe(self, bearer: str, direction: str) -> Pipe:
        key = bearer, direction
        return self.pipes.get(key) or self.pipes.setdefault(key, Pipe())

    def _stream(self, name: str) -> str:
        return f"{self._network.conditions.seed or 0} {name} {self.subscriber}"
