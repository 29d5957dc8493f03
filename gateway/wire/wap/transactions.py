"""The Wireless Transaction Protocol (WAP-224), for both roles, towards one peer.

An initiator sends an Invoke. Class 0 ends there, class 1 with an Ack, and class 2 with a Result and its Ack.
Whoever sent a message repeats it until it is acknowledged; whoever receives one only answers. Both roles are
therefore made of the same few states:

    state       who         ends when                          or, when its timer runs out
    sending     either      the last group is acknowledged     repeats a packet, and at last aborts
    receiving   either      the message is whole               aborts
    verifying   responder   the initiator vouches for the TID  is forgotten
    serving     responder   the user answers                   sends the hold-on Ack, and is `holding`
    holding     responder   the user answers                   (has none)

    initiator   sending -> receiving (class 2 only)
    responder   verifying (doubtful TID only) -> receiving -> serving -> holding -> sending (class 2 only)

A message reaches the user at most once. A TID ahead of all others is new. A remembered one is a duplicate,
and is answered as before. Any other may be either, so the initiator is asked whether it still wants it.

Timers only repair loss: all that lets the peer go on is sent at once. Each call returns at most one event for
the user, so the user never hears of a transaction that it has aborted in answer to an earlier event.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from gateway.wire.errors import WireError
from gateway.wire.wap import wtp
from gateway.wire.wap.segments import Incoming, Outgoing, Pool
from gateway.wire.wap.tids import WINDOW, History
from gateway.wire.wap.wtp import Abort, Ack, Nack, Packet

_MAX_UNSEGMENTED = 65_507 - 4  # What UDP over IPv4 holds, less an Invoke's header.


class Tuning(Struct, frozen=True, kw_only=True):
    """Sizes, limits and timers in milliseconds. The timers are WAP-224's for IP with user acknowledgement."""

    packet_size: int = 1400
    group_size: int = 8
    class_1_retry: int = 4_000
    class_2_retry: int = 5_000
    result_retry: int = 7_000
    group_retry: int = 3_000
    hold_on: int = 2_000
    wait: int = 40_000
    resends: int = 8
    # WAP-224 waits for ever after a hold-on Ack, which hangs if the Result and then the Abort are lost.
    result_wait: int = 180_000
    max_age: int = 1_800_000  # Of a message being collected. The largest takes 5 minutes at 9,600 bit/s.
    max_open: int = 256  # Transactions that the peer started.
    max_incomplete: int = 32  # Those of them whose Invoke is still being collected or verified.

    @property
    def max_message(self) -> int:
        return wtp.MAX_PACKETS * self.packet_size

    @property
    def memory(self) -> int:
        """How long an outcome is kept: for as long as the peer may go on repeating itself."""
        return max(self.wait, (self.resends + 1) * self.result_retry)


IP = Tuning()


class Transaction:
    """The user's handle on a transaction. `tag` is the user's own, and labels the data that is sent."""

    def __init__(self, transaction_class: int, tag: object = None, *, responding: bool = False) -> None:
        self.transaction_class = transaction_class
        self.tag = tag
        self.responding = responding
        self.tid = -1
        self.serial = 0  # An initiator's TID before it wraps.
        self.state: Literal["sending", "receiving", "verifying", "serving", "holding"] = "receiving"
        self.deadline: int | None = None
        self.outgoing: Outgoing | None = None
        self.incoming = Incoming()
        self.first_heard: int | None = None
        self.verified = False
        self.renumbers = False  # The initiator may have begun its TIDs afresh with this one.
        self.can_segment = True  # As the Invoke declared.


class Send(Struct, frozen=True):
    """A datagram for the peer. `tag` is that of the message which it carries or vouches for."""

    datagram: bytes
    tag: object = None
    resent: bool = False


class Invoked(Struct, frozen=True):
    """The peer's Invoke. Class 1 needs `acknowledge` and class 2 `respond`, unless they get `abort`."""

    transaction: Transaction
    data: bytes


class Ended(Struct, frozen=True):
    """A transaction is over, other than by the user's own call. `result` is a class 2 initiator's."""

    transaction: Transaction
    abort: Abort | None = None
    result: bytes = b""


Event = Send | Invoked | Ended


class Endpoint:
    """`greets` recognises the Invoke with which a restarted peer begins, and whose TID may thus be any."""

    def __init__(
        self,
        tuning: Tuning = IP,
        first_tid: int = 0,
        greets: Callable[[bytes], bool] | None = None,
        pool: Pool | None = None,
    ) -> None:
        self.tuning = tuning
        self.can_segment = True  # Whether the peer can. Only the user knows which Invoke to judge it by.
        self._greets, self._pool = greets, pool
        self._serial = first_tid
        self._open: dict[tuple[int, bool], Transaction] = {}  # By TID, and whether we are the responder.
        self._ours = History()
        self._theirs = History()
        self._expects_renumbering = False

    @property
    def deadline(self) -> int | None:
        first = None  # A plain loop, since this is asked after every datagram and few are ever open.
        for t in self._open.values():
            if t.deadline is not None and (first is None or t.deadline < first):
                first = t.deadline
        return first

    @property
    def busy(self) -> bool:
        return any(t.state != "verifying" for t in self._open.values())

    @property
    def max_message(self) -> int:
        """The most that one Invoke or Result can take to the peer."""
        return self.tuning.max_message if self.can_segment else _MAX_UNSEGMENTED

    def invoke(self, t: Transaction, data: bytes, now: int) -> list[Event]:
        while (self._serial % wtp.TIDS, False) in self._open:
            self._serial += 1
        t.serial, t.tid = self._serial, self._serial % wtp.TIDS
        self._serial += 1
        self._ours.advance(t.tid)
        if t.transaction_class == 0:
            return [_send(Packet(t.tid, False, data, ends_group=not self.can_segment), t.tag)]
        events = self._start_sending(t, data, now)
        self._open[t.tid, False] = t
        return events

    def acknowledge(self, t: Transaction, now: int) -> list[Event]:
        self._finish(t, True, now)
        return [_acknowledgement(t)]

    def respond(self, t: Transaction, data: bytes, now: int) -> list[Event]:
        return self._start_sending(t, data, now)

    def abort(self, t: Transaction, reason: int, now: int) -> list[Event]:
        """Aborts with a reason of the user's. Harmless if the transaction is not open."""
        if self._open.get((t.tid, t.responding)) is not t:
            return []
        self._finish(t, False, now)
        return [_send(Abort(t.tid, t.responding, reason, by_user=True))]

    def abort_all(self, reason: int, now: int, spare: Transaction | None = None) -> list[Event]:
        doomed = [t for t in self._open.values() if t is not spare and t.state != "verifying"]
        return [event for t in doomed for event in self.abort(t, reason, now)]

    def expect_renumbering(self) -> None:
        """The peer may start its TIDs afresh, so one that was seen before no longer proves a duplicate."""
        self._theirs.forget()
        self._expects_renumbering = True
        self._open = {key: t for key, t in self._open.items() if not t.responding}

    def receive(self, data: bytes, now: int, *, listening: bool = True) -> list[Event]:
        """Takes one PDU. Unless `listening`, the peer's Invokes are ignored, and it will repeat them."""
        try:
            pdu = wtp.decode(data)
        except WireError:
            blamed = wtp.blame(data)
            return self._refuse(blamed[0], not blamed[1], wtp.PROTOCOL_ERROR, now) if blamed else []
        if isinstance(pdu, Packet) and not pdu.from_responder:
            return self._on_invoke(pdu, now) if listening else []
        t = self._open.get((pdu.tid, not pdu.from_responder))
        if t is None:
            return self._on_stray(pdu, now)
        match pdu:
            case Packet():
                return self._on_result(t, pdu, now)
            case Ack():
                return self._on_verify(t, now) if pdu.verify else self._on_ack(t, pdu, now)
            case Nack():
                numbers = t.outgoing.wanted(pdu.missing) if t.outgoing else []
                return self._transmit(t, numbers, now, resent=True) if numbers else []
            case Abort():
                return self._aborted(t, pdu, now)

    def expire(self, now: int) -> list[Event]:
        """Runs the earliest timer. Call it while `deadline` is not after `now`."""
        deadline = self.deadline
        t = next(t for t in self._open.values() if t.deadline == deadline)
        if t.state == "verifying":
            self._finish(t, False, now)
            return []
        if t.state == "serving":
            t.state, t.deadline = "holding", None
            return [_acknowledgement(t)]
        # Once half the TIDs have gone by, a repeated Invoke would look new to the responder.
        lapped = not t.responding and self._serial - t.serial > WINDOW
        if t.outgoing and t.outgoing.resends < self.tuning.resends and not lapped:
            t.outgoing.resends += 1
            return self._transmit(t, t.outgoing.group[-1:], now, resent=True)
        return self._refuse(t.tid, t.responding, wtp.NO_RESPONSE, now)

    # Sending a message.

    def _start_sending(self, t: Transaction, data: bytes, now: int) -> list[Event]:
        if len(data) > self.max_message:
            raise ValueError(f"{len(data)} bytes are more than the {self.max_message} that WTP can carry")
        packet_size = self.tuning.packet_size if self.can_segment else _MAX_UNSEGMENTED
        t.state, t.outgoing = "sending", Outgoing(data, packet_size, self.tuning.group_size)
        return self._transmit(t, t.outgoing.group, now)

    def _transmit(
        self, t: Transaction, numbers: Iterable[int], now: int, resent: bool = False
    ) -> list[Event]:
        message, tuning = t.outgoing, self.tuning
        assert message is not None
        if message.count > 1:
            t.deadline = now + tuning.group_retry
        elif t.responding:
            t.deadline = now + tuning.result_retry
        else:
            t.deadline = now + (tuning.class_1_retry if t.transaction_class == 1 else tuning.class_2_retry)
        events: list[Event] = []
        for number in numbers:
            ends_message = number == message.count - 1
            ends_group = not self.can_segment or (number == message.group[-1] and not ends_message)
            flags = ends_group, ends_message, resent
            packet = Packet(
                t.tid, t.responding, message.payload(number), number, *flags, t.transaction_class, True
            )
            events.append(_send(packet, t.tag, resent))
        return events

    def _on_ack(self, t: Transaction, ack: Ack, now: int) -> list[Event]:
        if not t.outgoing or not t.outgoing.is_acknowledged_by(ack.number):
            return []
        if t.outgoing.next_group():
            return self._transmit(t, t.outgoing.group, now)
        if t.responding or t.transaction_class == 1:
            self._finish(t, True, now)
            return [Ended(t)]
        t.state, t.outgoing, t.deadline = "receiving", None, now + self.tuning.result_wait
        return []

    # Receiving a message.

    def _on_invoke(self, packet: Packet, now: int) -> list[Event]:
        first = packet.number == 0
        if first and packet.transaction_class == 0:
            # Nothing answers class 0, so it cannot be verified or segmented, and its TID means nothing.
            usable = packet.ends_message and packet.version == 0
            return [Invoked(Transaction(0, responding=True), packet.data)] if usable else []
        if packet.version != 0:
            return self._refuse(packet.tid, True, wtp.BAD_VERSION, now)
        renumbers = packet.tid_new or (first and self._greets is not None and self._greets(packet.data))
        t = self._open.get((packet.tid, True))
        is_new = t is None
        if t is None:
            outcome = self._theirs.outcome(packet.tid, now)
            if outcome is not None and not (renumbers and packet.transaction_class == 2):
                return _answer_again(packet, outcome)
            if self._is_full():
                return self._refuse(packet.tid, True, wtp.OVERLOADED, now)
            t = self._admit(packet)
        if t.state not in ("verifying", "receiving"):
            held_on = t.state == "holding" and packet.ends_message and packet.resent
            return [_acknowledgement(t, resent=True)] if held_on else []
        if first:
            t.transaction_class, t.renumbers = packet.transaction_class, renumbers
            t.can_segment = not (packet.ends_group and packet.ends_message)
        events = self._collect(t, packet, now)
        if t.state == "verifying" and not events and (is_new or packet.resent):
            return [_send(Ack(t.tid, True, verify=True, resent=not is_new), resent=not is_new)]
        return events

    def _is_full(self) -> bool:
        if len(self._open) < min(self.tuning.max_open, self.tuning.max_incomplete):
            return False
        states = [t.state for t in self._open.values() if t.responding]
        incomplete = states.count("verifying") + states.count("receiving")
        return len(states) >= self.tuning.max_open or incomplete >= self.tuning.max_incomplete

    def _admit(self, packet: Packet) -> Transaction:
        t = self._open[packet.tid, True] = Transaction(packet.transaction_class, responding=True)
        t.tid = packet.tid
        if self._theirs.is_ahead(t.tid) and not packet.tid_new:
            self._theirs.advance(t.tid)
            self._expects_renumbering = False
        else:
            t.state = "verifying"
        return t

    def _on_verify(self, t: Transaction, now: int) -> list[Event]:
        if not t.responding:
            # This releases the Invoke to the peer's user, so it is labelled as the Invoke was.
            return [_send(Ack(t.tid, False, verify=True), t.tag)] if t.state == "sending" else []
        if t.state != "verifying":
            return []
        afresh = t.renumbers or self._expects_renumbering
        if afresh:
            self._theirs.forget()
        if afresh or self._theirs.is_ahead(t.tid):
            self._theirs.advance(t.tid)
            self._expects_renumbering = False
        t.state, t.verified = "receiving", True
        return self._answer_group(t, now) if t.incoming.group_end >= 0 else []

    def _on_result(self, t: Transaction, packet: Packet, now: int) -> list[Event]:
        if t.transaction_class != 2:
            return self._refuse(t.tid, False, wtp.PROTOCOL_ERROR, now)
        t.state, t.outgoing = "receiving", None  # Any part of the Result acknowledges the Invoke.
        return self._collect(t, packet, now)

    def _collect(self, t: Transaction, packet: Packet, now: int) -> list[Event]:
        owed = t.incoming.add(packet)
        if t.incoming.size > self.tuning.max_message:
            return self._refuse(t.tid, t.responding, wtp.TOO_LARGE, now)
        if self._pool and not t.incoming.is_evicted:
            self._pool.hold(t.incoming)  # Which may evict this very message.
        if t.incoming.is_evicted:
            return self._refuse(t.tid, t.responding, wtp.OVERLOADED, now)
        if t.first_heard is None:
            t.first_heard = now
        t.deadline = min(now + self.tuning.wait, t.first_heard + self.tuning.max_age)
        return self._answer_group(t, now) if owed and t.state == "receiving" else []

    def _answer_group(self, t: Transaction, now: int) -> list[Event]:
        if missing := t.incoming.missing():
            return [_send(Nack(t.tid, t.responding, missing))]
        message = t.incoming.take_message()
        if message is None:
            return [_send(Ack(t.tid, t.responding, t.incoming.group_end))]
        if self._pool:
            self._pool.release(t.incoming)
        if not t.responding:
            self._finish(t, True, now)
            return [Ended(t, result=message), _acknowledgement(t)]
        if t.transaction_class == 2 and t.incoming.group_end > 0:
            # The last group is acknowledged like any other, and that Ack doubles as the hold-on.
            t.state, t.deadline = "holding", None
            return [Invoked(t, message), _acknowledgement(t)]
        t.state, t.deadline = "serving", now + self.tuning.hold_on if t.transaction_class == 2 else None
        return [Invoked(t, message)]

    def _on_stray(self, pdu: wtp.Pdu, now: int) -> list[Event]:
        if isinstance(pdu, Ack) and pdu.verify and pdu.from_responder:
            return self._refuse(pdu.tid, False, wtp.BAD_TID, now)
        if isinstance(pdu, Packet) and (outcome := self._ours.outcome(pdu.tid, now)) is not None:
            return _answer_again(pdu, outcome)
        return []

    # Ending.

    def _refuse(self, tid: int, responding: bool, reason: int, now: int) -> list[Event]:
        """Aborts as the provider, whether or not the transaction is open."""
        abort, t = Abort(tid, responding, reason), self._open.get((tid, responding))
        return [_send(abort), *(self._aborted(t, abort, now) if t else [])]

    def _aborted(self, t: Transaction, abort: Abort, now: int) -> list[Event]:
        self._finish(t, False, now)
        user_knows = not t.responding or t.state not in ("verifying", "receiving")
        return [Ended(t, abort)] if user_knows else []

    def _finish(self, t: Transaction, completed: bool, now: int) -> None:
        del self._open[t.tid, t.responding]
        if self._pool:
            self._pool.release(t.incoming)
        # An initiator that has acknowledged a Result will not vouch for its TID again, so that needs no
        # record, unless it vouched before and a copy of that answer may still be on its way.
        settled = t.responding and completed and t.transaction_class == 2 and not t.verified
        if t.state != "verifying" and not settled:
            (self._theirs if t.responding else self._ours).record(t.tid, completed, now, self.tuning.memory)


def _send(pdu: wtp.Pdu, tag: object = None, resent: bool = False) -> Send:
    return Send(wtp.encode(pdu), tag, resent)


def _acknowledgement(t: Transaction, resent: bool = False) -> Send:
    """Acknowledges a whole message, naming its last packet if it had several."""
    return _send(Ack(t.tid, t.responding, t.incoming.group_end or None, resent=resent), resent=resent)


def _answer_again(packet: Packet, completed: bool) -> list[Event]:
    """The answer to a packet of a finished transaction, whose sender may have missed how it ended."""
    responding = not packet.from_responder
    if not completed and (packet.ends_group or packet.ends_message):
        return [_send(Abort(packet.tid, responding, wtp.UNKNOWN), resent=True)]
    if packet.ends_message and packet.transaction_class != 2:
        return [_send(Ack(packet.tid, responding, packet.number or None, resent=True), resent=True)]
    return []
