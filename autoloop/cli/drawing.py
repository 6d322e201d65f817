"""Draws a loop in a terminal: its box for `run` and `watch`, and a run's lines above the box."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import psutil
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from autoloop.cli.spelling import for_terminal
from autoloop.core.notice import Level, Notice
from autoloop.core.text import printable
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report import status, view
from autoloop.report.rows import Row, Tone
from autoloop.report.view import View
from autoloop.run.controls import Observer
from autoloop.system.masking import masked

_TONE_STYLES = {
    Tone.PLAIN: "",
    Tone.MUTED: "dim",
    Tone.INFO: "cyan",
    Tone.SUCCESS: "green",
    Tone.WARNING: "yellow",
    Tone.ERROR: "red",
}
_LEVEL_STYLES = {
    Level.INFO: "bold",
    Level.SUCCESS: "bold green",
    Level.WARNING: "yellow",
    Level.ERROR: "red",
}
# From this width on, a box has its lists beside its figures.
_TWO_COLUMNS = 100

# Puts the terminal's names for commands in the place of the slash commands.
Respell = Callable[[str], str]


def boxed(view: View, width: int, respell: Respell, name: str = "") -> Panel:
    """Returns the view as a box, with the loop's state and `name` in its title."""
    body: RenderableType = _rows([*view.figures, *view.lists])
    if width >= _TWO_COLUMNS and view.lists:
        body = Table.grid(padding=(0, 3), expand=True)
        body.add_column(ratio=1)
        body.add_column(ratio=2)
        body.add_row(_rows(view.figures), _rows(view.lists))
    style = _TONE_STYLES[view.state.tone]
    title = Text.assemble((view.state.text, f"bold {style}"), f"  {name}" if name else "")
    head = _rows(_head(view, respell))
    return Panel(Group(head, body), title=title, title_align="left", border_style=style)


def line(row: Row) -> Text:
    """Returns a row as one line, which is cut off at the edge of the screen."""
    return Text(row.text, _TONE_STYLES[row.tone], no_wrap=True, overflow="ellipsis")


def plain(view: View, respell: Respell, name: str = "") -> str:
    """Returns the view as text for a pipe, where nothing is wrapped or boxed."""
    lines = [f"{view.state.text}  {name}".strip()]
    for row in (*_head(view, respell), *view.figures, *view.lists):
        if row.label.isalpha():
            lines.append(f"  {row.label}: {row.text}")
        elif row.label:  # a mark, such as a tick
            lines.append(f"  {row.label} {row.text}")
        else:
            lines.append(f"  {row.text}")
    return "\n".join(lines)


def _head(view: View, respell: Respell) -> list[Row]:
    """Returns the task's row, and those that say what the loop needs."""
    task, *needs = view.head
    return [task, *(Row(respell(need.text), need.tone) for need in needs)]


def _rows(rows: Sequence[Row]) -> Group:
    """Returns rows with their labels lined up. All is Text, so nothing is read as markup."""
    grids = []
    for label_width, alike in itertools.groupby(rows, lambda row: row.label_width):
        grid = Table.grid()
        if label_width:
            grid.add_column(width=label_width, no_wrap=True)
        grid.add_column(overflow="fold")
        for row in alike:
            label = [Text(row.label, "dim")] if label_width else []
            grid.add_row(*label, Text(row.text, _TONE_STYLES[row.tone]))
        grids.append(grid)
    return Group(*grids)


class _Console(Console):
    """A console that tells its display when the reader of its output has gone."""

    def __init__(self, display: RunDisplay, *, stderr: bool) -> None:
        super().__init__(stderr=stderr)
        self._display = display

    def on_broken_pipe(self) -> None:
        """Pauses the loop, as in `autoloop run | head`. rich would exit at once instead."""
        with suppress(SystemExit):
            super().on_broken_pipe()
        self._display.on_reader_gone()


class RunDisplay(Observer):
    """Shows a run: live on a terminal, and as plain lines in a pipe."""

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
        # None until the first update, whose items are no news.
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
        self._print(self._respell(notice.text), _LEVEL_STYLES[notice.level])

    def activity(self, line: str) -> None:
        self._print(f"  > {line}", "dim")

    def update(self, state: LoopState) -> None:
        self._state = state
        loop = state.loop
        for item in loop.completed:
            if self._completed is not None and item not in self._completed:
                self._print(f"  [x] {item}", "green")
        self._completed = set(loop.completed)
        self._live.update(boxed(view.of(state, time.time()), self._console.width, self._respell))

    def summary(self, state: LoopState, *, is_kept: bool) -> None:
        """Ends the live box, and prints how the loop stopped and what to do next."""
        self._live.stop()
        seen = view.of(state, time.time())
        seen = replace(seen, head=seen.head[:1])  # the last notice has said the rest
        if self._console.is_terminal:
            self._console.print(boxed(seen, self._console.width, self._respell))
        else:
            self._print(plain(seen, self._respell), "")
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
