"""The books of a plan whose tasks run side by side. `run.jobs` is the scheduler that keeps them.

Each job is one attempt in a worktree, and gives its account. The plan's own entry in the record
takes no turn and meets no rule meanwhile. It holds the accounts and the budgets, and is what
`status`, `pause` and `resume` address.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from autoloop.core.attempt import Taken, TaskName
from autoloop.core.loop import Reason
from autoloop.core.text import sentences_of
from autoloop.loop import checkpoints, quota, stopping
from autoloop.loop.change import Change
from autoloop.loop.mode import mode_of
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.rules.retries import PATIENCE_SECONDS
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account, Author
from autoloop.loop.state.usage import FIRST, Models
from autoloop.loop.store import Part, changing
from autoloop.modes.plan import next_task, plan_edits, reading, send_back
from autoloop.modes.plan.state import Parked, PlanState
from autoloop.system.masking import masked
from autoloop.workspace.commits import history

# A job that stops for one of these has met what would stop every job.
_FOR_ALL = (Reason.ERROR, Reason.REFUSED, Reason.NO_PRICES, Reason.HOST_RESTARTED)
_MOST_KEPT = 100


class Schedule(Part):
    """`share` and `reword` change a job's state, and all other methods the plan's."""

    @changing
    def ready(self, change: Change) -> list[TaskName] | None:
        """Lists the tasks that may be at work now. None while no model is free for a new one."""
        state = change.state
        own = PlanState.of(state)
        if not plan_edits.take_in_or_stop(change):
            return []
        next_task.show_progress(change)
        if state.work.attempt or own.aside_in_a_row >= STRIKES:
            return []
        waiting_keys = {parked.task.key for parked in own.waiting}
        tasks = [task for task in _landed_without_account(change) if task.key not in waiting_keys]
        tasks += (task.name for task in next_task.as_it_stands(change).side_by_side(waiting_keys))
        quota.end_outdated_wait(change)
        if tasks and not own.running:
            _follow_quota(change)
        models = quota.applied(state, change.now)
        waits = {choice: models.wait_for(choice, change.now) for choice in state.choices}
        is_held = 0 < waits[FIRST] < PATIENCE_SECONDS or min(waits.values()) > 0
        if tasks and (is_held or quota.obstacle(change)):
            return None
        return list({task.key: task for task in tasks}.values())

    @changing
    def add_up(
        self, change: Change, jobs: Sequence[LoopState], running: Sequence[TaskName]
    ) -> None:
        """Adds up what the jobs have spent, and stops the plan at a budget."""
        state = change.state
        for job in jobs:
            _count(change, job)
            _learn_of_limits(state.models, job.models)
        PlanState.of(state).running = tuple(running)
        if jobs and state.loop.active:  # the plan waits if all of its jobs do
            all_wait = all(job.waiting.is_for(quota.WAIT) for job in jobs)
            state.waiting.delay = jobs[0].waiting.delay if all_wait else None
        limit = change.limit(counting_iterations=False)
        if limit and state.loop.active:
            stopping.stop(change, limit)

    @changing
    def share(self, change: Change, plan: LoopState) -> None:
        """Tells a job what the others have found out, and what the person has said since."""
        state = change.state
        _learn_of_limits(state.models, plan.models)
        PlanState.of(state).answers = PlanState.of(plan).answers
        send_back.pass_on_notes(state)
        overruled = {parked.task.key for parked in PlanState.of(plan).parked if parked.is_overruled}
        own = PlanState.of(state)
        own.parked = tuple(
            replace(parked, is_overruled=parked.task.key in overruled) for parked in own.parked
        )
        new_notes = [line for line in plan.loop.notes if line not in state.loop.notes]
        change.set(
            notes=(*state.loop.notes, *new_notes),
            max_tokens=plan.loop.max_tokens,
            max_cost=plan.loop.max_cost,
            quota=plan.loop.quota,
        )
        if state.terms.run_host and plan.terms.run_model not in ("", state.terms.run_model):
            state.terms.run_model = plan.terms.run_model
            state.models.is_outdated = True

    @changing
    def reword(self, change: Change, plan: int) -> bool:
        """Gives a job its task as the plan now has it. False if that is no longer open."""
        work = change.state.work
        worktree = change.state.worktree
        if work.closing or not work.attempt:  # its own tick may have landed
            return True
        text, _ = change.database.plan_texts(plan)
        tag = PlanState.of(change.state).tag
        task = reading.read(text, tag).task(worktree.task) if worktree else None
        if not task or task.done:
            return False
        work.attempt = replace(work.attempt, text=task.text)
        return True

    @changing
    def take_in(
        self, change: Change, job: LoopState, task: TaskName, *, was_told_to_stop: bool
    ) -> None:
        """Takes the account of a job that has stopped. A second time does no harm."""
        state = change.state
        own = PlanState.of(state)
        _learn_of_limits(state.models, job.models)
        if FIRST in job.models.unreported and not was_told_to_stop:
            state.models.unreported = (FIRST,)
        accounts = change.database.tasks(job.id)
        new_accounts = accounts[own.taken.get(job.token, 0) :]
        # A plan that has ended once has forgotten what it had counted.
        if new_accounts or not (job.ending.ended and job.token in own.taken):
            _count(change, job)
        own.taken = own.taken | {job.token: len(accounts)}
        for account in new_accounts:
            _take_account(change, job, replace(account, job=job.id))
        if not (new_accounts or was_told_to_stop) and state.loop.active:
            _follow_stop_without_account(change, job, task)

    @changing
    def saved(self, change: Change, taken: Taken) -> None:
        """Takes in a checkpoint of the plan's own worktree."""
        if not change.state.saving.start:
            checkpoints.between_turns(change, taken)
            return
        checkpoints.after_closing(change, taken, is_iterations=False)
        if not change.state.loop.active:
            checkpoints.at_stop(change)  # which counts the files again

    @changing
    def finish(self, change: Change) -> None:
        """With no job left, stops the plan, unless its checks need a last look by an agent."""
        state = change.state
        own = PlanState.of(state)
        proof = state.proof
        own.running = ()
        state.work.are_results_outdated = False
        state.saving.author = Author.PERSON
        if state.work.attempt or not state.loop.active:
            return
        checks = set(masked(state.terms.lock["checks"]))
        has_run_all = {result.check for result in proof.results} == checks
        if not (has_run_all and own.proved_at == change.head):
            proof.baseline = () if own.done < own.total else None
            proof.results = ()
            proof.checked = None
        mode_of(state).next_attempt(change)


def is_behind(job: LoopState, plan: LoopState) -> bool:
    """Whether `share` has anything to tell the job."""
    return (
        bool(_later_limits(job.models, plan.models))
        or not set(plan.loop.notes) <= set(job.loop.notes)
        or PlanState.of(job).answers != PlanState.of(plan).answers
        or job.loop.max_tokens != plan.loop.max_tokens
        or job.loop.max_cost != plan.loop.max_cost
        or job.loop.quota != plan.loop.quota
        or _has_newer_reading(job.models, plan.models)
        or job.terms.run_model != plan.terms.run_model
    )


def _count(change: Change, job: LoopState) -> None:
    change.count(f"job {job.token}", job.meter.usage, needs_price=False)


def _later_limits(known: Models, other: Models) -> dict[str, float]:
    """Picks the models that are out of reach for longer than is `known`."""
    return {name: at for name, at in other.free_at.items() if at > known.free_at.get(name, 0)}


def _learn_of_limits(known: Models, other: Models) -> None:
    later = _later_limits(known, other)
    if later:
        known.free_at = known.free_at | later
        known.cause = other.cause
    for allowance in other.readings:
        known.keep(allowance)
    known.providers = other.providers | known.providers


def _has_newer_reading(known: Models, other: Models) -> bool:
    merged = replace(known)
    _learn_of_limits(merged, other)
    return merged.readings != known.readings


def _follow_quota(change: Change) -> None:
    """With no job at work, has the plan pause or wait if the quota lets none start."""
    obstacle = quota.obstacle(change)
    hold = quota.hold_on_loop(change.state, change.now)
    if obstacle:
        stopping.stop(change, Reason.ERROR, obstacle)
    elif hold:
        quota.wait_out(change, hold)


def _landed_without_account(change: Change) -> Iterator[TaskName]:
    """Yields the tasks whose jobs were cut off after the tick."""
    for job in change.database.all_live():
        attempt = job.work.attempt
        is_closing = job.parent == change.state.id and job.work.closing
        if not (attempt and is_closing):
            continue
        commit = change.once(history.find, change.root, attempt.mark)
        if commit:
            yield attempt.task


def _follow_stop_without_account(change: Change, job: LoopState, task: TaskName) -> None:
    reason = Reason(job.loop.reason) if job.loop.reason else None
    if reason is Reason.DONE or (reason and reason.is_limit):
        return
    if reason is Reason.ERROR and quota.obstacle(change):
        return  # the other jobs finish their turns, and then the plan pauses for the same cause
    if reason in _FOR_ALL:
        is_refusal = reason is Reason.REFUSED and not change.state.meter.usage.requests
        detail = f"{task.subject}: " + job.ending.detail
        stopping.stop(change, Reason.REFUSED if is_refusal else Reason.ERROR, detail)
    else:
        detail = sentences_of(f"Its job, loop {job.id}, has stopped.", job.ending.detail)
        PlanState.of(change.state).park(Parked(task, Fate.SET_ASIDE, detail, job=job.id))


def _take_account(change: Change, job: LoopState, account: Account) -> None:
    state = change.state
    own = PlanState.of(state)
    change.write(change.database.add_task, account)
    iterations = account.last_iteration - account.first_iteration + 1
    change.set(iteration=state.loop.iteration + iterations)
    model_changes = (f"{account.task.subject}: {entry}" for entry in job.models.changes)
    state.models.changes = _joined(state.models.changes, model_changes)
    additions = (f"{addition} (not kept)" for addition in PlanState.of(job).additions)
    own.additions = _joined(own.additions, additions)
    if account.fate is Fate.DONE:
        _take_landed(change, job, account)
    else:
        fate = Fate.UNCHANGED if account.fate is Fate.UNCHANGED else Fate.SET_ASIDE
        parked = Parked(account.task, fate, account.detail, account.handle, job=job.id)
        own.park(replace(parked, question=account.question, objection=account.objection))


def _take_landed(change: Change, job: LoopState, account: Account) -> None:
    state = change.state
    own = PlanState.of(state)
    proof = state.proof
    plan_edits.take_in_if_readable(change)
    own.unpark(account.task.key)
    own.note_done(account.task.key)
    state.progress.handoff = _joined(state.progress.handoff, job.progress.handoff)
    state.progress.assumptions = _joined(state.progress.assumptions, job.progress.assumptions)
    state.progress.left_out = _joined(state.progress.left_out, job.progress.left_out)
    proof.reviews = (*proof.reviews, *job.proof.reviews)[-_MOST_KEPT:]
    proof.flaky = _joined(proof.flaky, job.proof.flaky)
    if account.commit == change.head:  # so the job's last results are those of the whole plan
        own.proved_at = account.commit
        proof.baseline = job.proof.results
        proof.results = job.proof.results
        checked = job.proof.checked
        proof.checked = replace(checked, iteration=state.loop.iteration) if checked else None


def _joined(old: tuple[str, ...], new: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*old, *new)))[-_MOST_KEPT:]
