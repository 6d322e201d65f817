"""The morning report's entry for each task, made from its accounts and its turns."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.text import sentences_of
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.report.actions import Spell
from autoloop.report.mode import TaskNow
from autoloop.report.morning import Facts
from autoloop.report.morning.file_changes import FileChanges, files_json
from autoloop.report.status import grounds_json


class TaskTurns:
    """Finds the turns of a task's attempts, in the loop's own record or in those of its jobs."""

    def __init__(self, state: LoopState, database: Database) -> None:
        self._state = state
        self._database = database
        self._by_loop: dict[int, list[Facts]] = {}
        # The key of the task that each of the loop's own iterations went to.
        self._keys: dict[int, str] = {}
        for account in database.tasks(state.id):
            if not (account.job or account.fate is Fate.DROPPED):
                for number in range(account.first_iteration, account.last_iteration + 1):
                    # An attempt that needed no turn has the number of the one before it.
                    self._keys.setdefault(number, account.task.key)
        if state.work.attempt and not state.work.is_new:
            for number in range(state.loop.task_began, state.loop.iteration + 1):
                self._keys.setdefault(number, state.work.attempt.task.key)

    def own_iterations(self, key: str) -> list[int]:
        return sorted(number for number, owner in self._keys.items() if owner == key)

    def of(self, accounts: Sequence[Account]) -> list[Facts]:
        return [
            turn
            for account in accounts
            for turn in self._of_loop(account.job or self._state.id)
            if account.first_iteration <= turn["iteration"] <= account.last_iteration
            and (account.job or self._keys[turn["iteration"]] == account.task.key)
        ]

    def _of_loop(self, loop: int) -> list[Facts]:
        if loop not in self._by_loop:
            self._by_loop[loop] = [turn for _, turn in self._database.decisions(loop)]
        return self._by_loop[loop]


def entries(
    state: LoopState,
    database: Database,
    tasks: Sequence[TaskNow],
    changes: FileChanges,
    spell: Spell,
) -> list[Facts]:
    turns = TaskTurns(state, database)
    return [_entry(task, turns, changes, spell) for task in tasks]


def _entry(task: TaskNow, turns: TaskTurns, changes: FileChanges, spell: Spell) -> Facts:
    accounts = [account for account in task.accounts if account.fate is not Fate.DROPPED]
    last = task.account
    detail = task.detail or (sentences_of(last.detail, last.remark) if last else "")
    own_iterations = turns.own_iterations(task.name.key)
    first_and_last = None
    if own_iterations:
        first_and_last = [own_iterations[0], own_iterations[-1]]
    elif last:
        first_and_last = [last.first_iteration, last.last_iteration]
    spent = [account.spent for account in accounts]
    jobs = [*(account.job for account in accounts), task.job]
    assumptions, earlier_assumptions = _assumptions(accounts, turns)
    actions = (task.read, task.resume, task.bring_back, task.drop, task.merge_drop)
    grounds = last.grounds if last else None
    earlier_grounds = task.kept_grounds[:-1] if grounds else task.kept_grounds
    overruled = (point for one in task.kept_grounds for point in one.overruled)
    restore = task.bring_back if task.outcome == "set-aside" else task.drop
    return {
        "key": task.name.key,
        "id": task.name.id,
        "title": task.name.title,
        "asked": task.asked or None,
        "outcome": task.outcome,
        **grounds_json(grounds),
        "overruled": list(dict.fromkeys(overruled)),
        "earlierEndings": [grounds_json(one) for one in earlier_grounds],
        "detail": spell(detail) or None,
        "remark": (last.remark if last else "") or None,
        "droppedFrom": task.dropped_from or None,
        "question": task.question or None,
        "notes": task.notes,
        "waitsFor": task.waits_for,
        "assumptions": assumptions,
        "earlierAssumptions": earlier_assumptions,
        "changes": files_json(changes.of_task(task.name.key) or None),
        "commit": task.commits[-1] if task.commits else None,
        "commits": task.commits,
        "iterations": first_and_last,
        "ownIterations": own_iterations,
        "jobs": [job for job in dict.fromkeys(jobs) if job],
        "seconds": round(sum(one.max_duration for one in spent), 1) if accounts else None,
        "tokens": sum(one.max_tokens for one in spent) or None,
        "cost": round(sum(one.max_cost for one in spent), 6) or None,
        "command": restore.as_json(spell) if restore else None,
        "readCommand": task.read.as_json(spell) if task.read else None,
        "commands": [action.as_json(spell) for action in actions if action],
    }


def _assumptions(accounts: Sequence[Account], turns: TaskTurns) -> tuple[list[str], list[str]]:
    """Returns what the agent assumed since the task was last sent back, and what before that."""
    sent_back = [place for place, one in enumerate(accounts[:-1], 1) if one.fate is Fate.DONE]
    since = max(sent_back, default=0)
    present = _assumed_in(turns.of(accounts[since:]))
    earlier = _assumed_in(turns.of(accounts[:since]))
    return present, [assumption for assumption in earlier if assumption not in present]


def _assumed_in(turns: Sequence[Facts]) -> list[str]:
    return list(dict.fromkeys(item for turn in turns for item in turn.get("assumptions", ())))
