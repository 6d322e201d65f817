import errno
from unittest import mock

import pytest

from autoloop.core.errors import AutoloopError
from autoloop.core.turn import Background, TurnEnding
from autoloop.core.world import Traits
from autoloop.loop.controller import Controller
from autoloop.loop.rules.turn_rules import TurnRules
from autoloop.loop.sending import START_SECONDS
from autoloop.statefile import disk
from tests.support import DONE, edit

STEPS = "## Next Steps\n"


@pytest.fixture
def chat(chat):
    chat.start()
    return chat


def test_active_false_pauses_even_a_promise_and_true_resumes(chat):
    chat.edit("active: true", "active: false")
    assert chat.reply(f"## Completed\n- [x] a\n\n{DONE}") is None
    assert chat.loop.reason == "paused"
    assert chat.loop.completed == ("a",)
    chat.edit("active: false", "active: true")
    assert "The person has resumed the loop" in chat.send()
    assert "reason" not in chat.text


def test_pausing_and_resuming_within_a_turn_adds_no_message(chat):
    chat.edit("active: true", "active: false")
    chat.edit("active: false", "active: true")
    assert chat.send() is None
    assert "Iteration 1/25" in chat.reply("One.")


def test_an_edit_just_before_the_send_is_honoured_without_a_watcher(chat):
    chat.set("--debounce 1000")
    chat.finish("One.")
    edit(chat.file, "maxIterations: 25", "maxIterations: 0")
    assert chat.idle(1) is None
    assert chat.loop.reason == "max-iterations"


def test_an_edit_alone_makes_no_write(chat):
    typed = chat.text.replace("25", "30  # more").replace("\n", "\r\n")
    chat.save(typed)
    assert chat.text == typed
    assert "Iteration 1/30, 29 left" in chat.reply("One.")


def test_raising_the_limit_by_hand_grants_just_that(chat):
    chat.edit("maxIterations: 25", "maxIterations: 0")
    chat.reply("One.")
    chat.save(chat.text.replace("maxIterations: 0", "maxIterations: 2").replace("false", "true"))
    assert "Iteration 1/2," in chat.send()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("the parser", "Use tabs"),
        (STEPS, f"{STEPS}Use tabs\n"),
        (STEPS, f"{STEPS}\n## Mine\n- Use tabs\n"),
    ],
    ids=["task", "note", "section"],
)
def test_what_a_person_wrote_holds_off_done_until_it_has_been_shown_once(chat, old, new):
    chat.edit(old, new)
    assert "Use tabs" in chat.reply(DONE)
    assert "Use tabs" not in chat.reply("## Next Steps\n- [ ] x")
    assert "Use tabs" in chat.text
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_a_persons_step_stays_until_the_agent_reports_it(chat):
    chat.edit(STEPS, f"{STEPS}- Add docs\n")
    # Before it was shown the step, the agent can only have meant something older.
    message = chat.reply(f"## Completed\n- [x] Add docs\n{STEPS}- None\n\n{DONE}")
    assert "in the same words:\n```\n- [ ] Add docs" in message
    assert "still open" in chat.reply(
        f"## Completed\n- [x] Add docstrings\n{STEPS}- ship\n\n{DONE}"
    )
    assert chat.text.endswith(f"{STEPS}- Add docs\n- [ ] ship\n")
    chat.reply(f"## Completed\n- [x] add docs (in the README)\n\n{DONE}")
    assert chat.loop.reason == "done"


def test_an_old_item_that_merely_begins_like_a_persons_step_does_not_close_it(chat):
    chat.reply(old := "## Completed\n- [x] Add tests for the lexer")
    chat.edit(STEPS, f"{STEPS}- [ ] Add tests\n")
    chat.reply("One.")
    chat.reply(old)
    chat.reply(f"## Completed\n- [x] Add tests for the parser\n{STEPS}- [ ] Add tests")
    assert chat.state.progress.own_steps == ("Add tests",)


def test_a_step_that_sounds_like_nothing_can_be_reported(chat):
    chat.edit(STEPS, f"{STEPS}- [ ] No more warnings\n")
    chat.reply("One.")
    chat.reply(f"## Completed\n- [x] No more warnings\n\n{DONE}")
    assert chat.loop.reason == "done"


def test_old_notes_never_crowd_out_a_new_one(chat):
    chat.save(chat.text + "".join(f"Old note number {n}\n" for n in range(200)))
    chat.reply("One.")
    chat.reply("Two.", ending=TurnEnding.INTERRUPTED)
    assert "Use Postgres" in chat.resume("Use Postgres")
    chat.resume("Use Postgres")
    assert "Use Postgres" in chat.reply(DONE)


def test_a_buffer_that_never_reloads_can_reword_its_own_step(chat):
    buffer = chat.text
    chat.save(buffer + "- [ ] Drop the users table\n")
    chat.reply("One.")
    chat.save(buffer + "- [ ] Drop the users_tmp table\n")
    assert chat.loop.next_steps == ("Drop the users_tmp table",)


def test_a_long_step_is_closed_by_the_words_that_were_shown(chat):
    chat.edit(STEPS, f"{STEPS}- [ ] {'Add many docs, ' * 60}\n")
    (shown,) = (line for line in chat.reply("One.").split("\n") if "many docs" in line)
    chat.reply(f"## Completed\n{shown.replace('[ ]', '[x]')}\n\n{DONE}")
    assert chat.loop.reason == "done"


@pytest.mark.parametrize("closed", ["- [x] Add docs\n", ""], ids=["ticked", "removed"])
def test_a_person_can_close_their_own_step(chat, closed):
    chat.edit(STEPS, f"{STEPS}- [ ] Add docs\n")
    chat.edit("- [ ] Add docs\n", closed)
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_an_edit_during_a_wait_is_not_undone_when_the_turn_is_read_again(chat):
    turn = chat.finish(f"{STEPS}- [ ] a\n- [ ] b", background=(Background("1", "Research"),))
    chat.edit("- [ ] a\n", "")
    chat.observe(turn)
    assert chat.loop.next_steps == ("b",)


def test_unticking_a_completed_item_reopens_it(chat):
    chat.reply("## Completed\n- [x] lexer")
    chat.edit("[x] lexer", "[ ] lexer")
    assert "- [ ] lexer" in chat.reply(f"## Completed\n- [x] lexer\n\n{DONE}")


def test_a_stale_buffer_changes_only_what_the_person_changed(chat):
    chat.reply(f"{STEPS}- [ ] lexer\n- [ ] grammar")
    buffer = chat.text
    chat.reply(f"## Completed\n- [x] lexer\n{STEPS}- [ ] grammar\n- [ ] errors")
    chat.reply("Stopped.", ending=TurnEnding.INTERRUPTED)
    chat.save(buffer.replace("25", "40 # more").replace("- [ ] grammar\n", "- [ ] docs\n"))

    loop = chat.loop
    assert loop.active is False
    assert loop.reason == "interrupted"
    assert loop.iteration == 2
    assert loop.max_iterations == 40
    assert loop.completed == ("lexer",)
    assert loop.next_steps == ("errors", "docs")
    assert chat.state.progress.own_steps == ("docs",)
    assert "active: false\niteration: 2\nmaxIterations: 40 # more\n" in chat.text
    assert "stays paused" in chat.notices[-1]


def test_a_buffer_that_never_reloads_can_take_its_own_edits_back(chat):
    buffer = chat.text
    chat.save(buffer.replace("active: true", "active: false"))
    chat.reply("One.")
    chat.save(buffer)
    assert "resumed" in chat.send()


def test_a_buffer_that_never_reloads_does_not_add_a_finished_step_again(chat):
    buffer = chat.text + "- [ ] Add docs\n"
    chat.save(buffer)
    chat.reply("One.")
    chat.reply("## Completed\n- [x] Add docs")
    chat.save(buffer + "- [ ] Add tests\n")
    assert chat.loop.next_steps == ("Add tests",)


def test_a_second_buffer_undoes_nothing_that_the_first_saved(chat):
    buffer = chat.text
    chat.save(buffer.replace("active: true", "active: false") + "Use tabs\n")
    chat.reply("One.")
    chat.save(buffer.replace("the parser", "the lexer"))
    assert chat.loop.active is False
    assert chat.loop.task == "Fix the lexer"
    assert chat.loop.notes == ("Use tabs",)


def test_a_second_buffer_keeps_the_step_that_the_first_added(chat):
    buffer = chat.text
    chat.save(buffer + "- [ ] Add docs\n")
    chat.reply("One.")
    chat.save(buffer + "- [ ] Add tests\n")
    assert chat.loop.next_steps == ("Add docs", "Add tests")


@pytest.mark.parametrize("reply", [DONE, f"{STEPS}- [ ] ship"], ids=["promise", "progress"])
def test_a_save_that_lands_while_the_turn_is_being_decided_is_kept(chat, monkeypatch, reply):
    decide = TurnRules.decide

    def save_meanwhile(*facts):
        monkeypatch.setattr(TurnRules, "decide", decide)
        edit(chat.file, STEPS, f"{STEPS}- [ ] Add docs\n")
        return decide(*facts)

    monkeypatch.setattr(TurnRules, "decide", save_meanwhile)
    assert "Add docs" in chat.reply(reply)
    assert "Add docs" in chat.text


def test_a_pause_that_lands_while_the_message_is_being_recorded_stops_it(chat):
    def name_and_pause(digest):
        edit(chat.file, "active: true", "active: false")
        return digest

    chat.controller.loops.host = Traits(message_id=name_and_pause)
    assert chat.reply("One.") is None
    assert chat.loop.reason == "paused"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("true", "ture", 'line 2: active is "ture"'),
        ("ses_a", "ses_b", "line 5: sessionId is not this loop's. Write ses_a"),
        ("ses_a", "", "line 5: sessionId is not this loop's"),
        ("revision: 1", "revision: 99", "revision 99 is too old to merge, or from another loop"),
    ],
)
def test_a_fault_holds_the_loop_and_the_file_until_it_is_mended(chat, old, new, message):
    good = chat.text
    chat.edit(old, new)
    typed = chat.text
    turn = chat.finish(f"## Completed\n- [x] a\n\n{DONE}")
    assert chat.send() is None
    assert chat.text == typed
    assert chat.loop.active is True
    assert sum(message in notice for notice in chat.notices) == 1

    chat.save(good)
    assert "- [x] a" in chat.text
    chat.observe(turn)
    assert chat.loop.reason == "done"


def test_esc_during_a_hold_still_pauses(chat):
    chat.edit("25", "many")
    chat.reply("One.", ending=TurnEnding.INTERRUPTED)
    with pytest.raises(AutoloopError, match="line 4"):
        chat.resume()
    chat.edit("many", "30")
    assert chat.send() is None
    assert chat.loop.reason == "interrupted"
    assert chat.loop.max_iterations == 30


def test_a_removed_file_stops_the_loop_until_resume_restores_it(chat):
    chat.edit("active: true", "active: true # mine")
    chat.file.unlink()
    assert chat.reply(f"## Completed\n- [x] a\n\n{DONE}") is None
    assert chat.loop.reason == "file-removed"
    assert not chat.file.exists()
    assert chat.resume()
    assert "active: true # mine" in chat.text
    assert "- [x] a" in chat.text


def test_saving_an_old_buffer_does_not_bring_a_cancelled_loop_back(chat, controller):
    buffer = chat.text
    file = chat.file
    chat.commands.cancel(chat.state.id)
    file.write_text(buffer)
    assert controller.loops.synced() == []
    assert len(controller.loops.unknown_files()) == 1


def test_a_buffer_of_the_sessions_last_loop_is_not_merged_into_its_new_one(chat):
    buffer = chat.text
    chat.commands.cancel(chat.state.id)
    chat.start("Another task")
    chat.save(buffer)
    assert chat.loop.task == "Another task"
    assert "from another loop" in chat.state.document.problem


def test_a_read_only_folder_pauses_the_loop_and_loses_nothing(chat, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(disk, "replace", mock.Mock(side_effect=OSError(errno.EROFS, "Read-only")))
        assert chat.reply("## Completed\n- [x] a")  # the file is written after the message is sent
        assert chat.loop.reason == "error"
        assert "can't be written: Read-only" in chat.notices[-1]
        assert chat.reply("## Completed\n- [x] b") is None
        assert chat.resume() is None
    chat.wait(START_SECONDS)  # the message that was recorded may yet have been sent
    assert chat.resume()
    assert "- [x] a\n- [x] b" in chat.text


def test_a_message_waits_for_the_record_and_not_for_the_file(chat):
    file = chat.file
    loop = chat.state.id
    chat.reply("## Completed\n- [x] lexer")
    assert chat.controller.loops.database.state(loop).delivery.cursor == chat.sent[-1].id
    assert "lexer" not in file.read_text()
    chat.idle(0.25)
    assert "lexer" in file.read_text()


def test_a_save_before_the_file_has_caught_up_is_merged(chat):
    file = chat.file
    chat.reply("## Completed\n- [x] lexer")
    edit(file, "maxIterations: 25", "maxIterations: 30")
    assert "iteration: 0" in file.read_text()
    chat.idle(0.25)
    assert "maxIterations: 30" in file.read_text()
    assert "iteration: 1" in file.read_text()
    assert "- [x] lexer" in file.read_text()


@pytest.mark.parametrize("limit", [25, 30], ids=["untouched", "edited"])
def test_a_kill_before_the_file_has_caught_up_loses_no_turn_and_no_edit(chat, limit):
    file = chat.file
    chat.reply("## Completed\n- [x] lexer\n\n## Next Steps\n- [ ] docs")
    assert "lexer" not in file.read_text()
    edit(file, "maxIterations: 25", f"maxIterations: {limit}")
    loops = chat.controller.loops
    chat.controller = Controller(loops.root, loops.database)
    chat.controller.loops.clock = loops.clock
    chat.open()
    assert chat.send() is None
    assert "- [ ] docs" in chat.text
    assert chat.state.progress.own_steps == ()
    chat.wait(START_SECONDS)
    assert f"Iteration 2/{limit}" in chat.reply("## Completed\n- [x] parser")
    assert "- [x] lexer\n- [x] parser" in chat.text


def test_a_file_that_cannot_be_opened_holds_the_loop_and_cancel_still_works(chat):
    chat.file.unlink()
    chat.file.mkdir()
    assert chat.reply("One.") is None
    assert "can't be read" in chat.notices[-1]
    chat.commands.cancel(chat.state.id)
    assert chat.state.ending.ended


def test_only_its_own_write_is_no_news(chat):
    loops = chat.controller.loops
    chat.reply("One.")
    written = chat.text
    loops.database.clear_outbox(chat.state.id)
    assert not loops.has_news()
    for edited in (written.replace("25", "x"), written.replace("25", "30")):
        chat.file.write_bytes(edited.encode())
        assert loops.has_news()
        chat.refresh()
        loops.database.clear_outbox(chat.state.id)
        chat.file.write_bytes(written.encode())
        assert loops.has_news()
