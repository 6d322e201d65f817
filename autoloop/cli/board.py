"""The screen of `autoloop watch`, and what its keys do."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from autoloop.cli import drawing, keys
from autoloop.cli.spelling import for_terminal
from autoloop.controller import Controller, view
from autoloop.controller.loops import Loops
from autoloop.controller.view import Row
from autoloop.core.arguments import Control, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.store.entry import Entry, Phase

_LOOK_SECONDS = 0.5
_MOVES = {"j": 1, "down": 1, "\t": 1, "k": -1, "up": -1}


class Board:
    """The live loops, and those that have ended since it was opened."""

    def __init__(self, loops: Loops, *, everywhere: bool) -> None:
        self._home, self._record, self._everywhere = loops.root, loops.record, everywhere
        self._loops = loops
        self.entries: dict[int, Entry] = {}
        self._selected = 0
        self._is_asking = False
        self._message = ""
        self.look()
        if not self.entries and (last := self._record.last_ended(self._home)):
            self.entries[last.id] = last

    def look(self) -> None:
        record = self._record
        live = record.all_live() if self._everywhere else record.live(self._home)
        for root in {entry.root for entry in live}:
            Loops(Path(root), record).fresh()
        known = (number for number, entry in self.entries.items() if not entry.ended)
        for number in [*known, *(entry.id for entry in live)]:
            if record.has(number):
                self.entries[number] = record.entry(number)
            else:  # pruned
                self.entries.pop(number, None)
        if self._selected not in self.entries:
            self._selected = next((entry.id for entry in live), 0)

    def name(self, entry: Entry) -> str:
        project = f" in {one_line(Path(entry.root).name, 40)}" if self._everywhere else ""
        return f"loop {entry.id}{project}"

    def respell(self, entry: Entry) -> drawing.Respell:
        return lambda text: for_terminal(text, self._loops, entry)

    def press(self, key: str) -> None:
        entry, was_asking = self.entries.get(self._selected), self._is_asking
        self._is_asking, self._message = False, ""
        if not entry:
            return
        commands = Controller(Path(entry.root), self._record).commands
        try:
            if was_asking:
                if key == "y":
                    commands.cancel(entry.id)
            elif key in _MOVES:
                order = list(self.entries)
                self._selected = order[(order.index(entry.id) + _MOVES[key]) % len(order)]
            elif key in ("p", "r", "c") and entry.ended:
                self._message = "This loop has ended."
            elif key == "p":
                commands.pause(entry.id)
            elif key == "r":
                commands.resume_from_outside(entry.id, Control(Verb.RESUME))
            elif key == "c":
                self._is_asking = True
                self._message = f"Cancel {self.name(entry)} and delete its state file? y/n"
        except AutoloopError as error:
            self._message = self.respell(entry)(str(error))

    def frame(self, console: Console, *, with_keys: bool, whole: bool = False) -> RenderableType:
        """Where they don't all fit, only the selected loop has its box."""
        hint = "↑↓ select  " * (len(self.entries) > 1) + "p pause  r resume  c cancel  q quit"
        hints = Text(hint if with_keys else "Ctrl-C quits", "dim")
        foot = [] if whole else [Text(self._message, "bold") if self._message else hints]
        if not self.entries:
            where = "any project" if self._everywhere else one_line(str(self._home), 200)
            return Group(Text(f"No loop in {where}."), *foot)
        now, boxes, lines = time.time(), [], []
        for entry in self.entries.values():
            mark = "› " * (entry.id == self._selected and len(self.entries) > 1 and not whole)
            seen = view.of(entry, now)
            seen = replace(seen, state=Row(mark + seen.state.text, seen.state.tone))
            boxes.append(drawing.boxed(seen, console.width, self.respell(entry), self.name(entry)))
            brief = f"{self.name(entry)}: {one_line(entry.loop.task, 24)} · {seen.footer.text}"
            lines.append(drawing.line(Row(f"  {self.respell(entry)(brief)}", seen.footer.tone)))
        if whole or len(console.render_lines(Group(*foot, *boxes))) <= console.height:
            return Group(*foot, *boxes)
        numbers = list(self.entries)
        at = numbers.index(self._selected) if self._selected in numbers else 0
        above = lines[max(at - console.height // 4, 0) : at]
        return Group(*foot, *above, boxes[at], *lines[at + 1 :])


def can_draw() -> bool:
    return Console().is_interactive


def draw(board: Board, *, with_keys: bool) -> None:
    console = Console()
    with (
        keys.pressed(with_keys) as next_key,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(board.frame(console, with_keys=with_keys), refresh=True)
            if (key := next_key(_LOOK_SECONDS)) == "q":
                break
            if key:
                board.press(key)
            board.look()
    console.print(board.frame(console, with_keys=False, whole=True))


def print_changes(board: Board) -> None:
    printed: dict[int, object] = {}
    if not board.entries:
        click.echo("No loop.")
    while True:
        for entry in board.entries.values():
            seen = view.of(entry, time.time())
            # The clock and the tokens move all the time.
            news = (seen.state, seen.head, seen.lists, entry.loop.count, entry.results)
            if printed.get(entry.id) != news:
                printed[entry.id] = news
                click.echo(drawing.plain(seen, board.respell(entry), board.name(entry)))
        if all(e.ended or e.phase is Phase.STOPPED for e in board.entries.values()):
            return
        time.sleep(_LOOK_SECONDS)
        board.look()
