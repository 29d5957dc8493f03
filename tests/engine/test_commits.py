"""Batches, and what happens when their commit fails."""

import pytest

from gateway.core.notification import Content
from gateway.store.engine import StoreError
from gateway.store.subscribers import Profile
from gateway.wire.pap import requests as pap
from gateway.wire.pap.content import prepare
from tests.pap import initiator as pi
from tests.support.in_memory import SERVICE, InMemoryGateway

pytestmark = pytest.mark.both_stores

URL = "http://127.0.0.1:8000/quote.hdml"


def test_all_that_arrives_in_one_turn_shares_one_commit():
    table = InMemoryGateway()
    before, gateway = table.gateway.batcher.commits, table.gateway
    for n in range(50):
        draft = gateway.validator.check(SERVICE, f"s{n}", Content(URL, invalidate="url"), 0)
        gateway.notifications.submit([(draft, None)], len)
    table.reactor.advance(0)
    assert (gateway.statistics.accepted, gateway.batcher.commits - before) == (50, 1)


def test_a_final_state_is_committed_within_twenty_milliseconds():
    table = InMemoryGateway()
    table.send(URL, "hi")
    table.carry_all()
    if not table.database.is_shared:
        assert table.database.one("SELECT state FROM outcomes") is None
    table.reactor.advance(0.02)
    assert (table.database.one("SELECT state FROM outcomes"), table.database.is_dirty) == (
        ("delivered",),
        False,
    )


def test_a_failed_commit_is_refused_sends_nothing_and_is_undone():
    table = InMemoryGateway()
    old, other = table.send(URL, "old", invalidate="url"), table.send(f"{URL}?2", "other")
    table.to_phone(frame for frame in table.from_gateway() if frame.label.id == other.id)
    table.refuse_writes()
    table.to_gateway(table.from_phone())
    assert table.send(URL, "new").check(StoreError)
    table.wait(3)
    assert (table.from_gateway(), bool(table.gateway.batcher.failure)) == ([], True)

    table.refuse_writes(False)
    table.wait(1)
    table.carry_all()
    assert (table.gateway.batcher.failure, table.signals) == (None, ["other", "old"])
    assert [table.status(each).state for each in (old, other)] == ["delivered", "delivered"]
    assert table.database.one("SELECT count(*) FROM notifications") == (2,)


class Pushes:
    """PAP pushes to a handset whose bearer takes each at once, as UDP does."""

    def __init__(self):
        self.table, self.events = InMemoryGateway(), []
        self.gateway = self.table.gateway
        self.gateway.routing.use_udp(self)
        self.gateway.batcher.run(
            lambda _: self.gateway.store.subscribers.put("bob", Profile(address="127.0.0.1"))
        )
        self.table.wait(1)
        self.before = self.gateway.batcher.commits

    def push(self, outgoing, address):
        self.events.append("sent")
        self.gateway.reports.finished(outgoing, "sent", "it has gone")

    def submit(self, push_id, answer=None):
        body = pi.multipart(pi.control("push-message", [pi.BOB], push_id=push_id), pi.si())
        push = pap.read(pi.MULTIPART.encode(), body)
        drafts = self.gateway.pap_content.from_pap(SERVICE, push, prepare(push.content))
        self.gateway.pap.submit(push, drafts, lambda _: self.commits, answer or self.events.append)

    @property
    def commits(self):
        return self.gateway.batcher.commits - self.before


def test_a_pap_push_is_committed_then_answered_then_sent():
    pushes = Pushes()
    pushes.submit("1")
    pushes.table.reactor.advance(0)
    assert pushes.events == [1, "sent"]


def test_an_answer_that_fails_holds_back_neither_the_others_nor_the_send():
    pushes = Pushes()
    pushes.submit("1", lambda _: 1 / 0)
    pushes.submit("2")
    pushes.table.reactor.advance(0)
    assert pushes.events == [1, "sent"]


def test_the_outcomes_of_a_stream_of_pushes_get_no_commit_of_their_own_until_it_ends():
    pushes = Pushes()
    for number in range(10):
        pushes.submit(str(number))
        pushes.table.reactor.pump([0, 0.007])
    assert pushes.commits == 10
    pushes.table.reactor.advance(0.0131)
    assert pushes.commits == 11
    assert pushes.table.database.one("SELECT count(*) FROM outcomes WHERE state = 'sent'") == (10,)
