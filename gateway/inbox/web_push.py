"""Web Push (RFC 8030): waking the browsers whose pages are closed.

Each pending alert is owed to each of its subscriber's endpoints. Only the exceptions are stored: the
pushes that a service has accepted or refused. So a fan-out writes nothing more, and no crash can
lose a push. A push is composed just before it is sent, from what is true then.
It never ends a notification; only a browser's acknowledgement does.
"""

import hashlib
import re
from collections import Counter, deque
from functools import partial
from typing import Literal, NamedTuple, get_args

import attrs
from twisted.internet import interfaces
from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import Logger

from gateway.common import urls
from gateway.common.clock import system_time
from gateway.common.errors import Unauthenticated
from gateway.common.text import check_line
from gateway.common.times import DAY, SECOND
from gateway.config import Web
from gateway.core.ids import Ids
from gateway.core.mailbox import Mailbox
from gateway.core.notification import Notification
from gateway.core.queue import Queue
from gateway.delivery.retry_queue import Busy, ReceiverFailed, RetryQueue
from gateway.engine.batcher import Batcher
from gateway.engine.events import AlertAdded, CopiesAdded
from gateway.engine.transaction import Needs, Transaction
from gateway.inbox.inboxes import Inboxes
from gateway.inbox.push_claims import PushClaims
from gateway.inbox.push_content import plaintext
from gateway.inbox.streams import Streams
from gateway.origin.fetcher import FetchError, Response, Unreachable
from gateway.origin.push_services import PushServices
from gateway.schema import InboxAlert, PushSubscription
from gateway.store.endpoints import Claim, Endpoint
from gateway.store.store import Store
from gateway.store.subscribers import SubscriberToken
from gateway.trace import Trace
from gateway.wire import webpush
from gateway.wire.wap import wsp

MAX_ENDPOINTS = 16  # For one subscriber.
MAX_SOCKETS = 256
LONGEST_BACK_OFF = 60  # Seconds.
LONGEST_PAUSE = DAY / SECOND
_MOST_COMPLAINTS = 1000
_RESUME = 200
_WAIT_FOR_OLDER = 0.2  # Seconds between looks at whether an older version is still under way.

Outcome = Literal["accepted", "gone", "refused", "too_large", "throttled", "failed"]

_log = Logger()


class _NoAnswer(ReceiverFailed):
    """The request went out, so the service may act on it all the same."""


class _Push(NamedTuple):
    endpoint: int
    subscriber: str
    number: int
    url: str  # The endpoint's.


class _Request(NamedTuple):
    endpoint: Endpoint
    alert: InboxAlert
    lifetime: int
    claim: Claim | None  # An alert that cannot be replaced needs none.


class WebPush:
    def __init__(
        self,
        reactor: interfaces.IReactorTime,
        settings: Web,
        store: Store,
        ids: Ids,
        trace: Trace,
        batcher: Batcher,
        queue: Queue,
        inboxes: Inboxes,
        streams: Streams,
        services: PushServices,
    ) -> None:
        self._reactor, self._settings, self._store, self._table = reactor, settings, store, store.endpoints
        self._ids, self._trace, self._batcher, self._queue = ids, trace, batcher, queue
        self._inboxes, self._streams, self._services = inboxes, streams, services
        self._system_time = system_time(reactor)
        private_key = self._table.private_key(webpush.new_private_key)
        self._vapid = webpush.Vapid(private_key, settings.push_contact)
        self.public_key = self._vapid.public_key
        self.outcomes: Counter[Outcome] = Counter(dict.fromkeys(get_args(Outcome), 0))
        self._retries = RetryQueue(
            reactor, "Web Push", self._attempt, most_under_way=MAX_SOCKETS, longest_back_off=LONGEST_BACK_OFF
        )
        self._held: deque[tuple[float, _Push]] = deque()  # Each with when it is due.
        self._timer: interfaces.IDelayedCall | None = None
        self._claims = PushClaims(self._table, services.timeout + 5 * SECOND)  # It may wait for its turn.
        self._owed: set[_Push] = set()
        self._behind_older: dict[_Push, interfaces.IDelayedCall] = {}
        self._complaints: set[tuple[str, int | None]] = set()

    @property
    def size(self) -> int:
        return len(self._owed)

    def load(self) -> None:
        """Take up all that is owed."""
        self._resume(self._table.subscribers(), 0)

    def _resume(self, subscribers: list[str], start: int) -> None:
        """Take up what is owed to them, a slice in each batch."""
        some, is_first_try = subscribers[start : start + _RESUME], True

        def apply(tx: Transaction) -> None:
            nonlocal is_first_try
            if is_first_try:
                is_first_try = False
                self._resume(subscribers, start + _RESUME)
            for subscriber in some:
                tx.mailbox(subscriber)  # It may not have been loaded yet.
                pending = self._pending(subscriber)
                for endpoint in self._table.of(subscriber):
                    done = self._table.done(endpoint.id)
                    for number in pending:
                        if number not in done:
                            self._owe(endpoint, number, hold=False)
                    ended = done.difference(pending)  # While Web Push was off.
                    self._table.forget([(subscriber, number) for number in ended])

        if some:
            self._batcher.run_in_background(apply, Needs(some))

    def stop(self) -> None:
        self._retries.stop()
        if self._timer:
            self._timer.cancel()
        for timer in self._behind_older.values():
            timer.cancel()

    # What browsers do.

    async def subscribe(self, subscriber_token: SubscriberToken, request: PushSubscription) -> None:
        subscriber, url = subscriber_token.subscriber, urls.normalise(request.endpoint, "endpoint")
        unnamed = hashlib.sha256(url.encode()).hexdigest()[:16]
        device = unnamed if request.device is None else check_line(request.device, "device")
        keys = webpush.read_keys(request.keys.p256dh, request.keys.auth)
        self._services.check(url)
        await self._inboxes.view(subscriber, lambda _: None)  # Which refuses a handset.

        def apply(tx: Transaction) -> Endpoint | None:
            if not self._store.subscribers.find_token(subscriber_token.digest):
                raise Unauthenticated("Authorization: this token has just been revoked")
            new, known = (
                Endpoint(tx.next_number(), subscriber, device, url, *keys),
                self._table.of(subscriber),
            )
            same = next((each for each in known if attrs.evolve(each, id=new.id) == new), None)
            # Browsers vanish without a word, so the one longest unheard of makes room.
            kept = [each for each in known if each.device != device and each.url != url][: MAX_ENDPOINTS - 1]
            for each in known:
                if each is not same and each not in kept:
                    self._table.remove(each.id)
            self._table.put(same or new, subscriber_token.digest, renewed=new.id)
            return None if same else new

        if endpoint := await self._batcher.run(apply, Needs([subscriber])):
            for number in self._pending(subscriber):
                self._owe(endpoint, number, hold=True)  # The page that asked is likely to acknowledge them.

    def unsubscribe(self, subscriber: str, device: str) -> Deferred[None]:
        def apply(tx: Transaction) -> None:
            for endpoint in self._table.of(subscriber):
                if endpoint.device == device:
                    self._table.remove(endpoint.id)

        return self._batcher.run(apply, Needs([subscriber]))

    # What is owed.

    def send(self, tx: Transaction) -> None:
        """Queue a push to each endpoint for each alert that this transaction has committed."""
        for event in tx.events:
            numbers = {}
            if isinstance(event, AlertAdded):
                numbers = {event.subscriber: self._ids.number(event.alert.id) or 0}
            elif isinstance(event, CopiesAdded) and not event.is_early:
                numbers = event.numbers
            for subscriber, number in numbers.items():
                if endpoints := self._table.of(subscriber):
                    watching = self._streams.devices(subscriber)
                    for endpoint in endpoints:
                        self._owe(endpoint, number, hold=endpoint.device in watching)

    def _owe(self, endpoint: Endpoint, number: int, *, hold: bool) -> None:
        push = _Push(endpoint.id, endpoint.subscriber, number, endpoint.url)
        if push in self._owed:
            return
        self._owed.add(push)
        if hold:
            due = self._reactor.seconds() + self._settings.push_grace / SECOND
            self._held.append((due, push))
            if not self._timer:
                self._release()
        else:
            self._retries.add(push.url, push)

    def _release(self) -> None:
        """All are held equally long, so the first in is the first due."""
        now = self._reactor.seconds()
        while self._held and self._held[0][0] <= now:
            _, push = self._held.popleft()
            self._retries.add(push.url, push)
        self._timer = self._reactor.callLater(self._held[0][0] - now, self._release) if self._held else None

    def _pending(self, subscriber: str) -> list[int]:
        mailbox = self._queue.mailboxes.get(subscriber)
        return [n.number for n in mailbox.live.values() if n.state == "pending"] if mailbox else []

    def _live(self, subscriber: str, number: int) -> Notification | None:
        mailbox = self._queue.mailboxes.get(subscriber)
        return mailbox.live.get(number) if mailbox else None

    def forget_finished(self, tx: Transaction) -> None:
        self._table.forget(
            [(n.subscriber, n.number) for n in tx.finished if self._inboxes.is_web(n.subscriber)]
        )

    # Sending.

    async def _attempt(self, push: _Push) -> bool:
        request = await self._batcher.run(lambda tx: self._prepare(push, tx.now), Needs([push.subscriber]))
        if request == "behind older":
            self._behind_older[push] = self._reactor.callLater(_WAIT_FOR_OLDER, self._look_again, push)
            return False
        if request:
            may_still_arrive = False
            if request.claim:
                self._claims.under_way.add(request.claim)
            try:
                await self._send(push, request)
            except (_NoAnswer, CancelledError):
                may_still_arrive = True
                raise
            finally:
                if claim := request.claim:
                    release = partial(self._claims.release, claim, may_still_arrive=may_still_arrive)
                    self._batcher.run_in_background(lambda _: release(), Needs([push.subscriber]))
        self._owed.remove(push)
        return request is not None

    def _look_again(self, push: _Push) -> None:
        del self._behind_older[push]
        self._retries.add(push.url, push)

    def _prepare(self, push: _Push, now: int) -> _Request | Literal["behind older"] | None:
        """What to send, if it is still owed."""
        n, id = self._live(push.subscriber, push.number), self._ids.of(push.number)
        if n is None or n.expires_at <= now or not self._inboxes.is_web(push.subscriber):
            return None
        endpoint = self._table.owed(push.endpoint, push.number)
        entry = self._store.alerts.get(push.subscriber, n.key or id)
        if not (endpoint and entry and entry.id == id):
            return None

        def is_pending(key: str) -> bool:
            other = self._store.alerts.get(push.subscriber, key)
            return bool(other and self._live(push.subscriber, self._ids.number(other.id) or 0))

        claim = None
        if n.key:
            date = round(self._system_time() * SECOND)  # Even with a manual clock.
            if not (claim := self._claims.take(endpoint.id, n.key, n.number, date, is_pending)):
                return "behind older"
        return _Request(endpoint, self._inboxes.alert(push.subscriber, entry), n.expires_at - now, claim)

    async def _send(self, push: _Push, request: _Request) -> None:
        """Post it, smaller each time that it is too large. Raises if it should be tried again later."""
        endpoint, alert, lifetime, claim = request
        authorization = self._vapid.authorization(urls.origin(endpoint.url), self._system_time())
        headers = webpush.headers(lifetime, alert.urgency, claim.topic if claim else None)
        sizes, text = webpush.PLAINTEXT_SIZES, plaintext(alert)
        while True:
            body = webpush.encrypt(text, endpoint.p256dh, endpoint.auth)
            response = await self._post(push, endpoint, (*headers, ("Authorization", authorization)), body)
            if response is None:
                return
            status, reason = response.status, _in_its_words(response, authorization)
            sizes = tuple(size for size in sizes[1:] if size < len(text))
            if status != 413 or not sizes:
                break
            self._conclude(push, endpoint, "too_large", status, reason)
            text = plaintext(alert, sizes[0])
        self._conclude(push, endpoint, outcome := _outcome(status), status, reason)
        if outcome in ("throttled", "failed"):
            asked = webpush.retry_after(
                wsp.header(response.headers, "Retry-After") or "", self._system_time()
            )
            kind = Busy if outcome == "throttled" or status == 503 else ReceiverFailed
            raise kind(reason, min(asked or 0, LONGEST_PAUSE))

    async def _post(
        self, push: _Push, endpoint: Endpoint, headers: wsp.Headers, body: bytes
    ) -> Response | None:
        """The service's answer, or None if it must not be asked."""
        try:
            return await self._services.post(endpoint.url, headers, body)
        except FetchError as error:
            self._conclude(push, endpoint, "refused" if error.final else "failed", None, str(error))
            if error.final:
                return None
            raise (error if isinstance(error, Unreachable) else _NoAnswer(str(error))) from None

    def _conclude(
        self, push: _Push, endpoint: Endpoint, outcome: Outcome, status: int | None, reason: str
    ) -> None:
        def mark_done(mailbox: Mailbox, tx: Transaction) -> None:
            if push.number in mailbox.live:
                self._table.mark_done(push.endpoint, push.number)

        origin = urls.origin(endpoint.url)
        if outcome == "gone":
            self._batcher.update_mailbox(push.subscriber, lambda *_: self._table.remove(endpoint.id))
        elif outcome in ("accepted", "refused"):
            self._batcher.update_mailbox(push.subscriber, mark_done)
        if outcome == "refused" and (origin, status) not in self._complaints:
            if len(self._complaints) >= _MOST_COMPLAINTS:
                self._complaints.clear()
            self._complaints.add((origin, status))
            _log.warn(
                "gave up a Web Push to {origin}: {reason}; more of the same go only to the trace",
                origin=origin,
                reason=reason,
            )
        self.outcomes[outcome] += 1
        self._trace.emit(
            "web_push",
            subscriber=push.subscriber,
            id=self._ids.of(push.number),
            device=endpoint.device,
            origin=origin,
            outcome=outcome,
            status=status,
            reason=reason,
        )


def _outcome(status: int) -> Outcome:
    if 200 <= status < 300:
        return "accepted"
    if status in (404, 410):
        return "gone"
    if status in (406, 429):  # Windows says 406.
        return "throttled"
    return "failed" if status >= 500 or status == 408 else "refused"


def _in_its_words(response: Response, authorization: str) -> str:
    """One line, less any part of the endpoint or the token that the service has echoed."""
    words = response.body[:8192].decode(errors="replace")
    path = response.url.removeprefix(urls.origin(response.url))
    secrets = [path] * (len(path) > 1) + re.findall(r"[\w-]{8,}", f"{path} {authorization}")
    for secret in sorted(secrets, key=len, reverse=True):
        words = words.replace(secret, "…")
    line = "".join(filter(str.isprintable, " ".join(words.split())[:300]))
    return f"it answered {response.status}{line and ': '}{line}"
