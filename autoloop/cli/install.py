"""`autoloop install` and `autoloop uninstall`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import click

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import printable
from autoloop.hosts import catalog
from autoloop.hosts.catalog import HOSTS, HostKind
from autoloop.hosts.setup import Report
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
    from autoloop.hosts.hooks import plugin_files

    changed = plugin_files.write(folder, install.files(portable=True))
    _show(HOSTS["claude"], "Wrote" if changed else "Already up to date in", Report(folder, changed))
    click.echo("Name that folder after --plugin-dir. To uninstall it, delete it.")


def _show(kind: HostKind, verb: str, report: Report) -> None:
    click.echo(f"{kind.title}: {verb} {report.folder}")
    for path in report.changed:
        click.echo(f"  {path.relative_to(report.folder)}")
    for warning in report.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
