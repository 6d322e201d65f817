"""Subscriptions, logins and upgrades."""

import json
import os
import shutil
import time

import pytest

from autoloop.demo.reply import Reply, usage_limit
from tests.hosts.hooks.world import change_json
from tests.hosts.screen import ESC, terminal
from tests.hosts.where import CLAUDE, CODEX, HOOK_HOSTS, on, variant_on_demand
from tests.hosts.world import FINISH, WORK
from tests.support import ruling, until


@pytest.fixture
def own_project(home, new_project):
    return new_project(home.installed())


def run_into_limit(project, screen, seconds, words):
    """Starts a loop that meets a limit of that length, and waits for the host's `words` on it."""
    # The host asks for a title beside the work. A success just after the refusal makes it forget
    # the limit, and open no menu.
    project.model.title = Reply("Never seen.", gate=project.gate())
    project.script(WORK, lambda _: usage_limit(int(time.time()) + seconds), *FINISH)
    screen.shows("❯")
    screen.enter("/auto-loop Fix it")
    screen.shows(words)


@on(CLAUDE)
def test_a_subscriptions_reset_time_is_taken_as_data(own_project):
    own_project.home.subscribe()
    own_project.script(usage_limit(resets_at := int(time.time()) + 2 * 3600 + 17))
    session = own_project.session()
    session.start("Fix it")
    assert session.waits_for("rate-limit").until == pytest.approx(resets_at, abs=1)


@on(CLAUDE)
@pytest.mark.long_wait
def test_the_hosts_auto_continue_does_not_take_up_a_cancelled_loop(own_project):
    project = own_project
    project.home.subscribe()
    with terminal(project, project.home.program) as screen:
        run_into_limit(project, screen, 15, "Continuing automatically")
        project.autoloop("cancel")
        # The host comes back up to a minute and a half after the reset.
        until(lambda: "so no work goes on" in screen.text() or len(project.requests) > 2, 240)
        assert len(project.requests) == 2


@on(CLAUDE)
def test_with_auto_continue_off_the_person_is_told_to_close_the_menu(own_project):
    project = own_project
    project.home.subscribe()
    change_json(project.home.settings, autoContinueAtUsageLimit=False)
    with terminal(project, project.home.program) as screen:
        run_into_limit(project, screen, 5, "Stop and wait for limit to reset")
        screen.shows("With autoContinueAtUsageLimit off")
        screen.until(lambda: (delay := project.state().waiting.delay) and delay.kind == "question")
        assert "Press Esc in Claude Code" in project.state().waiting.delay.detail
        # The wait before that may have been too short to be seen, but its notice stays.
        project.notice("for a rate limit: Press Esc in Claude Code")
        screen.process.send(ESC)
        screen.shows("Done in the first turn")


@on(CLAUDE)
@pytest.mark.parametrize("login", ["token", variant_on_demand("helper")])
def test_the_judge_logs_in_as_the_session_does(own_project, login):
    project = own_project
    environment = own_project.home.environment
    del environment["ANTHROPIC_API_KEY"]
    if login == "token":
        environment["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-login"
    else:
        (project.folder / ".claude").mkdir()
        (project.folder / "key.sh").write_text("echo made-up-login")
        (project.folder / ".claude/settings.json").write_text(
            json.dumps({"apiKeyHelper": "sh key.sh"})
        )
    project.script(*FINISH)
    project.model.rulings.append(ruling("done"))
    project.autoloop("run", "Fix it", "--judge")
    asked = project.model.requests[-1]
    assert asked.kind == "judge"
    assert "made-up-login" in str(asked.headers)


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_host_that_is_upgraded_under_a_session_is_looked_up_again(own_project, program):
    project = own_project
    home = own_project.home
    native = next(program.parents[2].glob("codex-*/vendor/*/bin/codex"), program)
    old = home.folder / "old version"
    old.mkdir()
    home.program = old / home.host
    try:
        os.link(native, home.program)
    except OSError:  # another file system
        shutil.copy(native, home.program)
    session = project.session()
    session.control("status")
    home.program.unlink()
    project.script(*project.failing("Down", 503), "One.")
    project.model.rulings.append(ruling("blocked"))
    session.start("Fix it --judge --backoff 1s")
    assert "So says the judge" in session.stopped("blocked").ending.detail
