"""Capture files that Wireshark opens with no settings: classic pcap with link type 252, exported PDUs.

Each record names the dissector for its bytes, so one file can hold every bearer.
"""

import ipaddress
import struct
from functools import lru_cache

EXPORTED_PDU = 252
_SNAP_LENGTH = 0x40000
_DISSECTOR, _DIRECTION = 0x0C, 0x23
_UDP, _HOPS = 17, 64

_pack_head = struct.Struct("<IIII").pack
_pack_ipv4_and_udp = struct.Struct("!BxH4xBB2x4s4sHHH2x").pack


def _tags(dissector: bytes, *others: tuple[int, bytes]) -> bytes:
    tags = b""
    for tag, value in (_DISSECTOR, dissector), *others, (0, b""):
        padded = value + bytes(-len(value) % 4)
        tags += struct.pack("!HH", tag, len(padded)) + padded
    return tags


_IP, _IPV6, _SMPP = map(_tags, (b"ip", b"ipv6", b"smpp"))
_SMS_TO_PHONE, _SMS_FROM_PHONE = (_tags(b"gsm_sms", (_DIRECTION, way.to_bytes(4))) for way in (0, 1))


def file_header() -> bytes:
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _SNAP_LENGTH, EXPORTED_PDU)


def sms_record(at_ms: int, tpdu: bytes, *, to_phone: bool = True) -> bytes:
    # The same type bits mean different TPDUs in the two directions.
    return _record(at_ms, _SMS_TO_PHONE if to_phone else _SMS_FROM_PHONE, tpdu)


def smpp_record(at_ms: int, pdu: bytes) -> bytes:
    return _record(at_ms, _SMPP, pdu)


def udp_record(at_ms: int, payload: bytes, *, src: tuple[str, int], dst: tuple[str, int]) -> bytes:
    """Hosts are IP addresses. Wireshark looks for WAP only on ports 2948, 9200 and 9201."""
    source, target = _packed(src[0]), _packed(dst[0])
    size = 8 + len(payload)
    if len(source) == len(target) == 4:
        # IPv4 lets UDP go without a checksum, and Wireshark does not check IP's own.
        headers = _pack_ipv4_and_udp(0x45, 20 + size, _HOPS, _UDP, source, target, src[1], dst[1], size)
        return _record(at_ms, _IP, headers + payload)
    ports = struct.pack("!HHH", src[1], dst[1], size)
    hosts = _as_ipv6(source) + _as_ipv6(target)
    checksum = _checksum(hosts + struct.pack("!II", size, _UDP) + ports + payload)
    header = struct.pack("!IHBB", 6 << 28, size, _UDP, _HOPS) + hosts
    return _record(at_ms, _IPV6, header + ports + checksum + payload)


def exported_pdu(record: bytes) -> tuple[bytes, bytes]:
    """The dissector that a record names, and its bytes. A record that is cut short raises `struct.error`."""
    dissector, at, tag = b"", 0, None
    while tag != 0:
        tag, size = struct.unpack_from("!HH", record, at)
        if tag == _DISSECTOR:
            dissector = record[at + 4 : at + 4 + size].rstrip(b"\0")
        at += 4 + size
    return dissector, record[at:]


@lru_cache(maxsize=1024)  # Parsing an address costs more than the rest of a record.
def _packed(host: str) -> bytes:
    return ipaddress.ip_address(host).packed


def _as_ipv6(host: bytes) -> bytes:
    return host if len(host) == 16 else bytes(10) + b"\xff\xff" + host


def _checksum(data: bytes) -> bytes:
    """RFC 1071. A ones' complement sum of 16-bit words is the whole number's remainder by FFFF."""
    return (0xFFFF - int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


def _record(at_ms: int, tags: bytes, payload: bytes) -> bytes:
    seconds, size = at_ms // 1000, len(tags) + len(payload)
    # A manual clock can pass 2106, where the format's seconds run out.
    return _pack_head(min(seconds, 0xFFFFFFFF), at_ms % 1000 * 1000, size, size) + tags + payload
