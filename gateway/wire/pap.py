"""Requests of the Push Access Protocol 1.0, 2.0 and 2.1 (WAP-164, WAP-247), and its result codes.

The DTD is not enforced where real initiators break it harmlessly: unknown attributes, the order of
children and text inside empty elements are ignored.
"""

import re
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

from gateway.core.errors import Invalid, Refused
from gateway.core.text import check_line
from gateway.core.times import SECOND
from gateway.wire import documents, markup, media, mime
from gateway.wire.errors import WireError
from gateway.wire.markup import Element

VERSIONS = ("2.1", "2.0", "1.0")  # Best first.
OLDEST = VERSIONS[-1]
MAX_ADDRESSES = 1000
MAX_CONTROL_BYTES = 1 << 20

_PUBLIC_ID = re.compile(r"//DTD\s+PAP\s+([0-9]+\.[0-9]+)\s*//", re.IGNORECASE)
_LISTED_VERSION = re.compile(r"[0-9]++\.[0-9*]++")
_FLAGS = ("false", "true")
_REPLACE_METHODS = ("all", "pending-only")
_PRIORITIES = ("medium", "high", "low")
_DELIVERY_METHODS = ("notspecified", "confirmed", "preferconfirmed", "unconfirmed", "confirmed-with-response")


class Code(IntEnum):
    OK = 1000
    ACCEPTED = 1001
    BAD_REQUEST = 2000
    FORBIDDEN = 2001
    ADDRESS_ERROR = 2002
    ADDRESS_NOT_FOUND = 2003
    PUSH_ID_NOT_FOUND = 2004
    DUPLICATE_PUSH_ID = 2007
    CANCELLATION_NOT_POSSIBLE = 2008
    INTERNAL_ERROR = 3000
    VERSION_NOT_SUPPORTED = 3002
    NOT_POSSIBLE = 3003
    TRANSFORMATION_FAILURE = 3006
    DELIVERY_METHOD_NOT_POSSIBLE = 3007
    CAPABILITIES_NOT_AVAILABLE = 3008
    NETWORK_NOT_AVAILABLE = 3009
    BEARER_NOT_AVAILABLE = 3010
    SERVICE_FAILURE = 4000


class Refusal(Refused):
    """A refusal for which PAP has a code of its own."""

    def __init__(self, code: Code, why: str) -> None:
        super().__init__(why)
        self.code = code


class BadMessage(Struct):
    """What could not be understood as any request."""

    version: str
    code: Code
    why: str
    fragment: str = ""


class Quality(Struct, gc=False):
    """`network` and `bearer` are in lower case, and are given only if they are required."""

    method: str
    network: str | None
    bearer: str | None


class Push(Struct, gc=False):
    version: str
    push_id: str
    addresses: list[str]
    content: mime.Part | None
    quality: Quality | None
    before: int | None = None
    after: int | None = None
    replaces: str | None = None
    pending_only: bool = False
    notify: str | None = None


class Cancel(Struct):
    version: str
    push_id: str
    addresses: list[str]  # None at all means every recipient.


class StatusQuery(Struct):
    version: str
    push_id: str
    addresses: list[str]


class CapabilitiesQuery(Struct):
    version: str
    query_id: str | None
    address: str


Message = Push | Cancel | StatusQuery | CapabilitiesQuery


def read(content_type: bytes, body: bytes) -> Message | BadMessage:
    """An HTTP request's meaning. Parts go by position, and a third, of assumed capabilities, is ignored."""
    version, control, content = OLDEST, b"", None
    try:
        multipart, charset = _framing(content_type)
        if multipart:
            parts = mime.parts(multipart, body, 2)
            if not parts:
                raise Invalid("the multipart body has no parts")
            control, charset = parts[0].body, _charset(parts[0].content_type)
            content = parts[1] if len(parts) == 2 else None
        elif body.lstrip().startswith(b"--"):
            raise Invalid("Content-Type: a push needs multipart/related, with a boundary parameter")
        else:
            control = body
        if len(control) > MAX_CONTROL_BYTES:
            raise Invalid(f"the control document is over {MAX_CONTROL_BYTES} bytes")
        root, public_id = markup.read(control, charset)
        if public_id and (version := _version(public_id)) not in VERSIONS:
            why = f"PAP {version} is not supported; these are: {', '.join(VERSIONS)}"
            return BadMessage(_common_version(control, charset), Code.VERSION_NOT_SUPPORTED, why)
        return _message(root, version, content)
    except WireError as error:
        near = control[max(0, (error.offset or 0) - 60) :][:120]
        return BadMessage(version, Code.BAD_REQUEST, str(error), near.decode(errors="replace"))
    except Invalid as error:
        return BadMessage(version, Code.BAD_REQUEST, str(error))


@lru_cache(maxsize=64)
def _framing(content_type: bytes) -> tuple[str | None, str | None]:
    """The content type if it is a multipart one, and its charset."""
    text = content_type.decode(errors="replace")
    return text if media.bare(text).startswith("multipart/") else None, _charset(text)


@lru_cache(maxsize=64)
def _charset(content_type: str) -> str | None:
    return media.parameters(content_type).get("charset")


@lru_cache(maxsize=16)
def _version(public_id: str) -> str:
    found = _PUBLIC_ID.search(public_id)
    return found[1] if found else OLDEST


def _common_version(control: bytes, charset: str | None) -> str:
    """The best of ours among those that the DOCTYPE's wap-pap-ver instruction lists."""
    root, _ = markup.read(control, charset, instructions=True)
    for instruction in root.xpath("//processing-instruction('wap-pap-ver')"):
        for wanted in _LISTED_VERSION.findall(instruction.text or ""):
            for version in VERSIONS:
                if wanted in (version, f"{version[0]}.*"):
                    return version
    return OLDEST


def _message(root: Element, version: str, content: mime.Part | None) -> Message:
    if root.tag != "pap" or len(root) != 1:
        raise Invalid(f"expected <pap> with one message, but found <{root.tag!s}> with {len(root)}")
    node = root[0]
    tag, attributes, addresses, quality = node.tag, dict(node.items()), [], None
    for child in node[:]:
        if child.tag == "address":
            if (address := child.get("address-value")) is None:
                raise Invalid("<address> needs the attribute address-value")
            addresses.append(address)
        elif child.tag == "quality-of-service" and quality is None:
            quality = _quality(dict(child.items()))
        else:
            raise Invalid(f"<{child.tag!s}> is out of place in <{tag!s}>")
    if len(addresses) > MAX_ADDRESSES:
        raise Invalid(f"more than {MAX_ADDRESSES} addresses in one message")
    if tag == "push-message":
        if not addresses:
            raise Invalid("<push-message> needs an <address>")
        push = Push(version, _push_id(attributes), addresses, content, quality)
        if len(attributes) > 1:
            _read_options(push, attributes)
        return push
    if tag == "cancel-message":
        return Cancel(version, _push_id(attributes), addresses)
    if tag == "statusquery-message":
        return StatusQuery(version, _push_id(attributes), addresses)
    if tag != "ccq-message":
        raise Invalid(f"expected a push-, cancel-, statusquery- or ccq-message, but found <{tag!s}>")
    if len(addresses) != 1:
        raise Invalid("<ccq-message> needs one <address>")
    return CapabilitiesQuery(version, attributes.get("query-id"), addresses[0])


def _push_id(attributes: dict[str, str]) -> str:
    if "push-id" not in attributes:
        raise Invalid("the message needs the attribute push-id")
    return check_line(attributes["push-id"], "push-id")


def _read_options(push: Push, attributes: dict[str, str]) -> None:
    push.before = _time(attributes, "deliver-before-timestamp")
    push.after = _time(attributes, "deliver-after-timestamp")
    push.replaces = attributes.get("replace-push-id") or None
    push.pending_only = _choice(attributes, "replace-method", _REPLACE_METHODS) == "pending-only"
    push.notify = attributes.get("ppg-notify-requested-to", "").strip() or None


def _quality(attributes: dict[str, str]) -> Quality:
    _choice(attributes, "priority", _PRIORITIES)
    method = _choice(attributes, "delivery-method", _DELIVERY_METHODS)
    return Quality(method, _if_required(attributes, "network"), _if_required(attributes, "bearer"))


def _if_required(attributes: dict[str, str], name: str) -> str | None:
    required = _choice(attributes, f"{name}-required", _FLAGS) == "true"
    value = attributes.get(name, "").strip().lower()
    return value if required and value not in ("", "any") else None


def _choice(attributes: dict[str, str], name: str, choices: tuple[str, ...]) -> str:
    """The first choice is the default."""
    value = attributes.get(name, "").strip().lower() or choices[0]
    if value not in choices:
        raise Invalid(f"{name}: expected one of {', '.join(choices)}, but found {value[:40]!r}")
    return value


def _time(attributes: dict[str, str], name: str) -> int | None:
    try:
        return documents.parse_date(text[:64]) * SECOND if (text := attributes.get(name)) else None
    except WireError as error:
        raise Invalid(f"{name}: {error.problem}") from None
