"""A phone's radio: attaching, dialling, the WSP session, and turning frames back into pushes.

    off --> searching --> idle --> dialling --> connecting --> online
                ^           '-----------------------^  (a packet phone, by itself)
                '-- the link or coverage is lost, from any state but off

Being out of reach is an ordinary state: the phone attaches again whenever the link comes back.
"""

from __future__ import annotations

from typing import Any, Literal, Protocol

from twisted.internet.defer import Deferred, fail, succeed
from twisted.python.failure import Failure

from gateway.common.times import SECOND
from gateway.core.notification import Network
from gateway.wire import air, sms
from gateway.wire.errors import WireError
from gateway.wire.wap import session, sia, wsp
from gateway.wire.wap.session import ClientSession, Effect
from phone_sim.errors import PhoneError
from phone_sim.link import Link

State = Literal["off", "searching", "idle", "dialling", "connecting", "online"]

_RECONNECT_AFTER = 2 * SECOND


class ModemListener(Protocol):
    def welcomed(self, welcome: air.Welcome) -> None: ...

    def pushed(self, label: air.Label, push: wsp.Push, as_of: int) -> bool:
        """Says whether that completed a notification."""

    def announce(self, event: str, **fields: object) -> None: ...

    @property
    def follows_radio(self) -> bool:
        """Whether the events `air` and `radio` are wanted."""

    def flush(self) -> None: ...


class Modem:
    def __init__(
        self,
        link: Link,
        owner: ModemListener,
        subscriber: str,
        network: Network,
        token: str | None,
        headers: wsp.Headers,
    ) -> None:
        self.state: State = "off"
        self.refusal: str | None = None  # Why the gateway switched it off, if it did.
        self.in_gap = False  # Whether it is searching for want of coverage, rather than of a gateway.
        self._link, self._owner, self._headers = link, owner, headers
        self._subscriber, self._network, self._token = subscriber, network, token
        self._number = 0
        self._segments = sms.Reassembler()
        self._session: ClientSession | None = None
        self._alarm = link.clock.steady.alarm(self._tick)
        self._awaiting_session: list[Deferred[None]] = []
        self._requests: set[Deferred[tuple[wsp.Reply, int]]] = set()

    def switch_on(self) -> None:
        if self.state == "off":
            self.refusal, self._number = None, self._link.add(self)
            self._become("searching")
            if self._link.welcome:
                self.link_up(self._link.welcome)

    def switch_off(self, reason: str = "") -> None:
        if self.state != "off":
            self._link.send(air.Detach(self._number))
            self._link.remove(self._number)
            self._drop_session("off", reason or "the radio is off")

    def open_session(self) -> Deferred[None]:
        if self.state == "online":
            return succeed(None)
        if self.state in ("off", "searching"):
            return fail(
                PhoneError(self.refusal or ("the radio is off" if self.state == "off" else "no signal"))
            )
        opened: Deferred[None] = Deferred()
        self._awaiting_session.append(opened)
        if self.state == "idle" and self._network == "circuit":
            self._become("dialling")
            self._link.send(air.Dial(self._number))
        elif self.state == "idle":
            self._connect()
        return opened

    def hang_up(self) -> None:
        """A packet phone has no call to end."""
        if self._network == "circuit" and self.state in ("dialling", "connecting", "online"):
            ending, self._session = self._session, None
            for effect in ending.disconnect(self._link.clock.steady.now()) if ending else ():
                if isinstance(effect, session.Send):
                    self._transmit(effect.datagram)
            self._link.send(air.HangUp(self._number))
            self._drop_session("idle", "hung up")

    async def request(self, request: wsp.Get | wsp.Post) -> tuple[wsp.Reply, int]:
        """The reply and its `as_of`, dialling first if need be."""
        await self.open_session()
        if self._session is None:
            raise PhoneError("the session closed")
        self._requests.add(answer := Deferred[tuple[wsp.Reply, int]]())
        self._do(self._session.request(request, self._link.clock.steady.now(), answer))
        return await answer

    # From the link.

    @property
    def is_connecting(self) -> bool:
        return self.state in ("dialling", "connecting")

    @property
    def deadline(self) -> int | None:
        return self._session.deadline if self._session and self._session.busy else None

    def link_up(self, welcome: air.Welcome) -> None:
        self._owner.welcomed(welcome)
        self._link.send(air.Attach(self._number, self._subscriber, self._network, self._token))

    def link_down(self) -> None:
        self._drop_session("searching", "the phone has lost the gateway")

    def flush(self) -> None:
        self._owner.flush()

    def receive(self, frame: air.PhoneFrame) -> None:
        match frame:
            case air.Datagram() if frame.port == air.SESSION_PORT:
                self._note("down", self._network, frame.payload, in_session=True)
                if self._session:
                    self._do(self._session.receive(frame.payload, self._link.clock.steady.now()), frame)
            case air.Sms() | air.Datagram():
                self._connectionless(frame)
            case air.Attached():
                self._become("idle")
                if self._network == "packet":
                    self._connect()
            case air.Detach(reason=reason):
                self.refusal = reason
                self.switch_off(reason)
            case air.NoSignal():
                self._drop_session("searching", "no signal")
                self.in_gap = True
            case air.Answer() if self.state == "dialling":
                self._connect()
            case air.HangUp() if self._network == "packet":
                if self._session and self.state == "online":
                    self._do(self._session.disconnect(self._link.clock.steady.now()))
            case air.HangUp(reason=reason) if self.state == "dialling":
                self._drop_session("idle", reason)
            case air.HangUp(reason=reason) if self.state in ("connecting", "online"):
                self._drop_session("idle", f"the gateway hung up: {reason}")

    def _connectionless(self, frame: air.Sms | air.Datagram) -> None:
        try:
            if isinstance(frame, air.Sms):
                self._note("down", "sms", frame.tpdu)
                tpdu = sms.decode_tpdu(frame.tpdu)
                # A reference comes round again, and must not join what is left of an earlier message.
                sender = f"{frame.label.id} {frame.label.part}" if frame.label else tpdu.address
                datagram = self._segments.add(sender, tpdu.user_data, self._link.clock.steady.now())
                if datagram is None or datagram.dst_port != sms.PUSH_PORT:
                    return
                push = wsp.decode(datagram.payload[1:])
            else:
                self._note("down", "packet", frame.payload)
                push = wsp.decode(frame.payload[1:])
        except WireError as error:
            self._owner.announce("unreadable", reason=str(error))
            return
        if frame.label and isinstance(push, wsp.Push) and self._owner.pushed(frame.label, push, 0):
            self._link.send(air.Ack(self._number, frame.label.id))
        elif isinstance(push, wsp.Push) and push.content_type == sia.MEDIA_TYPE:
            self.open_session().addErrback(
                lambda failure: failure.trap(PhoneError)
            )  # The gateway asks again.

    def _connect(self) -> None:
        self._session = self._session or ClientSession(self._headers)
        self._become("connecting")
        self._do(self._session.connect(self._link.clock.steady.now()))

    def _tick(self) -> None:
        if self._session:
            self._do(self._session.tick(self._link.clock.steady.now()))
        if self._network == "packet" and self.state == "idle":
            self._connect()

    def _do(self, effects: list[Effect], frame: air.Datagram | None = None) -> None:
        # Those who wait are resumed last: they may hang up, and the acknowledgements must leave first.
        resume: list[tuple[Deferred[Any], object]] = []
        for effect in effects:
            match effect:
                case session.Send():
                    self._transmit(effect.datagram)
                case session.Opened():
                    self._become("online")
                    resume += [(each, None) for each in self._awaiting_session]
                    self._awaiting_session = []
                case session.Pushed(push) if frame and frame.label:
                    self._owner.pushed(frame.label, push, frame.as_of)
                case session.Replied(Deferred() as answer, reply) if frame:
                    resume.append((answer, (reply, frame.as_of)))
                case session.Failed(Deferred() as answer, reason):
                    resume.append((answer, Failure(PhoneError(f"the request failed: {reason}"))))
                case session.Closed(reason):
                    self._closed(reason)
        if self._session and self.state != "idle":
            self._alarm.set(self._session.deadline)
        for waiter, result in resume:
            self._requests.discard(waiter)
            if not waiter.called:
                waiter.callback(result)

    def _closed(self, reason: str) -> None:
        closed = self._session
        if self._network == "circuit":
            self._link.send(air.HangUp(self._number))
        self._drop_session("idle", f"the session closed: {reason}")
        if self._network == "packet" and self.state == "idle":
            self._session = closed  # The gateway's end remembers its transaction numbers.
            self._alarm.set(self._link.clock.steady.now() + _RECONNECT_AFTER)

    def _transmit(self, datagram: bytes) -> None:
        self._note("up", self._network, datagram, in_session=True)
        self._link.send(air.Datagram(self._number, air.SESSION_PORT, datagram))

    def _drop_session(self, state: State, reason: str) -> None:
        waiting: list[Deferred[Any]] = [*self._awaiting_session, *self._requests]
        self._session, self._awaiting_session, self._requests = None, [], set()
        self._alarm.set(None)
        self._become(state, reason)
        for each in waiting:
            if not each.called:
                each.errback(PhoneError(reason))

    def _become(self, state: State, reason: str = "") -> None:
        self.in_gap = False
        if state != self.state:
            self.state = state
            if self._owner.follows_radio:
                self._owner.announce("radio", state=state, reason=reason)

    def _note(self, direction: str, bearer: str, payload: bytes, in_session: bool = False) -> None:
        if not self._owner.follows_radio:
            return
        self._owner.announce(
            "air",
            bearer=bearer,
            direction=direction,
            in_session=in_session,
            size=len(payload),
            hex=payload.hex(),
        )
