"""Shows a run: live on a terminal, and as plain lines in a pipe."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

import psutil
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from autoloop.cli import drawing
from autoloop.cli.spelling import for_terminal
from autoloop.core.notice import Level, Notice
from autoloop.core.text import printable
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report import status, view
from autoloop.run.controls import Observer
from autoloop.system.masking import masked

_STYLES = {
    Level.INFO: "bold",
    Level.SUCCESS: "bold green",
    Level.WARNING: "yellow",
    Level.ERROR: "red",
}


class _Console(Console):
    def __init__(self, display: RunDisplay, *, stderr: bool) -> None:
        super().__init__(stderr=stderr)
        self._display = display

    def on_broken_pipe(self) -> None:
        """As in `autoloop run | head`. rich would exit at once, without pausing the loop."""
        with suppress(SystemExit):
            super().on_broken_pipe()
        self._display.on_reader_gone()


class RunDisplay(Observer):
    def __init__(
        self, loops: LoopStore, on_reader_gone: Callable[[], None], *, stderr: bool
    ) -> None:
        self._loops = loops
        self.on_reader_gone = on_reader_gone
        self._state: LoopState | None = None
        self._console = _Console(self, stderr=stderr)
        self._live = Live(
            Spinner("dots", "Starting the host"), console=self._console, transient=True
        )
        self._completed: set[str] | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def suspend(self) -> None:
        """Leaves the terminal to the shell until `fg`."""
        self.__exit__()
        psutil.Process().suspend()
        self.__enter__()

    def notice(self, notice: Notice) -> None:
        self._print(self._respell(notice.text), _STYLES[notice.level])

    def activity(self, line: str) -> None:
        self._print(f"  > {line}", "dim")

    def update(self, state: LoopState) -> None:
        self._state = state
        loop = state.loop
        for item in loop.completed:
            if self._completed is not None and item not in self._completed:
                self._print(f"  [x] {item}", "green")
        self._completed = set(loop.completed)
        self._live.update(
            drawing.boxed(view.of(state, time.time()), self._console.width, self._respell)
        )

    def summary(self, state: LoopState, *, is_kept: bool) -> None:
        self._live.stop()
        seen = view.of(state, time.time())
        seen = replace(seen, head=seen.head[:1])  # the last notice has said the rest
        if self._console.is_terminal:
            self._console.print(drawing.boxed(seen, self._console.width, self._respell))
        else:
            self._print(drawing.plain(seen, self._respell), "")
        command = status.merge_command(state)
        if command:
            self._print(f"To merge it: {command}", "bold")
        if is_kept:
            self._print(f"The full report: autoloop report {state.id}", "dim")

    def _respell(self, text: str) -> str:
        return for_terminal(text, self._loops, self._state, in_run=True)

    def _print(self, text: str, style: str) -> None:
        # As Text, so that nothing in it is read as markup.
        self._console.print(Text(printable(masked(text)), style), soft_wrap=True)
