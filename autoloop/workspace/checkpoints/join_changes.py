"""Joins pieces of work from any loops' checkpoints, leaving out what others did in between."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from autoloop.core.lazy import dataclass
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Objects, Span, Step, steps_of
from autoloop.workspace.git import Version


@dataclass(frozen=True)
class Changes:
    """What differs between two checkpoints of one store."""

    store: Store
    before: str
    after: str

    @property
    def span(self) -> Span:
        return (self.before, self.after)


def joined(
    pieces: Sequence[Changes],
    store: Store,
    base: str,
    left_out: Callable[[set[str]], Collection[str]],
) -> list[Changes]:
    """Returns the pieces as changes in `store`, without the files that `left_out` picks.

    That is one change, unless someone else has rewritten its lines between two pieces. Its
    checkpoints are `base` in all other files.
    """
    objects = Objects(store.git, store.folder, merges_neighbours=True)
    steps: dict[str, list[Step]] = {}
    for piece in pieces:
        own_steps, _ = steps_of(piece.store, [piece.span])
        source = Objects(piece.store.git, piece.store.folder)
        for path in own_steps.keys() - set(left_out(set(own_steps))):
            for step in own_steps[path]:
                if piece.store.folder != store.folder:
                    _copy(step, source, objects)
                _add(objects, steps.setdefault(path, []), step)
    rounds: list[dict[str, Step]] = []
    for path, file_steps in steps.items():
        for number, step in enumerate(one for one in file_steps if one.old != one.new):
            if number == len(rounds):
                rounds.append({})
            rounds[number][path] = step
    return [_as_changes(store, base, files) for files in rounds]


def spans_in(store: Store, base: str, pieces: Sequence[Changes]) -> list[Span]:
    """Returns the pieces as spans of this store, into which it copies those of another."""
    if any(piece.store.folder != store.folder for piece in pieces):
        pieces = joined(pieces, store, base, lambda _: ())
    return [piece.span for piece in pieces]


def _copy(step: Step, source: Objects, target: Objects) -> None:
    """A content has the same name in every store."""
    for version in step:
        if version != ABSENT:
            target.write(source.read(version))


def _add(objects: Objects, steps: list[Step], step: Step) -> None:
    """Makes the file's last step and this one a single step that ends where this one does."""
    if steps:
        earlier = steps[-1]
        try:
            without_earlier = objects.merged(earlier.new, step.old, earlier.old)
        except ConflictError:
            pass
        else:
            steps[-1] = Step(without_earlier, step.new)
            return
    steps.append(step)


def _as_changes(store: Store, base: str, files: Mapping[str, Step]) -> Changes:
    def with_versions(versions: dict[str, Version]) -> str:
        # No file is read, and the store's worktree may have been removed.
        return held_files.with_versions(replace(store, root=store.folder), base, versions)

    before = with_versions({path: step.old for path, step in files.items()})
    after = with_versions({path: step.new for path, step in files.items()})
    return Changes(store, before, after)
