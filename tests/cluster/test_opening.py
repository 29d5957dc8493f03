"""Starting on PostgreSQL: URLs, migrations and the manual clock."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest

from gateway.store.engine import StoreError, migrations
from gateway.store.opening import open_database
from gateway.store.postgres import Postgres
from gateway.store.sqlite import Sqlite
from tests.support.processes import closed_port

LATER = [*migrations("postgres"), "ALTER TABLE subscribers ADD COLUMN colour text"]


def test_nodes_that_start_together_migrate_once(url, postgres_server):
    with ThreadPoolExecutor(6) as pool:
        for database in list(pool.map(Postgres, [url] * 6)):
            database.close()
    assert postgres_server.sql("SELECT count(*) FROM gateway", url) == [(1,)]


@pytest.mark.parametrize("name", ['"Wapgate"', '"wap-gate.1"', '"123"'])
def test_a_schema_may_have_a_name_that_needs_quotes(node, postgres_server, name):
    postgres_server.sql(f"CREATE SCHEMA {name}")
    url = f"{postgres_server.url}?options=-csearch_path%3D{quote(name)}"
    a, b = node(db=url), node(db=url)
    a.send("alice", alert="Hello")
    assert b.phone().titles == ["Hello"]


def test_an_upgrade_keeps_the_data_waits_for_older_nodes_and_shuts_them_out(a, url):
    a.put_subscriber("alice")
    with pytest.raises(StoreError, match="stop the older nodes first"):
        Postgres(url, LATER)
    a.close()
    with pytest.raises(StoreError, match="nonsense"):
        Postgres(url, [*LATER, "nonsense"])
    with closing(Postgres(url, LATER)) as database:
        assert database.one("SELECT id, colour FROM subscribers") == ("alice", None)
    with pytest.raises(StoreError, match=f"its format is version {len(LATER)}"):
        Postgres(url)


def test_both_stores_have_the_same_tables_and_columns(url):
    with closing(Sqlite(":memory:")) as lite, closing(Postgres(url)) as shared:
        query = (
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
        )
        # PostgreSQL has indexes in place of the blocks' summaries.
        ours = sorted((row for row in lite.rows(query) if row[0] != "blocks"), key=lambda row: row[0])
        theirs = shared.rows(
            "SELECT table_name::text, column_name::text FROM information_schema.columns"
            " WHERE table_schema = current_schema() ORDER BY 1, ordinal_position"
        )
        assert [row for row in theirs if row[0] in dict(ours) and row != ("gateway", "run")] == ours
    assert len(migrations()) == len(migrations("postgres"))


def test_commits_are_synced_even_where_the_server_would_not(url):
    with closing(Postgres(f"{url}%20-csynchronous_commit%3Doff")) as database:
        assert database.one("SHOW synchronous_commit") == ("on",)


def test_the_manual_clock_is_for_one_node_and_says_so(node):
    first = node()
    with pytest.raises(StoreError, match="the manual clock is for one node"):
        node(manual_clock=True)
    first.close()
    node(manual_clock=True)
    with pytest.raises(StoreError, match="a node with a manual clock is using"):
        node()


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ("postgresql://u:s3cret@127.0.0.1:{closed}/db", "cannot reach the database postgresql://127.0.0.1"),
        ("postgresql://u@127.0.0.1:{closed}/db?password=s3cret", "Connection refused"),
        ("postgresql://nobody:s3cret@127.0.0.1:{port}/postgres", 'role "nobody" does not exist'),
        ("postgresql://wapgate:s3cret@127.0.0.1:{port}/absent", 'database "absent" does not exist'),
        ("postgresql://wapgate:s3cret@127.0.0.1:{port}/postgres?options=-csearch_path%3Dx", "no schema"),
        ("postgresql://u:s3cret%zz@127.0.0.1:{closed}/db", "%25"),
        ("postgresql://u:x@s3cret@127.0.0.1:{closed}/db", "%40"),
        ("postgresql://u:s3cret/x@127.0.0.1:{closed}/db", "%2F"),
        ("postgresql://u:s3cret@127.0.0.1:{closed}/db?colour=red", "not a URL such as"),
        ("mysql://u:s3cret@127.0.0.1/db", "looks like postgresql://"),
        ("host=127.0.0.1 password=s3cret", "looks like postgresql://"),
    ],
)
def test_a_bad_url_gives_one_line_without_the_password(postgres_server, db, cause):
    with pytest.raises(StoreError, match=re.escape(cause)) as refusal:
        open_database(db.format(closed=closed_port(), port=postgres_server.port))
    assert "s3cret" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_the_command_prints_that_line(commands):
    db = f"postgresql://u:s3cret@127.0.0.1:{closed_port()}/db"
    line = commands.refusal("wapgate", "serve", "--port", 0, "--db", db)
    assert re.fullmatch(
        r"Error: cannot reach the database postgresql://127.0.0.1:\d+/db: Connection refused", line
    )


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "gateway.store.postgres")
    with pytest.raises(StoreError, match="install wapgate with its extra `postgres`"):
        open_database("postgresql://127.0.0.1/db")
