"""WTP PDUs (WAP-224): bytes to values and back.

Every PDU names its transaction by a 15-bit TID and says which end of it is speaking. That, and whether a
packet is the first of its message, is all that tells the four data PDUs apart, so one value serves for all.
"""

from collections.abc import Iterable

from msgspec import Struct

from gateway.wire.errors import WireError

TIDS = 0x8000
MAX_PACKETS = 256

# Why a provider aborts. A user's reasons belong to WSP.
UNKNOWN, PROTOCOL_ERROR, BAD_TID = 0, 1, 2
BAD_VERSION, OVERLOADED, NO_RESPONSE, TOO_LARGE = 6, 7, 8, 9

_INVOKE, _RESULT, _ACK, _ABORT, _SEGMENTED_INVOKE, _SEGMENTED_RESULT, _NACK = range(1, 8)
_PACKET_NUMBER_TPI = 3

Tpis = tuple[tuple[int, bytes], ...]
"""Transport information items, each an identity and its data."""


class Packet(Struct, frozen=True):
    """An Invoke, or from the responder a Result. A `number` above 0 makes it their Segmented form.

    `ends_group` and `ends_message` are GTR and TTR; both at once say that the sender cannot segment.
    Only an Invoke carries the four fields from `transaction_class` on.
    """

    tid: int
    from_responder: bool
    data: bytes
    number: int = 0
    ends_group: bool = True
    ends_message: bool = True
    resent: bool = False
    transaction_class: int = 0
    user_ack: bool = False
    tid_new: bool = False
    version: int = 0
    tpis: Tpis = ()


class Ack(Struct, frozen=True):
    """`verify` asks about the TID from a responder (Tve), and vouches for it from an initiator (Tok).

    `number` is the packet-number TPI: the last packet of the group that is acknowledged.
    """

    tid: int
    from_responder: bool
    number: int | None = None
    verify: bool = False
    resent: bool = False
    tpis: Tpis = ()


class Nack(Struct, frozen=True):
    """Asks for packets again. To name none is to ask for the whole group."""

    tid: int
    from_responder: bool
    missing: tuple[int, ...]
    resent: bool = False
    tpis: Tpis = ()


class Abort(Struct, frozen=True):
    tid: int
    from_responder: bool
    reason: int
    by_user: bool = False
    tpis: Tpis = ()


Pdu = Packet | Ack | Nack | Abort


def encode(pdu: Pdu) -> bytes:
    tpis, data = pdu.tpis, b""
    match pdu:
        case Packet():
            flags, data = pdu.ends_group << 2 | pdu.ends_message << 1 | pdu.resent, pdu.data
            if pdu.number:
                kind, fixed = _SEGMENTED_RESULT if pdu.from_responder else _SEGMENTED_INVOKE, [pdu.number]
            elif pdu.from_responder:
                kind, fixed = _RESULT, []
            else:
                kind = _INVOKE
                fixed = [pdu.version << 6 | pdu.tid_new << 5 | pdu.user_ack << 4 | pdu.transaction_class]
        case Ack():
            kind, flags, fixed = _ACK, pdu.verify << 2 | pdu.resent, []
            if pdu.number is not None:
                tpis = ((_PACKET_NUMBER_TPI, bytes([pdu.number])), *tpis)
        case Nack():
            kind, flags, fixed = _NACK, pdu.resent, [len(pdu.missing), *pdu.missing]
        case Abort():
            kind, flags, fixed = _ABORT, pdu.by_user, [pdu.reason]
    first = bool(tpis) << 7 | kind << 3 | flags
    header = bytes([first, pdu.from_responder << 7 | pdu.tid >> 8, pdu.tid & 0xFF, *fixed])
    return header + _write_tpis(tpis) + data if tpis else header + data


def decode(data: bytes) -> Pdu:
    """One PDU. Pass a datagram through `split` first, as it may hold several."""
    tid, from_responder = _address(data)
    kind, flags = data[0] >> 3 & 0x0F, data[0] & 0x07
    if not _INVOKE <= kind <= _NACK:
        raise WireError("WTP", f"unknown PDU type {kind}", 0)
    size = 0 if kind in (_RESULT, _ACK) else 1
    if kind == _NACK:
        size += _take(data, 3, 1)[0]
    fixed = _take(data, 3, size)
    tpis, end = _read_tpis(data, 3 + size) if data[0] & 0x80 else ((), 3 + size)
    high, middle, resent = bool(flags & 4), bool(flags & 2), bool(flags & 1)

    if kind == _ACK and not tpis:
        return Ack(tid, from_responder, None, high, resent)
    if kind == _ACK:
        number = next((item[0] for identity, item in tpis if identity == _PACKET_NUMBER_TPI and item), None)
        others = tuple(tpi for tpi in tpis if tpi[0] != _PACKET_NUMBER_TPI)
        return Ack(tid, from_responder, number, high, resent, others)
    if kind == _NACK:
        return Nack(tid, from_responder, tuple(fixed[1:]), resent, tpis)
    if kind == _ABORT:
        return Abort(tid, from_responder, fixed[0], flags == 1, tpis)
    if from_responder != (kind in (_RESULT, _SEGMENTED_RESULT)):
        raise WireError("WTP", "the TID's direction bit contradicts the PDU type", 1)
    if kind == _INVOKE:
        options = fixed[0]
        if options & 3 == 3:
            raise WireError("WTP", "there is no transaction class 3", 3)
        invoke = options & 3, bool(options & 0x10), bool(options & 0x20), options >> 6
        return Packet(tid, from_responder, data[end:], 0, high, middle, resent, *invoke, tpis)
    if fixed == b"\0":
        raise WireError("WTP", "a segment cannot be packet 0", 3)
    return Packet(tid, from_responder, data[end:], fixed[0] if fixed else 0, high, middle, resent, tpis=tpis)


def blame(data: bytes) -> tuple[int, bool] | None:
    """The TID and direction of a PDU that did not decode, unless it is too short or is itself an Abort."""
    return None if len(data) < 3 or data[0] >> 3 & 0x0F == _ABORT else _address(data)


def join(pdus: Iterable[bytes]) -> bytes:
    """Concatenates encoded PDUs into one datagram."""
    datagram = bytearray(1)
    for pdu in pdus:
        if len(pdu) >= 0x8000:
            raise ValueError(f"a PDU of {len(pdu)} bytes is too long to concatenate")
        datagram += bytes([len(pdu)]) if len(pdu) < 0x80 else (0x8000 | len(pdu)).to_bytes(2)
        datagram += pdu
    return bytes(datagram)


def split(datagram: bytes) -> list[bytes]:
    """The encoded PDUs that a datagram holds."""
    if not datagram.startswith(b"\0"):
        return [datagram]
    pdus, at = [], 1
    while at < len(datagram):
        width = 2 if datagram[at] & 0x80 else 1
        size = int.from_bytes(_take(datagram, at, width)) & 0x7FFF
        pdus.append(_take(datagram, at + width, size))
        at += width + size
    return pdus


def _take(data: bytes, at: int, size: int) -> bytes:
    if at + size > len(data):
        raise WireError("WTP", "the PDU is cut short", len(data))
    return data[at : at + size]


def _address(data: bytes) -> tuple[int, bool]:
    word = int.from_bytes(_take(data, 1, 2))
    return word % TIDS, word >= TIDS


def _write_tpis(tpis: Tpis) -> bytes:
    written = b""
    for count, (identity, item) in enumerate(tpis, 1):
        first = (count < len(tpis)) << 7 | identity << 3
        written += bytes([first | len(item)] if len(item) < 4 else [first | 4, len(item)]) + item
    return written


def _read_tpis(data: bytes, at: int) -> tuple[Tpis, int]:
    tpis, more = [], True
    while more:
        first = _take(data, at, 1)[0]
        at, size = (at + 2, _take(data, at + 1, 1)[0]) if first & 4 else (at + 1, first & 3)
        tpis.append((first >> 3 & 0x0F, _take(data, at, size)))
        at, more = at + size, bool(first & 0x80)
    return tuple(tpis), at
