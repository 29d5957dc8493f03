"""Note the versions that enter mailboxes while an older one with their key has yet to get there.

A publication's place in the order is fixed when it falls due, and its copies are made later, in slices. What
is noted meanwhile keeps a late slice from undoing a newer version. The same goes for a series that is
overdue, until it has made up the occurrence that it missed.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from operator import attrgetter

from gateway.core.notification import Content
from gateway.core.publication import Place
from gateway.engine.batcher import Batcher
from gateway.engine.transaction import Needs, Transaction
from gateway.store.store import Store

PUBLICATIONS = "publications"  # What any job on topics or series needs to itself.

_FORGOTTEN = 1000  # Versions in one transaction.

_key, _key_and_content = attrgetter("key"), attrgetter("key", "content")


class LatestVersions:
    def __init__(self, store: Store, batcher: Batcher) -> None:
        self._versions, self._publications, self._series = store.versions, store.publications, store.series
        self._batcher = batcher

    def note(self, tx: Transaction) -> None:
        """Store the place of each version that has entered the queue beside a publication with its key."""
        start, tx.version_position = tx.version_position, len(tx.log)
        if self._series.may_be_overdue(tx.now):
            places = ((n, Place.on_time(n)) for kind, _, n in tx.log[start:] if kind == "queued" and n.key)
            self._versions.put(
                {
                    (n.key, n.subscriber): place
                    for n, place in places
                    if n.key and self._series.is_overdue(n.key, place.due_at)
                }
            )
        if not self._publications.may_be_active(tx.now):
            return
        entered = [n for kind, _, n in tx.log[start:] if kind == "queued" and n.key]
        if active := entered and self._publications.active_topics(set(map(_key, entered)), tx.now):
            self._versions.put(
                {
                    (key, n.subscriber): Place.on_time(n)
                    for (key, content), alike in groupby(entered, _key_and_content)
                    # One topic's publications are sent in order.
                    if key in active and not (content.publication and active[key] == {_topic_of(content)})
                    for n in alike
                }
            )

    def of(self, tx: Transaction, key: str | None, subscribers: Iterable[str]) -> Mapping[str, Place]:
        self.note(tx)  # Opening a mailbox can release what was scheduled there.
        return self._versions.of(key, subscribers) if key and not self._versions.is_empty() else {}

    def forget(self, key: str, tx: Transaction) -> None:
        if (
            not self._publications.active_topics([key], tx.now)
            and not self._series.is_overdue(key, tx.now)
            and self._versions.remove(key, _FORGOTTEN) == _FORGOTTEN
        ):
            self._batcher.run_in_background(partial(self.forget, key), Needs(name=PUBLICATIONS))


def _topic_of(content: Content) -> str:
    """As `active_topics` names it."""
    return f" {content.publication}" if content.series else content.topic or ""
