"""Keeps each loop's state file and its state in the record in step. The only writer of either."""

from __future__ import annotations

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from autoloop import statefile
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.world import Owner, Traits
from autoloop.loop import clearing_out
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.hand_edits import absorb, hold
from autoloop.loop.state import LoopState
from autoloop.session import notify
from autoloop.statefile import disk
from autoloop.system import clock
from autoloop.system.masking import masked
from autoloop.system.process import is_alive
from autoloop.workspace import env_files, project, worktrees
from autoloop.workspace.project import file_of

T = TypeVar("T")
_TRIES = 100
# The fields that quote an agent, a provider or a check. What the person set has to stay as it is.
_FROM_OUTSIDE = {
    "ending": ("detail",),
    "progress": ("todos", "unchecked", "left_out"),
    "waiting": ("delay", "background"),
    "work": ("closing", "hook_said", "undone"),
    "guards": ("refused_prompt", "refused"),
    "proof": ("baseline", "evidence", "results", "ruling", "weakened", "reviews", "own_runs"),
}


class LoopStore:
    def __init__(self, root: Path, database: Database) -> None:
        self.root = root
        self.database = database
        self.clock: Callable[[], float] = time.time
        # In a service: whose loops it drives and keeps the time of, and what their host takes.
        self.owner: Owner | None = None
        self.host = Traits()
        # Off in a process that is about to be stopped along with all that it started.
        self.notifies = True
        # Each live loop as this process last saw it, in case the record is lost.
        self.remembered: dict[int, LoopState] = {}
        # What this process last wrote to each state file.
        self._written: dict[str, bytes] = {}
        self._deferred: dict[int, list[Callable[[Change], None]]] = defaultdict(list)

    def recorded(self) -> list[LoopState]:
        """The live loops, without a look at their files."""
        return self.database.live(self.root)

    def of_session(self, session: str) -> LoopState | None:
        """The newest, since a `construct` may run beside the session's stopped loop."""
        return {state.loop.session: state for state in self.recorded()}.get(session)

    def synced(self) -> list[LoopState]:
        """The live loops, with hand edits taken in, and paused if their host has gone."""

        def notice_lost_host(change: Change) -> None:
            if not is_alive(change.state.owner.host):
                change.state.saving.lose_sight()
                change.halt(Reason.HOST_RESTARTED)

        for state in self.recorded():
            self.change(state.id, notice_lost_host)
        return self.recorded()

    def unknown_files(self) -> list[str]:
        """State files that no loop on this machine wrote. They drive nothing."""
        known = {state.file for state in self.recorded()}
        return [file for file in project.state_files(self.root) if file not in known]

    def listener_for(self, state: LoopState) -> Owner | None:
        """The open host that could go on in the loop's session, if there is one."""
        own = state.owner
        here = [owner for owner in self.database.listeners() if owner.directory == own.directory]
        # A session that has a transcript file is open in one process, and no other knows it.
        alike = [
            one for one in here if own.kind in ("", one.kind) and not state.delivery.transcript
        ]
        return next(filter(own.is_same, here), alike[-1] if alike else None)

    def has_news(self) -> bool:
        """After the state files have changed: False if this process did it, and all is said."""

        def is_own(state: LoopState) -> bool:
            is_going = state.loop.active and not state.document.problem
            written = self._written.get(state.file)
            return is_going and disk.read(file_of(state)) == written == state.document.text.encode()

        try:
            live = self.recorded()
            return not (live and all(map(is_own, live))) or bool(self.database.outbox(self.root))
        except (OSError, sqlite3.Error):
            return True

    def refresh(self, loop: int) -> LoopState:
        self.change(loop, lambda _: None, with_deferred=False)
        return self.database.state(loop)

    def defer(self, loop: int, operation: Callable[[Change], None]) -> None:
        """For news that is not worth a write of its own, and that a transcript has too."""
        self._deferred[loop].append(operation)

    def forget(self) -> list[LoopState]:
        """Gives up what it remembers of a record that is lost."""
        remembered = list(self.remembered.values())
        self.remembered = {}
        self._deferred.clear()
        return remembered

    def flush(self) -> None:
        for loop in list(self._deferred):
            self.change(loop, lambda _: None)

    def change(
        self, loop: int, operation: Callable[[Change], T], *, with_deferred: bool = True
    ) -> T | None:
        """Reads the file afresh, applies `operation`, and commits. None if the loop has ended.

        The record is committed before the file is written. If the write never happens, because of
        a crash or because a person saved first, the file merely has an old revision, and is merged
        like any save from a stale buffer.
        """
        found: dict[str, Any] = {}
        for _ in range(_TRIES):
            before = self.database.state(loop)
            if before.ending.ended:
                self.remembered.pop(loop, None)
                self._deferred.pop(loop, None)
                return None
            change = Change(before.copy(), self.database, self.clock(), self.host, found)
            data = self._take_in_file(change)
            for earlier in self._deferred.get(loop, ()) if with_deferred else ():
                earlier(change)
            result = operation(change)
            self._finish(change, before, data)
            if self._commit(change, before, data):
                if with_deferred:
                    self._deferred.pop(loop, None)
                self._follow_up(change, before, data)
                return result
        raise AutoloopError(f"{before.file} keeps changing. Stop whatever writes it and try again.")

    def amend(self, loop: int, operation: Callable[[LoopState], None]) -> None:
        """For what the state file does not show, also after the loop has ended. Nothing slow."""
        with self.database.transaction():
            state = self.database.state(loop)
            operation(state)
            self.database.save(state)

    def create(
        self, state: LoopState, data: bytes | None, prepare: Callable[[Change], None]
    ) -> None:
        """Writes a new loop's file over `data`, and then records the loop."""
        change = Change(state, self.database, self.clock(), self.host, {})
        state.meter.started_at = state.meter.touched_at = change.now
        env_files.search(self.root, Path(state.project))
        prepare(change)
        project.hide_from_git(self.root)
        self._render(change)
        if not disk.replace(path := file_of(state), data, text := state.document.text.encode()):
            raise AutoloopError(f"{state.file} was saved just now. Try again.")
        try:
            with self.database.transaction():
                own = self.of_session(state.loop.session)
                is_taken = any(one.file == state.file for one in self.recorded())
                if is_taken or (own and (own.loop.active or not state.is_one_off)):
                    raise AutoloopError("Another loop was started here just now. Try again.")
                state.id = self.database.next_id()
                self._save(change)
                farewells = clearing_out.farewells(self.database)
                forgotten = self.database.prune(self.root, change.now)
        except Exception:
            disk.remove(path, text) if data is None else disk.replace(path, text, data)
            raise
        clearing_out.begin(self.database, state, forgotten, farewells)

    def _take_in_file(self, change: Change) -> bytes | None:
        state = change.state
        if self.owner and state.owner.is_same(self.owner):
            for sleep in clock.sleeps():
                change.allow_for(sleep)
        if state.worktree and not (state.loop.active or worktrees.is_there(Path(state.root))):
            return None  # why it stopped still holds once its worktree is made again
        is_known_bad = state.document.problem or state.loop.reason == Reason.FILE_REMOVED
        try:
            data = (disk.read if is_known_bad else disk.read_patiently)(file_of(state))
        except OSError as error:
            hold(change, f"{state.file} can't be read: {error.strerror}.")
            return None
        absorb(change, data)
        return data

    def _finish(self, change: Change, before: LoopState, data: bytes | None) -> None:
        state = change.state
        if state.ending.ended:
            if data and state.document.problem:  # what the person typed stays in the record
                state.document.text = data.decode(errors="replace")
        elif change.text_is_stale or state.loop != change.in_text:
            self._render(change)
        for name, fields in _FROM_OUTSIDE.items():
            part = getattr(state, name)
            old = getattr(before, name)
            for field in (field for field in fields if getattr(part, field) != getattr(old, field)):
                setattr(part, field, masked(getattr(part, field)))

    def _commit(self, change: Change, before: LoopState, data: bytes | None) -> bool:
        """False if a save or another process got there first.

        A file that has to go or come does so first, so that a save which lands meanwhile is seen.
        """
        state = change.state
        text = change.state.document.text.encode()
        if state == before and not change.writes:
            return True
        moves = state.file != before.file and data is not None
        goes = data is not None and (state.ending.ended or moves)
        comes = moves or (change.restores_file and data is None)
        with suppress(OSError):  # a file that can't be deleted stays behind, and drives nothing
            if goes and not disk.remove(file_of(before), data or b""):
                return False
        is_saved = False
        has_come = False
        try:
            if not comes or (has_come := disk.replace(file_of(state), None, data or text)):
                with self.database.transaction():
                    is_first = self.database.state(state.id) == before
                    if is_first:
                        self._save(change)
                is_saved = is_first
        finally:
            if has_come and not is_saved:
                disk.remove(file_of(state), data or text)
            if goes and not is_saved and not self.database.state(state.id).ending.ended:
                disk.replace(file_of(before), None, data or b"")
        return is_saved

    def _save(self, change: Change) -> None:
        for write in change.writes:
            write()
        change.writes.clear()  # they refer to the change, which would linger with its file's text
        self.database.save(change.state)

    def _follow_up(self, change: Change, before: LoopState, data: bytes | None) -> None:
        state = self.remembered[before.id] = change.state
        if change.wants_notify and self.notifies:
            notify.launch(self.root, self.database)
        is_past_baseline = state.ending.ended or state.proof.baseline != before.proof.baseline
        if is_past_baseline and self.database.has(state.ending.replaces):
            self._settle_replaced(state)
        if data is not None and not (
            state.document.problem or state.ending.ended or change.leaves_file
        ):
            self._write(state, data)

    def _settle_replaced(self, state: LoopState) -> None:
        """A start that is refused, as for a typo in a check, must not cost the loop before it."""
        old = self.database.state(state.ending.replaces)
        if not old.ending.may_return:
            return
        is_free = state.loop.reason == Reason.REFUSED and not self.of_session(old.loop.session)
        is_back = is_free and disk.replace(file_of(old), None, old.document.text.encode())

        def settle(old: LoopState) -> None:
            old.ending.may_return = False
            old.ending.ended = not is_back

        self.amend(old.id, settle)

    def _write(self, state: LoopState, old: bytes) -> None:
        data = state.document.text.encode()
        if data == old:
            return
        try:
            is_written = disk.replace(file_of(state), old, data)
        except OSError as error:
            # The person could no longer see where the loop stands. A later change writes again.
            cause = f"{state.file} can't be written: {error.strerror}"
            if state.loop.active:
                self.change(state.id, lambda change: change.stop(Reason.ERROR, cause))
            return
        if is_written:
            self._written[state.file] = data
        else:
            self.refresh(state.id)

    def _render(self, change: Change) -> None:
        state = change.state
        document = change.state.document
        document.revision += 1
        # A later save is compared with the loop, so it must be what the text says, order and all.
        asked = (document.text, change.in_text, state.loop, document.revision)
        document.text, state.loop = statefile.rewritten(*asked)
        change.leaves_file = False
        change.keep_version()
