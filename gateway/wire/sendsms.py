"""Kannel's sendsms interface (smsbox 1.4.5), as far as it carries WAP pushes: requests and delivery reports.

Where Kannel refuses the same thing, the refusal is in its words, since clients match them.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote_plus, unquote_to_bytes

import attrs
from msgspec import structs

from gateway.common.errors import Invalid
from gateway.common.text import check_line
from gateway.common.times import MINUTE, SECOND
from gateway.core.notification import Notification
from gateway.wire import mime, sms
from gateway.wire.errors import WireError
from gateway.wire.pap import content as pap_content
from gateway.wire.pap.headers import APPLICATION_ID
from gateway.wire.pap.requests import MAX_ADDRESSES
from gateway.wire.smpp.pdus import SENDER
from gateway.wire.wap import media, wsp

Fields = dict[str, bytes]

# The bits of dlr-mask, which are also the values of %d.
DELIVERED, FAILED, ACCEPTED, REJECTED = 1, 2, 8, 16

_ALIASES = {"user": "username", "pass": "password", "dlrurl": "dlr-url", "dlrmask": "dlr-mask"}
_HEADER_PREFIX = b"x-kannel-"
_LONGEST_WAIT = 10**8  # Minutes.
# Each field that is a number, with its name in a refusal and its largest value. For any, -1 is no value.
_NUMBERS = {
    "dlr-mask": ("DLR-Mask", 63),
    "mclass": ("MClass", 3),
    "pid": ("PID", 255),
    "rpi": ("RPI", 2),
    "alt-dcs": ("Alt-DCS", 1),
    "mwi": ("MWI", 7),
    "coding": ("Coding", 2),
    "compress": ("Compress", 1),
    "validity": ("Validity", _LONGEST_WAIT),
    "deferred": ("Deferred", _LONGEST_WAIT),
    "priority": ("Priority", 3),
}
_HARMLESS = ("content-length", "encoding-version")  # PAP drops them, but here they are about the push.
_INTEGER = re.compile(rb"\s*-?[0-9]{1,12}\s*")
_NUMBER = re.compile(r"\+?[0-9]{1,20}")
_ESCAPE = re.compile(r"%.")
_ONLY_PUSHES = "Only WAP pushes are sent, with udh=%06%05%04%0B%84%23%F0 and the WSP push as text"


@attrs.frozen
class Message:
    """Durations are in milliseconds from now."""

    recipients: list[str]
    user_data: bytes  # The header and the text, of any length.
    segment: sms.Segment
    sender: str | None
    validity: int | None
    deferred: int | None
    dlr_url: str | None
    dlr_mask: int


def read_fields(query: bytes, headers: Mapping[bytes, bytes], body: bytes) -> Fields:
    """The fields of a GET's query, or of a POST's X-Kannel headers and body. The first of a name counts."""
    fields: Fields = {}
    for pair in filter(None, query.replace(b"+", b" ").split(b"&")):  # `parse_qsl` goes through text.
        escaped, _, value = pair.partition(b"=")
        name = (unquote_to_bytes(escaped) if b"%" in escaped else escaped).decode("latin-1")
        fields.setdefault(_ALIASES.get(name, name), unquote_to_bytes(value) if b"%" in value else value)
    for header, text in headers.items():
        if header.startswith(_HEADER_PREFIX):
            name = header.removeprefix(_HEADER_PREFIX).decode("latin-1")
            fields.setdefault(name, _from_hex_or_escapes(text) if name == "udh" else text.strip())
    if body:
        kind = media.bare(headers.get(b"content-type", b"").decode("latin-1"))
        if kind not in ("application/octet-stream", "text/plain"):
            raise Invalid("Invalid content-type")
        fields["text"] = body
    return fields


def _from_hex_or_escapes(text: bytes) -> bytes:
    with suppress(ValueError):
        return bytes.fromhex(text.decode())
    return unquote_to_bytes(text.strip())


def read(fields: Fields) -> Message:
    recipients, udh = _recipients(fields.get("to")), fields.get("udh", b"")
    if udh and len(udh) != udh[0] + 1:
        raise Invalid("UDH field misformed, rejected")
    if len(udh) > sms.MAX_USER_DATA:
        raise Invalid("UDH field is too long, rejected")
    dlr_url = fields.get("dlr-url", b"").decode(errors="replace")
    if dlr_url and not dlr_url.lower().startswith(("http://", "https://")):
        raise Invalid("DLR-URL field misformed, rejected")
    numbers = {name: _number(fields[name], *_NUMBERS[name]) for name in _NUMBERS if fields.get(name)}
    if not udh:
        raise Invalid(f"Plain text rejected. {_ONLY_PUSHES}")
    if numbers.get("coding") in (0, 2):
        raise Invalid("Coding field says text, rejected. A WAP push is 8-bit data, which is coding=1")
    user_data = udh + fields.get("text", b"")
    try:
        segment = sms.decode_user_data(user_data)
    except WireError as error:
        raise Invalid(f"UDH field misformed, rejected ({error.problem})") from None
    # Of several segments, only one need name the ports.
    if segment.dst_port != sms.PUSH_PORT and (segment.dst_port is not None or segment.total == 1):
        raise Invalid(f"UDH field does not name port {sms.PUSH_PORT}, rejected. {_ONLY_PUSHES}")
    sender = fields.get("from", b"").decode("latin-1").strip()
    if not SENDER.fullmatch(sender):
        raise Invalid("From field is not up to 20 digits or a name of up to 11 ASCII characters, rejected")
    validity, deferred = (
        None if (minutes := numbers.get(name)) is None else minutes * MINUTE
        for name in ("validity", "deferred")
    )
    if validity is not None and validity <= (deferred or 0):
        raise Invalid("Validity field ends before the message may be sent, rejected")
    mask = (numbers.get("dlr-mask") or 0) if dlr_url else 0
    return Message(
        recipients, user_data, segment, sender or None, validity, deferred, dlr_url if mask else None, mask
    )


def _recipients(to: bytes | None) -> list[str]:
    """Numbers, or the IDs of simulated phones, with spaces between them."""
    if to is None:
        raise Invalid("Missing receiver number, rejected")
    words = to.decode(errors="replace").split(maxsplit=MAX_ADDRESSES)
    if not words:
        raise Invalid("Empty receiver number not allowed, rejected")
    if len(words) > MAX_ADDRESSES:
        raise Invalid(f"More than {MAX_ADDRESSES} receivers, rejected")
    return list(dict.fromkeys(map(_recipient, words)))


def _recipient(word: str) -> str:
    if word[0].isalpha():
        return check_line(word, "to")
    if not _NUMBER.fullmatch(number := word.replace("-", "")):
        raise Invalid(f"Receiver {word[:40]!r} is not a number, rejected. Put spaces between receivers")
    return number


def _number(text: bytes, name: str, most: int) -> int | None:
    if not (_INTEGER.fullmatch(text) and -1 <= int(text) <= most):
        raise Invalid(f"{name} field misformed, rejected")
    return None if int(text) == -1 else int(text)


def prepare(datagram: bytes) -> pap_content.Prepared:
    """The push in a datagram, under PAP's rules. Unless those change it, it goes out byte for byte."""
    try:
        push = wsp.decode(datagram[1:])
    except WireError as error:
        raise Invalid(f"Text field is not a WSP push, rejected ({error.problem})") from None
    if not isinstance(push, wsp.Push) or push.confirmed:
        raise Invalid("Text field is not a WSP push, rejected (its second byte must be 06)")
    headers = tuple(
        (name, f"{int(value):x}" if name == APPLICATION_ID and _NUMBER.fullmatch(value) else value)
        for name, value in push.headers  # An application's number is decoded as decimal, and PAP's is hex.
    )
    try:
        prepared = pap_content.prepare(mime.Part(push.content_type, headers, push.body))
    except WireError as error:
        raise Invalid(f"Text field misformed, rejected ({push.content_type}: {error})") from None
    payload = prepared.payload
    meant = [name for name, _ in headers if name.lower() not in _HARMLESS]
    if (payload.content_type, len(payload.headers), payload.body) == (
        push.content_type,
        len(meant),
        push.body,
    ):
        prepared.payload = structs.replace(payload, head=datagram[1 : len(datagram) - len(push.body)])
        prepared.size = len(datagram)
    return prepared


def report_url(n: Notification, id: str) -> str | None:
    """The dlr-url of a finished notification with its escapes filled in, if its mask asks for this end."""
    template, mask = n.content.callback_url, n.content.dlr_mask
    if n.state in ("delivered", "sent"):
        kind = DELIVERED if n.state == "delivered" and mask & DELIVERED else ACCEPTED
        is_wanted = mask & kind
    elif n.state == "undeliverable" and not n.handed_over:
        kind, is_wanted = REJECTED, mask & (REJECTED | FAILED)
    else:
        kind, is_wanted = FAILED, mask & FAILED
    if not (template and is_wanted):
        return None
    at, sender = (n.finished_at or 0) // SECOND, n.content.sender or ""
    answer = {ACCEPTED: "ACK/", REJECTED: f"NACK/{n.reason}"}.get(kind, n.reason)
    values = {
        **dict.fromkeys(["%a", "%A", "%b"], answer),
        **dict.fromkeys(["%i", "%F", "%o", "%B", "%D"], ""),
        "%d": str(kind),
        "%I": id,
        "%n": n.service,
        "%p": n.subscriber,
        "%q": re.sub("^00", "+", n.subscriber),
        "%P": sender,
        "%Q": re.sub("^00", "+", sender),
        "%t": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at)),
        "%T": str(at),
    }
    filled = {escape: quote_plus(value, safe=":") for escape, value in values.items()} | {"%%": "%"}
    return _ESCAPE.sub(lambda found: filled.get(found[0], found[0]), template)
