"""Commits a plan that the person has written or edited, on the branch of autoloop's worktree."""

from __future__ import annotations

import re
from collections.abc import Sequence

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.text import tail
from autoloop.core.world import Worktree
from autoloop.system.command import CommandOptions
from autoloop.workspace import project, worktrees
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.committing import Committed, Committer, Refused
from autoloop.workspace.commits.drafting import Draft
from autoloop.workspace.commits.merging import Version
from autoloop.workspace.commits.repository import Repository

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
