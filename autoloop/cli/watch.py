"""`autoloop watch`: the loops of a project, live."""

from __future__ import annotations

import os
import re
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

from autoloop.cli import drawing, find_loop, run
from autoloop.cli.find_loop import is_agent_shell, open_loops
from autoloop.cli.spelling import for_terminal
from autoloop.core.arguments import Control, Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import LoopStore
from autoloop.record import activity
from autoloop.report import view
from autoloop.report.view import Row


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
def watch(everywhere: bool) -> None:
    """Show this project's loops live, with keys to pause, resume and cancel.

    In a pipe it prints a loop whenever that changes, and exits once none is at work.
    """
    loops = Board(open_loops(), everywhere=everywhere)
    if can_draw():
        draw(loops, with_keys=sys.stdin.isatty() and not is_agent_shell())
    else:
        print_changes(loops)


_LOOK_SECONDS = 0.5
_MOVES = {"j": 1, "down": 1, "\t": 1, "k": -1, "up": -1}


class Board:
    """The live loops, and those that have ended since it was opened."""

    def __init__(self, loops: LoopStore, *, everywhere: bool) -> None:
        self._home = loops.root
        self._database = loops.database
        self._everywhere = everywhere
        self._loops = loops
        self.states: dict[int, LoopState] = {}
        self._selected = 0
        self._is_asking = False
        self._message = ""
        self.look()
        if not self.states and (last := self._database.last_of_project(self._home)):
            self.states[last.id] = last

    def look(self) -> None:
        database = self._database
        live = find_loop.live(self._loops, self._everywhere)
        known = (number for number, state in self.states.items() if not state.ending.ended)
        for number in [*known, *(state.id for state in live)]:
            state = database.state(number) if database.has(number) else None
            if state and not (state.plan_loop and state.ending.ended):
                self.states[number] = state
            else:  # pruned, or its plan shows what came of it
                self.states.pop(number, None)
        if self._selected not in self.states:
            self._selected = next((state.id for state in live), 0)

    def name(self, state: LoopState) -> str:
        project = f" in {one_line(Path(state.project).name, 40)}" if self._everywhere else ""
        job = f", a job of {state.plan_loop}" if state.plan_loop else ""
        return f"loop {state.id}{job}{project}"

    def view_of(self, state: LoopState, now: float) -> view.View:
        seen = view.of(state, now)
        calls = activity.latest(state.id) if state.phase is not Phase.STOPPED else []
        rows = (Row(one_line(call, 120), view.Tone.MUTED, ">") for call in calls)
        return replace(seen, lists=(*rows, *seen.lists))

    def respell(self, state: LoopState) -> drawing.Respell:
        return lambda text: for_terminal(text, self._loops, state)

    def press(self, key: str) -> None:
        state = self.states.get(self._selected)
        was_asking = self._is_asking
        self._is_asking = False
        self._message = ""
        if not state:
            return
        controller = Controller(Path(state.root), self._database)
        commands = controller.commands
        try:
            if was_asking:
                if key == "y":
                    commands.cancel(state.id)
            elif key in _MOVES:
                order = list(self.states)
                self._selected = order[(order.index(state.id) + _MOVES[key]) % len(order)]
            elif key in ("p", "r", "c") and state.ending.ended:
                self._message = "This loop has ended."
            elif key == "p":
                commands.pause(state.id)
            elif key == "r":
                run.resume_from_terminal(controller, state, Control(Verb.RESUME))
            elif key == "c":
                self._is_asking = True
                self._message = f"Cancel {self.name(state)} and delete its state file? y/n"
        except AutoloopError as error:
            self._message = self.respell(state)(str(error))

    def frame(self, console: Console, *, with_keys: bool, whole: bool = False) -> RenderableType:
        """Where they don't all fit, only the selected loop has its box."""
        hint = (
            "↑↓ select  " if len(self.states) > 1 else ""
        ) + "p pause  r resume  c cancel  q quit"
        hints = Text(hint if with_keys else "Ctrl-C quits", "dim")
        foot = [] if whole else [Text(self._message, "bold") if self._message else hints]
        if not self.states:
            where = "any project" if self._everywhere else one_line(str(self._home), 200)
            return Group(Text(f"No loop in {where}."), *foot)
        now = time.time()
        boxes = []
        lines = []
        for state in self.states.values():
            mark = "› " if state.id == self._selected and len(self.states) > 1 and not whole else ""
            seen = self.view_of(state, now)
            seen = replace(seen, state=Row(mark + seen.state.text, seen.state.tone))
            boxes.append(drawing.boxed(seen, console.width, self.respell(state), self.name(state)))
            brief = f"{self.name(state)}: {one_line(state.loop.task, 24)} · {seen.footer.text}"
            lines.append(drawing.line(Row(f"  {self.respell(state)(brief)}", seen.footer.tone)))
        if whole or len(console.render_lines(Group(*foot, *boxes))) <= console.height:
            return Group(*foot, *boxes)
        numbers = list(self.states)
        at = numbers.index(self._selected) if self._selected in numbers else 0
        above = lines[max(at - console.height // 4, 0) : at]
        return Group(*foot, *above, boxes[at], *lines[at + 1 :])


def can_draw() -> bool:
    return Console().is_interactive


def draw(board: Board, *, with_keys: bool) -> None:
    console = Console()
    with (
        key_reader(with_keys) as next_key,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(board.frame(console, with_keys=with_keys), refresh=True)
            key = next_key(_LOOK_SECONDS)
            if key == "q":
                break
            if key:
                board.press(key)
            board.look()
    console.print(board.frame(console, with_keys=False, whole=True))


def print_changes(board: Board) -> None:
    printed: dict[int, object] = {}
    if not board.states:
        click.echo("No loop.")
    while True:
        for state in board.states.values():
            seen = board.view_of(state, time.time())
            # The clock and the tokens move all the time.
            news = (seen.state, seen.head, seen.lists, state.loop.count, state.proof.results)
            if printed.get(state.id) != news:
                printed[state.id] = news
                click.echo(drawing.plain(seen, board.respell(state), board.name(state)))
        if all(e.ending.ended or e.phase is Phase.STOPPED for e in board.states.values()):
            return
        time.sleep(_LOOK_SECONDS)
        board.look()


# As POSIX terminals and Windows send them.
_ARROWS = {"\x1b[A": "up", "\x1b[B": "down", "\x1bOA": "up", "\x1bOB": "down"}
_ARROWS |= {"\xe0H": "up", "\xe0P": "down"}
_KEY = re.compile(r"\x1b[\[O][0-9;]*.|\xe0.|.", re.S)


@contextmanager
def key_reader(is_on: bool) -> Iterator[Callable[[float], str]]:
    """Gives a function that waits so many seconds for a key. Ctrl-C reads as q."""
    waiting: list[str] = []

    def next_key(seconds: float) -> str:
        try:
            if not is_on:
                time.sleep(seconds)
            elif not waiting:
                waiting.extend(_KEY.findall(_typed(seconds)))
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


def _typed(seconds: float) -> str:
    if sys.platform == "win32":
        import msvcrt

        deadline = time.monotonic() + seconds
        while not msvcrt.kbhit() and time.monotonic() < deadline:
            time.sleep(0.02)
        return "".join(iter(lambda: msvcrt.getwch() if msvcrt.kbhit() else "", ""))
    import select

    if not select.select([sys.stdin], [], [], seconds)[0]:
        return ""
    return os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or "q"  # hung up
