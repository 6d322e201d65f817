"""Finds at the start what would stop a commit later, when nobody is there."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from autoloop.core.text import one_line
from autoloop.system.command import CommandOptions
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
    # As it is shown: "main", "main (no commits yet)" or "detached HEAD at 1a2b3c4".
    branch: str
    # With its fix. Empty if there is none.
    obstacle: str


def readiness(root: Path) -> Readiness:
    try:
        repository = Repository(root, root)
        head = project.head(root)
    except OSError as error:
        return Readiness("", f"git can't use this repository: {one_line(str(error), 300)}")
    branch = one_line(_asked(root, "symbolic-ref", "-q", "--short", "HEAD"), 200)
    if not branch:
        branch = f"detached HEAD at {head[:7]}"
    elif not head:
        branch += " (no commits yet)"
    obstacle = project.open_operation(repository.folder) or unmerged(root)
    return Readiness(branch, obstacle or _identity(root) or _signing(root))


def _asked(root: Path, *arguments: str) -> str:
    try:
        return os.fsdecode(git.run(root, *arguments)).strip()
    except OSError:
        return ""


def unmerged(root: Path) -> str:
    """What to do about conflicts in the index, as `git stash pop` may leave them."""
    paths = {row.partition("\t")[2] for row in paths_in(git.run(root, "ls-files", "-zu"))}
    named = one_line(", ".join(sorted(paths)), 200)
    return named and f"These files have conflicts: {named}. Resolve them, and git add each"


def _identity(root: Path) -> str:
    is_known = all(_asked(root, "var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER"))
    return "" if is_known else _NO_IDENTITY


def _signing(root: Path) -> str:
    """Signs something of no use, in a way that fails where it would have asked."""
    if _asked(root, "config", "--type=bool", "commit.gpgsign") != "true":
        return ""
    terms = CommandOptions(root, SIGNING_SECONDS)
    if _asked(root, "config", "gpg.format") in ("", "openpgp"):
        programs = (
            _asked(root, "config", f"gpg.{name}") for name in ("openpgp.program", "program")
        )
        who = _asked(root, "var", "GIT_COMMITTER_IDENT").rsplit(" ", 2)[0]
        key = _asked(root, "config", "user.signingkey") or who
        with tempfile.TemporaryDirectory() as folder:
            sample = Path(folder, "sample")
            sample.write_bytes(b"autoloop")
            how = ["--batch", "--no-tty", "--pinentry-mode=error", "-bsau", key, str(sample)]
            ended = git.run_unattended(next(filter(None, programs), "gpg"), how, terms)
    else:
        tree = _asked(root, "mktree")
        ended = git.run_unattended("git", ["commit-tree", "-S", "-m", "autoloop", tree], terms)
    if ended.code == 0:
        return ""
    why = "it waited" if ended.code is None else one_line(ended.stdout, 200)
    return (
        f"Commits here are signed, and that fails with nobody there ({why}). Unlock the key in "
        "gpg-agent or ssh-agent for the whole run, or run: git config commit.gpgsign false"
    )
