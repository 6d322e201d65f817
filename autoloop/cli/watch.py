"""`autoloop watch`: the screen that shows a project's loops live, and what its keys do."""

from __future__ import annotations

import os
import re
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from autoloop.cli import drawing
from autoloop.cli.find_loop import is_agent_shell, live_loops, open_loops
from autoloop.cli.main import terminal_command
from autoloop.cli.run import resume_from_terminal
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import one_line
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import LoopStore
from autoloop.record import activity
from autoloop.report import view
from autoloop.report.rows import Row, Tone

_LOOK_SECONDS = 0.5
# How far each key moves the selection.
_MOVES = {"j": 1, "down": 1, "\t": 1, "k": -1, "up": -1}
_ARROWS = {
    "\x1b[A": "up",
    "\x1b[B": "down",
    "\x1bOA": "up",  # in a terminal's application mode
    "\x1bOB": "down",
    "\xe0H": "up",  # on Windows
    "\xe0P": "down",
}
# One key: an escape sequence, a special key of Windows, or a character.
_KEY = lazy_regex(r"\x1b[\[O][0-9;]*.|\xe0.|.", re.S)


@terminal_command(
    Verb.WATCH, "In a pipe it prints a loop whenever that changes, and exits once none is at work."
)
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
def watch(everywhere: bool) -> None:
    board = Board(open_loops(), everywhere=everywhere)
    console = Console()
    if console.is_interactive:
        _draw_until_quit(board, console, with_keys=sys.stdin.isatty() and not is_agent_shell())
    else:
        _print_changes(board)


def _draw_until_quit(board: Board, console: Console, *, with_keys: bool) -> None:
    with (
        _key_reader(is_on=with_keys) as next_key,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(board.screen(console, with_keys=with_keys), refresh=True)
            key = next_key(_LOOK_SECONDS)
            if key == "q":
                break
            if key:
                board.press(key)
            board.look()
    console.print(board.last_picture(console))


def _print_changes(board: Board) -> None:
    """Prints each loop whenever it has news, until none is at work."""
    printed: dict[int, object] = {}
    if not board.states:
        click.echo("No loop.")
    while True:
        states = board.states.values()
        for state in states:
            seen = _view_of(state)
            # The clock and the tokens are left out, as they move all the time.
            news = (seen.state, seen.head, seen.lists, state.loop.count, state.proof.results)
            if printed.get(state.id) != news:
                printed[state.id] = news
                click.echo(drawing.plain(seen, board.respell(state), board.name(state)))
        if all(state.ending.ended or state.phase is Phase.STOPPED for state in states):
            return
        time.sleep(_LOOK_SECONDS)
        board.look()


def _view_of(state: LoopState) -> view.View:
    """Returns the loop's view, with the latest tool calls of a loop that is at work."""
    seen = view.of(state, time.time())
    if state.phase is Phase.STOPPED:
        return seen
    calls = [Row(one_line(call, 120), Tone.MUTED, ">") for call in activity.latest(state.id)]
    return replace(seen, lists=(*calls, *seen.lists))


class Board:
    """The loops on the screen: the live ones, and those that have ended since it was opened."""

    def __init__(self, loops: LoopStore, *, everywhere: bool) -> None:
        self._loops = loops
        self._everywhere = everywhere
        self.states: dict[int, LoopState] = {}
        self._selected = 0
        self._is_asking_to_cancel = False
        self._message = ""
        self.look()
        if not self.states:
            last = loops.database.last_of_project(loops.root)
            if last:
                self.states[last.id] = last

    def look(self) -> None:
        """Reads the loops from the record again."""
        database = self._loops.database
        live = [state.id for state in live_loops(self._loops, everywhere=self._everywhere)]
        were_live = [number for number, state in self.states.items() if not state.ending.ended]
        for number in were_live + live:
            state = database.state(number) if database.has(number) else None
            if state and not (state.parent and state.ending.ended):
                self.states[number] = state
            else:  # pruned, or its plan shows what came of it
                self.states.pop(number, None)
        if self._selected not in self.states:
            self._selected = live[0] if live else 0

    def name(self, state: LoopState) -> str:
        name = f"loop {state.id}"
        if state.parent:
            name += f", a job of {state.parent}"
        if self._everywhere:
            name += f" in {one_line(Path(state.project).name, 40)}"
        return name

    def respell(self, state: LoopState) -> drawing.Respell:
        return lambda text: for_terminal(text, self._loops, state)

    def press(self, key: str) -> None:
        """Does what a key means for the selected loop."""
        was_asking_to_cancel = self._is_asking_to_cancel
        self._is_asking_to_cancel = False
        self._message = ""
        state = self.states.get(self._selected)
        if not state:
            return
        controller = Controller(Path(state.root), self._loops.database)
        try:
            if was_asking_to_cancel:
                if key == "y":
                    controller.commands.cancel(state.id)
            elif key in _MOVES:
                numbers = list(self.states)
                self._selected = numbers[(numbers.index(state.id) + _MOVES[key]) % len(numbers)]
            elif key in ("p", "r", "c") and state.ending.ended:
                self._message = "This loop has ended."
            elif key == "p":
                controller.commands.pause(state.id)
            elif key == "r":
                resume_from_terminal(controller, state, Control(Verb.RESUME))
            elif key == "c":
                self._is_asking_to_cancel = True
                self._message = f"Cancel {self.name(state)} and delete its state file? y/n"
        except AutoloopError as error:
            self._message = for_terminal(str(error), self._loops, state)

    def screen(self, console: Console, *, with_keys: bool) -> RenderableType:
        """Returns the live screen. If the boxes don't all fit, only the selected loop has one."""
        hint = self._hint(with_keys=with_keys)
        if not self.states:
            return Group(self._no_loop(), hint)
        states = list(self.states.values())
        boxes = []
        for state in states:
            is_marked = len(states) > 1 and state.id == self._selected
            boxes.append(self._box(state, console, mark="› " if is_marked else ""))
        if len(console.render_lines(Group(hint, *boxes))) <= console.height:
            return Group(hint, *boxes)
        at = list(self.states).index(self._selected) if self._selected in self.states else 0
        first = max(at - console.height // 4, 0)
        above = [self._line(state) for state in states[first:at]]
        below = [self._line(state) for state in states[at + 1 :]]
        return Group(hint, *above, boxes[at], *below)

    def last_picture(self, console: Console) -> RenderableType:
        """Returns what stays in the terminal after the screen has closed: every loop's box."""
        if not self.states:
            return self._no_loop()
        return Group(*(self._box(state, console) for state in self.states.values()))

    def _hint(self, *, with_keys: bool) -> Text:
        if self._message:
            return Text(self._message, "bold")
        if not with_keys:
            return Text("Ctrl-C quits", "dim")
        keys = "p pause  r resume  c cancel  q quit"
        return Text(f"↑↓ select  {keys}" if len(self.states) > 1 else keys, "dim")

    def _no_loop(self) -> Text:
        where = "any project" if self._everywhere else one_line(str(self._loops.root), 200)
        return Text(f"No loop in {where}.")

    def _box(self, state: LoopState, console: Console, mark: str = "") -> RenderableType:
        seen = _view_of(state)
        seen = replace(seen, state=Row(mark + seen.state.text, seen.state.tone))
        return drawing.boxed(seen, console.width, self.respell(state), self.name(state))

    def _line(self, state: LoopState) -> Text:
        footer = view.of(state, time.time()).footer
        text = f"  {self.name(state)}: {one_line(state.loop.task, 24)} · " + footer.text
        return drawing.line(Row(for_terminal(text, self._loops, state), footer.tone))


@contextmanager
def _key_reader(*, is_on: bool) -> Iterator[Callable[[float], str]]:
    """Gives a function that waits so many seconds for a key. Ctrl-C reads as q.

    click's `getchar` can't time out, and garbles the output meanwhile.
    """
    waiting: list[str] = []

    def next_key(seconds: float) -> str:
        try:
            if not is_on:
                time.sleep(seconds)
            elif not waiting:
                waiting.extend(_KEY.findall(_typed_within(seconds)))
        except KeyboardInterrupt:
            return "q"
        key = waiting.pop(0) if waiting else ""
        return _ARROWS.get(key, key.lower())

    if sys.platform == "win32" or not is_on:
        yield next_key
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield next_key
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _typed_within(seconds: float) -> str:
    """Returns what has been typed as soon as there is any, or nothing once the time is up."""
    if sys.platform == "win32":
        import msvcrt

        deadline = time.monotonic() + seconds
        while not msvcrt.kbhit() and time.monotonic() < deadline:
            time.sleep(0.02)
        typed = ""
        while msvcrt.kbhit():
            typed += msvcrt.getwch()
        return typed
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    if not readable:
        return ""
    data = os.read(sys.stdin.fileno(), 1024)
    return data.decode(errors="replace") if data else "q"  # no data means that it has hung up
