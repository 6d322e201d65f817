"""What becomes of a loop when its session, its host or its record fails."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from autoloop.controller import sending
from autoloop.controller.draft import Draft
from autoloop.controller.loops import Loops
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.turn import Mark, Reading
from autoloop.store.entry import Entry, Phase, Seat


class Recovery:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops

    def failed(self, loop: int, error: str) -> None:
        self._loops.change(loop, lambda draft: draft.halt(Reason.ERROR, error))

    def session_deleted(self, loop: int) -> None:
        self._loops.change(loop, lambda draft: draft.stop(Reason.SESSION_DELETED))

    def host_lost(self, loop: int, detail: str = "") -> None:
        self._loops.change(loop, lambda draft: draft.halt(Reason.HOST_RESTARTED, detail))

    def keep_transcript(self, loop: int, path: str) -> None:
        self._loops.change(loop, lambda draft: setattr(draft.entry, "transcript", path))

    def take_seat(self, loop: int, seat: Seat) -> None:
        """Gives a stopped loop whose host has gone to one that was already running."""

        def take(draft: Draft) -> None:
            entry = draft.entry
            if not entry.seat.host.is_alive():
                entry.seat = seat
                if entry.phase is Phase.WORKING:
                    draft.halt(Reason.HOST_RESTARTED)

        self._loops.change(loop, take)

    def inherit(self, loop: int, seat: Seat, reading: Reading, *, host_resumed: bool) -> None:
        """Gives a loop whose host has gone to a new one. It stays paused unless `host_resumed`."""

        def inherit(draft: Draft) -> None:
            entry = draft.entry
            if entry.seat.host.is_alive():
                return
            entry.seat = seat
            was_cut_off = entry.loop.active or entry.loop.reason == Reason.HOST_RESTARTED
            if was_cut_off and host_resumed and not entry.unaccepted:
                draft.stop_clock(entry.touched_at)
                draft.activate()
                entry.phase = Phase.WORKING
                sending.confirm(entry)
                draft.tell(Notice("The host restarted and resumed the turn. The loop goes on."))
                return
            turn = reading.turn
            if was_cut_off and reading.found and turn and Mark.INPUT not in turn.events:
                draft.save_progress(turn)
            draft.halt(Reason.HOST_RESTARTED)

        self._loops.change(loop, inherit)

    def restore(self, remembered: Iterable[Entry]) -> None:
        """Puts loops that a host still remembers into a new record, paused."""
        record = self._loops.record
        for old in remembered:
            with record.transaction():
                if old.file not in self._loops.unknown_files():
                    continue
                entry = replace(old, id=record.next_id())
                record.save(entry)
                record.keep_version(entry.id, entry.revision, entry.text, by_hand=False)
            self.failed(entry.id, f"The private record was damaged or deleted: {record.path}")
