"""Duplicates, cancelling, replacing, timing, queries and result notifications."""

import email

import pytest
from lxml import etree
from twisted.internet import defer

from gateway.common.times import DAY, SECOND
from gateway.config import Service
from gateway.services.pap_content import prepare
from gateway.store.engine import StoreError
from gateway.wire.pap import requests as pap
from tests.pap.initiator import (
    ALICE,
    BOB,
    CAROL,
    LOOPBACK,
    MULTIPART,
    URL,
    Initiator,
    Receiver,
    code,
    control,
    doctype,
    multipart,
    parse,
    si,
    version,
)

pytestmark = pytest.mark.both_stores

PENDING, DELIVERED, CANCELLED = "pending 1000", "delivered 1000", "cancelled 1000"


def test_each_recipient_gets_it_once_and_has_its_own_state(pi, gateway, phone):
    reply = pi.push(to=[ALICE, BOB, ALICE.lower()], id="1", progress_notes_requested="true")
    assert [child.tag for child in reply] == ["response-result"]
    assert reply.get("reply-time") == pi.time(0)
    assert len(phone.events("alert")) == 1
    assert pi.states("1") == {ALICE: DELIVERED, BOB: PENDING}
    assert pi.states("1", BOB.lower(), CAROL) == {BOB: PENDING, CAROL: "unknown 2003"}
    assert pi.states("2") == {None: "unknown 2004"}
    described = [(each.subscriber, each.url, each.alert.title) for each in gateway.notifications()]
    assert described == [("bob", URL, "Low tide"), ("alice", URL, "Low tide")]


def test_a_push_id_is_taken_while_it_is_remembered(pi, gateway, phone):
    pi.push(id="1")
    gateway.settle()
    assert code(pi.offer(id="1", to=[BOB])) == 2007
    other = Initiator(gateway, "/pap?username=other")
    assert other.states("1") == {None: "unknown 2004"}
    other.push(id="1")
    gateway.advance("8d")
    pi.push(id="1")


def test_a_push_id_may_be_made_reusable_once_it_has_finished(start):
    pi = Initiator(start(reuse_push_ids=True))
    pi.push(id="1")
    assert code(pi.offer(id="1")) == 2007
    pi.cancel("1")
    pi.push(id="1")
    assert pi.states("1") == {ALICE: PENDING}


def test_requests_in_one_batch_see_each_other(gateway, phone):
    application = gateway.daemon.gateway

    def submit(**attributes):
        push = pap.read(MULTIPART.encode(), multipart(control("push-message", [ALICE], **attributes), si()))
        notifications = application.pap_content.from_pap(Service(name="default"), push, prepare(push.content))
        accepted = defer.Deferred()
        application.pap.submit(push, notifications, lambda _: 1001, accepted.callback)
        return accepted.addErrback(lambda failure: failure.value.code)

    async def batch():
        first, again = submit(push_id="1"), submit(push_id="1")
        second = submit(push_id="2", replace_push_id="1", replace_method="pending-only")
        cancelled = application.pap.cancel("default", "2", None).addCallback(lambda found: found[0][1])
        return await defer.gatherResults([first, again, second, cancelled])

    assert gateway.loop.call(batch) == [1001, 2007, 1001, 1000]
    assert phone.titles == []


def test_a_push_whose_commit_failed_can_be_sent_again(pi, gateway):
    def fail_once(changes, manual_time):
        if changes.log:
            del store.commit
            raise StoreError("the disk is full")
        return type(store).commit(store, changes, manual_time)

    store = gateway.daemon.gateway.store
    store.commit = fail_once
    assert code(pi.offer(id="1")) == 3000
    pi.push(id="1")
    assert gateway.phone().titles == ["Low tide"]


def test_only_what_has_not_been_transmitted_is_cancelled(pi, gateway, phone):
    pi.push(to=[ALICE, BOB, CAROL], id="1")
    assert pi.cancel("1", BOB, LOOPBACK, "x") == {BOB: "1000", LOOPBACK: "2003", "x": "2002"}
    assert pi.cancel("1", "x") == {"x": "2002"}
    assert pi.states("1", BOB, CAROL) == {BOB: CANCELLED, CAROL: PENDING}
    assert pi.cancel("1") == {ALICE: "2008", BOB: "3003", CAROL: "1000"}
    assert pi.cancel("2") == {None: "2004"}
    assert (phone.titles, gateway.phone("bob").titles) == (["Low tide"], [])


def test_a_datagram_reads_as_delivered_and_cannot_be_cancelled(pi, udp):
    pi.push(to=[LOOPBACK], id="1", quality={})
    udp.push()
    assert pi.cancel("1") == {LOOPBACK: "2008"}
    [result] = pi.ask("statusquery-message", push_id="1")
    assert (result.get("message-state"), result[1].get("delivery-method")) == ("delivered", "unconfirmed")


@pytest.mark.parametrize(("method", "for_alice"), [("all", ["New", "Old"]), ("pending-only", ["Old"])])
def test_a_replacement_cancels_what_still_waits_for_its_recipients(pi, gateway, phone, method, for_alice):
    pi.push(si("Old", si_id="a"), to=[ALICE, BOB, CAROL], id="1")
    pi.push(si("New", si_id="b"), to=[ALICE, BOB], id="2", replace_push_id="1", replace_method=method)
    assert phone.titles == for_alice
    assert pi.states("1") == {ALICE: DELIVERED, BOB: CANCELLED, CAROL: PENDING}
    assert gateway.phone("bob").titles == ["New"]
    new, old = gateway.notifications(subscriber="bob")
    assert (old.state, old.replaced_by, new.replaces) == ("replaced", new.id, old.id)


def test_a_replacement_with_nothing_to_replace(pi, phone):
    pi.push(id="1", replace_push_id="0")
    assert code(pi.offer(replace_push_id="0", replace_method="pending-only")) == 2004
    assert code(pi.offer(replace_push_id="1", replace_method="pending-only")) == 2008
    assert len(phone.events("alert")) == 1


def test_a_refused_replacement_cancels_nothing(pi):
    pi.push(id="1")
    assert code(pi.offer(replace_push_id="1", deliver_before_timestamp=pi.time(-1))) == 2001
    assert pi.states("1") == {ALICE: PENDING}


def test_a_push_is_sent_only_between_its_two_times(pi, gateway, phone):
    times = {"deliver_after_timestamp": pi.time(60), "deliver_before_timestamp": pi.time(120)}
    pi.push(to=[ALICE, BOB], id="1", **times)
    gateway.advance(59)
    assert (phone.titles, pi.states("1")) == ([], {ALICE: PENDING, BOB: PENDING})
    gateway.advance(59)
    assert (phone.titles, pi.states("1")) == (["Low tide"], {ALICE: DELIVERED, BOB: PENDING})
    gateway.advance(2)
    assert pi.states("1", BOB) == {BOB: "expired 4000"}


def test_times_at_the_edges(pi, gateway):
    assert code(pi.offer(deliver_after_timestamp=pi.time(9), deliver_before_timestamp=pi.time(9))) == 2000
    pi.push(deliver_after_timestamp="1969-01-01T00:00:00Z", deliver_before_timestamp="9999-12-31T23:59:59Z")
    [record] = gateway.notifications()
    assert (record.state, record.ttl) == ("pending", 60 * DAY // SECOND)


def test_unknown_subscribers_may_be_refused(start):
    gateway = start(refuse_unknown_subscribers=True)
    assert code(Initiator(gateway).offer()) == 2002


def test_capabilities_are_known_of_simulated_phones(pi, phone):
    response = pi.http(control("ccq-message", [ALICE], query_id="q\r\n--capabilities"), "application/xml")
    head = f"Content-Type: {response.headers['Content-Type']}\r\n\r\n".encode()
    answer, profile = (
        each.get_payload() for each in email.message_from_bytes(head + response.data).get_payload()
    )
    assert (code(parse(answer)), parse(answer).get("query-id")) == (1000, "q\r\n--capabilities")
    assert "application/vnd.wap.sic" in etree.fromstring(profile).itertext()
    assert [code(pi.ask("ccq-message", [each])) for each in (BOB, LOOPBACK, "x")] == [3008, 3008, 2002]


def test_each_recipients_result_is_notified(pi, gateway, phone, serve_origin):
    receiver = Receiver()
    options = {"ppg_notify_requested_to": serve_origin(receiver), "deliver_before_timestamp": pi.time(60)}
    sent_at = pi.time(0)
    pi.push(to=[ALICE.lower(), BOB, CAROL], id="a&b", prolog=doctype("2.0"), quality={}, **options)
    result = receiver.next()
    assert (result.tag, version(result)) == ("resultnotification-message", "2.0")
    names = "push-id", "message-state", "code", "received-time", "event-time"
    assert [result.get(name) for name in names] == ["a&b", "delivered", "1000", sent_at, sent_at]
    assert [child.values() for child in result] == [[ALICE.lower()], ["confirmed"]]
    for act, expected in [
        (lambda: pi.cancel("a&b", BOB), (BOB, "cancelled", 1000)),
        (lambda: gateway.advance(60), (CAROL, "expired", 4000)),
    ]:
        act()
        result = receiver.next()
        assert (result[0].get("address-value"), result.get("message-state"), code(result)) == expected


def test_pushes_and_their_results_outlive_a_restart(start, serve_origin, tmp_path):
    receiver, gateway = Receiver(), start(db=tmp_path / "db")
    pi, receiver.down = Initiator(gateway), True
    pi.push(to=[ALICE, BOB], id="1", ppg_notify_requested_to=serve_origin(receiver))
    pi.cancel("1", BOB)
    refused = receiver.next()
    receiver.down = False
    gateway.restart()
    assert etree.tostring(receiver.next()) == etree.tostring(refused)
    assert code(pi.offer(id="1")) == 2007
    assert gateway.phone().titles == ["Low tide"]
    result = receiver.next()
    assert (result.get("message-state"), [child.values() for child in result]) == ("delivered", [[ALICE]])
