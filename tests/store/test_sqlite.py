"""The SQLite file: its lock, its migrations and its backups."""

import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from gateway.client import Client
from gateway.store import files
from gateway.store.engine import StoreError, migrations
from gateway.store.sqlite import Sqlite
from tests.support.waiting import until


def test_it_uses_a_write_ahead_log_and_full_syncs(tmp_path):
    with closing(Sqlite(tmp_path / "db")) as database:
        assert (database.one("PRAGMA journal_mode"), database.one("PRAGMA synchronous")) == (("wal",), (2,))


@pytest.mark.parametrize(
    "harm",
    [
        lambda folder: (folder / "db-wal").unlink(),
        lambda folder: (folder / "other").replace(folder / "db"),
        lambda folder: (folder.rename(folder.with_name("moved")), folder.mkdir()),
    ],
    ids=["deleted", "replaced", "moved"],
)
def test_a_commit_notices_a_lost_file_in_a_folder_that_has_long_been_unchanged(tmp_path, monkeypatch, harm):
    monkeypatch.setattr(files, "COARSEST_TIME", 0.02)
    (folder := tmp_path / "folder").mkdir()
    (folder / "other").touch()
    with closing(Sqlite(folder / "db")) as database:
        time.sleep(0.05)
        database.commit()
        harm(folder)
        for _ in range(2):
            with pytest.raises(StoreError, match="deleted or replaced"):
                database.commit()


def test_too_old_a_sqlite_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.28 or later"):
        Sqlite(":memory:")


def test_one_process_has_the_file(tmp_path):
    Sqlite(tmp_path / "db").close()
    with closing(Sqlite(tmp_path / "db")), pytest.raises(StoreError, match="in use by another process"):
        Sqlite(tmp_path / "db")


def test_a_migration_keeps_the_data_makes_a_backup_and_ends_as_a_fresh_database_does(tmp_path):
    later = [*migrations(), "ALTER TABLE subscribers ADD COLUMN colour TEXT;"]
    with closing(Sqlite(tmp_path / "db")) as old:
        old.write("INSERT INTO subscribers (id) VALUES ('alice')")
        old.commit()
    with (
        closing(Sqlite(tmp_path / "db", later)) as new,
        closing(Sqlite(tmp_path / "fresh", later)) as fresh,
    ):
        assert new.one("SELECT id, colour FROM subscribers") == ("alice", None)
        assert list(new.rows("SELECT sql FROM sqlite_master")) == list(
            fresh.rows("SELECT sql FROM sqlite_master")
        )
    with closing(Sqlite(tmp_path / f"db.v{len(migrations())}.bak")) as backup:
        assert backup.one("SELECT id FROM subscribers") == ("alice",)
    with pytest.raises(StoreError, match=f"its format is version {len(later)}"):
        Sqlite(tmp_path / "db")


def test_a_failed_migration_changes_nothing(tmp_path):
    Sqlite(tmp_path / "db").close()
    with pytest.raises(StoreError):
        Sqlite(tmp_path / "db", [*migrations(), "DROP TABLE outbox; nonsense;"])
    with closing(Sqlite(tmp_path / "db")) as database:
        assert database.one("SELECT count(*) FROM outbox") == (0,)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE mine (x)")
    for name, cause in ("notes", "not a database"), ("other", "belongs to another program"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            Sqlite(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_backup_under_load_has_all_that_was_accepted_before_it(commands):
    client, accepted, stop = Client(commands.serve().url), [], threading.Event()

    def load():
        while not stop.is_set() and len(accepted) < 50_000:
            accepted.append(client.send(f"s{len(accepted)}", alert="hi").id)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(load)
        before = until(lambda: len(accepted) > 100 and set(accepted))
        assert "Copied wapgate.db to copy.db" in commands.output("wapgate", "backup", "copy.db")
        stop.set()
    job.result()  # Nothing was refused meanwhile.
    restored = Client(commands.serve("--db", "copy.db").url)
    assert before <= {each.id for each in restored.notifications()} <= set(accepted)


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(commands, tmp_path):
    assert "there is no database wapgate.db" in commands.refusal("wapgate", "backup", "copy.db")
    Sqlite(tmp_path / "wapgate.db").close()
    (tmp_path / "notes").write_text("my notes " * 100)
    before = sorted(tmp_path.iterdir())
    for arguments, cause in (
        (["notes"], "notes exists"),
        (["nowhere/copy.db"], "cannot write nowhere/copy.db"),
        (["copy.db", "--db", "notes"], "not a database"),
        (["copy.db", "--db", "postgresql://u:secret@127.0.0.1/db"], "use pg_dump"),
    ):
        assert cause in commands.refusal("wapgate", "backup", *arguments)
    assert (sorted(tmp_path.iterdir()), (tmp_path / "notes").read_text()) == (before, "my notes " * 100)
