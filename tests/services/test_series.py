"""Recurring notifications, for a subscriber and for a topic."""

from contextlib import closing
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.client import Alert, Client, GatewayError, Record, SeriesRecord, Submission
from gateway.common import tokens
from gateway.common.rates import Rate
from gateway.common.times import DAY, from_datetime
from gateway.config import Service, Settings
from tests.support import stores
from tests.web.subscribers import Reader

pytestmark = pytest.mark.both_stores

URL = "http://a.test/agenda"
PARIS = ZoneInfo("Europe/Paris")
DAILY = {"alert": "Pill", "repeat": "0 9 * * *"}


@pytest.fixture
def start(make_gateway, tmp_path):
    """Starts a gateway at that time. One that ran before has been down since its last instant."""
    running = []

    def start(time="2030-01-01T08:00Z", **settings):
        if running:
            running.pop().close()
            with closing(stores.open_database(tmp_path / "db")) as database:
                database.write(
                    "UPDATE gateway SET manual_time = ?", from_datetime(datetime.fromisoformat(time))
                )
                database.commit()
        running.append(make_gateway(db=tmp_path / "db", start=time, settings=Settings(**settings)))
        return running[0]

    return start


@pytest.fixture(params=["subscriber", "topic"])
def send(request):
    def send(client, url=None, **fields):
        if request.param == "subscriber":
            return client.send("alice", url, **fields)
        client.subscribe("alice", "news")
        return client.publish("news", url, **fields)

    return send


def signals(phone):
    return [f"{event['time'][5:16]} {event['title']}" for event in phone.events("alert")]


@pytest.mark.parametrize(
    ("first_day", "expected"),
    [
        (date(2030, 3, 30), ["03-30T01:30", "03-31T01:00", "04-01T00:30"]),  # 02:30 is skipped on the 31st.
        (date(2030, 10, 26), ["10-26T00:30", "10-27T00:30", "10-28T01:30"]),  # It comes twice on the 27th.
    ],
    ids=["spring", "autumn"],
)
def test_it_keeps_local_time_over_a_change_of_clocks_and_a_restart(start, send, first_day, expected):
    gateway = start(f"{first_day}T00:00Z")
    phone = gateway.phone()
    series = send(gateway, alert="Pill", repeat="30 2 * * *", zone=PARIS, until=first_day + timedelta(days=2))
    gateway.advance("25h10m")  # In autumn, that is between the two half past twos.
    gateway.restart()
    gateway.advance("5d")
    assert signals(phone) == [f"{each} Pill" for each in expected]
    made = list(gateway.notifications(series=series.id))
    assert [(each.state, each.series) for each in made] == [("delivered", series.id)] * 3
    assert (gateway.status(series.id).state, gateway.status(series.id).next_at) == ("ended", None)


@pytest.mark.parametrize(
    ("url", "ttl", "count"),
    [(None, None, 1), (URL, None, 1), (None, "60d", 1), (URL, "1h", 1), (URL, "10m", 0)],
)
def test_downtime_brings_one_at_most(start, send, url, ttl, count):
    send(start(), url, ttl=ttl, **DAILY)
    gateway = start("2030-02-01T09:30Z")
    phone = gateway.phone()
    gateway.advance("1d")
    assert signals(phone) == ["02-01T09:30 Pill"] * count + ["02-02T09:00 Pill"]


@pytest.mark.parametrize(("back", "ttl"), [("01", None), ("05", "2h")])
def test_after_downtime_it_does_not_undo_a_later_version(start, send, back, ttl):
    gateway = start()
    send(gateway, URL, ttl=ttl, **DAILY)
    send(gateway, URL, alert="No pill today", send_at=f"2030-01-{back}T09:15Z")
    gateway = start(f"2030-01-{back}T09:30Z")
    gateway.advance(0)
    assert gateway.phone().titles == ["No pill today"]


SENDERS = {
    "direct": lambda gateway, **fields: gateway.send("alice", URL, **fields),
    "news": lambda gateway, **fields: gateway.publish("news", URL, **fields),
    "other": lambda gateway, **fields: gateway.publish("other", URL, **fields),
}


@pytest.mark.parametrize("other", SENDERS)
@pytest.mark.parametrize("series", ["direct", "news"])
@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ({"send_at": "2030-01-05T09:15Z"}, "Other"),
        ({"send_at": "2030-01-05T08:45Z"}, "Pill"),
        ({"repeat": "15 9 * * *", "ttl": "2h"}, "Other"),
        ({"repeat": "45 8 * * *", "ttl": "2h"}, "Pill"),
    ],
    ids=["later", "earlier", "later series", "earlier series"],
)
@pytest.mark.sqlite_only
def test_what_was_missed_takes_its_own_place_among_all_versions(start, series, other, timing, expected):
    gateway = start()
    for topic in "news", "other":
        gateway.subscribe("alice", topic)
    SENDERS[series](gateway, ttl="2h", **DAILY)
    SENDERS[other](gateway, alert="Other", **timing)
    gateway = start("2030-01-05T09:30Z")
    gateway.advance(0)
    assert gateway.phone().titles == [expected]


def test_what_was_missed_goes_to_those_who_have_no_later_version_however_long_ago_that_was_scheduled(
    start, send, tmp_path, monkeypatch
):
    monkeypatch.setattr("gateway.services.occurrences.SLICE", 1)
    gateway = start()
    gateway.send("alice", URL, alert="No pill today", send_at="2030-01-05T09:15Z", ttl="1m")
    gateway.send_all([Submission(subscriber="alice", url=URL, alert=Alert("Old"), ttl=1)] * 20)
    gateway.send("bob", URL, ttl="2h", **DAILY)
    send(gateway, URL, ttl="2h", **DAILY)
    gateway = start("2030-01-05T09:30Z")
    gateway.advance(0)
    assert (gateway.phone().titles, gateway.phone("bob").titles) == ([], ["Pill"])
    assert gateway.loop.call(gateway.daemon.gateway.store.versions.is_empty)


def test_a_phone_that_was_off_gets_only_the_latest(start, send):
    gateway = start()
    send(gateway, **DAILY)
    gateway.advance("5d")
    assert gateway.phone().titles == ["Pill"]


def test_it_is_changed_paused_skipped_and_deleted(start, send):
    gateway = start()
    phone, series = gateway.phone(), send(gateway, **DAILY)
    assert gateway.edit(series.id, alert="Two pills").next_id == series.next_id
    gateway.advance("1d")
    gateway.delete(gateway.status(series.id).next_id)
    gateway.edit(series.id, alert="Three pills")  # That does not bring the skipped one back.
    gateway.advance("1d")
    changed = gateway.edit(series.id, repeat="0 12 * * *", zone="Europe/Paris")
    assert (changed.next_at.hour, gateway.status(changed.next_id).send_at.hour) == (11, 11)
    gateway.advance("1d")
    gateway.edit(series.id, send_at="2030-01-10T12:00")
    gateway.advance("7d")
    phone.switch_off()
    gateway.advance("1d")
    assert [gateway.delete(series.id).state for _ in range(2)] == ["deleted"] * 2
    phone.switch_on()
    gateway.advance("3d")
    assert signals(phone) == ["01-01T09:00 Two pills", "01-03T11:00 Three pills", "01-10T11:00 Three pills"]
    with pytest.raises(GatewayError, match="only an active series"):
        gateway.edit(series.id, alert="Again")
    gateway.advance("7d")
    send(gateway, **DAILY)
    assert [each.state for each in gateway.series()] == ["active"]  # The other has been pruned.


def test_it_is_its_services_own_and_a_retry_makes_one(start, send):
    gateway = start()
    shop = Client(gateway.url, service="shop")
    [id] = {send(shop, idempotency_key=7, **DAILY).id for _ in range(2)}
    for attempt in gateway.status, gateway.delete, lambda id: gateway.edit(id, alert="Mine"):
        with pytest.raises(GatewayError) as refusal:
            attempt(id)
        assert refusal.value.status == 404
    assert [*gateway.series(), *gateway.notifications(series=id), *gateway.publications()] == []
    assert [each.id for each in gateway.series(all_services=True)] == [id]
    assert gateway.delete(id, all_services=True).reason == "deleted by an operator"


def test_deleting_it_deletes_an_occurrence_that_was_postponed_or_not_replaced(start, send):
    gateway = start()
    series = send(gateway, URL, **DAILY)
    gateway.move(series.next_id, delay="5d")
    gateway.advance("2d")
    gateway.edit(series.id, url=f"{URL}/new")
    gateway.advance("1d")
    gateway.delete(series.id)
    gateway.advance("5d")
    assert gateway.phone().titles == []


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ({"name": "another"}, "shop no longer has a token"),
        ({"name": "shop", "prefixes": ("http://b.test/",)}, "not under a prefix"),
        ({"name": "shop", "topics": ()}, "may not send to news"),
    ],
)
def test_it_sends_nothing_while_its_token_lacks_the_right(start, later, cause):
    def with_token(time, **rights):
        return start(time, services={tokens.digest("secret"): Service(**rights)})

    gateway = with_token("2030-01-01T08:00Z", name="shop")
    gateway.subscribe("alice", "news")
    Client(gateway.url, token="secret").publish("news", URL, **DAILY)
    gateway = with_token("2030-01-01T08:00Z", **later)
    gateway.advance("3d")
    assert cause in next(gateway.series(all_services=True)).reason
    gateway = with_token("2030-01-04T08:00Z", name="shop")
    gateway.advance("2h")
    assert [each.created_at.day for each in gateway.notifications(all_services=True)] == [4, 1]


def test_changing_it_is_no_way_past_the_rate(start):
    gateway = start(services={tokens.digest("secret"): Service(name="shop", rate=Rate(3, DAY))})
    shop = Client(gateway.url, token="secret")
    series = shop.send("alice", **DAILY)

    def send_another(hour):
        shop.move(shop.edit(series.id, repeat=f"0 {hour} * * *").next_id, delay=0)

    send_another(10)
    send_another(11)
    with pytest.raises(GatewayError, match="shop may submit 3/d"):
        send_another(12)


def test_deleting_its_subscriber_ends_it(start):
    gateway = start()
    series = gateway.send("alice", **DAILY)
    gateway.delete_subscriber("alice")
    gateway.advance("2d")
    assert gateway.status(series.id).reason == "its subscriber was deleted"
    assert [each.state for each in gateway.notifications()] == ["deleted"]


def test_it_counts_towards_the_cap_and_goes_on_when_there_is_room(start, send):
    gateway = start(max_pending=1)
    series = send(gateway, **DAILY)
    with pytest.raises(GatewayError, match="the queue is full"):
        send(gateway, **DAILY)
    gateway.advance("2h")
    assert "unless it is refused: the queue is full" in gateway.status(series.id).reason
    phone = gateway.phone()
    gateway.advance("1d")
    assert signals(phone) == ["01-01T10:00 Pill", "01-02T09:00 Pill"]
    gateway.delete(series.id)
    assert gateway.daemon.gateway.backend.usage.weight == 0


def test_a_services_series_must_fit_its_rate_and_their_cap(start, monkeypatch):
    monkeypatch.setattr("gateway.services.series.MAX_SERIES", 2)
    gateway = start(services={tokens.digest("secret"): Service(name="shop", rate=Rate(30, DAY))})
    shop = Client(gateway.url, token="secret")
    hourly, daily = shop.send("alice", alert="Hi", repeat="@hourly"), shop.send("bob", **DAILY)
    with pytest.raises(GatewayError, match="48 times a day, and its rate is 30/d"):
        shop.edit(daily.id, repeat="@hourly")
    with pytest.raises(GatewayError, match="may have 2 active series"):
        shop.send("carol", **DAILY)
    gateway.send("carol", **DAILY)
    shop.delete(hourly.id)
    shop.edit(daily.id, repeat="@hourly")
    shop.send("carol", **DAILY)
    with pytest.raises(GatewayError, match="not an operator"):
        next(shop.series(all_services=True))


def test_more_than_a_slice_fall_due_at_once(start, monkeypatch):
    monkeypatch.setattr("gateway.services.occurrences.SLICE", 3)
    monkeypatch.setattr("gateway.store.series.SEARCH_STEP", 3)
    gateway = start()
    ids = [gateway.send(f"s{n % 5}", **DAILY).id for n in range(10)]
    gateway.advance("2d")
    assert [each.id for each in gateway.series(page=4)] == ids[::-1]
    assert [each.id for each in gateway.series(subscriber="s1")] == [ids[6], ids[1]]
    assert sorted(each.send_at.day for each in gateway.notifications()) == [1] * 10 + [2] * 10 + [3] * 10


@pytest.mark.sqlite_only
def test_what_cannot_repeat_is_refused(start):
    gateway = start(services={tokens.digest("secret"): Service(name="shop", send_only=True)})
    plain, series = gateway.send("bob", alert="Once", delay="1h"), gateway.send("bob", **DAILY)
    for attempt, cause in [
        (
            lambda: gateway.send("bob", until="2029-12-31", **DAILY),
            "until: the series would have no occurrence",
        ),
        (lambda: gateway.send("bob", alert="Hi", until="2031-01-01"), "until: goes only with repeat"),
        (
            lambda: gateway.send("bob", send_at=datetime(2030, 6, 1, tzinfo=PARIS), **DAILY),
            "which zone repeat",
        ),
        (lambda: gateway.send("bob", zone="Paris", **DAILY), "not an IANA time zone"),
        (lambda: gateway.send("bob", remove_alert=plain.id, repeat="@daily"), "cannot repeat"),
        (lambda: gateway.withdraw(series.id), "is a series; give the ID of one of its occurrences"),
        (lambda: gateway.send_all([Submission(subscriber="bob", **DAILY)]), r"\[0\].repeat: a series cannot"),
        (lambda: gateway.edit(plain.id, repeat="@daily"), "only a series has repeat"),
        (lambda: Client(gateway.url, token="secret").send("bob", **DAILY), "could never stop a series"),
    ]:
        with pytest.raises(GatewayError, match=cause):
            attempt()
    assert Reader(gateway, send=["news"]).request("POST", "/topics/news/notifications", DAILY).status == 403
    assert [type(each) for each in [*gateway.notifications(), *gateway.series()]] == [
        Record,
        Record,
        SeriesRecord,
    ]
