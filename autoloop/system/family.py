"""All the processes that one `autoloop run` has started, wherever they have gone since.

A process is the run's if it has the run's mark in its environment, was seen with a parent or in a
session of the run's, or on Linux was handed over as an orphan. So a daemon that detaches between
two looks and drops its environment is missed on macOS and Windows, and on Linux in a job. macOS
hides the environment of Apple's own programs. After a kill of the run, only the mark is left. The
case of macOS was tried only by imitating it on Linux, and that of Windows not at all.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import psutil

from autoloop.core.world import Process
from autoloop.system import clock
from autoloop.system.adopter import adopt_orphans
from autoloop.system.process import DETACHED, FAMILY_MARK, having, runs, stop_all, tree_of

# A script that lets frozen processes go on when its input ends, which it does even if the run is
# killed while it is stopped.
_WAKER = """
import contextlib, os, signal, sys
for pid in sys.stdin.read().split():
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGCONT)
"""


# A session that has emptied frees its number. No system comes round to it again this soon.
_SESSION_HOLDS_SECONDS = 5


def mark_of(runner: Process, job: str = "") -> str:
    """Returns the value of FAMILY_MARK for a run, or for one of its plan's jobs."""
    return f"{runner.pid}/{runner.started}#{job}"


def start_in(mark: str) -> str:
    """Returns the part of a mark that says when its run started."""
    return mark.partition("/")[2].partition("#")[0]


def marked(runner: Process, job: str | None = None) -> list[psutil.Process]:
    """Returns the processes with a run's mark, or one job's, and all their descendants.

    A descendant may have been given another environment.
    """
    own = mark_of(runner, job or "")
    found = having(FAMILY_MARK, lambda mark: mark.startswith(own) if job is None else mark == own)
    return list({member for process in found for member in tree_of(process.pid)})


class Family:
    """The run's own view of its processes: by mark, by adoption and by descent."""

    def __init__(self, runner: Process, job: str | None = None, *, owns_process: bool) -> None:
        """Starts watching. If the process has other work too, only what is marked counts."""
        self._runner = runner
        self._job = job
        self._owns_process = owns_process
        # A run that a shell has exec'd is heir to the shell's jobs, and to their orphans.
        self._strangers = set(psutil.Process().children(recursive=True))
        # Daemons such as redis write over their environment, but here their orphans come to us.
        if sys.platform == "linux" and owns_process:
            adopt_orphans()
        # macOS hands over no orphan, and hides the environment of its own programs, such as bash.
        self._descendants = Descendants()

    def follow(self, pid: int) -> None:
        """Takes a process that the run has started as `DETACHED`."""
        self._descendants.follow(pid)

    def look(self) -> None:
        """Notes the new descendants of what it follows, while they can still be told as such."""
        self._descendants.look()

    def leave_out(self, pid: int) -> None:
        """Keeps a child of this process from being taken for the run's."""
        with suppress(psutil.Error):
            self._strangers.add(psutil.Process(pid))

    def members(self) -> list[psutil.Process]:
        own = (member for child in self._children() for member in tree_of(child.pid))
        return list({*own, *marked(self._runner, self._job), *self._descendants.look()})

    def bury(self, but: Collection[int]) -> None:
        """Collects the orphans that have ended. Those in `but` have someone waiting for them."""
        for child in self._children():
            with suppress(psutil.Error):
                if child.pid not in but and child.status() == psutil.STATUS_ZOMBIE:
                    child.wait(0)

    def stop(self) -> None:
        for _ in range(3):  # one may start another as it is being ended
            members = self.members()
            if not members:
                return
            stop_all(members)
            self.bury(but=())

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Stops all members for the time being, as Ctrl-Z would if they were in our group."""
        if sys.platform == "win32":
            raise NotImplementedError("Windows has no Ctrl-Z.")
        command = [sys.executable, "-I", "-S", "-c", _WAKER]
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, **DETACHED) as waker:
            self.leave_out(waker.pid)
            stopped: set[psutil.Process] = set()
            while running := set(self.members()) - stopped:
                stopped |= running
                for member in running:
                    print(member.pid, file=waker.stdin, flush=True)
                    with suppress(psutil.Error):
                        member.send_signal(signal.SIGSTOP)
            yield

    def _children(self) -> list[psutil.Process]:
        children = psutil.Process().children() if self._owns_process else []
        return [child for child in children if child not in self._strangers]


class Descendants:
    """Remembers who descends from some processes, since an orphan no longer shows that.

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
        """Returns the descendants that still run. It reads only processes that are new to it."""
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
    """Returns a process's session, or None for our own, which the person's shell shares."""
    if sys.platform == "win32":
        return None
    try:
        session = os.getsid(pid)
    except OSError:
        return None
    return None if session == os.getsid(0) else session
