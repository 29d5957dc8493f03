"""Calls that wait until the reactor has read every socket that is ready."""

from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.logger import Logger

_log = Logger()


def call_after_reads(reactor: Any) -> None:
    """Have a reactor make the calls of `caller_after_reads` itself. A timer costs a lone request 10 µs."""
    poll = reactor.doIteration
    waiting: list[Callable[[], object]] = []

    def iteration(timeout: float | None) -> None:
        poll(0 if waiting else timeout)
        for _ in range(len(waiting)):  # Those that they add wait for another look at the sockets.
            try:
                waiting.pop(0)()
            except Exception:
                _log.failure("a call failed")

    reactor.doIteration, reactor.after_reads = iteration, waiting.append


def caller_after_reads(reactor: Any) -> Callable[[Callable[[], object]], object]:
    """The function that queues such a call. Any other reactor, or a fake one, uses a timer."""
    return getattr(reactor, "after_reads", None) or partial(reactor.callLater, 0)
