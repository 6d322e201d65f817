"""Budgets and the no-progress guards."""

import pytest

from autoloop.core.budget import Usage
from autoloop.core.turn import Background, Call, HostActivity, TranscriptSlice, TurnMark
from tests.support import DONE

HAND_OFF = "may be your last turn"
DOLLAR = Usage(
    input=600, output=200, reasoning=100, cache_read=70, cache_write=30, cost=1, requests=1
)


def spend(chat, usage=DOLLAR, reply="Going on."):
    return chat.reply(reply, usage=((f"request{len(chat.sent)}", usage),))


@pytest.mark.parametrize(
    ("flag", "reason", "left"),
    [
        ("--cost 3", "max-cost", "$2.00"),
        ("--tokens 3k", "max-tokens", "2,000 tokens"),
        ("--duration 3m", "max-duration", "2m"),
    ],
)
def test_a_budget_asks_for_a_hand_off_stops_and_is_granted_again(chat, flag, reason, left):
    def turn():
        chat.wait(60)
        return spend(chat)

    chat.start(f"Fix it {flag}")
    second = turn()
    third = turn()
    assert f"Budget left: {left}." in second
    assert HAND_OFF not in second
    assert HAND_OFF in third
    assert turn() is None
    assert chat.loop.reason == reason

    chat.wait(9999)  # paused time is not active time
    assert HAND_OFF not in chat.resume()
    assert bool(turn()) is True
    assert bool(turn()) is True
    assert turn() is None
    assert chat.loop.reason == reason


def test_ten_dimes_use_up_a_dollar(chat):
    chat.start("Fix it --cost 1 --debounce 0")
    while spend(chat, Usage(input=1, cost=0.1)):
        pass
    assert len(chat.sent) == 10


def test_the_last_iteration_is_asked_for_a_hand_off(chat, other):
    assert HAND_OFF in other.start("Fix it --max 0")
    assert HAND_OFF not in chat.start("Fix it --max 2 --debounce 0") + chat.reply("One.")
    assert HAND_OFF in chat.reply("Two.")


def test_a_promise_counts_in_the_turn_that_passes_a_budget(chat):
    chat.start("Fix it --cost 0.5")
    spend(chat, reply=DONE)
    assert chat.loop.reason == "done"


def test_a_request_is_counted_once_however_it_is_reported(chat):
    chat.start()
    for _ in range(2):
        chat.mid_turn.spend(chat.state.id, "request1", DOLLAR, is_work=True)
    spend(chat)
    assert chat.state.meter.usage == DOLLAR


def test_chatting_while_paused_spends_no_budget(chat):
    chat.start("Fix it --max 0")
    chat.reply("One.")
    chat.mid_turn.spend(chat.state.id, "chat", DOLLAR, is_work=True)
    chat.reply(TurnMark.INPUT, "Paris.", usage=(("chat", DOLLAR),))
    assert chat.state.meter.usage == Usage()


def test_a_budget_also_ends_the_turn_that_a_pause_lets_finish(chat, controller):
    chat.start("Fix it --tokens 500")
    chat.commands.pause(chat.state.id)
    chat.mid_turn.spend(chat.state.id, "one", DOLLAR, is_work=True)
    chat.mid_turn.enforce_limits(chat.state.id)
    assert chat.loop.reason == "max-tokens"
    assert "interrupt" in [item.kind for item in controller.loops.database.outbox(chat.root)]


def test_no_turn_starts_once_the_time_has_run_out_in_a_wait(chat):
    chat.start("Fix it --duration 1m --debounce 90000")
    assert chat.reply("One.") is None
    chat.wait(90)
    assert chat.send() is None
    assert chat.loop.reason == "max-duration"


def test_a_cost_budget_with_no_prices_pauses_and_can_be_swapped_for_tokens(chat):
    chat.start("Fix it --cost 5 --debounce 0")
    assert spend(chat, Usage(input=10)) is None
    assert chat.loop.reason == "no-prices"
    assert "can't be enforced" in chat.notices[-1]
    chat.set("--cost off --tokens 1k")
    chat.resume()
    assert spend(chat, Usage(input=10))


def test_forever_has_no_limit_and_no_done_but_keeps_the_guards(chat):
    assert DONE not in chat.start("--forever --debounce 0 Tidy up")
    for _ in range(30):
        assert "no end" in chat.reply(DONE)
    while chat.reply("Nothing to do.", tool=False):
        pass
    assert chat.loop.reason == "stalled"
    assert chat.loop.count == "32"


IDLE = {"tool": False}
POLL = {"changed_files": False, "tool_results": ("same",)}
READ = {"changed_files": False}


@pytest.mark.parametrize(
    ("flags", "same_words", "facts", "reason", "turns", "nudge"),
    [
        ("", False, IDLE, "stalled", 3, "not using any tool"),
        ("--stall 5", False, IDLE, "stalled", 5, "not using any tool"),
        ("--stall 1", False, IDLE, "stalled", 2, "not using any tool"),
        ("--stall off", True, IDLE, "repeating", 3, "repeat a reply"),
        ("", True, READ, "repeating", 3, "repeat a reply"),
        ("", False, POLL, "polling", 3, "return what they did before"),
        ("--poll 4", False, POLL, "polling", 4, "return what they did before"),
    ],
)
def test_a_guard_nudges_once_and_then_stops(chat, flags, same_words, facts, reason, turns, nudge):
    chat.start(f'"Fix it" --debounce 0 {flags}')
    while chat.reply("Nothing to do." if same_words else f"Reply {len(chat.sent)}", **facts):
        pass
    assert chat.loop.reason == reason
    assert len(chat.sent) == turns
    assert [nudge in send.text for send in chat.sent] == [False] * (turns - 1) + [True]
    chat.resume()
    assert chat.reply("Nothing to do.", **facts)


@pytest.mark.parametrize(
    ("flags", "events", "facts"),
    [
        ("", ("Fixed one more.",), {"tool_results": ("same",)}),
        ("", (), READ),
        ("", (TurnMark.INPUT, "Noted."), IDLE),
        ("--poll off", (), POLL),
        ("--ralph", ("Nothing to do.",), IDLE),
    ],
    ids=["short-and-productive", "mute-reading", "steered", "poll-off", "ralph"],
)
def test_what_trips_no_guard(chat, flags, events, facts):
    chat.start(f'"Fix it" --debounce 0 {flags}')
    assert all(chat.reply(*events, **facts) for _ in range(8))
    assert not any("Otherwise the loop stops" in send.text for send in chat.sent)


def test_waiting_on_background_work_trips_no_guard(chat):
    chat.start()
    for number in range(6):
        turn = chat.finish("Waiting.", background=(Background(str(number), "build"),), **POLL)
        chat.wait(600)
        chat.observe(turn)
        assert chat.send()


def test_a_nudge_that_works_starts_the_count_again(chat):
    chat.start()
    for _ in range(3):
        assert chat.reply("Hm.", **IDLE)
        assert chat.reply("Well.", **IDLE)
        assert chat.reply("Fixed one.")


@pytest.mark.parametrize("writes", [True, False])
def test_with_no_checkpoints_calls_that_differ_count_as_work(chat, writes, monkeypatch):
    monkeypatch.setenv("PATH", "")
    chat.start()
    for number in range(4):
        if chat.loop.active:
            call = Call("bash", f"echo {number if writes else 0} >> output.txt")
            chat.reply("Added a line.", changed_files=False, calls=(call,))
    assert chat.loop.reason == ("" if writes else "repeating")


def test_compactions_in_a_row_pause_unless_there_is_work_between(chat):
    chat.start()
    for number in range(5):
        chat.mid_turn.compacting(chat.state.id, TranscriptSlice(True, None))
        chat.mid_turn.spend(chat.state.id, f"work{number}", DOLLAR, is_work=True)
    for number in range(3):
        assert chat.loop.active
        chat.mid_turn.compacting(chat.state.id, TranscriptSlice(True, None))
        chat.mid_turn.spend(chat.state.id, f"summary{number}", DOLLAR, is_work=False)
    assert chat.loop.reason == "compacting"


def test_the_time_budget_ends_a_turn_that_is_in_a_tool(chat):
    chat.start("Fix it --duration 1h")
    chat.wait(3600)
    chat.mid_turn.attend(chat.state.id, HostActivity(runs_tool=True), 0, False)
    assert chat.loop.reason == "max-duration"


def test_the_clock_runs_until_the_turn_that_a_pause_lets_finish_has_ended(chat, other):
    for session in (chat, other):
        session.start("Fix it --duration 1h")
        session.commands.pause(session.state.id)
    chat.wait(60)
    other.reply("One.")
    chat.wait(3600)
    chat.mid_turn.attend(chat.state.id, HostActivity(runs_tool=True), 0, False)
    assert chat.loop.reason == "max-duration"
    assert other.state.meter.spent(chat.now).max_duration == 60


def test_a_stopped_loop_still_pays_for_the_jobs_that_it_left_running(chat):
    chat.start("Fix it --cost 1")
    chat.finish("Started.", background=(Background("helper", "Dig"),))
    chat.commands.pause(chat.state.id)
    for job, reason in (("", "paused"), ("helper", "max-cost")):
        chat.mid_turn.spend(chat.state.id, f"by {job}", DOLLAR, is_work=True, background=job)
        chat.mid_turn.enforce_limits(chat.state.id, job)
        assert chat.loop.reason == reason


@pytest.mark.parametrize("is_shell", [True, False], ids=["shell", "subagent"])
def test_idling_beside_one_long_job_trips_no_guard(chat, is_shell):
    chat.start()
    for _ in range(8):
        turn = chat.finish("Still running.", background=(Background("1", "CI", is_shell),), **IDLE)
        if chat.state.waiting.delay:
            chat.wait(600)
            chat.observe(turn)
        assert chat.send()


def test_one_response_with_no_figures_does_not_pause_a_priced_loop(chat):
    chat.start("Fix it --cost 5 --debounce 0")
    assert spend(chat)
    assert spend(chat, Usage.estimate(100, 100))
