"""What the agent and the person are told of a plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from textwrap import indent
from typing import ClassVar, Self

from autoloop.core import notice
from autoloop.core.attempt import Attempt, TaskName
from autoloop.core.commands import Verb
from autoloop.core.grounds import Grounds, count_endings
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.message import offer
from autoloop.core.notice import Level, Notice
from autoloop.core.reply import MAX_QUESTION_LENGTH
from autoloop.core.text import (
    as_sentence,
    both_ends,
    clip,
    counted,
    lines_of,
    names,
    one_line,
    printable,
    sentences_of,
    tail,
)
from autoloop.loop.rules.decisions import Fate, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.loop.wording import notices, sentences
from autoloop.loop.wording.brief import Brief, fitted, joined, quote, tag_of, titled
from autoloop.loop.wording.sentences import Explanation
from autoloop.modes.plan.state import Parked, PlanState, TaskNote, handle_for

_PROSE_ROOM = 16_000
_OTHERS_ROOM = 4000
_HANDOFF_ROOM = 4000
_FIRST_TASKS = 3
_LEFT_OVER_ROOM = 6000
_MOST_NAMED = 8
_PLURALS = {
    "needs your answer": "need your answer",
    "is set aside": "are set aside",
    "is dropped": "are dropped",
    "may need no change": "may need no change",
}

# To the agent.

_RULES = """\
- "The task" is this one alone. Start no other, and list none under Next Steps. autoloop ticks the \
plan.
- Put what a later task must know, and can't see in the files, under `## For Later Tasks`.
- BLOCKED sets this task and its edits aside until the person answers."""
_CHECKS_RULE = (
    "- autoloop runs these checks when you promise. Only what already failed may still fail:"
)
_LEFT_OVER = (
    "This part of it is not in the files, as others have changed the same lines since. Make these "
    "changes again, and keep theirs (data):"
)
MEND_THE_CHECKS = """\
Every task of the plan is ticked, but these checks still fail. Find out why, and mend the code so \
that all of them pass:"""
OVERRULED = (
    "A reviewer doubted it, and the person has overruled that and accepts the work as it is."
)
FOLLOW_THE_NOTES = (
    "Every task of the plan is ticked. Do what the person has added since, which is below."
)


def notes_on_task(notes: Sequence[TaskNote]) -> str:
    """Gives each of the person's notes after the question that it answers."""
    parts = []
    for one in notes:
        if one.question:
            parts += [f"You asked:\n{one.question}", f"The person answers:\n{one.note}"]
        else:
            parts.append(f"The person says of this task:\n{one.note}")
    return joined(*parts)


@dataclass(frozen=True)
class PlanBrief(Brief):
    BEFORE_WORK = "this task"
    BEFORE_START = "this task"
    # The rest of a plan gives way before its task does.
    SHARES_BEFORE_TASK = (1, 0.5, 0.25, 0.1)
    EXPLANATIONS: ClassVar[Mapping[Why, Explanation]] = {
        **Brief.EXPLANATIONS,
        Why.NO_CHANGE: Explanation(
            "DONE questioned: no file changed",
            f"{sentences.REFUSED} no file has changed in this task, so look once more. If it "
            "needs no change, make none: say what shows that and promise again, and the person "
            "decides.",
        ),
        Why.NOT_LANDED: Explanation(
            "DONE refused: it does not hold with what has landed since",
            "The task is not done: other tasks were finished meanwhile, and it does not hold "
            "together with them. The files now have their changes, and yours on top, with markers "
            "where the two conflict. Make both work, drop neither, and promise again.",
        ),
    }

    file: str
    attempt: Attempt
    # How many tasks are done, such as 3/8.
    count: str
    # What the plan says around its tasks, and a line for each task near the present one.
    prose: str
    others: Sequence[str]
    handoff: Sequence[str]
    undone: Sequence[str]
    # The patch of the saved work that no longer fits into the files, and where all of it is.
    left_over: str = ""
    left_over_file: str = ""

    def heading(self) -> str:
        return (
            f"[autoloop] Work on this one task of a plan ({self.count} done). After each reply you "
            "are prompted again, until it is done."
        )

    def for_reviewer(self) -> str:
        return joined(
            f"That is one task of the plan in {self.file}. What its other tasks ask for is no part "
            "of this one, and autoloop ticks it later.",
            titled("What the plan says around its tasks:", clip(self.prose, _PROSE_ROOM)),
        )

    def earlier_attempt(self, share: float) -> str:
        attempt = self.attempt
        where = "back in the files" if attempt.is_brought_back else "no longer in the files"
        if attempt.left_over:
            where = "back in the files as far as it still fits"
        said = f"This task was tried before, and that work is {where}."
        if attempt.earlier_fate == Fate.DONE:
            said = "This task was done, and that work is in the files. The person has sent it back."
        elif attempt.earlier:
            ending = both_ends(attempt.earlier, int(MAX_QUESTION_LENGTH * max(share, 0.2)))
            said = titled(f"{said} It ended so (data):", ending)
        elif not attempt.earlier_fate:
            return ""
        room = int(_LEFT_OVER_ROOM * share)
        return joined(said, quote(_LEFT_OVER, self.left_over, room, self.left_over_file))

    def ending_rules(self, loop: Loop, room: int) -> list[str]:
        return [*super().ending_rules(loop, room), _RULES]

    def checks_rule(self, loop: Loop) -> str:
        return _CHECKS_RULE if self.attempt.excuses_old_failures else super().checks_rule(loop)

    def same_rules(self, loop: Loop) -> str:
        return (
            "The rules are as before. Do only this task, and then write "
            f"{tag_of(loop)} on a line of its own."
        )

    def surroundings(self, share: float) -> str:
        around = "What the plan says around its tasks:"
        not_yours = "The plan's other tasks. They are not yours now (data):"
        notes = "\n".join(f"- {note}" for note in self.handoff)
        notes = fitted(notes, int(_HANDOFF_ROOM * max(share, 0.4)), tail)
        return joined(
            quote(around, self.prose.strip(), int(_PROSE_ROOM * share), self.file),
            quote(not_yours, "\n".join(self.others), int(_OTHERS_ROOM * share), self.file),
            titled("What earlier tasks left for you to know (data):", notes),
        )

    def warning(self) -> str:
        title = "autoloop owns the plan's ticks and its other tasks, so it has undone this (data):"
        return titled(title, one_line("; ".join(self.undone), 500))

    def without_news(self) -> Self:
        return replace(self, undone=())

    def completed(self, loop: Loop) -> tuple[str, ...]:
        return loop.completed[self.attempt.completed :]


# To the person.

IN_A_ROW = (
    "Three tasks in a row were set aside, so something may be wrong for all. To try them again: "
    + notices.RESUME
)
NOTHING_WAITS = "Nothing waits for you. To go on: " + notices.RESUME
KEEPS_ADDING = "The agent keeps adding tasks to the plan. Delete those that you do not want."


def started(open_tasks: int, total: int, to_run: Sequence[TaskName], remarks: Sequence[str]) -> str:
    """Says how a plan was read. With its first tasks in view, a wrong reading is seen at once."""
    count = f"The plan has {counted(total, 'task')}, {open_tasks} open."
    lines = [f"  {one_line(str(task), 90)}" for task in to_run[:_FIRST_TASKS]]
    if to_run[_FIRST_TASKS:]:
        lines.append(f"  and {len(to_run) - _FIRST_TASKS} more")
    return "\n".join([count, *lines, *remarks])


def read_anew(
    reading: str, *, earlier_total: int, under_way: TaskName | None, parked: Sequence[Parked]
) -> Notice:
    """Says how the plan is read now, and what becomes of the tasks that are none any more."""
    earlier = counted(earlier_total, "task")
    lines = [f"This release reads the plan differently. The loop began with {earlier}.", reading]
    if under_way:
        lines.append(f"{under_way.subject} is no task now. It is finished first, and gets no tick.")
    for one in parked:
        lines.append(f"{one.task.subject} is no task now, and is not tried again.")
        if one.handle:
            restore = offer(Verb.RESTORE, "--task") + f" {one.handle}"
            lines.append("To bring its work back: " + restore)
    return Notice(lines_of(*lines), Level.WARNING, lasting=True)


SUGGEST_REVIEW = "To have a second session review each task: " + offer(Verb.SET) + " --review"


def looks_like_plan(file: str) -> str:
    name = f'"{file}"' if " " in file else file
    return f"This looks like a plan. To have each task proved and ticked, start with --plan {name}"


def task_ended(account: Account) -> Notice:
    task = account.task.subject
    detail = account.detail
    level = Level.WARNING
    if account.fate is Fate.DONE:
        text = sentences_of(f"{task} is done.", detail, notices.committed(account))
        level = Level.WARNING if account.remark else Level.SUCCESS
    elif account.fate is Fate.BY_HAND:
        text = f"{task} was ticked or deleted by hand. Any work on it stays."
        level = Level.INFO
    elif account.fate is Fate.UNCHANGED:
        text = f'{task} is not ticked, as no file changed. The agent says: "{detail}"'
    else:
        # A question is given whole when the plan stops, with the command that answers it.
        why = "The agent has a question." if account.question else as_sentence(detail)
        saved = f"Its work is saved, and taken out of: {names(account.files)}."
        text = sentences_of(
            f"{task} is set aside.", why, account.remark, saved if account.handle else ""
        )
    return Notice(text, level, lasting=True, kind=notice.ATTEMPT_ENDED)


def brought_back(task: TaskName, files: Sequence[str], conflicts: Sequence[str]) -> Notice:
    where = f" in {names(files)}" if files else ""
    text = f"{task.subject} goes on from its saved work{where}."
    if not conflicts:
        return Notice(text, lasting=True, kind=notice.SAVED_WORK)
    text += (
        f" Its changes to {names(conflicts)} no longer fit, as the same lines have changed since. "
        "Those files stay as they are, and the agent is shown the changes to make them again."
    )
    return Notice(text, Level.WARNING, lasting=True, kind=notice.SAVED_WORK)


def not_brought_back(task: TaskName, cause: str) -> Notice:
    text = f"{task.subject} starts anew, as its saved work can't be had. {cause}"
    return Notice(text, Level.WARNING, lasting=True, kind=notice.SAVED_WORK)


def still_dropped(dropped: Sequence[Parked]) -> Notice:
    text = (
        f"Left out, as you dropped it: {names([parked.task for parked in dropped])}. "
        "To have it done after all: " + offer(Verb.RESUME, "--task") + f" {dropped[0].name}"
    )
    return Notice(text, lasting=True)


def not_committed(task: TaskName, cause: str) -> str:
    return (
        f"{task.subject} was proved, but a hook refused its commit. Its work stays in the files. "
        + cause
    )


def undone(phrases: Sequence[str], kept_at: str) -> Notice:
    text = f"Undid the agent's edit of the plan: {names(phrases)}. That version is at {kept_at}"
    return Notice(text, Level.WARNING, lasting=True)


def progress(state: LoopState) -> str:
    """Says in an iteration's label what it is for."""
    plan = PlanState.of(state)
    if state.parent:  # a job's copy of the plan lacks what has landed since
        return str(state.present_task or "")
    done = f"{plan.done} of {counted(plan.total, 'task')} done" if plan.total else ""
    return f"{done}, now {state.present_task}" if done and state.present_task else done


def tasks_done(state: LoopState) -> str:
    """Says how far a plan is, as in `6 of 7 tasks are done. 1 needs your answer.`"""
    plan = PlanState.of(state)
    if state.parent or not plan.total:
        return ""
    if plan.done < plan.total:
        verb = "is" if 1 in (plan.done, plan.total) else "are"
        parts = [f"{plan.done} of {counted(plan.total, 'task')} {verb} done."]
    else:
        parts = [f"All {plan.total} tasks are done." if plan.total > 1 else "The one task is done."]
    counts = Counter(map(what_it_needs, plan.waiting))
    for words, count in counts.items():
        parts.append(f"{count} {words if count == 1 else _PLURALS[words]}.")
    if state.loop.active and state.present_task:
        parts.append(f"Now: {state.present_task}".removesuffix(".") + ".")
    return " ".join(parts)


def what_it_needs(parked: Parked) -> str:
    """Says how a task waits, in words that follow its name."""
    if parked.fate is Fate.SET_ASIDE:
        return "needs your answer" if parked.question else "is set aside"
    return "is dropped" if parked.fate is Fate.DROPPED else "may need no change"


def what_waits(own: PlanState, held_up: Sequence[tuple[Parked, list[TaskName]]] = ()) -> str:
    """Gives each task that waits for the person, with the command for it.

    `held_up` has such tasks too, each with the others that wait for it.
    """
    needing = own.needing_the_person
    lines = [_waiting_task(parked) for parked in needing[:_MOST_NAMED]]
    if needing[_MOST_NAMED:]:
        more = len(needing) - _MOST_NAMED
        lines.append(f"For {more} more: " + offer(Verb.REPORT))
    if own.waiting_as(Fate.UNCHANGED):
        lines.append("To tick what needs no change: " + notices.RESUME + " --accept")
    return lines_of(*lines, *_held_up(held_up))


def held_by_status(tasks: Sequence[str]) -> str:
    return f"Not run until you change its status in the plan: {names(tasks)}." if tasks else ""


def _waiting_task(parked: Parked) -> str:
    resume = offer(Verb.RESUME, "--task") + f" {parked.name}"
    subject = parked.task.subject
    if parked.question:
        # It is indented, so that no line of the agent's passes for one of autoloop's.
        question = indent(printable(parked.question), "    ")
        return lines_of(f"{subject} asks:", question, "To answer: " + resume + ' "your answer"')
    detail = one_line(parked.detail, 600)
    if parked.fate is Fate.UNCHANGED:
        return f'{subject} needs no change, says the agent: "{detail}"'
    overrule = "To overrule the reviewer: " + resume + " --accept" if parked.objection else ""
    again = "To try again: " + resume + ' "note"'
    return lines_of(f"{subject} is set aside. " + detail, again, overrule)


def to_accept(waiting: Sequence[Parked]) -> str:
    """Says what accepting these tasks agrees to."""
    unchanged = [f"{one.task} ({one.detail})" for one in waiting if one.fate is Fate.UNCHANGED]
    to_tick = f"To tick with no change: {'; '.join(unchanged)}" if unchanged else ""
    doubted = [one for one in waiting if one.objection]
    overruled = (f"{one.task}, in spite of the reviewer: {one.objection}" for one in doubted)
    return lines_of(to_tick, *overruled)


def _held_up(held_up: Sequence[tuple[Parked, list[TaskName]]]) -> Iterator[str]:
    for parked, tasks in held_up:
        verb = "waits" if len(tasks) == 1 else "wait"
        text = f"{names([task.id for task in tasks])} {verb} for {one_line(parked.task.id, 60)}"
        if parked.fate is not Fate.DROPPED:
            yield f"{text}."
            continue
        first = handle_for(tasks[0])
        yield f"{text}, which is dropped."
        yield "To have that done after all: " + offer(Verb.RESUME, "--task") + f" {parked.name}"
        yield f"To drop {first} too: " + offer(Verb.RESTORE) + f" --drop {first}"


def failing_since_drop(state: LoopState) -> str:
    return f"Since a task was dropped, the checks are: {notices.health(state.proof.results)}."


def all_ticked(state: LoopState, finished: Sequence[Grounds]) -> str:
    """Says what a plan that is done rests on, given the tasks that this loop has finished."""
    plan = PlanState.of(state)
    parts = [f"Task {one_line(state.loop.only, 60)} is ticked."] if state.loop.only else []
    if len(finished) == 1:
        parts.append(str(finished[0]))
    elif finished:
        parts.append(count_endings(grounds.done_as for grounds in finished))
    elif not (state.delivery.sent_at or plan.taken):
        parts.append("There was nothing to do.")
    if plan.unproved:
        parts.append(f"Ticked by hand, and not proved: {names(plan.unproved)}.")
    if state.proof.reviews:
        parts.append(f"Review {counted(len(state.proof.reviews), 'change')} to tests.")
    return " ".join(parts)
