"""What a person does with one task of a plan: read it, answer it, send it back and drop it."""

from autoloop.modes.plan import task_status
from tests.controller.test_plans import begin, do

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
