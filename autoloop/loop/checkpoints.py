"""Says when a loop needs a checkpoint, and records what lies between one and the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from autoloop.core.attempt import Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.notice import CHECKPOINT_WARNING, Level, Notice
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.core.world import ChangedFiles, OutsideEdit
from autoloop.loop import authors
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.effects import LocalEffect
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.record.tables import SavedSpan
from autoloop.workspace import ignored_files, project
from autoloop.workspace.checkpoints import compare, take
from autoloop.workspace.checkpoints.store import Store

_MOST_NAMES = 50
# A stop waits for its checkpoint. One that has work to interrupt can't wait long for each git call.
_STOP_SECONDS = 30
_HURRIED_SECONDS = 2


@dataclass(frozen=True)
class TakeCheckpoint(LocalEffect[Taken]):
    """Takes a checkpoint between two turns."""

    store: Store
    # For a loop that makes attempts it also notes where the repository stands.
    follows_git: bool
    begins_attempt: bool = False

    def run(self, is_called_off: Callable[[], bool]) -> Taken:
        taken = _take(self.store, self.follows_git, self.begins_attempt)
        with suppress(OSError):  # the earlier copies then hold
            ignored_files.adopt_edits_in_pause(self.store)
        return taken

    def take_in(self, change: Change, result: Taken) -> None:
        between_turns(change, result)


@dataclass(frozen=True)
class TakeTurnsCheckpoint(TakeCheckpoint):
    """Takes the checkpoint that holds a turn's work."""

    # Whether the turn had a call that can write.
    could_write: bool = True

    def run(self, is_called_off: Callable[[], bool]) -> Taken:
        ignored_files.forget_pause(self.store)
        return _take(self.store, self.follows_git)

    def take_in(self, change: Change, result: Taken) -> None:
        saving = change.state.saving
        saving.turn = self.key
        if not self.could_write:
            saving.author = Author.UNKNOWN
        _note(change, result, is_agents=self.could_write, is_iterations=True)
        saving.is_turn_saved = bool(result.name)


def before_message(change: Change) -> TakeCheckpoint | None:
    """Keeps the agent from destroying what a person has written since the last checkpoint."""
    state = change.state
    if not state.saving.is_due:
        return None
    return TakeCheckpoint(
        state.id,
        key=str(state.document.revision),
        store=change.store,
        follows_git=mode_of(state).makes_attempts,
        begins_attempt=not state.proof.origin,
    )


def after_turn(state: LoopState, store: Store, turn: Turn) -> TakeTurnsCheckpoint | None:
    """Returns None if the turn has its checkpoint, or if nothing in it could have written."""
    # Background work may write after the turn that started it.
    key = f"{turn.id} {len(turn.background or ())}"
    has_waited = state.phase is Phase.WAITING
    if key == state.saving.turn or state.saving.is_off or not (turn.used_tools or has_waited):
        return None
    return TakeTurnsCheckpoint(
        state.id,
        key=key,
        store=store,
        follows_git=mode_of(state).makes_attempts,
        could_write=turn.could_write or bool(turn.background) or has_waited,
    )


def between_turns(change: Change, taken: Taken) -> None:
    _note(change, taken, is_agents=False)


def while_weighing(change: Change, name: str, author: Author) -> None:
    """Takes in a checkpoint from the time in which a finished turn is being weighed."""
    saving = change.state.saving
    saving.author = author
    taken = Taken(name, saving.left_out, position=saving.position)
    _note(change, taken, is_agents=False, is_iterations=True)


def before_call(change: Change) -> None:
    """Takes one as the agent is about to write in a turn that the loop did not begin."""
    saving = change.state.saving
    if saving.start and not saving.is_agent_at_work:
        _note(change, _take_now(change), is_agents=False, is_iterations=saving.is_in_turn)
        saving.begin_turn()


def turn_never_began(change: Change) -> None:
    """Takes one when a message has not reached the host, so nothing since is the agent's."""
    saving = change.state.saving
    if saving.start and change.state.work.attempt:
        saving.author = Author.PERSON
        between_turns(change, _take_now(change))


def note_turn_in_pause(change: Change) -> None:
    """An agent has been at work, so what ignored files have become is not surely the person's."""
    change.once(ignored_files.forget_pause, change.store)


def before_restore(change: Change, name: str) -> None:
    """Takes in the checkpoint that a restore took of the files before it changed them."""
    saving = change.state.saving
    if not change.state.loop.active:
        saving.author = Author.PERSON
    between_turns(change, Taken(name, saving.left_out, position=saving.position))


def after_closing(change: Change, taken: Taken, *, is_iterations: bool) -> None:
    """Takes in the files as an attempt's ending has left them.

    A tick is part of its iteration. Taking work out is not, so that `diff` still shows the work.
    """
    saving = change.state.saving
    if not (taken.name and saving.start):
        saving.is_stale = True
        return
    iteration = change.state.loop.iteration if is_iterations else None
    add_span(change, iteration, saving.latest, taken.name)
    saving.latest = taken.name
    saving.found = taken.name
    saving.worked = taken.name
    saving.latest_at = change.now
    saving.position = taken.position


def at_stop(change: Change, *, in_a_hurry: bool = False) -> None:
    """Takes one if the files may have changed, and counts what the loop has changed in all."""
    state = change.state
    saving = state.saving
    seconds = _HURRIED_SECONDS if in_a_hurry else _STOP_SECONDS
    if saving.start and (saving.is_in_turn or saving.is_stale):
        taken = _take_now(change, seconds)
        _note(change, taken, is_agents=saving.is_agent_at_work, is_iterations=saving.is_in_turn)
    if saving.is_in_turn:
        end_span(change)
    if state.phase is not Phase.WORKING or state.ending.ended:
        saving.is_in_turn = False
    if saving.start:
        saving.last_head = _head(change)
        with suppress(OSError, AutoloopError):
            store = replace(change.store, seconds=seconds)
            state.ending.changes = _changes_in_all(change, store)
            if not (saving.is_in_turn or state.ending.ended):
                change.once(ignored_files.note_pause, store)


def has_changed_files(change: Change, turn: Turn) -> bool:
    """With no checkpoint to tell, calls that can write count unless they repeat the last turn's."""
    saving = change.state.saving
    if not saving.problem:
        return saving.latest != saving.found
    calls = _writing_calls(turn)
    return bool(calls) and calls != saving.last_calls


def close_turn(change: Change, turn: Turn) -> None:
    saving = change.state.saving
    saving.last_calls = _writing_calls(turn) if saving.problem else ""
    end_span(change)
    saving.is_in_turn = False
    # No checkpoint follows a turn without a tool call, and nothing in it is the attempt's work.
    if change.state.work.attempt and not (turn.used_tools or saving.is_stale):
        saving.outdate(Author.UNKNOWN)


def end_span(change: Change) -> None:
    """Records what has changed since the agent found the files as this iteration's work."""
    saving = change.state.saving
    if saving.start and not saving.is_owed:
        add_span(change, change.state.loop.iteration, saving.found, saving.latest)
        saving.found = saving.latest
        saving.worked = saving.latest


def add_span(change: Change, iteration: int | None, before: str, after: str) -> None:
    def add() -> None:  # the file gets its revision only as the change is finished
        span = SavedSpan(change.now, iteration, before, after, change.state.document.revision)
        change.database.add_span(change.state.id, span)

    change.writes.append(add)


def by_iteration(spans: Sequence[SavedSpan]) -> dict[int, SavedSpan]:
    """Joins each iteration's spans, from before its first turn to after its last."""
    whole: dict[int, SavedSpan] = {}
    for span in spans:
        if span.iteration is not None:
            whole[span.iteration] = replace(span, before=whole.get(span.iteration, span).before)
    return whole


def find(state: LoopState, database: Database, checkpoint: str) -> SavedSpan:
    """Finds the span that ends in the checkpoint that a person names, or that of the whole loop."""
    spans = database.spans(state.id)
    saving = state.saving
    if not (saving.start and spans):
        why = saving.problem or "it has not begun, or it ran before there were any"
        raise AutoloopError(f"Loop {state.id} has no checkpoints: {why}.")
    if not checkpoint:
        return SavedSpan(spans[-1].at, None, saving.start, saving.worked, 0)
    iterations = by_iteration(spans)
    if checkpoint.isdecimal():
        found = iterations.get(int(checkpoint))
    elif checkpoint == "start":
        # A loop from schema 1 took its first when it was resumed. With jobs, the early
        # iterations are theirs.
        has_jobs = state.worktree and state.worktree.jobs
        is_from_start = has_jobs or min(iterations, default=state.loop.iteration) == 0
        found = spans[0] if is_from_start else None
    else:
        found = next((span for span in spans if span.after == checkpoint), None)
    if not found:
        raise AutoloopError(notices.no_such_checkpoint(state.id, checkpoint, sorted(iterations)))
    return found


def _take(store: Store, follows_git: bool, begins_attempt: bool = False) -> Taken:
    if not follows_git:
        return take.try_checkpoint(store)
    from autoloop.workspace.attempts import position

    return position.checkpoint(store, begins_attempt=begins_attempt)


def _take_now(change: Change, seconds: float = _STOP_SECONDS) -> Taken:
    store = replace(change.store, seconds=seconds)
    return change.once(_take, store, mode_of(change.state).makes_attempts)


def _note(change: Change, taken: Taken, *, is_agents: bool, is_iterations: bool = False) -> None:
    """Takes in a checkpoint, or the failure to take one.

    `is_agents` says that the agent has been at work since the last one. What changes while its
    turn is weighed is not the agent's, but with `is_iterations` it shows in the iteration's diff.
    """
    saving = change.state.saving
    told = {*saving.left_out, saving.problem, ""}
    was_watched = not (saving.problem or saving.is_owed or saving.is_unwatched)
    saving.is_stale = False
    saving.problem = taken.problem
    if taken.name:
        _note_author(change, taken, is_agents=is_agents or saving.is_owed, was_watched=was_watched)
        _make_latest(change, taken, is_iterations=is_iterations)
    elif is_agents and saving.start:
        saving.is_owed = True
        saving.is_stale = True
    if {*saving.left_out, saving.problem} - told:
        # Before the first message, its label has the same words.
        is_lasting = bool(change.state.delivery.cursor)
        text = " ".join(saving.warnings)
        change.tell(Notice(text, Level.WARNING, lasting=is_lasting, kind=CHECKPOINT_WARNING))


def _note_author(change: Change, taken: Taken, *, is_agents: bool, was_watched: bool) -> None:
    latest = change.state.saving.latest
    if latest and is_agents:
        authors.in_turn(change, taken, was_watched=was_watched)
        if taken.name != latest:  # this is no longer the work that the person has accepted
            change.state.reviewing.is_waived = False
    elif latest and taken.name != latest:
        _note_outside_edit(change, taken)
        mode_of(change.state).on_outside_changes(change, latest, taken.name)
    authors.follow_head(change, taken.position, is_agents=is_agents)


def _note_outside_edit(change: Change, taken: Taken) -> None:
    """Keeps what the person may have written, so that the report can say if a turn destroys it."""
    state = change.state
    saving = state.saving
    runs_commands = state.terms.lock["checks"] or state.as_locked.measures
    is_by_checks = saving.author is Author.CHECKS and runs_commands
    is_by_hooks = saving.author is not Author.PERSON and state.work.closing
    if not (is_by_checks or is_by_hooks):
        head = _head_at(change, taken)
        was_in_commit = bool(state.work.closing)
        saving.add_outside_edit(OutsideEdit(saving.latest, taken.name, head or "", was_in_commit))


def _make_latest(change: Change, taken: Taken, *, is_iterations: bool) -> None:
    saving = change.state.saving
    was_owed = saving.is_owed
    holds_agents_turn = saving.start and (is_iterations or was_owed)
    if not holds_agents_turn:
        if taken.name != saving.latest:
            add_span(change, None, saving.latest, taken.name)
        saving.found = taken.name
    if not saving.start:
        saving.first_head = _head_at(change, taken)
    saving.take(taken, change.now)
    if was_owed and not is_iterations:
        end_span(change)


def _changes_in_all(change: Change, store: Store) -> ChangedFiles:
    saving = change.state.saving
    files = change.once(compare.between, store, saving.start, saving.worked)
    named = files[:_MOST_NAMES]
    deleted = tuple(file.path for file in named if file.status == "deleted")
    return ChangedFiles(len(files), tuple(file.path for file in named), deleted)


def _head_at(change: Change, taken: Taken) -> str | None:
    """Returns HEAD at a checkpoint that has just been taken. Only some note it themselves."""
    return taken.position.head if taken.position else _head(change)


def _head(change: Change) -> str | None:
    with suppress(OSError):
        if project.is_repository(change.root):
            return change.head
    return None


def _writing_calls(turn: Turn) -> str:
    calls = sorted({(call.given, call.result) for call in turn.calls if not call.only_reads})
    return digest(ascii(calls)) if calls else ""
