"""Works out what a commit is to hold, and what the index is to hold after it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.workspace import project
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import cleaning, merging
from autoloop.workspace.commits.merging import ABSENT, PLAIN, ConflictError, Span, Step, Version
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.separating import File

Edits = Mapping[str, Callable[[bytes], bytes]]


@dataclass(frozen=True)
class Work:
    # In the order in which they happened.
    spans: Sequence[Span]
    backwards: bool
    edits: Edits
    # HEAD when the task began, the time of that in ns, and HEAD now.
    since: str
    began: int
    head: str
    # As opposed to told from times.
    is_since_known: bool
    outset: tuple[str, str] | None = None


@dataclass
class Draft:
    commit: dict[str, Version] = field(default_factory=dict)
    # What each path has in the index now, and is to have.
    index: dict[str, Step] = field(default_factory=dict)
    # Committed files that also hold work of the person's, each with that work in it.
    shared: dict[str, Version] = field(default_factory=dict)
    tangled: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def put(self, path: str, committed: Step, staged: Step) -> None:
        if committed[0] != committed[1]:
            self.commit[path] = committed[1]
        if committed[0] != committed[1] or staged[0] != staged[1]:
            self.index[path] = staged


def listed(paths: Collection[str]) -> str:
    return one_line(", ".join(sorted(paths)), 300)


def draft(store: Store, repository: Repository, work: Work) -> Draft:
    result, objects = Draft(), repository.objects
    steps = _steps(store, repository, work, result.remarks)
    paths = [*steps, *work.edits]
    head, staged = repository.committed(work.head, paths), repository.staged(paths)
    first = head if work.since == work.head else repository.committed(work.since, steps)
    wanted = {(path, one) for path, each in steps.items() for step in each for one in step}
    theirs = _uncommitted_at_outset(store, repository, work, {path: head[path] for path in steps})
    wanted |= {(path, own) for path, (_, own) in theirs.items()}
    clean = cleaning.cleaned(store, repository, wanted, head)
    moved = {} if work.backwards else _untracked_and_gone(steps, first, head)
    for path, raw in steps.items():
        each = [(clean[path, old], clean[path, new]) for old, new in raw]
        is_intended = head[path] == ABSENT and staged[path].id == repository.empty
        is_late = is_intended or repository.written_at(staged[path].id) > work.began
        file = File(objects, each, work.backwards, first[path], head[path], staged[path], is_late)
        try:
            if path in repository.unmerged or (head[path] == ABSENT and raw[-1][1].id in moved):
                raise ConflictError
            on_disk = _on_disk(repository, path) if head[path] != first[path] else file.goal
            committed = file.for_commit(on_disk)
            if own := theirs.get(path):
                committed = file.without((own[0], clean[path, own[1]]), committed)
            result.put(path, (head[path], committed), (staged[path], file.for_index(committed)))
        except ConflictError:
            result.tangled.append(path)
        else:
            if path in result.commit and committed.id != file.goal.id:
                result.shared[path] = file.goal
    if work.is_since_known and work.since not in ("", work.head):
        _drop_withdrawn(repository, work, paths, result)
    for path, edit in work.edits.items():
        if head[path].is_file:
            edited = {
                one: Version(one.mode, objects.write(edit(objects.read(one))))
                for one in {head[path], staged[path]}
                if one.is_file
            }
            now = edited.get(staged[path], staged[path])
            result.put(path, (head[path], edited[head[path]]), (staged[path], now))
    return result


def _uncommitted_at_outset(
    store: Store, repository: Repository, work: Work, head: Mapping[str, Version]
) -> dict[str, Step]:
    """From each file's version in HEAD then, to that in the loop's first checkpoint."""
    if not work.outset:
        return {}
    start, first_head = work.outset
    with suppress(AutoloopError, OSError):  # the checkpoint was pruned, or the commit
        own = repository.held(store, start, head)
        own = {path: one for path, one in own.items() if one.id != head[path].id}
        first = head if first_head == work.head else repository.committed(first_head, own)
        return {path: (first[path], one) for path, one in own.items() if one.id != first[path].id}
    return {}


def _drop_withdrawn(repository: Repository, work: Work, seen: list[str], result: Draft) -> None:
    """What the agent committed and then took out of the files again shows in no span."""
    changes = repository.between(work.since, work.head)
    others = changes.keys() - set(seen)
    for path, staged in repository.staged(others).items():
        first, head = changes[path]
        is_file = all(one.is_file or one == ABSENT for one in (first, head))
        is_edit = is_file and first.id != head.id and staged in (first, head)
        if is_edit and path not in repository.sparse and _on_disk(repository, path).id == first.id:
            result.put(path, (head, first), (staged, first))


def _steps(
    store: Store, repository: Repository, work: Work, remarks: list[str]
) -> dict[str, list[Step]]:
    """Of the files that can go into a commit here."""
    steps, unheld = merging.steps_of(store, work.spans)
    steps = {path: each for path, each in steps.items() if path not in work.edits}
    folders = {str(up) for path in steps for up in PurePosixPath(path).parents[:-1]}
    nested = tuple(f"{one}/" for one in folders if project.is_repository(repository.root / one))
    inner = {path for path in steps if path.startswith(nested)}
    revealed = set()
    if not work.backwards and any(PurePosixPath(path).name == ".gitignore" for path in steps):
        # A file that git has ceased to ignore only looks new, and may well be a secret.
        added = (path for path, each in steps.items() if each[0][0] == ABSENT)
        revealed = {path for path in added if is_older(repository, path, work.began)}
    for paths, why in (
        (inner, "they are in a submodule or another repository, where you can commit them"),
        (unheld - work.edits.keys(), "they are too large for a checkpoint, or can't be read"),
        (revealed, "they were there before the task, ignored by git"),
    ):
        if paths:
            remarks.append(f"These files are left uncommitted, as {why}: {listed(paths)}.")
    left_out = inner | revealed
    return {path: each for path, each in steps.items() if path not in left_out}


def is_older(repository: Repository, path: str, began: int) -> bool:
    try:
        found = (repository.root / path).lstat()
    except OSError:
        return False
    return max(found.st_mtime_ns, found.st_ctime_ns) < began


def _untracked_and_gone(
    steps: Mapping[str, list[Step]], first: Mapping[str, Version], head: Mapping[str, Version]
) -> dict[str, str]:
    """By content: the person's untracked files that the agent deleted, or else renamed."""
    return {
        each[0][0].id: path
        for path, each in steps.items()
        if first[path] == head[path] == each[-1][1] == ABSENT != each[0][0]
    }


def _on_disk(repository: Repository, path: str) -> Version:
    if (file := repository.root / path).is_symlink():
        return Version(PLAIN, repository.objects.write(bytes(file.readlink())))
    if not file.is_file():
        return ABSENT
    return Version(PLAIN, repository.git("hash-object", "-w", "--", path).decode().strip())
