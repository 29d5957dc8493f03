"""Requests of the Push Access Protocol 1.0, 2.0 and 2.1 (WAP-164, WAP-247), and its result codes.

The DTD is not enforced where real initiators break it harmlessly: unknown attributes, the order of
children and text inside empty elements are ignored.
"""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import cast

from msgspec import Struct

from gateway.common.errors import Invalid, Refused
from gateway.common.text import check_line
from gateway.common.times import SECOND
from gateway.core.notification import Urgency
from gateway.wire import mime
from gateway.wire.errors import WireError
from gateway.wire.pap import headers as pap_headers
from gateway.wire.wap import documents, markup, media
from gateway.wire.wap.markup import Element

VERSIONS = ("2.1", "2.0", "1.0")  # Best first.
OLDEST = VERSIONS[-1]
# 1.0, with an initiator that is known to speak a later one too, and so must be told ours (9.2).
OLDEST_OF_SEVERAL = f"{OLDEST}+"
MAX_ADDRESSES = 1000
MAX_CONTROL_BYTES = 1 << 20

_PUBLIC_ID = re.compile(r"//DTD\s+PAP\s+([0-9]+\.[0-9]+)\s*//", re.IGNORECASE)
_LISTED_VERSION = re.compile(r"[0-9]++\.[0-9*]++")
_BEFORE, _AFTER, _NOTIFY = "deliver-before-timestamp", "deliver-after-timestamp", "ppg-notify-requested-to"
_REPLACES, _REPLACE_METHOD = "replace-push-id", "replace-method"
_OPTIONS = frozenset((_BEFORE, _AFTER, _NOTIFY, _REPLACES, _REPLACE_METHOD))
# The first choice is the default.
_CHOICES = {
    _REPLACE_METHOD: ("all", "pending-only"),
    "priority": ("medium", "high", "low"),
    "delivery-method": (
        "notspecified",
        "confirmed",
        "preferconfirmed",
        "unconfirmed",
        "confirmed-with-response",
    ),
    "network-required": ("false", "true"),
    "bearer-required": ("false", "true"),
}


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
    SERVICE_UNAVAILABLE = 4001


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
    priority: Urgency | None = None  # If it gives one.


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


Entities = tuple[bytes, str | None, mime.Part | None]  # The control document, its charset, and the content.


def read(content_type: bytes, body: bytes, headers: Mapping[bytes, bytes] = {}) -> Message | BadMessage:
    """An HTTP request's meaning. `headers` are the request's own, by their names in lower case."""
    return interpret(split(content_type, body, headers))


def split(content_type: bytes, body: bytes, headers: Mapping[bytes, bytes]) -> Entities | BadMessage:
    """The first step of `read`. Parts go by position, and a third, of assumed capabilities, is ignored."""
    try:
        multipart, charset = _framing(content_type)
        if not multipart:
            if body.lstrip().startswith(b"--"):
                raise Invalid("Content-Type: a push needs multipart/related, with a boundary parameter")
            return body, charset, None
        parts = mime.parts(multipart, body, 2)
        if not parts:
            raise Invalid("the multipart body has no parts")
        content = pap_headers.with_those_of_request(parts[1], headers) if len(parts) == 2 else None
        return parts[0].body, _charset(parts[0].content_type), content
    except (WireError, Invalid) as error:
        return BadMessage(OLDEST, Code.BAD_REQUEST, str(error))


def interpret(entities: Entities | BadMessage) -> Message | BadMessage:
    """The second step of `read`."""
    if isinstance(entities, BadMessage):
        return entities
    version, (control, charset, content) = OLDEST, entities
    try:
        if len(control) > MAX_CONTROL_BYTES:
            raise Invalid(f"the control document is over {MAX_CONTROL_BYTES} bytes")
        root, public_id = markup.read(control, charset)
        if public_id and (version := _version(public_id)) not in VERSIONS:
            why = f"PAP {version} is not supported; these are: {', '.join(VERSIONS)}"
            common = _common_version([version, *_listed_versions(control, charset)])
            return BadMessage(common, Code.VERSION_NOT_SUPPORTED, why)
        if public_id and version == OLDEST and b"wap-pap-ver" in control:
            version = _oldest(_listed_versions(control, charset))
        return _message(root, version, content)
    except WireError as error:
        near = control[max(0, (error.offset or 0) - 60) :][:120]
        return BadMessage(version, Code.BAD_REQUEST, str(error), near.decode(errors="replace"))
    except Invalid as error:
        fragment = control[max(0, control.find(b"<pap")) :][:120].decode(errors="replace")
        return BadMessage(version, Code.BAD_REQUEST, str(error), fragment)


@lru_cache(maxsize=64)
def _framing(content_type: bytes) -> tuple[str | None, str | None]:
    """The content type if it is a multipart one, and otherwise its charset."""
    text = content_type.decode(errors="replace")
    return (text, None) if media.bare(text).startswith("multipart/") else (None, _charset(text))


@lru_cache(maxsize=64)
def _charset(content_type: str) -> str | None:
    return media.parameters(content_type).get("charset")


@lru_cache(maxsize=16)
def _version(public_id: str) -> str:
    found = _PUBLIC_ID.search(public_id)
    return found[1] if found else OLDEST


def _listed_versions(control: bytes, charset: str | None) -> list[str]:
    """Those that the DOCTYPE's wap-pap-ver instruction lists, best first."""
    root, _ = markup.read(control, charset, instructions=True)
    instructions = root.xpath("/descendant::processing-instruction('wap-pap-ver')[1]")
    return [version for each in instructions for version in _LISTED_VERSION.findall(each.text or "")]


def _common_version(theirs: list[str]) -> str:
    """The first of theirs that is one of ours, or else 1.0 (9.3)."""
    common = (ours for wanted in theirs for ours in VERSIONS if wanted in (ours, f"{ours[0]}.*"))
    version = next(common, OLDEST)
    return _oldest(theirs) if version == OLDEST else version


def _oldest(theirs: list[str]) -> str:
    has_later = any(each != OLDEST and not each.startswith("0.") for each in theirs)
    return OLDEST_OF_SEVERAL if has_later else OLDEST


def _message(root: Element, version: str, content: mime.Part | None) -> Message:
    if root.tag != "pap" or len(root) != 1:
        raise Invalid(f"expected <pap> with one message, but found <{root.tag!s}> with {len(root)}")
    node = root[0]
    tag, addresses, quality = node.tag, [], None
    for child in node[:]:  # lxml slices in a quarter of the time that it takes to iterate.
        if child.tag == "address":
            if (address := child.get("address-value")) is None:
                raise Invalid("<address> needs the attribute address-value")
            addresses.append(address)
        elif child.tag == "quality-of-service" and quality is None:
            quality = _quality(child)
        else:
            raise Invalid(f"<{child.tag!s}> is out of place in <{tag!s}>")
    if len(addresses) > MAX_ADDRESSES:
        raise Invalid(f"more than {MAX_ADDRESSES} addresses in one message")
    if tag == "push-message":
        if not addresses:
            raise Invalid("<push-message> needs an <address>")
        push = Push(version, _push_id(node), addresses, content, quality)
        if not _OPTIONS.isdisjoint(node.keys()):
            _read_options(push, node)
        return push
    if tag == "cancel-message":
        return Cancel(version, _push_id(node), addresses)
    if tag == "statusquery-message":
        return StatusQuery(version, _push_id(node), addresses)
    if tag != "ccq-message":
        raise Invalid(f"expected a push-, cancel-, statusquery- or ccq-message, but found <{tag!s}>")
    if len(addresses) != 1:
        raise Invalid("<ccq-message> needs one <address>")
    return CapabilitiesQuery(version, node.get("query-id"), addresses[0])


def _push_id(node: Element) -> str:
    if (push_id := node.get("push-id")) is None:
        raise Invalid("the message needs the attribute push-id")
    return check_line(push_id, "push-id")


def _read_options(push: Push, node: Element) -> None:
    """Attributes are asked for by name, because lxml's `items` takes quadratic time."""
    if before := node.get(_BEFORE):
        push.before = _time(_BEFORE, before)
    if after := node.get(_AFTER):
        push.after = _time(_AFTER, after)
    push.replaces = node.get(_REPLACES) or None
    push.pending_only = _choice(_REPLACE_METHOD, node.get(_REPLACE_METHOD)) == "pending-only"
    push.notify = node.get(_NOTIFY, "").strip() or None


def _quality(node: Element) -> Quality:
    priority = node.get("priority")
    return Quality(
        _choice("delivery-method", node.get("delivery-method")),
        _if_required(node, "network", "network-required"),
        _if_required(node, "bearer", "bearer-required"),
        cast(Urgency, _choice("priority", priority)) if priority else None,
    )


def _if_required(node: Element, name: str, flag: str) -> str | None:
    if _choice(flag, node.get(flag)) == "false":
        return None
    value = node.get(name, "").strip().lower()
    return None if value in ("", "any") else value


def _choice(name: str, written: str | None) -> str:
    choices = _CHOICES[name]
    value = (written and written.strip().lower()) or choices[0]
    if value not in choices:
        raise Invalid(f"{name}: expected one of {', '.join(choices)}, but found {value[:40]!r}")
    return value


def _time(name: str, text: str) -> int:
    try:
        return documents.parse_date(text[:64]) * SECOND
    except WireError as error:
        raise Invalid(f"{name}: {error.problem}") from None
