"""A run in a process of its own, which outlives the terminal that asked for it."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import IO

from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Notice
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.run.order import RunOrder, carry_out
from autoloop.system.folders import state_folder

# On Windows: with no console, and outside the job that a terminal or sshd ends.
_WINDOWS_FLAGS = ("CREATE_NEW_PROCESS_GROUP", "CREATE_NO_WINDOW", "CREATE_BREAKAWAY_FROM_JOB")


def start(order: RunOrder, observer: Observer) -> LoopState | RunResult:
    """Returns the loop once it is at work, or else how it ended. Raises if it can't start."""
    log_file = state_folder() / "errors.log"
    with log_file.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            creationflags=sum(getattr(subprocess, name, 0) for name in _WINDOWS_FLAGS),
        )
    assert process.stdin
    assert process.stdout
    spec = replace(order.spec, environment=dict(order.spec.environment), is_detached=True)
    with process.stdin:
        pickle.dump(replace(order, spec=spec), process.stdin)
    try:
        with process.stdout:
            answer = _await_answer(process.stdout, observer)
    except EOFError:
        raise AutoloopError(f"The run ended as it started. See {log_file}") from None
    except KeyboardInterrupt:
        process.terminate()
        raise
    if isinstance(answer, LoopState):
        process.returncode = 0  # nobody is to wait for it
        return answer
    process.wait()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _await_answer(pipe: IO[bytes], observer: Observer) -> LoopState | RunResult | Exception:
    """Passes the new process's notices on, and returns the first thing that is no notice."""
    while True:
        news: Notice | LoopState | RunResult | Exception = pickle.load(pipe)
        if not isinstance(news, Notice):
            return news
        observer.notice(news)


class _Reporter(Observer):
    """Tells the process that started this one, for as long as that waits."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._state: LoopState | None = None

    def tell(self, news: object) -> None:
        with suppress(OSError, ValueError):
            pickle.dump(news, self._pipe)
            self._pipe.flush()

    def notice(self, notice: Notice) -> None:
        self.tell(notice)

    def update(self, state: LoopState) -> None:
        self._state = state

    def begun(self) -> None:
        if not self._pipe.closed:
            self.tell(self._state)
            with suppress(OSError):
                self._pipe.close()


def main() -> None:
    """Carries out the order on standard input. This is the process that `start` starts."""
    order = pickle.load(sys.stdin.buffer)
    controls = RunControls(owns_process=True)
    # Only the reporter keeps the pipe, so that nothing else that prints can write into it.
    reporter = _Reporter(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, controls.interrupt)
    try:
        reporter.tell(carry_out(order, Database(), reporter, controls))
    except (AutoloopError, OSError) as error:
        reporter.tell(error)


if __name__ == "__main__":
    main()
