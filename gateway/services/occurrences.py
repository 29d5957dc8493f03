"""Make each series' next occurrence when the one before falls due.

The next occurrence is always an ordinary scheduled notification or publication. So it counts towards the
quotas, and enters the queue at its time and in its place among other versions, even after downtime. What
was missed beyond it is not made up, except for the latest, and that only if the scheduled one is gone.
It takes the place that it would have had, among the versions that `LatestVersions` has noted meanwhile.
"""

from contextlib import suppress

from msgspec import structs

from gateway.common import urls
from gateway.common.clock import Clock
from gateway.common.errors import Forbidden, Invalid, Refused
from gateway.config import Service, Settings
from gateway.core.notification import Notification
from gateway.core.publication import Publication, reference
from gateway.core.recurrence import read_repeat
from gateway.core.series import Series, SeriesState
from gateway.core.topics import check_right
from gateway.engine.batcher import Batcher, Job
from gateway.engine.transaction import Needs, Transaction
from gateway.services.fan_out import FanOut
from gateway.services.latest_versions import PUBLICATIONS, LatestVersions
from gateway.services.notifications import NotificationService
from gateway.services.topics import TopicService
from gateway.services.validation import check_prefix
from gateway.store.notifications import weigh
from gateway.store.store import Store

SLICE = 200  # Series in one batch.


class Occurrences:
    """A job that changes a series needs `PUBLICATIONS`, and its subscriber too to touch an occurrence."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        clock: Clock,
        batcher: Batcher,
        notifications: NotificationService,
        topics: TopicService,
        fan_out: FanOut,
        versions: LatestVersions,
    ) -> None:
        self._settings, self._store, self._table = settings, store, store.series
        self._notifications, self._topics, self._fan_out = notifications, topics, fan_out
        self._versions = versions
        self._services = {each.name: each for each in settings.services.values()}
        self._job = Job(
            self._continue, lambda: Needs(self._table.subscribers_due(clock.now(), SLICE), PUBLICATIONS)
        )
        self._alarm = clock.alarm(lambda: batcher.schedule(self._job))

    @property
    def is_due(self) -> bool:
        return self._job.is_queued

    def plan(self) -> None:
        self._alarm.set(self._table.next_due())

    def token_rights(self, service: str) -> Service | None:
        return self._services.get(service)

    def make(self, tx: Transaction, s: Series, at: int) -> int:
        """Accept the occurrence that is due then, and give its number. A late one expires no later."""
        if s.has_token:
            self._check_rights(s)
        model = self._model(s, at)
        if at < tx.now:
            model.ttl, model.content = model.ttl - (tx.now - at), structs.replace(model.content, missed_at=at)
        if s.subscriber is None:
            return self._topics.accept(tx, Publication.like(model, s.filter), max(at, tx.now)).number
        model.send_at = at
        self._notifications.accept(tx, [model])
        return model.number

    def follow(self, tx: Transaction, s: Series, *, is_moved: bool) -> None:
        """Make the scheduled occurrence agree with its changed series. One that was skipped stays so."""
        model, at = self._model(s, s.at), s.at if is_moved else None
        if s.subscriber is None:
            p = self._store.publications.get(s.occurrence or 0, s.service)
            if p and p.state == "scheduled":
                self._topics.change(tx, p, Publication.like(model, s.filter), at)
                return
        elif (n := tx.mailbox(s.subscriber).live.get(s.occurrence or 0)) and n.state == "scheduled":
            self._notifications.change(tx, n, model, at)
            return
        if is_moved:
            s.occurrence, s.problem = self.make(tx, s, s.at), ""

    def advance(self, tx: Transaction, due: list[Series]) -> None:
        """Go on from each one's occurrence that has fallen due, and store them."""
        for s in due:
            self._advance(tx, s)
        self._table.put(due)
        self.plan()
        if not self._store.versions.is_empty():
            for key in dict.fromkeys(s.key for s in due if s.key):
                self._versions.forget(key, tx)

    def _advance(self, tx: Transaction, s: Series) -> None:
        try:
            read_repeat(s.recurrence.repeat)
            latest, following = s.recurrence.latest_by(tx.now, s.at), s.recurrence.first_after(tx.now)
        except Invalid as refusal:  # Its row is damaged, or this system does not know its zone.
            self.end(tx, s, "ended", str(refusal))
            return
        if self._is_owed(tx, s, latest):
            with suppress(Refused):
                self.make(tx, s, latest)
        if following is None:
            self.end(tx, s, "ended", s.problem)
            return
        s.at, s.occurrence, s.problem = following, None, ""
        try:
            s.occurrence = self.make(tx, s, following)
        except Refused as refusal:
            s.problem = str(refusal)

    def end(self, tx: Transaction, s: Series, state: SeriesState, why: str) -> None:
        """The caller stores the series, and deals with its occurrences."""
        s.state, s.at, s.occurrence, s.problem = state, tx.now, None, why
        self._table.add_usage(s.service, -1, -s.per_day)

    def _continue(self, tx: Transaction) -> None:
        if self._fan_out.release_due(tx):  # A late occurrence must come after those.
            self.advance(tx, [s for s in self._table.due(tx.now, SLICE) if tx.has(needs_of(s))])
            self._table.prune(tx.now - self._settings.keep, SLICE)
        self.plan()

    def _check_rights(self, s: Series) -> None:
        """A series must not outlast its token's rights. It goes on if they are given back."""
        if (service := self.token_rights(s.service)) is None:
            raise Forbidden(f"the service {s.service} no longer has a token")
        for url in filter(None, [s.content.url, *(url for _, url in s.content.invalidations)]):
            check_prefix(service, urls.normalise(url), "url")
        if s.subscriber is None or s.content.topic:
            check_right(service.topics, s.content.topic, "send to")

    def _model(self, s: Series, at: int) -> Notification:
        ttl, name = s.ttl_from(at, self._settings.max_ttl), reference(s.number)
        return Notification(
            s.service, s.subscriber or "", s.key, s.content, ttl, name, weight=weigh(s.content)
        )

    def _is_owed(self, tx: Transaction, s: Series, latest: int) -> bool:
        """Whether the latest occurrence is yet to be made, and would be neither a repeat nor out of date."""
        if s.occurrence is not None and latest == s.at:
            return False
        model = self._model(s, latest)
        if latest + model.ttl <= tx.now:
            return False
        if s.subscriber is None:
            p = self._store.publications.get(s.occurrence or 0, s.service)
            return not (p and p.state != "deleted" and p.expires_at > tx.now)
        mailbox, table = tx.mailbox(s.subscriber), self._store.notifications
        if s.occurrence in mailbox.live:
            return False
        ended = next((n for n in tx.finished if n.number == s.occurrence), None) or table.get(
            s.occurrence or 0
        )
        if ended and ended.state != "expired" and (ended.finished_at or 0) >= latest:
            return False
        if s.key is None:
            return True
        self._versions.note(tx)
        newest = self._store.versions.of(s.key, [s.subscriber]).get(s.subscriber)
        return not (newest and latest < newest.due_at <= tx.now)


def needs_of(s: Series) -> Needs:
    return Needs([s.subscriber] if s.subscriber else [], PUBLICATIONS)
