"""Writes records that are in order of time, and merges those of a run's parts into that order.

Records move in blocks, so that sorting and joining them is done by builtins and memory stays bounded.
"""

import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, TypeVar

BLOCK = 1024  # Records.

T = TypeVar("T")
Block = tuple[Sequence[int], Sequence[T]]  # The time of each record, and the records.


class RecordFile:
    """A finished file, or else a part's share of one, which keeps the times for `merge_files`."""

    def __init__(self, file: BinaryIO, header: bytes, *, is_share: bool) -> None:
        self._file, self._is_share = file, is_share
        if not is_share:
            file.write(header)

    def write(self, times: Sequence[int], records: Sequence[bytes]) -> None:
        if not self._is_share:
            self._file.write(b"".join(records))
        elif records:
            pickler = pickle.Pickler(self._file)
            pickler.fast = True  # No record is there twice, so there is nothing to remember.
            pickler.dump((times, records))


def merge_files(shares: Sequence[Path], target: Path, header: bytes) -> None:
    with target.open("wb") as file:
        file.write(header)
        for records in merged(map(_blocks, shares)):
            file.write(b"".join(records))
    for path in shares:
        path.unlink()


def _blocks(path: Path) -> Iterator[Block[bytes]]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def merged(sources: Iterable[Iterator[Block[T]]]) -> Iterator[Iterator[T]]:
    """All their records by time, and within an instant by source. No block may be empty."""
    heads = [(source, *block) for source in sources if (block := next(source, None))]
    while heads:
        # Whatever is still to be read comes after the end of the block that ends first.
        until, first = min((times[-1], index) for index, (_, times, _) in enumerate(heads))
        ready: list[tuple[int, T]] = []
        rest = []
        for index, (source, times, records) in enumerate(heads):
            cut = (bisect_right if index <= first else bisect_left)(times, until)
            ready += zip(times[:cut], records[:cut], strict=True)
            if block := (times[cut:], records[cut:]) if cut < len(times) else next(source, None):
                rest.append((source, *block))
        ready.sort(key=itemgetter(0))
        heads = rest
        yield map(itemgetter(1), ready)
