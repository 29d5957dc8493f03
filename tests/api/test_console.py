"""The console's requests: what they show, to whom, and that each is bounded."""

import json
import random
import socket

import msgspec
import pytest
import urllib3

from gateway.api import chart as charts
from gateway.client import Client, Submission
from gateway.common import tokens
from gateway.config import Service, Settings
from gateway.schema import Alert
from gateway.services import recent_events
from gateway.smsc_config import Smsc
from tests.bearers.centre import Centre
from tests.bearers.handset import Handset
from tests.support.waiting import ended, waits_because
from tests.support.website import deck
from tests.web.browsers import call

pytestmark = pytest.mark.both_stores

URL = "http://127.0.0.1/quote.hdml"


def ask(gateway, path, method="GET", token=None, **query):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    response = urllib3.request(method, f"{gateway.url}/v1/console{path}", fields=query, headers=headers)
    return response.status, json.loads(response.data)


def get(gateway, path, **query):
    status, answer = ask(gateway, path, **query)
    assert status == 200, answer
    return answer


def chart(gateway, record):
    return get(gateway, f"/notifications/{record.id}")


def steps_of(gateway, record):
    return [row["text"] for row in chart(gateway, record)["rows"]]


def dissections(gateway, record):
    messages = [row["message"] for row in chart(gateway, record)["rows"] if "message" in row]
    return [get(gateway, f"/notifications/{record.id}/bytes", message=each) for each in messages]


def layers(dissection):
    return [layer["title"].partition(",")[0] for layer in dissection["layers"]]


def values(dissection):
    return {run["value"] for layer in dissection["layers"] for run in layer["runs"]}


def assert_accounts_for_every_byte(dissection):
    """For a message that is not a segment: the runs follow one another, and together are the message."""
    runs = [run for layer in dissection["layers"] for run in layer["runs"]]
    assert "".join(run["hex"] for run in runs) == dissection["hex"]
    assert [run["offset"] for run in runs[1:]] == [run["offset"] + run["size"] for run in runs[:-1]]
    assert dissection["problem"] is None


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(recent_events, "KEPT", 40)


def test_it_lists_and_deletes_any_services_notifications(gateway):
    with Client(gateway.url, service="stocks") as stocks:
        quote = stocks.send("alice", URL, alert="ACME")
    later, mail = gateway.send("alice", alert="Later", delay="1h"), gateway.send("bob", alert="Mail")

    def listed(**query):
        return [record["id"] for record in get(gateway, "/notifications", **query)["notifications"]]

    assert listed() == [mail.id, later.id, quote.id]
    assert listed(service="stocks") == listed(url="HTTP://127.0.0.1:80/quote.hdml") == [quote.id]
    assert listed(subscriber="alice", state="scheduled") == [later.id]
    assert listed(limit=1, cursor=get(gateway, "/notifications", limit=1)["next"]) == [later.id]
    assert ask(gateway, f"/notifications/{quote.id}", "DELETE")[1]["reason"] == "deleted by an operator"
    assert ask(gateway, f"/notifications/{quote.id}", "DELETE")[0] == 409
    overview = get(gateway, "")
    assert [overview[key] for key in ("waiting", "accepted", "finished")] == [2, 3, {"deleted": 1}]


@pytest.mark.parametrize(
    ("path", "query", "status", "field"),
    [
        ("/notifications", {"limit": 101}, 400, "limit"),
        ("/notifications", {"url": "quote"}, 400, "url"),
        ("/notifications", {"service": "a\0"}, 400, "service"),
        ("/notifications", {"cursor": "7"}, 400, "cursor"),
        ("/subscribers", {"prefix": "a\0"}, 400, "prefix"),
        ("/notifications/none", {}, 404, "id"),
        ("/notifications/ID/bytes", {"message": 1}, 404, "message"),
    ],
)
def test_a_mistake_names_its_field(gateway, path, query, status, field):
    answer = ask(gateway, path.replace("ID", gateway.send("alice", alert="Mail").id), **query)
    assert (answer[0], answer[1]["detail"].partition(":")[0]) == (status, field)


def test_only_an_operator_may_ask_a_shared_gateway(make_gateway):
    services = {tokens.digest(name): Service(name=name, operator=name == "boss") for name in ("boss", "shop")}
    gateway = make_gateway(settings=Settings(require_tokens=True, services=services))
    id = call(
        gateway, "POST", "/v1/notifications", {"subscriber": "alice", "alert": {"title": "Hi"}}, "shop"
    )["id"]
    paths = call(gateway, "GET", "/openapi.json")["paths"]
    requests = [(path, method) for path in paths if "/console" in path for method in paths[path]]
    assert len(requests) == 6
    for path, method in requests:
        path = path.removeprefix("/v1/console").replace("{id}", id)
        statuses = [ask(gateway, path, method.upper(), token)[0] for token in (None, "wrong", "shop", "boss")]
        assert statuses == [401, 401, 403, 400 if path.endswith("bytes") else 200]


def test_subscribers_come_in_pages_with_their_radios(gateway):
    gateway.phone("ann").dial()
    gateway.phone("ben").switch_off()
    gateway.phone("bea", network="packet")
    gateway.set_network(subscriber="bea", coverage=False)
    gateway.send("be", alert="For nobody yet")

    def listed(**query):
        page = get(gateway, "/subscribers", **query)
        radios = [(each["subscriber"], each["in_gap"]) for each in page["subscribers"]]
        return [(s["id"], s["in_session"], gap, s["counts"]["pending"]) for s, gap in radios], page["next"]

    assert listed(limit=2) == ([("ann", True, False, 0), ("be", False, False, 1)], "be")
    assert listed(cursor="be", limit=1) == ([("bea", False, True, 0)], "bea")
    assert listed(cursor="bea") == ([("ben", False, False, 0)], None)
    assert listed(prefix="be", limit=1) == ([("be", False, False, 1)], "be")
    assert listed(prefix="bea") == ([("bea", False, True, 0)], None)
    assert listed(prefix="z") == ([], None)


@pytest.mark.parametrize(
    ("network", "sent", "outer"),
    [("circuit", "SMS ", ["SMS", "SMS user data"]), ("packet", "", [])],
)
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_push_is_told_with_the_bytes_that_the_phone_got(
    make_gateway, tmp_path, network, sent, outer, is_traced
):
    gateway = make_gateway(trace=tmp_path / "trace.jsonl" if is_traced else None)
    record = gateway.send("alice", URL, alert="ACME 42.10", invalidate="url")
    gateway.send("bob", alert="Another's")
    assert steps_of(gateway, record) == ["Submitted a push", "Pending"]
    phone = gateway.phone(network=network)
    gateway.send("alice", alert="Her other one")
    phone.switch_off()
    pushes = [f"{sent}CO /quote.hdml", f"{sent}SI ACME 42.10"]
    assert steps_of(gateway, record) == ["Submitted a push", "Attached", *pushes, "Acknowledged", "Delivered"]
    assert chart(gateway, record)["complete"]
    for dissection in dissections(gateway, record):
        assert layers(dissection) == [*outer, "WSP", "WBXML"]
        assert dissection["hex"] in [event["hex"] for event in phone.events("air")]
        assert_accounts_for_every_byte(dissection)


def test_each_segment_of_a_long_push_shows_the_whole(gateway, phone):
    record = gateway.send("alice", alert="x" * 200)
    gateway.settle()
    assert steps_of(gateway, record)[1:3] == ["SMS 1/2", f"SMS 2/2 SI {'x' * 200}"]
    first, second = dissections(gateway, record)
    assert first["hex"] != second["hex"]
    assert first["layers"] == second["layers"]
    assert any("x" * 200 in value for value in values(first))


def test_a_pull_is_told_with_its_call_and_its_content(gateway, phone, site):
    content = deck("Long. " * 300)
    record = gateway.send("alice", site.page("long", content), channel="pull", alert="Ready", delay="1m")
    gateway.advance("2m")
    phone.connect()
    phone.connect()  # A later call is nothing to it.
    assert steps_of(gateway, record) == [
        *["Submitted a pull", "Entered the queue", "Dialled", "Session opened", "Content fetched"],
        *["WSP ConfirmedPush /long", "WTP segment 2", "SI Ready", "WTP Ack", "WTP Ack", "Delivered"],
        *["Session closed", "Call ended"],
    ]
    first, second, alert, *acknowledgements = dissections(gateway, record)
    assert first["text"] == second["text"] == content
    assert layers(alert) == ["WTP", "WSP", "WBXML"]
    for each in alert, *acknowledgements:
        assert_accounts_for_every_byte(each)


def test_losses_and_delays_are_drawn_on_their_arrows(gateway, phone):
    gateway.set_network(loss=1)
    record = gateway.send("alice", alert="Mail")
    gateway.settle()
    gateway.set_network(latency=2, duplication=1, reorder_delay=0)
    gateway.advance("1m")
    rows = chart(gateway, record)["rows"]
    assert [(row["text"], row.get("tone"), row.get("takes")) for row in rows[1:5]] == [
        ("SMS SI Mail", "bad", None),
        ("Attempt 2", None, None),
        ("SMS SI Mail", None, 2),
        ("Acknowledged", None, 2),
    ]
    assert rows[1]["detail"].endswith("lost on the air")
    assert rows[3]["detail"].endswith("arrives twice")
    assert rows[-1]["text"] == "Delivered"


def test_a_push_through_an_sms_centre(make_gateway):
    centre = Centre()
    try:
        centre.open()
        smsc = Smsc(host="127.0.0.1", port=centre.port, system_id="wapgate", password="secret")
        gateway = make_gateway(settings=Settings(smsc=smsc))
        centre.ids = iter(["77"])
        record = gateway.send("+15550100001", alert="Mail")
        assert waits_because(gateway, record, "waiting for its receipt")
        centre.report("77")
        ended(gateway, record)
        steps = ["submit_sm SMS SI Mail", "submit_sm_resp", "Handed over", "Receipt", "Delivered"]
        assert (steps_of(gateway, record)[1:], chart(gateway, record)["device"]) == (steps, "SMS centre")
        submission, response = dissections(gateway, record)
        gateway.close()
    finally:
        centre.close()
    assert layers(submission) == ["SMPP", "SMS user data", "WSP", "WBXML"]
    assert "15550100001" in values(submission)
    assert "77" in values(response)
    assert_accounts_for_every_byte(submission)


def test_a_real_handsets_pull_and_a_datagram_too_long_to_keep(make_gateway, site, monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))
        gateway = make_gateway(settings=Settings(udp_push_port=port.getsockname()[1]), wsp=True)
        gateway.put_subscriber("alice", address="127.0.0.1")
        pull, handset = gateway.send("alice", site / "a", channel="pull"), Handset(gateway)
        with handset.socket:
            handset.connect().pushed()
            ended(gateway, pull)
        assert steps_of(gateway, pull)[-3:] == ["WSP ConfirmedPush /a", "Acknowledged", "Delivered"]
        monkeypatch.setattr(recent_events, "MOST_BYTES", 20)
        push = ended(gateway, gateway.send("alice", alert="x" * 100))
        [dissection] = dissections(gateway, push)
        assert dissection["hex"] == port.recv(2000)[:20].hex()
        assert dissection["problem"] == "Only the first 20 bytes are kept in memory."


def test_an_old_timeline_is_drawn_from_its_record_unless_it_was_being_watched(short_memory, gateway, phone):
    watched, old = (gateway.send("alice", alert=title, delay=1) for title in ("Watched", "Old"))
    gateway.advance(1)
    told = chart(gateway, watched)
    gateway.send_all([Submission(subscriber="bob", alert=Alert("Noise"))] * 50)
    phone.switch_off()
    assert chart(gateway, watched) == told
    assert len(dissections(gateway, watched)) == 1
    assert steps_of(gateway, old) == [
        "Submitted a push",
        "Entered the queue",
        "1 attempt",
        "Acknowledged",
        "Delivered",
    ]
    assert (told["complete"], chart(gateway, old)["complete"]) == (True, False)


def test_a_long_timeline_keeps_its_start_and_its_end(gateway, phone, monkeypatch):
    monkeypatch.setattr(recent_events, "TIMELINE_LENGTH", 14)
    gateway.set_network(loss=1)
    record = gateway.send("alice", alert="Mail", ttl="3h")
    gateway.advance("3h")
    texts, attempts = steps_of(gateway, record), gateway.status(record.id).attempts
    assert texts[:3] == ["Submitted a push", "SMS SI Mail", "Attempt 2"]
    assert texts[-3:] == [f"Attempt {attempts}", "SMS SI Mail", "Expired"]
    assert f"{attempts - 4} attempts" in texts
    assert not chart(gateway, record)["complete"]


@pytest.mark.parametrize(("bearer", "channel"), [("sms", "push"), ("packet", "push"), ("packet", "pull")])
def test_damaged_bytes_are_still_drawn(gateway, site, bearer, channel):
    """A phone's answers and an initiator's payloads are theirs to make up."""
    phone = gateway.phone(network="circuit" if bearer == "sms" else "packet")
    record = gateway.send("alice", site / "a", channel=channel, alert="Mail " * 40, invalidate="url")
    gateway.settle()
    sound, chance, problems = (
        [bytes.fromhex(each["hex"]) for each in phone.events("air")],
        random.Random(1),
        0,
    )
    for data in [b"", b"\0", *chance.choices(sound, k=150)]:
        cut = chance.randrange(len(data) + 1)
        damaged = data[:cut] + chance.randbytes(bool(data[1:])) + data[cut + chance.choice([1, 999]) :]
        timeline = recent_events.Timeline(
            [recent_events.Moment(1, 0, "air", True, (bearer, "down", damaged, len(damaged), 0))]
        )
        drawn = msgspec.json.encode(
            [charts.chart(record, timeline, None), charts.dissection(record, timeline, 1)]
        )
        rows, dissection = json.loads(drawn)[0]["rows"], json.loads(drawn)[1]
        assert (rows[1]["message"], dissection["hex"]) == (1, damaged.hex())
        problems += bool(dissection["problem"])
    assert problems > 20
