"""Works out what HEAD and the index are to hold once an attempt's work is taken out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from autoloop.core.attempt import Position
from autoloop.workspace.attempts.ownership import Owned
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import repository as cleaning
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import ConflictError, Step, Version


def draft(
    store: Store,
    repository: Repository,
    owned: Owned,
    steps: Mapping[str, Sequence[Step]],
    since: str,
    now: Position,
    *,
    may_commit: bool,
) -> Draft:
    """The commit reverses the agent's own commits. `since` is HEAD as the attempt began."""
    result = Draft(now.head)
    reversals: dict[str, list[Step]] = {}
    for move in reversed(owned.moves):
        for path, (old, new) in move.by_agent.items():
            reversals.setdefault(path, []).append((new, old))
            if not (may_commit and move.branch == now.branch):
                result.tangled.append(path)
    paths = {*reversals, *owned.staged, *steps}
    head = repository.committed(now.head, paths)
    staged = repository.staged(paths)
    goal = dict(head)
    for path, each in reversals.items():
        try:
            goal[path] = repository.objects.applied(head[path], each)
        except ConflictError:
            result.tangled.append(path)
    result.tangled += _in_others_commits(store, repository, steps, since, goal)
    pulled = {path for move in owned.moves for path in move.by_others}
    for path in {*reversals, *owned.staged}:
        persons, agents = owned.staged.get(path, (None, None))
        if staged[path] == (agents or head[path]):
            for_index = persons if persons and path not in pulled else goal[path]
        else:
            for_index = _beside_staged(repository, head[path], staged[path], goal[path])
        result.put(path, (head[path], goal[path]), (staged[path], for_index))
    return result


def _beside_staged(
    repository: Repository, head: Version, staged: Version, goal: Version
) -> Version:
    """What the person has staged since stays."""
    try:
        return repository.objects.merged(head, staged, goal)
    except ConflictError:
        return staged


def _in_others_commits(
    store: Store,
    repository: Repository,
    steps: Mapping[str, Sequence[Step]],
    since: str,
    goal: Mapping[str, Version],
) -> list[str]:
    """The files in which someone else has committed some of the work, or lines next to it."""
    first = repository.committed(since, steps)
    suspects = [path for path in steps if goal[path] != first[path]]
    wanted = {(path, one) for path in suspects for step in steps[path] for one in step}
    clean = cleaning.cleaned(store, repository, wanted, goal)
    found = []
    for path in suspects:
        version = goal[path]
        for old, new in steps[path]:
            try:
                with_step = repository.objects.merged(clean[path, old], version, clean[path, new])
            except ConflictError:
                with_step = version
            step = (clean[path, old], clean[path, new])
            if with_step == version or _is_partly_in(repository, step, (version, with_step)):
                found.append(path)
                break
            version = with_step
    return found


def _is_partly_in(repository: Repository, step: Step, merged: Step) -> bool:
    """Whether merging a step into a version changes fewer lines than the step itself does."""

    def changed_lines(change: Step) -> int:
        texts = (repository.objects.read(one) if one.is_file else b"" for one in change)
        old, new = (Counter(text.splitlines()) for text in texts)
        return (old - new).total() + (new - old).total()

    return changed_lines(merged) < changed_lines(step)
