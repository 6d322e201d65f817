"""What the person is told as a loop starts, goes on and stops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from autoloop.core.loop import Loop, Reason
from autoloop.core.rules import Why
from autoloop.core.settings import LOCKED, OPTIONS, Setting
from autoloop.core.text import one_line, printable

JOB_WAIT_MINUTES = 10


class Level(StrEnum):
    INFO = "info"
    SUCCESS = "success"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Notice:
    text: str
    level: Level = Level.INFO
    # Worth a line in the transcript, since toasts fade.
    lasting: bool = False


RESUME = "/auto-loop resume"
PAUSE = "/auto-loop pause"

_STOPS = {
    Reason.DONE: "The agent promised DONE.",
    Reason.CANCELLED: "",
    Reason.SESSION_DELETED: "Its session was deleted.",
    Reason.PAUSED: "",
    Reason.INTERRUPTED: "",
    Reason.PLAN_MODE: "You switched to plan mode, where the agent can't edit. Switch back first.",
    Reason.FILE_REMOVED: "The state file is gone; resuming restores it.",
    Reason.HOST_RESTARTED: "The host stopped while the loop was running.",
    Reason.ERROR: "",
    Reason.BLOCKED: "The agent needs you:",
    Reason.NEEDS_PERMISSION: "Nobody answered:",
    Reason.CONTRACT_CHANGED: "",
    Reason.STALLED: "The agent kept replying without using a tool.",
    Reason.REPEATING: "The agent kept giving the same reply and changed no file.",
    Reason.POLLING: "The agent's tools kept returning the same thing, and nothing changed.",
    Reason.COMPACTING: "The session kept compacting with no work in between. Use a new session.",
    Reason.MAX_ITERATIONS: "Every iteration is used; resuming allows as many again.",
    Reason.MAX_TOKENS: "The token budget is used; resuming allows as much again.",
    Reason.MAX_COST: "The cost budget is used; resuming allows as much again.",
    Reason.MAX_DURATION: "The time is used; resuming allows as much again.",
    Reason.NO_PRICES: "The model has no prices, so --cost can't be enforced. "
    "Use /auto-loop set --cost off --tokens N.",
}
WAITS = {
    "background": "Waiting until {} at the latest for background work",
    "permission": "Waiting for permission until {}",
    "question": "Waiting for your answer until {}",
    "rate-limit": "Waiting until {} for a rate limit",
    "outage": "Waiting until {} to try again",
    "host-retry": "Waiting until {}, when the host tries again",
}
_WHY = {
    Why.UNCHECKED_STEP: "DONE refused: a step is unchecked",
    Why.IN_PROGRESS: "DONE refused: the reply says in progress",
    Why.NO_WORK: "DONE refused: no tool was used",
    Why.UNSEEN_EDIT: "DONE refused: the agent had not seen your edit",
    Why.OWN_STEP: "DONE refused: your step is open",
    Why.NEAR_MISS: "the DONE tag did not count",
    Why.FOREVER: "DONE ignored: the loop runs forever",
    Why.RESUMED: "resumed",
    Why.RETRY: "retry",
}


def option(setting: Setting, value: object) -> str:
    if setting.metavar:
        unit = " ms" if setting.metavar == "MS" else ""
        return f"{setting.name} {printable(setting.spell(value)) or 'none'}{unit}"
    return setting.name if value else f"no {setting.name}"


def unaccepted(shown: Mapping[str, Any], agreed: Mapping[str, Any]) -> str:
    """The commands and permissions that a file shows and the person has not agreed to."""
    differing = (s for s in LOCKED if shown.get(s.field, agreed[s.field]) != agreed[s.field])
    asked = "; ".join(option(setting, shown[setting.field]) for setting in differing)
    return asked and f"The state file asks for: {asked}"


def started(loop: Loop, file: str, verb: str = "Started") -> str:
    chosen = [
        option(setting, getattr(loop, name))
        for name, setting in OPTIONS.items()
        if name in ("max_iterations", "debounce_ms") or getattr(loop, name) != setting.default
    ]
    return f'{verb} "{one_line(loop.task, 120)}" ({", ".join(chosen)}). State: {file}'


def iteration(loop: Loop, why: Why | None, nudge: Reason | None) -> str:
    remarks = "; ".join(filter(None, (why and _WHY[why], nudge and f"nudged: {nudge}")))
    return f"Iteration {loop.count}" + (f" ({remarks})" if remarks else "")


def stop_detail(reason: Reason, detail: str) -> str:
    # A command that is to be accepted has to be seen whole.
    length = 40_000 if reason is Reason.CONTRACT_CHANGED else 400
    return " ".join(filter(None, (_STOPS[reason], one_line(detail, length))))


def stopped(loop: Loop, reason: Reason, detail: str, *, ended: bool) -> Notice:
    if ended:
        verb = {Reason.DONE: "Done", Reason.BLOCKED: "Closed as blocked"}.get(reason, "Cancelled")
        level = Level.SUCCESS if reason is Reason.DONE else Level.INFO
        text = f"{verb} at iteration {loop.count}. {detail}".strip()
        return Notice(text, level, lasting=reason is not Reason.SESSION_DELETED)
    level = {Reason.PAUSED: Level.INFO, Reason.ERROR: Level.ERROR}.get(reason, Level.WARNING)
    name = "" if reason is Reason.PAUSED else f" ({reason})"
    sentence = detail if detail.endswith((".", "!", "?")) or not detail else f"{detail}."
    parts = (f"Paused at iteration {loop.count}{name}.", sentence, go_on(reason))
    return Notice(" ".join(filter(None, parts)), level, lasting=True)


def go_on(reason: str) -> str:
    return f"To go on: {RESUME}" + (" --accept" if reason == Reason.CONTRACT_CHANGED else "")


def still_paused(loop: Loop) -> Notice:
    return Notice(f"This session's loop is still paused ({loop.reason}). {go_on(loop.reason)}")


def waiting(kind: str, detail: str, until: str) -> Notice:
    """`until` is a time as the person's clock shows it."""
    text = f"{WAITS[kind].format(until)}: {one_line(detail, 200).rstrip('.')}. To stop: {PAUSE}"
    return Notice(text, Level.INFO if kind == "background" else Level.WARNING, lasting=True)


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
PLANNING = "In plan mode the agent can't edit files."
