"""A notification and its states.

    scheduled --> pending --> delivered | sent | replaced | deleted | expired | undeliverable
        '--> deleted

A million of these may be alive at once, so they are msgspec structs that the garbage collector
does not track. They must never be part of a reference cycle.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gateway.common.times import END_OF_TIME

Channel = Literal["push", "pull"]
Network = Literal["circuit", "packet"]  # A simulated one.
Urgency = Literal["low", "medium", "high"]
Scope = Literal["url", "prefix"]
FinalState = Literal["delivered", "sent", "replaced", "deleted", "expired", "undeliverable"]
State = Literal["scheduled", "pending", FinalState]

NOBODY = ""  # The service of what the gateway queues for itself. No caller can have this name.


class Action(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """A button on a browser's notification."""

    title: str
    url: str


class Alert(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """What the user is shown. A handset gets the title and urgency only."""

    title: Annotated[str, Meta(description="One line of text.")]
    # A factory, so that records spell the urgency out although other defaults are omitted.
    urgency: Annotated[Urgency, Meta(description="Default: medium.")] = field(
        default_factory=lambda: "medium"
    )
    body: str | None = None
    icon: Annotated[str | None, Meta(description="An http or https URL.")] = None
    data: Annotated[Any, Meta(description="Any JSON, kept for the service's own use.")] = None
    image: Annotated[str | None, Meta(description="The URL of a large picture.")] = None
    badge: Annotated[str | None, Meta(description="The URL of a small, one-colour icon.")] = None
    actions: tuple[Action, ...] = ()
    silent: bool = False
    require_interaction: bool = False


class CacheTarget(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """One of several things to drop from the phone's cache. It has one of the two fields."""

    url: str | None = None
    prefix: Annotated[str | None, Meta(description="Everything under this URL, in whole segments.")] = None


Invalidate = Scope | tuple[CacheTarget, ...]  # A scope is that of the notification's own URL.


class Payload(Struct, frozen=True, gc=False, array_like=True, omit_defaults=True):
    """A push that its initiator composed, which goes over the air as it is."""

    content_type: str
    headers: tuple[tuple[str, str], ...]
    body: bytes
    head: bytes = b""  # All of the WSP PDU before the body, if its initiator encoded that too.


class PapOrigin(Struct, frozen=True, gc=False, array_like=True):
    """What PAP's status results and result notifications have to echo."""

    address: str
    version: str
    had_quality: bool
    is_unconfirmed: bool = False  # Whether it asked for that, and so must be told so.
    priority: Urgency | None = None


class Content(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """What a service asked for. `url` is spelled as the service spelled it.

    With a `payload`, that alone is sent: `url` and `alert` only describe it, and the pull channel
    means that it waits for a session, with nothing to fetch.
    """

    url: str | None = None
    channel: Channel = "push"
    alert: Alert | None = None
    invalidate: Invalidate | None = None
    remove_alert: bool | str = False  # That of its URL, or the one with this ID, which has no URL.
    callback_url: str | None = None
    payload: Payload | None = None
    pap: PapOrigin | None = None
    topic: str | None = None
    publication: int | None = None  # The number of the one that made it.
    released: tuple[int, int] | None = None  # When that fell due, and the counter then.
    has_max_ttl: bool = False  # Whether it gave the longest TTL, rather than got it by giving none.
    sender: str | None = None  # Of its short messages, in place of the gateway's.
    dlr_mask: int = 0  # With one, `callback_url` is Kannel's dlr-url.
    dated: int | None = None  # The `created` second that its initiator gave a service indication.
    series: int | None = None  # The number of the one that it is an occurrence of.
    missed_at: int | None = None  # When that occurrence was due, if it was made only afterwards.
    withdraws: int | None = None  # The number in the ID that `remove_alert` gives.

    @property
    def invalidations(self) -> list[tuple[Scope, str]]:
        if isinstance(self.invalidate, tuple):
            return [
                ("url", each.url) if each.url else ("prefix", each.prefix or "") for each in self.invalidate
            ]
        return [(self.invalidate, self.url)] if self.invalidate and self.url else []

    @property
    def may_leave_several(self) -> bool:
        """Whether being replaced may leave invalidations of other URLs in the queue, which then grows."""
        return self.channel == "push" and isinstance(self.invalidate, tuple)

    @property
    def places(self) -> int:
        """How many places in the queue it takes, or may take once it has been replaced."""
        return len(self.invalidate or ()) if self.may_leave_several else 1

    @property
    def callback_field(self) -> str:
        """What its protocol calls `callback_url`."""
        return "ppg-notify-requested-to" if self.pap else "dlr-url" if self.dlr_mask else "callback_url"


class Notification(Struct, gc=False):
    service: str
    subscriber: str
    key: str | None  # What it coalesces by in its mailbox: usually the normalised URL.
    content: Content
    ttl: int
    reference: str | None = None  # The service's own name for its submission, such as a PAP push-id.
    number: int = 0  # Its identity, given on acceptance.
    created_at: int = 0
    send_at: int | None = None  # When it enters or entered the queue, if not on acceptance.
    sequence: int = 0  # Its place among all versions of everything, given on entering the queue.
    replaces: int | None = None
    owed_until: int = 0  # Until when it also stands for the invalidations that it replaced.
    attempts: int = 0
    stamp: int = 0  # The SI `created` second of its first transmission; 0 before that.
    handed_over: bool = False  # An SMS centre has it, so it waits for a receipt and is sent no more.
    state: State = "scheduled"
    reason: str = ""  # Why it ended. Why it waits is worked out when asked.
    finished_at: int | None = None
    waiting_since: int = 0  # For a policy: when the oldest unsent one that it replaced came. Not stored.
    replaced_by: int | None = None
    read_at: int | None = None  # In a web inbox.
    problem: str = ""  # Why its last attempt failed. It is not stored.
    weight: int = 1  # How many it counts as towards the cap on pending.

    @property
    def charged_to(self) -> str:
        """The service whose share of the caps it takes. An owed invalidation has that as its reference."""
        return self.service or self.reference or NOBODY

    @property
    def enters_at(self) -> int:
        return self.send_at or self.created_at

    @property
    def expires_at(self) -> int:
        at = (self.send_at or self.created_at) + self.ttl
        return at if at < END_OF_TIME else END_OF_TIME

    @property
    def pushed_invalidation(self) -> Invalidate | None:
        return self.content.invalidate if self.content.channel == "push" else None
