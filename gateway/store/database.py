"""One SQLite file: opening it, migrating it, and its transactions."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from gateway.core.errors import Unavailable

APPLICATION_ID = 0x57415047  # "WAPG"

Row = tuple[Any, ...]


class StoreError(Unavailable):
    """The database cannot be opened, read or written."""


def migrations() -> list[str]:
    """The numbered SQL files, in order. A database's format version is how many it has had."""
    files = (resources.files("gateway.store") / "migrations").iterdir()
    return [
        file.read_text() for file in sorted(files, key=lambda file: file.name) if file.name.endswith(".sql")
    ]


class Database:
    """Writes gather in one transaction until `commit`, which returns once they are synced."""

    def __init__(self, path: Path | str, steps: Sequence[str] | None = None) -> None:
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=0)
        except sqlite3.Error:
            raise StoreError(
                f"cannot open the database {path}: is it a file, in a folder you can write?"
            ) from None
        try:
            self._prepare(path, migrations() if steps is None else steps)
        except (sqlite3.Error, StoreError) as error:
            self._connection.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise StoreError(
                    f"the database {path} is in use by another process; choose another --db"
                ) from None
            raise StoreError(f"cannot use the database {path}: {error}") from None

    def _prepare(self, path: Path | str, steps: Sequence[str]) -> None:
        connection = self._connection
        # The lock is held until we close, since the pending index in memory must be the only one.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        owner, version, tables = connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise StoreError("it belongs to another program")
        if version > len(steps):
            raise StoreError(f"its format is version {version}, and this wapgate knows only {len(steps)}")
        connection.executescript(
            """
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;  -- macOS syncs no further than the drive's cache without this.
            PRAGMA foreign_keys = ON;
            PRAGMA cache_size = -16384;
            BEGIN EXCLUSIVE; COMMIT;
            """
        )
        if 0 < version < len(steps):
            with closing(sqlite3.connect(f"{path}.v{version}.bak")) as backup:
                connection.backup(backup)
        for number, step in enumerate(steps[version:], version + 1):
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
            connection.executescript(f"BEGIN; {step}\n; {marks} COMMIT;")

    @property
    def is_dirty(self) -> bool:
        return self._connection.in_transaction

    def one(self, sql: str, *values: object) -> Row | None:
        try:
            row: Row | None = self._connection.execute(sql, values).fetchone()
        except sqlite3.Error as error:
            raise _failed(error) from error
        return row

    def rows(self, sql: str, *values: object) -> Iterator[Row]:
        with _translated():
            yield from self._connection.execute(sql, values)

    def write(self, sql: str, *values: object) -> None:
        try:
            self._begun().execute(sql, values)
        except sqlite3.Error as error:
            raise _failed(error) from error

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            with _translated():
                self._begun().executemany(sql, rows)

    def _begun(self) -> sqlite3.Connection:
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        return self._connection

    def commit(self) -> None:
        with _translated():
            self._connection.commit()

    def roll_back(self) -> None:
        with _translated():
            self._connection.rollback()

    def close(self) -> None:
        self._connection.close()


def _failed(error: sqlite3.Error) -> StoreError:
    return StoreError(f"the database failed: {error}")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _failed(error) from error
