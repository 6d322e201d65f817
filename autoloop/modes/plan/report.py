"""A plan's part of the status, the view and the morning report."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from autoloop.core.attempt import TaskName
from autoloop.core.commands import Verb
from autoloop.core.grounds import DoneAs, count_endings
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import counted, one_line, sentences_of
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.modes.plan import reading, task_status, task_work, wording
from autoloop.modes.plan.state import PlanState
from autoloop.report import rows
from autoloop.report.actions import MOST_ACTIONS, Action, Spell
from autoloop.report.mode import ModeReport, MorningPart, Need, StatusPart, ViewPart
from autoloop.report.morning import Facts, tasks
from autoloop.report.rows import Row, Tone
from autoloop.workspace.checkpoints.join_changes import Changes
from autoloop.workspace.commits import history

_CUT_OFF = "The loop stopped just after this commit, and counts it when it is resumed."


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
            for parked in self.own.waiting
            if parked.fate is not Fate.DROPPED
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
        return MorningPart(
            facts={"plan": self.state.loop.plan or None},
            open_tasks=list(self._open_tasks(database)),
            to_accept=unchanged,
            to_decide=list(self._to_decide()),
            to_know=list(self._to_know()),
            iterations_of_jobs=self.state.loop.iteration if self.own.taken else 0,
        )

    def _open_tasks(self, database: Database) -> Iterator[Facts]:
        """Lists the tasks that are under way or still to run, in the plan's order."""
        state = self.state
        text, _ = database.plan_texts(state.id)
        if not text:
            return
        jobs = [loop for loop in database.all_live() if loop.parent == state.id]
        under_way = {
            loop.work.attempt.task.key: loop for loop in (state, *jobs) if loop.work.attempt
        }
        ended = {account.task.key for account in database.tasks(state.id)}
        for task in reading.read(text).tasks:
            named = TaskName(task.key, task.id, task.title)
            loop = under_way.get(task.key)
            commit = _unrecorded_commit(loop, Path(state.root)) if loop else ""
            if commit:
                yield tasks.entry(named, "committed") | {"commit": commit, "detail": _CUT_OFF}
            elif task.done:
                continue
            elif loop:
                yield tasks.entry(named, "begun")
            elif task.key not in ended:
                yield tasks.entry(named, "open")

    def _to_decide(self) -> Iterator[Need]:
        set_aside = self.own.waiting_as(Fate.SET_ASIDE)
        if not set_aside:
            return
        actions = []
        for parked in set_aside[:MOST_ACTIONS]:
            if parked.handle:
                loop = parked.job or self.state.id
                command = offer(Verb.RESTORE) + f" --task {parked.handle} --loop {loop}"
                actions.append(Action(f"Bring back the work of {parked.handle}", command))
        title = f"{counted(len(set_aside), 'task')} set aside"
        items = [f"{parked.task}: {parked.detail}" for parked in set_aside]
        yield Need("set-aside", title, items=items, actions=actions)

    def _to_know(self) -> Iterator[Need]:
        own = self.own
        if own.unproved:
            items = [str(task) for task in own.unproved]
            yield Need("unproved", "Ticked by hand, and not proved", items=items)
        if own.additions:
            yield Need("additions", "What the agent added to the plan", items=own.additions)

    def proof_sentence(self, facts: Facts) -> str:
        endings = {(task["id"], task["title"]): task["ending"] for task in facts["tasks"]}
        so_far = count_endings(DoneAs(ending) for ending in endings.values() if ending)
        if facts["tasks"] and facts["outcome"]["state"] != "ended":
            return sentences_of("The plan is not finished.", so_far)
        return so_far if facts["proof"]["ending"] else ""


REPORT = PlanReport


def _task_json(task: TaskName) -> Facts:
    return {"id": task.id, "title": task.title}


def _unrecorded_commit(loop: LoopState, root: Path) -> str:
    """Finds the commit of a task whose loop stopped after making it, and before recording it."""
    if loop.loop.active or not (loop.work.closing and loop.work.attempt):
        return ""
    try:
        return history.find(root, loop.work.attempt.mark)
    except OSError:  # its worktree has gone, or there is no repository
        return ""
