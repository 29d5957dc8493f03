"""Requests that are read together take their handlers' steps together, once all sockets have been read."""

import socket

import pytest
from twisted.internet.pollreactor import PollReactor

from gateway.common.errors import Conflict
from gateway.http.access import Access
from gateway.http.after_reads import call_after_reads, caller_after_reads
from gateway.http.messages import Request
from gateway.http.router import Route, Router


class Site:
    def __init__(self):
        self.steps, self.statuses = [], {}
        route = Route(method="GET", path="/{id}", handler=self._handle, who="anyone")
        self.router = Router(Access({}, False, (), None), [route])

    def get(self, *names):
        for name in names:
            request = Request("GET", f"/{name}".encode(), b"", {}, b"", lambda: False)
            self.router(request, lambda response, name=name: self.statuses.update({name: response.status}))

    def _handle(self, call):
        self.steps.append(f"{call.id} 1")
        yield
        if call.id == "refused":
            raise Conflict("no")
        self.steps.append(f"{call.id} 2")
        call.answer(call.id)


def test_requests_take_each_step_together_and_otherwise_at_once():
    site = Site()
    site.router.together(lambda: site.get("a", "b"))
    site.get("c", "d")
    assert site.steps == ["a 1", "b 1", "a 2", "b 2", "c 1", "c 2", "d 1", "d 2"]


def test_a_refusal_in_a_later_step_is_that_requests_alone():
    site = Site()
    site.router.together(lambda: site.get("a", "refused", "b"))
    assert site.statuses == {"a": 200, "refused": 409, "b": 200}


class Reader:
    def __init__(self, on_read):
        self.ours, self.theirs = socket.socketpair()
        self.theirs.send(b"x")
        self.fileno, self._on_read = self.ours.fileno, on_read

    def doRead(self):
        self.ours.recv(1)
        self._on_read()

    def logPrefix(self):
        return ""


@pytest.mark.parametrize("prepare", [call_after_reads, lambda reactor: None], ids=["prepared", "plain"])
def test_a_call_waits_for_every_read(prepare):
    reactor, events = PollReactor(), []
    prepare(reactor)
    after_reads = caller_after_reads(reactor)

    def read():
        events.append("read")
        after_reads(lambda: (events.append("call"), after_reads(lambda: events.append("added"))))

    readers = [Reader(read), Reader(read)]
    for reader in readers:
        reactor.addReader(reader)
    for _ in range(3):
        reactor.iterate(0)
    assert events == ["read", "read", "call", "call", "added", "added"]
    for reader in readers:
        reader.ours.close()
        reader.theirs.close()
    reactor.waker.connectionLost(None)
