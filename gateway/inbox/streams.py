"""Browsers' open streams, and sending each the events of its subscriber's inbox."""

from collections.abc import Callable

import attrs
import msgspec

from gateway.core.ids import Ids
from gateway.engine.events import AlertAdded, AlertsMarked, CopiesAdded
from gateway.schema import InboxView

_encode = msgspec.json.Encoder().encode


@attrs.define(eq=False)
class InboxStream:
    write: Callable[[bytes], None]
    close: Callable[[], None]
    token: str  # Its digest.
    device: str | None
    cursor: int = 0  # It has had the alerts up to this one, in its first view or ahead of their making.


def server_sent_event(name: str, data: object, cursor: str | None = None) -> bytes:
    id = b"id: %b\n" % cursor.encode() if cursor else b""
    return b"%bevent: %b\ndata: %b\n\n" % (id, name.encode(), _encode(data))


class Streams:
    def __init__(self, ids: Ids) -> None:
        self._ids = ids
        self.open: dict[str, dict[InboxStream, None]] = {}  # By subscriber, the oldest first.

    def add(self, view: InboxView, stream: InboxStream) -> Callable[[], None]:
        """Send it all that happens after that view. Gives what to call when it ends."""
        subscriber, stream.cursor = view.subscriber, self._ids.number(view.cursor) or 0
        self.open.setdefault(subscriber, {})[stream] = None
        self._changed(subscriber)

        def remove() -> None:
            del self.open[subscriber][stream]
            if not self.open[subscriber]:
                del self.open[subscriber]
            self._changed(subscriber)

        return remove

    def devices(self, subscriber: str) -> list[str | None]:
        """The device of each of the subscriber's open streams."""
        return [stream.device for stream in self.open.get(subscriber, ())]

    def send(self, event: AlertAdded | AlertsMarked) -> None:
        if not (streams := list(self.open.get(event.subscriber, ()))):
            return
        if isinstance(event, AlertAdded):
            data = server_sent_event("alert", event.alert, event.alert.cursor)
            streams = [stream for stream in streams if event.sequence > stream.cursor]
        else:
            data = server_sent_event(event.how, event.changed)
        for stream in streams:
            stream.write(data)

    def send_copies(self, event: CopiesAdded) -> None:
        """The event is encoded once, and cut where each subscriber's own number goes."""
        blank = self._ids.of(0)
        data = server_sent_event("alert", msgspec.structs.replace(event.alert, id=blank, cursor=blank), blank)
        pieces, prefix = [], blank[:-1].encode()
        for mark in b"id: ", b'"id":"', b'"cursor":"':  # They come before `data`, and text has no bare quote.
            before, _, data = data.partition(mark + blank.encode())
            pieces.append(before + mark + prefix)
        pieces.append(data)
        streams_of, is_early = self.open.get, event.is_early
        for subscriber, number in event.numbers.items():
            for stream in tuple(streams_of(subscriber, ())):
                if number > stream.cursor:
                    stream.write((b"%d" % number).join(pieces))
                    if is_early:
                        stream.cursor = number

    def close(self, subscriber: str, token: str | None = None) -> None:
        for stream in list(self.open.get(subscriber, ())):
            if token in (None, stream.token):
                stream.close()

    def close_all(self) -> None:
        for subscriber in list(self.open):
            self.close(subscriber)

    def _changed(self, subscriber: str) -> None:
        """One of its streams has opened or closed."""
