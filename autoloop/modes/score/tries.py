"""Takes a loop with a score from try to try. Each turn that changes files is one."""

from __future__ import annotations

from dataclasses import replace

from autoloop.core.attempt import Named
from autoloop.core.closing import Objection
from autoloop.core.evidence import Check, Evidence, Tried
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.reply import Promise
from autoloop.core.text import counted, one_line, tail
from autoloop.core.turn import Turn, TurnEnding
from autoloop.loop import attempts, checkpoints
from autoloop.loop.change import Change
from autoloop.loop.effects import Effect, Outcome
from autoloop.loop.rules.decisions import (
    Close,
    Continue,
    Decision,
    Fate,
    RuleInputs,
    Stop,
    Verify,
    Why,
)
from autoloop.loop.rules.turn_rules import decide as decide_plainly
from autoloop.loop.state import LoopState
from autoloop.modes.score import best, numbers
from autoloop.modes.score.state import DRY_TRIES, Scoring
from autoloop.system.masking import masked


def scoring_of(state: LoopState) -> Scoring:
    loop = state.as_locked
    check = Check(loop.score, folder=state.scores.folder)
    old = state.scores.scoring
    if old and old.command == check and state.scores.may_have_leftovers:
        return old
    fresh = Scoring(check, 1 if loop.minimize else -1)
    if old and old.command == check:
        return replace(fresh, unit=old.unit, findings_code=old.findings_code)
    return fresh


def take_baseline(change: Change, effect: Effect, found: Evidence) -> str:
    """Returns why the loop can't go on, if it can't."""
    state = change.state
    known = change.state.scores
    if not (effect.scoring and (tried := found.tried)):
        return ""
    if not state.saving.start:
        return f"With no checkpoints no try could be taken back: {state.saving.problem}."
    if tried.fault:
        name = one_line(effect.scoring.command.name, 160)
        said = tail(tried.output, 240) or "nothing"
        fix = " If that is no fault, write (CMD || true)." if "exit" in tried.fault else ""
        return f"{name} can't be used: {tried.fault}.{fix} It said: {said}"
    if effect.scoring.best:
        return _take_second_look(change, effect.scoring, found, tried)
    known.may_have_leftovers = False
    is_start = not state.delivery.sent_at
    if is_start and found.failed:
        name = one_line(found.failed[0].check.name, 160)
        return (
            f"A try is kept only if every check passes, and {name} fails already. Mend that first."
        )
    is_noisy = bool(numbers.noise(tried.costs))
    known.is_remeasured = bool(known.scoring)
    known.scoring = replace(
        effect.scoring,
        best=tried.costs,
        is_noisy=is_noisy,
        unit=tried.unit,
        findings_code=tried.findings_code,
    )
    known.is_outdated = False
    known.line = one_line(masked(tried.output), 100)
    known.first = known.best if is_start else known.first
    state.saving.byproducts = tried.made[:1000]
    if is_start and known.has_reached(state.as_locked):
        return f"The score is {numbers.spell(known.best or 0)}, which meets the target already."
    change.log(Notice(baseline_of(state)))
    return ""


def _take_second_look(change: Change, scoring: Scoring, found: Evidence, tried: Tried) -> str:
    """After a try was taken back. Returns what it has left behind, if that changes a result."""
    known = change.state.scores
    cause = "It may have left build output or packages behind. Put those right"
    passed = {result.check for result in change.state.proof.results if not result.failure}
    broken = [one for one in masked(found.failed) if one.check in passed]
    if broken:
        name = one_line(broken[0].check.name, 160)
        return f"The last try was taken back, and now {name} fails on the best files too. {cause}."
    if max(tried.costs) < min(scoring.best) - numbers.noise(scoring.best):
        score = numbers.spell(best.score_of(change, tried) or 0)
        return (
            f"The last try was taken back, but the score is {score} where the same files gave "
            f"{numbers.spell(known.best or 0)}. {cause}, or have the score's command build first."
        )
    known.is_outdated = False
    known.may_have_leftovers = False
    return ""


def baseline_of(state: LoopState) -> str:
    known = state.scores
    noise = f"give or take {numbers.spell(known.noise)}" if known.noise else "and steady"
    return f'The score is {numbers.spell(known.best or 0)}, {noise}, from "{known.line}".'


def decide(change: Change, turn: Turn, inputs: RuleInputs) -> Decision:
    """As in a loop that no claim ends, with the try measured first."""
    state = change.state
    known = change.state.scores
    plain = replace(state.as_locked, forever=True, checks=(), pins=(), check_each_turn=False)
    decision = decide_plainly(plain, turn, inputs)
    if isinstance(decision, Continue) and decision.why is Why.FOREVER:
        decision = replace(decision, why=Why.SHORT_OF_TARGET)
    is_over = turn.ending is TurnEnding.FINISHED and not (turn.failure or turn.limit_notice)
    if not (is_over and isinstance(decision, Continue | Stop)):
        return decision
    if state.saving.is_owed or not best.has_try(change):
        known.dry += turn.last_word.promise is Promise.DONE
        return _ending(state) or decision
    if not known.idea:
        known.idea = masked(_idea(state, turn)) or "An unnamed change"
        known.is_remeasured = False
        # By this name `restore` finds it, even if a stop comes while it is out of the files.
        checkpoints.record(change, None, "", state.saving.latest)
    known.listed = state.progress.added
    tried = best.UNMEASURED if known.is_outdated else inputs.evidence.tried
    if not tried:
        return Verify.CHECKS
    known.pending = tried
    known.then = decision if isinstance(decision, Stop) else None
    attempts.decide(state, Close(Fate.SET_ASIDE if tried.fault else Fate.DONE))
    state.proof.evidence = replace(inputs.evidence, findings=(), reviews=())
    return decision if isinstance(decision, Continue) else Continue()


def _idea(state: LoopState, turn: Turn) -> str:
    listed = state.progress.added or turn.last_word.completed[-1:]
    said = next((event for event in reversed(turn.events) if isinstance(event, str)), "")
    lines = (line for line in said.splitlines() if line.strip() and line.strip()[0] not in "#<")
    return one_line("; ".join(listed) or next(lines, ""), 120).rstrip(".:")


def _ending(state: LoopState) -> Stop | None:
    known = state.scores
    loop = state.as_locked
    known.is_outdated |= not attempts.has_run_every_check(state)
    is_green = not any(result.failure for result in state.proof.results)
    if known.has_reached(loop) and is_green and not known.is_outdated:
        checks = (
            f" {counted(len(state.proof.results), 'check')} passed." if state.proof.results else ""
        )
        return Stop(Reason.DONE, f"It meets the target. {known.summary}{checks}")
    if loop.target is None and known.dry >= DRY_TRIES:
        return Stop(Reason.NO_GAIN, known.summary)
    return None


def advance(change: Change) -> Effect | None:
    """Between turns: closes the try that has been weighed, and begins the next."""
    state = change.state
    known = change.state.scores
    work = change.state.work
    is_unfinished = known.is_outdated or (known.idea and not work.was_proved)
    if is_unfinished and state.proof.origin and not known.pending:
        if known.idea or best.has_try(change):
            known.pending = best.UNMEASURED
            work.closing = Close(Fate.SET_ASIDE)
        else:
            state.proof.reset_for_task()
            work.begin(None)
    work.attempt = work.attempt or attempts.new(change, Named("", "", ""), "")
    return best.effect(change, work.attempt, known.pending) if known.pending else None


def take_in(change: Change, effect: Effect, outcome: Outcome) -> None:
    state = change.state
    known = state.scores
    tried = known.pending
    if not (tried and attempts.is_answered_by(state, effect)):
        return
    closed = outcome.closed
    if closed.objection is Objection.TO_FILES:  # for a try the hook is one more check
        known.pending = replace(tried, fault="a hook refused its commit", output=closed.refusal)
        state.work.was_proved = False
        state.saving.is_stale = True
        return
    closed = attempts.take_in(state, closed)
    if closed.error:
        change.stop(Reason.ERROR, attempts.cannot_close(state, "The last try", closed.error))
    elif closed.objection:  # it stays in the files, and is weighed again after the next turn
        attempts.send_back(state, closed)
        state.work.was_proved = True
        state.saving.is_stale = True
        known.pending = None
    else:
        best.record(change, tried, outcome)
        stop = _ending(state) or known.then
        known.then = None
        if stop and state.loop.active:
            is_told = stop.reason in (Reason.DONE, Reason.NO_GAIN)
            change.stop(stop.reason, stop.detail if is_told else f"{stop.detail} {known.summary}")
