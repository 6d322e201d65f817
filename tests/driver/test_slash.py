import pytest

from autoloop.demo.reply import Reply
from autoloop.loop.commands.check import CALLED_OFF
from autoloop.session.run_variables import FLAGS_VARIABLE, RUN_VARIABLE
from autoloop.system.process import FAMILY_MARK, process_of
from tests.driver.memory import BareHost
from tests.driver.world import idle_process
from tests.hosts.world import FINISH, shell
from tests.support import DONE, has_written, is_running

GOAL = "---\nchecks:\n  - file: out.txt\n---\nWrite out.txt\n"


def script_construction(project):
    (project.folder / "goal.md").write_text("Write out.txt\n")
    (project.folder / "draft").write_text(GOAL)
    project.script(shell("cp draft goal.md"), "Drafted.")


def test_construct_is_one_turn_that_ends_with_its_verdict_and_is_not_in_history(project, session):
    script_construction(project)
    session.control("construct")
    assert "out.txt" in session.line("Nothing has been started")
    assert "Do not do its task" in project.requests[0].text
    assert session.state is None
    assert len(project.requests) == 2
    assert project.database.history(project.folder) == []
    assert not any("Paused" in line or "Done at" in line for line in session.lines())
    assert not list(project.file.parent.glob("*.md"))


def test_construct_says_so_if_the_turn_wrote_no_checks(project, session):
    (project.folder / "goal.md").write_text("Write out.txt\n")
    session.control("construct")
    session.line("goal.md has no checks")
    assert session.state is None
    assert len(project.requests) == 1


def test_construct_gives_the_sessions_paused_loop_back(project, session):
    project.script("## Completed\n- [x] lexer")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    assert "loop is at work" in session.answer_to("construct")
    session.control("pause")
    before = session.stopped("paused")
    text = project.file.read_text()

    script_construction(project)
    session.control("construct")
    session.line("Nothing has been started")
    assert [(state.id, state.loop) for state in project.states()] == [(before.id, before.loop)]
    assert project.file.read_text() == text

    project.script(*FINISH)
    session.start("resume")
    assert session.stopped("done").loop.completed == ("lexer",)


def test_what_can_not_run_here_is_refused(project, session):
    assert "Not here." in session.answer_to("Fix it", unfit="Not here.")
    assert "No new one." in session.answer_to("Fix it --fresh", not_fresh="No new one.")
    session.chat.planning = True
    assert "Switch back first." in session.answer_to("construct")
    assert session.state is None
    assert project.requests == []


def test_init_writes_a_goal_and_check_runs_one_with_no_loop(project, session):
    assert "Wrote goal.md" in session.answer_to("init")
    (project.folder / "goal.md").write_text(GOAL)
    assert "The goal is valid" in session.answer_to("check --file goal.md --dry-run")
    assert "does not exist" in session.answer_to("check --file goal.md")
    assert session.chat.toasts[-1] == ""
    assert session.state is None
    assert project.requests == []


def test_a_cancel_ends_the_checks_that_the_person_asked_for(project, session):
    session.start('"Fix it" --max 0 --check "test -f slow && touch began && sleep 600"')
    session.stopped("max-iterations")
    (project.folder / "slow").touch()
    check = project.begin(project.adapter.command, session.id, "auto-loop", "check")
    project.until((project.folder / "began").exists)
    session.control("cancel")
    check.result(60)
    session.line(CALLED_OFF)


def test_set_changes_the_running_loop_and_reports_tell_of_it(project, session):
    assert "This session's next loop" in session.answer_to("settings")
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    state = session.in_phase("due")
    assert "This loop" in session.answer_to("settings")
    assert "Also in this project" in project.session().answer_to("status")
    session.control("set --debounce 0 --judge=off")

    assert session.stopped("done").loop.iteration == 1
    assert "The last one" in session.answer_to("status")
    for command in ("history", f"history {state.id}"):
        assert "Fix it" in session.answer_to(command)


def test_a_command_that_fails_says_why(project, session, monkeypatch):
    errors = [OSError("No space left"), KeyError("bug")]

    async def vet(*_):
        raise errors.pop(0)

    monkeypatch.setattr(project.adapter, "vet", vet)
    assert "That did not work: No space left" in session.answer_to("Fix it")
    assert "autoloop failed: KeyError('bug')" in session.answer_to("Fix it")
    project.logged("KeyError")
    assert len(project.notices(session.id)) == 2


@pytest.fixture
def runner(project, monkeypatch):
    """As `autoloop run`."""
    with idle_process() as runner:
        monkeypatch.setenv(RUN_VARIABLE, str(runner.pid))
        monkeypatch.setenv(FAMILY_MARK, f"{runner.pid}/{process_of(runner.pid).started}")
        monkeypatch.setenv(FLAGS_VARIABLE, "--debounce 0")
        project.open(BareHost)
        yield runner
        project.close()


def test_an_unattended_host_is_ended_when_its_runner_has_gone(project, runner):
    project.script(Reply(gate=project.gate()))
    project.session().start("Fix it")
    runner.communicate()
    assert project.process.wait(60) < 0


def test_a_pause_ends_the_check_that_the_loop_is_running(project, session):
    pid_file = project.folder / "pid"
    (project.folder / "verify.sh").write_text("test -f slow && echo $$ > pid && sleep 600\n")
    project.script(shell("touch slow"), DONE)
    session.start('"Fix it" --check "sh verify.sh"')
    project.until(lambda: has_written(pid_file))
    session.control("pause")
    session.stopped("paused")
    project.until(lambda: not is_running(pid_file))
