"""What the person is told as a loop starts, goes on and stops."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from autoloop.core.contract import contract_of
from autoloop.core.evidence import Check, Evidence, Result
from autoloop.core.loop import DOUBTS, Loop, Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import LOCKED, OPTIONS, Setting
from autoloop.core.text import counted, one_line, printable
from autoloop.loop.rules.decisions import Why

BACKGROUND_WAIT_MINUTES = 10


RESUME = "/auto-loop resume"
PAUSE = "/auto-loop pause"
NO_PRICES = "has no known prices, so --cost can't be enforced. Limit its tokens, for example:"

_STOPS = {
    Reason.DONE: "",
    Reason.REFUSED: "",
    Reason.CANCELLED: "",
    Reason.SESSION_DELETED: "Its session was deleted.",
    Reason.PAUSED: "",
    Reason.INTERRUPTED: "",
    Reason.PLAN_MODE: "You switched to plan mode, where the agent can't edit. Switch back first.",
    Reason.FILE_REMOVED: "The state file is gone; resuming restores it.",
    Reason.HOST_RESTARTED: "The host stopped while the loop was running.",
    Reason.ERROR: "",
    Reason.BLOCKED: "The agent needs you:",
    Reason.NEEDS_PERMISSION: "",
    Reason.CONTRACT_CHANGED: "",
    Reason.TESTS_WEAKENED: "The agent was told, and its claim still rests on this:",
    Reason.UNPROVEN: "The agent was told, and still claims to be done, but",
    Reason.SET_ASIDE: "",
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
    Reason.NO_PRICES: f"The model {NO_PRICES} /auto-loop set --cost off --tokens 5m",
}
WAITS = {
    "background": "Waiting until {} at the latest for background work",
    "permission": "Waiting for permission until {}",
    "question": "Waiting for your answer until {}",
    "rate-limit": "Waiting until {} for a rate limit",
    "outage": "Waiting until {} to try again",
    "idle": "Waiting until {} before the next iteration",
    "host-retry": "Waiting until {}, when the host tries again",
    "baseline": "Running the checks before the first turn",
    "checks": "Running the checks",
    "judge": "Asking the judge",
}
# These are part of a loop's usual course, so they are no cause for a warning.
VERIFYING = ("baseline", "checks", "judge")
BEFORE_A_TURN = ("rate-limit", "outage", "idle")
# These end at a time of day, however long the machine sleeps meanwhile.
BY_THE_CLOCK = ("rate-limit", "outage", "host-retry")
_WHY = {
    Why.UNCHECKED_STEP: "DONE refused: a step is unchecked",
    Why.IN_PROGRESS: "DONE refused: the reply says in progress",
    Why.NO_WORK: "DONE refused: no tool was used",
    Why.UNSEEN_EDIT: "DONE refused: the agent had not seen your edit",
    Why.OWN_STEP: "DONE refused: your step is open",
    Why.CHECK_FAILED: "DONE refused",
    Why.TESTS_WEAKENED: "DONE refused: tests weakened",
    Why.OWN_RUN_FAILED: "DONE refused",
    Why.CHECK_BROKE: "a check has a new failure",
    Why.JUDGE_REFUSED: "DONE refused",
    Why.JUDGE_FAILED: "DONE refused",
    Why.NO_CHANGE: "DONE questioned: no file changed",
    Why.COMMIT_REFUSED: "DONE refused: a hook refused the commit",
    Why.MESSAGE_REFUSED: "a hook refused the commit's message",
    Why.COMMIT_LACKS: "DONE refused: the commit would lack a file",
    Why.OFF_BRANCH: "told to go back to the loop's branch",
    Why.NOT_LANDED: "DONE refused: it does not hold with what has landed since",
    Why.SHORT_OF_TARGET: "DONE refused: the score decides",
    Why.NEXT_TASK: "",
    Why.NEAR_MISS: "the DONE tag did not count",
    Why.FOREVER: "DONE ignored: the loop runs forever",
    Why.RESUMED: "resumed",
    Why.RETRY: "retry",
    Why.CUT_OFF: "retry: the reply was cut off",
    Why.CIRCLES: "the last turn went in circles",
}


def option(setting: Setting, value: object) -> str:
    if setting.metavar:
        unit = " ms" if setting.metavar == "MS" else ""
        return f"{setting.name} {printable(setting.spell(value)) or 'none'}{unit}"
    return setting.name if value else f"no {setting.name}"


def unaccepted(shown: Mapping[str, Any], agreed: Mapping[str, Any], *more: str) -> str:
    """The commands and permissions that a file shows and the person has not agreed to."""
    differing = (s for s in LOCKED if shown.get(s.field, agreed[s.field]) != agreed[s.field])
    asked = "; ".join([*(option(setting, shown[setting.field]) for setting in differing), *more])
    return asked and f"The state file asks for: {asked}"


def started(loop: Loop, file: str, verb: str = "Started") -> str:
    return f'{verb} "{one_line(loop.task, 120)}" ({chosen(loop)}). State: {file}'


def constructing(goal: str) -> str:
    return f"Drafting the checks of {one_line(goal, 200)}"


def chosen(loop: Loop) -> str:
    return ", ".join(
        option(setting, getattr(loop, name))
        for name, setting in OPTIONS.items()
        if name in ("max_iterations", "debounce_ms") or getattr(loop, name) != setting.default
    )


def terms(loop: Loop, pins: Mapping[str, Collection[str]]) -> list[str]:
    """What a start has made of the pins and of the task's contract lines."""
    pinned = ", ".join(
        one_line(pattern, 200)
        + ("" if [*files] == [pattern] else f" ({counted(len(files), 'file')})")
        for pattern, files in pins.items()
    )
    names = dict.fromkeys(name.lower() for name, _ in contract_of(loop.task).terms)
    is_unproved = "verify" in names and not loop.checks
    never_run = " (never run; a command goes in --check)" if is_unproved else ""
    lines = [pinned and f"Pinned: {pinned}", names and f"Contract: {', '.join(names)}{never_run}"]
    if loop.fresh:
        lines.append(f'A message lasts for one iteration. For one that stays: {RESUME} "note"')
    if not loop.can_end and loop.judge:
        lines.append("The judge is not asked, as no claim ends this loop.")
    return [line for line in lines if line]


def baseline(results: Sequence[Result]) -> str:
    return f"Baseline: {health(results)}"


def shares_tree(other: int) -> str:
    return (
        f"Loop {other} works in this tree too. The two will see, and may undo, each other's files."
    )


def suggested(check: str, *, has_score: bool) -> str:
    lack = (
        "Nothing checks that a gain breaks nothing"
        if has_score
        else "Done will rest on the agent's word"
    )
    return f'{lack}. To prove it: /auto-loop set --check "{check}"'


def checked(evidence: Evidence, checks: Sequence[Check]) -> Notice:
    """The answer to `check`."""
    ran = {result.check: result for result in evidence.results or ()}
    lines = [evidence.changed_pins]
    for check in checks:
        outcome = (ran[check].failure or "passed") if check in ran else "not run"
        lines.append(printable(f"{check}: {outcome}"))
        lines += (f"  {line}" for line in (ran[check].output if check in ran else "").splitlines())
    lines += (f"Weaker than at the start: {one_line(str(one), 300)}" for one in evidence.findings)
    lines += (f"To review: {one_line(str(one), 300)}" for one in evidence.reviews)
    is_green = not (evidence.changed_pins or evidence.failed or evidence.findings)
    text = "\n".join(filter(None, lines)) or "No pinned file has changed."
    return Notice(text, Level.SUCCESS if is_green else Level.WARNING)


def iteration(
    loop: Loop, why: Why | None, nudge: Reason | None, evidence: Evidence, unchecked: Sequence[str]
) -> str:
    remarks = (why_refused(why, evidence, unchecked), nudge and f"nudged: {nudge}")
    text = "; ".join(filter(None, (loop.plan_progress and f"plan {loop.plan_progress}", *remarks)))
    name = f"Iteration {loop.count}" if loop.iteration else "The first turn"
    return name + (f" ({text})" if text else "")


def why_refused(why: Why | None, evidence: Evidence, unchecked: Sequence[str]) -> str:
    weakening = one_line(evidence.weakening, 200) if why and why.is_doubt else ""
    cause = ": ".join(filter(None, (why and _WHY[why], one_line("; ".join(unchecked), 160))))
    return "; ".join(filter(None, (cause, weakening, *findings(evidence))))


def findings(evidence: Evidence) -> list[str]:
    """What the checks and the judge said, each in a few words."""
    said = [f"checks {health(evidence.results)}"] if evidence.results else []
    ruling = evidence.ruling
    if ruling:
        said.append(f"judge {ruling.verdict or 'failed'}: {one_line(ruling.reason, 200)}")
    return said


def health(results: Sequence[Result]) -> str:
    failed = [
        f"{one_line(r.check.name, 60)}: {r.failure}" + (f" [{r.gist}]" if r.gist else "")
        for r in results
        if r.failure
    ]
    passing = f"{len(results) - len(failed)}/{len(results)} passing"
    return one_line(", ".join([passing, *failed]), 300)


def refused(call: str, permissions: str, *, can_allow: bool) -> str:
    flag = " Or: /auto-loop set --permissions allow" if can_allow and permissions != "allow" else ""
    return (
        f"The agent's calls keep being refused, last: {one_line(call, 200)}. "
        f"To allow them, add a rule to the host's settings.{flag}"
    )


def going_in_circles(call: str) -> Notice:
    text = (
        "Interrupting the turn: the agent keeps making the same calls, and no file changes. "
        f"The last was: {one_line(call, 160)}"
    )
    return Notice(text, Level.WARNING)


def asides(flaky: Sequence[str], steps: Sequence[str]) -> str:
    """What goes with a done."""
    unsteady = f"This check is flaky: {one_line('; '.join(flaky), 200)}." if flaky else ""
    return f"{unsteady} {left_out(steps)}".strip()


def left_out(steps: Sequence[str]) -> str:
    return f"Left out: {one_line('; '.join(steps), 300)}" if steps else ""


def stop_detail(reason: Reason, detail: str) -> str:
    # What is to be accepted has to be seen whole.
    length = 40_000 if reason in (Reason.CONTRACT_CHANGED, Reason.SET_ASIDE, *DOUBTS) else 600
    return " ".join(filter(None, (_STOPS[reason], one_line(detail, length))))


def stopped(loop: Loop, reason: Reason, detail: str, *, ended: bool) -> Notice:
    if reason is Reason.REFUSED:
        return Notice(f"Not started. {detail}", Level.ERROR, lasting=True)
    if ended:
        verb = {Reason.DONE: "Done", Reason.BLOCKED: "Closed as blocked"}.get(reason, "Cancelled")
        level = Level.SUCCESS if reason is Reason.DONE else Level.INFO
        text = f"{verb} {loop.when}. {detail}".strip()
        return Notice(text, level, lasting=reason is not Reason.SESSION_DELETED)
    level = {Reason.PAUSED: Level.INFO, Reason.ERROR: Level.ERROR}.get(reason, Level.WARNING)
    name = "" if reason is Reason.PAUSED else f" ({reason})"
    sentence = (
        detail if detail.rstrip('")').endswith((".", "!", "?")) or not detail else f"{detail}."
    )
    parts = (f"Paused {loop.when}{name}.", sentence, go_on(reason))
    return Notice(" ".join(filter(None, parts)), level, lasting=True)


def go_on(reason: str) -> str:
    choices: dict[str, str] = {
        Reason.CONTRACT_CHANGED: " --accept",
        Reason.TESTS_WEAKENED: ", with --accept if you agree to these changes",
        Reason.SET_ASIDE: ' "note"',
        Reason.UNPROVEN: ", with --accept if it is done all the same",
        Reason.JUDGE_DISAGREES: ". If it is done: /auto-loop cancel --as done",
    }
    return f"To go on: {RESUME}{choices.get(reason, '')}"


def still_paused(loop: Loop) -> Notice:
    return Notice(f"This session's loop is still paused ({loop.reason}). {go_on(loop.reason)}")


def not_continued(loop: Loop, *, ended: bool) -> str:
    text = f"The limit has lifted, but the loop has stopped ({loop.reason}), so no work goes on."
    return text if ended else f"{text} {go_on(loop.reason)}"


def waiting(kind: str, detail: str, until: str) -> Notice:
    """`until` is a time as the person's clock shows it."""
    text = (
        f"{WAITS[kind].format(until)}: {one_line(detail, 200).removesuffix('.')}. To stop: {PAUSE}"
    )
    if kind in VERIFYING:
        return Notice(text, wait=kind)
    level = Level.INFO if kind in ("background", "idle") else Level.WARNING
    return Notice(text, level, lasting=True, wait=kind)


def debouncing(seconds: float) -> Notice:
    return Notice(f"Next iteration in {seconds:.0f} s (debounce). To stop: {PAUSE}")


def held(problem: str) -> Notice:
    text = f"On hold. {problem} The loop goes on when the file is mended."
    return Notice(text, Level.ERROR, lasting=True)


def loosened(options: Sequence[str]) -> Notice:
    return Notice(f"The state file was edited to allow more: {', '.join(options)}.", lasting=True)


def record_replaced(kept_at: str) -> Notice:
    text = f"The private record was damaged, and is now at {kept_at}. Its loops have stopped."
    return Notice(f"{text} To go on from a state file: {RESUME}", Level.ERROR)


MENDED = Notice("The state file can be read again.")
EDITED = Notice("Saw your edit. The agent gets it with the next continuation.")
STALE_SAVE = Notice(
    f"Merged your save of an older copy of the state file. The loop stays paused: {RESUME}"
)
AGENT_RESUMED = Notice(
    f"The agent edited the state file to resume the loop. It stays paused: {RESUME}",
    Level.WARNING,
    lasting=True,
)
STILL_IN_CIRCLES = "The host did not let autoloop end the turn."
PLANNING = "In plan mode the agent can't edit files."
NO_CHECKS = "The goal has no checks."
RUNNER_KILLED = "Its autoloop run was killed."
RESTORE_CUT_OFF = "A restore was cut off half-way. Run it again, or: /auto-loop restore --undo"
