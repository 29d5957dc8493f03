"""A small HTTP/1.1 server over llhttp (RFC 9112). Twisted's own costs several times the work of a push.

A connection handles its requests one at a time, in order, so pipelined ones see each other's effects.
"""

from collections import deque
from collections.abc import Callable
from email.utils import formatdate
from http import HTTPStatus
from typing import Any

import httptools
from twisted.internet import interfaces, protocol
from twisted.python.failure import Failure
from zope.interface import implementer

from gateway.api.messages import Request, Response, problem

MAX_HEAD = 64 * 1024
MAX_BODY = 8 * 1024 * 1024
MAX_UNREAD_STREAM = 16 * 1024 * 1024
PATIENCE = 120  # Seconds that a client may take over one request, or between two.

_SWEEP = 15
_MAX_PIPELINED = 32
_MAX_REPEATED_HEADER = 8192
_STATUS_LINES = {status: f"HTTP/1.1 {status} {status.phrase}\r\n".encode() for status in HTTPStatus}

Handler = Callable[[Request, Callable[[Response], None]], None]  # It responds once, now or later.


class HttpServer(protocol.ServerFactory):
    noisy = False

    def __init__(self, reactor: interfaces.IReactorTime, handler: Handler) -> None:
        self.reactor, self.handler = reactor, handler
        self.connections: set[HttpConnection] = set()
        self._date = 0, b""
        self._sweeper: interfaces.IDelayedCall | None = None

    def buildProtocol(self, addr: interfaces.IAddress | None) -> "HttpConnection":
        return HttpConnection(self)

    def startFactory(self) -> None:
        self._sweeper = self.reactor.callLater(_SWEEP, self._sweep)

    def stopFactory(self) -> None:
        if self._sweeper and self._sweeper.active():
            self._sweeper.cancel()

    def date_line(self) -> bytes:
        second = int(self.reactor.seconds())
        if second != self._date[0]:
            self._date = second, f"Date: {formatdate(second, usegmt=True)}\r\n".encode()
        return self._date[1]

    def _sweep(self) -> None:
        self.stopFactory()
        self.startFactory()
        for connection in list(self.connections):
            connection.sweep()


class _Rejected(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.response = problem(status, detail)


@implementer(interfaces.IHalfCloseableProtocol, interfaces.IPushProducer)
class HttpConnection(protocol.Protocol):
    transport: Any
    _body: bytearray | None  # None until the head is complete.

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._parser = httptools.HttpRequestParser(self)
        self._start_request()
        # Each with whether to keep the connection, and whether its client speaks only HTTP/1.0.
        self._waiting: deque[tuple[Request | Response, bool, bool]] = deque()
        self._busy = False  # The first of `_waiting` is being handled.
        self._serving = False
        self._reading = True  # False once no more requests will be taken.
        self._throttled = False
        self._input_ended = False
        self._unread: int | None = None  # Bytes written since the client stopped reading.
        self._stream_ended: Callable[[], None] | None = None
        self._chunked = False
        self._direct = True
        self._sweeps = 0

    # From Twisted.

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self, True)
        self._server.connections.add(self)

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._server.connections.discard(self)
        self._waiting.clear()
        del self._parser  # It refers back to us.
        self._reading, self._input_ended = False, True
        if self._stream_ended:
            self._stream_ended()

    def readConnectionLost(self) -> None:
        self._reading, self._input_ended = False, True
        if not self._waiting or self._stream_ended:
            self._close()

    def writeConnectionLost(self) -> None:
        """The client closes once it has read our last response."""

    def pauseProducing(self) -> None:
        self._unread = self._unread or 0

    def resumeProducing(self) -> None:
        self._unread = None
        self._serve()

    def stopProducing(self) -> None:
        """`connectionLost` follows."""

    def dataReceived(self, data: bytes) -> None:
        while self._reading:
            try:
                unfinished = self._headers if self._url else None
                self._parser.feed_data(data)
                if unfinished is self._headers:  # All of this piece belongs to one request.
                    self._count(len(data))
            except httptools.HttpParserUpgrade as upgrade:
                data = self._declined_upgrade + data[upgrade.args[0] :]
                self._parser = httptools.HttpRequestParser(self)
                continue
            except (httptools.HttpParserError, _Rejected) as error:
                cause = error if isinstance(error, _Rejected) else error.__context__
                response = (
                    cause.response if isinstance(cause, _Rejected) else problem(400, f"not HTTP: {error}")
                )
                if self._reading:
                    self._take(response, keep=False)
            break
        self._serve()

    # From the parser.

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._body is None:  # Else it is a trailer.
            name, value, headers = name.lower(), value.rstrip(), self._headers
            if name in headers:
                value = headers[name] + b", " + value
                if len(value) > _MAX_REPEATED_HEADER:
                    raise _Rejected(431, f"a repeated header is over {_MAX_REPEATED_HEADER} bytes in all")
            headers[name] = value

    def on_headers_complete(self) -> None:
        self._body = bytearray()
        length = self._headers.get(b"content-length")
        if length and int(length) > MAX_BODY:
            raise _too_large()
        expects = self._headers.get(b"expect")
        if expects and expects.lower() == b"100-continue" and not self._waiting and not self._is_old():
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, piece: bytes) -> None:
        assert self._body is not None
        self._body += piece
        if len(self._body) > MAX_BODY:
            raise _too_large()

    def on_message_complete(self) -> None:
        parser, headers = self._parser, self._headers
        method = parser.get_method()
        if method == b"CONNECT":
            raise _Rejected(405, "this is not a proxy")
        if parser.should_upgrade():
            # Java's client offers h2c unasked. llhttp then skips the body, so parse it again without.
            lines = [
                b"%b: %b\r\n" % pair for pair in headers.items() if pair[0] not in (b"upgrade", b"expect")
            ]
            self._declined_upgrade = b"%b %b HTTP/1.1\r\n%b\r\n" % (method, self._url, b"".join(lines))
        elif self._reading:
            path, _, query = self._url.partition(b"?")
            if not path.startswith(b"/"):
                path = b"/" + b"".join(path.split(b"/", 3)[3:])
            request = Request(
                method.decode(), path, query, headers, bytes(self._body or b""), self._is_abandoned
            )
            keep = parser.should_keep_alive()
            self._take(request, keep, old=(not keep or b"connection" in headers) and self._is_old())
        self._start_request()

    # From the server, and from handlers that stream.

    def sweep(self) -> None:
        if self._stream_ended:
            self.write(b":\n\n")  # A comment, in an event stream. Writing finds a client that has gone.
        elif not self._busy:
            self._sweeps += 1
            if self._sweeps * _SWEEP > PATIENCE:
                self.transport.abortConnection()

    def write(self, data: bytes) -> None:
        if self._unread is not None:
            self._unread += len(data)
            if self._unread > MAX_UNREAD_STREAM:
                self.transport.abortConnection()
                return
        self._send(b"%x\r\n%b\r\n" % (len(data), data) if self._chunked else data)

    def end(self) -> None:
        ended, self._stream_ended = self._stream_ended, None
        if ended:
            ended()
            self.write(b"")  # The last chunk.
            self._close()

    def _send(self, data: bytes) -> None:
        # Twisted's `write` waits a turn and costs two more system calls. It is needed only once the
        # socket has been full, and from then on it keeps the order.
        if self._direct:
            written = self.transport.writeSomeData(data)
            if written == len(data):
                return
            self._direct, data = False, data[written:] if isinstance(written, int) else data
        self.transport.write(data)

    def _start_request(self) -> None:
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._body = None
        self._received = 0

    def _count(self, size: int) -> None:
        """The parser keeps a header or trailer to itself until it ends, so bound what goes in."""
        self._received += size
        if self._body is None and self._received > MAX_HEAD:
            raise _Rejected(431, f"the request line and headers are over {MAX_HEAD} bytes")
        if self._received > 2 * MAX_BODY:
            raise _too_large()

    def _is_abandoned(self) -> bool:
        return self._input_ended

    def _is_old(self) -> bool:
        return self._parser.get_http_version() != "1.1"

    def _take(self, work: Request | Response, keep: bool, old: bool = False) -> None:
        self._waiting.append((work, keep, old))
        self._reading = keep
        if len(self._waiting) > _MAX_PIPELINED and not self._throttled:
            self._throttled = True
            self.transport.pauseProducing()

    def _serve(self) -> None:
        if self._serving:
            return
        self._serving = True
        while self._waiting and not self._busy and self._unread is None:
            self._busy = True
            work = self._waiting[0][0]
            if isinstance(work, Request):
                self._server.handler(work, self._respond)
            else:
                self._respond(work)
        self._serving = False
        if self._throttled and not self._waiting:
            self._throttled = False
            self.transport.resumeProducing()

    def _respond(self, response: Response) -> None:
        if not self._waiting:  # The client has gone.
            return
        work, keep, old = self._waiting[0]
        bodiless = isinstance(work, Request) and work.method == "HEAD"
        if response.stream:
            self._chunked, keep = not old, False
            framing = b"" if old else b"Transfer-Encoding: chunked\r\n"
        else:
            framing = b"" if response.status == 204 else b"Content-Length: %d\r\n" % len(response.body)
        if old or not keep:
            framing += b"Connection: keep-alive\r\n" if keep else b"Connection: close\r\n"
        self._send(
            b"%b%bContent-Type: %b\r\nX-Content-Type-Options: nosniff\r\n%b%b\r\n%b"
            % (
                _STATUS_LINES[response.status],  # type: ignore[index]
                self._server.date_line(),
                response.content_type,
                response.headers,
                framing,
                b"" if bodiless else response.body,
            )
        )
        if response.stream and not bodiless:
            self._reading = False
            self._stream_ended = response.stream(self)
            return
        self._waiting.popleft()
        self._busy, self._sweeps = False, 0
        if not keep or (self._input_ended and not self._waiting):
            self._waiting.clear()
            self._close(linger=isinstance(work, Response))
        elif self._waiting or self._throttled:
            self._serve()

    def _close(self, linger: bool = False) -> None:
        self._reading = False
        self.transport.unregisterProducer()
        if linger and not self._input_ended:
            # Closing on a client that is still sending would reset it before it read the refusal.
            self.transport.resumeProducing()
            self.transport.loseWriteConnection()
        else:
            self.transport.loseConnection()


def _too_large() -> _Rejected:
    return _Rejected(413, f"the request body is over {MAX_BODY} bytes")
