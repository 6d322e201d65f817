"""The three ways in which an attempt ends: keep, discard and leave. Each is safe to run again.

They raise OSError or AutoloopError with the cause, and CalledOffError.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Protocol

from autoloop.core import commit_message
from autoloop.core.attempt import Closed, Closing, Objection, Position, Stretch
from autoloop.core.lazy import dataclass
from autoloop.core.text import names
from autoloop.system.command import CommandOptions
from autoloop.workspace import ignored_files, project
from autoloop.workspace.attempts import (
    cut_off_hooks,
    missing_files,
    ownership,
    position,
    submodules,
    take_out,
)
from autoloop.workspace.attempts.ownership import Owned, Sorter
from autoloop.workspace.byproducts import no_work
from autoloop.workspace.checkpoints import apply_changes, restore, take
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history, readiness
from autoloop.workspace.commits.committer import FILES_HOOK, Committed, Committer, Refused
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft, Rewrite, WorkToCommit, draft_commit
from autoloop.workspace.commits.versions import ABSENT, Span, Step, steps_of
from autoloop.workspace.paths import name_of, parent_of

# This lock is held while an attempt ends, so one ending waits for another, in whichever process.
_LOCK = "ending-lock"
# This file in the store has the mark of the attempt that was discarded last.
_DISCARDED = "discarded"
_FAILS_AFTER_HOOKS = "A hook changed the files of the commit, and the checks fail on them now."


class Tick(Protocol):
    """The tick of the attempt's task in its plan."""

    @property
    def rewrite(self) -> Rewrite:
        """The tick as an edit of the plan's committed version."""

    def make(self) -> None:
        """Ticks the task in the plan's file, and moves that if the task has moved it."""

    def is_made(self) -> bool: ...

    def take_back(self) -> None:
        """Undoes `make`."""

    def undo_agents_edits(self) -> None:
        """Puts the plan back when work is taken out, whose boxes would otherwise stay ticked."""


class Checks(Protocol):
    """Runs the loop's checks again, where only that can tell something."""

    # The files that a check has been seen to write anew on every run.
    byproducts: set[str]

    def written_in(self, stretch: Stretch) -> Collection[str]:
        """Returns the files whose changes in this stretch are what the checks make of them."""

    def still_pass(self) -> bool:
        """Whether the checks pass on the project's files as they are."""

    def pass_with(self, files: Mapping[str, File | None]) -> bool:
        """Whether the checks pass in a copy of the project that has these files, or lacks them."""


@dataclass
class Ending:
    """The end of one attempt. `closing` says what is asked, and each way returns what happened."""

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
            else:
                closed = self._keep_uncommitted(repository)
            if self.tick and closed.has_ended:
                self.tick.make()
            # A commit has just looked at what git ignores, and only a hook can have written since.
            has_hook = repository and repository.has_hook(FILES_HOOK)
            return self._finish(closed, has_just_looked=bool(closed.commit and not has_hook))

    def discard(self) -> Closed:
        """Takes all of the work out of the files and the branch. If it can't, it leaves all."""
        with self.store.locked(_LOCK):
            closed = self._take_out(self._repository())
            if closed.has_ended:
                self.store.write_json(_DISCARDED, self.closing.attempt.mark)
            return self._finish(closed, has_just_looked=False)

    def leave(self, unclear: Collection[str]) -> Closed:
        """Touches nothing, since these files may hold someone else's work."""
        return Closed(unclear=tuple(sorted(unclear)))

    def _finish(self, closed: Closed, *, has_just_looked: bool) -> Closed:
        # What git ignores once an attempt has ended is the person's, as far as the next goes.
        if closed.has_ended:
            with suppress(OSError):  # the earlier note then holds
                ignored_files.note(self.store, reuse=has_just_looked)
        return replace(closed, byproducts=tuple(sorted(self.checks.byproducts)))

    def _repository(self) -> Repository | None:
        root = self.store.root
        return Repository(root, self.store.folder) if project.is_repository(root) else None

    def _obstacle(self, now: Position) -> str:
        """Says why nothing may be committed or taken out where the repository now stands."""
        if now.open_operation or not self.closing.course:
            return now.open_operation
        return position.off_course(self.store.root, self.closing.course, now)

    def _first_head(self, now: Position) -> str:
        """Returns HEAD as the attempt began, if that is known, and else as it is now."""
        head = self.closing.attempt.head
        return now.head if head is None else head

    def _sorter(self, repository: Repository | None) -> Sorter:
        return Sorter(self.store, repository, self.closing.attempt, self.checks.written_in)

    def _no_work(self, paths: Collection[str]) -> set[str]:
        """Returns those of the files that are neither committed nor taken out with the work."""
        byproducts = (*self.closing.byproducts, *self.checks.byproducts)
        spared = no_work(self.store.root, set(paths), byproducts)
        if self.tick:
            spared.add(self.tick.rewrite.path)
        return spared

    def _steps(self, spans: Sequence[Span]) -> tuple[dict[str, list[Step]], set[str]]:
        """Returns what the work did to each file, and its files that no checkpoint holds."""
        steps, unheld = steps_of(self.store, spans)
        spared = self._no_work({*steps, *unheld})
        return {path: steps[path] for path in steps if path not in spared}, unheld - spared

    # Keeping

    def _keep_uncommitted(self, repository: Repository | None) -> Closed:
        if self.closing.is_withdrawn and not (self.tick and self.tick.is_made()):
            return Closed(objection=Objection.WITHDRAWN)
        # With no commit to make, it is not worth a run of the checks to learn what they wrote.
        sorter = Sorter(self.store, repository, self.closing.attempt, lambda _: ())
        return Closed(spans=tuple(sorter.for_keeping().spans))

    def _commit(self, repository: Repository) -> Closed:
        attempt = self.closing.attempt
        committer = Committer(self.store, repository, self.terms, self.checks.still_pass)
        committer.finish_earlier()
        now = position.read(self.store.root)
        obstacle = self._obstacle(now)
        if obstacle:
            return Closed(error=obstacle)
        owned = self._sorter(repository).for_keeping()
        if now.head != attempt.head:
            made_earlier = history.find_recent(self.store.root, attempt.mark)
            if made_earlier:
                files = tuple(repository.changes(made_earlier).steps)
                return Closed(made_earlier, files, spans=tuple(owned.spans))
        cut_off = cut_off_hooks.rewrites(self.store, attempt)
        owned.spans += cut_off
        if self.closing.is_withdrawn:
            closed = Closed(objection=Objection.WITHDRAWN)
        elif cut_off and not self.checks.still_pass():
            closed = Closed(objection=Objection.TO_FILES, refusal=_FAILS_AFTER_HOOKS)
        else:
            closed = self._commit_work(committer, owned, now)
        return replace(closed, by_hooks=(*cut_off, *closed.by_hooks))

    def _commit_work(self, committer: Committer, owned: Owned, now: Position) -> Closed:
        repository = committer.repository
        work, absent = self._work_to_commit(repository, owned, now)
        draft = draft_commit(self.store, repository, work, now.head)
        if draft.tangled:
            return Closed(error=_about_tangled(draft))
        uncommitted: set[str] = set()
        if self.closing.passed or owned.unclear or repository.has_hook(FILES_HOOK):
            uncommitted = repository.uncommitted()
        uncommitted_work = uncommitted - self._no_work(uncommitted)
        missing = missing_files.MissingFiles(
            self.store,
            repository,
            self.closing,
            draft,
            self.checks.pass_with,
            absent=absent,
            unclear=owned.unclear & uncommitted_work,
            uncommitted=uncommitted_work - owned.unclear - absent.keys(),
            committed_by_agent=work.agent_committed,
        )
        held_up = missing.obstacle()
        if held_up:
            return held_up

        # A hook that stages or formats the plan has to find in the file what the commit has.
        # Without such a hook the tick follows the commit.
        early_tick = None
        closed = Closed()
        with ExitStack() as stack:
            if repository.has_hook(FILES_HOOK):
                early_tick = self.tick
                stack.enter_context(
                    cut_off_hooks.noting(
                        self.store,
                        repository,
                        self.closing,
                        now.head,
                        own_files=work.steps,
                        uncommitted=uncommitted,
                    )
                )
            try:
                if early_tick:
                    early_tick.make()
                closed = self._commit_through_hooks(committer, owned, draft, now, uncommitted)
            finally:
                if early_tick and not closed.commit:
                    early_tick.take_back()
        remarks = (*missing.remarks, closed.remark, self._about_exposed(work))
        remark = " ".join(one for one in remarks if one)
        return replace(closed, remark=remark, is_unproved=missing.is_unproved)

    def _work_to_commit(
        self, repository: Repository, owned: Owned, now: Position
    ) -> tuple[WorkToCommit, dict[str, str]]:
        """Returns what is to be committed, and the files that can't be, each with why."""
        steps, unheld = self._steps(owned.spans)
        nested = submodules.for_commit(
            self.store, repository, self.closing.attempt, steps, now.head
        )
        rewrite = self.tick.rewrite if self.tick else None
        apart = set(nested.inside)
        if rewrite:
            apart.add(rewrite.new_path)
        # An ignore rule may have come after the file did.
        created = [path for path in steps.keys() - apart if steps[path][0].old == ABSENT]
        ignored = repository.ignored(created)
        apart |= ignored
        work = WorkToCommit(
            steps={path: steps[path] for path in steps if path not in apart},
            since=self._first_head(now),
            rewrite=rewrite,
            pointers=nested.pointers,
            agent_staged={(path, one.after) for path, one in owned.staged.items() if one.after},
            agent_committed={path for move in owned.head_moves for path in move.by_agent},
            loop_start=self.closing.loop_start,
            is_as_left=[after for _, after in owned.spans] == [self.closing.latest],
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
        """Commits, and tries once more if a hook has mended a file and then refused, as many do."""
        closing = self.closing
        mark = closing.attempt.mark
        result = committer.commit(draft, closing.message, mark, uncommitted)
        by_hooks: list[Span] = []
        if isinstance(result, Refused) and result.rewritten:
            during_hooks = (closing.latest, take.checkpoint(self.store))
            by_hooks.append(ownership.part_of(self.store, during_hooks, result.rewritten))
            owned.spans += by_hooks
            draft = self._draft_again(committer.repository, owned, now, result)
            if result.hook == FILES_HOOK and not draft.tangled and self.checks.still_pass():
                result = committer.commit(draft, closing.message, mark, uncommitted)
        if isinstance(result, Committed):
            return Closed(result.id, result.files, _about_hooks(result), tuple(owned.spans))
        is_about_files = result.hook == FILES_HOOK
        return Closed(
            objection=Objection.TO_FILES if is_about_files else Objection.TO_MESSAGE,
            refusal=result.said,
            by_hooks=tuple(by_hooks),
            shared=tuple(draft.shared) if is_about_files else (),
        )

    def _draft_again(
        self, repository: Repository, owned: Owned, now: Position, refused: Refused
    ) -> Draft:
        """Draws up the commit with what the hooks have mended, in the plan too."""
        work, _ = self._work_to_commit(repository, owned, now)
        if work.rewrite and work.rewrite.path in refused.whole:
            mended = (self.store.root / work.rewrite.path).read_bytes()
            work = replace(work, rewrite=replace(work.rewrite, edit=lambda _: mended))
        return draft_commit(self.store, repository, work, now.head)

    def _about_exposed(self, work: WorkToCommit) -> str:
        """Tells of the person's ignored files that this work has moved or ceased to ignore."""
        folders = tuple({f"{parent_of(path)}/" for path in work.steps})
        has_new_rules = any(name_of(path) == ".gitignore" for path in work.steps)
        exposed = [
            path
            for path in ignored_files.exposed(self.store)
            if has_new_rules or path.startswith(folders)
        ]
        if not exposed:
            return ""
        return f"git no longer ignores {names(sorted(exposed))}, which is not committed."

    # Discarding

    def _take_out(self, repository: Repository | None) -> Closed:
        store = self.store
        closing = self.closing
        committer = Committer(store, repository, self.terms) if repository else None
        now = None
        if committer:
            committer.finish_earlier()
            now = position.read(store.root)
            obstacle = self._obstacle(now) or readiness.conflict_obstacle(store.root)
            if obstacle:
                return Closed(error=obstacle)

        owned = self._sorter(repository).for_undoing()
        steps, _ = self._steps(owned.spans)
        moved = submodules.moved_in(store, closing.attempt)
        unclear = owned.unclear | submodules.moved_since(store, moved)
        draft = Draft(parent="")
        if repository and now:
            since = self._first_head(now)
            draft = take_out.draft_revert(
                store, repository, owned, steps, since, now, may_commit=closing.commits
            )
        unclear.update(draft.tangled)
        unclear -= self._no_work(unclear)
        if unclear:
            return self.leave(unclear)

        changed = ownership.changed_paths(store, owned.spans)
        sparing = self._no_work(changed) - self._deleted_byproducts(owned)
        applied = apply_changes.apply(
            store, owned.spans, backwards=True, sparing=sparing, all_or_nothing=True
        )
        if applied.conflicts:
            return self.leave(applied.conflicts)
        submodules.put_back(store, moved)
        if self.tick:
            self.tick.undo_agents_edits()
        self._put_back_built(owned)
        closed = Closed(files=tuple(sorted(changed - sparing)), spans=tuple(owned.spans))
        return self._revert(committer, draft, owned, closed) if committer else closed

    def _deleted_byproducts(self, owned: Owned) -> set[str]:
        """Returns the byproducts that the work deleted.

        They come back, since a file that appeared while the checks ran may be the person's.
        """
        if not self.closing.byproducts:
            return set()
        steps, _ = steps_of(self.store, owned.spans)
        changed = steps.keys() & self.closing.byproducts
        return {path for path in changed if steps[path][-1].new == ABSENT}

    def _put_back_built(self, owned: Owned) -> None:
        """Restores the tracked files that a score has built from the work."""
        if not (self.closing.built and owned.spans):
            return
        built: set[str] = set()
        with suppress(OSError):  # there is no repository
            built = set(project.tracked_files(self.store.root)).intersection(self.closing.built)
        if built:
            before_work, _ = owned.spans[0]
            with self.store.locked():
                restore.put_locked(self.store, before_work, sorted(built), can_undo=False)

    def _revert(self, committer: Committer, draft: Draft, owned: Owned, closed: Closed) -> Closed:
        """Takes back the agent's own commits by a new one, and what it has staged."""
        subjects = [subject for move in owned.head_moves for subject in move.subjects]
        title = f'Revert "{subjects[0]}"' if subjects else "Revert unfinished work"
        message = commit_message.from_title(title, self.closing.message)
        mark = f"{self.closing.attempt.mark}-aside"
        # As with `git revert`, no hook is asked about going back to what it has passed before.
        result = committer.commit(draft, message, mark, with_hooks=False)
        if isinstance(result, Refused):
            return Closed(error=f"a hook refused to take back the agent's commits: {result.said}")
        if not result.id:
            return closed
        remark = f"Commit {result.id[:7]} takes back what the agent had committed."
        return replace(closed, commit=result.id, remark=remark)


def _about_hooks(made: Committed) -> str:
    if made.unproved:
        return (
            f"What changed in {names(made.unproved)} while the hooks ran is not committed, "
            "since the checks have not passed with it."
        )
    if made.by_hooks:
        return f"A hook added to the commit: {names(made.by_hooks)}."
    return ""


def _about_tangled(draft: Draft) -> str:
    return (
        f"its changes can't be told from uncommitted ones in {names(sorted(draft.tangled))}. "
        "Its work stays in the files. Commit those files yourself, as they are now"
    )


@contextmanager
def taken_out_for_a_while(
    store: Store,
    mark: str,
    spans: Sequence[Span],
    sparing: Collection[str],
    options: CommandOptions,
) -> Iterator[None]:
    """Takes the work of the attempt with this mark out of the files, and then brings it back.

    It stays out if the loop stops meanwhile, since the stop may have discarded it.
    """
    with store.locked(_LOCK):
        apply_changes.apply(store, spans, backwards=True, sparing=sparing)
    try:
        yield
    finally:
        with store.locked(_LOCK):
            if not (options.is_called_off() or store.read(_DISCARDED, "") == mark):
                apply_changes.apply(store, spans, backwards=False, sparing=sparing)


def wait_for(store: Store) -> None:
    """Returns once no attempt of this store is in the middle of its ending."""
    if (store.folder / _LOCK).exists():
        with suppress(OSError), store.locked(_LOCK):
            pass
