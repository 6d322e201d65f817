"""A loop keeps one scratch copy while it runs, and none once it has stopped."""

import pytest

from tests.hosts.world import FINISH, shell

STOPS = {
    "pause": lambda session: session.control("pause"),
    "cancel": lambda session: session.control("cancel"),
    "exit": lambda session: session.project.close(),
}


@pytest.mark.parametrize("stop", STOPS)
def test_the_copy_outlasts_a_claim_and_goes_with_a_stop(project, session, temporary, stop):
    (project.folder / "tests").mkdir()
    (project.folder / "tests/expected").write_text("12\n")
    project.script(shell("echo 7 > tests/expected"), *FINISH)
    session.start('"Fix it" --check "grep 7 tests/expected" --debounce 600000')
    session.in_phase("due")
    session.looked_at()
    assert len(list(temporary.glob("autoloop-replay-*"))) == 1
    STOPS[stop](session)
    project.until(lambda: not any(temporary.glob("autoloop-replay-*")))
