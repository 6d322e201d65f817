"""`autoloop doctor`: checks the set-up, and says how to fix each finding."""

from __future__ import annotations

import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from autoloop import statefile
from autoloop.cli.choose import open_loops
from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError, StateFileError
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HostKind
from autoloop.hosts.setup import Finding
from autoloop.loop.commands import config
from autoloop.loop.wording import notices
from autoloop.record import connection
from autoloop.report import status
from autoloop.statefile import disk
from autoloop.system.folders import state_folder
from autoloop.workspace import project
from autoloop.workspace.checkpoints import pruning


@click.command()
def doctor() -> None:
    """Check the hosts, the install, the settings and the state files. Exits 1 on a problem."""
    root = project.root_of(Path.cwd())
    problems = 0
    for checks in (_hosts(root), _config(root), _record_and_loops()):
        for finding, fix in checks:
            problems += bool(fix)
            mark = click.style("problem", fg="red") if fix else click.style("ok     ", fg="green")
            click.echo(f"{mark} {for_terminal(finding)}")
            if fix:
                click.echo(f"        Fix: {for_terminal(fix)}")
    sys.exit(1 if problems else 0)


def _hosts(root: Path) -> Iterator[Finding]:
    chosen = {kind.name for kind in catalog.candidates()}
    with suppress(AutoloopError, OSError):  # `_config` says what is wrong with the file
        chosen.add(config.host())
    for kind in catalog.in_use():
        for finding, fix in _findings(kind, root):
            # An agent that merely is on PATH is no problem until the person asks for it.
            is_aside = fix and kind.is_acp and kind.name not in chosen
            yield (
                (f"{finding} Only --host {kind.name} needs that.", "")
                if is_aside
                else (finding, fix)
            )


def _findings(kind: HostKind, root: Path) -> Iterator[Finding]:
    try:
        if kind.is_acp:
            yield from kind.module("doctor").findings(kind)
        else:
            yield from kind.module("install").findings(root)
    except AutoloopError as error:
        yield str(error), kind.get_it


def _config(root: Path) -> Iterator[Finding]:
    try:
        warnings = config.load(root).warnings
    except (AutoloopError, OSError) as error:
        yield str(error), "Mend or delete that file. No loop starts until then."
        return
    for warning in warnings:
        yield warning, f"Delete that line, or move it to {config.user_file()}."
    if not warnings:
        found = [
            str(path) for path in (config.user_file(), root / config.PROJECT_FILE) if path.is_file()
        ]
        yield f"Settings: {', '.join(found) or 'the defaults'}.", ""


def _checkpoints(folder: Path) -> Finding:
    if not shutil.which("git"):
        return "git is not on PATH, so loops take no checkpoints.", "Install git."
    size = pruning.size(folder) / 1024**2
    most = pruning.MOST_BYTES // 1024**3
    return f"Checkpoints take {size:,.1f} MiB of {most} GiB, in {folder}.", ""


def _record_and_loops() -> Iterator[Finding]:
    path = state_folder() / connection.FILE_NAME
    if path.exists() and connection.is_damaged(path):
        yield f"{path} is damaged.", f"Delete it, then adopt each loop: {notices.RESUME}"
        return
    try:
        loops = open_loops()
        states = loops.synced()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        yield f"{path} can't be used: {error}", "Make its folder writable, and free some space."
        return
    yield f"The record is at {path}.", ""
    yield _checkpoints(loops.database.checkpoint_folder)
    for state in states:
        finding = f"{state.file}: {status.headline(state)}."
        if state.document.problem:
            yield f"{finding} {state.document.problem}", "Mend that line, and the loop goes on."
        elif state.loop.reason in ("host-restarted", "file-removed", "error"):
            ways = f"Go on: {notices.RESUME}\n        Or clear it: /auto-loop cancel"
            yield f"{finding} {state.ending.detail}", for_terminal(ways, loops, state)
        else:
            yield finding, ""
    for file in loops.unknown_files():
        fault = ""
        try:
            statefile.parse(statefile.decode(disk.read(loops.root / file) or b""))
        except (StateFileError, OSError) as error:
            fault = f" It can't be read: {error}"
        yield (
            f"{file} was not started here.{fault}",
            f"Delete it, or adopt it: {notices.RESUME}",
        )
