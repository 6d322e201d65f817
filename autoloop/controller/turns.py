"""What a host reports about a loop's session, and the message that follows."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from autoloop.controller.draft import Draft
from autoloop.controller.loops import Loops
from autoloop.core import notices, prompts
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.progress import Shown
from autoloop.core.rules import Circumstances, Continue, Stop, Wait, Why, decide
from autoloop.core.text import digest
from autoloop.core.turn import Ending, Job, Mark, Reading, Turn
from autoloop.store.entry import Entry, Phase, Seat, Send

# How long a host may sit idle after a message before the message counts as lost.
START_SECONDS = 5
_SEND_TRIES = 3
# A shorter debounce passes before anyone wonders why nothing happens.
_NOTICEABLE_SECONDS = 5


@dataclass(frozen=True)
class Later:
    """Nothing to send now. Look again after this long at the latest."""

    seconds: float
    is_debounce: bool = False


class Turns:
    def __init__(self, loops: Loops, clock: Callable[[], float] = time.time) -> None:
        self._loops = loops
        self.clock = clock

    def observe(self, loop: int, reading: Reading) -> None:
        """Decides the turn that an idle session has finished, unless it is decided already."""
        self._loops.change(loop, lambda draft: self._observe(draft, reading))

    def next_send(
        self, loop: int, name_message: Callable[[str], str], *, idle: bool
    ) -> Send | Later | None:
        """Records the message that is due, if one is. `name_message` makes an id from a digest."""
        step = self._loops.change(loop, lambda draft: self._next(draft, name_message, idle))
        # A save or a command may have landed while the message was being recorded.
        entry = self._loops.record.entry(loop)
        may_send = entry.loop.active and not entry.problem
        return step if may_send else Later(START_SECONDS) if isinstance(step, Send) else step

    def sent(self, loop: int, send: Send) -> None:
        def confirm(draft: Draft) -> None:
            if draft.entry.unconfirmed == send:
                _confirm(draft.entry)

        self._loops.change(loop, confirm)

    def failed(self, loop: int, error: str) -> None:
        self._loops.change(loop, lambda draft: draft.halt(Reason.ERROR, error))

    def compacting(self, loop: int, reading: Reading) -> str:
        """Saves the progress of the turn so far, and returns what must outlive the compaction."""

        def freeze(draft: Draft) -> str:
            entry = draft.entry
            if reading.found:
                _confirm(entry)
            if reading.turn and not entry.unconfirmed and entry.phase is not Phase.STOPPED:
                draft.save_progress(reading.turn)
            if entry.phase is Phase.STOPPED:
                entry.recap = ""  # a resume brings the task in again
            else:
                # A continuation that the agent has not answered yet may go with the summary.
                why = entry.why if reading.turn is None else None
                entry.recap = prompts.after_compaction(entry.loop, entry.file, entry.own_steps, why)
            return entry.recap

        return self._loops.change(loop, freeze) or ""

    def session_deleted(self, loop: int) -> None:
        self._loops.change(loop, lambda draft: draft.stop(Reason.SESSION_DELETED))

    def host_lost(self, loop: int) -> None:
        self._loops.change(loop, lambda draft: draft.halt(Reason.HOST_RESTARTED))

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
            if was_cut_off and host_resumed:
                draft.activate()
                entry.phase = Phase.WORKING
                _confirm(entry)
                draft.tell(Notice("The host restarted and resumed the turn. The loop goes on."))
                return
            turn = reading.turn
            if was_cut_off and reading.found and turn and Mark.INPUT not in turn.events:
                draft.save_progress(turn)
            draft.halt(Reason.HOST_RESTARTED)

        self._loops.change(loop, inherit)

    def _observe(self, draft: Draft, reading: Reading) -> None:
        entry, turn = draft.entry, reading.turn
        if reading.found:
            _confirm(entry)
        if entry.phase is Phase.ASKED or entry.unconfirmed:
            return
        if turn is None or draft.record.is_decided(entry.id, turn.id):
            if entry.phase is Phase.WAITING and self.clock() >= entry.wait_until:
                entry.phase = Phase.DUE
            return
        if entry.phase is Phase.STOPPED:
            if Mark.INPUT in turn.events and not entry.reminded:
                entry.reminded = True
                draft.tell(notices.still_paused(entry.loop))
            return
        draft.save_progress(turn)
        if not entry.loop.active:
            self._close_turn(draft, turn, entry.loop.reason, Phase.STOPPED)
        elif not (entry.problem and turn.ending is Ending.FINISHED):
            self._decide(draft, turn)

    def _decide(self, draft: Draft, turn: Turn) -> None:
        entry = draft.entry
        jobs, slow_jobs = self._sort_jobs(entry, turn)
        known = Circumstances(
            entry.first_turn, entry.started_planning, jobs, entry.own_steps, entry.shown
        )
        match decide(entry.loop, turn, known):
            case Wait(jobs):
                if entry.phase is not Phase.WAITING or set(jobs) - set(entry.jobs):
                    entry.wait_until = self.clock() + notices.JOB_WAIT_MINUTES * 60
                    draft.tell(notices.waiting([job.name for job in jobs]))
                entry.phase, entry.jobs = Phase.WAITING, jobs
            case Stop(reason, detail):
                self._close_turn(draft, turn, reason, Phase.STOPPED)
                draft.stop(reason, detail)
            case Continue(why):
                self._close_turn(draft, turn, why or "continue", Phase.DUE)
                entry.why, entry.jobs = why, slow_jobs
                if (seconds := self._debounce_left(entry)) >= _NOTICEABLE_SECONDS:
                    draft.tell(notices.debouncing(seconds))

    def _sort_jobs(self, entry: Entry, turn: Turn) -> tuple[tuple[Job, ...], tuple[Job, ...]]:
        """The jobs still worth waiting for, and those whose time ran out just now."""
        awaited = entry.jobs if entry.phase is Phase.WAITING else ()
        running = awaited if turn.jobs is None else turn.jobs
        is_late = self.clock() >= entry.wait_until
        slow = tuple(job for job in running if is_late and job in awaited)
        entry.outwaited += tuple(job.id for job in slow)
        return tuple(job for job in running if job.id not in entry.outwaited), slow

    def _close_turn(self, draft: Draft, turn: Turn, decision: str, phase: Phase) -> None:
        entry = draft.entry
        draft.record.add_decision(entry.id, turn.id, decision)
        entry.cursor, entry.phase = turn.id, phase
        entry.started_planning &= turn.planning
        entry.first_turn &= turn.ending is not Ending.FINISHED and not turn.used_tools

    def _debounce_left(self, entry: Entry) -> float:
        debounce = entry.loop.debounce_ms / 1000
        elapsed = self.clock() - entry.sent_at
        return debounce - elapsed if elapsed >= 0 else 0  # below 0, the clock was set back

    def _next(
        self, draft: Draft, name_message: Callable[[str], str], idle: bool
    ) -> Send | Later | None:
        entry = draft.entry
        if entry.problem and entry.loop.active:
            return None
        if entry.phase is Phase.ASKED:
            return self._record_send(draft, name_message)
        if not idle or entry.phase is Phase.STOPPED:
            return None
        if entry.phase is Phase.WAITING:
            return Later(max(entry.wait_until - self.clock(), 0))
        if entry.phase is Phase.WORKING:
            return self._no_turn_yet(draft)
        if entry.loop.at_limit:
            draft.stop(Reason.MAX_ITERATIONS)
            return None
        if (seconds := self._debounce_left(entry)) > 0:
            return Later(seconds, is_debounce=True)
        return self._record_send(draft, name_message)

    def _no_turn_yet(self, draft: Draft) -> Send | Later | None:
        entry = draft.entry
        if 0 <= (elapsed := self.clock() - entry.sent_at) < START_SECONDS:
            return Later(START_SECONDS - elapsed)
        if entry.unconfirmed and entry.loop.active and entry.tries < _SEND_TRIES:
            entry.tries, entry.sent_at = entry.tries + 1, self.clock()
            return entry.unconfirmed
        draft.halt(Reason.ERROR, "The host was sent a message but started no turn.")
        return None

    def _record_send(self, draft: Draft, name_message: Callable[[str], str]) -> Send:
        entry = draft.entry
        if entry.phase is Phase.DUE or entry.why is Why.RESUMED:
            draft.set(iteration=entry.loop.iteration + 1)
        loop = entry.loop
        if entry.cursor:
            label = notices.iteration(loop, entry.why)
            draft.log(Notice(label))
            text = prompts.continuation(
                loop,
                entry.file,
                own_steps=entry.own_steps,
                shown=entry.shown,
                why=entry.why,
                slow_jobs=[job.name for job in entry.jobs],
            )
        else:
            label = notices.started(loop, entry.file, "Resumed" if entry.why else "Started")
            text = prompts.opening(loop, entry.file, entry.own_steps)
        # The cursor names the turn that this message follows.
        identity = f"{loop.session} {entry.id} {entry.revision} {entry.cursor}"
        message = name_message(digest(identity))
        shows = Shown.everything(loop, entry.own_steps)
        send = Send(message, text, label, shows, opens=not entry.cursor)
        entry.phase, entry.cursor, entry.jobs = Phase.WORKING, message, ()
        entry.unconfirmed, entry.tries, entry.sent_at = send, 1, self.clock()
        return send


def _confirm(entry: Entry) -> None:
    if entry.unconfirmed:
        entry.shown, entry.unconfirmed = entry.unconfirmed.shows, None
