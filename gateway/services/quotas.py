"""The caps on what may wait: for one subscriber, in the whole queue, and for callbacks' receivers."""

from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter

import attrs

from gateway.common.errors import TooMany
from gateway.config import Settings
from gateway.core.mailbox import Mailbox
from gateway.core.notification import Content, Notification
from gateway.engine.transaction import Transaction
from gateway.engine.usage import Usage
from gateway.services.callbacks import CallbackService

_RETRY_AFTER = 10
# When any cap is reached, a service that holds little of it did not fill it, and is not the one to refuse.
SMALL_SHARE = 0.1
OVERFLOW = 1.25

_places, _live = attrgetter("content.places"), attrgetter("live")


@attrs.frozen
class Quotas:
    _settings: Settings
    _usage: Usage
    _callbacks: CallbackService

    def has_room(self, tx: Transaction, mailbox: Mailbox, count: int) -> bool:
        """Whether that many more would fit, were none of them a replacement."""
        total = self._usage.weight + tx.growth + (sum(tx.reserved.values()) if tx.reserved else 0)
        return (
            total + count <= self._settings.max_pending
            and len(mailbox.live) + count <= self._settings.max_pending_per_subscriber
        )

    def fits_each(self, tx: Transaction, subscribers: Iterable[str], content: Content) -> bool:
        """Whether one such is sure to fit in each one's mailbox, so that `fits_mailbox` need not be asked."""
        mailboxes = filter(None, map(tx.queue.mailboxes.get, subscribers))
        longest = max(map(len, map(_live, mailboxes)), default=0)
        return longest < self._settings.max_pending_per_subscriber and not content.may_leave_several

    def fits_mailbox(self, tx: Transaction, mailbox: Mailbox, n: Notification, others: int = 0) -> bool:
        """Whether it fits, after others of its service that are about to take so many places.

        An owed invalidation counts against the service that sent it. A replacement is always taken, so a
        service can pile those up beyond the cap, and there they count against nobody else.
        """
        most, live = self._settings.max_pending_per_subscriber, mailbox.live.values()
        total = others + (sum(map(_places, live)) if n.content.may_leave_several else len(live))
        if total < most:
            return True
        if not n.pushed_invalidation:  # It can never add to them.
            total -= len(live) - mailbox.count().total()
        else:
            if (name := (mailbox.subscriber, None)) not in tx.shares:
                tx.shares[name] = _excess(_holdings(mailbox).values(), most)
            total -= tx.shares[name]
        return take_overflow(
            tx, (mailbox.subscriber, n.service), most, total, lambda: others + _holdings(mailbox)[n.service]
        )

    def end_spared_over_cap(self, tx: Transaction) -> None:
        """A replacement needs no room, so the pull that it has spared goes on only if both fit."""
        spared, tx.spared = tx.spared, ()
        for old, new in spared:
            mailbox = tx.mailbox(old.subscriber)
            if mailbox.spared.get(old.key) is old and not (
                self.fits_mailbox(tx, mailbox, new, others=-1) and self.fits(tx, new.service, 0)
            ):
                mailbox.replace_spared(old, new, tx.now, tx)

    def check(self, tx: Transaction, arrivals: Iterable[tuple[Mailbox, Notification]]) -> None:
        """A replacement is always taken, since it brings the queue up to date and makes it no longer."""
        added, keys, most = Counter[str](), set[tuple[str, str]](), self._settings.max_pending_per_subscriber
        for mailbox, n in arrivals:
            if n.key is not None and (n.send_at is None or n.send_at <= tx.now):
                is_repeat = (n.subscriber, n.key) in keys
                keys.add((n.subscriber, n.key))
                if (is_repeat or mailbox.would_replace(n.key)) and not n.content.may_leave_several:
                    continue
            if not self.fits_mailbox(tx, mailbox, n, added[n.subscriber]):
                why = f"at most {most} notifications may wait for {n.subscriber} (max_pending_per_subscriber)"
                raise TooMany(f"subscriber: {why}", _RETRY_AFTER)
            added[n.subscriber] += n.content.places
        if added:
            self.check_total(tx, n.service, added.total())

    def fits(self, tx: Transaction, service: str, weight: int) -> bool:
        most, total = self._settings.max_pending, self._usage.weight + tx.growth + sum(tx.reserved.values())
        if total + weight <= most:
            return True
        own = self._usage.by_service.get(service, (0, 0))[1] + tx.reserved.get(service, 0) + weight
        if own > SMALL_SHARE * most:
            return False
        total -= _excess((held for _, held in self._usage.by_service.values()), most)
        if total + weight > OVERFLOW * most:
            return False
        return own + sum(n.weight for n in tx.accepted if n.service == service) <= SMALL_SHARE * most

    def check_total(self, tx: Transaction, service: str, weight: int) -> None:
        if not self.fits(tx, service, weight):
            why = f"it holds at most {self._settings.max_pending} (max_pending)"
            raise TooMany(
                f"the queue is full: {why}" + f", and this needs room for {weight}" * (weight > 1),
                _RETRY_AFTER,
            )

    def check_callback(self, service: str, content: Content) -> None:
        most, total = self._settings.max_pending, self._callbacks.size
        if total >= most and not _may_overflow(most, total, self._callbacks.by_service[service]):
            why = f"{most} callbacks wait for their receivers already (max_pending)"
            raise TooMany(f"{content.callback_field}: {why}", _RETRY_AFTER)


def take_overflow(tx: Transaction, name: object, most: int, total: int, count_own: Callable[[], int]) -> bool:
    """Take one place beyond a cap for a service that holds little, which is counted once in a transaction."""
    if name not in tx.shares:
        tx.shares[name] = count_own()
    is_taken = _may_overflow(most, total, tx.shares[name])
    tx.shares[name] += is_taken
    return is_taken


def _holdings(mailbox: Mailbox) -> Counter[str]:
    """How many of its places each service takes."""
    holdings = Counter[str]()
    for n in mailbox.live.values():
        holdings[n.charged_to] += n.content.places
    return holdings


def _excess(holdings: Iterable[int], most: int) -> int:
    """How much the largest holder has beyond the cap."""
    return max(0, max(holdings, default=0) - most)


def _may_overflow(most: int, total: int, own: int) -> bool:
    return own + 1 <= SMALL_SHARE * most and total + 1 <= OVERFLOW * most
