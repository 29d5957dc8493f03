"""What the two simulated networks share: a phone on the air link, and datagrams to and from it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from socket import inet_ntoa

import attrs

from gateway.bearers.interfaces import DeviceEvents, OutgoingPush
from gateway.bearers.session import Session, Tag
from gateway.bearers.simulated.downlink import Downlink
from gateway.bearers.simulated.impairment import NOMINAL_BIT_RATE
from gateway.bearers.simulated.network import AirNetwork, Landing, Message, Path
from gateway.bearers.simulated.paced import PacedSession
from gateway.common.clock import Clock
from gateway.common.conditions import Bearer
from gateway.common.times import END_OF_TIME, SECOND
from gateway.core.notification import Network
from gateway.trace import Trace
from gateway.wire import air, pcap, sms
from gateway.wire.wap import wsp
from gateway.wire.wap.segments import Pool

# In captures only: simulated datagrams have no addresses.
GATEWAY_HOST = "127.0.0.1"
_FIRST_PHONE_HOST = 0x7F010000  # 127.1.0.0
_PHONE_SESSION_PORT = 49152

_NOMINAL_BYTE_TIME = 8 / NOMINAL_BIT_RATE
_PULLS_REMEMBERED = 32
_LONGEST_ID = 64
_HEADERS = 64  # About what a push has beside its body.
_ENDED = "its session had ended"
ABSENT = "the phone was off or out of coverage"


@attrs.define
class RadioContext:
    """What every radio needs."""

    devices: DeviceEvents
    clock: Clock
    trace: Trace
    idle_hang_up: int
    serials: Iterator[int] = attrs.Factory(lambda: itertools.count(1))
    pool: Pool = attrs.Factory(Pool)  # For unfinished WTP messages.
    network: AirNetwork = attrs.Factory(
        lambda self: AirNetwork(self.clock.steady, self.trace), takes_self=True
    )


class Radio(ABC):
    network: Network | None
    push_bearer: str
    bearer: Bearer  # Of its datagrams.
    ack_bearer: Bearer  # Of its pushes and their acknowledgements.

    def __init__(
        self, context: RadioContext, subscriber: str, phone: int, send: Callable[[air.PhoneFrame], None]
    ) -> None:
        self.subscriber = subscriber
        self._context, self._phone, self._send = context, phone, send
        # At an address from an earlier run, Wireshark would take new transactions for repeats.
        number = _FIRST_PHONE_HOST + (context.trace.captured_earlier + next(context.serials)) % 0xFE0000
        self._host = inet_ntoa(number.to_bytes(4))
        self._push_ids = itertools.count()
        self._session: PacedSession | None = None
        self._line: Session | None = None  # The session that the phone is in. Each end may leave it first.
        self._pulls: dict[int, str] = {}  # IDs by TID.
        self.path: Path | None = None  # None is an ideal network.
        self.link = Downlink(self.ack_bearer, self.bearer, partial(context.devices.has_room, self))

    @abstractmethod
    def push(self, outgoing: OutgoingPush) -> None: ...

    @property
    def deadline(self) -> int | None:
        """When something unfinished will be tried again."""
        return self._session.deadline if self._session and self._session.is_busy else None

    def follow(self, path: Path | None) -> None:
        self.path = path
        self.link.follow(path)
        if self._session:
            self._session.follow(path.clear_at(self.bearer) if path else None)

    def receive(self, frame: air.PhoneFrame) -> None:
        if isinstance(frame, air.Ack):
            self._acknowledge(frame.id[:_LONGEST_ID])
        elif isinstance(frame, air.Datagram) and frame.port == air.SESSION_PORT and self._session:
            self._carry(frame, "up", partial(self._reach_gateway, self._session, frame.payload), False)

    def transfer(self, outgoing: OutgoingPush) -> None:
        if self._session:
            self._session.transfer(outgoing)
        if self.path:
            size = sum(len(push.body) + _HEADERS for push in outgoing.pushes)
            self.link.pulled(outgoing.notification.number, size)

    def withdraw(self, id: str) -> None:
        if self._session:
            self._session.withdraw_or_finish(id)

    def evict(self, reason: str) -> None:
        self._send(air.Detach(self._phone, reason))

    def switch_off(self, reason: str = "the phone was switched off") -> None:
        self._line = None
        self._end_session(reason)
        self._context.devices.detach(self)
        self.link.follow(None)

    def _start_session(self) -> Session:
        context = self._context
        self._session = self.link.session = PacedSession(
            self,
            context.devices,
            context.clock,
            next(context.serials),
            self._send_in_session,
            timers=context.clock.steady,
            pool=context.pool,
            on_progress=self.link.session_moved,
        )
        self._line = self._session
        if self.path:
            self._session.follow(self.path.clear_at(self.bearer))
        return self._session

    def _end_session(self, reason: str) -> None:
        if self._session:
            self._pulls.clear()
            self._session.end()
            self._session = self.link.session = None

    def _connectionless(self, outgoing: OutgoingPush) -> Iterator[tuple[int, bytes, air.Label]]:
        """Each push as a connectionless PDU, with a counter and its label."""
        if self.path:
            self.link.release(outgoing.notification.number)
        for part, push in enumerate(outgoing.pushes):
            count = next(self._push_ids)
            yield count, wsp.connectionless(count, push), outgoing.label(part)

    def _send_in_session(self, payload: bytes, tag: Tag | None, resent: bool) -> None:
        label, as_of = (tag.label, tag.as_of) if tag else (None, 0)
        frame = air.Datagram(self._phone, air.SESSION_PORT, payload, label, as_of)
        self._carry(frame, "down", partial(self._reach_phone, self._session, frame), resent)
        if self.path and self._session:
            self._session.line_taken(self.path.clear_at(self.bearer))

    def _carry(self, frame: air.Sms | air.Datagram, direction: str, land: Landing, resent: bool) -> None:
        """Put a message on the air, and into the trace."""
        trace, path, label = self._context.trace, self.path, frame.label if direction == "down" else None
        id = label.id if label else None
        in_session = False
        bearer: Bearer
        if isinstance(frame, air.Sms):
            bearer, payload, record = "sms", frame.tpdu, partial(pcap.sms_record, tpdu=frame.tpdu)
        else:
            bearer, payload, record = self.bearer, frame.payload, partial(self._record, frame, direction)
            if in_session := frame.port == air.SESSION_PORT:
                id = self._pull_of(payload, direction, id)
        if path is None:
            length = len(payload) * _NOMINAL_BYTE_TIME
            trace.airtime[bearer] += length
            if activity := self._context.network.activity:
                now = self._context.clock.steady.now()
                activity.on_air(self.subscriber, bearer, direction, now, now + length * SECOND)
            trace.on_air(bearer, direction, self.subscriber, payload, record, id, resent, 0.0, in_session)
            land()
            return
        expires_at = self._context.clock.steady_at(label.expires_at) if label else END_OF_TIME
        message = Message(bearer, direction, land, id, len(payload), expires_at)
        fate = path.decide(message)
        trace.on_air(
            bearer, direction, self.subscriber, payload, record, id, resent, path.delay(fate), in_session
        )
        path.launch(message, fate)

    def _signal(self, direction: str, land: Callable[[], None], takes: int | None = None) -> None:
        if self.path:
            self.path.signal(self.bearer, direction, land, takes)
        else:
            land()

    def _acknowledge(self, id: str) -> None:
        context, path = self._context, self.path
        if path is None:
            if activity := context.network.activity:
                now = context.clock.steady.now()
                activity.on_air(self.subscriber, self.ack_bearer, "up", now, now)
            context.devices.acknowledged(self, id)
            return
        message = Message(self.ack_bearer, "up", partial(context.devices.acknowledged, self, id), id)
        fate = path.decide(message)
        context.trace.emit(
            "ack", subscriber=self.subscriber, id=id, bearer=message.bearer, delay=path.delay(fate)
        )
        path.launch(message, fate)

    def _reach_phone(self, session: Session | None, frame: air.PhoneFrame) -> str | None:
        if session is not self._line:
            return _ENDED
        self._send(frame)
        return None

    def _reach_gateway(self, session: Session, payload: bytes) -> str | None:
        if session is not self._session:
            return _ENDED
        session.receive(payload)
        return None

    def _pull_of(self, datagram: bytes, direction: str, id: str | None) -> str | None:
        """Acknowledgements and aborts have no label, but share the TID of the pull that they answer."""
        # The responder sets the TID's top bit, and a pull is the gateway's transaction.
        tid = int.from_bytes(datagram[1:3]) ^ (0x8000 if direction == "up" else 0)
        if id is None:
            return self._pulls.get(tid)
        self._pulls[tid] = id
        if len(self._pulls) > _PULLS_REMEMBERED:
            del self._pulls[next(iter(self._pulls))]
        return id

    def _record(self, frame: air.Datagram, direction: str, at: int) -> bytes:
        in_session = frame.port == air.SESSION_PORT
        gateway = GATEWAY_HOST, frame.port if in_session else sms.GATEWAY_PORT
        phone = self._host, _PHONE_SESSION_PORT if in_session else frame.port
        src, dst = (gateway, phone) if direction == "down" else (phone, gateway)
        return pcap.udp_record(at, frame.payload, src=src, dst=dst)
