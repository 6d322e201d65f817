"""Takes a loop through a plan. Each task is one attempt.

A task begins in `next_attempt`, and `decide` closes it. `next_attempt` then has its work committed
and ticked, or taken out. `after_close` gives its account, and `next_attempt` picks another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from autoloop.core import commit_message
from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import Attempt, Closed, During, Objection, Stretch, Taken
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import names, one_line
from autoloop.core.turn import Call, Turn
from autoloop.core.world import Worktree
from autoloop.loop import attempts, authors, checkpoints, stopping
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.change import Change
from autoloop.loop.database import Database
from autoloop.loop.effects import Effect
from autoloop.loop.mode import Mode, Summary, TaskDrop, TaskRestore
from autoloop.loop.rules.decisions import Close, Continue, Decision, Fate, RuleInputs, Why
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account, Checked
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording.brief import Brief
from autoloop.modes.plan import (
    next_task,
    plan_edits,
    plan_file,
    reading,
    rules,
    wording,
)
from autoloop.modes.plan.reading import Plan
from autoloop.modes.plan.rules import BetweenTasksRules, TaskRules
from autoloop.modes.plan.state import LAST_CHECKS, Parked, PlanState, handle_for
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints.restore import Restored

# Of a long plan the agent sees the titles of so many tasks before its own, and after it.
_TASKS_BEFORE = 15
_TASKS_AFTER = 45
_PARKED = {
    Fate.SET_ASIDE: " (set aside)",
    Fate.UNCHANGED: " (was found to need no change)",
    Fate.DROPPED: " (dropped: the person does not want it)",
}
_MENDS_A_COMMIT = (Why.COMMIT_REFUSED, Why.MESSAGE_REFUSED, Why.RESUMED)


class PlanMode(Mode):
    makes_attempts = True
    has_many_tasks = True

    @classmethod
    def for_loop(cls, state: LoopState) -> PlanMode:
        return JobMode(state) if state.parent else PlanMode(state)

    @property
    def own(self) -> PlanState:
        return PlanState.of(self.state)

    def next_attempt(self, change: Change) -> Effect[Any] | None:
        state = self.state
        work = state.work
        if state.needs_baseline:
            return None
        attempts.stop_if_commits_are_impossible(change)
        if not (state.loop.active and plan_edits.take_in_or_stop(change)):
            return None
        is_first_go = work.attempt and not (work.attempt.earlier or work.attempt.earlier_fate)
        if work.is_new and self.own.is_plan_edited and is_first_go:
            work.begin(None)  # the agent has not had it yet, and another may now come first
            self.own.reset_for_task()
        effect = self._reach_an_open_task(change)
        next_task.show_progress(change)
        return effect

    def _reach_an_open_task(self, change: Change) -> Effect[Any] | None:
        """Closes and picks tasks until one is open, slow work is due, or the loop has stopped."""
        state = self.state
        work = state.work
        while state.loop.active and not state.needs_baseline:
            work.closing = self._close_without_a_turn() or work.closing
            if work.attempt and work.closing:
                effect = self._close(change, work.attempt, work.closing)
                if effect:
                    return effect
            elif self._lacks_fresh_results():
                work.are_results_outdated = False
                state.proof.ask_for_baseline()
            elif work.attempt and work.attempt.awaits_saved_work:
                from autoloop.modes.plan import bring_back

                return bring_back.effect_for(change, work.attempt)
            elif work.attempt:
                return None
            else:
                next_task.pick(change)
        return None

    def _lacks_fresh_results(self) -> bool:
        """Whether the next task would be weighed against results that may no longer hold."""
        work = self.state.work
        has_checks = bool(self.state.terms.lock["checks"])
        # Once saved work is back, a baseline would excuse that work's own failures.
        is_before_work = work.is_between_attempts and not (work.attempt and self.state.proof.origin)
        return has_checks and is_before_work and work.are_results_outdated

    def brief(self, change: Change) -> Brief:
        attempt = self.state.work.attempt
        if not attempt:
            return Brief()
        plan = plan_edits.current(change)
        left_over = ""
        left_over_file = ""
        if attempt.left_over and self.state.work.is_new and not change.is_preview:
            from autoloop.modes.plan import bring_back

            left_over, left_over_file = bring_back.left_over_patch(change, attempt)
        return wording.PlanBrief(
            file=self.state.loop.plan,
            attempt=attempt,
            count=f"{self.own.done}/{self.own.total}",
            prose=plan.prose,
            others=self._tasks_around(plan, attempt.task.key),
            handoff=self.state.progress.handoff,
            undone=self.own.undone,
            left_over=left_over,
            left_over_file=left_over_file,
        )

    def decide(self, change: Change, turn: Turn, known: RuleInputs) -> Decision:
        state = self.state
        work = state.work
        own = self.own
        if not work.attempt:
            return BetweenTasksRules(state.as_locked, turn, known).decide()
        own.has_looked = own.has_looked or turn.used_tools
        own.has_changed = own.has_changed or turn.changed_files
        if known.evidence.failed:
            work.was_proved = False
        decision = TaskRules(
            loop=state.as_locked,
            turn=turn,
            known=replace(known, later_steps=_later_steps(change, work.attempt, turn)),
            has_work=partial(self._has_work, change, work.attempt),
            has_looked=own.has_looked,
            refusals=work.refusals,
        ).decide()
        if isinstance(decision, Continue) and decision.why in rules.REFUSALS:
            work.refusals += 1
        return decision

    def after_close(self, change: Change, closed: Closed, taken: Taken) -> None:
        closed = attempts.weigh_outcome(self.state, closed)
        attempt = self.state.work.attempt
        close = self.state.work.closing
        if not (attempt and close):
            return
        if closed.error:
            attempts.note_files_after_failure(change, taken)
            attempts.stop_for_error(change, attempt.task.subject, closed.error)
        elif closed.objection:
            self._send_back(change, closed, taken)
        else:
            self._take_in_files(change, close, closed, taken)
            self._end_task(change, attempt, close, closed)

    def summary(self) -> Summary:
        own = self.own
        return Summary(
            progress=wording.progress(self.state),
            tasks=wording.tasks_done(self.state),
            has_children=bool(own.running),
            set_aside=tuple(
                (parked.job or self.state.id, str(parked.task))
                for parked in own.parked
                if parked.handle and parked.fate is Fate.SET_ASIDE
            ),
        )

    # Events.

    @classmethod
    def vet(cls, root: Path, loop: Loop, others: Sequence[LoopState]) -> list[str]:
        for other in others:
            if other.loop.plan == loop.plan and (other.loop.active or other.work.closing):
                does = (
                    "is at work on" if other.loop.active else "was cut off while closing a task of"
                )
                raise AutoloopError(f"Loop {other.id} {does} this plan. Resume or cancel it first.")
        plan = plan_file.load_to_start(root, loop.plan)
        if loop.only:
            _vet_only(plan, loop.only)
        open_tasks = [task for task in plan.tasks if not task.done]
        to_run = [task.name for task in open_tasks if not (task.held or loop.only)]
        started = wording.started(len(open_tasks), len(plan.tasks), to_run, plan.remarks)
        commits = attempts.vet_commits(root, loop, "Each finished task is")
        return [started, *commits, "" if loop.review else wording.SUGGEST_REVIEW]

    @classmethod
    def suggest(cls, start: Start) -> str:
        return wording.looks_like_plan(start.goal) if reading.looks_like_plan(start.task) else ""

    def on_start(self, change: Change) -> None:
        self.own.tag = plan_file.current_tag(change.root, self.state.loop.plan)
        self._keep_drops(change)

    def _keep_drops(self, change: Change) -> None:
        """What the person dropped in the plan's last loop stays dropped, unless they name it."""
        state = self.state
        if state.loop.only:
            return
        loops = change.database.history(Path(state.project))
        earlier = (loop for loop in loops if loop.loop.plan == state.loop.plan and not loop.parent)
        last = next((loop for loop in earlier if loop.loop.reason != Reason.REFUSED), None)
        dropped = PlanState.of(last).waiting_as(Fate.DROPPED) if last else []
        if not dropped:
            return
        _, plan = plan_file.load(change.root, state.loop.plan, self.own.tag)
        titles = {parked.task.key: parked.task.title for parked in dropped}
        self.own.parked = tuple(
            Parked(task.name, Fate.DROPPED, "")
            for task in plan.tasks
            if titles.get(task.key) == task.title and not task.done
        )
        if self.own.parked:
            change.log(wording.still_dropped(self.own.parked), "line")

    def is_preparing(self) -> bool:
        attempt = self.state.work.attempt
        lacks_task = self.own.is_withdrawn or not attempt or attempt.awaits_saved_work
        return lacks_task and self.state.phase is Phase.ASKED

    def has_later_task(self) -> bool:
        return not self.own.only and self.own.total - self.own.done > 1

    def watches(self, call: Call) -> bool:
        return bool(self.own.reached_at) or plan_edits.may_write_plan(call, self.state.loop.plan)

    def on_call(self, change: Change, call: Call) -> None:
        plan_edits.before_call(change, call)

    def on_turn(self, change: Change, turn: Turn) -> None:
        plan_edits.after_turn(change, turn)

    def vet_resume(self, database: Database, request: Control) -> str:
        from autoloop.modes.plan import send_back

        return send_back.vet(self.state, database, request).handle

    def to_accept(self, task: str) -> str:
        return wording.to_accept([one for one in self.own.waiting if task in ("", one.name)])

    def on_resume(self, change: Change, request: Control) -> None:
        """Unless one task is named, a note or a resume at the plan's end is for all that wait."""
        own = self.own
        is_at_end = self.state.loop.reason == Reason.SET_ASIDE
        retries = not request.task and bool(request.note or (is_at_end and not request.accept))
        named = self.vet_resume(change.database, request) if request.task else ""

        def answered(parked: Parked) -> Parked:
            is_agreed = request.accept and named in ("", parked.name)
            if is_agreed and parked.fate is Fate.UNCHANGED:
                return replace(parked, is_accepted=True)
            if is_agreed and parked.objection:
                return replace(parked, is_retried=True, is_overruled=True)
            if retries and parked.fate is not Fate.DROPPED:
                return replace(parked, is_retried=True)
            return parked

        own.aside_in_a_row = 0
        own.added = 0
        own.parked = tuple(map(answered, own.parked))
        if request.task:
            from autoloop.modes.plan import send_back

            send_back.take_up(change, request)

    def task_restore(self, database: Database, request: Control) -> TaskRestore:
        from autoloop.modes.plan import bring_back

        return bring_back.for_person(self.state, database, request.task)

    def task_drop(self, database: Database, name: str, *, is_undo: bool) -> TaskDrop:
        from autoloop.modes.plan.drop import Drop

        return Drop(self.state, database, name, is_undo=is_undo)

    def on_restore(self, request: Control | None, result: Restored) -> None:
        """What is brought back of a parked task is its own work when it is tried again."""

        def followed(parked: Parked, request: Control) -> Parked:
            if request.task and parked.handle == request.task:
                brought_back = Stretch(During.RESTORE, result.before, result.after)
                return replace(parked, stretches=(brought_back,))
            if request.undo and authors.is_undone_by(parked.stretches, result):
                return replace(parked, stretches=())
            return parked

        if request:
            self.own.parked = tuple(followed(parked, request) for parked in self.own.parked)

    # While a task is under way.

    def _tasks_around(self, plan: Plan, key: str) -> list[str]:
        remarks = {parked.task.key: _PARKED[parked.fate] for parked in self.own.waiting}
        keys = [task.key for task in plan.tasks]
        place = keys.index(key) if key in keys else len(keys)
        before = plan.tasks[max(place - _TASKS_BEFORE, 0) : place]
        after = plan.tasks[place + 1 : place + 1 + _TASKS_AFTER]
        return [
            f"- [{'x' if task.done else ' '}] {task.name}{remarks.get(task.key, '')}"
            for task in (*before, *after)
        ]

    def _has_work(self, change: Change, attempt: Attempt) -> bool:
        state = self.state
        if state.work.was_proved or attempt.task.key == LAST_CHECKS:
            return True
        can_compare = state.proof.origin and not state.saving.problem
        has_work = attempts.has_work(change) if can_compare else None
        return self.own.has_changed if has_work is None else has_work

    # Closing a task.

    def _close_without_a_turn(self) -> Close | None:
        """Closes a task that the person has withdrawn, or that has no iteration left."""
        state = self.state
        work = state.work
        if not work.attempt:
            return None
        is_claimed = work.closing and work.closing.fate is Fate.DONE and not work.is_stuck
        if self.own.is_withdrawn and not is_claimed:
            return Close(Fate.BY_HAND)
        # A task that lacks only its commit gets the turn that it takes to mend that.
        is_mending = work.was_proved and state.delivery.why in _MENDS_A_COMMIT
        is_free_turn = work.is_new or state.delivery.repeats_turn or is_mending
        needs_turn = not (work.closing or state.reviewing.is_claim_due)
        if state.loop.at_limit and needs_turn and not is_free_turn:
            return rules.OUT_OF_ITERATIONS
        return None

    def _close(self, change: Change, attempt: Attempt, close: Close) -> Effect[Any] | None:
        """Returns None if the task needed no slow work, or if the loop has stopped."""
        state = self.state
        if close.fate in (Fate.UNCHANGED, Fate.BY_HAND):
            self._end_task(change, attempt, close, Closed())
            return None
        attempts.stop_if_unsaved(change, attempt)
        if not state.loop.active:
            return None
        # Proved work is never taken out. Only its commit is lacking, which is for the person.
        if close.fate is Fate.SET_ASIDE and state.work.was_proved:
            state.work.closing = None
            state.work.refusals = 0
            stopping.stop(change, Reason.ERROR, wording.not_committed(attempt.task, close.detail))
            return None
        message = _commit_message(state.loop.plan, attempt, close)
        closing = attempts.closing_of(
            change, attempt, is_kept=close.fate is Fate.DONE, message=message
        )
        return self._close_effect(change, attempts.close_effect(change, closing))

    def _close_effect(self, change: Change, plain: CloseAttempt) -> CloseAttempt:
        from autoloop.modes.plan.closing import CloseTask, PlanFile

        texts = plan_edits.texts(change)
        plan = PlanFile(
            name=self.state.terms.lock["plan"],
            text=texts.now,
            began=texts.began,
            is_as_it_began=not self.own.is_plan_edited,
            moved_to=self.own.plan_moved_to,
        )
        return CloseTask(**vars(plain), plan=plan)

    def _send_back(self, change: Change, closed: Closed, taken: Taken) -> None:
        attempts.send_back(self.state, closed)
        attempts.note_files_after_failure(change, taken)

    def _take_in_files(self, change: Change, close: Close, closed: Closed, taken: Taken) -> None:
        # A task that took no turn has no iteration for its tick to be part of.
        is_iterations = close.fate is Fate.DONE and not self.state.work.is_new
        checkpoints.after_closing(change, taken, is_iterations=is_iterations)

    def _end_task(self, change: Change, attempt: Attempt, close: Close, closed: Closed) -> None:
        """Gives the task's account, and makes the state ready for the next task."""
        state = self.state
        has_work = closed.files if close.fate is Fate.SET_ASIDE else closed.spans
        if close.fate is Fate.SET_ASIDE and attempt.left_over and closed.files:
            from autoloop.modes.plan import bring_back

            rest = change.once(bring_back.not_redone, change.store, attempt.left_over, closed.files)
            closed = replace(closed, spans=(*rest, *closed.spans))
        handle = _handle(change, attempt) if has_work else ""
        account = attempts.record_account(change, attempt, close, closed, handle)
        change.tell(wording.task_ended(masked(account)))
        if close.fate is Fate.DONE:
            self._note_tick(change, attempt)
        elif close.fate is not Fate.BY_HAND:
            self._park(change, attempt, account, is_left_in_files=bool(closed.unclear))
        # Installed packages and build output do not go back with the files.
        if close.fate in (Fate.BY_HAND, Fate.SET_ASIDE):
            state.work.are_results_outdated = True
        attempts.end_task(change)
        self.own.reset_for_task()

    def _note_tick(self, change: Change, attempt: Attempt) -> None:
        own = self.own
        own.ticked = attempt.task.key
        own.note_done(attempt.task.key)
        if own.plan_moved_to:
            change.choose({"plan": own.plan_moved_to})
            self.state.terms.lock = self.state.terms.lock | {"plan": own.plan_moved_to}

    def _park(
        self, change: Change, attempt: Attempt, account: Account, *, is_left_in_files: bool
    ) -> None:
        """Leaves the task for the person, and forgets what the agent has listed in it."""
        state = self.state
        parked = Parked(
            task=attempt.task,
            fate=account.fate,
            detail=masked(account.detail),
            handle=account.handle or attempt.earlier_handle,  # that work can still come back
            stretches=attempt.stretches if is_left_in_files else (),
            question=masked(account.question),
            objection=account.objection,
        )
        self.own.park(parked)
        change.set(completed=state.loop.completed[: attempt.completed])
        if account.fate is Fate.SET_ASIDE:
            state.progress.assumptions = state.progress.assumptions[: attempt.assumed]
            state.proof.results = state.proof.baseline or ()
            state.proof.outdate()


class JobMode(PlanMode):
    """A job is one attempt at one task, in a worktree of its own. `scheduling` gives it the task.

    Its commit has to land on the plan's branch, where others may have landed since it began.
    """

    def on_start(self, change: Change) -> None:
        state = self.state
        parent = change.database.state(state.parent)
        change.set(task=parent.loop.task, notes=parent.loop.notes)
        own = self.own
        own.only = state.worktree.task if state.worktree else ""
        own.answers = PlanState.of(parent).answers
        earlier = (parked for parked in PlanState.of(parent).parked if parked.task.key == own.only)
        own.parked = tuple(replace(parked, job=0) for parked in earlier if parked.is_retried)
        own.tag = PlanState.of(parent).tag
        state.progress.handoff = parent.progress.handoff
        state.progress.assumptions = parent.progress.assumptions
        state.models.free_at = parent.models.free_at
        state.models.cause = parent.models.cause
        state.models.readings = parent.models.readings
        state.models.providers = parent.models.providers

    def _close_effect(self, change: Change, plain: CloseAttempt) -> CloseAttempt:
        from autoloop.modes.plan.closing import PlanFile
        from autoloop.modes.plan.landing import LandJob

        state = self.state
        texts = plan_edits.texts(change)
        # A job lands only its tick, as several can't rewrite one plan.
        plan = PlanFile(state.terms.lock["plan"], texts.now, texts.began, is_as_it_began=False)
        return LandJob(
            **vars(plain),
            plan=plan,
            worktree=state.worktree or Worktree(state.root, ""),
            plans_root=Path(change.database.state(state.parent).root),
            baseline=state.proof.baseline or (),
        )

    def _send_back(self, change: Change, closed: Closed, taken: Taken) -> None:
        from autoloop.modes.plan.landing import MovedToNewBase

        work = self.state.work
        attempts.send_back(self.state, closed)
        if closed.objection is not Objection.WITHDRAWN:
            attempts.renew_mark(work)  # its own branch may have a commit with the old one
        if isinstance(closed, MovedToNewBase):  # another was quicker, which is no fault of its own
            self._take_new_base(change, closed.head, closed.origin, taken)
            self.state.proof.baseline = masked(closed.baseline)
            return
        attempts.note_files_after_failure(change, taken)
        if closed.objection is Objection.NOT_LANDED:
            work.refusals += 1
            if work.refusals >= STRIKES:
                said = f"It could not land. {one_line(closed.refusal, 300)}"
                work.closing = Close(Fate.SET_ASIDE, said)

    def _take_new_base(self, change: Change, head: str, origin: str, taken: Taken) -> None:
        """Has the task weighed against what has landed. `origin` has that, without its own work."""
        state = self.state
        work = state.work
        checkpoints.after_closing(change, taken, is_iterations=False)
        if not taken.name:  # the next checkpoint holds its work
            state.saving.latest = origin
            state.saving.is_owed = True
        state.proof.origin = origin
        state.proof.by_hand = ()
        if work.attempt:
            on_top = Stretch(During.TURN, origin, state.saving.latest)
            work.attempt = replace(work.attempt, head=head, stretches=(on_top,))
        if work.course:
            work.course = replace(work.course, head=head)
        work.was_proved = False
        self.own.is_plan_edited = False
        text, _ = plan_file.load(change.root, state.loop.plan, self.own.tag)
        plan_edits.keep(change, plan_edits.texts(change)._replace(began=text))
        plan_edits.take_text(change, text, is_agents=False)

    def _take_in_files(self, change: Change, close: Close, closed: Closed, taken: Taken) -> None:
        from autoloop.modes.plan.landing import Landed

        state = self.state
        if isinstance(closed, Landed) and closed.results:
            results = masked(closed.results)
            state.proof.evidence = replace(state.proof.evidence, results=results)
            state.proof.take_results(results, Checked(change.now, state.loop.iteration), "")
        # The files may now have other jobs' work too.
        checkpoints.after_closing(change, taken, is_iterations=False)


MODE = PlanMode


def _vet_only(plan: Plan, typed: str) -> None:
    task = next_task.task_with_id(plan, typed)
    if not task:
        name = one_line(typed, 60)
        raise UsageError(f"The plan has no task {name}. To list them: autoloop plan FILE")
    if task.held:
        raise UsageError(f"Task {task.id} has the status {task.held}. Change that in the plan.")
    if not task.done and task not in plan.ready():
        awaited = plan.waiting_for(task, [other.key for other in plan.tasks])
        first = names([other.id for other in awaited])
        raise UsageError(f"Task {task.id} waits for {first}. Run or tick that first.")


def _later_steps(change: Change, attempt: Attempt, turn: Turn) -> tuple[str, ...]:
    steps = turn.last_word.unchecked
    if not steps:
        return ()
    tasks = plan_edits.current(change).tasks
    others = [task.name for task in tasks if task.key != attempt.task.key]
    return rules.about_others(steps, others)


def _commit_message(plan: str, attempt: Attempt, close: Close) -> str:
    """For a task that is set aside it is only the body of a commit that takes the agent's back."""
    task = attempt.task
    if close.fate is Fate.SET_ASIDE:
        return f"{task.subject} was set aside. {close.detail}"
    if attempt.message:
        return attempt.message
    has_own_id = task.id and task.id == reading.id_in(task.key)
    title = f"{task.id}: {task.title}" if has_own_id else task.title.strip().partition("\n")[0]
    title = title.replace("[P] ", "", 1)  # it says only how the task may be run
    source = f"Task {task.id} of {plan}. " if task.id else ""
    return commit_message.from_title(title, source + close.detail)


def _handle(change: Change, attempt: Attempt) -> str:
    """A position may have named another task before the plan was edited."""
    task = attempt.task
    is_free = change.database.key_of_handle(change.state.id, task.id) in (None, task.key)
    return handle_for(task, is_id_free=is_free)
