import json

import pytest

from autoloop.core.failures import Failure, FailureKind, in_words

BEHIND_A_GATEWAY = {"message": "Provider error", "metadata": {"raw": '{"message": "No credit"}'}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"_tag": "UnavailableError", "message": "Not ready", "service": "plugin"}', "Not ready"),
        ('{"name": "UnknownError", "data": {"message": "Bad config"}}', "Bad config"),
        ('Error 400 {"type": "error", "error": {"message": "No"}}, sorry', "Error 400 No, sorry"),
        (json.dumps({"error": BEHIND_A_GATEWAY}), "Provider error: No credit"),
        ('{"fault": {"why": ["Too big"], "size": 7}}', "Too big"),
        ("Expected {name} in the template", "Expected {name} in the template"),
        ('{"message": "Cut o', '{"message": "Cut o'),
    ],
)
def test_an_errors_json_is_shown_as_its_words(text, words):
    assert in_words(text) == words


def test_a_failure_is_shown_in_words_and_still_sorted_by_all_of_its_text():
    failure = Failure('{"error": {"type": "rate_limit", "message": "Not now"}}', 400)
    assert str(failure) == "Not now (HTTP 400)"
    assert failure.kind is FailureKind.RATE_LIMIT
