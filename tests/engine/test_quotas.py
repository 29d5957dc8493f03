"""The caps on what may wait, for one subscriber and in all."""

from functools import partial

import pytest

from gateway.client import Alert, Client, GatewayError, Submission
from gateway.config import Settings
from gateway.store.engine import StoreError
from tests.support.processes import closed_port
from tests.web.subscribers import InMemoryApi, subscribe_many

pytestmark = pytest.mark.both_stores

URL = "http://a.test/"


def refusal(send, *arguments, **fields):
    with pytest.raises(GatewayError) as caught:
        send(*arguments, **fields)
    assert (caught.value.status, caught.value.retry_after) == (429, 10)
    return str(caught.value)


def test_a_full_mailbox_takes_only_replacements_and_holds_up_no_other(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending_per_subscriber=2))
    gateway.send("alice", URL, alert="old")
    later = gateway.send("alice", alert="later", delay=60)
    assert "at most 2 notifications may wait for alice" in refusal(gateway.send, "alice", alert="more")
    refusal(gateway.send, "alice", URL, alert="scheduled, so it replaces nothing", delay=60)
    assert gateway.send("alice", URL, alert="new").replaces
    gateway.send("bob", alert="hi")
    gateway.delete(later.id)
    gateway.send("alice", alert="room again")


def test_an_array_that_does_not_fit_is_refused_whole(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending=3))
    assert "max_pending" in refusal(
        gateway.send_all, [Submission(subscriber=s, alert=Alert("hi")) for s in "abcd"]
    )
    assert list(gateway.notifications()) == []
    assert len(gateway.send_all([Submission(subscriber="a", url=URL, alert=Alert("hi"))] * 10)) == 10


def test_the_count_survives_a_restart_and_falls_with_expiry(make_gateway, tmp_path):
    gateway = make_gateway(settings=Settings(max_pending=2), db=tmp_path / "db")
    gateway.send("alice", alert="hi", ttl=60)
    gateway.send("bob", alert="hi")
    gateway.restart()
    refusal(gateway.send, "carol", alert="hi")
    refusal(gateway.publish, "news", alert="hi")
    gateway.advance(60)
    gateway.send("carol", alert="hi")
    refusal(gateway.send, "dave", alert="hi")


def test_a_large_one_counts_for_more(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending=4))
    large = gateway.send("alice", alert=Alert("hi", body="x" * 3500))
    refusal(gateway.send, "bob", alert="hi")
    gateway.delete(large.id)
    assert len(gateway.send_all(Submission(subscriber=s, alert=Alert("hi")) for s in "abcd")) == 4


def test_a_topic_passes_over_a_full_mailbox_and_says_so(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending_per_subscriber=1))
    for name in "full", "same", "empty":
        gateway.subscribe(name, "news")
    gateway.send("full", alert="hi")
    gateway.send("same", URL, alert="hi")
    assert gateway.status(gateway.publish("news", URL, alert="news").id).states == {
        "pending": 2,
        "undeliverable": 1,
    }
    assert "too many were already waiting" in next(gateway.notifications(subscriber="full")).reason


def subscribe_dormant(gateway, count):
    application = gateway.daemon.gateway
    gateway.loop.call(application.batcher.run, lambda _: subscribe_many(application, count))


def test_a_publication_is_refused_whole_or_reaches_everyone(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending=1250))
    subscribe_dormant(gateway, 500)
    phone = gateway.phone("zoe")
    gateway.subscribe("zoe", "news")
    for title in "12":
        gateway.publish("news", alert=title)
    assert "needs room for 501" in refusal(gateway.publish, "news", alert="3")
    gateway.advance(0)
    assert phone.titles == ["2", "1"]
    assert Client(gateway.url, service="other").send("alice", alert="hi").state == "pending"


def test_a_scheduled_publication_holds_its_room_until_it_is_sent_or_deleted(make_gateway, tmp_path):
    gateway = make_gateway(settings=Settings(max_pending=10), db=tmp_path / "db")
    subscribe_dormant(gateway, 5)
    kept, dropped = (gateway.publish("news", alert="later", delay=60, ttl=60) for _ in range(2))
    gateway.restart()
    refusal(gateway.send, "alice", alert="hi")
    gateway.delete(dropped.id)
    gateway.send_all([Submission(subscriber="alice", alert=Alert("hi"))] * 5)
    Client(gateway.url, service="other").send("bob", alert="over the cap")
    gateway.advance(60)
    assert gateway.status(kept.id).states == {"pending": 5}
    gateway.advance(60)
    assert gateway.daemon.gateway.backend.usage.weight == 6


def test_a_publication_needs_no_room_for_what_it_replaces_or_filters_out(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending=6))
    for n in range(5):
        gateway.subscribe(f"s{n}", "news", filters=[f"team {n}"])
    for title in "old", "new":
        sent = gateway.publish("news", URL, alert=title)
    assert gateway.status(sent.id).states == {"pending": 5}
    assert gateway.publish("news", alert="goal", filter="team 1").count == 1


def test_the_service_that_filled_the_queue_is_refused_and_the_others_are_not(make_gateway, tmp_path):
    gateway = make_gateway(settings=Settings(max_pending=40), db=tmp_path / "db")
    gateway.send_all([Submission(subscriber="alice", alert=Alert("hi"))] * 40)
    gateway.restart()
    refusal(gateway.send, "alice", alert="one more")
    for name, room in ("a", 4), ("b", 4), ("c", 2):  # A tenth each, and a quarter in all.
        other = Client(gateway.url, service=name)
        assert [other.send("bob", alert="hi").state for _ in range(room)] == ["pending"] * room
        refusal(other.send, "bob", alert="hi")


def test_a_full_backlog_of_callbacks_refuses_no_repeat_and_says_when_to_retry(make_gateway):
    gateway, dead = make_gateway(settings=Settings(max_pending=2)), f"http://127.0.0.1:{closed_port()}"
    send = partial(gateway.send, "alice", alert="hi", callback_url=dead)
    publish = partial(gateway.publish, "news", alert="hi", callback_url=dead)
    published, ids = publish(idempotency_key="p"), []
    for key in "ab":
        ids.append(gateway.delete(send(idempotency_key=key).id).id)
    assert [send(idempotency_key=key).id for key in "ab"] == ids
    assert publish(idempotency_key="p").id == published.id
    refusal(send, idempotency_key="c")
    refusal(publish)
    refusal(gateway.send_all, [Submission(subscriber="alice", alert=Alert("hi"), callback_url=dead)])


def test_a_service_that_fills_a_mailbox_keeps_no_other_out_of_it(make_gateway):
    gateway = make_gateway(settings=Settings(max_pending_per_subscriber=30))
    one, other = Submission(subscriber="alice", alert=Alert("hi")), Client(gateway.url, service="other")
    gateway.send_all([one] * 29)
    refusal(other.send_all, [one] * 4)
    other.send_all([one] * 2)
    refusal(gateway.send, "alice", alert="one more")
    other.subscribe("alice", "news")
    assert other.status(other.publish("news", alert="news").id).states == {"pending": 1}
    refusal(other.send, "alice", alert="over a tenth")


def test_a_service_whose_receiver_is_dead_keeps_no_other_from_asking_for_callbacks(make_gateway):
    gateway, dead = make_gateway(settings=Settings(max_pending=10)), f"http://127.0.0.1:{closed_port()}"
    gateway.send_all([Submission(subscriber="alice", url=URL, alert=Alert("hi"), callback_url=dead)] * 11)
    refusal(gateway.send, "alice", alert="hi", callback_url=dead)
    other = Client(gateway.url, service="other")
    other.delete(other.send("alice", alert="hi", callback_url=dead).id)
    refusal(other.send, "alice", alert="over a tenth", callback_url=dead)


def test_a_service_that_schedules_all_the_publications_keeps_no_other_from_it(gateway, monkeypatch):
    monkeypatch.setattr("gateway.services.topics.MAX_WAITING", 10)
    for client, room in (gateway, 10), (Client(gateway.url, service="other"), 1):
        for _ in range(room):
            client.publish("news", alert="later", delay=60)
        refusal(client.publish, "news", alert="later", delay=60)


def table_with_a_topic():
    table = InMemoryApi()
    subscribe_many(table.gateway, 5)
    table.ask("GET /publications")
    return table


def test_a_publication_that_was_outlived_by_downtime_gives_its_room_back():
    table = table_with_a_topic()
    table.ask("POST /topics/news/notifications", {"alert": {"title": "hi"}, "delay": 1, "ttl": 1})
    table.gateway.clock.stop()
    table.reactor.rightNow += 8 * 86400
    table.ask("POST /topics/empty/notifications", {"alert": {"title": "prunes"}})
    table.wait(2)
    assert table.gateway.backend.usage.by_service == {}


@pytest.mark.sqlite_only
def test_room_is_held_for_a_publication_whose_commit_was_said_to_fail():
    table = table_with_a_topic()

    def commit_and_fail():
        del table.database.commit
        table.database.commit()
        raise StoreError("the database failed")

    table.database.commit = commit_and_fail
    table.ask("POST /topics/news/notifications", {"alert": {"title": "hi"}, "delay": 5, "ttl": 1})
    table.wait(2)
    assert table.gateway.backend.usage.weight == 5
    table.wait(5)
    assert table.gateway.backend.usage.by_service == {}


@pytest.mark.parametrize("cap", ["max_pending_per_subscriber", "max_pending"])
def test_the_invalidations_that_a_service_is_owed_cost_it_alone(make_gateway, tmp_path, cap):
    gateway = make_gateway(settings=Settings(**{cap: 20}), db=tmp_path / "db")
    for fields in {"invalidate": "url"}, {"invalidate": "prefix"}, {"alert": Alert("hi")}:
        last = gateway.send_all(Submission(subscriber="alice", url=f"{URL}{n}", **fields) for n in range(20))
    gateway.restart()
    other = Client(gateway.url, service="other")
    assert [other.send("alice", f"http://b.test/{n}", invalidate="url").state for n in "ab"] == [
        "pending"
    ] * 2
    refusal(other.send, "alice", "http://b.test/over-a-tenth", invalidate="url")
    assert gateway.delete_matching("alice") == len(last)
    refusal(gateway.send, "alice", URL, invalidate="url")


@pytest.mark.parametrize("cap", ["max_pending_per_subscriber", "max_pending"])
@pytest.mark.parametrize(("most", "second"), [(1, "replaced"), (2, "pending")])
def test_a_pull_is_spared_only_if_there_is_room_for_both(make_gateway, site, cap, most, second):
    gateway, url, sent = make_gateway(settings=Settings(**{cap: most})), site.page("slow", held=True), []
    gateway.phone(network="packet")
    for _ in range(3):
        sent.append(gateway.send("alice", url, channel="pull"))
        site.arrivals.get(timeout=10)
    assert [gateway.status(each.id).state for each in sent] == ["replaced", second, "pending"]
    assert sent[2].replaces == (sent[1].id if second == "replaced" else None)
