"""What content does to the phone: cache operations, content and indications, applied in order.

The reception rules are those of WAP-167 (SI), WAP-168 (SL) and WAP-175 (CO).
"""

import re
from collections.abc import Callable
from functools import lru_cache

from gateway.common import urls
from gateway.common.clock import Clock
from gateway.common.errors import Invalid
from gateway.common.times import SECOND
from gateway.core.inbox import Entry, Inbox
from gateway.core.notification import Alert, Scope
from gateway.wire.air import Label
from gateway.wire.errors import WireError
from gateway.wire.pap import headers as pap_headers
from gateway.wire.wap import assigned, documents, media, mms, wsp
from gateway.wire.wap.documents import CacheOperation, Document, ServiceIndication, ServiceLoading
from phone_sim import freshness
from phone_sim.browser.loader import Page
from phone_sim.cache import Cache, Cached
from phone_sim.mms_client import MmsClient, read_notification

_SETTINGS_TYPE = assigned.MEDIA_TYPES[0x36]  # As `provisioning.BINARY_TYPE`, without importing lxml.
_IGNORED_IN_URLS = re.compile(r"[\0- ]")


class Reception:
    def __init__(
        self,
        inbox: Inbox,
        cache: Cache,
        mms_client: MmsClient,
        clock: Clock,
        announce: Callable[..., None],
        load_service: Callable[[str, str], None],
        watch_expiry: Callable[[], None],
    ) -> None:
        """`load_service` takes an SL's URL and action. `watch_expiry` hears of each alert that can expire."""
        self._inbox, self._cache, self._mms, self._clock = inbox, cache, mms_client, clock
        self._announce, self._load_service, self._watch_expiry = announce, load_service, watch_expiry

    def notification(self, label: Label, pushes: list[wsp.Push], as_of: int) -> None:
        for push in pushes:
            try:
                if label.verbatim:
                    self._verbatim(push, label)
                elif push.confirmed and (asked := wsp.header(push.headers, pap_headers.CONTENT_URI)):
                    self._fetched(push, label.id, as_of, also_under=asked, cacheable=True)
                elif document := _document(push):
                    self._command(document, label.id, label)
            except (WireError, Invalid) as error:
                self._announce("unreadable", id=label.id, reason=str(error))

    def _verbatim(self, push: wsp.Push, label: Label) -> None:
        """An initiator's own bytes. This phone's applications are the browser and the MMS client."""
        application = wsp.header(push.headers, pap_headers.APPLICATION_ID) or pap_headers.BROWSER
        for_browser = application in (pap_headers.BROWSER, pap_headers.ANY_APPLICATION)
        kind = media.bare(push.content_type)
        is_mms = kind == mms.TYPE and application in (mms.APPLICATION, pap_headers.ANY_APPLICATION)
        if for_browser and (document := _document(push)):
            self._command(document, label.id, label, pap_headers.base(push.headers))
        elif is_mms and (notification := read_notification(push.body)):
            if entry := self._mms.notified(*notification, label.id):
                self._add(entry)
        elif for_browser and kind == _SETTINGS_TYPE:
            self._report_settings(push, label.id)
        elif for_browser and (url := _cache_key(push)):
            self._store(url, url, wsp.Entity(push.content_type, push.headers, push.body), label.sequence)
        else:
            size = len(push.body)
            self._announce("content", id=label.id, content_type=kind, application=application, size=size)

    def _report_settings(self, push: wsp.Push, id: str) -> None:
        """Tell the user what a provisioning document holds. None of it is applied."""
        from gateway.wire.wap import provisioning, provisioning_mac  # As for `markup`.

        settings, signature = provisioning.decode(push.body), provisioning_mac.Signature.of(push.content_type)
        types, lines = [each.type for each in settings.characteristics], settings.outline()
        self._announce(
            "settings", id=id, sec=signature.method, mac=signature.mac, characteristics=types, lines=lines
        )
        name = " ".join(next(iter(settings.values("NAME")), "").split())
        title = f"Settings: {name}" if name else "Settings"
        signed = f"Signed with {signature.method}" if signature.method else "Not signed"
        details = Alert(title, body="\n".join([signed, *lines]))
        now = self._clock.now()
        self._add(
            Entry(
                key=f"settings {id}",
                id=id,
                url=None,
                title=title,
                urgency="medium",
                received_at=now,
                details=details,
            )
        )

    def reply(self, url: str, reply: wsp.Reply, as_of: int, *, cacheable: bool) -> Page:
        """Take the answer to a request for `url`, and give the page to show."""
        location = wsp.header(reply.headers, "Content-Location") or url
        if not 200 <= reply.status < 300:
            return Page(location, reply.content_type, reply.body, status=reply.status)
        # A redirect may lead elsewhere next time, so only its target is cached.
        also_under = url if location == url else None
        page = self._fetched(reply, "", as_of, also_under=also_under, cacheable=cacheable)
        if page and (card := (wsp.header(reply.headers, "Location") or "").partition("#")[2]):
            return Page(f"{page.url}#{card}", page.content_type, page.body)
        return page or Page(location, "text/plain", b"", status=204)

    def _fetched(
        self, content: wsp.Push | wsp.Reply, id: str, as_of: int, *, also_under: str | None, cacheable: bool
    ) -> Page | None:
        """An origin's reply, perhaps a digest. Returns its first page. `cacheable` speaks of its own URL."""
        entities = [wsp.Entity(content.content_type, content.headers, content.body)]
        if media.bare(content.content_type) == wsp.MULTIPART:
            entities = wsp.decode_multipart(content.body)
        own_url, first = wsp.header(content.headers, "Content-Location"), None
        for entity in entities:
            if document := _document(entity):
                self._command(document, id, None)
                continue
            location = urls.without_fragment(
                urls.normalise(wsp.header(entity.headers, "Content-Location") or "")
            )
            names = [location] if cacheable or location != own_url else []
            if first is None:
                first = Page(location, entity.content_type, entity.body)
                names += [also_under] if cacheable and also_under and also_under != location else []
            for name in names:
                self._store(name, location, entity, as_of)
        return first

    def _store(self, url: str, location: str, entity: wsp.Entity, as_of: int) -> None:
        now = self._clock.now()
        fresh = freshness.judge(entity.content_type, entity.headers, entity.body, now)
        entry = Cached(
            url=url,
            location=location,
            content_type=entity.content_type,
            body=entity.body,
            received_at=now,
            expires_at=fresh.expires_at,
            as_of=as_of,
            headers=fresh.headers,
        )
        if self._cache.store(entry, storable=fresh.storable):
            self._announce("cached", url=url, size=len(entity.body))

    def _command(self, document: Document, id: str, label: Label | None, base: str = "") -> None:
        """A document from an origin's reply has no `label`."""
        match document:
            case CacheOperation(items):
                for item in items:
                    uri = pap_headers.resolve(base, item.uri)
                    if url := urls.normal_or_none(uri):  # Nothing else can be in the cache.
                        scope: Scope = "url" if item.scope == "object" else "prefix"
                        dropped = self._cache.invalidate(url, scope, label.sequence if label else None)
                        self._announce("invalidated", url=uri, scope=scope, dropped=dropped)
            case ServiceIndication(href):
                self._indicate(document, _link(pap_headers.resolve(base, href)) if href else None, id, label)
            case ServiceLoading(href, action):
                url = urls.normalise(pap_headers.resolve(base, href), "the href of a service loading")
                self._load_service(url, action or "execute-low")

    def _indicate(self, si: ServiceIndication, url: str | None, id: str, label: Label | None) -> None:
        # The gateway's key keeps apart the si-ids of different services.
        key = (label and label.key) or si.si_id or url or f"{id} {si.text}"
        is_composed, now = bool(label and not label.verbatim), self._clock.now()
        title = si.text if is_composed else si.title or url or ""
        # What the gateway composed is ordered by its sequence number alone.
        created = None if is_composed else si.created
        expires_at = None if si.si_expires is None else si.si_expires * SECOND
        stored_created = stored.created if (stored := self._inbox.get(key)) else None
        later_by = None if created is None or stored_created is None else created - stored_created
        if expires_at is not None and expires_at <= now:
            self._announce("discarded", id=id, title=title, reason="it had expired")
        elif later_by is not None and later_by <= 0:
            self._announce("discarded", id=id, title=title, reason="the inbox has a version at least as new")
        elif si.action == "delete" or (si.action == "signal-none" and later_by):
            if removed := self._inbox.remove(key):
                self._announce("removed", title=removed.title, url=removed.url)
        elif si.action != "signal-none":
            urgency = documents.URGENCIES.get(si.action, "medium")
            entry = Entry(
                key=key,
                id=id or key,
                url=url,
                title=title,
                urgency=urgency,
                received_at=now,
                topic=label.topic if label else None,
                created=created,
                expires_at=expires_at,
            )
            self._add(entry)

    def _add(self, entry: Entry) -> None:
        _, evicted = self._inbox.add(entry)
        self._announce(
            "alert", key=entry.key, id=entry.id, title=entry.title, url=entry.url, urgency=entry.urgency
        )
        for each in evicted:
            self._announce("evicted", title=each.title, url=each.url)
        if entry.expires_at is not None:
            self._watch_expiry()


def _document(entity: wsp.Push | wsp.Entity) -> Document | None:
    kind = media.bare(entity.content_type)
    if kind in documents.TEXT_TYPES:  # Its initiator forbade compiling it.
        from gateway.wire.wap import markup  # Listing the inbox should not pay for lxml.

        return markup.parse(entity.body, media.parameters(entity.content_type).get("charset"))
    return _decode(entity.body, kind) if kind in documents.BINARY_TYPES else None


@lru_cache(maxsize=16)  # A broadcast brings the same bytes to every phone of a fleet or a scenario.
def _decode(body: bytes, content_type: str) -> Document:
    return documents.decode(body, content_type)


def _cache_key(push: wsp.Push) -> str | None:
    if "multipart" in media.bare(push.content_type) or pap_headers.has_directive(push.headers, "no-store"):
        return None
    url = urls.normal_or_none(wsp.header(push.headers, pap_headers.CONTENT_URI))
    return url and urls.without_fragment(url)


@lru_cache(maxsize=256)  # One URL is usually notified again and again, or to many.
def _link(href: str) -> str | None:
    """Any scheme is kept but file:, since nothing from the network may lead to this machine's files."""
    if _IGNORED_IN_URLS.sub("", href).lower().startswith("file:"):
        return None
    return urls.normal_or_none(href) or href or None
