"""The effects that gather evidence: when each is asked for, and what is kept of its result."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from autoloop.core.budget import Usage
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import NOT_STARTED, Evidence, Result, Ruling, Verdict
from autoloop.core.failures import Failing, Failure, FailureKind
from autoloop.core.lazy import dataclass
from autoloop.core.loop import DOUBTS, Loop, Reason
from autoloop.core.message import offer
from autoloop.core.notice import UNREAD_FAILURE, Level, Notice
from autoloop.core.text import digest, lines_of, names, one_line, sentences_of, tail
from autoloop.core.turn import Turn
from autoloop.core.values import spell_seconds
from autoloop.loop import quota, stopping, terms, turn_log
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.driver.host import Host, HostError, Judges
from autoloop.loop.effects import Effect, Later, LocalEffect
from autoloop.loop.mode import mode_of
from autoloop.loop.rules import retries
from autoloop.loop.rules.decisions import Retry, Stop, Verify, Why
from autoloop.loop.state import LoopState, file_of
from autoloop.loop.state.files import Checked
from autoloop.loop.state.parts import VERIFYING
from autoloop.loop.wording import notices, sentences
from autoloop.proof import judge, own_runs
from autoloop.proof.check_run import CheckRun
from autoloop.proof.claim_guard import ClaimGuard
from autoloop.proof.output_files import OutputFiles
from autoloop.system.masking import masked

_MOST_REVIEWS = 200
# After a longer wait, as for a quota, what no checkpoint holds may well have changed.
_PASS_LASTS_SECONDS = 15 * 60


@dataclass(frozen=True)
class CheckClaim(LocalEffect[Evidence]):
    """Runs the checks for a claim, with the replay of the original tests and the reviews."""

    IS_FOR_CLAIM: ClassVar[bool] = True
    SHARES_WRITE: ClassVar[bool] = True

    checks: CheckRun

    def run(self, is_called_off: Callable[[], bool]) -> Evidence:
        return self.checks.run(is_called_off)

    def take_in(self, change: Change, result: Evidence) -> None:
        if is_still_asked(change.state, self.key, self.checks.loop):
            take_evidence(change, result, is_for_claim=self.IS_FOR_CLAIM)


@dataclass(frozen=True)
class CheckHealth(CheckClaim):
    """Only finds out how the checks do, which proves no claim."""

    IS_FOR_CLAIM: ClassVar[bool] = False


@dataclass(frozen=True)
class CheckOnDemand(CheckClaim):
    """Runs the checks as a claim would, for the person's `check`. Nothing is decided by it."""

    def take_in(self, change: Change, result: Evidence) -> None:
        state = change.state
        if self.key == _on_demand_key(state) and result.results:
            checked = Checked(change.now, state.loop.iteration)
            state.proof.take_results(masked(result.results), checked, "")


@dataclass(frozen=True)
class TakeBaseline(LocalEffect[Evidence]):
    """Runs the checks before any work."""

    checks: CheckRun

    def run(self, is_called_off: Callable[[], bool]) -> Evidence:
        return self.checks.run(is_called_off)

    def take_in(self, change: Change, result: Evidence) -> None:
        if change.state.needs_baseline and self.key == baseline_key(change.state):
            end_baseline_wait(change)
            take_baseline(change, result, baseline_refusal(self.checks.loop, result))


@dataclass(frozen=True)
class JudgesAnswer:
    ruling: Ruling
    usage: Usage | None = None
    # Why the judge could not be reached.
    failure: Failure | None = None


@dataclass(frozen=True)
class AskJudge(Effect[JudgesAnswer]):
    """Has the host ask the judge. It is the one effect that needs no thread."""

    terms: Loop
    question: str

    async def run(self, host: Host, session: str) -> JudgesAnswer:
        import asyncio  # in here, since `autoloop status` imports this module too

        seconds = self.terms.check_timeout
        try:
            if not isinstance(host, Judges):  # the loop has come here from another host
                raise UsageError(f"{host.traits.title} can't ask a judge.")
            async with asyncio.timeout(seconds):
                said, usage = await host.judge(session, self.question, self.terms.judge_model)
        except TimeoutError:
            failure = Failure(f"It gave no answer in {spell_seconds(seconds)}.")
        except HostError as error:
            failure = error.failure
        except UsageError as error:
            failure = Failure(str(error))
        else:
            return JudgesAnswer(judge.read_ruling(said), usage)
        return JudgesAnswer(Ruling(None, one_line(str(failure), 300)), failure=failure)

    def take_in(self, change: Change, result: JudgesAnswer) -> None:
        if result.usage:
            change.count(f"judge {secrets.token_hex(8)}", result.usage)
        if not is_still_asked(change.state, self.key, self.terms):
            return
        failure = result.failure
        # Another turn would not end a limit or an outage, so those are waited out.
        may_pass = failure and failure.kind in (FailureKind.RATE_LIMIT, FailureKind.OUTAGE)
        is_waiting = failure and may_pass and not wait_to_ask_again(change, "the judge", failure)
        if not is_waiting:
            _take_ruling(change, result)


# Asking.


def rest_of_wait(change: Change) -> Later | None:
    """Returns what is left of a wait that `wait_to_ask_again` has begun."""
    delay = change.state.waiting.delay
    is_away = delay and change.state.proof.judge_failing.retries and delay.kind not in VERIFYING
    if delay and is_away and delay.until > change.now:
        return Later(delay.until - change.now, keeps_turn=True)
    return None


def ask(change: Change, turn: Turn, wanted: Verify) -> Effect[Any] | Later:
    """Returns the effect that runs the checks or asks the judge, as the rules want."""
    state = change.state
    loop = state.as_locked
    key = state.proof.evidence_for
    if wanted is Verify.JUDGE:
        later = quota.before_request(change, "The judge", loop.judge_model)
        if later:
            return later
        earlier = turn_log.for_judge(change.database.decisions(state.id, judge.RECENT_TURNS))
        question = judge.question(loop, turn, state.proof.evidence, earlier)
        _show_wait(change, "judge", [loop.judge_model or "the session's model"])
        return AskJudge(state.id, key, loop, masked(question))
    if loop.checks or loop.pins:
        show_checking(change, "checks")
    if wanted is Verify.HEALTH:
        checks = replace(checks_for_claim(state, change.database), guard=None, runs_reviews=False)
        return CheckHealth(state.id, key, checks)
    checks = checks_for_claim(state, change.database)
    if checks.guard and not (state.saving.problem or state.saving.is_stale):
        checks = replace(checks, guard=replace(checks.guard, after_turn=state.saving.latest))
    return CheckClaim(state.id, key, replace(checks, earlier=_still_passed(change, turn)))


def _still_passed(change: Change, turn: Turn) -> Evidence | None:
    """An agent that only answers a question or a reviewer gives no cause to run a check again."""
    state = change.state
    passed = state.proof.passed
    checked = state.proof.checked
    if not (passed and checked) or turn.could_write or turn.background:
        return None
    if checked.is_stale or change.now - checked.at > _PASS_LASTS_SECONDS:
        return None
    return passed if state.proof.passed_for == claim_key(state, passed.checkpoint) else None


def ask_for_baseline(change: Change) -> TakeBaseline | None:
    state = change.state
    if not state.needs_baseline:
        return None
    show_checking(change, "baseline")
    return TakeBaseline(state.id, baseline_key(state), plain_checks(state, change.database))


def skip_late_baseline(state: LoopState) -> None:
    """Once the agent is at work, checks would say nothing about how it found things."""
    is_before_a_task = mode_of(state).has_many_tasks and state.work.is_between_attempts
    if state.needs_baseline and state.delivery.cursor and not is_before_a_task:
        state.proof.baseline = ()


def on_demand(state: LoopState, database: Database) -> CheckOnDemand:
    if not (state.terms.lock["checks"] or state.terms.lock["pins"]):
        raise AutoloopError(
            "This loop has no checks. To add one: " + offer(Verb.SET) + ' --check "CMD"'
        )
    return CheckOnDemand(state.id, _on_demand_key(state), checks_for_claim(state, database))


def plain_checks(state: LoopState, database: Database) -> CheckRun:
    loop = state.as_locked
    return CheckRun(
        root=Path(state.root),
        loop=loop,
        pinned=state.terms.pinned,
        hashes=database.pins(state.id),
        token=state.token,
        project=Path(state.project) if state.worktree else None,
        runs_reviews=loop.can_end,
        output_files=OutputFiles(file_of(state), Path(state.owner.directory)),
    )


def checks_for_claim(
    state: LoopState, database: Database, *, seeks_red_to_green: bool = True
) -> CheckRun:
    checks = plain_checks(state, database)
    loop = checks.loop
    proof = state.proof
    if state.work.attempt and state.work.attempt.excuses_old_failures:
        checks = replace(checks, excuses=proof.baseline or ())
    has_use = loop.test_guard or (loop.checks and seeks_red_to_green)
    if not (has_use and loop.can_end):
        return checks
    guard = replace(guard_of(state, database), seeks_red_to_green=seeks_red_to_green)
    return replace(checks, guard=guard)


def guard_of(state: LoopState, database: Database) -> ClaimGuard:
    proof = state.proof
    task_file = state.as_locked.task_file
    return ClaimGuard(
        store=database.store(state),
        origin=proof.origin or state.saving.start,
        by_hand=proof.by_hand,
        baseline=proof.baseline or (),
        own_runs=proof.own_runs,
        accepted=(*proof.accepted_findings, *(edit.key for edit in state.reviewing.agreed)),
        old_tests=database.test_copy(state) if proof.has_test_copy else None,
        stakes=frozenset([task_file] if task_file else []),
    )


def show_checking(change: Change, kind: str) -> None:
    """Tells the person which commands the loop is waiting for."""
    loop = change.state.as_locked
    commands = [*loop.measures, *(check.name for check in loop.checks)]
    _show_wait(change, kind, commands or ["the pinned files"])


def _show_wait(change: Change, kind: str, subjects: Sequence[str]) -> None:
    if not change.state.waiting.is_for(kind):
        until = change.now + change.state.loop.check_timeout * len(subjects)
        change.wait(kind, ", ".join(subjects), until)


# Evidence counts only for the turn and the terms that it was gathered for.


def evidence_on(state: LoopState, turn: Turn) -> Evidence:
    """Returns what is known of this turn under the present terms. Anything else is dropped."""
    key = _evidence_key(state, turn)
    if key != state.proof.evidence_for:
        state.proof.evidence = Evidence()
        state.proof.evidence_for = key
    return state.proof.evidence


def has_looked_at(state: LoopState, turn: Turn) -> bool:
    return state.proof.evidence_for == _evidence_key(state, turn)


def is_still_asked(state: LoopState, key: str, terms: Loop) -> bool:
    """The checks are compared too, as the key lags behind a `set` until the turn is read again."""
    return key == state.proof.evidence_for and terms.checks == state.as_locked.checks


def has_every_result(state: LoopState) -> bool:
    """Whether this turn's evidence has all checks, also those that run only once the rest pass."""
    return len(state.proof.evidence.results or ()) == len(state.terms.lock["checks"])


def baseline_key(state: LoopState) -> str:
    return digest(ascii((state.token, state.terms.lock)))


def claim_key(state: LoopState, checkpoint: str) -> str:
    loop = state.as_locked
    asked_for = (state.terms.lock, loop.task, loop.notes, state.progress.own_steps)
    return digest(ascii((checkpoint, *asked_for)))


def _evidence_key(state: LoopState, turn: Turn) -> str:
    loop = state.as_told
    return digest(ascii((state.token, turn.id, state.terms.lock, loop.task, loop.notes)))


def _on_demand_key(state: LoopState) -> str:
    """Later tasks and endings go by the newest results, which a slow `check` must not replace."""
    newest = (state.proof.results, state.proof.checked, state.work.attempts)
    return digest(ascii((state.token, state.terms.lock, newest)))


# Taking results in.


def take_evidence(change: Change, evidence: Evidence, *, is_for_claim: bool) -> None:
    state = change.state
    proof = state.proof
    if evidence.results:
        checked = Checked(change.now, state.loop.iteration)
        proof.take_results(masked(evidence.results), checked, state.saving.latest)
    proof.evidence = replace(evidence, ruling=proof.evidence.ruling, is_for_claim=is_for_claim)
    list_agreed_edits(state)


def list_agreed_edits(state: LoopState) -> None:
    """Lists for the person the edits to tests that the reviewer has agreed to."""
    evidence = state.proof.evidence
    agreed = (
        replace(edit, what=f"{edit.what}, and the reviewer agreed")
        for edit in state.reviewing.agreed
    )
    listed = tuple(dict.fromkeys((*evidence.reviews, *agreed)))
    state.proof.evidence = replace(evidence, reviews=listed)


def end_baseline_wait(change: Change) -> None:
    change.state.waiting.delay = None
    change.state.saving.is_stale = True  # what was written meanwhile is not the first turn's work
    change.take_back_news()


def take_baseline(change: Change, evidence: Evidence, refusal: str) -> None:
    """Keeps the checks' results, or stops the loop if there is a reason why it can't go on."""
    state = change.state
    if refusal and state.delivery.is_start:
        kept = "The stopped loop is still there to resume." if state.ending.replaces else ""
        stopping.stop(change, Reason.REFUSED, sentences_of(kept, refusal))
    elif refusal:
        stopping.stop(change, Reason.ERROR, refusal)
    else:
        state.proof.baseline = masked(evidence.results or ())
        checked = Checked(change.now, state.loop.iteration if state.delivery.sent_at else None)
        state.proof.take_results(state.proof.baseline, checked, state.saving.latest)
        if evidence.results:  # the first message's label shows it
            change.log(Notice(notices.baseline(evidence.results)))
        warning = on_old_failures(state)
        if warning:
            say = change.tell if state.delivery.sent_at else change.log  # a later task has no label
            say(Notice(warning, Level.WARNING, kind=UNREAD_FAILURE))


def on_old_failures(state: LoopState) -> str:
    """Says what follows from the checks that fail at the baseline.

    One task among many can end with such a check, which may then prove little. No other work can.
    """
    if mode_of(state).has_many_tasks:
        return lines_of(*notices.unread_failures(state.proof.baseline or ()))
    failing = [f"`{one_line(result.check.name, 60)}`" for result in old_failures_to_mend(state)]
    if not failing:
        return ""
    words = sentences.FAIL_ALREADY if failing[1:] else sentences.FAILS_ALREADY
    return words.format(names(failing))


def old_failures_to_mend(state: LoopState) -> list[Result]:
    """Returns the failures at the baseline that will refuse a claim, whatever the task is.

    With `until_green` they are the task, and need no word.
    """
    loop = state.as_locked
    if mode_of(state).has_many_tasks or loop.until_green or not loop.ends_on_claim:
        return []
    return [result for result in state.proof.baseline or () if result.failure]


def baseline_refusal(loop: Loop, evidence: Evidence) -> str:
    """Says why a loop with this baseline could never succeed, if it couldn't."""
    for result in evidence.failed:
        name = one_line(str(result.check), 160)
        said = tail(result.output, 240)
        if result.is_missing and result.failure == NOT_STARTED:
            return f"The check {name} {NOT_STARTED}: {said}"
        if result.is_missing:
            return (
                f"The check {name} needs a command that can't be found. "
                f"Correct or install it. It said: {said}"
            )
    if evidence.changed_pins:
        advice = "The checks must leave pinned files alone, so narrow the pins."
        return f"{advice} {evidence.changed_pins}"
    if loop.until_green and not loop.iteration and not evidence.failed:
        return (
            "The checks pass already, so --until-green would end at once. "
            "Add one that fails until the task is done, or leave that flag out."
        )
    return ""


def wait_to_ask_again(change: Change, who: str, failure: Failure) -> str:
    """Begins a wait after a failure of the judge or the reviewer, or says why none would help."""
    proof = change.state.proof
    step = retries.with_same_model(
        change.state.loop, failure, change.local_time, proof.judge_failing
    )
    if not isinstance(step, Retry):
        return step.detail
    proof.judge_failing = proof.judge_failing.after(failure, change.now)
    proof.evidence = replace(proof.evidence, results=None)  # they will be stale by then
    change.wait(failure.wait, f"{who}: {failure}", change.now + step.seconds)
    return ""


def _take_ruling(change: Change, answer: JudgesAnswer) -> None:
    state = change.state
    proof = state.proof
    if not answer.failure:
        proof.judge_failing = Failing()
    proof.ruling = answer.ruling
    proof.evidence = replace(proof.evidence, ruling=answer.ruling)
    if proof.evidence.results is not None:  # the pins were last looked at before the judge
        terms.look_at_pins(change)
        proof.evidence = replace(proof.evidence, changed_pins=state.terms.changed_pins)


# What a turn leaves for later ones to be weighed against.


def note_own_runs(state: LoopState, turn: Turn) -> None:
    """Keeps the agent's own failed runs of tests, which only a loop with no checks goes by."""
    loop = state.as_locked
    goes_by_them = loop.test_guard and loop.ends_on_claim and not loop.checks
    if goes_by_them and not own_runs.is_expected(loop.task):
        state.proof.own_runs = own_runs.after(state.proof.own_runs, turn.calls)
    else:
        state.proof.own_runs = ()


def is_doubtful(state: LoopState) -> bool:
    """Whether the files or the agent's own runs could speak against a claim with no checks."""
    has_changed = state.proof.origin != state.saving.latest or state.saving.is_owed
    return bool(state.terms.lock["test_guard"] and (has_changed or state.proof.own_runs))


def close_turn(state: LoopState, turn: Turn, outcome: Reason | Why | None) -> None:
    evidence = evidence_on(state, turn)
    proof = state.proof
    state.terms.changed_pins = evidence.changed_pins or state.terms.changed_pins
    # A limit may stop the loop in the very turn whose claim is doubted.
    is_unfinished = isinstance(outcome, Reason) and outcome is not Reason.DONE
    is_doubted = isinstance(outcome, Why) and outcome.is_doubt
    if is_doubted or (is_unfinished and evidence.findings):
        proof.weakened = evidence.findings
        if not state.present_task:  # a task's changes are for review only once it is done
            proof.reviews = evidence.reviews
    elif outcome is Reason.DONE:
        proof.weakened = ()
        if state.present_task:
            own = (replace(review, task=state.present_task.key) for review in evidence.reviews)
            proof.reviews = (*proof.reviews, *own)[-_MOST_REVIEWS:]
        else:
            proof.reviews = evidence.reviews
    # A failure is never kept, since what caused it may pass with time.
    has_passed = evidence.results and not (evidence.failed or evidence.findings)
    is_sent_back = isinstance(outcome, Why) and not (evidence.changed_pins or turn.background)
    proof.passed = evidence if evidence.checkpoint and has_passed and is_sent_back else None
    proof.passed_for = claim_key(state, evidence.checkpoint) if proof.passed else ""
    if isinstance(outcome, Why) and outcome.is_question and outcome not in proof.questions:
        proof.questions += (outcome,)
    if outcome is Why.REVIEW_FAILED:
        state.reviewing.rounds += 1
    if evidence.ruling and evidence.ruling.verdict:
        proof.judge_failures = 0
        proof.judge_refusals = proof.judge_refusals + 1 if outcome is Why.JUDGE_REFUSED else 0
    elif evidence.ruling:
        proof.judge_failures += 1


def stop_as_decided(change: Change, decision: Stop, *, interrupt: bool = False) -> None:
    """Stops the loop. If only findings are in a claim's way, the person's consent will end it."""
    state = change.state
    detail = decision.detail
    if decision.reason is Reason.DONE:
        detail = sentences_of(detail, notices.asides(state.proof.flaky, state.progress.left_out))
    stopping.stop(change, decision.reason, detail, interrupt=interrupt, grounds=decision.grounds)
    evidence = state.proof.evidence
    is_agreed = not evidence.ruling or evidence.ruling.verdict is Verdict.DONE
    is_held = has_every_result(state) and is_agreed and state.loop.reason in DOUBTS
    state.proof.held_claim = claim_key(state, state.saving.latest) if is_held else ""
