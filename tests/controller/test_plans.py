"""A loop through a plan. The files, the checks, the hooks and git are real."""

import json

import pytest

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.failures import Failure
from autoloop.core.turn import Call, TurnEnding, TurnMark
from autoloop.loop.verification import TakeBaseline
from autoloop.run.controls import RunResult
from autoloop.statefile import disk
from tests.report.terminal import on_terminal
from tests.support import DONE, commit_files, done_as, edit, git

PLAN = """\
# Shop

Prices are in cents.

- [ ] T1 Add the cart
  - It holds lines, zebra-striped.
- [ ] T2 Add the checkout
  - Depends on: T1
  - It takes walrus cards.
- [ ] T3 Write the manual
"""
BLOCKED = "I need the bank's key.\n\n<promise>BLOCKED</promise>"


def begin(chat, flags="", plan=PLAN, name="PLAN.md", **files):
    commit_files(chat, {name: plan, **files})
    return chat.start(f"--plan {name} --debounce 0 {flags}")


def do(chat, file, words=DONE, text="work\n"):
    chat.write(file, text)
    return chat.reply(words)


def read(chat, name="PLAN.md"):
    return (chat.root / name).read_text()


def ticks(chat):
    return "".join(line[3] for line in read(chat).splitlines() if line.startswith("- ["))


def subjects(chat):
    return git(chat.root, "log", "--format=%s", "--reverse").splitlines()[1:]


def dirt(chat):
    return git(chat.root, "status", "--porcelain").splitlines()


def test_each_task_is_given_alone_proved_ticked_and_committed(chat, autoloop):
    first = begin(chat, '--check "test ! -f broken"')
    for part in (
        "Add the cart",
        "zebra",
        "Prices are in cents",
        "Write the manual",
        "Don't commit",
    ):
        assert part in first
    assert "walrus" not in first
    assert "committed on " in chat.notices[0]
    assert "planProgress: " in chat.text
    assert "0/3: T1 Add the cart" in chat.text

    second = do(chat, "cart.py", f"## Next Steps\n- [ ] T2 Add the checkout\n\n{DONE}")
    assert "walrus" in second
    assert "1/3" in second
    assert ticks(chat) == "x  "
    assert git(chat.root, "show", "--format=", "--name-only").split() == ["PLAN.md", "cart.py"]
    assert "Running. 1 of 3 tasks is done. Now: T2 Add the checkout." in autoloop("status")
    do(chat, "checkout.py")
    assert do(chat, "manual.md") is None

    assert len(chat.sent) == 3
    assert ticks(chat) == "xxx"
    assert dirt(chat) == []
    assert subjects(chat) == ["T1: Add the cart", "T2: Add the checkout", "T3: Write the manual"]
    assert RunResult(chat.state).exit_code == 0
    assert done_as(chat.state) == "nothing-broke"
    rows = json.loads(autoloop("report", "--json"))["tasks"]
    assert [(row["id"], row["outcome"], row["ending"]) for row in rows] == [
        (f"T{number}", "done", "nothing-broke") for number in (1, 2, 3)
    ]
    drop = rows[1]["command"]["command"]
    assert drop in on_terminal(autoloop)
    way_back = autoloop(*drop.split()[1:]).rpartition("autoloop ")[2]
    assert ticks(chat) == "x x"
    assert not (chat.root / "checkout.py").exists()
    autoloop(*way_back.split())
    assert ticks(chat) == "xxx"
    assert dirt(chat) == []


def test_a_commits_subject_has_no_mark_for_running_side_by_side(chat):
    begin(chat, plan="- [ ] T001 [P] [US1] Add the cart\n")
    do(chat, "cart.py")
    assert subjects(chat) == ["T001: [US1] Add the cart"]


def test_a_new_session_gets_the_plan_and_what_earlier_tasks_left(chat, other):
    begin(chat)
    do(chat, "cart.py", f"## For Later Tasks\n- Totals are integers\n\n{DONE}")
    chat.commands.pause(chat.state.id)
    chat.finish("Looking.", changed_files=False)
    told = other.resume()
    for part in ("walrus", "Prices are in cents", "- [x] T1 Add the cart", "Totals are integers"):
        assert part in told


def test_a_check_is_held_against_a_task_only_if_it_passed_before_but_all_must_pass_in_the_end(chat):
    begin(chat, '--check "test ! -f broken" --check "test -f extra"')
    assert "It passed before this task began" in do(chat, "broken")
    (chat.root / "broken").unlink()
    assert "walrus" in do(chat, "cart.py")
    do(chat, "checkout.py")
    assert "these checks still fail" in do(chat, "manual.md")
    assert "A check failed" in do(chat, "wrong")
    assert do(chat, "extra") is None
    assert chat.loop.reason == "done"
    assert subjects(chat)[-1] == "Make the checks pass"


def test_a_claim_with_no_change_is_questioned_and_then_waits_for_the_person(chat):
    begin(chat)
    assert "no file has changed" in chat.reply(DONE, changed_files=False)
    assert "walrus" in chat.reply(f"The cart is in shop.py already.\n\n{DONE}", changed_files=False)
    do(chat, "checkout.py")
    do(chat, "manual.md")
    assert ticks(chat) == " xx"
    assert chat.loop.reason == "set-aside"
    assert RunResult(chat.state).exit_code == 4
    assert "in shop.py already" in chat.notices[-1]
    sent = len(chat.sent)
    assert chat.resume(accept=True) is None
    assert ticks(chat) == "xxx"
    assert chat.loop.reason == "done"
    assert len(chat.sent) == sent
    assert dirt(chat) == []


def test_an_agent_that_only_says_done_gets_nothing_ticked(chat):
    begin(chat, "--stall off")
    while chat.reply(DONE, tool=False):
        pass
    assert ticks(chat) == "   "
    assert subjects(chat) == []
    assert chat.loop.reason == "set-aside"


def test_a_blocked_task_is_taken_out_with_what_needs_it_and_the_rest_goes_on(chat, autoloop):
    begin(chat, **{"shop.py": "one\n\n\n\n\ntwo\n"})
    chat.write("shop.py", "cart\n\n\n\n\ntwo\n")
    assert "Write the manual" in do(
        chat, "cart.py", f"## Completed\n- [x] Half a cart\n\n{BLOCKED}"
    )
    assert dirt(chat) == []
    assert chat.loop.completed == ()
    [notice] = (text for text in chat.notices if "is set aside" in text)
    assert "taken out of: cart.py, shop.py" in notice
    do(chat, "shop.py", text="one\n\n\n\n\nmanual\n")
    assert ticks(chat) == "  x"
    assert RunResult(chat.state).exit_code == 4
    assert chat.notices[-1].splitlines() == [
        "1 of 3 tasks is done. 1 needs your answer.",
        'Task T1 "Add the cart" asks:',
        "    I need the bank's key.",
        'To answer: /auto-loop resume --task T1 "your answer"',
        "T2 waits for T1.",
    ]
    assert "autoloop restore --task T1 --loop 1" in on_terminal(autoloop)

    autoloop("restore", "--task", "T1")
    assert read(chat, "shop.py") == "cart\n\n\n\n\nmanual\n"
    assert read(chat, "cart.py") == "work\n"
    told = chat.resume("The key is in the vault")
    for part in ("Add the cart", "in the vault", "back in the files", "bank's key"):
        assert part in told
    do(chat, "key.py")
    assert git(chat.root, "show", "--format=", "--name-only").split() == [
        "PLAN.md",
        "cart.py",
        "key.py",
        "shop.py",
    ]


@pytest.mark.parametrize("cause", ["refusals", "max", "guard"])
def test_what_sets_a_task_aside_counts_for_each_task(chat, cause):
    begin(chat, '--check "test ! -f broken" --max 2')
    for number in range(3):
        assert chat.state.work.attempt.task.id == "T1"
        if cause == "guard":
            told = chat.reply("Hm.", tool=False)
        else:
            file = {"refusals": "broken", "max": "more"}[cause]
            told = do(chat, file, f"Turn {number}." if cause == "max" else DONE, str(number))
    assert "Write the manual" in told
    assert dirt(chat) == []
    assert ", 1 left" in do(chat, "manual.md", "Going on.")


def test_three_set_aside_in_a_row_pause_the_plan(chat):
    begin(chat, plan="".join(f"- [ ] Step {letter}\n" for letter in "abcd"))
    for _ in range(3):
        told = chat.reply(BLOCKED)
    assert told is None
    assert chat.loop.reason == "set-aside"
    assert "Three tasks in a row" in chat.state.ending.detail
    assert "Step a" in chat.resume().partition("Rules")[0]


def test_a_limit_rolls_nothing_back_and_budgets_count_for_the_whole_plan(chat):
    begin(chat, "--duration 1h")
    chat.write("cart.py", "half")
    chat.finish(ending=TurnEnding.FAILED, failure=Failure("Slow down", 429))
    chat.wait(60)
    assert chat.send()
    assert read(chat, "cart.py") == "half"
    chat.wait(3600)
    assert do(chat, "cart.py") is None
    assert chat.loop.reason == "max-duration"
    assert ticks(chat) == "x  "
    assert subjects(chat) == ["T1: Add the cart"]
    assert "walrus" in chat.resume()


@pytest.mark.parametrize("is_announced", [True, False])
def test_the_agents_edits_of_other_tasks_are_undone_and_it_is_told(chat, is_announced):
    begin(chat)
    call = Call("bash", "sed -i 's/\\[ \\]/[x]/; /manual/d' *.md")
    if is_announced:
        chat.mid_turn.before_call(chat.state.id, call)
    chat.write("PLAN.md", PLAN.replace("[ ]", "[x]").replace("- [x] T3 Write the manual\n", ""))
    told = chat.reply("All ticked.", calls=(call,))
    assert read(chat) == PLAN
    assert "it has undone this" in told
    assert "no file has changed" in chat.reply(DONE, changed_files=False)


def test_the_agent_is_told_of_an_undone_edit_even_if_another_process_commits_meanwhile(
    chat, monkeypatch
):
    def replace_beside_a_run(path, old, new):
        if path.name == "PLAN.md":
            chat.controller.loops.amend(
                chat.state.id, lambda it: setattr(it.meter, "touched_at", 1)
            )
        return replace(path, old, new)

    begin(chat)
    replace = disk.replace
    monkeypatch.setattr(disk, "replace", replace_beside_a_run)
    chat.write("PLAN.md", PLAN.replace("[ ]", "[x]"))
    told = chat.reply("All ticked.", calls=(Call("bash", "sed -i 's/ ]/x]/' PLAN.md"),))
    assert read(chat) == PLAN
    assert told.count("ticked task T2") == 1
    assert sum("ticked task T2" in notice for notice in chat.notices) == 1


def test_the_person_may_edit_the_plan_in_the_very_turn_in_which_the_agent_does(chat):
    begin(chat)
    plan = chat.root / "PLAN.md"
    call = Call("edit", '{"path": "PLAN.md"}')
    edit(plan, "- [ ] T2", "- [ ] T9 Mine, and first\n- [ ] T2")
    chat.mid_turn.before_call(chat.state.id, call)
    edit(plan, "[ ] T1", "[x] T1")
    chat.wait(5)
    chat.mid_turn.before_call(chat.state.id, Call("bash", "pytest"))
    edit(plan, "[ ] T3", "[x] T3")
    chat.write("cart.py")
    assert "Mine, and first" in chat.reply(DONE, calls=(call,)).partition("The rules")[0]
    assert ticks(chat) == "x  x"
    assert git(chat.root, "show", "HEAD:PLAN.md") == PLAN.replace("[ ] T1", "[x] T1")


def test_rewording_the_present_task_reaches_the_agent_and_ticking_it_moves_on(chat):
    begin(chat)
    edit(chat.root / "PLAN.md", "zebra-striped", "tiger-striped")
    assert "tiger-striped" in do(chat, "cart.py")
    assert ticks(chat) == "   "
    edit(chat.root / "PLAN.md", "[ ] T1", "[x] T1")
    assert "walrus" in chat.reply("Working.")
    assert (chat.root / "cart.py").exists()
    assert subjects(chat) == []


def test_a_plan_that_can_no_longer_be_read_pauses_with_the_line(chat):
    begin(chat)
    edit(chat.root / "PLAN.md", "on: T1", "on: T7")
    assert chat.reply("Working.") is None
    assert "PLAN.md, line 7" in chat.state.ending.detail
    edit(chat.root / "PLAN.md", "T7", "T1")
    assert chat.resume()


def test_the_persons_uncommitted_work_stays_out_also_in_a_file_that_the_task_changed(chat):
    begin(chat, "--max 0 --only T3", **{"shop.py": "a\n\n\n\n\nb\n", "staged": "1\n"})
    chat.commands.cancel(chat.state.id)
    (
        chat.write("shop.py", "mine\n\n\n\n\nb\n"),
        chat.write("staged", "2\n"),
        chat.write("notes", "mine\n"),
    )
    git(chat.root, "add", "staged")
    chat.start("--plan PLAN.md --debounce 0")
    do(chat, "shop.py", text="mine\n\n\n\n\ncart\n")
    assert git(chat.root, "show", "HEAD:shop.py") == "a\n\n\n\n\ncart\n"
    assert dirt(chat) == [" M shop.py", "M  staged", "?? notes"]
    do(chat, "notes", text="the agent's\n")
    assert ticks(chat) == "x  "
    assert len(subjects(chat)) == 1
    assert chat.loop.reason == "error"
    assert "can't be told from uncommitted ones in notes" in chat.state.ending.detail


def test_what_the_checks_and_tools_leave_behind_is_no_work_and_in_no_commit(chat):
    begin(chat, '--check "date +%N > coverage.xml"')
    chat.write("coverage.xml", "the agent ran it too")
    assert "no file has changed" in do(chat, "__pycache__/a.pyc")
    do(chat, "cart.py")
    assert git(chat.root, "show", "--format=", "--name-only").split() == ["PLAN.md", "cart.py"]


def test_the_agents_own_commits_are_kept_or_taken_back_by_a_new_one(chat):
    begin(chat)
    for file, words in (("cart.py", DONE), ("checkout.py", BLOCKED)):
        chat.write(file, "work\n")
        git(chat.root, "add", "-A")
        git(chat.root, "commit", "-qm", f"Own {file}")
        chat.reply(words, calls=(Call("bash", f'git add -A && git commit -qm "Own {file}"'),))
    assert subjects(chat) == [
        "Own cart.py",
        "T1: Add the cart",
        "Own checkout.py",
        'Revert "Own checkout.py"',
    ]
    assert dirt(chat) == []
    assert not (chat.root / "checkout.py").exists()


def test_only_runs_one_task_of_a_json_plan(chat):
    stories = [{"id": f"US-{n}", "title": f"Story {n}", "passes": False} for n in (1, 2)]
    text = json.dumps({"userStories": stories}, indent=3)
    assert "Story 2" in begin(chat, "--only us-2", text, "prd.json").partition("Rules")[0]
    assert do(chat, "two.py") is None
    assert chat.loop.reason == "done"
    assert read(chat, "prd.json") == "true".join(text.rsplit("false", 1))


@pytest.mark.parametrize("case", ["off", "no repository"])
def test_with_no_commits_tasks_are_still_ticked(chat, case):
    chat.write("PLAN.md", PLAN)
    if case == "no repository":
        (chat.root / ".git").rename(chat.root.parent / "aside")
    chat.start(f"--plan PLAN.md --debounce 0 {'--commit off' if case == 'off' else ''}")
    assert ("nothing is committed" in chat.notices[0]) == (case == "no repository")
    assert "walrus" in do(chat, "cart.py")
    assert ticks(chat) == "x  "


def test_commit_on_gives_a_plain_loop_one_commit_at_its_end(chat):
    begin(chat)
    chat.commands.cancel(chat.state.id)
    chat.write("mine")
    assert "autoloop commits, with" in chat.start('"Fix $(the) parser" --commit on --debounce 0')
    do(chat, "lexer.py", "Working.")
    assert do(chat, "parser.py") is None
    assert chat.loop.reason == "done"
    assert subjects(chat) == ["Fix $(the) parser"]
    assert dirt(chat) == ["?? mine"]
    assert "Committed as" in chat.notices[-1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--plan nowhere.md", "There is no file nowhere.md"),
        ("--plan PLAN.md --only T9", "no task T9"),
        ("--plan PLAN.md --only T2", "waits for T1"),
        ("--plan PLAN.md --forever", "Leave out --forever"),
        ("--only T1 Fix it", "Add --plan"),
        ("--plan PLAN.md", "does not know who you are"),
    ],
)
def test_what_would_fail_in_the_night_is_refused_at_the_start(chat, flags, words):
    chat.write("PLAN.md", PLAN)
    git(chat.root, "config", "user.useConfigOnly", "true")
    with pytest.raises(UsageError, match=words):
        chat.start(flags)
    assert chat.controller.loops.recorded() == []


def test_a_second_loop_on_the_same_plan_is_refused_and_a_goal_file_suggests_one(chat, other):
    begin(chat)
    with pytest.raises(AutoloopError, match="Loop 1 is at work on this plan"):
        other.start("--plan PLAN.md")
    other.start("--file PLAN.md")
    assert "--plan PLAN.md" in other.notices[0]


@pytest.mark.parametrize("words", [DONE, BLOCKED])
def test_a_promise_in_the_persons_turn_between_two_tasks_ends_nothing(chat, words):
    begin(chat, "--check true")
    with chat.holding(TakeBaseline):
        assert do(chat, "cart.py", BLOCKED) is None
        assert chat.state.work.attempt is None
        chat.finish(TurnMark.INPUT, words, tool=False)
        assert chat.loop.active
    assert "Write the manual" in chat.send()
    assert ticks(chat) == "   "


def test_the_start_shows_the_first_tasks(chat):
    begin(chat, plan="- [x] T1 Lex\n" + "".join(f"- [ ] T{at} Port {at}\n" for at in range(2, 7)))
    assert "5 open.\n  T2 Port 2\n  T3 Port 3\n  T4 Port 4\n  and 2 more\n" in chat.notices[0]


def test_a_plan_in_doubt_starts_nothing(chat):
    with pytest.raises(UsageError, match="this is one task"):
        begin(chat, plan="# Fix login\n## Acceptance criteria\n- [ ] It works\n")


def test_task_masters_tag_is_kept_to_and_what_it_holds_back_is_not_run(chat):
    def tasks(*statuses):
        entries = enumerate(statuses, 1)
        return {"tasks": [{"id": at, "title": "Pay", "status": status} for at, status in entries]}

    name = ".taskmaster/tasks/tasks.json"
    plan = {"master": tasks("pending"), "cards": tasks("pending", "review", "pending")}
    current = {".taskmaster/state.json": '{"currentTag": "cards"}'}
    begin(chat, plan=json.dumps(plan), name=name, **current)
    do(chat, "one")
    chat.write(".taskmaster/state.json", '{"currentTag": "master"}')
    do(chat, "three")
    assert json.loads(read(chat, name)) == plan | {"cards": tasks("done", "review", "done")}
    assert subjects(chat) == ["1: Pay", "3: Pay"]
    assert "Not run until you change its status in the plan: 2 (review)." in chat.notices[-1]
