"""The database file, and what happens when it fails."""

import sqlite3
from contextlib import closing

import pytest

from gateway.core.notification import Content
from gateway.store.database import Database, StoreError, migrations
from tests.tabletop import SERVICE, Tabletop

URL = "http://127.0.0.1:8000/quote.hdml"


def test_it_uses_a_write_ahead_log_and_full_syncs(tmp_path):
    with closing(Database(tmp_path / "db")) as database:
        assert (database.one("PRAGMA journal_mode"), database.one("PRAGMA synchronous")) == (("wal",), (2,))


def test_one_process_has_the_file(tmp_path):
    Database(tmp_path / "db").close()
    with closing(Database(tmp_path / "db")), pytest.raises(StoreError, match="in use by another process"):
        Database(tmp_path / "db")


def test_a_migration_keeps_the_data_makes_a_backup_and_ends_as_a_fresh_database_does(tmp_path):
    later = [*migrations(), "ALTER TABLE subscribers ADD COLUMN colour TEXT;"]
    with closing(Database(tmp_path / "db")) as old:
        old.write("INSERT INTO subscribers (id) VALUES ('alice')")
        old.commit()
    with (
        closing(Database(tmp_path / "db", later)) as new,
        closing(Database(tmp_path / "fresh", later)) as fresh,
    ):
        assert new.one("SELECT id, colour FROM subscribers") == ("alice", None)
        assert list(new.rows("SELECT sql FROM sqlite_master")) == list(
            fresh.rows("SELECT sql FROM sqlite_master")
        )
    with closing(Database(tmp_path / f"db.v{len(migrations())}.bak")) as backup:
        assert backup.one("SELECT id FROM subscribers") == ("alice",)
    with pytest.raises(StoreError, match=f"its format is version {len(later)}"):
        Database(tmp_path / "db")


def test_a_failed_migration_changes_nothing(tmp_path):
    Database(tmp_path / "db").close()
    with pytest.raises(StoreError):
        Database(tmp_path / "db", [*migrations(), "DROP TABLE outbox; nonsense;"])
    with closing(Database(tmp_path / "db")) as database:
        assert database.one("SELECT count(*) FROM outbox") == (0,)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE mine (x)")
    for name, cause in ("notes", "not a database"), ("other", "belongs to another program"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            Database(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_all_that_arrives_in_one_turn_shares_one_commit():
    table = Tabletop()
    before, gateway = table.gateway.turns.commits, table.gateway
    for n in range(50):
        draft = gateway.intake.check(SERVICE, f"s{n}", Content(URL, invalidate="url"), 0)
        gateway.desk.submit([(draft, None)], len)
    table.reactor.advance(0)
    assert (gateway.history.accepted, gateway.turns.commits - before) == (50, 1)


def test_a_final_state_is_committed_within_twenty_milliseconds():
    table = Tabletop()
    table.send(URL, "hi")
    table.carry_all()
    assert table.database.one("SELECT state FROM outcomes") is None
    table.reactor.advance(0.02)
    assert (table.database.one("SELECT state FROM outcomes"), table.database.is_dirty) == (
        ("delivered",),
        False,
    )


def test_a_failed_commit_is_refused_sends_nothing_and_is_undone():
    table = Tabletop()
    old, other = table.send(URL, "old", invalidate="url"), table.send(f"{URL}?2", "other")
    table.to_phone(frame for frame in table.from_gateway() if frame.label.id == other.id)
    table.database.one("PRAGMA query_only = ON")
    table.to_gateway(table.from_phone())
    assert table.send(URL, "new").check(StoreError)
    table.wait(3)
    assert (table.from_gateway(), bool(table.gateway.turns.failure)) == ([], True)

    table.database.one("PRAGMA query_only = OFF")
    table.wait(1)
    table.carry_all()
    assert (table.gateway.turns.failure, table.signals) == (None, ["other", "old"])
    assert [table.status(each).state for each in (old, other)] == ["delivered", "delivered"]
    assert table.database.one("SELECT count(*) FROM notifications") == (2,)
