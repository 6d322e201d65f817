"""A loop that moves to a new session for each iteration."""

import os

import pytest

from autoloop.core.arguments import Control, parse
from autoloop.core.commands import Verb
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.turn import Background, TurnEnding
from autoloop.loop.attempts import CloseAttempt
from autoloop.system.process import process_of
from tests.support import DONE, commit_files, edit


def move(chat, session):
    assert chat.host.wants_session
    chat.host.spare_sessions.append(session)
    told = chat.send()
    assert chat.session == session
    return told


def test_a_new_session_is_told_no_more_as_the_loop_grows(chat):
    chat.start("--fresh --debounce 0 --max 100 Fix it")
    sizes = []
    for number in range(100, 160):
        chat.finish(f"## Completed\n- [x] Part {number} works\n## Next Steps\n- [ ] More")
        sizes.append(len(told := move(chat, f"ses_{number}")))
    assert sizes[29] == sizes[59] < 2 * sizes[1]
    for words in ("Fix it", "iteration 60/100", "Part 159", "The earlier ones are in .opencode"):
        assert words in told
    assert "sessionId: ses_159" in chat.text


def test_a_pause_while_the_session_is_made_wins(chat):
    chat.start("--fresh --debounce 0 Fix it")

    async def renew(session, title):
        chat.commands.pause(chat.state.id)
        return "ses_new"

    chat.host.renew = renew
    assert chat.reply("One.") is None
    assert chat.loop.reason == "paused"
    assert chat.loop.session == "ses_a"


@pytest.mark.parametrize("is_run", [True, False])
def test_a_run_that_cuts_off_the_old_sessions_last_turn_is_not_taken_for_esc(chat, is_run):
    chat.open(runner=process_of(os.getpid()) if is_run else None)
    chat.start("--fresh --debounce 0 Fix it")
    chat.finish("One.")
    assert chat.host.wants_session
    chat.host.wants_session = False
    chat.finish(tool=False, ending=TurnEnding.INTERRUPTED)
    assert chat.loop.active == is_run
    assert chat.host.wants_session == is_run


def test_a_pause_before_the_new_sessions_first_message_wins(chat, monkeypatch):
    chat.start("--fresh --debounce 0 Fix it")
    loops = chat.controller.loops
    file = chat.file
    save = loops.database.save

    def save_as_the_person_pauses(state):
        save(state)
        if state.loop.session == "ses_new" and state.loop.active:
            edit(file, "active: true", "active: false")

    monkeypatch.setattr(loops.database, "save", save_as_the_person_pauses)
    chat.host.spare_sessions.append("ses_new")
    assert chat.reply("One.") is None
    chat.session = "ses_new"
    assert chat.send() is None
    assert chat.loop.reason == "paused"


def test_a_retry_and_a_last_turn_make_no_session(chat):
    chat.start("--fresh --debounce 0 --max 0 Fix it")
    chat.finish(ending=TurnEnding.FAILED, failure=Failure("Overloaded", 529))
    chat.wait(60)
    assert "cut off by a failure" in chat.send()
    chat.finish("One.")
    assert chat.loop.reason == "max-iterations"
    assert not chat.host.wants_session


def test_a_loop_stays_in_the_session_in_which_a_subagent_still_runs(chat):
    chat.start("--fresh --debounce 0 Fix it")
    turn = chat.finish("One.", background=(Background("sub", "a long search"),))
    chat.wait(601)
    chat.observe(turn)
    assert "no longer waited for" in chat.send()


def test_a_run_keeps_its_model_only_for_its_own_host(chat):
    chat.start()
    kept = []
    for host, model in (("one", "small"), ("one", ""), ("two", "")):
        chat.controller.choices.keep_run(chat.state.id, host, "", model)
        kept.append(chat.state.terms.run_model)
    assert kept == ["small", "small", ""]


def test_a_save_from_a_buffer_of_an_earlier_session_is_merged(chat):
    chat.start("--fresh --debounce 0 Fix it")
    opened = chat.text
    chat.finish("One.")
    move(chat, "ses_b")
    chat.save(opened.replace("Fix it", "Fix both"))
    assert chat.loop.task == "Fix both"
    assert chat.loop.session == "ses_b"
    assert chat.state.document.problem == ""


def test_a_note_from_a_terminal_reaches_every_later_session(chat):
    chat.start("--fresh --debounce 0 Fix it")
    chat.commands.resume_from_outside(chat.state.id, Control(Verb.RESUME, "Use tabs"))
    for session in ("ses_b", "ses_c"):
        chat.finish("One.")
        assert "Use tabs" in move(chat, session)


@pytest.mark.parametrize("flag", ["--images -1", "--images 1.5", "--display sidebar"])
def test_a_bad_value_is_refused(flag):
    with pytest.raises(UsageError, match=f"{flag.split()[0]} needs"):
        parse(f"{flag} Fix it")


def begin_plan(chat):
    commit_files(chat, {"PLAN.md": "- [ ] Lexer\n- [ ] Parser\n"})
    chat.start("--plan PLAN.md --fresh --debounce 0")


def test_a_session_that_is_cleared_during_a_commit_gets_no_other_message(chat):
    begin_plan(chat)
    with chat.holding(CloseAttempt):
        chat.finish(DONE)
        assert chat.controller.sending.give_up_session(chat.state.id)
        chat.edit("fresh: true", "fresh: false")
        assert not chat.host.wants_session
    assert chat.send() is None
    assert "Parser" in move(chat, "ses_b")
    assert chat.reply("One.")


def test_a_resume_goes_on_in_a_session_that_an_earlier_host_has_cleared(chat):
    begin_plan(chat)
    with chat.holding(CloseAttempt):
        chat.finish(DONE)
        assert chat.controller.sending.give_up_session(chat.state.id)
        chat.commands.pause(chat.state.id)
    chat.send()
    assert "Parser" in chat.resume()


def test_no_session_is_cleared_before_the_claim_stands_or_while_work_is_taken_out(chat):
    begin_plan(chat)
    assert not chat.controller.sending.give_up_session(chat.state.id)
    with chat.holding(CloseAttempt):
        chat.finish("I need a key.\n\n<promise>BLOCKED</promise>")
        assert not chat.controller.sending.give_up_session(chat.state.id)


def test_the_last_tasks_session_is_not_cleared(chat):
    begin_plan(chat)
    chat.finish(DONE)
    move(chat, "ses_b")
    with chat.holding(CloseAttempt):
        chat.finish(DONE)
        assert not chat.controller.sending.give_up_session(chat.state.id)
