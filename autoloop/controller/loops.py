"""Keeps each loop's state file and its entry in the record in step."""

from __future__ import annotations

import copy
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from autoloop.controller import notify
from autoloop.controller.draft import Draft
from autoloop.controller.hand_edits import absorb, hold
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.store import changes, clock, disk, project, statefile
from autoloop.store.entry import Entry, Seat
from autoloop.store.masking import masked
from autoloop.store.record import Record

T = TypeVar("T")
_TRIES = 20
# The fields that quote an agent, a provider or a check. What the person set has to stay as it is.
_FROM_OUTSIDE = {
    *("detail", "todos", "delay", "jobs", "refused_prompt", "refused"),
    *("unchecked", "left_out", "baseline", "evidence", "results", "ruling", "weakened"),
}


class _SavedMeanwhileError(Exception):
    pass


class Loops:
    def __init__(self, root: Path, record: Record) -> None:
        self.root = root
        self.record = record
        self.clock: Callable[[], float] = time.time
        # The seat whose loops this process drives, and so keeps the time of.
        self.seat: Seat | None = None
        # Whether that seat's host would pass a message on whole.
        self.fits: Callable[[str], bool] = lambda _: True
        # Off in a process that is about to be stopped along with all that it started.
        self.notifies = True
        # Each live loop as this process last saw it, in case the record is lost.
        self.remembered: dict[int, Entry] = {}
        # What this process last wrote to each state file.
        self._written: dict[str, bytes] = {}

    def recorded(self) -> list[Entry]:
        """The live loops, without a look at their files."""
        return self.record.live(self.root)

    def of_session(self, session: str) -> Entry | None:
        return next((entry for entry in self.recorded() if entry.loop.session == session), None)

    def fresh(self) -> list[Entry]:
        """The live loops, with hand edits taken in, and paused if their host has gone."""

        def notice_lost_host(draft: Draft) -> None:
            if not draft.entry.seat.host.is_alive():
                draft.halt(Reason.HOST_RESTARTED)

        for entry in self.recorded():
            self.change(entry.id, notice_lost_host)
        return self.recorded()

    def unknown_files(self) -> list[str]:
        """State files that no loop on this machine wrote. They drive nothing."""
        known = {entry.file for entry in self.recorded()}
        return [file for file in project.state_files(self.root) if file not in known]

    def listener_for(self, entry: Entry) -> Seat | None:
        """The open host that could go on in the loop's session, if there is one."""
        seats = [seat for seat in self.record.listeners() if seat.directory == entry.seat.directory]
        # A session that has a transcript file is open in one process, and no other knows it.
        alike = [s for s in seats if entry.seat.kind in ("", s.kind) and not entry.transcript]
        return next(filter(entry.seat.is_same, seats), alike[-1] if alike else None)

    def has_news(self) -> bool:
        """After the state files have changed: False if this process did it, and all is said."""

        def is_own(entry: Entry) -> bool:
            is_going = entry.loop.active and not entry.problem
            written = self._written.get(entry.file)
            return is_going and disk.read(entry.path) == written == entry.text.encode()

        try:
            live = self.recorded()
            return not (live and all(map(is_own, live))) or bool(self.record.errands(self.root))
        except (OSError, sqlite3.Error):
            return True

    def refresh(self, loop: int) -> Entry:
        self.change(loop, lambda _: None)
        return self.record.entry(loop)

    def change(self, loop: int, operation: Callable[[Draft], T]) -> T | None:
        """Reads the file afresh, applies `operation`, and saves. None if the loop has ended.

        The record is committed before the file is written. If the write never happens, because of
        a crash or because a person saved first, the file merely has an old revision, and is merged
        like any save from a stale buffer.
        """
        for _ in range(_TRIES):
            try:
                with self.record.transaction():
                    entry = self.record.entry(loop)
                    if entry.ended:
                        self.remembered.pop(loop, None)
                        return None
                    draft = Draft(entry, self.record, self.clock(), self.fits)
                    result, found = self._apply(draft, operation)
            except _SavedMeanwhileError:
                continue
            self.remembered[loop] = entry
            if draft.wants_notify and self.notifies:
                notify.launch(self.root, self.record)
            if found is not None and not (entry.problem or entry.ended or draft.leaves_file):
                self._write(entry, found)
            return result
        raise AutoloopError(f"{entry.file} keeps changing. Stop whatever writes it and try again.")

    def _write(self, entry: Entry, found: bytes) -> None:
        try:
            is_written = found == (data := entry.text.encode()) or disk.replace(
                entry.path, found, data
            )
        except OSError as error:
            # The person could no longer see where the loop stands. A later change writes again.
            cause = f"{entry.file} can't be written: {error.strerror}"
            if entry.loop.active:
                self.change(entry.id, lambda draft: draft.stop(Reason.ERROR, cause))
        else:
            if not is_written:
                self.refresh(entry.id)
            elif found != data:
                self._written[entry.file] = data

    def create(self, entry: Entry, found: bytes | None, prepare: Callable[[Draft], None]) -> None:
        """Records a new loop and writes its file over `found`. Call it inside a transaction."""
        draft = Draft(entry, self.record, self.clock(), self.fits)
        entry.started_at = entry.touched_at = draft.now
        entry.outset = changes.outset(self.root)
        prepare(draft)
        project.hide_from_git(self.root)
        self._render(draft)
        self.record.save(entry)
        if not disk.replace(entry.path, found, entry.text.encode()):
            raise AutoloopError(f"{entry.file} was saved just now. Try again.")

    def _apply(self, draft: Draft, operation: Callable[[Draft], T]) -> tuple[T, bytes | None]:
        entry = draft.entry
        before, found = copy.copy(entry), None
        is_known_bad = entry.problem or entry.loop.reason == Reason.FILE_REMOVED
        if self.seat and entry.seat.is_same(self.seat):
            for sleep in clock.sleeps():
                draft.allow_for(sleep)
        try:
            found = disk.read(entry.path) if is_known_bad else disk.read_patiently(entry.path)
        except OSError as error:
            hold(draft, f"{entry.file} can't be read: {error.strerror}.")
        else:
            absorb(draft, found)
        result = operation(draft)
        for name, value in vars(entry).items():
            if name in _FROM_OUTSIDE and value != getattr(before, name):
                setattr(entry, name, masked(value))
        if entry.ended:
            # A file that can't be deleted stays behind, and drives nothing.
            with suppress(OSError):
                if found is not None and not disk.remove(entry.path, found):
                    raise _SavedMeanwhileError
            if found and entry.problem:  # what the person typed stays in the record
                entry.text = found.decode(errors="replace")
        elif draft.text_is_stale or entry.loop != draft.in_text:
            self._render(draft)
            draft.leaves_file = False
        restore = draft.restore_file and found is None
        if restore and not disk.replace(entry.path, None, entry.text.encode()):
            raise _SavedMeanwhileError
        if entry != before:
            self.record.save(entry)
        return result, found

    def _render(self, draft: Draft) -> None:
        entry = draft.entry
        entry.revision += 1
        entry.text = statefile.render(entry.text, draft.in_text.task, entry.loop, entry.revision)
        # A later save is compared with this, so it must be what the text says, order and all.
        entry.loop = statefile.parse(entry.text, entry.loop).loop
        self.record.keep_version(entry.id, entry.revision, entry.text, by_hand=False)
