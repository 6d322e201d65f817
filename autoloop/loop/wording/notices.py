"""What the person is told as a loop starts, goes on and stops."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from autoloop.core import notice
from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.contract import contract_of
from autoloop.core.evidence import Check, Evidence, Result
from autoloop.core.loop import DOUBTS, Loop, Reason
from autoloop.core.message import AUTO_LOOP, offer
from autoloop.core.notice import Level, Notice
from autoloop.core.reply import MAX_QUESTION_LENGTH
from autoloop.core.settings import LOCKED, OPTIONS, Setting
from autoloop.core.text import (
    as_sentence,
    clip,
    counted,
    lines_of,
    names,
    one_line,
    printable,
    sentences_of,
    tail,
)
from autoloop.loop.rules.decisions import Why
from autoloop.loop.state.files import Account
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.wording.sentences import Explanation

BACKGROUND_WAIT_MINUTES = 10

RESUME = offer(Verb.RESUME)
PAUSE = offer(Verb.PAUSE)
NO_PRICES = "has no known prices, so --cost can't be enforced. Limit its tokens, for example:"
STILL_IN_CIRCLES = "The host did not let autoloop end the turn."
PLANNING = "In plan mode the agent can't edit files."
NO_CHECKS = "The goal has no checks."
NO_TASKS = "That loop has no plan, and so no task to name."
RUNNER_KILLED = "Its autoloop run was killed."
RESTORE_CUT_OFF = (
    "A restore was cut off half-way. Run it again, or: " + offer(Verb.RESTORE) + " --undo"
)
UNPROVED_COMMIT = "they pass only with what is not committed"
NO_REPOSITORY = "This is no git repository, so nothing is committed."
MENDED = Notice("The state file can be read again.")
EDITED = Notice("Saw your edit. The agent gets it with the next continuation.")
STALE_SAVE = Notice(
    "Merged your save of an older copy of the state file. The loop stays paused: " + RESUME
)
AGENT_RESUMED = Notice(
    "The agent edited the state file to resume the loop. It stays paused: " + RESUME,
    Level.WARNING,
    lasting=True,
)

# What each stop says before its detail. A reason that is not here has only its detail.
_STOPS = {
    Reason.INTERRUPTED: "It was interrupted.",
    Reason.SESSION_DELETED: "Its session was deleted.",
    Reason.PLAN_MODE: "You switched to plan mode, where the agent can't edit. Switch back first.",
    Reason.FILE_REMOVED: "The state file is gone; resuming restores it.",
    Reason.HOST_RESTARTED: "The host stopped while the loop was running.",
    Reason.BLOCKED: "The agent needs you:",
    Reason.TESTS_WEAKENED: "The agent was told, and its claim still rests on this:",
    Reason.JUDGE_DISAGREES: "The judge refused three claims in a row:",
    Reason.NO_GAIN: "The last tries brought no gain; resuming allows as many again.",
    Reason.STALLED: "The agent kept replying without using a tool.",
    Reason.REPEATING: "The agent kept giving the same reply and changed no file.",
    Reason.POLLING: "The agent's tools kept returning the same thing, and nothing changed.",
    Reason.COMPACTING: "The session kept compacting with no work in between. Use a new session.",
    Reason.MAX_ITERATIONS: "Every iteration is used; resuming allows as many again.",
    Reason.MAX_TOKENS: "The token budget is used; resuming allows as much again.",
    Reason.MAX_COST: "The cost budget is used; resuming allows as much again.",
    Reason.MAX_DURATION: "The time is used; resuming allows as much again.",
    Reason.NO_PRICES: f"The model {NO_PRICES} " + offer(Verb.SET) + " --cost off --tokens 5m",
}
# What follows `resume` in the advice on how to go on, where a bare one is not the whole answer.
_AFTER_RESUME: dict[str, str] = {
    Reason.CONTRACT_CHANGED: " --accept",
    Reason.TESTS_WEAKENED: ", with --accept if you agree to these changes",
    Reason.UNPROVEN: ", with --accept if it is done all the same",
    Reason.JUDGE_DISAGREES: ". If it is done: " + offer(Verb.CANCEL) + " --as done",
}
# Each kind of wait, with a place for the time at which it ends.
WAITS = {
    "background": "Waiting until {} at the latest for background work",
    "permission": "Waiting for permission until {}",
    "question": "Waiting for your answer until {}",
    "rate-limit": "Waiting until {} for a rate limit",
    "quota": "Waiting until {} for the allowance to reset",
    "outage": "Waiting until {} to try again",
    "idle": "Waiting until {} before the next iteration",
    "host-retry": "Waiting until {}, when the host tries again",
    "baseline": "Running the checks before the agent begins",
    "checks": "Running the checks",
    "judge": "Asking the judge",
    "review": "Asking the reviewer",
}


# The same in a few words, for a heading. Any other is just "Waiting".
WAIT_NAMES = {
    "background": "Waiting for background work",
    "permission": "Waiting for your permission",
    "question": "Waiting for your answer",
    "rate-limit": "Waiting for a rate limit",
    "outage": "Waiting to try again",
    "quota": "Waiting for the allowance to reset",
    "host-retry": "Waiting to try again",
    "baseline": "Checking",
    "checks": "Checking",
    "judge": "Judging",
    "review": "Reviewing",
}
_ENDING_NAMES: dict[str, str] = {
    Reason.DONE: "Done",
    Reason.BLOCKED: "Closed as blocked",
    Reason.REFUSED: "Not started",
}
# What each guard has seen.
GUARD_SIGNS = {
    Reason.STALLED: "no tool used",
    Reason.REPEATING: "same reply",
    Reason.NEEDS_PERMISSION: "calls refused",
    Reason.POLLING: "same results",
}


def time_of_day(moment: float, now: float) -> str:
    """Spells a time as the person's clock shows it, with the date if that is not today's."""
    then = datetime.fromtimestamp(moment)
    is_today = then.date() == datetime.fromtimestamp(now).date()
    return then.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M")


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


# Starting.


NEEDS_SANDBOX = (
    "This loop runs in a sandbox, and this host is in none. Go on in a terminal: "
    "autoloop run --resume"
)
SANDBOX_NEEDS_RUN = (
    "A host that is already running can't be confined. Start in a terminal: "
    'autoloop run --sandbox "task"'
)
NOT_IN_SANDBOX = "There is no sandbox here: the one in your config is for autoloop run."
SANDBOX_IS_FIXED = "A sandbox is set up as a run starts. Pause the loop first."
CHECKS_NEED_SANDBOX = "This loop's checks run in a sandbox. Run them in a terminal: autoloop check"


def started(loop: Loop, file: str, verb: str = "Started") -> str:
    options = chosen(replace(loop, debounce_ms=Loop.debounce_ms))  # that is for `history`
    return f'{verb} "{one_line(loop.task, 120)}" ({options}). State: {file}'


def constructing(goal: str) -> str:
    return f"Drafting the checks of {one_line(goal, 200)}"


def option(setting: Setting, value: object) -> str:
    if not setting.metavar:
        return setting.name if value else f"no {setting.name}"
    unit = " ms" if setting.metavar == "MS" else ""
    return f"{setting.name} {printable(setting.spell(value)) or 'none'}{unit}"


def chosen(loop: Loop) -> str:
    """Lists the limit, and every other option that is not at its default."""
    return ", ".join(
        option(setting, getattr(loop, name))
        for name, setting in OPTIONS.items()
        if name == "max_iterations" or getattr(loop, name) != setting.default
    )


def terms(loop: Loop, pins: Mapping[str, Collection[str]]) -> list[str]:
    """Says what a start has made of the pins and of the task's contract lines."""
    lines = []
    if pins:
        pinned = (_pin(pattern, files) for pattern, files in pins.items())
        lines.append(f"Pinned: {', '.join(pinned)}")
    subjects = dict.fromkeys(name.lower() for name, _ in contract_of(loop.task).terms)
    if subjects:
        is_unproved = "verify" in subjects and not loop.checks
        never_run = " (never run; a command goes in --check)" if is_unproved else ""
        lines.append(f"Contract: {', '.join(subjects)}{never_run}")
    if loop.fresh:
        lines.append(
            "A message lasts for one iteration. For one that stays: " + offer(Verb.RESUME, '"note"')
        )
    if loop.judge and not loop.can_end:
        lines.append("The judge is not asked, as no claim ends this loop.")
    return lines


def _pin(pattern: str, files: Collection[str]) -> str:
    name = one_line(pattern, 200)
    return name if list(files) == [pattern] else f"{name} ({counted(len(files), 'file')})"


def baseline(results: Sequence[Result]) -> str:
    return f"Baseline: {health(results)}"


def unread_failures(results: Sequence[Result]) -> list[str]:
    """Says which of the failing checks could get worse unnoticed."""
    said = []
    for result in results:
        name = f"`{one_line(result.check.name, 60)}`"
        if result.failure and not result.tally:
            said.append(f"{name} can't be read test by test, so it proves nothing until it passes.")
        elif result.failure and result.tally and not result.tally.is_whole:
            said.append(
                f"{name} stops early or is not only tests. "
                "Until it passes, it proves nothing beyond the tests that it runs."
            )
    return said


def shares_tree(other: int) -> str:
    return (
        f"Loop {other} works in this tree too. The two will see, and may undo, each other's files."
    )


def suggested(check: str, without_it: str) -> str:
    return f"{without_it}. To prove it: " + offer(Verb.SET) + f' --check "{check}"'


def checkpoints_deleted(loop: int, project: str, tasks: Sequence[str]) -> Notice:
    text = (
        f"The checkpoints of loop {loop} in {project} are deleted, as the oldest that are kept. "
        f"With them goes the work that it had set aside: {names(tasks)}."
    )
    return Notice(text, Level.WARNING)


# Going on.


def iteration(loop: Loop, progress: str, cause: str, nudge: Reason | None) -> str:
    """Words the label of an iteration. `cause` says why the loop goes on."""
    name = f"Iteration {loop.count}" if loop.iteration else "The first turn"
    warning = f"the agent is warned: {GUARD_SIGNS[nudge]}" if nudge else ""
    remarks = _clauses(progress, cause, warning)
    return f"{name} ({remarks})" if remarks else name


def why_refused(
    why: Why | None, explanation: Explanation, evidence: Evidence, unchecked: Sequence[str]
) -> str:
    steps = one_line("; ".join(unchecked), 160)
    cause = ": ".join(part for part in (explanation.to_person, steps) if part)
    weakening = one_line(evidence.weakening, 200) if why and why.is_doubt else ""
    return _clauses(cause, weakening, *findings(evidence))


def _clauses(*parts: str) -> str:
    return "; ".join(part for part in parts if part)


def findings(evidence: Evidence) -> list[str]:
    """Says what the checks and the judge found, each in a few words."""
    said = []
    if evidence.results:
        said.append(f"checks {health(evidence.results)}")
    ruling = evidence.ruling
    if ruling:
        said.append(f"judge {ruling.verdict or 'failed'}: {one_line(ruling.reason, 200)}")
    return said


def health(results: Sequence[Result]) -> str:
    failed = failures(results)
    return one_line(
        ", ".join([f"{len(results) - len(failed)}/{len(results)} passing", *failed]), 300
    )


def failures(results: Sequence[Result]) -> list[str]:
    """Names each check that failed, with how."""
    said = []
    for result in results:
        if result.failure:
            gist = f" [{result.gist}]" if result.gist else ""
            said.append(f"{one_line(result.check.name, 60)}: {result.failure}{gist}")
    return said


def checked(evidence: Evidence, checks: Sequence[Check]) -> Notice:
    """Words the answer to `check`."""
    results = {result.check: result for result in evidence.results or ()}
    lines = [evidence.changed_pins]
    for check in checks:
        result = results.get(check, Result(check, "not run"))
        lines.append(printable(f"{check}: {result.failure or 'passed'}"))
        lines += (f"  {line}" for line in result.output.splitlines())
    for finding in evidence.findings:
        lines.append(f"Weaker than at the start: {one_line(str(finding), 300)}")
    for finding in evidence.reviews:
        lines.append(f"To review: {one_line(str(finding), 300)}")
    is_green = not (evidence.changed_pins or evidence.failed or evidence.findings)
    text = lines_of(*lines) or "No pinned file has changed."
    return Notice(text, Level.SUCCESS if is_green else Level.WARNING)


def waiting(kind: str, detail: str, until: str) -> Notice:
    """`until` is a time as the person's clock shows it."""
    subject = one_line(detail, 200).removesuffix(".")
    text = f"{WAITS[kind].format(until)}: {subject}. To stop: " + PAUSE
    # No line can be written while the end of background work may begin a turn.
    if kind in (*VERIFYING, "background"):
        return Notice(text, kind=kind)
    level = Level.INFO if kind == "idle" else Level.WARNING
    return Notice(text, level, lasting=True, kind=kind)


def debouncing(seconds: float) -> Notice:
    return Notice(f"Next iteration in {seconds:.0f} s. To stop: " + PAUSE)


def going_in_circles(call: str) -> Notice:
    text = (
        "Interrupting the turn: the agent keeps making the same calls, and no file changes. "
        f"The last was: {one_line(call, 160)}"
    )
    return Notice(text, Level.WARNING)


def held(problem: str) -> Notice:
    text = f"On hold. {problem} The loop goes on when the file is mended."
    return Notice(text, Level.ERROR, lasting=True)


def loosened(options: Sequence[str]) -> Notice:
    return Notice(f"The state file was edited to allow more: {', '.join(options)}.", lasting=True)


# Commits.


def will_commit(what_is: str, branch: str) -> str:
    return (
        f"{what_is} committed on {one_line(branch, 100)}. Nothing is pushed. "
        "Pause before you edit files, or the edit counts as the agent's."
    )


def cannot_commit(problem: str) -> str:
    return (
        f"With no checkpoints the agent's work can't be told from yours ({problem}), "
        "so nothing can be committed. Mend that, or use --commit off."
    )


def committed(account: Account) -> str:
    commit = f"Committed as {account.commit[:7]}." if account.commit else ""
    return sentences_of(commit, account.remark)


def byproducts(paths: Sequence[str]) -> Notice:
    text = f"Not committed, as they appeared while the checks ran: {names(paths)}."
    return Notice(text, Level.WARNING)


def off_course(how: str) -> str:
    return f"{how}. To commit where HEAD is now: " + RESUME + " --accept"


def hook_refused(said: str, shared: Sequence[str]) -> str:
    """`shared` are the commit's files that have other uncommitted changes too."""
    clash = (
        f"The hook may clash with the other uncommitted changes in {names(shared)}. "
        "If so, commit those files yourself, as they are now."
    )
    return sentences_of(
        "a hook keeps refusing its commit. Its work stays in the files.",
        clash if shared else "",
        f"The hook said: {tail(one_line(said, len(said)), 300)}",
    )


def unclear(paths: Sequence[str]) -> str:
    return (
        f"it can't be told whose the changes to {names(paths)} are. Nothing was touched. "
        "Undo what you don't want of them. A resume leaves the rest in the files, and goes on"
    )


def left_in_place(paths: Sequence[str]) -> str:
    return f"Its work stays in the files, as {names(paths)} may hold someone else's too."


# Stopping.


def stop_detail(reason: Reason, detail: str) -> str:
    if reason is Reason.SET_ASIDE:  # a mode has worded it, with lines for each task
        return detail
    if reason is Reason.BLOCKED and "\n" in detail:  # a question keeps its lines
        return lines_of(_STOPS[reason], clip(printable(detail), MAX_QUESTION_LENGTH))
    # What is to be accepted has to be seen whole.
    is_whole = reason in (Reason.CONTRACT_CHANGED, Reason.BLOCKED, *DOUBTS)
    length = 40_000 if is_whole else 600
    return sentences_of(_STOPS.get(reason, ""), one_line(detail, length))


def ending_name(reason: str) -> str:
    """Names how a loop has ended, for a heading."""
    return _ENDING_NAMES.get(reason, "Cancelled")


def stopped(headline: str, reason: Reason, detail: str, *, ended: bool) -> Notice:
    if reason is Reason.REFUSED:
        return Notice("Not started. " + detail, Level.ERROR, lasting=True)
    if ended:
        level = Level.SUCCESS if reason is Reason.DONE else Level.INFO
        if reason is Reason.SESSION_DELETED:
            return Notice(sentences_of(headline, detail), level)
        return Notice(sentences_of(headline, detail), level, lasting=True, kind=notice.STOP)
    level = {Reason.PAUSED: Level.INFO, Reason.ERROR: Level.ERROR}.get(reason, Level.WARNING)
    if reason is Reason.SET_ASIDE:  # its detail has the command for each task
        text = lines_of(headline, detail)
    elif "\n" in detail:
        text = lines_of(sentences_of(headline, detail), go_on(reason))
    else:
        text = sentences_of(headline, as_sentence(detail), go_on(reason))
    return Notice(text, level, lasting=True, kind=notice.STOP)


def go_on(reason: str) -> str:
    if reason == Reason.SET_ASIDE:
        return "To see what waits for you: " + offer(Verb.STATUS)
    return "To go on: " + RESUME + _AFTER_RESUME.get(reason, "")


def asides(flaky: Sequence[str], steps: Sequence[str]) -> str:
    """Says what else has to be known of work that is done."""
    unsteady = f"This check is flaky: {one_line('; '.join(flaky), 200)}." if flaky else ""
    return sentences_of(unsteady, left_out(steps))


def left_out(steps: Sequence[str]) -> str:
    return f"Left out: {one_line('; '.join(steps), 300)}" if steps else ""


def unaccepted(shown: Mapping[str, Any], agreed: Mapping[str, Any], *more: str) -> str:
    """Names the commands and permissions that a file shows and the person has not agreed to."""
    asked = [
        option(setting, shown[setting.field])
        for setting in LOCKED
        if setting.field in shown
        # A loop from an earlier release has no lock for a setting that came later.
        if shown[setting.field] != agreed.get(setting.field, setting.default)
    ]
    asked += more
    return f"The state file asks for: {'; '.join(asked)}" if asked else ""


def refused(call: str, permissions: str, *, can_allow: bool) -> str:
    text = (
        f"The agent's calls keep being refused, last: {one_line(call, 200)}. "
        "To allow them, add a rule to the host's settings."
    )
    if can_allow and permissions != "allow":
        text += " Or: " + offer(Verb.SET) + " --permissions allow"
    return text


def still_paused(loop: Loop) -> Notice:
    return Notice("This session's loop is still paused. " + go_on(loop.reason))


def no_listener(request: Control) -> str:
    """Says how to resume a loop whose host is closed."""
    command = RESUME + (" --accept" if request.accept else "")
    if request.task:
        command = offer(Verb.RESUME, "--task") + f" {request.task} --loop {request.loop}"
    if request.note:
        command += f" -- {shlex.quote(request.note)}"
    stays = "as it is" if request.task else "paused"
    words = f"resume --task {request.task}" if request.task else "resume"
    return (
        f"No agent is listening in this project, so the loop stays {stays}. Type "
        + AUTO_LOOP
        + f" {words} in the agent, or run: "
        + command
    )


def not_continued(loop: Loop, *, ended: bool) -> str:
    text = "The limit has lifted, but the loop has stopped, so no work goes on."
    return text if ended else f"{text} " + go_on(loop.reason)


def record_replaced(kept_at: str) -> Notice:
    text = f"The private record was damaged, and is now at {kept_at}. Its loops have stopped."
    return Notice(f"{text} To go on from a state file: " + RESUME, Level.ERROR)


# Restoring.


def no_such_checkpoint(loop: int, name: str, iterations: Sequence[int]) -> str:
    if not iterations:
        known = "start"
    elif len(iterations) == 1:
        known = f"iteration {iterations[0]}"
    else:
        known = f"iterations {iterations[0]} to {iterations[-1]}"
    return (
        f"Loop {loop} has no checkpoint {one_line(name, 40)}. It has {known}. "
        "To list them: " + offer(Verb.HISTORY) + f" {loop}"
    )
