"""`restore`: holds the project's loops still while files are put back, and then tells them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from autoloop.controller.change import Change
from autoloop.controller.part import Part, changing
from autoloop.core import notices
from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.phases import Phase
from autoloop.core.progress import without
from autoloop.core.saving import Span
from autoloop.core.state import LoopState
from autoloop.core.text import one_line
from autoloop.core.work import Account
from autoloop.report import changes
from autoloop.store import statefile
from autoloop.system.process import is_alive, process_of
from autoloop.workspace.checkpoints import comparing, restoring
from autoloop.workspace.checkpoints.restoring import Restored
from autoloop.workspace.checkpoints.store import Store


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
        store, revision = self._database.store(state), None
        if request.undo:
            restore = Restore(partial(restoring.undo, store))
        elif request.task:
            restore = Restore(
                partial(_bring_back, store, self._set_aside(state, request.task), state)
            )
        else:
            span = changes.find(state, self._database, request.checkpoint)
            paths = [_from_root(self._root, directory, path) for path in request.paths]
            # Only a whole restore takes the lists back too.
            is_whole = (not paths or "." in paths) and not state.ending.ended
            revision, note = (span.revision, state.document.revision) if is_whole else (None, None)
            paths = [] if "." in paths else paths
            restore = Restore(partial(restoring.restore, store, span.after, paths, note))
        held, is_refused = [], False
        try:
            for live in self._loops.synced():
                self._hold(live.id, state.id)
                held.append(live.id)
            yield restore
        except AutoloopError:
            is_refused = True
            raise
        finally:
            result, has_lists = restore.result, False
            revision = result.note if result and request.undo else revision
            for loop in held:
                is_own = loop == state.id
                has_lists |= bool(self._release(loop, result, revision, is_own, is_refused))
        if result:
            if result.changed:
                now = self._loops.clock()
                self._database.add_span(state.id, Span(now, None, "", result.before, 0))
            if request.task and not state.ending.ended:
                self._note_brought_back(state.id, request.task, result)
            restore.said = changes.restored(state, request, result, has_lists=has_lists)

    def _set_aside(self, state: LoopState, handle: str) -> Account:
        accounts = [one for one in self._database.tasks(state.id) if one.handle]
        if not (found := [one for one in accounts if one.handle == handle]):
            known = ", ".join(dict.fromkeys(one.handle for one in accounts)) or "none"
            raise UsageError(
                f"Loop {state.id} has set aside no work by that name. It has: {known}."
            )
        return found[-1]

    @changing
    def _note_brought_back(self, change: Change, handle: str, result: Restored) -> None:
        """If the task is tried again, this is its work and not the person's."""
        work, span = change.state.work, (result.before, result.after)
        work.parked = tuple(
            replace(one, brought_back=span) if one.handle == handle and result.changed else one
            for one in work.parked
        )

    @changing
    def _hold(self, change: Change, restored_loop: int) -> None:
        state, restorer = change.state, change.state.saving.restorer
        if restorer and is_alive(restorer):
            raise AutoloopError("Another restore is under way here. Try again when it has ended.")
        is_between_turns = state.phase is Phase.DUE and state.id == restored_loop
        if not (is_between_turns or state.phase is Phase.STOPPED):
            how = f"Pause it first: {notices.PAUSE}" if state.loop.active else "Let its turn end."
            raise AutoloopError(f"Loop {state.id} is in mid-turn in this tree. {how}")
        state.saving.restorer = process_of(os.getpid())

    @changing
    def _release(
        self,
        change: Change,
        result: Restored | None,
        revision: int | None,
        is_own: bool,
        is_refused: bool,
    ) -> bool:
        """True if the lists were taken back to `revision`."""
        state = change.state
        state.saving.restorer, state.saving.is_stale = None, True
        if not (result or is_refused) and state.loop.active:
            change.stop(Reason.ERROR, notices.RESTORE_CUT_OFF)
        if result and result.changed:
            if is_own:  # what comes back is not the person's own edit of a test
                state.saving.latest = state.saving.found = result.after
            state.work.needs_baseline = True
            state.proof.outdate()
            state.proof.reset_for_resume()
            state.guards.reset_for_resume()
            names = (
                f"{state.briefing.restored} {', '.join(one.path for one in result.changed[:30])}"
            )
            state.briefing.restored = one_line(names, 600)
        if not (result and revision and is_own and not state.document.problem):
            return False
        if not (text := self._database.version(state.id, revision, by_hand=False)):
            return False
        then, own = statefile.parse(text, state.loop).loop, state.progress.own_steps
        change.set(completed=then.completed, next_steps=(*own, *without(then.next_steps, own)))
        state.briefing.shown = replace(state.briefing.shown, task="")
        return True


def _bring_back(store: Store, account: Account, state: LoopState) -> Restored:
    """Merged with what later tasks have done to the same files."""
    from autoloop.verify import closing
    from autoloop.workspace.checkpoints import carrying

    changed, plan = (
        closing.changed_paths(store, account.spans),
        closing.real_path(store.root, state.loop.plan),
    )
    sparing = {
        plan,
        *(path for path in changed if not closing.is_work(path, state.saving.byproducts)),
    }
    spans = [(before, after) for before, after in account.spans]
    carried = carrying.carry(store, spans, backwards=False, sparing=sparing)
    files = comparing.between(store, carried.before, carried.after)
    return Restored(carried.before, carried.after, tuple(files), carried.conflicts)


def _from_root(root: Path, directory: Path, typed: str) -> str:
    """No link is followed, since the link may be what is to be restored."""
    path = Path(os.path.normpath(directory / typed))
    if not (typed and path.is_relative_to(root)):
        raise UsageError(f'"{one_line(typed, 200)}" is no path inside {root}.')
    return path.relative_to(root).as_posix()
