"""Asks a reviewer about a claim, and keeps what it says. `rules.reviews` says what follows."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from autoloop.core import budget
from autoloop.core.budget import Spent, Usage
from autoloop.core.errors import AutoloopError
from autoloop.core.failures import Failing, Failure, FailureKind
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.notice import Notice
from autoloop.core.reply import Promise
from autoloop.core.review import PendingClaim, Review, ReviewVerdict, read_review
from autoloop.core.text import counted, digest, lines_of, one_line, sentences_of
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.loop import checkpoints, progress, quota, verification
from autoloop.loop.change import Change
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.loop.effects import Later, LocalEffect
from autoloop.loop.mode import mode_of
from autoloop.loop.rules import claims
from autoloop.loop.rules.decisions import Reviewed
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author
from autoloop.loop.state.usage import host_and_model
from autoloop.system import clock
from autoloop.system.command import CalledOffError
from autoloop.system.masking import masked

if TYPE_CHECKING:  # a loop with no review never loads these
    from autoloop.proof.review.copy import ReviewCopy
    from autoloop.proof.review.prompt import ReviewBrief

# A review may take as long as so many checks, since it may run some itself.
_CHECKS_LONG = 3
_MOST_LOGGED = 30
_VOID = "The project's files changed during the review, so its verdict is void."


class ReviewersLine(Protocol):
    """An effect's way to the host, which the driver gives it."""

    def ask(self, request: ReviewRequest, is_called_off: Callable[[], bool]) -> str:
        """Returns the reviewer's last reply. Raises HostError or CalledOffError."""

    def defer(self, news: Callable[[Change], None]) -> None:
        """Has the loop's next change take something in, even if the effect is called off."""


@dataclass(frozen=True)
class ReviewersAnswer:
    review: Review
    # The project's files after the review, which had `review.checkpoint` before it.
    files_after: str = ""
    # Why the reviewer could not be asked.
    failure: Failure | None = None


class _ReviewMeter:
    """Keeps count of what one review has used."""

    def __init__(self) -> None:
        self._began_at = clock.awake()
        self.usage = Usage()

    @property
    def seconds(self) -> float:
        return clock.awake() - self._began_at

    def take(self, usage: Usage) -> None:
        """Takes the usage of the whole review so far."""
        self.usage = usage


@dataclass(frozen=True)
class AskReviewer(LocalEffect[ReviewersAnswer]):
    """Readies the scratch copy, and has a new session of a host review the claim there."""

    terms: Loop
    copy: ReviewCopy
    brief: ReviewBrief
    project: Path
    # What the loop had spent before it, and the turn that it is about.
    spent: Spent
    turn: str
    line: ReviewersLine | None = None

    def run(self, is_called_off: Callable[[], bool]) -> ReviewersAnswer:
        if not self.line:
            raise ValueError("Only the driver can run a review.")
        meter = _ReviewMeter()
        try:
            answer = self._review(self.line, meter, is_called_off)
        except HostError as error:
            answer = ReviewersAnswer(Review(None, str(error.failure)), failure=error.failure)
        except (AutoloopError, OSError) as error:
            answer = ReviewersAnswer(Review(None, str(error)), failure=Failure(str(error)))
        finally:
            self.line.defer(partial(_count, f"review {secrets.token_hex(8)}", meter.usage))
        review = replace(answer.review, usage=meter.usage, seconds=round(meter.seconds, 1))
        return replace(answer, review=review)

    def _review(
        self, line: ReviewersLine, meter: _ReviewMeter, is_called_off: Callable[[], bool]
    ) -> ReviewersAnswer:
        terms = self.terms
        seconds = _CHECKS_LONG * terms.check_timeout

        def is_over() -> bool:
            return is_called_off() or meter.seconds > seconds or self._is_over_budget(meter)

        with self.copy.opened(self.brief, is_called_off) as place:
            request = ReviewRequest(
                prompt=masked(place.prompt),
                root=place.root,
                folder=place.folder,
                project=self.project,
                variables=place.variables,
                choice=terms.review_model,
                allows=terms.permissions == "allow",
                dollars_left=budget.left(terms, self.spent).get("max_cost"),
                token=self.copy.token,
                on_usage=meter.take,
            )
            try:
                review = read_review(place.in_projects_paths(line.ask(request, is_over)))
            except CalledOffError:
                if is_called_off():
                    raise
                late = f"It gave no verdict in {spell_seconds(seconds)}."
                review = Review(None, "A budget ran out." if self._is_over_budget(meter) else late)
        return ReviewersAnswer(replace(review, checkpoint=place.checkpoint), self.copy.files_now())

    def _is_over_budget(self, meter: _ReviewMeter) -> bool:
        spent = Spent(
            self.spent.max_tokens + meter.usage.tokens,
            self.spent.max_cost + meter.usage.cost,
            self.spent.max_duration + meter.seconds,
        )
        return bool(budget.used_up(self.terms, spent))

    def take_in(self, change: Change, result: ReviewersAnswer) -> None:
        state = change.state
        if not verification.is_still_asked(state, self.turn, self.terms):
            return
        state.waiting.delay = None
        review = replace(
            masked(result.review), iteration=state.loop.iteration, model=self.terms.review_model
        )
        failure = result.failure
        if failure and failure.kind is not FailureKind.CUT_OFF:
            _wait_or_give_up(change, review, failure)
            return
        state.proof.judge_failing = Failing()
        if review.checkpoint != result.files_after:
            review = replace(review, verdict=None, summary=_VOID, findings=(), remarks=())
            _take_outside_changes(change, review.checkpoint, result.files_after)
        is_cut_short = budget.used_up(state.loop, change.spent)
        if not (review.verdict or is_cut_short) and state.reviewing.retried == self.turn:
            review = replace(review, verdict=ReviewVerdict.UNSURE)
        if review.verdict in (ReviewVerdict.FAIL, ReviewVerdict.UNSURE):
            review = replace(review, claim=state.reviewing.claim)
        _log(change, review)
        if review.verdict:
            _take_verdict(state, review)
        else:
            state.reviewing.retried = self.turn


def known_of(state: LoopState) -> Reviewed:
    """Says what the rules need to know of the review of the turn that is being decided."""
    own = state.reviewing
    if not state.terms.lock["review"]:
        return Reviewed()
    # Bent tests need a review of their own, and with no checkpoint the files are not known.
    is_known = not (state.proof.evidence.findings or state.saving.is_owed)
    if is_known and own.is_waived:
        return Reviewed(is_needed=True, is_overruled=True)
    review = state.standing_review
    if is_known and own.passed == verification.claim_key(state, state.saving.latest):
        review = Review(ReviewVerdict.PASS)
    failure = own.failure if own.decides == state.proof.evidence_for else ""
    return Reviewed(is_needed=True, review=review, failure=failure, rounds=own.rounds)


def keep_claim(state: LoopState, turn: Turn) -> PendingClaim:
    """Keeps this turn's claim, so that no other turn is needed if its review is put off."""
    work = progress.claimed_work(state, turn)
    attempt = state.work.attempt
    claim = PendingClaim(
        asked_for=asked_for(state),
        is_promised=turn.last_word.promise is Promise.DONE,
        summary=work.summary,
        no_test=work.no_test,
        left_out=work.left_out,
        assumptions=state.progress.assumptions[attempt.assumed if attempt else 0 :],
        commit_message=attempt.message if attempt else "",
        completed=state.progress.added,
        closed_steps=state.progress.closed_steps,
        weakened=state.proof.weakened,
        plea=masked(claims.plea_in(turn)),
        ruling=state.proof.evidence.ruling,
    )
    state.reviewing.claim = claim
    return claim


def asked_for(state: LoopState) -> str:
    loop = state.as_told
    return digest(ascii((loop.task, loop.notes, state.progress.own_steps)))


def ask(change: Change, claim: PendingClaim) -> AskReviewer | Later:
    """Returns the effect that has the claim reviewed."""
    from autoloop.proof.review.copy import ReviewCopy
    from autoloop.proof.review.prompt import ReviewBrief

    state = change.state
    own = state.reviewing
    loop = state.as_locked
    host, model = host_and_model(loop.review_model)
    later = quota.before_request(change, "The reviewer", model, host)
    if later:
        return later
    evidence = state.proof.evidence
    is_second_try = own.retried == state.proof.evidence_for
    brief = ReviewBrief(
        task=loop.task,
        scope=mode_of(state).brief(change).for_reviewer(),
        notes=(*loop.notes, *claim.closed_steps),
        results=evidence.results or (),
        excused=evidence.excused,
        summary=lines_of(claim.summary, claim.no_test, *claim.completed),
        assumptions=claim.assumptions,
        left_out=claim.left_out,
        bent=evidence.findings,
        plea=claim.plea,
        earlier=own.open if own.open and own.open.findings else None,
        overruled=own.overruled,
        last_try=own.log[-1].summary if is_second_try and own.log else "",
    )
    guard = verification.guard_of(state, change.database)
    directory = Path(state.owner.directory)
    copy = ReviewCopy(guard, state.saving.latest, state.saving.byproducts, directory, state.token)
    if not state.waiting.is_for("review"):
        until = change.now + _CHECKS_LONG * loop.check_timeout
        change.wait("review", loop.review_model or "a new session of the same model", until)
    turn_key = state.proof.evidence_for
    key = f"{turn_key} {is_second_try}"
    return AskReviewer(
        state.id, key, loop, copy, brief, Path(state.project), change.spent, turn_key
    )


def _count(request: str, usage: Usage, change: Change) -> None:
    state = change.state
    if state.loop.max_cost is not None and usage.tokens and not usage.cost:
        state.meter.unpriced = True
    if state.owner.reports_cost:  # an estimate would be taken for a part of the host's own figure
        usage = replace(usage, estimated_cost=0)
    elif state.loop.max_cost is None and not state.meter.usage.cost:
        usage = replace(usage, cost=0, estimated_cost=0)  # alone, it would pass for the loop's
    change.count(request, usage, needs_price=False)


def _wait_or_give_up(change: Change, review: Review, failure: Failure) -> None:
    state = change.state
    if review.usage.tokens:
        _log(change, review)
    why_not = verification.wait_to_ask_again(change, "the reviewer", failure)
    if why_not:
        state.reviewing.failure = masked(why_not)
        state.reviewing.decides = state.proof.evidence_for


def _take_outside_changes(change: Change, before: str, after: str) -> None:
    """Notes changes that are not the agent's work, and has the checks run again."""
    checkpoints.while_weighing(change, before, Author.CHECKS)
    checkpoints.while_weighing(change, after, Author.UNKNOWN)
    proof = change.state.proof
    proof.evidence = replace(proof.evidence, results=None)


def _log(change: Change, review: Review) -> None:
    own = change.state.reviewing
    own.log = (*own.log, review)[-_MOST_LOGGED:]
    if review.verdict is ReviewVerdict.FAIL:
        said = f"The review has {counted(len(review.findings), 'finding')}: {review.objection}"
    elif review.verdict is ReviewVerdict.PASS:
        said = "The review has no finding."
    else:
        said = sentences_of("The review decided nothing.", review.summary)
    change.log(Notice(one_line(said, 300)))


def _take_verdict(state: LoopState, review: Review) -> None:
    own = state.reviewing
    proof = state.proof
    evidence = proof.evidence
    own.decides = proof.evidence_for
    own.failure = ""
    if review.verdict is not ReviewVerdict.PASS:
        own.open = review
        own.passed = ""
        return
    own.open = None
    own.passed = verification.claim_key(state, state.saving.latest)
    if evidence.findings:
        own.agreed += masked(evidence.findings)
        proof.weakened = ()
        results = evidence.results if verification.has_every_result(state) else None
        proof.evidence = replace(evidence, findings=(), results=results)
        verification.list_agreed_edits(state)
