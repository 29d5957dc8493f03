"""What the tables need of a database. Their SQL suits SQLite and PostgreSQL, with `?` for values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, Literal, Protocol

import msgspec

from gateway.common.errors import Unavailable
from gateway.common.tokens import digest
from gateway.store.damage import DamagedRows

Row = tuple[Any, ...]

# The counter, in a query on the table `gateway`. Most commits record it only as their last notification's
# number, which spares each a page.
LAST_NUMBER = "coalesce((SELECT max(number) FROM notifications WHERE number > last_number), last_number)"


class StoreError(Unavailable):
    """The database cannot be opened, read or written."""

    is_outage = True


class StatementError(StoreError):
    """One statement has failed, on a damaged page or a constraint, and others may well succeed."""

    is_outage = False


class Engine(Protocol):
    """Writes gather in one transaction until `commit`, which returns once they are synced."""

    is_shared: bool  # Whether other nodes may be writing too, so that nothing can be remembered unchecked.
    is_dirty: bool
    is_new: bool  # Whether opening it made its tables.
    damaged: DamagedRows
    pairs: str  # SQL for a table, with the text columns `a` and `b`, of one `as_array` value of pairs.
    to_array: str  # The SQL function that gathers values in a JSON array.
    members: str  # SQL for a table, with the columns `key` and `value`, of one `as_object` value.

    @property
    def name(self) -> str:
        """For messages, so with no password."""

    def is_among(self, kind: Literal["text", "bigint"]) -> str:
        """SQL to follow a column, which matches it with any in one `as_array` value."""

    def check(self) -> None:
        """Raise `StoreError` if what is committed now would be lost."""

    def one(self, sql: str, *values: object) -> Row | None: ...

    def expect(self, sql: str, *values: object) -> None:
        """Say that a queued job will ask `one` for this, so that those of a batch can share a query.

        The first to ask reads for them all. So the answer must not change until that transaction ends.
        """

    def rows(self, sql: str, *values: object) -> Iterator[Row]: ...

    def claim(self, sql: str, *values: object) -> list[Row]:
        """Rows that are ours until the commit. Those that another node has claimed are passed over."""

    def write(self, sql: str, *values: object) -> None: ...

    def write_many(self, sql: str, rows: Sequence[Row]) -> None:
        """No two of the rows may write to the same place."""

    def commit(self) -> None: ...

    def roll_back(self) -> None: ...

    def close(self) -> None: ...


def as_array(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def as_object(members: Mapping[str, int]) -> str:
    return msgspec.json.encode(members).decode()


def indexable(key: str) -> str:
    """An entry in one of PostgreSQL's indexes has room for about 2,700 bytes."""
    return key if len(key) <= 256 else digest(key)


def migrations(dialect: str = "sqlite") -> list[str]:
    """The numbered SQL files, in order. A database's format version is how many it has had."""
    files = sorted((resources.files("gateway.store") / "migrations").iterdir(), key=lambda file: file.name)
    return [file.read_text() for file in files if file.name.endswith(f".{dialect}.sql")]


def check_format(version: int, steps: Sequence[str]) -> None:
    if version > len(steps):
        raise StoreError(f"its format is version {version}, and this wapgate knows only {len(steps)}")
