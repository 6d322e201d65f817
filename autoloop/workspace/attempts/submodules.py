"""An attempt's work in submodules and other nested repositories, whose files no commit can hold."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from autoloop.core.attempt import Attempt, During, Position
from autoloop.workspace import git, project
from autoloop.workspace.attempts import position
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import ABSENT, SUBMODULE, Version

# Where a nested repository stood before the attempt's turns and after. None where there was none.
Moved = dict[str, tuple[Position | None, Position | None]]


@dataclass
class Nested:
    # The changed files that lie in one, and those of them that are not committed there.
    inside: set[str] = field(default_factory=set)
    uncommitted: set[str] = field(default_factory=set)
    # The commit that each submodule is to point at.
    pointers: dict[str, Version] = field(default_factory=dict)


def moved_in(store: Store, attempt: Attempt) -> Moved:
    moved: Moved = {}
    for stretch in attempt.stretches:
        if not (stretch.during is During.TURN and stretch.start and stretch.end):
            continue
        before = position.details_of(store, stretch.start).nested
        after = position.details_of(store, stretch.end).nested
        for folder in before.keys() | after.keys():
            if before.get(folder) != after.get(folder):
                first = moved[folder][0] if folder in moved else before.get(folder)
                moved[folder] = (first, after.get(folder))
    return moved


def for_commit(
    store: Store, repository: Repository, attempt: Attempt, changed: Collection[str], head: str
) -> Nested:
    found = Nested()
    moved = moved_in(store, attempt)
    files = {
        folder: {path for path in changed if path.startswith(f"{folder}/")}
        for folder in take.memo_of(store).nested
    }
    folders = [folder for folder, inside in files.items() if inside or folder in moved]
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
        dirty = [f"{folder}/{path}" for path in Repository(place, store.folder).uncommitted()]
        left = {path for path in files[folder] if _lies_in(path, dirty)}
        found.uncommitted |= left
        if folder in moved or not left:
            found.pointers[folder] = Version(SUBMODULE, project.head(place))
    return found


def _lies_in(path: str, entries: Collection[str]) -> bool:
    return any(path == entry or path.startswith(f"{entry}/") for entry in entries)


def moved_since(store: Store, moved: Moved) -> set[str]:
    """Those whose HEAD someone has moved on from where the attempt left it."""
    return {
        folder
        for folder, (first, last) in moved.items()
        if first
        and last
        and project.is_repository(store.root / folder)
        and project.head(store.root / folder) not in (first.head, last.head)
    }


def put_back(store: Store, moved: Moved) -> None:
    """Moves each one's HEAD and index to where they were. No branch loses a commit."""
    for folder, (first, last) in moved.items():
        place = store.root / folder
        if not (first and last and first.head and project.is_repository(place)):
            continue
        if project.head(place) == first.head and first.branch == last.branch:
            continue
        git.run(place, "read-tree", "-m", "-i", "HEAD", first.head)
        branch = f"refs/heads/{first.branch}"
        tip = git.run(place, "rev-list", "-1", "--ignore-missing", branch, "--").decode().strip()
        if first.branch and tip == first.head:
            git.run(place, "symbolic-ref", "HEAD", branch)
        else:
            git.run(place, "update-ref", "--no-deref", "HEAD", first.head)
