"""Weighs whether a turn's work is done. The first objection that applies wins:

1. A pinned file has changed.
2. The judge keeps failing, or finds the agent blocked.
3. The person wrote something that is still open, or the reply contradicts itself.
4. The tests were bent, the source cheats, or with no checks the agent's own last run failed.
5. A check fails.
6. The judge, if there is one, does not agree.

A claim that stands is questioned once if no file has changed or no test shows the change, unless
the agent has said why none can. `endings` says how it is done. With `--review` it then has to pass
`reviews`, which also decides on bent tests that the agent has given its reason for.

A claim is a promise, a judge's done, or with `until_green` checks that pass. Evidence costs time
or money, so it is asked for only when the answer depends on it, and the turn is then weighed again.
A run that only asked how the checks do proves no claim.
"""

from __future__ import annotations

from autoloop.core.evidence import Evidence, Ruling, Verdict
from autoloop.core.grounds import Grounds
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.reply import ParsedReply, Promise
from autoloop.core.text import one_line
from autoloop.core.turn import Turn
from autoloop.loop.rules import endings
from autoloop.loop.rules.decisions import RuleInputs, Stop, Verify, Why

# Refusals by the judge in a row, or failures of it, at which the person is called.
JUDGE_STRIKES = 3


@dataclass(frozen=True)
class Accepted:
    """The claim stands."""

    grounds: Grounds
    # The words on it for the person.
    detail: str
    # What the agent is asked first, if it has another turn.
    question: Why | None = None


# A claim is accepted, calls for the person, lacks evidence, is refused, or was not made.
Weighed = Accepted | Stop | Verify | Why | None


def weigh(loop: Loop, turn: Turn, reply: ParsedReply, known: RuleInputs) -> Weighed:
    """Asks for the evidence that is lacking, and with all of it at hand accepts or objects."""
    evidence = known.evidence
    ruling = evidence.ruling
    is_promised = reply.promise is Promise.DONE
    if not loop.can_end:
        return _without_an_end(loop, evidence, is_promised=is_promised)
    is_claimed = is_promised or bool(ruling and ruling.verdict is Verdict.DONE)
    doubt = _open_for_person(loop, known) or _contradiction(turn, reply, known)

    needs_proof = loop.until_green or (is_claimed and not doubt)
    has_means = loop.checks or loop.pins or known.is_doubtful
    if needs_proof and has_means and not evidence.can_weigh_claim:
        return Verify.CHECKS
    if evidence.changed_pins:
        return Stop(Reason.CONTRACT_CHANGED, evidence.changed_pins)
    # At the quota the judge has to wait for a reset, which only a claim is worth.
    is_worth_judging = is_claimed or loop.until_green or not known.is_at_quota
    if loop.judge and not ruling and is_worth_judging:
        return Verify.JUDGE
    judges_stop = _judges_stop(ruling, turn, known) if ruling else None
    if judges_stop:
        return judges_stop

    # The judge and the agent agree that work is left, so there is nothing to refuse.
    is_unfinished = ruling and not is_claimed and (reply.unchecked or reply.in_progress)
    if loop.until_green and evidence.results and not (evidence.failed or is_unfinished):
        doubt = _open_for_person(loop, known)  # the checks are the claim, whatever the reply says
    elif not is_claimed:
        return _health(loop, turn, known)
    if doubt:
        return Verify.HEALTH if _health(loop, turn, known) is Verify.HEALTH else doubt
    objection = _objection(turn, known)
    if objection:
        return objection
    grounds = endings.grounds_of(evidence, known.work)
    detail = endings.detail(grounds, evidence, is_promised=is_promised)
    is_questioned = not (loop.until_green or evidence.findings or known.work.has_agreed_edits)
    return Accepted(grounds, detail, _question(known) if is_questioned else None)


def _without_an_end(loop: Loop, evidence: Evidence, *, is_promised: bool) -> Weighed:
    """In a loop that is never done, the checks run after each turn and decide nothing."""
    if (loop.checks or loop.pins) and evidence.results is None:
        return Verify.HEALTH
    if evidence.changed_pins:
        return Stop(Reason.CONTRACT_CHANGED, evidence.changed_pins)
    return Why.FOREVER if is_promised else None


def _health(loop: Loop, turn: Turn, known: RuleInputs) -> Verify | Why | None:
    """Looks for a check that the turn has broken, if the person has asked for that."""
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
    """Says what in the evidence speaks against the claim."""
    evidence = known.evidence
    ruling = evidence.ruling
    for_findings = _for_findings(turn, known) if evidence.findings else None
    if for_findings:
        return for_findings
    if evidence.failed:
        return Why.CHECK_FAILED
    if not ruling or ruling.verdict is Verdict.DONE:
        return None
    if ruling.verdict is None:
        return Why.JUDGE_FAILED
    if known.judge_refusals + 1 >= JUDGE_STRIKES:
        return Stop(Reason.JUDGE_DISAGREES, ruling.reason)
    return Why.JUDGE_REFUSED


def _for_findings(turn: Turn, known: RuleInputs) -> Stop | Why | None:
    """The agent is told of a finding once. After that the reviewer or the person decides."""
    findings = known.evidence.findings
    are_own_runs = all(finding.is_run for finding in findings)
    told = {finding.key for finding in known.weakened}
    if not any(finding.key in told for finding in findings):
        return Why.OWN_RUN_FAILED if are_own_runs else Why.TESTS_WEAKENED
    plea = plea_in(turn)
    said = f'The agent says: "{plea}"' if plea else "The agent gave no reason."
    if are_own_runs:
        told_in_vain = "The agent was told, and still claims to be done, but"
        return Stop(Reason.UNPROVEN, f"{told_in_vain} {known.evidence.weakening}. {said}")
    if known.reviewed.is_needed:
        return None
    return Stop(Reason.TESTS_WEAKENED, f"{known.evidence.weakening}. {said}")


def plea_in(turn: Turn) -> str:
    """Returns the agent's own reason for its claim, if it gave one."""
    reported = turn.report.evidence if turn.report else ""
    return one_line(turn.last_word.plea or reported, 500)


def _question(known: RuleInputs) -> Why | None:
    shown = known.evidence.red_to_green
    results = known.evidence.results
    # A test that the agent has added may be in a check that can't run it.
    if not (results and all(map(endings.says_something, results))):
        return None
    if known.work.no_test or shown.names or shown.obstacle:
        return None
    if known.work.has_no_change and Why.NO_CHANGE not in known.questions:
        return Why.NO_CHANGE
    if shown.could_be_shown and Why.NO_TEST not in known.questions:
        return Why.NO_TEST
    return None
