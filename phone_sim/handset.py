"""A whole phone: radio, inbox, cache and browser. It learns only what arrives as bytes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from twisted.internet import defer

from gateway.common import times, urls
from gateway.core.inbox import Entry, Inbox
from gateway.core.notification import Network
from gateway.wire import air
from gateway.wire.wap import wsp
from phone_sim.browser.loader import Bookmark, LoadError, Request
from phone_sim.cache import Cache
from phone_sim.errors import PhoneError
from phone_sim.link import Link
from phone_sim.loading import PageLoader
from phone_sim.memory import Memory, StoredDict
from phone_sim.mms_client import MmsClient
from phone_sim.models import DEFAULT_MODEL, MODELS
from phone_sim.modem import Modem
from phone_sim.ordering import Assembler, Versions
from phone_sim.reception import Reception

if TYPE_CHECKING:
    from phone_sim.browser.browser import Browser
    from phone_sim.browser.screen import Screen

_SL_ORDER = ("execute-high", "execute-low", "cache")  # Strongest first.

Event = dict[str, Any]  # Each has "time" and "event"; docs/phone.md lists the rest.


class Handset:
    def __init__(
        self,
        link: Link,
        subscriber: str,
        *,
        network: Network | None = None,
        model: str | None = None,
        mmsc: str | None = None,
        token: str | None = None,
        memory: Memory | None = None,
    ) -> None:
        """`network`, `model` and `mmsc` are remembered, so None means as last time. `mmsc` may be `none`."""
        self.link, self.subscriber, self._memory = link, subscriber, memory or Memory()
        self.notes: StoredDict[Any] = StoredDict(self._memory, "notes", Any)
        self.network: Network = self._remember("network", network, "circuit")
        self.model_name: str = self._remember("model", model, DEFAULT_MODEL)
        self.model = MODELS[self.model_name]
        self.mmsc: str = self._remember("mmsc", mmsc, "none")
        self.inbox = Inbox(StoredDict(self._memory, "inbox", Entry), self.model.inbox)
        self.cache = Cache(self._memory, self.model.cache)
        self.bookmarks = StoredDict(self._memory, "bookmarks", str)  # Titles by URL.
        self.listeners: list[Callable[[Event], None]] = []
        self.announces_radio = True  # Whether listeners hear of each message and each state of the radio.
        self.pulls_received = 0
        self.runs_timers = True  # Cards' timers. Not in a phone that is on for one command only.
        self.on_applied: Callable[[air.Label], None] | None = None  # Far cheaper than a listener.
        self.modem = Modem(link, self, subscriber, self.network, token, self.model.headers)
        centre = None if self.mmsc == "none" else self.mmsc
        self._mms = MmsClient(centre, self.modem, self.inbox, link.clock, self.announce, self.flush)
        self._reception = Reception(
            self.inbox,
            self.cache,
            self._mms,
            link.clock,
            self.announce,
            self._load_service,
            self._watch_expiry,
        )
        self.loader = PageLoader(
            self.model, self.modem, self.cache, self._reception, self._mms, link.clock, self.flush
        )
        self._assembler, self._versions = Assembler(), Versions(self._memory)
        self._unannounced: list[Event] = []
        self._remember_for = times.DAY
        self._expiry = link.clock.alarm(self._expire)
        self._loadings: dict[str, str] = {}  # The action of each waiting service loading, by URL.
        self._is_loading = False
        self._unasked_screen: Screen | None = None

    @cached_property
    def browser(self) -> Browser:
        from phone_sim.browser.browser import Browser  # Listing the inbox should not pay for it.
        from phone_sim.languages import read_document

        return Browser(
            self.loader,
            read_document,
            self.link.clock,
            columns=self.model.columns,
            rows=self.model.rows,
            on_bookmark=self._mark,
            on_timer=self._timer_rang,
        )

    async def settle(self, *, in_a_call: bool = False) -> air.Synced:
        """Take all that the gateway has for this phone now."""
        synced = await self.link.settle(in_a_call=in_a_call)
        if self.modem.refusal:
            raise PhoneError(self.modem.refusal)
        return synced

    async def take_pulls(self) -> None:
        """Open a session, wait for what it brings, and hang up."""
        await self.modem.open_session()
        await self.settle(in_a_call=True)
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
        known, run = self.notes.items.get("gateway", (welcome.database, None))
        if run != welcome.run:
            seen = max([self._versions.highest, *(entry.as_of for entry in self.cache.newest_first())])
            if known != welcome.database or seen > welcome.started_from:
                self._versions.rewind(welcome.started_from if known == welcome.database else 0)
                self.cache.renumber(welcome.now)
                what = "another database" if known != welcome.database else "an older copy of its database"
                self.announce(
                    "reset", reason=f"this gateway has {what}: sequence numbers and clock were reset"
                )
            self.notes.put("gateway", (welcome.database, welcome.run))
        for each in self.inbox.trim():  # It may have been a larger model last time.
            self.announce("evicted", title=each.title, url=each.url)
        self._expire()  # Only now does the phone know the time.

    def pushed(self, label: air.Label, push: wsp.Push, as_of: int) -> bool:
        pushes = self._assembler.add(label, push)
        if pushes and self._versions.is_news(label, self.link.clock.now(), self._remember_for):
            self._reception.notification(label, pushes, as_of)
            self.pulls_received += push.confirmed
            if self.on_applied:
                self.on_applied(label)
        return pushes is not None

    def announce(self, event: str, **fields: object) -> None:
        if self.listeners:
            self._unannounced.append({"time": times.to_text(self.link.clock.now()), "event": event, **fields})
            # What changes memory is told only once it is stored, so that no alert signals twice.
            if event in ("radio", "air") and len(self._unannounced) == 1:
                self._tell_listeners()

    @property
    def follows_radio(self) -> bool:
        return self.announces_radio and bool(self.listeners)

    def flush(self) -> None:
        self._memory.commit()
        self._tell_listeners()
        self._mms.send_answers()
        if self._loadings and not self._is_loading:
            defer.ensureDeferred(self._run_loadings())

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

    def _timer_rang(self) -> None:
        if self.runs_timers:
            defer.ensureDeferred(self._run_timer())

    async def _run_timer(self) -> None:
        unasked = self.browser.screen == self._unasked_screen
        await self.browser.run_timer()
        screen = self.browser.screen
        self._unasked_screen = screen if unasked else None
        self.announce("timer", url=screen and screen.url)
        self.flush()

    def _watch_expiry(self) -> None:
        self._expiry.set(self.inbox.next_expiry)

    def _expire(self) -> None:
        for entry in self.inbox.expire(self.link.clock.now()):
            self.announce("removed", title=entry.title, url=entry.url)
        self._watch_expiry()
        self.flush()

    def _load_service(self, url: str, action: str) -> None:
        """It waits for `flush`, so that the notification that asked for it is applied whole first."""
        self._loadings[url] = min(action, self._loadings.get(url, action), key=_SL_ORDER.index)

    async def _run_loadings(self) -> None:
        done = set()  # Content may answer with a service loading of itself.
        self._is_loading = True
        try:
            while self._loadings:
                url = min(self._loadings, key=lambda url: _SL_ORDER.index(self._loadings[url]))
                if (loading := (url, self._loadings.pop(url))) not in done:
                    done.add(loading)
                    await self._run_loading(*loading)
        finally:
            self._is_loading = False

    async def _run_loading(self, url: str, action: str) -> None:
        # Low priority must not interrupt, so it takes the screen only from the home menu or its own kind.
        if action == "execute-high" or (
            action == "execute-low" and self.browser.screen in (None, self._unasked_screen)
        ):
            await self.browser.go(url)
            self._unasked_screen = self.browser.screen if action == "execute-low" else None
            self.shown()
            return
        try:
            await self.loader.load(Request(urls.without_fragment(url)))
        except LoadError as error:
            self.announce("unreadable", reason=f"a service loading of {url} failed: {error}")
            self.flush()

    def shown(self) -> None:
        """Someone other than the user at the keys has changed the browser's screen."""
        self.announce("shown", url=self.browser.screen and self.browser.screen.url)
        self.flush()
