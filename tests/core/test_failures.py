from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.core.failures import Failure, FailureKind, limit_notice
from autoloop.demo.reply import usage_limit

NOW = datetime(2030, 6, 1, 14, 0, tzinfo=timezone(timedelta(hours=2)))
MINUTE = 60
HOUR = 3600
of_response = Failure.of_response


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (Failure("Slow down", 429), FailureKind.RATE_LIMIT),
        (Failure("Usage limit reached, resets 5pm", 403), FailureKind.RATE_LIMIT),
        (Failure("You exceeded your quota, check your plan and billing", 429), FailureKind.OUTAGE),
        (
            Failure("Check your plan and billing", 429, code="insufficient_quota"),
            FailureKind.LASTING,
        ),
        (
            Failure("Check your plan and billing", 429, code="RESOURCE_EXHAUSTED"),
            FailureKind.OUTAGE,
        ),
        (Failure("Your credit balance is too low", 400), FailureKind.LASTING),
        (Failure("Extra usage is required for long context requests.", 429), FailureKind.OUTAGE),
        (Failure("API error (429): Individual quota reached."), FailureKind.RATE_LIMIT),
        (Failure("No remaining quota for premium requests", 402), FailureKind.RATE_LIMIT),
        (Failure("You have exhausted your daily quota on this model."), FailureKind.RATE_LIMIT),
        (Failure("You've run out of your AI credits.", 402), FailureKind.RATE_LIMIT),
        (Failure("You've used all your Copilot Free chat requests"), FailureKind.RATE_LIMIT),
        (Failure("Payment required", 402, code="quota_exceeded"), FailureKind.RATE_LIMIT),
        (Failure("429 status code (no body)"), FailureKind.RATE_LIMIT),
        (Failure("The input token count exceeds the maximum allowed", 400), FailureKind.CUT_OFF),
        (Failure("Check your plan and billing. Please retry in 31s", 429), FailureKind.RATE_LIMIT),
        (Failure("Check your plan and billing", 429, "30"), FailureKind.RATE_LIMIT),
        (Failure("Authentication service unavailable", 503), FailureKind.OUTAGE),
        (Failure("read ECONNRESET"), FailureKind.OUTAGE),
        (Failure("Overloaded", 529), FailureKind.OUTAGE),
        (Failure("The socket connection was closed unexpectedly"), FailureKind.OUTAGE),
        (Failure("Something odd", is_passing=True), FailureKind.OUTAGE),
        (Failure("No", 401), FailureKind.LOGIN),
        (Failure("API key is missing"), FailureKind.LOGIN),
        (Failure("The timeout parameter is invalid", 400), FailureKind.LASTING),
        (Failure("Model not found"), FailureKind.UNKNOWN),
        (of_response("overloaded_error: Overloaded", 200), FailureKind.OUTAGE),
        (of_response("Stream ended without finish_reason", 200), FailureKind.OUTAGE),
        (of_response("Something odd", 200, is_passing=True), FailureKind.OUTAGE),
        (of_response("Conflict", 409, is_passing=True), FailureKind.OUTAGE),
        (of_response("terminated", None), FailureKind.OUTAGE),
        (of_response('{"code":502,"message":"Provider returned error"}', None), FailureKind.OUTAGE),
        (of_response("Error", 200, body='{"error": {"code": 429}}'), FailureKind.RATE_LIMIT),
        (of_response("Error", 200, body='{"error": {"code": 401}}'), FailureKind.LOGIN),
        (
            of_response("No", 429, body='{"error":{"code":"insufficient_quota"}}'),
            FailureKind.LASTING,
        ),
        (of_response("You're out of extra usage", 400), FailureKind.RATE_LIMIT),
        (
            Failure("stream disconnected before completion: reason: content_filter"),
            FailureKind.LASTING,
        ),
        (Failure("Blocked", code="provider.content-filter", is_passing=True), FailureKind.LASTING),
        (Failure("stream disconnected before completion: stream closed"), FailureKind.OUTAGE),
        (Failure("Incomplete response returned, reason: max_output_tokens"), FailureKind.CUT_OFF),
        (Failure("Ran out of room in the model's context window"), FailureKind.CUT_OFF),
        (Failure("max_tokens must be under 8192", 400), FailureKind.LASTING),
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
        (Failure("Please wait 71 minutes"), 71 * MINUTE),
        (Failure("Resets at 2030-06-01 20:00:00 +0800"), 0),
        (of_response("resets 5pm", 429, body='{"resets_in_seconds": 7200}'), 2 * HOUR),
        (of_response("", 429, body=f'{{"resets_at":{NOW.timestamp() + 99:.0f}}}'), 99),
        (of_response("", 429, body='[{"retryDelay": "34.5s"}]'), 34.5),
        (of_response("", 429, body=r'{"raw": "{\"quotaResetDelay\": \"2h1m\"}"}'), 121 * MINUTE),
        (of_response("", 429, body=f'{{"X-RateLimit-Reset":"{NOW.timestamp() + 5:.0f}000"}}'), 5),
        (of_response("", 429, body='{"resets_at": null}', headers={"retry-after": "7"}), 7),
        (of_response("", 429, headers=usage_limit(int(NOW.timestamp()) + 88).headers), 88),
        (of_response("", 529, headers={"anthropic-ratelimit-unified-reset": "1906599999"}), None),
    ],
)
def test_when_it_is_over(failure, seconds):
    reset = failure.reset(NOW)
    assert (reset and (reset.at - NOW).total_seconds()) == seconds


@pytest.mark.parametrize(
    ("reply", "is_notice"),
    [
        ("You've hit your limit · resets 5pm", True),
        ("Claude AI usage limit reached|1906545600", True),
        ("API Error: 429 Rate limit exceeded.", True),
        ("You're out of extra usage · resets 7pm (Europe/Oslo)", True),
        ("You've hit your org's monthly spend limit · ask your admin", True),
        ("You’ve hit your Opus limit · resets Jun 3, 2pm", True),
        ("The usage limit has been reached", True),
        ("usage_limit_reached: The usage limit has been reached", True),
        ("API Error: Request rejected (429) · Rate limited. Please try again later.", True),
        ("You've reached your weekly (7-day) usage limit. Your quota will reset", True),
        ("You're out of usage examples in the docs, so I added two.", False),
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
    assert (notice.kind if notice else None) is (FailureKind.RATE_LIMIT if is_notice else None)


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
    reset = Failure(message, retry_after=retry_after).reset(NOW)
    assert reset is None or reset.at.tzinfo
