"""`autoloop install` and `autoloop uninstall`."""

from __future__ import annotations

from pathlib import Path

import click

from autoloop.core.text import printable
from autoloop.hosts.opencode import install as opencode
from autoloop.store.project import root_of

_project_option = click.option("--project", is_flag=True, help="For this project only.")


@click.command()
@_project_option
def install(project: bool) -> None:
    """Add autoloop to OpenCode 1.x and 2.x, for all your projects."""
    report = opencode.install(root_of(Path.cwd()), project=project)
    done = "Installed in" if report.changed else "Already up to date in"
    _show(f"{done} {report.folder}", report)
    click.echo('Restart OpenCode, then type: /auto-loop "your task"')


@click.command()
@_project_option
def uninstall(project: bool) -> None:
    """Remove the files that install wrote, and nothing else."""
    report = opencode.uninstall(root_of(Path.cwd()), project=project)
    _show(f"{'Removed from' if report.changed else 'Not installed in'} {report.folder}", report)


def _show(headline: str, report: opencode.Report) -> None:
    click.echo(headline)
    for path in report.changed:
        click.echo(f"  {path.relative_to(report.folder)}")
    for warning in report.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
