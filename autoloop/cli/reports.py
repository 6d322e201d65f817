"""The terminal commands that only look: `status`, `history` and `settings`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from autoloop.cli.choose import choose, open_project, session_option
from autoloop.cli.spelling import for_terminal
from autoloop.controller import choices
from autoloop.controller import history as past
from autoloop.controller import status as describe
from autoloop.controller.loops import Loops
from autoloop.core.errors import AutoloopError
from autoloop.core.settings import OPTIONS
from autoloop.store.entry import Entry
from autoloop.store.masking import masked

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@session_option
@click.option("--all", "everywhere", is_flag=True, help="Cover every project.")
@_json_option
def status(session: str | None, everywhere: bool, as_json: bool) -> None:
    """Show the loops of this project."""
    loops = open_project().loops
    record, now = loops.record, loops.clock()
    roots = dict.fromkeys(entry.root for entry in record.all_live()) if everywhere else [loops.root]
    entries = [
        entry
        for root in roots
        for entry in Loops(Path(root), record).fresh()
        if session in (None, entry.loop.session)
    ]
    last, unknown = record.last_ended(loops.root, session), loops.unknown_files()
    if session and not (entries or last):
        raise AutoloopError(f"Session {session} has no loop in {loops.root}.")
    if as_json:
        report = {
            "project": str(loops.root),
            "loops": [describe.as_json(entry, now) for entry in entries],
            "lastEnded": last and describe.as_json(last, now),
            "unknownFiles": [str(loops.root / file) for file in unknown],
        }
        click.echo(json.dumps(report, indent=2))
        return
    parts = [_described(loops, entry, with_project=everywhere) for entry in entries]
    if not entries:
        parts = [f"No loop in {'any project' if everywhere else loops.root}."]
        parts += (
            [f"The last one: {describe.describe(last, now)}"] if last and not everywhere else []
        )
    click.echo(for_terminal("\n\n".join([*parts, describe.listing([], unknown)]).strip()))


def _described(loops: Loops, entry: Entry, *, with_project: bool) -> str:
    project = f"Project: {entry.root}\n" if with_project else ""
    text = for_terminal(describe.describe(entry, loops.clock()), loops, entry)
    return f"{project}{text}\nSession: {entry.loop.session}"


@click.command()
@click.argument("loop", type=int, required=False)
@_json_option
def history(loop: int | None, as_json: bool) -> None:
    """List this project's loops, or show number LOOP turn by turn."""
    loops = open_project().loops
    loops.fresh()
    entries, record, now = loops.record.history(loops.root), loops.record, loops.clock()
    if loop is None:
        report: object = [describe.as_json(entry, now) for entry in entries]
        text = past.overview(entries, now)
    else:
        entry = past.find(entries, loop)
        report, text = past.as_json(entry, record, now), past.detail(entry, record, now)
        text = for_terminal(text, loops, entry)
    click.echo(json.dumps(report, indent=2) if as_json else for_terminal(text))


@click.command()
@session_option
@_json_option
def settings(session: str | None, as_json: bool) -> None:
    """Show each setting of the loop, or of the next one, and where it came from."""
    controller = open_project()
    if not session and controller.loops.fresh():
        session = choose(controller, "settings", None, lambda _: True).loop.session
    chosen = controller.choices.current(session or "")
    report = {
        setting.key: {
            "value": describe.json_value(chosen.values[name]),
            "source": chosen.sources[name],
        }
        for name, setting in OPTIONS.items()
    }
    text = for_terminal(choices.describe(chosen))
    click.echo(json.dumps(masked(report), indent=2) if as_json else text)
