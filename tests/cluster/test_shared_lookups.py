"""The jobs of a batch share one query for their push-ids, one for their keys, and one for their IDs."""

from contextlib import closing

import pytest
from twisted.internet import defer

from gateway.core.notification import Alert, Content, Notification
from gateway.services.idempotency import IdempotencyKey
from gateway.store.postgres import MOST_READ_AHEAD, Postgres
from gateway.store.store import Store
from tests.pap.initiator import Initiator, si


@pytest.fixture
def statements(monkeypatch):
    statements, run = [], Postgres._run
    monkeypatch.setattr(
        Postgres, "_run", lambda self, sql, values: statements.append(sql) or run(self, sql, values)
    )
    return statements


def in_one_batch(node, ask, items):
    return node.loop.call(lambda: defer.gatherResults([ask(each) for each in items]))


def test_old_new_and_repeated_keys_take_one_query_and_one_insert(a, statements):
    def submit(key):
        draft = Notification("shop", "alice", None, Content(alert=Alert(key)), 60_000)
        return a.daemon.gateway.notifications.submit(
            [(draft, None)], lambda made: made[0].number, IdempotencyKey("shop", key, key.encode())
        )

    old = in_one_batch(a, submit, "ab")
    statements.clear()
    c, b, d, c_again, first = in_one_batch(a, submit, "cbdca")
    assert ([first, b], c_again, len({*old, c, d})) == (old, c, 4)
    assert [sql.split()[0] for sql in statements if " repeats " in sql] == ["SELECT", "INSERT"]


def test_ids_take_one_query(a, statements):
    ids = [a.send(name, alert="hi").id for name in "xyz"]
    records = in_one_batch(a, lambda id: a.daemon.gateway.notifications.status("default", id), ids)
    assert [each.subscriber for each in records] == [*"xyz"]
    assert sum("SELECT subscriber, service FROM" in sql for sql in statements) == 1


@pytest.mark.parametrize("end", ["commit", "roll_back"])
def test_what_was_read_ahead_lasts_only_as_long_as_its_transaction(a, url, statements, end):
    Initiator(a).push(si("hi"), id="old")
    with closing(Store(Postgres(url))) as store:
        table = store.notifications
        for id in "new", "old", "taken meanwhile":
            table.expect_reference("default", id)
        store.database.begin()
        statements.clear()
        assert [table.has_reference("default", id) for id in ("new", "old")] == [False, True]
        assert sum("reference =" in sql for sql in statements) == 1
        getattr(store.database, end)()
        Initiator(a).push(si("hi"), id="taken meanwhile")
        assert table.has_reference("default", "taken meanwhile")


def test_the_lookups_of_requests_that_an_outage_refused_are_forgotten(url, statements):
    with closing(Store(Postgres(url))) as store:
        table = store.notifications
        for n in range(MOST_READ_AHEAD):
            table.expect_reference("default", f"refused {n}")
        store.roll_back()
        for id in "abc":
            table.expect_reference("default", id)
        statements.clear()
        assert not any(table.has_reference("default", id) for id in "abc")
        assert len(statements) == 1
