"""Finds the background shells of a host that does not list them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import psutil

from autoloop.core.phases import Phase
from autoloop.core.state import LoopState
from autoloop.core.text import one_line
from autoloop.core.turn import Job, TranscriptSlice
from autoloop.system.process import having


def with_jobs(reading: TranscriptSlice, state: LoopState, variable: str) -> TranscriptSlice:
    """Only for an agent that marks time. One that works beside a dev server is not held up."""
    if not (variable and (turn := reading.turn) and state.loop.active):
        return reading
    streaks = state.guards.streaks.after(turn)
    if not (state.phase is Phase.WAITING or streaks.stalled or streaks.polling > 1):
        return reading
    processes, jobs = having(variable, state.loop.session.__eq__), []
    for process in processes:
        with suppress(psutil.Error):
            is_new = process.create_time() > state.meter.started_at - 1
            if is_new and process.parent() not in processes:
                # A sandbox wraps the command in programs of its own.
                name = " ".join([process, *process.children(recursive=True)][-1].cmdline())
                jobs.append(Job(str(process.pid), one_line(name, 80), is_shell=True))
    return replace(reading, turn=replace(turn, jobs=(*(turn.jobs or ()), *jobs)))
