"""What a plan's task, a score's try, a job and `--commit on` all do with their attempt.

It begins, it notes what was going on between each checkpoint and the next, it is held to the
loop's branch, and it is closed. `tasks` and `tries` add what follows from that.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from autoloop.core import commit_message
from autoloop.core.attempt import Attempt, During, Named, Position, Stretch
from autoloop.core.closing import Closed, Closing, Objection
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence
from autoloop.core.text import digest
from autoloop.core.turn import Turn
from autoloop.loop.effects import Effect, EffectKind
from autoloop.loop.pending import Pending
from autoloop.loop.rules.decisions import Close, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES
from autoloop.loop.wording import notices
from autoloop.modes.plan import task_notices
from autoloop.system.masking import masked
from autoloop.workspace import project
from autoloop.workspace.byproducts import work_among

_SUBJECTS_SHOWN = 5
_MOST_BYPRODUCTS = 1000
_WHY = {
    Objection.TO_FILES: Why.COMMIT_REFUSED,
    Objection.TO_MESSAGE: Why.MESSAGE_REFUSED,
    Objection.LACKING: Why.COMMIT_LACKS,
    Objection.WITHDRAWN: Why.UNSEEN_EDIT,
    Objection.NOT_LANDED: Why.NOT_LANDED,
}


def commits(change: Pending) -> bool:
    """Only checkpoints tell the agent's work from the person's."""
    can_commit = change.state.saving.start and project.is_repository(change.root)
    return bool(change.state.as_locked.commits and can_commit)


def new(change: Pending, task: Named, text: str) -> Attempt:
    from autoloop.workspace.attempts import tool_calls
    from autoloop.workspace.commits import history

    state = change.state
    work = state.work
    mark = f"{state.token[:8]}-{work.attempts}"
    work.attempts += 1
    change.once(tool_calls.clear, change.database.store(state))
    if commits(change) and not work.subjects:
        with suppress(OSError):
            work.subjects = tuple(change.once(history.subjects, change.root, _SUBJECTS_SHOWN))
    return Attempt(
        task,
        text,
        mark,
        change.spent,
        len(state.loop.completed),
        state.saving.position.head if state.saving.position else None,
        assumed=len(state.progress.assumptions),
    )


def for_whole_loop(change: Pending) -> Attempt:
    """For `--commit on`, which may have been switched on after some iterations."""
    state = change.state
    attempt = new(change, Named("", "", state.loop.task), "")
    for span in change.database.spans(state.id):
        if span.iteration is not None:
            attempt = attempt.with_stretch(Stretch(During.TURN, span.before, span.after))
    if state.saving.found != state.saving.latest:
        attempt = attempt.with_stretch(
            Stretch(During.TURN, state.saving.found, state.saving.latest)
        )
    return replace(attempt, head=state.saving.first_head) if attempt.stretches else attempt


def add_stretch(state: LoopState, stretch: Stretch) -> None:
    if state.work.attempt:
        state.work.attempt = state.work.attempt.with_stretch(stretch)


def note_turn(change: Pending, turn: Turn) -> None:
    """Keeps its calls, in case the host's word of one was lost, and its commit message."""
    from autoloop.workspace.attempts import tool_calls

    work = change.state.work
    if not work.attempt:
        return
    change.once(tool_calls.add, change.database.store(change.state), turn.calls)
    said = "\n\n".join(event for event in turn.events if isinstance(event, str))
    message = commit_message.in_reply(said)
    if message:
        work.attempt = replace(work.attempt, message=masked(message))


def has_work(change: Pending) -> bool | None:
    """Whether the agent has changed a file in the attempt. None if no checkpoint tells."""
    from autoloop.modes.plan.plan_tick import real_path
    from autoloop.workspace.attempts.ownership import changed_paths

    state = change.state
    attempt = state.work.attempt
    if not attempt:
        return False
    try:
        changed = change.once(changed_paths, change.database.store(state), attempt.spans)
    except (AutoloopError, OSError):
        return None
    changed = changed - {real_path(change.root, state.loop.plan)}
    return bool(work_among(change.root, changed, state.saving.byproducts))


def follow_head(change: Pending, now: Position | None, *, is_agents: bool) -> None:
    """Notes whether HEAD is still on the loop's branch, with all commits made between turns."""
    work = change.state.work
    if not change.state.as_locked.commits:
        work.course = None
        work.off_course = ""
    elif now and not now.open_operation:
        work.off_course = off_course(change, now)
        if not work.off_course:
            work.was_told_to_go_back = False
            # An ending that is under way moves HEAD itself, and may move it back.
            if not (work.course and (is_agents or work.closing)):
                work.course = Position(now.branch, now.head)


def off_course(change: Pending, now: Position) -> str:
    from autoloop.workspace.attempts import position

    course = change.state.work.course
    if not course:
        return ""
    return change.once(position.off_course, change.root, course, now)


def is_head_elsewhere(change: Pending) -> bool:
    """Looks at the repository as it is now. If so, its files are not those of the loop's branch."""
    from autoloop.workspace.attempts import position

    if not change.state.work.course:
        return False
    try:
        now = change.once(position.read, change.root)
        return bool(now.open_operation or off_course(change, now))
    except OSError:
        return False


def off_course_detail(state: LoopState) -> str:
    return f"{state.work.off_course}. To commit where HEAD is now: {notices.RESUME} --accept"


def decide(state: LoopState, close: Close) -> None:
    """Records how the attempt is to end."""
    work = state.work
    if work.closing and work.attempt:  # a commit may have been made on the earlier decision
        work.attempt = replace(work.attempt, mark=f"{work.attempt.mark}r")
    work.closing = close
    work.decided_on = _asked_for(state)


def is_decision_outdated(state: LoopState) -> bool:
    return state.work.decided_on not in ("", _asked_for(state))


def _asked_for(state: LoopState) -> str:
    checks = state.terms.lock["checks"]
    if state.has_score:  # a gain is one, whatever else is wanted
        return digest(ascii(checks))
    return digest(ascii((checks, state.loop.task, state.loop.notes, state.progress.own_steps)))


def has_run_every_check(state: LoopState) -> bool:
    """False if the person has added a check since they last ran."""
    needed = {check for check in masked(state.terms.lock["checks"]) if not check.review}
    return needed <= {result.check for result in state.proof.results}


def closing(change: Pending, attempt: Attempt, *, is_kept: bool, message: str) -> Closing:
    state = change.state
    checks = tuple(check for check in state.terms.lock["checks"] if not check.review)
    passed = {result.check for result in state.proof.results if not result.failure}
    return Closing(
        attempt,
        is_kept,
        state.saving.latest,
        state.saving.byproducts,
        commits(change),
        message,
        state.work.course,
        state.saving.outset,
        checks,
        tuple(check for check in checks if masked(check) in passed),
        is_withdrawn=is_kept and is_decision_outdated(state),
    )


def effect(change: Pending, asked: Closing) -> Effect:
    state = change.state
    refusals = (state.work.refusals, state.work.commit_refusals)
    key = f"{asked.attempt.mark} {asked.is_kept} {asked.is_withdrawn} {refusals}"
    return Effect(
        state.id,
        EffectKind.CLOSE_TASK,
        key,
        change.root,
        state.as_locked,
        token=state.token,
        store=change.database.store(state),
        closing=asked,
    )


def is_answered_by(state: LoopState, asked: Effect) -> bool:
    """Whether the effect was run to close the present attempt."""
    attempt = state.work.attempt
    return bool(attempt and asked.closing and asked.closing.attempt.mark == attempt.mark)


def take_in(state: LoopState, closed: Closed) -> Closed:
    """Keeps what an ending has found out. Returns it with an error if the person is to be called.

    That is so at a hook's third refusal, and the first time that work is left for being unclear.
    """
    work = state.work
    byproducts = dict.fromkeys((*state.saving.byproducts, *closed.byproducts))
    state.saving.byproducts = tuple(byproducts)[:_MOST_BYPRODUCTS]
    if closed.by_hooks:
        add_stretch(state, Stretch(During.HOOKS, closed.by_hooks[0], closed.by_hooks[1]))
    attempt = work.attempt
    if not attempt:
        return closed
    if closed.objection in (Objection.TO_FILES, Objection.TO_MESSAGE):
        work.was_proved = True
        work.commit_refusals += 1
        if work.commit_refusals >= STRIKES:
            work.commit_refusals = 0
            closed = Closed(error=task_notices.hook_refused(closed.refusal))
    if not {*closed.unclear} <= {*attempt.told_person}:
        closed = Closed(error=task_notices.unclear(closed.unclear), lacking=closed.unclear)
    if closed.error:
        work.attempt = replace(attempt, told_person=(*attempt.told_person, *closed.lacking))
    else:
        work.attempt = replace(attempt, told_agent=(*attempt.told_agent, *closed.lacking))
    work.is_stuck = bool(closed.error)
    return closed


def send_back(state: LoopState, closed: Closed) -> None:
    """The attempt goes on, with a message that says what stood in the way of its commit."""
    state.work.closing = None
    state.work.decided_on = ""
    state.work.hook_said = closed.refusal
    state.proof.evidence = Evidence()
    state.delivery.why = _WHY[closed.objection or Objection.TO_FILES]


def end(change: Pending, now: Position | None) -> None:
    """Once its ending is recorded. The loop's own commits have to stay on its branch."""
    work = change.state.work
    work.begin(None)
    if work.course and now and now.branch == work.course.branch:
        work.course = Position(now.branch, now.head)


def cannot_close(state: LoopState, subject: str, error: str) -> str:
    is_off_course = state.work.off_course and error == state.work.off_course
    return f"{subject} can't be closed: {off_course_detail(state) if is_off_course else error}"
