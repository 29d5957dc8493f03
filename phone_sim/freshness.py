"""How long content may be used from the cache: by its TTL for HDML, and else by HTTP's headers (WAP-120).

The clock may be a manual one, so an origin's dates are compared only with each other where that is possible.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from gateway.common.times import DAY, END_OF_TIME, SECOND
from gateway.wire.wap.headers import Headers, header
from gateway.wire.wap.media import bare
from phone_sim import content_types as types

DEFAULT_LIFETIME = 30 * DAY

_KEPT = frozenset({"age", "cache-control", "date", "etag", "expires", "last-modified", "pragma", "vary"})
_UNTIL_INVALIDATED = frozenset({types.WML, types.WMLC, types.WBMP, types.XHTML_MP, types.XHTML})
_DIRECTIVE = re.compile(r'([\w-]++)\s*+(?:=\s*+("[^"]*+"|[^,\s]*+))?')


class Freshness(NamedTuple):
    expires_at: int  # After this it serves only for going back, or once its origin has validated it.
    storable: bool = True
    headers: Headers = ()  # Those to keep with it.


def judge(content_type: str, headers: Headers, body: bytes, now: int) -> Freshness:
    media = bare(content_type)
    if media == types.HDML:
        return _of_hdml(content_type, headers, body, now)
    kept = tuple(pair for pair in headers if pair[0].lower() in _KEPT)
    if media in (types.WML, types.WMLC) and "no-store" not in _directives(kept):
        from phone_sim.wml.reading import meta_headers

        kept = updated(kept, meta_headers(body, content_type))
    directives = _directives(kept)
    lifetime = _lifetime(kept, directives, now)
    if lifetime is None:
        lifetime = END_OF_TIME if media in _UNTIL_INVALIDATED else DEFAULT_LIFETIME
    return Freshness(min(now + max(0, lifetime), END_OF_TIME), "no-store" not in directives, kept)


def updated(old: Headers, new: Headers) -> Headers:
    """The old headers, with the new ones that concern the cache in place of their namesakes."""
    new = tuple(pair for pair in new if pair[0].lower() in _KEPT)
    names = {name.lower() for name, _ in new}
    return (*(pair for pair in old if pair[0].lower() not in names), *new)


def validated(old: Headers, not_modified: Headers) -> Headers:
    """An entry's headers after a 304. Its age starts again (RFC 2616 10.3.5)."""
    return updated(tuple(pair for pair in old if pair[0].lower() not in ("age", "date")), not_modified)


def must_revalidate(headers: Headers) -> bool:
    """Whether even going back to it asks its origin, once it is stale (WAP-120 4.1.1)."""
    return "must-revalidate" in _directives(headers)


def conditions(headers: Headers) -> Headers:
    """What asks an origin whether the content that came with these has changed."""
    names = (("If-None-Match", "ETag"), ("If-Modified-Since", "Last-Modified"))
    return tuple((condition, value) for condition, name in names if (value := header(headers, name)))


def _of_hdml(content_type: str, headers: Headers, body: bytes, now: int) -> Freshness:
    ttl = _declared_ttl(body, content_type)
    if ttl is None:
        return Freshness(min(now + DEFAULT_LIFETIME, END_OF_TIME), "no-store" not in _directives(headers))
    return Freshness(min(now + ttl * SECOND, END_OF_TIME), ttl > 0)


@lru_cache(maxsize=16)  # Many phones of a fleet or a scenario are sent the same deck.
def _declared_ttl(body: bytes, content_type: str) -> int | None:
    # Commands that only list the inbox import this module, and should not pay for the parser.
    from phone_sim.hdml.parser import declared_ttl

    return declared_ttl(body, content_type)


def _directives(headers: Headers, name: str = "cache-control") -> dict[str, str]:
    values = (value for key, value in headers if key.lower() == name)
    return {
        word.lower(): argument.strip('"') for value in values for word, argument in _DIRECTIVE.findall(value)
    }


def _lifetime(headers: Headers, directives: dict[str, str], now: int) -> int | None:
    """RFC 2616 13.2.4, less the age. None if the headers do not say. What cannot be read has expired."""
    # `no-cache` with an argument is about the headers that it names.
    if directives.get("no-cache") == "" or "no-store" in directives or header(headers, "Vary") == "*":
        return 0
    age = _seconds(header(headers, "Age") or "")
    if "max-age" in directives:
        return (_seconds(directives["max-age"]) - age) * SECOND
    if (expires := header(headers, "Expires")) is not None:
        return (_instant(expires) or 0) - (_instant(header(headers, "Date") or "") or now) - age * SECOND
    return 0 if "must-revalidate" in directives or "no-cache" in _directives(headers, "pragma") else None


def _seconds(text: str) -> int:
    return int(text.lstrip("0")[:12] or "0") if text.isascii() and text.isdigit() else 0


def _instant(date: str) -> int | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return mktime_tz((*parts[:9], parts[9] or 0)) * SECOND if parts else None
    except (ValueError, OverflowError):
        return None
