"""One SQLite file: opening it, migrating it, its transactions, and copying it."""

import fcntl
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from gateway.core.ids import RESTORE_GAP
from gateway.store.damage import DamagedRows
from gateway.store.engine import LAST_NUMBER, Row, StatementError, StoreError, check_format, migrations
from gateway.store.files import DatabaseFiles

LEAST_VERSION = 3, 28
APPLICATION_ID = 0x57415047  # "WAPG"


class Sqlite:
    """Implements `Engine`."""

    is_shared = False
    pairs = "(SELECT json_extract(value, '$[0]') AS a, json_extract(value, '$[1]') AS b FROM json_each(?))"
    to_array = "json_group_array"
    members = "json_each(?)"

    def __init__(self, path: Path | str, steps: Sequence[str] | None = None) -> None:
        self.name, self.is_dirty, self.damaged = str(path), False, DamagedRows()
        with ExitStack() as opened:
            try:
                self._connection = sqlite3.connect(path, isolation_level=None, timeout=0)
                opened.callback(self._connection.close)
                is_ours = path == ":memory:" or _take_over(Path(path), opened)
            except (sqlite3.Error, OSError):
                raise StoreError(
                    f"cannot open the database {path}: is it a file, in a folder you can write?"
                ) from None
            if not is_ours:
                raise StoreError(
                    f"the database {path} is in use by another process; stop that first, or use another file"
                )
            try:
                self._prepare(path, migrations() if steps is None else steps)
            except (sqlite3.Error, StoreError, UnicodeDecodeError) as error:
                why = " ".join(str(error).split())  # It can quote a damaged schema.
                raise StoreError(f"cannot use the database {path}: {why}") from None
            self._files = None if path == ":memory:" else DatabaseFiles(Path(path).resolve())
            self._opened = opened.pop_all()

    def _prepare(self, path: Path | str, steps: Sequence[str]) -> None:
        connection = self._connection
        _check_library(connection)
        version = _version(connection)
        check_format(version, steps)
        self.is_new = not version
        connection.executescript(
            """
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;  -- macOS syncs no further than the drive's cache without this.
            PRAGMA foreign_keys = ON;
            PRAGMA wal_autocheckpoint = 400;  -- A batch's answers wait for it, so smaller ones cut the p99.
            PRAGMA cache_size = -16384;
            PRAGMA journal_size_limit = 67108864;  -- The log grows while another program reads.
            """
        )
        if 0 < version < len(steps):
            with closing(sqlite3.connect(f"{path}.v{version}.bak")) as backup:
                connection.backup(backup)
        for number, step in enumerate(steps[version:], version + 1):
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
            connection.executescript(f"BEGIN; {step}\n; {marks} COMMIT;")
        _version(connection)  # A read makes the log's file, if no write has.

    def is_among(self, kind: str) -> str:
        return "IN (SELECT value FROM json_each(?))"

    def check(self) -> None:
        if self._files:
            self._files.check()

    def one(self, sql: str, *values: object) -> Row | None:
        try:
            row: Row | None = self._begun().execute(sql, values).fetchone()
        except sqlite3.Error as error:
            self._escape_bad_text(error)
            return self.one(sql, *values)
        return row

    def expect(self, sql: str, *values: object) -> None:
        """A query here has no round trip to share."""

    def rows(self, sql: str, *values: object) -> Iterator[Row]:
        with _translated():
            cursor = self._begun().execute(sql, values)
            try:
                yield from islice(cursor, None)
            except sqlite3.Error as error:
                self._escape_bad_text(error)
                yield from islice(cursor, None)

    def _escape_bad_text(self, error: sqlite3.Error) -> None:
        """From now on, read text that is not UTF-8 with escapes that no JSON has. It is slower."""
        if self._connection.text_factory is not str or not str(error).startswith("Could not decode"):
            raise _failed(error) from error
        self._connection.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")

    def claim(self, sql: str, *values: object) -> list[Row]:
        return list(self.rows(sql, *values))

    def write(self, sql: str, *values: object) -> None:
        self.is_dirty = True
        try:
            self._begun().execute(sql, values)
        except sqlite3.Error as error:
            raise _failed(error) from error

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            self.is_dirty = True
            try:
                self._begun().executemany(sql, rows)
            except sqlite3.Error as error:
                raise _failed(error) from error

    def _begun(self) -> sqlite3.Connection:
        """Reads join the transaction too, since each one on its own would lock and unlock the file."""
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        return self._connection

    def commit(self) -> None:
        self.check()
        try:
            self._connection.commit()
        except sqlite3.Error as error:  # Whatever the cause, it may have been made, so nothing is run again.
            raise StoreError(f"the database failed: {error}") from error
        self.is_dirty = False

    def roll_back(self) -> None:
        with _translated():
            self._connection.rollback()
        self.is_dirty = False

    def close(self) -> None:
        self._connection.close()
        self._opened.close()


def back_up(path: Path, copy: Path) -> None:
    """Copy the database as of one commit, while its gateway runs. The copy appears whole or not at all."""
    if not path.is_file():
        raise StoreError(f"there is no database {path}; name it with --db")
    if os.path.lexists(copy):
        raise StoreError(f"{copy} exists; choose another name")
    try:
        with (
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as source,
            tempfile.NamedTemporaryFile(dir=copy.parent, prefix=f".{copy.name}.", delete=False) as unfinished,
            ExitStack() as unless_done,
        ):
            unless_done.callback(os.unlink, unfinished.name)
            _version(source)
            source.execute("VACUUM INTO ?", [unfinished.name])
            with closing(sqlite3.connect(unfinished.name)) as made, made:
                made.execute(f"UPDATE gateway SET last_number = {LAST_NUMBER} + ?", [RESTORE_GAP])
            os.fsync(unfinished.fileno())
            os.replace(unfinished.name, copy)
            unless_done.pop_all()
    except (sqlite3.Error, StoreError) as error:
        raise StoreError(f"cannot copy the database {path}: {error}") from None
    except OSError as error:
        raise StoreError(f"cannot write {copy}: {error.strerror}") from None


def _take_over(path: Path, opened: ExitStack) -> bool:
    """The pending index in memory must be the only one. SQLite's own lock would keep out readers as well."""
    lock = opened.enter_context(open(f"{path.resolve()}-lock", "wb"))  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _check_library(connection: sqlite3.Connection) -> None:
    """Refuse at the start what would otherwise fail at some later statement."""
    needed = "it needs SQLite {}.{} or later with JSON functions".format(*LEAST_VERSION)
    if sqlite3.sqlite_version_info < LEAST_VERSION:
        raise StoreError(f"{needed}, and this Python has {sqlite3.sqlite_version}")
    try:
        connection.execute("SELECT json(1)")
    except sqlite3.OperationalError as error:
        raise StoreError(f"{needed} ({error})" if "no such function" in str(error) else str(error)) from None


def _version(connection: sqlite3.Connection) -> int:
    owner, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise StoreError("it belongs to another program")
    return int(version)


def _failed(error: sqlite3.Error) -> StoreError:
    is_corrupt = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT
    kind = StatementError if is_corrupt or isinstance(error, sqlite3.IntegrityError) else StoreError
    return kind(f"the database failed: {error}")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _failed(error) from error
