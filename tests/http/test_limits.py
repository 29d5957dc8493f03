"""The HTTP server past its limits. The shared ones are lowered here; `floods` meets the real ones."""

import json
import socket
import time
from functools import partial
from urllib.parse import urlencode

import pytest
from twisted.internet import task

from gateway.config import Settings
from gateway.http import admission, connection, parser, server, shares
from gateway.http.messages import Request
from gateway.origin.worker import MAX_INLINE
from gateway.schema import MAX_BATCH
from gateway.wire.wap import wsp
from tests.pap import initiator as pap
from tests.support.raw_http import BODY, HEALTH, POST, SUBMIT, Peer, follow_events

KIB = 1024
ELSEWHERE = "127.0.0.2"


def post(body, length=None):
    return POST + b"Content-Length: %d\r\n\r\n%b" % (length or len(body), body)


@pytest.fixture
def connect(gateway):
    peers = []

    def connect(**options):
        peers.append(Peer(gateway.daemon.port, **options))
        return peers[-1]

    yield connect
    for peer in peers:
        peer.close()


def until(gateway, condition):
    """Each look takes a turn of the gateway's reactor."""
    assert any(gateway.loop.call(condition) for _ in range(100_000))


def refused(gateway):
    return gateway.loop.call(lambda: dict(gateway.daemon.http.refusals.totals))


def is_turned_away(response):
    return response[0] == 503 and response[1]["Retry-After"] == "1"


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (b"[%b]" % b",".join([BODY] * (MAX_BATCH + 1)), 413, "more than 10000 notifications"),
        (b'{"alert": {"data": ' + b"[" * 1_000_000, 400, "nested too deeply"),
        (b'{"alert": {"data": ' + b'{"a":' * 1_000_000, 400, "nested too deeply"),
        (b'{"ttl": ' + b"9" * 1_000_000 + b"}", 400, "ttl: "),
        (b'{"' + b"a" * 1_000_000 + b'": 1}', 400, "unknown field"),
    ],
    ids=range(5),
)
def test_an_outsize_body_gets_a_short_answer(connect, body, status, detail):
    code, _, answer = connect().ask(post(body))
    assert (code, len(answer) < 300) == (status, True)
    assert detail in json.loads(answer)["detail"]


def test_a_body_of_the_largest_size_is_taken(gateway, connect):
    assert connect().ask(post(BODY.ljust(parser.MAX_BODY)))[0] == 202
    assert gateway.loop.call(lambda: gateway.daemon.http.shares.held) == 0


def array(_):
    return b"/v1/notifications", b"", b"[%b,%b]" % (BODY, BODY)


def multicast(id, content=None):
    control = pap.control("push-message", [pap.ALICE, pap.BOB], push_id=id)
    return b"/pap", b"", pap.multipart(control, content or pap.si())


def large_multicast(id):
    deck = f"<wml><card><p>{'Low tide. ' * (MAX_INLINE // 10)}</p></card></wml>"
    return multicast(id, pap.part("text/vnd.wap.wml", deck))


def sendsms(_):
    push = wsp.connectionless(1, wsp.Push("text/plain", (), b"Low tide"))
    fields = {"to": "15550100 15550101", "udh": bytes.fromhex("0605040b8423f0"), "text": push}
    return b"/cgi-bin/sendsms", urlencode(fields).encode(), b""


@pytest.mark.parametrize("to_two", [array, multicast, large_multicast, sendsms])
def test_only_so_many_notifications_are_stored_at_once(gateway, monkeypatch, to_two):
    monkeypatch.setattr(admission, "MAX_UNDER_WAY", 5)
    answers = {}

    def in_one_turn(requests):
        for index, (path, query, body) in enumerate(requests):
            headers = {b"content-type": pap.MULTIPART.encode()} if body else {}
            request = Request("POST" if body else "GET", path, query, headers, body, bool)
            gateway.daemon.http.handler(request, partial(answers.__setitem__, index))

    for ids in "123", "456":  # The second time shows that the first are counted no longer.
        answers.clear()
        requests = [*map(to_two, ids), (b"/v1/notifications", b"", BODY)]
        gateway.loop.call(gateway.daemon._handle_together, partial(in_one_turn, requests))
        until(gateway, lambda: len(answers) == 4)
        statuses = [answers[index].stands_for or answers[index].status for index in range(4)]
        assert (sorted(statuses[:3]), statuses[3]) == ([202, 202, 503], 202)


class TestConnections:
    @pytest.fixture
    def gateway(self, make_gateway):
        return make_gateway(settings=Settings(max_connections=3))

    def test_one_too_many_is_told_to_come_back_and_can(self, gateway, connect):
        peers = [connect() for _ in range(4)]
        assert [peer.ask(HEALTH)[0] for peer in peers[:3]] == [200] * 3
        assert is_turned_away(peers[3].ask(SUBMIT))
        assert peers[3].is_closed()
        peers[0].close(), peers[3].close()
        until(gateway, lambda: len(gateway.daemon.http.connections) == 2)
        assert connect().ask(HEALTH)[0] == 200

    def test_those_turned_away_are_bounded_too(self, gateway, connect, monkeypatch):
        monkeypatch.setattr(server, "_SPARE_CONNECTIONS", 2)
        peers = [connect() for _ in range(6)]
        assert peers[5].is_closed()
        gateway.loop.call(gateway.daemon.http._sweep)
        assert [peer.is_closed() for peer in peers[3:5]] == [True, True]
        assert peers[0].ask(HEALTH)[0] == 200

    def test_an_address_that_has_them_all_gives_up_its_oldest_to_another(self, gateway, connect):
        greedy = [connect() for _ in range(3)]
        assert [peer.ask(HEALTH)[0] for peer in greedy] == [200] * 3
        assert connect(source=ELSEWHERE).ask(HEALTH)[0] == 200
        assert refused(gateway) == {"over its share": 1}
        assert [peer.ask(HEALTH)[0] for peer in greedy[1:]] == [200] * 2
        assert is_turned_away(connect().ask(HEALTH))
        assert is_turned_away(connect(source=ELSEWHERE).ask(HEALTH))  # Else they would swap for ever.

    def test_even_when_it_has_the_spare_ones_too(self, connect, monkeypatch):
        monkeypatch.setattr(server, "_SPARE_CONNECTIONS", 2)
        assert [connect() for _ in range(6)][5].is_closed()
        assert connect(source=ELSEWHERE).ask(HEALTH)[0] == 200


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("2001:db8::1", "2001:db8::ffff:2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("fe80::1%eth0", "fe80::2%eth0", True),
    ],
)
def test_an_ipv6_network_counts_as_one_address(one, other, same):
    admit = shares.Shares(task.Clock(), 10).admit
    assert (admit(one).address == admit(other).address) == same


class TestStalledUploads:
    """At the real limits."""

    def upload_until_taken(self, connect, between=lambda: None):
        for _ in range(100):
            if (status := connect().ask(post(BODY.ljust(1000 * KIB)))[0]) != 503:
                return status
            between()
            time.sleep(0.1)
        return 503

    @pytest.mark.parametrize("drip", [b"", b" "], ids=["silent", "dripping"])
    def test_one_of_eight_is_dropped_to_make_room(self, gateway, connect, drip):
        size, peers = parser.MAX_BODY - 10 * KIB, [connect() for _ in range(8)]
        for peer in peers:
            peer.send(post(BODY.ljust(size - 200), size))
        until(gateway, lambda: gateway.daemon.http.shares.held > 8 * (size - 200))
        assert self.upload_until_taken(connect, lambda: [peer.send(drip) for peer in peers]) == 202
        assert sorted(peer.ask(b" " * 200)[0] for peer in peers) == [202] * 7 + [408]


class TestBufferedRequests:
    @pytest.fixture
    def hoarder(self, gateway, connect, monkeypatch):
        """It has sent all but one byte of a request that takes nearly all the room."""
        monkeypatch.setattr(shares, "MAX_BUFFERED", 1000 * KIB)
        monkeypatch.setattr(shares, "_CHECK_EVERY", 3600)
        gateway.daemon.http.shares.watch_above = 500 * KIB
        peer = connect()
        peer.send(post(BODY.ljust(900 * KIB), 900 * KIB + 1))
        until(gateway, lambda: gateway.daemon.http.shares.held > 900 * KIB)
        return peer

    def test_a_large_request_is_turned_away_before_its_body_until_there_is_room(self, hoarder, connect):
        assert is_turned_away(connect().ask(post(b"", 200 * KIB)))
        assert hoarder.ask(b" ")[0] == 202
        assert connect().ask(post(BODY.ljust(200 * KIB)))[0] == 202

    def test_a_chunked_one_is_turned_away_as_it_grows(self, hoarder, connect):
        chunked = POST + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b" % (200 * KIB, bytes(200 * KIB))
        assert is_turned_away(connect().ask(chunked))

    def test_a_pipeline_is_answered_as_far_as_it_fitted(self, gateway, hoarder, connect):
        peer = connect()
        peer.send(SUBMIT * 300)
        accepted = 0
        while (response := peer.response())[0] == 202:
            accepted += 1
        assert is_turned_away(response)
        assert accepted == len(list(gateway.notifications())) > 0

    def test_small_requests_go_on_when_there_is_no_room_at_all(self, hoarder, connect, monkeypatch):
        monkeypatch.setattr(shares, "MAX_BUFFERED", 0)
        assert connect().ask(SUBMIT)[0] == 202

    def test_an_address_that_has_most_makes_room_for_another(self, hoarder, connect):
        assert connect(source=ELSEWHERE).ask(post(BODY.ljust(200 * KIB)))[0] == 202
        assert is_turned_away(hoarder.response())

    def test_but_not_for_one_that_would_then_have_more(self, hoarder, connect):
        assert is_turned_away(connect(source=ELSEWHERE).ask(post(b"", 950 * KIB)))
        assert hoarder.ask(b" ")[0] == 202

    @pytest.mark.parametrize(("piece", "status"), [(20 * KIB, 503), (KIB, 202)])
    def test_an_upload_keeps_its_room_only_while_it_moves(self, gateway, hoarder, connect, piece, status):
        hoarder.ask(b" ")
        hoarder.send(post(BODY.ljust(600 * KIB), 900 * KIB))
        room = gateway.daemon.http.shares
        for step in range(1, 7):
            hoarder.send(b" " * piece)
            until(gateway, lambda step=step: room.held > 600 * KIB + step * piece)
            if step < 6:
                gateway.loop.call(lambda: (room.stop(), room._check()))
        assert connect().ask(post(BODY.ljust(500 * KIB)))[0] == status

    def test_the_room_comes_back_when_a_client_vanishes(self, gateway, hoarder):
        hoarder.close()
        until(gateway, lambda: gateway.daemon.http.shares.held == 0)


class TestReaders:
    @pytest.fixture
    def follow(self, gateway, connect):
        def follow():
            _, ours = follow_events(gateway, partial(connect, window=4096))
            ours.transport.getHandle().setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
            return ours

        return follow

    def write(self, gateway, stream, size):
        gateway.loop.call(lambda: [stream.write(bytes(KIB)) for _ in range(size // KIB)])

    def test_one_that_does_not_read_is_dropped(self, gateway, follow):
        stream = follow()
        self.write(gateway, stream, server.MAX_UNREAD_STREAM - 200 * KIB)
        assert refused(gateway) == {}
        self.write(gateway, stream, 400 * KIB)
        until(gateway, lambda: not gateway.daemon.gateway.trace.listeners)
        assert refused(gateway) == {"not reading": 1}

    def test_so_is_one_that_stays_a_little_behind_for_two_minutes(self, gateway, follow):
        stalled, healthy = follow(), follow()
        self.write(gateway, stalled, 200 * KIB)
        for _ in range(connection.TIMEOUT // connection.SWEEP + 1):
            gateway.loop.call(gateway.daemon.http._sweep)
        until(gateway, lambda: gateway.daemon.http.connections == {healthy})

    def test_when_many_are_behind_the_first_to_fall_behind_makes_room(self, gateway, follow, monkeypatch):
        monkeypatch.setattr(server, "MAX_BUFFERED", 1000 * KIB)
        streams = [follow() for _ in range(3)]
        for stream in streams:
            self.write(gateway, stream, 500 * KIB)
        until(gateway, lambda: gateway.daemon.http.connections == set(streams[1:]))


def test_a_long_pipeline_does_not_keep_others_waiting(gateway, connect):
    served, http = [], gateway.daemon.http
    handler, greedy, modest = http.handler, connect(), connect()
    greedy.ask(HEALTH), modest.ask(HEALTH)

    def note(request, respond):
        served.append(request.path)
        if len(served) == 1:
            modest.send(b"GET /v1/info HTTP/1.1\r\n\r\n")
        handler(request, respond)

    http.handler = note
    greedy.send(HEALTH * 200)
    assert {greedy.response()[0] for _ in range(200)} == {200}
    assert served.index(b"/v1/info") < 50


def test_refusals_are_in_the_metrics(connect):
    peer = connect()
    peer.ask(post(b"{"))
    assert b'wapgate_refused_total{cause="400"} 1.0' in peer.ask(b"GET /metrics HTTP/1.1\r\n\r\n")[2]
