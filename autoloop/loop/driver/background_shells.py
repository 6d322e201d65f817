"""Finds the background shells of a host that does not list them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import psutil

from autoloop.core.text import one_line
from autoloop.core.turn import Background, TranscriptSlice
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.system.process import having


class BackgroundShells:
    def __init__(self, variable: str) -> None:
        """`variable` holds the session's id in the environment of an agent's shell."""
        self._variable = variable
        # For each loop, the stretch of work and the iteration that last ended with no shell.
        self._none_after: dict[int, tuple[float, int]] = {}

    def added_to(self, reading: TranscriptSlice, state: LoopState) -> TranscriptSlice:
        """Only for an agent that marks time. One that works beside a dev server is not held up."""
        stretch = state.meter.active_since
        iteration = state.loop.iteration
        had_none = self._none_after.pop(state.id, None) == (stretch, iteration - 1)
        if not (self._variable and (turn := reading.turn) and state.loop.active):
            return reading
        streaks = state.guards.streaks.after(turn)
        if not (state.phase is Phase.WAITING or streaks.stalled or streaks.polling > 1):
            return reading
        jobs = [] if had_none and not turn.used_tools else self._running(state)
        if not jobs:
            self._none_after[state.id] = stretch, iteration
        return replace(reading, turn=replace(turn, background=(*(turn.background or ()), *jobs)))

    def _running(self, state: LoopState) -> list[Background]:
        """Looks at every process on the machine."""
        processes = having(self._variable, state.loop.session.__eq__)
        jobs = []
        for process in processes:
            with suppress(psutil.Error):
                is_new = process.create_time() > state.meter.started_at - 1
                if is_new and process.parent() not in processes:
                    name = one_line(_command_of(process), 80)
                    jobs.append(Background(str(process.pid), name, is_shell=True))
        return jobs


def _command_of(job: psutil.Process) -> str:
    """Returns the job's innermost command, since a sandbox wraps it in programs of its own."""
    for process in reversed(job.children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended, and the job goes on
            return " ".join(process.cmdline())
    return " ".join(job.cmdline())
