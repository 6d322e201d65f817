"""Finds the project's git hooks, so that they run in a worktree as they do in its own folder."""

from __future__ import annotations

import itertools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from autoloop.workspace import git, leftovers, worktrees

_OF_A_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_MOST_CARRIED = 200


def _configured(root: Path) -> Path:
    """The hooks' folder as git names it. If it is relative, each worktree has its own."""
    return Path(os.fsdecode(git.run(root, "rev-parse", "--git-path", "hooks")).rstrip("\n"))


def active(root: Path) -> list[str]:
    """The hooks that a commit in this folder would run."""
    folder = root / _configured(root)
    return [name for name in _OF_A_COMMIT if os.access(folder / name, os.X_OK)]


def to_carry(project: Path) -> list[str]:
    """The hooks' files that are in no commit, such as husky's `.husky/_`."""
    folder = Path(os.path.normpath(_configured(project)))
    if folder.is_absolute() or not folder.parts or folder.parts[0] in (".git", ".."):
        return []
    # A hook often runs a script from the folder above its own.
    for top in (folder.parts[0], folder.as_posix()):
        files = itertools.islice(leftovers.files_at(project, top), _MOST_CARRIED + 1)
        if len(list(files)) <= _MOST_CARRIED:
            loose = worktrees.untracked(project, folder.as_posix())
            return [*worktrees.ignored(project, top), *loose]
    return []


def for_trial(root: Path, scratch: Path) -> Path:
    """The hooks' folder, by a path that holds both in a worktree and in a copy of that."""
    folder = _configured(root)
    if Path(os.path.normpath(root / folder)).is_relative_to(root):
        return folder
    # A copy of the project has no hooks in its own .git.
    return shutil.copytree(root / folder, scratch / "hooks", ignore_dangling_symlinks=True)


def sample_message(project: Path, folder: Path) -> Path:
    """Writes the project's newest commit message, which its hooks are likely to accept."""
    how = ("-1", "--no-merges", "--no-show-signature", "--format=%B")
    file = folder / "COMMIT_EDITMSG"
    file.write_bytes(os.fsencode(git.run_without_hooks(project, "log", *how)))
    return file


def command(folder: Path, hook: str, *files: Path) -> str:
    """A shell command that runs one of the hooks in this folder, as git would."""
    words = ["-c", f"core.hooksPath={folder.as_posix()}", "hook", "run", hook, "--"]
    words += (path.as_posix() for path in files)
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"git {join(words)}"
