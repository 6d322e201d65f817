"""Tells the agent's edits from the person's, and so works out what a commit is to hold.

It also works out what the index is to hold after that commit. Nothing is changed here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import field

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import indexes
from autoloop.workspace.commits.repository import Held, Repository, held_versions
from autoloop.workspace.commits.versions import ABSENT, ConflictError, Objects, Step, has_most_of
from autoloop.workspace.git import Version


@dataclass(frozen=True)
class Rewrite:
    """An edit of a tracked file that is made to its committed and its staged version alike.

    A plan's tick is one.
    """

    path: str
    edit: Callable[[bytes], bytes]
    # Where the file goes, if it is moved too.
    new_path: str = ""


@dataclass(frozen=True)
class WorkToCommit:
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
    # The loop's first checkpoint, and HEAD then. What they differ by stays uncommitted.
    loop_start: tuple[str, str] | None = None
    # Whether it is known that nobody else has changed a file since the work began.
    is_as_left: bool = False


@dataclass
class Draft:
    """A commit that is yet to be made."""

    parent: str
    # The whole index when this was drawn up, which spares reading it again if it has not changed.
    seen_index: bytes | None = None
    # The new version of each file that the commit changes.
    commit: dict[str, Version] = field(default_factory=dict)
    # The step that each file is to take in the person's index.
    index: dict[str, Step] = field(default_factory=dict)
    # The commit's files that have someone else's changes too, on disk.
    shared: list[str] = field(default_factory=list)
    # The files in which the work can't be told from someone else's.
    tangled: list[str] = field(default_factory=list)

    def put(self, path: str, in_commit: Step, in_index: Step) -> None:
        is_committed = in_commit.old != in_commit.new
        if is_committed:
            self.commit[path] = in_commit.new
        if is_committed or in_index.old != in_index.new:
            self.index[path] = in_index


def draft_commit(store: Store, repository: Repository, work: WorkToCommit, parent: str) -> Draft:
    """Draws up the commit on top of `parent` that has the work, and nothing of the person's."""
    draft = Draft(parent, indexes.index_content(repository))
    paths = [*work.steps, *work.pointers]
    if work.rewrite:
        paths += filter(None, (work.rewrite.path, work.rewrite.new_path))
    head = repository.committed(parent, paths)
    staged = repository.staged(paths)
    files = _edited_files(store, repository, work, parent, head, staged)
    deleted_work = _deleted_uncommitted_work(files.values())
    for path, file in files.items():
        file.drop_undone_steps()
        if not file.steps:
            continue
        try:
            if path in repository.unmerged or file.is_made_from(deleted_work):
                raise ConflictError
            committed = file.for_commit()
            draft.put(
                path, Step(file.head, committed), Step(file.staged, file.for_index(committed))
            )
            if path in draft.commit and committed.id != file.on_disk.id:
                draft.shared.append(path)
        except ConflictError:
            # A file that is committed as it stands has nothing left to tell apart.
            if file.head.id != file.on_disk.id or path in repository.unmerged:
                draft.tangled.append(path)
    _put_withdrawn(draft, repository, work.since, set(work.agent_committed) - set(paths))
    for path, pointer in work.pointers.items():
        draft.put(path, Step(head[path], pointer), Step(staged[path], pointer))
    if work.rewrite:
        _put_rewrite(draft, repository.objects, work.rewrite, head, staged)
    return draft


@dataclass
class _EditedFile:
    """A file that the agent has changed. All its versions are in the project's repository."""

    objects: Objects
    # The agent's changes, in the order in which it made them.
    steps: list[Step]
    # The file in HEAD when the attempt began, in HEAD now, in the index and in the work tree.
    first: Version
    head: Version
    staged: Version
    on_disk: Version
    # Whether it was staged in one of the attempt's turns.
    is_staged_by_agent: bool
    # The change that the person had not committed when the loop began, if there was one.
    persons_step: Step | None

    @property
    def goal(self) -> Version:
        """The file as the agent left it, with the person's work in it."""
        return self.steps[-1].new

    def drop_undone_steps(self) -> None:
        """Drops the steps that someone has taken out of the file again, as `git stash` would."""
        self.steps = [step for step in self.steps if not self._is_undone(step)]

    def is_made_from(self, deleted_work: Sequence[Step]) -> bool:
        """Whether this is a new file that would commit the uncommitted work of a deleted one.

        The agent may have edited it since, or have committed the new name itself.
        """
        is_new = self.goal != ABSENT and ABSENT in (self.first, self.head)
        if not (deleted_work and is_new):
            return False
        to_commit = self.objects.read_step(Step(self.head, self.goal))
        return any(
            self.goal.id == work.new.id or has_most_of(to_commit, self.objects.read_step(work))
            for work in deleted_work
        )

    def for_commit(self) -> Version:
        """Returns the version with the agent's work and none of the person's.

        Raises ConflictError.
        """
        committed = self._without_persons_step(self._head_with_work())
        if self._is_undone(Step(self.head, committed)):
            raise ConflictError
        return committed

    def for_index(self, committed: Version) -> Version:
        """Returns the committed version with what the person has staged. Raises ConflictError."""
        if self.staged in (self.head, committed):
            return committed
        is_agents = self.is_staged_by_agent or self.staged == self.goal
        if is_agents and self.goal == committed:
            return committed
        with suppress(ConflictError):
            return self.objects.merged(self.head, self.staged, committed)
        try:
            return self.objects.applied(self.staged, self.steps)
        except ConflictError:
            if is_agents:  # it staged an earlier version, which took the person's lines along
                return self.goal
            raise

    def _head_with_work(self) -> Version:
        if self.head == self.first:
            return self.objects.applied(self.head, self.steps)
        if self.head == self.goal:
            return self.head
        # Commits were made meanwhile, and may hold any earlier version of the agent's.
        with suppress(ConflictError):
            replayed = self._replayed()
            if self._undoes_nothing(replayed):
                return replayed
        return self.objects.applied(self.head, self.steps)

    def _without_persons_step(self, version: Version) -> Version:
        """Takes out the person's lines, which an agent that pops a stash seems to have written."""
        persons = self.persons_step
        if not persons:
            return version
        read_step = self.objects.read_step
        if not has_most_of(read_step(Step(self.head, version)), read_step(persons)):
            return version
        return self.objects.merged(persons.new, version, persons.old)

    def _replayed(self) -> Version:
        """Replays the steps from `first`, with the changes between them that are committed."""
        result = self.first
        last = self.first
        for step in self.steps:
            in_between = Step(last, step.old)
            if self._is_committed(in_between):
                result = self.objects.applied(result, [in_between])
            result = self.objects.applied(result, [step])
            last = step.new
        return result

    def _is_committed(self, step: Step) -> bool:
        try:
            return self.objects.applied(self.head, [step]) == self.head
        except ConflictError:
            return False

    def _is_undone(self, step: Step) -> bool:
        """Whether the file on disk lacks a change that would still fit into it."""
        try:
            return self.objects.applied(self.on_disk, [step]).id != self.on_disk.id
        except ConflictError:  # someone has gone on from there
            return False

    def _undoes_nothing(self, version: Version) -> bool:
        """Whether a version keeps to all on which HEAD and the work tree agree.

        That is someone's committed work.
        """
        lines = self.objects.lines(version)
        in_head = self.objects.lines(self.head)
        on_disk = self.objects.lines(self.on_disk)
        dropped = (in_head & on_disk) - lines
        revived = lines - (in_head | on_disk)
        return not (dropped or revived)


def _edited_files(
    store: Store,
    repository: Repository,
    work: WorkToCommit,
    parent: str,
    head: Mapping[str, Version],
    staged: Mapping[str, Version],
) -> dict[str, _EditedFile]:
    """Gathers all versions of the work's files, and brings those in the store to the repository."""
    first = head if work.since == parent else repository.committed(work.since, work.steps)
    persons_steps = _uncommitted_at_loop_start(store, repository, work, parent, head)
    in_store = versions_in(work.steps) | {(path, step.new) for path, step in persons_steps.items()}
    added = repository.as_added(store, in_store, head)
    on_disk = {} if work.is_as_left else repository.on_disk(work.steps)
    files = {}
    for path, held_steps in work.steps.items():
        steps = [Step(added[path, step.old], added[path, step.new]) for step in held_steps]
        as_left = steps[-1].new
        persons = persons_steps.get(path)
        is_intent_to_add = head[path] == ABSENT and staged[path].id == repository.empty_content
        files[path] = _EditedFile(
            objects=repository.objects,
            steps=steps,
            first=first[path],
            head=head[path],
            staged=staged[path],
            on_disk=_with_mode_of(as_left, on_disk.get(path, as_left)),
            is_staged_by_agent=is_intent_to_add or (path, staged[path]) in work.agent_staged,
            persons_step=Step(persons.old, added[path, persons.new]) if persons else None,
        )
    return files


def versions_in(steps: Mapping[str, Sequence[Step]]) -> set[Held]:
    """Returns each version that these steps of each file lead from or to."""
    return {(path, version) for path in steps for step in steps[path] for version in step}


def _with_mode_of(as_left: Version, on_disk: Version) -> Version:
    """Gives a version from `Repository.on_disk`, which knows no modes, that of the agent's last."""
    if on_disk.id == as_left.id:
        return as_left
    if on_disk.id and as_left.is_file:
        return Version(as_left.mode, on_disk.id)
    return on_disk


def _uncommitted_at_loop_start(
    store: Store,
    repository: Repository,
    work: WorkToCommit,
    parent: str,
    head: Mapping[str, Version],
) -> dict[str, Step]:
    """Returns the person's steps from HEAD as the loop began to the loop's first checkpoint."""
    if not work.loop_start:
        return {}
    checkpoint, first_head = work.loop_start
    with suppress(AutoloopError, OSError):  # the checkpoint was pruned, or the commit
        held = held_versions(store, checkpoint, work.steps)
        paths = [path for path in held if held[path].id != head[path].id]
        first = head if first_head == parent else repository.committed(first_head, paths)
        steps = {path: Step(first[path], held[path]) for path in paths}
        return {path: step for path, step in steps.items() if step.old.id != step.new.id}
    return {}


def _deleted_uncommitted_work(files: Collection[_EditedFile]) -> list[Step]:
    """Returns the person's uncommitted change to each file that the agent deleted or renamed."""
    found = []
    for file in files:
        as_found = file.steps[0].old
        is_deleted = file.goal == ABSENT and as_found != ABSENT
        if is_deleted and as_found.id not in (file.first.id, file.head.id):
            found.append(Step(file.first, as_found))
    return found


def _put_withdrawn(draft: Draft, repository: Repository, since: str, paths: set[str]) -> None:
    """Takes back what the agent committed and then took out of the files, which is in no step."""
    first = repository.committed(since, paths)
    head = repository.committed(draft.parent, paths)
    on_disk = repository.on_disk(paths)
    for path, staged in repository.staged(paths).items():
        is_file = all(one.is_file or one == ABSENT for one in (first[path], head[path]))
        is_edit = is_file and first[path].id != head[path].id
        is_withdrawn = on_disk[path].id == first[path].id and path not in repository.sparse
        if is_edit and is_withdrawn and staged in (first[path], head[path]):
            draft.put(path, Step(head[path], first[path]), Step(staged, first[path]))


def _put_rewrite(
    draft: Draft,
    objects: Objects,
    rewrite: Rewrite,
    head: Mapping[str, Version],
    staged: Mapping[str, Version],
) -> None:
    """Adds a rewrite to the draft. A file that git does not track stays untracked."""

    def edited(version: Version) -> Version:
        if not version.is_file:
            return version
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
    draft.put(target, Step(head[target], committed), Step(staged[target], for_index))
    if target != path:
        draft.put(path, Step(head[path], ABSENT), Step(staged[path], ABSENT))
