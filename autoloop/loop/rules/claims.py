"""Weighs whether a turn ends the loop as done. The first objection that applies wins:

1. A pinned file has changed.
2. The judge keeps failing, or finds the agent blocked.
3. The person wrote something that is still open, or the reply contradicts itself.
4. The tests were bent, the source cheats, or with no checks the agent's own last run failed.
5. A check fails.
6. The judge, if there is one, does not agree.

A claim is a promise, a judge's done, or with `until_green` checks that pass. Evidence costs time
or money, so it is asked for only when the answer depends on it, and the turn is then weighed again.
A run that only asked how the checks do proves no claim.
"""

from __future__ import annotations

from autoloop.core.evidence import Evidence, Ruling, Verdict
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import ParsedReply, Promise
from autoloop.core.text import counted, one_line
from autoloop.core.turn import Turn
from autoloop.loop.rules.decisions import RuleInputs, Stop, Verify, Why

# Refusals by the judge in a row, or failures of it, at which the person is called.
JUDGE_STRIKES = 3


def weigh(
    loop: Loop, turn: Turn, reply: ParsedReply, known: RuleInputs
) -> Stop | Verify | Why | None:
    """None when nothing was claimed."""
    evidence = known.evidence
    ruling = known.evidence.ruling
    is_promised = reply.promise is Promise.DONE
    is_claimed = is_promised or bool(ruling and ruling.verdict is Verdict.DONE)
    doubt = _open_for_person(loop, known) or _contradiction(turn, reply, known)

    if loop.can_end:
        needs_proof = loop.until_green or (is_claimed and not doubt)
        has_means = loop.checks or loop.pins or known.is_doubtful
        if needs_proof and has_means and not evidence.can_weigh_claim:
            return Verify.CHECKS
    elif (loop.checks or loop.pins) and evidence.results is None:
        return Verify.HEALTH
    if evidence.changed_pins:
        return Stop(Reason.CONTRACT_CHANGED, evidence.changed_pins)
    if not loop.can_end:
        return Why.FOREVER if is_promised else None
    if loop.judge and not ruling:
        return Verify.JUDGE
    if ruling and (stop := _judges_stop(ruling, turn, known)):
        return stop

    # The judge and the agent agree that work is left, so there is nothing to refuse.
    is_unfinished = ruling and not is_claimed and (reply.unchecked or reply.in_progress)
    if loop.until_green and evidence.results and not (evidence.failed or is_unfinished):
        doubt = _open_for_person(loop, known)
    elif not is_claimed:
        return _health(loop, turn, known)
    if doubt:
        return Verify.HEALTH if _health(loop, turn, known) is Verify.HEALTH else doubt
    done = grounds(evidence, is_promised=is_promised, has_accepted=known.has_accepted)
    return _objection(turn, known) or Stop(Reason.DONE, done)


def _health(loop: Loop, turn: Turn, known: RuleInputs) -> Verify | Why | None:
    if not (loop.check_each_turn and loop.checks and turn.changed_files):
        return None
    if known.evidence.results is None:
        return Verify.HEALTH
    return Why.CHECK_BROKE if known.has_broken else None


def _open_for_person(loop: Loop, known: RuleInputs) -> Why | None:
    if not known.shown.has_task(loop) or known.shown.new_notes(loop):
        return Why.UNSEEN_EDIT
    return Why.OWN_STEP if known.own_steps else None


def _contradiction(turn: Turn, reply: ParsedReply, known: RuleInputs) -> Why | None:
    if any(step not in known.later_steps for step in reply.unchecked):
        return Why.UNCHECKED_STEP
    if reply.in_progress:
        return Why.IN_PROGRESS
    return Why.NO_WORK if known.first_turn and not turn.used_tools else None


def _judges_stop(ruling: Ruling, turn: Turn, known: RuleInputs) -> Stop | None:
    if ruling.verdict is None and known.judge_failures + 1 >= JUDGE_STRIKES:
        return Stop(Reason.ERROR, f"The judge failed {JUDGE_STRIKES} times. {ruling.reason}")
    # Waiting and repeating are for the guards, which warn the agent before they stop it.
    is_marking_time = turn.background or max(known.streaks.repeating, known.streaks.polling) > 1
    if ruling.verdict is Verdict.BLOCKED and not is_marking_time:
        return Stop(Reason.BLOCKED, f"So says the judge. {ruling.reason}")
    return None


def _objection(turn: Turn, known: RuleInputs) -> Stop | Why | None:
    evidence = known.evidence
    ruling = known.evidence.ruling
    if evidence.findings:
        named = {one.key for one in known.weakened}
        is_run = all(f.is_run for f in evidence.findings)
        if not any(finding.key in named for finding in evidence.findings):
            return Why.OWN_RUN_FAILED if is_run else Why.TESTS_WEAKENED
        plea = one_line(turn.last_word.plea or (turn.report.evidence if turn.report else ""), 500)
        said = f'The agent says: "{plea}"' if plea else "The agent gave no reason."
        reason = Reason.UNPROVEN if is_run else Reason.TESTS_WEAKENED
        return Stop(reason, f"{evidence.weakening}. {said}")
    if evidence.failed:
        return Why.CHECK_FAILED
    if not ruling or ruling.verdict is Verdict.DONE:
        return None
    if ruling.verdict is None:
        return Why.JUDGE_FAILED
    if known.judge_refusals + 1 >= JUDGE_STRIKES:
        return Stop(Reason.JUDGE_DISAGREES, ruling.reason)
    return Why.JUDGE_REFUSED


def grounds(evidence: Evidence, *, is_promised: bool, has_accepted: bool) -> str:
    results = evidence.results
    ruling = evidence.ruling
    proof = "No check was run, so this is on the agent's word."
    if ruling:
        proof = "No check was run, so this is on the agent's word and the judge's."
    if results:
        proof = f"{counted(len(results), 'check')} passed. It is verified."
    if results and has_accepted:
        proof = f"{counted(len(results), 'check')} passed, with the changes that you accepted."
    if results and (failing := sum(bool(result.failure) for result in results)):
        still = f"{counted(failing, 'check')} failed before it, and still fails."
        passed = len(results) - failing
        proof = f"{passed} passed. {still}" if passed else f"{still} This is on the agent's word."
    reviews = counted(len(evidence.reviews), "change")
    parts = (
        "The agent promised DONE." if is_promised else "",
        proof,
        f"Review {reviews} to tests." if evidence.reviews else "",
        f"The judge: {ruling.reason}" if ruling else "",
    )
    return " ".join(filter(None, parts))
