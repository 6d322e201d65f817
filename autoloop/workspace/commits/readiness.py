"""Finds at the start what would stop a commit later, when nobody is there."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.system.command import CommandOptions, Exit
from autoloop.workspace import git, project
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.git import paths_in

SIGNING_SECONDS = 5.0
_NO_IDENTITY = (
    'git does not know who you are. Tell it with: git config --global user.name "Your Name" '
    "and git config --global user.email you@example.com"
)


@dataclass(frozen=True)
class Readiness:
    # It is shown as it is here: "main", "main (no commits yet)" or "detached HEAD at 1a2b3c4".
    branch: str
    # What would stop a commit, with its fix. Empty if nothing would.
    obstacle: str


def readiness(root: Path) -> Readiness:
    try:
        repository = Repository(root, root)
        head = project.head(root)
    except OSError as error:
        return Readiness("", f"git can't use this repository: {one_line(str(error), 300)}")
    branch = one_line(_ask_git(root, "symbolic-ref", "-q", "--short", "HEAD"), 200)
    if not branch:
        branch = f"detached HEAD at {head[:7]}"
    elif not head:
        branch += " (no commits yet)"
    obstacle = (
        project.open_operation(repository.folder)
        or conflict_obstacle(root)
        or _identity_obstacle(root)
        or _signing_obstacle(root)
    )
    return Readiness(branch, obstacle)


def conflict_obstacle(root: Path) -> str:
    """Says what to do about conflicts in the index, as `git stash pop` may leave them."""
    paths = {row.partition("\t")[2] for row in paths_in(git.run(root, "ls-files", "-zu"))}
    if not paths:
        return ""
    named = one_line(", ".join(sorted(paths)), 200)
    return f"These files have conflicts: {named}. Resolve them, and git add each"


def _identity_obstacle(root: Path) -> str:
    is_known = all(_ask_git(root, "var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER"))
    return "" if is_known else _NO_IDENTITY


def _signing_obstacle(root: Path) -> str:
    """Signs something of no use, in a way that fails where it would have asked."""
    if _ask_git(root, "config", "--type=bool", "commit.gpgsign") != "true":
        return ""
    options = CommandOptions(root, SIGNING_SECONDS)
    if _ask_git(root, "config", "gpg.format") in ("", "openpgp"):
        ended = _sign_with_gpg(options)
    else:
        empty_tree = _ask_git(root, "mktree")
        arguments = ["commit-tree", "-S", "-m", "autoloop", empty_tree]
        ended = git.run_unattended("git", arguments, options)
    if ended.code == 0:
        return ""
    why = "it waited" if ended.code is None else one_line(ended.stdout, 200)
    return (
        f"Commits here are signed, and that fails with nobody there ({why}). Unlock the key in "
        "gpg-agent or ssh-agent for the whole run, or run: git config commit.gpgsign false"
    )


def _sign_with_gpg(options: CommandOptions) -> Exit:
    """Runs gpg with the key that git would use. Through git it could open a window to ask."""
    root = options.folder
    program = (
        _ask_git(root, "config", "gpg.openpgp.program")
        or _ask_git(root, "config", "gpg.program")
        or "gpg"
    )
    # An identity ends in a time and its zone.
    committer = _ask_git(root, "var", "GIT_COMMITTER_IDENT").rsplit(" ", 2)[0]
    key = _ask_git(root, "config", "user.signingkey") or committer
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "sample")
        sample.write_bytes(b"autoloop")
        arguments = ["--batch", "--no-tty", "--pinentry-mode=error", "-bsau", key, str(sample)]
        return git.run_unattended(program, arguments, options)


def _ask_git(root: Path, *arguments: str) -> str:
    """Returns git's answer, or nothing if it fails."""
    try:
        return os.fsdecode(git.run(root, *arguments)).strip()
    except OSError:
        return ""
