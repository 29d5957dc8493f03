"""Finds the entries by which inboxes are over their capacity, without reading all of each for each new one.

An index in the order of age would cost every entry another page to write. So a gateway that owns its database
remembers each inbox's size, and of a full one the oldest entries. Nodes that share one ask each time.
"""

from array import array
from collections.abc import Collection, Iterable, MutableSequence

import msgspec

from gateway.store.engine import Engine, as_array

_REMEMBERED = 32  # Of a full inbox's oldest.

_decode_numbers = msgspec.json.Decoder(list[int]).decode


class InboxSizes:
    def __init__(self, database: Engine) -> None:
        self._database = database
        self._sizes: dict[str, int] = {}
        self._oldest: dict[str, MutableSequence[int]] = {}  # The oldest last. Some may have gone since.

    def grow(self, subscribers: Iterable[str], by: int) -> None:
        sizes = self._sizes
        sizes |= {each: sizes[each] + by for each in subscribers if each in sizes}

    def take_excess(self, subscribers: Collection[str], capacity: int) -> list[int]:
        """The sequence numbers of entries to delete. Once those that exist have been, ask again."""
        database, sizes, oldest = self._database, self._sizes, self._oldest
        own, chosen = (
            "FROM alerts WHERE subscriber = id",
            f"FROM subscribers WHERE id {database.is_among('text')}",
        )
        if unknown := [each for each in subscribers if each not in sizes]:
            sizes |= database.rows(f"SELECT id, (SELECT count(*) {own}) {chosen}", as_array(unknown))
        excess = {each: sizes[each] - capacity for each in subscribers if sizes.get(each, 0) > capacity}
        if short := [each for each, count in excess.items() if len(oldest.get(each, ())) < count]:
            first = f"(SELECT sequence {own} ORDER BY sequence LIMIT ?) AS first"
            query = f"SELECT id, (SELECT CAST({database.to_array}(sequence) AS text) FROM {first}) {chosen}"
            for id, numbers in database.rows(query, max(excess.values()) + _REMEMBERED, as_array(short)):
                oldest[id] = array("q", sorted(_decode_numbers(numbers))[excess[id] + _REMEMBERED :: -1])
        found = [oldest[each].pop() for each, count in excess.items() for _ in range(count)]
        if database.is_shared:
            self.forget()
        return found

    def forget(self, subscriber: str | None = None) -> None:
        """That one's, or everyone's."""
        for known in self._sizes, self._oldest:
            known.clear() if subscriber is None else known.pop(subscriber, None)
