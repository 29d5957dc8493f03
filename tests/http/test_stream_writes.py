"""Writes to streams, which are gathered and, when there are many, shared with a second thread."""

import socket
from contextlib import ExitStack

import pytest

from gateway.http.stream_writes import MOST_GATHERED, SHARED_FROM, StreamWrites
from tests.support.raw_http import SUBMIT, Peer, follow_events


class Recorder:
    def __init__(self):
        self.sends = []

    def send_directly(self, data):
        self.sends.append(data)
        return len(data)


@pytest.fixture
def follow(gateway, monkeypatch):
    monkeypatch.setattr("gateway.api.operations.MAX_READERS", 2 * SHARED_FROM)
    with ExitStack() as peers:

        def follow(**options):
            return follow_events(gateway, lambda: peers.enter_context(Peer(gateway.daemon.port, **options)))

        yield follow


def chunks(peer):
    while size := int(peer.file.readline(), 16):
        data = peer.file.read(size + 2)[:-2]
        if not data.startswith((b":", b"retry:")):
            yield data


def test_several_writes_take_one_send_once_the_sockets_have_been_read():
    later, stream = [], Recorder()
    writes = StreamWrites(later.append)
    writes.add(stream, b"one")
    writes.add(stream, b"two")
    assert stream.sends == []
    [flush] = later
    flush()
    assert stream.sends == [b"onetwo"]


def test_only_so_much_is_gathered():
    writes, stream = StreamWrites(lambda _: None), Recorder()
    for data in bytes(MOST_GATHERED), b"over", b"next":
        writes.add(stream, data)
    assert stream.sends == [bytes(MOST_GATHERED) + b"over"]
    writes.flush()
    assert stream.sends[1:] == [b"next"]


def test_nothing_is_lost_or_late_while_the_system_allows_no_more_threads(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    writes, streams = StreamWrites(lambda _: None), [Recorder() for _ in range(SHARED_FROM)]

    def send(data):
        for stream in streams:
            writes.add(stream, data)
        writes.flush()

    with monkeypatch.context() as limited:
        limited.setattr("threading.Thread.start", refuse)
        send(b"one")
    send(b"two")
    writes.stop()
    assert all(stream.sends == [b"one", b"two"] for stream in streams)


@pytest.mark.parametrize("count", [3, SHARED_FROM + 20])
def test_each_stream_gets_every_write_in_order_though_one_is_full_and_one_is_lost(gateway, follow, count):
    peers, streams = zip(follow(window=4096), *(follow() for _ in range(count - 1)), strict=True)
    streams[0].transport.getHandle().setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    gateway.loop.call(streams[1].transport.getHandle().shutdown, socket.SHUT_WR)

    def event(turn, place):
        return b"%d to %d" % (turn, place) + bytes(6000)

    for turn in range(8):
        gateway.loop.call(lambda turn=turn: [each.write(event(turn, n)) for n, each in enumerate(streams)])
    assert gateway.loop.call(lambda: streams[0]._socket) != "direct"
    gateway.loop.call(lambda: [each.end() for each in streams])
    for place, peer in enumerate(peers):
        if place != 1:
            assert list(chunks(peer)) == [event(turn, place) for turn in range(8)]


def test_a_stream_that_ends_at_once_still_gets_what_was_written(gateway, follow):
    peer, stream = follow()
    gateway.loop.call(lambda: (stream.write(b"last"), stream.end()))
    assert list(chunks(peer)) == [b"last"]


def test_a_stream_has_the_event_before_the_caller_has_the_answer(gateway, follow, monkeypatch):
    peer, _ = follow()
    monkeypatch.setattr(gateway.daemon.http.stream_writes, "_after_reads", lambda _: None)
    with Peer(gateway.daemon.port) as caller:
        assert caller.ask(SUBMIT)[0] == 202
    assert b"alice" in next(chunks(peer))
