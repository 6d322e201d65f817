"""Keeps up with a plan's file: the person's edits are taken in, and the agent's are undone."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from autoloop.controller.change import Change
from autoloop.core import task_notices
from autoloop.core.errors import AutoloopError
from autoloop.core.tampering import may_write_plan
from autoloop.core.turn import Call, Turn
from autoloop.core.work import LAST_CHECKS, Named
from autoloop.store import disk
from autoloop.workspace.paths import inside

if TYPE_CHECKING:  # the readers are imported late, as most loops have no plan
    from autoloop.core.plan import Plan, Task

# A host may announce several calls before the first of them has run.
_CALL_SECONDS = 1


@lru_cache(maxsize=2)
def parsed(text: str) -> Plan:
    from autoloop.core import plan

    return plan.read(text)


def named(task: Task) -> Named:
    return Named(task.key, task.id, task.title)


def current(change: Change) -> Plan:
    return parsed(change.plan_texts[0])


def keep(change: Change, text: str, began: str) -> None:
    change.plan_texts = text, began
    change.write(change.database.save_plan_texts, text, began)


def before_call(change: Change, call: Call) -> None:
    """What changes from a call that reaches for the plan until the next call is the agent's."""
    work = change.state.work
    if not work.reached_at or change.now - work.reached_at > _CALL_SECONDS:
        _look(change)
    if may_write_plan(call, change.state.loop.plan):
        work.reached_at, work.has_seen_reach = change.now, True


def after_turn(change: Change, turn: Turn) -> None:
    work, file = change.state.work, change.state.loop.plan
    if not work.has_seen_reach and any(may_write_plan(call, file) for call in turn.calls):
        work.reached_at, work.has_seen_reach = change.now, True  # the host's word of it was lost
    _look(change)


def _look(change: Change) -> None:
    # A person may be half-way through an edit. The next message waits for a plan that can be read.
    with suppress(AutoloopError, OSError):
        take_in(change)


def take_in(change: Change) -> None:
    """Raises if the plan can't be read."""
    from autoloop.core import plan
    from autoloop.store import plan_file

    work, file, (old, began) = change.state.work, change.state.terms.lock["plan"], change.plan_texts
    is_agents, work.reached_at = bool(work.reached_at and work.attempt), 0
    if old and (data := disk.read(inside(change.root, file))) == old.encode():
        return
    if old and is_agents and work.attempt:
        text = _undo_trespass(change, file, data, work.attempt.task.key)
    else:
        text, work.is_plan_edited = plan_file.load(change.root, file)[0], True
    keep(change, text, began)
    now = parsed(text)
    work.done, work.total = sum(task.done for task in now.tasks), len(now.tasks)
    if old and (attempt := work.attempt) and attempt.task.key != LAST_CHECKS:
        task = plan.follow(parsed(old), now, attempt.task.key)
        work.is_withdrawn = not task or task.done
        if task:
            # The agent's own ticks within its task are no news to it.
            work.attempt = replace(
                attempt, task=named(task), text=attempt.text if is_agents else task.text
            )


def _undo_trespass(change: Change, file: str, data: bytes | None, key: str) -> str:
    from autoloop.core import plan

    state, old = change.state, change.plan_texts[0]
    text, phrases = plan.undo_trespass(old, (data or b"").decode(errors="replace"), key)
    if phrases:
        # In case some of it was the person's after all.
        folder = change.database.store(state).folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (copy := folder / f"plan-{change.now:.0f}.txt").write_bytes(data or b"")
        state.work.undone += phrases[:20]
        change.tell(task_notices.undone(phrases, str(copy)))
    path = inside(change.root, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    if text.encode() != data and not disk.replace(path, data, text.encode()):
        raise AutoloopError(f"{file} was saved just now.")
    return text
