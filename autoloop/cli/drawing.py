"""Draws a loop's view in a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from autoloop.report.view import Row, Tone, View

STYLES = {
    Tone.PLAIN: "",
    Tone.MUTED: "dim",
    Tone.INFO: "cyan",
    Tone.SUCCESS: "green",
    Tone.WARNING: "yellow",
    Tone.ERROR: "red",
}
_TWO_COLUMNS = 100

# Puts the terminal's names for commands in the place of the slash commands.
Respell = Callable[[str], str]


def boxed(view: View, width: int, respell: Respell, name: str = "") -> Panel:
    body: RenderableType = _rows([*view.figures, *view.lists])
    if width >= _TWO_COLUMNS and view.lists:
        body = Table.grid(padding=(0, 3), expand=True)
        body.add_column(ratio=1)
        body.add_column(ratio=2)
        body.add_row(_rows(view.figures), _rows(view.lists))
    style = STYLES[view.state.tone]
    title = Text.assemble((view.state.text, f"bold {style}"), f"  {name}" if name else "")
    head = _rows(_head(view, respell))
    return Panel(Group(head, body), title=title, title_align="left", border_style=style)


def line(row: Row) -> Text:
    return Text(row.text, STYLES[row.tone], no_wrap=True, overflow="ellipsis")


def plain(view: View, respell: Respell, name: str = "") -> str:
    """For a pipe, where nothing is wrapped or boxed."""
    rows = (*_head(view, respell), *view.figures, *view.lists)
    lines = (f"  {row.label}{':' * row.label.isalpha()} {row.text}" for row in rows)
    texts = (text if row.label else f"  {row.text}" for row, text in zip(rows, lines, strict=True))
    return "\n".join([f"{view.state.text}  {name}".strip(), *texts])


def _head(view: View, respell: Respell) -> list[Row]:
    task, *needs = view.head
    return [task, *(Row(respell(need.text), need.tone) for need in needs)]


def _rows(rows: Sequence[Row]) -> Group:
    """Labels of one kind line up. All is Text, so that nothing in it is read as markup."""
    grids = []
    for size, alike in itertools.groupby(rows, lambda row: row.label_width):
        grid = Table.grid()
        if size:
            grid.add_column(width=size, no_wrap=True)
        grid.add_column(overflow="fold")
        for row in alike:
            label = [Text(row.label, "dim")] if size else []
            grid.add_row(*label, Text(row.text, STYLES[row.tone]))
        grids.append(grid)
    return Group(*grids)
