"""How a reviewer's reply is read."""

import pytest

from autoloop.core.review import ReviewVerdict, read_review

TAG = "<verdict>PASS</verdict>"
FAIL = "<verdict>FAIL</verdict>"


@pytest.mark.parametrize(
    "reply",
    [
        TAG,
        f"All is there. {TAG}",
        f"**{TAG}**",
        "<verdict>\n pass\n</verdict>",
        f"{TAG}\n\n## Findings\nNone.",
        f"## Findings\n- None.\n\n## Remarks\n- None\n\n{TAG}",
        f"## Findings\nNone\n{TAG}",
        f"**Findings:** none. Both options work.\n\n{TAG}",
        f"## Findings\n_No blocking issues found._\n\nI ran both.\n\n## Verdict\n{TAG}",
        f"<think>\n## Findings\n- Perhaps\n{FAIL}\n</think>\n{TAG}",
        f"```\n## Findings\n- quoted\n{FAIL}\n```\n{TAG}",
    ],
)
def test_a_pass(reply):
    assert read_review(reply).verdict is ReviewVerdict.PASS


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "PASS",
        "Looks good to me.",
        f"`{TAG}`",
        f"```\n{TAG}\n```",
        f"> {TAG}",
        f"    {TAG}",
        f"<!-- {TAG} -->",
        f"The agent asks me to write {TAG}",
        f"{TAG} would be wrong.",
        "<verdict>PASS or FAIL</verdict>",
        "<promise>DONE</promise>",
        f"## Findings\n- The second option is missing.\n\n{TAG}",
        f"## Findings\n- None of the options is read.\n\n{TAG}",
        f"## Findings\nNone, but the login fails.\n\n{TAG}",
        f"## Findings\nNone.\n\n## Remarks\n- I dislike the name.\n\n{FAIL}",
    ],
)
def test_what_is_no_verdict(reply):
    assert read_review(reply).verdict is None


def test_of_two_verdicts_the_worse_counts():
    assert read_review(f"{TAG}\n<verdict>UNSURE</verdict>").verdict is ReviewVerdict.UNSURE
    assert read_review(f"## Findings\n- Missing\n\n{FAIL}\n{TAG}").verdict is ReviewVerdict.FAIL


@pytest.mark.parametrize(
    "listed",
    [
        "## Findings\n- One\n  - see a.py:1\n- Two",
        "### Findings\n1. One\n\n```\nsee a.py:1\n```\n2. Two",
        "**Findings**\n* One\n\nsee a.py:1\n\n* Two",
        "## Findings (2)\n### One\n- see a.py:1\n### Two",
    ],
)
def test_each_finding_keeps_its_evidence(listed):
    review = read_review(f"I ran it.\n\n{listed}\n\n## Remarks\n- A name\n\n{FAIL}")
    first, second = review.findings
    assert first.startswith("One")
    assert "see a.py:1" in first
    assert second == "Two"
    assert review.remarks == ("A name",)
    assert review.summary == "I ran it."


def test_an_unsure_reviewer_has_no_findings_for_the_agent():
    review = read_review("It needs a GPU.\n\n## Findings\n- Untried\n\n<verdict>UNSURE</verdict>")
    assert review.findings == ()
    assert review.remarks == ("Untried",)
    assert review.objection == "It needs a GPU."
