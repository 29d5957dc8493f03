import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.wire import sms
from gateway.wire.errors import WireError
from tests.wire.samples import PORTS

NOON = 1_798_891_200  # 2027-01-02T12:00:00Z


@pytest.mark.parametrize(("length", "count"), [(0, 1), (133, 1), (134, 2), (254, 2), (255, 3), (32_385, 255)])
def test_segments_are_filled(length, count):
    parts = sms.split(bytes(length), reference=70_000)
    assert len(parts) == sms.segments(length) == count
    assert max(map(len, parts)) <= 140


def test_a_payload_beyond_255_segments_is_refused():
    with pytest.raises(WireError, match="256 segments"):
        sms.split(bytes(32_386), reference=1)


def test_a_deliver_has_the_known_bytes():
    expected = bytes.fromhex("44 0b915155100000f0 00 04 72102021000000 07") + PORTS
    assert sms.deliver(PORTS, sender="+15550100000", at=NOON) == expected


@given(st.text("0123456789", min_size=1, max_size=20) | st.text("abcXYZ é", min_size=1, max_size=11))
def test_addresses_survive_a_round_trip(address):
    assert sms.decode_tpdu(sms.deliver(PORTS, sender=address, at=NOON)) == sms.Tpdu(
        "deliver", address, 4, PORTS
    )
    assert sms.decode_tpdu(sms.submit(PORTS, recipient=address)) == sms.Tpdu("submit", address, 4, PORTS)


@given(st.integers(0, 600), st.randoms())
def test_segments_join_in_any_order_and_despite_duplicates(length, random):
    payload = bytes(index % 251 for index in range(length))
    parts = sms.split(payload, reference=9, dst_port=1, src_port=2)
    random.shuffle(parts)
    reassembler = sms.Reassembler()
    assert not any(reassembler.add("a", part) for part in parts[:-1] * 2)
    assert reassembler.add("a", parts[-1]) == sms.Datagram(dst_port=1, src_port=2, payload=payload)


def test_senders_do_not_share_references():
    first, second = sms.split(bytes(200), reference=1)
    reassembler = sms.Reassembler()
    assert [reassembler.add("a", first), reassembler.add("b", second)] == [None, None]


def test_a_reused_reference_starts_afresh():
    old, new = (sms.split(fill * 300, reference=1) for fill in (b"o", b"n"))
    reassembler = sms.Reassembler()
    *unfinished, last = (reassembler.add("a", part) for part in (old[0], old[2], *new))
    assert not any(unfinished)
    assert last.payload == b"n" * 300


def test_the_stalest_unfinished_message_is_forgotten():
    messages = [sms.split(bytes(200), reference=reference) for reference in range(3)]
    reassembler = sms.Reassembler(limit=2)
    for first, _ in messages:
        reassembler.add("a", first)
    assert [bool(reassembler.add("a", second)) for _, second in reversed(messages)] == [True, True, False]


def test_unknown_and_void_elements_are_passed_over():
    segment = sms.decode_user_data(bytes.fromhex("0c 7001ff 0003070203 04021020 aa"))
    assert segment == sms.Segment(payload=b"\xaa", dst_port=16, src_port=32)


@pytest.mark.parametrize(
    ("wire", "offset", "words"),
    [
        ("41 00 018101 00 00 01 00", 6, "8-bit"),
        ("41 00 018101 00 04 02 00", 7, "says 2 bytes"),
        ("01 00 018101 00 04 01 00", 0, "expected 41"),
        ("02", 0, "SMS-DELIVER"),
    ],
)
def test_errors_point_at_the_byte(wire, offset, words):
    with pytest.raises(WireError, match=words) as caught:
        sms.decode_tpdu(bytes.fromhex(wire))
    assert caught.value.offset == offset
