"""Shows a run: live on a terminal, and as plain lines in a pipe."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from autoloop.cli import drawing
from autoloop.cli.choose import for_terminal
from autoloop.controller import view
from autoloop.core.notices import PAUSE, RESUME, Level, Notice
from autoloop.core.text import printable
from autoloop.store.entry import Entry

_STYLES = {
    Level.INFO: "bold",
    Level.SUCCESS: "bold green",
    Level.WARNING: "yellow",
    Level.ERROR: "red",
}


def for_run(text: str) -> str:
    text = text.replace(f'{RESUME} "note"', 'autoloop resume "note"')
    text = text.replace(RESUME, "autoloop run --resume").replace(PAUSE, "Ctrl-C")
    return for_terminal(text.replace("/auto-loop --file", "autoloop run --file"))


class _Console(Console):
    def __init__(self, display: RunDisplay, *, stderr: bool) -> None:
        super().__init__(stderr=stderr)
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

    def notice(self, notice: Notice) -> None:
        self._print(for_run(notice.text), _STYLES[notice.level])

    def activity(self, line: str) -> None:
        self._print(f"  > {line}", "dim")

    def update(self, entry: Entry) -> None:
        loop = entry.loop
        for item in loop.completed:
            if self._completed is not None and item not in self._completed:
                self._print(f"  [x] {item}", "green")
        self._completed = set(loop.completed)
        self._live.update(drawing.boxed(view.of(entry, time.time()), self._console.width, for_run))

    def summary(self, entry: Entry, *, is_kept: bool) -> None:
        self._live.stop()
        seen = view.of(entry, time.time())
        seen = replace(seen, head=seen.head[:1])  # the last notice has said the rest
        if self._console.is_terminal:
            self._console.print(drawing.boxed(seen, self._console.width, for_run))
        else:
            self._print(drawing.plain(seen, for_run), "")
        if is_kept:
            self._print(f"Turn by turn: autoloop history {entry.id}", "dim")

    def _print(self, text: str, style: str) -> None:
        # As Text, so that nothing in it is read as markup.
        self._console.print(Text(printable(text), style), soft_wrap=True)
