"""The content of each publication, stored once for all of its notifications and inbox entries.

A row is named by the counter at its publication's release, and never changes. An inbox entry can outlast its
publication and every notification, so a row is deleted only when nothing refers to it.
"""

from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec

from gateway.common import urls
from gateway.common.times import DAY
from gateway.core.notification import Content
from gateway.core.publication import Publication, reference
from gateway.store.damage import check_agrees
from gateway.store.engine import Engine

_IN_USE = (
    "SELECT 1 FROM notifications WHERE service = ? AND reference = ?"
    " UNION ALL SELECT 1 FROM alerts WHERE shared = ?"
    " UNION ALL SELECT 1 FROM alerts WHERE previous_shared = ? LIMIT 1"
)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Content).decode


class SharedContent(NamedTuple):
    content: Content
    size: int  # Of its JSON.


class ContentTable:
    def __init__(self, database: Engine) -> None:
        self._database, self._cached = database, lru_cache(maxsize=256)(self._read)

    def put(self, p: Publication) -> None:
        self._database.write(
            "INSERT INTO contents VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(p.as_of, p.service, p.number, p.expires_at, _encode(p.shared_content).decode()),
        )

    def get(self, number: int) -> SharedContent:
        """Raises `ValueError` if it is missing or damaged."""
        return self._cached(number)

    def number_of(self, content: Content) -> int | None:
        """Of the row that has just this. A policy can change a copy's, and format 1 shared none."""
        with suppress(ValueError):
            if content.released and self.get(number := content.released[1]).content == content:
                return number
        return None

    def prune(self, now: int, keep: int, most: int) -> None:
        """One that is still in use is looked at again after `keep`, or a day if that is sooner."""
        database, expired_by = self._database, now - keep
        again = expired_by + min(keep, DAY)
        query = "SELECT number, service, publication FROM contents WHERE check_at <= ? LIMIT ?"
        for number, service, publication in database.claim(query, expired_by, most):
            if database.one(_IN_USE, service, reference(publication), number, number):
                database.write("UPDATE contents SET check_at = ? WHERE number = ?", again, number)
            else:
                database.write("DELETE FROM contents WHERE number = ?", number)
                self._cached.cache_clear()

    def rolled_back(self) -> None:
        self._cached.cache_clear()

    def _read(self, number: int) -> SharedContent:
        def read(stored: str) -> SharedContent:
            content = read_content(stored)
            check_agrees((content.released and content.released[1],), (number,))
            return SharedContent(content, len(stored))

        row = self._database.one("SELECT content FROM contents WHERE number = ?", number)
        if row and (found := self._database.damaged.read(read, row[0], "contents", number)):
            return found
        raise ValueError(f"the row {number} of the table contents is missing or damaged")


def read_content(stored: str) -> Content:
    return checked(_decode(stored))


def checked(content: Content) -> Content:
    """Raise if a URL that the rules will need has been damaged, rather than when they do."""
    if content.callback_url is not None:
        urls.normalise(content.callback_url, content.callback_field)
    if content.invalidate and content.payload is None:
        for _, url in content.invalidations or [("url", "")]:
            urls.normalise(url)
    return content
