"""One loop while it is being changed, and the changes that several callers share."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from autoloop.controller import status
from autoloop.core import budget, notices
from autoloop.core.budget import Spent, Usage
from autoloop.core.decisions import Why
from autoloop.core.guards import Streaks
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.progress import Shown, with_progress
from autoloop.core.settings import LOCKED, Source
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.store import changes
from autoloop.store.entry import Delay, Entry, Phase
from autoloop.store.record import ErrandKind, Record


class Draft:
    def __init__(self, entry: Entry, record: Record, now: float) -> None:
        self.entry = entry
        self.record = record
        self.now = now
        # What `entry.text` says, which lags behind `entry.loop` until the draft is saved.
        self.in_text = entry.loop
        self.text_is_stale = False
        self.restore_file = False
        self.wants_notify = False

    @property
    def spent(self) -> Spent:
        return self.entry.spent(self.now)

    @property
    def local_time(self) -> datetime:
        return datetime.fromtimestamp(self.now).astimezone()

    def set(self, **values: Any) -> None:
        self.entry.loop = replace(self.entry.loop, **values)

    def choose(self, chosen: dict[str, Any], sources: dict[str, str] | None = None) -> None:
        """Sets options as the person's choice, so that a resume at a limit grants that much."""
        entry = self.entry
        self.set(**chosen)
        entry.allowances = entry.allowances | chosen
        entry.sources = entry.sources | (sources or dict.fromkeys(chosen, Source.LOOP.value))

    def lock(self) -> None:
        self.entry.lock = {
            setting.field: getattr(self.entry.loop, setting.field) for setting in LOCKED
        }

    def tell(self, notice: Notice, *first: ErrandKind) -> None:
        lasting: tuple[ErrandKind, ...] = ("line",) if notice.lasting else ()
        self.log(notice, *first, "toast", *lasting)

    def call_person(self, notice: Notice, *first: ErrandKind) -> None:
        """Tells the person, and runs their notify command."""
        self.wants_notify = bool(self.entry.lock["notify"])
        notify: tuple[ErrandKind, ...] = ("notify",) if self.wants_notify else ()
        self.tell(notice, *first, *notify)

    def log(self, notice: Notice, *errands: ErrandKind) -> None:
        entry = self.entry
        self.record.add_notice(entry.root, entry.loop.session, entry.id, notice, *errands)

    def wait(self, kind: str, detail: str, until: float) -> None:
        self.entry.delay = Delay(kind, detail, until)
        notice = notices.waiting(kind, detail, status.clock(until, self.now))
        if kind in ("permission", "question"):
            self.call_person(notice)
        elif kind == "baseline":  # a toast would take the place of the start's
            self.log(notice, "line")
        elif kind in notices.VERIFYING:
            self.log(notice, "tick")
        else:
            self.tell(notice)

    def move(self, session: str) -> None:
        """To a session that knows nothing of the loop."""
        entry = self.entry
        self.set(session=session)
        entry.cursor, entry.recap, entry.shown, entry.todos = "", "", Shown(), ()
        entry.unconfirmed, entry.awaits_session = None, False

    def forget_edits(self) -> None:
        """Between two turns, so that no edit is laid at the door of another turn's tools."""
        self.entry.loosened, self.entry.agent_wrote_at = {}, 0

    def count(self, request: str, usage: Usage) -> None:
        entry = self.entry
        if self.record.add_request(entry.id, request):
            entry.usage += usage
            entry.touched_at = self.now
            # One response with no figures at all says little about a model that has had prices.
            has_no_price = not usage.cost and not (usage.estimated and entry.usage.cost)
            entry.unpriced |= has_no_price and entry.loop.max_cost is not None

    def save_progress(self, turn: Turn) -> None:
        """A turn is read again while it waits, and that must not undo a person's edit."""
        entry = self.entry
        for request, usage in turn.usage:
            self.count(request, usage)
        replies = [(digest(f"{entry.cursor} {reply}"), reply) for reply, _ in turn.replies]
        new = [reply for name, reply in replies if name not in entry.replies_saved]
        entry.replies_saved = tuple(dict.fromkeys(name for name, _ in replies))
        entry.loop = with_progress(entry.loop, new, entry.own_steps, entry.shown)
        entry.own_steps = tuple(step for step in entry.own_steps if step in entry.loop.next_steps)

    def stop_clock(self, at: float | None = None) -> None:
        entry = self.entry
        entry.active_seconds, entry.active_since = entry.spent(at or self.now).max_duration, 0

    def stop(self, reason: Reason, detail: str = "", *, interrupt: bool = False) -> None:
        """Stops the loop. A turn that is under way may finish, and its progress is still saved."""
        entry = self.entry
        if reason is not Reason.HOST_RESTARTED:
            entry.touched_at = self.now
        if interrupt or reason.is_final or entry.phase is not Phase.WORKING:
            self.stop_clock(entry.touched_at)
        self.set(active=False, reason=reason.value)
        entry.detail = detail if entry.on_persons_word else notices.stop_detail(reason, detail)
        entry.ended = reason.is_final or entry.on_persons_word
        entry.reminded, entry.delay = False, None
        if entry.phase is not Phase.WORKING:
            entry.phase = Phase.STOPPED
        is_at_once = reason in (Reason.PAUSED, Reason.INTERRUPTED, Reason.REFUSED)
        root, start = Path(entry.root), entry.outset
        entry.changes = None if is_at_once else changes.since(root, start, in_a_hurry=interrupt)
        entry.awaits_session = False
        if entry.ended:
            self.record.drop_errands(entry.id)
        first: tuple[ErrandKind, ...] = ("interrupt",) if interrupt else ()
        notice = notices.stopped(entry.loop, reason, entry.detail, ended=entry.ended)
        self.call_person(notice, *first)

    def halt(self, reason: Reason, detail: str = "") -> None:
        """Stops a loop whose turn is over or lost. One that is already stopped keeps its reason."""
        self.entry.phase, self.entry.unconfirmed = Phase.STOPPED, None
        # A host may have been gone for days by the time that anyone notices.
        self.stop_clock(self.entry.touched_at if reason is Reason.HOST_RESTARTED else None)
        if self.entry.loop.active:
            self.stop(reason, detail)

    def activate(self) -> None:
        self.record.drop_errands(self.entry.id)  # news of the stop would now mislead
        self.set(active=True, reason="")
        self.entry.detail = ""
        self.stop_clock()
        self.entry.active_since = self.entry.touched_at = self.now

    def resume(self, remark: str = "") -> None:
        entry = self.entry
        self.activate()
        for name, rest in budget.left(entry.loop, self.spent).items():
            if rest <= 0:
                top = getattr(self.spent, name) + entry.allowances[name]
                self.set(**{name: round(top, 6) if name == "max_cost" else round(top)})
        entry.streaks, entry.nudge, entry.awaited_prompt = Streaks(), None, ""
        entry.retries, entry.compactions, entry.unpriced = 0, 0, False
        entry.judge_refusals = entry.judge_failures = entry.judge_retries = 0
        entry.loosened, entry.disputed, entry.evidence_for = {}, {}, ""
        if entry.phase is Phase.WORKING:
            self.tell(Notice(f"Resumed at iteration {entry.loop.count}.\n{remark}".strip()))
            return
        if entry.loop.at_limit:
            self.set(
                max_iterations=entry.loop.iteration + (entry.allowances["max_iterations"] or 1)
            )
        # Anything may have been said in the session since, so the task and rules go in again.
        entry.phase, entry.why, entry.jobs = Phase.ASKED, Why.RESUMED, ()
        entry.shown = replace(entry.shown, task="")
        echo = notices.started(entry.loop, entry.file, "Resumed")
        self.tell(Notice(f"{echo}\n{remark}".strip()))
