"""When a loop changes its model, and when it comes back."""

import os
from dataclasses import replace

import pytest

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failure
from autoloop.core.turn import HostActivity, TurnEnding
from autoloop.core.world import Process
from autoloop.loop.driver.host import HostError
from autoloop.system.process import process_of
from tests.controller.chat import ScriptedHost
from tests.report.terminal import on_terminal

HOURS = Failure("Slow down", 429, retry_after=str(5 * 3600))


class SwitchingHost(ScriptedHost):
    model = "first"
    # The models that it refuses.
    unknown = ()

    async def use_model(self, session, model):
        if model in self.unknown:
            raise HostError("No such model.")
        earlier = self.model
        self.model = model
        return earlier


@pytest.fixture
def tui(chat):
    chat.open(SwitchingHost(chat.session), kind="x")
    chat.start("--fallback x:second --fallback x:third --debounce 0 Fix it")
    return chat


def model_of_next_turn(chat):
    """None while it waits."""
    chat.send()
    return chat.state.models.using if chat.state.phase == "working" else None


def fail(chat, failure):
    chat.finish(ending=TurnEnding.FAILED, failure=failure, tool=False)
    return model_of_next_turn(chat)


def work(chat):
    chat.finish(f"Step {chat.loop.iteration}.")
    return model_of_next_turn(chat)


def test_a_long_limit_moves_on_at_no_iteration_and_the_first_is_taken_up_again(tui, autoloop):
    assert fail(tui, HOURS) == "x:second"
    assert tui.loop.iteration == 0
    assert any("Going on with x:second. x:first is left alone" in text for text in tui.notices)
    assert work(tui) == "x:second"
    tui.wait(5 * 3600)
    assert work(tui) == ""
    # It is not given its few minutes a second time.
    assert fail(tui, Failure("Slow down", 429)) == "x:second"
    assert on_terminal(autoloop).partition("\nFallbacks")[2].count("Going on with") == 3


def test_a_short_wait_is_waited_out_until_it_has_cost_a_few_minutes(tui):
    for seconds in (30, 60):
        assert fail(tui, Failure("Down", 503)) is None
        tui.wait(seconds)
        assert model_of_next_turn(tui) == ""
    assert fail(tui, Failure("Down", 503)) == "x:second"


def test_with_all_out_of_reach_it_waits_for_the_soonest(tui):
    fail(tui, replace(HOURS, retry_after="3600"))
    assert fail(tui, Failure("Bad key", 401)) == "x:third"
    assert fail(tui, HOURS) is None
    assert tui.state.waiting.delay.until == tui.now + 3600
    tui.wait(3600)
    assert model_of_next_turn(tui) == ""


@pytest.mark.parametrize(
    ("failure", "model"),
    [
        (replace(HOURS, retry_after=str(3 * 86400)), "x:second"),
        (Failure("insufficient_quota", 429), "x:second"),
        (Failure("Bad key", 401), "x:second"),
        (Failure("content filter", 400), "x:second"),
    ],
)
def test_what_would_pause_the_loop_moves_it_on(tui, failure, model):
    assert fail(tui, failure) == model
    assert tui.loop.active == bool(model)


def test_a_wait_inside_the_hosts_own_retry_is_cut_short(tui):
    retrying = HostActivity(retry_at=tui.now + 600, retry_cause="Slow down")
    tui.mid_turn.attend(tui.state.id, retrying, 0, False)
    assert "interrupt" in [item.kind for item in tui.controller.loops.database.outbox(tui.root)]
    tui.finish(ending=TurnEnding.INTERRUPTED, tool=False)
    assert model_of_next_turn(tui) == "x:second"


def test_one_that_does_not_start_is_passed_over(tui):
    tui.host.unknown = ("second",)
    assert fail(tui, HOURS) == "x:third"


def test_a_fallback_that_is_written_into_the_file_needs_accepting(tui):
    tui.edit("x:third", "x:elsewhere")
    assert tui.loop.reason == "contract-changed"
    assert "x:elsewhere" not in tui.state.choices


def test_set_model_takes_effect_between_turns_where_the_host_allows(tui, other):
    tui.set("--model better")
    assert tui.state.models.wanted is None
    assert tui.reply("Working.")
    assert tui.host.model == "better"
    assert tui.state.terms.run_model == "better"
    other.open()
    other.start()
    with pytest.raises(AutoloopError, match="Type /model"):
        other.set("--model better")


def test_a_pause_while_one_host_gives_way_to_another_holds(chat, other):
    runner = process_of(os.getpid())
    chat.open(process=process_of(os.getppid()), runner=runner)
    chat.start("--fallback y --debounce 0 Fix it")
    chat.finish(ending=TurnEnding.FAILED, failure=HOURS)
    loop = chat.state.id
    assert chat.state.models.wanted == "y"
    assert chat.controller.fallbacks.hand_over(loop)
    chat.commands.pause(loop)
    other.open(process=Process(1, "another"), runner=runner)
    other.commands.resume(other.origin(), Control(Verb.RESUME, loop=loop))
    assert other.loop.reason == "paused"
    assert other.send() is None
