"""Moving a gateway from SQLite to PostgreSQL."""

from collections.abc import Callable
from itertools import islice

from gateway.store.engine import StoreError
from gateway.store.postgres import CLOCK, SPACE, Postgres
from gateway.store.sqlite import Sqlite
from gateway.store.store import Store

_ROWS = 2000


def copy(source: Sqlite, target: Postgres, copied: Callable[[str, int], None]) -> None:
    """In one transaction, so that a failure leaves the target empty. `copied` hears of each table."""
    target.disable_timeouts()
    target.begin()
    if target.one(f"SELECT pg_try_advisory_xact_lock({SPACE}, {CLOCK})") != (True,):
        raise StoreError(f"a node is running on {target.name}; stop it first")
    # In the order of their making, which has each after those that it refers to.
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"
    tables = [name for (name,) in source.rows(query) if name not in ("gateway", "blocks")]
    if any(target.one(f"SELECT 1 FROM {table} LIMIT 1") for table in tables if table != "push_key"):
        raise StoreError(f"{target.name} is in use already; copy into an empty database")
    for table in "push_key", "nodes", "usage":  # A node that started and did nothing has left these.
        target.write(f"DELETE FROM {table}")
    for table in tables:
        columns = [row[0] for row in source.rows("SELECT name FROM pragma_table_info(?)", table)]
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        rows, count = source.rows(f"SELECT * FROM {table}"), 0
        while some := list(islice(rows, _ROWS)):
            target.write_many(insert, some)
            count += len(some)
        copied(table, count)
    store = Store(source)
    target.write("UPDATE gateway SET id = ?, manual_time = ?", store.id, store.manual_time)
    target.write("SELECT setval('numbers', ?)", store.last_number)
    target.write(
        "INSERT INTO waiting SELECT subscriber, number FROM notifications n"
        " WHERE NOT EXISTS (SELECT FROM outcomes WHERE number = n.number)"
    )
    # All are due, so the first node looks at each and learns when it really is.
    target.write(
        "INSERT INTO mailboxes (subscriber, version, size, due_at)"
        " SELECT subscriber, 1, count(*), 0 FROM waiting GROUP BY subscriber"
    )
    # The SQLite gateway becomes a dead node, whose count and callbacks are inherited like any other's.
    target.write("INSERT INTO nodes (id) VALUES (0)")
    usage = {service: (0, weight) for service, weight in store.publications.reserved()}
    for n in store.notifications.live(store.notifications.unfinished_blocks()):
        live, weight = usage.get(n.charged_to, (0, 0))
        usage[n.charged_to] = live + bool(n.service), weight + n.weight
    target.write_many(
        "INSERT INTO usage VALUES (0, ?, ?, ?)", [(each, *sums) for each, sums in usage.items()]
    )
    target.commit()
