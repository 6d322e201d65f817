"""`autoloop report`: what a loop did while the person was away."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from autoloop.cli.find_loop import numbered_loop, open_loops
from autoloop.cli.main import terminal_command
from autoloop.cli.spelling import for_terminal
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report.mode import report_of
from autoloop.report.morning import Facts, file_changes, markdown
from autoloop.report.morning.escaping import Anonymous
from autoloop.report.morning.facts import gather

if TYPE_CHECKING:
    from rich.console import Console


@terminal_command(Verb.REPORT, "In a pipe it is markdown, for a pull request.")
@click.argument("loop", type=int, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--html",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write one page, with the diffs.",
)
def report(loop: int | None, as_json: bool, file: Path | None) -> None:
    loops = open_loops()
    state = numbered_loop(loops, loop)
    facts, changes = read(loops, state)
    if file:
        from autoloop.report.morning import page

        _refuse_to_overwrite(file, page.OPENING)
        _write(file, page.render(facts, state, loops.database, changes))
        click.echo(for_terminal(f"Wrote {file}"), err=True)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    elif not file:
        show(facts, loops, state)


def read(loops: LoopStore, state: LoopState) -> tuple[Facts, file_changes.FileChanges]:
    """Gathers the facts of a loop's report, and the changes that the page shows as diffs."""

    def spell(text: str) -> str:
        return for_terminal(text, loops, state)

    changes = file_changes.of(state, loops.database)
    return gather(state, loops.database, changes, loops.clock(), spell), changes


def show(facts: Facts, loops: LoopStore, state: LoopState) -> None:
    """Draws the report in a terminal. In a pipe it prints markdown, with no path or session."""
    if sys.stdout.isatty():
        _draw(markdown.blocks(facts, report_of(state)))
        return
    sessions = [turn.get("sessionId", "") for _, turn in loops.database.decisions(state.id)]
    anonymous = Anonymous(state.root, [state.loop.session, *sessions])
    click.echo("\n\n".join(markdown.blocks(facts, report_of(state), anonymous)))


def _draw(blocks: list[str]) -> None:
    from rich.console import Console
    from rich.text import Text
    from rich.theme import Theme

    console = Console(theme=Theme({"markdown.code": "cyan"}))
    for block in blocks:
        if block.startswith("#"):
            console.print(Text(block.lstrip("# "), "bold underline"))
        elif block.startswith("```") and "\n" in block:
            _draw_commands(console, block)
        else:
            _draw_prose(console, block)
        console.print()


def _draw_commands(console: Console, block: str) -> None:
    """Draws a fenced block unwrapped. rich would break a long command, which can't be copied."""
    from rich.text import Text

    for line in block.split("\n")[1:-1]:
        style = "dim" if line.startswith("#") else "bold cyan"
        console.print(Text(f"  {line}", style), soft_wrap=True)


def _draw_prose(console: Console, block: str) -> None:
    """Draws markdown without the blank lines and trailing spaces that rich pads it with."""
    from rich.markdown import Markdown
    from rich.text import Text

    for pieces in console.render_lines(Markdown(block), pad=False):
        line = Text.assemble(*((piece.text, piece.style or "") for piece in pieces))
        line.rstrip()
        if line:
            console.print(line)


def _refuse_to_overwrite(file: Path, opening: str) -> None:
    """Refuses a file that exists, unless it begins with `opening`, as an earlier report does."""
    if not os.path.lexists(file):
        return
    if file.is_file() and not file.is_symlink():
        with file.open(encoding="utf-8", errors="replace") as existing:
            if existing.read(len(opening)) == opening:
                return
    raise AutoloopError(f"{file} exists, and is no report of autoloop's. Choose another name.")


def _write(file: Path, text: str) -> None:
    """Writes the page whole or not at all, and for its owner only: it holds the project's code."""
    try:
        handle, draft = tempfile.mkstemp(dir=file.parent, prefix=".autoloop-report-")
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(text.encode(errors="replace"))
            Path(draft).replace(file)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise AutoloopError(f"{file} can't be written: {error.strerror}.") from error
