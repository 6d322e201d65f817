"""The three ways in which an attempt ends: keep, discard and leave. Each is safe to run again.

They raise OSError or AutoloopError with the cause, and CalledOffError.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

from autoloop.core import commit_message
from autoloop.core.attempt import Position, Stretch
from autoloop.core.closing import Closed, Closing, Objection
from autoloop.core.text import names
from autoloop.system.command import CommandOptions
from autoloop.workspace import git, ignored_files, project
from autoloop.workspace.attempts import missing_files, ownership, position, submodules, take_out
from autoloop.workspace.attempts.ownership import Owned, Sorter
from autoloop.workspace.byproducts import no_work
from autoloop.workspace.checkpoints import apply_changes, restore, take
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import committer as committing
from autoloop.workspace.commits import history, readiness, split_edits, versions
from autoloop.workspace.commits.committer import Committed, Committer, Refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft, Rewrite, Work
from autoloop.workspace.commits.versions import Span, Step
from autoloop.workspace.git import paths_in

# It is held while an attempt ends, so that one ending waits for another, in whichever process.
_LOCK = "ending-lock"
_DISCARDED = "discarded"


class Tick(Protocol):
    """The plan that has the attempt's task."""

    @property
    def rewrite(self) -> Rewrite:
        """The tick as an edit of the plan's committed version."""

    def make(self) -> None:
        """Ticks the task in the plan's file, and moves that if the task has moved it."""

    def is_made(self) -> bool: ...

    def take_back(self) -> None:
        """Undoes `make`."""

    def undo_agents_edits(self) -> None:
        """For work that is taken out, whose boxes would otherwise stay ticked."""


class Checks(Protocol):
    """Runs the loop's checks again, where only that can tell something."""

    # The files that a check has been seen to write anew on every run.
    byproducts: set[str]

    def written_in(self, stretch: Stretch) -> Collection[str]:
        """The files whose changes in this stretch are what the checks make of them."""

    def still_pass(self) -> bool: ...

    def pass_with(self, files: Mapping[str, File | None]) -> bool: ...


@dataclass
class Ending:
    store: Store
    closing: Closing
    terms: CommandOptions
    checks: Checks
    tick: Tick | None = None

    def keep(self) -> Closed:
        """Commits the work if the loop commits, and ticks its task."""
        with self.store.locked(_LOCK):
            repository = self._repository()
            if repository and self.closing.commits:
                closed = self._commit(repository)
            elif self.closing.is_withdrawn and not (self.tick and self.tick.is_made()):
                closed = Closed(objection=Objection.WITHDRAWN)
            else:
                sorter = Sorter(self.store, repository, self.closing.attempt, lambda _: ())
                closed = Closed(spans=tuple(sorter.for_keeping().spans))
            if self.tick and closed.has_ended:
                self.tick.make()
            # A commit has just looked at what git ignores, and only a hook can have written since.
            has_hook = repository and repository.has_hook(committing.FILES_HOOK)
            return self._result(closed, has_just_looked=bool(closed.commit and not has_hook))

    def discard(self) -> Closed:
        """Takes all of the work out of the files and the branch. If it can't, it leaves all."""
        with self.store.locked(_LOCK):
            closed = self._take_out(self._repository())
            if closed.has_ended:
                self.store.write(_DISCARDED, json.dumps(self.closing.attempt.mark).encode())
            return self._result(closed, has_just_looked=False)

    def leave(self, unclear: Collection[str]) -> Closed:
        """Touches nothing, since these files may hold someone else's work."""
        return Closed(unclear=tuple(sorted(unclear)))

    def _result(self, closed: Closed, *, has_just_looked: bool) -> Closed:
        """What git ignores once an attempt has ended is the person's, as far as the next goes."""
        if closed.has_ended:
            with suppress(OSError):  # the earlier note then holds
                ignored_files.note(self.store, reuse=has_just_looked)
        return replace(closed, byproducts=tuple(sorted(self.checks.byproducts)))

    def _repository(self) -> Repository | None:
        root = self.store.root
        return Repository(root, self.store.folder) if project.is_repository(root) else None

    def _obstacle(self, now: Position) -> str:
        if now.open_operation or not self.closing.course:
            return now.open_operation
        return position.off_course(self.store.root, self.closing.course, now)

    def _sorter(self, repository: Repository | None) -> Sorter:
        return Sorter(self.store, repository, self.closing.attempt, self.checks.written_in)

    def _no_work(self, paths: Collection[str]) -> set[str]:
        """Those that are neither committed nor taken out with the work."""
        byproducts = (*self.closing.byproducts, *self.checks.byproducts)
        spared = no_work(self.store.root, set(paths), byproducts)
        return spared | {self.tick.rewrite.path} if self.tick else spared

    def _steps(self, spans: Sequence[Span]) -> tuple[dict[str, list[Step]], set[str]]:
        """What the work did to each file, and the changed files that no checkpoint holds."""
        steps, unheld = versions.steps_of(self.store, spans)
        spared = self._no_work({*steps, *unheld})
        return {path: each for path, each in steps.items() if path not in spared}, unheld - spared

    def _commit(self, repository: Repository) -> Closed:
        attempt = self.closing.attempt
        committer = Committer(self.store, repository, self.terms, self.checks.still_pass)
        committer.finish_earlier()
        now = position.read(self.store.root)
        obstacle = self._obstacle(now)
        if obstacle:
            return Closed(error=obstacle)
        owned = self._sorter(repository).for_keeping()
        if now.head != attempt.head and (
            made := history.find_recent(self.store.root, attempt.mark)
        ):
            return Closed(made, tuple(repository.changes(made)[1]), spans=tuple(owned.spans))
        if self.closing.is_withdrawn:
            return Closed(objection=Objection.WITHDRAWN)

        work, absent = self._work(repository, owned, now)
        draft = split_edits.draft(self.store, repository, work, now.head)
        if draft.tangled:
            return Closed(error=_tangled(draft))
        uncommitted: set[str] = set()
        if self.closing.passed or owned.unclear or repository.has_hook(committing.FILES_HOOK):
            uncommitted = repository.uncommitted()
        others = uncommitted - self._no_work(uncommitted)
        lacks = missing_files.Lacks(
            self.store,
            repository,
            self.closing,
            draft,
            self.checks.pass_with,
            absent=absent,
            unclear=owned.unclear & others,
            uncommitted=others - owned.unclear - absent.keys(),
            committed_by_agent=work.agent_committed,
        )
        held_up = lacks.obstacle()
        if held_up:
            return held_up

        # A hook that stages or formats the plan has to find in the file what the commit has.
        # Without such a hook the tick follows the commit.
        early_tick = self.tick if repository.has_hook(committing.FILES_HOOK) else None
        closed = Closed()
        try:
            if early_tick:
                early_tick.make()
            closed = self._commit_through_hooks(committer, owned, draft, now, uncommitted)
        finally:
            if early_tick and not closed.commit:
                early_tick.take_back()
        remark = " ".join(filter(None, (*lacks.remarks, closed.remark, self._exposed(work))))
        return replace(closed, remark=remark, is_unproved=lacks.is_unproved)

    def _work(
        self, repository: Repository, owned: Owned, now: Position
    ) -> tuple[Work, dict[str, str]]:
        """What is to be committed, and the files that can't be, each with why."""
        attempt = self.closing.attempt
        steps, unheld = self._steps(owned.spans)
        nested = submodules.for_commit(self.store, repository, attempt, steps, now.head)
        rewrite = self.tick.rewrite if self.tick else None
        apart = nested.inside | {rewrite.new_path} if rewrite else nested.inside
        # A rule may have come after the file did.
        created = [path for path in steps.keys() - apart if steps[path][0][0] == versions.ABSENT]
        ignored = repository.ignored(created)
        work = Work(
            {path: steps[path] for path in steps if not (path in apart or path in ignored)},
            now.head if attempt.head is None else attempt.head,
            rewrite,
            nested.pointers,
            {(path, last) for path, (_, last) in owned.staged.items() if last},
            {path for move in owned.moves for path in move.by_agent},
            self.closing.outset,
            is_as_left=len(owned.spans) == 1 and owned.spans[0][1] == self.closing.latest,
        )
        absent = dict.fromkeys(nested.uncommitted, missing_files.NESTED)
        absent |= dict.fromkeys(sorted(ignored), missing_files.IGNORED)
        if unheld:
            absent |= dict.fromkeys(unheld & repository.uncommitted(), missing_files.TOO_LARGE)
        return work, absent

    def _commit_through_hooks(
        self,
        committer: Committer,
        owned: Owned,
        draft: Draft,
        now: Position,
        uncommitted: Collection[str],
    ) -> Closed:
        """Many hooks mend a file and then refuse. As a person would, it tries once more."""
        closing = self.closing
        mark = closing.attempt.mark
        result = committer.commit(draft, closing.message, mark, uncommitted)
        by_hooks: tuple[str, ...] = ()
        if isinstance(result, Refused) and result.rewritten:
            meanwhile = (closing.latest, take.checkpoint(self.store))
            by_hooks = ownership.only(self.store, meanwhile, result.rewritten)
            owned.spans.append(by_hooks)
            work, _ = self._work(committer.repository, owned, now)
            if work.rewrite and work.rewrite.path in result.whole:
                mended = (self.store.root / work.rewrite.path).read_bytes()
                work = replace(work, rewrite=replace(work.rewrite, edit=lambda _: mended))
            draft = split_edits.draft(self.store, committer.repository, work, now.head)
            if (
                result.hook == committing.FILES_HOOK
                and not draft.tangled
                and self.checks.still_pass()
            ):
                result = committer.commit(draft, closing.message, mark, uncommitted)
        if isinstance(result, Committed):
            return Closed(result.id, result.files, _about_hooks(result), tuple(owned.spans))
        objection = (
            Objection.TO_FILES if result.hook == committing.FILES_HOOK else Objection.TO_MESSAGE
        )
        return Closed(objection=objection, refusal=result.said, by_hooks=by_hooks)

    def _exposed(self, work: Work) -> str:
        """Tells of the person's ignored files that this work has moved or ceased to ignore."""
        folders = {path.rpartition("/")[0] for path in work.steps}
        has_new_rules = any(path.rpartition("/")[2] == ".gitignore" for path in work.steps)
        exposed = [
            path
            for path in ignored_files.exposed(self.store)
            if has_new_rules or any(path.startswith(f"{folder}/") for folder in folders)
        ]
        if not exposed:
            return ""
        return f"git no longer ignores {names(sorted(exposed))}, which is not committed."

    def _take_out(self, repository: Repository | None) -> Closed:
        store = self.store
        closing = self.closing
        committer = Committer(store, repository, self.terms) if repository else None
        now = None
        if committer:
            committer.finish_earlier()
            now = position.read(store.root)
            obstacle = self._obstacle(now) or readiness.unmerged(store.root)
            if obstacle:
                return Closed(error=obstacle)

        owned = self._sorter(repository).for_undoing()
        steps, _ = self._steps(owned.spans)
        moved = submodules.moved_in(store, closing.attempt)
        unclear = owned.unclear | submodules.moved_since(store, moved)
        draft = Draft("")
        if repository and now:
            since = now.head if closing.attempt.head is None else closing.attempt.head
            draft = take_out.draft(
                store, repository, owned, steps, since, now, may_commit=closing.commits
            )
        unclear.update(draft.tangled)
        unclear = unclear - self._no_work(unclear)
        if unclear:
            return self.leave(unclear)

        changed = ownership.changed_paths(store, owned.spans)
        sparing = self._no_work(changed) - self._deleted_byproducts(owned)
        carried = apply_changes.apply(
            store, owned.spans, backwards=True, sparing=sparing, all_or_nothing=True
        )
        if carried.conflicts:
            return self.leave(carried.conflicts)
        submodules.put_back(store, moved)
        if self.tick:
            self.tick.undo_agents_edits()
        self._put_back_built(owned)
        closed = Closed(files=tuple(sorted(changed - sparing)), spans=tuple(owned.spans))
        return self._revert(committer, draft, owned, closed) if committer else closed

    def _deleted_byproducts(self, owned: Owned) -> set[str]:
        """They come back, since a file that appeared while the checks ran may be the person's."""
        if not self.closing.byproducts:
            return set()
        steps, _ = versions.steps_of(self.store, owned.spans)
        known = steps.keys() & self.closing.byproducts
        return {path for path in known if steps[path][-1][1] == versions.ABSENT}

    def _revert(self, committer: Committer, draft: Draft, owned: Owned, closed: Closed) -> Closed:
        """As with `git revert`, no hook is asked about going back to what it has passed before."""
        subjects = [subject for move in owned.moves for subject in move.subjects]
        title = f'Revert "{subjects[0]}"' if subjects else "Revert unfinished work"
        message = commit_message.from_title(title, self.closing.message)
        mark = f"{self.closing.attempt.mark}-aside"
        result = committer.commit(draft, message, mark, with_hooks=False)
        if isinstance(result, Refused):
            return Closed(error=f"a hook refused to take back the agent's commits: {result.said}")
        if not result.id:
            return closed
        remark = f"Commit {result.id[:7]} takes back what the agent had committed."
        return replace(closed, commit=result.id, remark=remark)

    def _put_back_built(self, owned: Owned) -> None:
        if not (self.closing.built and owned.spans):
            return
        tracked: set[str] = set()
        with suppress(OSError):  # there is no repository
            tracked = set(paths_in(git.run(self.store.root, "ls-files", "-z")))
        built = sorted(tracked.intersection(self.closing.built))
        if built:
            with self.store.locked():
                restore.put_locked(self.store, owned.spans[0][0], built, can_undo=False)


def _about_hooks(made: Committed) -> str:
    if made.unproved:
        return (
            f"What changed in {names(made.unproved)} while the hooks ran is not committed, "
            "since the checks have not passed with it."
        )
    if made.by_hooks:
        return f"A hook added to the commit: {names(made.by_hooks)}."
    return ""


def _tangled(draft: Draft) -> str:
    return (
        f"its changes can't be told from uncommitted ones in {names(sorted(draft.tangled))}. "
        "Its work stays in the files. Commit those files yourself, as they are now"
    )


@contextmanager
def taken_out_for_a_while(
    store: Store, mark: str, spans: Sequence[Span], sparing: Collection[str], terms: CommandOptions
) -> Iterator[None]:
    """The work stays out if the loop stops meanwhile, since the stop may have discarded it."""
    with store.locked(_LOCK):
        apply_changes.apply(store, spans, backwards=True, sparing=sparing)
    try:
        yield
    finally:
        with store.locked(_LOCK):
            if not (terms.is_called_off() or store.read(_DISCARDED, "") == mark):
                apply_changes.apply(store, spans, backwards=False, sparing=sparing)


def wait_for(store: Store) -> None:
    """Returns once no attempt of this store is in the middle of its ending."""
    if (store.folder / _LOCK).exists():
        with suppress(OSError), store.locked(_LOCK):
            pass
