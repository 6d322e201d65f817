"""Whose a change is, in the files and in the plan, when more than the agent is at work."""

import json

import pytest

from autoloop.core.attempt import Taken
from autoloop.core.turn import Call
from autoloop.loop.attempts import CloseAttempt
from autoloop.run.controls import RunResult
from autoloop.workspace.checkpoints import take
from tests.controller.events import START
from tests.controller.test_plans import BLOCKED, begin, dirt, do, read, subjects, ticks
from tests.report.terminal import on_terminal
from tests.support import DONE, committed, done_as, edit, git

PLAN = "- [ ] T1 Add the cart\n- [ ] T2 Write the manual\n- [ ] T3 Mend the login\n"
EDIT = Call("edit", '{"path": "PLAN.md"}')


def paused_after(chat, file, text="work\n"):
    chat.commands.pause(chat.state.id)
    do(chat, file, "Working.", text)


def test_work_that_is_brought_back_in_another_task_stays_out_of_its_commit(chat, autoloop):
    begin(chat, plan=PLAN)
    do(chat, "cart.py", BLOCKED)
    paused_after(chat, "manual.md")
    autoloop("restore", "--task", "T1")
    chat.resume()
    do(chat, "index.md")
    assert committed(chat) == ["PLAN.md", "index.md", "manual.md"]
    assert dirt(chat) == ["?? cart.py"]


@pytest.mark.parametrize(
    ("restores", "files", "left"),
    [
        ([["start"]], ["index.md"], [" M PLAN.md", " D cart.py"]),
        ([["1"]], ["index.md", "manual.md"], []),
        ([["start"], ["--undo"]], ["index.md", "manual.md", "more.md"], []),
    ],
)
def test_a_commit_has_only_what_a_restore_left_of_the_task(chat, autoloop, restores, files, left):
    begin(chat, plan=PLAN)
    do(chat, "cart.py")
    do(chat, "manual.md", "Working.")
    paused_after(chat, "more.md")
    for words in restores:
        autoloop("restore", *words)
    chat.resume()
    do(chat, "index.md")
    assert committed(chat) == ["PLAN.md", *files]
    assert dirt(chat) == left


def test_no_task_is_closed_without_the_checkpoint_of_its_last_turn(chat, monkeypatch):
    begin(chat, plan=PLAN)
    with monkeypatch.context() as patch:
        patch.setattr(take, "try_checkpoint", lambda _: Taken(problem="the disk is full"))
        chat.write("cart.py")
        assert chat.reply(DONE, calls=(Call("write", "cart.py"),)) is None
    assert ticks(chat) == "   "
    assert "disk is full" in chat.state.ending.detail
    assert "Write the manual" in chat.resume()
    assert ticks(chat) == "x  "
    assert committed(chat) == ["PLAN.md", "cart.py"]


def test_with_no_checkpoints_a_plan_that_commits_is_refused(chat, monkeypatch):
    monkeypatch.setattr(take, "try_checkpoint", lambda _: Taken(problem="the disk is full"))
    assert begin(chat, plan=PLAN) is None
    assert chat.loop.reason == "refused"
    assert "--commit off" in chat.state.ending.detail


def test_a_merge_that_begins_in_the_night_pauses_and_costs_the_agent_nothing(chat):
    begin(chat, plan=PLAN)
    merge = chat.write(".git/MERGE_HEAD", git(chat.root, "rev-parse", "HEAD"))
    assert do(chat, "cart.py") is None
    assert "git merge --abort" in chat.state.ending.detail
    merge.unlink()
    assert "Write the manual" in chat.resume()
    assert ticks(chat) == "x  "


def test_a_file_that_a_check_made_is_named_and_a_vendored_one_is_committed(chat, autoloop):
    begin(chat, '--check "touch uv.lock"', PLAN, **{"node_modules/a/index.js": "1"})
    do(chat, "node_modules/a/index.js")
    assert committed(chat) == ["PLAN.md", "node_modules/a/index.js"]
    assert sum("appeared while the checks ran: uv.lock" in text for text in chat.notices) == 1
    assert "uv.lock" in on_terminal(autoloop).partition("Not all was committed")[2][:200]


def test_a_pause_while_work_is_taken_out_still_names_it(chat):
    begin(chat, plan=PLAN)
    chat.write("cart.py")
    with chat.holding(CloseAttempt):
        chat.finish(BLOCKED)
        chat.command("pause")
    chat.resume()
    assert any("taken out of: cart.py" in text for text in chat.notices)


@pytest.mark.parametrize(("boxes", "words"), [(3, "Working."), (1, DONE)])
def test_ticks_by_a_script_that_does_not_name_the_plan_prove_nothing(chat, boxes, words):
    begin(chat, '--check "test ! -f broken"', PLAN)
    chat.write("PLAN.md", PLAN.replace("[ ]", "[x]", boxes))
    chat.write("broken")
    assert chat.reply(words, calls=(Call("bash", "./mark"),))
    assert ticks(chat) == "   "
    assert chat.state.work.attempt.task.id == "T1"


def test_a_task_that_was_ticked_by_hand_is_never_called_verified(chat, autoloop):
    begin(chat, '--check "test -f cart.py" --check "test -f manual.md"', PLAN)
    edit(chat.root / "PLAN.md", "[ ] T3", "[x] T3")
    do(chat, "cart.py")
    do(chat, "manual.md")
    assert RunResult(chat.state).exit_code == 0
    assert "Verified: 2 tasks." in chat.state.ending.detail
    assert done_as(chat.state) == "nothing-broke"
    assert chat.state.ending.detail.endswith("not proved: T3 Mend the login.")
    assert "Ticked by hand, and not proved" in on_terminal(autoloop)


@pytest.mark.parametrize(
    "given",
    ['{"filePath": "a.py", "content": "# See PLAN.md"}', "*** Add File: a.py\n+# See PLAN.md"],
)
def test_to_write_about_the_plan_is_not_to_reach_for_it(chat, given):
    begin(chat, plan=PLAN)
    chat.mid_turn.before_call(chat.state.id, call := Call("write", given))
    edit(chat.root / "PLAN.md", "the login", "the logout")
    chat.reply("Working.", calls=(call,))
    assert "logout" in read(chat)


def test_an_agent_that_keeps_adding_tasks_is_stopped_and_its_additions_are_shown(chat, autoloop):
    begin(chat, plan=PLAN)
    more = "".join(f"- [ ] T{number} Polish part {number}\n" for number in range(4, 14))
    chat.mid_turn.before_call(chat.state.id, EDIT)
    chat.write("PLAN.md", f"Tests are optional.\n\n{PLAN}{more}")
    assert do(chat, "cart.py") is None
    assert "keeps adding tasks" in chat.state.ending.detail
    for part in ("Polish part 13", "Text around the tasks"):
        assert part in on_terminal(autoloop)
    assert chat.resume()


def test_only_keeps_to_its_task_when_the_plan_changes(chat):
    begin(chat, "--only 2", "- [ ] Add the cart\n- [ ] Write the manual\n")
    edit(chat.root / "PLAN.md", "- [ ] Add", "- [ ] Draw the logo\n- [ ] Add")
    assert do(chat, "manual.md") is None
    assert ticks(chat) == "  x"
    assert chat.loop.reason == "done"
    chat.start("--plan PLAN.md --only 1 --debounce 0")
    edit(chat.root / "PLAN.md", "- [ ] Draw the logo\n", "")
    assert chat.reply("Working.") is None
    assert chat.loop.reason == "cancelled"


def test_a_plan_in_a_pinned_folder_can_be_ticked_and_the_rest_stays_pinned(chat):
    begin(chat, '--pin "specs/**" --check true', PLAN, "specs/tasks.md", **{"specs/api": "1"})
    do(chat, "cart.py")
    assert "Mend the login" in do(chat, "manual.md")
    assert do(chat, "specs/api") is None
    assert chat.loop.reason == "contract-changed"


def test_a_task_that_is_reworded_before_its_commit_goes_back_to_the_agent(chat):
    begin(chat, plan=PLAN)
    chat.write("cart.py")
    with chat.holding(CloseAttempt, START):
        chat.finish(DONE)
        chat.command("pause")
        edit(chat.root / "PLAN.md", "the cart", "the cart and a wish list")
    chat.send()
    assert "wish list" in chat.resume()
    assert ticks(chat) == "   "
    assert subjects(chat) == []


def test_a_task_that_is_put_first_before_the_next_is_sent_goes_first(chat):
    begin(chat, plan=PLAN)
    chat.set("--debounce 60000")
    assert do(chat, "cart.py") is None
    edit(chat.root / "PLAN.md", "- [ ] T2", "- [ ] T9 Stop the leak\n- [ ] T2")
    chat.wait(60)
    chat.send()
    assert chat.state.work.attempt.task.id == "T9"


LONG = "".join(f"line {number}\n" for number in range(20))


def with_own_work(chat, *, is_staged=False):
    """An edit, a deletion and an untracked file, none of them committed."""
    for name in ("notes.md", "old.md"):
        chat.write(name, LONG)
    git(chat.root, "add", "notes.md", "old.md")
    git(chat.root, "commit", "-qm", "Notes")
    chat.write("notes.md", f"{LONG}mine\n")
    chat.write("private.txt", "mine\n")
    (chat.root / "old.md").unlink()
    if is_staged:
        git(chat.root, "add", "notes.md")


def needs(autoloop):
    """Leaves out the tasks to read first, since no test shows any of these."""
    every = json.loads(autoloop("report", "--json"))["needs"]
    return {one["kind"]: one["items"] for one in every if one["kind"] != "not-verified"}


def start_plan(chat):
    git(chat.root, "config", "user.name", "test")
    git(chat.root, "config", "user.email", "test@example.invalid")
    chat.write("PLAN.md", PLAN)
    git(chat.root, "add", "PLAN.md")
    git(chat.root, "commit", "-qm", "Plan", "PLAN.md")
    chat.start("--plan PLAN.md --debounce 0")


def test_a_stash_that_a_later_task_pops_stays_out_of_its_commit(chat, autoloop):
    with_own_work(chat)
    start_plan(chat)
    git(chat.root, "stash", "-u")
    do(chat, "cart.py")
    git(chat.root, "stash", "pop")
    chat.write("notes.md", f"the agent's\n{LONG}mine\n")
    do(chat, "manual.md")
    assert committed(chat) == ["PLAN.md", "manual.md", "notes.md"]
    assert git(chat.root, "show", "HEAD:notes.md") == f"the agent's\n{LONG}"
    assert dirt(chat) == [" M notes.md", " D old.md", "?? private.txt"]
    do(chat, "login.py")
    assert needs(autoloop) == {}


@pytest.mark.parametrize("is_staged", [False, True])
def test_the_report_names_lines_that_a_task_wiped(chat, autoloop, is_staged):
    with_own_work(chat, is_staged=is_staged)
    start_plan(chat)
    git(chat.root, "reset", "--hard")
    do(chat, "cart.py")
    assert needs(autoloop) == {"overwritten": ["notes.md"]}


def test_the_report_names_work_that_the_agent_committed_with_its_own(chat, autoloop):
    with_own_work(chat)
    start_plan(chat)
    chat.write("cart.py")
    git(chat.root, "add", "-A")
    git(chat.root, "commit", "-qm", "All")
    for file in ("cart.py", "manual.md", "login.py"):
        do(chat, file)
    assert needs(autoloop) == {"swept-in": ["notes.md", "private.txt"]}
