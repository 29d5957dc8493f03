"""What content does to the phone: cache operations, content and indications, applied in order."""

from collections.abc import Callable

import attrs

from gateway.core import urls
from gateway.core.clock import Clock
from gateway.core.errors import Invalid
from gateway.core.inbox import Entry, Inbox
from gateway.core.notification import Scope, Urgency
from gateway.core.times import END_OF_TIME, SECOND
from gateway.wire import documents, media, wsp
from gateway.wire.air import Label
from gateway.wire.documents import CacheOperation, ServiceIndication, ServiceLoading
from gateway.wire.errors import WireError
from phone_sim.cache import Cache, Cached
from phone_sim.hdml.loader import Page, cache_seconds

_URGENCIES: dict[str | None, Urgency] = {"signal-low": "low", "signal-high": "high"}


@attrs.frozen
class Reception:
    _inbox: Inbox
    _cache: Cache
    _clock: Clock
    _announce: Callable[..., None]
    _load_service: Callable[[ServiceLoading], None]

    def notification(self, label: Label, pushes: list[wsp.Push], as_of: int) -> None:
        for push in pushes:
            try:
                if push.confirmed and (asked := wsp.header(push.headers, "X-Wap-Content-URI")):
                    self._fetched(push, label.id, as_of, also_under=asked, cacheable=True)
                else:
                    self._command(push, label.id, label.sequence)
            except (WireError, Invalid) as error:
                self._announce("unreadable", id=label.id, reason=str(error))

    def reply(self, url: str, reply: wsp.Reply, as_of: int, *, cacheable: bool) -> Page:
        """Take the answer to a request for `url`, and give the page to show."""
        location = wsp.header(reply.headers, "Content-Location") or url
        if not 200 <= reply.status < 300:
            return Page(location, reply.content_type, reply.body, status=reply.status)
        # A redirect may lead elsewhere next time, so only its target is cached.
        also_under = url if location == url else None
        page = self._fetched(reply, "", as_of, also_under=also_under, cacheable=cacheable)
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
            if self._command(entity, id, None):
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
        entry = Cached(
            url=url,
            location=location,
            content_type=entity.content_type,
            body=entity.body,
            received_at=now,
            expires_at=min(now + cache_seconds(entity.content_type, entity.body) * SECOND, END_OF_TIME),
            as_of=as_of,
        )
        if self._cache.store(entry):
            self._announce("cached", url=url, size=len(entity.body))

    def _command(self, entity: wsp.Push | wsp.Entity, id: str, sequence: int | None) -> bool:
        """Carry it out if it is an SI, SL or CO, and say whether it was."""
        kind = media.bare(entity.content_type)
        if kind not in documents.BINARY_TYPES:
            return False
        match documents.decode(entity.body, kind):
            case CacheOperation(items):
                for item in items:
                    scope: Scope = "url" if item.scope == "object" else "prefix"
                    dropped = self._cache.invalidate(urls.normalise(item.uri), scope, sequence)
                    self._announce("invalidated", url=item.uri, scope=scope, dropped=dropped)
            case ServiceIndication() as indication:
                self._indicate(indication, id)
            case ServiceLoading() as loading:
                self._load_service(loading)
        return True

    def _indicate(self, indication: ServiceIndication, id: str) -> None:
        url = urls.normalise(indication.href) if indication.href else None
        key = indication.si_id or url or f"{id} {indication.text}"
        if indication.action == "delete":
            if removed := self._inbox.remove(key):
                self._announce("removed", title=removed.title, url=removed.url)
        elif indication.action != "signal-none":
            urgency = _URGENCIES.get(indication.action, "medium")
            entry = Entry(
                key=key,
                id=id or key,
                url=url,
                title=indication.text,
                urgency=urgency,
                received_at=self._clock.now(),
            )
            evicted = self._inbox.add(entry)
            self._announce("alert", key=key, id=entry.id, title=entry.title, url=url, urgency=urgency)
            for each in evicted:
                self._announce("evicted", title=each.title, url=each.url)
