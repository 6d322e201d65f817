"""Finds the project's git hooks, so that they run in a worktree as they do in its own folder."""

from __future__ import annotations

import itertools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from autoloop.workspace import git, leftovers, project, worktrees

_HOOKS_OF_A_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_MOST_CARRIED = 200


def active(root: Path) -> list[str]:
    """Returns the hooks that a commit in this folder would run."""
    folder = root / _hooks_folder(root)
    return [name for name in _HOOKS_OF_A_COMMIT if os.access(folder / name, os.X_OK)]


def to_carry(root: Path) -> list[str]:
    """Returns the hooks' files that are in no commit, such as husky's `.husky/_`."""
    folder = Path(os.path.normpath(_hooks_folder(root)))
    if folder.is_absolute() or not folder.parts or folder.parts[0] in (".git", ".."):
        return []
    # A hook often runs a script from the folder above its own, so that goes too if it is small.
    for top in (folder.parts[0], folder.as_posix()):
        files = list(itertools.islice(leftovers.files_at(root, top), _MOST_CARRIED + 1))
        if len(files) <= _MOST_CARRIED:
            return [*worktrees.ignored(root, top), *worktrees.untracked(root, folder.as_posix())]
    return []


def for_trial(root: Path, scratch: Path) -> Path:
    """Returns the hooks' folder by a path that holds both in a worktree and in a copy of that."""
    folder = _hooks_folder(root)
    if Path(os.path.normpath(root / folder)).is_relative_to(root):
        return folder
    # A copy of the project has no hooks in its own .git.
    return shutil.copytree(root / folder, scratch / "hooks", ignore_dangling_symlinks=True)


def sample_message(root: Path, folder: Path) -> Path:
    """Writes the newest commit's message, which the hooks are likely to accept, into `folder`."""
    flags = ("-1", "--no-merges", "--no-show-signature", "--format=%B")
    file = folder / "COMMIT_EDITMSG"
    file.write_bytes(os.fsencode(git.run_without_hooks(root, "log", *flags)))
    return file


def command(folder: Path, hook: str, *files: Path) -> str:
    """Returns a shell command that runs one of the hooks in this folder, as git would."""
    words = ["-c", f"core.hooksPath={folder.as_posix()}", "hook", "run", hook, "--"]
    words += [file.as_posix() for file in files]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return f"git {join(words)}"


def _hooks_folder(root: Path) -> Path:
    """Returns the hooks' folder as git names it. If it is relative, each worktree has its own."""
    return project.git_path(root, "hooks")
