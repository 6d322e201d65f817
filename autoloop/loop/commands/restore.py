"""`restore`: holds the project's loops still while files are put back, and then tells them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from autoloop import statefile
from autoloop.core.arguments import Control
from autoloop.core.attempt import During, Stretch
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.text import one_line
from autoloop.loop import authors, checkpoints
from autoloop.loop.change import Change
from autoloop.loop.part import Part, changing
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.rules.lists import without
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account, Parked, SavedSpan
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.report import changes
from autoloop.system.process import is_alive, process_of
from autoloop.workspace.checkpoints.restore import Restored, to_checkpoint, undo


@dataclass
class Restore:
    # Slow, and touches only the files, so it may run in any thread.
    work: Callable[[], Restored]
    result: Restored | None = None
    # For the person, once the loops have been told.
    said: str = ""

    def run(self) -> None:
        self.result = self.work()


class Restores(Part):
    @contextmanager
    def of(self, state: LoopState, request: Control, directory: Path) -> Iterator[Restore]:
        """The caller runs it. Paths are as they were typed in `directory`."""
        store = self._database.store(state)
        revision = None
        is_own_work = False
        # The checkpoint of the files as a task that was set aside has left them.
        as_left = ""
        if request.undo:
            restore = Restore(partial(undo, store))
        elif request.task or request.drop:
            from autoloop.modes.plan import closing

            account = self._account(state, request)
            as_left = account.spans[-1][1] if request.task and account.spans else ""
            asked = (store, account, state.loop.plan, state.saving.byproducts)
            restore = Restore(partial(closing.carry, *asked, backwards=bool(request.drop)))
        else:
            span = changes.find(state, self._database, request.checkpoint)
            paths = [_from_root(self._root, directory, path) for path in request.paths]
            # Only a whole restore takes the lists back too.
            is_whole = (not paths or "." in paths) and not state.ending.ended
            revision, note = (span.revision, state.document.revision) if is_whole else (None, None)
            paths = [] if "." in paths else paths
            is_own_work = (
                -1 if span.iteration is None else span.iteration
            ) >= state.loop.task_began
            restore = Restore(partial(to_checkpoint, store, span.after, paths, note))
        if state.worktree and not self._root.exists():
            raise AutoloopError(
                f"Its worktree is gone. Its work is on {state.worktree.branch}, or has landed."
            )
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
            result = restore.result
            has_lists = False
            revision = result.note if result and request.undo else revision
            for loop in held:
                if result and result.changed and loop == state.id:
                    self._take_in(loop, request, result, is_own_work)
                own_revision = revision if loop == state.id else None
                has_lists |= bool(self._release(loop, result, own_revision, is_refused))
        if result:
            known = {span.after for span in self._database.spans(state.id)}
            offered = (result.changed and result.before, result.passed_over and as_left)
            for name in offered:
                if name and name not in known:
                    self._database.add_span(
                        state.id, SavedSpan(self._loops.clock(), None, "", name, 0)
                    )
            restore.said = changes.restored(
                state, request, result, has_lists=has_lists, as_left=as_left
            )

    def _account(self, state: LoopState, request: Control) -> Account:
        fate, what = (Fate.DONE, "done") if request.drop else (Fate.SET_ASIDE, "set aside")
        accounts = [
            one for one in self._database.tasks(state.id) if one.handle and one.fate is fate
        ]
        found = [one for one in accounts if one.handle == (request.drop or request.task)]
        if not found:
            known = (
                one_line(", ".join(dict.fromkeys(one.handle for one in accounts)), 300) or "none"
            )
            raise UsageError(f"Loop {state.id} has {what} no task by that name. It has: {known}.")
        return found[-1]

    def _refuse_beside_nested_loop(self) -> None:
        """As in a worktree or a submodule, whose files this project's checkpoints hold too."""
        for other in self._database.all_live():
            root = Path(other.root)
            is_nested = root in self._root.parents or self._root in root.parents
            if is_nested and other.phase is not Phase.STOPPED and is_alive(other.owner.host):
                raise AutoloopError(f"Loop {other.id} is at work in {root}. Pause it first.")

    @changing
    def _take_in(
        self, change: Change, request: Control, result: Restored, is_own_work: bool
    ) -> None:
        """What comes back is neither the person's edit of a test, nor the agent's new work."""
        state = change.state
        work = change.state.work
        checkpoints.before_restore(change, result.before)
        back = Stretch(During.RESTORE, result.before, result.after)
        work.outdate_decision()
        attempt = work.attempt
        if attempt and request.undo and _is_undone_by(attempt.stretches[-1:], result):
            work.attempt = replace(attempt, stretches=attempt.stretches[:-1])
        elif attempt and request.task and attempt.earlier_handle == request.task:
            work.attempt = replace(attempt.with_stretch(back), is_brought_back=True)
        else:
            with suppress(OSError, AutoloopError):
                authors.restored(change, result, is_own_work=is_own_work)
        state.saving.latest = state.saving.found = result.after
        work.parked = tuple(_after_restore(one, request, back, result) for one in work.parked)

    @changing
    def _hold(self, change: Change, restored_loop: int) -> None:
        state = change.state
        restorer = change.state.saving.restorer
        if restorer and is_alive(restorer):
            raise AutoloopError("Another restore is under way here. Try again when it has ended.")
        is_between_turns = state.phase is Phase.DUE and state.id == restored_loop
        if not (is_between_turns or state.phase is Phase.STOPPED):
            how = f"Pause it first: {notices.PAUSE}" if state.loop.active else "Let its turn end."
            raise AutoloopError(f"Loop {state.id} is in mid-turn in this tree. {how}")
        state.saving.restorer = process_of(os.getpid())

    @changing
    def _release(
        self, change: Change, result: Restored | None, revision: int | None, is_refused: bool
    ) -> bool:
        """True if the lists were taken back to `revision`."""
        state = change.state
        state.saving.restorer = None
        state.saving.is_stale = True
        if not (result or is_refused) and state.loop.active:
            change.stop(Reason.ERROR, notices.RESTORE_CUT_OFF)
        if result and result.changed:
            state.work.needs_baseline = True
            state.scores.outdate()
            state.proof.outdate()
            state.proof.reset_for_resume()
            state.guards.reset_for_resume()
            names = (
                f"{state.briefing.restored} {', '.join(one.path for one in result.changed[:30])}"
            )
            state.briefing.restored = one_line(names, 600)
        if not (result and revision and not state.document.problem):
            return False
        text = self._database.version(state.id, revision, by_hand=False)
        if not text:
            return False
        then = statefile.parse(text, state.loop).loop
        own = state.progress.own_steps
        change.set(completed=then.completed, next_steps=(*own, *without(then.next_steps, own)))
        state.briefing.shown = replace(state.briefing.shown, task="")
        return True


def _after_restore(parked: Parked, request: Control, back: Stretch, result: Restored) -> Parked:
    """What is brought back of a task is its own work when it is tried again."""
    if request.task and parked.handle == request.task:
        return replace(parked, stretches=(back,))
    if request.undo and _is_undone_by(parked.stretches, result):
        return replace(parked, stretches=())
    return parked


def _is_undone_by(stretches: tuple[Stretch, ...], undo: Restored) -> bool:
    return any(one.during is During.RESTORE and one.before == undo.after for one in stretches)


def _from_root(root: Path, directory: Path, typed: str) -> str:
    """No link is followed, since the link may be what is to be restored."""
    path = Path(os.path.normpath(directory / typed))
    # The project itself may be reached through one.
    way = next((up for up in reversed([path, *path.parents]) if up.resolve() == root), None)
    if way:
        path = root / path.relative_to(way)
    if not (typed and path.is_relative_to(root)):
        raise UsageError(f'"{one_line(typed, 200)}" is no path inside {root}.')
    return path.relative_to(root).as_posix()
