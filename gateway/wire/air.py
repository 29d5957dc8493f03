"""The air link: the simulated radio between the gateway and any number of phones, on one stream.

A frame is a four-byte big-endian length, then a MessagePack array that starts with its type's
name. The framing is ours. What `Sms` and `Datagram` carry is real, and since those bytes can
neither order nor acknowledge a push, a `Label` travels beside them.
"""

import struct
from collections.abc import Iterator

import msgspec

from gateway.core.notification import Network
from gateway.wire.errors import WireError

VERSION = 1
MAX_FRAME = 64 * 1024
SESSION_PORT = 9201


class Label(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Which notification some bytes belong to."""

    id: str
    key: str | None
    sequence: int
    expires_at: int
    attempt: int  # Parts of different attempts do not mix: a pull's content may have changed.
    part: int  # Counted from 0.
    parts: int
    verbatim: bool = False  # The bytes are the initiator's own, not composed by the gateway.
    topic: str | None = None
    due_at: int = 0  # When it was accepted, or fell due.
    is_restored: bool = False  # It comes from a backup, and entered the queue after the restore.


class _Frame(msgspec.Struct, frozen=True, array_like=True, tag=True, gc=False):
    pass


# About the link as a whole.


class Welcome(_Frame, frozen=True):
    """The gateway's first frame."""

    version: int
    database: str  # Sequence numbers and manual time mean something only within one database.
    now: int
    manual: bool
    max_ttl: int
    run: str  # Different each time that the gateway starts.
    started_from: int  # Its counter then. A phone that saw more in an earlier run has met a restored backup.
    sync_timeout: int  # The longest that it may take to answer a sync frame, in real time.


class Time(_Frame, frozen=True):
    """The manual clock has moved."""

    now: int


class Sync(_Frame, frozen=True):
    """From either side: answer once everything before this has been dealt with."""

    horizon: int = 0  # From a phone: only notifications up to this number matter. 0 is all so far.


class Synced(_Frame, frozen=True):
    """`deadline` is the next time at which the sender will act for these phones unprompted."""

    deadline: int | None
    awaited: str = ""  # What it will do then, in words.
    horizon: int = 0
    backlog: bool = False  # Whether some within the horizon are still under way.
    impaired: bool = False  # Whether the network of any of these phones takes time or loses messages.
    due: int | None = None  # If so, when a message next lands or is repeated in a session.


# About one phone.


class AboutPhone(_Frame, frozen=True):
    phone: int  # The phones' side numbers them.


class Attach(AboutPhone, frozen=True):
    subscriber: str
    network: Network
    token: str | None = None


class Attached(AboutPhone, frozen=True):
    pass


class Detach(AboutPhone, frozen=True):
    """From the phone, switching off. From the gateway, a refusal or a displacement."""

    reason: str = ""


class NoSignal(AboutPhone, frozen=True):
    """The phone is in a coverage gap. `Attached` follows when that ends."""


class Dial(AboutPhone, frozen=True):
    pass


class Answer(AboutPhone, frozen=True):
    pass


class HangUp(AboutPhone, frozen=True):
    reason: str = ""


class Sms(AboutPhone, frozen=True):
    tpdu: bytes
    label: Label | None = None


class Datagram(AboutPhone, frozen=True):
    """`port` is the push port or the session port. Content was fetched after sequence number `as_of`."""

    port: int
    payload: bytes
    label: Label | None = None
    as_of: int = 0


class Ack(AboutPhone, frozen=True):
    """The phone has stored this push. In a session, WTP's own acknowledgement says that."""

    id: str


PhoneFrame = Attach | Attached | Detach | NoSignal | Dial | Answer | HangUp | Sms | Datagram | Ack
Frame = Welcome | Time | Sync | Synced | PhoneFrame

_read_length = struct.Struct("!I").unpack_from
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Frame).decode


def encode(frame: Frame) -> bytes:
    body = _encode(frame)
    return len(body).to_bytes(4) + body


class FrameReader:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> Iterator[Frame]:
        data, start = self._rest + data, 0
        size = len(data)
        while size - start >= 4:
            [length] = _read_length(data, start)
            if length > MAX_FRAME:
                raise WireError("air link", f"a frame of {length} bytes is over the limit of {MAX_FRAME}")
            end = start + 4 + length
            if end > size:
                break
            try:
                frame = _decode(data[start + 4 : end])
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise WireError("air link", str(error)) from None
            start = end
            yield frame
        self._rest = data[start:]
