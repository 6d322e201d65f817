"""Says when a loop needs a checkpoint, and records what lies between one and the next."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.attempt import Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.core.world import Changes
from autoloop.loop import attempts, authors
from autoloop.loop.database import Database
from autoloop.loop.effects import Effect, EffectKind
from autoloop.loop.pending import Pending
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author, SavedSpan
from autoloop.loop.state.phases import Phase
from autoloop.workspace import project
from autoloop.workspace.checkpoints import compare, take

_MOST_NAMES = 50
# A stop waits for its checkpoint. One that has work to interrupt can't wait long for each git call.
_STOP_SECONDS = 30
_HURRIED_SECONDS = 2
_BETWEEN_TURNS = "between turns"


def before_message(state: LoopState, database: Database) -> Effect | None:
    """So that the agent can't destroy what a person has written since the last one."""
    key = f"{_BETWEEN_TURNS} {state.document.revision}"
    if not state.saving.is_due:
        return None
    return replace(_effect(state, database, key), begins_attempt=not state.proof.origin)


def after_turn(state: LoopState, database: Database, turn: Turn) -> Effect | None:
    """None if it has been taken, or if nothing in the turn could have written."""
    key = (
        f"{turn.id} {len(turn.background or ())}"  # a job may write after the turn that started it
    )
    may_have_written = turn.used_tools or state.phase is Phase.WAITING
    is_owed = may_have_written and key != state.saving.turn and not state.saving.is_off
    if not is_owed:
        return None
    could_write = turn.could_write or bool(turn.background) or state.phase is Phase.WAITING
    return replace(_effect(state, database, key), could_write=could_write)


def _effect(state: LoopState, database: Database, key: str) -> Effect:
    store = database.store(state)
    effect = Effect(state.id, EffectKind.CHECKPOINT, key, Path(state.root), state.loop, store=store)
    return replace(effect, follows_git=state.makes_attempts)


def take_in(change: Pending, effect: Effect, taken: Taken) -> None:
    saving = change.state.saving
    if effect.key.startswith(_BETWEEN_TURNS):
        _note(change, taken, is_agents=False)
        return
    saving.turn = effect.key
    if not effect.could_write:
        saving.author = Author.UNKNOWN
    _note(change, taken, is_agents=effect.could_write, is_iterations=True)
    saving.is_turn_saved = bool(taken.name)


def before_call(change: Pending) -> None:
    """The agent is about to write in a turn that the loop did not begin, as on a message."""
    saving = change.state.saving
    if saving.start and not saving.is_agent_at_work:
        taken = _take_now(change, _STOP_SECONDS)
        _note(change, taken, is_agents=False, is_iterations=saving.is_in_turn)
        saving.begin_turn()


def turn_never_began(change: Pending) -> None:
    """The message has not reached the host, so nothing since it was recorded is the agent's."""
    saving = change.state.saving
    if saving.start and change.state.work.attempt:
        saving.author = Author.PERSON
        _note(change, _take_now(change, _STOP_SECONDS), is_agents=False)


def has_changed_files(change: Pending, turn: Turn) -> bool:
    """With no checkpoint to tell, calls that can write count unless they repeat the last turn's."""
    saving = change.state.saving
    if not saving.problem:
        return saving.latest != saving.found
    calls = _writing_calls(turn)
    return bool(calls) and calls != saving.last_calls


def _writing_calls(turn: Turn) -> str:
    calls = sorted({(call.given, call.result) for call in turn.calls if not call.only_reads})
    return digest(ascii(calls)) if calls else ""


def close_turn(change: Pending, turn: Turn) -> None:
    saving = change.state.saving
    saving.last_calls = _writing_calls(turn) if saving.problem else ""
    end_span(change)
    saving.is_in_turn = False
    # No checkpoint follows a turn without a tool call, and nothing in it is the attempt's work.
    if change.state.work.attempt and not (turn.used_tools or saving.is_stale):
        saving.is_stale = True
        saving.author = Author.UNKNOWN


def end_span(change: Pending) -> None:
    """What has changed since the agent found the files is this iteration's work."""
    saving = change.state.saving
    if saving.start and not saving.is_owed:
        record(change, change.state.loop.iteration, saving.found, saving.latest)
        saving.found = saving.worked = saving.latest


def at_stop(change: Pending, *, in_a_hurry: bool = False) -> None:
    state = change.state
    saving = change.state.saving
    seconds = _HURRIED_SECONDS if in_a_hurry else _STOP_SECONDS
    store = replace(change.database.store(state), seconds=seconds)
    if saving.start and (saving.is_in_turn or saving.is_stale):
        taken = _take_now(change, seconds)
        _note(change, taken, is_agents=saving.is_agent_at_work, is_iterations=saving.is_in_turn)
    if saving.is_in_turn:
        end_span(change)
    saving.is_in_turn &= state.phase is Phase.WORKING and not state.ending.ended
    with suppress(OSError, AutoloopError):
        if saving.start:
            saving.last_head = _head(change)
            found = change.once(compare.between, store, saving.start, saving.worked)
            names = tuple(one.path for one in found[:_MOST_NAMES])
            deleted = tuple(one.path for one in found[:_MOST_NAMES] if one.status == "deleted")
            state.ending.changes = Changes(len(found), names, deleted)


def _head(change: Pending) -> str | None:
    with suppress(OSError):
        if project.is_repository(change.root):
            return change.head
    return None


def _take_now(change: Pending, seconds: float) -> Taken:
    store = replace(change.database.store(change.state), seconds=seconds)
    if not change.state.makes_attempts:
        return change.once(take.try_checkpoint, store)
    from autoloop.workspace.attempts import position

    return change.once(position.checkpoint, store)


def between_turns(change: Pending, taken: Taken) -> None:
    _note(change, taken, is_agents=False)


def before_restore(change: Pending, name: str) -> None:
    saving = change.state.saving
    if not change.state.loop.active:
        saving.author = Author.PERSON
    _note(change, Taken(name, saving.left_out, position=saving.position), is_agents=False)


def record(change: Pending, iteration: int | None, before: str, after: str) -> None:
    def add() -> None:  # the file gets its revision only as the change is finished
        span = SavedSpan(change.now, iteration, before, after, change.state.document.revision)
        change.database.add_span(change.state.id, span)

    change.writes.append(add)


def after_closing(change: Pending, taken: Taken, *, is_kept: bool) -> None:
    """A tick is part of its iteration. Taking work out is not, so that `diff` still shows it."""
    saving = change.state.saving
    if taken.name and saving.start:
        record(change, change.state.loop.iteration if is_kept else None, saving.latest, taken.name)
        saving.latest = saving.found = saving.worked = taken.name
        saving.latest_at = change.now
        saving.position = taken.position
    else:
        saving.is_stale = True


def _note(change: Pending, taken: Taken, *, is_agents: bool, is_iterations: bool = False) -> None:
    """Takes in a checkpoint.

    `is_agents` says that the agent has been at work since the last one. What changes while its
    turn is weighed is not the agent's, but with `is_iterations` it shows in the iteration's diff.
    """
    state = change.state
    saving = state.saving
    known = {*saving.left_out, saving.problem, ""}
    was_watched = not (saving.problem or saving.is_owed or saving.is_unwatched)
    saving.is_stale = False
    saving.problem = taken.problem
    if taken.name:
        was_owed = saving.is_owed
        if saving.latest and (is_agents or was_owed):
            authors.in_turn(change, taken, was_watched=was_watched)
        elif saving.latest and taken.name != saving.latest:
            authors.between_turns(change, saving.latest, taken.name)
        attempts.follow_head(change, taken.position, is_agents=is_agents or was_owed)
        if not ((is_iterations or was_owed) and saving.start):
            if taken.name != saving.latest:
                record(change, None, saving.latest, taken.name)
            saving.found = taken.name
        if not saving.start:
            saving.first_head = taken.position.head if taken.position else _head(change)
        saving.take(taken, change.now)
        if was_owed and not is_iterations:
            end_span(change)
    elif is_agents and saving.start:
        saving.is_owed = True
        saving.is_stale = True
    if {*saving.left_out, saving.problem} - known:
        # Before the first message, its label has the same words.
        is_lasting = bool(state.delivery.cursor)
        change.tell(Notice(" ".join(saving.warnings), Level.WARNING, lasting=is_lasting))
