"""Everything that the agent is told."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from autoloop.core.loop import Loop, Reason
from autoloop.core.progress import STEP_LENGTH, Shown
from autoloop.core.rules import Why
from autoloop.core.text import clip, one_line

# Characters for each part. Together with the fixed text they keep a continuation under 9,000.
_TASK_ROOM = 2500
_NOTES_ROOM = 1200
_OWN_STEPS_ROOM = 1100
_NEXT_STEPS_ROOM = 1000
_COMPLETED_ROOM = 600
_LATEST_COMPLETED = 5
# A task that filled the context once must not fill it again after each compaction.
_TASK_ROOM_AFTER_COMPACTION = 20_000

_TAG = "<promise>DONE</promise>"
_RULES = """\
Rules of the loop:
- Nobody may be watching. Make reversible assumptions rather than ask, and say which you made.
- End each reply with `## Completed` (`- [x] item`) and `## Next Steps` (`- [ ] item`).
- Leave the loop's state file alone: autoloop and the person keep it.
- A summary of this conversation must keep the task, these rules and the progress."""
_DONE_RULE = f"""\
- Only when the whole task is finished and you have checked it, write {_TAG} on a line of its \
own, outside code, with no step left unchecked. Never write it just to get out of the loop."""
_FOREVER_RULE = "- This loop has no end. When the work looks finished, find the next useful step."
_BLOCKED_RULE = """\
- If only a person can get you further, say what you need, then write \
<promise>BLOCKED</promise> on a line of its own."""
_RALPH_RULE = (
    "- This loop uses every iteration. When the task looks finished, check and improve it."
)

_REFUSED = "Your promise was not accepted:"
_WHY = {
    Why.UNCHECKED_STEP: f"{_REFUSED} the same reply has an unchecked step.",
    Why.IN_PROGRESS: f"{_REFUSED} the same reply gives its status as in progress.",
    Why.NO_WORK: f"{_REFUSED} you have not used a tool yet. Do the work, or check that it's done.",
    Why.UNSEEN_EDIT: f"{_REFUSED} the person wrote something that you have not seen. It is below.",
    Why.OWN_STEP: f"{_REFUSED} a step that the person added is still open.",
    Why.NEAR_MISS: "Your last reply made no promise: the tag counts only on a line of its own, "
    "outside code and quotations, with no tool call after it.",
    Why.RESUMED: "The person has resumed the loop. It is no longer paused.",
    Why.FOREVER: "This loop has no end, so your promise changes nothing. Find more to do.",
    Why.RETRY: "Your last turn was cut off by a failure, not by you. Pick up where it stopped.",
}
_OR_STOP = "or promise BLOCKED and say what you need. Otherwise the loop stops."
_NUDGES = {
    Reason.STALLED: f"You are not using any tool. Take a concrete step with one, {_OR_STOP}",
    Reason.REPEATING: f"You repeat a reply and change nothing. Try another way, {_OR_STOP}",
    Reason.POLLING: "Your tools return what they did before, and nothing changes. Do other work, "
    f"wait inside one command, {_OR_STOP}",
}
_HAND_OFF = (
    "A limit is near, so this may be your last turn. Start nothing large, leave the work in a "
    "sound state, and write your next steps as a hand-off for whoever goes on."
)


@dataclass(frozen=True)
class Situation:
    """What a message tells the agent beyond the state file."""

    file: str
    own_steps: Sequence[str] = ()
    shown: Shown = field(default_factory=Shown)
    why: Why | None = None
    nudge: Reason | None = None
    slow_jobs: Sequence[str] = ()
    budgets_left: Sequence[str] = ()
    may_be_last: bool = False


def opening(loop: Loop, now: Situation) -> str:
    """The first message in a session, and the only one that holds a task of any length."""
    return _join(
        "[autoloop] Work on this task. After each reply you are prompted again, "
        f"until the loop ends.\n{_fenced(loop.task)}",
        _rules(loop),
        _left(now),
        *_warnings(now),
        _notes(loop.notes, now.file, _TASK_ROOM_AFTER_COMPACTION),
        _progress(loop, now.own_steps, now.file),
    )


def continuation(loop: Loop, now: Situation) -> str:
    left = "" if loop.max_iterations is None else f", {loop.max_iterations - loop.iteration} left"
    rebrief = not now.shown.has_task(loop)
    new_notes = now.shown.new_notes(loop)
    # A new note reads better among the others, but they must never crowd it out.
    all_notes_fit = sum(map(len, loop.notes)) + len(loop.notes) < _NOTES_ROOM
    notes = loop.notes if all_notes_fit and (rebrief or new_notes) else new_notes
    jobs = one_line(", ".join(now.slow_jobs), 200)
    can_end = not (loop.ralph or loop.forever)
    return _join(
        f"[autoloop] Iteration {loop.count}{left}. Go on with the task. {_left(now)}".strip(),
        *_warnings(now),
        jobs and f"Still running in the background, and no longer waited for:\n{_fenced(jobs)}",
        _brief(loop, now.file, _TASK_ROOM) if rebrief else "",
        _notes(notes, now.file, _NOTES_ROOM),
        _progress(loop, now.own_steps, now.file),
        "End with `## Completed` and `## Next Steps`."
        + (f" Once all is done, write {_TAG} on its own line." if can_end else ""),
    )


def after_compaction(loop: Loop, now: Situation) -> str:
    return _join(
        f"[autoloop] Iteration {loop.count} of a loop is where the conversation was compacted.",
        *_warnings(now),
        _brief(loop, now.file, _TASK_ROOM_AFTER_COMPACTION),
        _notes(loop.notes, now.file, _TASK_ROOM_AFTER_COMPACTION),
        _progress(loop, now.own_steps, now.file),
    )


def aside(notice: str) -> str:
    """A notice to the person, on hosts that can't show one without telling the agent too."""
    return f"[autoloop] Shown to the person; it needs no action:\n{_fenced(one_line(notice, 200))}"


def _rules(loop: Loop) -> str:
    if loop.ralph:
        return f"{_RULES}\n{_RALPH_RULE}"
    return f"{_RULES}\n{_FOREVER_RULE if loop.forever else _DONE_RULE}\n{_BLOCKED_RULE}"


def _left(now: Situation) -> str:
    return f"Budget left: {', '.join(now.budgets_left)}." if now.budgets_left else ""


def _warnings(now: Situation) -> tuple[str, ...]:
    return (
        _WHY[now.why] if now.why else "",
        _NUDGES[now.nudge] if now.nudge else "",
        _HAND_OFF if now.may_be_last else "",
    )


def _brief(loop: Loop, file: str, room: int) -> str:
    title = "The task, which replaces any earlier wording:"
    return _join(_quote(title, loop.task, room, file), _rules(loop))


def _notes(notes: Sequence[str], file: str, room: int) -> str:
    return _quote("Notes from the person. Follow them:", "\n".join(notes), room, file)


def _progress(loop: Loop, own_steps: Sequence[str], file: str) -> str:
    def items(box: str, texts: Sequence[str], length: int) -> str:
        return "\n".join(f"- [{box}] {clip(text, length)}" for text in texts)

    others = [step for step in loop.next_steps if step not in own_steps]
    latest = loop.completed[-_LATEST_COMPLETED:]
    return _join(
        _quote(
            "Steps that the person added. When one is done, list it under `## Completed` "
            "in the same words:",
            items(" ", own_steps, STEP_LENGTH),
            _OWN_STEPS_ROOM,
            file,
        ),
        _quote("Next steps (data):", items(" ", others, STEP_LENGTH), _NEXT_STEPS_ROOM, file),
        _quote("Latest completed (data):", items("x", latest, 105), _COMPLETED_ROOM, file),
    )


def _quote(title: str, text: str, room: int, file: str) -> str:
    if not text:
        return ""
    part = clip(text, room)
    while len(_fenced(part)) > room + 10:  # a long run of backticks needs a longer fence
        part = clip(text, len(part) * 3 // 4)
    return f"{title}\n{_fenced(part)}" + ("" if part == text else f"\nRead the rest in {file}.")


def _fenced(text: str) -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
