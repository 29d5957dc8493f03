"""The gateway itself: its callback secrets, clock, injected faults, limits and health."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gateway.schema.common import Duration, StrictRequest, Time


class SecretQuery(StrictRequest, kw_only=True):
    service: Annotated[str | None, Meta(description="Another service's, for an operator.")] = None


class CallbackSecret(Struct):
    secret: Annotated[str, Meta(description="As Standard Webhooks' libraries take it.")]


class Advance(StrictRequest, kw_only=True):
    advance: Duration


class Now(Struct):
    now: Time


class Fault(Struct, kw_only=True, forbid_unknown_fields=True):
    """Refusals to come, with which a service's retries can be tested."""

    status: Literal[429, 503]
    count: Annotated[int, Meta(ge=1, le=10**9, description="How many more submissions to refuse.")] = 1
    service: Annotated[str | None, Meta(description="Only this service's, if given.")] = None
    retry_after: Annotated[int, Meta(ge=0, le=86_400, description="Seconds.")] = 1


class Faults(Struct):
    faults: Annotated[list[Fault], Meta(description="In the order that they will be used.")]


class Limits(Struct):
    """Durations are in seconds and sizes in bytes."""

    max_ttl: float
    keep: float
    push_sms: int
    batch: int
    request_size: int
    origin_size: int
    origin_timeout: float
    idle_hang_up: float


class WspAddress(Struct):
    """Where real handsets are served. Sessions have the port after this one."""

    host: str
    port: int


class Info(Struct):
    version: str
    database: str
    clock: Literal["real", "manual"]
    air_port: int
    limits: Limits
    wsp: WspAddress | None = None


class Health(Struct):
    status: Literal["ok"]
