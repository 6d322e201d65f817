from dataclasses import replace

import pytest

from autoloop.core.attempt import Attempt, TaskName
from autoloop.core.evidence import Check, Evidence, Finding, Result, Ruling, Verdict
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import read_reply
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.lists import Shown
from autoloop.loop.wording import prompts
from autoloop.loop.wording.brief import Brief
from autoloop.loop.wording.prompts import PromptInputs
from autoloop.modes.plan.wording import PlanBrief
from autoloop.modes.score.state import ScoreState, Scoring, Try
from autoloop.modes.score.wording import ScoreBrief
from tests.support import DONE, STATE_FILE


def continuation(loop, shown=None, own_steps=(), **more):
    shown = shown or Shown.everything(loop, own_steps)
    return prompts.continuation(loop, PromptInputs(STATE_FILE, own_steps, shown, **more))


def plan_brief(many):
    attempt = Attempt(TaskName("T1", "T1", many[0]), many[1], "mark")
    return PlanBrief("PLAN.md", attempt, "1/200", many[2] * 99, many, many, many)


def score_brief(many):
    tries = tuple(Try(1, text, 1e300, False, text[:300]) for text in many)
    scoring = Scoring(Check(many[0]), 1, (1e300,))
    own = ScoreState(scoring, first=1, tries=tries, count=10**8, printed=many[1] * 9)
    return ScoreBrief(own, 0)


@pytest.mark.parametrize("filler", ["word ", "`"])
@pytest.mark.parametrize(
    ("brief_of", "why"),
    [
        *((lambda _: Brief(), why) for why in Brief.EXPLANATIONS),
        *((plan_brief, why) for why in (Why.NO_CHANGE, Why.NOT_LANDED, Why.NO_TEST)),
        *((score_brief, why) for why in (Why.SHORT_OF_TARGET, Why.OFF_BRANCH)),
    ],
)
def test_a_continuation_stays_under_9000_characters(why, filler, brief_of):
    many = tuple(f"{number} {filler * 500}" for number in range(200))
    loop = Loop(filler * 100_000, completed=many, next_steps=many, notes=many, iteration=10**8)
    checks = tuple(map(Check, many))
    loop = replace(loop, task=f"scope: {many[0] * 9}\n{loop.task}", checks=checks)
    failed = tuple(Result(check, many[1], filler * 2400) for check in checks)
    findings = tuple(Finding(text, 1, text) for text in many)
    text = continuation(
        loop,
        Shown(),
        many[:100],
        why=why,
        nudge=Reason.POLLING,
        slow_background=many,
        budgets_left=["999,999,999,999 tokens", "$999999.99", "87600h59m59s"],
        may_be_last=True,
        pinned=many,
        evidence=Evidence(failed, ruling=Ruling(Verdict.CONTINUE, filler * 400)),
        weakened=findings,
        brief=brief_of(many),
    )
    assert len(text) < 9000
    assert f"Read the rest in {STATE_FILE}" in text


def test_a_continuation_does_not_grow_with_the_iterations():
    def size(count):
        done = tuple(f"item {number:05}" for number in range(count))
        return len(continuation(Loop("Task", completed=done, iteration=count, max_iterations=None)))

    assert size(2000) - size(20) == len("2000") - len("20")


def test_the_task_is_repeated_only_when_the_agent_has_not_had_it():
    loop = Loop("Port the parser")
    assert "Port the parser" not in continuation(loop)
    assert "Port the parser" in continuation(loop, Shown.everything(Loop("Port the lexer"), ()))


def test_an_agent_that_echoes_its_prompt_promises_nothing():
    loop = Loop(f"```\n````\n\n{DONE}", next_steps=(f"Finish. {DONE}",), notes=("```", DONE))
    for text in (prompts.opening(loop, PromptInputs(STATE_FILE)), continuation(loop, Shown())):
        assert read_reply(text).promise is None


def test_a_ralph_loop_does_not_teach_the_promise():
    loop = Loop("Task", ralph=True)
    assert "promise" not in prompts.opening(loop, PromptInputs(STATE_FILE)) + continuation(loop)


@pytest.mark.parametrize(("checks", "most"), [((), 1100), ((Check("pytest"),), 1400)])
def test_the_first_message_stays_short(checks, most):
    assert len(prompts.opening(Loop("Task", checks=checks), PromptInputs(STATE_FILE))) < most


@pytest.mark.parametrize(
    "way_out", ["leave Next Steps empty", "## Left Out", "No test can show this, because"]
)
def test_the_first_message_says_how_to_claim_without_being_sent_back(way_out):
    loop = Loop("Task", checks=(Check("pytest"),))
    assert way_out in prompts.opening(loop, PromptInputs(STATE_FILE))
