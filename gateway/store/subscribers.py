"""Subscribers as rows: their profiles, tokens and cookies."""

import attrs

from gateway.core.notification import Network
from gateway.schema import Profile
from gateway.store.database import Database


@attrs.frozen
class SubscriberTable:
    _database: Database

    def knows(self, subscriber: str) -> bool:
        return self._database.one("SELECT 1 FROM subscribers WHERE id = ?", subscriber) is not None

    def profile(self, subscriber: str) -> Profile | None:
        row = self._database.one("SELECT network, address FROM subscribers WHERE id = ?", subscriber)
        return Profile(network=row[0], address=row[1]) if row else None

    def at_address(self, address: str) -> str | None:
        row = self._database.one("SELECT id FROM subscribers WHERE address = ?", address)
        return row[0] if row else None

    def with_addresses(self) -> set[str]:
        return {row[0] for row in self._database.rows("SELECT id FROM subscribers WHERE address IS NOT NULL")}

    def put(self, subscriber: str, profile: Profile) -> None:
        self._database.write(
            "INSERT INTO subscribers (id, network, address) VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET network = excluded.network, address = excluded.address",
            subscriber,
            profile.network,
            profile.address,
        )

    def set_network(self, subscriber: str, network: Network) -> None:
        known = self.profile(subscriber) or Profile()
        if known.network != network:  # An attach that changes nothing costs no sync.
            self.put(subscriber, Profile(network=network, address=known.address))

    def delete(self, subscriber: str) -> None:
        self._database.write("DELETE FROM subscribers WHERE id = ?", subscriber)

    def add_token(self, subscriber: str, digest: str) -> None:
        self._database.write("INSERT INTO subscribers (id) VALUES (?) ON CONFLICT DO NOTHING", subscriber)
        self._database.write("INSERT INTO subscriber_tokens VALUES (?, ?)", subscriber, digest)

    def revoke_tokens(self, subscriber: str) -> None:
        self._database.write("DELETE FROM subscriber_tokens WHERE subscriber = ?", subscriber)

    def has_token(self, subscriber: str, digest: str) -> bool:
        query = "SELECT 1 FROM subscriber_tokens WHERE subscriber = ? AND sha256 = ?"
        return self._database.one(query, subscriber, digest) is not None

    def cookies(self, subscriber: str) -> bytes | None:
        row = self._database.one("SELECT cookies FROM subscribers WHERE id = ?", subscriber)
        return row[0] if row else None

    def set_cookies(self, subscriber: str, cookies: bytes) -> None:
        self._database.write(
            "INSERT INTO subscribers (id, cookies) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET cookies = ?2",
            subscriber,
            cookies,
        )
