"""A plan's part of the status, the view and the morning report."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.attempt import TaskName
from autoloop.core.commands import Verb
from autoloop.core.lazy import lazy_regex
from autoloop.core.loop import PLAN_TASK, Reason
from autoloop.core.message import offer
from autoloop.core.text import lines_of, names, one_line
from autoloop.core.world import Worktree
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES
from autoloop.modes.plan import reading, report_files, task_status, task_work, wording
from autoloop.modes.plan.reading import Plan, Task
from autoloop.modes.plan.state import PlanState
from autoloop.modes.plan.task_status import Status, TaskStatus
from autoloop.report import rows
from autoloop.report.actions import Action, Spell
from autoloop.report.mode import (
    Link,
    ModeReport,
    MorningPart,
    Need,
    StatusPart,
    StoredFiles,
    TaskNow,
    ViewPart,
)
from autoloop.report.morning import Facts, branch
from autoloop.report.rows import Row, Tone
from autoloop.workspace import worktrees
from autoloop.workspace.checkpoints.join_changes import Changes
from autoloop.workspace.commits import history

_CUT_OFF = "The loop stopped just after this commit, and counts it when it is resumed."
_SENTENCES = lazy_regex(r"(?s)[^\W\d].*[.!?]")
_IN_A_ROW = "Three tasks in a row were set aside, so something may be wrong for all"
# What `resume --task` does to a task, and what to write in the place of its note.
_ANSWER = ("Answer it", "your answer")
_RESUMES = {
    Status.DONE: ("Send it back", "what to change"),
    Status.SET_ASIDE: ("Try it again", "a hint"),
    Status.UNCHANGED: ("Send it back", "what to change"),
    Status.DROPPED: ("Take it up again", "a note"),
}
_DROPPABLE = (Status.DONE, Status.SET_ASIDE, Status.UNCHANGED, Status.WAITING)


class PlanReport(ModeReport):
    @property
    def own(self) -> PlanState:
        return PlanState.of(self.state)

    def has_kept_work(self) -> bool:
        return self.own.done > 0

    def status(self) -> StatusPart:
        has_said_it = self.state.loop.reason == Reason.SET_ASIDE or self.state.ending.ended
        waiting = [] if has_said_it else [wording.what_waits(self.own)]
        return StatusPart(about_task=waiting, facts={"planProgress": self._progress_json()})

    def _progress_json(self) -> Facts | None:
        own = self.own
        if not own.total:
            return None
        attempt = self.state.work.attempt
        return {
            "done": own.done,
            "total": own.total,
            "current": _task_json(attempt.task) if attempt else None,
            "waiting": [
                _task_json(parked.task) | {"outcome": parked.fate, "detail": parked.detail}
                for parked in own.waiting
            ],
        }

    def view(self) -> ViewPart:
        own = self.own
        attempt = self.state.work.attempt
        present = str(attempt.task) if attempt else ""
        if not own.total:  # the plan has not been read yet
            return ViewPart(next_step=present, lists=self._lists(), has_iteration_bar=False)
        progress = f"{own.done}/{own.total}"
        return ViewPart(
            title=present or one_line(self.state.loop.plan, rows.ITEM_LENGTH),
            count=f"{progress} tasks",
            next_step=present,
            figures=[Row(f"{rows.bar(own.done, own.total)} {progress}", label="Plan")],
            lists=self._lists(),
            has_iteration_bar=False,
        )

    def _lists(self) -> list[Row]:
        lists = []
        if self.state.loop.active:
            running = [Row(str(task), label="›") for task in self.own.running]
            lists += rows.titled("Side by side", running)
        waiting = [
            f"{parked.task} {wording.what_it_needs(parked)}"
            for parked in self.own.needing_the_person
        ]
        lists += rows.titled("Needs you", rows.items(waiting, "!", Tone.WARNING))
        return lists

    def task_changes(self, database: Database, typed: str) -> list[Changes]:
        return task_work.whole(self.state, database, task_status.find(self.state, database, typed))

    def morning(self, database: Database, spell: Spell) -> MorningPart:
        unchanged = [
            f'Task {parked.task} is not ticked, as no file changed: "{parked.detail}"'
            for parked in self.own.waiting_as(Fate.UNCHANGED)
        ]
        statuses = task_status.of_all(self.state, database)
        text, _ = database.plan_texts(self.state.id)
        plan = reading.read(text, self.own.tag) if text else Plan("", "", "", ())
        file = self.state.loop.plan
        own_words = "" if self.state.loop.task == PLAN_TASK else self.state.loop.task
        in_plan = {task.key: task for task in plan.tasks}
        work = report_files.of_each(self.state, database, statuses)
        tasks = [
            self._task_now(one, in_plan.get(one.task.key), work.get(one.task.key, []))
            for one in statuses
        ]
        is_shared = branch.has_file(self.state, file)
        source = f"The tasks are from `{file}`." if is_shared else ""
        title = plan.title or own_words or (f"Work through {file}" if is_shared else PLAN_TASK)
        chosen = [task for task in tasks if self.own.only in ("", task.name.key)]
        return MorningPart(
            facts={"plan": file or None},
            title=chosen[0].name.title if len(chosen) == 1 else title,
            purpose=lines_of(_introduction(plan), own_words, source) or title,
            tasks=tasks,
            to_accept=unchanged,
            to_decide=list(self._to_decide(statuses)),
            to_know=list(self._to_know()),
            iterations_of_jobs=self.state.loop.iteration if self.own.taken else 0,
            ways_back=[],  # a task is dropped instead
        )

    def _task_now(self, task: TaskStatus, in_plan: Task | None, work: list[StoredFiles]) -> TaskNow:
        state = self.state
        is_open_to_commands = in_plan and not state.parent
        now = TaskNow(
            name=task.task,
            outcome="open" if task.status is Status.WAITING else task.status.value,
            accounts=task.accounts,
            kept_grounds=[account.grounds for account in task.kept if account.grounds],
            asked=_details(in_plan) if in_plan else "",
            detail="" if task.account else task.detail,
            question=task.question,
            notes=task.notes,
            waits_for=[awaited.id for awaited in task.waits_for],
            commits=[account.commit for account in task.kept if account.commit],
            job=task.worker.id if task.worker and task.worker.parent else 0,
            work=work,
            read=self._read(task, has_work=bool(work)),
            resume=self._resume(task) if is_open_to_commands else None,
            bring_back=self._bring_back(task),
            drop=self._drop(task) if is_open_to_commands else None,
        )
        if state.worktree and task.account and task.status is Status.DROPPED:
            return _dropped_in_worktree(now, state.worktree, task.account.commit)
        commit = _unrecorded_commit(task.worker, Path(state.root)) if task.worker else ""
        if commit:
            return replace(now, outcome="committed", detail=_CUT_OFF, commits=[commit])
        return now

    def _read(self, task: TaskStatus, *, has_work: bool) -> Action | None:
        if has_work:
            return Action("Read it", offer(Verb.DIFF) + self._about("--task", task))
        commits = [account.commit[:12] for account in task.kept if account.commit]
        return Action("Read it", f"git show {' '.join(commits)}") if commits else None

    def _bring_back(self, task: TaskStatus) -> Action | None:
        saved = task.saved[-1] if task.saved else None
        if not (saved and saved.fate is Fate.SET_ASIDE and task.status is Status.SET_ASIDE):
            return None
        arguments = f" --task {saved.handle} --loop {saved.job or self.state.id}"
        return Action("Put its work in the files", offer(Verb.RESTORE) + arguments)

    def _resume(self, task: TaskStatus) -> Action | None:
        label, note = _ANSWER if task.question else _RESUMES.get(task.status, ("", ""))
        command = offer(Verb.RESUME, "--task") + f' {task.handle} --loop {self.state.id} "{note}"'
        return Action(label, command) if label else None

    def _overrule(self, task: TaskStatus) -> list[Action]:
        if self.state.ending.ended or not (task.account and task.account.objection):
            return []
        command = offer(Verb.RESUME, "--task") + f" {task.handle} --loop {self.state.id} --accept"
        return [Action("Overrule the reviewer", command)]

    def _drop(self, task: TaskStatus) -> Action | None:
        if task.status not in _DROPPABLE:
            return None
        return Action("Drop it", offer(Verb.RESTORE) + self._about("--drop", task))

    def _about(self, flag: str, task: TaskStatus) -> str:
        return f" {flag} {task.handle} --loop {self.state.id}"

    def _to_decide(self, tasks: Sequence[TaskStatus]) -> Iterator[Need]:
        if self.state.loop.reason == Reason.SET_ASIDE and self.own.aside_in_a_row >= STRIKES:
            again = Action("Try them all again", offer(Verb.RESUME))
            yield Need("stopped", _IN_A_ROW, actions=[again])
        dropped = {task.task.key for task in tasks if task.status is Status.DROPPED}
        for task in tasks:
            links = [Link(task.task.key)]
            if task.status is Status.SET_ASIDE:
                resume = self._resume(task)
                yield Need(
                    "set-aside",
                    f"{task.task}: {'the agent asks' if task.question else 'it was set aside'}",
                    detail="" if task.question else task.detail,
                    question=task.question,
                    actions=[*([resume] if resume else []), *self._overrule(task)],
                    links=links,
                )
            lacking = [awaited.id for awaited in task.waits_for if awaited.key in dropped]
            drop = self._drop(task)
            if lacking and drop and not self.state.ending.ended:
                title = f"{task.task}: it waits for {names(lacking)}, which you dropped"
                yield Need("held-up", title, actions=[drop], links=links)

    def _to_know(self) -> Iterator[Need]:
        own = self.own
        if own.unproved:
            items = [str(task) for task in own.unproved]
            yield Need("unproved", "Ticked by hand, and not proved", items=items)
        if own.additions:
            yield Need("additions", "What the agent added to the plan", items=own.additions)


REPORT = PlanReport


def _dropped_in_worktree(task: TaskNow, tree: Worktree, revert: str) -> TaskNow:
    """The person may have merged the task's work before they dropped it."""
    if not revert:
        return replace(task, dropped_from="the loop's worktree")
    merge = None
    with suppress(OSError):  # the project itself is gone
        if worktrees.tip_of(tree) and not worktrees.is_merged(tree, revert):
            merge = Action("Bring the drop to your branch", tree.merge_command)
    return replace(task, dropped_from=f"the branch {tree.branch}", merge_drop=merge)


def _task_json(task: TaskName) -> Facts:
    return {"id": task.id, "title": task.title}


def _introduction(plan: Plan) -> str:
    """Returns the plan's first paragraph of sentences, from its top or its first section."""
    with suppress(ValueError):
        return _description_in(plan.prose)
    beginning = "".join(re.split(r"(?m)^(?=##+ )", _above_code(plan.prose))[:2])
    paragraphs = map(str.strip, re.split(r"\n\s*\n|(?m:^#+ .*)", beginning))
    return next(filter(_SENTENCES.fullmatch, paragraphs), "")


def _details(task: Task) -> str:
    """Returns what the plan says of a task besides its title."""
    with suppress(ValueError):
        description = _description_in(task.text)
        return "" if description == task.title else description
    _, _, below_title = task.text.partition("\n")
    return textwrap.dedent(_above_code(below_title)).strip()


def _above_code(markdown: str) -> str:
    above, _, _ = markdown.partition("```")
    return above


def _description_in(text: str) -> str:
    """Raises ValueError unless the text is from a plan in JSON."""
    value = json.loads(text)
    description = value.get("description") if isinstance(value, dict) else None
    return description if isinstance(description, str) else ""


def _unrecorded_commit(loop: LoopState, root: Path) -> str:
    """Finds the commit of a task whose loop stopped after making it, and before recording it."""
    if loop.loop.active or not (loop.work.closing and loop.work.attempt):
        return ""
    try:
        return history.find(root, loop.work.attempt.mark)
    except OSError:  # its worktree has gone, or there is no repository
        return ""
