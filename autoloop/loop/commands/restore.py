"""`restore`: holds the project's loops still while files are put back, and then tells them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from autoloop import statefile
from autoloop.core.arguments import Control
from autoloop.core.attempt import During, Stretch
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import Result
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.text import one_line
from autoloop.loop import authors, checkpoints, stopping
from autoloop.loop.change import Change
from autoloop.loop.commands.lifecycle import Commands
from autoloop.loop.database import Database
from autoloop.loop.mode import TaskDrop, mode_of
from autoloop.loop.rules import lists
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Checked
from autoloop.loop.state.phases import Phase
from autoloop.loop.store import Part, changing
from autoloop.loop.verification import plain_checks
from autoloop.loop.wording import notices
from autoloop.record.tables import SavedSpan
from autoloop.system import sandbox
from autoloop.system.command import CommandOptions
from autoloop.system.masking import masked
from autoloop.system.process import is_alive, process_of
from autoloop.workspace.checkpoints.restore import Restored, last_note, to_checkpoint, undo
from autoloop.workspace.checkpoints.store import Store

_MOST_NAMED = 30


@dataclass
class Restore:
    # It is slow, and touches only the files.
    work: Callable[[], Restored]
    # The revision of the state file whose lists go with those files, if the lists go back too.
    revision: int | None = None
    # The files go back to an earlier turn of the attempt that is under way.
    is_own_work: bool = False
    # The checkpoint of the files as a task that was set aside has left them.
    as_left: str = ""
    # The name under which that task's work is saved.
    handle: str = ""
    # Set if a task is dropped or a drop is undone, with how the checks do after that.
    drop: TaskDrop | None = None
    results: tuple[Result, ...] = ()
    result: Restored | None = None
    # Whether the lists went back.
    has_lists: bool = False

    def run(self) -> None:
        self.result = self.work()


class Restores(Part):
    @contextmanager
    def of(self, state: LoopState, request: Control, directory: Path) -> Iterator[Restore]:
        """Yields a restore for the caller to run. Paths are as they were typed in `directory`."""
        if state.worktree and not self._root.exists():
            raise AutoloopError(
                f"Its worktree is gone. Its work is on {state.worktree.branch}, or has landed."
            )
        restore = self._asked_for(state, request, directory)
        self._refuse_beside_nested_loop()
        held = []
        is_refused = False
        try:
            for live in self._loops.synced():
                self._hold(live.id, state.id)
                held.append(live.id)
            yield restore
        except AutoloopError:
            is_refused = True
            raise
        finally:
            if restore.drop and restore.result:
                self._loops.change(state.id, restore.drop.take_in, even_if_ended=True)
            for loop in held:
                if loop == state.id:
                    self._release_own(loop, request, restore, is_refused=is_refused)
                else:
                    self._release(loop, None, restore.result, is_refused=is_refused)
        if restore.result:
            self._offer_checkpoints(state, restore, restore.result)
            if restore.drop:
                self._look_again(state.id, restore, restore.drop)

    def _asked_for(self, state: LoopState, request: Control, directory: Path) -> Restore:
        store = self._database.store(state)
        dropped = dropped_by(request, store)
        if dropped and state.options["sandbox"] and not sandbox.current():
            raise AutoloopError(
                "This runs the checks, which have to be in that loop's sandbox. Use a terminal."
            )
        if dropped:
            drop = mode_of(state).task_drop(self._database, dropped, is_undo=request.undo)
            return Restore(drop.run, drop=drop)
        if request.undo:
            return Restore(partial(undo, store))
        if request.task:
            task = mode_of(state).task_restore(self._database, request)
            return Restore(task.run, as_left=task.as_left, handle=task.handle)
        span = checkpoints.find(state, self._database, request.checkpoint)
        paths = [_from_root(self._root, directory, path) for path in request.paths]
        if "." in paths:
            paths = []
        # Only a whole restore takes the lists back too. Its undo needs the revision of today's.
        has_lists = not (paths or state.ending.ended)
        revision_now = state.document.revision if has_lists else None
        return Restore(
            partial(to_checkpoint, store, span.after, paths, revision_now),
            revision=span.revision if has_lists else None,
            is_own_work=span.iteration is not None and span.iteration >= state.loop.task_began,
        )

    def _look_again(self, loop: int, restore: Restore, drop: TaskDrop) -> None:
        """Runs the checks on what a drop has left, since later work may have built on the task."""

        def outdate(change: Change) -> None:
            change.state.proof.outdate()

        def take_results(change: Change) -> None:
            if restore.results:
                checked = Checked(change.now, change.state.loop.iteration)
                change.state.proof.take_results(restore.results, checked, "")
            drop.settle(change)

        state = self._database.state(loop)
        has_changed = bool(restore.result and restore.result.changed)
        if has_changed:
            self._loops.change(loop, outdate, even_if_ended=True)
        # A loop that is running, or that is in the middle of a task, will run them by itself.
        is_needed = has_changed or not state.proof.is_current
        if is_needed and not (state.loop.active or state.work.attempt):
            restore.results = _results_of_checks(state, self._database)
        self._loops.change(loop, take_results, even_if_ended=True)
        if self._database.state(loop).ending.ended:
            Commands(self._loops).cancel_children(loop)

    def _refuse_beside_nested_loop(self) -> None:
        """This project's checkpoints hold the files of a worktree or a submodule inside it too."""
        for other in self._database.all_live():
            root = Path(other.root)
            is_nested = root in self._root.parents or self._root in root.parents
            if is_nested and other.phase is not Phase.STOPPED and is_alive(other.owner.host):
                raise AutoloopError(f"Loop {other.id} is at work in {root}. Pause it first.")

    @changing
    def _hold(self, change: Change, restored_loop: int) -> None:
        state = change.state
        restorer = state.saving.restorer
        if restorer and is_alive(restorer):
            raise AutoloopError("Another restore is under way here. Try again when it has ended.")
        is_between_turns = state.phase is Phase.DUE and state.id == restored_loop
        if not (is_between_turns or state.phase is Phase.STOPPED):
            how = "Pause it first: " + notices.PAUSE if state.loop.active else "Let its turn end."
            raise AutoloopError(f"Loop {state.id} is in mid-turn in this tree. " + how)
        state.saving.restorer = process_of(os.getpid())

    def _release_own(
        self, loop: int, request: Control, restore: Restore, *, is_refused: bool
    ) -> None:
        """Lets go of the loop whose checkpoint was restored."""
        result = restore.result
        revision = None
        if result:
            revision = result.note if request.undo else restore.revision
        if restore.handle:
            request = replace(request, task=restore.handle)
        if result and result.changed and not restore.drop:
            self._take_in(loop, request, result, is_own_work=restore.is_own_work)
        has_lists = self._release(loop, request, result, is_refused=is_refused, revision=revision)
        restore.has_lists = bool(has_lists)

    @changing
    def _take_in(
        self, change: Change, request: Control, result: Restored, *, is_own_work: bool
    ) -> None:
        """What comes back is neither the person's edit of a test, nor the agent's new work."""
        state = change.state
        work = state.work
        checkpoints.before_restore(change, result.before)
        work.outdate_decision()
        attempt = work.attempt
        if attempt and request.undo and authors.is_undone_by(attempt.stretches[-1:], result):
            work.attempt = replace(attempt, stretches=attempt.stretches[:-1])
        elif attempt and request.task and attempt.earlier_handle == request.task:
            brought_back = Stretch(During.RESTORE, result.before, result.after)
            work.attempt = replace(attempt.with_stretch(brought_back), is_brought_back=True)
        else:
            with suppress(OSError, AutoloopError):
                authors.restored(change, result, is_own_work=is_own_work)
        state.saving.latest = result.after
        state.saving.found = result.after

    @changing
    def _release(
        self,
        change: Change,
        request: Control | None,
        result: Restored | None,
        *,
        is_refused: bool,
        revision: int | None = None,
    ) -> bool:
        """Lets a loop go on. Returns True if its lists were taken back to `revision`."""
        state = change.state
        state.saving.restorer = None
        state.saving.is_stale = True
        if not (result or is_refused) and state.loop.active:
            stopping.stop(change, Reason.ERROR, notices.RESTORE_CUT_OFF)
        if result and result.changed:
            mode_of(state).on_restore(request, result)
            state.work.are_results_outdated = True
            state.proof.outdate()
            state.proof.reset_for_resume()
            state.guards.reset_for_resume()
            state.reviewing.drop_claim()
            paths = ", ".join(file.path for file in result.changed[:_MOST_NAMED])
            briefing = state.briefing
            if request and request.task:
                briefing.brought_back = one_line(f"{briefing.brought_back} {paths}", 600)
            else:
                briefing.restored = one_line(f"{briefing.restored} {paths}", 600)
        if not revision or state.document.problem:
            return False
        text = self._database.version(state.id, revision, by_hand=False)
        if not text:
            return False
        then = statefile.parse(text, state.loop).loop
        own_steps = state.progress.own_steps
        next_steps = (*own_steps, *lists.without(then.next_steps, own_steps))
        change.set(completed=then.completed, next_steps=next_steps)
        state.briefing.forget_task()
        return True

    def _offer_checkpoints(self, state: LoopState, restore: Restore, result: Restored) -> None:
        """Makes the checkpoints that the answer names known to a later `restore`."""
        known = {span.after for span in self._database.spans(state.id)}
        named = [
            result.before if result.changed else "",
            restore.as_left if result.passed_over else "",
        ]
        for name in named:
            if name and name not in known:
                self._database.add_span(state.id, SavedSpan(self._loops.clock(), None, "", name, 0))


def dropped_by(request: Control, store: Store) -> str:
    """Names the task that a restore drops, or whose drop it undoes, if it does either."""
    return str(last_note(store).get("drop", "")) if request.undo else request.drop


def _results_of_checks(state: LoopState, database: Database) -> tuple[Result, ...]:
    from autoloop.proof import checks, isolation

    # An ended loop has no hashes left. A script that has changed under a live one is not run.
    if not state.ending.ended and plain_checks(state, database).changed_pins():
        return ()
    root = Path(state.root)
    options = CommandOptions(root, state.loop.check_timeout, state.token)
    if state.worktree:
        variables = isolation.environment(os.environ, Path(state.project), root)
        options = replace(options, variables=variables)
    wanted = (check for check in state.terms.lock["checks"] if not check.review)
    return masked(tuple(checks.run(check, options).for_record() for check in wanted))


def _from_root(root: Path, directory: Path, typed: str) -> str:
    """No link is followed, since the link may be what is to be restored."""
    path = Path(os.path.normpath(directory / typed))
    # The project itself may be reached through one.
    for way in reversed([path, *path.parents]):
        if way.resolve() == root:
            path = root / path.relative_to(way)
            break
    if not (typed and path.is_relative_to(root)):
        raise UsageError(f'"{one_line(typed, 200)}" is no path inside {root}.')
    return path.relative_to(root).as_posix()
