"""Shows a run: live on a terminal, and as plain lines in a pipe."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from autoloop.controller import status
from autoloop.core.notices import PAUSE, RESUME, Level, Notice
from autoloop.core.text import one_line, printable
from autoloop.store.entry import Entry

_STYLES = {
    Level.INFO: "bold",
    Level.SUCCESS: "bold green",
    Level.WARNING: "yellow",
    Level.ERROR: "red",
}


class _Console(Console):
    def __init__(self, display: RunDisplay, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, soft_wrap=True)
        self._display = display

    def on_broken_pipe(self) -> None:
        """As in `autoloop run | head`. rich would exit at once, without pausing the loop."""
        with suppress(SystemExit):
            super().on_broken_pipe()
        self._display.on_reader_gone()


class RunDisplay:
    def __init__(self, *, stderr: bool) -> None:
        self.on_reader_gone: Callable[[], None] = lambda: None
        self._console = _Console(self, stderr=stderr)
        self._spinner = Spinner("dots", Text("Starting the host"))
        self._live = Live(self._spinner, console=self._console, transient=True)
        self._completed: set[str] | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def notice(self, notice: Notice) -> None:
        text = notice.text.replace(RESUME, "autoloop run --resume").replace(PAUSE, "Ctrl-C")
        text = text.replace("/auto-loop --file", "autoloop run --file")
        text = text.replace(": /auto-loop cancel", ": autoloop cancel")
        self._print(text, _STYLES[notice.level])

    def activity(self, line: str) -> None:
        self._print(f"  > {line}", "dim")

    def update(self, entry: Entry) -> None:
        loop = entry.loop
        for item in loop.completed:
            if self._completed is not None and item not in self._completed:
                self._print(f"  [x] {item}", "green")
        self._completed = set(loop.completed)
        step = f", next: {one_line(loop.next_steps[0], 200)}" if loop.next_steps else ""
        line = Text(f"{status.headline(entry)}, {status.used(entry, time.time())}{step}")
        line.truncate(self._console.width - 3, overflow="ellipsis")
        self._spinner.update(text=line)

    def _print(self, text: str, style: str) -> None:
        # As Text, so that nothing in it is read as markup.
        self._console.print(Text(printable(text), style))
