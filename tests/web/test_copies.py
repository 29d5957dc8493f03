"""A publication is stored once and shown in bulk, and streams may hear first. Nobody can tell."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from gateway.common.times import DAY, MINUTE, SECOND
from gateway.config import Settings
from gateway.store.sqlite import Sqlite
from tests.web.subscribers import InMemoryApi

URL = "https://scores.test/owls"
NAMES = [f"s{n}" for n in range(7)]


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr("gateway.services.fan_out.FAN_OUT", 2)


class Browser:
    """Keeps a copy of its inbox from the stream alone."""

    def __init__(self, api, name):
        self._api, self.events, self.alerts, self.on_alert = api, [], {}, None
        self.token = api.ask(f"POST /subscribers/{name}/tokens", {})["token"]
        answers = api.start("GET /inbox/events", token=self.token)
        api.wait(0)
        answers[0].stream(self)
        api.ask(f"PUT /subscribers/{name}/topics/news", {})

    def write(self, data):
        fields = dict(line.split(": ", 1) for line in data.decode().splitlines() if line)
        event, data = fields["event"], json.loads(fields["data"])
        if event == "alert":
            assert fields["id"] == data["cursor"]
            self.alerts.pop(data["key"], None)
            self.alerts[data["key"]] = data
        elif event == "removed":
            self.alerts = {key: each for key, each in self.alerts.items() if each["id"] not in data["ids"]}
        self.events.append((event, data))
        if event == "alert" and (act := self.on_alert):
            self.on_alert = None
            act(data)

    def end(self):
        pytest.fail("the stream was closed")

    def ask(self, line, body=None):
        return self._api.ask(line, body, token=self.token)

    def check(self):
        def fixed(alerts):
            return [{**each, "acknowledged": 0, "read": 0, "read_at": 0} for each in alerts]

        assert fixed(reversed(self.alerts.values())) == fixed(self.ask("GET /inbox")["alerts"])
        cursors = [data["cursor"] for event, data in self.events if event == "alert"]
        assert len(cursors) == len(set(cursors))


def audience(**options):
    api = InMemoryApi(**options)
    return api, [Browser(api, name) for name in NAMES]


def publish(api, title, **fields):
    return api.ask("POST /topics/news/notifications", {"alert": {"title": title}, **fields})


def count(api, table):
    return api.database.one(f"SELECT count(*) FROM {table}")[0]


def play(seed):
    """Everything that browsers and the service see of a random hour."""
    (api, browsers), choose, sent = audience(), random.Random(seed), []
    for step in range(40):
        browser, name = choose.choice(list(zip(browsers, NAMES, strict=True)))
        fields = {"ttl": choose.choice([3, 60]), **choose.choice([{}, {"url": URL}, {"url": URL}])}
        match choose.randrange(9):
            case 0 | 1 | 2:
                sent.append(publish(api, f'"cursor":"{step}', **fields)["id"])
            case 3:
                api.ask("POST /notifications", {"subscriber": name, "alert": {"title": "own"}, **fields})
            case 4 | 5:
                for each in choose.sample(browsers, 5):
                    each.ask("POST /inbox/ack", {"cursor": each.ask("GET /inbox")["cursor"]})
            case 6:
                browser.ask("POST /inbox/read", {"all": True})
            case 7 if sent:
                api.ask(f"DELETE /notifications/{sent.pop()}")
            case _:
                api.wait(2)
    for browser in browsers:
        browser.check()
    seen = (
        [(each.events, each.ask("GET /inbox")) for each in browsers],
        api.ask("GET /notifications?limit=1000"),
    )
    return json.dumps(seen).replace(f'"{api.gateway.ids.tag}-', '"')


@pytest.mark.parametrize("seed", range(6))
def test_all_is_as_if_each_copy_were_made_and_shown_alone(monkeypatch, seed):
    monkeypatch.setattr("gateway.inbox.updates.CAPACITY", 4)
    in_bulk = play(seed)
    monkeypatch.setattr("gateway.services.fan_out.MOST_ASSIGNED", 0)
    monkeypatch.setattr("gateway.inbox.updates._repeated", lambda _: NAMES)
    monkeypatch.setattr("gateway.store.contents.ContentTable.number_of", lambda *_: None)
    assert json.loads(in_bulk) == json.loads(play(seed))


@pytest.mark.both_stores
def test_a_version_that_was_shown_in_bulk_comes_back_under_its_own_id():
    api, browsers = audience()
    publish(api, "seen", url=URL)
    for each in browsers:
        each.ask("POST /inbox/ack", {"cursor": each.ask("GET /inbox")["cursor"]})
    ids = [each.alerts[URL]["id"] for each in browsers]
    publish(api, "unseen", url=URL)
    api.ask(f"DELETE /notifications/{publish(api, 'unseen too', url=URL)['id']}")
    assert [(each.alerts[URL]["id"], each.alerts[URL]["title"]) for each in browsers] == [
        (id, "seen") for id in ids
    ]
    assert [each.events[-3][1]["count"] for each in browsers] == [3] * len(NAMES)
    for each in browsers:
        each.check()


def test_streams_hear_before_the_rows_are_written():
    api, browsers = audience()
    rows = []
    browsers[-1].on_alert = lambda _: rows.append(count(api, "notifications"))
    sent = publish(api, "hi")
    assert (rows, api.ask(f"GET /notifications/{sent['id']}")["states"]) == ([0], {"pending": len(NAMES)})
    assert count(api, "assigned_copies") == 0


@pytest.mark.parametrize("hearer", [0, 3, 6])
def test_a_request_that_comes_next_finds_the_copy(hearer):
    api, browsers = audience()
    answers = []
    browsers[hearer].on_alert = lambda alert: answers.append(
        api.start(f"DELETE /notifications/{alert['id']}")
    )
    publish(api, "hi")
    assert json.loads(answers[0][0].body)["state"] == "deleted"
    assert [len(each.alerts) for each in browsers] == [n != hearer for n in range(len(NAMES))]
    for each in browsers:
        each.check()


def test_a_version_that_falls_due_next_is_the_newer():
    api, browsers = audience(manual_clock=True)
    api.ask("POST /notifications", {"subscriber": "s0", "url": URL, "alert": {"title": "newer"}, "delay": 5})
    clock = api.gateway.clock

    browsers[0].on_alert = lambda _: clock.hold(clock.now() + 5 * SECOND)
    publish(api, "older", url=URL)
    assert [data["title"] for event, data in browsers[0].events if event == "alert"] == ["older", "newer"]
    for each in browsers:
        each.check()


def test_what_a_stream_has_heard_survives_a_crash(tmp_path):
    api, browsers = audience()

    def crash(_):
        with closing(sqlite3.connect(tmp_path / "db")) as copy:
            api.database._connection.backup(copy)

    browsers[3].on_alert = crash
    sent = publish(api, "hi")
    with closing(Sqlite(tmp_path / "db")) as database:
        assert database.one("SELECT count(*) FROM notifications") == (0,)
        after = InMemoryApi(database=database)
        assert after.ask(f"GET /notifications/{sent['id']}")["states"] == {"pending": len(NAMES)}
        for each in browsers[:4]:
            assert after.ask("GET /inbox", token=each.token)["alerts"] == list(each.alerts.values())


def test_a_full_mailbox_hears_of_nothing():
    api, browsers = audience(settings=Settings(max_pending_per_subscriber=1))
    api.ask("POST /notifications", {"subscriber": "s3", "alert": {"title": "own"}})
    sent = publish(api, "hi")
    assert api.ask(f"GET /notifications/{sent['id']}")["states"] == {"pending": 6, "undeliverable": 1}
    for each in browsers:
        each.check()


@pytest.mark.both_stores
def test_the_text_is_stored_once_for_as_long_as_an_inbox_has_it():
    api, browsers = audience(manual_clock=True)

    def places():
        columns = {
            "notifications": "content",
            "alerts": "entry",
            "contents": "content",
            "publications": "publication",
        }
        return [
            table
            for table, column in columns.items()
            if count(api, f"{table} WHERE {column} LIKE '%owls won%'")
        ]

    def prune():
        for _ in range(2):
            api.gateway.clock.hold(api.gateway.clock.now() + 30 * DAY)
            api.wait(0)
            api.ask("POST /topics/other/notifications", {"alert": {"title": "prunes"}})

    publish(api, "owls won", ttl=60)
    browsers[0].ask("POST /inbox/read", {"all": True})
    assert (places(), count(api, "contents")) == (["contents", "publications"], 1)
    prune()
    assert [each["title"] for each in browsers[0].ask("GET /inbox")["alerts"]] == ["owls won"]
    browsers[0].ask("POST /inbox/delete", {"all": True})
    prune()
    assert places() == []


def test_a_failed_commit_of_the_copies_loses_and_repeats_nothing():
    api, browsers = audience()
    browsers[3].on_alert = lambda _: api.refuse_writes()
    sent = publish(api, "hi")
    assert api.gateway.batcher.failure
    api.refuse_writes(False)
    assert api.ask(f"GET /notifications/{browsers[3].alerts[sent['id']]['id']}")["state"] == "pending"
    api.wait(2)
    assert api.ask(f"GET /notifications/{sent['id']}")["states"] == {"pending": len(NAMES)}
    for each in browsers:
        each.check()


@pytest.mark.both_stores
@pytest.mark.parametrize("seed", range(3))
def test_a_full_inbox_always_has_the_newest(monkeypatch, seed):
    monkeypatch.setattr("gateway.inbox.updates.CAPACITY", 5)
    monkeypatch.setattr("gateway.store.inbox_sizes._REMEMBERED", 3)
    (api, browsers), choose, expected = audience(), random.Random(seed), {}
    for step in range(40):
        url = f"{URL}/{choose.randrange(9)}"
        match choose.randrange(5):
            case 0:
                ids = [each["id"] for each in browsers[0].alerts.values() if each["url"] == url]
                browsers[0].ask("POST /inbox/delete", {"ids": ids})
                expected.pop(url, None)
                continue
            case 1:
                api.ask(
                    "POST /notifications", {"subscriber": "s0", "url": url, "alert": {"title": str(step)}}
                )
            case _:
                publish(api, str(step), url=url)
        expected.pop(url, None)
        expected = dict([*expected.items(), (url, str(step))][-5:])
        assert [each["title"] for each in browsers[0].ask("GET /inbox")["alerts"]][::-1] == list(
            expected.values()
        )


@pytest.mark.parametrize("most_assigned", [0, 20])
def test_a_slice_that_cannot_be_made_holds_up_no_other_topic(monkeypatch, most_assigned):
    monkeypatch.setattr("gateway.services.fan_out.MOST_ASSIGNED", most_assigned)
    api, browsers = audience()
    for name in "abcde":
        api.ask(f"PUT /subscribers/{name}/topics/other", {})
    damage = "BEFORE INSERT ON alerts WHEN new.subscriber = 's3' BEGIN SELECT raise(ABORT, 'damaged'); END"
    api.database.write(f"CREATE TRIGGER damage {damage}")
    stuck = publish(api, "stuck")
    other = api.ask("POST /topics/other/notifications", {"alert": {"title": "hi"}})
    api.wait(10)
    assert api.ask(f"GET /notifications/{other['id']}")["state"] == "sent"
    api.database.write("DROP TRIGGER damage")
    api.database.commit()
    api.wait(2)
    assert api.ask(f"GET /notifications/{stuck['id']}")["states"] == {"pending": len(NAMES)}
    for each in browsers:
        each.check()


@pytest.mark.both_stores
def test_a_text_that_has_left_the_last_inbox_goes_as_soon_as_keep_says():
    api, browsers = audience(manual_clock=True, settings=Settings(keep=MINUTE))

    def texts_after(minutes):
        api.gateway.clock.hold(api.gateway.clock.now() + minutes * MINUTE)
        api.wait(0)
        api.ask("POST /topics/other/notifications", {"alert": {"title": "prunes"}})
        return count(api, "contents WHERE content LIKE '%owls won%'")

    publish(api, "owls won", ttl=60)
    browsers[0].ask("POST /inbox/read", {"all": True})
    assert [texts_after(2), texts_after(2)] == [1, 1]
    browsers[0].ask("POST /inbox/delete", {"all": True})
    assert texts_after(2) == 0
