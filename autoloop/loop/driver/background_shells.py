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
    """Knows an agent's shells by a variable in their environment, which holds the session's id."""

    def __init__(self, variable: str) -> None:
        self._variable = variable
        # For each loop, the latest turn that ended with no shell: since when the loop had been
        # active, and the iteration.
        self._ended_with_none: dict[int, tuple[float, int]] = {}

    def added_to(self, reading: TranscriptSlice, state: LoopState) -> TranscriptSlice:
        """Adds the running shells to the turn, if the agent is marking time.

        An agent that works beside a dev server is not held up.
        """
        turn = reading.turn
        this_turn = (state.meter.active_since, state.loop.iteration)
        turn_before = (state.meter.active_since, state.loop.iteration - 1)
        had_none = self._ended_with_none.pop(state.id, None) == turn_before
        if not (self._variable and turn and state.loop.active):
            return reading
        streaks = state.guards.streaks.after(turn)
        is_marking_time = state.phase is Phase.WAITING or streaks.stalled or streaks.polling > 1
        if not is_marking_time:
            return reading
        may_have_shells = turn.used_tools or not had_none
        shells = self._running(state) if may_have_shells else []
        if not shells:
            self._ended_with_none[state.id] = this_turn
        background = (*(turn.background or ()), *shells)
        return replace(reading, turn=replace(turn, background=background))

    def _running(self, state: LoopState) -> list[Background]:
        """Returns the shells that the loop's agent has started. It looks at every process."""
        processes = having(self._variable, lambda session: session == state.loop.session)
        shells = []
        for process in processes:
            with suppress(psutil.Error):
                is_new = process.create_time() > state.meter.started_at - 1
                if is_new and process.parent() not in processes:
                    name = one_line(_command_of(process), 80)
                    shells.append(Background(str(process.pid), name, is_shell=True))
        return shells


def _command_of(shell: psutil.Process) -> str:
    """Returns a shell's innermost command, since a sandbox wraps it in programs of its own."""
    for process in reversed(shell.children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended, and the shell goes on
            return " ".join(process.cmdline())
    return " ".join(shell.cmdline())
