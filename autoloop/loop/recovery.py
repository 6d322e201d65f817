"""What becomes of a loop when its session, its host or its record fails."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.turn import TranscriptSlice, TurnMark
from autoloop.core.world import Owner
from autoloop.loop import progress, sending, stopping, terms
from autoloop.loop.change import Change
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.store import Part, changing
from autoloop.system.process import is_alive


class Recovery(Part):
    @changing
    def failed(self, change: Change, error: str) -> None:
        stopping.halt(change, Reason.ERROR, error)

    @changing
    def session_deleted(self, change: Change) -> None:
        stopping.stop(change, Reason.SESSION_DELETED)

    @changing
    def host_lost(self, change: Change, detail: str = "") -> None:
        stopping.halt(change, Reason.HOST_RESTARTED, detail)

    @changing
    def take_ownership(self, change: Change, owner: Owner) -> None:
        """Gives a stopped loop whose host has gone to a host that was already running."""
        state = change.state
        if not is_alive(state.owner.host):
            state.owner = owner
            state.saving.lose_sight()
            if state.phase is Phase.WORKING:
                stopping.halt(change, Reason.HOST_RESTARTED)

    @changing
    def inherit(
        self, change: Change, owner: Owner, reading: TranscriptSlice, *, host_resumed: bool
    ) -> None:
        """Gives a loop whose host has gone to a new one. It stays paused unless `host_resumed`."""
        state = change.state
        if is_alive(state.owner.host):
            return
        state.owner = owner
        state.saving.lose_sight()
        was_cut_off = state.loop.active or state.loop.reason == Reason.HOST_RESTARTED
        if was_cut_off and host_resumed and not (terms.unaccepted(state) or state.lacks_sandbox):
            state.meter.stop_clock(state.meter.touched_at)
            stopping.activate(change)
            state.go(Event.HOST_RESUMED)
            state.saving.begin_turn()
            sending.confirm(state)
            change.tell(Notice("The host restarted and resumed the turn. The loop goes on."))
            return
        turn = reading.turn
        if was_cut_off and reading.found and turn and TurnMark.INPUT not in turn.events:
            progress.save(change, turn)
        stopping.halt(change, Reason.HOST_RESTARTED)

    def restore(self, remembered: Iterable[LoopState]) -> None:
        """Puts loops that a host still remembers into a new record, paused."""
        database = self._database
        for old in remembered:
            with database.transaction():
                if old.file not in self._loops.unknown_files():
                    continue
                state = replace(old, id=database.next_id(), ending=replace(old.ending, replaces=0))
                database.save(state)
                document = state.document
                database.keep_version(state.id, document.revision, document.text, by_hand=False)
            self.failed(state.id, f"The private record was damaged or deleted: {database.path}")
