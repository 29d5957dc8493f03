"""Subscribers as rows: their profiles, tokens and cookies."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from http.cookiejar import Cookie

import attrs
import msgspec

from gateway.schema import AnyNetwork, Grants, Profile
from gateway.store.engine import Engine, as_array

_PROFILES = "SELECT id, network, address FROM subscribers"

_decode_grants = msgspec.json.Decoder(Grants).decode


@attrs.frozen
class SubscriberToken:
    """A subscriber's token, as it is stored."""

    subscriber: str
    digest: str
    grants: Grants


class SubscriberTable:
    """Every push asks for a profile, so they are in memory: all, or one batch's if nodes share them."""

    def __init__(self, database: Engine) -> None:
        self._database, self._has_all = database, not database.is_shared
        self._profiles: dict[str, Profile | None] = {}
        self._uncommitted: set[str] = set()
        if self._has_all:
            self._profiles = {id: _profile(*rest) for id, *rest in database.rows(_PROFILES)}
        networks = {profile.network for profile in self._profiles.values() if profile}
        self.may_have_web = database.is_shared or "web" in networks

    def profile(self, subscriber: str) -> Profile | None:
        if self._has_all or subscriber in self._profiles:
            return self._profiles.get(subscriber)
        return self._read(subscriber)

    def knows(self, subscriber: str) -> bool:
        return self.profile(subscriber) is not None

    def network(self, subscriber: str) -> AnyNetwork | None:
        profile = self.profile(subscriber)
        return profile.network if profile else None

    def on_the_web(self, subscribers: Iterable[str]) -> set[str]:
        profile = self._profiles.get if self._has_all else self.profile
        return {each for each in subscribers if (found := profile(each)) and found.network == "web"}

    def page(self, after: str, prefix: str, most: int) -> list[tuple[str, Profile]]:
        """In the order of their IDs."""
        rows = self._database.rows(
            f"{_PROFILES} WHERE id > ? AND id >= ? ORDER BY id LIMIT ?", after, prefix, most
        )
        return [(id, _profile(*rest)) for id, *rest in rows if id.startswith(prefix)]

    def at_address(self, address: str) -> str | None:
        row = self._database.one("SELECT id FROM subscribers WHERE address = ?", address)
        return row[0] if row else None

    def create(self, subscriber: str) -> None:
        if not self.knows(subscriber):
            self.put(subscriber, Profile())

    def create_all(self, subscribers: Iterable[str]) -> None:
        new = [each for each in subscribers if not self.knows(each)]
        self._database.write_many("INSERT INTO subscribers (id) VALUES (?)", [(each,) for each in new])
        self._uncommitted.update(new)
        self._profiles |= dict.fromkeys(new, _profile(None, None))

    def put(self, subscriber: str, profile: Profile) -> None:
        self._database.write(
            "INSERT INTO subscribers (id, network, address) VALUES (?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET network = excluded.network, address = excluded.address",
            subscriber,
            profile.network,
            profile.address,
        )
        self.may_have_web |= profile.network == "web"
        self._uncommitted.add(subscriber)
        self._note(subscriber, _profile(profile.network, profile.address))

    def set_network(self, subscriber: str, network: AnyNetwork) -> None:
        known = self.profile(subscriber) or Profile()
        if known.network != network:  # An attach that changes nothing costs no sync.
            self.put(subscriber, Profile(network=network, address=known.address))

    def delete(self, subscriber: str) -> None:
        self._database.write("DELETE FROM subscribers WHERE id = ?", subscriber)
        self._uncommitted.add(subscriber)
        self._note(subscriber, None)

    def add_token(self, subscriber: str, digest: str, grants: Grants) -> None:
        self.create(subscriber)
        row = digest, subscriber, msgspec.json.encode(grants).decode()
        self._database.write("INSERT INTO subscriber_tokens VALUES (?, ?, ?)", *row)

    def revoke_tokens(self, subscriber: str, digest: str | None = None) -> None:
        """That one, or all."""
        query = "DELETE FROM subscriber_tokens WHERE subscriber = ? AND coalesce(sha256 = ?, true)"
        self._database.write(query, subscriber, digest)

    def find_token(self, digest: str) -> SubscriberToken | None:
        row = self._database.one("SELECT subscriber, grants FROM subscriber_tokens WHERE sha256 = ?", digest)
        if row is None:
            return None
        grants = self._database.damaged.read(_decode_grants, row[1], "subscriber_tokens", row[0])
        return SubscriberToken(row[0], digest, grants or Grants())

    def cookies(self, subscriber: str) -> bytes | None:
        row = self._database.one("SELECT cookies FROM subscribers WHERE id = ?", subscriber)
        is_readable = (
            row and row[0] and self._database.damaged.read(_check_cookies, row[0], "subscribers", subscriber)
        )
        return row[0] if row and is_readable else None

    def set_cookies(self, subscriber: str, cookies: bytes) -> None:
        self.create(subscriber)
        self._database.write("UPDATE subscribers SET cookies = ? WHERE id = ?", cookies, subscriber)

    # Keeping memory true.

    def committed(self) -> None:
        self._uncommitted.clear()

    def rolled_back(self) -> None:
        if self._has_all:
            for subscriber in self._uncommitted:
                self._note(subscriber, self._read(subscriber))
        else:
            self.forget()
        self._uncommitted.clear()

    def read_ahead(self, subscribers: Collection[str]) -> None:
        """For a shared database: read these in one query, and keep them until `forget`."""
        query = f"{_PROFILES} WHERE id {self._database.is_among('text')}"
        rows = self._database.rows(query, as_array(subscribers))
        self._profiles |= dict.fromkeys(subscribers) | {id: _profile(*rest) for id, *rest in rows}

    def forget(self) -> None:
        self._profiles.clear()

    def _read(self, subscriber: str) -> Profile | None:
        row = self._database.one(f"{_PROFILES} WHERE id = ?", subscriber)
        return _profile(*row[1:]) if row else None

    def _note(self, subscriber: str, profile: Profile | None) -> None:
        if profile is None and self._has_all:
            self._profiles.pop(subscriber, None)
        else:
            self._profiles[subscriber] = profile


def _check_cookies(stored: str) -> list[Cookie]:
    return [Cookie(**fields, rest={}) for fields in msgspec.json.decode(stored)]


@lru_cache(maxsize=16)  # Most subscribers have one of four profiles.
def _profile(network: AnyNetwork | None, address: str | None) -> Profile:
    return Profile(network=network, address=address)
