"""The devices' side of the dispatcher: who is reachable, and carrying out what the rules decide."""

from collections.abc import Callable, Iterable
from typing import Any

import attrs
from twisted.internet import defer
from twisted.logger import Logger
from twisted.python.failure import Failure

from gateway.bearers.device import Device, Parcel
from gateway.core import tokens, urls
from gateway.core.changes import Changes
from gateway.core.delivery import Attempt
from gateway.core.errors import Forbidden, Unauthenticated
from gateway.core.mailbox import Mailbox
from gateway.core.text import check_line
from gateway.dispatcher.parts import Parts
from gateway.origin.cookies import Cookies
from gateway.origin.fetcher import FetchError
from gateway.origin.proxy import Proxy, Visitor
from gateway.wire import compose, wsp

_log = Logger()

MailboxStep = Callable[[Mailbox, int, Changes], object]


@attrs.define
class _Presence:
    device: Device
    visitor: Visitor | None = None  # While it has a session.
    cookies: Cookies | None = None
    fetches: dict[object, defer.Deferred[None]] = attrs.Factory(dict)  # For pulls, by attempt.
    waiting: list[defer.Deferred[None]] = attrs.Factory(list)  # For `fetches` to empty.


class Courier:
    """Implements `Exchange`."""

    def __init__(self, parts: Parts, proxy: Proxy, *, needs_tokens: bool) -> None:
        self._parts, self._proxy, self._needs_tokens = parts, proxy, needs_tokens
        self._present: dict[str, _Presence] = {}
        self._fetching: dict[str, _Presence] = {}
        self._fetched: dict[Attempt, tuple[wsp.Push, int]] = {}  # Content and its `as_of`, until the commit.
        parts.turns.after_commit.append(self._carry_out)

    @property
    def device_count(self) -> int:
        return len(self._present)

    def evict(self, subscriber: str, reason: str) -> None:
        if presence := self._present.get(subscriber):
            presence.device.evict(reason)
            self.detach(presence.device)

    # What bearers report.

    def admit(self, subscriber: str, token: str | None) -> None:
        check_line(subscriber, "subscriber")
        subscribers = self._parts.store.subscribers
        if token is None and self._needs_tokens:
            raise Unauthenticated("this gateway is shared, so a phone needs its subscriber's token")
        if token is not None and not subscribers.has_token(subscriber, tokens.digest(token)):
            raise Unauthenticated(f"that is not a token of the subscriber {subscriber}")
        if self._parts.settings.refuse_unknown_subscribers and not subscribers.knows(subscriber):
            raise Forbidden(f"this gateway refuses unknown subscribers, and {subscriber} is one")

    def attach(self, device: Device) -> None:
        def step(mailbox: Mailbox, now: int, changes: Changes) -> None:
            mailbox.attach(device.push_bearer, changes)
            self._parts.store.subscribers.set_network(device.subscriber, device.network)

        self.evict(device.subscriber, "another phone attached as this subscriber")
        self._present[device.subscriber] = _Presence(device)
        self._parts.trace.emit("attached", subscriber=device.subscriber, network=device.network)
        self._tell(device.subscriber, step)

    def detach(self, device: Device) -> None:
        if self._presence(device):
            self.session_closed(device)
            del self._present[device.subscriber]
            self._parts.trace.emit("detached", subscriber=device.subscriber)
            self._tell(device.subscriber, lambda mailbox, _, changes: mailbox.detach(changes))

    def session_opened(self, device: Device, headers: wsp.Headers) -> None:
        if presence := self._presence(device):
            presence.cookies = presence.cookies or self._cookies(device.subscriber)
            presence.visitor = Visitor(device.subscriber, headers, presence.cookies)
            self._parts.trace.emit("session_opened", subscriber=device.subscriber)
            self._tell(device.subscriber, lambda mailbox, _, changes: mailbox.open_session(changes))

    def session_closed(self, device: Device) -> None:
        if (presence := self._presence(device)) and presence.visitor:
            presence.visitor = None
            for fetch in list(presence.fetches.values()):
                fetch.cancel()
            self._parts.trace.emit("session_closed", subscriber=device.subscriber)
            self._tell(device.subscriber, lambda mailbox, _, changes: mailbox.close_session(changes))

    def acknowledged(self, device: Device, id: str) -> None:
        if (number := self._parts.ids.number(id)) is not None:
            self._tell(
                device.subscriber, lambda mailbox, now, changes: mailbox.acknowledge(number, now, changes)
            )

    def transfer_failed(self, device: Device, id: str, reason: str) -> None:
        def step(mailbox: Mailbox, now: int, changes: Changes) -> None:
            attempt = mailbox.delivery and mailbox.delivery.attempts.get(self._parts.ids.number(id) or 0)
            if attempt and attempt.phase == "transferring":
                mailbox.postpone(attempt, f"the phone did not take it ({reason})", now)

        if self._presence(device):
            self._tell(device.subscriber, step)

    def browse(self, device: Device, request: wsp.Get | wsp.Post) -> defer.Deferred[tuple[wsp.Reply, int]]:
        answer: defer.Deferred[tuple[wsp.Reply, int]] = defer.Deferred()
        as_of = self._parts.turns.last_number

        def done(reply: wsp.Reply | Failure) -> None:
            if isinstance(reply, Failure):
                _log.failure("browsing failed", reply)
                reply = wsp.Reply(500, "text/plain", (), b"the gateway failed; see its log")
            self._parts.trace.emit(
                "browsed", subscriber=device.subscriber, url=request.uri, status=reply.status
            )
            answer.callback((reply, as_of))

        if (presence := self._presence(device)) and presence.visitor:
            self._track(
                presence, answer, defer.ensureDeferred(self._proxy.browse(presence.visitor, request)), done
            )
        return answer

    def is_fetching(self, device: Device) -> bool:
        return device.subscriber in self._fetching

    async def settled(self, devices: Iterable[Device]) -> list[tuple[int, str]]:
        subscribers = {device.subscriber for device in devices}
        await self._parts.turns.read(lambda: None)
        while await self.fetches_done(subscribers):
            await self._parts.turns.read(lambda: None)
        if not self._parts.clock.is_manual:
            return []
        mailboxes = filter(None, map(self._parts.queue.mailboxes.get, subscribers))
        return [wait for mailbox in mailboxes for wait in mailbox.waits_for_time()]

    async def fetches_done(self, subscribers: set[str] | None = None) -> bool:
        """Wait for the fetches now under way, for these subscribers or all. Says whether there were any."""
        busy = [each for name, each in self._fetching.items() if subscribers is None or name in subscribers]
        for presence in busy:
            if presence.fetches:
                presence.waiting.append(defer.Deferred())
                await presence.waiting[-1]
        return bool(busy)

    # What the rules decided.

    def _carry_out(self, changes: Changes) -> None:
        fetched, self._fetched = self._fetched, {}
        ids, mailboxes, now = self._parts.ids, self._parts.queue.mailboxes, self._parts.clock.now()

        def reachable(attempts: list[Attempt]) -> Iterable[tuple[Attempt, _Presence]]:
            for attempt in attempts:
                n = attempt.notification
                presence, mailbox = self._present.get(n.subscriber), mailboxes.get(n.subscriber)
                # The commit took time, and nothing is sent at or after expiry.
                if presence and mailbox and mailbox.is_current(attempt) and now < n.expires_at:
                    yield attempt, presence

        for attempt in changes.to_withdraw:
            if presence := self._present.get(attempt.notification.subscriber):
                if attempt in presence.fetches:
                    presence.fetches[attempt].cancel()
                presence.device.withdraw(ids.of(attempt.notification.number))
        for attempt, presence in reachable(changes.to_transmit):
            n = attempt.notification
            content, as_of = fetched.get(attempt, (None, 0))
            parcel = Parcel(ids.of(n.number), n, compose.pushes(n.content, n.stamp, content), as_of)
            if content is None:
                presence.device.push(parcel)
            elif presence.visitor:
                presence.device.transfer(parcel)
        for attempt, presence in reachable(changes.to_fetch):
            if presence.visitor:
                self._pull(attempt, presence, presence.visitor)

    def _pull(self, attempt: Attempt, presence: _Presence, visitor: Visitor) -> None:
        notification, as_of = attempt.notification, self._parts.turns.last_number
        assert notification.key

        def done(result: wsp.Push | Failure) -> None:
            outcome = result.value if isinstance(result, Failure) else result
            if not isinstance(outcome, wsp.Push | FetchError):
                _log.failure("fetching failed", result)  # type: ignore[arg-type]
                outcome = FetchError("the gateway failed to fetch it; see its log")

            def step(mailbox: Mailbox, now: int, changes: Changes) -> None:
                if not (mailbox.is_current(attempt) and attempt.phase == "fetching"):
                    return
                if isinstance(outcome, wsp.Push):
                    self._fetched[attempt] = outcome, as_of
                    mailbox.fetched(attempt, now, changes)
                elif outcome.final:
                    mailbox.finish(notification, "undeliverable", str(outcome), now, changes)
                else:
                    mailbox.postpone(attempt, str(outcome), now)

            self._tell(notification.subscriber, step)

        fetch = self._proxy.pull(visitor, urls.without_fragment(notification.key))
        self._track(presence, attempt, defer.ensureDeferred(fetch), done)

    def _track(
        self, presence: _Presence, name: object, fetch: defer.Deferred[Any], done: Callable[[Any], None]
    ) -> None:
        """Count a fetch as under way until `done` has had its result. A cancelled one has none."""

        def finish(result: object) -> None:
            del presence.fetches[name]
            if not (isinstance(result, Failure) and result.check(defer.CancelledError)):
                done(result)
            if not presence.fetches:
                self._fetching.pop(presence.device.subscriber, None)
                waiting, presence.waiting = presence.waiting, []
                for waiter in waiting:
                    waiter.callback(None)

        presence.fetches[name] = fetch
        self._fetching[presence.device.subscriber] = presence
        fetch.addBoth(finish)

    def _cookies(self, subscriber: str) -> Cookies:
        table, turns = self._parts.store.subscribers, self._parts.turns
        return Cookies(
            table.cookies(subscriber), lambda jar: turns.tell(lambda *_: table.set_cookies(subscriber, jar))
        )

    def _presence(self, device: Device) -> _Presence | None:
        presence = self._present.get(device.subscriber)
        return presence if presence and presence.device is device else None

    def _tell(self, subscriber: str, step: MailboxStep) -> None:
        queue = self._parts.queue
        self._parts.turns.tell(lambda now, changes: step(queue.open(subscriber, now, changes), now, changes))
