"""Tells the failures that pass by themselves from those that need a person.

What a host gives as data counts before its words.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from autoloop.core import reset_time
from autoloop.core.reset_time import ResetTime
from autoloop.core.text import strings_in

# How many characters of an error are searched.
_LONGEST = 20_000
_BAD_REQUEST = (400, 402, 404, 405, 410, 413, 422)
# An HTTP status, and a name such as `rate_limit_error`, in the JSON of a response's body.
_INNER_STATUS = re.compile(r""""(?:code|status|status_?code)\\*"\s*:\s*\\*"?([45]\d\d)\b""", re.I)
_INNER_CODE = re.compile(r'"(?:code|type|status)"\s*:\s*"([a-z_]{1,60})"', re.I)
# The patterns from here on are the words in which providers and hosts tell of each kind of failure.
_FILTERED = re.compile(r"content[ _-]?(?:filter|policy)|\brefusal\b|usage polic", re.I)
_NO_CREDIT = re.compile(
    r"insufficient[_ ](?:quota|credit|balance|funds)|credit balance|request too large", re.I
)
# Said both of an empty account and of a limit per minute, so a few retries have to tell.
_MAYBE_NO_CREDIT = re.compile(r"check your plan and billing|extra usage is required", re.I)
_HIT_LIMIT = r"(?:hit|reached|exceeded) your [\w '’()-]{0,40}(?:limit|quota)"
_OUT_OF = r"out of (?:[\w-]+ ){0,2}usage(?: credits)?"
_LIMIT = re.compile(
    rf"rate[ _-]?limit|too many requests|(?:usage|spend(?:ing)?)[ _]limit|{_HIT_LIMIT}|{_OUT_OF}"
    r"|limit (?:reached|exhausted).*reset|resource_exhausted|(?:daily|weekly|hour) (?:limit|quota)"
    r"|no (?:remaining )?quota|exhausted your (?:\w+ )?(?:quota|capacity)"
    r"|used all your [\w ]{0,30}requests|run out of your (?:\w+ )?credits"
    r"|quota[ _](?:reached|exceeded)|\(429\)|\b429 status",
    re.I,
)
_CUT_OFF = re.compile(
    r"max_(?:output_)?tokens|output[ -]?(?:limit|length)|context[ _]?(?:window|length|overflow)",
    re.I,
)
# A full context window, which comes with the status of a bad request.
_FULL = re.compile(r"input token count.{0,20} exceeds|prompt is too long", re.I)
_LOGIN = re.compile(
    r"api[ _-]?key|unauthori[sz]ed|authenticat|token (?:has )?expired|not logged in", re.I
)
_OUTAGE = re.compile(
    r"overloaded|unavailable|timed? ?out|socket|\b(?:dis)?connect|network|fetch failed|\bterminated"
    r"|server[ _]error|bad gateway|stream (?:ended|closed)|ECONN|ENOTFOUND|EAI_AGAIN|EPIPE",
    re.I,
)
# An agent may well write about rate limits, so only a provider's stock openings count.
_LIMIT_NOTICE = re.compile(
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
    # When to try again, if that came as data. `reset_time.from_data` reads it.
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
        retry_after = reset_time.as_data(headers or {}, body)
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
        names_time = self.retry_after or re.search(rf"{reset_time.WHEN}\d", said, re.I)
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
        stated = reset_time.from_data(self.retry_after, now)
        stated = stated or reset_time.from_words(self.message[:1000], now)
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
