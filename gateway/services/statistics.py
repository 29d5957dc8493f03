"""Write trace events and running counts after each commit."""

from collections import Counter

import attrs

from gateway.common.times import SECOND, to_text
from gateway.core.changes import ChangeKind, Changes
from gateway.core.ids import Ids
from gateway.core.notification import Notification
from gateway.trace import Event, Trace


@attrs.define
class Statistics:
    _ids: Ids
    _trace: Trace
    accepted: int = 0  # Since this process started, as is `finished`.
    finished: Counter[str] = attrs.Factory(Counter)
    last_accepted: int = 0  # By the last commit that accepted any.

    def record(self, changes: Changes) -> None:
        if self._trace.recorder:
            self._trace.recorder.committed(changes)
        self.last_accepted = len(changes.accepted) or self.last_accepted
        for n in changes.accepted:
            if n.service:
                self.accepted += 1
        for n in changes.finished:
            if n.service:
                self.finished[n.state] += 1
        if self._trace.listeners:
            for kind, at, n in changes.log:
                if n.service:
                    self._emit(kind, at, n)

    def _emit(self, kind: ChangeKind, at: int, n: Notification) -> None:
        content = n.content
        event: Event = {
            "time": to_text(at),
            "event": kind,
            "subscriber": n.subscriber,
            "id": self._ids.of(n.number),
            "service": n.service,
            "url": content.url,
        }
        if kind == "finished":
            event["event"], event["reason"] = n.state, n.reason
        elif kind == "accepted":
            alert = content.alert
            event["channel"], event["title"], event["ttl"] = (
                content.channel,
                alert and alert.title,
                n.ttl / SECOND,
            )
            event["urgency"], event["invalidate"] = alert and alert.urgency, content.invalidate
        elif kind == "attempted":
            event["attempt"] = n.attempts
        if n.send_at is not None and kind in ("accepted", "moved"):
            event["send_at"] = to_text(n.send_at)
        self._trace.tell(event)
