"""Making each notification arrive whole, once, and never after a newer version of itself."""

from collections import OrderedDict

import attrs
from msgspec import Struct, structs

from gateway.core.ids import RESTORE_GAP, spans_restore
from gateway.wire.air import Label
from gateway.wire.wap import wsp
from phone_sim.memory import Memory, StoredDict

_MOST_UNFINISHED = 1024


class _Seen(Struct, frozen=True, array_like=True, gc=False):
    sequence: int
    until: int
    due_at: int = 0


@attrs.define
class Assembler:
    """Collects a notification's parts, which come in any order and may come twice."""

    _unfinished: OrderedDict[tuple[str, int], dict[int, wsp.Push]] = attrs.Factory(OrderedDict)

    def add(self, label: Label, push: wsp.Push) -> list[wsp.Push] | None:
        if label.parts == 1:
            return [push]
        # Each try at a pull may have fetched something else. Each try at a push says the same.
        name = label.id, label.attempt if push.confirmed else 0
        parts = self._unfinished.setdefault(name, {})
        parts[label.part] = push
        if len(parts) >= label.parts:
            del self._unfinished[name]
            return [parts[index] for index in sorted(parts)]
        if len(self._unfinished) > _MOST_UNFINISHED:
            self._unfinished.popitem(last=False)
        return None


def _is_newer(label: Label, seen: _Seen) -> bool:
    """What was scheduled in a restored backup gets a new number, however long ago it fell due."""
    if label.is_restored and spans_restore(seen.sequence, label.sequence):
        return label.due_at > seen.due_at
    return label.sequence > seen.sequence


class Versions:
    """The highest sequence number seen for each key, kept even after its alert has been removed."""

    def __init__(self, memory: Memory) -> None:
        self._seen = StoredDict(memory, "versions", _Seen)

    @property
    def highest(self) -> int:
        return max((seen.sequence for seen in self._seen.items.values()), default=0)

    def is_news(self, label: Label, now: int, keep: int) -> bool:
        """Notes it too. `keep` must outlast the TTL of any older version."""
        items, key = self._seen.items, label.key or label.id
        while items and (oldest := next(iter(items.items())))[1].until <= now:
            self._seen.remove(oldest[0])
        if (seen := items.get(key)) and not _is_newer(label, seen):
            return False
        self._seen.put(key, _Seen(label.sequence, now + keep, label.due_at))
        return True

    def rewind(self, counter: int) -> None:
        """The gateway's counter has gone back to this, so a backup has been restored, perhaps once more.

        Every number is brought below those given out since that backup's gap, and stays above those before.
        """
        highest = counter // RESTORE_GAP * RESTORE_GAP - RESTORE_GAP * 2 // 3
        for key, seen in list(self._seen.items.items()):
            if seen.sequence > highest:
                self._seen.amend(key, structs.replace(seen, sequence=highest))
