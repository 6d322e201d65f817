"""When a loop takes a checkpoint, and `diff`, `restore` and `history --turn` on them."""

import json
import shutil
import subprocess
import sys

import pytest

from autoloop.core.arguments import Control, parse
from autoloop.core.attempt import Taken
from autoloop.core.commands import Verb
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.turn import Call, TurnEnding
from autoloop.hosts.catalog import HOSTS
from autoloop.loop.controller import Controller
from autoloop.system.process import process_of
from autoloop.workspace.checkpoints import project_files, take
from tests.controller.chat import Chat
from tests.support import DONE, git, new_repository


def lists(completed, step):
    return f"## Completed\n- [x] {completed}\n\n## Next Steps\n- [ ] {step}"


def text_of(chat, name):
    return (chat.root / name).read_text()


@pytest.fixture
def night(chat):
    """Iteration 1 destroys the person's uncommitted work, and the loop is then paused."""
    chat.write("src/app.py", "committed\n")
    git(chat.root, "add", "-A")
    git(chat.root, "commit", "-qm", "Begin")
    chat.write("src/app.py", "uncommitted\n")
    chat.write("notes.txt", "untracked\n")
    chat.start()
    chat.write("lexer.py", "one\n")
    chat.reply(lists("Lexer", "Parser"))
    chat.write("src/app.py", "overwritten\n")
    (chat.root / "notes.txt").unlink()
    chat.commands.pause(chat.state.id)
    chat.finish(lists("Parser", "Docs"))
    return chat


@pytest.fixture
def cli(night, monkeypatch, request):
    (night.root / "src").rename(night.root / "aside")
    invoke = request.getfixturevalue("autoloop")
    (night.root / "aside/app.py").rename(night.root / "src/app.py")
    return invoke


def test_diff_shows_an_iteration_or_the_whole_loop(night, cli):
    assert cli("diff", "1", "--stat").splitlines() == [
        "  deleted notes.txt  +0 -1",
        "  changed src/app.py  +1 -1",
        "2 files changed, +1 -2",
    ]
    assert "lexer.py" in cli("diff", "0")
    assert "app.py" not in cli("diff", "0")
    subprocess.run(["git", "apply", "-R"], cwd=night.root, input=cli("diff"), text=True, check=True)
    assert text_of(night, "src/app.py") == "uncommitted\n"
    assert "no checkpoint 7. It has iterations 0 to 1" in cli("diff", "7", code=1)
    assert night.state.ending.changes.deleted == ("notes.txt",)


def test_a_restore_takes_back_files_and_lists_tells_the_agent_and_can_be_undone(night, cli):
    night.edit("## Next Steps\n", "## Next Steps\n- [ ] Mine\n")
    status = git(night.root, "ls-files", "-s") + git(night.root, "log", "--all")
    said = cli("restore", "0")
    assert "added   notes.txt" in said
    assert "lists of completed and next steps went back" in said
    assert "autoloop restore --undo --loop 1" in said
    assert text_of(night, "src/app.py") == "uncommitted\n"
    assert text_of(night, "lexer.py") == "one\n"
    assert night.loop.completed == ("Lexer",)
    assert night.loop.next_steps == ("Mine", "Parser")
    assert git(night.root, "ls-files", "-s") + git(night.root, "log", "--all") == status

    cli("restore", "--undo")
    assert text_of(night, "src/app.py") == "overwritten\n"
    assert not (night.root / "notes.txt").exists()
    assert night.loop.completed == ("Lexer", "Parser")
    assert night.loop.next_steps == ("Mine", "Docs")
    message = night.resume()
    assert "has put files back" in message
    assert "src/app.py" in message
    assert "has put files back" not in night.reply("On it.")


def test_the_report_names_uncommitted_lines_that_were_written_over(night, cli):
    needs = {need["kind"]: need for need in json.loads(cli("report", "--json"))["needs"]}
    assert needs["overwritten"]["items"] == ["src/app.py"]
    cli(*needs["overwritten"]["commands"][0]["command"].split()[1:])
    assert text_of(night, "src/app.py") == "uncommitted\n"


def test_paths_are_from_the_current_folder_and_leave_the_lists(night, cli):
    cli("restore", "start", "app.py")
    assert text_of(night, "src/app.py") == "uncommitted\n"
    assert not (night.root / "notes.txt").exists()
    assert night.loop.completed == ("Lexer", "Parser")
    assert "no path inside" in cli("restore", "start", "../../x", code=2)
    assert "neither in that checkpoint" in cli("restore", "start", "ap.py", code=1)
    assert night.resume()


def test_it_works_after_the_end_and_for_an_older_loop(night, cli):
    night.commands.cancel(night.state.id)
    night.start("Another task")
    night.finish(DONE)
    assert "notes.txt" not in cli("diff", "--stat")
    cli("restore", "start", "--loop", "1")
    assert text_of(night, "notes.txt") == "untracked\n"
    assert not (night.root / "lexer.py").exists()


def test_it_is_refused_in_any_loops_turn_and_from_an_agents_shell(night, other, cli, monkeypatch):
    other.start("Something else")
    assert "Loop 2 is in mid-turn" in cli("restore", "0", "--loop", "1", code=1)
    other.commands.cancel(other.state.id)
    night.resume()
    assert "Pause it first: autoloop pause" in cli("restore", "0", code=1)
    monkeypatch.setenv(HOSTS["codex"].session_variable, "ses_a")
    assert "Only a person" in cli("restore", "0", code=1)
    assert text_of(night, "src/app.py") == "overwritten\n"


def test_no_turn_begins_during_a_restore_or_after_one_that_was_killed(chat):
    chat.start("Fix it --debounce 1000")
    chat.finish("Working.")
    request = Control(Verb.RESTORE, checkpoint="start")
    with chat.controller.restores.of(chat.state, request, chat.root) as restore:
        assert chat.idle(1) is None
        restore.run()
    assert chat.send()
    chat.finish("More.")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as restorer:
        dead = process_of(restorer.pid)
        restorer.communicate(b"\n")
    chat.controller.loops.amend(
        chat.state.id, lambda state: setattr(state.saving, "restorer", dead)
    )
    assert chat.send() is None
    assert "restore was cut off" in chat.state.ending.detail
    assert chat.resume()


def test_a_restore_that_fails_half_way_pauses_the_loop(chat, autoloop, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    chat.start("Fix it --debounce 1000")
    chat.finish("Working.")
    monkeypatch.setattr("autoloop.workspace.checkpoints.restore.write_out", full_disk)
    assert "No space left" in autoloop("restore", "start", code=1)
    assert chat.loop.reason == "error"


def test_work_since_a_restore_that_was_cut_off_comes_back_with_undo(night, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("autoloop.workspace.checkpoints.restore.write_out", lambda *_: open("/"))  # noqa: SIM115, PTH123
        cli("restore", "start", code=1)
    night.write("src/app.py", "a day's work\n")
    night.write("new", "mine\n")
    cli("restore", "0")
    cli("restore", "--undo")
    assert text_of(night, "src/app.py") == "a day's work\n"
    assert text_of(night, "new") == "mine\n"


def test_a_file_that_git_ignored_at_the_start_is_neither_shown_nor_deleted(chat, autoloop):
    chat.write(".gitignore", ".env\n")
    chat.write(".env", "only copy\n")
    chat.start()
    chat.write(".gitignore", "dist\n")
    git(chat.root, "add", "-A")
    chat.finish(DONE)
    autoloop("report", "--html", str(page := chat.root.parent / "report.html"))
    assert "only copy" not in autoloop("diff") + page.read_text()
    assert "Restored 1 file " in autoloop("restore", "start")
    assert text_of(chat, ".gitignore") == ".env\n"
    assert text_of(chat, ".env") == "only copy\n"


def test_a_restore_is_refused_while_a_loop_works_in_a_nested_project(night, cli):
    inner = Controller(new_repository(night.root / "inner"), night.controller.loops.database)
    Chat(inner, "ses_inner").start()
    assert "Loop 2 is at work in" in cli("restore", "start", code=1)


def test_a_path_may_reach_the_project_through_a_link(night, cli):
    link = night.root.parent / "link"
    link.symlink_to(night.root)
    cli("restore", "start", str(link / "notes.txt"))
    assert text_of(night, "notes.txt") == "untracked\n"


def test_a_read_only_folder_comes_back_with_its_files(chat, autoloop):
    folder = chat.write("sealed/a", "1").parent
    folder.chmod(0o555)
    chat.start()
    folder.chmod(0o755)
    shutil.rmtree(folder)
    chat.finish(DONE)
    autoloop("restore", "start")
    assert text_of(chat, "sealed/a") == "1"
    assert folder.stat().st_mode & 0o777 == 0o555


def test_a_turn_whose_checkpoint_failed_gets_the_next_one(chat, autoloop, monkeypatch):
    chat.start()
    with monkeypatch.context() as patch:
        patch.setattr(take, "try_checkpoint", lambda _: Taken(problem="the disk is full"))
        chat.write("half", "done\n")
        chat.commands.pause(chat.state.id)
        chat.finish("Working.")
    chat.resume()
    assert "added   half" in autoloop("diff", "0", "--stat")


@pytest.mark.parametrize("gap", ["pause", "limit"])
def test_what_a_person_writes_between_turns_is_saved_and_is_not_the_agents(chat, autoloop, gap):
    chat.start()
    if gap == "pause":
        chat.commands.pause(chat.state.id)
        chat.finish("Working.")
    else:
        chat.reply("Working.")
        chat.finish(ending=TurnEnding.FAILED, failure=Failure("Slow down", 429), tool=False)
    chat.write("mine", "by hand\n")
    chat.wait(3600)
    assert chat.resume() if gap == "pause" else chat.send()
    (chat.root / "mine").unlink()
    chat.finish(DONE)
    saved = autoloop("history", "1").split("can be restored:\n")[1].split()[0]
    autoloop("restore", saved)
    assert text_of(chat, "mine") == "by hand\n"


def test_a_turn_that_is_cancelled_has_its_checkpoint(chat, autoloop):
    chat.start()
    chat.write("half", "done\n")
    chat.commands.cancel(chat.state.id)
    (chat.root / "half").unlink()
    assert "added   half" in autoloop("diff", "0", "--stat")


def test_a_turn_with_no_tool_call_starts_no_process(chat, monkeypatch):
    chat.start()
    monkeypatch.setattr(subprocess, "Popen", None)
    assert chat.reply("Thinking.", tool=False)


@pytest.mark.parametrize(("written", "reason"), [("target/out", "repeating"), ("sub/lib.c", "")])
def test_ignored_output_is_no_work_and_work_in_a_nested_repository_is(chat, written, reason):
    chat.write(".gitignore", "target/\n")
    git(chat.write("sub/lib.c").parent, "init", "-q")
    chat.start()
    for number in range(3):
        chat.write(written, str(number))
        chat.reply("Built it.")
    assert chat.loop.reason == reason


def test_what_the_checks_write_is_not_the_agents_work(chat):
    chat.start('"Fix it" --debounce 0 --until-green --check "date +%N > coverage.xml; false"')
    for _ in range(3):
        chat.reply("Looked again.", changed_files=False)
    assert chat.loop.reason == "repeating"


def test_the_start_names_what_is_left_out_once_and_a_second_loop(chat, other, monkeypatch):
    monkeypatch.setattr(project_files, "MOST_FILE_BYTES", 1024**2)
    chat.write("dump.sql", "x" * (1024**2 + 1))
    chat.start()
    chat.reply("Working.")
    warning = "Checkpoints leave out dump.sql (over 1 MiB)."
    assert chat.notices.count(warning) == 1
    assert warning in chat.sent[0].label
    other.start("Something else")
    assert "Loop 1 works in this tree too" in other.notices[0]


def test_with_no_git_the_loop_runs_and_says_so(chat, autoloop, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert chat.start()
    assert "nothing can be restored: git is not on PATH" in chat.notices[-1]
    chat.finish(DONE)
    assert "has no checkpoints: git is not on PATH" in autoloop("restore", "start", code=1)


def test_checkpoints_that_are_gone_are_named_as_the_cause(night, cli):
    shutil.rmtree(night.controller.loops.database.checkpoint_folder)
    assert "pruned, or deleted" in cli("restore", "0", code=1)
    assert night.resume()
    night.finish(DONE)
    assert night.loop.reason == "done"


def test_a_turn_is_kept_whole_bounded_and_masked(chat, autoloop, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", secret := "sk-9f8e7d6c5b4a39281706")
    chat.start()
    calls = (Call("bash", "env", f"MY_API_KEY={secret}\n{'x' * 9000}"), *[Call("bash", "ls")] * 200)
    words = f"First words \x1b[2J{secret}.\n{'y ' * 50_000}\nRule: done\n\nLast words."
    chat.write("a", "1\n")
    chat.finish(words, calls=calls, model="big-model")
    text = autoloop("history", "1", "--turn", "0")
    for part in (
        "big-model, ses_a",
        "> bash env",
        "| First words",
        "| Rule: done",
        "added   a  +1",
    ):
        assert part in text
    assert "Last words." in text
    assert "\x1b" not in text
    assert len(text) < 25_000
    assert (
        json.loads(autoloop("history", "1", "--turn", "0", "--json"))["turns"][0]["commandsLeftOut"]
        == 121
    )
    assert secret.encode() not in chat.controller.loops.database.path.read_bytes()


def test_assumptions_are_collected_shown_and_handed_to_a_new_session(chat, other, autoloop):
    chat.start()
    chat.reply("Ported it. I assumed that dates are UTC. Tests pass.\n\n## Assumptions\n- None")
    chat.commands.pause(chat.state.id)
    chat.finish(f"**Assumptions:**\n- Python 3.11 is the oldest\n\n{lists('Port', 'Docs')}")
    assumed = ["I assumed that dates are UTC.", "Python 3.11 is the oldest"]
    assert [*chat.state.progress.assumptions] == assumed
    assert assumed[1] in autoloop("status")
    assert "- " + "\n- ".join(assumed) in other.resume()


@pytest.mark.parametrize(
    ("typed", "fields"),
    [
        ("diff", {}),
        ("diff 3 --stat --loop 2", {"checkpoint": "3", "stat": True, "loop": 2}),
        (
            'restore start src/a.py "my notes"',
            {"checkpoint": "start", "paths": ("src/a.py", "my notes")},
        ),
        ("restore --undo --loop=4", {"undo": True, "loop": 4}),
        ("history 2 --turn 0", {"loop": 2, "checkpoint": "0"}),
    ],
)
def test_the_slash_verbs_are_read(typed, fields):
    assert parse(typed) == Control(Verb(typed.split()[0]), **fields)


def test_a_sentence_is_a_task_and_a_doubtful_command_is_refused():
    for task in ("restore the backup", "diff the two logs"):
        assert parse(task).task == task
    for typed in ("restore", "restore 1 --undo", "restore 1 --hard", "diff 2 files and merge them"):
        with pytest.raises(UsageError):
            parse(typed)
