"""A gateway and one phone in memory, with the test carrying each frame between them."""

from twisted.internet import defer
from twisted.internet.testing import MemoryReactorClock, StringTransport

from gateway.application import Application
from gateway.common.allow import AllowRule
from gateway.config import Service, Settings
from gateway.core.notification import Alert, Content
from gateway.origin.fetcher import Response
from gateway.store.store import Store
from gateway.wire import air
from phone_sim.handset import Handset
from phone_sim.link import Link
from tests.support import stores
from tests.support.website import deck

SERVICE = Service(name="test")


class Wire(StringTransport):
    def setTcpNoDelay(self, _):
        pass

    setTcpKeepAlive = setTcpNoDelay

    def take(self):
        frames = list(air.FrameReader().feed(self.value()))
        self.clear()
        return frames


def is_radio(frame):
    """What a real network could lose, double or reorder."""
    return isinstance(frame, air.Sms | air.Datagram | air.Ack)


class InMemoryGateway:
    """Time passes only by `wait`. The origin answers at once, with `pages[url]`."""

    def __init__(self, network="circuit", manual_clock=False, database=None, settings=None, is_idle=True):
        self.reactor = MemoryReactorClock()
        self.reactor.advance(1_800_000_000)
        self.pages = {}
        self.database = database or stores.open_database()
        self.gateway = Application(
            self.reactor,
            Store(self.database),
            self._fetch,
            settings or Settings(),
            AllowRule(),
            manual_clock=manual_clock,
        )
        self.gateway.start()
        self.link = Link(self.reactor)
        self.phone = Handset(self.link, "alice", network=network)
        self.events = []
        self.phone.listeners.append(self.events.append)
        self.phone.modem.switch_on()
        self._down, self._up = Wire(), Wire()
        self._port = self.gateway.air.buildProtocol(None)
        self._port.makeConnection(self._down)
        self.link.makeConnection(self._up)
        if is_idle:
            self.carry_all()

    def result(self, deferred):
        outcome = []
        defer.ensureDeferred(deferred).addBoth(outcome.append)
        self.reactor.advance(0)
        return outcome[0]

    def send(self, url, title=None, *, ttl=3600, **fields):
        content = Content(url=url, alert=title and Alert(title), **fields)
        draft = self.gateway.validator.check(SERVICE, "alice", content, ttl * 1000)
        return self.result(
            self.gateway.notifications.submit([(draft, None)], lambda one: self.gateway.records.of(one[0]))
        )

    def status(self, record):
        return self.result(self.gateway.notifications.status(SERVICE.name, record.id))

    def refuse_writes(self, refuse=True):
        """As a full disk does."""
        if not self.database.is_shared:
            self.database.one(f"PRAGMA query_only = {refuse}")
        elif refuse:
            self.database.commit = lambda: self.database.write("SELECT 1 / 0")
        else:
            del self.database.commit

    def wait(self, seconds):
        self.reactor.pump([0, *[1] * seconds])

    def from_gateway(self):
        self.reactor.advance(0)
        return self._down.take()

    def from_phone(self):
        return self._up.take()

    def to_phone(self, frames):
        for frame in frames:
            self.link.dataReceived(air.encode(frame))

    def to_gateway(self, frames):
        for frame in frames:
            self._port.dataReceived(air.encode(frame))
        self.reactor.advance(0)

    def carry_all(self):
        while (down := self.from_gateway()) + (up := self.from_phone()):
            self.to_phone(down)
            self.to_gateway(up)

    @property
    def titles(self):
        return [entry.title for entry in self.phone.inbox.newest_first()]

    @property
    def signals(self):
        return [event["title"] for event in self.events if event["event"] == "alert"]

    def _fetch(self, request, cookies=None):
        body = deck(self.pages.get(request.url, "page")).encode()
        return defer.succeed(Response(request.url, 200, (("Content-Type", "text/x-hdml"),), body))
