"""Create, describe and delete subscribers and their tokens, for an operator."""

import attrs
from twisted.internet.defer import Deferred

from gateway.common import tokens, urls
from gateway.common.allow import address_of
from gateway.common.errors import Conflict, Invalid, NotFound
from gateway.common.text import check_line
from gateway.core import topics
from gateway.delivery.routing import Routing
from gateway.engine.batcher import Batcher
from gateway.engine.events import ProfileChanged, SubscriberDeleted, TokensRevoked
from gateway.engine.transaction import Needs, Transaction
from gateway.inbox.inboxes import Inboxes
from gateway.inbox.streams import Streams
from gateway.schema import Counts, Grants, Profile, Subscriber
from gateway.services.latest_versions import PUBLICATIONS
from gateway.services.series import SeriesService
from gateway.store.series import SeriesTable
from gateway.store.subscribers import SubscriberTable


@attrs.frozen
class SubscriberService:
    _table: SubscriberTable
    _batcher: Batcher
    _routing: Routing
    _inboxes: Inboxes
    _streams: Streams
    _series_table: SeriesTable
    _series: SeriesService

    def get(self, id: str) -> Deferred[Subscriber]:
        return self._batcher.run(lambda tx: self._describe(tx, id), Needs([id]))

    def put(self, id: str, profile: Profile) -> Deferred[Subscriber]:
        check_line(id, "id")
        is_web, parsed = profile.network == "web", profile.address and address_of(profile.address)
        if profile.address is not None and (not parsed or is_web):
            raise Invalid(f"address: {'a browser has none' if is_web else 'not an IP address'}")
        address = str(parsed) if parsed else None

        def apply(tx: Transaction) -> Subscriber:
            if address and (owner := self._table.at_address(address)) not in (None, id):
                raise Conflict(f"address: the subscriber {owner} has it")
            mailbox = tx.mailbox(id)
            self._inboxes.set_profile(tx, mailbox, Profile(network=profile.network, address=address))
            self._routing.reconsider(mailbox, tx)
            tx.events.append(ProfileChanged(id, address, is_web))
            return self._describe(tx, id)

        return self._batcher.run(apply, Needs([id], address and f"address\n{address}"))

    def delete(self, id: str) -> Deferred[Subscriber]:
        """Forget a subscriber, and end all that waits for it. Gives it as it was."""

        def apply(tx: Transaction) -> Subscriber:
            last_seen = self._describe(tx, id)
            self._series.stop(tx, self._series_table.active_for(id), "its subscriber was deleted")
            tx.mailbox(id).empty("its subscriber was deleted", tx.now, tx)
            self._table.delete(id)
            self._inboxes.forget(id)
            tx.events.append(SubscriberDeleted(id))
            return last_seen

        return self._batcher.run(apply, Needs([id], PUBLICATIONS))

    async def new_token(self, id: str, grants: Grants) -> str:
        check_line(id, "id")
        grants = Grants(
            subscribe=topics.check_patterns(grants.subscribe, "subscribe"),
            send=topics.check_patterns(grants.send, "send"),
            prefixes=tuple(urls.normalise_prefix(each, "prefixes") for each in grants.prefixes),
        )
        token = tokens.new_token()
        await self._batcher.run(
            lambda _: self._table.add_token(id, tokens.digest(token), grants), Needs([id])
        )
        return token

    def revoke_tokens(self, id: str, digest: str | None = None) -> Deferred[Subscriber]:
        """Revoke the token with that digest, or all."""

        def apply(tx: Transaction) -> Subscriber:
            subscriber = self._describe(tx, id)
            self._table.revoke_tokens(id, digest)
            tx.events.append(TokensRevoked(id, digest))
            return subscriber

        return self._batcher.run(apply, Needs([id]))

    def _describe(self, tx: Transaction, id: str) -> Subscriber:
        mailbox, profile = tx.mailbox(id), self._table.profile(id)
        if profile is None and not mailbox.live:
            raise NotFound("id: no such subscriber, and nothing waits for one")
        profile, counts, presence = profile or Profile(), mailbox.count(), tx.queue.presence(id)
        return Subscriber(
            id=id,
            network=profile.network,
            address=profile.address,
            reachable=presence is not None
            or (profile.network == "web" and bool(self._streams.devices(id)))
            or self._routing.find(id) is not None,
            in_session=presence == "in session",
            counts=Counts(counts["scheduled"], counts["pending"]),
        )
