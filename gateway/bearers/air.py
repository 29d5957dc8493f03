"""The gateway's end of the air link: one connection, any number of simulated phones."""

from collections import deque
from typing import Any

from msgspec import structs
from twisted.internet import defer, interfaces, protocol
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.bearers.circuit import CircuitRadio
from gateway.bearers.device import Settled
from gateway.bearers.packet import PacketRadio
from gateway.bearers.radio import Airspace, Radio
from gateway.core.errors import Refused, Unavailable
from gateway.wire import air
from gateway.wire.errors import WireError

SILENCE_LIMIT = 5.0  # Real seconds that a link may take to answer a sync frame.

_log = Logger()


class AirPort(protocol.ServerFactory):
    noisy = False

    def __init__(self, reactor: interfaces.IReactorTime, space: Airspace, welcome: air.Welcome) -> None:
        self.reactor, self.space, self.welcome = reactor, space, welcome
        self.links: dict[AirLink, None] = {}

    def buildProtocol(self, addr: interfaces.IAddress | None) -> "AirLink":
        return AirLink(self)


class AirLink(protocol.Protocol):
    transport: Any

    def __init__(self, port: AirPort) -> None:
        self._port, self._space = port, port.space
        self._reader = air.FrameReader()
        self._radios: dict[int, Radio] = {}
        self._time_told = 0
        self._syncs: deque[tuple[defer.Deferred[None], interfaces.IDelayedCall]] = deque()
        self._unanswered: list[air.Sync] = []  # From the phones.
        self.is_stirred = False  # Whether its phones may have acted since they last answered a sync.
        self.deadline: int | None = None  # Its phones' next timer, as of that answer.

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)
        self._port.links[self] = None
        self._time_told = self._space.clock.now()
        self._write(structs.replace(self._port.welcome, now=self._time_told))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._port.links.pop(self, None)
        while self._radios:
            self._radios.popitem()[1].switch_off()
        while self._syncs:
            self._synced()

    def dataReceived(self, data: bytes) -> None:
        try:
            for frame in self._reader.feed(data):
                self._receive(frame)
        except (WireError, Unavailable) as error:
            _log.warn("dropped an air link: {error}", error=error)
            self.transport.abortConnection()

    def _tell_time(self) -> None:
        """Phones follow a manual clock by being told, but only when it matters to them."""
        clock = self._space.clock
        if clock.is_manual and clock.now() != self._time_told:
            self._time_told = clock.now()
            self.is_stirred = True
            self._write(air.Time(self._time_told))

    def sync(self) -> defer.Deferred[None]:
        """Fires when the phones have dealt with all that was sent, or have been dropped for silence."""
        answered: defer.Deferred[None] = defer.Deferred()
        limit = self._port.reactor.callLater(SILENCE_LIMIT, self.transport.abortConnection)
        self._syncs.append((answered, limit))
        self._tell_time()
        self.is_stirred = False
        self._write(air.Sync())
        return answered

    def _receive(self, frame: air.Frame) -> None:
        match frame:
            case air.Sync():
                self._unanswered.append(frame)
                if len(self._unanswered) == 1:
                    self._settle()
            case air.Synced() if self._syncs:
                self.deadline = frame.deadline
                self._synced()
            case air.Attach():
                self._attach(frame)
            case air.Detach():
                self._switch_off(frame.phone)
            case air.Ack() | air.Datagram() | air.Dial() | air.HangUp():
                self.is_stirred = True
                if radio := self._radios.get(frame.phone):
                    radio.receive(frame)
            case _:
                raise WireError("air link", f"a phone does not send {type(frame).__name__} here")

    def _attach(self, frame: air.Attach) -> None:
        self._switch_off(frame.phone)
        try:
            self._space.exchange.admit(frame.subscriber, frame.token)
        except Unavailable:
            raise  # Dropping the link makes the phone try again; a refusal would be final.
        except Refused as refusal:
            self._send(air.Detach(frame.phone, str(refusal)))
            return
        kind = CircuitRadio if frame.network == "circuit" else PacketRadio
        self._radios[frame.phone] = radio = kind(self._space, frame.subscriber, frame.phone, self._send)
        self._send(air.Attached(frame.phone))
        self._space.exchange.attach(radio)

    def _switch_off(self, phone: int) -> None:
        if radio := self._radios.pop(phone, None):
            radio.switch_off()

    def _settle(self) -> None:
        asked, radios = len(self._unanswered), list(self._radios.values())
        horizons = [sync.horizon for sync in self._unanswered]

        def answer(settled: Settled) -> None:
            resends = [(radio.deadline, "a retransmission") for radio in radios if radio.deadline]
            deadline, awaited = min([*settled.waits, *resends], default=(None, ""))
            self._tell_time()
            for _ in range(asked):
                self._write(air.Synced(deadline, awaited, settled.horizon, settled.backlog))
            del self._unanswered[:asked]
            if self._unanswered:
                self._settle()

        settling = self._space.exchange.settled(radios, max(horizons) if all(horizons) else None)
        defer.ensureDeferred(settling).addCallbacks(answer, lambda _: self.transport.abortConnection())

    def _synced(self) -> None:
        answered, limit = self._syncs.popleft()
        if limit.active():
            limit.cancel()
        answered.callback(None)

    def _send(self, frame: air.PhoneFrame) -> None:
        self._tell_time()
        self.is_stirred = True
        self._write(frame)
        if isinstance(frame, air.Detach):
            self._switch_off(frame.phone)

    def _write(self, frame: air.Frame) -> None:
        self.transport.write(air.encode(frame))
