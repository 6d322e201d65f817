"""Makes one attempt of the whole loop, and commits that when the claim stands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autoloop.core import commit_message
from autoloop.core.attempt import Attempt, Closed, During, Stretch, Taken, TaskName
from autoloop.core.evidence import Evidence
from autoloop.core.loop import Loop, Reason
from autoloop.core.notice import Notice
from autoloop.core.text import sentences_of
from autoloop.core.turn import Turn
from autoloop.loop import attempts, checkpoints, stopping
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect
from autoloop.loop.mode import Mode
from autoloop.loop.rules.claims import Accepted
from autoloop.loop.rules.decisions import Close, Decision, Fate, RuleInputs, Why
from autoloop.loop.rules.turn_rules import TurnRules
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices


class CommitRules(TurnRules):
    def finish(self, claim: Accepted) -> Decision:
        return Close(Fate.DONE, claim.detail, claim.grounds)


class CommitMode(Mode):
    makes_attempts = True

    @classmethod
    def vet(cls, root: Path, loop: Loop, others: Sequence[LoopState]) -> list[str]:
        return attempts.vet_commits(root, loop, "When it is done, its work is")

    def next_attempt(self, change: Change) -> Effect[Any] | None:
        state = self.state
        if state.needs_baseline:
            return None
        attempts.stop_if_commits_are_impossible(change)
        close = state.work.closing
        if not (state.loop.active and (close or attempts.can_commit(change))):
            return None
        attempt = self._attempt(change)
        if not close:
            return None
        attempts.stop_if_unsaved(change, attempt)
        if not state.loop.active:
            return None
        title = attempt.task.title.strip().partition("\n")[0]
        message = attempt.message or commit_message.from_title(title, close.detail)
        closing = attempts.closing_of(change, attempt, is_kept=True, message=message)
        return attempts.close_effect(change, closing)

    def decide(self, change: Change, turn: Turn, known: RuleInputs) -> Decision:
        if not attempts.can_commit(change):
            return TurnRules(self.state.as_locked, turn, known).decide()
        self._attempt(change)
        return CommitRules(self.state.as_locked, turn, known).decide()

    def after_close(self, change: Change, closed: Closed, taken: Taken) -> None:
        state = self.state
        if not state.loop.active:
            return  # the person's stop stands, and a resume finds the commit
        closed = attempts.weigh_outcome(state, closed)
        if closed.error:
            attempts.note_files_after_failure(change, taken)
            attempts.stop_for_error(change, "The task", closed.error)
        elif closed.objection:
            attempts.send_back(state, closed)
            attempts.note_files_after_failure(change, taken)
        else:
            checkpoints.after_closing(change, taken, is_iterations=True)
            self._finish(change, closed)

    def _finish(self, change: Change, closed: Closed) -> None:
        state = self.state
        attempt = self._attempt(change)
        close = state.work.closing or Close(Fate.DONE)
        account = attempts.record_account(change, attempt, close, closed)
        is_outdated = attempts.is_decision_outdated(state)
        attempts.end(state)
        if is_outdated:  # the person's news came too late for this commit, and is for another
            change.log(Notice(notices.committed(account) or "There was nothing to commit."))
            state.proof.evidence = Evidence()
            if state.delivery.why is not Why.RESUMED:
                state.delivery.why = Why.UNSEEN_EDIT
            state.work.attempt = attempts.new(change, attempt.task)
            return
        asides = notices.asides(state.proof.flaky, state.progress.left_out)
        detail = sentences_of(account.detail, notices.committed(account), asides)
        stopping.stop(change, Reason.DONE, detail, grounds=account.grounds)

    def _attempt(self, change: Change) -> Attempt:
        """Returns the loop's attempt. One that begins late takes in the iterations before it."""
        state = self.state
        saving = state.saving
        if state.work.attempt:
            return state.work.attempt
        attempt = attempts.new(change, TaskName("", "", state.loop.task))
        for span in change.database.spans(state.id):
            if span.iteration is not None:
                attempt = attempt.with_stretch(Stretch(During.TURN, span.before, span.after))
        if saving.found != saving.latest:
            attempt = attempt.with_stretch(Stretch(During.TURN, saving.found, saving.latest))
        if attempt.stretches:
            attempt = replace(attempt, head=saving.first_head)
        state.work.attempt = attempt
        return attempt


MODE = CommitMode
