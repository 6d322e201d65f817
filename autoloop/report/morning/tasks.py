"""The morning report's entry for each task, made from the accounts in the record."""

from __future__ import annotations

from pathlib import Path

from autoloop.core.attempt import TaskName
from autoloop.core.commands import Verb
from autoloop.core.message import offer
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Account
from autoloop.report.actions import Action, Spell
from autoloop.report.morning import Facts
from autoloop.report.status import grounds_json


def entry(task: TaskName, outcome: str) -> Facts:
    """Returns the entry of a task of which nothing more is known."""
    return {
        "id": task.id,
        "title": task.title,
        "outcome": outcome,
        **grounds_json(None),
        "detail": None,
        "commit": None,
        "iterations": None,
        "seconds": None,
        "tokens": None,
        "cost": None,
        "command": None,
    }


def ended(state: LoopState, database: Database, spell: Spell) -> list[Facts]:
    """Returns an entry for each attempt at a task, in the order in which they ended."""
    return [_entry_of(account, state, spell) for account in database.tasks(state.id)]


def _entry_of(account: Account, state: LoopState, spell: Spell) -> Facts:
    action = _action(account, state)
    return entry(account.task, account.fate.value) | {
        **grounds_json(account.grounds),
        "detail": f"{account.detail} {account.remark}".strip(),
        "commit": account.commit or None,
        "iterations": [account.first_iteration, account.last_iteration],
        "seconds": round(account.spent.max_duration, 1),
        "tokens": account.spent.max_tokens or None,
        "cost": round(account.spent.max_cost, 6) or None,
        "command": action.as_json(spell) if action else None,
    }


def _action(account: Account, state: LoopState) -> Action | None:
    is_done = account.fate is Fate.DONE
    if is_done and account.job:
        return Action("Its own report", offer(Verb.REPORT) + f" {account.job}")
    if not account.handle:
        return None
    if not is_done:
        arguments = f" --task {account.handle} --loop {account.job or state.id}"
        return Action("Bring it back", offer(Verb.RESTORE) + arguments)
    if Path(state.root).exists():
        arguments = f" --drop {account.handle} --loop {state.id}"
        return Action("Drop it", offer(Verb.RESTORE) + arguments)
    return None
