"""WDP datagrams in GSM short messages: ports and concatenation (WAP-259, 3GPP TS 23.040 9.2.3.24), and the
SMS-DELIVER and SMS-SUBMIT TPDUs that carry them (TS 23.040 9.2.2).
"""

import struct
import time
from functools import lru_cache
from typing import Literal

from msgspec import Struct, structs

from gateway.common.times import DAY
from gateway.wire.cursor import Cursor, Notes, count_bytes
from gateway.wire.errors import WireError

PUSH_PORT = 2948
GATEWAY_PORT = 9200
MAX_USER_DATA = 140
MAX_SEGMENTS = 255
MAX_UNFINISHED = 64
MAX_SILENCE = DAY  # Between two segments of a message.

_SINGLE = struct.Struct("!3sHH")
_CONCATENATED = struct.Struct("!3sHH2sHBB")
_SINGLE_ROOM = MAX_USER_DATA - _SINGLE.size
_SEGMENT_ROOM = MAX_USER_DATA - _CONCATENATED.size
# Information elements by id, each with the layout of its data.
_PORT_ELEMENTS = {0x04: struct.Struct("!BB"), 0x05: struct.Struct("!HH")}
_CONCATENATION_ELEMENTS = {0x00: struct.Struct("!BBB"), 0x08: struct.Struct("!HBB")}

_HAS_HEADER, _NO_MORE_MESSAGES = 0x40, 0x04
_EIGHT_BIT = 0x04
_UNKNOWN_NUMBER, _INTERNATIONAL, _ALPHANUMERIC = 0x81, 0x91, 0xD0
_VALIDITY_SIZES = (0, 7, 1, 7)
_SWAP_NIBBLES = bytes((byte << 4 | byte >> 4) & 0xFF for byte in range(256))
# TS 23.038 6.2.1, which only a sender's name needs.
_ALPHABET = (
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞ\x1bÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)


class Tpdu(Struct, frozen=True):
    """`address` is a DELIVER's sender or a SUBMIT's recipient: digits without a plus, or a name."""

    kind: Literal["deliver", "submit"]
    address: str
    dcs: int
    user_data: bytes


class Segment(Struct, frozen=True):
    """One message's user data. Without a concatenation element it is 1 of 1 and has no reference."""

    payload: bytes
    dst_port: int | None = None
    src_port: int | None = None
    reference: int | None = None
    total: int = 1
    number: int = 1


class Datagram(Struct, frozen=True):
    dst_port: int
    src_port: int
    payload: bytes


def segments(length: int) -> int:
    """How many messages a payload of this many bytes takes."""
    return 1 if length <= _SINGLE_ROOM else -(-length // _SEGMENT_ROOM)


def split(
    payload: bytes, *, reference: int, dst_port: int = PUSH_PORT, src_port: int = GATEWAY_PORT
) -> list[bytes]:
    """The user data of each message. `reference` wraps at 16 bits, so any counter will do."""
    total = segments(len(payload))
    if total == 1:
        return [_SINGLE.pack(b"\x06\x05\x04", dst_port, src_port) + payload]
    if total > MAX_SEGMENTS:
        raise WireError("SMS", f"{len(payload)} bytes need {total} segments, and the limit is {MAX_SEGMENTS}")
    return [
        _CONCATENATED.pack(
            b"\x0c\x05\x04", dst_port, src_port, b"\x08\x04", reference & 0xFFFF, total, number
        )
        + payload[start : start + _SEGMENT_ROOM]
        for number, start in enumerate(range(0, len(payload), _SEGMENT_ROOM), 1)
    ]


def deliver(user_data: bytes, *, sender: str, at: int) -> bytes:
    """An SMS-DELIVER from a number, or from a name of up to 11 characters."""
    return _deliver_head(sender, at) + _counted(user_data)


def submit(user_data: bytes, *, recipient: str) -> bytes:
    """An SMS-SUBMIT, as a modem takes it after its SMSC prefix. The modem fills in the reference."""
    return bytes([_HAS_HEADER | 1, 0]) + _address(recipient) + bytes([0, _EIGHT_BIT]) + _counted(user_data)


def _counted(user_data: bytes) -> bytes:
    if len(user_data) > MAX_USER_DATA:
        raise WireError("SMS", f"a message holds {MAX_USER_DATA} bytes, not {len(user_data)}")
    return b"%c%b" % (len(user_data), user_data)


@lru_cache(maxsize=64)
def _deliver_head(sender: str, at: int) -> bytes:
    stamp = bytes.fromhex(time.strftime("%y%m%d%H%M%S00", time.gmtime(at))).translate(_SWAP_NIBBLES)
    return bytes([_HAS_HEADER | _NO_MORE_MESSAGES]) + _address(sender) + bytes([0, _EIGHT_BIT]) + stamp


def semi_octets(digits: str) -> bytes:
    """TS 23.040 9.1.2.3: two digits to a byte, the first in the lower half, and F to fill the last."""
    return bytes.fromhex(digits + "f" * (len(digits) % 2)).translate(_SWAP_NIBBLES)


@lru_cache(maxsize=16)
def _address(address: str) -> bytes:
    """TS 23.040 9.1.2.5. The length counts half-bytes, for names as well as numbers."""
    digits = address.removeprefix("+")
    if digits.isascii() and digits.isdigit() and len(digits) <= 20:
        kind = _UNKNOWN_NUMBER if digits == address else _INTERNATIONAL
        return bytes([len(digits), kind]) + semi_octets(digits)
    if not 0 < len(address) <= 11 or not set(address) <= set(_ALPHABET):
        raise WireError(
            "SMS", f"{address!r} is neither up to 20 digits nor a name of up to 11 GSM characters"
        )
    bits = 7 * len(address)
    septets = sum(_ALPHABET.index(letter) << 7 * place for place, letter in enumerate(address))
    return bytes([(bits + 3) // 4, _ALPHANUMERIC]) + septets.to_bytes((bits + 7) // 8, "little")


def decode_tpdu(data: bytes, notes: Notes = None, *, smsc_prefix: bool = False) -> Tpdu:
    """A message that can carry a datagram: 8-bit data that starts with a header.

    A modem in PDU mode puts the service centre's address first (TS 27.005 3.1); `smsc_prefix` skips it.
    """
    cursor = Cursor(data, "SMS", notes)
    if smsc_prefix:
        size = cursor.byte("the length of the SMSC address")
        if size > 11:
            raise cursor.error(f"expected an SMSC address of at most 11 bytes, but found {size}")
        cursor.note(
            "SMSC prefix", _digits(cursor.take(size, "the SMSC address")[1:]) or "the modem's default"
        )

    flags_at, flags = cursor.position, cursor.byte("the message type")
    if flags & 3 > 1:
        raise cursor.error(
            f"expected SMS-DELIVER (such as 44) or SMS-SUBMIT (such as 41), but found {flags:02X}"
        )
    is_submit = bool(flags & 1)
    cursor.note("message type", "SMS-SUBMIT" if is_submit else "SMS-DELIVER")
    if is_submit:
        cursor.note("message reference", cursor.byte("the message reference"))
    address = _read_address(cursor, "recipient" if is_submit else "sender")
    cursor.note("protocol id", cursor.byte("the protocol id"))
    dcs = cursor.byte("the data coding scheme")
    if not is_eight_bit(dcs):
        raise cursor.error(f"expected a data coding scheme for 8-bit data (04 or F5), but found {dcs:02X}")
    cursor.note("data coding scheme", "8-bit data")
    if is_submit:
        cursor.take(_VALIDITY_SIZES[flags >> 3 & 3], "the validity period")
        cursor.note("validity period")
    else:
        stamp = cursor.take(7, "the time stamp")
        cursor.note("time stamp", None if notes is None else _stamp(stamp))

    size = cursor.byte("the user data length")
    if size != cursor.left:
        raise cursor.error(
            f"the user data length says {count_bytes(size)}, but {cursor.left} ({cursor.left:02X}) follow"
        )
    if size > MAX_USER_DATA:
        raise cursor.error(f"a message holds {MAX_USER_DATA} bytes, not {size}; it needs to be split")
    cursor.note("user data length", size)
    if not flags & _HAS_HEADER:
        problem = f"expected {flags | _HAS_HEADER:02X}: without bit 40 there is no header to name a port"
        raise cursor.error(problem, flags_at)
    return Tpdu("submit" if is_submit else "deliver", address, dcs, cursor.rest())


def is_eight_bit(dcs: int) -> bool:
    """TS 23.038 section 4: uncompressed in the two general groups, or the data group F."""
    return dcs & 0xAC == _EIGHT_BIT or dcs & 0xF4 == 0xF4


@lru_cache(maxsize=64)  # Most messages come from one sender.
def _digits(packed: bytes) -> str:
    return packed.translate(_SWAP_NIBBLES).hex().rstrip("f").translate(str.maketrans("abcde", "*#abc"))


def _stamp(packed: bytes) -> str:
    *fields, zone = packed.translate(_SWAP_NIBBLES)
    hours, quarters = divmod((zone >> 4 & 7) * 10 + (zone & 15), 4)
    sign = "-" if zone & 0x80 else "+"
    return (
        "{:02x}-{:02x}-{:02x} {:02x}:{:02x}:{:02x} ".format(*fields) + f"{sign}{hours:02}:{quarters * 15:02}"
    )


def _read_address(cursor: Cursor, role: str) -> str:
    nibbles = cursor.byte(f"the length of the {role}'s address")
    if nibbles > 20:
        raise cursor.error(f"expected an address of at most 20 digits, but found {nibbles}")
    kind = cursor.byte("the type of address")
    packed = cursor.take((nibbles + 1) // 2, f"the {role}'s address")
    if kind & 0x70 == _ALPHANUMERIC & 0x70:
        septets = int.from_bytes(packed, "little")
        address = "".join(_ALPHABET[septets >> 7 * place & 0x7F] for place in range(nibbles * 4 // 7))
    else:
        address = _digits(packed)[:nibbles]
    cursor.note(role, address)
    return address


def decode_user_data(data: bytes, notes: Notes = None) -> Segment:
    if notes is None and data and data[0] < len(data):
        # Every push of one segment has the same header.
        end = 1 + data[0]
        return structs.replace(_decode_header(data[:end]), payload=data[end:])
    return _decode_user_data(data, notes)


@lru_cache(maxsize=64)
def _decode_header(header: bytes) -> Segment:
    return _decode_user_data(header, None)


def _decode_user_data(data: bytes, notes: Notes) -> Segment:
    cursor = Cursor(data, "SMS user data", notes)
    size = cursor.byte("the header length")
    header = cursor.window(size, "the header")
    header.note("header length", size)
    dst_port = src_port = reference = None
    total = number = 1
    while header.left:
        element = header.byte("an element id")
        raw = header.take(header.byte(f"the length of element {element:02X}"), f"element {element:02X}")
        layout = _PORT_ELEMENTS.get(element) or _CONCATENATION_ELEMENTS.get(element)
        if layout is None:
            header.note(f"element {element:02X}", "skipped")
        elif layout.size != len(raw):
            problem = f"expected length {layout.size:02X} for element {element:02X}, but found {len(raw):02X}"
            raise header.error(problem, header.position - len(raw) - 1)
        elif element in _PORT_ELEMENTS:
            dst_port, src_port = layout.unpack(raw)
            header.note("ports", f"to {dst_port} from {src_port}")
        elif 0 < raw[-1] <= raw[-2]:
            reference, total, number = layout.unpack(raw)
            header.note("concatenation", f"segment {number} of {total} with reference {reference}")
        else:  # 9.2.3.24.1 has the receiver ignore such an element.
            header.note("concatenation", f"ignored: there is no segment {raw[-1]} of {raw[-2]}")
    return Segment(cursor.rest(), dst_port, src_port, reference, total, number)


class Reassembler:
    """Joins segments that come in any order. Beyond `limit` unfinished messages, it forgets the stalest.

    Told the time, it also forgets old ones, whose segments might otherwise end up in a later message.
    """

    def __init__(self, limit: int = MAX_UNFINISHED) -> None:
        self._limit = limit
        # Stalest first, each with when it was last added to.
        self._unfinished: dict[tuple[str, int | None, int], tuple[int, dict[int, Segment]]] = {}

    def add(self, sender: str, user_data: bytes, now: int = 0) -> Datagram | None:
        segment = decode_user_data(user_data)
        if self._unfinished:
            for old in [key for key, (at, _) in self._unfinished.items() if now - at > MAX_SILENCE]:
                del self._unfinished[old]
        elif segment.total == 1 and segment.dst_port is not None and segment.src_port is not None:
            return Datagram(segment.dst_port, segment.src_port, segment.payload)
        key = (sender, segment.reference, segment.total)
        _, held = self._unfinished.pop(key, (now, {}))
        if held.get(segment.number, segment) != segment:
            held = {}  # The sender has reused the reference for another message.
        held[segment.number] = segment
        if len(held) < segment.total:
            self._unfinished[key] = now, held
            if len(self._unfinished) > self._limit:
                del self._unfinished[next(iter(self._unfinished))]
            return None
        ordered = [held[number] for number in sorted(held)]
        for each in ordered:
            if each.dst_port is not None and each.src_port is not None:
                return Datagram(each.dst_port, each.src_port, b"".join([part.payload for part in ordered]))
        raise WireError("SMS user data", "expected the header to name ports, as in 05 04 0B 84 23 F0", 0)
