"""The commit message in a reply, as agents write it."""

import pytest

from autoloop.core import commit_message

WHOLE = "feat(cart): add lines\n\nIt holds `Line` objects.\n- sorted\n- in cents"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (f"Done.\n\n## Commit Message\n{WHOLE}\n\n<promise>DONE</promise>", WHOLE),
        (f"## Commit message\n\n{WHOLE}\n\n## Next Steps\n- [ ] more", WHOLE),
        (f"### Commit Message:\n```text\n{WHOLE}\n```\nThat is all.", WHOLE),
        (f"**Commit message**\r\n~~~\r\n{WHOLE}\r\n~~~", WHOLE),
        ("**Commit message:** `fix: trim`\nAll tests pass.", "fix: trim"),
        ('Suggested commit message: "Trim the input"', "Trim the input"),
        ("## Commit Message\n- fix: trim", "fix: trim"),
        ("## Commit Message\nfix: trim\nIt had spaces.", "fix: trim\n\nIt had spaces."),
        ("## Commit Message\nfirst\n## Commit Message\nsecond", "second"),
        ("## Commit Message\nfix: \x1b[2Jtrim\n\nAutoloop-Task: other", "fix: [2Jtrim"),
        ("```\n## Commit Message\nan example\n```", ""),
        ("I changed how the commit message is built.", ""),
        ("## Commit Message\n\n<promise>DONE</promise>", ""),
    ],
)
def test_what_is_read_from_a_reply(reply, message):
    assert commit_message.in_reply(reply) == message


def test_a_title_is_kept_whole_and_the_body_is_wrapped():
    subject, _, body = commit_message.from_title("word " * 40, "more " * 40).split("\n", 2)
    assert subject == ("word " * 40).strip()
    assert max(map(len, body.splitlines())) <= 72


@pytest.mark.parametrize(
    ("message", "whole"),
    [
        ("fix: trim", "fix: trim\n\nAutoloop-Task: m\n"),
        ("Trim\n\nIt had spaces.", "Trim\n\nIt had spaces.\n\nAutoloop-Task: m\n"),
        ("Trim\n\nRefs: 12", "Trim\n\nRefs: 12\nAutoloop-Task: m\n"),
    ],
)
def test_the_trailer_joins_the_agents_own(message, whole):
    assert commit_message.with_trailer(message, "m") == whole
