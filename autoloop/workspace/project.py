"""Finds a project's root and its state files, and answers simple questions about its repository."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.workspace import git

STATE_FOLDER = ".opencode"
MAIN_FILE = f"{STATE_FOLDER}/auto-loop.local.md"
STATE_FILES = "auto-loop*.local.md"
# The outer stars cover editors' swap files, and the spare names used while a file is replaced.
_EXCLUDED = f"**/{STATE_FOLDER}/*{STATE_FILES}*"
# What git keeps in its folder while an operation is open, with that operation's command.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
}


def root_of(directory: Path) -> Path:
    """Returns the top of the git work tree, or the directory itself outside one."""
    directory = directory.resolve()
    shown = os.fsencode(directory).decode(errors="backslashreplace")
    if shown != str(directory):
        raise AutoloopError(f"{shown} has a name that is not UTF-8. Rename or move the folder.")
    for folder in (directory, *directory.parents):
        if is_repository(folder):
            return folder
    return directory


def is_repository(folder: Path) -> bool:
    # Sandboxes leave an empty .git in the folders that they guard, such as /tmp.
    return (folder / ".git").is_file() or (folder / ".git" / "HEAD").exists()


def is_state_file(path: str) -> bool:
    """Whether this is a state file or a spare copy of one. No checkpoint holds these."""
    folder, _, name = path.rpartition("/")
    return folder.endswith(STATE_FOLDER) and fnmatchcase(name, f"*{STATE_FILES}*")


def session_file(session: str) -> str:
    """Returns the state file's path for a loop that can't have the main one."""
    name = re.sub(r"[^\w-]", "_", session)
    return f"{STATE_FOLDER}/auto-loop.{name}.local.md"


def state_files(root: Path) -> list[str]:
    return sorted(f"{STATE_FOLDER}/{path.name}" for path in (root / STATE_FOLDER).glob(STATE_FILES))


def hide_from_git(root: Path, pattern: str = _EXCLUDED) -> None:
    """Lists the state files, or others, in the exclude file, which is never committed."""
    # A loop runs just as well where git is missing or its folder is read-only.
    with suppress(OSError):
        exclude = root / git_path(root, "info/exclude")
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as file:
            file.seek(0)
            content = file.read()
            if pattern.encode() not in content.splitlines():
                separator = "\n" if content and not content.endswith(b"\n") else ""
                file.write(f"{separator}{pattern}\n".encode())


def git_path(root: Path, name: str) -> Path:
    """Returns where git keeps one of its own files or folders. It may be relative to the root."""
    printed = git.run(root, "rev-parse", "--git-path", name)
    return Path(os.fsdecode(printed).rstrip("\n"))


def head(root: Path) -> str:
    """Returns the newest commit, or nothing on a branch that has none yet."""
    return git.run(root, "rev-list", "-1", "--ignore-missing", "HEAD", "--").decode().strip()


def open_operation(git_folder: Path) -> str:
    """Says what to do about a merge, a rebase or the like that is open. A commit would join it."""
    if (git_folder / "BISECT_LOG").exists():
        return "A bisect is in progress. End it with: git bisect reset"
    for name, verb in _OPERATIONS.items():
        if (git_folder / name).exists():
            fix = f"Finish it with git {verb} --continue, or drop it with git {verb} --abort"
            return f"A git {verb} is in progress. {fix}"
    return ""


def tracked_files(root: Path, *paths: str) -> list[str]:
    """Returns the files that git tracks: all of them, or those at or below these paths."""
    return git.listed_paths(root, "ls-files", "-z", "--", *paths)


def unignored_files(root: Path) -> list[str]:
    """Returns the files that git does not ignore, tracked or not."""
    return git.listed_paths(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")


def untracked_entries(root: Path) -> list[str]:
    """Returns all that git does not track, ignored or not. Such a folder is one entry."""
    return git.listed_paths(root, "ls-files", "-z", "--others", "--directory")


def committed_content(root: Path, commit: str, path: str) -> bytes:
    """Returns a file as a commit has it. Raises OSError if the commit has no such file."""
    return git.run(root, "cat-file", "blob", f"{commit}:{path}")


def has_had_content(root: Path, file: str, data: bytes) -> bool:
    """Whether a commit or a stash has had this content for the file."""
    try:
        name = git.run(root, "hash-object", "--stdin", f"--path={file}", seconds=5, given=data)
        git.run(root, "cat-file", "-e", name.decode().strip(), seconds=5)
    except OSError:
        return False
    return True


def make_repository(folder: Path) -> None:
    git.run(folder, "init", "-q")


def commit_all(root: Path, message: str, *, name: str, email: str) -> None:
    """Commits all files of a repository that autoloop has made, and sets who commits there."""
    git.run(root, "config", "user.name", name)
    git.run(root, "config", "user.email", email)
    git.run(root, "config", "commit.gpgSign", "false")
    git.run(root, "add", "-A")
    git.run(root, "commit", "--no-verify", "-qm", message)
