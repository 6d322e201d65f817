"""Each rule, and which one wins when two apply."""

from dataclasses import replace
from unittest import mock

import pytest

from autoloop.core.failures import Failure
from autoloop.core.turn import Background, TranscriptSlice, Turn, TurnEnding, TurnMark
from autoloop.loop.sending import START_SECONDS
from tests.support import DONE

BLOCKED = "I need a key.\n\n<promise>BLOCKED</promise>"
AGENT = Background("1", "Research")
SERVER = Background("2", "npm run dev", is_shell=True)


@pytest.mark.parametrize(
    ("reply", "facts", "reason"),
    [
        (DONE, {}, "done"),
        (DONE, {"ending": TurnEnding.INTERRUPTED}, "interrupted"),
        (DONE, {"ending": TurnEnding.REJECTED}, "interrupted"),
        (DONE, {"planning": True}, "plan-mode"),
        (DONE, {"ending": TurnEnding.FAILED, "failure": Failure("Boom", 400)}, "error"),
        (DONE, {"ending": TurnEnding.INTERRUPTED, "background": (AGENT,)}, "interrupted"),
        (DONE, {"background": (SERVER,)}, "done"),
        (f"{DONE}\n\n{BLOCKED}", {}, "blocked"),
        (f"## Next Steps\n- [ ] docs\n\n{DONE}", {}, "max-iterations"),
        ("Going on.", {}, "max-iterations"),
    ],
)
def test_the_last_allowed_turn(chat, reply, facts, reason):
    chat.start("Fix it --max 0")
    assert chat.reply(f"## Completed\n- [x] a\n\n{reply}", **facts) is None
    assert chat.loop.reason == reason
    assert chat.loop.completed == ("a",)
    if reason == "done":
        assert not chat.file.exists()
    else:
        assert "active: false\n" in chat.text
        assert f"reason: {reason}\n" in chat.text
        assert "/auto-loop resume" in chat.notices[-1]


@pytest.mark.parametrize(
    ("reply", "tool", "why"),
    [
        (f"## Next Steps\n- [x] a\n- [ ] b\n\n{DONE}", True, "has an unchecked step"),
        (f"STATUS: IN_PROGRESS\n{DONE}", True, "status as in progress"),
        (DONE, False, "not used a tool yet"),
        (f"`{DONE}`", True, "on a line of its own"),
        ("STATUS: COMPLETE", True, "on a line of its own"),
    ],
)
def test_the_continuation_says_why_a_promise_did_not_count(chat, reply, tool, why):
    chat.start()
    assert why in chat.reply(reply, tool=tool)
    assert "DONE" in chat.notices[-1]
    assert why not in chat.reply("Going on.")
    chat.reply(DONE, tool=False)
    assert chat.loop.reason == "done"


def test_a_step_left_open_earlier_does_not_refuse_a_promise(chat):
    chat.start()
    chat.reply("## Next Steps\n- [ ] docs", TurnMark.TOOL_CALL, DONE)
    assert chat.loop.reason == "done"


def test_max_counts_continuations(chat):
    chat.start("Fix it --max 3 --debounce 0")
    while chat.reply("Going on."):
        pass
    assert len(chat.sent) == 4
    assert chat.loop.iteration == 3
    for limit in (6, 9):
        chat.resume()
        while chat.reply("Going on."):
            pass
        assert len(chat.sent) == limit + 1
        assert chat.loop.max_iterations == limit


def test_ralph_ignores_both_promises(chat):
    chat.start("Fix it --ralph --debounce 0")
    assert chat.reply(DONE)
    assert chat.reply(BLOCKED)


def test_a_loop_that_began_in_plan_mode_pauses_only_on_going_back_to_it(chat):
    chat.start(planning=True)
    assert chat.reply("A plan.", planning=True)
    assert chat.reply("Building.")
    chat.reply("A plan.", planning=True)
    assert chat.loop.reason == "plan-mode"


def test_completed_items_accumulate_and_next_steps_are_replaced(chat):
    chat.start()
    chat.reply("## Completed\n- [x] Add C\n## Next Steps\n- [ ] b\n- [ ] c")
    chat.reply(
        "## Completed\n- [x] **add C**.\n- [x] Add C++", TurnMark.TOOL_CALL, "Completed:\n- b"
    )
    assert chat.loop.completed == ("Add C", "Add C++", "b")
    assert chat.loop.next_steps == ("c",)
    chat.reply("## Next Steps\n- [ ] d\n- [ ] c")
    assert chat.text.endswith("- [x] b\n\n## Next Steps\n- [ ] d\n- [ ] c\n")


def test_a_turn_is_decided_once_however_often_it_is_reported(chat):
    chat.start()
    turn = chat.finish("One.")
    assert chat.send()
    for _ in range(2):
        chat.observe(turn)
        assert chat.send() is None
    assert len(chat.sent) == 2
    assert chat.loop.iteration == 1


def test_the_debounce_delays_and_never_drops(chat):
    chat.start("Fix it --debounce 2000")
    chat.wait(0.5)
    chat.finish("Quick.")
    assert chat.keeps_turn
    assert chat.idle(1.25) is None
    assert "Iteration 1/25" in chat.idle(0.25)


def test_a_clock_that_is_set_back_does_not_stall_the_loop(chat):
    chat.start("Fix it")
    chat.wait(-3600)
    assert chat.reply("One.")


def test_background_work_delays_a_promise_and_spends_no_iteration(chat):
    chat.start()
    assert chat.reply(DONE, background=(AGENT,)) is None
    assert chat.loop.active
    assert "Research" in chat.notices[-1]
    assert "Iteration 1/25" in chat.reply(DONE, TurnMark.INPUT, "It found a bug.")


def test_after_ten_minutes_the_loop_names_the_job_and_waits_for_it_no_more(chat):
    chat.start()
    turn = chat.finish("Started the server.", background=(SERVER,))
    chat.wait(599)
    chat.observe(replace(turn, background=None))
    assert chat.send() is None
    chat.wait(1)
    chat.observe(replace(turn, background=None))
    assert "npm run dev" in chat.send()
    assert "npm run dev" not in chat.reply("Going on.", background=(SERVER,))
    assert sum("Waiting" in notice for notice in chat.notices) == 1


def crash_in_sending(chat, *, has_arrived):
    """Ends a turn, and then the driver's process as it sends the next message."""
    deliver = chat.host.send

    async def send(*message):
        if has_arrived:
            await deliver(*message)
        raise SystemExit

    with mock.patch.object(chat.host, "send", send), pytest.raises(SystemExit):
        chat.finish("One.")
    chat.open()


def test_a_message_that_a_crash_cut_off_is_sent_again_as_it_was(chat):
    chat.start()
    crash_in_sending(chat, has_arrived=False)
    recorded = chat.state.delivery.unconfirmed
    chat.observe(Turn("older", (TurnMark.TOOL_CALL, DONE)))
    assert chat.send() is None
    chat.wait(START_SECONDS)
    chat.send()
    assert chat.sent[-1] == recorded
    assert chat.loop.iteration == 1


def test_a_message_that_did_arrive_before_a_crash_is_not_sent_again(chat):
    chat.start()
    crash_in_sending(chat, has_arrived=True)
    chat.wait(START_SECONDS)
    assert "Iteration 2/25" in chat.reply("Two.")


def test_a_message_that_starts_no_turn_is_a_failure(chat):
    chat.start()
    chat.wait(START_SECONDS)
    chat.observe(None)
    assert chat.send() is None
    assert chat.loop.reason == "error"
    assert "started no turn" in chat.notices[-1]


def test_the_recap_holds_a_refusal_that_the_agent_has_not_answered(chat):
    chat.start()
    chat.reply(f"## Next Steps\n- [ ] docs\n\n{DONE}")
    recap = chat.mid_turn.compacting(chat.state.id, TranscriptSlice(True, None))
    for words in ("Fix the parser", "Rules of the loop", "- [ ] docs", "unchecked step"):
        assert words in recap
    chat.reply("## Next Steps\n- [ ] ship")
    assert chat.state.briefing.recap == recap
