"""Changes the branch of a plan that runs in a worktree: commits the plan, and lands jobs' tasks.

`plan_root` is the worktree that has that branch, and `job_root` is a job's own.

A task is on a branch of its own before its worktree is touched, and the plan's branch moves in one
step, so a kill at any moment loses nothing and lands nothing by half.
"""

from __future__ import annotations

import os
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from autoloop.core.commit_message import trailer
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import names, tail
from autoloop.core.world import Worktree
from autoloop.system.command import CalledOffError, CommandOptions, Exit
from autoloop.workspace import git, leftovers, project, worktrees
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.committer import Committed, Committer, Refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import Step
from autoloop.workspace.git import Version, listed_paths, run_without_hooks
from autoloop.workspace.paths import parent_of, way_to

# How long one of git's own lock files is given to go by itself.
LOCK_SECONDS = 2.0
_LOOK_SECONDS = 0.1
_CONFLICT_MARKER = lazy_regex(rb"^(<{7}|>{7}) ", re.M)
_SUBJECTS_READ = 5
# The start of a subject such as "fix: ..." or "feat(cart)!: ...".
_TYPE = lazy_regex(r"[a-z]+(\([^)]*\))?!?: ")


# The plan's own commits


def commit_new_plan(tree: Worktree, options: CommandOptions) -> None:
    """Commits the plan that a new worktree has taken along. Raises UsageError if a hook refuses."""
    if tree.uncommitted_plan:
        refusal = _commit_plan(tree.uncommitted_plan, "Add the plan", options)
        if refusal:
            raise UsageError(f"Commit {tree.uncommitted_plan} yourself first. {refusal}")


def commit_edited_plan(plan: str, options: CommandOptions) -> None:
    """Commits the plan of a loop with jobs. Raises AutoloopError if a hook refuses."""
    refusal = _commit_plan(plan, "Edit the plan", options)
    if refusal:
        raise AutoloopError(f"Commit {options.folder / plan} yourself, and resume. {refusal}")


def _commit_plan(plan: str, subject: str, options: CommandOptions) -> str:
    """Commits the plan in `options.folder` through the hooks, and returns their refusal, if any.

    It does nothing if the plan has not changed, or if git ignores it.
    """
    root = options.folder
    tree = worktrees.of(root)
    if (tree and tree.local_plan) or not worktrees.uncommitted(root, plan, ignored=True):
        return ""
    # There may be no loop yet, so the commit's journal gets a store of its own.
    store = Store(worktrees.git_folder(root) / "autoloop-plan", root)
    store.folder.mkdir(exist_ok=True)
    committer = Committer(store, Repository(root, store.folder), options)
    committer.finish_earlier()
    message = _in_style_of(history.subjects(root, _SUBJECTS_READ), subject)
    result = _commit_file(committer, plan, message)
    if isinstance(result, Refused) and result.rewritten:  # the hook has mended the file
        result = _commit_file(committer, plan, message)
    if isinstance(result, Refused):
        return f'Your {result.hook} hook refuses the commit "{message}": {tail(result.said, 400)}'
    return ""


def _in_style_of(subjects: Sequence[str], subject: str) -> str:
    """Gives the subject a type, as in "docs: add the plan", if most of the log's have one."""
    typed = [one for one in subjects if _TYPE.match(one)]
    return f"docs: {subject.lower()}" if 2 * len(typed) > len(subjects) else subject


def _commit_file(committer: Committer, path: str, message: str) -> Committed | Refused:
    repository = committer.repository
    head = project.head(repository.root)
    committed = repository.committed(head, [path])[path]
    staged = repository.staged([path])[path]
    wanted = repository.on_disk([path])[path]
    if wanted.is_file and committed.is_file:
        wanted = Version(committed.mode, wanted.id)
    draft = Draft(head)
    draft.put(path, Step(committed, wanted), Step(staged, wanted))
    return committer.commit(draft, message, f"plan-{head[:12]}", repository.uncommitted())


# Moving the plan's branch


@contextmanager
def alone(plan_root: Path, is_called_off: Callable[[], bool]) -> Iterator[None]:
    """Keeps all others from the plan's branch, and finishes what a killed process had begun."""
    lock_file = worktrees.beside(plan_root, "lock")
    with closing(sqlite3.connect(lock_file, timeout=_LOOK_SECONDS)) as lock:
        while not _try_lock(lock):
            if is_called_off():
                raise CalledOffError
        _require_branch(plan_root)
        journal = worktrees.beside(plan_root, "landing")
        if journal.exists():
            old, _, new = journal.read_text().partition(" ")
            if project.head(plan_root) == old:
                _refuse_edits(plan_root, old, new, was_cut_off=True)
                _move(plan_root, old, new)
            journal.unlink()
        yield


def _try_lock(lock: sqlite3.Connection) -> bool:
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise OSError(str(error)) from error
        return False
    return True


def advance(plan_root: Path, old: str, new: str) -> None:
    """Moves the plan's branch and its worktree's files, unless that would overwrite an edit."""
    _require_branch(plan_root)  # the checks may have run for long since the lock was taken
    if project.head(plan_root) != old:
        raise OSError(
            f"A commit was made in {plan_root} while the task was landing. Resume the plan"
        )
    _refuse_edits(plan_root, old, new, was_cut_off=False)
    _remove_stale_locks(plan_root)
    worktrees.write_beside(plan_root, "landing", f"{old} {new}".encode())
    _move(plan_root, old, new)
    worktrees.beside(plan_root, "landing").unlink()


def _require_branch(plan_root: Path) -> None:
    """Raises OSError unless the plan's worktree is on its branch, with no merge or rebase open."""
    tree = worktrees.of(plan_root)
    if not (tree and worktrees.is_there(plan_root)):
        raise OSError(f"The plan's worktree, {plan_root}, is gone")
    if not worktrees.tip_of(tree):
        raise OSError(f"The plan's branch, {tree.branch}, is gone")
    obstacle = project.open_operation(worktrees.git_folder(plan_root))
    if obstacle:
        raise OSError(f"In {plan_root}: {obstacle}")
    if run_without_hooks(plan_root, "branch", "--show-current").strip() != tree.branch:
        fix = f"Switch it back, there: git switch {tree.branch}"
        raise OSError(f"{plan_root} is no longer on the plan's branch. {fix}")


def _refuse_edits(plan_root: Path, old: str, new: str, *, was_cut_off: bool) -> None:
    """Raises OSError if going from the commit `old` to `new` would destroy uncommitted work."""
    edited = _in_the_way(plan_root, _changed_between(plan_root, old, new))
    if was_cut_off:
        edited = [path for path in edited if _is_edit(plan_root, path, (old, new))]
    if edited:
        fix = "Move them away" if was_cut_off else "Commit or undo them"
        raise OSError(f"{plan_root} has uncommitted edits of {names(edited)}. {fix}")


def _move(plan_root: Path, old: str, new: str) -> None:
    _remove_stale_locks(plan_root)
    paths = _changed_between(plan_root, old, new)
    _run_on(plan_root, paths, "reset", "-q", old)  # a first try may have got further
    _check_out(plan_root, paths, new)
    run_without_hooks(plan_root, "update-ref", "-m", "autoloop: land a task", "HEAD", new, old)
    worktrees.write_beside(plan_root, "landed", new.encode())


# A job's own worktree


def kept(job_root: Path, tree: Worktree, mark: str) -> str:
    """Returns the commit that `keep` has put on the job's branch, if that has this mark."""
    asked = ("for-each-ref", "--format=%(objectname) %(contents)", f"refs/heads/{tree.branch}")
    printed = run_without_hooks(job_root, *asked)
    commit, _, _ = printed.partition(" ")
    return commit if trailer(mark) in printed.splitlines() else ""


def keep(job_root: Path, tree: Worktree, commit: str) -> None:
    """Puts a task's commit on the job's own branch, where it is safe until it has landed."""
    branch = f"refs/heads/{tree.branch}"
    run_without_hooks(job_root, "update-ref", "--create-reflog", branch, commit)


def go_to(job_root: Path, tree: Worktree, work: str, base: str) -> None:
    """Changes a job's files from the commit `work` to `base`. An edit in the way is saved."""
    _remove_stale_locks(job_root)
    # A first try may have been cut off in the middle of `apply`.
    _run_on(job_root, _conflicts(job_root), "add", "--force")
    touched = {*_unlike_index(job_root, work), *_changed_between(job_root, work, base)}
    edits = [
        path
        for path in _in_the_way(job_root, touched)
        if _is_edit(job_root, path, (work, base))
        if not worktrees.is_plain_copy(job_root, tree, path)
    ]
    leftovers.save(job_root, tree, edits)
    # It goes by way of `work`, so that all which that has added goes, even if untracked by now.
    for commit in (work, base):
        _check_out(job_root, _unlike_index(job_root, commit), commit)
    reason = "autoloop: take the new base"
    run_without_hooks(job_root, "update-ref", "--no-deref", "-m", reason, "HEAD", base)
    worktrees.carry(job_root, tree, touched.intersection(tree.carried))
    worktrees.carry_plan(job_root, tree)


def apply(job_root: Path, since: str, work: str, plan: str) -> list[str]:
    """Stages all that changed from `since` to `work` but the plan. Returns the conflicts."""
    # Neighbouring ticks conflict, and a kill would leave a plan that can't be read.
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        index = Path(folder, "index")
        run_without_hooks(job_root, "read-tree", work, index=index)
        run_without_hooks(job_root, "reset", "-q", since, "--", plan, index=index)
        without_plan = run_without_hooks(job_root, "write-tree", index=index).strip()
    flags = ("--no-gpg-sign", "-p", since, "-m", "task")
    squashed = run_without_hooks(job_root, "commit-tree", *flags, without_plan).strip()
    try:
        run_without_hooks(job_root, "cherry-pick", "--no-commit", squashed)
    except OSError:
        if not _conflicts(job_root):
            raise
    return _conflicts(job_root)


def stage_plan(job_root: Path, tree: Worktree, plan: str) -> None:
    """Stages a job's tick, unless git ignores the plan."""
    if not tree.local_plan:
        run_without_hooks(job_root, "add", "--", plan)


def commit_like(work: str, options: CommandOptions) -> Exit:
    """Commits what is staged, through the hooks, with the message and the author of `work`."""
    return git.run_unattended("git", ["commit", "-q", "--allow-empty", "-C", work], options)


def unstage(job_root: Path) -> None:
    run_without_hooks(job_root, "reset", "-q")


def with_markers(job_root: Path, paths: Collection[str]) -> list[str]:
    """Returns those of the files that have more conflict markers than their committed version."""
    return sorted(path for path in paths if _has_new_markers(job_root, path))


def _has_new_markers(root: Path, path: str) -> bool:
    file = root / path
    markers = _CONFLICT_MARKER.findall(file.read_bytes()) if file.is_file() else []
    if not markers:
        return False
    try:
        committed = project.committed_content(root, "HEAD", path)
    except OSError:  # it is new
        return True
    return len(markers) > len(_CONFLICT_MARKER.findall(committed))


# Either worktree


def _in_the_way(root: Path, paths: Collection[str]) -> list[str]:
    """Returns the uncommitted files that writing `paths` would destroy."""
    dirty = set(worktrees.uncommitted(root, ignored=True))
    dirty_folders = tuple(path for path in dirty if path.endswith("/"))
    # git status says nothing of a file that is marked skip-worktree or assume-unchanged.
    tagged = listed_paths(root, "ls-files", "-zv")
    hidden = {row[2:] for row in tagged if not row.startswith(("H", "M"))}
    found = dirty.intersection(paths)
    for path in paths:
        files_above = [
            place
            for place in way_to(parent_of(path))
            if (root / place).is_symlink() or (root / place).is_file()
        ]
        for file in files_above or leftovers.files_at(root, path):
            if file in dirty or file in hidden or file.startswith(dirty_folders):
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
            whole = run_without_hooks(root, "cat-file", "--filters", f"{commit}:{path}")
            if os.fsencode(whole).startswith(data):
                return False
    return True


def _changed_between(root: Path, old: str, new: str) -> list[str]:
    return listed_paths(root, "diff", "--name-only", "--no-renames", "-z", old, new)


def _unlike_index(root: Path, commit: str) -> list[str]:
    return listed_paths(root, "diff", "--cached", "--name-only", "--no-renames", "-z", commit)


def _conflicts(root: Path) -> list[str]:
    return listed_paths(root, "diff", "--name-only", "-z", "--diff-filter=U")


def _check_out(root: Path, paths: Collection[str], commit: str) -> None:
    _run_on(root, paths, "restore", f"--source={commit}", "--staged", "--worktree")


def _run_on(root: Path, paths: Collection[str], *arguments: str) -> None:
    """Runs a git command on any number of paths. With none, it does not run."""
    if paths:
        flags = ("--pathspec-from-file=-", "--pathspec-file-nul")
        run_without_hooks(root, *arguments, *flags, given=os.fsencode("\0".join(paths)))


def _remove_stale_locks(root: Path) -> None:
    """Removes the locks of a git that was killed. Raises if one may belong to a git at work."""
    folder = worktrees.git_folder(root)
    locks = [folder / "index.lock", folder / "HEAD.lock"]
    deadline = time.monotonic() + LOCK_SECONDS
    while any(lock.exists() for lock in locks) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)  # an editor holds one for a moment, with no git process
    for lock in locks:
        if lock.exists():
            if _has_git_at_work(root):
                raise OSError(f"Another git command is at work in {root}. Let it finish")
            lock.unlink(missing_ok=True)


def _has_git_at_work(root: Path) -> bool:
    # git runs in the top folder of its worktree, wherever it was started.
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.name()).stem == "git" and Path(process.cwd()).is_relative_to(root):
                return True
    return False
