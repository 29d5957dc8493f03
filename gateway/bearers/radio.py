"""What the two simulated networks share: a phone on the air link, and datagrams to and from it."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address

import attrs

from gateway.bearers.device import Exchange, Parcel
from gateway.bearers.session import Session, Tag
from gateway.core.clock import Clock
from gateway.core.notification import Network
from gateway.trace import Trace
from gateway.wire import air, pcap, sms, wsp

# In captures only: simulated datagrams have no addresses.
_GATEWAY_HOST = "127.0.0.1"
_FIRST_PHONE_HOST = IPv4Address("127.1.0.0")
_PHONE_SESSION_PORT = 49152


@attrs.frozen
class Airspace:
    """What every radio needs."""

    exchange: Exchange
    clock: Clock
    trace: Trace
    idle_hang_up: int
    serials: Iterator[int] = attrs.Factory(lambda: itertools.count(1))


class Radio(ABC):
    network: Network | None
    push_bearer: str

    def __init__(
        self, space: Airspace, subscriber: str, phone: int, send: Callable[[air.PhoneFrame], None]
    ) -> None:
        self.subscriber = subscriber
        self._space, self._phone, self._send = space, phone, send
        self._serial = next(space.serials)
        self._push_ids = itertools.count()
        self._session: Session | None = None

    @abstractmethod
    def push(self, parcel: Parcel) -> None: ...

    @property
    def deadline(self) -> int | None:
        """When something unfinished will be tried again."""
        return self._session.deadline if self._session and self._session.is_busy else None

    def receive(self, frame: air.PhoneFrame) -> None:
        if isinstance(frame, air.Ack):
            self._space.exchange.acknowledged(self, frame.id)
        elif isinstance(frame, air.Datagram) and frame.port == air.SESSION_PORT and self._session:
            self._record(frame, "up")
            self._session.receive(frame.payload)

    def transfer(self, parcel: Parcel) -> None:
        if self._session:
            self._session.transfer(parcel)

    def withdraw(self, id: str) -> None:
        if self._session:
            self._session.withdraw(id)

    def evict(self, reason: str) -> None:
        self._send(air.Detach(self._phone, reason))

    def switch_off(self) -> None:
        self._end_session()
        self._space.exchange.detach(self)

    def _start_session(self) -> None:
        space = self._space
        self._session = Session(self, space.exchange, space.clock, next(space.serials), self._send_in_session)

    def _end_session(self) -> None:
        if self._session:
            self._session.end()
            self._session = None

    def _connectionless(self, parcel: Parcel) -> Iterator[tuple[int, bytes, air.Label]]:
        """Each push as a connectionless PDU, with a counter and its label."""
        for part, push in enumerate(parcel.pushes):
            count = next(self._push_ids)
            yield count, bytes([count & 0xFF]) + wsp.encode(push), parcel.label(part)

    def _send_in_session(self, payload: bytes, tag: Tag | None, resent: bool) -> None:
        label, as_of = (tag.label, tag.as_of) if tag else (None, 0)
        self._send_datagram(air.Datagram(self._phone, air.SESSION_PORT, payload, label, as_of), resent)

    def _send_datagram(self, frame: air.Datagram, resent: bool) -> None:
        self._record(frame, "down", resent)
        self._send(frame)

    def _record(self, frame: air.Datagram, direction: str, resent: bool = False) -> None:
        def record(at: int) -> bytes:
            in_session = frame.port == air.SESSION_PORT
            gateway = _GATEWAY_HOST, frame.port if in_session else sms.GATEWAY_PORT
            # At an address from an earlier run, Wireshark would take new transactions for repeats.
            host = str(_FIRST_PHONE_HOST + (self._space.trace.captured_earlier + self._serial) % 0xFE0000)
            phone = host, _PHONE_SESSION_PORT if in_session else frame.port
            src, dst = (gateway, phone) if direction == "down" else (phone, gateway)
            return pcap.udp_record(at, frame.payload, src=src, dst=dst)

        id = frame.label.id if frame.label else None
        self._space.trace.on_air(
            str(self.network), direction, self.subscriber, frame.payload, record, id, resent
        )
