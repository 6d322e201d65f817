"""Says when a loop needs a checkpoint, and records what lies between one and the next."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.controller import authors
from autoloop.controller.pending import Pending
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.phases import Phase
from autoloop.core.saving import Author, Span, Taken
from autoloop.core.state import LoopState
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.core.world import Changes
from autoloop.store.database import Database
from autoloop.verify.effects import Effect, EffectKind
from autoloop.workspace import project
from autoloop.workspace.checkpoints import comparing, taking
from autoloop.workspace.checkpoints.store import Store

_MOST_NAMES = 50
# A stop waits for its checkpoint. One that has work to interrupt can't wait long for each git call.
_STOP_SECONDS, _HURRIED_SECONDS = 30, 2
_BETWEEN_TURNS = "between turns"


def before_message(state: LoopState, database: Database) -> Effect | None:
    """So that the agent can't destroy what a person has written since the last one."""
    key = f"{_BETWEEN_TURNS} {state.document.revision}"
    return _effect(state, database, key) if state.saving.is_due else None


def after_turn(state: LoopState, database: Database, turn: Turn) -> Effect | None:
    """None if it has been taken, or if nothing in the turn could have written."""
    key = f"{turn.id} {len(turn.jobs or ())}"  # a job may write after the turn that started it
    may_have_written = turn.used_tools or state.phase is Phase.WAITING
    is_owed = may_have_written and key != state.saving.turn and not state.saving.is_off
    return _effect(state, database, key) if is_owed else None


def _effect(state: LoopState, database: Database, key: str) -> Effect:
    store = database.store(state)
    return Effect(state.id, EffectKind.CHECKPOINT, key, Path(state.root), state.loop, store=store)


def take_in(change: Pending, effect: Effect, taken: Taken) -> None:
    saving = change.state.saving
    if effect.key.startswith(_BETWEEN_TURNS):
        _note(change, taken, is_agents=False)
    else:
        saving.turn = effect.key
        _note(change, taken, is_agents=True)


def has_changed_files(change: Pending, turn: Turn) -> bool:
    """With no checkpoint to tell, calls that can write count unless they repeat the last turn's."""
    saving = change.state.saving
    if not saving.problem:
        return saving.latest != saving.found
    return bool(calls := _writing_calls(turn)) and calls != saving.last_calls


def _writing_calls(turn: Turn) -> str:
    calls = sorted({(call.given, call.result) for call in turn.calls if not call.only_reads})
    return digest(ascii(calls)) if calls else ""


def close_turn(change: Pending, turn: Turn) -> None:
    saving = change.state.saving
    saving.last_calls = _writing_calls(turn) if saving.problem else ""
    end_span(change)
    saving.is_in_turn = False


def end_span(change: Pending) -> None:
    """What has changed since the agent found the files is this iteration's work."""
    saving = change.state.saving
    if saving.start and not saving.is_owed:
        record(change, change.state.loop.iteration, saving.found, saving.latest)
        saving.found = saving.worked = saving.latest


def at_stop(change: Pending, *, in_a_hurry: bool = False) -> None:
    state, saving = change.state, change.state.saving
    seconds = _HURRIED_SECONDS if in_a_hurry else _STOP_SECONDS
    store = replace(change.database.store(state), seconds=seconds)
    if saving.start and (saving.is_in_turn or saving.is_stale):
        taken = change.once(taking.attempt, store)
        if taken.name and saving.is_in_turn and state.loop.reason == Reason.HOST_RESTARTED:
            _end_lost_turn(change, store, taken)
        _note(change, taken, is_agents=saving.is_in_turn)
    if saving.is_in_turn:
        end_span(change)
    saving.is_in_turn &= state.phase is Phase.WORKING and not state.ending.ended
    with suppress(OSError, AutoloopError):
        if saving.start:
            saving.last_head = _head(change)
            found = change.once(comparing.between, store, saving.start, saving.worked)
            names = tuple(one.path for one in found[:_MOST_NAMES])
            deleted = tuple(one.path for one in found[:_MOST_NAMES] if one.status == "deleted")
            state.ending.changes = Changes(len(found), names, deleted)


def _head(change: Pending) -> str | None:
    with suppress(OSError):
        if project.is_repository(change.root):
            return change.head
    return None


def _end_lost_turn(change: Pending, store: Store, taken: Taken) -> None:
    state, saving = change.state, change.state.saving
    with suppress(OSError, AutoloopError):
        asked = (store, saving.latest, taken.name, state.meter.touched_at)
        left = change.once(authors.as_host_left_it, *asked)
        _note(change, replace(taken, name=left), is_agents=True)
        end_span(change)
        saving.is_in_turn, saving.author = False, Author.UNKNOWN


def between_turns(change: Pending, taken: Taken) -> None:
    _note(change, taken, is_agents=False)


def before_restore(change: Pending, name: str) -> None:
    saving = change.state.saving
    if not change.state.loop.active:
        saving.author = Author.PERSON
    _note(change, Taken(name, saving.left_out), is_agents=False)


def record(change: Pending, iteration: int | None, before: str, after: str) -> None:
    def add() -> None:  # the file gets its revision only as the change is finished
        span = Span(change.now, iteration, before, after, change.state.document.revision)
        change.database.add_span(change.state.id, span)

    change.writes.append(add)


def after_closing(change: Pending, taken: Taken, *, is_kept: bool) -> None:
    """A tick is part of its iteration. Taking work out is not, so that `diff` still shows it."""
    saving = change.state.saving
    if taken.name and saving.start:
        record(change, change.state.loop.iteration if is_kept else None, saving.latest, taken.name)
        saving.latest = saving.found = saving.worked = taken.name


def _note(change: Pending, taken: Taken, *, is_agents: bool) -> None:
    state, saving = change.state, change.state.saving
    known = {*saving.left_out, saving.problem, ""}
    saving.is_stale, saving.problem = False, taken.problem
    if taken.name:
        was_owed, saving.is_owed = saving.is_owed, False
        if not ((is_agents or was_owed) and saving.start):
            if taken.name != saving.latest:
                record(change, None, saving.latest, taken.name)
                if saving.latest:
                    authors.between_turns(change, saving.latest, taken.name)
            saving.found = taken.name
        if not saving.start:
            saving.first_head = _head(change)
        saving.start, saving.worked = saving.start or taken.name, saving.worked or taken.name
        saving.latest, saving.left_out = taken.name, taken.left_out[:_MOST_NAMES]
        saving.latest_at, saving.author = change.now, Author.CHECKS
        if was_owed and not is_agents:
            end_span(change)
    elif is_agents and saving.start:
        saving.is_owed = saving.is_stale = True
    if {*saving.left_out, saving.problem} - known:
        # Before the first message, its label has the same words.
        is_lasting = bool(state.delivery.cursor)
        change.tell(Notice(" ".join(saving.warnings), Level.WARNING, lasting=is_lasting))
