"""Turn a push that its initiator composed into notifications: compile it, and choose key and channel."""

import attrs

from gateway.bearers.udp import MAX_DATAGRAM, UdpBearer
from gateway.common import urls
from gateway.common.characters import printable
from gateway.common.errors import Forbidden, Invalid, TooLarge
from gateway.config import Service, Settings
from gateway.core.notification import Alert, Channel, Content, Notification, PapOrigin
from gateway.delivery.routing import Routing
from gateway.origin.fetcher import MAX_BODY
from gateway.services.validation import MAX_TITLE, Validator, check_prefix, may_notify
from gateway.store.subscribers import SubscriberTable
from gateway.wire import mime, sendsms, sms
from gateway.wire.errors import WireError
from gateway.wire.pap import addresses as pap_addresses
from gateway.wire.pap import content as pap_content
from gateway.wire.pap.content import Parsed, Prepared
from gateway.wire.pap.headers import CONTENT_URI, resolve
from gateway.wire.pap.requests import Code, Push, Quality, Refusal
from gateway.wire.wap import documents, media, mms
from gateway.wire.wap.documents import CacheOperation, ServiceIndication

MAX_COPIED = 16 << 20  # Each recipient's copy is stored, and all in the one commit that others wait for.

_PACKET = ("gprs", "packet data", "ip", "udp")
# The networks and bearers that an initiator may require of each way to a phone. What lies beyond an IP
# address is unknown, so any bearer that carries IP will do there.
_OFFERS = {
    "circuit": (("gsm",), ("sms", "csd")),
    "packet": (("gsm",), _PACKET),
    None: (("gsm",), ("sms", "csd", *_PACKET)),  # A simulated phone that has yet to attach.
    "SMPP": (("gsm",), ("sms",)),
    "UDP": (("gsm", "ip", "ipv4", "ipv6"), ("csd", *_PACKET)),
}


@attrs.frozen
class PapContent:
    _settings: Settings
    _subscribers: SubscriberTable
    _validator: Validator
    _routing: Routing

    def from_pap(self, service: Service, push: Push, prepared: Prepared) -> list[Notification]:
        """One for each recipient, yet to be submitted."""
        if len(push.addresses) > 1:
            _check_copies(prepared, len(push.addresses))
        if service.prefixes is not None:
            _check_reach(service, prepared)
        key, url, alert, removes = _describe(service, prepared)
        # A push that names the one that it replaces does so whatever their dates.
        document = None if push.replaces else prepared.document
        dated = document.created if isinstance(document, ServiceIndication) else None
        is_unconfirmed = push.quality is not None and push.quality.method == "unconfirmed"
        notifications: dict[str, Notification] = {}
        for address in push.addresses:
            subscriber, is_ip = pap_addresses.recipient(address)
            if subscriber in notifications:
                continue
            if is_ip:
                self._check_ip(subscriber)
            channel = self._channel(subscriber, prepared)
            if push.quality:
                channel = self._meet(push.quality, subscriber, channel)
            priority = push.quality.priority if push.quality else None
            origin = PapOrigin(address, push.version, push.quality is not None, is_unconfirmed, priority)
            content = Content(
                url, channel, alert, None, removes, push.notify, prepared.payload, origin, dated=dated
            )
            notifications[subscriber] = n = self._validator.check(service, subscriber, content, 0, key)
            n.reference = push.push_id
        return list(notifications.values())

    def from_sendsms(
        self, service: Service, message: sendsms.Message, prepared: Prepared
    ) -> list[Notification]:
        """One for each recipient. A service that is kept to its own URLs cannot pick its sender either."""
        _check_copies(prepared, len(message.recipients))
        _check_reach(service, prepared)
        key, url, alert, removes = _describe(service, prepared)
        ttl = (
            min(message.validity - (message.deferred or 0), self._settings.max_ttl) if message.validity else 0
        )
        smsc, sender = self._settings.smsc, message.sender if service.prefixes is None else None
        notifications = []
        for subscriber in message.recipients:
            content = Content(
                url,
                self._channel(subscriber, prepared),
                alert,
                remove_alert=removes,
                callback_url=message.dlr_url,
                payload=prepared.payload,
                sender=sender or (smsc.sender if smsc else None),
                dlr_mask=message.dlr_mask,
            )
            notifications.append(self._validator.check(service, subscriber, content, ttl, key))
        return notifications

    def for_cache(self, service: Service, subscriber: str, prepared: Prepared, ttl: int) -> Notification:
        """Content for the phone to keep under its content URI, by which it also coalesces."""
        url, channel = prepared.envelope.content_uri, self._channel(subscriber, prepared)
        _check_reach(service, prepared)
        content = Content(url, channel, payload=prepared.payload)
        return self._validator.check(service, subscriber, content, ttl, url and urls.normalise(url))

    def _check_ip(self, address: str) -> None:
        udp = self._routing.bearers.get("UDP")
        if not isinstance(udp, UdpBearer):
            raise Forbidden(f"address: this gateway sends no datagrams, so it cannot reach {address}")
        udp.check(address)

    def _channel(self, subscriber: str, prepared: Prepared) -> Channel:
        """Content is never cut: it waits for a session, or is refused."""
        size = prepared.size
        count = sms.segments(size)
        if count <= self._routing.least_sms_limit:
            return "push"
        route, limit = self._routing.current(subscriber), self._routing.sms_limit(subscriber)
        if route and route.bearer == "SMPP" and count > limit:
            raise TooLarge(f"content: it would take {count} SMS to {subscriber}, and the limit is {limit}")
        most, carrier = (MAX_DATAGRAM, "datagram") if route else (MAX_BODY, "session")
        if size > most:
            raise TooLarge(f"content: {size} bytes with its headers, and a {carrier} carries {most}")
        return "push" if route or count <= limit else "pull"

    def _meet(self, quality: Quality, subscriber: str, channel: Channel) -> Channel:
        """The channel that gives the required quality of service."""
        if quality.method == "confirmed-with-response":
            raise Refusal(Code.DELIVERY_METHOD_NOT_POSSIBLE, "delivery-method: no phone sends a response")
        if not (quality.network or quality.bearer or quality.method == "confirmed"):
            return channel
        route, smsc = self._routing.current(subscriber), self._settings.smsc
        profile = None if route else self._subscribers.profile(subscriber)
        way = route.bearer if route else profile.network if profile else None
        if quality.method == "confirmed" and route and not (way == "SMPP" and smsc and smsc.receipts):
            why = f"delivery-method: {subscriber} is reached by {way}, with nothing to confirm delivery"
            raise Refusal(Code.DELIVERY_METHOD_NOT_POSSIBLE, why)
        networks, bearers = _OFFERS[way]
        if quality.network and quality.network not in networks:
            why = f"network: {subscriber} can be reached only on {', '.join(networks)}"
            raise Refusal(Code.NETWORK_NOT_AVAILABLE, why)
        if quality.bearer and quality.bearer not in bearers:
            why = f"bearer: {subscriber} can be reached only by {', '.join(bearers)}"
            raise Refusal(Code.BEARER_NOT_AVAILABLE, why)
        if quality.bearer == "sms" and channel == "pull":
            why = f"bearer: the content is too large for {self._settings.push_sms} SMS"
            raise Refusal(Code.BEARER_NOT_AVAILABLE, why)
        return "pull" if quality.bearer == "csd" and not route else channel


def prepare(content: mime.Part | None) -> Prepared:
    """A push's content as it will be sent, or else its refusal. Any thread may call it."""
    return encode_content(read_content(content))


def read_content(content: mime.Part | None) -> Parsed:
    """The first step of `prepare`."""
    if content is None:
        raise Invalid("a push is multipart/related, with its content as the second part")
    if not content.content_type:
        raise Invalid("the content part needs a Content-Type")
    if len(content.body) > 2 * MAX_BODY:  # Nothing that it could compile to would fit.
        raise TooLarge(f"content: {len(content.body)} bytes, and no bearer carries over {MAX_BODY}")
    try:
        return pap_content.read(content)
    except WireError as error:
        raise _not_transformed(content, error) from None


def encode_content(parsed: Parsed) -> Prepared:
    """The second step of `prepare`."""
    try:
        return pap_content.encode(parsed)
    except WireError as error:
        raise _not_transformed(parsed[0], error) from None


def _not_transformed(content: mime.Part, error: WireError) -> Refusal:
    kind = media.bare(content.content_type)  # Its parameters may hold a PIN.
    return Refusal(Code.TRANSFORMATION_FAILURE, f"{kind}: {error}")


def _check_copies(prepared: Prepared, count: int) -> None:
    size = prepared.size
    if size * count > MAX_COPIED:
        raise TooLarge(f"content: {size} bytes can go to at most {MAX_COPIED // size} addresses in one push")


def _check_reach(service: Service, prepared: Prepared) -> None:
    """A service with prefixes may name only URLs under them."""
    envelope, document = prepared.envelope, prepared.document
    if service.prefixes is not None and "multipart" in envelope.kind:
        raise Forbidden("content: a service with prefixes may not push a multipart, whose parts go unchecked")
    if service.prefixes is not None and envelope.kind in pap_content.SETTINGS_TYPES:
        raise Forbidden("content: a service with prefixes may not push settings, which steer all browsing")
    named = [(CONTENT_URI, envelope.content_uri)] if envelope.content_uri else []
    if isinstance(document, CacheOperation):
        named += [("uri", resolve(envelope.base, item.uri)) for item in document.items]
    elif document and document.href:
        named.append(("href", resolve(envelope.base, document.href)))
    elif service.prefixes is not None and envelope.kind == mms.TYPE:
        named += [("X-Mms-Content-Location", url) for url in _mms_locations(prepared.payload.body)]
    for field, url in named:
        check_prefix(service, urls.normal_or_none(url), field)


def _mms_locations(body: bytes) -> list[str]:
    """All of them, since phones differ on which of several they fetch."""
    try:
        return [str(value).strip() for name, value in mms.decode(body).headers if name == "content_location"]
    except WireError as error:
        raise Forbidden(f"content: its URL cannot be checked against the prefixes: {error}") from None


def _describe(service: Service, prepared: Prepared) -> tuple[str | None, str | None, Alert | None, bool]:
    """Its key, and for its record the URL, the alert and whether it removes one."""
    document = prepared.document
    if document is None or isinstance(document, CacheOperation):
        return None, prepared.envelope.content_uri, None, False
    url = resolve(prepared.envelope.base, document.href) if document.href else None
    if not isinstance(document, ServiceIndication):
        return urls.normal_or_none(url), url, None, False
    if len(document.si_id or "") > urls.MAX_URL:
        raise Invalid(f"si-id: longer than {urls.MAX_URL} characters")
    key = None
    # WAP-167 5.2.1: an absent si-id is the href, whatever its scheme. So one may well be a URL.
    if (si_id := document.si_id or url) and len(si_id) <= urls.MAX_URL:
        key = urls.normal_or_none(si_id)
        if key is None or not may_notify(service, key):
            key = f"si-id {service.name!r} {si_id}"
    if document.action in ("delete", "signal-none"):
        return key, url, None, document.action == "delete"
    title = printable(document.title[:MAX_TITLE])
    return key, url, Alert(title, documents.URGENCIES.get(document.action, "medium")), False
