"""Subscribers and their tokens."""

from typing import Annotated

from msgspec import Meta, Struct

from gateway.schema.common import AnyNetwork, StrictRequest


class Profile(StrictRequest, kw_only=True):
    """A simulated phone sets `network` itself when it attaches."""

    network: AnyNetwork | None = None
    address: Annotated[str | None, Meta(description="A real handset's IP address.")] = None


class Counts(Struct):
    scheduled: int
    pending: int


class Subscriber(Struct):
    id: str
    network: AnyNetwork | None
    address: str | None
    reachable: bool
    in_session: bool
    counts: Counts


class Grants(StrictRequest, kw_only=True):
    """What a subscriber's token may do beyond receiving. Patterns are topics, with `+` and `#` as in MQTT."""

    subscribe: Annotated[tuple[str, ...], Meta(description="Patterns of topics that it may join.")] = ()
    send: Annotated[tuple[str, ...], Meta(description="Patterns of topics that it may send to.")] = ()
    prefixes: Annotated[tuple[str, ...], Meta(description="The URLs that what it sends may be under.")] = ()


class Token(Struct):
    token: Annotated[str, Meta(description="Shown once. It is good only for this subscriber's own side.")]
