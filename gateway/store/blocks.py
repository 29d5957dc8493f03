"""What each block of notifications holds, so that SQLite can pass over most of a long history.

An index by subscriber or by state would dirty another page for each write to a large table. Instead a block
of consecutive numbers is summarised once the counter has left it: by a Bloom filter of its subscribers and,
when nothing in it is live any more, by its latest stamp. A summary is written in the transaction that makes
it true, and a block without one is always read.
"""

from bisect import bisect_left
from collections import Counter
from functools import cache
from itertools import combinations, compress
from zlib import crc32

from gateway.core.changes import Changes
from gateway.store.engine import LAST_NUMBER, Engine

BLOCK_BITS = 11  # As in the index notifications_by_subscriber.

# A subscriber's CRC-32 chooses one byte of a filter and three bits in it. That admits about 2% of the others.
_FILTER_BYTES = 4096
_MASKS = [sum(1 << bit for bit in bits) for bits in combinations(range(8), 3)]
_ANYONE = b"\xff" * _FILTER_BYTES

_IN_BLOCK = "number BETWEEN ? AND ?"
_NEXT = f"(SELECT min(number) >> {BLOCK_BITS} FROM notifications WHERE number >= (block + 1) << {BLOCK_BITS})"
_ALL = (
    f"WITH RECURSIVE used (block) AS (SELECT -1 UNION ALL SELECT {_NEXT} FROM used WHERE block IS NOT NULL)"
    " SELECT block, CAST(subscribers AS BLOB) FROM used LEFT JOIN blocks USING (block)"
    " WHERE block >= 0 ORDER BY block"
)


def span(block: int) -> tuple[int, int]:
    """Its first and last numbers."""
    return block << BLOCK_BITS, ((block + 1) << BLOCK_BITS) - 1


class Blocks:
    def __init__(self, database: Engine) -> None:
        self._database = database
        self._blocks: list[int] = []  # Those that have rows, in order, and the open one. Empty until read.
        self._filters = bytearray()  # Theirs, end to end, so that one slice has a subscriber's byte of each.
        self._live: dict[int, int] = {}  # How many are live in each of those that have been counted.

    def of(self, subscriber: str) -> list[int]:
        """The blocks that may have its notifications, in order."""
        byte, mask = _place(crc32(subscriber.encode()))
        blocks = self._blocks or self._read()
        return list(compress(blocks, self._filters[byte::_FILTER_BYTES].translate(_having(mask))))

    def unfinished(self, or_stamped_since: int = 1 << 62) -> list[int]:
        """The blocks that may have a live notification, or one dated that second or later, in order."""
        query = "SELECT block FROM blocks WHERE last_stamp < ?"
        finished = {block for (block,) in self._database.rows(query, or_stamped_since)}
        return [block for block in self._blocks or self._read() if block not in finished]

    def catch_up(self) -> None:
        """Summarise those that have no summary, as after an upgrade."""
        summarised = {block for (block,) in self._database.rows("SELECT block FROM blocks")}
        for block in (self._blocks or self._read())[:-1]:
            if block not in summarised:
                self._summarise(block)

    def note(self, changes: Changes) -> None:
        """Follow changes whose rows have been written."""
        last = (self._blocks or self._read())[-1]
        first_open = last << BLOCK_BITS
        if earlier := [n.number >> BLOCK_BITS for n in changes.finished if n.number < first_open]:
            for block, count in Counter(earlier).items():
                self._live[block] = self._live.get(block, 0) - count
                if self._live[block] <= 0:
                    self._count(block)
        accepted, newest = changes.accepted, changes.last_number >> BLOCK_BITS
        if accepted and (newest > last or accepted[0].number < first_open):
            if newest > last:
                self._put(newest, _ANYONE)
            for block in {last, *(n.number >> BLOCK_BITS for n in accepted)} - {self._blocks[-1]}:
                self._summarise(block)

    def pruned(self, numbers: list[int]) -> None:
        for block in {number >> BLOCK_BITS for number in numbers} - {(self._blocks or self._read())[-1]}:
            if not self._database.one(f"SELECT 1 FROM notifications WHERE {_IN_BLOCK}", *span(block)):
                self._database.write("DELETE FROM blocks WHERE block = ?", block)
                self._put(block, None)
                self._live.pop(block, None)

    def rolled_back(self) -> None:
        self._blocks, self._filters, self._live = [], bytearray(), {}

    def _read(self) -> list[int]:
        rows = list(self._database.rows(_ALL))
        [(last_number,)] = self._database.rows(f"SELECT {LAST_NUMBER} FROM gateway")
        self._blocks = [block for block, _ in rows]
        self._filters = bytearray().join(
            stored if len(stored or b"") == _FILTER_BYTES else _ANYONE for _, stored in rows
        )
        self._put(last_number >> BLOCK_BITS, _ANYONE)
        return self._blocks

    def _put(self, block: int, filter: bytes | None) -> None:
        """Give a block a filter in memory. None drops the block."""
        start = bisect_left(self._blocks, block)
        end = start + (self._blocks[start : start + 1] == [block])
        self._blocks[start:end] = [block] if filter else []
        self._filters[start * _FILTER_BYTES : end * _FILTER_BYTES] = filter or b""

    def _summarise(self, block: int) -> None:
        query = (
            "SELECT CAST(group_concat(subscriber, char(10)) AS BLOB) FROM notifications"
            f" WHERE number >> {BLOCK_BITS} = ?"
        )
        [(subscribers,)] = self._database.rows(query, block)
        if subscribers is None:
            self._put(block, None)
            return
        filter = bytearray(_FILTER_BYTES)
        for byte, mask in map(_place, set(map(crc32, subscribers.split(b"\n")))):
            filter[byte] |= mask
        self._database.write("INSERT OR REPLACE INTO blocks VALUES (?, NULL, ?)", block, bytes(filter))
        self._put(block, bytes(filter))
        self._count(block)

    def _count(self, block: int) -> None:
        rows, outcomes = (
            f"(SELECT count(*) FROM {each} WHERE {_IN_BLOCK})" for each in ("notifications", "outcomes")
        )
        [(self._live[block],)] = self._database.rows(f"SELECT {rows} - {outcomes}", *span(block) * 2)
        if not self._live[block]:
            latest = f"(SELECT max(stamp) FROM notifications WHERE {_IN_BLOCK})"
            self._database.write(
                f"UPDATE blocks SET last_stamp = {latest} WHERE block = ?", *span(block), block
            )


def _place(hash: int) -> tuple[int, int]:
    return hash % _FILTER_BYTES, _MASKS[hash // _FILTER_BYTES % len(_MASKS)]


@cache
def _having(mask: int) -> bytes:
    """A table for `translate`, which says of each byte whether it has all of those bits."""
    return bytes(byte & mask == mask for byte in range(256))
