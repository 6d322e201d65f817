"""Claude Code clears its session while a task is committed, and is prompted only after that."""

import signal
from contextlib import contextmanager

import pytest

from autoloop.system.process import is_alive
from tests.hosts.hooks.world import change_json
from tests.hosts.test_fallbacks import HOURS
from tests.hosts.where import CLAUDE, on, variant_on_demand
from tests.hosts.world import shell
from tests.support import DONE, edit, git

# The first commit waits until the test makes the file `go`, and fails if that has any text.
HELD_HOOK = """\
#!/bin/sh
test -f .git/passed && exit
until test -f .git/go; do sleep 0.01; done
touch .git/passed
test ! -s .git/go
"""
SECOND_TASK = (shell("echo 1 > parser"), DONE)


def prepare(project):
    (project.folder / "PLAN.md").write_text("- [ ] Lexer\n- [ ] Parser\n")
    (project.folder / "CLAUDE.md").write_text("Use spaces.\n")
    git(project.folder, "config", "user.name", "test")
    git(project.folder, "config", "user.email", "test@example.invalid")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Begin")
    hook = project.folder / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(HELD_HOOK)
    hook.chmod(0o755)
    project.script(shell("echo 1 > lexer"), DONE)


@contextmanager
def in_first_commit(project, *flags):
    """Yields the run once the host has begun another session's transcript."""
    prepare(project)
    flags = ("--host=claude", "--plan=PLAN.md", "--fresh", "--debounce=0", *flags)
    transcripts = project.home.settings.parent / "projects"
    earlier = set(transcripts.glob("*/*.jsonl"))
    with project.running(*flags) as process:
        project.until(lambda: len(set(transcripts.glob("*/*.jsonl")) - earlier) == 2)
        yield process


def let_commit(project, objection=""):
    (project.folder / ".git/go.new").write_text(objection)
    (project.folder / ".git/go.new").rename(project.folder / ".git/go")


def subjects(project):
    return git(project.folder, "log", "--format=%s").split()


@on(CLAUDE)
@pytest.mark.parametrize("flags", [(), variant_on_demand(("--sandbox",))], ids=["plain", "sandbox"])
def test_the_next_task_sees_the_project_as_it_is_after_the_commit(project, flags):
    with in_first_commit(project, *flags) as process:
        assert len(project.requests) == 2
        (project.folder / "CLAUDE.md").write_text("Use tabs.\n")
        project.script(*SECOND_TASK)
        let_commit(project)
        assert process.wait(60) == 0
    first_commit = git(project.folder, "log", "-1", "--format=%h %s", "HEAD~").strip()
    assert len(project.requests) == 4
    assert first_commit in project.requests[2].text
    assert "Use tabs." in project.requests[2].text
    assert "echo 1 > lexer" not in project.requests[2].text


@on(CLAUDE)
@pytest.mark.on_demand
def test_a_hooks_objection_reaches_the_agent_even_if_fresh_is_turned_off_meanwhile(project):
    with in_first_commit(project) as process:
        edit(project.file, "fresh: true", "fresh: false")
        project.script(shell("echo 2 > lexer"), DONE, *SECOND_TASK)
        let_commit(project, "No.")
        assert process.wait(60) == 0
    assert subjects(project) == ["Parser", "Lexer", "Begin"]
    assert len(project.requests) == 6


@on(CLAUDE)
@pytest.mark.on_demand
def test_a_fallback_takes_over_the_next_task(project):
    with in_first_commit(project, "--fallback=claude:other") as process:
        project.script(HOURS, *SECOND_TASK)
        let_commit(project)
        assert process.wait(60) == 0
    assert subjects(project) == ["Parser", "Lexer", "Begin"]
    assert project.requests[-1].body["model"] == "other"


@on(CLAUDE)
@pytest.mark.on_demand
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_leaves_no_host_behind_and_a_resume_goes_on(project, number):
    with in_first_commit(project) as process:
        host = project.state().owner.host
        process.send_signal(number)
        project.until(lambda: not is_alive(host))
        project.until(lambda: not project.state().loop.active)
    assert len(project.requests) == 2
    project.script(*SECOND_TASK)
    let_commit(project)
    project.autoloop("run", "--resume")
    assert subjects(project) == ["Parser", "Lexer", "Begin"]
    assert len(project.requests) == 4


@on(CLAUDE)
@pytest.mark.on_demand
def test_a_hook_of_the_persons_has_its_session_begin_after_the_commit(own_project):
    hook = {"type": "command", "command": "echo Last: $(git log -1 --format=%s)"}
    change_json(own_project.home.settings, hooks={"SessionStart": [{"hooks": [hook]}]})
    prepare(own_project)
    (own_project.folder / ".git/hooks/pre-commit").write_text("#!/bin/sh\nsleep 0.3\n")
    own_project.script(*SECOND_TASK)
    own_project.autoloop("run", "--host=claude", "--plan=PLAN.md", "--fresh", "--debounce=0")
    assert "Last: Lexer" in own_project.requests[2].text
