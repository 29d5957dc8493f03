"""What was stored in any format version opens whole, and goes on working."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from gateway.client import Alert
from gateway.store.engine import migrations
from gateway.store.opening import open_database
from phone_sim import memory
from tests.formats.views import FOLDER, SETTINGS, gateway_view, phone_on, phone_view
from tests.pap.initiator import Initiator, code, si

VERSIONS = range(1, len(migrations()) + 1)


def row_counts(file):
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        query = (
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'blocks'"  # Which is derived.
        )
        tables = [name for (name,) in database.execute(query)]
        return {name: database.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}


def as_of(then, now):
    """What is seen now, less the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_of(then[name], value) for name, value in now.items() if name in then}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_of, then, now))
    return now


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def file(version, tmp_path):
    return shutil.copy(FOLDER / f"gateway-{version}.sqlite", tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "copied to postgres"])
def db(request, version, file, commands):
    if request.param == "sqlite":
        return file
    server = request.getfixturevalue("postgres_server")
    if request.param == "postgres":
        dump = (FOLDER / f"gateway-{version}.postgres.sql").read_text()
        server.sql(f"DROP SCHEMA IF EXISTS fixture CASCADE; {dump}")
        return f"{server.url}?options=-csearch_path%3Dfixture"
    url = server.new_database()
    assert "Copied" in commands.output("wapgate", "copy-db", file, url)
    return url


def test_a_gateway_opens_whole_and_goes_on(make_gateway, version, db, monkeypatch):
    monkeypatch.setattr(
        "gateway.delivery.retry_queue.RetryQueue._wake", lambda _: None
    )  # Its receivers are long gone.
    counts, then = (
        row_counts(FOLDER / f"gateway-{version}.sqlite"),
        json.loads((FOLDER / f"gateway-{version}.json").read_text()),
    )
    assert all(counts.values()), "the fixture must use every table"
    with closing(open_database(db)) as database:
        assert {name: database.one(f"SELECT count(*) FROM {name}")[0] for name in counts} == counts

    gateway = make_gateway(db=db, settings=SETTINGS)
    assert as_of(then["view"], gateway_view(gateway, then["token"])) == then["view"]
    assert (gateway.daemon.gateway.callbacks.size, gateway.daemon.gateway.backend.usage.live) == (1, 4)
    assert code(Initiator(gateway).offer(si(), id="push 1")) == 2007
    again = gateway.send(
        "bob",
        "https://shop.test/order",
        alert=Alert("Pending", "high", data={"n": 1}),
        idempotency_key="order 7",
    )
    assert again.id in [each["id"] for each in then["view"]["notifications"]["notifications"]]
    phone = gateway.phone("bob")
    gateway.advance("2h")
    assert (phone.titles, len(phone.events("invalidated"))) == (["Scheduled", "Pending"], 1)
    assert next(gateway.notifications(subscriber="erin")).alert.title == "To be published"


@pytest.mark.parametrize("format", range(1, memory.FORMAT + 1))
def test_a_phone_opens_whole_and_goes_on(make_gateway, format, tmp_path):
    file = shutil.copy(FOLDER / f"phone-{format}.sqlite", tmp_path)
    then = json.loads((FOLDER / f"phone-{format}.json").read_text())
    assert as_of(then, phone_view(file)) == then
    with phone_on(gateway := make_gateway(), file) as phone:
        gateway.send("bob", alert="New")
        assert phone.titles == ["New", "Pulled", "Delivered ✓"]


def test_copying_refuses_a_running_source_and_a_target_in_use(make_gateway, postgres_server, commands):
    url = postgres_server.new_database()
    source, node = make_gateway(db=commands.folder / "db"), make_gateway(db=url)
    source.send("alice", alert="hi")
    assert "in use by another process" in commands.refusal("wapgate", "copy-db", "db", url)
    source.close()
    assert "a node is running" in commands.refusal("wapgate", "copy-db", "db", url)
    node.close()
    commands.output("wapgate", "copy-db", "db", url)
    assert "in use already" in commands.refusal("wapgate", "copy-db", "db", url)
    assert [each.alert.title for each in make_gateway(db=url).notifications()] == ["hi"]
