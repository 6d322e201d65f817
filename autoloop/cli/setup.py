"""The terminal commands that set autoloop up: `install`, `uninstall`, `doctor`, `completion`."""

from __future__ import annotations

import itertools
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
from autoloop.cli.main import terminal_command
from autoloop.cli.spelling import for_terminal
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import printable
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.setup import Finding, InstallReport
from autoloop.loop import headlines
from autoloop.loop.commands import config
from autoloop.loop.state import LoopState
from autoloop.loop.store import LoopStore
from autoloop.record import connection
from autoloop.statefile import disk
from autoloop.system.folders import state_folder
from autoloop.workspace.checkpoints import disk_quota
from autoloop.workspace.project import root_of

_SHELLS = {kind.name: kind for kind in (BashComplete, ZshComplete, FishComplete)}
# A loop that stopped for one of these reasons is a problem, and not a usual pause.
_MISHAPS = (Reason.HOST_RESTARTED, Reason.FILE_REMOVED, Reason.ERROR)

_host_argument = click.argument("host", required=False, type=click.Choice(list(catalog.named())))
_project_option = click.option("--project", is_flag=True, help="For this project only.")


@terminal_command(Verb.INSTALL)
@_host_argument
@_project_option
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="With claude: only write the plugin there, for --plugin-dir or a derivative.",
)
def install(host: str | None, project: bool, folder: Path | None) -> None:
    if folder:
        if host != "claude" or project:
            raise UsageError("--dir goes with claude, and not with --project.")
        _write_folder(folder.absolute())
        return
    if not (host or catalog.on_path()):
        names = ", ".join(catalog.with_plugin())
        click.echo(f"None of {names} is on PATH, so this is for OpenCode.")
    kinds = [HOSTS[host]] if host else catalog.in_use()
    _for_each(kinds, lambda kind: _install_in(kind, for_project=project))


def _install_in(kind: HostKind, *, for_project: bool) -> None:
    if kind.is_acp:
        click.echo(f'{kind.title} needs no install: autoloop run --host {kind.name} "task"')
        return
    installer = kind.module("install")
    root = root_of(Path.cwd())
    report = installer.install(root, project=for_project)
    if kind.find():
        version, fix = next(installer.findings(root))  # the first finding is on the version
        if fix:
            report.warnings.append(f"{version} To upgrade: {fix}")
    _show(kind, "Installed in" if report.changed else "Already up to date in", report)
    click.echo(installer.NEXT_STEP)


@terminal_command(Verb.UNINSTALL)
@_host_argument
@_project_option
def uninstall(host: str | None, project: bool) -> None:
    if host:
        kinds = [HOSTS[host]]
    else:  # only OpenCode's files can be taken out without its program
        with_plugin = catalog.with_plugin().values()
        kinds = [kind for kind in with_plugin if kind.name == "opencode" or kind.find()]
    _for_each(kinds, lambda kind: _uninstall_from(kind, for_project=project))


def _uninstall_from(kind: HostKind, *, for_project: bool) -> None:
    if kind.is_acp:
        click.echo(f"{kind.title}: Nothing is ever installed there.")
        return
    report = kind.module("install").uninstall(root_of(Path.cwd()), project=for_project)
    _show(kind, "Removed from" if report.changed else "Not installed in", report)


def _for_each(kinds: list[HostKind], action: Callable[[HostKind], None]) -> None:
    """Does the action on each host, even if it fails on one, and then exits 1 if it did."""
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
    """Writes Claude Code's plugin to a folder of the person's, and installs nothing."""
    from autoloop.hosts.claude import install
    from autoloop.hosts.hooks import plugin

    changed = plugin.write(folder, install.files(portable=True))
    _show(
        HOSTS["claude"],
        "Wrote" if changed else "Already up to date in",
        InstallReport(folder, changed),
    )
    click.echo("Name that folder after --plugin-dir. To uninstall it, delete it.")


def _show(kind: HostKind, what: str, report: InstallReport) -> None:
    click.echo(f"{kind.title}: {what} {report.folder}")
    for path in report.changed:
        click.echo(f"  {path.relative_to(report.folder)}")
    for warning in report.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)


@terminal_command(Verb.DOCTOR)
def doctor() -> None:
    root = root_of(Path.cwd())
    findings = itertools.chain(_check_hosts(root), _check_config(root), _check_record_and_loops())
    has_problem = False
    for finding, fix in findings:
        if fix:
            has_problem = True
            click.echo(f"{click.style('problem', fg='red')} {for_terminal(finding)}")
            click.echo(f"        Fix: {for_terminal(fix)}")
        else:
            click.echo(f"{click.style('ok     ', fg='green')} {for_terminal(finding)}")
    sys.exit(1 if has_problem else 0)


def _check_hosts(root: Path) -> Iterator[Finding]:
    chosen = {kind.name for kind in catalog.candidates()}
    with suppress(AutoloopError, OSError):  # `_check_config` says what is wrong with the file
        chosen.add(config.host())
    for kind in catalog.in_use():
        for finding, fix in _check_host(kind, root):
            # An agent that merely is on PATH is no problem until the person asks for it.
            if fix and kind.is_acp and kind.name not in chosen:
                yield f"{finding} Only --host {kind.name} needs that.", ""
            else:
                yield finding, fix


def _check_host(kind: HostKind, root: Path) -> Iterator[Finding]:
    try:
        if kind.is_acp:
            yield from kind.module("launch").findings(kind)
        else:
            yield from kind.module("install").findings(root)
    except AutoloopError as error:
        yield str(error), kind.get_it


def _check_config(root: Path) -> Iterator[Finding]:
    try:
        warnings = config.load(root).warnings
    except (AutoloopError, OSError) as error:
        yield str(error), "Mend or delete that file. No loop starts until then."
        return
    for warning in warnings:
        yield warning, f"Delete that line, or move it to {config.user_file()}."
    if not warnings:
        files = (config.user_file(), root / config.PROJECT_FILE)
        found = ", ".join(str(file) for file in files if file.is_file())
        yield f"Settings: {found or 'the defaults'}.", ""


def _check_record_and_loops() -> Iterator[Finding]:
    path = state_folder() / connection.FILE_NAME
    if path.exists() and connection.is_damaged(path):
        yield f"{path} is damaged.", "Delete it, then adopt each loop: " + offer(Verb.RESUME)
        return
    try:
        loops = open_loops()
        states = loops.synced()
    except (AutoloopError, OSError, sqlite3.Error) as error:
        yield f"{path} can't be used: {error}", "Make its folder writable, and free some space."
        return
    yield f"The record is at {path}.", ""
    yield _check_checkpoints(loops.database.checkpoint_folder)
    for state in states:
        yield _check_loop(loops, state)
    for file in loops.unknown_files():
        yield _check_unknown_file(loops.root, file)


def _check_checkpoints(folder: Path) -> Finding:
    if not shutil.which("git"):
        return "git is not on PATH, so loops take no checkpoints.", "Install git."
    size = disk_quota.size(folder) / 1024**2
    most = disk_quota.MOST_BYTES // 1024**3
    return f"Checkpoints take {size:,.1f} MiB of {most} GiB, in {folder}.", ""


def _check_loop(loops: LoopStore, state: LoopState) -> Finding:
    finding = f"{state.file}: {headlines.headline(state)}"
    if state.document.problem:
        return f"{finding} {state.document.problem}", "Mend that line, and the loop goes on."
    if state.loop.reason in _MISHAPS:
        ways = "Go on: " + offer(Verb.RESUME) + "\n        Or clear it: " + offer(Verb.CANCEL)
        return f"{finding} " + state.ending.detail, for_terminal(ways, loops, state)
    return finding, ""


def _check_unknown_file(root: Path, file: str) -> Finding:
    finding = f"{file} was not started here."
    try:
        statefile.parse(statefile.decode(disk.read(root / file) or b""))
    except (StateFileError, OSError) as error:
        finding += f" It can't be read: {error}"
    return finding, "Delete it, or adopt it: " + offer(Verb.RESUME)


@terminal_command(
    Verb.COMPLETION,
    "\b\n"  # click leaves the lines of this paragraph as they are
    'In ~/.bashrc or ~/.zshrc:  eval "$(autoloop completion bash)"\n'
    "In config.fish:            autoloop completion fish | source",
)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    completer = _SHELLS[shell](
        cli=ctx.find_root().command,
        ctx_args={},
        prog_name="autoloop",
        complete_var="_AUTOLOOP_COMPLETE",
    )
    click.echo(completer.source())
