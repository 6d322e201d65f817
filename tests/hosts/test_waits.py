"""Rate limits, outages and silence."""

import time

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import FINISH, WORK, by_session, shell, subagent
from tests.support import DONE


@on(MEMORY, on_demand=OPENCODE)
def test_a_rate_limit_waits_for_retry_after_and_spends_no_iteration(project, session):
    times = []

    def timed(reply):
        return lambda _: (times.append(time.time()), reply)[1]

    *retried, refusal = project.failing("Slow down", 429, retry_after="2")
    project.script(*retried, timed(refusal), timed(WORK), DONE)
    session.start("Fix it --max 0")
    assert session.stopped("done").loop.iteration == 0
    assert times[1] - times[0] >= 2
    assert any("for a rate limit" in notice for notice in project.notices())


@on(MEMORY, on_demand=OPENCODE)
def test_a_limit_notice_as_the_whole_reply_waits_and_can_be_cancelled(project, session):
    project.script("You've hit your limit · try again in 3 hours")
    session.start("Fix it")
    assert "To stop: /auto-loop pause" in session.line("for a rate limit")
    assert session.state.waiting.delay.until == pytest.approx(time.time() + 3 * 3600, abs=120)
    session.control("cancel")
    session.stopped("cancelled")
    assert len(project.requests) == 1


@on(MEMORY, on_demand=OPENCODE)
def test_an_outage_is_waited_out(project, session):
    project.script("One.", *project.failing("Down", 503), *project.failing("Down", 503), *FINISH)
    session.start("Fix it --backoff 1s --debounce 0")
    assert session.stopped("done").loop.iteration == 1
    assert sum("to try again: Down" in notice for notice in project.notices()) == 2


@on(*OPENCODE)
def test_the_hosts_own_long_retry_is_shown_as_a_wait(project, session):
    project.script(Reply("Slow down", status=429, headers={"retry-after": "600"}))
    session.start("Fix it")
    assert "Slow down" in session.waits_for("host-retry").detail
    assert "Waiting until" in project.autoloop("status").stdout
    session.escape()
    session.stopped("interrupted")


@on(MEMORY, *OPENCODE)
@pytest.mark.parametrize(
    "where",
    [
        pytest.param("session", marks=on(MEMORY, V1)),
        pytest.param("subagent", marks=on(V2, on_demand=OPENCODE)),
    ],
)
def test_a_silent_host_is_interrupted_and_continued(project, session, where):
    stuck = Reply("Never seen.", gate=project.gate())
    by_session(
        project, session, [stuck if where == "session" else subagent("Dig"), *FINISH], [stuck]
    )
    session.start("Fix it --silence 3s")
    assert session.stopped("done").loop.iteration == 0
    assert any("silent for 3s" in notice for notice in project.notices())


@on(MEMORY, on_demand=OPENCODE)
def test_a_long_tool_is_not_silence(project, session):
    project.script(shell("touch started; sleep 7; echo slept"), DONE)
    session.start("Fix it")
    project.until((project.folder / "started").exists)
    session.control("set --silence 3s")
    session.stopped("done")
    assert "slept" in project.requests[1].messages[-1]
