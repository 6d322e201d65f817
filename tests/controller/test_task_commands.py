"""What a person does with one task of a plan: read it, answer it, send it back and drop it."""

import re

import pytest

from autoloop.core.arguments import Control, parse, unparse
from autoloop.core.commands import Verb
from autoloop.modes.plan import task_status
from tests.controller.test_plans import begin, dirt, do, read, subjects, ticks
from tests.support import DONE, committed, edit, git

LOOSE = "- [ ] T1 Cart\n- [ ] T2 Till\n- [ ] T3 Manual\n"
QUESTION = "Which bank?\n\n1. The old one\n2. The new one\n3. Both"
ASKS = f"{QUESTION}\n\n<promise>BLOCKED</promise>"


def tasks(chat):
    found = task_status.of_all(chat.state, chat.controller.loops.database)
    return {one.task.id: one for one in found}


def statuses(chat):
    return [one.status for one in tasks(chat).values()]


def test_a_tasks_diff_has_all_its_iterations_and_nothing_else(chat, autoloop):
    begin(chat)
    do(chat, "cart.py", "Half way.")
    do(chat, "lines.py")
    do(chat, "checkout.py")
    listed = autoloop("diff", "--task", "t1", "--stat").split()
    assert [word for word in listed if "." in word] == ["cart.py", "lines.py"]
    assert "+work" in autoloop("diff", "--task", "T2")
    chat.command("diff --task T2 --stat")
    assert "checkout.py" in chat.answers[-1].text


def test_each_task_has_one_status_and_a_question_keeps_its_lines(chat, autoloop):
    begin(chat)
    do(chat, "cart.py", ASKS)
    do(chat, "manual.md")
    assert statuses(chat) == ["set-aside", "waiting", "done"]
    assert tasks(chat)["T1"].question == QUESTION
    assert [task.id for task in tasks(chat)["T2"].waits_for] == ["T1"]
    assert "cart.py" in autoloop("diff", "--task", "T1")


def command(chat, arguments):
    """Types a slash command, and returns the message that the agent then gets."""
    before = len(chat.sent)
    chat.command(arguments)
    assert len(chat.sent) == before + 1, chat.answers
    return chat.sent[-1].text


def finish_plan(chat, flags="", plan=LOOSE):
    begin(chat, flags, plan, **{"shop.py": "import os\n"})
    for name in ("cart", "till", "manual"):
        chat.write("shop.py", f"{read(chat, 'shop.py')}\n\ndef {name}():\n    return None\n")
        do(chat, f"{name}.py")
    assert chat.state.ending.ended


def test_an_answer_is_for_one_task_which_goes_on_from_its_work(chat):
    begin(chat)
    do(chat, "cart.py", ASKS)
    do(chat, "manual.md", ASKS)
    told = command(chat, 'resume --task t1 "Take 2"')
    assert f"You asked:\n{QUESTION}\n\nThe person answers:\nTake 2" in told
    assert "that work is back in the files" in told
    assert dirt(chat) == ["?? cart.py"]
    told = do(chat, "bank.py")
    assert committed(chat) == ["PLAN.md", "bank.py", "cart.py"]
    assert "walrus" in told
    assert "Take 2" not in told
    assert do(chat, "checkout.py") is None
    assert statuses(chat) == ["done", "done", "set-aside"]

    assert QUESTION in chat.resume()
    assert dirt(chat) == ["?? manual.md"]


def test_work_that_comes_back_is_weighed_as_the_agents_own(chat):
    begin(chat, '--check "test ! -f broken"', "- [ ] T1 Cart\n")
    do(chat, "broken", ASKS)
    chat.resume("Go on")
    assert "It passed before this task began" in do(chat, "cart.py")


def test_saved_work_that_no_longer_fits_is_shown_to_the_agent_and_stays_saved(chat, autoloop):
    begin(chat, plan=LOOSE, **{"shop.py": "old\n"})
    chat.write("shop.py", "with a cart\n")
    do(chat, "cart.py", ASKS)
    do(chat, "shop.py", text="with a till\n")
    do(chat, "manual.md")
    assert "-old\n+with a cart" in chat.resume()
    assert read(chat, "shop.py") == "with a till\n"
    assert any("changes to shop.py no longer fit" in text for text in chat.notices)
    do(chat, "lines.py", ASKS)
    assert "+with a cart" in autoloop("diff", "--task", "T1")
    assert "+with a cart" in chat.resume()
    assert dirt(chat) == ["?? cart.py", "?? lines.py"]


def test_saved_work_that_is_too_long_to_show_is_in_a_file_for_the_agent(chat):
    begin(chat, plan="- [ ] T1 Cart\n- [ ] T2 Till\n")
    do(chat, "shop.py", ASKS, "cart\n" * 5000 + "the end\n")
    do(chat, "shop.py", text="till\n")
    file = re.search(r"Read the rest in (.*)\.", chat.resume())[1]
    assert read(chat, file).endswith("+the end\n")
    assert dirt(chat) == []


def test_after_restore_task_the_agent_is_told_that_the_work_is_back(chat, autoloop):
    begin(chat, plan="- [ ] T1 Cart\n")
    do(chat, "cart.py", ASKS)
    autoloop("restore", "--task", "t1")
    told = chat.resume()
    assert "that work is back in the files" in told
    assert "taken back" not in told


def test_a_done_task_is_sent_back_after_the_end_with_the_same_checks_and_loop(chat, autoloop):
    finish_plan(chat, '--check "test ! -f broken"')
    number = chat.state.id
    assert "say why" in autoloop("resume", "--task", "T1", code=2)
    assert "autoloop run --resume" in autoloop("resume", "--task", "T1", "Round", code=1)
    assert chat.state.ending.ended

    assert "Round it down" in command(chat, "resume --task T1 Round it down")
    assert ticks(chat) == " xx"
    assert "A check failed" in do(chat, "broken")
    (chat.root / "broken").unlink()
    assert do(chat, "cart.py", text="rounded\n") is None
    assert chat.state.id == number
    assert chat.loop.reason == "done"
    assert dirt(chat) == []
    patch = autoloop("diff", "--task", "T1")
    assert [line for line in patch.splitlines() if re.match(r"[-+]\w", line)] == [
        "+rounded",
        "+def cart():",
    ]


def test_an_ended_loop_is_not_resumed_through_a_host_that_could_not_be_woken(chat, autoloop):
    begin(chat, plan="- [ ] T1 Cart\n")
    do(chat, "cart.py")
    loops = chat.controller.loops
    loops.database.add_listener(chat.owner.host, chat.owner)
    loops.amend(chat.state.id, lambda state: setattr(state.delivery, "transcript", "a.jsonl"))
    assert "autoloop run --resume" in autoloop("resume", "--task", "T1", "Round", code=1)


def test_accepting_one_task_that_needs_no_change_ticks_no_other(chat):
    begin(chat, plan="- [ ] T1 Cart\n- [ ] T2 Till\n")
    while chat.reply(DONE, changed_files=False):
        pass
    chat.command("resume --task t2 --accept")
    assert statuses(chat) == ["unchanged", "done"]
    accepted = next(said for said in chat.notices if "Accepted." in said)
    assert "T2 Till" in accepted
    assert "T1" not in accepted


def test_a_task_with_no_id_keeps_its_past_when_it_is_reworded(chat, autoloop):
    begin(chat, plan="- [ ] Add the cart to the shop\n")
    do(chat, "cart.py", ASKS)
    edit(chat.root / "PLAN.md", "the cart", "the big cart")
    assert "Take 2" in command(chat, 'resume --task 1 "Take 2"')
    assert dirt(chat) == [" M PLAN.md", "?? cart.py"]


def test_a_drop_is_committed_and_holds_until_the_task_is_sent_back(chat, autoloop):
    finish_plan(chat, '--check "test ! -f broken"')
    chat.write("mine", "uncommitted")
    assert "Checks now: 1/1 passing" in autoloop("restore", "--drop", "T2")
    assert subjects(chat)[-1] == 'Revert "T2 Till"'
    assert dirt(chat) == ["?? mine"]
    assert ticks(chat) == "x x"
    assert re.findall(r"def (\w+)", read(chat, "shop.py")) == ["cart", "manual"]
    assert "till" not in autoloop("diff")
    assert "2 of 3 tasks are done. 1 is dropped." in autoloop("status")

    command(chat, 'resume --task T1 "Again"')
    assert do(chat, "more.py") is None
    assert statuses(chat) == ["done", "dropped", "done"]

    assert "back in the files" in command(chat, 'resume --task T2 "After all"')
    do(chat, "coins.py")
    assert committed(chat) == ["PLAN.md", "coins.py", "shop.py", "till.py"]


def test_a_new_loop_on_the_plan_leaves_a_dropped_task_out(chat, autoloop):
    finish_plan(chat)
    autoloop("restore", "--drop", "T2")
    chat.write("PLAN.md", read(chat) + "- [ ] T4 Add the walrus\n")
    chat.start("--plan PLAN.md --debounce 0")
    assert do(chat, "walrus.py") is None
    assert ticks(chat) == "x xx"


def test_a_drop_is_undone_without_undoing_later_work(chat, autoloop):
    finish_plan(chat)
    autoloop("restore", "--drop", "T3")
    edit(chat.root / "shop.py", "import os", "import sys")
    autoloop("restore", "--undo")
    assert statuses(chat) == ["done"] * 3
    assert git(chat.root, "diff", "--stat", "HEAD~2", "HEAD") == ""
    assert git(chat.root, "diff", "--numstat").split() == ["1", "1", "shop.py"]


def test_a_drop_that_later_work_is_in_the_way_of_touches_nothing(chat, autoloop):
    begin(chat, plan=LOOSE)
    chat.write("cart.py", "work\n")
    do(chat, "shop.py", text="cart\n")
    do(chat, "shop.py", text="cart and till\n")
    do(chat, "manual.md")
    assert "Nothing was touched" in autoloop("restore", "--drop", "T1", code=1)
    assert dirt(chat) == []
    git(chat.root, "switch", "-qc", "other")
    assert "HEAD is on other" in autoloop("restore", "--drop", "T3", code=1)
    assert statuses(chat) == ["done"] * 3


def test_a_drop_that_breaks_a_check_takes_the_plans_proof_away(chat, autoloop):
    finish_plan(chat, '--check "test -f cart.py -o ! -f till.py"')
    assert "Checks now: 0/1 passing" in autoloop("restore", "--drop", "T1")
    assert chat.state.ending.grounds is None


def test_what_waits_for_a_dropped_task_says_so_and_can_be_dropped_too(chat, autoloop):
    begin(chat)
    do(chat, "cart.py", ASKS)
    do(chat, "manual.md")
    autoloop("restore", "--drop", "T1")
    assert "T2 waits for T1, which is dropped." in autoloop("status")
    assert "waits for T1" in autoloop("resume", "--task", "T2", code=2)
    assert chat.resume("Go on") is None
    autoloop("restore", "--drop", "T2")
    assert chat.loop.reason == "done"


def test_a_task_is_answered_or_sent_back_while_another_is_under_way(chat):
    begin(chat, plan=LOOSE)
    do(chat, "cart.py")
    do(chat, "till.py", ASKS)
    for task, note in (("T1", "Round"), ("T2", "Take 2"), ("T3", "In Welsh")):
        chat.command(f'resume --task {task} "{note}"')
    assert statuses(chat) == ["sent-back", "sent-back", "begun"]
    assert "In Welsh" in do(chat, "manual.md")
    assert "Round" in do(chat, "welsh.md")
    assert "Take 2" in do(chat, "round.py")
    assert do(chat, "bank.py") is None
    assert dirt(chat) == []


@pytest.mark.parametrize(
    "typed",
    [
        '--task T2 --loop 3 "a --accept"',
        '"a --accept" --task=T2 --loop 3',
        "--loop 3 --task T2 -- a --accept",
    ],
)
def test_the_flags_of_a_resume_stand_on_either_side_of_its_note(typed):
    request = Control(Verb.RESUME, "a --accept", task="T2", loop=3)
    assert parse(f"resume {typed}") == request
    assert parse(unparse(request)) == request
