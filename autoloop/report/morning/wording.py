"""The phrases that the terminal, the page and the description share."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from autoloop.core.grounds import DoneAs
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import as_sentence, counted, names, one_line
from autoloop.core.values import spell_seconds
from autoloop.loop.rules.endings import MOST_NAMED
from autoloop.report.mode import Listing, ModeReport
from autoloop.report.morning import Facts

_RESTS_ON = {
    "checks": "Checks that autoloop ran pass.",
    "accepted": "Checks that autoloop ran pass, with changes to tests that you accepted.",
    "judge": "The judge, a model, agreed. autoloop ran no check.",
    "agent": "On the agent's word: autoloop ran no check and asked no judge.",
    "person": "On your word: you closed it as done.",
}
_CHECK_RESULTS = {True: "Passed", False: "Failed", None: "Not run"}
# By the rule that decided an iteration's last turn. Any other has stopped the loop.
_ITERATION_RESULTS = {
    None: ("cut off", "warn"),
    "retry": ("failed, to be tried again", "warn"),
    "blocked": ("asked you", "warn"),
    "done": ("done", "good"),
    "task-done": ("done", "good"),
    "task-set-aside": ("set aside", "warn"),
    "task-unchanged": ("changed nothing", "warn"),
}
_TASK_RESULTS = {
    "done": ("done", "plain"),
    "set-aside": ("set aside", "warn"),
    "unchanged": ("needs no change, says the agent", "warn"),
    "by-hand": ("closed by you", "muted"),
    "begun": ("under way", "plain"),
    "open": ("not begun", "muted"),
    "committed": ("committed", "plain"),
    "dropped": ("dropped", "muted"),
    "sent-back": ("sent back", "plain"),
}
_VERDICTS = {"pass": "Passed", "fail": "Sent back", "unsure": "Unsure", None: "No verdict"}
_BOLD = lazy_regex(r"(?<!\S)\*\*(\w[^*\n]*(?<!\s))\*\*(?!\w)")
_EDIT_ID = lazy_regex(r" \(edit [0-9a-f]{6}\)")


@dataclass(frozen=True)
class Block:
    """What is said of one piece of work: a task, or all of a loop that has no list of tasks."""

    # The task's key and name. Both are empty for a loop's own work.
    key: str
    name: str
    # How it stands in a word or two, and the colour for that: good, plain, warn, bad or muted.
    result: str = ""
    tone: str = "plain"
    # What shows that it is done, or else what has become of it.
    ending: str = ""
    summary: str = ""
    listings: Sequence[Listing] = ()
    changes: Facts | None = None
    commits: Sequence[str] = ()
    used: str = ""
    commands: Sequence[Facts] = ()


def blocks(facts: Facts, mode: ModeReport) -> list[Block]:
    if has_tasks(facts):
        return [task_block(task, facts) for task in facts["tasks"]]
    return [_loop_block(facts, mode)]


def has_tasks(facts: Facts) -> bool:
    return any(task["key"] for task in facts["tasks"])


def task_block(task: Facts, facts: Facts) -> Block:
    result, tone = _task_result(task)
    ending = task["detail"] or ""
    if task["grounds"]:  # the rest of its detail is said elsewhere, but for the judge's reason
        _, judged, reason = ending.partition(" The judge: ")
        ending = task["grounds"] + judged + reason
    elif task["outcome"] in ("set-aside", "dropped"):  # what needs the person has the reason
        ending = task["remark"] or _saved_work(task)
    elif task["outcome"] == "unchanged" and not _has_ended(facts):
        ending = ""
    listings = [
        Listing("You said", task["notes"], False),
        Listing("Before it was sent back", [one["grounds"] for one in task["earlierEndings"]]),
        *_listings_of_work(task, task["assumptions"]),
        *_listings_of_reviews(facts, task["key"], task["overruled"]),
        Listing("Assumed before it was sent back", task["earlierAssumptions"], False),
    ]
    offered = [command for need in facts["needs"] for command in need["commands"]]
    return Block(
        key=task["key"],
        name=task_name(task),
        result=result,
        tone=tone,
        ending=without_edit_ids(ending),
        summary=without_bold(task["summary"] or ""),
        listings=[listing for listing in listings if listing.items],
        changes=task["changes"],
        commits=task["commits"],
        used=_used_by_task(task),
        commands=[command for command in task["commands"] if command not in offered],
    )


def _loop_block(facts: Facts, mode: ModeReport) -> Block:
    outcome = facts["outcome"]
    proof = facts["proof"]
    completed = Listing("Completed, says the agent", outcome["completed"], not proof["summary"])
    listings = [
        *(mode.listings(facts) or [completed]),
        Listing("Still to do", outcome["nextSteps"]),
        *_listings_of_work(proof, facts["assumptions"]),
        *_listings_of_reviews(facts, None, proof["overruled"]),
    ]
    return Block(
        key="",
        name="",
        ending=rests_on(facts, mode),
        summary=without_bold(proof["summary"] or ""),
        listings=[listing for listing in listings if listing.items],
        changes=outcome["changes"],
        commits=[commit for task in facts["tasks"] for commit in task["commits"]],
    )


def _listings_of_work(done: Facts, assumptions: Sequence[str]) -> list[Listing]:
    """Returns the lists that a task and a loop both have. `done` is the task, or the proof."""
    # The ending's sentence names the first few.
    more_tests = [f"`{name}`" for name in done["shownBy"][MOST_NAMED:]]
    summary = one_line(done["summary"] or "", 10_000)
    unsaid = [assumption for assumption in assumptions if assumption not in summary]
    return [Listing("Also shown by", more_tests, False), Listing("Assumed", unsaid)]


def _listings_of_reviews(facts: Facts, task: str | None, overruled: Sequence[str]) -> list[Listing]:
    """Returns each verdict on a task, or on a loop's own work, and the reviewer's remarks."""
    reviews = [review for review in facts["reviews"] if review["task"] == task]
    verdicts = []
    for review in reviews:
        figures = ", ".join(filter(None, [review["model"], *_spent(review)]))
        said = " ".join(map(as_sentence, review["findings"])) or review["summary"] or ""
        verdicts.append(one_line(f"{_VERDICTS[review['verdict']]} ({figures}). {said}", 2000))
    remarks = (one_line(remark, 1000) for review in reviews for remark in review["remarks"])
    return [
        Listing("Review", verdicts, False),
        Listing("You overruled the reviewer on", overruled, False),
        Listing("The reviewing model remarks", list(dict.fromkeys(remarks))),
    ]


def listings_of_loop(facts: Facts) -> list[Listing]:
    """Returns the lists that are about no one piece of work."""
    of_tasks = {
        assumption
        for task in facts["tasks"]
        for assumption in (*task["assumptions"], *task["earlierAssumptions"])
    }
    others = [item for item in facts["assumptions"] if item not in of_tasks and has_tasks(facts)]
    listings = [
        Listing("Also assumed", others),
        Listing("Fallbacks", facts["fallbacks"], False),
        Listing("Subscription", facts["outcome"]["allowanceInWords"], False),
    ]
    return [listing for listing in listings if listing.items]


def about_block(block: Block) -> str:
    commits = " and ".join(commit[:7] for commit in block.commits)
    noun = "commits" if len(block.commits) > 1 else "commit"
    return " · ".join(filter(None, [f"{noun} {commits}" if commits else "", block.used]))


def without_bold(text: str) -> str:
    return _BOLD.sub(r"\1", text)


def without_edit_ids(text: str) -> str:
    """Earlier releases stored an edit's id in the words of a finding."""
    return _EDIT_ID.sub("", text)


# The loop.


def _has_ended(facts: Facts) -> bool:
    return bool(facts["outcome"]["state"] == "ended")


def all_clear(facts: Facts) -> str:
    if _has_ended(facts):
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
    if _has_ended(facts):
        return "It ended with no proof that the task is done."
    return "Nothing shows yet that the task is done."


def other_checks(facts: Facts) -> list[Facts]:
    """Lists the checks that have not failed. The others are among what needs the person."""
    return [check for check in facts["proof"]["checks"] if check["passed"] is not False]


def checks_ran(facts: Facts) -> str:
    """Warns that the checks' results may not be those of the files as they are."""
    ran = facts["proof"]["checksRan"]
    has_results = any(check["passed"] is not None for check in facts["proof"]["checks"])
    if not has_results or (ran and ran["current"]):
        return ""
    if not ran:
        return "The record does not say when the checks last ran."
    if ran["iteration"] is None:
        return "These results are from before the agent began. The checks have not run on its work."
    return "Files may have changed since the checks last ran."


def why_no_changes(facts: Facts) -> str:
    """Says why the loop's changes are not known, unless its jobs have them."""
    has_jobs = any(task["jobs"] for task in facts["tasks"])
    return "" if has_jobs else facts["outcome"]["whyNoChanges"] or ""


def judge(facts: Facts) -> str:
    ruling = facts["proof"]["judge"]
    return f"The judge ({ruling['verdict'] or 'failed'}): {ruling['reason']}" if ruling else ""


def check_result(check: Facts) -> str:
    return _CHECK_RESULTS[check["passed"]]


# Figures.


def used(facts: Facts) -> list[str]:
    """Lists what the loop has used, as far as that is known."""
    return _spent(facts["outcome"])


def _spent(figures: Facts) -> list[str]:
    said = [spell_seconds(figures["seconds"])]
    if figures["tokens"]:
        about = "about " if figures["tokensAreEstimated"] else ""
        said.append(f"{about}{figures['tokens']:,} tokens")
    if figures["cost"]:
        about = "about " if figures["costIsEstimated"] else ""
        said.append(about + dollars(figures["cost"]))
    return said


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


def count_iterations(numbers: Sequence[int], block: Block) -> str:
    """Counts those of a loop as `--max` does, for which the first turn is none."""
    if block.name or 0 not in numbers:
        return counted(len(numbers), "iteration")
    later = len(numbers) - 1
    return f"The first turn and {counted(later, 'iteration')}" if later else "The first turn"


def result(iteration: Facts) -> tuple[str, str]:
    """Says how an iteration ended, with the colour for that."""
    if iteration["kept"] is not None:
        return ("kept", "good") if iteration["kept"] else ("taken back", "bad")
    if iteration["rule"] != "continue":
        return _ITERATION_RESULTS.get(iteration["rule"], ("stopped", "warn"))
    if iteration["promise"] == "done":
        return "not accepted as done", "bad"
    if not all(check["passed"] for check in iteration["checks"]):
        return "a check failed", "bad"
    return "went on", "plain"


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


def task_name(task: Facts) -> str:
    return one_line(f"{task['id']} {task['title']}", 240)


def _saved_work(task: Facts) -> str:
    if not (task["changes"] and task["changes"]["count"]):
        return ""
    if task["outcome"] == "set-aside":
        return "Its work is saved, and the agent goes on from there."
    return f"Its work is saved, and taken out of {task['droppedFrom'] or 'the files'}."


def _task_result(task: Facts) -> tuple[str, str]:
    if task["verified"]:
        return "done, verified", "good"
    if task["ending"]:
        was_verified = any(one["verified"] for one in task["earlierEndings"])
        before = " (verified before it was sent back)" if was_verified else ""
        return f"done, {DoneAs(task['ending']).words}{before}", "plain"
    if task["question"]:
        return "needs your answer", "warn"
    if task["waitsFor"]:
        return f"waits for {names(task['waitsFor'])}", "muted"
    return _TASK_RESULTS[task["outcome"]]


def _used_by_task(task: Facts) -> str:
    said = []
    if task["cost"]:
        said.append(dollars(task["cost"]))
    elif task["tokens"]:
        said.append(f"{task['tokens']:,} tokens")
    if task["seconds"] is not None:
        said.append(spell_seconds(task["seconds"]))
    return ", ".join(said)
