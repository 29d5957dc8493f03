"""The depth of a part's queue through the window, from which comes the peak of all parts together."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

from phone_sim.lab.scenarios.merging import BLOCK, Block, merged


class Depth:
    """Each instant has a rise to its highest, and then a fall to where it ends.

    Within an instant the parts have no order, so all their rises count before any of their falls.
    """

    def __init__(self, now: int, pending: int) -> None:
        self.turns, self.steps = array("q"), array("i")  # A turn is twice the time, and one more for a fall.
        self._now, self._before, self._highest, self._last = now, 0, pending, pending

    def note(self, now: int, pending: int) -> None:
        if now != self._now:
            self.end_instant()
            self._now = now
        self._last = pending
        if pending > self._highest:
            self._highest = pending

    def end_instant(self) -> None:
        if rise := self._highest - self._before:
            self.turns.append(2 * self._now)
            self.steps.append(rise)
        if fall := self._last - self._highest:
            self.turns.append(2 * self._now + 1)
            self.steps.append(fall)
        self._before = self._highest = self._last

    def blocks(self) -> Iterator[Block[int]]:
        for first in range(0, len(self.turns), BLOCK):
            yield self.turns[first : first + BLOCK], self.steps[first : first + BLOCK]


def peak(depths: Iterable[Depth]) -> int:
    return max(accumulate(chain.from_iterable(merged(each.blocks() for each in depths))), default=0)
