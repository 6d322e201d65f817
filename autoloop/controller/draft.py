"""One loop while it is being changed, and the changes that several callers share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from autoloop.core import notices
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.progress import Shown, with_progress
from autoloop.core.rules import Why
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.store.entry import Entry, Phase
from autoloop.store.record import ErrandKind, Record


class Draft:
    def __init__(self, entry: Entry, record: Record) -> None:
        self.entry = entry
        self.record = record
        # What `entry.text` says, which lags behind `entry.loop` until the draft is saved.
        self.in_text = entry.loop
        self.text_is_stale = False
        self.restore_file = False

    def set(self, **changes: Any) -> None:
        self.entry.loop = replace(self.entry.loop, **changes)

    def tell(self, notice: Notice, *first: ErrandKind) -> None:
        lasting: tuple[ErrandKind, ...] = ("line",) if notice.lasting else ()
        self.log(notice, *first, "toast", *lasting)

    def log(self, notice: Notice, *errands: ErrandKind) -> None:
        entry = self.entry
        self.record.add_notice(entry.root, entry.loop.session, entry.id, notice, *errands)

    def save_progress(self, turn: Turn) -> None:
        """A turn is read again while it waits, and that must not undo a person's edit."""
        entry = self.entry
        replies = [(digest(f"{entry.cursor} {reply}"), reply) for reply, _ in turn.replies]
        new = [reply for name, reply in replies if name not in entry.replies_saved]
        entry.replies_saved = tuple(dict.fromkeys(name for name, _ in replies))
        entry.loop = with_progress(entry.loop, new, entry.own_steps, entry.shown)
        entry.own_steps = tuple(step for step in entry.own_steps if step in entry.loop.next_steps)

    def stop(self, reason: Reason, detail: str = "", *, interrupt: bool = False) -> None:
        """Stops the loop. A turn that is under way may finish, and its progress is still saved."""
        entry = self.entry
        self.set(active=False, reason=reason.value)
        entry.detail = notices.stop_detail(reason, detail)
        entry.ended = reason.is_final
        entry.reminded = False
        if entry.phase is not Phase.WORKING:
            entry.phase = Phase.STOPPED
        if entry.ended:
            self.record.drop_errands(entry.id)
        first: tuple[ErrandKind, ...] = ("interrupt",) if interrupt else ()
        self.tell(notices.stopped(entry.loop, reason, entry.detail), *first)

    def halt(self, reason: Reason, detail: str = "") -> None:
        """Stops a loop whose turn is over or lost. One that is already stopped keeps its reason."""
        self.entry.phase, self.entry.unconfirmed = Phase.STOPPED, None
        if self.entry.loop.active:
            self.stop(reason, detail)

    def activate(self) -> None:
        self.record.drop_errands(self.entry.id)  # news of the stop would now mislead
        self.set(active=True, reason="")
        self.entry.detail = ""

    def resume(self, remark: str = "") -> None:
        entry, loop = self.entry, self.entry.loop
        self.activate()
        if entry.phase is Phase.WORKING:
            self.tell(Notice(f"Resumed at iteration {loop.count}."))
            return
        if loop.at_limit:
            self.set(max_iterations=loop.iteration + max(entry.allowance, 1))
        # Anything may have been said in the session since, so the task and rules go in again.
        entry.phase, entry.why, entry.shown = Phase.ASKED, Why.RESUMED, Shown()
        entry.jobs = ()
        echo = notices.started(entry.loop, entry.file, "Resumed")
        self.tell(Notice(f"{echo}\n{remark}".strip()))
