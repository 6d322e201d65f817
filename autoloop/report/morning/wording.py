"""The phrases that the markdown and the page share. Only `rests_on` holds the agent's text."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from autoloop.core.grounds import DoneAs
from autoloop.core.text import counted, iteration_name
from autoloop.core.values import spell_seconds
from autoloop.loop.rules.endings import MOST_NAMED
from autoloop.loop.wording import notices
from autoloop.report.mode import ModeReport
from autoloop.report.morning import Facts

_RESTS_ON = {
    "checks": "Checks that autoloop ran pass.",
    "accepted": "Checks that autoloop ran pass, with changes to tests that you accepted.",
    "judge": "The judge, a model, agreed. autoloop ran no check.",
    "agent": "On the agent's word: autoloop ran no check and asked no judge.",
    "person": "On your word: you closed it as done.",
}
_CHECK_RESULTS = {True: "Passed", False: "Failed", None: "Not run"}
# By the rule that decided an iteration's last turn.
_ITERATION_RESULTS = {None: "cut off", "retry": "failed, to be tried again", "done": "done"}
_TASK_RESULTS = {"unchanged": "not ticked: no change", "by-hand": "closed by hand"}
# The rule that closes a task is named with this and the task's fate.
_TASK_RULE = "task-"


# The loop.


def headline(facts: Facts) -> str:
    outcome = facts["outcome"]
    state = outcome["state"]
    cause = outcome["waitingFor"] or outcome["reason"]
    if state == "ended":
        return notices.ending_name(cause)
    name = "On hold" if state == "held" else str(state).capitalize()
    return f"{name} ({cause})" if cause and cause != state else name


def all_clear(facts: Facts) -> str:
    if facts["outcome"]["state"] == "ended":
        return "Nothing needs you."
    return "Nothing needs you so far. The loop is still going."


def rests_on(facts: Facts, mode: ModeReport) -> str:
    """Says what shows that the work is done, or that nothing does. It may name tests."""
    sentence = mode.proof_sentence(facts)
    if sentence:
        return sentence
    if facts["proof"]["grounds"]:
        return str(facts["proof"]["grounds"])
    if facts["proof"]["restsOn"]:
        return _RESTS_ON[facts["proof"]["restsOn"]]
    if facts["outcome"]["state"] == "ended":
        return "It ended with no proof that the task is done."
    return "Nothing shows yet that the task is done."


def checks_ran(facts: Facts) -> str:
    ran = facts["proof"]["checksRan"]
    if not ran:
        return "The record does not say when, or whether, the checks last ran."
    number = ran["iteration"]
    when = "at the start" if number is None else f"after {iteration_name(number)}"
    since = "the results are current" if ran["current"] else "files may have changed since"
    return f"The checks last ran {when}, and {since}."


def check_result(check: Facts) -> str:
    return _CHECK_RESULTS[check["passed"]]


# Figures.


def tokens(outcome: Facts) -> str:
    about = "about " if outcome["tokensAreEstimated"] else ""
    return f"{about}{outcome['tokens']:,}" if outcome["tokens"] else "unknown"


def cost(outcome: Facts) -> str:
    about = "about " if outcome["costIsEstimated"] else ""
    return f"{about}{dollars(outcome['cost'])}" if outcome["cost"] else "unknown"


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.01 else "under $0.01"


def changed(changes: Facts) -> str:
    if not changes["count"]:
        return "no file changed"
    return f"{counted(changes['count'], 'file')}, +{changes['added']:,} -{changes['removed']:,}"


def moment(iso: str) -> str:
    """Spells a time as the person's clock shows it."""
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")


# An iteration.


def iteration_title(number: int) -> str:
    """Names an iteration with the number that `diff` and `restore` take."""
    return f"Iteration {number}" if number else "First turn (0)"


def result(iteration: Facts) -> str:
    """Says how an iteration ended."""
    rule = iteration["rule"]
    if rule == "continue":
        return "DONE refused" if iteration["promise"] == "done" else "went on"
    if rule in _ITERATION_RESULTS:
        return _ITERATION_RESULTS[rule]
    if rule.startswith(_TASK_RULE):
        return str(rule).replace("-", " ")
    return f"stopped ({rule})"


def figures(iteration: Facts) -> list[str]:
    """Lists those of an iteration's figures that are known."""
    said = []
    checks = iteration["checks"]
    if iteration["changes"]:
        said.append(changed(iteration["changes"]))
    if checks:
        said.append(f"checks {sum(check['passed'] for check in checks)}/{len(checks)}")
    if iteration["seconds"] is not None:
        said.append(spell_seconds(iteration["seconds"]))
    if iteration["tokens"]:
        said.append(f"{iteration['tokens']:,} tokens")
    if iteration["cost"]:
        said.append(dollars(iteration["cost"]))
    return said


# A task.


def task_result(task: Facts) -> str:
    outcome: str = task["outcome"]
    if task["ending"]:
        return f"done, {DoneAs(task['ending']).words}"
    return _TASK_RESULTS.get(outcome, outcome.replace("-", " "))


def more_shown_by(done: Facts) -> Sequence[str]:
    """Lists all that shows a loop or a task, if its sentence names only the first few."""
    shown_by: Sequence[str] = done["shownBy"]
    return shown_by if len(shown_by) > MOST_NAMED else ()


def task_cost(task: Facts) -> str:
    said = []
    if task["cost"]:
        said.append(dollars(task["cost"]))
    elif task["tokens"]:
        said.append(f"{task['tokens']:,} tokens")
    if task["seconds"] is not None:
        said.append(spell_seconds(task["seconds"]))
    return ", ".join(said)
