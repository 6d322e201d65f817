"""Going on with another model or host during a limit."""

import json
import time

import pytest

from autoloop.demo import sandbox
from autoloop.demo.reply import Reply, usage_limit
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from tests.hosts.conftest import fetched
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, OPENCODE, V1, on
from tests.hosts.world import FINISH, WORK
from tests.support import DONE_WITH_NO_TEST

LONG_RETRY = Reply("Slow down", status=429, headers={"retry-after": "3600"})
HOURS = Reply("Slow down. Try again in 5 hours.", status=429)


def models(project):
    return [request.body["model"] for request in project.requests]


@on(*OPENCODE)
def test_in_the_tui_a_long_retry_changes_the_model_and_so_does_set(project, session):
    gate = project.gate()
    project.script(LONG_RETRY, WORK, "One.", Reply("Two.", gate=gate), *FINISH)
    session.start("--fallback opencode:scripted/other --debounce 0 Fix it")
    project.request(4)
    session.control("set --model scripted/main#high")
    project.until(lambda: session.state.models.is_outdated)
    gate.set()
    assert session.stopped("done").loop.iteration == 2
    assert models(project) == ["main", "other", "other", "other", "main", "main"]
    assert project.requests[-1].body["reasoning_effort"] == "high"


@on(V1, on_demand=OPENCODE)
@pytest.mark.parametrize(
    ("choice", "words"), [("codex", "needs autoloop run"), ("opencode:a/b", "no model a/b")]
)
def test_in_the_tui_one_that_cannot_work_is_refused(project, session, choice, words):
    session.control(f"--fallback {choice} Fix it")
    assert bool(session.line(words)) is True
    assert project.states() == []


@on(CODEX, on_demand=EVERY_HOST)
def test_run_goes_on_with_another_model_in_the_same_session(project):
    choice = "opencode:scripted/other" if project.major else f"{project.host}:other"
    limits = {"opencode": LONG_RETRY, "codex": usage_limit(int(time.time()) + 5 * 3600)}
    limit = limits.get(project.host, HOURS)
    project.script(WORK, "I chose the walrus.", limit, WORK, "More to do.", *FINISH)
    flags = ("--fallback", choice, "--max=1", "--json")
    result = json.loads(project.autoloop("run", *flags, "Fix it", code=3).stdout)
    assert result["iteration"] == 1
    assert result["onFallback"] == choice
    assert result["usage"]["tokens"] == 440
    assert models(project)[3:] == ["other"] * 2
    assert "walrus" in project.requests[-1].text
    project.autoloop("run", "--resume")
    assert models(project)[5:] == models(project)[:2]


@on(CLAUDE)
def test_run_changes_host_and_comes_back_at_an_iterations_end(home, new_project):
    project = new_project(home)
    (home.folder / "bin/opencode").symlink_to(fetched(2))
    sealed = sandbox.seal(home.folder, project.model.opencode_config())
    home.environment = sealed | home.environment

    def free_again(_):
        """As if the five hours had passed."""
        loops = Controller(project.folder, Database(home.state)).loops
        loops.amend(loops.recorded()[0].id, lambda state: setattr(state.models, "free_at", {"": 1}))
        loops.database.close()
        return "## Completed\n- [x] The parser"

    project.script(WORK, "## Completed\n- [x] The lexer", HOURS, WORK, free_again)
    project.script(WORK, DONE_WITH_NO_TEST)
    flags = ("--host=claude", "--check=true", "--fallback")
    assert "your deny rules" in project.autoloop("run", *flags, "opencode", "Fix it", code=2).stderr
    (project.folder / "opencode.json").write_text('{"permission": {"webfetch": "deny"}}')
    assert (
        "no model a/b" in project.autoloop("run", *flags, "opencode:a/b", "Fix it", code=2).stderr
    )
    said = project.autoloop("run", *flags, "opencode", "Fix it").stdout
    assert ["system" in request.body for request in project.requests] == [
        *[True] * 3,
        False,
        False,
        True,
        True,
    ]
    assert "The lexer" in project.requests[3].text
    assert "The parser" in project.requests[5].text
    assert "Going on with opencode" in said
    assert "Going on with claude" in said
