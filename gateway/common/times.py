"""Times and durations, which are whole milliseconds inside so that deadlines compare exactly."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, lru_cache

from gateway.common.errors import Invalid

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 253_402_300_799_999  # The last instant of year 9999, where RFC 3339 stops.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_WORDS = {
    "w": "weeks?|wks?",
    "d": "days?",
    "h": "hours?|hrs?",
    "ms": "milliseconds?|msecs?",
    "m": "minutes?|mins?",
    "s": "seconds?|secs?",
}
_TERM = re.compile(rf"({_NUMBER})\s*(?:{'|'.join(f'(?P<{u}>{w}|{u})' for u, w in _WORDS.items())})")
_ANY_TERM = rf"{_NUMBER}\s*(?:{'|'.join([*_WORDS.values(), *_WORDS])})"
_DURATION = re.compile(rf"{_ANY_TERM}(?:(?:,\s|,?\s*and\s)?\s*{_ANY_TERM}){{0,5}}")
# From 2001 to 5138. What lies outside was far more likely meant as a delay, a date or milliseconds.
_UNIX_SECONDS = 10**9, 10**11


@lru_cache(maxsize=16)  # The records of one batch mostly have the same few times.
def to_datetime(at: int) -> datetime:
    return _EPOCH + _MILLISECOND * at


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def zone_named(name: object) -> tzinfo:
    """An IANA zone, in any letter case."""
    from zoneinfo import ZoneInfo  # Seldom wanted, and slow to import.

    if known := _zone_names().get(str(name).strip().lower()):
        return ZoneInfo(known)
    raise Invalid(f"zone: {str(name)[:40]!r} is not an IANA time zone, such as Europe/Paris")


@cache
def _zone_names() -> dict[str, str]:
    from zoneinfo import available_timezones

    # Some systems list their own zone, which would differ from node to node.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def read_time(value: object, field: str, *, end_of_day: bool = False) -> datetime:
    """Read Unix seconds or ISO 8601, perhaps without an offset. A bare date is its start, or its end."""
    text = str(value).strip().upper()
    if not re.fullmatch(_NUMBER, text):
        try:
            if end_of_day and len(text) <= len("2030-01-31"):
                return datetime.combine(date.fromisoformat(text), time.max)
            return datetime.fromisoformat(text)
        except ValueError:
            example = "2030-01-31T09:00:00Z, or 2030-01-31T09:00 with a zone"
            raise Invalid(f"{field}: {str(value)[:40]!r} is not a time such as {example}") from None
    seconds, (least, most) = float(text), _UNIX_SECONDS
    if not least <= seconds < most:
        hint = "it may be in milliseconds" if seconds >= most else "write a date as 2030-01-31"
        raise Invalid(f"{field}: {seconds:.15g} is not a likely time in Unix seconds; {hint}")
    return to_datetime(round(seconds * SECOND))


def instant(moment: datetime, zone: tzinfo | None, field: str) -> int:
    """By its offset, or else in that zone. The gateway's own zone never comes into it."""
    if moment.tzinfo is not None:
        return from_datetime(moment)
    if zone is None:
        raise Invalid(
            f"{field}: a time without an offset is ambiguous; add Z or one such as +01:00, or give zone"
        )
    first, second = (from_datetime(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    if first != second:
        change = "comes twice" if first < second else "is skipped"
        raise Invalid(f"{field}: that time {change} in {zone} when the clocks change; give it with an offset")
    return first


@lru_cache(maxsize=8)  # Events come in bursts that share their instant.
def to_text(at: int) -> str:
    """RFC 3339, with a fraction only when there is one."""
    minute, rest = divmod(at, MINUTE)
    second, fraction = divmod(rest, SECOND)
    head = _minute_text(minute)
    return f"{head}{second:02}.{fraction:03}Z" if fraction else f"{head}{second:02}Z"


@lru_cache(maxsize=8)
def _minute_text(minute: int) -> str:
    """Up to the colon before the seconds."""
    return (_EPOCH + timedelta(0, 60 * minute)).isoformat().removesuffix("00+00:00")


def duration(value: float | str | timedelta, field: str) -> int:
    """Read seconds, or text such as "30m", "1h30m", "2 hours" or ISO 8601's "PT2H"."""
    if isinstance(value, str):
        length = _length_of(value.strip().lower())
        if length is None:
            example = '"30m" or "2 hours"'
            raise Invalid(
                f"{field}: {value[:40]!r} is not a duration; give seconds, or text such as {example}"
            )
    else:
        length = value / _MILLISECOND if isinstance(value, timedelta) else value * SECOND
    if not 0 <= length <= END_OF_TIME:
        raise Invalid(f"{field}: a duration cannot be negative or reach past the year 9999")
    # Zero can mean "the maximum", so a tiny duration must not round down to it.
    return round(length) or int(length > 0)


def _length_of(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text) * SECOND
    if len(text) <= 200 and _DURATION.fullmatch(text):
        return sum(float(term[1]) * _UNITS[term.lastgroup or ""] for term in _TERM.finditer(text))
    import msgspec

    try:
        return msgspec.convert(text, timedelta) / _MILLISECOND
    except (ValueError, UnicodeError):
        return None


def spoken(length: int) -> str:
    """A duration as `duration` reads it, such as "1h30m"."""
    words = ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, length = divmod(length, _UNITS[unit])
        if count:
            words += f"{count}{unit}"
    return words or "0s"
