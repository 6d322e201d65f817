"""Tells the failures that pass by themselves from those that need a person."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from zoneinfo import ZoneInfo


class Kind(StrEnum):
    RATE_LIMIT = "rate-limit"
    OUTAGE = "outage"
    LOGIN = "login"
    OTHER = "other"


@dataclass(frozen=True)
class Failure:
    message: str
    status: int | None = None
    # The Retry-After header: seconds, or a date.
    retry_after: str = ""
    # The host's own word that trying again may work.
    is_passing: bool = False

    def __str__(self) -> str:
        return self.message + (f" (HTTP {self.status})" if self.status else "")

    @property
    def kind(self) -> Kind:
        # Some providers word a limit per minute like an empty account, but then name a time.
        names_time = self.retry_after or re.search(rf"{_WHEN}\d", self.message, re.I)
        if _NO_CREDIT.search(self.message) and not names_time:
            return Kind.OTHER
        if self.status == 429 or (self.status != 401 and _LIMIT.search(self.message)):
            return Kind.RATE_LIMIT
        if self.status and (self.status >= 500 or self.status == 408):
            return Kind.OUTAGE
        if self.status in (401, 403) or _LOGIN.search(self.message):
            return Kind.LOGIN
        is_outage = self.status is None and (self.is_passing or _OUTAGE.search(self.message))
        return Kind.OUTAGE if is_outage else Kind.OTHER

    def over_at(self, now: datetime) -> datetime | None:
        """When the provider says to try again. `now` is in the person's time zone."""
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"[0-9.]+", self.retry_after):
                return now + timedelta(seconds=float(self.retry_after))
            if self.retry_after:
                from email.utils import parsedate_to_datetime  # late: a megabyte, seldom needed

                return parsedate_to_datetime(self.retry_after).replace(tzinfo=UTC)
        with suppress(ValueError, OverflowError, OSError):
            return _stated_time(self.message[:1000], now)
        return None


_NO_CREDIT = re.compile(
    r"insufficient[_ ](?:quota|credit|balance|funds)|credit balance|check your plan and billing"
    r"|request too large",
    re.I,
)
_LIMIT = re.compile(
    r"rate[ _-]?limit|too many requests|usage limit|hit your (?:\w+ )?limit|limit reached.*reset",
    re.I,
)
_LOGIN = re.compile(r"api[ _-]?key|unauthori[sz]ed|authenticat|token (?:has )?expired", re.I)
_OUTAGE = re.compile(
    r"overloaded|unavailable|timed? ?out|socket|connect|network|fetch failed|server error"
    r"|ECONN|ENOTFOUND|EAI_AGAIN",
    re.I,
)
# An agent may well write about rate limits, so only a provider's stock openings count.
_LIMIT_NOTICE = re.compile(
    r"\W*(?:(?:api )?error:? (?:429 )?)?(?:"
    r"you(?:['’]ve| have) (?:hit|reached|exceeded) your [\w -]{0,30}limit"
    r"|(?:claude (?:ai )?)?(?:usage|rate|session|weekly|daily|\d+-hour) limit (?:reached|exceeded)"
    r"|too many requests)(?=\s*(?:$|[.,:;!·∙•|—–-]|for\b))",
    re.I,
)
_NOTICE_LENGTH = 300

_SPAN = re.compile(r"([0-9.]+) ?(ms|milli|[dhms])[a-z]*", re.I)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WHEN = r"(?:resets?|again|retry)(?: (?:at|on|in|after))?:? "
_ZONES = {"PT": "America/Los_Angeles", "ET": "America/New_York", "CET": "Europe/Paris"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    rf"{_WHEN}(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))?"
    r"(?: ?(?P<half>[ap])m)?(?: \(?(?P<zone>[a-z]+/[\w/+-]+|UTC|(?-i:[A-Z]{1,3}T)\b))?",
    re.I,
)


def limit_notice(reply: str) -> Failure | None:
    """Some providers send the notice of a limit as if it were the agent's whole reply."""
    is_notice = (
        len(reply) <= _NOTICE_LENGTH and _LIMIT_NOTICE.match(reply) and "<promise>" not in reply
    )
    return Failure(f"Rate limit: {reply.strip()}") if is_notice else None


def _stated_time(message: str, now: datetime) -> datetime | None:
    if match := re.search(r"\|([0-9]{10})\b", message):
        return datetime.fromtimestamp(int(match[1]), UTC)
    if match := re.search(
        rf"{_WHEN}(\d{{4}}-\d\d-\d\d[T ][\d:]+)(Z|[+-]\d\d:\d\d| UTC)?", message, re.I
    ):
        stated = datetime.fromisoformat(match[1] + (match[2] or "").upper().replace(" UTC", "Z"))
        return stated.replace(tzinfo=stated.tzinfo or now.tzinfo)
    if match := _CLOCK.search(message):
        return _next_clock_time(match, now.astimezone(_zone(match["zone"]) or now.tzinfo))
    if match := re.search(rf"{_WHEN}((?:[0-9.]+ ?[dhms][a-z]*(?:,? (?:and )?)?)+)", message, re.I):
        spans = _SPAN.findall(match[1])
        return now + timedelta(seconds=sum(float(n) * _SECONDS[unit.lower()] for n, unit in spans))
    return None


def _next_clock_time(match: re.Match[str], now: datetime) -> datetime:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    stated = now.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        stated = stated.replace(
            month=_MONTHS.index(match["month"].lower()) + 1, day=int(match["day"])
        )
        return stated if stated > now - timedelta(days=30) else stated.replace(year=now.year + 1)
    # A time that has only just passed is a provider running late, and does not mean tomorrow.
    return stated if stated > now - timedelta(hours=1) else stated + timedelta(days=1)


def _zone(name: str | None) -> tzinfo | None:
    if name and name.upper() in ("UTC", "GMT"):
        return UTC
    try:
        if name and "/" not in name:  # most abbreviations are ambiguous
            name = _ZONES[re.sub("[SD]T$", "T", name)]
        return ZoneInfo(name) if name else None
    except KeyError:
        raise ValueError(name) from None
