"""The gateway's end of the air link: one connection, any number of simulated phones."""

from collections import deque
from collections.abc import Callable
from typing import Any

from twisted.internet import defer, interfaces, protocol
from twisted.python.failure import Failure

from gateway.bearers.interfaces import Settled
from gateway.bearers.simulated.air_socket import BoundedWriter, drop
from gateway.bearers.simulated.circuit import CircuitRadio
from gateway.bearers.simulated.packet import PacketRadio
from gateway.bearers.simulated.radio import Radio, RadioContext
from gateway.common.clock import Alarm
from gateway.common.errors import Refused, Unavailable
from gateway.wire import air
from gateway.wire.errors import WireError

SILENCE_LIMIT = 5.0  # Real seconds that a link may take to answer a sync frame.
ATTACH_LIMIT = 60.0  # Real seconds that a link may take to attach its first phone.
MOST_EMPTY_LINKS = 512  # Those that have yet to, and those whose phones have all gone.
MOST_PHONES = 250_000  # On one link that is a socket.
MOST_SYNCS = 1024  # From one link, unanswered.

_BURST = 1000  # Frames that a link may send before it waits for the gateway to catch up.


class AirPort(protocol.ServerFactory):
    noisy = False

    def __init__(
        self, reactor: interfaces.IReactorTime, context: RadioContext, welcome: Callable[[], air.Welcome]
    ) -> None:
        self.reactor, self.context, self.welcome = reactor, context, welcome
        self.network = context.network
        self.links: dict[AirLink, None] = {}
        self.empty_links: dict[AirLink, interfaces.IDelayedCall | None] = {}
        self.phones = context.network.phones

    def buildProtocol(self, addr: interfaces.IAddress | None) -> "AirLink":
        """A link with no address is in memory, and needs no guarding."""
        return AirLink(self, guarded=addr is not None)

    def forget(self, subscriber: str) -> None:
        self.evict(subscriber, "this subscriber was deleted")
        self.network.forget(subscriber)

    def evict(self, subscriber: str, reason: str) -> None:
        """It reaches a phone in a coverage gap too, of which `DeviceEvents` knows nothing."""
        if phone := self.phones.get(subscriber):
            phone.link._send(air.Detach(phone.asked.phone, reason))


class PoweredPhone:
    """One that is switched on. It has a radio while it has coverage."""

    __slots__ = ("alarm", "asked", "in_gap", "link", "radio")

    def __init__(self, link: "AirLink", asked: air.Attach) -> None:
        self.link, self.asked = link, asked
        self.radio: Radio | None = None
        self.in_gap = False
        self.alarm: Alarm | None = None  # For the next change of coverage.


class AirLink(protocol.Protocol):
    transport: Any

    def __init__(self, port: AirPort, *, guarded: bool) -> None:
        self._port, self._context, self._guarded = port, port.context, guarded
        self._reader = air.FrameReader()
        self._phones: dict[int, PoweredPhone] = {}
        self._time_told = 0
        self._syncs: deque[tuple[defer.Deferred[None], interfaces.IDelayedCall]] = deque()
        self._unanswered: list[air.Sync] = []  # From the phones.
        self._burst = 0
        self._put: Callable[[bytes], None]
        self.needs_sync = False  # Whether its phones may have acted since they last answered a sync.
        self.deadline: int | None = None  # Its phones' next timer, as of that answer.

    def connectionMade(self) -> None:
        port = self._port
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)
        self._put = (
            BoundedWriter(port.reactor, self.transport).write if self._guarded else self.transport.write
        )
        if self._guarded:
            self._count_as_empty(port.reactor.callLater(ATTACH_LIMIT, self._drop_as_empty))
        port.links[self] = None
        self._time_told = (welcome := port.welcome()).now
        self._write(welcome)

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._port.links.pop(self, None)
        self._stop_expecting()
        for number in reversed(list(self._phones)):
            self._switch_off(number)
        while self._syncs:
            self._synced()

    def dataReceived(self, data: bytes) -> None:
        try:
            for frame in self._reader.feed(data):
                self._burst += 1
                self._receive(frame)
        except (WireError, Unavailable) as error:
            drop(self.transport, error)
            return
        if self._guarded and self._burst >= _BURST:
            # One read can hold more steps than one turn takes, and they would pile up.
            self._burst = 0
            self.transport.pauseProducing()
            caught_up = defer.ensureDeferred(self._context.devices.settled((), None))
            caught_up.addBoth(lambda _: self.transport.resumeProducing())

    def sync(self) -> defer.Deferred[None]:
        """Fires when the phones have dealt with all that was sent, or have been dropped for silence."""
        answered: defer.Deferred[None] = defer.Deferred()
        limit = self._port.reactor.callLater(SILENCE_LIMIT, self.transport.abortConnection)
        self._syncs.append((answered, limit))
        self._tell_time()
        self.needs_sync = False
        self._write(air.Sync())
        return answered

    def follow_coverage(self, phone: PoweredPhone) -> None:
        context, asked = self._context, phone.asked
        path = context.network.path(asked.subscriber)
        covered, until = path.coverage() if path else (True, None)
        if until is not None and phone.alarm is None:
            phone.alarm = context.clock.steady.alarm(lambda: self.follow_coverage(phone))
        if phone.alarm:
            phone.alarm.set(until)
        if phone.radio and covered:
            phone.radio.follow(path)
        elif covered:
            if phone.in_gap and not self._leave_gap(phone):
                return
            kind = CircuitRadio if asked.network == "circuit" else PacketRadio
            phone.radio = radio = kind(context, asked.subscriber, asked.phone, self._send)
            radio.follow(path)
            self._send(air.Attached(asked.phone))
            context.devices.attach(radio)
            context.network.forward_stored(asked.subscriber)
        elif not phone.in_gap:
            lost, phone.radio, phone.in_gap = phone.radio, None, True
            context.trace.gaps += 1
            context.trace.emit("gap_started", subscriber=asked.subscriber)
            self._send(air.NoSignal(asked.phone))
            if lost:
                lost.switch_off("the phone lost coverage")

    def _leave_gap(self, phone: PoweredPhone) -> bool:
        phone.in_gap = False
        self._context.trace.emit("gap_ended", subscriber=phone.asked.subscriber)
        try:
            return self._admit(phone.asked)  # Its token may have been revoked meanwhile.
        except Unavailable as error:
            drop(self.transport, error)
            return False

    def _tell_time(self) -> None:
        """Phones follow a manual clock by being told, but only when it matters to them."""
        clock = self._context.clock
        if clock.is_manual and clock.now() != self._time_told:
            self._time_told = clock.now()
            self.needs_sync = True
            self._write(air.Time(self._time_told))

    def _receive(self, frame: air.Frame) -> None:
        match frame:
            case air.Datagram() | air.Ack() | air.Dial() | air.HangUp():
                self.needs_sync = True
                if (phone := self._phones.get(frame.phone)) and phone.radio:
                    phone.radio.receive(frame)
            case air.Sync():
                self._unanswered.append(frame)
                if len(self._unanswered) > MOST_SYNCS:
                    raise WireError("air link", f"more than {MOST_SYNCS} sync frames await their answers")
                if len(self._unanswered) == 1:
                    self._settle()
            case air.Synced() if self._syncs:
                self.deadline = frame.deadline
                self._synced()
            case air.Attach():
                self._attach(frame)
            case air.Detach():
                self._switch_off(frame.phone)
            case _:
                raise WireError("air link", f"a phone does not send {type(frame).__name__} here")

    def _attach(self, frame: air.Attach) -> None:
        self._switch_off(frame.phone)
        if self._guarded and len(self._phones) >= MOST_PHONES:
            self._send(air.Detach(frame.phone, f"one air link carries at most {MOST_PHONES:,} phones"))
        elif self._admit(frame):
            self._stop_expecting()  # First, so that the link which this empties does not push us out.
            self._port.evict(frame.subscriber, "another phone attached as this subscriber")
            self._stop_expecting()  # That link may be this one.
            self._phones[frame.phone] = self._port.phones[frame.subscriber] = phone = PoweredPhone(
                self, frame
            )
            self.follow_coverage(phone)

    def _admit(self, frame: air.Attach) -> bool:
        try:
            self._context.devices.admit(frame.subscriber, frame.token)
        except Unavailable:
            raise  # Dropping the link makes the phone try again; a refusal would be final.
        except Refused as refusal:
            self._send(air.Detach(frame.phone, str(refusal)))
            return False
        return True

    def _switch_off(self, number: int) -> None:
        if phone := self._phones.pop(number, None):
            del self._port.phones[phone.asked.subscriber]
            if phone.alarm:
                phone.alarm.set(None)
            if phone.radio:
                phone.radio.switch_off()
            if self._guarded and not self._phones and self in self._port.links:
                self._count_as_empty(None)  # Else one token could keep any number of links open.

    def _count_as_empty(self, limit: interfaces.IDelayedCall | None) -> None:
        empty = self._port.empty_links
        empty[self] = limit
        if len(empty) > MOST_EMPTY_LINKS:
            next(iter(empty))._drop_as_empty()

    def _stop_expecting(self) -> None:
        if (limit := self._port.empty_links.pop(self, None)) and limit.active():
            limit.cancel()

    def _drop_as_empty(self) -> None:
        self._stop_expecting()
        self.transport.abortConnection()  # Not logged, since anyone who can connect could fill the log.

    def _settle(self) -> None:
        asked, horizons = len(self._unanswered), [sync.horizon for sync in self._unanswered]

        def answer(settled: Settled) -> None:
            synced = self._describe(settled)
            self._tell_time()
            for _ in range(asked):
                self._write(synced)
            del self._unanswered[:asked]
            if self._unanswered:
                self._settle()

        settling = self._context.devices.settled(self._radios(), max(horizons) if all(horizons) else None)
        defer.ensureDeferred(settling).addCallbacks(answer, lambda _: self.transport.abortConnection())

    def _describe(self, settled: Settled) -> air.Synced:
        network, radios = self._context.network, self._radios()
        moves = [(radio.deadline, "a retransmission") for radio in radios if radio.deadline]
        moves += [(at, "a turn on a busy network") for radio in radios if (at := radio.link.next_turn)]
        landings = [network.next_landing(radio.subscriber) for radio in radios] if network.in_flight else []
        moves += [(at, "a message in the network") for at in landings if at]
        paths = (network.path(phone.asked.subscriber) for phone in self._phones.values() if phone.in_gap)
        returns = [(at, "the end of a coverage gap") for path in paths if path and (at := path.coverage()[1])]
        date_of = self._context.clock.date_of
        dated = [(date_of(at), what) for at, what in (*moves, *returns)]
        deadline, awaited = min([*settled.waits, *dated], default=(None, ""))
        impaired = any(landings) or any(radio.path for radio in radios)
        due = date_of(min(moves)[0]) if impaired and moves else None
        return air.Synced(deadline, awaited, settled.horizon, settled.backlog, impaired, due)

    def _radios(self) -> list[Radio]:
        return [phone.radio for phone in self._phones.values() if phone.radio]

    def _synced(self) -> None:
        answered, limit = self._syncs.popleft()
        if limit.active():
            limit.cancel()
        answered.callback(None)

    def _send(self, frame: air.PhoneFrame) -> None:
        self._tell_time()
        self.needs_sync = True
        self._write(frame)
        if isinstance(frame, air.Detach):
            self._switch_off(frame.phone)

    def _write(self, frame: air.Frame) -> None:
        self._put(air.encode(frame))
