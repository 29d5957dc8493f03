"""An HTTP client that sends exactly the bytes it is given."""

import http.client
import json
import socket

BODY = json.dumps({"subscriber": "alice", "alert": {"title": "hi"}}).encode()
POST = b"POST /v1/notifications HTTP/1.1\r\nHost: localhost\r\n"
SUBMIT = POST + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
LIST = b"GET /v1/notifications HTTP/1.1\r\nHost: localhost\r\n\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"
EVENTS = b"GET /v1/events HTTP/1.1\r\n\r\n"


class Peer:
    def __init__(self, port, tls=None, window=None, source=None):
        """`tls` is a context. A small `window` lets the server feel sooner that it is not being read."""
        self.socket = socket.socket()
        self.socket.settimeout(60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        if source:
            self.socket.bind((source, 0))
        self.socket.connect(("127.0.0.1", port))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.send, self.file = self.socket.sendall, self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def response(self, bodiless=False):
        status = int(self.file.readline().split()[1])
        headers = http.client.parse_headers(self.file)
        return status, headers, b"" if bodiless else self.file.read(int(headers.get("Content-Length", 0)))

    def ask(self, request):
        self.send(request)
        return self.response()

    def stop_sending(self):
        socket.socket.shutdown(self.socket, socket.SHUT_WR)  # `SSLSocket`'s own would stop decrypting too.

    def is_closed(self):
        return self.file.read() == b""


def follow_events(gateway, connect):
    """Opens an event stream from the peer that `connect` makes. Gives that, and the server's connection."""
    before = gateway.loop.call(gateway.daemon.http.connections.copy)
    peer = connect()
    peer.send(EVENTS)
    assert peer.response(bodiless=True)[0] == 200
    [ours] = gateway.loop.call(gateway.daemon.http.connections.difference, before)
    return peer, ours
