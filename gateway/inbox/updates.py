"""Apply to the web inboxes what has happened in the queue.

A notification shows in the inbox from the commit that queues it, and stays pending until a browser
acknowledges it. If it ends any other way first, its entry goes, and the version that it replaced comes
back if a browser had acknowledged that: a handset would never have lost it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import attrs
from msgspec import structs

from gateway.common.times import to_datetime
from gateway.core.ids import Ids
from gateway.core.inbox import Entry, versions_unread
from gateway.core.notification import Notification
from gateway.engine.events import AlertAdded, AlertsMarked, CopiesAdded
from gateway.engine.transaction import Transaction
from gateway.schema import Changed, InboxAlert
from gateway.store.alerts import AlertTable, LoadedEntries
from gateway.store.contents import ContentTable

CAPACITY = 1000

_subscriber = attrgetter("subscriber")
_entering = attrgetter("content", "created_at")


@attrs.frozen
class InboxUpdates:
    _table: AlertTable
    _contents: ContentTable
    _ids: Ids

    def apply(self, tx: Transaction, queued: list[Notification], ended: list[Notification]) -> None:
        """Show those that have entered the queue, and then hide those that have ended unseen."""
        id_of, grown = self._ids.of, set[str]()
        unseen = {n.number for n in ended}
        queued, replaced = self._show_copies(tx, queued, unseen, grown)
        ended = [n for n in ended if n.number not in replaced]
        keys = {(n.subscriber, n.key) for n in queued if n.key and not _is_first(n)}
        inboxes = self._table.some(keys | {(n.subscriber, n.key or id_of(n.number)) for n in ended})
        unshown: dict[tuple[str, str | None], int] = {}  # Versions replaced before they could be shown.
        for n in queued:
            entries, name = inboxes[n.subscriber], (n.subscriber, n.key)
            if n.state == "pending":
                self._show(tx, entries, n, unseen, 1 + unshown.pop(name, 0))
            elif n.state == "replaced" and n.content.alert:
                unshown[name] = unshown.get(name, 0) + 1
        for n in ended:  # Last, so that a replacement updates the entry in place.
            self._hide(tx, inboxes[n.subscriber], n)
        self._table.save(inboxes)
        grown.update(subscriber for subscriber, entries in inboxes.items() if entries.growth > 0)
        for subscriber, entry in self._table.evict(grown, CAPACITY) if grown else ():
            tx.events.append(AlertsMarked(subscriber, "removed", Changed([entry.id])))
            mailbox = tx.mailbox(subscriber)
            if evicted := mailbox.live.get(self._ids.number(entry.id) or 0):
                mailbox.finish(evicted, "undeliverable", "a full inbox evicted it unseen", tx.now, tx)

    def announce(self, tx: Transaction, model: Notification, numbers: dict[str, int]) -> None:
        """Have streams told of copies like this one, which will be the next change to these inboxes."""
        by_count = defaultdict[int, dict[str, int]](dict)
        for old, sequences in self._replaced_by(model, numbers):
            by_count[1 + versions_unread(old)] |= {each: numbers[each] for each in sequences}
        for count, some in by_count.items():
            alert = describe(self._entry(model, count), self._ids, acknowledged=False)
            tx.events.append(CopiesAdded(alert, some, is_early=True))

    def _show_copies(
        self, tx: Transaction, queued: list[Notification], unseen: set[int], grown: set[str]
    ) -> tuple[list[Notification], set[int]]:
        """Show together those of a publication's copies that are all that is new in inboxes that are alike.

        Gives what is left to show, and the numbers of the entries that have been replaced.
        """
        rest, replaced, repeated = [], set[int](), _repeated(queued)
        for (content, _), run in groupby(queued, _entering):
            copies = list(run)
            model, shown = copies[0], set[str]()
            is_shared = content.released and content.alert and model.key and model.expires_at > tx.now
            numbers = {
                n.subscriber: n.number
                for n in (copies if is_shared else ())
                if n.state == "pending" and n.subscriber not in repeated
            }
            for old, sequences in self._replaced_by(model, numbers) if numbers else ():
                if old is None:
                    grown.update(sequences)
                    self._table.sizes.grow(sequences, 1)
                elif len(sequences) > 1:
                    replaced.update(sequences.values())
                else:
                    continue
                shown.update(sequences)
                for is_unseen in False, True:
                    some = {
                        each: numbers[each] for each, at in sequences.items() if (at in unseen) is is_unseen
                    }
                    if some:
                        entry = self._entry(model, 1, old, is_unseen=is_unseen)
                        self._table.put_copies(entry, some, keeps_previous=is_unseen)
                        tx.events.append(CopiesAdded(describe(entry, self._ids, acknowledged=False), some))
            rest += [n for n in copies if n.subscriber not in shown] if len(shown) < len(copies) else []
        return rest, replaced

    def _replaced_by(
        self, copy: Notification, subscribers: Iterable[str]
    ) -> list[tuple[Entry | None, dict[str, int]]]:
        """The entries that such copies replace, as `alike` gives them, and those who have none."""
        groups = self._table.alike(copy.key, subscribers) if copy.key and not _is_first(copy) else []
        others = dict.fromkeys(subscribers, 0)
        for _, sequences in groups:
            for subscriber in sequences:
                del others[subscriber]
        return [*groups, (None, others)] if others else [*groups]

    def _entry(
        self, n: Notification, versions: int, old: Entry | None = None, *, is_unseen: bool = False
    ) -> Entry:
        """Its entry, in place of `old`. That `is_unseen` if it has just ended unacknowledged."""
        content, id, alert = n.content, self._ids.of(n.number), n.content.alert
        assert alert
        return Entry(
            key=n.key or id,
            id=id,
            url=content.url,
            title=alert.title,
            urgency=alert.urgency,
            received_at=n.enters_at,
            topic=content.topic,
            count=versions + versions_unread(old),
            sequence=n.sequence,
            details=alert,
            shared=self._contents.number_of(content),
            previous=old and (old.previous if is_unseen else structs.replace(old, previous=None)),
        )

    def _show(
        self, tx: Transaction, entries: LoadedEntries, n: Notification, unseen: set[int], versions: int
    ) -> None:
        content, mailbox = n.content, tx.mailbox(n.subscriber)
        if n.state != "pending":  # Bringing its mailbox up to now has ended it.
            return
        if content.alert is None:
            if content.remove_alert and n.key:
                if entry := entries.remove(n.key):
                    tx.events.append(AlertsMarked(n.subscriber, "removed", Changed([entry.id])))
                mailbox.finish(n, "delivered", "the alert is out of the inbox", tx.now, tx)
            else:
                mailbox.finish(n, "undeliverable", "a browser takes only alerts", tx.now, tx)
            return
        old = entries.items.get(n.key or self._ids.of(n.number))
        entry = self._entry(n, versions, old, is_unseen=bool(old and self._ids.number(old.id) in unseen))
        entries.put(entry.key, entry)
        tx.events.append(AlertAdded(n.subscriber, describe(entry, self._ids, acknowledged=False), n.sequence))

    def _hide(self, tx: Transaction, entries: LoadedEntries, n: Notification) -> None:
        id = self._ids.of(n.number)
        if not ((entry := entries.items.get(n.key or id)) and entry.id == id):
            return
        entries.remove(entry.key)
        tx.events.append(AlertsMarked(n.subscriber, "removed", Changed([id])))
        if entry.previous:  # Under a new cursor, or a browser that has dropped it would not hear of it.
            restored = structs.replace(entry.previous, sequence=tx.next_number(), is_restored=True)
            entries.put(entry.key, restored)
            tx.events.append(
                AlertAdded(n.subscriber, describe(restored, self._ids, acknowledged=True), restored.sequence)
            )


def _repeated(notifications: list[Notification]) -> set[str]:
    """The subscribers who have several of these."""
    counts = Counter(map(_subscriber, notifications))
    return (
        {each for each, count in counts.items() if count > 1} if len(counts) < len(notifications) else set()
    )


def _is_first(n: Notification) -> bool:
    """Whether its key is its own publication's ID, which no entry can have yet."""
    return bool(n.content.publication and n.content.alert and not n.content.url)


def describe(entry: Entry, ids: Ids, *, acknowledged: bool) -> InboxAlert:
    details = entry.details
    assert details
    return InboxAlert(
        entry.id,
        entry.key,
        ids.of(entry.sequence),
        entry.url,
        entry.title,
        entry.urgency,
        entry.topic,
        entry.read,
        to_datetime(entry.received_at),
        entry.count,
        acknowledged,
        details.body,
        details.icon,
        details.image,
        details.badge,
        details.actions,
        details.silent,
        details.require_interaction,
        details.data,
        entry.is_restored,
        None if entry.read_at is None else to_datetime(entry.read_at),
    )
