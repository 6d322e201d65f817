"""Works out what a commit is to hold, and what the index is to hold after it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from autoloop.core.errors import AutoloopError
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import indexes
from autoloop.workspace.commits import repository as cleaning
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import (
    ABSENT,
    ConflictError,
    Objects,
    Step,
    Version,
    has_most_of,
)


@dataclass(frozen=True)
class Rewrite:
    """An edit of a tracked file that is made to its committed and its staged version alike."""

    path: str
    edit: Callable[[bytes], bytes]
    # Where the file goes, if it is moved too.
    new_path: str = ""


@dataclass(frozen=True)
class Work:
    """What is to be committed."""

    # Each file's changes in the order that they were made, as versions in the store.
    steps: Mapping[str, Sequence[Step]]
    # HEAD when the attempt began.
    since: str
    rewrite: Rewrite | None = None
    # The commit that each submodule is to point at.
    pointers: Mapping[str, Version] = field(default_factory=dict)
    # The versions that the agent has staged, and the files in its own commits.
    agent_staged: Collection[tuple[str, Version]] = ()
    agent_committed: Collection[str] = ()
    # The loop's first checkpoint and HEAD then. What they differ by stays uncommitted.
    outset: tuple[str, str] | None = None
    # Nobody else has changed a file since the work began.
    is_as_left: bool = False


@dataclass
class Draft:
    # HEAD when it was drawn up.
    parent: str
    # The whole index then, which spares reading it again if it has not changed.
    seen_index: bytes | None = None
    commit: dict[str, Version] = field(default_factory=dict)
    # What each path has in the index now, and is to have.
    index: dict[str, Step] = field(default_factory=dict)
    # The commit's files that have someone else's changes too, on disk.
    shared: list[str] = field(default_factory=list)
    # The files in which the work can't be told from someone else's.
    tangled: list[str] = field(default_factory=list)

    def put(self, path: str, committed: Step, staged: Step) -> None:
        if committed[0] != committed[1]:
            self.commit[path] = committed[1]
        if committed[0] != committed[1] or staged[0] != staged[1]:
            self.index[path] = staged


def draft(store: Store, repository: Repository, work: Work, parent: str) -> Draft:
    """The commit on top of `parent` that has the work, and nothing of the person's."""
    result = Draft(parent, indexes.index_content(repository))
    objects = repository.objects
    steps = work.steps
    rewrite = work.rewrite
    paths = [*steps, *work.pointers]
    if rewrite:
        paths += filter(None, (rewrite.path, rewrite.new_path))
    head = repository.committed(parent, paths)
    staged = repository.staged(paths)
    first = head if work.since == parent else repository.committed(work.since, steps)
    theirs = _uncommitted_at_outset(store, repository, work, parent, head)
    wanted = {(path, one) for path, each in steps.items() for step in each for one in step}
    wanted |= {(path, own) for path, (_, own) in theirs.items()}
    clean = cleaning.cleaned(store, repository, wanted, head)
    gone = _uncommitted_and_gone(steps, clean, first, head)
    on_disk = {} if work.is_as_left else repository.on_disk(steps)
    for path, raw in steps.items():
        each = [(clean[path, old], clean[path, new]) for old, new in raw]
        now = each[-1][1]
        if path in on_disk and on_disk[path].id != now.id:
            now = Version(now.mode, on_disk[path].id) if now.is_file else on_disk[path]
            now = now if now.id else ABSENT
        each = not_undone(objects, each, now)
        if not each:
            continue
        is_intended = head[path] == ABSENT and staged[path].id == repository.empty
        is_agents = is_intended or (path, staged[path]) in work.agent_staged
        file = _SharedFile(objects, each, first[path], head[path], staged[path], is_agents)
        try:
            if path in repository.unmerged or _is_made_from(file, gone):
                raise ConflictError
            committed = file.for_commit(now)
            own = theirs.get(path)
            if own:
                committed = file.without((own[0], clean[path, own[1]]), committed)
            if is_undone(objects, (head[path], committed), now):
                raise ConflictError
            result.put(path, (head[path], committed), (staged[path], file.for_index(committed)))
            if path in result.commit and committed.id != now.id:
                result.shared.append(path)
        except ConflictError:
            # A file that is committed as it stands has nothing left to tell apart.
            if head[path].id != now.id or path in repository.unmerged:
                result.tangled.append(path)
    _drop_withdrawn(repository, work, {*work.agent_committed} - {*paths}, result)
    for path, pointer in work.pointers.items():
        result.put(path, (head[path], pointer), (staged[path], pointer))
    if rewrite:
        _rewrite(repository, rewrite, head, staged, result)
    return result


def _rewrite(
    repository: Repository,
    rewrite: Rewrite,
    head: Mapping[str, Version],
    staged: Mapping[str, Version],
    result: Draft,
) -> None:
    """A file that git does not track stays untracked."""

    def edited(version: Version) -> Version:
        if not version.is_file:
            return version
        objects = repository.objects
        return Version(version.mode, objects.write(rewrite.edit(objects.read(version))))

    path = rewrite.path
    target = rewrite.new_path or path
    # The agent may have committed the move itself.
    source = path if head[path].is_file else target
    if not head[source].is_file:
        return
    committed = edited(head[source])
    is_staged_apart = staged[source] != head[source] and not rewrite.new_path
    for_index = edited(staged[source]) if is_staged_apart else committed
    result.put(target, (head[target], committed), (staged[target], for_index))
    if target != path:
        result.put(path, (head[path], ABSENT), (staged[path], ABSENT))


def _uncommitted_at_outset(
    store: Store, repository: Repository, work: Work, parent: str, head: Mapping[str, Version]
) -> dict[str, Step]:
    """From each file's version in HEAD then, to that in the loop's first checkpoint."""
    if not work.outset:
        return {}
    start, first_head = work.outset
    with suppress(AutoloopError, OSError):  # the checkpoint was pruned, or the commit
        own = repository.held(store, start, work.steps)
        own = {path: one for path, one in own.items() if one.id != head[path].id}
        first = head if first_head == parent else repository.committed(first_head, own)
        return {path: (first[path], one) for path, one in own.items() if one.id != first[path].id}
    return {}


def _drop_withdrawn(repository: Repository, work: Work, paths: set[str], result: Draft) -> None:
    """What the agent committed and then took out of the files again shows in no step."""
    first = repository.committed(work.since, paths)
    head = repository.committed(result.parent, paths)
    on_disk = repository.on_disk(paths)
    for path, staged in repository.staged(paths).items():
        is_file = all(one.is_file or one == ABSENT for one in (first[path], head[path]))
        is_edit = is_file and first[path].id != head[path].id
        is_withdrawn = on_disk[path].id == first[path].id and path not in repository.sparse
        if is_edit and is_withdrawn and staged in (first[path], head[path]):
            result.put(path, (head[path], first[path]), (staged, first[path]))


def _uncommitted_and_gone(
    steps: Mapping[str, Sequence[Step]],
    clean: Mapping[cleaning.Held, Version],
    first: Mapping[str, Version],
    head: Mapping[str, Version],
) -> list[Step]:
    """Files with uncommitted work that the agent deleted or renamed: as committed, and as found."""
    found = []
    for path, each in steps.items():
        at_first = clean[path, each[0][0]]
        is_gone = each[-1][1] == ABSENT != at_first
        if is_gone and at_first.id not in (first[path].id, head[path].id):
            found.append((first[path], at_first))
    return found


def _is_made_from(file: _SharedFile, gone: Sequence[Step]) -> bool:
    """Whether a new file would commit the uncommitted work of one that is gone.

    The agent may have edited it since, or have committed the new name itself.
    """
    if not gone or file.goal == ABSENT or ABSENT not in (file.first, file.head):
        return False
    read = file.objects.read
    to_commit = (read(file.head), read(file.goal))
    return any(
        file.goal.id == found.id or has_most_of(to_commit, (read(committed), read(found)))
        for committed, found in gone
    )


@dataclass(frozen=True)
class _SharedFile:
    """All as the project's repository would hold it."""

    objects: Objects
    # The agent's changes, in the order in which it made them.
    steps: list[Step]
    # In HEAD when the task began, in HEAD now, and in the index.
    first: Version
    head: Version
    staged: Version
    # Whether that was staged in one of the attempt's turns.
    is_staged_by_agent: bool

    @property
    def goal(self) -> Version:
        """With the person's work in it."""
        return self.steps[-1][1]

    def for_commit(self, on_disk: Version) -> Version:
        """Raises ConflictError."""
        if self.head == self.first:
            return self._applied(self.head)
        if self.head == self.goal:
            return self.head
        # Commits were made meanwhile, and may hold any draft of the agent's.
        with suppress(ConflictError):
            if self._undoes_nothing(replayed := self._replayed(), on_disk):
                return replayed
        return self._applied(self.head)

    def without(self, uncommitted: Step, committed: Version) -> Version:
        """Raises ConflictError. An agent that pops a stash seems to write the person's lines."""
        read = self.objects.read
        (old, new) = uncommitted
        if has_most_of((read(self.head), read(committed)), (read(old), read(new))):
            return self.objects.merged(new, committed, old)
        return committed

    def for_index(self, committed: Version) -> Version:
        """Raises ConflictError."""
        if self.staged in (self.head, committed):
            return committed
        is_agents = self.is_staged_by_agent or self.staged == self.goal
        if is_agents and self.goal == committed:
            return committed
        with suppress(ConflictError):
            return self.objects.merged(self.head, self.staged, committed)
        try:
            return self._applied(self.staged)
        except ConflictError:
            if is_agents:  # a draft of the agent's, which took the person's lines along
                return self.goal
            raise

    def _applied(self, onto: Version) -> Version:
        return self.objects.applied(onto, self.steps)

    def _replayed(self) -> Version:
        """From the task's beginning, with those of the person's changes that are committed."""
        result = last = self.first
        for old, new in self.steps:
            if self._is_committed(last, old):
                result = self.objects.merged(last, result, old)
            result = self.objects.merged(old, result, new)
            last = new
        return result

    def _is_committed(self, old: Version, new: Version) -> bool:
        try:
            return self.objects.merged(old, self.head, new) == self.head
        except ConflictError:
            return False

    def _undoes_nothing(self, result: Version, on_disk: Version) -> bool:
        """A line on which HEAD and the work tree agree is someone's committed work."""
        lines = self.objects.lines
        ours = lines(result)
        head = lines(self.head)
        there = lines(on_disk)
        dropped = (head & there) - ours
        revived = ours - (head | there)
        return not (dropped or revived)


def not_undone(objects: Objects, steps: list[Step], on_disk: Version) -> list[Step]:
    """Without the steps that someone has taken out of the file again, as `git stash` would."""
    return [step for step in steps if not is_undone(objects, step, on_disk)]


def is_undone(objects: Objects, step: Step, on_disk: Version) -> bool:
    """Whether the file lacks a change that would still fit into it."""
    try:
        return objects.merged(step[0], on_disk, step[1]).id != on_disk.id
    except ConflictError:  # someone has gone on from there
        return False
