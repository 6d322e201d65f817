"""Failures that pass, silence, and prompts."""

import pytest

from autoloop.controller import status
from autoloop.controller.sending import Later
from autoloop.core.failures import Failure
from autoloop.core.permissions import Prompt
from autoloop.core.turn import Ending, Job, Pulse
from tests.support import DONE

NPM = Prompt("p1", "ses_a", "shell npm install")
OUTSIDE = Prompt("p2", "ses_a", "external_directory /etc", is_off_limits=True)
QUESTION = Prompt("p3", "ses_a", "Which?", is_question=True)


def fail(chat, *facts, **more):
    chat.finish(tool=False, ending=Ending.FAILED, failure=Failure(*facts, **more))
    return chat.next()


def attend(chat, silent_for=0, unattended=False, **pulse):
    return chat.oversight.attend(chat.entry.id, Pulse(**pulse), silent_for, unattended)


def interrupts(chat):
    return sum(e.kind == "interrupt" for e in chat.controller.loops.record.errands(chat.root))


def test_a_rate_limit_waits_shows_until_when_and_spends_no_iteration(chat):
    chat.start("Fix it --max 0")
    assert fail(chat, "Limit resets at 7pm (Europe/Berlin)", 429) == Later(5 * 3600)
    assert status.as_json(chat.entry, chat.now)["waiting"]["until"] == "2030-06-01T17:00:00+00:00"
    assert "Waiting until" in chat.notices[-1]
    assert "/auto-loop pause" in status.describe(chat.entry, chat.now)

    chat.wait(5 * 3600)
    assert "Iteration 0/0" in chat.send()
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_a_limit_notice_as_the_whole_reply_is_no_turn_of_work(chat):
    chat.start()
    for _ in range(5):
        chat.finish("You've hit your limit · try again in 10 minutes", tool=False)
        assert chat.next() == Later(600)
        chat.wait(600)
        assert chat.send()
    assert chat.loop.iteration == 0
    assert "not used a tool yet" in chat.reply(DONE, tool=False)


def test_an_outage_backs_off_and_then_pauses(chat):
    chat.start()
    waits = []
    while wait := fail(chat, "socket hang up"):
        waits.append(wait.seconds)
        chat.wait(wait.seconds)
        assert chat.send()
    assert waits == [30, 60, 120, 240, 480, 960]
    assert (chat.loop.reason, chat.loop.iteration) == ("error", 0)
    assert "Still failing after 6 retries: socket hang up" in chat.notices[-1]


def test_a_good_turn_starts_the_backoff_again(chat):
    chat.start()
    for _ in range(8):
        assert fail(chat, "Down", 503) == Later(30)
        chat.wait(30)
        chat.send()
        chat.reply("One.")


def test_a_limit_that_never_lifts_is_not_retried_for_ever(chat):
    chat.start()
    while fail(chat, "Slow down", 429, retry_after="1"):
        chat.wait(1)
        chat.send()
    assert (chat.loop.reason, len(chat.sent)) == ("error", 21)


@pytest.mark.parametrize(
    ("failure", "words"),
    [(("Bad key", 401), "Log in"), (("Slow down", 429, "200000"), "too long to wait")],
)
def test_what_pauses_at_once(chat, failure, words):
    chat.start()
    assert fail(chat, *failure) is None
    assert words in chat.entry.detail


def test_a_wait_can_be_paused_and_resume_does_not_wait_again(chat):
    chat.start()
    fail(chat, "Slow down", 429, retry_after="3600")
    chat.commands.pause(chat.entry.id)
    assert (chat.next(), chat.entry.delay) == (None, None)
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
    assert "Iteration 0/25" in chat.reply(ending=Ending.INTERRUPTED)
    chat.reply(ending=Ending.INTERRUPTED)  # this time it is Esc
    assert chat.loop.reason == "interrupted"


def test_a_host_that_ignores_the_interrupt_pauses_the_loop(chat):
    chat.start()
    attend(chat, 1800)
    attend(chat, 3600)
    assert (chat.loop.reason, "stuck" in chat.entry.detail) == ("error", True)


def test_the_hosts_own_long_retry_shows_as_a_wait(chat):
    chat.start()
    attend(chat, retry_at=chat.now + 900, retry_cause="Slow down")
    assert status.headline(chat.entry) == "Waiting (host-retry) at iteration 0/25"
    chat.wait(900)
    attend(chat)
    assert status.state(chat.entry) == "running"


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
    assert (chat.loop.reason, interrupts(chat)) == ("needs-permission", 1)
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
    chat.commands.pause(chat.entry.id)
    assert attend(chat, prompts=(NPM,)) == []

    other.start()
    other.edit("revision", "permissions: allow\nrevision")
    assert attend(other, prompts=(NPM,)) == []
    assert not attend(other, prompts=(NPM,), unattended=True)[0][1].approves


def test_a_rejection_that_autoloops_own_refusal_set_off_does_not_pause(chat):
    chat.start("--permissions deny --debounce 0 Fix it")
    attend(chat, prompts=(NPM,))
    assert chat.reply(ending=Ending.REJECTED)
    chat.reply(ending=Ending.REJECTED, rejected="shell npm install")
    assert "shell npm install" in chat.entry.detail


def test_failures_between_real_work_are_not_in_a_row(chat):
    chat.start()
    for _ in range(10):
        chat.finish(ending=Ending.FAILED, failure=Failure("Overloaded", 529))
        assert chat.next() == Later(30)
        chat.wait(30)
        chat.send()


def test_esc_counts_after_a_silent_host_has_come_back_by_itself(chat):
    chat.start()
    attend(chat, 1800)
    chat.wait(60)
    attend(chat, 0)
    chat.reply(ending=Ending.INTERRUPTED)
    assert chat.loop.reason == "interrupted"


def test_the_turn_that_a_background_job_wakes_is_watched_for_silence(chat):
    chat.start()
    chat.finish("Started.", jobs=(Job("1", "Dig"),))
    attend(chat, 1800, is_idle=True)
    assert (interrupts(chat), status.state(chat.entry)) == (0, "waiting")
    attend(chat, 0)
    attend(chat, 1800)
    assert (interrupts(chat), status.state(chat.entry)) == (1, "running")


def test_a_background_subagents_prompt_times_out_across_continuations(chat):
    chat.start()
    for _ in range(4):
        turn = chat.finish("Waiting.", jobs=(Job("1", "Dig"),))
        attend(chat, prompts=(NPM,), is_idle=True)
        chat.wait(600)
        chat.observe(turn)
        chat.send()
    assert chat.loop.reason == "needs-permission"
    assert sum("Waiting for permission" in notice for notice in chat.notices) == 1
