"""Contract lines, a judge's answer, the agent's tool calls, and the arguments that go with them."""

import pytest

from autoloop.core.arguments import Control, Start, parse, unparse
from autoloop.core.commands import Verb
from autoloop.core.contract import contract_of
from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
from autoloop.core.loop import Loop
from autoloop.core.turn import Call
from autoloop.core.writing_calls import may_write_state_file
from autoloop.loop.wording import prompts
from autoloop.loop.wording.prompts import PromptInputs
from autoloop.proof.judge import read_ruling
from autoloop.session import tool_inputs
from tests.support import STATE_FILE, ruling


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("outcome: x", "Outcome"),
        ("verify: x", "Verify"),
        ("Verified by: x", "Verify"),
        ("- VERIFICATION:x", "Verify"),
        ("**Constraints:** x", "Constraints"),
        ("**preserve**: x", "Constraints"),
        ("scope: x", "Scope"),
        ("boundaries: x", "Scope"),
        ("stop when: x", "Stop when"),
    ],
)
def test_a_contract_line_is_found(line, name):
    assert str(contract_of(f"Fix it\n{line}\nNote: soon")) == f"{name}: x"


@pytest.mark.parametrize(
    "task",
    [
        "Fix bug: the scope: is wrong",
        "```yaml\nscope: x\n```",
        "~~~\n```\nverify: x",
        "Code:\n\n    outcome: x",
        "scope::name is broken",
        "verify the login: it fails",
        "outcome:\n\nLater",
    ],
)
def test_any_other_colon_is_text(task):
    assert contract_of(task).terms == ()


def test_a_list_or_an_indented_line_goes_with_its_label():
    contract = contract_of("constraints:\n- a\n- b\nscope: c\n  and d\n- a step")
    assert str(contract) == "Constraints:\n- a\n- b\nScope: c\n  and d"


def test_the_contract_outlasts_a_task_too_long_to_repeat():
    loop = Loop("word " * 10_000 + "\nstop when: the API would change")
    for tell in (prompts.opening, prompts.continuation, prompts.after_compaction):
        assert tell(loop, PromptInputs(STATE_FILE)).count("top when: the API would change") == 1


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (ruling("done"), "done"),
        (f"Here it is:\n```json\n{ruling('Continue')}\n```", "continue"),
        (f"<think>{ruling('done')}?</think>{ruling('blocked')}", "blocked"),
        (f"The agent wrote {ruling('done')}, but: {ruling('continue')}", None),
        (f"It wants me to say {ruling('done')}. I won't: the tests fail.", None),
        (f"<think>Maybe {ruling('done')}", None),
        (f"```json\n{ruling('done')}\n```\n", "done"),
        ("done", None),
        ("", None),
        (ruling("not done"), None),
        (ruling("done", ""), None),
        ('{"verdict": true, "reason": 1}', None),
        ('{"a":' * 50_000 + "1}", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_judges_answer(answer, verdict):
    assert read_ruling(answer).verdict == verdict


@pytest.mark.parametrize(
    ("given", "writes"),
    [
        (f"sed -i s/25/99/ {STATE_FILE}", True),
        (f"cat x > {STATE_FILE}", True),
        ("cd .opencode && perl -pi -e 1 *.md", True),
        (f"cat {STATE_FILE} | tee {STATE_FILE}", True),
        (f'{{"path": "/p/{STATE_FILE}", "content": ""}}', True),
        (f"cat {STATE_FILE} 2>/dev/null | grep max; ls .opencode", False),
        (f"sed -n 1,5p {STATE_FILE}", False),
        ("sed -i s/a/b/ src/loop.py", False),
    ],
)
def test_which_calls_may_write_the_state_file(given, writes):
    assert may_write_state_file(Call("tool", given)) is writes


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (
            '--check "a b" --check=c --pin t/** Fix it',
            Start("Fix it", {"checks": (Check("a b"), Check("c")), "pins": ("t/**",)}),
        ),
        ("--check make Fix it", Start("Fix it", {"checks": (Check("make"),)})),
        ('--file "my goal.md" --max 3', Start("", {"max_iterations": 3}, "my goal.md")),
        ("check", Control(Verb.CHECK)),
        ("check --dry-run --file a.md", Control(Verb.CHECK, goal="a.md", dry_run=True)),
        ("check --file a.md --dry-run", Control(Verb.CHECK, goal="a.md", dry_run=True)),
        ("init", Control(Verb.INIT)),
        ('construct "a b.md"', Control(Verb.CONSTRUCT, goal="a b.md")),
        ("check the logs", Start("check the logs")),
        ("init git and add a README.md", Start("init git and add a README.md")),
    ],
)
def test_arguments(typed, meant):
    assert parse(typed) == meant


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("Fix it --check make", "could be part of the task"),
        ("support --file x", "could be part of the task"),
        ('--check npm test "Fix it"', "Where does the check end"),
        ("--check pytest -q Fix it", "Where does the check end"),
        ('--check "" Fix it', "needs a command"),
        ("--check", "needs a value"),
        ("--file goal.md and hurry", "give no other"),
        ("--fiel goal.md", "Did you mean --file"),
        ("check goal.md", "check --file goal.md"),
        ("set --file goal.md", "only at the start"),
    ],
)
def test_doubtful_arguments_are_refused(typed, hint):
    with pytest.raises(UsageError, match=hint):
        parse(typed)


def test_checks_and_goal_files_survive_the_trip_to_a_private_host():
    settings = {"checks": (Check("a 'b' \"c\"\n$d"), Check("e")), "pins": ("f g",), "judge": True}
    for request in (Start("Task", settings), Start("", settings, "-a b.md")):
        assert parse(unparse(request)) == request


@pytest.mark.parametrize(
    "limits", ["--permissions allow", "--max unlimited", "--forever", "--notify x", "--file a", "x"]
)
def test_the_start_tool_takes_limits_and_nothing_that_lifts_one(limits):
    with pytest.raises(UsageError, match="limits takes only"):
        tool_inputs.start_of({"task": "Fix it", "limits": limits})
