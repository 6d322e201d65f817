"""git's part in landing a job's task on its plan's branch.

The task is on a branch of its own before its worktree is touched, and the plan's branch moves in
one step, so a kill at any moment loses nothing and lands nothing by half.
"""

from __future__ import annotations

import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath

import psutil

from autoloop.core.commit_message import trailer
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import names, tail
from autoloop.core.world import Worktree
from autoloop.system.command import CalledOffError, CommandOptions, Exit
from autoloop.workspace import git, leftovers, project, worktrees
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.committer import Committed, Committer, Refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import Version
from autoloop.workspace.git import run_without_hooks

# How long one of git's own lock files is given to go by itself.
LOCK_SECONDS = 2.0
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
        _require_branch(result)
        journal = worktrees.beside(result, "landing")
        if journal.exists():
            old, _, new = journal.read_text().partition(" ")
            if project.head(result) == old:
                _refuse_edits(result, old, new, was_cut_off=True)
                _move(result, old, new)
            journal.unlink()
        yield


def _require_branch(result: Path) -> None:
    """Raises unless the plan's worktree is on its branch, with no merge or the like open."""
    tree = worktrees.of(result)
    if not (tree and worktrees.is_there(result)):
        raise OSError(f"The plan's worktree, {result}, is gone")
    if not worktrees.tip_of(tree):
        raise OSError(f"The plan's branch, {tree.branch}, is gone")
    obstacle = project.open_operation(Repository(result, result).folder)
    if obstacle:
        raise OSError(f"In {result}: {obstacle}")
    if run_without_hooks(result, "branch", "--show-current").strip() != tree.branch:
        fix = f"Switch it back, there: git switch {tree.branch}"
        raise OSError(f"{result} is no longer on the plan's branch. {fix}")


def advance(result: Path, old: str, new: str) -> None:
    """Moves the plan's branch and its worktree's files, unless that would overwrite an edit."""
    _require_branch(result)  # the checks may have run for long since the lock was taken
    if project.head(result) != old:
        raise OSError(f"A commit was made in {result} while the task was landing. Resume the plan")
    _refuse_edits(result, old, new, was_cut_off=False)
    _unlock(result)
    worktrees.write_beside(result, "landing", f"{old} {new}".encode())
    _move(result, old, new)
    worktrees.beside(result, "landing").unlink()


def _refuse_edits(result: Path, old: str, new: str, *, was_cut_off: bool) -> None:
    edited = _in_the_way(result, _between(result, old, new))
    if was_cut_off:
        edited = [path for path in edited if _is_edit(result, path, (old, new))]
    if edited:
        fix = "Move them away" if was_cut_off else "Commit or undo them"
        raise OSError(f"{result} has uncommitted edits of {names(edited)}. {fix}")


def _in_the_way(root: Path, paths: Collection[str]) -> list[str]:
    """The files that differ from HEAD or are not in it, and that writing `paths` would destroy."""
    dirty = {*worktrees.uncommitted(root, ignored=True)}
    folders = tuple(path for path in dirty if path.endswith("/"))
    # git status says nothing of a file that is marked skip-worktree or assume-unchanged.
    flagged = (row[2:] for row in git.listed_paths(root, "ls-files", "-zv") if row[0] not in "HM")
    hidden = {*flagged}
    found = dirty.intersection(paths)
    for path in paths:
        above = (str(up) for up in PurePosixPath(path).parents[:-1])
        files = [up for up in above if (root / up).is_symlink() or (root / up).is_file()]
        for file in files or leftovers.files_at(root, path):
            if file in dirty or file in hidden or file.startswith(folders):
                found.add(file)
    return sorted(found)


def _is_edit(root: Path, path: str, commits: Collection[str]) -> bool:
    """Whether a file is more than what a cut-off checkout of one of these commits would leave."""
    if (root / path).is_symlink():
        data = os.fsencode((root / path).readlink())
    elif (root / path).is_file():
        data = (root / path).read_bytes()
    else:
        return False
    for commit in commits:
        with suppress(OSError):  # that commit has no such file
            whole = os.fsencode(
                run_without_hooks(root, "cat-file", "--filters", f"{commit}:{path}")
            )
            if whole.startswith(data):
                return False
    return True


def _between(root: Path, old: str, new: str) -> list[str]:
    return git.listed_paths(root, "diff", "--name-only", "--no-renames", "-z", old, new)


def _on_paths(root: Path, paths: Collection[str], *arguments: str) -> None:
    if paths:
        how = ("--pathspec-from-file=-", "--pathspec-file-nul")
        run_without_hooks(root, *arguments, *how, given=os.fsencode("\0".join(paths)))


def _move(result: Path, old: str, new: str) -> None:
    _unlock(result)
    paths = _between(result, old, new)
    _on_paths(result, paths, "reset", "-q", old)  # a first try may have got further
    _on_paths(result, paths, "restore", f"--source={new}", "--staged", "--worktree")
    run_without_hooks(result, "update-ref", "-m", "autoloop: land a task", "HEAD", new, old)
    worktrees.write_beside(result, "landed", new.encode())


def _unlock(root: Path) -> None:
    """Removes the locks of a git that was killed. Raises if one may belong to a git at work."""
    folder = worktrees.git_folder(root)
    locks = [folder / "index.lock", folder / "HEAD.lock"]
    deadline = time.monotonic() + LOCK_SECONDS
    while any(lock.exists() for lock in locks) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)  # an editor holds one for a moment, with no git process
    for lock in filter(Path.exists, locks):
        if _has_git_at_work(root):
            raise OSError(f"Another git command is at work in {root}. Let it finish")
        lock.unlink(missing_ok=True)


def _has_git_at_work(root: Path) -> bool:
    """git runs in the top folder of its worktree, wherever it was started."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.name()).stem == "git" and Path(process.cwd()).is_relative_to(root):
                return True
    return False


def kept(root: Path, tree: Worktree, mark: str) -> str:
    """The commit with this mark, if the job's branch has it."""
    said = run_without_hooks(
        root, "for-each-ref", "--format=%(objectname) %(contents)", f"refs/heads/{tree.branch}"
    )
    return said.partition(" ")[0] if trailer(mark) in said.splitlines() else ""


def keep(root: Path, tree: Worktree, commit: str) -> None:
    run_without_hooks(root, "update-ref", "--create-reflog", f"refs/heads/{tree.branch}", commit)


def go_to(root: Path, tree: Worktree, work: str, base: str) -> None:
    """Changes a job's files from `work` to `base`. An edit that is in the way is saved."""
    _unlock(root)
    # A first try may have been cut off in the middle of `apply`.
    _on_paths(root, _conflicts(root), "add", "--force")
    touched = {*_unlike_index(root, work), *_between(root, work, base)}
    edits = [
        path
        for path in _in_the_way(root, touched)
        if _is_edit(root, path, (work, base)) and not worktrees.is_plain_copy(root, tree, path)
    ]
    leftovers.save(root, tree, edits)
    # By way of `work`, so that all which it has added goes, even if it is untracked by now.
    for commit in (work, base):
        paths = _unlike_index(root, commit)
        _on_paths(root, paths, "restore", f"--source={commit}", "--staged", "--worktree")
    run_without_hooks(
        root, "update-ref", "--no-deref", "-m", "autoloop: take the new base", "HEAD", base
    )
    worktrees.carry(root, tree, touched.intersection(tree.carried))
    worktrees.carry_plan(root, tree)


def _unlike_index(root: Path, commit: str) -> list[str]:
    return git.listed_paths(root, "diff", "--cached", "--name-only", "--no-renames", "-z", commit)


def apply(root: Path, since: str, work: str, plan: str) -> list[str]:
    """Stages all that changed from `since` to `work` but the plan. Returns the conflicts."""
    # Neighbouring ticks conflict, and a kill would leave a plan that can't be read.
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        index = Path(folder, "index")
        run_without_hooks(root, "read-tree", work, index=index)
        run_without_hooks(root, "reset", "-q", since, "--", plan, index=index)
        tree = run_without_hooks(root, "write-tree", index=index).strip()
    whole = run_without_hooks(root, "commit-tree", "--no-gpg-sign", "-p", since, "-m", "task", tree)
    try:
        run_without_hooks(root, "cherry-pick", "--no-commit", whole.strip())
    except OSError:
        if not _conflicts(root):
            raise
    return _conflicts(root)


def _conflicts(root: Path) -> list[str]:
    return run_without_hooks(root, "diff", "--name-only", "-z", "--diff-filter=U").split("\0")[:-1]


def stage_plan(root: Path, tree: Worktree, plan: str) -> None:
    """Stages a job's tick, unless git ignores the plan."""
    if not tree.local_plan:
        run_without_hooks(root, "add", "--", plan)


def commit_like(work: str, terms: CommandOptions) -> Exit:
    """Commits what is staged, through the hooks, with the message and the author of `work`."""
    return git.run_unattended("git", ["commit", "-q", "--allow-empty", "-C", work], terms)


def unstage(root: Path) -> None:
    run_without_hooks(root, "reset", "-q")


def with_markers(root: Path, paths: Collection[str]) -> list[str]:
    """Those that have conflict markers which their committed version lacks."""

    def is_marked(path: str) -> bool:
        if not ((root / path).is_file() and (now := _MARKER.findall((root / path).read_bytes()))):
            return False
        with suppress(OSError):  # it is new
            then = _MARKER.findall(
                os.fsencode(run_without_hooks(root, "cat-file", "blob", f"HEAD:{path}"))
            )
            return len(now) > len(then)
        return True

    return sorted(filter(is_marked, paths))


_SUBJECTS_READ = 5
# The start of a subject such as "fix: ..." or "feat(cart)!: ...".
_TYPE = re.compile(r"[a-z]+(\([^)]*\))?!?: ")


def commit_new_plan(tree: Worktree, terms: CommandOptions) -> None:
    """Commits the plan that a new worktree has taken along. Raises UsageError if a hook refuses."""
    if tree.uncommitted_plan:
        refusal = _commit_plan(tree.uncommitted_plan, "Add the plan", terms)
        if refusal:
            raise UsageError(f"Commit {tree.uncommitted_plan} yourself first. {refusal}")


def commit_edited_plan(plan: str, terms: CommandOptions) -> None:
    """Commits the plan of a loop with jobs. Raises AutoloopError if a hook refuses."""
    refusal = _commit_plan(plan, "Edit the plan", terms)
    if refusal:
        raise AutoloopError(f"Commit {terms.folder / plan} yourself, and resume. {refusal}")


def _commit_plan(plan: str, subject: str, terms: CommandOptions) -> str:
    """Commits the plan in `terms.folder` through the hooks, and returns their refusal, if any.

    It does nothing if the plan has not changed, or if git ignores it.
    """
    root = terms.folder
    tree = worktrees.of(root)
    if (tree and tree.local_plan) or not worktrees.uncommitted(root, plan, ignored=True):
        return ""
    journal = Store(worktrees.git_folder(root) / "autoloop-plan", root)
    journal.folder.mkdir(exist_ok=True)
    committer = Committer(journal, Repository(root, journal.folder), terms)
    committer.finish_earlier()
    message = _in_style_of(history.subjects(root, _SUBJECTS_READ), subject)
    result = _commit(committer, plan, message)
    if isinstance(result, Refused) and result.rewritten:  # the hook has mended the file
        result = _commit(committer, plan, message)
    if isinstance(result, Refused):
        return f'Your {result.hook} hook refuses the commit "{message}": {tail(result.said, 400)}'
    return ""


def _in_style_of(subjects: Sequence[str], subject: str) -> str:
    """Gives the subject a type, as in "docs: add the plan", if most of the log's have one."""
    typed = [one for one in subjects if _TYPE.match(one)]
    return f"docs: {subject.lower()}" if 2 * len(typed) > len(subjects) else subject


def _commit(committer: Committer, plan: str, message: str) -> Committed | Refused:
    repository = committer.repository
    head = project.head(repository.root)
    committed = repository.committed(head, [plan])[plan]
    staged = repository.staged([plan])[plan]
    wanted = repository.on_disk([plan])[plan]
    if wanted.is_file and committed.is_file:
        wanted = Version(committed.mode, wanted.id)
    draft = Draft(head)
    draft.put(plan, (committed, wanted), (staged, wanted))
    return committer.commit(draft, message, f"plan-{head[:12]}", repository.uncommitted())
