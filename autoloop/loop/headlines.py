"""Says in one line how a loop stands."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.loop import Reason
from autoloop.core.text import lines_of, one_line
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices


def condition(state: LoopState) -> str:
    if state.ending.ended:
        return "ended"
    if state.document.problem:
        return "held"
    if not state.loop.active:
        return "paused"
    return "waiting" if state.waiting.delay else "running"


def heading(state: LoopState) -> str:
    """Names the loop's condition in a word or a few."""
    if state.ending.ended:
        return notices.ending_name(state.loop.reason)
    if state.document.problem:
        return "On hold"
    if not state.loop.active:
        return "Paused"
    delay = state.waiting.delay
    return notices.WAIT_NAMES.get(delay.kind, "Waiting") if delay else "Running"


def headline(state: LoopState) -> str:
    """Says in whole sentences how far the loop is: in tasks if it has them, else in iterations."""
    summary = mode_of(state).summary()
    tasks = summary.tasks
    if not tasks:
        progress = f", {summary.progress}" if summary.progress else ""
        return f"{heading(state)} {state.loop.when}{progress}."
    is_by_tasks = state.loop.reason in (Reason.DONE, Reason.SET_ASIDE)
    if is_by_tasks and not (state.document.problem or state.ending.on_persons_word):
        return tasks
    return f"{heading(state)}. {tasks}"


def listing(
    states: Sequence[LoopState], unknown_files: Sequence[str] = (), *, by_session: bool = True
) -> str:
    """Lists loops. `by_session` is for a person who has to pick one with `--session`."""
    lines = []
    for state in states:
        session = f"{state.loop.session}: " if by_session else ""
        lines.append(f'{session}"{one_line(state.loop.task, 60)}". {headline(state)}')
    for file in unknown_files:
        name = one_line(file, 120)
        text = f"{name} was not started here. It drives nothing until you adopt it: "
        lines.append(text + notices.RESUME)
    return lines_of(*lines)
