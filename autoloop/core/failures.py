"""Tells the failures that pass by themselves from those that need a person.

It also finds when a provider says that a limit ends, and puts an error's JSON into words. What a
host gives as data counts before its words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from typing import NamedTuple

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import strings_in

# How many characters of an error are searched.
_LONGEST = 20_000
_BAD_REQUEST = (400, 402, 404, 405, 410, 413, 422)
# An HTTP status, and a name such as `rate_limit_error`, in the JSON of a response's body.
_INNER_STATUS = lazy_regex(r""""(?:code|status|status_?code)\\*"\s*:\s*\\*"?([45]\d\d)\b""", re.I)
_INNER_CODE = lazy_regex(r'"(?:code|type|status)"\s*:\s*"([a-z_]{1,60})"', re.I)
# The patterns from here on are the words in which providers and hosts tell of each kind of failure.
_FILTERED = lazy_regex(r"content[ _-]?(?:filter|policy)|\brefusal\b|usage polic", re.I)
_NO_CREDIT = lazy_regex(
    r"insufficient[_ ](?:quota|credit|balance|funds)|credit balance|request too large", re.I
)
# Said both of an empty account and of a limit per minute, so a few retries have to tell.
_MAYBE_NO_CREDIT = lazy_regex(r"check your plan and billing|extra usage is required", re.I)
_HIT_LIMIT = r"(?:hit|reached|exceeded) your [\w '’()-]{0,40}(?:limit|quota)"
_OUT_OF = r"out of (?:[\w-]+ ){0,2}usage(?: credits)?"
_LIMIT = lazy_regex(
    rf"rate[ _-]?limit|too many requests|(?:usage|spend(?:ing)?)[ _]limit|{_HIT_LIMIT}|{_OUT_OF}"
    r"|limit (?:reached|exhausted).*reset|resource_exhausted|(?:daily|weekly|hour) (?:limit|quota)"
    r"|no (?:remaining )?quota|exhausted your (?:\w+ )?(?:quota|capacity)"
    r"|used all your [\w ]{0,30}requests|run out of your (?:\w+ )?credits"
    r"|quota[ _](?:reached|exceeded)|\(429\)|\b429 status",
    re.I,
)
_CUT_OFF = lazy_regex(
    r"max_(?:output_)?tokens|output[ -]?(?:limit|length)|context[ _]?(?:window|length|overflow)",
    re.I,
)
# A full context window, which comes with the status of a bad request.
_FULL = lazy_regex(r"input token count.{0,20} exceeds|prompt is too long", re.I)
_LOGIN = lazy_regex(
    r"api[ _-]?key|unauthori[sz]ed|authenticat|token (?:has )?expired|not logged in", re.I
)
_OUTAGE = lazy_regex(
    r"overloaded|unavailable|timed? ?out|socket|\b(?:dis)?connect|network|fetch failed|\bterminated"
    r"|server[ _]error|bad gateway|stream (?:ended|closed)|ECONN|ENOTFOUND|EAI_AGAIN|EPIPE",
    re.I,
)
# An agent may well write about rate limits, so only a provider's stock openings count.
_LIMIT_NOTICE = lazy_regex(
    r"\W*(?:(?:api )?error:? (?:429 )?|usage_limit_reached: )?(?:"
    rf"you(?:['’]ve| have) {_HIT_LIMIT}|you(?:['’]re| are|r (?:org\w*|team|account) is) {_OUT_OF}"
    r"|(?:claude (?:ai )?|the )?(?:(?:usage|rate|session|spend|monthly|weekly|daily|opus|sonnet"
    r"|\d+-hour) ){1,3}limit (?:has been )?(?:reached|exceeded)"
    r"|too many requests|request rejected \(429\))(?=\s*(?:$|[.,:;!·∙•|—–-]|for\b))",
    re.I,
)
_NOTICE_LENGTH = 300
# The keys under which the JSON of an error has its words for a person.
_MESSAGE_KEYS = ("message", "detail", "error")


# The words before a time, as in "resets at", "try again in" or "retry after".
_WHEN = r"(?:resets?|again|retry|wait|available)(?: (?:at|on|in|after|for|until))?:? (?:about )?"
# One length of time such as "31s" or "2 hours", and then a run of them: "1h, 5m and 3s".
_SPAN = lazy_regex(r"([0-9.]+) ?(ms|milli|[dhms])[a-z]*", re.I)
_SPANS = r"(?:[0-9.]+ ?[dhms][a-z]*(?:,? (?:and )?)?)+"
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ZONES = {"PT": "America/Los_Angeles", "ET": "America/New_York", "CET": "Europe/Paris"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# A time of day after those words: "3pm", "15:30 UTC" or "Oct 6th, 2026 at 1pm (Europe/Oslo)".
_CLOCK = lazy_regex(
    rf"{_WHEN}(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d)(?::\d\d)?)?"
    r"(?: ?(?P<half>[ap])m)?(?: \(?(?P<zone>[a-z]+/[\w/+-]+|UTC|(?-i:[A-Z]{1,3}T)\b))?",
    re.I,
)
# A date and time as in ISO 8601, and its zone if it has one.
_DATE = r"(\d{4}-\d\d-\d\d[T ][\d:.]*\d) ?(?:UTC(?=[+-]))?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
# Keys of a body, the surest first. Gateways nest a provider's JSON in their own, escaped.
_RESET_KEYS = [
    lazy_regex(rf"""\b{key}\\*["']\s*:\s*\\*["']?([^\\"',}}]+)""", re.I)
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


class FailureKind(StrEnum):
    """What kind of trouble a failure is, which decides whether the loop waits or stops."""

    RATE_LIMIT = "rate-limit"
    OUTAGE = "outage"
    # The reply, or the conversation, was longer than the model allows.
    CUT_OFF = "cut-off"
    LOGIN = "login"
    # Asking again would get the same answer.
    LASTING = "lasting"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Failure:
    """A request to the model that has failed, as the host reported it."""

    message: str
    status: int | None = None
    # When to try again, if that came as data. `reset` reads it.
    retry_after: str = ""
    # The host's own word that trying again may work.
    is_passing: bool = False
    # The host's and the provider's names for it, such as `rate_limit` or `content_filter`.
    code: str = ""
    # The host wrote the time in the message itself, by this machine's clock.
    is_local_time: bool = False
    # A hook of the person's ended the turn, and a fallback must not be a way round that.
    is_persons_rule: bool = False

    @classmethod
    def of_response(
        cls,
        message: str,
        status: int | None,
        *,
        is_passing: bool = False,
        code: str = "",
        headers: Mapping[str, str] | None = None,
        body: str = "",
    ) -> Failure:
        """Makes a failure from a provider's response.

        A stream that fails has begun with status 200, so the real status is looked for in its body.
        """
        body = f"{body} {message}"[:_LONGEST]
        if not status or status < 400:
            inner = _INNER_STATUS.search(body)
            status = int(inner[1]) if inner else None
        codes = " ".join([code, *_INNER_CODE.findall(body)]).strip()
        retry_after = _retry_after_in(headers or {}, body)
        return cls(message, status, retry_after=retry_after, is_passing=is_passing, code=codes)

    def __str__(self) -> str:
        words = in_words(self.message) or self.message
        return f"{words} (HTTP {self.status})" if self.status else words

    @property
    def kind(self) -> FailureKind:
        """The kind of the failure. The first test that fits decides."""
        status = self.status or 0
        said = f"{self.code} {self.message[:_LONGEST]}"
        # Some providers word a limit per minute like an empty account, but then name a time.
        names_time = self.retry_after or re.search(rf"{_WHEN}\d", said, re.I)
        if _FILTERED.search(said) or (_NO_CREDIT.search(said) and not names_time):
            return FailureKind.LASTING
        if _MAYBE_NO_CREDIT.search(said) and not names_time:
            return FailureKind.LASTING if status in _BAD_REQUEST else FailureKind.OUTAGE
        if status == 429 or (status != 401 and _LIMIT.search(said)):
            return FailureKind.RATE_LIMIT
        if status >= 500 or status == 408:
            return FailureKind.OUTAGE
        if _FULL.search(said) or (status < 400 and _CUT_OFF.search(said)):
            return FailureKind.CUT_OFF
        if status in (401, 403) or (_LOGIN.search(said) and not self.is_passing):
            return FailureKind.LOGIN
        if self.is_passing or (status < 400 and _OUTAGE.search(said)):
            return FailureKind.OUTAGE
        return FailureKind.LASTING if status in _BAD_REQUEST else FailureKind.UNKNOWN

    @property
    def wait(self) -> str:
        """What the wait for the next try is called."""
        is_limit = self.kind is FailureKind.RATE_LIMIT
        return (FailureKind.RATE_LIMIT if is_limit else FailureKind.OUTAGE).value

    def reset(self, now: datetime) -> ResetTime | None:
        """Returns when the provider says to try again. `now` is in the person's time zone."""
        stated = _reset_from_data(self.retry_after, now)
        stated = stated or _reset_from_words(self.message[:1000], now)
        return ResetTime(stated.at) if stated and self.is_local_time else stated


@dataclass(frozen=True)
class Failing:
    """The requests that have failed in a row, and been tried again."""

    retries: int = 0
    # How many of those met a limit.
    limits: int = 0
    since: float = 0

    def after(self, failure: Failure, now: float) -> Failing:
        """Returns the streak with this failure added."""
        limits = self.limits + 1 if failure.kind is FailureKind.RATE_LIMIT else self.limits
        return Failing(self.retries + 1, limits, self.since or now)


def limit_notice(reply: str) -> Failure | None:
    """Returns a failure if the reply is only a provider's notice of a limit."""
    if len(reply) > _NOTICE_LENGTH or "<promise>" in reply or not _LIMIT_NOTICE.match(reply):
        return None
    return Failure(f"Rate limit: {reply.strip()}", code="rate_limit")


def in_words(text: str) -> str:
    """Replaces the JSON object in an error's text with its messages, or else with all its texts."""
    before, found, after = _split_at_json(text)
    if found is None:
        return text
    texts = list(_texts_in(found))
    messages = [value for key, value in texts if key in _MESSAGE_KEYS]
    words = ": ".join(dict.fromkeys(messages or [value for _, value in texts]))
    return f"{before}{words}{after}".strip()


def _split_at_json(text: str) -> tuple[str, object, str]:
    """Returns the first JSON object in the text, or None, and what stands before and after it."""
    start = text.find("{")
    if start >= 0:
        try:
            found, end = json.JSONDecoder().raw_decode(text, start)
            return text[:start], found, text[end:]
        except (ValueError, RecursionError):
            pass
    return text, None, ""


def _texts_in(error: object) -> Iterator[tuple[str, str]]:
    """Yields each text in an error's JSON, with its key."""
    for key, text in strings_in(error):
        if text.lstrip().startswith("{"):  # a gateway passes the provider's body on as a string
            yield "message", in_words(text)
        elif text.strip():
            yield key, text


def _retry_after_in(headers: Mapping[str, str], body: str) -> str:
    """Returns the value in a response that says when to try again, or ""."""
    values = []
    for key in _RESET_KEYS:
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


def _reset_from_data(value: str, now: datetime) -> ResetTime | None:
    """Reads seconds, a span such as 31s, a time since 1970, or a date."""
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"[0-9.]+", value):
            number = float(value)
            if number < _EPOCH:
                return ResetTime(now + timedelta(seconds=number))
            seconds = number / 1000 if number > 1000 * _EPOCH else number
            return ResetTime(datetime.fromtimestamp(seconds, UTC))
        if re.fullmatch(_SPANS, value):
            return _reset_after(value, now)
        match = re.fullmatch(_DATE, value)
        if match:
            return _reset_at_date(match, now)
        if value:
            from email.utils import parsedate_to_datetime  # late: a megabyte, seldom needed

            return ResetTime(parsedate_to_datetime(value).replace(tzinfo=UTC))
    return None


def _reset_from_words(message: str, now: datetime) -> ResetTime | None:
    """Finds the time in an error's message. `now` is in the person's time zone."""
    with suppress(ValueError, OverflowError, OSError):
        match = re.search(r"\|([0-9]{10})\b", message)  # "usage limit reached|1760000000"
        if match:
            return _reset_from_data(match[1], now)
        match = re.search(_WHEN + _DATE, message, re.I)
        if match:
            return _reset_at_date(match, now)
        match = _CLOCK.search(message)
        if match:
            zone = _zone(match["zone"])
            return ResetTime(
                _next_clock_time(match, now.astimezone(zone or now.tzinfo)), bool(zone)
            )
        match = re.search(f"{_WHEN}({_SPANS})", message, re.I)
        if match:
            return _reset_after(match[1], now)
    return None


def _reset_after(spans: str, now: datetime) -> ResetTime:
    seconds = sum(float(number) * _SECONDS[unit.lower()] for number, unit in _SPAN.findall(spans))
    return ResetTime(now + timedelta(seconds=seconds))


def _reset_at_date(match: re.Match[str], now: datetime) -> ResetTime:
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
    from zoneinfo import ZoneInfo

    try:
        if "/" not in name:  # most abbreviations are ambiguous
            name = _ZONES[re.sub("[SD]T$", "T", name)]
        return ZoneInfo(name)
    except KeyError:
        raise ValueError(name) from None
