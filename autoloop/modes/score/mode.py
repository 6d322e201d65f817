"""Takes a loop with a score from try to try. Each turn that changes files is one attempt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core import commit_message
from autoloop.core.arguments import Control
from autoloop.core.attempt import Attempt, Closed, Objection, Taken, TaskName
from autoloop.core.commands import Verb
from autoloop.core.evidence import Check
from autoloop.core.loop import Loop, Reason
from autoloop.core.message import offer
from autoloop.core.reply import Promise
from autoloop.core.text import one_line, sentences_of
from autoloop.core.turn import Turn, TurnEnding
from autoloop.loop import attempts, authors, checkpoints, stopping, verification
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect, Later
from autoloop.loop.mode import Mode, Summary
from autoloop.loop.rules.decisions import Close, Continue, Decision, Fate, RuleInputs, Stop, Verify
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording.brief import Brief
from autoloop.modes.score import numbers, rules, wording
from autoloop.modes.score.effects import MeasureBest, MeasureTry, is_best_due
from autoloop.modes.score.rules import EndTry, TryRules
from autoloop.modes.score.state import UNMEASURED, ScoreState, Scoring, Tried, Try
from autoloop.system.masking import masked
from autoloop.workspace import project
from autoloop.workspace.checkpoints.restore import Restored

# After these the person may be at the files themselves.
_HANDS_OFF = (Reason.INTERRUPTED, Reason.CANCELLED, Reason.SESSION_DELETED)
_MOST_FILES = 20
_MOST_REWRITTEN = 1000
_NO_IDEA = "An unnamed change"
# What a stop's detail may mention.
SUMMARY = "summary"
_WAY_BACK = "way-back"


class ScoreMode(Mode):
    makes_attempts = True
    without_check = "Nothing checks that a gain breaks nothing"

    @property
    def own(self) -> ScoreState:
        return ScoreState.of(self.state)

    def next_attempt(self, change: Change) -> Effect[Any] | None:
        state = self.state
        own = self.own
        work = state.work
        is_unmeasurable = own.is_outdated or (own.idea and not work.was_proved)
        if is_unmeasurable and state.proof.origin and not own.pending:
            if own.idea or self._has_try(change):
                own.pending = UNMEASURED
                work.closing = Close(Fate.SET_ASIDE)
            else:
                state.proof.reset_for_attempt()
                work.begin(None)
        if is_best_due(state):
            verification.show_checking(change, "baseline")
            checks = verification.plain_checks(state, change.database)
            key = verification.baseline_key(state)
            return MeasureBest(state.id, key, checks, self._scoring_for_best(), change.store)
        work.attempt = work.attempt or attempts.new(change, TaskName("", "", ""))
        return self._close_effect(change, work.attempt, own.pending) if own.pending else None

    def brief(self, change: Change) -> Brief:
        return wording.ScoreBrief(self.own, self.state.loop.target)

    def decide(
        self, change: Change, turn: Turn, known: RuleInputs
    ) -> Decision | Effect[Any] | Later:
        state = self.state
        own = self.own
        is_whole = turn.ending is TurnEnding.FINISHED and not (turn.failure or turn.limit_notice)
        has_try = is_whole and not state.saving.is_owed and self._has_try(change)
        # A promise in the place of a try counts as a try with no gain.
        is_dry = is_whole and not has_try and turn.last_word.promise is Promise.DONE
        dry = own.dry + 1 if is_dry else own.dry
        ending = self._ending(dry) if is_whole and not has_try else None
        measured = own.measured if known.evidence.results is not None else None
        decision = TryRules(
            loop=state.as_locked,
            turn=turn,
            known=known,
            has_try=has_try,
            measured=UNMEASURED if own.is_outdated else measured,
            ending=ending,
        ).decide()

        if isinstance(decision, Verify | EndTry):
            self._name_try(change, turn)
        if decision is Verify.CHECKS:
            return verification.rest_of_wait(change) or self._measure_effect(change)
        if isinstance(decision, EndTry):
            own.pending = decision.tried
            own.then = decision.then
            attempts.decide(state, Close(Fate.SET_ASIDE if decision.tried.fault else Fate.DONE))
            state.proof.evidence = replace(known.evidence, findings=(), reviews=())
        elif isinstance(decision, Continue | Stop):
            own.dry = dry
        return decision

    def after_close(self, change: Change, closed: Closed, taken: Taken) -> None:
        state = self.state
        own = self.own
        tried = own.pending
        if not tried:
            return
        if closed.objection is Objection.TO_FILES:  # for a try the hook is one more check
            own.pending = replace(tried, fault="a hook refused its commit", output=closed.refusal)
            state.work.was_proved = False
            state.saving.is_stale = True
            return
        closed = attempts.weigh_outcome(state, closed)
        if closed.error:
            attempts.stop_for_error(change, "The last try", closed.error)
        elif closed.objection:  # it stays in the files, and is weighed again after the next turn
            attempts.send_back(state, closed)
            state.work.was_proved = True
            state.saving.is_stale = True
            own.pending = None
        else:
            self._end_try(change, tried, closed, taken)
            self._stop_if_due(change)

    def summary(self) -> Summary:
        return Summary(at_start=wording.baseline(self.own))

    # Events.

    @classmethod
    def vet(cls, root: Path, loop: Loop, others: Sequence[LoopState]) -> list[str]:
        return attempts.vet_commits(root, loop, "Each try that is kept is")

    def is_preparing(self) -> bool:
        return is_best_due(self.state) or (self.own.is_outdated and self.state.phase is Phase.ASKED)

    def on_outside_changes(self, change: Change, before: str, after: str) -> None:
        """A person may edit while it measures, after which the best has to be measured again."""
        own = self.own
        files = authors.changes_to_work(change, before, after)
        if self.state.saving.author is not Author.CHECKS:
            if files:
                own.outdate()
            return
        edited = {file.path for file in files if file.status != "added"} - set(own.rewritten)
        if own.is_remeasured:  # so it is a check that writes them
            own.rewritten = (*own.rewritten, *sorted(edited))[-_MOST_REWRITTEN:]
        elif edited:
            own.outdate()

    def on_stop(self, change: Change) -> bool:
        """Takes back the try that is in the files, so that the loop rests at its best."""
        state = self.state
        own = self.own
        work = state.work
        is_kept = work.was_proved or (own.pending and not own.pending.fault)
        is_held_up = state.saving.is_owed or work.is_stuck or work.off_course
        if not (state.proof.origin and work.attempt) or is_kept or is_held_up:
            return False
        is_persons_turn = state.loop.reason in _HANDS_OFF or state.ending.on_persons_word
        if is_persons_turn or work.attempt.has_unwatched_turn:
            self._offer_way_back(change)
            return False
        if state.phase is not Phase.STOPPED or not (own.idea or self._has_try(change)):
            return False

        tried = own.pending or UNMEASURED
        change.end_effect()
        closed, taken = change.once(self._close_effect(change, work.attempt, tried).run, _never)
        error = attempts.weigh_outcome(state, closed).error
        if error:
            state.ending.detail += f" The last try could not be taken back: {error}"
            return False
        self._end_try(change, tried, closed, taken)
        return True

    def on_resume(self, change: Change, request: Control) -> None:
        own = self.own
        if not self.state.loop.active:
            own.dry = 0
        if own.scoring and own.scoring.command.command != self.state.as_locked.score:
            own.outdate()  # the person has accepted another command

    def on_restore(self, request: Control | None, result: Restored) -> None:
        self.own.outdate()

    # Measuring.

    def _scoring_for_best(self) -> Scoring:
        loop = self.state.as_locked
        old = self.own.scoring
        new = Scoring(Check(loop.score, folder=self.state.terms.folder), 1 if loop.minimize else -1)
        if not (old and old.command == new.command):
            return new
        if self.own.may_have_leftovers:
            return old
        return replace(new, unit=old.unit, findings_code=old.findings_code)

    def _has_try(self, change: Change) -> bool:
        has_work = attempts.has_work(change)
        if has_work is None:
            return self.state.proof.origin != self.state.saving.latest
        return has_work

    def _name_try(self, change: Change, turn: Turn) -> None:
        state = self.state
        own = self.own
        own.listed = state.progress.added
        if own.idea:
            return
        own.idea = masked(_idea_in(turn, state.progress.added)) or _NO_IDEA
        own.is_remeasured = False
        # By this span `restore` finds it, even if a stop comes while it is out of the files.
        checkpoints.add_span(change, None, "", state.saving.latest)

    def _measure_effect(self, change: Change) -> MeasureTry:
        state = self.state
        if not (self.own.scoring and state.work.attempt):
            raise ValueError("A try needs an attempt, and a best to be compared with.")
        verification.show_checking(change, "checks")
        return MeasureTry(
            state.id,
            key=state.proof.evidence_for,
            checks=verification.checks_for_claim(state, change.database, seeks_red_to_green=False),
            scoring=self.own.scoring,
            store=change.store,
            attempt=state.work.attempt,
            byproducts=state.saving.byproducts,
        )

    # Closing a try.

    def _close_effect(self, change: Change, attempt: Attempt, tried: Tried) -> CloseAttempt:
        """Commits the try or takes it back, with any commits that the agent made of it."""
        message = self._commit_message(attempt, tried)
        closing = attempts.closing_of(change, attempt, is_kept=not tried.fault, message=message)
        if tried.fault:
            closing = replace(closing, commits=project.is_repository(change.root))
        return attempts.close_effect(change, replace(closing, built=self.state.saving.byproducts))

    def _commit_message(self, attempt: Attempt, tried: Tried) -> str:
        own = self.own
        idea = own.idea or "Try an idea"
        if tried.fault:
            return f"{idea}: {tried.fault}"
        gain = numbers.gain(own.best or 0, own.score_of(tried) or 0)
        if attempt.message:
            return commit_message.with_paragraph(attempt.message, f"The score went from {gain}.")
        command = one_line(self.state.as_locked.score, 300)
        return commit_message.from_title(f"{idea}: {gain}", f"The score is that of: {command}")

    def _end_try(self, change: Change, tried: Tried, closed: Closed, taken: Taken) -> None:
        """Logs the try's result, and resets for the next."""
        state = self.state
        own = self.own
        score = own.score_of(tried)
        why = tried.fault or numbers.gain(own.best or 0, score or 0)
        ended = Try(
            iteration=state.loop.iteration,
            idea=own.idea or _NO_IDEA,
            score=score,
            is_kept=not tried.fault,
            why=one_line(why, 300),
        )
        if tried.fault and closed.files:
            ended = replace(ended, files=closed.files[:_MOST_FILES], checkpoint=state.saving.latest)
        own.add(masked(ended))
        self._update_best(tried, closed)
        checkpoints.after_closing(change, taken, is_iterations=False)
        if tried.fault:
            state.proof.results = state.proof.baseline or ()
            completed = (item for item in state.loop.completed if item not in own.listed)
            change.set(completed=tuple(completed))
        if state.proof.checked:
            state.proof.checked = replace(state.proof.checked, is_stale=bool(tried.fault))
        if closed.is_unproved:
            own.has_unproved_commit = True

        own.printed = masked(tried.output)
        own.idea = ""
        own.listed = ()
        own.measured = None
        own.pending = None
        state.proof.reset_for_attempt()
        attempts.end(state)
        change.log(wording.try_ended(ended, closed), "line")

    def _update_best(self, tried: Tried, closed: Closed) -> None:
        own = self.own
        if closed.unclear:  # the try stays in the files
            own.outdate()
        elif tried.fault and not own.is_outdated and _may_leave_a_gain(own, tried):
            own.is_outdated = True
            own.may_have_leftovers = True
        best = tried.best if tried.fault else tried.costs
        if own.scoring and best:
            own.scoring = replace(own.scoring, best=best)

    # Stopping.

    def _ending(self, dry: int) -> Stop | None:
        state = self.state
        if not attempts.has_run_every_check(state):
            self.own.is_outdated = True
        return rules.ending(state.as_locked, self.own, state.proof.results, dry)

    def _stop_if_due(self, change: Change) -> None:
        own = self.own
        stop = self._ending(own.dry)
        if own.then and not stop:
            stop = replace(own.then, detail=sentences_of(own.then.detail, own.summary))
        own.then = None
        if stop and self.state.loop.active:
            stopping.stop(change, stop.reason, stop.detail, grounds=stop.grounds)
            self.state.ending.mentions += (SUMMARY,)

    def _offer_way_back(self, change: Change) -> None:
        state = self.state
        may_hold_try = state.phase is Phase.WORKING or self._has_try(change)
        if may_hold_try and _WAY_BACK not in state.ending.mentions:
            hint = (
                "The files may hold a try that was not kept. To get the best back: "
                + offer(Verb.RESTORE)
                + f" {state.proof.origin} --loop {state.id}"
            )
            state.ending.detail = sentences_of(state.ending.detail, hint)
            state.ending.mentions += (_WAY_BACK,)


MODE = ScoreMode


def has_told_summary(state: LoopState) -> bool:
    """Whether the detail of the loop's stop has the score's summary."""
    is_ending = state.loop.reason in (Reason.DONE, Reason.NO_GAIN)
    return SUMMARY in state.ending.mentions or (is_ending and not state.ending.on_persons_word)


def _idea_in(turn: Turn, listed: Sequence[str]) -> str:
    """Takes what the agent has listed as completed, or else the first line of its last words."""
    lines = (line.strip() for line in turn.last_text.splitlines())
    first_line = next((line for line in lines if line and not line.startswith(("#", "<"))), "")
    idea = "; ".join(listed or turn.last_word.completed[-1:]) or first_line
    return one_line(idea, 120).rstrip(".:")


def _may_leave_a_gain(own: ScoreState, tried: Tried) -> bool:
    """Whether what a try has built or installed could make the best's files look better."""
    if tried.best or not own.scoring:  # the best has just been measured with that in place
        return False
    return not tried.costs or min(tried.costs) < min(own.scoring.best)


def _never() -> bool:
    return False
