"""Works out what HEAD and the index are to hold once an attempt's work is taken out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from autoloop.core.attempt import Position
from autoloop.workspace.attempts.ownership import Owned, Staging
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft, versions_in
from autoloop.workspace.commits.versions import ConflictError, Objects, Step
from autoloop.workspace.git import Version


def draft_revert(
    store: Store,
    repository: Repository,
    owned: Owned,
    steps: Mapping[str, Sequence[Step]],
    since: str,
    now: Position,
    *,
    may_commit: bool,
) -> Draft:
    """Draws up a commit that reverses the agent's own, and an index without what it has staged.

    `steps` are the work, and `since` is HEAD as the attempt began.
    """
    draft = Draft(now.head)
    reversals: dict[str, list[Step]] = {}
    for move in reversed(owned.head_moves):
        for path, step in move.by_agent.items():
            reversals.setdefault(path, []).append(Step(step.new, step.old))
            if not (may_commit and move.branch == now.branch):
                draft.tangled.append(path)
    paths = {*reversals, *owned.staged, *steps}
    head = repository.committed(now.head, paths)
    staged = repository.staged(paths)
    goal = dict(head)
    for path, reversal in reversals.items():
        try:
            goal[path] = repository.objects.applied(head[path], reversal)
        except ConflictError:
            draft.tangled.append(path)
    draft.tangled += _in_others_commits(store, repository, steps, since, goal)

    pulled = {path for move in owned.head_moves for path in move.by_others}
    for path in {*reversals, *owned.staged}:
        staging = owned.staged.get(path, Staging(None, None))
        for_index = staged[path]
        if staged[path] != (staging.after or head[path]):
            # The person has staged something since, which stays.
            with suppress(ConflictError):
                for_index = repository.objects.merged(head[path], staged[path], goal[path])
        elif staging.before and path not in pulled:
            for_index = staging.before
        else:
            for_index = goal[path]
        draft.put(path, Step(head[path], goal[path]), Step(staged[path], for_index))
    return draft


def _in_others_commits(
    store: Store,
    repository: Repository,
    steps: Mapping[str, Sequence[Step]],
    since: str,
    goal: Mapping[str, Version],
) -> list[str]:
    """Returns the files in which someone else has committed some of the work, or lines by it."""
    first = repository.committed(since, steps)
    suspects = {path: steps[path] for path in steps if goal[path] != first[path]}
    added = repository.as_added(store, versions_in(suspects), goal)
    found = []
    for path, held_steps in suspects.items():
        work = [Step(added[path, step.old], added[path, step.new]) for step in held_steps]
        if _has_some_of(repository.objects, goal[path], work):
            found.append(path)
    return found


def _has_some_of(objects: Objects, version: Version, work: Sequence[Step]) -> bool:
    """Whether a step of the work conflicts with the version, or changes less in it than it did."""
    for step in work:
        try:
            merged = objects.applied(version, [step])
        except ConflictError:
            return True
        if merged == version:
            return True
        if _changed_lines(objects, Step(version, merged)) < _changed_lines(objects, step):
            return True
        version = merged
    return False


def _changed_lines(objects: Objects, step: Step) -> int:
    def lines(version: Version) -> Counter[bytes]:
        return Counter(objects.read(version).splitlines() if version.is_file else ())

    old = lines(step.old)
    new = lines(step.new)
    return (old - new).total() + (new - old).total()
