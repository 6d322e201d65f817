"""What the person is told as a loop starts, goes on and stops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from autoloop.core.loop import Loop, Reason
from autoloop.core.rules import Why
from autoloop.core.settings import spell
from autoloop.core.text import one_line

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
    Reason.PLAN_MODE: "You switched to plan mode, where the agent can't edit.",
    Reason.FILE_REMOVED: "The state file is gone; resuming restores it.",
    Reason.HOST_RESTARTED: "The host stopped while the loop was running.",
    Reason.ERROR: "",
    Reason.BLOCKED: "The agent needs you:",
    Reason.MAX_ITERATIONS: "Every iteration is used; resuming allows as many again.",
}
_WHY = {
    Why.UNCHECKED_STEP: "DONE refused: a step is unchecked",
    Why.IN_PROGRESS: "DONE refused: the reply says in progress",
    Why.NO_WORK: "DONE refused: no tool was used",
    Why.UNSEEN_EDIT: "DONE refused: the agent had not seen your edit",
    Why.OWN_STEP: "DONE refused: your step is open",
    Why.NEAR_MISS: "the DONE tag did not count",
    Why.RESUMED: "resumed",
}


def started(loop: Loop, file: str, verb: str = "Started") -> str:
    settings = f"max {spell(loop.max_iterations)}, debounce {loop.debounce_ms} ms"
    ralph = ", ralph" if loop.ralph else ""
    return f'{verb} "{one_line(loop.task, 120)}" ({settings}{ralph}). State: {file}'


def iteration(loop: Loop, why: Why | None) -> str:
    return f"Iteration {loop.count}" + (f" ({_WHY[why]})" if why else "")


def stop_detail(reason: Reason, detail: str) -> str:
    return " ".join(filter(None, (_STOPS[reason], one_line(detail, 400))))


def stopped(loop: Loop, reason: Reason, detail: str) -> Notice:
    if reason.is_final:
        verb = "Done" if reason is Reason.DONE else "Cancelled"
        level = Level.SUCCESS if reason is Reason.DONE else Level.INFO
        text = f"{verb} at iteration {loop.count}. {detail}".strip()
        return Notice(text, level, lasting=reason is not Reason.SESSION_DELETED)
    level = {Reason.PAUSED: Level.INFO, Reason.ERROR: Level.ERROR}.get(reason, Level.WARNING)
    name = "" if reason is Reason.PAUSED else f" ({reason})"
    sentence = detail if detail.endswith((".", "!", "?")) or not detail else f"{detail}."
    parts = (f"Paused at iteration {loop.count}{name}.", sentence, f"To go on: {RESUME}")
    return Notice(" ".join(filter(None, parts)), level, lasting=True)


def still_paused(loop: Loop) -> Notice:
    return Notice(f"This session's loop is still paused ({loop.reason}). To go on: {RESUME}")


def waiting(jobs: Sequence[str]) -> Notice:
    names = one_line(", ".join(jobs), 160)
    text = f"Waiting up to {JOB_WAIT_MINUTES} minutes for background work: {names}."
    return Notice(f"{text} To stop: {PAUSE}", lasting=True)


def debouncing(seconds: float) -> Notice:
    return Notice(f"Next iteration in {seconds:.0f} s (debounce). To stop: {PAUSE}")


def held(problem: str) -> Notice:
    text = f"On hold. {problem} The loop goes on when the file is mended."
    return Notice(text, Level.ERROR, lasting=True)


MENDED = Notice("The state file can be read again.")
EDITED = Notice("Saw your edit. The agent gets it with the next continuation.")
STALE_SAVE = Notice(
    f"Merged your save of an older copy of the state file. The loop stays paused: {RESUME}"
)
PLANNING = "In plan mode the agent can't edit files."
