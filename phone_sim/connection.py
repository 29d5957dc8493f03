"""Finding the gateway's air port, connecting a link to it, and reconnecting."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec
from twisted.internet import defer, error, protocol, task
from twisted.python.failure import Failure

from phone_sim.errors import PhoneError
from phone_sim.link import Link

_PATIENCE = 10
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 1.0


class _Info(msgspec.Struct):
    air_port: int


class _InfoReader(protocol.Protocol):
    """One HTTP/1.0 request. Importing a whole client would cost a one-shot command more than its job does."""

    transport: Any

    def __init__(self, authority: str) -> None:
        self._authority, self._received = authority, b""
        self.body = defer.Deferred[bytes](lambda _: self.transport.abortConnection())

    def connectionMade(self) -> None:
        self.transport.write(f"GET /v1/info HTTP/1.0\r\nHost: {self._authority}\r\n\r\n".encode())

    def dataReceived(self, data: bytes) -> None:
        self._received += data
        if len(self._received) > 65536:
            self.transport.abortConnection()

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if not self.body.called:
            self.body.callback(self._received.partition(b"\r\n\r\n")[2])


class Connection:
    def __init__(self, reactor: Any, url: str, link: Link) -> None:
        self._reactor, self.url, self._link = reactor, url, link
        self._retrying: defer.Deferred[None] | None = None
        try:
            parts = urlsplit(self.url)
            self._authority, self._host, self._port = parts.netloc, parts.hostname, parts.port or 80
            if parts.scheme != "http" or not self._host or not self._authority.isascii():
                raise ValueError
        except ValueError:
            raise PhoneError(f"--gateway: {url!r} is not an http URL") from None

    async def open(self) -> None:
        try:
            await defer.ensureDeferred(self._open()).addTimeout(_PATIENCE, self._reactor)
        except (error.ConnectError, error.DNSLookupError, defer.TimeoutError):
            raise PhoneError(f"no gateway answers at {self.url}; start one with `wapgate serve`") from None
        except msgspec.DecodeError:
            raise PhoneError(f"what answers at {self.url} is not a wapgate, or not by that name") from None

    def keep_open(self, failed: Callable[[PhoneError], object]) -> None:
        """From now on, connect again whenever the link is down. `failed` hears if that cannot help."""

        def lost(fatal: PhoneError | None) -> None:
            if fatal:
                failed(fatal)
            else:
                self._retrying = defer.ensureDeferred(self._retry())
                self._retrying.addErrback(lambda failure: failure.trap(defer.CancelledError))

        self._link.lost = lost
        if self._link.welcome is None:
            lost(None)

    def close(self) -> None:
        self._link.lost = lambda _: None
        retrying, self._retrying = self._retrying, None
        if retrying:
            retrying.cancel()
        self._link.clock.stop()
        if self._link.transport:
            self._link.transport.loseConnection()

    async def _retry(self) -> None:
        delay = _FIRST_RETRY
        while True:
            await task.deferLater(self._reactor, delay)
            try:
                return await self.open()
            except PhoneError:
                delay = min(2 * delay, _LONGEST_RETRY)

    async def _open(self) -> None:
        reader = _InfoReader(self._authority)
        await self._connect(self._port, reader)
        air_port = msgspec.json.decode(await reader.body, type=_Info).air_port
        greeted = self._link.greeting()
        await self._connect(air_port, self._link)
        self._link.transport.setTcpNoDelay(True)
        self._link.transport.setTcpKeepAlive(True)
        await greeted

    def _connect(self, port: int, client: protocol.Protocol) -> defer.Deferred[Any]:
        connected: defer.Deferred[Any] = protocol.ClientCreator(self._reactor, lambda: client).connectTCP(
            self._host, port
        )
        return connected
