import json
import subprocess
import sys

import pytest

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.turn import TurnEnding
from autoloop.system.process import process_of
from tests.support import DONE, STATE_FILE


def plant(controller, text):
    path = controller.loops.root / STATE_FILE
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_start_echoes_what_it_understood(chat):
    chat.start('"Fix it" --max 3 --ralph')
    assert chat.notices == [f'Started "Fix it" (max 3, ralph). State: {STATE_FILE}']
    assert "forceLoop: true" in chat.text


def test_a_loop_needs_nothing_on_path(chat, monkeypatch):
    monkeypatch.setenv("PATH", "")
    chat.start()
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_starting_over_a_stopped_loop_sends_it_to_history(chat, controller):
    chat.start("First --max 0")
    with pytest.raises(AutoloopError, match="/auto-loop cancel"):
        chat.start("Second")
    chat.reply("## Completed\n- [x] a")
    chat.start("Second")
    assert chat.state.file == STATE_FILE
    assert chat.loop.completed == ()
    assert controller.loops.database.last_ended(chat.root).loop.completed == ("a",)


def test_resume_with_an_unquoted_note_does_not_replace_the_stopped_loop(chat):
    chat.start("resume the upload feature --max 0")
    chat.reply("One.")
    with pytest.raises(AutoloopError, match="put it in quotes"):
        chat.start("resume use postgres")
    assert "resume the upload feature" in chat.text


def test_another_sessions_stopped_loop_moves_aside(chat, other):
    chat.start("First --max 0")
    chat.reply("One.")
    other.start("Second")
    assert other.state.file == STATE_FILE
    assert chat.state.file == ".opencode/auto-loop.ses_a.local.md"
    assert "First" in chat.resume()
    assert "Second" in other.text


def test_a_new_loop_leaves_an_unknown_file_alone(chat, controller):
    planted = plant(controller, "# Not even a state file")
    chat.start()
    chat.reply(DONE)
    assert chat.loop.reason == "done"
    assert planted.read_text() == "# Not even a state file"


def test_resume_with_several_to_choose_from_lists_them(chat, other, controller):
    for session in (chat, other):
        session.start("Task --max 0")
        session.reply("One.")
    with pytest.raises(AutoloopError, match=r"(?s)ses_a.*ses_b"):
        chat.commands.resume(chat.origin(session="ses_c"), Control(Verb.RESUME))


def test_a_note_with_headings_stays_a_note(chat):
    chat.start()
    chat.reply("One.", ending=TurnEnding.INTERRUPTED)
    assert "> - [ ] x" in chat.resume("## Completed\n## Next Steps\n- [ ] x")
    assert chat.loop.task == "Fix the parser"
    assert chat.loop.next_steps == ()


@pytest.mark.parametrize(
    ("header", "count"),
    [
        (
            "active: true\niteration: 4\nmaxIterations: 9\nsessionId: ses_old\ndebounceMs: 2000",
            "5/9",
        ),
        (
            'active: true\niteration: 1\nsession_id: "null"\nmax_iterations: 20\nstarted_at: x',
            "2/20",
        ),
        ("# by hand", "1/25"),
    ],
    ids=["opencode-auto-loop", "ralph-loop", "hand-written"],
)
def test_resume_adopts_an_unknown_file(chat, controller, header, count):
    plant(controller, f"---\n{header}\n---\n\nWrite the docs\n")
    assert controller.loops.synced() == []
    assert "Write the docs" in chat.resume()
    assert chat.loop.count == count
    assert chat.loop.session == "ses_a"
    assert header.split("\n")[-1] in chat.text
    chat.reply(DONE)
    assert chat.loop.reason == "done"
    assert not chat.file.exists()


def test_ralph_loops_zero_limit_is_not_guessed_at(chat, controller):
    planted = plant(controller, text := "---\nactive: true\nmax_iterations: 0\n---\nTask\n")
    with pytest.raises(AutoloopError, match=r"line 3: .* Write another number, or unlimited"):
        chat.resume()
    assert planted.read_text() == text


def test_status_from_a_subfolder(chat, autoloop):
    assert "No loop in" in autoloop("status")
    chat.start("Fix \x1b[2Jit --debounce 0")
    chat.reply("## Completed\n- [x] a\n## Next Steps\n- [ ] b")
    assert "Running at iteration 1/25.\nTask: Fix [2Jit\n" in autoloop("status", color=True)
    (loop,) = json.loads(autoloop("status", "--json"))["loops"]
    assert loop["state"] == "running"
    assert loop["iteration"] == 1
    assert loop["nextSteps"] == ["b"]
    chat.reply(DONE)
    assert "The last one: Done at iteration 1/25" in autoloop("status")


def test_status_outside_git_finds_the_folder_with_the_loop(chat, autoloop):
    chat.start()
    (chat.root / ".git").rename(chat.root / "not git")
    (chat.root.parent / ".git").mkdir()  # an empty one is no repository
    assert "Running" in autoloop("status")


def test_status_pauses_a_loop_whose_host_has_gone(chat, autoloop):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as host:
        chat.open(process=process_of(host.pid))
        chat.start()
        assert "Running" in autoloop("status")
        host.communicate(b"\n")
    assert "The host stopped" in autoloop("status")
    assert "active: false" in chat.text


def test_with_several_loops_a_verb_needs_a_session_unless_only_one_fits(chat, other, autoloop):
    chat.start()
    other.start()
    assert 'ses_b: "Fix the parser". Running' in autoloop("pause", code=2)
    autoloop("pause", "--session", "ses_a")
    assert chat.loop.active is False
    assert other.loop.active is True
    autoloop("pause")
    autoloop("cancel", "--session", "ses_b")
    assert chat.loop.reason == "paused"
    assert other.loop.reason == "cancelled"
    assert "no loop to cancel" in autoloop("cancel", "--session", "ses_c", code=1)


def test_an_agents_shell_can_only_stop_its_own_loop(chat, autoloop):
    chat.start()
    autoloop("cancel", "--session", "ses_a", env={"OPENCODE_SESSION_ID": "ses_b"}, code=1)
    autoloop("pause", env={"OPENCODE_SESSION_ID": "ses_a"})
    assert "Only a person" in autoloop("resume", env={"OPENCODE_SESSION_ID": "ses_a"}, code=1)
    assert chat.loop.reason == "paused"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "task is missing"),
        (["Fix it", "--max", "many"], 2, "--max needs a whole number"),
        (["--resume", "--max", "3"], 2, "keeps its settings"),
        (["--resume"], 1, "no loop to resume"),
        (["Fix it", "--host", "opencode"], 1, "opencode is not on PATH"),
    ],
)
def test_run_refuses_before_it_starts_a_host(autoloop, arguments, code, message):
    assert message in autoloop("run", *arguments, code=code, env={"PATH": ""})
