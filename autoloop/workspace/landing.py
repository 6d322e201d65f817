"""git's part in landing a job's task on its plan's branch.

The task is on a branch of its own before its worktree is touched, and the plan's branch moves in
one step, so a kill at any moment loses nothing and lands nothing by half.
"""

from __future__ import annotations

import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from autoloop.core.task_notices import names
from autoloop.core.world import Worktree
from autoloop.system.command import CalledOffError
from autoloop.workspace import project, worktrees
from autoloop.workspace.commits import history
from autoloop.workspace.worktrees import run

_LOOK_SECONDS = 0.1
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


@contextmanager
def alone(result: Path, is_called_off: Callable[[], bool]) -> Iterator[None]:
    """One at a time for each plan. It finishes what a killed process had begun."""
    with closing(sqlite3.connect(worktrees.beside(result, "lock"), timeout=_LOOK_SECONDS)) as lock:
        while True:
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise OSError(str(error)) from error
                if is_called_off():
                    raise CalledOffError from None
        if (journal := worktrees.beside(result, "landing")).exists():
            old, _, new = journal.read_text().partition(" ")
            if project.head(result) == old:
                _move(result, old, new)
            journal.unlink()
        yield


def advance(result: Path, old: str, new: str) -> None:
    """Moves the plan's branch and its worktree's files, unless that would overwrite an edit."""
    branch, tree = run(result, "branch", "--show-current").strip(), worktrees.of(result)
    if not tree or branch != tree.branch:
        raise OSError(f"{result} is no longer on the plan's branch. Switch it back")
    dirty = worktrees.uncommitted(result)
    changed = _between(result, old, new)
    if edited := [one for one in changed if any(_covers(path, one, result) for path in dirty)]:
        raise OSError(f"{result} has uncommitted edits of {names(edited)}. Commit or undo them")
    (draft := worktrees.beside(result, "draft")).write_text(f"{old} {new}")
    draft.replace(journal := worktrees.beside(result, "landing"))
    _move(result, old, new)
    journal.unlink()


def _covers(dirty: str, path: str, root: Path) -> bool:
    is_within = dirty.endswith("/") and path.startswith(dirty) and os.path.lexists(root / path)
    return path == dirty or is_within


def _between(root: Path, old: str, new: str) -> list[str]:
    return run(root, "diff", "--name-only", "--no-renames", "-z", old, new).split("\0")[:-1]


def _move(result: Path, old: str, new: str) -> None:
    _unlock(result)
    if paths := _between(result, old, new):
        given = os.fsencode("\0".join(paths))
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        run(result, "reset", "-q", old, *listed, given=given)  # a first try may have got further
        run(result, "restore", f"--source={new}", "--staged", "--worktree", *listed, given=given)
    run(result, "update-ref", "-m", "autoloop: land a task", "HEAD", new, old)


def _unlock(root: Path) -> None:
    """Nobody else works here now, so these are from a git that was killed."""
    for name in ("index.lock", "HEAD.lock"):
        (root / run(root, "rev-parse", "--git-path", name).strip()).unlink(missing_ok=True)


def kept(root: Path, tree: Worktree, mark: str) -> str:
    """The commit with this mark, if the job's branch has it."""
    said = run(
        root, "for-each-ref", "--format=%(objectname) %(contents)", f"refs/heads/{tree.branch}"
    )
    return said.partition(" ")[0] if history.trailer(mark) in said.splitlines() else ""


def keep(root: Path, tree: Worktree, commit: str) -> None:
    run(root, "update-ref", "--create-reflog", f"refs/heads/{tree.branch}", commit)


def go_to(root: Path, tree: Worktree, work: str, base: str) -> None:
    """Leaves the files as `base` has them. All that `work` has added goes."""
    _unlock(root)
    for commit in (work, base):
        run(root, "checkout", "-q", "--force", "--detach", commit)
    worktrees.carry(root, tree, tree.carried)


def apply(root: Path, since: str, work: str, plan: str) -> list[str]:
    """Stages all that changed from `since` to `work` but the plan. Returns the conflicts."""
    # Neighbouring ticks conflict, and a kill would leave a plan that can't be read.
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        index = Path(folder, "index")
        run(root, "read-tree", work, index=index)
        run(root, "reset", "-q", since, "--", plan, index=index)
        tree = run(root, "write-tree", index=index).strip()
    whole = run(root, "commit-tree", "--no-gpg-sign", "-p", since, "-m", "task", tree)
    try:
        run(root, "cherry-pick", "--no-commit", whole.strip())
    except OSError:
        if not _conflicts(root):
            raise
    return _conflicts(root)


def _conflicts(root: Path) -> list[str]:
    return run(root, "diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]


def unstage(root: Path) -> None:
    run(root, "reset", "-q")


def with_markers(root: Path, paths: Collection[str]) -> list[str]:
    """Those that have conflict markers which their committed version lacks."""

    def is_marked(path: str) -> bool:
        if not ((root / path).is_file() and (now := _MARKER.findall((root / path).read_bytes()))):
            return False
        with suppress(OSError):  # it is new
            then = _MARKER.findall(os.fsencode(run(root, "cat-file", "blob", f"HEAD:{path}")))
            return len(now) > len(then)
        return True

    return sorted(filter(is_marked, paths))
