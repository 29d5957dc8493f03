"""What the API's requests and records have in common: kinds of value, paging, and the error."""

from datetime import date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from gateway.core.notification import (
    Network,
)

MAX_BATCH = 10_000
MAX_PAGE = 1000

AnyNetwork = Literal[Network, "web"]
if TYPE_CHECKING:  # The client writes these as text.
    Duration = float | str | timedelta
    Moment = float | str | date
    Zone = str | tzinfo
else:
    Duration = Annotated[float | str, Meta(description='Seconds, or text such as "1h30m" or "2 hours".')]
    Moment = Annotated[
        float | str, Meta(description="ISO 8601, which needs `zone` if it has no offset, or Unix seconds.")
    ]
    Zone = Annotated[str, Meta(description="An IANA time zone, such as `Europe/Paris`.")]
Time = Annotated[datetime, Meta(tz=True, description="RFC 3339, with an offset.")]
SubscriberId = Annotated[str, Meta(description="Any one line of text.", examples=["alice"])]
Url = Annotated[str, Meta(description="An http or https URL.", examples=["http://127.0.0.1:8000/quote.hdml"])]

Repeat = Annotated[
    str, Meta(description="A cron expression, in `zone` or else UTC.", examples=["30 9 * * MON-FRI"])
]
AllServices = Annotated[bool, Meta(description="Any service's, for an operator.")]


class StrictRequest(Struct, kw_only=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    pass


class PageQuery(StrictRequest, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    cursor: Annotated[str | None, Meta(description="The `next` of the page before.")] = None


class OwnerQuery(StrictRequest, kw_only=True):
    all: AllServices = False


class Problem(Struct):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: Annotated[str, Meta(description="The field and the cause.")]
