"""HTTP/1.1 itself, over raw sockets."""

import http.client
import json
import socket

import pytest

from gateway.api import server

BODY = json.dumps({"subscriber": "alice", "alert": {"title": "hi"}}).encode()
POST = b"POST /v1/notifications HTTP/1.1\r\nHost: localhost\r\n"
SUBMIT = POST + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
LIST = b"GET /v1/notifications HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Peer:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send, self.file = self.socket.sendall, self.socket.makefile("rb")

    def response(self, bodiless=False):
        status = int(self.file.readline().split()[1])
        headers = http.client.parse_headers(self.file)
        return status, headers, b"" if bodiless else self.file.read(int(headers.get("Content-Length", 0)))

    def is_closed(self):
        return self.file.read() == b""


@pytest.fixture
def peer(gateway):
    connected = Peer(gateway.daemon.port)
    with connected.socket, connected.file:
        yield connected


def test_pipelined_requests_are_answered_in_order_and_see_each_other(peer):
    peer.send((SUBMIT + LIST) * 60)
    for count in range(1, 61):
        assert peer.response()[0] == 202
        assert len(json.loads(peer.response()[2])["notifications"]) == count


def test_a_client_that_reads_late_gets_every_byte(peer):
    peer.send(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 600)
    assert len({peer.response()[2] for _ in range(600)}) == 1


def test_a_request_may_come_a_byte_at_a_time(peer):
    for byte in SUBMIT:
        peer.send(bytes([byte]))
    assert peer.response()[0] == 202


def test_a_chunked_body_is_read_and_its_trailers_are_not_headers(peer):
    chunks = b"5\r\n%b\r\n%x\r\n%b\r\n0\r\nX-Service: late\r\n\r\n" % (BODY[:5], len(BODY) - 5, BODY[5:])
    peer.send(POST + b"Transfer-Encoding: chunked\r\n\r\n" + chunks)
    assert json.loads(peer.response()[2])["service"] == "default"


def test_expect_continue_is_answered_before_the_body(peer):
    peer.send(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
    assert peer.response()[0] == 100
    peer.send(BODY)
    assert peer.response()[0] == 202


def test_an_offer_to_upgrade_is_declined_and_the_body_still_read(peer):
    peer.send(SUBMIT.replace(b"Host:", b"Connection: Upgrade\r\nUpgrade: h2c\r\nHost:") + LIST)
    assert [peer.response()[0] for _ in range(2)] == [202, 200]


def test_head_has_the_length_and_no_body(peer):
    peer.send(b"HEAD /healthz HTTP/1.1\r\n\r\nGET http://localhost/healthz HTTP/1.1\r\n\r\n")
    assert int(peer.response(bodiless=True)[1]["Content-Length"]) == len(peer.response()[2])


def test_http_1_0_closes_unless_asked_to_keep_alive(peer):
    peer.send(b"GET /healthz HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /healthz HTTP/1.0\r\n\r\n")
    assert [peer.response()[1]["Connection"] for _ in range(2)] == ["keep-alive", "close"]
    assert peer.is_closed()


def test_a_half_closed_connection_is_still_answered(peer):
    peer.send(SUBMIT * 2)
    peer.socket.shutdown(socket.SHUT_WR)
    assert [peer.response()[0] for _ in range(2)] == [202, 202]
    assert peer.is_closed()


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"CONNECT localhost:80 HTTP/1.1\r\n\r\n", 405),
        (POST + b"Content-Length: 9000000\r\n\r\n" + bytes(9_000_000), 413),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n900000\r\n" + bytes(0x900000), 413),
        (POST + b"A: b\r\n" * 40_000, 431),
        (POST + b"A: " + b"b" * 1_000_000, 431),
        (b"GET /" + b"a" * 200_000, 431),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_refused_after_what_came_before(peer, request_, status):
    peer.send(SUBMIT + request_)
    assert [peer.response()[0] for _ in range(2)] == [202, status]
    assert peer.is_closed()


def test_a_client_that_dawdles_is_dropped(gateway, peer):
    peer.send(LIST + POST)
    peer.response()
    for _ in range(server.PATIENCE // 15 + 1):
        gateway.loop.call(gateway.daemon._http._sweep)
    with pytest.raises(ConnectionResetError):
        peer.file.read()


def test_an_event_reader_that_leaves_is_forgotten(gateway, peer):
    peer.send(b"GET /v1/events HTTP/1.1\r\n\r\n")
    assert peer.response(bodiless=True)[1]["Content-Type"] == "text/event-stream"
    peer.socket.shutdown(socket.SHUT_WR)
    peer.file.read()
    assert gateway.loop.call(lambda: gateway.daemon.gateway.trace.listeners) == []
