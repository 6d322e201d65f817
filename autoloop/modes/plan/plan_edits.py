"""Keeps up with a plan's file: the person's edits are taken in, and the agent's are undone."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from autoloop.core.attempt import Named
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.reply import Promise
from autoloop.core.text import names
from autoloop.core.turn import Call, Turn
from autoloop.loop import attempts, terms
from autoloop.loop.change import Change
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.rules.tampering import may_write_plan
from autoloop.loop.state.files import LAST_CHECKS
from autoloop.loop.state.phases import Phase
from autoloop.modes.plan import task_notices
from autoloop.statefile import disk
from autoloop.workspace.paths import inside

if TYPE_CHECKING:  # the readers are imported late, as most loops have no plan
    from autoloop.modes.plan.reading import Plan, Task

# A host may announce several calls before the first of them has run.
_CALL_SECONDS = 1
_MOST_KEPT = 50
_UNDONE = "undone in the plan"


@lru_cache(maxsize=3)
def parsed(text: str) -> Plan:
    from autoloop.modes.plan import reading

    return reading.read(text)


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
        work.reached_at = change.now
        work.has_seen_reach = True


def after_turn(change: Change, turn: Turn) -> None:
    work = change.state.work
    file = change.state.loop.plan
    if not work.has_seen_reach and any(may_write_plan(call, file) for call in turn.calls):
        work.reached_at = change.now
        work.has_seen_reach = True  # the host's word of it was lost
    _look(change)
    # A tick beside a claim is the agent's, by whatever script. The claim has yet to be weighed.
    if work.is_withdrawn and work.attempt and turn.last_word.promise is Promise.DONE:
        with suppress(AutoloopError, OSError):
            _reopen(change, work.attempt.task.key)


def _reopen(change: Change, key: str) -> None:
    from autoloop.modes.plan import plan_file, reading

    text = change.plan_texts[0]
    opened = reading.undo_trespass(reading.ticked(text, key, done=False), text, key)[0]
    if opened != text and plan_file.save(change.root, change.state.loop.plan, text, opened):
        take_text(change, opened, is_agents=True)


def _look(change: Change) -> None:
    # A person may be half-way through an edit. The next message waits for a plan that can be read.
    with suppress(AutoloopError, OSError):
        take_in(change)


def take_in(change: Change) -> None:
    """Raises if the plan can't be read."""
    from autoloop.modes.plan import plan_file

    work = change.state.work
    file = change.state.terms.lock["plan"]
    old = change.plan_texts[0]
    is_agents = bool(old and work.reached_at and work.attempt)
    _tell_of_undone(change)
    data = disk.read(inside(change.root, file)) if old else None
    if old and data is None and change.state.saving.is_agent_at_work:
        return  # the turn's checkpoint will show whether it has been moved
    work.reached_at = 0
    if old and (data == old.encode() or attempts.is_head_elsewhere(change)):
        return
    if old and data is None and _follow_move(change, file):
        return
    if not is_agents:
        text = plan_file.load(change.root, file)[0]
        is_agents = bool(old) and _is_sweep(change, parsed(old), parsed(text))
    if is_agents and work.attempt:
        text = _undo_trespass(change, file, data, work.attempt.task.key)
        _note_additions(change, parsed(old), parsed(text))
    else:
        work.is_plan_edited = True
    take_text(change, text, is_agents=is_agents)


def _follow_move(change: Change, file: str) -> bool:
    """If the task has moved the plan, it stays in its old place too until the task is committed."""
    state = change.state
    work = state.work
    if work.plan_moved_to and work.closing and work.closing.fate is Fate.DONE:
        return True  # the task's ending has made the move
    work.plan_moved_to = "" if state.plan_loop else _moved_copy(change)
    if work.plan_moved_to:
        path = inside(change.root, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.replace(path, None, change.plan_texts[0].encode())
    return bool(work.plan_moved_to)


def _moved_copy(change: Change) -> str:
    """The file that the task has written and that has all of the plan's tasks, if there is one."""
    from autoloop.modes.plan import plan_file
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    spans = state.work.attempt.spans if state.work.attempt else ()
    keys = [task.key for task in current(change).tasks]
    suffix = PurePosixPath(state.loop.plan).suffix
    for path in sorted(change.once(changed_paths, change.database.store(state), spans)):
        if path.endswith(suffix) and (change.root / path).is_file():
            with suppress(AutoloopError):  # it is no plan
                if [task.key for task in plan_file.load(change.root, path)[1].tasks] == keys:
                    return path
    return ""


def _is_sweep(change: Change, old: Plan, new: Plan) -> bool:
    """All ticked at once in mid-turn: a person would cancel, so it is a script of the agent's."""
    is_in_turn = change.state.phase in (Phase.WORKING, Phase.WAITING) and change.state.work.attempt
    is_all_ticked = len(new.tasks) == len(old.tasks) and all(task.done for task in new.tasks)
    return bool(is_in_turn) and is_all_ticked and sum(not task.done for task in old.tasks) > 1


def _note_additions(change: Change, old: Plan, new: Plan) -> None:
    """They stay, since they may be the person's, or the task may have asked for them."""
    work = change.state.work
    known = {task.key for task in old.tasks}
    added = [f"Task {named(task)}" for task in new.tasks if task.key not in known]
    work.added += len(added)
    if old.prose.split() != new.prose.split() and work.attempt:
        added.append(f"Text around the tasks, during {work.attempt.task}")
    if added:
        work.additions = tuple(dict.fromkeys((*work.additions, *added)))[-_MOST_KEPT:]
        text = f"The agent added to the plan: {names(added)}."
        change.tell(Notice(text, Level.WARNING, lasting=True))


def take_text(change: Change, text: str, *, is_agents: bool) -> None:
    work = change.state.work
    (old_text, began) = change.plan_texts
    new = parsed(text)
    keep(change, text, began)
    terms.renew_pin(change, change.state.loop.plan)
    work.done = sum(task.done for task in new.tasks)
    work.total = len(new.tasks)
    if not old_text:
        return
    old = parsed(old_text)
    done = {task.key for task in new.tasks if task.done}
    ticked = [t for t in old.tasks if not t.done and t.key in done and t.key != work.ticked]
    ticked = [] if change.state.plan_loop else ticked  # those are other jobs' ticks
    work.unproved = (*(one for one in work.unproved if one.key in done), *map(named, ticked))
    work.ticked = ""
    if work.only and (only := _follow(old, new, work.only)):
        work.only = only.key
    attempt = work.attempt
    if attempt and attempt.task.key != LAST_CHECKS:
        was = old.task(attempt.task.key)
        task = _follow(old, new, attempt.task.key)
        # A job's copy of the plan is not the person's.
        work.is_withdrawn = (not task or task.done) and not change.state.plan_loop
        if task:
            # The agent's own ticks within its task are no news to it.
            is_news = not (is_agents or task.done or (was and was.text == task.text))
            text = task.text if is_news else attempt.text
            work.attempt = replace(attempt, task=named(task), text=text)
            if is_news and not change.state.plan_loop:
                work.outdate_decision()


def _follow(old: Plan, new: Plan, key: str) -> Task | None:
    from autoloop.modes.plan import reading

    return reading.follow(old, new, key)


def _undo_trespass(change: Change, file: str, data: bytes | None, key: str) -> str:
    from autoloop.modes.plan import reading

    state = change.state
    old = change.plan_texts[0]
    text, phrases = reading.undo_trespass(old, (data or b"").decode(errors="replace"), key)
    if phrases:
        # In case some of it was the person's after all.
        folder = change.database.store(state).folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy = folder / f"plan-{change.now:.0f}.txt"
        copy.write_bytes(data or b"")
        change.found[_UNDONE] = phrases, str(copy)
        _tell_of_undone(change)
    path = inside(change.root, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    if text.encode() != data and not disk.replace(path, data, text.encode()):
        raise AutoloopError(f"{file} was saved just now.")
    return text


def _tell_of_undone(change: Change) -> None:
    """From what was found, since a change that is made again finds the file mended already."""
    work = change.state.work
    (phrases, copy) = change.found.get(_UNDONE, ((), ""))
    news = [phrase for phrase in phrases[:20] if phrase not in work.undone]
    if news:
        work.undone += tuple(news)
        change.tell(task_notices.undone(phrases, copy))
