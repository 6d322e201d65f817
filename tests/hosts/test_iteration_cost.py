"""Under `autoloop run`, Claude Code's own figure is booked to the turn that spent it."""

import json

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import CLAUDE, on, variant_on_demand
from tests.hosts.world import shell

TURNS = 5


def costs_of_equal_turns(project, *flags):
    """Returns what each turn was booked at, and the loop's total."""
    for number in range(TURNS):
        project.script(shell(f"echo {number}", prompt_tokens=41_300))
        project.script(Reply(f"Step {number}.", prompt_tokens=41_300))
    project.autoloop("run", "Fix it", f"--max={TURNS - 1}", "--debounce=0", *flags, code=3)
    history = json.loads(project.autoloop("history", str(project.state().id), "--json").stdout)
    return [turn["cost"] for turn in history["turns"]], history["usage"]["cost"]


@on(CLAUDE)
@pytest.mark.parametrize(
    "flags", [variant_on_demand(()), ("--fresh",)], ids=["one session", "fresh"]
)
def test_equal_turns_are_booked_at_the_same_cost(project, flags):
    costs, total = costs_of_equal_turns(project, *flags)
    assert total > 1
    assert costs == pytest.approx([total / TURNS] * TURNS, abs=1e-5)


@on(CLAUDE)
def test_on_a_subscription_they_are_the_same_to_the_cent(own_project):
    own_project.home.subscribe()
    costs, total = costs_of_equal_turns(own_project)
    assert total > 1
    assert costs == pytest.approx([total / TURNS] * TURNS, abs=0.011)
