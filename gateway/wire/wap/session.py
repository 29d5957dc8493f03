"""Connection-mode WSP sessions (WAP-230) over WTP: the server's end and the client's.

A client opens a session with Connect, and the ConnectReply settles how large a message may be and how many
may be outstanding. From then on the two ends mirror each other: each has a queue of transactions to start
(the client's requests, the server's confirmed pushes) and answers those that the other starts. Whatever joins
a queue ends exactly once, in success or as `Failed`, unless it is withdrawn.

    client   closed -> connecting -> open -> closed
    server   closed -> open -> closed, or open again when a new Connect replaces the session

Disconnect is never repeated. If it is lost, the end that stays open finds out when its next transaction is
aborted as disconnected. Times are milliseconds, and every call returns its effects in order.
"""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct, structs

from gateway.wire.errors import WireError
from gateway.wire.wap import wsp, wtp
from gateway.wire.wap.segments import Pool
from gateway.wire.wap.transactions import IP, Ended, Endpoint, Event, Invoked, Transaction, Tuning
from gateway.wire.wap.transactions import Send as Send

OUTSTANDING = 8  # The most requests, and the most pushes, that either end agrees to have under way.

_DEFAULT_SDU = 1400
_CONFIRMED_PUSH = 0x80  # A bit of the protocol options.
_CONNECT = b"\x01"  # The PDU type.

_PROTOCOL_ERROR, _DISCONNECTED, _TOO_LARGE, _TOO_MANY, _USER_REQUEST = 0xE0, 0xE1, 0xE6, 0xE7, 0xEA
_REASONS = {
    0x01: "protocol error",
    0x02: "the peer did not know the transaction",
    0x03: "the peer cannot send results",
    0x04: "the peer cannot take segments",
    0x05: "the peer cannot acknowledge as asked",
    0x06: "the peer speaks another version of WTP",
    0x07: "the peer is overloaded",
    0x08: "no response",
    0x09: "too large",
    0xE0: "protocol error",
    0xE1: "the peer disconnected",
    0xE2: "the session was suspended",
    0xE4: "the peer is congested",
    0xE5: "the peer could not connect",
    0xE6: "too large",
    0xE7: "too many outstanding",
    0xE9: "network error",
    0xEB: "the push was refused",
    0xEC: "no such application",
    0xED: "the peer is out of resources",
    0xEE: "the content type is not handled",
}


class Opened(Struct, frozen=True):
    pass


class Closed(Struct, frozen=True):
    reason: str


class Requested(Struct, frozen=True):
    """The client asks. Answer with `ServerSession.reply`, quoting `transaction`."""

    transaction: int
    request: wsp.Get | wsp.Post


class Confirmed(Struct, frozen=True):
    tag: object


class Failed(Struct, frozen=True):
    """A push or a request was given up. The peer may have received it all the same."""

    tag: object
    reason: str


class Replied(Struct, frozen=True):
    tag: object
    reply: wsp.Reply


class Pushed(Struct, frozen=True):
    push: wsp.Push


Effect = Send | Opened | Closed | Requested | Confirmed | Failed | Replied | Pushed


class _Session(ABC):
    """What the two ends share: the queue, the way from WTP's events to effects, and closing."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.is_open = False
        self._wtp = endpoint
        self._id = 0
        self._connect: Transaction | None = None  # While it is unfinished.
        self._queued: OrderedDict[Transaction, bytes] = OrderedDict()
        self._started: dict[Transaction, None] = {}
        self._max_started = 1
        self._peer_sdu = _DEFAULT_SDU

    @property
    def deadline(self) -> int | None:
        """When `tick` is next due."""
        return self._wtp.deadline

    @property
    def busy(self) -> bool:
        return bool(self._queued) or self._wtp.busy

    def receive(self, datagram: bytes, now: int) -> list[Effect]:
        try:
            pdus = wtp.split(datagram)
        except WireError:
            return []
        effects: list[Effect] = []
        for pdu in pdus:
            # A connecting client cannot tell the last session's pushes from early ones of the next. It
            # leaves both unanswered, and the server repeats those that it still means.
            effects += self._handle(self._wtp.receive(pdu, now, listening=not self._connecting), now)
        return effects + self._start_queued(now)

    def tick(self, now: int) -> list[Effect]:
        effects: list[Effect] = []
        while (deadline := self.deadline) is not None and deadline <= now:
            effects += self._handle(self._wtp.expire(now), now)
        return effects + self._start_queued(now)

    def disconnect(self, now: int) -> list[Effect]:
        return self._hang_up("disconnected", now)

    @abstractmethod
    def _on_invoked(self, t: Transaction, pdu: object, size: int, now: int) -> list[Effect]:
        """The peer starts a class 1 or class 2 transaction. `pdu` is None if it is unreadable."""

    @abstractmethod
    def _on_connect_ended(self, ended: Ended, now: int) -> list[Effect]: ...

    @abstractmethod
    def _success(self, ended: Ended) -> Effect:
        """The outcome of a queued transaction that WTP completed."""

    @property
    def _connecting(self) -> bool:
        return self._connect is not None and not self.is_open

    def _handle(self, events: Iterable[Event], now: int) -> list[Effect]:
        effects: list[Effect] = []
        for event in events:
            match event:
                case Send():
                    effects.append(event)
                case Ended():
                    effects += self._on_ended(event, now)
                case Invoked(t, data) if t.transaction_class != 0:
                    effects += self._on_invoked(t, _read(data), len(data), now)
                case Invoked(_, data) if self.is_open and _read(data) == wsp.Disconnect(self._id):
                    effects += self._close(_REASONS[_DISCONNECTED], now)
        return effects

    def _on_ended(self, ended: Ended, now: int) -> list[Effect]:
        t, abort = ended.transaction, ended.abort
        if t is self._connect:
            self._connect = None
            return self._on_connect_ended(ended, now)
        effects: list[Effect] = []
        if t in self._started:
            effects.append(Failed(t.tag, _explain(abort)) if abort else self._success(ended))
        self._release(t)
        if abort and abort.by_user and abort.reason == _DISCONNECTED:
            effects += self._close(_explain(abort), now)
        return effects

    def _start_queued(self, now: int) -> list[Effect]:
        effects: list[Effect] = []
        while self.is_open and self._queued and len(self._started) < self._max_started:
            t, data = self._queued.popitem(last=False)
            if len(data) > self._peer_sdu:
                effects.append(self._too_large(t.tag, data))
            else:
                self._started[t] = None
                effects += self._handle(self._wtp.invoke(t, data, now), now)
        return effects

    def _too_large(self, tag: object, data: bytes) -> Failed:
        return Failed(tag, f"too large: {len(data)} bytes, and the peer takes {self._peer_sdu}")

    def _release(self, t: Transaction) -> None:
        self._queued.pop(t, None)
        self._started.pop(t, None)

    def _abort(self, t: Transaction, reason: int, now: int) -> list[Effect]:
        return self._handle(self._wtp.abort(t, reason, now), now)

    def _refuse(self, t: Transaction, now: int) -> list[Effect]:
        return self._abort(t, _PROTOCOL_ERROR if self.is_open else _DISCONNECTED, now)

    def _hang_up(self, reason: str, now: int) -> list[Effect]:
        """Closes, and tells the peer."""
        events = self._wtp.abort_all(_DISCONNECTED, now)
        if self.is_open:
            events += self._wtp.invoke(Transaction(0), wsp.encode(wsp.Disconnect(self._id)), now)
        return self._handle(events, now) + self._close(reason, now)

    def _close(self, reason: str, now: int, spare: Transaction | None = None) -> list[Effect]:
        # The Aborts go unsent. The peer has left, and its next session might take them for its own.
        self._wtp.abort_all(_DISCONNECTED, now, spare)
        effects: list[Effect] = []
        for t in [*self._started, *self._queued]:
            self._release(t)
            effects.append(Failed(t.tag, reason))
        if self.is_open or self._connect:
            effects.append(Closed(reason))
        self.is_open, self._connect = False, None
        return effects


class ServerSession(_Session):
    """The gateway's end, for one client. `headers` and `can_push` come from that client's Connect."""

    def __init__(self, session_id: int, tuning: Tuning = IP, pool: Pool | None = None) -> None:
        # Numbers start apart, so that a late Ack or reply for a client's last session finds nothing here.
        super().__init__(Endpoint(tuning, first_tid=session_id * 1021, greets=_is_connect, pool=pool))
        self._last_request = session_id << 32
        self._next_id = session_id
        self.headers: wsp.Headers = ()
        self.can_push = False
        self._own_sdu = _DEFAULT_SDU
        self._max_requests = 1
        self._requests: dict[int, Transaction] = {}  # Those that await `reply`.
        self._pushes: dict[int, dict[Transaction, None]] = {}  # By the identity of their tag.

    @property
    def client_sdu(self) -> int:
        """The longest encoded Push or Reply that this client can be sent."""
        return self._peer_sdu

    def reply(self, transaction: int, reply: wsp.Reply, now: int, tag: object = None) -> list[Effect]:
        """Does nothing if the transaction is gone, and aborts it if the reply is too large."""
        data = wsp.encode(reply)
        t = self._requests.pop(transaction, None)
        if t is None:
            return []
        if len(data) > self._peer_sdu:
            return self._abort(t, _TOO_LARGE, now)
        t.tag = tag
        return self._handle(self._wtp.respond(t, data, now), now)

    def push(self, push: wsp.Push, now: int, tag: object) -> list[Effect]:
        """Sends a ConfirmedPush, after those that came before it."""
        if not self.can_push:
            return [Failed(tag, "confirmed push was not negotiated" if self.is_open else "no open session")]
        data = wsp.encode(push if push.confirmed else structs.replace(push, confirmed=True))
        if len(data) > self._peer_sdu:
            return [self._too_large(tag, data)]
        t = Transaction(1, tag)
        self._queued[t] = data
        self._pushes.setdefault(id(tag), {})[t] = None
        return self._start_queued(now)

    def withdraw(self, tag: object, now: int) -> list[Effect]:
        """Takes back the unfinished pushes with this tag. Nothing more is sent or said of them."""
        effects: list[Effect] = []
        for t in list(self._pushes.get(id(tag), ())):
            self._release(t)
            effects += self._abort(t, _USER_REQUEST, now)
        return effects + self._start_queued(now)

    def _on_invoked(self, t: Transaction, pdu: object, size: int, now: int) -> list[Effect]:
        if t.transaction_class == 2 and isinstance(pdu, wsp.Connect):
            return self._close("replaced by a new session", now, spare=t) + self._accept(t, pdu, now)
        if not (t.transaction_class == 2 and self.is_open and isinstance(pdu, wsp.Get | wsp.Post)):
            return self._refuse(t, now)
        if size > self._own_sdu:
            return self._abort(t, _TOO_LARGE, now)
        if len(self._requests) >= self._max_requests:
            return self._abort(t, _TOO_MANY, now)
        self._last_request += 1
        self._requests[self._last_request] = t
        return [Requested(self._last_request, pdu)]

    def _accept(self, t: Transaction, connect: wsp.Connect, now: int) -> list[Effect]:
        asked = connect.capabilities
        self._wtp.can_segment = t.can_segment
        self._peer_sdu = _agree(asked.client_sdu, self._wtp.max_message, _DEFAULT_SDU)
        self._own_sdu = _agree(asked.server_sdu, self._wtp.tuning.max_message, _DEFAULT_SDU)
        # Without large data transfer, which is refused, a message is one SDU.
        self._peer_sdu = _agree(asked.client_message, self._peer_sdu, self._peer_sdu)
        self._own_sdu = _agree(asked.server_message, self._own_sdu, self._own_sdu)
        self._max_requests = _agree(asked.methods, OUTSTANDING, 1)
        self._max_started = _agree(asked.pushes, OUTSTANDING, 1)
        options = (asked.options or 0) & _CONFIRMED_PUSH
        granted = wsp.Capabilities(
            client_sdu=None if asked.client_sdu is None else self._peer_sdu,
            server_sdu=None if asked.server_sdu is None else self._own_sdu,
            options=None if asked.options is None else options,
            methods=None if asked.methods is None else self._max_requests,
            pushes=None if asked.pushes is None else self._max_started,
            client_message=None if asked.client_message is None else self._peer_sdu,
            server_message=None if asked.server_message is None else self._own_sdu,
            others=asked.others,  # Silence would grant them (6.3.2.1).
        )
        # Each session has its own id, or a Disconnect that was overtaken would close its successor.
        self._id, self._next_id = self._next_id, (self._next_id + 1) % 2**32
        self.is_open, self.can_push, self.headers, self._connect = True, bool(options), connect.headers, t
        answer = wsp.encode(wsp.ConnectReply(self._id, granted, ()))
        return [*self._handle(self._wtp.respond(t, answer, now), now), Opened()]

    def _on_connect_ended(self, ended: Ended, now: int) -> list[Effect]:
        abort = ended.abort
        # A client that has its ConnectReply disowns the TID if a late request to verify it arrives.
        if abort is None or (not abort.by_user and abort.reason == wtp.BAD_TID):
            return []
        return self._hang_up(_explain(abort), now)

    def _success(self, ended: Ended) -> Effect:
        return Confirmed(ended.transaction.tag)

    def _release(self, t: Transaction) -> None:
        super()._release(t)
        if t.responding:
            self._requests = {number: other for number, other in self._requests.items() if other is not t}
            return
        del self._pushes[id(t.tag)][t]
        if not self._pushes[id(t.tag)]:
            del self._pushes[id(t.tag)]

    def _close(self, reason: str, now: int, spare: Transaction | None = None) -> list[Effect]:
        self.can_push = False
        self._requests.clear()
        return super()._close(reason, now, spare)


class ClientSession(_Session):
    """The phone's end. It acknowledges each confirmed push as it hands it over."""

    def __init__(self, headers: wsp.Headers = (), tuning: Tuning = IP) -> None:
        super().__init__(Endpoint(tuning))
        self.headers = headers

    def connect(self, now: int) -> list[Effect]:
        """Leads to `Opened` or `Closed`. Does nothing if the session is open or on its way."""
        if self.is_open or self._connect:
            return []
        sdu = self._wtp.max_message
        wanted = wsp.Capabilities(
            client_sdu=sdu, server_sdu=sdu, options=_CONFIRMED_PUSH, methods=OUTSTANDING, pushes=OUTSTANDING
        )
        t = Transaction(2)
        events = self._wtp.invoke(t, wsp.encode(wsp.Connect(wanted, self.headers)), now)
        self._wtp.expect_renumbering()
        self._connect = t
        return self._handle(events, now)

    def request(self, request: wsp.Get | wsp.Post, now: int, tag: object) -> list[Effect]:
        """Leads to `Replied` or `Failed`. It waits for the session to open, and for its turn."""
        self._queued[Transaction(2, tag)] = wsp.encode(request)
        return self._start_queued(now)

    def _on_invoked(self, t: Transaction, pdu: object, size: int, now: int) -> list[Effect]:
        if t.transaction_class == 1 and self.is_open and isinstance(pdu, wsp.Push) and pdu.confirmed:
            return [Pushed(pdu), *self._handle(self._wtp.acknowledge(t, now), now)]
        return self._refuse(t, now)

    def _on_connect_ended(self, ended: Ended, now: int) -> list[Effect]:
        answer = _read(ended.result)
        if not isinstance(answer, wsp.ConnectReply):
            reason = _explain(ended.abort) if ended.abort else "the server refused the session"
            return [*self._close(reason, now), Closed(reason)]
        # A capability that the server does not mention is granted as it was asked.
        sdu = self._wtp.max_message
        self._peer_sdu = _agree(answer.capabilities.server_sdu, sdu, sdu)
        self._max_started = _agree(answer.capabilities.methods, OUTSTANDING, OUTSTANDING)
        self._id, self.is_open = answer.session_id, True
        return [Opened()]

    def _success(self, ended: Ended) -> Effect:
        tag, reply = ended.transaction.tag, _read(ended.result)
        return Replied(tag, reply) if isinstance(reply, wsp.Reply) else Failed(tag, "the reply is unreadable")


def _read(data: bytes) -> object:
    try:
        return wsp.decode(data)
    except WireError:
        return None


def _is_connect(data: bytes) -> bool:
    return data.startswith(_CONNECT)


def _agree(theirs: int | None, ours: int, default: int) -> int:
    """The smaller of two limits, where 0 is no limit."""
    return min(default if theirs is None else theirs or ours, ours)


def _explain(abort: wtp.Abort) -> str:
    return _REASONS.get(abort.reason, "the peer aborted")
