"""Keeps each loop's state file and its entry in the record in step."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from autoloop.controller.draft import Draft
from autoloop.controller.hand_edits import absorb
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.store import disk, project, statefile
from autoloop.store.entry import Entry
from autoloop.store.record import Record

T = TypeVar("T")
_TRIES = 20


class _SavedMeanwhileError(Exception):
    pass


class Loops:
    def __init__(self, root: Path, record: Record) -> None:
        self.root = root
        self.record = record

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
                        return None
                    result, found = self._apply(entry, operation)
            except _SavedMeanwhileError:
                continue
            wanted = entry.text.encode()
            is_outdated = found not in (None, wanted) and not (entry.problem or entry.ended)
            if is_outdated and not disk.replace(entry.path, found, wanted):
                self.refresh(loop)
            return result
        raise AutoloopError(f"{entry.file} keeps changing. Stop whatever writes it and try again.")

    def create(self, entry: Entry, found: bytes | None, prepare: Callable[[Draft], None]) -> None:
        """Records a new loop and writes its file over `found`. Call it inside a transaction."""
        draft = Draft(entry, self.record)
        prepare(draft)
        project.hide_from_git(self.root)
        self._render(draft)
        self.record.save(entry)
        if not disk.replace(entry.path, found, entry.text.encode()):
            raise AutoloopError(f"{entry.file} was saved just now. Try again.")

    def _apply(self, entry: Entry, operation: Callable[[Draft], T]) -> tuple[T, bytes | None]:
        before = copy.copy(entry)
        is_known_bad = entry.problem or entry.loop.reason == Reason.FILE_REMOVED
        found = disk.read(entry.path) if is_known_bad else disk.read_patiently(entry.path)
        draft = Draft(entry, self.record)
        absorb(draft, found)
        result = operation(draft)
        if entry.ended:
            if found is not None and not disk.remove(entry.path, found):
                raise _SavedMeanwhileError
            if found and entry.problem:  # what the person typed stays in the record
                entry.text = found.decode(errors="replace")
        elif draft.text_is_stale or entry.loop != draft.in_text:
            self._render(draft)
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
