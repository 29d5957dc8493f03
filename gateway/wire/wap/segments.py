"""WTP segmentation and reassembly (WAP-224): one message on its way out, and one on its way in.

A message travels as up to 256 numbered packets, a group at a time. The last packet of a group is flagged and
obliges the receiver to answer: with an Ack that names it, or with a Nack that lists the gaps. So a sender
that hears nothing repeats that one packet alone. A message that fits one packet is a group of one.
"""

from collections import OrderedDict

from gateway.wire.wap.wtp import Packet

MAX_POOL_BYTES = 32 << 20
# Roughly what Python needs to keep each, so that a flood of empty ones is bounded too.
_MESSAGE_COST, _PACKET_COST = 1024, 128


class Outgoing:
    """A message being sent. `group` numbers the packets that await acknowledgement."""

    __slots__ = ("_data", "_fewest_missing", "_group_size", "_packet_size", "count", "group", "resends")
    _fewest_missing: int

    def __init__(self, data: bytes, packet_size: int, group_size: int) -> None:
        self._data = data
        self._packet_size = packet_size
        self._group_size = group_size
        self.count = max(1, -(-len(data) // packet_size))
        self._begin_group(0)

    def payload(self, number: int) -> bytes:
        return self._data[number * self._packet_size : (number + 1) * self._packet_size]

    def is_acknowledged_by(self, number: int | None) -> bool:
        """An Ack that names no packet speaks of the whole message."""
        return self.group[-1] == (self.count - 1 if number is None else number)

    def next_group(self) -> bool:
        """Moves on, and says whether anything was left to send."""
        self._begin_group(self.group.stop)
        return bool(self.group)

    def wanted(self, missing: tuple[int, ...]) -> list[int]:
        """What a Nack asks for. One that is late, and so speaks of an earlier group, asks for nothing."""
        numbers = [number for number in self.group if number in missing or not missing]
        if 0 < len(numbers) < self._fewest_missing:
            # Only progress earns more time, so a peer cannot keep a message alive for ever.
            self._fewest_missing, self.resends = len(numbers), 0
        return numbers

    def _begin_group(self, first: int) -> None:
        self.group = range(first, min(first + self._group_size, self.count))
        self._fewest_missing = len(self.group)
        self.resends = 0


class Incoming:
    """A message being collected. `group_end` is the highest flagged packet so far, or -1."""

    __slots__ = ("_first_gap", "_is_last_group", "_payloads", "group_end", "is_evicted", "size")

    def __init__(self) -> None:
        self.is_evicted = False
        self._reset()

    @property
    def cost(self) -> int:
        return _MESSAGE_COST + _PACKET_COST * len(self._payloads) + self.size

    def evict(self) -> None:
        self.is_evicted = True
        self._reset()

    def _reset(self) -> None:
        self._payloads: dict[int, bytes] = {}
        self._first_gap = 0
        self._is_last_group = False
        self.group_end = -1
        self.size = 0

    def add(self, packet: Packet) -> bool:
        """Says whether the sender is now owed an answer: the packet ends the group, or fills its last gap."""
        had_gaps = self._first_gap <= self.group_end
        if packet.number not in self._payloads:
            self._payloads[packet.number] = packet.data
            self.size += len(packet.data)
            while self._first_gap in self._payloads:
                self._first_gap += 1
        if (packet.ends_group or packet.ends_message) and packet.number >= self.group_end:
            self.group_end, self._is_last_group = packet.number, packet.ends_message
            return True
        return had_gaps and self._first_gap > self.group_end

    def missing(self) -> tuple[int, ...]:
        if self._first_gap >= self.group_end:
            return ()
        return tuple(n for n in range(self._first_gap, self.group_end) if n not in self._payloads)

    def take_message(self) -> bytes | None:
        """The whole message, once it is here. Its packets are then let go."""
        if not self._is_last_group or self._first_gap <= self.group_end:
            return None
        payloads, self._payloads = self._payloads, {}
        return b"".join([payloads[number] for number in range(self.group_end + 1)])


class Pool:
    """The memory that all of a bearer's peers share for unfinished messages.

    When it is full, the message that has been silent for longest makes room. Refusing the newest instead
    would let those who never finish shut out those who do.
    """

    def __init__(self, most_bytes: int = MAX_POOL_BYTES) -> None:
        self._most_bytes = most_bytes
        self._costs = OrderedDict[Incoming, int]()
        self.size = 0

    def hold(self, message: Incoming) -> None:
        self.release(message)
        self._costs[message] = cost = message.cost
        self.size += cost
        while self.size > self._most_bytes:
            stalest = next(iter(self._costs))
            self.release(stalest)
            stalest.evict()

    def release(self, message: Incoming) -> None:
        self.size -= self._costs.pop(message, 0)
