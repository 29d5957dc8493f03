"""The latest messages on the air, each decoded to a short line."""

from collections import deque
from collections.abc import Iterator
from urllib.parse import urlsplit

import attrs

from gateway.wire import documents, media, sms, wsp, wtp
from gateway.wire.errors import WireError
from phone_sim.handset import Event

KEPT = 500


@attrs.frozen
class Message:
    time: str
    up: bool
    size: int
    text: str


class Traffic:
    """Decoding waits until someone looks, so most of a burst is forgotten without being decoded."""

    def __init__(self) -> None:
        self.count = self.bytes = 0
        self._unread: deque[Event] = deque(maxlen=KEPT)
        self._messages: deque[Message] = deque(maxlen=KEPT)
        self._segments = sms.Reassembler()

    def hear(self, event: Event) -> None:
        if event["event"] == "air":
            self.count += 1
            self.bytes += event["size"]
            self._unread.append(event)

    def newest_first(self) -> Iterator[Message]:
        while self._unread:
            event = self._unread.popleft()
            up = event["direction"] == "up"
            self._messages.append(Message(event["time"][11:19], up, event["size"], self._describe(event)))
        return reversed(self._messages)

    def _describe(self, event: Event) -> str:
        payload = bytes.fromhex(event["hex"])
        try:
            if event["bearer"] == "sms":
                return self._sms(payload)
            if not event["in_session"]:
                return _wsp(payload[1:])
            return ", ".join(_wtp(wtp.decode(each)) for each in wtp.split(payload))
        except WireError as error:
            return f"Unreadable: {error}"

    def _sms(self, payload: bytes) -> str:
        tpdu = sms.decode_tpdu(payload)
        segment = sms.decode_user_data(tpdu.user_data)
        name = "SMS" if segment.total == 1 else f"SMS {segment.number}/{segment.total}"
        datagram = self._segments.add(tpdu.address, tpdu.user_data)
        return f"{name} {_wsp(datagram.payload[1:])}" if datagram else name


def path(url: str) -> str:
    """The part that tells one service's URLs apart."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


def _wtp(pdu: wtp.Pdu) -> str:
    if not isinstance(pdu, wtp.Packet):
        return f"WTP {type(pdu).__name__}"
    again = " (again)" if pdu.resent else ""
    if pdu.number == 0:
        try:
            return _wsp(pdu.data) + again
        except WireError:
            if pdu.ends_message:  # Otherwise its headers go on in the next segment.
                raise
    return f"WTP segment {pdu.number + 1}{again}"


def _wsp(data: bytes) -> str:
    match pdu := wsp.decode(data):
        case wsp.Get() | wsp.Post():
            return f"WSP {pdu.method.title()} {path(pdu.uri)}"
        case wsp.Reply():
            return f"WSP Reply {pdu.status} {media.bare(pdu.content_type)}".rstrip()
        case wsp.Push(confirmed=True) if url := wsp.header(pdu.headers, "X-Wap-Content-URI"):
            return f"WSP ConfirmedPush {path(url)}"
        case wsp.Push() if (kind := media.bare(pdu.content_type)) in documents.BINARY_TYPES:
            return _document(documents.decode(pdu.body, kind))
        case wsp.Push():
            return f"WSP Push {media.bare(pdu.content_type)}"
        case _:
            return f"WSP {type(pdu).__name__}"


def _document(document: documents.Document) -> str:
    match document:
        case documents.ServiceIndication(action="delete"):
            return f"SI delete {path(document.href) if document.href else document.si_id}"
        case documents.ServiceIndication():
            return f"SI {document.text}"
        case documents.ServiceLoading():
            return f"SL {path(document.href)}"
        case documents.CacheOperation():
            names = (path(item.uri) + ("*" if item.scope == "service" else "") for item in document.items)
            return f"CO {' '.join(names)}"
