"""Remembers who descends from a process, since an orphan no longer shows where it came from."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

import psutil

from autoloop.system import clock
from autoloop.system.process import runs, tree_of

# A session that has emptied frees its number. No system comes round to it again this soon.
_SESSION_HOLDS_SECONDS = 5


class Descendants:
    """The processes that were seen to be started by those that it follows.

    A process counts if its parent does, or if it is in the session of one that does: a session is
    only ever inherited, and each followed process has started a new one.
    """

    def __init__(self) -> None:
        self._known: set[psutil.Process] = set()
        self._sessions: set[int] = set()
        self._pids = set(psutil.pids())
        self._looked_at = clock.awake()

    def follow(self, pid: int) -> None:
        """Takes a child of this process that was started as `DETACHED`."""
        self.look()
        self._known.update(tree_of(pid))
        self._sessions.add(pid)
        self._pids = set()  # what it has already left behind is among the earlier processes

    def look(self) -> set[psutil.Process]:
        """Returns those that still run. It reads only the processes that are new to it."""
        now = clock.awake()
        pids = set(psutil.pids())
        self._known = {process for process in self._known if runs(process)}
        is_recent = now - self._looked_at < _SESSION_HOLDS_SECONDS
        earlier_sessions = self._sessions if is_recent else set()
        new = pids - self._pids
        while True:
            self._sessions = _sessions_of(self._known)
            found = self._own_among(new, self._sessions | earlier_sessions)
            if not found:
                break
            self._known |= found
            new -= {process.pid for process in found}
        self._pids = pids
        self._looked_at = now
        return set(self._known)

    def _own_among(self, pids: set[int], sessions: set[int]) -> set[psutil.Process]:
        own = set()
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if _session_of(pid) in sessions or process.parent() in self._known:
                    own.add(process)
        return own


def _sessions_of(processes: set[psutil.Process]) -> set[int]:
    sessions = (_session_of(process.pid) for process in processes)
    return {session for session in sessions if session is not None}


def _session_of(pid: int) -> int | None:
    """None for this process's own session, which it shares with the person's shell."""
    if sys.platform == "win32":
        return None
    try:
        session = os.getsid(pid)
    except OSError:
        return None
    return None if session == os.getsid(0) else session
