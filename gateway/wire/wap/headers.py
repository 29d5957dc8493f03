"""HTTP-style headers in WSP's compact form (WAP-230 8.4), written at encoding version 1.2.

Any header may travel as a text name with a text value, and does whenever its value has no binary form
here. In the other direction, a binary value that we cannot read is left out: its shape tells how long it
is, so the rest of the PDU is still good.
"""

import binascii
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from gateway.common import times
from gateway.wire.cursor import Cursor
from gateway.wire.errors import WireError
from gateway.wire.wap import assigned, media, primitives

Headers = tuple[tuple[str, str], ...]

FRESHNESS = ("cache-control", "pragma", "expires", "date", "age")
VALIDATION = ("etag", "last-modified", "vary")

_ESSENTIAL = frozenset(
    (
        *FRESHNESS,
        *VALIDATION,
        "content-location",
        "content-range",
        "location",
        "www-authenticate",
        "x-wap-tod",
        "x-wap.tod",
    )
)
_SHIFT = 0x7F
_BASIC = b"\x80"
_DAYS = assigned.numbered("Mon Tue Wed Thu Fri Sat Sun")
_MONTHS = assigned.numbered("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", 1)
_MONTH_CODES = assigned.codes(_MONTHS)
_DIRECTIVES = assigned.numbered(
    """
    no-cache no-store max-age max-stale min-fresh only-if-cached public private no-transform
    must-revalidate proxy-revalidate s-maxage
    """
)
_DIRECTIVE_CODES = assigned.codes(_DIRECTIVES, highest=10)
_TIMED_DIRECTIVES = ("max-age", "max-stale", "min-fresh", "s-maxage")
_DISPOSITIONS = assigned.numbered("form-data attachment inline")
_CODINGS = assigned.numbered("gzip compress deflate *")


def header(headers: Headers, name: str) -> str | None:
    """The first value with this name, in any case."""
    name = name.lower()
    for key, value in headers:
        if key.lower() == name:
            return value
    return None


def is_essential(name: str) -> bool:
    """Whether a handset needs this header of a reply, to cache it, to log in or to go on."""
    return name.lower() in _ESSENTIAL


def has_directive(headers: Headers, directive: str) -> bool:
    """Whether any Cache-Control header holds this directive."""
    return any(
        directive in value.lower().replace(",", " ").split()
        for name, value in headers
        if name.lower() == "cache-control"
    )


class _Form(NamedTuple):
    """How one kind of value is coded. `write` gives None for a value that the form cannot hold."""

    write: Callable[[str], bytes | None]
    read: Callable[[Cursor], str]


def _inside(cursor: Cursor) -> Cursor:
    return cursor.window(primitives.read_size(cursor), "the value")


def _unreadable(cursor: Cursor) -> str:
    raise cursor.error("a binary form that is not supported")


def _write_integer(value: str) -> bytes | None:
    number = primitives.decimal(value)
    return None if number is None else primitives.integer(number)


def _read_integer(cursor: Cursor) -> str:
    return str(primitives.read_integer(cursor))


def _write_date(value: str) -> bytes | None:
    # Neither strptime, which follows the locale, nor email.utils, which is slow to import.
    try:
        _, day, month, year, clock, zone = value.split()
        hour, minute, second = map(int, clock.split(":"))
        moment = datetime(int(year), _MONTH_CODES[month.lower()], int(day), hour, minute, second, tzinfo=UTC)
    except (ValueError, KeyError, OverflowError):
        return None
    seconds = int(moment.timestamp())
    return primitives.long_integer(seconds) if zone == "GMT" and 0 <= seconds < 1 << 32 else None


def _read_date(cursor: Cursor) -> str:
    try:
        return http_date(primitives.read_integer(cursor))
    except OverflowError:
        raise cursor.error("a date after the year 9999") from None


def http_date(seconds: int) -> str:
    moment = times.to_datetime(seconds * times.SECOND)
    return f"{_DAYS[moment.weekday()]}, {moment:%d} {_MONTHS[moment.month]} {moment:%Y %H:%M:%S} GMT"


def _read_retry(cursor: Cursor) -> str:
    inner = _inside(cursor)
    return _read_date(inner) if inner.byte("a retry form") == 0x80 else _read_integer(inner)


def _choice(names: dict[int, str]) -> _Form:
    codes = assigned.codes(names)
    return _Form(
        lambda value: _write_integer(value) or primitives.named(value, codes),
        lambda cursor: primitives.read_named(cursor, names),
    )


def _weighted(names: dict[int, str], highest: int = 0xFFFF) -> _Form:
    """A choice with an optional quality factor, as in Accept-Charset (8.4.2.8)."""
    codes = assigned.codes(names, highest)

    def write(value: str) -> bytes | None:
        name, weighted, factor = value.partition(";")
        choice = primitives.named(name.strip(), codes)
        if not weighted:
            return primitives.sized(choice) if primitives.starts_length(choice[0]) else choice
        quality = media.quality(factor.strip().removeprefix("q="))
        return quality and primitives.sized(choice + quality)

    def read(cursor: Cursor) -> str:
        if primitives.starts_length(cursor.peek("a value")):
            cursor = _inside(cursor)
        name = primitives.read_named(cursor, names)
        return f"{name}; q={media.read_quality(cursor)}" if cursor.left else name

    return _Form(write, read)


def _write_directive(value: str) -> bytes | None:
    name, has_argument, argument = value.partition("=")
    if not has_argument:
        return primitives.named(name, _DIRECTIVE_CODES)
    if name in _TIMED_DIRECTIVES and name in _DIRECTIVE_CODES and (seconds := _write_integer(argument)):
        return primitives.sized(primitives.named(name, _DIRECTIVE_CODES) + seconds)
    return None


def _read_directive(cursor: Cursor) -> str:
    if not primitives.starts_length(cursor.peek("a directive")):
        return primitives.read_named(cursor, _DIRECTIVES)
    inner = _inside(cursor)
    name = primitives.read_named(inner, _DIRECTIVES)
    # A directive limited to some fields is read without them, which only makes it stricter.
    return f"{name}={_read_integer(inner)}" if name in _TIMED_DIRECTIVES else name


def _inside_basic(cursor: Cursor) -> Cursor:
    inner = _inside(cursor)
    if inner.take(1, "a scheme") != _BASIC:
        raise cursor.error("an authentication scheme other than Basic")
    return inner


def _read_credentials(cursor: Cursor) -> str:
    inner = _inside_basic(cursor)
    pair = inner.terminated("the user") + b":" + inner.terminated("the password")
    return "Basic " + binascii.b2a_base64(pair, newline=False).decode()


def _write_challenge(value: str) -> bytes | None:
    realm = media.parameters(";" + value[6:]).get("realm") if value.lower().startswith("basic ") else None
    return None if realm is None else primitives.sized(_BASIC + primitives.text(realm))


def _read_challenge(cursor: Cursor) -> str:
    return f'Basic realm="{primitives.read_text(_inside_basic(cursor))}"'


def _read_disposition(cursor: Cursor) -> str:
    inner = _inside(cursor)
    return "; ".join([primitives.read_named(inner, _DISPOSITIONS), *media.read_parameters(inner)])


def _read_only(read: Callable[[Cursor], str]) -> _Form:
    return _Form(lambda _: None, read)


def _table(forms: dict[str, _Form]) -> dict[str, _Form]:
    return {name: form for names, form in forms.items() for name in names.split()}


_TEXT = _Form(primitives.text, _unreadable)
_OTHER = _read_only(_unreadable)
# WSP sends each item of a list as a header of its own (8.4.1).
_LISTS = _table(
    {
        "accept": _Form(media.encode, media.read),
        "accept-application": _choice(assigned.APPLICATIONS),
        "accept-charset": _weighted(assigned.CHARSETS),
        "accept-encoding": _weighted(_CODINGS, highest=2),
        "accept-language": _weighted(assigned.LANGUAGES),
        "allow public": _choice(assigned.GET_METHODS | assigned.POST_METHODS),
        "cache-control": _Form(_write_directive, _read_directive),
        "content-encoding": _choice(_CODINGS),
        "content-language": _choice(assigned.LANGUAGES),
        "vary": _Form(
            lambda name: primitives.named(name, assigned.HEADER_CODES), _choice(assigned.HEADERS).read
        ),
    }
)
_FORMS = _LISTS | _table(
    {
        "accept-ranges": _choice({0: "none", 1: "bytes"}),
        "age bearer-indication content-length max-forwards push-flag": _Form(_write_integer, _read_integer),
        "authorization proxy-authorization": _read_only(_read_credentials),
        "connection": _choice({0: "close"}),
        "content-base content-location location referer x-wap-content-uri x-wap-initiator-uri": _TEXT,
        "content-disposition": _read_only(_read_disposition),
        "content-type": _Form(media.encode, media.read),
        "date expires last-modified x-wap-tod x-wap.tod": _Form(_write_date, _read_date),
        "encoding-version": _read_only(media.read_version),
        "etag from host if-match if-none-match profile server upgrade user-agent via": _TEXT,
        "if-modified-since if-range if-unmodified-since": _Form(_write_date, _read_date),
        "pragma": _Form(
            lambda value: b"\x80" if value == "no-cache" else None, _choice({0: "no-cache"}).read
        ),
        "proxy-authenticate www-authenticate": _Form(_write_challenge, _read_challenge),
        "retry-after": _read_only(_read_retry),
        "transfer-encoding": _choice({0: "chunked"}),
        "x-wap-application-id": _choice(assigned.APPLICATIONS),
    }
)


def encode(headers: Headers) -> bytes:
    return b"".join([_encode_header(name, value) for name, value in headers])


@lru_cache(maxsize=256)
def _encode_header(name: str, value: str) -> bytes:
    key = name.lower()
    # Any other first byte would be read as a number or a change of code page.
    if not "!" <= name[:1] <= "~":
        raise WireError("WSP", f"{name!r} is not a header name")
    if key == "x-wap.tod" and (date := _write_date(value)):  # The one text name that has a binary value.
        return primitives.text(name) + date
    code, form = assigned.HEADER_CODES.get(key), _FORMS.get(key, _OTHER)
    items = [item.strip() for item in value.split(",")] if key in _LISTS and '"' not in value else [value]
    return b"".join(
        primitives.integer(code) + binary
        if code is not None and (binary := form.write(item))
        else primitives.text(name) + primitives.text(item)
        for item in items
    )


def read(cursor: Cursor) -> Headers:
    """Every header up to the cursor's end. The items of a list are joined again, where the first stood."""
    found: list[tuple[str, list[str]]] = []
    lists: dict[str, list[str]] = {}
    page = 1
    while cursor.left:
        first = cursor.peek("a header")
        if first == _SHIFT or first < 0x20:
            page = _read_page(cursor)
        elif pair := _read_header(cursor, page):
            name, value = pair
            values = lists.setdefault(name.lower(), []) if name.lower() in _LISTS else []
            if not values:
                found.append((name, values))
            values.append(value)
    return tuple((name, ", ".join(values)) for name, values in found)


def _read_page(cursor: Cursor) -> int:
    page = cursor.byte("a code page")
    if page == 0:
        raise cursor.error("expected a header name, but found 00")
    if page == _SHIFT:
        page = cursor.byte("a header code page")
    cursor.note("header code page", page)
    return page


def _read_header(cursor: Cursor, page: int) -> tuple[str, str] | None:
    if cursor.peek("a header") < 0x80:
        name, known = primitives.read_text(cursor, "the header name"), True
    else:
        code = primitives.read_integer(cursor)
        known = page == 1 and code in assigned.HEADERS
        name = assigned.HEADERS[code] if known else f"header {code:02X} of page {page}"
    field = primitives.read_value(cursor, f"the value of {name}")
    if not known:
        cursor.note(name, "left out: not a registered header")
        return None
    try:
        is_text = primitives.starts_text(field.peek("a value"))
        value = primitives.read_text(field) if is_text else _FORMS.get(name.lower(), _OTHER).read(field)
    except WireError as error:
        cursor.note(name, f"left out: {error.problem}")
        return None
    cursor.note(name, value)
    return name, value
