"""Says what evidence a loop needs next, and takes it in. Whoever drives the loop gathers it."""

from __future__ import annotations

import secrets
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import NOT_STARTED, Evidence, Verdict
from autoloop.core.failures import Failing, FailureKind
from autoloop.core.loop import DOUBTS, Reason
from autoloop.core.notice import Notice
from autoloop.core.text import digest, one_line, tail
from autoloop.core.turn import TranscriptSlice, Turn
from autoloop.loop import attempts, checkpoints
from autoloop.loop import terms as lock
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.effects import Effect, EffectKind, Outcome
from autoloop.loop.part import Part
from autoloop.loop.rules.decisions import Retry, Verify, Why
from autoloop.loop.rules.retries import after_failure
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import LAST_CHECKS, Checked
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.modes.plan import planning, tasks
from autoloop.modes.score import tries
from autoloop.proof import judge, own_runs
from autoloop.proof.guard import Guard
from autoloop.report import history
from autoloop.system.masking import masked

_MOST_REVIEWS = 200


class Verification(Part):
    def preparation(self, state: LoopState) -> Effect | None:
        """What has to be taken before a message that the person has asked for, if anything."""
        is_held = state.saving.restorer or state.document.problem
        return self._loops.change(state.id, prepare) if state.is_preparing and not is_held else None

    def checkpoint_after(self, state: LoopState, reading: TranscriptSlice) -> Effect | None:
        """Deciding the turn would ask for it. Submitted first, it shares that write."""
        turn = reading.turn
        is_open = state.phase not in (Phase.STOPPED, Phase.ASKED)
        if not (turn and is_open) or self._database.is_decided(state.id, turn.id):
            return None
        return checkpoints.after_turn(state, self._database, turn)

    def on_demand(self, state: LoopState) -> Effect:
        """The checks as a claim would run them. The outcome decides nothing."""
        if not (state.terms.lock["checks"] or state.terms.lock["pins"]):
            raise AutoloopError('This loop has no checks. To add one: /auto-loop set --check "CMD"')
        return _for_claim(state, self._database, _on_demand_key(state))

    def submit(self, effect: Effect, outcome: Outcome, *, shares_write: bool = False) -> None:
        if shares_write:  # after a crash it is simply taken again
            self._loops.defer(effect.loop, lambda change: _take(change, effect, outcome))
        else:
            self._loops.change(effect.loop, lambda change: _take(change, effect, outcome))


def prepare(change: Change) -> Effect | None:
    """Between turns, in this order: the checkpoint, the baseline, and the plan's next task."""
    state = change.state
    is_under_way = state.needs_baseline and state.waiting.is_for("baseline")
    if is_under_way or state.phase not in (Phase.ASKED, Phase.DUE):
        return _ask_for_baseline(change)
    effect = checkpoints.before_message(state, change.database)
    if effect:
        return effect
    if state.work.off_course:
        if state.delivery.why is not Why.OFF_BRANCH:
            change.stop(Reason.ERROR, attempts.off_course_detail(state))
        return None
    return (
        _ask_for_baseline(change)
        or (tries if state.has_score else planning).advance(change)
        or _ask_for_baseline(change)
    )


def _take(change: Change, effect: Effect, outcome: Outcome) -> None:
    state = change.state
    proof = change.state.proof
    found = outcome.evidence
    if outcome.usage:
        change.count(f"judge {secrets.token_hex(8)}", outcome.usage)
    if effect.kind is EffectKind.CHECKPOINT:
        checkpoints.take_in(change, effect, outcome.taken)
        return
    if effect.kind is EffectKind.CLOSE_TASK:
        (tries if state.has_score else tasks).take_in(change, effect, outcome)
        return
    if effect.kind is EffectKind.BASELINE:
        if state.needs_baseline and effect.key == _baseline_key(state):
            _take_baseline(change, effect, outcome)
        return
    checked = Checked(change.now, state.loop.iteration)
    if effect.key == _on_demand_key(state) and found.results:
        proof.take_results(masked(found.results), checked, "")
    if not _is_still_asked(state, effect):
        return
    if effect.kind is EffectKind.JUDGE:
        _take_ruling(change, outcome)
        return
    if found.results:
        proof.take_results(masked(found.results), checked, state.saving.latest)
    is_for_claim = effect.kind is EffectKind.CHECKS
    proof.evidence = replace(found, ruling=proof.evidence.ruling, is_for_claim=is_for_claim)


def _is_still_asked(state: LoopState, effect: Effect) -> bool:
    """The turn's key lags behind a `set` until the turn is read again."""
    return effect.key == state.proof.evidence_for and effect.terms.checks == state.as_locked.checks


def _on_demand_key(state: LoopState) -> str:
    """Later tasks and endings go by the newest results, which a slow `check` must not replace."""
    newest = (state.proof.results, state.proof.checked, state.work.attempts)
    return digest(ascii((state.token, state.terms.lock, newest)))


def _evidence_key(state: LoopState, turn: Turn) -> str:
    loop = state.as_told
    return digest(ascii((state.token, turn.id, state.terms.lock, loop.task, loop.notes)))


def has_looked_at(state: LoopState, turn: Turn) -> bool:
    return state.proof.evidence_for == _evidence_key(state, turn)


def evidence_on(state: LoopState, turn: Turn) -> Evidence:
    """What is known of this turn under the loop's present terms. Anything else is dropped."""
    key = _evidence_key(state, turn)
    if key != state.proof.evidence_for:
        state.proof.evidence = Evidence()
        state.proof.evidence_for = key
    return state.proof.evidence


def ask(change: Change, turn: Turn, wanted: Verify) -> Effect:
    state = change.state
    database = change.database
    key = state.proof.evidence_for
    effect = _for_claim(state, database, key)
    if state.has_score:
        effect = replace(
            effect,
            scoring=state.scores.scoring,
            attempt=state.work.attempt,
            byproducts=state.saving.byproducts,
            store=database.store(state),
        )
    elif wanted is Verify.HEALTH:
        effect = replace(effect, kind=EffectKind.HEALTH, guard=None, has_reviews=False)
    elif wanted is Verify.JUDGE:
        earlier = history.for_judge(change.database.decisions(state.id, judge.RECENT_TURNS))
        question = judge.question(effect.terms, turn, state.proof.evidence, earlier)
        effect = replace(effect, kind=EffectKind.JUDGE, question=masked(question))
    delay = state.waiting.delay if state.proof.judge_failing.retries else None
    if delay and delay.kind not in notices.VERIFYING and delay.until > change.now:
        return replace(effect, wait_seconds=delay.until - change.now)
    if effect.terms.checks or effect.terms.pins or effect.scoring or wanted is Verify.JUDGE:
        _show_wait(change, effect)
    return effect


def note_runs(state: LoopState, turn: Turn) -> None:
    """Only a loop with no checks goes by the agent's own runs."""
    loop = state.as_locked
    proof = state.proof
    if (
        loop.checks
        or loop.score
        or not (loop.test_guard and loop.can_end)
        or own_runs.is_expected(loop.task)
    ):
        proof.own_runs = ()
    else:
        proof.own_runs = own_runs.after(proof.own_runs, turn.calls)


def is_lenient(state: LoopState) -> bool:
    """A plan's task is not blamed for a check that was failing when it began."""
    attempt = state.work.attempt
    return bool(state.loop.plan and attempt and attempt.task.key != LAST_CHECKS)


def is_doubtful(state: LoopState) -> bool:
    has_changed = state.proof.origin != state.saving.latest or state.saving.is_owed
    return bool(state.terms.lock["test_guard"] and (has_changed or state.proof.own_runs))


def claim_key(state: LoopState, tree: str) -> str:
    loop = state.as_locked
    return digest(ascii((tree, state.terms.lock, loop.task, loop.notes, state.progress.own_steps)))


def hold_claim(state: LoopState) -> None:
    """At a stop for findings. If nothing else is in the way, the person's consent ends the loop."""
    found = state.proof.evidence
    has_run_all = len(found.results or ()) == len(state.terms.lock["checks"])
    is_agreed = not found.ruling or found.ruling.verdict is Verdict.DONE
    is_held = has_run_all and is_agreed and state.loop.reason in DOUBTS
    state.proof.held_claim = claim_key(state, state.saving.latest) if is_held else ""


def close(state: LoopState, turn: Turn, outcome: Reason | Why | None) -> None:
    """Keeps what later turns are weighed against."""
    found = evidence_on(state, turn)
    proof = state.proof
    is_plan = bool(state.loop.plan)
    state.terms.changed_pins = found.changed_pins or state.terms.changed_pins
    # A limit may stop the loop in the very turn whose claim is doubted.
    is_unfinished = isinstance(outcome, Reason) and outcome is not Reason.DONE
    if (is_unfinished and found.findings) or (isinstance(outcome, Why) and outcome.is_doubt):
        proof.weakened, proof.reviews = found.findings, proof.reviews if is_plan else found.reviews
    elif outcome is Reason.DONE:
        proof.weakened = ()
        proof.reviews = (
            (*proof.reviews, *found.reviews)[-_MOST_REVIEWS:] if is_plan else found.reviews
        )
    ruling = found.ruling
    if ruling:
        proof.judge_failures = 0 if ruling.verdict else proof.judge_failures + 1
        if ruling.verdict:
            proof.judge_refusals = proof.judge_refusals + 1 if outcome is Why.JUDGE_REFUSED else 0


def _effect(state: LoopState, database: Database, kind: EffectKind, key: str) -> Effect:
    terms = state.as_locked
    pinned = state.terms.pinned
    hashes = database.pins(state.id)
    effect = Effect(state.id, kind, key, Path(state.root), terms, pinned, hashes)
    project = Path(state.project) if state.worktree else None
    return replace(effect, token=state.token, has_reviews=terms.can_end, project=project)


def _for_claim(state: LoopState, database: Database, key: str) -> Effect:
    effect = _effect(state, database, EffectKind.CHECKS, key)
    proof = state.proof
    if is_lenient(state):
        failing = tuple(result.check for result in proof.baseline or () if result.failure)
        checks = zip(effect.terms.checks, masked(effect.terms.checks), strict=True)
        effect = replace(effect, excused=tuple(one for one, shown in checks if shown in failing))
    if not (effect.terms.test_guard and effect.terms.can_end):
        return effect
    guard = Guard(
        database.store(state),
        proof.origin or state.saving.start,
        proof.by_hand,
        proof.baseline or (),
        proof.own_runs,
        proof.accepted_findings,
        database.test_copy(state) if proof.has_test_copy else None,
        frozenset(filter(None, [effect.terms.plan])),
    )
    return replace(effect, guard=guard)


def _baseline_key(state: LoopState) -> str:
    return digest(ascii((state.token, state.terms.lock)))


def _ask_for_baseline(change: Change) -> Effect | None:
    state = change.state
    if not state.needs_baseline:
        return None
    effect = _effect(state, change.database, EffectKind.BASELINE, _baseline_key(state))
    # Once the agent is at work, checks would say nothing about how it found things.
    if state.has_score and not state.proof.origin:
        effect = replace(
            effect, scoring=tries.scoring_of(state), store=change.database.store(state)
        )
    elif state.delivery.cursor and not (state.loop.plan and state.work.is_between_tasks):
        state.proof.baseline = ()
        return None
    _show_wait(change, effect)
    return effect


def _show_wait(change: Change, effect: Effect) -> None:
    state = change.state
    terms = effect.terms
    is_judge = effect.kind is EffectKind.JUDGE
    names = [*filter(None, [terms.score]), *(one.name for one in terms.checks)] or [
        "the pinned files"
    ]
    subjects = [terms.judge_model or "the session's model"] if is_judge else names
    until = change.now + terms.check_timeout * len(subjects)
    kind = EffectKind.CHECKS if effect.kind is EffectKind.HEALTH else effect.kind
    if not state.waiting.is_for(kind):
        change.wait(kind.value, ", ".join(subjects), until)


def _take_ruling(change: Change, outcome: Outcome) -> None:
    state = change.state
    proof = change.state.proof
    failure = outcome.failure
    step = failure and after_failure(state.loop, failure, change.local_time, proof.judge_failing)
    passing = (FailureKind.RATE_LIMIT, FailureKind.OUTAGE)
    if isinstance(step, Retry) and step.failure.kind in passing:
        # Another turn would not bring the judge back, and the checks will be stale by then.
        proof.judge_failing = proof.judge_failing.after(step.failure, change.now)
        proof.evidence = replace(proof.evidence, results=None)
        change.wait(step.failure.wait, f"the judge: {failure}", change.now + step.seconds)
        return
    if not failure:
        proof.judge_failing = Failing()
    proof.ruling = outcome.evidence.ruling
    proof.evidence = replace(proof.evidence, ruling=proof.ruling)
    if proof.evidence.results is not None:  # the pins were last looked at before the judge
        lock.look_at_pins(change)
        proof.evidence = replace(proof.evidence, changed_pins=state.terms.changed_pins)


def _take_baseline(change: Change, effect: Effect, outcome: Outcome) -> None:
    state = change.state
    found = outcome.evidence
    state.waiting.delay, is_start = None, state.delivery.why is None and not state.delivery.sent_at
    state.saving.is_stale = True  # what was written meanwhile is not the first turn's work
    change.take_back_news()
    if found.changed_pins and state.has_score and not is_start:
        state.terms.changed_pins = found.changed_pins
        change.stop(Reason.CONTRACT_CHANGED, found.changed_pins)
        return
    refusal = _refusal(effect, found) or tries.take_baseline(change, effect, found)
    if refusal:
        has_kept = is_start and state.ending.replaces
        kept = "The stopped loop is still there to resume. " if has_kept else ""
        change.stop(Reason.REFUSED if is_start else Reason.ERROR, kept + refusal)
        return
    state.proof.baseline = masked(found.results or ())
    checked = Checked(change.now, state.loop.iteration if state.delivery.sent_at else None)
    state.proof.take_results(state.proof.baseline, checked, state.saving.latest)
    if found.results:  # the first message's label shows it
        change.log(Notice(notices.baseline(found.results)))


def _refusal(effect: Effect, found: Evidence) -> str:
    missing = next((result for result in found.failed if result.is_missing), None)
    if missing:
        if missing.failure == NOT_STARTED:
            name = one_line(str(missing.check), 160)
            return f"The check {name} {NOT_STARTED}: {tail(missing.output, 240)}"
        return (
            f"The check {one_line(str(missing.check), 160)} needs a command that can't be found. "
            f"Correct or install it. It said: {tail(missing.output, 240)}"
        )
    if found.changed_pins:
        return f"The checks must leave pinned files alone, so narrow the pins. {found.changed_pins}"
    if effect.terms.until_green and not effect.terms.iteration and not found.failed:
        return (
            "The checks pass already, so --until-green would end at once. "
            "Add one that fails until the task is done, or leave that flag out."
        )
    return ""
