"""What may be under way to one reachable device.

A pending notification is either ready, in a lane, or has an attempt:

    push:  ready --> sent --(no acknowledgement)--> sent ...
    pull:  ready --> fetching --> transferring
             '---- resting <--(failure)--'

Pushes share one lane and pulls have one per origin, so a slow origin holds up nothing else. Each
lane lets a window of attempts run at once. None of this is stored: when the device goes away, its
notifications are simply pending again.
"""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Literal

import attrs

from gateway.core import urls
from gateway.core.notification import Notification
from gateway.core.times import MINUTE, SECOND, to_text

PUSH_WINDOW = 256
PULL_WINDOW = 64
FIRST_PUSH_RETRY = 15 * SECOND
FIRST_PULL_RETRY = 2 * SECOND
LONGEST_RETRY = 15 * MINUTE

_PUSH_LANE = ""


def back_off(first: int, failures: int) -> int:
    return min(first << min(failures, 20), LONGEST_RETRY)


@attrs.define(eq=False)
class Attempt:
    """One notification's progress. A result that names an attempt no longer current is ignored."""

    notification: Notification
    phase: Literal["ready", "sent", "fetching", "transferring", "resting"] = "ready"
    failures: int = 0
    retry_at: int | None = None
    problem: str = ""


@attrs.define
class _Lane:
    room: int
    ready: OrderedDict[int, Attempt] = attrs.Factory(OrderedDict)


def _lane_name(notification: Notification) -> str:
    if notification.content.channel == "push":
        return _PUSH_LANE
    assert notification.key is not None
    return urls.origin(notification.key)


@attrs.define
class Delivery:
    push_bearer: str  # In words, for reasons.
    in_session: bool = False
    attempts: dict[int, Attempt] = attrs.Factory(dict)
    _lanes: dict[str, _Lane] = attrs.Factory(dict)
    _stirred: dict[str, None] = attrs.Factory(dict)  # Lanes that may have something to start.

    def add(self, notification: Notification) -> None:
        """Take on a notification. A pull is not even looked at outside a session."""
        if self.in_session or notification.content.channel == "push":
            self.attempts[notification.number] = attempt = Attempt(notification)
            self.make_ready(attempt)

    def make_ready(self, attempt: Attempt) -> None:
        attempt.phase, attempt.retry_at = "ready", None
        self._lane(attempt).ready[attempt.notification.number] = attempt

    def rest(self, attempt: Attempt, problem: str, now: int) -> None:
        self._lane(attempt).room += 1
        attempt.phase, attempt.problem = "resting", problem
        attempt.retry_at = now + back_off(FIRST_PULL_RETRY, attempt.failures)
        attempt.failures += 1

    def remove(self, number: int) -> Attempt | None:
        attempt = self.attempts.pop(number, None)
        if attempt and attempt.phase == "ready":
            del self._lane(attempt).ready[number]
        elif attempt and attempt.phase != "resting":
            self._lane(attempt).room += 1
        return attempt

    def start(self) -> Iterator[Attempt]:
        """Take from the lanes whatever their windows have room for."""
        stirred, self._stirred = self._stirred, {}
        for name in stirred:
            lane = self._lanes[name]
            while lane.room and lane.ready:
                lane.room -= 1
                yield lane.ready.popitem(last=False)[1]
            if lane.room == _window(name):
                del self._lanes[name]

    def explain(self, notification: Notification) -> str:
        attempt = self.attempts.get(notification.number)
        if attempt is None:
            return "waiting for the phone to open a session"
        if attempt.phase == "resting":
            assert attempt.retry_at is not None
            return f"{attempt.problem}; trying again at {to_text(attempt.retry_at)}"
        return {
            "ready": "waiting behind earlier notifications for this phone",
            "sent": f"sent by {self.push_bearer}; waiting for the phone to acknowledge it",
            "fetching": "fetching the content from the origin",
            "transferring": "sending the content in the phone's session",
        }[attempt.phase]

    def _lane(self, attempt: Attempt) -> _Lane:
        name = _lane_name(attempt.notification)
        self._stirred[name] = None
        if name not in self._lanes:
            self._lanes[name] = _Lane(_window(name))
        return self._lanes[name]


def _window(lane: str) -> int:
    return PUSH_WINDOW if lane == _PUSH_LANE else PULL_WINDOW
