"""The real gateway and real phones, with the real bytes between them, in virtual time and with no sockets."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from twisted.internet import defer
from twisted.python.failure import Failure

from gateway.application import Application
from gateway.common.allow import AllowRule
from gateway.common.clock import Clock
from gateway.common.times import MINUTE
from gateway.config import Service, Settings
from gateway.core.notification import Content, Network, Notification
from gateway.origin.cookies import Cookies
from gateway.origin.fetcher import Request, Response
from gateway.services.notifications import When
from gateway.store.sqlite import Sqlite
from gateway.store.store import Store
from phone_sim.handset import Handset
from phone_sim.lab.virtual import Timeline, VirtualConnection, VirtualReactor
from phone_sim.link import Link
from phone_sim.memory import Memory

START = 946_684_800_000  # 2000-01-01T00:00:00Z, so that a time of day reads as the time since the start.
SERVICE = Service(name="lab")

T = TypeVar("T")
Serve = Callable[[Request], Response | defer.Deferred[Response]]  # It may raise `FetchError`.


def deck(url: str, text: str, status: int = 200) -> Response:
    """`text` is HDML."""
    body = f"<HDML VERSION=3.0><DISPLAY>{text}</DISPLAY></HDML>".encode()
    return Response(url, status, (("Content-Type", "text/x-hdml"),), body)


class VirtualTestbed:
    """Nothing happens until its `timeline` is run. `serve` is the origin of every URL."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        open_store: Callable[[], Store] = lambda: Store(Sqlite(":memory:")),
        serve: Serve = lambda request: deck(request.url, "page"),
        coalesce: bool = True,
        start: int = START,
        clock: Callable[[VirtualReactor], Clock] = Clock,
    ) -> None:
        self._coalesce, self._clock = coalesce, clock
        self.settings, self.serve, self._open_store = settings or Settings(), serve, open_store
        self.timeline = Timeline(start)
        reactor = VirtualReactor(self.timeline)
        self.link = Link(reactor, clock(reactor))
        self.start()

    @classmethod
    def on_file(cls, path: Path, settings: Settings | None = None) -> "VirtualTestbed":
        """One whose gateway remembers after a crash."""
        return cls(settings, open_store=lambda: Store(Sqlite(path)))

    def start(self) -> None:
        """A new gateway, at first or after `crash` or `stop`. Listeners on the last one's trace are gone."""
        reactor: Any = VirtualReactor(self.timeline)
        self._reactor = reactor
        self.gateway = Application(
            reactor,
            self._open_store(),
            self._fetch,
            self.settings,
            AllowRule(),
            manual_clock=False,
            clock=self._clock(reactor),
            coalesce=self._coalesce,
        )
        self.gateway.start()
        self.connect()

    def connect(self) -> None:
        """Lay the air link, at first or after `connection.cut()`. Phones that are on attach by themselves."""
        self._port = self.gateway.air.buildProtocol(None)
        self.connection = VirtualConnection(self.timeline, self._port, self.link)

    def crash(self) -> None:
        """As if killed: what was not committed is lost, and no more is sent or answered."""
        self.timeline.cancel_all(self._reactor)
        self.gateway.store.close()
        self.connection.cut(dead=self._port)

    def stop(self) -> None:
        self.gateway.stop()
        self.crash()

    def phone(
        self,
        subscriber: str,
        network: Network = "circuit",
        model: str | None = None,
        memory: Memory | None = None,
    ) -> Handset:
        """Switched on."""
        phone = Handset(self.link, subscriber, network=network, model=model, memory=memory)
        phone.modem.switch_on()
        return phone

    def submit(
        self, subscriber: str, content: Content, ttl: int = 0, delay: int | None = None
    ) -> defer.Deferred[Notification]:
        """Fires once it is committed. The notification is the gateway's own, so it changes as that does."""
        draft = self.gateway.validator.check(SERVICE, subscriber, content, ttl)
        when = None if delay is None else When(delay, is_delay=True)
        return self.gateway.notifications.submit([(draft, when)], lambda accepted: accepted[0])

    def wait_for(self, awaitable: Awaitable[T], limit: int = 10 * MINUTE) -> T:
        """Let time pass until it has its result, and give or raise that."""

        async def wait() -> T:
            return await awaitable

        outcome: list[T | Failure] = []
        defer.ensureDeferred(wait()).addBoth(outcome.append)
        if not self.timeline.run_until(self.timeline.now + limit, lambda: outcome):
            raise TimeoutError(f"no result in {limit} ms of virtual time")
        if isinstance(result := outcome[0], Failure):
            result.raiseException()
        return result

    def _fetch(self, request: Request, cookies: Cookies | None = None) -> defer.Deferred[Response]:
        answer = self.serve(request)  # The proxy's coroutines catch what it raises.
        return answer if isinstance(answer, defer.Deferred) else defer.succeed(answer)
