"""Says in one line how a loop stands."""

from __future__ import annotations

from collections.abc import Sequence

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


def headline(state: LoopState) -> str:
    now = condition(state)
    text = "On hold" if now == "held" else now.capitalize()
    cause = state.waiting.delay.kind if state.waiting.delay else state.loop.reason
    if cause and cause != now:
        text += f" ({cause})"
    text += f" {state.loop.when}"
    progress = mode_of(state).summary().progress
    return f"{text}, {progress}" if progress else text


def listing(states: Sequence[LoopState], unknown_files: Sequence[str] = ()) -> str:
    lines = [
        f"{state.loop.session}: {headline(state)}: {one_line(state.loop.task, 60)}"
        for state in states
    ]
    for file in unknown_files:
        name = one_line(file, 120)
        text = f"{name} was not started here. It drives nothing until you adopt it: "
        lines.append(text + notices.RESUME)
    return lines_of(*lines)
