"""Finds when a provider says that a limit ends: in its headers, its body, or its words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

# The words before a time, as in "resets at", "try again in" or "retry after".
WHEN = r"(?:resets?|again|retry|wait|available)(?: (?:at|on|in|after|for|until))?:? (?:about )?"
# One length of time such as "31s" or "2 hours", and then a run of them: "1h, 5m and 3s".
_SPAN = re.compile(r"([0-9.]+) ?(ms|milli|[dhms])[a-z]*", re.I)
_SPANS = r"(?:[0-9.]+ ?[dhms][a-z]*(?:,? (?:and )?)?)+"
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ZONES = {"PT": "America/Los_Angeles", "ET": "America/New_York", "CET": "Europe/Paris"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# A time of day after those words: "3pm", "15:30 UTC" or "Oct 6th, 2026 at 1pm (Europe/Oslo)".
_CLOCK = re.compile(
    rf"{WHEN}(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d)(?::\d\d)?)?"
    r"(?: ?(?P<half>[ap])m)?(?: \(?(?P<zone>[a-z]+/[\w/+-]+|UTC|(?-i:[A-Z]{1,3}T)\b))?",
    re.I,
)
# A date and time as in ISO 8601, and its zone if it has one.
_DATE = r"(\d{4}-\d\d-\d\d[T ][\d:.]*\d) ?(?:UTC(?=[+-]))?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
# Keys of a body, the surest first. Gateways nest a provider's JSON in their own, escaped.
_KEYS = [
    re.compile(rf"""\b{key}\\*["']\s*:\s*\\*["']?([^\\"',}}]+)""", re.I)
    for key in (
        "(?:resets?_?in(?:_?seconds)?|retry[_-]?after(?:_?seconds)?)",
        "(?:resets?_?at|quotaResetTimeStamp|x-ratelimit-reset)",
        "(?:quotaResetDelay|retryDelay)",
    )
]
# A number above this is a time since 1970, and one a thousand times that is in milliseconds.
_EPOCH = 1e9


class ResetTime(NamedTuple):
    """The moment at which a limit ends."""

    at: datetime
    # False if it came with no time zone, and so may be hours off.
    is_sure: bool = True


def as_data(headers: Mapping[str, str], body: str) -> str:
    """Returns the value in a response that says when to try again, for `from_data`, or ""."""
    values = []
    for key in _KEYS:
        match = key.search(body)
        if match:
            values.append(match[1].strip())
    # Every response to a subscription says when its window ends, whether or not that is used up.
    if headers.get("anthropic-ratelimit-unified-status") == "rejected":
        values.append(headers.get("anthropic-ratelimit-unified-reset", ""))
    milliseconds = headers.get("retry-after-ms", "")
    if milliseconds.isdecimal():
        values.append(str(int(milliseconds) / 1000))
    else:
        values.append(headers.get("retry-after", ""))
    return next((value for value in values if re.search(r"\d", value)), "")


def from_data(value: str, now: datetime) -> ResetTime | None:
    """Reads seconds, a span such as 31s, a time since 1970, or a date."""
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"[0-9.]+", value):
            number = float(value)
            if number < _EPOCH:
                return ResetTime(now + timedelta(seconds=number))
            seconds = number / 1000 if number > 1000 * _EPOCH else number
            return ResetTime(datetime.fromtimestamp(seconds, UTC))
        if re.fullmatch(_SPANS, value):
            return _after(value, now)
        match = re.fullmatch(_DATE, value)
        if match:
            return _date(match, now)
        if value:
            from email.utils import parsedate_to_datetime  # late: a megabyte, seldom needed

            return ResetTime(parsedate_to_datetime(value).replace(tzinfo=UTC))
    return None


def from_words(message: str, now: datetime) -> ResetTime | None:
    """Finds the time in an error's message. `now` is in the person's time zone."""
    with suppress(ValueError, OverflowError, OSError):
        match = re.search(r"\|([0-9]{10})\b", message)  # "usage limit reached|1760000000"
        if match:
            return from_data(match[1], now)
        match = re.search(WHEN + _DATE, message, re.I)
        if match:
            return _date(match, now)
        match = _CLOCK.search(message)
        if match:
            zone = _zone(match["zone"])
            return ResetTime(
                _next_clock_time(match, now.astimezone(zone or now.tzinfo)), bool(zone)
            )
        match = re.search(f"{WHEN}({_SPANS})", message, re.I)
        if match:
            return _after(match[1], now)
    return None


def _after(spans: str, now: datetime) -> ResetTime:
    seconds = sum(float(number) * _SECONDS[unit.lower()] for number, unit in _SPAN.findall(spans))
    return ResetTime(now + timedelta(seconds=seconds))


def _date(match: re.Match[str], now: datetime) -> ResetTime:
    stated = datetime.fromisoformat(match[1] + re.sub("(?i)utc|gmt|z", "Z", match[2] or ""))
    return ResetTime(stated.replace(tzinfo=stated.tzinfo or now.tzinfo), bool(stated.tzinfo))


def _next_clock_time(match: re.Match[str], now: datetime) -> datetime:
    """Returns the next moment at which the clock shows the time that `_CLOCK` matched."""
    hour = int(match["hour"])
    if match["half"]:
        hour %= 12
        if match["half"].lower() == "p":
            hour += 12
    stated = now.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        month = _MONTHS.index(match["month"].lower()) + 1
        stated = stated.replace(month=month, day=int(match["day"]))
        return stated if stated > now - timedelta(days=30) else stated.replace(year=now.year + 1)
    # A time that has only just passed is a provider running late, and does not mean tomorrow.
    return stated if stated > now - timedelta(hours=1) else stated + timedelta(days=1)


def _zone(name: str | None) -> tzinfo | None:
    """Returns the zone of this name. Raises ValueError for one that is unknown."""
    if not name:
        return None
    if name.upper() in ("UTC", "GMT"):
        return UTC
    try:
        if "/" not in name:  # most abbreviations are ambiguous
            name = _ZONES[re.sub("[SD]T$", "T", name)]
        return ZoneInfo(name)
    except KeyError:
        raise ValueError(name) from None
