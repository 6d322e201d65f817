"""A loop with `--sandbox` never goes on in a host that is not confined."""

import os
from dataclasses import replace

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.core.turn import TranscriptSlice
from autoloop.core.world import Process
from autoloop.loop.commands import config
from autoloop.system.process import process_of

GONE = Process(os.getpid(), "an earlier process")


def write_config(text):
    config.user_file().parent.mkdir(parents=True, exist_ok=True)
    config.user_file().write_text(text)


def start_in_a_run(chat):
    chat.open(runner=process_of(os.getpid()), is_sandboxed=True)
    return chat.start('"Fix it" --sandbox --debounce 0')


def end_the_run_and_open_a_tui(chat):
    def lose_host(state):
        state.owner = replace(state.owner, host=GONE, runner=GONE)

    chat.controller.loops.amend(chat.state.id, lose_host)
    chat.open(runner=None, is_sandboxed=False)


@pytest.fixture
def paused(chat):
    """A TUI that is open on the paused loop of a run with a sandbox."""
    start_in_a_run(chat)
    chat.commands.pause(chat.state.id)
    chat.finish()
    end_the_run_and_open_a_tui(chat)
    chat.controller.recovery.take_ownership(chat.state.id, chat.owner)
    return chat


def test_the_agent_is_told_what_a_refused_write_looks_like(chat):
    assert '"Read-only file system"' in start_in_a_run(chat)


def test_a_tui_refuses_the_flag(chat):
    with pytest.raises(AutoloopError, match="autoloop run --sandbox"):
        chat.start('"Fix it" --sandbox')


def test_a_tui_says_that_the_default_is_not_for_it(chat):
    write_config("sandbox = true")
    assert "sandbox" not in chat.start()
    assert "There is no sandbox here" in chat.notices[0]


def test_a_run_that_is_not_confined_refuses_the_default(chat):
    write_config("sandbox = true")
    chat.open(runner=process_of(os.getpid()))
    with pytest.raises(AutoloopError, match="can't be confined"):
        chat.start()


def test_a_tui_does_not_resume_it(paused):
    with pytest.raises(AutoloopError, match="autoloop run --resume"):
        paused.resume()
    assert not paused.loop.active


def test_a_terminal_does_not_resume_it_through_a_tui(paused, autoloop):
    paused.controller.loops.database.add_listener(paused.owner.host, paused.owner)
    assert "runs in a sandbox" in autoloop("resume", code=1)
    assert not paused.loop.active


def test_an_edit_of_the_state_file_does_not_resume_it(paused):
    paused.edit("active: false", "active: true")
    assert not paused.loop.active
    assert "runs in a sandbox" in paused.notices[-1]


def test_a_host_that_resumes_the_turn_does_not_resume_it(chat):
    start_in_a_run(chat)
    end_the_run_and_open_a_tui(chat)
    reading = TranscriptSlice(True, None)
    chat.controller.recovery.inherit(chat.state.id, chat.owner, reading, host_resumed=True)
    assert chat.loop.reason == "host-restarted"


def test_a_tui_does_not_run_its_checks(paused):
    paused.set("--check 'touch ran'")
    paused.command("check")
    assert "autoloop check" in paused.answers[-1].text
    assert not (paused.root / "ran").exists()


def test_taking_it_out_of_the_state_file_has_to_be_accepted(paused):
    paused.edit("sandbox: true", "sandbox: false")
    with pytest.raises(AutoloopError, match="asks for: no sandbox"):
        paused.resume()
    assert paused.resume(accept=True)


def test_the_person_can_turn_it_off_while_the_loop_is_paused(paused):
    paused.set("--sandbox off")
    assert paused.resume()


def test_it_cannot_be_turned_on_under_a_running_loop(chat):
    chat.start()
    with pytest.raises(AutoloopError, match="Pause the loop first"):
        chat.set("--sandbox on")


def test_a_loop_of_an_earlier_release_can_be_given_one(chat):
    chat.start()
    chat.commands.pause(chat.state.id)
    chat.finish()

    def forget_it(state):
        state.terms.lock = {key: one for key, one in state.terms.lock.items() if key != "sandbox"}

    chat.controller.loops.amend(chat.state.id, forget_it)
    assert chat.resume()
    chat.commands.pause(chat.state.id)
    chat.set("--sandbox on")
    assert chat.state.terms.lock["sandbox"]


def test_a_projects_file_can_neither_turn_it_off_nor_add_paths(chat):
    write_config("sandbox = true")
    chat.write(config.PROJECT_FILE, "sandbox = false")
    assert config.load(chat.root).values["sandbox"]
    chat.write(config.PROJECT_FILE, 'sandbox-paths = ["/"]')
    with pytest.raises(AutoloopError, match="in your own config"):
        config.load(chat.root)


@pytest.mark.parametrize(
    ("value", "fix"),
    [('["data"]', "Write whole paths"), ("3", "Write whole paths"), ('"~/no"', "is not there")],
)
def test_a_bad_path_is_refused_with_the_fix(value, fix):
    write_config(f"sandbox-paths = {value}")
    with pytest.raises(AutoloopError, match=fix):
        config.sandbox_paths()
