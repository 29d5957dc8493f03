"""A whole phone: radio, inbox, cache and browser. It learns only what arrives as bytes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from twisted.internet import defer

from gateway.core import times, urls
from gateway.core.inbox import Entry, Inbox
from gateway.core.notification import Network
from gateway.wire import air, wsp
from gateway.wire.documents import ServiceLoading
from phone_sim.cache import Cache
from phone_sim.errors import PhoneError
from phone_sim.hdml.loader import Bookmark, Request
from phone_sim.link import Link
from phone_sim.loading import PageLoader
from phone_sim.memory import Memory, Shelf
from phone_sim.models import DEFAULT_MODEL, MODELS
from phone_sim.modem import Modem
from phone_sim.ordering import Assembler, Versions
from phone_sim.reception import Reception

if TYPE_CHECKING:
    from phone_sim.hdml.browser import Browser

Event = dict[str, Any]  # Each has "time" and "event"; docs/phone.md lists the rest.


class Handset:
    def __init__(
        self,
        link: Link,
        subscriber: str,
        *,
        network: Network | None = None,
        model: str | None = None,
        token: str | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`network` and `model` are remembered, so None means as last time."""
        self.link, self.subscriber, self._memory = link, subscriber, memory or Memory()
        self.notes: Shelf[Any] = Shelf(self._memory, "notes", Any)
        self.network: Network = self._remember("network", network, "circuit")
        self.model_name: str = self._remember("model", model, DEFAULT_MODEL)
        self.model = MODELS[self.model_name]
        self.inbox = Inbox(Shelf(self._memory, "inbox", Entry), self.model.inbox)
        self.cache = Cache(self._memory, self.model.cache)
        self.bookmarks = Shelf(self._memory, "bookmarks", str)  # Titles by URL.
        self.listeners: list[Callable[[Event], None]] = []
        self.pulls_received = 0
        self.modem = Modem(link, self, subscriber, self.network, token, self.model.headers)
        self._reception = Reception(self.inbox, self.cache, link.clock, self.announce, self._load_service)
        self.loader = PageLoader(self.modem, self.cache, self._reception, link.clock, self.flush)
        self._assembler, self._versions = Assembler(), Versions(self._memory)
        self._unannounced: list[Event] = []
        self._remember_for = times.DAY

    @cached_property
    def browser(self) -> Browser:
        from phone_sim.hdml.browser import Browser  # Listing the inbox should not pay for it.

        return Browser(self.loader, columns=self.model.columns, rows=self.model.rows, on_bookmark=self._mark)

    async def settle(self) -> air.Synced:
        """Take all that the gateway has for this phone now."""
        synced = await self.link.settle()
        if self.modem.refusal:
            raise PhoneError(self.modem.refusal)
        return synced

    async def take_pulls(self) -> None:
        """Open a session, wait for what it brings, and hang up."""
        await self.modem.open_session()
        await self.settle()
        self.modem.hang_up()

    def mark_read(self, entries: list[Entry]) -> int:
        count = sum(self.inbox.mark_read(entry.key) for entry in entries)
        self.announce("read", count=count)
        self.flush()
        return count

    def delete_alert(self, entry: Entry) -> None:
        if self.inbox.remove(entry.key):
            self.announce("removed", title=entry.title, url=entry.url)
            self.flush()

    # From the modem.

    def welcomed(self, welcome: air.Welcome) -> None:
        self._remember_for = welcome.max_ttl + times.DAY
        known = self.notes.items.get("database")
        if known not in (None, welcome.database):
            self._versions.clear()
            self.cache.renumber(welcome.now)
            self.announce(
                "reset", reason="this gateway has another database: sequence numbers and clock were reset"
            )
        if known != welcome.database:
            self.notes.put("database", welcome.database)
        self.flush()

    def pushed(self, label: air.Label, push: wsp.Push, as_of: int) -> bool:
        pushes = self._assembler.add(label, push)
        if pushes and self._versions.is_news(label, self.link.clock.now(), self._remember_for):
            self._reception.notification(label, pushes, as_of)
            self.pulls_received += push.confirmed
        return pushes is not None

    def announce(self, event: str, **fields: object) -> None:
        if self.listeners:
            self._unannounced.append({"time": times.to_text(self.link.clock.now()), "event": event, **fields})
            # What changes memory is told only once it is stored, so that no alert signals twice.
            if event in ("radio", "air") and len(self._unannounced) == 1:
                self._tell_listeners()

    def flush(self) -> None:
        self._memory.commit()
        self._tell_listeners()

    def _tell_listeners(self) -> None:
        events, self._unannounced = self._unannounced, []
        for event in events:
            for listener in tuple(self.listeners):
                listener(event)

    def _remember(self, name: str, chosen: str | None, default: str) -> Any:
        if chosen and chosen != self.notes.items.get(name):
            self.notes.put(name, chosen)
        return self.notes.items.get(name, default)

    def _mark(self, bookmark: Bookmark) -> None:
        self.bookmarks.put(bookmark.url, bookmark.title)
        self.flush()

    def _load_service(self, loading: ServiceLoading) -> None:
        # Through a timer, so that the notification that asked for it is applied whole first.
        def load() -> None:
            if loading.action == "cache":
                self.loader.prefetch(Request(url))
            else:
                defer.ensureDeferred(self.browser.go(url)).addCallback(lambda _: self.shown())

        url = urls.normalise(loading.href)
        self.link.clock.alarm(load).set(self.link.clock.now())

    def shown(self) -> None:
        """Someone other than the user at the keys has changed the browser's screen."""
        self.announce("shown", url=self.browser.screen and self.browser.screen.url)
        self.flush()
