"""The steps of a change that several callers share, such as stopping and resuming."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from autoloop.core import budget
from autoloop.core.budget import Usage
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.settings import LOCKED, Source
from autoloop.loop import checkpoints
from autoloop.loop.database import OutboxKind
from autoloop.loop.pending import Pending
from autoloop.loop.rules.decisions import Why
from autoloop.loop.state import Delay
from autoloop.loop.state.files import Author
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.wording import notices
from autoloop.modes.score import best
from autoloop.report import status
from autoloop.system.clock import Sleep
from autoloop.system.process import is_alive

_AUTHOR_IN_WAIT = {"rate-limit": Author.PERSON, "outage": Author.PERSON, "idle": Author.UNKNOWN}


class Change(Pending):
    def set(self, **values: Any) -> None:
        self.state.loop = replace(self.state.loop, **values)

    def choose(self, chosen: dict[str, Any], sources: dict[str, str] | None = None) -> None:
        """Sets options as the person's choice, so that a resume at a limit grants that much."""
        terms = self.state.terms
        self.set(**chosen)
        terms.allowances = terms.allowances | chosen
        terms.sources = terms.sources | (sources or dict.fromkeys(chosen, Source.LOOP.value))

    def lock(self) -> None:
        self.state.terms.lock = {one.field: getattr(self.state.loop, one.field) for one in LOCKED}

    def keep_version(self) -> None:
        document = self.state.document
        self.write(self.database.keep_version, document.revision, document.text, by_hand=False)

    def echo(self, verb: str, *remarks: str) -> str:
        goal = self.state.terms.constructs
        if goal:
            return notices.constructing(goal)
        started = notices.started(self.state.loop, self.state.file, verb)
        return "\n".join(filter(None, (started, *remarks)))

    def wait(self, kind: str, detail: str, until: float) -> None:
        self.state.waiting.delay = Delay(kind, detail, until)
        self.state.saving.is_stale = True
        self.state.saving.author = _AUTHOR_IN_WAIT.get(kind, Author.CHECKS)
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
        self.set(session=session)
        self.state.delivery.reset_for_session()
        self.state.briefing.reset_for_session()
        self.state.progress.todos = ()

    def count(self, request: str, usage: Usage, *, needs_price: bool = True) -> None:
        """A request may be reported again, and its largest figures count."""
        meter = self.state.meter
        owner = self.state.owner
        counted = self._counted.get(request) or self.database.counted(self.state.id, request)
        more = usage.beyond(counted := counted or Usage())
        if more == Usage():
            return
        self._counted[request], meter.touched_at = counted + more, self.now
        self.write(self.database.count, request, counted + more)
        if owner.reports_cost and more.estimated_cost:
            meter.price(owner.host, listed=more.cost)
            more = replace(more, cost=0, estimated_cost=0)
        meter.usage += more
        # One response with no figures at all says little about a model that has had prices.
        has_price = usage.cost or owner.reports_cost or (usage.estimated and meter.usage.cost)
        meter.unpriced |= needs_price and not has_price and self.state.loop.max_cost is not None

    def allow_for(self, sleep: Sleep) -> None:
        """Moves on whatever counts working time."""
        meter = self.state.meter
        guards = self.state.guards
        if sleep.woke_at > meter.woke_at and meter.active_since:
            meter.woke_at = sleep.woke_at
            meter.active_since += sleep.seconds
            meter.touched_at += sleep.seconds
            guards.broke_silence_at += sleep.seconds if guards.broke_silence_at else 0
            self.state.waiting.postpone(sleep.seconds)

    def stop(self, reason: Reason, detail: str = "", *, interrupt: bool = False) -> None:
        """Stops the loop. A turn that is under way may finish, and its progress is still saved."""
        state = self.state
        ending = self.state.ending
        meter = self.state.meter
        # A host whose runner has gone ends its turn just as if Esc had been pressed.
        is_sudden = reason in (Reason.INTERRUPTED, Reason.HOST_RESTARTED)
        if is_sudden and state.owner.runner and not is_alive(state.owner.runner):
            reason = Reason.HOST_RESTARTED
            detail = notices.RUNNER_KILLED
        # A loop that can't be resumed has no turn left to finish.
        interrupt |= state.is_one_off and state.phase is Phase.WORKING
        if state.phase is not Phase.WORKING:
            state.go(Event.STOPS)
        elif not state.waiting.is_for(*notices.VERIFYING):
            state.proof.outdate()
        if reason is not Reason.HOST_RESTARTED:
            meter.touched_at = self.now
        if interrupt or reason.is_final or state.phase is Phase.STOPPED:
            meter.stop_clock(meter.touched_at)
        self.set(active=False, reason=reason.value)
        ending.detail = detail if ending.on_persons_word else notices.stop_detail(reason, detail)
        ending.ended = reason.is_final or ending.on_persons_word or state.is_one_off
        ending.reminded = False
        ending.is_cut_short = interrupt
        ending.changes = None
        state.waiting.delay = None
        state.delivery.awaits_session = False
        if interrupt or ending.ended or state.phase is not Phase.WORKING:
            self.save_files(in_a_hurry=interrupt)
        if ending.ended:
            self.take_back_news()
        first: tuple[OutboxKind, ...] = ("interrupt",) if interrupt else ()
        notice = notices.stopped(state.loop, reason, ending.detail, ended=ending.ended)
        if state.terms.constructs:
            from autoloop.loop.commands import goal_file

            reason, notice = goal_file.verdict(state, self.database)
            self.set(reason=reason.value)
        self.call_person(notice, *first)

    def halt(self, reason: Reason, detail: str = "") -> None:
        """Stops a loop whose turn is over or lost. One that is already stopped keeps its reason."""
        state = self.state
        if state.phase is Phase.WORKING and not state.waiting.is_for(*notices.VERIFYING):
            state.proof.outdate()
        state.go(Event.RESTS)
        state.delivery.unconfirmed = None
        # A host may have been gone for days by the time that anyone notices.
        state.meter.stop_clock(
            state.meter.touched_at if reason is Reason.HOST_RESTARTED else self.now
        )
        if state.loop.active:
            self.stop(reason, detail)
        elif state.saving.is_in_turn:
            self.save_files()

    def save_files(self, *, in_a_hurry: bool = False) -> None:
        """At a stop. A loop with a score goes back to its best."""
        checkpoints.at_stop(self, in_a_hurry=in_a_hurry)
        if best.at_stop(self):
            checkpoints.at_stop(self)

    def activate(self) -> None:
        meter = self.state.meter
        self.take_back_news()
        self.set(active=True, reason="")
        self.state.ending.reset_for_resume()
        meter.stop_clock(self.now)
        meter.active_since = self.now
        meter.touched_at = self.now
        meter.woke_at = time.monotonic()

    def resume(self, remark: str = "") -> None:
        state = self.state
        allowances = self.state.terms.allowances
        self.activate()
        for name, rest in budget.left(state.loop, self.spent).items():
            if rest <= 0:
                top = getattr(self.spent, name) + allowances[name]
                self.set(**{name: round(top, 6) if name == "max_cost" else round(top)})
        for part in (
            state.guards,
            state.proof,
            state.saving,
            state.terms,
            state.models,
            state.scores,
        ):
            part.reset_for_resume()
        state.delivery.nudge = None
        state.waiting.awaited_prompt = ""
        state.meter.unpriced = False
        if state.phase is Phase.WORKING:
            self.tell(Notice(f"Resumed {state.loop.when}.\n{remark}".strip()))
            return
        if state.loop.at_limit and not state.loop.plan:
            self.set(max_iterations=state.loop.iteration + (allowances["max_iterations"] or 1))
        state.go(Event.RESUMED)
        state.delivery.why = Why.RESUMED
        state.waiting.background = ()
        # Anything may have been said in the session since, so the task and rules go in again.
        state.briefing.shown = replace(state.briefing.shown, task="")
        self.tell(Notice(self.echo("Resumed", remark)))
