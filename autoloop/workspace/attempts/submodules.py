"""An attempt's work in submodules and other nested repositories, whose files no commit can hold."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import field
from typing import NamedTuple

from autoloop.core.attempt import Attempt, During, Position
from autoloop.core.lazy import dataclass
from autoloop.workspace import git, project
from autoloop.workspace.attempts import position
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.compare import SUBMODULE
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import ABSENT
from autoloop.workspace.git import Version
from autoloop.workspace.paths import way_to


class Moved(NamedTuple):
    """Where a nested repository stood before the attempt's turns and after, if it was there."""

    before: Position | None
    after: Position | None


@dataclass
class NestedWork:
    # The changed files that lie in a nested repository, and those that are not committed there.
    inside: set[str] = field(default_factory=set)
    uncommitted: set[str] = field(default_factory=set)
    # The commit that each submodule is to point at.
    pointers: dict[str, Version] = field(default_factory=dict)


def moved_in(store: Store, attempt: Attempt) -> dict[str, Moved]:
    """Returns the nested repositories that the attempt's turns have moved, by their folders."""
    moved: dict[str, Moved] = {}
    for stretch in attempt.stretches:
        if not (stretch.during is During.TURN and stretch.start and stretch.end):
            continue
        at_start = position.details_of(store, stretch.start).nested
        at_end = position.details_of(store, stretch.end).nested
        for folder in at_start.keys() | at_end.keys():
            if at_start.get(folder) != at_end.get(folder):
                before = moved[folder].before if folder in moved else at_start.get(folder)
                moved[folder] = Moved(before, at_end.get(folder))
    return moved


def for_commit(
    store: Store, repository: Repository, attempt: Attempt, changed: Collection[str], head: str
) -> NestedWork:
    """Finds what a commit can and can't hold of the `changed` files in nested repositories."""
    found = NestedWork()
    moved = moved_in(store, attempt)
    files = {
        folder: {path for path in changed if path.startswith(f"{folder}/")}
        for folder in take.memo_of(store).nested
    }
    folders = [folder for folder in files if files[folder] or folder in moved]
    committed = repository.committed(head, folders)
    staged = repository.staged(folders)
    for folder in folders:
        place = store.root / folder
        if not project.is_repository(place):
            if committed[folder].mode == SUBMODULE and not place.exists():
                found.inside |= files[folder]
                found.pointers[folder] = ABSENT
            continue
        found.inside |= files[folder]
        if any(folder.startswith(f"{outer}/") for outer in files):
            continue  # to the outer one it is a single entry
        if staged[folder].mode != SUBMODULE:
            found.uncommitted |= files[folder]
            continue
        dirty = {f"{folder}/{path}" for path in Repository(place, store.folder).uncommitted()}
        uncommitted = {path for path in files[folder] if not dirty.isdisjoint(way_to(path))}
        found.uncommitted |= uncommitted
        if folder in moved or not uncommitted:
            found.pointers[folder] = Version(SUBMODULE, project.head(place))
    return found


def moved_since(store: Store, moved: Mapping[str, Moved]) -> set[str]:
    """Returns the folders whose HEAD someone has moved on from where the attempt left it."""
    found = set()
    for folder, (before, after) in moved.items():
        place = store.root / folder
        if not (before and after and project.is_repository(place)):
            continue
        if project.head(place) not in (before.head, after.head):
            found.add(folder)
    return found


def put_back(store: Store, moved: Mapping[str, Moved]) -> None:
    """Moves each one's HEAD and index to where they were. No branch loses a commit."""
    for folder, (before, after) in moved.items():
        place = store.root / folder
        if not (before and after and before.head and project.is_repository(place)):
            continue
        if project.head(place) == before.head and before.branch == after.branch:
            continue
        git.run(place, "read-tree", "-m", "-i", "HEAD", before.head)
        branch = f"refs/heads/{before.branch}"
        tip = git.run(place, "rev-list", "-1", "--ignore-missing", branch, "--").decode().strip()
        if before.branch and tip == before.head:
            git.run(place, "symbolic-ref", "HEAD", branch)
        else:
            git.run(place, "update-ref", "--no-deref", "HEAD", before.head)
