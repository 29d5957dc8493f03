"""The operator's side of the dispatcher: subscribers and their tokens."""

import attrs
from twisted.internet.defer import Deferred

from gateway.core import tokens
from gateway.core.allow import address_of
from gateway.core.changes import Changes
from gateway.core.errors import Conflict, Invalid, NotFound
from gateway.core.text import check_line
from gateway.dispatcher.courier import Courier
from gateway.dispatcher.parts import Parts
from gateway.dispatcher.routing import Routing
from gateway.schema import Counts, Profile, Subscriber


@attrs.frozen
class Directory:
    _parts: Parts
    _courier: Courier
    _routing: Routing

    def get(self, id: str) -> Deferred[Subscriber]:
        return self._parts.turns.ask(lambda now, changes: self._describe(id, now, changes))

    def put(self, id: str, profile: Profile) -> Deferred[Subscriber]:
        table = self._parts.store.subscribers
        check_line(id, "id")
        address = None if profile.address is None else address_of(profile.address)
        if profile.address is not None and address is None:
            raise Invalid("address: not an IP address")

        def step(now: int, changes: Changes) -> Subscriber:
            if address and (holder := table.at_address(str(address))) not in (None, id):
                raise Conflict(f"address: the subscriber {holder} has it")
            table.put(id, Profile(network=profile.network, address=str(address) if address else None))
            self._routing.reconsider(
                self._parts.queue.open(id, now, changes), changes, has_address=bool(address)
            )
            return self._describe(id, now, changes)

        return self._parts.turns.ask(step)

    async def delete(self, id: str) -> Subscriber:
        """Forget a subscriber, and end all that waits for it. Gives it as it was."""

        def step(now: int, changes: Changes) -> Subscriber:
            last_seen = self._describe(id, now, changes)
            self._parts.queue.open(id, now, changes).empty("its subscriber was deleted", now, changes)
            self._parts.store.subscribers.delete(id)
            return last_seen

        last_seen = await self._parts.turns.ask(step)
        self._courier.evict(id, "this subscriber was deleted")
        return last_seen

    async def new_token(self, id: str) -> str:
        check_line(id, "id")
        token = tokens.new_token()
        await self._parts.turns.ask(
            lambda *_: self._parts.store.subscribers.add_token(id, tokens.digest(token))
        )
        return token

    async def revoke_tokens(self, id: str) -> Subscriber:
        def step(now: int, changes: Changes) -> Subscriber:
            subscriber = self._describe(id, now, changes)
            self._parts.store.subscribers.revoke_tokens(id)
            return subscriber

        subscriber = await self._parts.turns.ask(step)
        self._courier.evict(id, "this subscriber's tokens were revoked")
        return subscriber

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
            reachable=delivery is not None or self._routing.find(id) is not None,
            in_session=bool(delivery and delivery.in_session),
            counts=Counts(counts["scheduled"], counts["pending"]),
        )
