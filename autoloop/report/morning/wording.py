"""The phrases that the markdown and the page share. None holds any of the agent's text."""

from __future__ import annotations

from datetime import datetime

from autoloop.core.text import counted, iteration_name
from autoloop.core.values import spell_seconds
from autoloop.modes.score import numbers
from autoloop.report.morning.facts import Facts

_RESTS_ON = {
    "checks": "Verified by checks that autoloop ran itself.",
    "accepted": "Checks that autoloop ran pass, with changes to tests that you accepted.",
    "score": "It meets its target, by a score that autoloop measured itself.",
    "judge": "The judge, a model, agreed. autoloop ran no check.",
    "agent": "On the agent's word only: autoloop ran no check and asked no judge.",
    "person": "On your word: you closed it as done.",
    None: "Nothing shows yet that the task is done.",
}
_ENDINGS = {"done": "Done", "blocked": "Closed as blocked", "refused": "Not started"}


def headline(facts: Facts) -> str:
    outcome = facts["outcome"]
    state = outcome["state"]
    cause = outcome["waitingFor"] or outcome["reason"]
    if state == "ended":
        return _ENDINGS.get(cause, "Cancelled")
    name = "On hold" if state == "held" else str(state).capitalize()
    return f"{name} ({cause})" if cause and cause != state else name


def all_clear(facts: Facts) -> str:
    is_live = facts["outcome"]["state"] != "ended"
    return "Nothing needs you so far. The loop is still going." if is_live else "Nothing needs you."


def rests_on(facts: Facts) -> str:
    if facts["outcome"]["state"] == "ended" and not facts["proof"]["restsOn"]:
        return "It ended with no proof that the task is done."
    if facts["tasks"] and not facts["proof"]["restsOn"]:
        return "The plan is not finished. Each task below says what proves it."
    return _RESTS_ON[facts["proof"]["restsOn"]]


def checks_ran(facts: Facts) -> str:
    ran = facts["proof"]["checksRan"]
    if not ran:
        return "The record does not say when, or whether, the checks last ran."
    when = (
        "at the start" if ran["iteration"] is None else f"after {iteration_name(ran['iteration'])}"
    )
    since = "the results are current" if ran["current"] else "files may have changed since"
    return f"The checks last ran {when}, and {since}."


def check_result(check: Facts) -> str:
    return {True: "Passed", False: "Failed", None: "Not run"}[check["passed"]]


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


def result(iteration: Facts) -> str:
    """How it ended."""
    if iteration["rule"] == "continue":
        return "DONE refused" if iteration["promise"] == "done" else "went on"
    words = {None: "cut off", "retry": "failed, to be tried again", "done": "done"}
    rule = str(iteration["rule"]).partition("task-")[2]
    if rule:
        return f"task {rule.replace('-', ' ')}"
    return words.get(iteration["rule"], f"stopped ({iteration['rule']})")


def figures(iteration: Facts) -> list[str]:
    """Those that are known."""
    said = [changed(iteration["changes"])] if iteration["changes"] else []
    checks = iteration["checks"]
    if checks:
        said.append(f"checks {sum(check['passed'] for check in checks)}/{len(checks)}")
    if iteration["seconds"] is not None:
        said.append(spell_seconds(iteration["seconds"]))
    if iteration["tokens"]:
        said.append(f"{iteration['tokens']:,} tokens")
    if iteration["cost"]:
        said.append(dollars(iteration["cost"]))
    return said


def moment(iso: str) -> str:
    """As the person's clock shows it."""
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")


def task_result(task: Facts) -> str:
    if task["outcome"] == "done":
        return "done, verified" if task["verified"] else "done, not verified"
    words = {"unchanged": "not ticked: no change", "by-hand": "closed by hand"}
    return words.get(task["outcome"], str(task["outcome"]).replace("-", " "))


def task_cost(task: Facts) -> str:
    cost = (
        dollars(task["cost"]) if task["cost"] else task["tokens"] and f"{task['tokens']:,} tokens"
    )
    time = "" if task["seconds"] is None else spell_seconds(task["seconds"])
    return ", ".join(filter(None, (cost, time)))


def one_try(tried: Facts) -> str:
    score = "no score" if tried["score"] is None else numbers.spell(tried["score"])
    fate = "kept" if tried["kept"] else "taken back"
    name = iteration_name(tried["iteration"]).capitalize()
    return f"{name}, {fate}: {tried['idea']} ({score}; {tried['why']})"


def iteration_title(number: int) -> str:
    """With the number that `diff` and `restore` take."""
    return f"Iteration {number}" if number else "First turn (0)"
