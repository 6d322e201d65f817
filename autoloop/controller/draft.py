"""One loop while it is being changed, and the changes that several callers share."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from autoloop.controller import status
from autoloop.core import budget, notices
from autoloop.core.budget import Spent, Usage
from autoloop.core.decisions import Why
from autoloop.core.failures import Failing
from autoloop.core.guards import Streaks
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.progress import Shown, with_progress, without
from autoloop.core.settings import LOCKED, Source
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.store import changes
from autoloop.store.clock import Sleep
from autoloop.store.entry import Delay, Entry, HostCost, Phase
from autoloop.store.masking import masked
from autoloop.store.record import ErrandKind, Record

_WORKING_TIMES = ("active_since", "touched_at", "prompt_until", "jobs_until", "broke_silence_at")


class Draft:
    def __init__(
        self, entry: Entry, record: Record, now: float, fits: Callable[[str], bool]
    ) -> None:
        self.fits = fits
        self.entry = entry
        self.record = record
        self.now = now
        # What `entry.text` says, which lags behind `entry.loop` until the draft is saved.
        self.in_text = entry.loop
        self.text_is_stale = False
        self.restore_file = False
        # git has put another copy there, which stays until the loop has something new to write.
        self.leaves_file = False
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
        entry.unconfirmed, entry.awaits_session, entry.transcript = None, False, ""

    def forget_edits(self) -> None:
        """Between two turns, so that no edit is laid at the door of another turn's tools."""
        self.entry.loosened, self.entry.agent_wrote_at = {}, 0

    def count(self, request: str, usage: Usage) -> None:
        entry = self.entry
        if (more := self.record.add_request(entry.id, request, usage)) == Usage():
            return
        entry.touched_at = self.now
        if entry.seat.reports_cost and more.estimated_cost:
            self.price(listed=more.cost)
            more = replace(more, cost=0, estimated_cost=0)
        entry.usage += more
        # One response with no figures at all says little about a model that has had prices.
        has_price = usage.cost or entry.seat.reports_cost or (usage.estimated and entry.usage.cost)
        entry.unpriced |= not has_price and entry.loop.max_cost is not None

    def price(self, *, listed: float = 0, reported: float = 0) -> None:
        """Takes in one more request's list price, or the host's own total so far."""
        entry, host = self.entry, self.entry.seat.host
        old = entry.host_cost if entry.host_cost.host == host else HostCost(host)
        entry.host_cost = HostCost(host, old.listed + listed, max(old.reported, reported))
        entry.usage += entry.host_cost.usage - old.usage

    def save_progress(self, turn: Turn) -> None:
        """A turn is read again while it waits, and that must not undo a person's edit."""
        entry, before = self.entry, self.entry.loop
        for request, usage in turn.usage:
            self.count(request, usage)
        replies = [(digest(f"{entry.cursor} {reply}"), reply) for reply, _ in turn.replies]
        new = masked([reply for name, reply in replies if name not in entry.replies_saved])
        entry.replies_saved = tuple(dict.fromkeys(name for name, _ in replies))
        entry.loop = with_progress(before, new, entry.own_steps, entry.shown, masked)
        if completed := [item for reply in new for item in reply.completed]:
            entry.added += without(completed, (*before.completed, *entry.added))
        if completed or any(reply.left_out for reply in new):
            named = (step for reply in new for step in reply.left_out)
            entry.left_out = without((*entry.left_out, *named), completed)
        still_open = tuple(step for step in entry.own_steps if step in entry.loop.next_steps)
        entry.closed_steps += without(entry.own_steps, still_open)
        entry.own_steps = still_open

    def doubt_progress(self) -> None:
        """Keeps what a claim lists as done out of Completed, until `settle_progress`."""
        if added := self.entry.added:
            self.set(
                completed=tuple(item for item in self.entry.loop.completed if item not in added)
            )

    def settle_progress(self, *, is_refused: bool) -> None:
        entry = self.entry
        if is_refused:
            self.doubt_progress()
            entry.own_steps = (*entry.closed_steps, *entry.own_steps)
            self.set(next_steps=(*entry.closed_steps, *entry.loop.next_steps))
        elif entry.added:
            self.set(completed=(*entry.loop.completed, *without(entry.added, entry.loop.completed)))
        entry.unproven = entry.added if is_refused else ()
        entry.added = entry.closed_steps = ()

    def outdate_results(self) -> None:
        if checked := self.entry.checked:
            self.entry.checked = replace(checked, is_stale=True)

    def allow_for(self, sleep: Sleep) -> None:
        """Moves on whatever counts working time. A provider's limit ends by the wall clock."""
        entry = self.entry
        if sleep.woke_at <= entry.woke_at or not entry.active_since:
            return
        entry.woke_at = sleep.woke_at
        for moment in _WORKING_TIMES:
            if then := getattr(entry, moment):
                setattr(entry, moment, then + sleep.seconds)
        if entry.delay and entry.delay.kind not in notices.BY_THE_CLOCK:
            entry.delay = replace(entry.delay, until=entry.delay.until + sleep.seconds)

    def stop_clock(self, at: float | None = None) -> None:
        entry = self.entry
        entry.active_seconds, entry.active_since = entry.spent(at or self.now).max_duration, 0

    def stop(self, reason: Reason, detail: str = "", *, interrupt: bool = False) -> None:
        """Stops the loop. A turn that is under way may finish, and its progress is still saved."""
        entry, runner = self.entry, self.entry.seat.runner
        # A host whose runner has gone ends its turn just as if Esc had been pressed.
        is_sudden = reason in (Reason.INTERRUPTED, Reason.HOST_RESTARTED)
        if is_sudden and runner and not runner.is_alive():
            reason, detail = Reason.HOST_RESTARTED, notices.RUNNER_KILLED
        if entry.phase is Phase.WORKING and not (
            entry.delay and entry.delay.kind in notices.VERIFYING
        ):
            self.outdate_results()
        entry.is_cut_short = interrupt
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
        self.entry.woke_at = time.monotonic()

    def resume(self, remark: str = "") -> None:
        entry = self.entry
        self.activate()
        for name, rest in budget.left(entry.loop, self.spent).items():
            if rest <= 0:
                top = getattr(self.spent, name) + entry.allowances[name]
                self.set(**{name: round(top, 6) if name == "max_cost" else round(top)})
        entry.streaks, entry.nudge, entry.awaited_prompt = Streaks(), None, ""
        entry.failing = entry.judge_failing = Failing()
        entry.compactions, entry.unpriced, entry.is_cut_short = 0, False, False
        entry.judge_refusals = entry.judge_failures = 0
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
