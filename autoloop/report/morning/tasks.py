"""A plan's part of the report: a row for each task, and those that need the person."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from autoloop.core.attempt import TaskName
from autoloop.core.commands import Verb
from autoloop.core.message import offer
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.report.morning.needs import Spell, command

_CUT_OFF = "The loop stopped just after this commit, and counts it when it is resumed."


def rows(state: LoopState, database: Database, spell: Spell) -> list[dict[str, Any]]:
    """Each go at a task in the order that it ran, and then the tasks that are still to run."""
    accounts = database.tasks(state.id)
    found = [_row(one.task, one.fate.value) | _of(one, state, spell) for one in accounts]
    text = database.plan_texts(state.id)[0]
    if text:
        from autoloop.modes.plan import reading

        loops = [state, *(one for one in database.all_live() if one.parent == state.id)]
        under_way = {one.work.attempt.task.key: one for one in loops if one.work.attempt}
        tried = {one.task.key for one in accounts}
        for task in reading.read(text).tasks:
            named = TaskName(task.key, task.id, task.title)
            loop = under_way.get(task.key)
            if loop and (commit := _commit_of(loop, Path(state.root))):
                found.append(_row(named, "committed") | {"commit": commit, "detail": _CUT_OFF})
            elif not task.done and (loop or task.key not in tried):
                found.append(_row(named, "begun" if loop else "open"))
    return found


def _commit_of(loop: LoopState, root: Path) -> str:
    """That of a task whose loop stopped after making it, and before recording it."""
    if loop.work.closing and loop.work.attempt and not loop.loop.active:
        from autoloop.workspace.commits import history

        with suppress(OSError):  # its worktree has gone, or there is no repository
            return history.find(root, loop.work.attempt.mark)
    return ""


def _row(task: TaskName, outcome: str) -> dict[str, Any]:
    unknown = dict.fromkeys(
        ("detail", "commit", "iterations", "seconds", "tokens", "cost", "command")
    )
    return {"id": task.id, "title": task.title, "outcome": outcome, "verified": False} | unknown


def _of(account: Account, state: LoopState, spell: Spell) -> dict[str, Any]:
    action = None
    loop = account.job or state.id
    if account.fate is Fate.DONE and (account.job or not Path(state.root).exists()):
        action = (
            command("Its own report", offer(Verb.REPORT) + f" {loop}", spell)
            if account.job
            else None
        )
    elif account.handle:
        label, flag = (
            ("Drop it", "--drop") if account.fate is Fate.DONE else ("Bring it back", "--task")
        )
        action = command(
            label, offer(Verb.RESTORE) + f" {flag} {account.handle} --loop {loop}", spell
        )
    return {
        "verified": account.is_verified,
        "detail": f"{account.detail} {account.remark}".strip(),
        "commit": account.commit or None,
        "iterations": [account.first_iteration, account.last_iteration],
        "seconds": round(account.spent.max_duration, 1),
        "tokens": account.spent.max_tokens or None,
        "cost": round(account.spent.max_cost, 6) or None,
        "command": action,
    }
