"""One HTTP/1.1 connection (RFC 9112). It handles its requests one at a time, in order, so pipelined ones see
each other's effects.

Requests go from the parser to a queue, and from there to the handler. Each end of that queue has a state,
and so has the socket's send buffer:

    input       what arrives is             ends when                               and becomes
    refusing    answered with 503           anything arrives                        discarding
    reading     parsed                      the queue holds 64 KiB                  paused
                                            a request is the last, or is rejected   discarding
    paused      left in the socket          the queue is empty                      reading
    discarding  thrown away
    ended       (the client has closed its side, which it may do in any state)

    output      the first in the queue is   ends when                               and becomes
    idle        not yet begun, if any       its turn comes                          calling
                                            the queue is empty, and no more comes   closing
    calling     with the handler            the handler returns                     handling
    handling    with the handler            the handler responds (or in `calling`)  idle, or streaming
    streaming   answered without end        either side ends the stream             closing
    closing     (none)                      the client has taken all that was sent  closed
    closed      (lost or aborted, which may happen in any state)

    socket      what is sent goes           ends when                               and becomes
    direct      straight to the kernel      the kernel takes less than all          buffered
    buffered    to Twisted's buffer         that is full                            stalled
    stalled     there; no request begins    the client has read it all              buffered

A connection past the server's limit starts as `refusing`, and one under TLS as `buffered`. While a stream
is `direct`, `stream_writes` sends for it.
"""

from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Literal

from twisted.internet import interfaces, protocol, tcp
from twisted.python.failure import Failure
from zope.interface import implementer

from gateway.http.messages import Request, Response
from gateway.http.parser import SMALL, Rejected, RequestParser
from gateway.http.shares import Share
from gateway.http.stream_writes import unsent_of

if TYPE_CHECKING:
    from gateway.http.server import HttpServer

TIMEOUT = 120  # Seconds that a client may take over one request or answer, or between two.
SWEEP = 15

_REQUEST_COST = 1024  # About what a parsed request takes, beyond its bytes.
_READ_AHEAD = 64 * 1024  # Also the most that Twisted reads at once.
_ANSWERS_IN_A_ROW = 16
_STATUS_LINES = {status: f"HTTP/1.1 {status} {status.phrase}\r\n".encode() for status in HTTPStatus}

Handler = Callable[[Request, Callable[[Response], None]], None]  # It responds once, now or later.

_Input = Literal["refusing", "reading", "paused", "discarding", "ended"]
_Output = Literal["idle", "calling", "handling", "streaming", "closing", "closed"]
_Socket = Literal["direct", "buffered", "stalled"]


@implementer(interfaces.IHalfCloseableProtocol, interfaces.IHandshakeListener, interfaces.IPushProducer)
class HttpConnection(protocol.Protocol):
    transport: Any
    send_directly: Callable[[bytes], int]

    def __init__(self, server: "HttpServer", share: Share | None) -> None:
        """`share` is that of the client's address, or None if there is no room for this connection."""
        self._server, self._shares, self.share = server, server.shares, share or Share("")
        self._input: _Input = "reading" if share else "refusing"
        self._output: _Output = "idle"
        self._socket: _Socket = "buffered"
        self._parser, self._writes = RequestParser(self), server.stream_writes
        # Each with whether to keep the connection, and whether its client speaks only HTTP/1.0.
        self._queue: deque[tuple[Request | Response, bool, bool]] = deque()
        self._stream_ended: Callable[[], None] | None = None
        self._is_chunked = False  # Of the stream.
        self._sweeps = 0 if share else TIMEOUT // SWEEP  # Since the client last did its part.
        self._uncounted = 0  # Bytes that have just been read, and are not yet in `held`.
        self.held = 0  # Bytes of requests that are arriving or waiting for their answers.
        self.received = 0  # All that has ever been held.
        self.client_domain: str | None = None

    # From Twisted.

    def connectionMade(self) -> None:
        if isinstance(self.transport, tcp.Connection):  # Under TLS, that would bypass the cipher.
            self._socket, self.send_directly = "direct", self.transport.getHandle().send
        self._peer = self.transport.getPeer().host
        self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self, True)

    def handshakeCompleted(self) -> None:
        self.client_domain = self.transport.client_domain()

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._input, self._output = "ended", "closed"
        self._drop_requests()
        self._parser.close()
        ended, self._stream_ended = self._stream_ended, None
        if ended:
            ended()
        self._server.forget(self)

    def readConnectionLost(self) -> None:
        self._input = "ended"
        if self._output == "streaming":
            self.end()
        elif not self._queue:
            self._close()

    def writeConnectionLost(self) -> None:
        """The client closes once it has read our last response."""

    def pauseProducing(self) -> None:
        self._socket = "stalled"

    def resumeProducing(self) -> None:
        self._socket, self._sweeps = "buffered", 0
        self._server.forget_unread(self)
        self.serve()

    def stopProducing(self) -> None:
        """`connectionLost` follows."""

    def dataReceived(self, data: bytes) -> None:
        if self._input in ("reading", "paused"):  # TLS gives the rest of a read even after the pause.
            if not self.held:  # A request begins.
                self._sweeps = 0
            self._uncounted = size = len(data)
            try:
                self._parser.feed(data, size)
                if self._uncounted:
                    self._hold(0)
            except Rejected as rejection:
                if self._input in ("reading", "paused"):  # Else it came after the last request.
                    self._reject(rejection)
        elif self._input == "refusing":
            self._reject(Rejected(503, f"the gateway has {self._shares.max_connections} connections open"))
        self._server.serve_soon(self)

    # From the parser.

    def expect_body(self, length: int) -> None:
        if self._input in ("reading", "paused"):
            self._shares.make_room(self, length)

    def take(self, request: Request, keep: bool, old: bool) -> None:
        if self._input not in ("reading", "paused"):
            return
        self._hold(_REQUEST_COST)
        self._queue.append((request, keep, old))
        if not keep:
            self._discard_input()
        elif self.held > _READ_AHEAD and self._input == "reading":
            self._input = "paused"
            self.transport.pauseProducing()

    def is_abandoned(self) -> bool:
        return self._input == "ended"

    # From the server.

    @property
    def is_being_handled(self) -> bool:
        return self._output in ("calling", "handling")

    @property
    def waits_for_client(self) -> bool:
        """Whether only the client can move it on, by sending or by reading."""
        return self._output == "idle" and (self._socket == "stalled" or not self._queue)

    def serve(self) -> None:
        """Handle what is in the queue, as far as can be done now."""
        room = _ANSWERS_IN_A_ROW
        while self._queue and self._output == "idle" and self._socket != "stalled":
            if not room:  # Other connections get their turn.
                self._server.serve_soon(self)
                return
            self._output, room = "calling", room - 1
            work = self._queue[0][0]
            if isinstance(work, Request):
                self._server.handler(work, self._respond)
            else:
                self._respond(work)
            if self._output == "calling":
                self._output = "handling"
        if not self._queue and self._output == "idle":
            if self._parser.expects_continue:
                self._parser.expects_continue = False
                self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
            if self._input == "paused":
                self._input = "reading"
                self.transport.resumeProducing()

    def sweep(self) -> None:
        """Called every `SWEEP` seconds, to close the connection if its client has run out of time."""
        if self._output == "streaming" and self._socket != "stalled":
            self.write(b":\n\n")  # A comment, in an event stream. Writing finds a client that has gone.
        elif not self.is_being_handled:
            self._sweeps += 1
            if self._sweeps * SWEEP > TIMEOUT:
                self.dismiss(Rejected(408, f"the request took over {TIMEOUT} seconds to arrive"))
                self._sweeps = TIMEOUT // SWEEP

    def dismiss(self, rejection: Rejected) -> None:
        """Free what it holds now and close, saying why if the client can be told."""
        if self._socket == "stalled":
            self.abort("not reading")
        elif self._output == "idle":
            self._leave(rejection)
        else:
            self.abort()

    def finish(self) -> None:
        """The gateway is stopping. `Connection: close` tells a client that its later requests were unread."""
        if self._output == "streaming":
            self.end()
        elif self._output == "idle":
            self._leave(Rejected(503, "the gateway is stopping"))
        elif self.is_being_handled:
            work, _, old = self._queue[0]
            self._queue = deque([(work, False, old)])
            self._discard_input()

    def abort(self, cause: str | None = None) -> None:
        self._server.forget_unread(self)
        if self._output != "closed":
            self._input, self._output = "ended", "closed"
            self._drop_requests()
            self.transport.abortConnection()
            if cause:
                self.count_refusal(cause)

    def count_refusal(self, cause: str) -> None:
        self._server.refusals.count(cause, self._peer)

    # From handlers that stream.

    def write(self, data: bytes) -> None:
        if self._output == "streaming":
            data = b"%x\r\n%b\r\n" % (len(data), data) if self._is_chunked else data
            if self._socket == "direct":
                self._writes.add(self, data)
            else:
                self.send_rest(data)

    def end(self) -> None:
        ended, self._stream_ended = self._stream_ended, None
        if ended:
            ended()
            self.write(b"")  # The last chunk.
            self._writes.flush()
            self._close()

    # Input.

    def _hold(self, extra: int) -> None:
        size, self._uncounted, shares = self._uncounted + extra, 0, self._shares
        self.received += size
        self.held += size
        self.share.held += size
        shares.held += size
        if shares.held > shares.watch_above:
            shares.watch()
            if self.held > SMALL:
                shares.make_room(self, 0)

    def _release(self) -> None:
        """Stop counting the requests that were in the queue. The next one may have begun to arrive."""
        freed = max(0, self.held - self._parser.received - _READ_AHEAD) if self._parser.url else self.held
        self.held -= freed
        self.share.held -= freed
        self._shares.held -= freed

    def _drop_requests(self) -> None:
        self._queue.clear()
        self._parser.start_request()
        self._release()

    def _discard_input(self) -> None:
        if self._input == "paused":
            self.transport.resumeProducing()
        if self._input != "ended":
            self._input = "discarding"

    def _reject(self, rejection: Rejected) -> None:
        self._parser.start_request()
        self._queue.append((rejection.response, False, False))
        self._discard_input()

    def _leave(self, rejection: Rejected) -> None:
        """Close an idle connection, saying why if a request is under way."""
        if self.held:
            self._drop_requests()
            self._reject(rejection)
            self.serve()
        else:
            self._close()

    # Output.

    def _respond(self, response: Response) -> None:
        if self._writes.waiting:  # Whoever has an answer can count on the streams having had its events.
            self._writes.flush()
        if self._output == "closed":
            return
        (work, keep, old), is_late = self._queue.popleft(), self._output == "handling"
        if response.status >= 400 or response.stands_for:
            self.count_refusal(str(response.stands_for or response.status))
        bodiless = isinstance(work, Request) and work.method == "HEAD"
        if response.stream:
            self._is_chunked, keep = not old, False
            framing = b"" if old else b"Transfer-Encoding: chunked\r\n"
        else:
            framing = b"" if response.status == 204 else b"Content-Length: %d\r\n" % len(response.body)
        if old or not keep:
            framing += b"Connection: keep-alive\r\n" if keep else b"Connection: close\r\n"
        self._output, self._sweeps = "idle", 0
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
        if self._output != "idle":  # Sending has aborted it.
            return
        if not keep:
            self._drop_requests()
            if response.stream and not bodiless:
                self._start_stream(response.stream)
            else:
                self._close(linger=isinstance(work, Response) or self._server.is_stopping)
            return
        if not self._queue:
            self._release()
            if self._input == "ended":
                self._close()
        if is_late and (self._queue or self._input == "paused" or self._parser.expects_continue):
            self._server.serve_soon(self)  # Not now, since the batch that has answered may have more to do.

    def _start_stream(self, start: Callable[["HttpConnection"], Callable[[], None]]) -> None:
        self._output = "streaming"
        self._discard_input()
        self._stream_ended = start(self)
        if self._server.is_stopping or self._input == "ended":
            self.end()

    def _send(self, data: bytes) -> None:
        # Twisted's `write` waits a turn and costs two more system calls. It is needed only once the
        # socket has been full, and from then on it keeps the order.
        if rest := unsent_of(self, data) if self._socket == "direct" else data:
            self.send_rest(rest)

    def send_rest(self, data: bytes) -> None:
        if self._socket == "direct":
            self._socket = "buffered"
        if self._output != "closed":
            self.transport.write(data)
            if self._socket == "stalled":
                self._server.count_unread(self, len(data))

    def _close(self, linger: bool = False) -> None:
        if self._output == "closed":
            return
        self._output = "closing"
        self._discard_input()
        self.transport.unregisterProducer()
        if linger and self._input != "ended":
            # Closing on a client that is still sending would reset it before it read the refusal.
            self.transport.loseWriteConnection()
        else:
            self.transport.loseConnection()
