"""The one turn in which an agent drafts a goal file's checks."""

import pytest

from autoloop.core.loop import Reason
from autoloop.run.controls import RunResult


def construct(chat):
    chat.write("goal.md", "---\nchecks: [test -f fixed]\n---\nFix the parser\n")
    chat.commands.start(chat.origin(), chat.controller.goals.construction(chat.root, ""))
    assert "goal.md" in chat.send()
    return chat.state.id


def test_it_ends_with_a_verdict_and_leaves_the_sessions_stopped_loop_alone(chat):
    chat.start("Fix it --max 0")
    chat.finish("## Completed\n- [x] Lots")
    before = chat.state
    file = chat.file
    text = chat.text
    number = construct(chat)
    assert file.read_bytes().decode() == text
    chat.finish("Drafted.")
    assert chat.notices[-1].startswith("The goal is valid")
    database = chat.controller.loops.database
    assert RunResult(database.state(number)).exit_code == 0
    assert [chat.state] == [before] == database.history(chat.root)


@pytest.mark.parametrize(
    ("reason", "code"), [(Reason.INTERRUPTED, 130), (Reason.PAUSED, 130), (Reason.ERROR, 1)]
)
def test_one_that_is_cut_short_is_no_success(chat, reason, code):
    number = construct(chat)
    database = chat.controller.loops.database
    chat.commands.pause(number, reason)
    assert RunResult(database.state(number)).exit_code == code
    assert "may be unfinished" in chat.notices[-1]
    assert "interrupt" in [item.kind for item in database.outbox(chat.root)]
