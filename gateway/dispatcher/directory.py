"""The operator's side of the dispatcher: subscribers and their tokens."""

import attrs
from twisted.internet.defer import Deferred

from gateway.core import tokens, topics, urls
from gateway.core.allow import address_of
from gateway.core.changes import Changes
from gateway.core.errors import Conflict, Invalid, NotFound
from gateway.core.text import check_line
from gateway.dispatcher.courier import Courier
from gateway.dispatcher.inboxes import Inboxes
from gateway.dispatcher.parts import Parts
from gateway.dispatcher.routing import Routing
from gateway.dispatcher.visits import Visits
from gateway.schema import Counts, Grants, Profile, Subscriber


@attrs.frozen
class Directory:
    _parts: Parts
    _courier: Courier
    _routing: Routing
    _inboxes: Inboxes
    _visits: Visits

    def get(self, id: str) -> Deferred[Subscriber]:
        return self._parts.turns.ask(lambda now, changes: self._describe(id, now, changes))

    async def put(self, id: str, profile: Profile) -> Subscriber:
        table, is_web = self._parts.store.subscribers, profile.network == "web"
        check_line(id, "id")
        address = None if profile.address is None else address_of(profile.address)
        if profile.address is not None and (address is None or is_web):
            raise Invalid(f"address: {'a browser has none' if is_web else 'not an IP address'}")

        def step(now: int, changes: Changes) -> Subscriber:
            if address and (holder := table.at_address(str(address))) not in (None, id):
                raise Conflict(f"address: the subscriber {holder} has it")
            mailbox, was_web = self._parts.queue.open(id, now, changes), self._inboxes.is_web(id)
            if was_web and not is_web:
                self._inboxes.release(mailbox, now, changes)
            table.put(id, Profile(network=profile.network, address=str(address) if address else None))
            self._routing.reconsider(mailbox, changes, has_address=bool(address))
            if is_web and not was_web:
                self._inboxes.adopt(mailbox, now, changes)
            return self._describe(id, now, changes)

        subscriber = await self._parts.turns.ask(step)
        if is_web:
            self._courier.evict(id, "this subscriber has moved to the web")
        else:
            self._inboxes.close_streams(id)
        return subscriber

    async def delete(self, id: str) -> Subscriber:
        """Forget a subscriber, and end all that waits for it. Gives it as it was."""

        def step(now: int, changes: Changes) -> Subscriber:
            last_seen = self._describe(id, now, changes)
            self._parts.queue.open(id, now, changes).empty("its subscriber was deleted", now, changes)
            self._parts.store.subscribers.delete(id)
            return last_seen

        last_seen = await self._parts.turns.ask(step)
        self._visits.forget(id)
        self._cut_off(id, "this subscriber was deleted")
        return last_seen

    async def new_token(self, id: str, grants: Grants) -> str:
        check_line(id, "id")
        grants = Grants(
            subscribe=topics.check_patterns(grants.subscribe, "subscribe"),
            send=topics.check_patterns(grants.send, "send"),
            prefixes=tuple(urls.normalise_prefix(each, "prefixes") for each in grants.prefixes),
        )
        token = tokens.new_token()
        await self._parts.turns.ask(
            lambda *_: self._parts.store.subscribers.add_token(id, tokens.digest(token), grants)
        )
        return token

    async def revoke_tokens(self, id: str) -> Subscriber:
        def step(now: int, changes: Changes) -> Subscriber:
            subscriber = self._describe(id, now, changes)
            self._parts.store.subscribers.revoke_tokens(id)
            return subscriber

        subscriber = await self._parts.turns.ask(step)
        self._cut_off(id, "this subscriber's tokens were revoked")
        return subscriber

    async def revoke_token(self, id: str, digest: str) -> None:
        await self._parts.turns.ask(lambda *_: self._parts.store.subscribers.revoke_tokens(id, digest))
        self._inboxes.close_streams(id, digest)

    def _cut_off(self, id: str, reason: str) -> None:
        self._courier.evict(id, reason)
        self._inboxes.close_streams(id)

    def _describe(self, id: str, now: int, changes: Changes) -> Subscriber:
        mailbox = self._parts.queue.open(id, now, changes)
        profile = self._parts.store.subscribers.profile(id)
        if profile is None and not mailbox.live:
            raise NotFound("id: no such subscriber, and nothing waits for one")
        profile, counts, delivery = profile or Profile(), mailbox.count(), mailbox.delivery
        return Subscriber(
            id=id,
            network=profile.network,
            address=profile.address,
            reachable=delivery is not None
            or id in self._inboxes.followers
            or self._routing.find(id) is not None,
            in_session=bool(delivery and delivery.in_session),
            counts=Counts(counts["scheduled"], counts["pending"]),
        )
