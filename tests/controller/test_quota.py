"""What `--quota` holds back, for how long, and what is shown of an allowance."""

import json
import os
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autoloop.cli import statusline
from autoloop.core import values
from autoloop.core.allowance import OVERAGE, Allowance, Window
from autoloop.core.attempt import TaskName
from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failure
from autoloop.core.turn import TurnEnding
from autoloop.loop.commands import config
from autoloop.modes.plan.scheduling import Schedule, is_behind
from autoloop.report import status, view
from autoloop.system import clock
from autoloop.system.process import process_of
from tests.controller.chat import NOON, ScriptedHost
from tests.controller.landing import job, plan_loop
from tests.controller.test_endings import CHECK, add_comment, begin
from tests.controller.test_fallbacks import SwitchingHost
from tests.report.terminal import on_terminal
from tests.support import DONE, commit_files, git, ruling

pytestmark = pytest.mark.slow

HOUR = 3600
DAY = 24 * HOUR
TASK = "--quota 80% --debounce 0 Fix it"


class Subscribed(SwitchingHost):
    reading = None

    async def allowance(self, session, *, patient):
        return self.reading


@pytest.fixture
def chat(chat):
    chat.open(Subscribed(chat.session), kind="x")
    return chat


@pytest.fixture
def planned(chat):
    return commit_files(chat, {"PLAN.md": "- [ ] T1 Cart\n- [ ] T2 Manual\n- [ ] T3 Login\n"})


def hours(percent, left=HOUR):
    return Window("5-hour", percent, NOON + left, 300)


def week(percent, left=3 * DAY):
    return Window("weekly", percent, NOON + left, 7 * 24 * 60)


def reports(chat, *windows, provider=""):
    chat.wait(1)
    chat.host.reading = Allowance(chat.now, windows, provider)


def held(chat, *windows, flags=""):
    """Starts a loop, and ends its first turn with this reading."""
    chat.start(f"{flags} {TASK}")
    reports(chat, *windows)
    return chat.reply("One.") is None


@pytest.mark.parametrize(
    ("typed", "value"),
    [("80", 80), ("80%", 80), ("80 %", 80), ("0.8%", 0.8), ("100%", 100), ("off", None)],
)
def test_a_quota_is_a_percentage(typed, value):
    assert values.quota(typed) == value


@pytest.mark.parametrize("typed", ["0.8", "1", "0", "0%", "120%", "-5", "nan", "", "80%%"])
def test_any_other_value_is_refused_with_an_example(typed):
    with pytest.raises(ValueError, match=r"such as (80|100)%"):
        values.quota(typed)


def test_below_the_quota_the_loop_goes_on(chat):
    assert not held(chat, hours(79.9), week(20))


@pytest.mark.parametrize(
    ("windows", "until"),
    [
        ([hours(80), week(20)], NOON + HOUR),
        ([hours(95), week(81, left=9 * HOUR)], NOON + 9 * HOUR),
        ([Window(OVERAGE, 100, NOON + 2 * HOUR), hours(10)], NOON + 2 * HOUR),
        ([Window("5-hour", 90, None, 300)], NOON + 1 + 5 * HOUR),
    ],
    ids=["one", "several", "overage", "no reset time"],
)
def test_at_the_quota_the_next_turn_waits_for_the_last_reset(chat, windows, until):
    assert held(chat, *windows)
    assert chat.state.waiting.delay.until == until
    assert chat.idle(until - chat.now - 1) is None
    assert "Iteration 1/25" in chat.idle(16)


@pytest.mark.parametrize(
    ("window", "words"),
    [(week(80), "too long to wait"), (Window("primary", 90), "does not say when that resets")],
)
def test_a_wait_of_over_a_day_is_a_pause_whose_next_step_works(chat, window, words):
    assert held(chat, window)
    assert words in chat.state.ending.detail
    assert chat.resume() is None
    assert chat.loop.reason == "error"
    chat.command("set --quota off")
    assert chat.resume()


def test_a_resume_waits_too_and_a_hand_edit_ends_the_wait(chat):
    held(chat, hours(85))
    chat.command("pause")
    assert chat.resume() is None
    assert chat.state.waiting.is_for("quota")
    chat.edit('quota: "80%"', "quota: 90%")
    assert chat.send()


def test_a_start_waits_if_the_session_is_known_to_be_at_the_quota(chat):
    reports(chat, hours(85))
    assert chat.start(TASK) is None
    assert "Fix it" in chat.idle(HOUR)
    assert chat.loop.iteration == 0


def test_a_retry_waits_for_the_reset(chat):
    chat.start(TASK)
    reports(chat, hours(85))
    chat.finish(ending=TurnEnding.FAILED, failure=Failure("Down", 503), tool=False)
    assert chat.idle(60) is None
    assert chat.state.waiting.is_for("quota")


def test_a_window_resets_while_the_machine_sleeps(chat, monkeypatch):
    held(chat, hours(85), flags="--duration 10m")
    night = [clock.Sleep(8 * HOUR, time.monotonic())]
    monkeypatch.setattr(clock, "sleeps", lambda: night)
    assert "Iteration 1/25" in chat.idle(8 * HOUR)


def test_the_time_budget_runs_out_in_the_wait(chat):
    held(chat, hours(85), flags="--duration 10m")
    chat.idle(600)
    assert chat.loop.reason == "max-duration"


def test_a_claim_at_the_quota_is_still_weighed(chat):
    chat.start(f"--check 'test -f work' {TASK}")
    reports(chat, week(99))
    chat.reply(DONE)
    assert chat.loop.reason == "done"


def test_a_claim_that_stands_is_not_kept_waiting_for_a_question(chat):
    begin(chat, f"{CHECK} --quota 80% 'Add tax'")
    reports(chat, hours(85))
    add_comment(chat)
    assert chat.loop.reason == "done"


def test_the_judge_is_asked_about_a_claim_after_the_reset(chat):
    chat.start(f"--judge {TASK}")
    chat.rulings = [ruling("done")]
    reports(chat, hours(85))
    chat.reply(DONE)
    assert not chat.questions
    assert "The judge is asked after the reset" in chat.state.waiting.delay.detail
    chat.idle(HOUR)
    chat.idle(1)
    assert chat.loop.reason == "done"


def test_the_judge_is_not_waited_for_over_a_day(chat):
    chat.start(f"--judge {TASK}")
    reports(chat, week(85))
    chat.reply(DONE)
    assert chat.state.ending.detail.startswith("The judge was not asked. The weekly allowance")


def test_a_fallback_has_its_own_allowance_and_the_loop_returns_after_the_reset(chat):
    chat.start(f"--judge --fallback x:two/model {TASK}")
    reports(chat, hours(85), provider="one")
    chat.reply("One.")
    assert chat.state.models.using == "x:two/model"
    assert "The 5-hour allowance is 85% used" in chat.state.models.changes[0]
    reports(chat, week(90), provider="two")
    assert chat.reply("Two.") is None
    assert chat.state.waiting.delay.until == NOON + HOUR
    chat.idle(HOUR)
    assert chat.state.models.using == ""


def test_a_run_that_changes_host_says_that_the_quota_is_why(chat):
    runner = process_of(os.getpid())
    chat.open(runner=runner)
    chat.start(f"--fallback y {TASK}")
    chat.controller.choices.keep_run(chat.state.id, "x", "", "")
    reports(chat, hours(85))
    chat.reply("One.")
    fallbacks = chat.controller.fallbacks
    fallbacks.hand_over(chat.state.id)
    fallbacks.take_over(chat.state.id, chat.session, replace(chat.owner, kind="y"))
    assert "The 5-hour allowance is 85% used" in chat.state.models.changes[0]


def test_a_fallback_on_the_same_subscription_takes_no_turn(chat):
    assert held(chat, hours(85), flags="--fallback x:smaller")
    assert chat.state.models.using == ""


def test_a_fallback_that_reports_no_allowance_goes_on_and_that_is_said_once(chat):
    chat.start(f"--fallback x:two/model {TASK}")
    reports(chat, hours(85), provider="one")
    chat.reply("One.")
    reports(chat, provider="two")
    assert chat.reply("Two.")
    assert chat.reply("Three.")
    assert sum("does not limit it" in text for text in chat.notices) == 1


def test_a_reply_with_no_allowance_pauses_the_loop(chat):
    chat.start(TASK)
    assert chat.reply("One.") is None
    assert "--quota can't be kept" in chat.state.ending.detail


def test_a_reading_that_has_reset_does_not_vouch_for_a_later_reply(chat):
    held(chat, hours(85))
    chat.idle(HOUR)
    assert chat.reply("Two.") is None
    assert "--quota can't be kept" in chat.state.ending.detail


def test_a_quota_in_the_config_is_refused_on_a_host_that_reports_none(chat):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text("quota = 80")
    chat.open(ScriptedHost(chat.session))
    with pytest.raises(AutoloopError, match="Use --quota off"):
        chat.start("Fix it")
    assert chat.start("--quota off Fix it")


def test_with_no_quota_the_allowance_is_shown_and_holds_nothing_back(chat, autoloop, monkeypatch):
    chat.start()
    reports(chat, hours(100), week(20))
    assert chat.reply("One.")
    assert "Allowance: 5-hour 100% used, resets " in status.describe(chat.state, chat.now)
    assert "reset since; weekly 20% used" in status.describe(chat.state, NOON + HOUR)
    rows = [row.text for row in view.of(chat.state, chat.now).figures if row.label == "Allowance"]
    assert rows == ["5-hour 100% used", "weekly 20% used"]
    monkeypatch.setattr(statusline, "time", SimpleNamespace(time=lambda: chat.now))
    line = autoloop("statusline", input=json.dumps({"session_id": chat.session}))
    assert "weekly 20% used" in line
    (loop,) = json.loads(autoloop("status", "--json"))["loops"]
    assert [told["usedPercent"] for told in loop["allowance"]] == [100, 20]


def test_the_report_shows_the_allowance_to_the_person_and_not_to_a_reviewer(chat, autoloop):
    held(chat, hours(85), week(20))
    assert "5-hour 85% used" in on_terminal(autoloop, "1")
    assert "85%" not in autoloop("report")
    outcome = json.loads(autoloop("report", "--json"))["outcome"]
    assert [told["window"] for told in outcome["allowance"]] == ["5-hour", "weekly"]


def test_a_plans_task_is_committed_and_the_next_waits(planned):
    planned.start("--plan PLAN.md --quota 80 --debounce 0")
    reports(planned, hours(85))
    assert planned.reply(DONE) is None
    assert git(planned.root, "log", "-1", "--format=%s").strip() == "T1: Cart"
    assert "Manual" in planned.idle(HOUR)


@pytest.fixture
def jobs(planned, monkeypatch):
    """A plan with two jobs at work."""
    monkeypatch.setattr("tests.controller.chat.ScriptedHost", Subscribed)
    plan = plan_loop(planned, "--quota 80")
    chats = (plan, job(plan, "T1"), job(plan, "T2"))
    for chat in chats:
        chat.wait(NOON - chat.now)
    return chats


def take_in(plan, ended, running=()):
    schedule = Schedule(plan.controller.loops)
    schedule.take_in(plan.state.id, ended.state, TaskName("", "", ""), was_told_to_stop=False)
    schedule.add_up(plan.state.id, [], [TaskName(key, key, "") for key in running])
    return schedule.ready(plan.state.id)


def test_what_one_job_has_read_holds_back_the_others_and_new_ones(jobs):
    plan, first, second = jobs
    reports(first, hours(85))
    first.reply(DONE)
    assert take_in(plan, first, running=["T2"]) is None
    assert is_behind(second.state, plan.state)
    Schedule(second.controller.loops).share(second.state.id, plan.state)
    assert second.reply("One.") is None
    assert second.state.waiting.is_for("quota")


def test_a_plan_pauses_for_the_week_only_once_its_other_jobs_have_ended(jobs):
    plan, first, second = jobs
    reports(first, week(85))
    first.reply("One.")
    take_in(plan, first, running=["T2"])
    assert plan.loop.active
    reports(second, week(86))
    second.reply(DONE)
    take_in(plan, second)
    assert "too long to wait" in plan.state.ending.detail


def test_a_job_that_is_done_with_no_reading_pauses_its_plan(jobs):
    plan, first, _ = jobs
    first.reply(DONE)
    take_in(plan, first)
    assert "--quota can't be kept" in plan.state.ending.detail
