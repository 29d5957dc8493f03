"""One connection to PostgreSQL: opening it, migrating, transactions, and what LISTEN hears."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from gateway.store.damage import DamagedRows
from gateway.store.engine import Row, StatementError, StoreError, check_format, migrations

OLDEST_SERVER = 14
MOST_READ_AHEAD = 250  # As many jobs as a batch has.
ANSWER_TIMEOUT = 8  # Seconds. The reactor waits meanwhile, and a server that has frozen sets no limit.

# Advisory locks are (schema, key), so that one database can hold several gateways. Nodes' IDs are keys too.
SPACE = "quote_ident(current_schema())::regnamespace::oid::integer"
STARTING, CLOCK = -1, -2

# Of several hosts, libpq would otherwise settle for a standby.
_DEFAULTS = {"connect_timeout": "2", "application_name": "wapgate", "target_session_attrs": "read-write"}
_SETTINGS = {
    "client_encoding": "UTF8",
    "default_transaction_isolation": "read committed",
    "lock_timeout": "3s",
    "statement_timeout": "5s",
    # A node that has frozen, or is cut off, loses its row locks and then its connection.
    "idle_in_transaction_session_timeout": "5s",
    "idle_session_timeout": "10s",
    "tcp_user_timeout": "10s",  # Once notifications have filled its socket, the two above cannot end it.
    # Every query here goes by an index. Tables grow faster than statistics, and a plan made for an empty
    # one would be kept.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}
# SQLSTATEs that the same statement would get again: a bad value, a constraint, a size limit, a damaged page.
_STATEMENT_ERRORS = "22", "23", "54", "XX001", "XX002"
_FROM_JSON = {
    int: "(item->>{})::bigint",
    str: "(item->>{})",
    bool: "(item->>{})::boolean",
    bytes: "decode(item->>{}, 'base64')",
    type(None): "NULL",
}


class _Connection(psycopg.Connection[Row]):
    answer_timeout: float | None = ANSWER_TIMEOUT

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        return super().wait(gen, interval, timeout or self.answer_timeout)


class Postgres:
    """Implements `Engine`. Once the connection is lost, everything fails until `connect`."""

    is_shared = True
    pairs = "(SELECT pair->>0 AS a, pair->>1 AS b FROM json_array_elements(?::json) AS pair) AS pairs"
    to_array = "json_agg"
    members = "json_each_text(?::json)"

    def __init__(self, url: str, steps: Sequence[str] | None = None) -> None:
        self._options = _options(url)
        self._steps = migrations("postgres") if steps is None else steps
        self.is_dirty, self.damaged = False, DamagedRows()
        self.heard: list[str] = []  # The payloads of notifications, for the listener to take.
        self.on_heard: Callable[[], None] = lambda: None
        self.on_lost: Callable[[], None] = lambda: None
        self._cursor: psycopg.RawCursor[Row] | None = None
        self._why_lost = ""
        self._expected: dict[str, dict[Row, None]] = {}  # The values for each query, oldest first.
        self._read_ahead: dict[tuple[str, Row], Row | None] = {}  # In this transaction.
        self._has_written = False  # Since the plans were made.
        self.connect()

    @property
    def name(self) -> str:
        """For messages, so with no password."""
        options = self._options
        port = f":{options['port']}" if "port" in options else ""
        return f"postgresql://{options.get('host', '')}{port}/{options.get('dbname', '')}"

    @property
    def is_connected(self) -> bool:
        return self._cursor is not None

    def connect(self) -> None:
        try:
            connection = _Connection.connect(autocommit=True, prepare_threshold=1, **self._options)
        except psycopg.Error as error:
            raise StoreError(f"cannot reach the database {self.name}: {_line(error)}") from None
        try:
            self.is_new = _prepare(connection, self._steps)
        except (psycopg.Error, StoreError) as error:
            connection.close()
            raise StoreError(f"cannot use the database {self.name}: {_line(error)}") from None
        connection.add_notify_handler(lambda notification: self._hear(notification.payload))
        self._cursor, self.is_dirty = psycopg.RawCursor(connection), False

    def disable_timeouts(self) -> None:
        """For a long job that holds no one up."""
        self._run("; ".join(f"SET {name} = 0" for name in _SETTINGS if name.endswith("_timeout")), ())
        self._connection.answer_timeout = None

    def plan_anew(self) -> None:
        """A plan that suits a nearly empty table is otherwise kept until autovacuum comes, a minute later."""
        if self._has_written:
            self._has_written = False
            self._run("DISCARD PLANS", ())

    def fileno(self) -> int:
        return int(self._connection.fileno())

    def listen(self) -> None:
        """Take in the notifications that have come while no query was running."""
        connection = self._connection.pgconn
        try:
            connection.consume_input()
        except psycopg.Error as error:
            self._lose(_line(error))
            return
        while notification := connection.notifies():
            self._hear(notification.extra.decode())

    def is_among(self, kind: str) -> str:
        """psycopg's own arrays are made in Python, an element at a time."""
        return f"= ANY (ARRAY(SELECT json_array_elements_text(?::json)::{kind}))"

    def check(self) -> None:
        """The server refuses what it cannot keep."""

    def one(self, sql: str, *values: object) -> Row | None:
        if values in self._expected.get(sql, ()):
            self._read_expected(sql)
        if self._read_ahead and (sql, values) in self._read_ahead:
            return self._read_ahead.pop((sql, values))
        return self._run(_numbered(sql), values).fetchone()

    def expect(self, sql: str, *values: object) -> None:
        self._expected.setdefault(sql, {})[values] = None

    def rows(self, sql: str, *values: object) -> Iterator[Row]:
        return iter(self._run(_numbered(sql), values).fetchall())

    def claim(self, sql: str, *values: object) -> list[Row]:
        self.begin()
        return list(self.rows(f"{sql} FOR UPDATE SKIP LOCKED", *values))

    def write(self, sql: str, *values: object) -> None:
        self.begin()
        self._run(_numbered(sql), values)

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        """As one statement over one JSON value, which costs a fifth of a statement for each row."""
        if not rows:
            return
        kinds = tuple(
            type(value if value is not None else next((row[i] for row in rows if row[i] is not None), None))
            for i, value in enumerate(rows[0])
        )
        self.begin()
        self._run(_for_all_rows(sql, kinds), [_as_json(rows)])

    def begin(self) -> None:
        if not self.is_dirty:
            self._run("BEGIN", ())
            self.is_dirty = True

    def commit(self) -> None:
        self._read_ahead.clear()
        # After an error, COMMIT rolls back and reports no failure.
        if self._run("COMMIT", ()).statusmessage != "COMMIT":
            raise StoreError("the database failed: the transaction had been aborted")
        self.is_dirty, self._has_written = False, True

    def roll_back(self) -> None:
        self._read_ahead.clear()
        self._expected.clear()  # In an outage, their jobs are refused before they ask.
        if self.is_dirty and self.is_connected:
            self._run("ROLLBACK", ())
        self.is_dirty = False

    def close(self) -> None:
        self._lose("it has been closed")

    @property
    def _connection(self) -> Any:
        assert self._cursor
        return self._cursor.connection

    def _read_expected(self, sql: str) -> None:
        asked = list(itertools.islice(expected := self._expected[sql], MOST_READ_AHEAD))
        for values in asked:
            del expected[values]
        if len(asked) > 1:
            query = _for_each_row(sql, tuple(map(type, asked[0])))
            found = {row[0]: row[1:] for row in self._run(query, [_as_json(asked)]).fetchall()}
            self._read_ahead |= {(sql, values): found.get(n) for n, values in enumerate(asked, 1)}

    def _run(self, sql: str, values: Sequence[object]) -> psycopg.RawCursor[Row]:
        if self._cursor is None:
            raise StoreError(f"the database is away: {self._why_lost}")
        try:
            return self._cursor.execute(sql, _storable(values) or None)
        except psycopg.Error as error:
            status = self._connection.pgconn.transaction_status
            # A standby answers, but is no use until the URL leads to a primary again.
            if status in (TransactionStatus.ACTIVE, TransactionStatus.UNKNOWN) or error.sqlstate == "25006":
                self._lose(_line(error))
            is_own = (error.sqlstate or "").startswith(_STATEMENT_ERRORS) and sql != "COMMIT"
            kind = StatementError if is_own else StoreError
            raise kind(f"the database failed: {_line(error)}") from error

    def _hear(self, payload: str) -> None:
        self.heard.append(payload)
        self.on_heard()

    def _lose(self, why: str) -> None:
        if self._cursor:
            self._connection.close()
            self._cursor, self._why_lost = None, why
            self.on_lost()


def _options(url: str) -> dict[str, Any]:
    try:
        options: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.Error:  # Its message can quote the password.
        options = {}
    # A password with a bare @ or / spills into the fields after it, and messages quote those.
    spilt = "@" in f"{options.get('host')}{options.get('dbname')}" or not re.fullmatch(
        "[0-9,]*", options.get("port", "")
    )
    if not options or spilt:
        raise StoreError(
            "not a URL such as postgresql://USER:PASSWORD@HOST:PORT/DATABASE;"
            " write any @ / ? or % in the password as %40 %2F %3F %25"
        )
    return _DEFAULTS | options


def _prepare(connection: _Connection, steps: Sequence[str]) -> bool:
    """Says whether it has made the tables."""
    info = connection.info
    if info.server_version < OLDEST_SERVER * 10000:
        raise StoreError(f"it needs PostgreSQL {OLDEST_SERVER} or later")
    if info.parameter_status("server_encoding") != "UTF8":
        raise StoreError(
            "its encoding must be UTF8; make it with createdb --encoding UTF8 --template template0"
        )
    connection.execute("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))
    [(schema, synchronous)] = connection.execute(
        "SELECT current_schema(), current_setting('synchronous_commit')"
    )
    if schema is None:
        raise StoreError("no schema in its search_path exists")
    if synchronous == "off":
        connection.execute("SET synchronous_commit = on")
    if _version(connection, steps) == len(steps):
        return False
    connection.answer_timeout = None
    with connection.transaction():  # Of nodes that start together, one migrates and the others wait.
        connection.execute("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
        connection.execute(f"SELECT pg_advisory_xact_lock({SPACE}, {STARTING})")
        if (version := _version(connection, steps)) < len(steps):
            if connection.execute(f"SELECT pg_try_advisory_xact_lock({SPACE}, {CLOCK})").fetchone() != (
                True,
            ):
                raise StoreError("its format must be upgraded, so stop the older nodes first")
            connection.execute("CREATE TABLE IF NOT EXISTS wapgate_formats (version integer PRIMARY KEY)")
            for number, step in enumerate(steps[version:], version + 1):
                connection.execute(f"{step}\n; INSERT INTO wapgate_formats VALUES ({number})")
    connection.answer_timeout = ANSWER_TIMEOUT
    return not version


def _version(connection: _Connection, steps: Sequence[str]) -> int:
    query = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'wapgate_formats'"
    if not connection.execute(query).rowcount:
        return 0
    [(version,)] = connection.execute("SELECT max(version) FROM wapgate_formats")
    check_format(version, steps)
    return int(version)


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


@lru_cache(maxsize=128)
def _for_all_rows(sql: str, kinds: tuple[type, ...]) -> str:
    """An INSERT ... VALUES, UPDATE or DELETE for one row, made to run over a JSON array of rows."""
    values = (_FROM_JSON[kind].format(index) for index, kind in enumerate(kinds))
    sql, rows = re.sub(r"\?", lambda _: next(values), sql), "jsonb_array_elements($1::jsonb) AS item"
    if insert := re.fullmatch(r"(INSERT .*?) VALUES \((.*?)\)( ON CONFLICT .*)?", sql):
        return f"{insert[1]} SELECT {insert[2]} FROM {rows}{insert[3] or ''}"
    return sql.replace(" WHERE ", f" {'FROM' if sql.startswith('UPDATE') else 'USING'} {rows} WHERE ", 1)


@lru_cache(maxsize=16)
def _for_each_row(sql: str, kinds: tuple[type, ...]) -> str:
    """A SELECT for one row, made to run over a JSON array of values. Each result follows its place there."""
    values = (_FROM_JSON[kind].format(index) for index, kind in enumerate(kinds))
    sql = re.sub(r"\?", lambda _: next(values), sql)
    asked = "jsonb_array_elements($1::jsonb) WITH ORDINALITY AS asked (item, place)"
    return f"SELECT place, found.* FROM {asked}, LATERAL ({sql} LIMIT 1) AS found"


def _as_json(rows: Sequence[Row]) -> str:
    data = msgspec.json.encode(rows)
    return (msgspec.json.encode([_storable(row) for row in rows]) if b"\\u0000" in data else data).decode()


def _storable(values: Sequence[object]) -> list[object]:
    """PostgreSQL's text cannot hold U+0000. No name does, but a peer's words in a reason might."""
    return [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in values]


def _line(error: Exception) -> str:
    """libpq explains at length, and repeats the address."""
    line = str(error).strip().partition("\n")[0]
    return re.sub(
        r"^(connection (is bad|failed): )?(connection to server .*? failed: )?(FATAL: +)?", "", line
    )
