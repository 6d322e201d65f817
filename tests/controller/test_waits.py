"""Failures that pass, silence, and prompts."""

import time

import pytest

from autoloop.core.failures import Failure
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.turn import Background, HostActivity, TurnEnding
from autoloop.loop import headlines
from autoloop.report import status
from autoloop.system import clock
from tests.support import DONE

NPM = PermissionPrompt("p1", "ses_a", "shell npm install")
OUTSIDE = PermissionPrompt("p2", "ses_a", "external_directory /etc", is_off_limits=True)
QUESTION = PermissionPrompt("p3", "ses_a", "Which?", is_question=True)


def fail(chat, *facts, **more):
    chat.finish(tool=False, ending=TurnEnding.FAILED, failure=Failure(*facts, **more))
    return wait_of(chat)


def wait_of(chat):
    """The seconds for which the next message is put off, or None."""
    delay = chat.state.waiting.delay
    assert not chat.keeps_turn
    return delay.until - chat.now if delay else None


def message_after(chat, seconds):
    """The driver sends it by itself, and no sooner."""
    assert chat.idle(seconds - 0.5) is None
    return chat.idle(0.5)


def attend(chat, silent_for=0, unattended=False, **activity):
    return chat.mid_turn.attend(chat.state.id, HostActivity(**activity), silent_for, unattended)


def interrupts(chat):
    return sum(e.kind == "interrupt" for e in chat.controller.loops.database.outbox(chat.root))


def test_a_rate_limit_waits_shows_until_when_and_spends_no_iteration(chat):
    chat.start("Fix it --max 0")
    assert fail(chat, "Limit resets at 7pm (Europe/Berlin)", 429) == 5 * 3600
    assert status.as_json(chat.state, chat.now)["waiting"]["until"] == "2030-06-01T17:00:00+00:00"
    assert "Waiting until" in chat.notices[-1]
    assert "/auto-loop pause" in status.describe(chat.state, chat.now)

    assert "Iteration 0/0" in message_after(chat, 5 * 3600)
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_a_limit_notice_as_the_whole_reply_is_no_turn_of_work(chat):
    chat.start()
    for _ in range(5):
        chat.finish("You've hit your limit · try again in 10 minutes", tool=False)
        assert wait_of(chat) == 600
        assert message_after(chat, 600)
    assert chat.loop.iteration == 0
    assert "not used a tool yet" in chat.reply(DONE, tool=False)


def test_an_outage_backs_off_and_then_pauses(chat):
    chat.start()
    waits = []
    while wait := fail(chat, "socket hang up"):
        waits.append(wait)
        assert message_after(chat, wait)
    assert waits == [30, 60, 120, 240, 480, 960]
    assert chat.loop.reason == "error"
    assert chat.loop.iteration == 0
    assert "Still failing after 6 retries: socket hang up" in chat.notices[-1]


def test_a_good_turn_starts_the_backoff_again(chat):
    chat.start()
    for _ in range(8):
        assert fail(chat, "Down", 503) == 30
        chat.wait(30)
        chat.send()
        chat.reply("One.")


def waits_until_it_pauses(chat, *facts, **more):
    waits = []
    while wait := fail(chat, *facts, **more):
        waits.append(wait)
        assert message_after(chat, wait)
    assert chat.loop.reason == "error"
    assert chat.loop.iteration == 0
    return waits


@pytest.mark.parametrize("retry_after", ["", "1"])
def test_a_limit_that_never_lifts_is_tried_now_and_then_for_a_day(chat, monkeypatch, retry_after):
    monkeypatch.setenv("PATH", "")  # with no git, its hundred retries take no checkpoints
    chat.start()
    waits = waits_until_it_pauses(chat, "Daily limit reached", 429, retry_after=retry_after)
    assert max(waits) == 900
    assert round(sum(waits) / 3600) == 24
    assert len(waits) < 110
    assert "lasted for a day" in chat.state.ending.detail


def test_a_long_limit_leaves_an_outage_after_it_all_its_retries(chat):
    chat.start()
    for _ in range(10):
        chat.wait(fail(chat, "Slow down", 429))
        chat.send()
    assert waits_until_it_pauses(chat, "Down", 503) == [30, 60, 120, 240, 480, 960]


def test_a_failure_that_nothing_explains_is_tried_twice_more(chat):
    chat.start()
    assert waits_until_it_pauses(chat, "Something odd") == [30, 60]


@pytest.mark.parametrize("time", ["2030-06-02 08:17:42", "2030-06-02 20:00", "11pm"])
def test_a_time_with_no_zone_is_only_a_hint(chat, time):
    chat.start()
    assert fail(chat, f"Your limit will reset at {time}", 429) == 30


def test_a_reply_that_is_cut_off_goes_on_at_once_a_few_times(chat):
    chat.start("Fix it --debounce 0 --max 0")
    cut = {"tool": False, "ending": TurnEnding.FAILED, "failure": Failure("max_output_tokens")}
    while text := chat.reply(**cut):
        assert "work in smaller pieces" in text
    assert chat.loop.reason == "error"
    assert len(chat.sent) == 7


def test_an_agent_that_only_says_it_is_waiting_is_given_time(chat):
    chat.start()
    waits = []
    while chat.loop.active:
        chat.finish(f"Still waiting for the deploy, {len(waits)}.", tool=False)
        wait = wait_of(chat)
        if wait:
            waits.append(wait)
            assert message_after(chat, wait)
    assert waits == [60, 120]
    assert chat.loop.reason == "stalled"


@pytest.mark.parametrize("is_paused_first", [False, True])
def test_a_pause_does_not_sit_through_the_hosts_own_retry(chat, is_paused_first):
    chat.start()
    for step in ("pause", "retry")[:: 1 if is_paused_first else -1]:
        if step == "pause":
            chat.commands.pause(chat.state.id)
        else:
            attend(chat, retry_at=chat.now + 5 * 3600, retry_cause="Slow down")
    assert interrupts(chat) == 1
    assert chat.state.ending.is_cut_short is True
    assert chat.loop.reason == "paused"


def test_a_sleep_spends_no_budget_and_passes_no_deadline(chat, monkeypatch):
    chat.start("Fix it --duration 10m --ask-timeout 5m")
    attend(chat, prompts=(NPM,))
    night = [clock.Sleep(8 * 3600, time.monotonic())]
    monkeypatch.setattr(clock, "sleeps", lambda: night)
    chat.wait(8 * 3600 + 60)
    for _ in range(2):
        attend(chat, prompts=(NPM,))
        assert chat.loop.active is True
        assert chat.state.meter.spent(chat.now).max_duration == 60
    chat.wait(240)
    attend(chat, prompts=(NPM,))
    assert chat.loop.reason == "needs-permission"


@pytest.mark.parametrize(
    ("failure", "words"),
    [(("Bad key", 401), "Log in"), (("Slow down", 429, "200000"), "too long to wait")],
)
def test_what_pauses_at_once(chat, failure, words):
    chat.start()
    assert fail(chat, *failure) is None
    assert words in chat.state.ending.detail


def test_a_wait_can_be_paused_and_resume_does_not_wait_again(chat):
    chat.start()
    fail(chat, "Slow down", 429, retry_after="3600")
    chat.commands.pause(chat.state.id)
    assert chat.send() is None
    assert chat.state.waiting.delay is None
    assert chat.resume()


def test_a_silent_host_is_interrupted_and_continued_at_no_iteration(chat):
    chat.start()
    attend(chat, 1799)
    attend(chat, 1800, runs_tool=True)
    attend(chat, 1800, retry_at=chat.now + 5)
    assert interrupts(chat) == 0
    attend(chat, 1800)
    attend(chat, 1815)
    assert interrupts(chat) == 1
    assert "Iteration 0/25" in chat.reply(ending=TurnEnding.INTERRUPTED)
    chat.reply(ending=TurnEnding.INTERRUPTED)  # this time it is Esc
    assert chat.loop.reason == "interrupted"


def test_a_host_that_ignores_the_interrupt_pauses_the_loop(chat):
    chat.start()
    attend(chat, 1800)
    attend(chat, 3600)
    assert chat.loop.reason == "error"
    assert "stuck" in chat.state.ending.detail


def test_the_hosts_own_long_retry_shows_as_a_wait(chat):
    chat.start()
    attend(chat, retry_at=chat.now + 900, retry_cause="Slow down")
    assert headlines.headline(chat.state) == "Waiting to try again in the first turn."
    chat.wait(900)
    attend(chat)
    assert headlines.condition(chat.state) == "running"


def test_ask_waits_for_thirty_minutes_for_each_prompt(chat):
    chat.start()
    assert attend(chat, prompts=(QUESTION,)) == []
    chat.wait(1799)
    attend(chat, prompts=(NPM,))
    assert "Waiting for permission until" in chat.notices[-1]
    chat.wait(1799)
    attend(chat, 5000, prompts=(NPM,))
    assert chat.loop.active
    chat.wait(1)
    attend(chat, prompts=(NPM,))
    assert chat.loop.reason == "needs-permission"
    assert interrupts(chat) == 1
    assert "npm install" in chat.notices[-1]


@pytest.mark.parametrize(
    ("mode", "prompt", "planning", "outcome"),
    [
        ("allow", NPM, False, True),
        ("allow", NPM, True, "another way"),
        ("allow", OUTSIDE, False, "another way"),
        ("allow", QUESTION, False, "reversible assumption"),
        ("deny", NPM, False, "another way"),
        ("deny", QUESTION, False, "reversible assumption"),
    ],
)
def test_who_gets_what_answer(chat, mode, prompt, planning, outcome):
    chat.start(f"--permissions {mode} Fix it")
    ((_, answer),) = attend(chat, prompts=(prompt,), planning=planning)
    assert answer.approves == (outcome is True)
    assert outcome is True or outcome in answer.feedback
    assert prompt.name in chat.notices[-1]


def test_allow_ends_with_a_pause_and_is_never_taken_from_the_file(chat, other):
    chat.start("--permissions allow Fix it")
    chat.commands.pause(chat.state.id)
    assert attend(chat, prompts=(NPM,)) == []

    other.start()
    other.edit("revision", "permissions: allow\nrevision")
    assert attend(other, prompts=(NPM,)) == []
    assert not attend(other, prompts=(NPM,), unattended=True)[0][1].approves


def test_a_rejection_that_autoloops_own_refusal_set_off_does_not_pause(chat):
    chat.start("--permissions deny --debounce 0 Fix it")
    attend(chat, prompts=(NPM,))
    assert chat.reply(ending=TurnEnding.REJECTED)
    chat.reply(ending=TurnEnding.REJECTED, rejected="shell npm install")
    assert "shell npm install" in chat.state.ending.detail


def test_failures_between_real_work_are_not_in_a_row(chat):
    chat.start()
    for _ in range(10):
        chat.finish(ending=TurnEnding.FAILED, failure=Failure("Overloaded", 529))
        assert wait_of(chat) == 30
        chat.wait(30)
        chat.send()


def test_esc_counts_after_a_silent_host_has_come_back_by_itself(chat):
    chat.start()
    attend(chat, 1800)
    chat.wait(60)
    attend(chat, 0)
    chat.reply(ending=TurnEnding.INTERRUPTED)
    assert chat.loop.reason == "interrupted"


def test_the_turn_that_a_background_job_wakes_is_watched_for_silence(chat):
    chat.start()
    chat.finish("Started.", background=(Background("1", "Dig"),))
    attend(chat, 1800, is_idle=True)
    assert interrupts(chat) == 0
    assert headlines.condition(chat.state) == "waiting"
    attend(chat, 0)
    attend(chat, 1800)
    assert interrupts(chat) == 1
    assert headlines.condition(chat.state) == "running"


def test_a_background_subagents_prompt_times_out_across_continuations(chat):
    chat.start()
    for _ in range(4):
        turn = chat.finish("Waiting.", background=(Background("1", "Dig"),))
        attend(chat, prompts=(NPM,), is_idle=True)
        chat.wait(600)
        chat.observe(turn)
        chat.send()
    assert chat.loop.reason == "needs-permission"
    assert sum("Waiting for permission" in notice for notice in chat.notices) == 1
