"""Small cases of the faults that the seeds of `sharing` have found."""

import json
import shlex
from unittest import mock

import pytest

from autoloop.core.turn import Call
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.verification import CheckClaim
from tests.controller import test_scores as scores
from tests.controller.test_plan_authors import PLAN, committed
from tests.controller.test_plans import BLOCKED, begin, dirt, do, read, subjects, ticks
from tests.controller.test_shared_repository import hook, posix
from tests.support import DONE, git, until

pytestmark = pytest.mark.slow

NEEDS_HELPER = '--check "test ! -f cart.py -o -f helper.py"'


def begin_with_uncommitted(chat, flags="", **files):
    begin(chat, plan=PLAN)
    chat.commands.cancel(chat.state.id)
    for name, text in files.items():
        chat.write(name, text)
    chat.start(f"--plan PLAN.md --debounce 0 {flags}")


def test_a_tangled_file_that_the_person_commits_in_another_form_holds_nothing_up(chat):
    begin_with_uncommitted(chat, notes="mine\n")
    assert do(chat, "notes", text="mine\nthe agent's \n") is None
    chat.write("notes", "mine\nthe agent's\n")
    git(chat.root, "add", "notes")
    git(chat.root, "commit", "-qm", "Notes")
    assert "Write the manual" in chat.resume()
    assert dirt(chat) == []


@posix
def test_no_commit_builds_on_an_untracked_file_that_it_does_not_name(chat):
    begin_with_uncommitted(chat, NEEDS_HELPER, **{"helper.py": "def round_cents(): ...\n"})
    assert do(chat, "cart.py", text="round_cents()\n") is None
    assert "would lack of helper.py" in chat.state.ending.detail


@posix
def test_no_commit_of_the_agents_own_builds_on_what_is_not_committed(chat):
    begin_with_uncommitted(chat, NEEDS_HELPER, **{"helper.py": "mine\n"})
    chat.write("cart.py", "import helper\n")
    git(chat.root, "add", "cart.py")
    git(chat.root, "commit", "-qm", "Cart")
    assert chat.reply(DONE, calls=(Call("bash", "git commit -m Cart"),)) is None
    assert "would lack of helper.py" in chat.state.ending.detail


def test_a_new_file_that_the_person_has_since_had_git_ignore_is_not_committed(chat):
    begin(chat, plan=PLAN)
    chat.commands.pause(chat.state.id)
    do(chat, "token", "More to do.")
    chat.write(".gitignore", "token\n")
    chat.resume()
    assert "Git ignores: token." in do(chat, "cart.py")
    chat.reply(DONE, changed_files=False)
    assert committed(chat) == ["PLAN.md", "cart.py"]


@posix
def test_a_stop_just_after_the_commit_takes_out_of_it_what_a_hook_has_swept_in(chat):
    begin_with_uncommitted(chat, notes="mine\n")
    hook(chat, "pre-commit", "git add -A")
    with chat.holding(CloseAttempt, lambda command, _: "commit" in command):
        do(chat, "cart.py")
        until(lambda: subjects(chat))
        chat.command("cancel")
    chat.send()
    assert committed(chat) == ["PLAN.md", "cart.py"]
    assert "?? notes" in dirt(chat)


def test_an_edit_before_a_lost_message_is_sent_again_stays_the_persons(chat):
    begin(chat, plan=PLAN)
    with mock.patch.object(chat.host, "send", return_value=False):
        chat.reply("More to do.")
    chat.write("notes", "mine\n")
    assert chat.idle(10)
    do(chat, "cart.py", BLOCKED)
    assert dirt(chat) == ["?? notes"]


def test_a_file_that_later_work_keeps_from_coming_back_has_its_own_command(chat, autoloop):
    begin(chat, plan="- [ ] T1 Cart\n- [ ] T2 Shop\n")
    do(chat, "cart.py", BLOCKED, "first\n")
    do(chat, "cart.py", text="second\n")
    command = autoloop("restore", "--task", "T1").split("in their place: ")[1].splitlines()[0]
    autoloop(*shlex.split(command)[1:])
    assert read(chat, "cart.py") == "first\n"


@posix
def test_the_report_has_a_command_for_the_files_of_a_try_that_was_taken_back(chat, autoloop):
    scores.begin(chat)
    scores.attempt(chat, "Add a font", 70, notes="written by the person during the turn\n")
    chat.command("cancel")
    chat.finish("Stopped.", tool=False)
    (tried,) = json.loads(autoloop("report", "--json"))["score"]["tries"]
    assert "+written by the person" in autoloop("diff", str(tried["iteration"]))
    autoloop(*shlex.split(tried["command"]["command"])[1:])
    assert read(chat, "notes") == "written by the person during the turn\n"


@pytest.mark.parametrize("added", ["", "the agent's\n"])
def test_uncommitted_lines_in_a_file_that_the_task_renames_wait_for_the_person(chat, added):
    begin(chat, plan=PLAN, notes="old\n")
    chat.commands.cancel(chat.state.id)
    chat.write("notes", "old\nmine\n")
    chat.start("--plan PLAN.md --debounce 0")
    git(chat.root, "mv", "notes", "remarks")
    chat.write("remarks", f"old\nmine\n{added}")
    assert chat.reply(DONE, changed_files=False) is None
    assert "uncommitted ones in notes, remarks." in chat.state.ending.detail


def test_a_commit_of_the_agents_that_the_person_has_amended_is_not_taken_back(chat):
    begin(chat, plan=PLAN)
    chat.write("cart.py", "the agent's\n")
    git(chat.root, "add", "cart.py")
    call = Call("bash", "git commit -m Cart", git(chat.root, "commit", "-m", "Cart"))
    chat.write("cart.py", "the agent's\nmine\n")
    git(chat.root, "commit", "-qa", "--amend", "--no-edit")
    assert chat.reply(BLOCKED, calls=(call,)) is None
    assert subjects(chat) == ["Cart"]


@posix
def test_a_file_from_while_the_checks_ran_comes_back_if_a_blocked_task_deleted_it(chat):
    begin(chat, '--check "test ! -f broken"', PLAN)
    with chat.holding(CheckClaim):
        do(chat, "broken")
        (chat.root / "notes").write_text("mine\n")
    chat.send()
    (chat.root / "notes").unlink()
    do(chat, "cart.py", BLOCKED)
    assert dirt(chat) == ["?? notes"]


@posix
def test_the_tasks_work_in_an_ignored_file_does_not_hide_what_its_commit_builds_on(chat):
    check = '--check "test -f helper.py || ! grep -qs helper cart.py lib/util.py"'
    chat.write(".git/info/exclude", "lib/\n")
    begin_with_uncommitted(chat, check, **{"helper.py": "mine\n"})
    chat.write("lib/util.py", "import helper\n")
    assert "Git ignores: lib/util.py." in do(chat, "cart.py", text="import helper\n")
    assert chat.reply(DONE, changed_files=False) is None
    assert "would lack of helper.py" in chat.state.ending.detail


def test_work_of_which_the_person_has_committed_a_part_is_not_taken_out(chat):
    middle = "a\nb\nc\nd\n"
    begin(chat, plan=PLAN, notes=middle)
    chat.commands.pause(chat.state.id)
    do(chat, "notes", "More to do.", f"first\n{middle}")
    git(chat.root, "commit", "-qam", "Mine now")
    chat.resume()
    assert do(chat, "notes", BLOCKED, f"first\n{middle}last\n") is None
    assert read(chat, "notes") == f"first\n{middle}last\n"


def test_uncommitted_lines_wait_for_the_person_after_the_agent_has_committed_a_rename(chat):
    begin(chat, plan=PLAN, notes="old\n")
    chat.commands.cancel(chat.state.id)
    chat.write("notes", "old\nmine\n")
    chat.start("--plan PLAN.md --debounce 0")
    git(chat.root, "mv", "notes", "remarks")
    git(chat.root, "commit", "-qm", "Rename")
    calls = (Call("bash", "git commit -m Rename"),)
    assert chat.reply(DONE, calls=calls, changed_files=False) is None
    assert "uncommitted ones in remarks." in chat.state.ending.detail


@pytest.mark.parametrize("place", ["server/.env", "other/settings"])
def test_an_ignored_file_that_comes_back_in_a_later_task_is_not_committed(chat, place):
    secret = "PASSWORD=correct-horse-battery\n"
    chat.write("app/.env", secret)
    begin(chat, plan="- [ ] One\n- [ ] Two\n", **{".gitignore": "app/.env\n", "app/a.py": "a\n"})
    git(chat.root, "mv", "app", "server")
    do(chat, "cart.py", "Moved.")
    (chat.root / "server/.env").unlink()
    do(chat, "cart.py", text="cart\n")
    chat.write(place, secret)
    do(chat, "manual.md")
    assert ticks(chat) == "xx"
    assert "correct-horse" not in git(chat.root, "log", "-p")
