"""Puts each message to the agent together, within the room that it has."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autoloop.core.contract import contract_of
from autoloop.core.evidence import Evidence, Finding, Result, Verdict
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import clip, fenced, one_line, tail
from autoloop.loop.rules.decisions import Why
from autoloop.loop.rules.lists import STEP_LENGTH, Shown
from autoloop.loop.wording import briefs, sentences
from autoloop.loop.wording.briefs import PlanBrief
from autoloop.loop.wording.quoting import LEAST_ROOM, fitted, joined, quote
from autoloop.modes.score.state import Scores

# Characters for each part of a continuation. When many are full at once, all of them shrink.
_CONTINUATION_ROOM = 9000
_CONTRACT_ROOM = 1500
_CHECKS_ROOM = 600
_OUTPUT_ROOM = 3000
_FINDINGS_ROOM = 1500
_CLAIMED_ROOM = 500
_ASSUMPTIONS_ROOM = 3000
_FAILURES_SHOWN = 4
_SUBJECT_LENGTH = 80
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
    slow_background: Sequence[str] = ()
    budgets_left: Sequence[str] = ()
    may_be_last: bool = False
    pinned: Sequence[str] = ()
    baseline: Sequence[Result] = ()
    # On the last turn.
    evidence: Evidence = field(default_factory=Evidence)
    weakened: Sequence[Finding] = ()
    # Of a claim that was refused: the steps that it left unchecked, and what it listed as done.
    unchecked: Sequence[str] = ()
    unproven: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    restored: str = ""
    plan: PlanBrief | None = None
    commits: bool = False
    subjects: Sequence[str] = ()
    # Whether a check that failed before this task is excused.
    is_lenient: bool = False
    undone: Sequence[str] = ()
    hook_said: str = ""
    scores: Scores = field(default_factory=Scores)
    # Whether the host would pass a message on whole.
    fits: Callable[[str], bool] = lambda _: True

    def without_news(self) -> PromptInputs:
        """Only what holds for the whole task."""
        lasting = ["own_steps", "pinned", "assumptions", "plan", "is_lenient", "fits"]
        lasting += ["commits", "subjects"]
        kept = {name: getattr(self, name) for name in lasting}
        return PromptInputs(self.file, scores=self.scores, **kept)

    @property
    def task_file(self) -> str:
        return self.plan.file if self.plan else self.file


def opening(loop: Loop, now: PromptInputs) -> str:
    """The first message in a session or of a plan's task. Only these hold a task of any length."""

    def draft(task_room: int, share: float) -> str:
        is_known = now.plan and now.shown.task  # the session has had the rules and the plan
        return (_next_task if is_known else _opening)(loop, now, task_room, share)

    # The rest of a plan gives way before its task does.
    drafts = (draft(4 * len(loop.task), share) for share in (1, 0.5, 0.25, 0.1) if now.plan)
    return next(filter(now.fits, drafts), "") or _largest(draft, 4 * len(loop.task), now.fits)


def _next_task(loop: Loop, now: PromptInputs, task_room: int, share: float) -> str:
    return joined(
        _work(loop, now, task_room, share),
        f"{sentences.SAME_RULES.format(_tag(loop))} {_left(now)}".strip(),
        _baseline(loop, now, share),
        *_warnings(now),
        _notes(now.shown.new_notes(loop), now.file, int(_NOTES_ROOM * share)),
        _progress(loop, now, share),
    )


def _work(loop: Loop, now: PromptInputs, task_room: int, share: float) -> str:
    title = sentences.PLAN_WORK.format(now.plan.count) if now.plan else sentences.WORK
    task = _task(title, loop.task, task_room, int(_CONTRACT_ROOM * max(share, 0.5)), now.task_file)
    return joined(task, now.plan.history if now.plan else "")


def _baseline(loop: Loop, now: PromptInputs, share: float) -> str:
    # To a later session, how the checks stood before any work would read as how they stand.
    results = now.baseline if loop.iteration == loop.task_began else ()
    title = f"The checks before {'this task' if now.plan else 'any work'}:"
    said = "\n".join(f"{one.check}: {one.failure or 'passed'}" for one in results)
    return quote(title, said, int(_OUTPUT_ROOM * share), now.file)


def _opening(loop: Loop, now: PromptInputs, task_room: int, share: float) -> str:
    room = int(_TASK_ROOM_AFTER_COMPACTION * share)
    return joined(
        _work(loop, now, task_room, share),
        _rules(loop, now, room),
        _baseline(loop, now, share),
        now.plan.context(share) if now.plan else "",
        sentences.EARLIER.format(loop.count) if loop.iteration > loop.task_began else "",
        _left(now),
        *_warnings(now),
        _evidence(now, max(share, 0.2)),
        _notes(loop.notes, now.file, room),
        _assumed(now, share),
        _progress(loop, now, _OPENING_SHARE * share, _OPENING_COMPLETED),
    )


def _largest(
    draft: Callable[[int, float], str], task_room: int, fits: Callable[[str], bool]
) -> str:
    """The fullest message that fits. The task gives way first, and the rules never do."""
    whole = draft(task_room, 1)
    if fits(whole):
        return whole
    least = min(task_room, _TASK_ROOM // 2)
    share = next((share for share in (1, 0.25, 0.1, 0.05) if fits(draft(least, share))), 0.02)
    rooms = range(_TASK_ROOM // 10, min(task_room, _TASK_ROOM_AFTER_COMPACTION) + 1)
    too_large = bisect_left(rooms, True, key=lambda room: not fits(draft(room, share)))
    return draft(rooms.start + max(too_large - 1, 0), share)


def continuation(loop: Loop, now: PromptInputs) -> str:
    drafts = (_continuation(loop, now, share) for share in (1, 0.75, 0.5, 0.35, 0.2))
    fitting = (text for text in drafts if len(text) < _CONTINUATION_ROOM and now.fits(text))
    return next(fitting, "") or _continuation(loop, now, 0.1)


def _continuation(loop: Loop, now: PromptInputs, share: float) -> str:
    left = "" if loop.left is None else f", {loop.left} left"
    rebrief = not now.shown.has_task(loop)
    new_notes = now.shown.new_notes(loop)
    notes_room = int(_NOTES_ROOM * share)
    # A new note reads better among the others, but they must never crowd it out.
    all_notes_fit = sum(map(len, loop.notes)) + len(loop.notes) < notes_room
    notes = loop.notes if all_notes_fit and (rebrief or new_notes) else new_notes
    jobs = one_line(", ".join(now.slow_background), 200)
    return joined(
        f"[autoloop] Iteration {loop.count}{left}. Go on with the task. {_left(now)}".strip(),
        *_warnings(now),
        _evidence(now, share),
        jobs and f"Still running in the background, and no longer waited for:\n{fenced(jobs)}",
        _brief(loop, now, int(_TASK_ROOM * share), share) if rebrief else "",
        _notes(notes, now.file, notes_room),
        _progress(loop, now, share),
        "End with `## Completed` and `## Next Steps`."
        + (
            f" Once all is done, write {_tag(loop)} on its own line."
            if loop.can_end and not loop.score
            else ""
        ),
    )


def after_compaction(loop: Loop, now: PromptInputs) -> str:
    def draft(task_room: int, share: float) -> str:
        return joined(
            f"[autoloop] Iteration {loop.count} of a loop is where the conversation was compacted.",
            *_warnings(now),
            _evidence(now, max(share, 0.2)),
            _brief(loop, now, task_room, share * _TASK_ROOM_AFTER_COMPACTION / _TASK_ROOM),
            _notes(loop.notes, now.file, int(_TASK_ROOM_AFTER_COMPACTION * share)),
            now.plan.context(share / 2) if now.plan else "",
            _assumed(now, share),
            _progress(loop, now, max(share, 0.2)),
        )

    return _largest(draft, _TASK_ROOM_AFTER_COMPACTION, now.fits)


def reminder(loop: Loop, now: PromptInputs, whole: bool) -> str:
    room = _TASK_ROOM_AFTER_COMPACTION if whole else _TASK_ROOM
    return joined(
        "[autoloop] A reminder, in case the conversation has lost it.",
        _brief(loop, now, room, room / _TASK_ROOM),
        _notes(loop.notes, now.file, room),
        now.plan.context(0.5) if now.plan and whole else "",
        _assumed(now, 1) if whole else "",
    )


def aside(notice: str) -> str:
    """A notice to the person, on hosts that can't show one without telling the agent too."""
    return f"[autoloop] Shown to the person; it needs no action:\n{fenced(one_line(notice, 200))}"


def _tag(loop: Loop) -> str:
    return f"<promise>{loop.promise or 'DONE'}</promise>"


def _rules(loop: Loop, now: PromptInputs, room: int) -> str:
    no_end = sentences.RALPH_RULE if loop.ralph else sentences.FOREVER_RULE
    end = sentences.DONE_RULE.format(_tag(loop)) if loop.can_end else no_end
    if loop.score:
        end = sentences.SCORE_RULE.format("less" if loop.minimize else "more")
        end += f"\n{fenced(clip(loop.score, room))}"
    is_each_turn = loop.until_green or loop.score or not loop.can_end
    when = "after each reply" if is_each_turn else "when you promise"
    checks_rule = (
        sentences.PLAN_CHECKS_RULE if now.is_lenient else sentences.CHECKS_RULE.format(when)
    )
    rules = (
        sentences.RULES,
        "" if loop.score else sentences.PACE_RULE,
        end,
        "" if loop.ralph else sentences.BLOCKED_RULE,
        sentences.PLAN_RULES if now.plan else "",
        sentences.COMMITS_RULE if now.commits else sentences.NO_COMMITS_RULE,
        _style(now.subjects) if now.commits else "",
        sentences.FRESH_RULE if loop.fresh else "",
        sentences.GUARD_RULE if loop.checks and loop.test_guard and loop.can_end else "",
        quote(checks_rule, "\n".join(map(str, loop.checks)), room, now.file),
        quote(
            sentences.PINS_RULE if not loop.score else sentences.SCORE_PINS_RULE,
            "\n".join(now.pinned),
            room,
            now.file,
        ),
    )
    return "\n".join(filter(None, rules))


def _style(subjects: Sequence[str]) -> str:
    listed = "\n".join(one_line(subject, _SUBJECT_LENGTH) for subject in subjects)
    return listed and f"{sentences.STYLE_RULE}\n{fenced(listed)}"


def _evidence(now: PromptInputs, share: float) -> str:
    failed = now.evidence.failed
    ruling = now.evidence.ruling
    shown = failed[:_FAILURES_SHOWN]
    parts = [_failure(one, now, int(_OUTPUT_ROOM * share / len(shown))) for one in shown]
    if len(failed) > len(shown):
        parts.append(f"{len(failed) - len(shown)} more checks failed.")
    if now.weakened:
        parts.append(_findings(now.weakened, share))
    if ruling and ruling.verdict in (Verdict.CONTINUE, Verdict.BLOCKED):
        parts.append(f"The judge's reason (data):\n{fenced(fitted(ruling.reason, 400, clip))}")
    for title, items in ((sentences.UNCHECKED, now.unchecked), (sentences.UNPROVEN, now.unproven)):
        listed = "\n".join(f"- {clip(item, 105)}" for item in items)
        if listed:
            parts.append(f"{title}\n{fenced(fitted(listed, int(_CLAIMED_ROOM * share), clip))}")
    return joined(*parts)


def _findings(findings: Sequence[Finding], share: float) -> str:
    title = (
        sentences.RUN_OR_EXPLAIN
        if all(one.is_run for one in findings)
        else sentences.UNDO_OR_EXPLAIN
    )
    edits = "\n".join(dict.fromkeys(one.edit for one in findings if one.edit))
    output = "\n".join(dict.fromkeys(one.output for one in findings if one.output))
    is_replay = any(one.output and not one.is_run for one in findings)
    printed = (
        "With the original tests and settings, the check printed" if is_replay else "It printed"
    )
    sections = (
        (title, "\n".join(map(str, findings)), clip),
        ("The edits (data):", edits, clip),
        (f"{printed} (data):", output, tail),
    )
    room = int(_FINDINGS_ROOM * share)
    return joined(*(f"{n}\n{fenced(fitted(text, room, cut))}" for n, text, cut in sections if text))


def _failure(result: Result, now: PromptInputs, room: int) -> str:
    before = next((earlier for earlier in now.baseline if earlier.check == result.check), None)
    history = "It was not run" if not before else "It already failed"
    history = "It passed" if before and not before.failure else history
    head = fitted(f"{one_line(result.check.name, 120)}: {result.failure}", 260, clip)
    said = f"{head}\n{fitted(result.output, room, tail)}".strip()
    began = "this task" if now.plan else "the loop"
    return f"A check failed. {history} before {began} began. Its output (data):\n{fenced(said)}"


def _left(now: PromptInputs) -> str:
    return f"Budget left: {', '.join(now.budgets_left)}." if now.budgets_left else ""


def _warnings(now: PromptInputs) -> tuple[str, ...]:
    return (
        sentences.WHY[now.why] if now.why else "",
        now.restored and f"{sentences.RESTORED}\n{fenced(now.restored)}",
        f"{sentences.UNDONE}\n{fenced(one_line('; '.join(now.undone), 500))}" if now.undone else "",
        now.hook_said and f"{sentences.HOOK_SAID}\n{fenced(tail(now.hook_said, _OUTPUT_ROOM))}",
        sentences.NUDGES[now.nudge] if now.nudge else "",
        sentences.HAND_OFF if now.may_be_last else "",
    )


def _brief(loop: Loop, now: PromptInputs, task_room: int, share: float) -> str:
    title = "The task, which replaces any earlier wording:"
    return joined(
        _task(title, loop.task, task_room, int(_CONTRACT_ROOM * share), now.task_file),
        _rules(loop, now, int(_CHECKS_ROOM * share)),
    )


def _task(title: str, task: str, room: int, contract_room: int, file: str) -> str:
    """Whole and in order where there is room. A contract line that is cut off is given apart."""
    contract = contract_of(task)
    shown = contract_of(fitted(task, room, clip))
    if contract == shown:
        names = ", ".join(dict.fromkeys(name for name, _ in contract.terms))
        terms = names and f"Its contract is in its lines on: {names}. {sentences.ON_TERMS}."
    else:
        terms = quote(f"Its contract. {sentences.ON_TERMS}:", str(contract), contract_room, file)
    return joined(quote(title, task, room, file), terms)


def _assumed(now: PromptInputs, share: float) -> str:
    listed = "\n".join(f"- {clip(item, STEP_LENGTH)}" for item in now.assumptions)
    room = max(int(_ASSUMPTIONS_ROOM * share), LEAST_ROOM)
    return listed and f"{sentences.ASSUMED}\n{fenced(fitted(listed, room, tail))}"


def _notes(notes: Sequence[str], file: str, room: int) -> str:
    return quote("Notes from the person. Follow them:", "\n".join(notes), room, file)


def _progress(loop: Loop, now: PromptInputs, share: float, most: int = _LATEST_COMPLETED) -> str:
    own_steps = now.own_steps
    file = now.file
    completed = loop.completed[now.plan.completed_before if now.plan else 0 :]

    def items(title: str, box: str, texts: Sequence[str], length: int, room: int) -> str:
        lines = "\n".join(f"- [{box}] {clip(text, length)}" for text in texts)
        return quote(title, lines, int(room * share), file)

    others = [step for step in loop.next_steps if step not in own_steps]
    latest = () if loop.score else completed[-most:]  # those are among its tries
    has_more = most > _LATEST_COMPLETED and len(completed) > most
    return joined(
        briefs.standing(now.scores, loop.target, min(share, 2)),
        items(sentences.OWN_STEPS, " ", own_steps, STEP_LENGTH, _OWN_STEPS_ROOM),
        items("Next steps (data):", " ", others, STEP_LENGTH, _NEXT_STEPS_ROOM),
        items("Latest completed (data):", "x", latest, 105, _COMPLETED_ROOM),
        f"The earlier ones are in {file}." if has_more else "",
    )
