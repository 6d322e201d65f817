"""`autoloop report`: what a loop did while the person was away."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

import click

from autoloop.cli.find_loop import numbered, open_loops
from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.report.morning import markdown, work
from autoloop.report.morning.escaping import Anonymous
from autoloop.report.morning.facts import Facts, gather


@click.command()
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
    """Say what needs you, and what the latest loop or number LOOP did.

    In a pipe it is markdown, for a pull request.
    """
    loops = open_loops()
    state = numbered(loops, loop)
    facts, done = read(loops, state)
    if file:
        from autoloop.report.morning import page

        _refuse_to_overwrite(file, page.OPENING)
        _write(file, page.render(facts, state, loops.database, done))
        click.echo(for_terminal(f"Wrote {file}"), err=True)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    elif not file:
        show(facts, loops, state)


def read(loops: LoopStore, state: LoopState) -> tuple[Facts, work.Work]:
    def spell(text: str) -> str:
        return for_terminal(text, loops, state)

    done = work.of(state, loops.database)
    return gather(state, loops.database, done, loops.clock(), spell), done


def show(facts: Facts, loops: LoopStore, state: LoopState) -> None:
    if sys.stdout.isatty():
        _draw(markdown.blocks(facts))
        return
    sessions = [turn.get("sessionId", "") for _, turn in loops.database.decisions(state.id)]
    anonymous = Anonymous(state.root, [state.loop.session, *sessions])
    click.echo("\n\n".join(markdown.blocks(facts, anonymous)))


def _draw(blocks: list[str]) -> None:
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.text import Text
    from rich.theme import Theme

    console = Console(theme=Theme({"markdown.code": "cyan"}))
    for block in blocks:
        if block.startswith("#"):
            console.print(Text(block.lstrip("# "), "bold underline"))
        elif block.startswith("```") and "\n" in block:
            # rich would break a long command, which then could not be copied.
            for line in block.split("\n")[1:-1]:
                style = "dim" if line.startswith("#") else "bold cyan"
                console.print(Text(f"  {line}", style), soft_wrap=True)
        else:
            for pieces in console.render_lines(Markdown(block), pad=False):
                text = Text.assemble(*((piece.text, piece.style or "") for piece in pieces))
                text.rstrip()
                if text:
                    console.print(text)
        console.print()


def _refuse_to_overwrite(file: Path, opening: str) -> None:
    if not os.path.lexists(file):
        return
    if file.is_file() and not file.is_symlink():
        with file.open(encoding="utf-8", errors="replace") as existing:
            if existing.read(len(opening)) == opening:
                return
    raise AutoloopError(f"{file} exists, and is no report of autoloop's. Choose another name.")


def _write(file: Path, text: str) -> None:
    """Whole or not at all, and for its owner only, as the page holds the project's code."""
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
