"""Keeps up with a plan's file: the person's edits are taken in, and the agent's are undone."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from autoloop.core import writing_calls
from autoloop.core.attempt import Attempt
from autoloop.core.errors import AutoloopError, StateFileError
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.reply import Promise
from autoloop.core.text import names
from autoloop.core.turn import Call, Turn
from autoloop.loop import authors, stopping, terms
from autoloop.loop.change import Change
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.modes.plan import plan_file, read_anew, reading, wording
from autoloop.modes.plan.reading import Plan
from autoloop.modes.plan.state import LAST_CHECKS, PlanState
from autoloop.statefile import disk
from autoloop.system.masking import masked
from autoloop.workspace.paths import inside

# It rises with a release that finds other tasks in the same text.
READING_VERSION = 1
# A host may announce several calls before the first of them has run.
_CALL_SECONDS = 1
_MOST_ADDITIONS = 50
_MOST_UNDONE = 20
_UNDONE = "undone in the plan"
# git and Task Master can rewrite a plan without naming it.
_REWRITERS = r"\bgit\b[^;&|\n]*\b(?:checkout|restore|reset|stash|clean|revert)\b|task[-_]?master"


class PlanTexts(NamedTuple):
    # The plan as it was last read, and as it was when the present task began.
    now: str
    began: str


def texts(change: Change) -> PlanTexts:
    if "plan" not in change.rows:
        change.rows["plan"] = PlanTexts(*change.database.plan_texts(change.state.id))
    kept: PlanTexts = change.rows["plan"]
    return kept


def keep(change: Change, new: PlanTexts) -> None:
    change.rows["plan"] = new
    change.write(change.database.save_plan_texts, new.now, new.began)


def current(change: Change) -> Plan:
    return reading.read(texts(change).now, PlanState.of(change.state).tag)


def may_write_plan(call: Call, plan: str) -> bool:
    """Whether a call that can write names the plan, has a glob for it, or needs neither."""
    stem, _, suffix = plan.rpartition("/")[2].rpartition(".")
    suffix = re.escape(suffix)
    name_or_glob = rf"(?<![\w-]){re.escape(stem) or suffix}(?:\.{suffix}|\.?\*)|\*\.{suffix}"
    targets = writing_calls.edited_by(call)
    if targets:
        return bool(re.search(name_or_glob, targets, re.I))
    return writing_calls.may_write(call, re.compile(f"{name_or_glob}|{_REWRITERS}", re.I))


def before_call(change: Change, call: Call) -> None:
    """What changes from a call that reaches for the plan until the next call is the agent's."""
    own = PlanState.of(change.state)
    if not own.reached_at or change.now - own.reached_at > _CALL_SECONDS:
        take_in_if_readable(change)
    if may_write_plan(call, change.state.loop.plan):
        own.reached_at = change.now
        own.has_seen_reach = True


def after_turn(change: Change, turn: Turn) -> None:
    state = change.state
    own = PlanState.of(state)
    if not own.has_seen_reach and any(may_write_plan(call, state.loop.plan) for call in turn.calls):
        own.reached_at = change.now  # the host's word of the call was lost
        own.has_seen_reach = True
    take_in_if_readable(change)
    # A tick beside a claim is the agent's, by whatever script. The claim has yet to be weighed.
    if own.is_withdrawn and state.work.attempt and turn.last_word.promise is Promise.DONE:
        with suppress(AutoloopError, OSError):
            _untick(change, state.work.attempt.task.key)


def take_in_if_readable(change: Change) -> None:
    """A person may be half-way through an edit. The next message waits for a plan that reads."""
    with suppress(AutoloopError, OSError):
        _take_in(change)


def take_in_or_stop(change: Change) -> bool:
    """Returns False if the plan can't be read, for which it has stopped the loop."""
    try:
        _take_in(change)
    except (AutoloopError, OSError) as error:
        stopping.stop(change, Reason.ERROR, f"The plan can't be read. {error}")
        return False
    return True


def take_text(change: Change, text: str, *, is_agents: bool) -> None:
    """Makes the text the plan, and follows the loop's tasks into it."""
    state = change.state
    own = PlanState.of(state)
    earlier = texts(change)
    new = reading.read(text, own.tag)
    keep(change, earlier._replace(now=text))
    terms.renew_pin(change, state.loop.plan)
    own.done = sum(task.done for task in new.tasks)
    own.total = len(new.tasks)
    if not earlier.now:
        return
    old = reading.read(earlier.now, own.tag)
    _note_others_ticks(state, old, new)
    _follow_reworded(change, old, new)
    only = reading.follow(old, new, own.only) if own.only else None
    if only:
        own.only = only.key
    attempt = state.work.attempt
    if attempt and attempt.task.key != LAST_CHECKS:
        _follow_task(state, attempt, old, new, is_agents=is_agents)


def _take_in(change: Change) -> None:
    """Raises if the plan can't be read."""
    state = change.state
    own = PlanState.of(state)
    if own.reading_version != READING_VERSION and texts(change).now:
        read_anew.carry_over(change, _todays_reading(change))
    own.reading_version = READING_VERSION
    attempt = state.work.attempt
    file = state.terms.lock["plan"]
    old = texts(change).now
    is_agents = bool(old and own.reached_at and attempt)
    _tell_of_undone(change)
    data = disk.read(inside(change.root, file)) if old else None
    is_gone = bool(old) and data is None
    if is_gone and state.saving.is_agent_at_work:
        return  # the turn's checkpoint will show whether it has been moved
    own.reached_at = 0
    if old and data == old.encode():
        return
    # Another branch has another plan. Only a change that is not our own tick calls for that look.
    is_own_tick = old and own.ticked and data == reading.ticked(old, own.ticked).encode()
    if old and not is_own_tick and authors.is_head_elsewhere(change):
        return
    if is_gone and _follow_move(change, file):
        return
    if not is_agents:
        text, _ = plan_file.load(change.root, file, own.tag)
        is_agents = bool(old) and _is_sweep(state, current(change), reading.read(text, own.tag))
    if is_agents and attempt:
        text = _undo_edits_of_others(change, file, data, attempt.task.key)
        _note_additions(change, attempt, current(change), reading.read(text, own.tag))
    else:
        own.is_plan_edited = True
    take_text(change, text, is_agents=is_agents)


def _todays_reading(change: Change) -> Plan:
    """Reads the kept text, or the file if that text has to be rewritten. Raises until it is."""
    own = PlanState.of(change.state)
    with suppress(StateFileError):
        if read_anew.may_go_on_with(own, current(change)):
            return current(change)
    file = change.state.terms.lock["plan"]
    plan_file.load_to_start(change.root, file)
    text, plan = plan_file.load(change.root, file, own.tag)
    keep(change, PlanTexts(text, began=text))
    own.is_plan_edited = True
    return plan


def _follow_reworded(change: Change, old: Plan, new: Plan) -> None:
    """A task with no id of its own gets another key when it is reworded, and keeps its past."""
    if {task.key for task in old.tasks} <= {task.key for task in new.tasks}:
        return
    pairs = reading.follow_all(old, new)
    renamed = {key: task.name for key, task in pairs.items() if key != task.key}
    PlanState.of(change.state).follow(renamed)
    for key, task in renamed.items():
        change.write(change.database.rename_task, key, task)


def _note_others_ticks(state: LoopState, old: Plan, new: Plan) -> None:
    own = PlanState.of(state)
    done = {task.key for task in new.tasks if task.done}
    own.unproved = tuple(task for task in own.unproved if task.key in done)
    if not state.parent:  # in a job's copy of the plan they are other jobs' ticks
        ticked = (task for task in old.tasks if not task.done and task.key in done)
        own.unproved += tuple(task.name for task in ticked if task.key != own.ticked)
    own.ticked = ""


def _follow_task(
    state: LoopState, attempt: Attempt, old: Plan, new: Plan, *, is_agents: bool
) -> None:
    """Takes in what has become of the task under way."""
    before = old.task(attempt.task.key)
    task = reading.follow(old, new, attempt.task.key)
    is_persons_copy = not state.parent
    PlanState.of(state).is_withdrawn = is_persons_copy and (not task or task.done)
    if not task:
        return
    # The agent's own ticks within its task are no news to it.
    is_reworded = not (is_agents or task.done or (before and before.text == task.text))
    text = task.text if is_reworded else attempt.text
    state.work.attempt = replace(attempt, task=task.name, text=text)
    if is_reworded and is_persons_copy:
        state.work.outdate_decision()


def _untick(change: Change, key: str) -> None:
    text = texts(change).now
    tag = PlanState.of(change.state).tag
    unticked, _ = reading.undo_trespass(reading.ticked(text, key, done=False), text, key, tag)
    if unticked != text and plan_file.save(change.root, change.state.loop.plan, text, unticked):
        take_text(change, unticked, is_agents=True)


def _follow_move(change: Change, file: str) -> bool:
    """Returns True if the task has moved the plan, which stays in its old place too for now."""
    state = change.state
    own = PlanState.of(state)
    if own.plan_moved_to and state.work.closing and state.work.closing.fate is Fate.DONE:
        return True  # the task's ending has made the move
    own.plan_moved_to = "" if state.parent else _moved_copy(change)
    if own.plan_moved_to:
        path = inside(change.root, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.replace(path, None, texts(change).now.encode())
    return bool(own.plan_moved_to)


def _moved_copy(change: Change) -> str:
    """Finds a file that the task has written and that has all of the plan's tasks."""
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    spans = state.work.attempt.spans if state.work.attempt else ()
    keys = [task.key for task in current(change).tasks]
    suffix = PurePosixPath(state.loop.plan).suffix
    for path in sorted(change.once(changed_paths, change.store, spans)):
        if path.endswith(suffix) and (change.root / path).is_file():
            with suppress(AutoloopError):  # it is no plan
                _, copy = plan_file.load(change.root, path, PlanState.of(state).tag)
                if [task.key for task in copy.tasks] == keys:
                    return path
    return ""


def _is_sweep(state: LoopState, old: Plan, new: Plan) -> bool:
    """Whether all was ticked at once in mid-turn. A person would cancel, so that is a script."""
    is_all_ticked = len(new.tasks) == len(old.tasks) and all(task.done for task in new.tasks)
    were_several_open = sum(not task.done for task in old.tasks) > 1
    return bool(state.is_in_turn and state.work.attempt) and is_all_ticked and were_several_open


def _note_additions(change: Change, attempt: Attempt, old: Plan, new: Plan) -> None:
    """They stay, since they may be the person's, or the task may have asked for them."""
    own = PlanState.of(change.state)
    known = {task.key for task in old.tasks}
    added = [f"Task {task.name}" for task in new.tasks if task.key not in known]
    own.added += len(added)
    if old.prose.split() != new.prose.split():
        added.append(f"Text around the tasks, during {attempt.task}")
    if added:
        own.additions = tuple(dict.fromkeys((*own.additions, *added)))[-_MOST_ADDITIONS:]
        text = f"The agent added to the plan: {names(added)}."
        change.tell(Notice(text, Level.WARNING, lasting=True))


def _undo_edits_of_others(change: Change, file: str, data: bytes | None, key: str) -> str:
    """Undoes what the agent has done to any task but its own. Returns the plan's text after it."""
    edited = (data or b"").decode(errors="replace")
    tag = PlanState.of(change.state).tag
    text, phrases = reading.undo_trespass(texts(change).now, edited, key, tag)
    if phrases:
        # A copy is kept, in case some of it was the person's after all.
        folder = change.store.folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy = folder / f"plan-{change.now:.0f}.txt"
        copy.write_bytes(data or b"")
        change.remembered[_UNDONE] = (phrases, str(copy))
        _tell_of_undone(change)
    path = inside(change.root, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    if text.encode() != data and not disk.replace(path, data, text.encode()):
        raise AutoloopError(f"{file} was saved just now.")
    return text


def _tell_of_undone(change: Change) -> None:
    """Goes by what is remembered, since a change that is made again finds the file mended."""
    own = PlanState.of(change.state)
    phrases, copy = change.remembered.get(_UNDONE, ((), ""))
    news = [phrase for phrase in masked(phrases[:_MOST_UNDONE]) if phrase not in own.undone]
    if news:
        own.undone += tuple(news)
        change.tell(wording.undone(phrases, copy))
