"""Finds a check or a hook that fails in a new worktree only because it is one.

One that fails there is run again in a copy of the worktree that also has the project's ignored
files. Nothing is run in the project's own folder.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check, Result
from autoloop.core.text import names, one_line, tail
from autoloop.core.world import Worktree
from autoloop.proof import checks
from autoloop.proof.replay.scratch import Layer, ScratchCopy
from autoloop.system.command import CommandOptions
from autoloop.workspace import leftovers, project, worktree_hooks, worktrees
from autoloop.workspace.byproducts import CACHE
from autoloop.workspace.checkpoints import restore, take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.paths import name_of


def refuse_if_lacking(
    tree: Worktree, own: Sequence[Check], options: CommandOptions, *, with_hooks: bool
) -> None:
    """Raises UsageError if a check or a hook needs files that a new worktree lacks.

    `options` are those of the loop's `own` checks in the worktree.
    """
    root = options.folder
    ignored = _ignored_in_project(root, tree)
    if not ignored:
        return
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder).resolve()
        subjects = {
            check: f"The check {one_line(str(check), 160)}" for check in own if not check.review
        }
        if with_hooks:
            subjects |= _hooks(root, tree, scratch)
        if not subjects:
            return
        store = Store(scratch / "checkpoints" / "trial", root)
        start = take.try_checkpoint(store).name
        if not start:
            return  # the loop itself says that it has no checkpoints
        with _leaving_no_changes(store, start):
            failure = _first_that_lacks(tree, list(subjects), store, start, options)
    if failure:
        raise UsageError(_refusal(subjects[failure.check], failure, ignored, root, tree))


def _hooks(root: Path, tree: Worktree, scratch: Path) -> dict[Check, str]:
    """Returns each hook that can refuse a commit, as a check with nothing staged, and its name."""
    active = worktree_hooks.active(root)
    if not active:
        return {}
    folder = worktree_hooks.for_trial(root, scratch)
    message = worktree_hooks.sample_message(Path(tree.project), scratch)
    return {
        Check(worktree_hooks.command(folder, hook, *arguments)): f"Your {hook} hook"
        for hook, arguments in (("pre-commit", ()), ("commit-msg", (message,)))
        if hook in active
    }


def refuse_if_unquoted(tree: Worktree, options: CommandOptions) -> None:
    """Raises UsageError if the commit-msg hook fails on a path that has a space.

    In a worktree git gives that hook an absolute path, which an unquoted `$1` may split.
    """
    root = options.folder
    real = worktrees.git_folder(root)
    if " " not in str(real) or "commit-msg" not in worktree_hooks.active(root):
        return
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as scratch:
        hooks = worktree_hooks.for_trial(root, Path(scratch))

        def fails_with_message_in(folder: Path) -> bool:
            message = worktree_hooks.sample_message(Path(tree.project), folder)
            command = worktree_hooks.command(hooks, "commit-msg", message)
            return bool(checks.run(Check(command), options).failure)

        if fails_with_message_in(real) and not fails_with_message_in(Path(scratch)):
            raise UsageError(
                "Your commit-msg hook fails in a worktree, where the path that git gives it has a "
                'space. Write "$1" in it, with the quotes, and commit that.'
            )


def _ignored_in_project(root: Path, tree: Worktree) -> list[str]:
    """Returns the files and folders that git ignores in the project, and were not carried."""

    def is_lacking(file: str) -> bool:
        return not (project.is_state_file(file) or worktrees.is_plain_copy(root, tree, file))

    own = Path(tree.project)
    return [
        path
        for path, letters in worktrees.uncommitted(own, ignored=True).items()
        if letters == "!!" and any(map(is_lacking, leftovers.files_at(own, path)))
    ]


@contextmanager
def _leaving_no_changes(store: Store, start: str) -> Iterator[None]:
    """Puts the files back as they were after a trial.

    The loop has to see for itself which files its checks write, or they would count as work.
    """
    yield
    restore.to_checkpoint(store, start)


def _first_that_lacks(
    tree: Worktree, tried: Sequence[Check], store: Store, start: str, options: CommandOptions
) -> Result | None:
    """Returns the first failure that goes away with the project's ignored files, if any."""
    failing = [check for check in tried if checks.run(check, options).failure]
    if not failing:
        return None
    own = Path(tree.project)
    # The copy would have the person's untracked files too, which the start has already named.
    untracked = {*worktrees.untracked(own)} - {*tree.carried}
    without: Layer = {path: None for path in untracked if not os.path.lexists(store.root / path)}
    with ScratchCopy(replace(store, root=own), start, replace(options, variables={})) as copy:
        passing = [check for check in failing if not copy.run(check, without).failure]
    # One that passes on a second run lacked nothing.
    again = (checks.run(check, options) for check in passing)
    return next((result for result in again if result.failure), None)


def _refusal(subject: str, result: Result, ignored: list[str], root: Path, tree: Worktree) -> str:
    def likelihood(path: str) -> tuple[bool, bool, str]:
        is_named = name_of(path.rstrip("/")) in f"{result.check} {result.output}"
        return not is_named, bool(re.search(CACHE, path)), path

    absent = [path for path in ignored if not os.path.lexists(root / path)]
    how = "Have --setup make or copy" if tree.setup else "Add --setup CMD to make or copy"
    said = f" It said: {tail(result.output, 400)}" if result.output else ""
    return (
        f"{subject} fails in a new worktree ({result.failure}), and passes once that has the files "
        f"which git ignores in {tree.project}: {names(sorted(absent or ignored, key=likelihood))}. "
        f"{how} what it needs.{said}"
    )
