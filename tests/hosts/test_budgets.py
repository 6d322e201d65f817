"""Budgets and guards, on what the hosts really report."""

import itertools
import json
import shutil

import pytest

from autoloop.demo.model import CONTEXT_TOKENS
from autoloop.demo.reply import Reply
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import WORK, by_session, shell, subagent
from tests.support import DONE

# At the scripted model's prices.
DOLLAR = {"prompt_tokens": 90_000, "output_tokens": 1000}


@on(*OPENCODE)
def test_each_request_is_counted_once_with_subagents_and_summaries(project, session):
    detailed = {
        "prompt_tokens": 100,
        "cached_tokens": 40,
        "output_tokens": 20,
        "reasoning_tokens": 5,
    }
    project.script(
        subagent("Dig"),
        WORK,
        Reply("Found it.", **detailed),
        shell("echo a", prompt_tokens=CONTEXT_TOKENS - 1000),
        "One.",
        DONE,
    )
    session.start("Fix it --debounce 0")
    usage = session.stopped("done").meter.usage

    assert usage.requests == len(project.model.requests) == 7
    assert usage.input == 5 * 100 + 60 + CONTEXT_TOKENS - 1000
    assert usage.cache_read == 40
    assert usage.output == 6 * 10 + 15
    assert usage.reasoning == 5
    assert usage.estimated == 0
    assert usage.cost == pytest.approx(usage.input * 10e-6 + 80 * 100e-6)


@on(MEMORY, on_demand=OPENCODE)
def test_a_cost_budget_asks_for_a_hand_off_and_starts_no_turn_past_it(project, session):
    numbers = itertools.count()
    project.model.otherwise = lambda _: Reply(f"Turn {next(numbers)}.", **DOLLAR)
    session.start('"Fix it" --cost 3 --stall off --debounce 0')
    session.stopped("max-cost")
    asked = ["may be your last turn" in request.messages[-1] for request in project.requests]
    assert asked == [False, False, True]


@on(MEMORY, *OPENCODE)
@pytest.mark.parametrize(
    "where",
    [
        pytest.param("session", marks=on(MEMORY, V2)),
        pytest.param("subagent", marks=on(V1, on_demand=OPENCODE)),
    ],
)
def test_a_budget_ends_a_turn_that_never_ends(project, session, where):
    numbers = itertools.count()
    project.script(*[subagent("Dig")] * (where == "subagent"))
    project.model.otherwise = lambda _: shell(f"echo {next(numbers)}")
    session.start("Fix it --tokens 500")
    session.stopped("max-tokens")
    # Five requests of 110 tokens pass the budget. The one that called a subagent is reported only
    # when that has ended.
    assert len(project.requests) - (where == "subagent") in (5, 6)


@on(MEMORY, on_demand=OPENCODE)
def test_the_time_budget_ends_a_turn_that_never_ends(project, session):
    project.script(shell("sleep 600"))
    session.start("Fix it --duration 2s")
    session.stopped("max-duration")


@on(V2, on_demand=OPENCODE)
def test_tokens_are_estimated_where_the_provider_reports_none(project, session):
    project.model.otherwise = Reply("word " * 4000, prompt_tokens=0, output_tokens=0)
    session.start("Fix it --tokens 4k --debounce 0")
    usage = session.stopped("max-tokens").meter.usage
    assert usage.estimated == 1
    assert usage.output == 5001
    assert len(project.requests) == 1
    assert usage.input > 100
    assert "estimated" in project.autoloop("status").stdout


@on(V1, on_demand=OPENCODE)
def test_a_cost_budget_on_a_model_with_no_prices_pauses(project, session):
    project.model.otherwise = WORK
    session.start("Fix it --cost 5", provider="scripted", model="other")
    assert "can't be enforced" in session.stopped("no-prices").ending.detail
    assert len(project.requests) <= 2


@on(MEMORY, on_demand=OPENCODE)
def test_an_agent_with_nothing_to_do_is_nudged_and_stopped(project, session):
    project.model.otherwise = "Nothing to do."
    session.start("--forever --debounce 0 Tidy up")
    session.stopped("stalled")
    assert len(project.requests) == 3
    assert "not using any tool" in project.requests[2].messages[-1]


@on(MEMORY, on_demand=OPENCODE)
@pytest.mark.parametrize("in_git", [True, False], ids=["git", "no-git"])
def test_the_same_words_stop_the_loop_only_when_no_file_changes(project, in_git):
    if not in_git:
        shutil.rmtree(project.folder / ".git")
    project.script(*[shell("echo line >> log.txt"), "Added a line."] * 4)
    for number in range(3):
        project.script(shell(f"echo {number}"), "Added a line.")
    session = project.session()
    session.start("Add lines --debounce 0")
    assert session.stopped("repeating").loop.iteration == 6


@on(V2, on_demand=OPENCODE)
def test_a_session_that_overflows_on_every_request_is_paused(project, session):
    project.script("One.")
    project.model.otherwise = Reply("Too long", status=400, error_code="context_length_exceeded")
    session.start("Fix it --debounce 0")
    # OpenCode 2 gives up by itself after one compaction.
    session.stopped("compacting" if session.is_v1 else "error")
    assert len(project.requests) <= 4


@on(MEMORY, on_demand=OPENCODE)
def test_set_settings_history_and_cancel_as_work_in_the_host(project, session):
    session.control("set --cost 4")
    session.line("next loops: cost 4")
    project.script(Reply("One.", gate=(gate := project.gate())), Reply("Two.", gate=project.gate()))
    session.start("Fix it --debounce 0")
    project.request(1)
    session.control('set --max 7 --task "Fix the lexer"')
    gate.set()
    message = project.request(2).messages[-1]
    for words in ("Iteration 1/7", "Budget left: $4.00", "Fix the lexer"):
        assert words in message

    session.control('--as done "I did the rest"', name="cancel-auto-loop")
    assert "I did the rest" in session.stopped("done").ending.detail
    (loop,) = json.loads(project.autoloop("history", "--json").stdout)
    assert loop["onPersonsWord"] is True
    assert loop["usage"]["requests"] == 1
    assert len(project.requests) == 2


@on(*OPENCODE)
@pytest.mark.parametrize(
    "then", [pytest.param("budget", marks=on(V1)), pytest.param("cancel", marks=on(V2))]
)
def test_a_background_subagent_is_still_the_loops_after_a_pause(project, session, then):
    gate = project.gate()
    endless = [shell(f"echo {number}", gate=gate) for number in range(200)]
    by_session(project, session, [subagent("Dig", background=True), *["Started."] * 3], endless)
    session.start("Fix it --tokens 1k")
    session.waits_for("background")
    session.control("pause")
    gate.set() if then == "budget" else session.control("cancel")
    session.stopped("max-tokens" if then == "budget" else "cancelled")
    project.until(lambda: not project.busy_sessions())
    assert len(project.requests) <= (12 if then == "budget" else 3)


@on(MEMORY, on_demand=OPENCODE)
def test_blank_replies_with_a_growing_context_are_stopped(project, session):
    project.script(*(Reply("", prompt_tokens=size) for size in (4000, 8000, 16000)))
    session.start("Fix it --debounce 0")
    assert session.stopped("stalled").meter.usage.input == 28000
