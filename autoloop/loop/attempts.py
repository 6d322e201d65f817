"""What every mode does with an attempt: begin it, decide it, and have it closed.

A task of a plan, a try at a score, a job and `--commit on` are all attempts. `authors` notes whose
each change is while one is under way, and `workspace.attempts` keeps or discards its work.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autoloop.core import commit_message
from autoloop.core.attempt import (
    Attempt,
    Closed,
    Closing,
    During,
    Objection,
    Position,
    Stretch,
    Taken,
    TaskName,
)
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import Evidence
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import digest
from autoloop.core.turn import Call, Turn
from autoloop.loop import checkpoints, stopping
from autoloop.loop.change import Change
from autoloop.loop.effects import LocalEffect
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.decisions import Close, Fate, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account, Author, Work
from autoloop.loop.wording import notices
from autoloop.system.command import CommandOptions
from autoloop.system.masking import masked
from autoloop.workspace import project
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.paths import inside

if TYPE_CHECKING:
    from autoloop.workspace.attempts.end_attempt import Tick

_SUBJECTS_SHOWN = 5
_MOST_FILES = 200
_MOST_REMARKS = 50
_WHY = {
    Objection.TO_FILES: Why.COMMIT_REFUSED,
    Objection.TO_MESSAGE: Why.MESSAGE_REFUSED,
    Objection.LACKING: Why.COMMIT_LACKS,
    Objection.WITHDRAWN: Why.UNSEEN_EDIT,
    Objection.NOT_LANDED: Why.NOT_LANDED,
}


@dataclass(frozen=True)
class CloseAttempt(LocalEffect[tuple[Closed, Taken]]):
    """Keeps or discards an attempt's work, and takes a checkpoint of the files after that."""

    store: Store
    closing: Closing
    # How long each check or hook may take, and the token that marks the loop's processes.
    seconds: int
    token: str

    def run(self, is_called_off: Callable[[], bool]) -> tuple[Closed, Taken]:
        from autoloop.workspace.attempts import position

        options = CommandOptions(self.store.root, self.seconds, self.token, is_called_off)
        try:
            closed = self.close(options)
        except (AutoloopError, OSError) as error:
            closed = Closed(error=str(error))
        return closed, position.checkpoint(self.store)

    def close(self, options: CommandOptions) -> Closed:
        from autoloop.proof.reruns import Reruns
        from autoloop.workspace.attempts.end_attempt import Ending

        reruns = Reruns(self.store, self.closing, options)
        ending = Ending(self.store, self.closing, options, reruns, self.tick())
        return ending.keep() if self.closing.is_kept else ending.discard()

    def tick(self) -> Tick | None:
        """Returns what marks the attempt's task as done, along with its commit."""
        return None

    def take_in(self, change: Change, result: tuple[Closed, Taken]) -> None:
        work = change.state.work
        if work.closing and work.attempt and work.attempt.mark == self.closing.attempt.mark:
            mode_of(change.state).after_close(change, *result)


# Beginning.


def vet_commits(root: Path, loop: Loop, what_is: str) -> list[str]:
    """Refuses a start whose commits would fail. Otherwise says that `what_is` committed."""
    from autoloop.workspace.commits.readiness import readiness

    if not loop.commits:
        return []
    if not project.is_repository(root):
        return [notices.NO_REPOSITORY]
    ready = readiness(root)
    if ready.obstacle:
        raise UsageError(f"{ready.obstacle} Or start with --commit off.")
    return [notices.will_commit(what_is, ready.branch)]


def can_commit(change: Change) -> bool:
    """Whether the loop commits. It needs checkpoints to tell the agent's work from the person's."""
    state = change.state
    return bool(
        state.as_locked.commits and state.saving.start and project.is_repository(change.root)
    )


def stop_if_commits_are_impossible(change: Change) -> None:
    state = change.state
    if state.saving.is_off and state.as_locked.commits and project.is_repository(change.root):
        reason = Reason.ERROR if state.delivery.sent_at else Reason.REFUSED
        stopping.stop(change, reason, notices.cannot_commit(state.saving.problem))


def new(change: Change, task: TaskName, text: str = "") -> Attempt:
    from autoloop.workspace.attempts import tool_calls
    from autoloop.workspace.commits import history

    state = change.state
    work = state.work
    mark = f"{state.token[:8]}-{work.attempts}"
    work.attempts += 1
    change.once(tool_calls.clear, change.store)
    if can_commit(change) and not work.subjects:
        with suppress(OSError):
            work.subjects = tuple(change.once(history.subjects, change.root, _SUBJECTS_SHOWN))
    return Attempt(
        task,
        text,
        mark,
        spent=change.spent,
        completed=len(state.loop.completed),
        head=state.saving.position.head if state.saving.position else None,
        assumed=len(state.progress.assumptions),
    )


# While it is under way.


def note_call(store: Store, call: Call) -> None:
    """Keeps a call that can write, which may later show whose a change is."""
    from autoloop.workspace.attempts import tool_calls

    tool_calls.add(store, [call])


def note_turn(change: Change, turn: Turn) -> None:
    """Keeps the turn's calls, in case the host's word of one was lost, and its commit message."""
    work = change.state.work
    if not work.attempt:
        return
    from autoloop.workspace.attempts import tool_calls

    change.once(tool_calls.add, change.store, turn.calls)
    said = "\n\n".join(turn.texts)
    message = commit_message.in_reply(said)
    if message:
        work.attempt = replace(work.attempt, message=masked(message))


def has_work(change: Change) -> bool | None:
    """Whether the agent has changed a file in the attempt. None if no checkpoint tells."""
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    attempt = state.work.attempt
    if not attempt:
        return False
    try:
        changed = change.once(changed_paths, change.store, attempt.spans)
    except (AutoloopError, OSError):
        return None
    if state.loop.task_file:
        changed = changed - {real_path(change.root, state.loop.task_file)}
    return bool(work_among(change.root, changed, state.saving.byproducts))


def real_path(root: Path, file: str) -> str:
    """Returns the path by which checkpoints and commits know a file that may be behind a link."""
    return inside(root, file).relative_to(root).as_posix()


def has_run_every_check(state: LoopState) -> bool:
    """Returns False if the person has added a check since the checks last ran."""
    needed = {check for check in masked(state.terms.lock["checks"]) if not check.review}
    return needed <= {result.check for result in state.proof.results}


# Deciding and closing.


def decide(state: LoopState, close: Close) -> None:
    """Records how the attempt is to end."""
    work = state.work
    if work.closing:
        renew_mark(work)  # a commit may have been made on the earlier decision
    work.closing = close
    work.decided_on = _asked_for(state)


def renew_mark(work: Work) -> None:
    """Keeps a commit that was made of the attempt so far from being taken for its last."""
    if work.attempt:
        work.attempt = replace(work.attempt, mark=f"{work.attempt.mark}r")


def is_decision_outdated(state: LoopState) -> bool:
    return state.work.decided_on not in ("", _asked_for(state))


def _asked_for(state: LoopState) -> str:
    checks = state.terms.lock["checks"]
    if not state.as_locked.ends_on_claim:  # what was measured holds, whatever else is wanted
        return digest(ascii(checks))
    return digest(ascii((checks, state.loop.task, state.loop.notes, state.progress.own_steps)))


def stop_if_unsaved(change: Change, attempt: Attempt) -> None:
    """An attempt whose last turn has no checkpoint would be closed without that turn's work."""
    saving = change.state.saving
    if saving.is_owed:
        stopping.stop(change, Reason.ERROR, f"{attempt.task} can't be closed: {saving.problem}.")


def closing_of(change: Change, attempt: Attempt, *, is_kept: bool, message: str) -> Closing:
    state = change.state
    saving = state.saving
    checks = tuple(check for check in state.terms.lock["checks"] if not check.review)
    is_excusing = is_kept and attempt.excuses_old_failures
    excused = tuple(result for result in state.proof.failed if is_excusing and result.tally)
    passed = {one.check for one in state.proof.results if not one.failure or one in excused}
    return Closing(
        attempt=attempt,
        is_kept=is_kept,
        latest=saving.latest,
        byproducts=saving.byproducts,
        commits=can_commit(change),
        message=masked(message),
        course=state.work.course,
        loop_start=None if saving.first_head is None else (saving.start, saving.first_head),
        checks=checks,
        passed=tuple(check for check in checks if masked(check) in passed),
        excused=excused,
        is_withdrawn=is_kept and is_decision_outdated(state),
    )


def close_effect(change: Change, closing: Closing) -> CloseAttempt:
    state = change.state
    refusals = (state.work.refusals, state.work.commit_refusals)
    key = f"{closing.attempt.mark} {closing.is_kept} {closing.is_withdrawn} {refusals}"
    return CloseAttempt(state.id, key, change.store, closing, state.loop.check_timeout, state.token)


# Once `CloseAttempt` has run.


def weigh_outcome(state: LoopState, closed: Closed) -> Closed:
    """Notes what `CloseAttempt` found, and gives it an error if the person is to be called.

    That is so at a hook's third refusal, and the first time that work is left for being unclear.
    """
    work = state.work
    state.saving.add_byproducts(closed.byproducts)
    for before, after in closed.by_hooks:
        work.add_stretch(Stretch(During.HOOKS, before, after))
    attempt = work.attempt
    if not attempt:
        return closed
    if closed.objection in (Objection.TO_FILES, Objection.TO_MESSAGE):
        work.was_proved = True
        work.commit_refusals += 1
        if work.commit_refusals >= STRIKES:
            work.commit_refusals = 0
            closed = Closed(error=notices.hook_refused(closed.refusal, closed.shared))
    if not set(closed.unclear) <= set(attempt.told_person):
        closed = Closed(error=notices.unclear(closed.unclear), lacking=closed.unclear)
    if closed.error:
        work.attempt = replace(attempt, told_person=(*attempt.told_person, *closed.lacking))
    else:
        work.attempt = replace(attempt, told_agent=(*attempt.told_agent, *closed.lacking))
    work.is_stuck = bool(closed.error)
    return closed


def note_files_after_failure(change: Change, taken: Taken) -> None:
    """Follows an ending that did not come about. A hook may have written, and so may the person."""
    change.state.saving.author = Author.UNKNOWN
    checkpoints.between_turns(change, taken)


def stop_for_error(change: Change, subject: str, error: str) -> None:
    """Calls the person. If HEAD is the trouble, they are told how to go on from where it is."""
    off_course = change.state.work.off_course
    cause = notices.off_course(off_course) if off_course else error
    stopping.stop(change, Reason.ERROR, f"{subject} can't be closed: " + cause)


def send_back(state: LoopState, closed: Closed) -> None:
    """Has the attempt go on, with a message that says what stood in the way of its commit."""
    state.work.closing = None
    state.work.decided_on = ""
    state.work.hook_said = closed.refusal
    state.proof.evidence = Evidence()
    state.delivery.why = _WHY[closed.objection or Objection.TO_FILES]


def record_account(
    change: Change, attempt: Attempt, close: Close, closed: Closed, handle: str = ""
) -> Account:
    """Writes down how the attempt has ended. `handle` is what `restore` is to call its work."""
    state = change.state
    work = state.work
    remark = closed.remark
    if closed.unclear:
        remark = notices.left_in_place(closed.unclear)
    elif close.fate is Fate.SET_ASIDE and not state.saving.start:
        remark = "With no checkpoints, its work stays in the files."
    detail = close.detail
    grounds = close.grounds
    if grounds and closed.is_unproved:
        grounds = grounds.doubted(notices.UNPROVED_COMMIT)
        detail = str(grounds)
    account = Account(
        task=attempt.task,
        fate=close.fate,
        detail=detail,
        first_iteration=state.loop.iteration if work.is_new else state.loop.task_began,
        last_iteration=state.loop.iteration,
        spent=change.spent - attempt.spent,
        grounds=grounds,
        commit=closed.commit,
        files=closed.files[:_MOST_FILES],
        remark=remark,
        handle=handle,
        spans=closed.spans,
        question=close.question,
        reviews=state.reviewing.log,
        objection=state.standing_review.objection if state.standing_review else "",
    )
    change.write(change.database.add_task, account)
    state.reviewing.log = ()
    if remark and (close.fate is Fate.DONE or closed.unclear):
        work.remarks = (*work.remarks, masked(f"{attempt.task}: {remark}"))[-_MOST_REMARKS:]
    return account


def end(state: LoopState) -> None:
    """Forgets an attempt whose ending is recorded. Its commit has to stay on the loop's branch."""
    work = state.work
    now = state.saving.position
    work.begin(None)
    state.reviewing.reset_for_attempt()
    if work.course and now and now.branch == work.course.branch:
        work.course = Position(now.branch, now.head)


def end_task(change: Change) -> None:
    """Ends an attempt in a mode with many tasks, and makes the state ready for the next task."""
    state = change.state
    end(state)
    state.progress.reset_for_task()
    state.proof.reset_for_attempt()
    state.guards.reset_for_resume()
    state.briefing.first_turn = True
    state.delivery.nudge = None
    if state.delivery.why is not Why.RESUMED:
        state.delivery.why = Why.NEXT_TASK
    change.set(next_steps=state.progress.own_steps)
