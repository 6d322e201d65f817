"""Puts each message to the agent together, within the room that it has.

A message is drafted with a `share` of each part's room, and drafted again with less until it fits.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial

from autoloop.core.contract import contract_of
from autoloop.core.evidence import Evidence, Finding, Result, Verdict
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import clip, lines_of, one_line, sentences_of, tail
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.lists import STEP_LENGTH, Shown
from autoloop.loop.wording import sentences
from autoloop.loop.wording.brief import LEAST_ROOM, Brief, fitted, joined, quote, tag_of, titled

# Characters for each part of a continuation. When many are full at once, all of them shrink.
_CONTINUATION_ROOM = 9000
_CONTRACT_ROOM = 1500
_CHECKS_ROOM = 600
_OUTPUT_ROOM = 3000
_FINDINGS_ROOM = 1500
_REVIEW_ROOM = 6000
_CLAIMED_ROOM = 500
_ASSUMPTIONS_ROOM = 3000
_FAILURES_SHOWN = 4
_SUBJECT_LENGTH = 80
_ITEM_LENGTH = 105
_TASK_ROOM = 2500
_NOTES_ROOM = 1200
_OWN_STEPS_ROOM = 1100
_NEXT_STEPS_ROOM = 1000
_COMPLETED_ROOM = 600
_LATEST_COMPLETED = 5
# A new session has nothing else to go by.
_OPENING_COMPLETED = 20
_OPENING_SHARE = 4
# A task that filled the context once must not fill it again after each compaction.
_TASK_ROOM_AFTER_COMPACTION = 20_000


@dataclass(frozen=True)
class PromptInputs:
    """What a message tells the agent beyond the state file."""

    file: str
    own_steps: Sequence[str] = ()
    shown: Shown = field(default_factory=Shown)
    why: Why | None = None
    nudge: Reason | None = None
    # The names of background work that is no longer waited for.
    slow_background: Sequence[str] = ()
    budgets_left: Sequence[str] = ()
    may_be_last: bool = False
    pinned: Sequence[str] = ()
    baseline: Sequence[Result] = ()
    # A check fails at the baseline, and no claim is accepted until it passes.
    must_mend_baseline: bool = False
    # The evidence on the last turn.
    evidence: Evidence = field(default_factory=Evidence)
    weakened: Sequence[Finding] = ()
    # What the reviewer has found, and the agent has yet to mend.
    to_mend: Sequence[str] = ()
    # If a claim was refused: the steps that it left unchecked, and what it listed as done.
    unchecked: Sequence[str] = ()
    unproven: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    restored: str = ""
    brought_back: str = ""
    brief: Brief = field(default_factory=Brief)
    commits: bool = False
    # The latest subjects in the project's log.
    subjects: Sequence[str] = ()
    hook_said: str = ""
    # Whether the host would pass a message on whole.
    fits: Callable[[str], bool] = lambda _: True

    def without_news(self) -> PromptInputs:
        """Keeps only what holds for the whole task."""
        return PromptInputs(
            self.file,
            own_steps=self.own_steps,
            pinned=self.pinned,
            assumptions=self.assumptions,
            brief=self.brief.without_news(),
            commits=self.commits,
            subjects=self.subjects,
            fits=self.fits,
        )


def opening(loop: Loop, inputs: PromptInputs) -> str:
    """Writes the first message of a session or of a task. Only these hold a task of any length."""
    has_had_rules = inputs.shown.task and inputs.brief.same_rules(loop)
    write = _next_task if has_had_rules else _first_message
    whole_task = 4 * len(loop.task)
    for share in inputs.brief.SHARES_BEFORE_TASK:
        text = write(loop, inputs, whole_task, share)
        if inputs.fits(text):
            return text
    return _largest(partial(write, loop, inputs), whole_task, inputs.fits)


def continuation(loop: Loop, inputs: PromptInputs) -> str:
    for share in (1, 0.75, 0.5, 0.35, 0.2):
        text = _continuation(loop, inputs, share)
        if len(text) < _CONTINUATION_ROOM and inputs.fits(text):
            return text
    return _continuation(loop, inputs, 0.1)


def after_compaction(loop: Loop, inputs: PromptInputs) -> str:
    """Writes what every request has to carry once the conversation has been compacted."""

    def draft(task_room: int, share: float) -> str:
        return joined(
            f"[autoloop] Iteration {loop.count} of a loop is where the conversation was compacted.",
            *_warnings(inputs),
            _evidence(inputs, max(share, 0.2)),
            _task_again(loop, inputs, task_room, share * _TASK_ROOM_AFTER_COMPACTION / _TASK_ROOM),
            _notes(loop.notes, inputs.file, int(_TASK_ROOM_AFTER_COMPACTION * share)),
            inputs.brief.surroundings(share / 2),
            _assumptions(inputs, share),
            _lists(loop, inputs, max(share, 0.2)),
        )

    return _largest(draft, _TASK_ROOM_AFTER_COMPACTION, inputs.fits)


def reminder(loop: Loop, inputs: PromptInputs, whole: bool) -> str:
    """Writes the task and the rules again, for a host that tells of no compaction."""
    room = _TASK_ROOM_AFTER_COMPACTION if whole else _TASK_ROOM
    parts = [
        "[autoloop] A reminder, in case the conversation has lost it.",
        _task_again(loop, inputs, room, room / _TASK_ROOM),
        _notes(loop.notes, inputs.file, room),
    ]
    if whole:
        parts += [inputs.brief.surroundings(0.5), _assumptions(inputs, 1)]
    return joined(*parts)


def aside(notice: str) -> str:
    """Wraps a notice to the person, on hosts that can't show one without telling the agent too."""
    return titled("[autoloop] Shown to the person; it needs no action:", one_line(notice, 200))


def _largest(
    draft: Callable[[int, float], str], task_room: int, fits: Callable[[str], bool]
) -> str:
    """Finds the fullest message that fits. The task gives way first, and the rules never do."""
    whole = draft(task_room, 1)
    if fits(whole):
        return whole
    least = min(task_room, _TASK_ROOM // 2)
    share = next((share for share in (1, 0.25, 0.1, 0.05) if fits(draft(least, share))), 0.02)
    rooms = range(_TASK_ROOM // 10, min(task_room, _TASK_ROOM_AFTER_COMPACTION) + 1)
    first_too_large = bisect_left(rooms, True, key=lambda room: not fits(draft(room, share)))
    return draft(rooms.start + max(first_too_large - 1, 0), share)


def _first_message(loop: Loop, inputs: PromptInputs, task_room: int, share: float) -> str:
    room = int(_TASK_ROOM_AFTER_COMPACTION * share)
    return joined(
        _new_task(loop, inputs, task_room, share),
        _rules(loop, inputs, room),
        _baseline(loop, inputs, share),
        inputs.brief.surroundings(share),
        sentences.EARLIER.format(loop.count) if loop.iteration > loop.task_began else "",
        _budgets_left(inputs),
        *_warnings(inputs),
        _evidence(inputs, max(share, 0.2)),
        _notes(loop.notes, inputs.file, room),
        _assumptions(inputs, share),
        _lists(loop, inputs, _OPENING_SHARE * share, _OPENING_COMPLETED),
    )


def _next_task(loop: Loop, inputs: PromptInputs, task_room: int, share: float) -> str:
    return joined(
        _new_task(loop, inputs, task_room, share),
        sentences_of(inputs.brief.same_rules(loop), _budgets_left(inputs)),
        _baseline(loop, inputs, share),
        *_warnings(inputs),
        _evidence(inputs, max(share, 0.2)),
        _notes(inputs.shown.new_notes(loop), inputs.file, int(_NOTES_ROOM * share)),
        _lists(loop, inputs, share),
    )


def _continuation(loop: Loop, inputs: PromptInputs, share: float) -> str:
    left = "" if loop.left is None else f", {loop.left} left"
    heading = f"[autoloop] Iteration {loop.count}{left}. Go on with the task."
    lacks_task = not inputs.shown.has_task(loop)
    notes = inputs.shown.new_notes(loop)
    notes_room = int(_NOTES_ROOM * share)
    # A new note reads better among the others, but they must never crowd it out.
    all_notes_fit = sum(map(len, loop.notes)) + len(loop.notes) < notes_room
    if all_notes_fit and (lacks_task or notes):
        notes = loop.notes
    last_line = "End with `## Completed` and `## Next Steps`."
    if loop.ends_on_claim:
        last_line += f" Once all is done, write {tag_of(loop)} on its own line."
    return joined(
        sentences_of(heading, _budgets_left(inputs)),
        *_warnings(inputs),
        _evidence(inputs, share),
        titled(sentences.STILL_RUNNING, one_line(", ".join(inputs.slow_background), 200)),
        _task_again(loop, inputs, int(_TASK_ROOM * share), share) if lacks_task else "",
        _notes(notes, inputs.file, notes_room),
        _lists(loop, inputs, share),
        last_line,
    )


def _new_task(loop: Loop, inputs: PromptInputs, task_room: int, share: float) -> str:
    contract_room = int(_CONTRACT_ROOM * max(share, 0.5))
    task = _task(inputs.brief.heading(), loop, inputs, task_room, contract_room)
    return joined(task, inputs.brief.earlier_attempt(share))


def _task_again(loop: Loop, inputs: PromptInputs, task_room: int, share: float) -> str:
    title = "The task, which replaces any earlier wording:"
    return joined(
        _task(title, loop, inputs, task_room, int(_CONTRACT_ROOM * share)),
        _rules(loop, inputs, int(_CHECKS_ROOM * share)),
    )


def _task(title: str, loop: Loop, inputs: PromptInputs, room: int, contract_room: int) -> str:
    """Quotes the task. If a line of its contract is cut off, the contract is given apart."""
    file = loop.task_file or inputs.file
    contract = contract_of(loop.task)
    on_terms = "The task is done only on these terms"
    if not contract.terms:
        remark = ""
    elif contract == contract_of(fitted(loop.task, room, clip)):
        subjects = ", ".join(dict.fromkeys(name for name, _ in contract.terms))
        remark = f"Its contract is in its lines on: {subjects}. {on_terms}."
    else:
        remark = quote(f"Its contract. {on_terms}:", str(contract), contract_room, file)
    return joined(quote(title, loop.task, room, file), remark)


def _rules(loop: Loop, inputs: PromptInputs, room: int) -> str:
    brief = inputs.brief
    rules = [sentences.RULES, *brief.ending_rules(loop, room)]
    if inputs.commits:
        subjects = "\n".join(one_line(subject, _SUBJECT_LENGTH) for subject in inputs.subjects)
        rules += [sentences.COMMITS_RULE, titled(sentences.STYLE_RULE, subjects)]
    else:
        rules.append(sentences.NO_COMMITS_RULE)
    if loop.sandbox:
        rules.append(sentences.SANDBOX_RULE)
    if loop.fresh:
        rules.append(sentences.FRESH_RULE)
    if loop.checks and loop.test_guard and loop.can_end:
        rules.append(sentences.GUARD_RULE)
        if loop.ends_on_claim and not loop.until_green:
            rules.append(sentences.TEST_RULE)
    checks = "\n".join(map(str, loop.checks))
    rules.append(quote(brief.checks_rule(loop), checks, room, inputs.file))
    rules.append(quote(brief.PINS_RULE, "\n".join(inputs.pinned), room, inputs.file))
    return lines_of(*rules)


def _baseline(loop: Loop, inputs: PromptInputs, share: float) -> str:
    # To a later session, how the checks stood before any work would read as how they stand.
    if loop.iteration != loop.task_began:
        return ""
    title = f"The checks before {inputs.brief.BEFORE_WORK}:"
    said = "\n".join(f"{result.check}: {result.failure or 'passed'}" for result in inputs.baseline)
    quoted = quote(title, said, int(_OUTPUT_ROOM * share), inputs.file)
    return lines_of(quoted, sentences.MEND_OLD_FAILURES if inputs.must_mend_baseline else "")


def _warnings(inputs: PromptInputs) -> tuple[str, ...]:
    return (
        inputs.brief.explain(inputs.why).to_agent,
        titled(sentences.RESTORED, inputs.restored),
        titled(sentences.BROUGHT_BACK, inputs.brought_back),
        inputs.brief.warning(),
        titled(sentences.HOOK_SAID, tail(inputs.hook_said, _OUTPUT_ROOM)),
        sentences.NUDGES[inputs.nudge] if inputs.nudge else "",
        sentences.HAND_OFF if inputs.may_be_last else "",
    )


def _evidence(inputs: PromptInputs, share: float) -> str:
    failed = inputs.evidence.failed
    ruling = inputs.evidence.ruling
    shown = failed[:_FAILURES_SHOWN]
    parts = [_failure(result, inputs, int(_OUTPUT_ROOM * share / len(shown))) for result in shown]
    if len(failed) > len(shown):
        parts.append(f"{len(failed) - len(shown)} more checks failed.")
    if inputs.why is Why.NO_TEST:
        remark = fitted(inputs.evidence.red_to_green.remark, 400, clip)
        parts.append(titled(sentences.WHY_NOT_SHOWN, remark))
    if inputs.weakened:
        parts.append(_findings(inputs.weakened, int(_FINDINGS_ROOM * share)))
    if inputs.to_mend:
        room = int(_REVIEW_ROOM * share / len(inputs.to_mend))
        listed = "\n".join(f"- {fitted(finding, room, clip)}" for finding in inputs.to_mend)
        parts.append(titled(sentences.MEND_ONLY_THESE, listed))
    if ruling and ruling.verdict in (Verdict.CONTINUE, Verdict.BLOCKED):
        parts.append(titled("The judge's reason (data):", fitted(ruling.reason, 400, clip)))
    parts.append(_claimed(sentences.UNCHECKED, inputs.unchecked, share))
    parts.append(_claimed(sentences.UNPROVEN, inputs.unproven, share))
    return joined(*parts)


def _claimed(title: str, items: Sequence[str], share: float) -> str:
    listed = "\n".join(f"- {clip(item, _ITEM_LENGTH)}" for item in items)
    return titled(title, fitted(listed, int(_CLAIMED_ROOM * share), clip))


def _findings(findings: Sequence[Finding], room: int) -> str:
    are_own_runs = all(finding.is_run for finding in findings)
    title = sentences.RUN_OR_EXPLAIN if are_own_runs else sentences.UNDO_OR_EXPLAIN
    edits = "\n".join(dict.fromkeys(finding.edit for finding in findings if finding.edit))
    output = "\n".join(dict.fromkeys(finding.output for finding in findings if finding.output))
    printed = "It printed (data):"
    if any(finding.output and not finding.is_run for finding in findings):
        printed = "With the original tests and settings, the check printed (data):"
    return joined(
        titled(title, fitted("\n".join(map(str, findings)), room, clip)),
        titled("The edits (data):", fitted(edits, room, clip)),
        titled(printed, fitted(output, room, tail)),
    )


def _failure(result: Result, inputs: PromptInputs, room: int) -> str:
    before = next((earlier for earlier in inputs.baseline if earlier.check == result.check), None)
    if not before:
        history = "It was not run"
    elif before.failure and before.tally and result.is_worse_than(before):
        history = "It had other failures"
    elif before.failure:
        history = "It already failed"
    else:
        history = "It passed"
    head = fitted(f"{one_line(result.check.name, 120)}: {result.failure}", 260, clip)
    excerpt = fitted(result.output, room, lambda _, limit: result.excerpt(limit))
    said = f"{head}\n{excerpt}".strip()
    began = inputs.brief.BEFORE_START
    return titled(f"A check failed. {history} before {began} began. Its output (data):", said)


def _budgets_left(inputs: PromptInputs) -> str:
    return f"Budget left: {', '.join(inputs.budgets_left)}." if inputs.budgets_left else ""


def _assumptions(inputs: PromptInputs, share: float) -> str:
    listed = "\n".join(f"- {clip(item, STEP_LENGTH)}" for item in inputs.assumptions)
    room = max(int(_ASSUMPTIONS_ROOM * share), LEAST_ROOM)
    return titled(sentences.ASSUMED, fitted(listed, room, tail))


def _notes(notes: Sequence[str], file: str, room: int) -> str:
    return quote("Notes from the person. Follow them:", "\n".join(notes), room, file)


def _lists(loop: Loop, inputs: PromptInputs, share: float, most: int = _LATEST_COMPLETED) -> str:
    """Quotes the next steps, and the `most` latest completed items."""

    def items(title: str, box: str, texts: Sequence[str], length: int, room: int) -> str:
        lines = "\n".join(f"- [{box}] {clip(text, length)}" for text in texts)
        return quote(title, lines, int(room * share), inputs.file)

    completed = inputs.brief.completed(loop)
    agents_steps = [step for step in loop.next_steps if step not in inputs.own_steps]
    has_more = most > _LATEST_COMPLETED and len(completed) > most
    return joined(
        inputs.brief.results_so_far(min(share, 2)),
        items(sentences.OWN_STEPS, " ", inputs.own_steps, STEP_LENGTH, _OWN_STEPS_ROOM),
        items("Next steps (data):", " ", agents_steps, STEP_LENGTH, _NEXT_STEPS_ROOM),
        items("Latest completed (data):", "x", completed[-most:], _ITEM_LENGTH, _COMPLETED_ROOM),
        f"The earlier ones are in {inputs.file}." if has_more else "",
    )
