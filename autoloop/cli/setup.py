"""`autoloop install` and `autoloop uninstall`."""

from __future__ import annotations

import shutil
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from autoloop import statefile
from autoloop.cli.find_loop import open_loops
from autoloop.cli.spelling import for_terminal
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.text import printable
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.setup import Finding, InstallReport
from autoloop.loop.commands import config
from autoloop.loop.wording import notices
from autoloop.record import connection
from autoloop.report import status
from autoloop.statefile import disk
from autoloop.system.folders import state_folder
from autoloop.workspace import project
from autoloop.workspace.checkpoints import pruning
from autoloop.workspace.project import root_of

_host_argument = click.argument("host", required=False, type=click.Choice(list(catalog.named())))
_project_option = click.option("--project", is_flag=True, help="For this project only.")


@click.command()
@_host_argument
@_project_option
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="With claude: only write the plugin there, for --plugin-dir or a derivative.",
)
def install(host: str | None, project: bool, folder: Path | None) -> None:
    """Add autoloop to a host, or to each one that is found, for all your projects."""
    if folder:
        if host != "claude" or project:
            raise UsageError("--dir goes with claude, and not with --project.")
        _write_folder(folder.absolute())
        return

    def install(kind: HostKind) -> None:
        if kind.is_acp:
            click.echo(f'{kind.title} needs no install: autoloop run --host {kind.name} "task"')
            return
        module = kind.module("install")
        report = module.install(root_of(Path.cwd()), project=project)
        version, fix = next(module.findings(root_of(Path.cwd()))) if kind.find() else ("", "")
        report.warnings += [f"{version} To upgrade: {fix}"] if fix else []
        _show(kind, "Installed in" if report.changed else "Already up to date in", report)
        click.echo(module.NEXT_STEP)

    if not (host or catalog.on_path()):
        click.echo(
            f"None of {', '.join(catalog.with_plugin())} is on PATH, so this is for OpenCode."
        )
    _for_each([HOSTS[host]] if host else catalog.in_use(), install)


@click.command()
@_host_argument
@_project_option
def uninstall(host: str | None, project: bool) -> None:
    """Take out what install put in, and nothing else."""

    def uninstall(kind: HostKind) -> None:
        if kind.is_acp:
            click.echo(f"{kind.title}: Nothing is ever installed there.")
            return
        report = kind.module("install").uninstall(root_of(Path.cwd()), project=project)
        _show(kind, "Removed from" if report.changed else "Not installed in", report)

    # Only OpenCode's files can be taken out without its program.
    kinds = catalog.with_plugin().values()
    found = [kind for kind in kinds if kind.name == "opencode" or kind.find()]
    _for_each([HOSTS[host]] if host else found, uninstall)


def _for_each(kinds: list[HostKind], action: Callable[[HostKind], None]) -> None:
    """One host's failure does not keep the others from their turn."""
    has_failed = False
    for kind in kinds:
        try:
            action(kind)
        except AutoloopError as error:
            has_failed = True
            click.echo(f"Error: {kind.title}: {printable(str(error))}", err=True)
    if has_failed:
        sys.exit(1)


def _write_folder(folder: Path) -> None:
    from autoloop.hosts.claude import install
    from autoloop.hosts.hooks import plugin

    changed = plugin.write(folder, install.files(portable=True))
    _show(
        HOSTS["claude"],
        "Wrote" if changed else "Already up to date in",
        InstallReport(folder, changed),
    )
    click.echo("Name that folder after --plugin-dir. To uninstall it, delete it.")


def _show(kind: HostKind, verb: str, report: InstallReport) -> None:
    click.echo(f"{kind.title}: {verb} {report.folder}")
    for path in report.changed:
        click.echo(f"  {path.relative_to(report.folder)}")
    for warning in report.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)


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
            yield from kind.module("launch").findings(kind)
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


_SHELLS = {kind.name: kind for kind in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and flags in your shell.

    \b
    In ~/.bashrc or ~/.zshrc:  eval "$(autoloop completion bash)"
    In config.fish:            autoloop completion fish | source
    """
    click.echo(
        _SHELLS[shell](ctx.find_root().command, {}, "autoloop", "_AUTOLOOP_COMPLETE").source()
    )
