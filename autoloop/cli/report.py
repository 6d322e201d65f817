"""`autoloop report`: what a loop did while the person was away."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path

import click

from autoloop.cli.find_loop import numbered_loop, open_loops
from autoloop.cli.main import terminal_command
from autoloop.cli.spelling import for_terminal, speller
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report.morning import description, terminal
from autoloop.report.morning.escaping import Anonymous
from autoloop.report.morning.facts import MorningReport, gather


@terminal_command(Verb.REPORT, "In a pipe it is a pull request's description.")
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
    gathered = read(loops, state)
    if file:
        from autoloop.report.morning import page

        _refuse_to_overwrite(file, page.OPENING)
        _write(file, page.render(gathered, loops.database))
        click.echo(for_terminal(f"Wrote {file}"), err=True)
    if as_json:
        click.echo(json.dumps(gathered.facts, indent=2))
    elif not file and is_terminal():
        draw(gathered)
    elif not file:
        sessions = [turn.get("sessionId", "") for _, turn in loops.database.decisions(state.id)]
        anonymous = Anonymous(state.root, [state.loop.session, *sessions])
        click.echo(description.text(gathered, anonymous))


def is_terminal() -> bool:
    return sys.stdout.isatty()


def read(loops: LoopStore, state: LoopState) -> MorningReport:
    return gather(state, loops.database, loops.clock(), speller(loops, state))


def draw(gathered: MorningReport) -> None:
    lines = terminal.lines(gathered, shutil.get_terminal_size().columns)
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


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
    import tempfile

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
