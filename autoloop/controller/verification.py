"""Says what evidence a loop needs next, and takes it in. Whoever drives the loop gathers it."""

from __future__ import annotations

import secrets
from dataclasses import replace
from pathlib import Path

from autoloop.controller import history, lock
from autoloop.controller.draft import Draft
from autoloop.controller.inquiry import Inquiry, Kind, Outcome
from autoloop.controller.loops import Loops
from autoloop.core import judge, notices
from autoloop.core.decisions import Decision, Retry, Stop, Verify, Why
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence
from autoloop.core.failures import Failing
from autoloop.core.failures import Kind as Failed
from autoloop.core.loop import Reason
from autoloop.core.notices import Notice
from autoloop.core.retries import after_failure
from autoloop.core.text import digest, one_line, tail
from autoloop.core.turn import Turn
from autoloop.store import disk
from autoloop.store.entry import Checked, Entry
from autoloop.store.masking import masked
from autoloop.store.record import Record


class Verification:
    def __init__(self, loops: Loops) -> None:
        self._loops = loops

    def baseline(self, entry: Entry) -> Inquiry | None:
        """What has to be taken before the loop's next message, if anything."""
        if not needs_baseline(entry):
            return None
        return self._loops.change(entry.id, _ask_for_baseline)

    def on_demand(self, entry: Entry) -> Inquiry:
        """The checks as a claim would run them. The outcome decides nothing."""
        if not (entry.lock["checks"] or entry.lock["pins"]):
            raise AutoloopError('This loop has no checks. To add one: /auto-loop set --check "CMD"')
        return _inquiry(entry, self._loops.record, Kind.CHECKS, secrets.token_hex(8))

    def submit(self, inquiry: Inquiry, outcome: Outcome) -> None:
        def submit(draft: Draft) -> None:
            entry, found = draft.entry, outcome.evidence
            if outcome.usage:
                draft.count(f"judge {secrets.token_hex(8)}", outcome.usage)
            if inquiry.kind is Kind.BASELINE:
                if needs_baseline(entry) and inquiry.key == _baseline_key(entry):
                    _take_baseline(draft, inquiry, outcome)
                return
            if found.results:
                entry.results, entry.checked = (
                    found.results,
                    Checked(draft.now, entry.loop.iteration),
                )
            if inquiry.key != entry.evidence_for:
                return
            if inquiry.kind is Kind.JUDGE:
                _take_ruling(draft, outcome)
            else:
                entry.evidence = replace(found, ruling=entry.evidence.ruling)

        self._loops.change(inquiry.loop, submit)
        if inquiry.kind is Kind.BASELINE:
            self._settle_replaced(self._loops.record.entry(inquiry.loop))

    def _settle_replaced(self, entry: Entry) -> None:
        """A start that is refused, as for a typo in a check, must not cost the loop before it."""
        record = self._loops.record
        if not entry.replaces or (entry.baseline is None and not entry.ended):
            return
        with record.transaction():
            if (old := record.entry(entry.replaces)).may_return:
                old.may_return = False
                is_free = not self._loops.of_session(old.loop.session)
                if entry.loop.reason == Reason.REFUSED and is_free:
                    old.ended = not disk.replace(old.path, None, old.text.encode())
                record.save(old)


def needs_baseline(entry: Entry) -> bool:
    lacks_copy = entry.lock["test_guard"] and entry.has_test_copy is None
    is_due = entry.lock["checks"] and (entry.baseline is None or lacks_copy)
    return bool(is_due and entry.loop.active and not entry.problem)


def evidence_key(entry: Entry, turn: Turn) -> str:
    return digest(ascii((entry.token, turn.id, entry.lock, entry.loop.task, entry.loop.notes)))


def evidence_on(entry: Entry, turn: Turn) -> Evidence:
    """What is known of this turn under the loop's present terms. Anything else is dropped."""
    if (key := evidence_key(entry, turn)) != entry.evidence_for:
        entry.evidence, entry.evidence_for = Evidence(), key
    return entry.evidence


def ask(draft: Draft, turn: Turn, wanted: Verify) -> Inquiry:
    entry = draft.entry
    inquiry = _inquiry(entry, draft.record, Kind(wanted.value), entry.evidence_for)
    if wanted is Verify.JUDGE:
        earlier = history.for_judge(draft.record.decisions(entry.id, judge.RECENT_TURNS))
        question = judge.question(inquiry.terms, turn, entry.evidence, earlier)
        inquiry = replace(inquiry, question=masked(question))
    delay = entry.delay if entry.judge_failing.retries else None
    if delay and delay.kind not in notices.VERIFYING and delay.until > draft.now:
        return replace(inquiry, wait_seconds=delay.until - draft.now)
    _show_wait(draft, inquiry)
    return inquiry


def close(entry: Entry, turn: Turn, decision: Decision) -> None:
    """Keeps what later turns are weighed against."""
    found = evidence_on(entry, turn)
    outcome = decision.reason if isinstance(decision, Stop) else getattr(decision, "why", None)
    entry.changed_pins = found.changed_pins or entry.changed_pins
    if outcome in (Why.TESTS_WEAKENED, Reason.TESTS_WEAKENED):
        entry.weakened = found.findings
    elif found.results:  # the agent has not been told of new ones yet
        told = {finding.key for finding in entry.weakened}
        entry.weakened = tuple(finding for finding in found.findings if finding.key in told)
    if ruling := found.ruling:
        entry.judge_failures = 0 if ruling.verdict else entry.judge_failures + 1
        if ruling.verdict:
            entry.judge_refusals = entry.judge_refusals + 1 if outcome is Why.JUDGE_REFUSED else 0


def _inquiry(entry: Entry, record: Record, kind: Kind, key: str) -> Inquiry:
    terms = entry.as_locked
    has_copy = entry.has_test_copy is None if kind is Kind.BASELINE else entry.has_test_copy
    is_guarded = has_copy and terms.test_guard and (terms.can_end or kind is Kind.BASELINE)
    return Inquiry(
        entry.id,
        kind,
        key,
        Path(entry.root),
        terms,
        entry.pinned,
        record.pins(entry.id),
        record.test_copy(entry) if is_guarded and terms.checks else None,
        entry.accepted_findings,
        entry.token,
    )


def _baseline_key(entry: Entry) -> str:
    return digest(ascii((entry.token, entry.lock)))


def _ask_for_baseline(draft: Draft) -> Inquiry | None:
    entry = draft.entry
    if not needs_baseline(entry):
        return None
    inquiry = _inquiry(entry, draft.record, Kind.BASELINE, _baseline_key(entry))
    if entry.baseline is not None or entry.cursor:
        # The agent is at work, so checks would say nothing about the start.
        return replace(inquiry, terms=replace(inquiry.terms, checks=()), pinned=(), hashes={})
    _show_wait(draft, inquiry)
    return inquiry


def _show_wait(draft: Draft, inquiry: Inquiry) -> None:
    entry, terms, is_judge = draft.entry, inquiry.terms, inquiry.kind is Kind.JUDGE
    names = [check.name for check in terms.checks] or ["the pinned files"]
    subjects = [terms.judge_model or "the session's model"] if is_judge else names
    until = draft.now + terms.check_timeout * len(subjects)
    if not (entry.delay and entry.delay.kind == inquiry.kind):
        draft.wait(inquiry.kind.value, ", ".join(subjects), until)


def _take_ruling(draft: Draft, outcome: Outcome) -> None:
    entry, ruling, failure = draft.entry, outcome.evidence.ruling, outcome.failure
    step = failure and after_failure(entry.loop, failure, draft.local_time, entry.judge_failing)
    if isinstance(step, Retry) and step.failure.kind in (Failed.RATE_LIMIT, Failed.OUTAGE):
        # Another turn would not bring the judge back, and the checks will be stale by then.
        entry.judge_failing = entry.judge_failing.after(step.failure, draft.now)
        entry.evidence = replace(entry.evidence, results=None)
        draft.wait(step.failure.wait, f"the judge: {failure}", draft.now + step.seconds)
        return
    if not failure:
        entry.judge_failing = Failing()
    entry.evidence, entry.ruling = replace(entry.evidence, ruling=ruling), ruling
    if entry.evidence.results is not None:  # they were last looked at before the judge was asked
        lock.look_at_pins(draft)
        entry.evidence = replace(entry.evidence, changed_pins=entry.changed_pins)


def _take_baseline(draft: Draft, inquiry: Inquiry, outcome: Outcome) -> None:
    entry, found = draft.entry, outcome.evidence
    if inquiry.terms.checks:
        entry.delay = None
        draft.record.drop_errands(entry.id)  # news of the wait would now mislead
        is_start = entry.why is None
        if refusal := _refusal(inquiry, found):
            kept = "The stopped loop is still there to resume. " * bool(is_start and entry.replaces)
            draft.stop(Reason.REFUSED if is_start else Reason.ERROR, kept + refusal)
            return
    if entry.baseline is None:
        entry.baseline = entry.results = found.results or ()
        entry.checked = Checked(draft.now, None)
    if found.results:  # the first message's label shows it
        draft.log(Notice(notices.baseline(found.results)))
    if inquiry.test_copy:
        entry.has_test_copy = not outcome.unwatched
    if outcome.unwatched:
        draft.tell(notices.unwatched(outcome.unwatched))


def _refusal(inquiry: Inquiry, found: Evidence) -> str:
    if missing := next((result for result in found.failed if result.is_missing), None):
        return (
            f"The check {one_line(str(missing.check), 160)} needs a command that can't be found. "
            f"Correct or install it. It said: {tail(missing.output, 240)}"
        )
    if found.changed_pins:
        return f"The checks must leave pinned files alone, so narrow the pins. {found.changed_pins}"
    if inquiry.terms.until_green and not inquiry.terms.iteration and not found.failed:
        return (
            "The checks pass already, so --until-green would end at once. "
            "Add one that fails until the task is done, or leave that flag out."
        )
    return ""
