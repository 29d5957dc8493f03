"""A row that cannot be read costs its owner alone, is named in the log, and shows in the metrics."""

import random

import pytest
import urllib3
from twisted.logger import capturedLogs, formatEvent

from gateway.client import Alert, GatewayError, Submission
from gateway.common.errors import Refused
from tests.support.website import deck
from tests.web.subscribers import Reader

pytestmark = pytest.mark.both_stores

URL = "https://scores.test/owls"


@pytest.fixture
def gateway(make_gateway, tmp_path):
    return make_gateway(db=tmp_path / "db")


@pytest.fixture
def damage(gateway):
    """Changes the first byte of a column's JSON, restarts, and at the end checks what was reported."""
    tables = []

    def change(table, column, where="true", first="'x'", replace=None):
        tables.append(table)
        database = gateway.daemon.gateway.store.database
        value = "?" if column == "cookies" else f"{first} || substr({column}, 2)"
        values = [b"x"] * (column == "cookies")
        if replace:
            value, values = f"replace({column}, ?, ?)", replace
        query = f"UPDATE {table} SET {column} = {value} WHERE {where}"
        gateway.loop.call(gateway.daemon.gateway.batcher.run, lambda _: database.write(query, *values))
        gateway.restart()

    with capturedLogs() as log:
        yield change
    metrics = urllib3.request("GET", f"{gateway.url}/metrics").data.decode()
    for table in tables:
        assert f'wapgate_damaged_rows_total{{table="{table}"}} 1.0' in metrics
        assert any(f"of the table {table} is damaged" in formatEvent(event) for event in log)
    assert "wapgate_failed_jobs_total 0.0" in metrics
    assert gateway.send("bystander", alert="hi").state == "pending"
    assert urllib3.request("GET", f"{gateway.url}/healthz").status == 200


@pytest.mark.parametrize("first", ["'x'", "CAST(x'ff' AS TEXT)"], ids=["not JSON", "not UTF-8"])
def test_a_notification_ends_undeliverable(gateway, damage, store, first):
    if store == "postgres" and "ff" in first:
        first = "'['"  # Its text is always UTF-8, so here is JSON of another shape.
    before, hurt, after = (gateway.send("alice", f"{URL}/{n}", alert=str(n)) for n in range(3))
    damage("notifications", "content", f"key = '{hurt.url}'", first)
    assert gateway.phone().titles == ["2", "0"]
    assert [(each.id, each.state) for each in gateway.notifications()] == [
        (after.id, "delivered"),
        (hurt.id, "undeliverable"),
        (before.id, "delivered"),
    ]
    assert "damaged" in gateway.status(hurt.id).reason


def test_a_web_alert_can_still_be_replaced_and_its_topic_reaches_everyone(gateway, damage):
    readers = [Reader(gateway, name) for name in ("alice", "bob")]
    for name in "alice", "bob":
        gateway.subscribe(name, "news")
    gateway.send("alice", alert="other")
    gateway.publish("news", URL, alert="old")
    damage("alerts", "entry", f"subscriber = 'alice' AND key = '{URL}'")
    assert ["damaged" in title for title in readers[0].titles] == [True, False]
    gateway.publish("news", URL, alert="new")
    assert [reader.titles for reader in readers] == [["new", "other"], ["new"]]


def test_shared_content_costs_only_the_copies_of_its_publication(gateway, damage):
    reader = Reader(gateway)
    gateway.subscribe("alice", "news")
    hurt, whole = (gateway.publish("news", alert=title) for title in ("hurt", "whole"))
    damage("contents", "content", "content LIKE '%hurt%'")
    assert [gateway.status(each.id).states for each in (hurt, whole)] == [
        {"undeliverable": 1},
        {"pending": 1},
    ]
    assert ["damaged" in title for title in reader.titles] == [False, True]


def test_a_publication_expires_and_its_topic_goes_on(gateway, damage):
    gateway.subscribe("alice", "news")
    hurt = gateway.publish("news", alert="lost", delay=10)
    damage("publications", "publication")
    gateway.publish("news", alert="next", delay=20)
    gateway.advance(30)
    assert (gateway.phone().titles, gateway.status(hurt.id).state) == (["next"], "expired")


@pytest.mark.parametrize("change", [('"url":', '"urx":'), ("https:", "hxtps:"), ("http:", "hxtp:")], ids=str)
def test_a_notification_that_is_still_json_ends_undeliverable(gateway, damage, site, change):
    hurt = gateway.send("alice", URL, alert="hi", invalidate="url", callback_url=site.url)
    damage("notifications", "content", replace=change)
    gateway.send("alice", URL, alert="new")
    assert gateway.status(hurt.id).state == "undeliverable"


@pytest.mark.parametrize("change", [('"number":', '"number":7'), ('"number":', '"numbex":')], ids=str)
def test_a_publication_that_is_still_json_is_not_sent_for_ever(gateway, damage, change):
    gateway.subscribe("alice", "news")
    hurt = gateway.publish("news", alert="hi", delay=10)
    damage("publications", "publication", replace=change)
    gateway.advance(10)
    assert (gateway.status(hurt.id).state, gateway.phone().titles) == ("expired", [])


@pytest.mark.parametrize("change", [('"key":"h', '"key":"x'), ('"details"', '"detaixs"')], ids=str)
def test_a_web_alert_that_is_still_json_can_be_deleted(gateway, damage, change):
    reader = Reader(gateway)
    gateway.send("alice", URL, alert="hi")
    damage("alerts", "entry", replace=change)
    reader.post("/delete", ids=[each["id"] for each in reader.inbox["alerts"]])
    assert reader.titles == []


def test_a_subscription_gets_only_what_goes_to_the_whole_topic(gateway, damage):
    for name in "alice", "bob":
        gateway.subscribe(name, "news", filters=["owls"])
    damage("subscriptions", "filters", "subscriber = 'alice'")
    gateway.publish("news", alert="owls", filter="owls")
    gateway.publish("news", alert="all")
    assert [gateway.phone(name).titles for name in ("alice", "bob")] == [["all"], ["all", "owls"]]


def test_a_token_keeps_its_inbox_and_loses_its_grants(gateway, damage):
    reader = Reader(gateway, subscribe=["#"])
    damage("subscriber_tokens", "grants")
    assert (reader.titles, reader.request("PUT", "/topics/news").status) == ([], 403)


def test_an_idempotency_key_sends_nothing_twice(gateway, damage):
    gateway.send("alice", alert="hi", idempotency_key="k")
    damage("repeats", "numbers")
    with pytest.raises(GatewayError, match="was accepted, but its stored answer is damaged"):
        gateway.send("alice", alert="hi", idempotency_key="k")
    assert len(list(gateway.notifications())) == 1


def test_cookies_are_forgotten(gateway, damage, site):
    gateway.put_subscriber("alice")
    damage("subscribers", "cookies")
    assert gateway.phone().go(site.page("hello", deck("hi"))).lines == ["hi"]


@pytest.mark.sqlite_only
def test_a_damaged_file_opens_or_is_refused_in_one_line(make_gateway, gateway, tmp_path):
    gateway.subscribe("alice", "news")
    gateway.publish("news", alert="later", delay=60)
    gateway.send_all(Submission(subscriber=f"s{n}", url=URL, alert=Alert("hi")) for n in range(100))
    gateway.close()
    whole, choose, refusals = (tmp_path / "db").read_bytes(), random.Random(1), []
    used = [place for place, byte in enumerate(whole) if byte]
    for round in range(60):
        data = bytearray(whole)
        for place in choose.sample(used, 8):
            data[place] = choose.randrange(256)
        (path := tmp_path / f"{round}.db").write_bytes(data[: len(data) // 2] if round == 0 else data)
        try:
            make_gateway(db=path).close()
        except Refused as refusal:
            refusals.append(str(refusal))
    assert refusals
    assert [each for each in refusals if "\n" in each or ".db" not in each] == []


def test_a_series_ends_and_the_others_go_on(gateway, damage):
    hurt, whole = (gateway.send(name, alert="Hourly", repeat="@hourly") for name in ("alice", "bob"))
    damage("series", "series", "subscriber = 'alice'")
    gateway.advance("3h")
    assert (gateway.status(hurt.id).reason, gateway.status(whole.id).state) == (
        "its stored row is damaged",
        "active",
    )
