"""A small HTTP/1.1 server, and what its connections share. Twisted's own costs several times a push."""

from collections.abc import Callable
from email.utils import formatdate
from functools import partial

from twisted.internet import defer, interfaces, protocol
from twisted.logger import Logger

from gateway.common.clock import system_time
from gateway.config import Settings
from gateway.http.after_reads import caller_after_reads
from gateway.http.connection import SWEEP, Handler, HttpConnection
from gateway.http.refusals import Refusals
from gateway.http.shares import MAX_BUFFERED, Shares
from gateway.http.stream_writes import StreamWrites

MAX_UNREAD_STREAM = 16 * 1024 * 1024

_SPARE_CONNECTIONS = 256  # Past the limit, this many at a time are told why. The rest are just closed.

_log = Logger()


class HttpServer(protocol.ServerFactory):
    noisy = False

    def __init__(
        self,
        reactor: interfaces.IReactorTime,
        handler: Handler,
        refusals: Refusals | None = None,
        max_connections: int = Settings().max_connections,
        handle_together: Callable[[Callable[[], None]], None] = lambda handle: handle(),
    ) -> None:
        """`handle_together` is given the function that handles all the requests that have just been read."""
        self._after_reads = caller_after_reads(reactor)
        self._serve_together = partial(handle_together, self._serve_ready)
        self.stream_writes = StreamWrites(self._after_reads)
        self._ready: list[HttpConnection] = []
        self.reactor, self.handler = reactor, handler
        self.shares = Shares(reactor, max_connections)
        self.refusals = refusals or Refusals(reactor)
        self.connections: set[HttpConnection] = set()
        self.is_stopping = False
        self._unread: dict[HttpConnection, int] = {}  # Whoever fell behind first comes first.
        self._all_unread = 0
        self._emptied: defer.Deferred[None] = defer.Deferred()
        self._system_time, self._date = system_time(reactor), (0, b"")
        self._sweeper: interfaces.IDelayedCall | None = None

    def buildProtocol(self, addr: interfaces.IAddress | None) -> HttpConnection | None:
        host = getattr(addr, "host", "")
        share = self.shares.admit(host)
        if not share and len(self.connections) >= self.shares.max_connections + _SPARE_CONNECTIONS:
            self.refusals.count("no connection", host)
            return None
        connection = HttpConnection(self, share)
        self.connections.add(connection)
        if share:
            self.shares.add(connection)
        return connection

    def startFactory(self) -> None:
        self._sweeper = self.reactor.callLater(SWEEP, self._sweep)

    def stopFactory(self) -> None:
        if self._sweeper and self._sweeper.active():
            self._sweeper.cancel()

    async def finish(self, grace: float) -> None:
        """Answer the requests that are being handled, take no more, and see every connection closed."""
        self.is_stopping = True
        if self.connections:
            limit = self.reactor.callLater(grace, self._abort_all)
            for connection in list(self.connections):
                connection.finish()
            await self._emptied
            if limit.active():
                limit.cancel()
        self.shares.stop()
        self.stream_writes.stop()

    # For its connections.

    def serve_soon(self, connection: HttpConnection) -> None:
        """Reading all sockets and then handling all requests is an eighth quicker than alternating.

        The processor's caches and branch predictor then have one kind of work to learn at a time.
        """
        if not self._ready:
            self._after_reads(self._serve_together)
        self._ready.append(connection)

    def _serve_ready(self) -> None:
        ready, self._ready = self._ready, []
        for connection in ready:
            try:
                connection.serve()
            except Exception:
                _log.failure("a connection failed")
                connection.abort()

    def date_line(self) -> bytes:
        second = int(self._system_time())
        if second != self._date[0]:
            self._date = second, f"Date: {formatdate(second, usegmt=True)}\r\n".encode()
        return self._date[1]

    def count_unread(self, connection: HttpConnection, size: int) -> None:
        """Answers cannot be refused once made, so those who have not read for longest make room."""
        before = self._unread.get(connection, 0)
        self._unread[connection] = before + size
        self._all_unread += size
        if before and before + size > MAX_UNREAD_STREAM:
            connection.abort("not reading")
        while self._all_unread > MAX_BUFFERED and len(self._unread) > 1:
            next(iter(self._unread)).abort("not reading")

    def forget_unread(self, connection: HttpConnection) -> None:
        self._all_unread -= self._unread.pop(connection, 0)

    def forget(self, connection: HttpConnection) -> None:
        self.forget_unread(connection)
        self.shares.remove(connection)
        self.connections.discard(connection)
        if self.is_stopping and not self.connections and not self._emptied.called:
            self._emptied.callback(None)

    def _abort_all(self) -> None:
        for connection in list(self.connections):
            connection.abort()

    def _sweep(self) -> None:
        self.stopFactory()
        self.startFactory()
        for connection in list(self.connections):
            connection.sweep()
