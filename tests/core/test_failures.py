from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.core.failures import Failure, Kind, limit_notice

NOW = datetime(2030, 6, 1, 14, 0, tzinfo=timezone(timedelta(hours=2)))
MINUTE, HOUR = 60, 3600


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (Failure("Slow down", 429), Kind.RATE_LIMIT),
        (Failure("Usage limit reached, resets 5pm", 403), Kind.RATE_LIMIT),
        (Failure("You exceeded your quota, check your plan and billing", 429), Kind.OTHER),
        (Failure("Check your plan and billing. Please retry in 31s", 429), Kind.RATE_LIMIT),
        (Failure("Check your plan and billing", 429, "30"), Kind.RATE_LIMIT),
        (Failure("Authentication service unavailable", 503), Kind.OUTAGE),
        (Failure("read ECONNRESET"), Kind.OUTAGE),
        (Failure("Overloaded", 529), Kind.OUTAGE),
        (Failure("The socket connection was closed unexpectedly"), Kind.OUTAGE),
        (Failure("Something odd", is_passing=True), Kind.OUTAGE),
        (Failure("No", 401), Kind.LOGIN),
        (Failure("API key is missing"), Kind.LOGIN),
        (Failure("The timeout parameter is invalid", 400), Kind.OTHER),
        (Failure("Model not found"), Kind.OTHER),
    ],
)
def test_kinds(failure, kind):
    assert failure.kind is kind


@pytest.mark.parametrize(
    ("failure", "seconds"),
    [
        (Failure("", retry_after="90"), 90),
        (Failure("resets 5pm", retry_after="1.5"), 1.5),
        (Failure("", retry_after="Sat, 01 Jun 2030 13:00:00 GMT"), HOUR),
        (Failure("You've hit your limit · resets 5pm"), 3 * HOUR),
        (Failure("Limit resets at 9am"), 19 * HOUR),
        (Failure("resets 12am"), 10 * HOUR),
        (Failure("Try again at 2:30 PM."), 30 * MINUTE),
        (Failure("Your limit will reset at 7pm (America/New_York)."), 11 * HOUR),
        (Failure("resets at 7am PST"), 2 * HOUR),
        (Failure("resets at 7pm IST"), None),
        (Failure("resets at 13:15 UTC"), HOUR + 15 * MINUTE),
        (Failure("resets Jun 3, 2pm"), 48 * HOUR),
        (Failure("resets at 2030-06-01T12:10:00Z"), 10 * MINUTE),
        (Failure(f"usage limit reached|{int(NOW.timestamp()) + 77}"), 77),
        (Failure("Please try again in 6m30s."), 390),
        (Failure("Try again in 1 hour and 5 minutes"), 65 * MINUTE),
        (Failure("retry after 250ms"), 0.25),
        (Failure("resets 1:55pm"), -5 * MINUTE),
        (Failure("resets 7pm (Nowhere/Land)"), None),
        (Failure("resets at 99:99", retry_after="soon"), None),
        (Failure("Slow down"), None),
    ],
)
def test_when_it_is_over(failure, seconds):
    over_at = failure.over_at(NOW)
    assert (over_at and (over_at - NOW).total_seconds()) == seconds


@pytest.mark.parametrize(
    ("reply", "is_notice"),
    [
        ("You've hit your limit · resets 5pm", True),
        ("Claude AI usage limit reached|1906545600", True),
        ("API Error: 429 Rate limit exceeded.", True),
        ("5-hour limit reached ∙ resets 3am", True),
        ("Rate limit exceeded (429) responses are retried.", False),
        ("Rate limit exceeded: handled.\n<promise>DONE</promise>", False),
        ("I added a rate limit: it resets at 5pm.", False),
        ("Rate limit exceeded errors are now retried.", False),
        ("Rate limit reached: " + "here is what I changed. " * 20, False),
    ],
)
def test_a_reply_that_is_a_providers_notice(reply, is_notice):
    notice = limit_notice(reply)
    assert (notice.kind if notice else None) is (Kind.RATE_LIMIT if is_notice else None)


pieces = [
    "resets ",
    "again in ",
    "at ",
    "9",
    "99",
    ".",
    ":",
    "pm",
    "h",
    " ",
    "Feb 30 ",
    "(a/b)",
    "|",
]


@given(
    st.lists(st.sampled_from(pieces), max_size=12).map("".join), st.text("0123456789.", max_size=30)
)
def test_any_message_gives_a_time_with_a_zone_or_none(message, retry_after):
    over_at = Failure(message, retry_after=retry_after).over_at(NOW)
    assert over_at is None or over_at.tzinfo
