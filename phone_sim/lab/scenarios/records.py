"""What became of each update of a run.

A million notifications must not be a million objects, so each fact is a column of machine integers, indexed
by the notification's number.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, MutableSequence, Sequence
from functools import partial

import attrs

from gateway.common.times import SECOND
from phone_sim.handset import Handset
from phone_sim.lab.scenarios.freshness import Freshness
from phone_sim.lab.scenarios.results import STATES

COLUMNS = (
    *("id", "population", "subscriber", "traffic", "url", "channel", "bearer", "state", "attempts"),
    *("queued", "arrived", "finished", "latency", "replaced_by"),
)
STATE_CODES = {state: code for code, state in enumerate(STATES)}
PENDING = STATE_CODES["pending"]

# The bits of `Records.flags`.
MEASURED = 1  # It was submitted inside the window.
PULL = 2
INFORMS = 4  # It brings its phone a version, which a bare invalidation does not.
IN_QUEUE = 8
FETCHED = 16

_GROWTH = 4096


@attrs.define(eq=False)
class Flow:
    """The updates of one table of traffic, or of one step, for one population."""

    name: str
    population: str
    phones: Sequence[Handset]
    urls: Sequence[str | None]
    freshness: Freshness | None = None
    pairs: Sequence[tuple[int, int]] | None = None  # Each member's phone and URL, unless all have all.
    index: int = 0

    def place(self, member: int) -> tuple[int, int]:
        return self.pairs[member] if self.pairs else divmod(member, len(self.urls))

    def phone(self, member: int) -> Handset:
        return self.phones[self.place(member)[0]]


@attrs.define
class Tally:
    states: Counter[int] = attrs.Factory(Counter)
    latencies: defaultdict[str, MutableSequence[int]] = attrs.Factory(  # By bearer, in milliseconds.
        lambda: defaultdict(partial(array, "q"))
    )


class Records:
    """Times are the clock's, and 0 is never. So is a `flow` of 0 no record."""

    def __init__(self, prefix: str, flows: list[Flow], *, are_polled: bool = False) -> None:
        self._prefix, self._flows, self._are_polled = prefix, flows, are_polled
        self._columns = [array(kind) for kind in "iibbiqqqqq"]
        self.flow, self.member, self.flags, self.state, self.attempts, self.replaced_by = self._columns[:6]
        self.queued, self.version, self.arrived, self.finished = self._columns[6:]

    def add(self, number: int, flow: Flow, member: int, flags: int, queued: int) -> None:
        while number >= len(self.flow):
            for column in self._columns:
                column.frombytes(bytes(column.itemsize * _GROWTH))
        self.flow[number], self.member[number], self.flags[number] = flow.index, member, flags
        self.state[number], self.queued[number], self.version[number] = PENDING, queued, queued

    def flow_of(self, number: int) -> Flow:
        return self._flows[self.flow[number] - 1]

    def phone_of(self, number: int) -> Handset:
        return self.flow_of(number).phone(self.member[number])

    def unfinished(self) -> Iterator[int]:
        """Of those that are measured, as with all that follows."""
        pairs = enumerate(zip(self.flags, self.state, strict=True))
        return (number for number, (flags, state) in pairs if state == PENDING and flags & MEASURED)

    def count_into(self, tallies: list[Tally]) -> None:
        """`tallies` has one for each flow."""
        columns = self.flow, self.flags, self.state, self.queued, self.arrived
        for index, flags, state, queued, arrived in zip(*columns, strict=True):
            if flags & MEASURED:
                tally = tallies[index - 1]
                tally.states[state] += 1
                if arrived:
                    bearer = _bearer(self._flows[index - 1], flags, arrived)
                    tally.latencies[bearer].append(arrived - queued)

    def rows(self, start: int) -> Iterator[tuple[object, ...]]:
        """As `COLUMNS` names them, with times in seconds from `start`."""
        for number, row in enumerate(zip(*self._columns, strict=True)):
            index, member, flags, state, attempts, replaced_by, queued, _, arrived, finished = row
            if flags & MEASURED:
                flow = self._flows[index - 1]
                phone, url = flow.place(member)
                yield (
                    f"{self._prefix}-{number}",
                    flow.population,
                    flow.phones[phone].subscriber,
                    flow.name,
                    flow.urls[url],
                    "poll" if self._are_polled else "pull" if flags & PULL else "push",
                    _bearer(flow, flags, arrived),
                    STATES[state],
                    attempts,
                    (queued - start) / SECOND,
                    (arrived - start) / SECOND if arrived else None,
                    (finished - start) / SECOND if finished else None,
                    (arrived - queued) / SECOND if arrived else None,
                    f"{self._prefix}-{replaced_by}" if replaced_by else None,
                )


def _bearer(flow: Flow, flags: int, arrived: int) -> str:
    """A policy may choose another channel than was asked for, so what was fetched tells."""
    network = flow.phones[0].network
    in_session = flags & FETCHED or (flags & PULL and not arrived)
    return network if in_session or network == "packet" else "sms"
