"""Keeps each loop's state file and its state in the record in step. The only writer of either.

A change may run git, so a service makes it in a worker thread (see `Driver.change`). Changes from
two threads meet just as those from two processes do: the second to commit is made again.
"""

from __future__ import annotations

import os
import sqlite3
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from autoloop import statefile
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.world import Owner, Traits
from autoloop.loop import hand_edits, stopping
from autoloop.loop.change import Change
from autoloop.loop.database import KEPT_DAYS, Database
from autoloop.loop.effects import Effect
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState, file_of
from autoloop.loop.wording import notices
from autoloop.proof.output_files import OutputFiles
from autoloop.statefile import disk
from autoloop.system import clock
from autoloop.system.masking import masked
from autoloop.system.process import DETACHED, FAMILY_MARK, is_alive
from autoloop.workspace import env_files, project, worktrees
from autoloop.workspace.checkpoints import disk_quota

P = ParamSpec("P")
T = TypeVar("T")
News = Callable[[Change], None]

_TRIES = 100
# The fields that quote an agent, a provider or a check. What the person set has to stay as it is.
_FROM_OUTSIDE = {
    "ending": ("detail", "grounds"),
    "progress": ("todos", "unchecked", "left_out"),
    "waiting": ("delay", "background"),
    "work": ("closing", "hook_said"),
    "guards": ("refused_prompt", "refused"),
    "proof": ("baseline", "evidence", "results", "ruling", "weakened", "reviews", "own_runs"),
}


class LoopStore:
    """The loops of one project."""

    def __init__(self, root: Path, database: Database) -> None:
        self.root = root
        self.database = database
        self.clock: Callable[[], float] = time.time
        # A service sets these: whose loops it drives, what their host takes, and how to call off
        # a loop's effect and wait for its end.
        self.owner: Owner | None = None
        self.host = Traits()
        self.end_effect: Callable[[int], None] = lambda _: None
        # Off in a process that is about to be stopped along with all that it started.
        self.notifies = True
        # Each live loop as this process last saw it, in case the record is lost.
        self.remembered: dict[int, LoopState] = {}
        # What this process last wrote to each state file.
        self._written: dict[str, bytes] = {}
        self._deferred: dict[int, deque[News]] = {}
        # For each loop whose file has yet to be written: the text to come, and what is there.
        self._owed: dict[int, tuple[str, bytes]] = {}

    # Reading.

    def recorded(self) -> list[LoopState]:
        """Lists the live loops, without a look at their files."""
        return self.database.live(self.root)

    def of_session(self, session: str) -> LoopState | None:
        """Finds the session's newest loop. A `construct` may run beside its stopped one."""
        own = [state for state in self.recorded() if state.loop.session == session]
        return own[-1] if own else None

    def synced(self) -> list[LoopState]:
        """Lists the live loops, with hand edits taken in, and paused if their host has gone."""

        def notice_lost_host(change: Change) -> None:
            if not is_alive(change.state.owner.host):
                change.state.saving.lose_sight()
                stopping.halt(change, Reason.HOST_RESTARTED)

        for state in self.recorded():
            self.change(state.id, notice_lost_host)
        return self.recorded()

    def refresh(self, loop: int) -> LoopState:
        """Returns a loop's state, with any hand edit taken in."""
        self.change(loop, lambda _: None, with_deferred=False)
        return self.database.state(loop)

    def preview(self, loop: int) -> Change:
        """Begins a change that is never committed, and so is quick enough for the event loop."""
        change = Change(self.database.state(loop), self.database, self.clock(), self.host)
        change.is_preview = True
        self._take_in_file(change)
        return change

    def unknown_files(self) -> list[str]:
        """Lists the state files that no loop on this machine wrote. They drive nothing."""
        known = {state.file for state in self.recorded()}
        return [file for file in project.state_files(self.root) if file not in known]

    def listener_for(self, state: LoopState) -> Owner | None:
        """Finds the open host that could go on in the loop's session, if there is one."""
        if state.delivery.transcript and state.ending.ended:
            return None  # a host with hooks keeps no way open to wake a session that has no loop
        own = state.owner
        here = [owner for owner in self.database.listeners() if owner.directory == own.directory]
        for owner in here:
            if owner.is_same(own):
                return owner
        if state.delivery.transcript:  # such a session is open in one process, and no other
            return None
        alike = [owner for owner in here if own.kind in ("", owner.kind)]
        return alike[-1] if alike else None

    def has_news(self) -> bool:
        """Says whether a change of the state files is more than this process's own last write."""
        try:
            live = self.recorded()
            is_all_own = live and all(map(self.is_as_written, live))
            return not is_all_own or bool(self.database.outbox(self.root))
        except (OSError, sqlite3.Error):
            return True

    def is_as_written(self, state: LoopState) -> bool:
        """Whether a running loop's file is as this process wrote it, so has no edit to take in."""
        if state.document.problem or not state.loop.active:
            return False
        written = self._written.get(state.file)
        try:
            data = disk.read(file_of(state))
        except OSError:
            return False
        return data == written == state.document.text.encode() or self._only_lags(state, data)

    def _only_lags(self, state: LoopState, data: bytes | None) -> bool:
        """Whether the file differs from the record only by a write that was left for later."""
        return self._owed.get(state.id) == (state.document.text, data)

    def has_slept(self) -> bool:
        """Whether the machine has slept, for which a change may have to allow."""
        return bool(clock.sleeps())

    # Changing.

    def change(
        self,
        loop: int,
        operation: Callable[[Change], T],
        *,
        with_deferred: bool = True,
        even_if_ended: bool = False,
    ) -> T | None:
        """Reads the file afresh, applies `operation`, and commits. None if the loop has ended.

        The record is committed before the file is written. If the write never happens, because of
        a crash or because a person saved first, the file merely has an old revision, and is merged
        like any save from a stale buffer.
        """
        news = self._take_deferred(loop) if with_deferred else []
        try:
            return self._change(loop, operation, news, even_if_ended=even_if_ended)
        finally:
            if news:  # it was not committed
                self._deferred.setdefault(loop, deque()).extendleft(reversed(news))

    def take_in(self, effect: Effect[T], result: T) -> None:
        """Records an effect's result."""
        self.change(effect.loop, partial(effect.take_in, result=result))

    def defer(self, loop: int, news: News) -> None:
        """Keeps for the next change what is not worth a write, and what a transcript has too."""
        self._deferred.setdefault(loop, deque()).append(news)

    def flush(self, loop: int | None = None) -> None:
        """Writes what has been deferred for this loop, or for all."""
        for deferred_for, news in list(self._deferred.items()):
            if news and loop in (None, deferred_for):
                self.change(deferred_for, lambda _: None)

    def forget(self) -> list[LoopState]:
        """Gives up what it remembers of a record that is lost, and returns that."""
        remembered = list(self.remembered.values())
        self.remembered = {}
        self._deferred.clear()
        return remembered

    def amend(self, loop: int, operation: Callable[[LoopState], None]) -> None:
        """Quickly changes what the state file does not show, also after the loop has ended."""
        with self.database.transaction():
            state = self.database.state(loop)
            operation(state)
            self.database.save(state)

    def create(
        self, state: LoopState, data: bytes | None, prepare: Callable[[Change], None]
    ) -> None:
        """Writes a new loop's file over `data`, and then records the loop.

        A loop that has ended and is to go on keeps its id and its start.
        """
        change = Change(state, self.database, self.clock(), self.host)
        state.meter.started_at = state.meter.started_at or change.now
        state.meter.touched_at = change.now
        env_files.search(self.root, Path(state.project))
        prepare(change)
        project.hide_from_git(self.root)
        self._render(change)
        path = file_of(state)
        text = state.document.text.encode()
        if not disk.replace(path, data, text):
            raise AutoloopError(f"{state.file} was saved just now. Try again.")
        try:
            with self.database.transaction():
                self._refuse_second_loop(state)
                state.id = state.id or self.database.next_id()
                self._save(change)
                farewells = _farewells(self.database)
                forgotten = self.database.prune(self.root, change.now)
        except Exception:
            if data is None:
                disk.remove(path, text)
            else:
                disk.replace(path, text, data)
            raise
        _delete_old_checkpoints(self.database, state, forgotten, farewells)

    def _refuse_second_loop(self, state: LoopState) -> None:
        own = self.of_session(state.loop.session)
        is_file_taken = any(other.file == state.file for other in self.recorded())
        if is_file_taken or (own and (own.loop.active or not state.is_one_off)):
            raise AutoloopError("Another loop was started here just now. Try again.")

    def _take_deferred(self, loop: int) -> list[News]:
        waiting = self._deferred.get(loop, deque())
        news = []
        with suppress(IndexError):  # another thread may take some too
            while True:
                news.append(waiting.popleft())
        return news

    def _change(
        self, loop: int, operation: Callable[[Change], T], news: list[News], *, even_if_ended: bool
    ) -> T | None:
        """Empties `news` once that has been dealt with."""
        remembered: dict[str, Any] = {}
        end_effect = partial(self.end_effect, loop)
        for _ in range(_TRIES):
            before = self.database.state(loop)
            if before.ending.ended and not even_if_ended:
                self.remembered.pop(loop, None)
                self._deferred.pop(loop, None)
                news.clear()
                return None
            now = self.clock()
            change = Change(before.copy(), self.database, now, self.host, remembered, end_effect)
            data = None if before.ending.ended else self._take_in_file(change)
            for take_in in news:
                take_in(change)
            result = operation(change)
            self._finish(change, before, data)
            if self._commit(change, before, data):
                news.clear()
                self._follow_up(change, before, data)
                return result
        raise AutoloopError(f"{before.file} keeps changing. Stop whatever writes it and try again.")

    def _take_in_file(self, change: Change) -> bytes | None:
        """Returns the state file's bytes, or None if it can't be had."""
        state = change.state
        if self.owner and state.owner.is_same(self.owner):
            for sleep in clock.sleeps():
                change.allow_for(sleep)
        if state.worktree and not (state.loop.active or worktrees.is_there(Path(state.root))):
            return None  # why it stopped still holds once its worktree is made again
        is_known_bad = state.document.problem or state.loop.reason == Reason.FILE_REMOVED
        read = disk.read if is_known_bad else disk.read_patiently
        try:
            data = read(file_of(state))
        except OSError as error:
            hand_edits.hold(change, f"{state.file} can't be read: {error.strerror}.")
            return None
        if state.document.problem or not self._only_lags(state, data):
            hand_edits.absorb(change, data)
        return data

    def _finish(self, change: Change, before: LoopState, data: bytes | None) -> None:
        """Brings the document's text up to date, and masks what has come from outside."""
        state = change.state
        if state.ending.ended:
            if data and state.document.problem:  # what the person typed stays in the record
                state.document.text = data.decode(errors="replace")
        elif change.text_is_stale or state.loop != change.in_text:
            self._render(change)
        for part_name, field_names in _FROM_OUTSIDE.items():
            part = getattr(state, part_name)
            old_part = getattr(before, part_name)
            for name in field_names:
                if getattr(part, name) != getattr(old_part, name):
                    setattr(part, name, masked(getattr(part, name)))

    def _commit(self, change: Change, before: LoopState, data: bytes | None) -> bool:
        """Returns False if a save or another change got there first.

        A file that has to go or come does so first, so that a save which lands meanwhile is seen.
        """
        state = change.state
        if state == before and not change.writes:
            return True
        with suppress(OSError):  # the next change says that the file can't be read
            if data is not None and disk.read(file_of(before)) != data:
                return False
        moves = state.file != before.file and data is not None
        goes = data is not None and (state.ending.ended or moves)
        comes = moves or (change.restores_file and data is None)
        content = data or state.document.text.encode()
        with suppress(OSError):  # a file that can't be deleted stays behind, and drives nothing
            if goes and not disk.remove(file_of(before), data or b""):
                return False
        has_come = False
        is_saved = False
        try:
            has_come = comes and disk.replace(file_of(state), None, content)
            if has_come or not comes:
                is_saved = self._save_if_first(change, before)
        finally:
            if has_come and not is_saved:
                disk.remove(file_of(state), content)
            if goes and not is_saved and not self.database.state(state.id).ending.ended:
                disk.replace(file_of(before), None, data or b"")
        return is_saved

    def _save_if_first(self, change: Change, before: LoopState) -> bool:
        with self.database.transaction():
            if self.database.state(before.id) != before:
                return False
            self._save(change)
            return True

    def _save(self, change: Change) -> None:
        for write in change.writes:
            write()
        change.writes.clear()  # they refer to the change, which would linger with its file's text
        self.database.save(change.state)

    def _follow_up(self, change: Change, before: LoopState, data: bytes | None) -> None:
        """Does what has to wait for the commit, such as writing the file."""
        state = change.state
        self.remembered[state.id] = state
        if change.wants_notify and self.notifies:
            launch_notifier(self.root, self.database)
        is_past_baseline = state.ending.ended or state.proof.baseline != before.proof.baseline
        if is_past_baseline and self.database.has(state.ending.replaces):
            self._settle_replaced(state)
        has_moved = state.file != before.file or state.owner.directory != before.owner.directory
        if has_moved or (state.ending.ended and not before.ending.ended):
            OutputFiles(file_of(before), Path(before.owner.directory)).remove()
        leaves_file = state.document.problem or state.ending.ended or change.leaves_file
        if data is None or leaves_file:
            return
        # A save that has landed meanwhile may hold the message back, so it is taken in at once.
        if change.writes_file_later and _still_holds(file_of(state), data):
            self._owed[state.id] = (state.document.text, data)
            self.defer(state.id, lambda _: None)  # so that `flush` makes a change
        else:
            self._owed.pop(state.id, None)
            self._write(state, data)

    def _settle_replaced(self, state: LoopState) -> None:
        """A start that is refused, as for a typo in a check, must not cost the loop before it."""
        old = self.database.state(state.ending.replaces)
        if not old.ending.may_return:
            return
        is_free = state.loop.reason == Reason.REFUSED and not self.of_session(old.loop.session)
        is_back = is_free and disk.replace(file_of(old), None, old.document.text.encode())

        def settle(replaced: LoopState) -> None:
            replaced.ending.may_return = False
            replaced.ending.ended = not is_back

        self.amend(old.id, settle)

    def _write(self, state: LoopState, old: bytes) -> None:
        data = state.document.text.encode()
        if data == old:
            return
        self._written[state.file] = data  # first, since the watcher's thread may see the write
        try:
            is_written = disk.replace(file_of(state), old, data)
        except OSError as error:
            # The person could no longer see where the loop stands. A later change writes again.
            cause = f"{state.file} can't be written: {error.strerror}"
            if state.loop.active:
                self.change(state.id, lambda change: stopping.stop(change, Reason.ERROR, cause))
            return
        if not is_written:
            self.refresh(state.id)

    def _render(self, change: Change) -> None:
        state = change.state
        document = state.document
        document.revision += 1
        # A later save is compared with the loop, so it must be what the text says, order and all.
        document.text, state.loop = statefile.rewritten(
            document.text, change.in_text, state.loop, document.revision
        )
        change.leaves_file = False
        change.keep_version()


def _still_holds(file: Path, data: bytes) -> bool:
    with suppress(OSError):
        return disk.read(file) == data
    return False


class Part:
    """A group of the changes that can be made to a project's loops. `Controller` has them all."""

    def __init__(self, loops: LoopStore) -> None:
        self._loops = loops
        self._database = loops.database
        self._root = loops.root


S = TypeVar("S", bound=Part)


def changing(
    method: Callable[Concatenate[S, Change, P], T],
) -> Callable[Concatenate[S, int, P], T | None]:
    """Makes a method of a `Part` one change. Callers give a loop's id in the change's place."""

    def commit(part: S, loop: int, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        return part._loops.change(loop, lambda change: method(part, change, *args, **kwargs))

    return commit


def launch_notifier(root: Path, database: Database) -> subprocess.Popen[bytes]:
    """Starts the process that runs the project's pending notify commands."""
    module = "autoloop.session.notify"
    command = [sys.executable, "-E", "-P", "-m", module, str(root), str(database.path.parent)]
    silent = subprocess.DEVNULL
    # It is to outlive a run, so it does not bear the run's mark.
    environment = {name: value for name, value in os.environ.items() if name != FAMILY_MARK}
    process = subprocess.Popen(
        command, env=environment, stdin=silent, stdout=silent, stderr=silent, **DETACHED
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _farewells(database: Database) -> dict[str, Notice]:
    """For each store that has the only copy of a task's work, words what to say if it goes."""
    farewells = {}
    for state in database.with_work_set_aside():
        set_aside = mode_of(state).summary().set_aside
        for loop in {loop for loop, _ in set_aside}:
            if database.has(loop):
                tasks = [task for holder, task in set_aside if holder == loop]
                token = database.state(loop).token
                farewells[token] = notices.checkpoints_deleted(loop, state.project, tasks)
    return farewells


def _delete_old_checkpoints(
    database: Database, started: LoopState, forgotten: Collection[str], farewells: dict[str, Notice]
) -> None:
    """Works in the background, since it may take long. The `started` loop's person is told."""

    def announce(token: str) -> None:
        # The caller may close its connection meanwhile. What can't be announced is not deleted.
        with closing(Database(database.path.parent)) as own, own.transaction():
            session = started.loop.session
            own.add_notice(started.id, started.root, session, farewells[token], "toast", "line")

    def prune() -> None:
        with suppress(sqlite3.Error):
            disk_quota.prune(folder, forgotten, live, KEPT_DAYS, farewells, announce)

    live = [state.token for state in database.all_live()]
    folder = database.checkpoint_folder
    if folder.exists():
        threading.Thread(target=prune, name="pruning", daemon=True).start()
