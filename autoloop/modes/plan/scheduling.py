"""A plan whose tasks run side by side. Each is a loop of its own, which lands its own commit.

The plan's loop has no agent meanwhile. It picks the tasks, and adds up what its jobs did.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autoloop.core.attempt import Named, Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Reason
from autoloop.loop import checkpoints
from autoloop.loop.change import Change
from autoloop.loop.part import Part, changing
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import STRIKES, Account, Author, Parked
from autoloop.loop.state.usage import FIRST, PATIENCE_SECONDS
from autoloop.modes.plan import plan_edits, planning
from autoloop.system.masking import masked
from autoloop.workspace.commits import history

# These would stop every job.
_FOR_ALL = (Reason.ERROR, Reason.REFUSED, Reason.NO_PRICES, Reason.HOST_RESTARTED)
_MOST_KEPT = 100


def options_for(plan: LoopState) -> dict[str, Any]:
    return plan.options | {"notify": "", "max_duration": None}


def inherit(change: Change, plan: LoopState) -> None:
    state = change.state
    change.set(task=plan.loop.task, notes=plan.loop.notes)
    state.work.only = state.worktree.task if state.worktree else ""
    state.work.handoff = plan.work.handoff
    state.progress.assumptions = plan.progress.assumptions
    state.models.free_at = plan.models.free_at
    state.models.cause = plan.models.cause


class Jobs(Part):
    @changing
    def saved(self, change: Change, taken: Taken) -> None:
        """A checkpoint of the plan's own worktree."""
        if change.state.saving.start:
            checkpoints.after_closing(change, taken, is_kept=False)
            if not change.state.loop.active:
                checkpoints.at_stop(change)  # which counts the files again
        else:
            checkpoints.between_turns(change, taken)

    @changing
    def look(self, change: Change, jobs: Sequence[LoopState], running: Sequence[Named]) -> None:
        """Adds up what the jobs have spent, and stops the plan at a budget."""
        state = change.state
        models = change.state.models
        for job in jobs:
            change.count(f"job {job.token}", job.meter.usage, needs_price=False)
            later = _later(job.models.free_at, models.free_at)
            if later:
                models.free_at = models.free_at | later
                models.cause = job.models.cause
        state.work.running = tuple(running)
        if state.loop.active and (limit := change.limit(counting_iterations=False)):
            change.stop(limit)

    @changing
    def share(self, change: Change, plan: LoopState) -> None:
        """Tells a job what the others have found out, and what the person has said since."""
        state = change.state
        models = change.state.models
        later = _later(plan.models.free_at, models.free_at)
        if later:
            models.free_at = models.free_at | later
            models.cause = plan.models.cause
        notes = [line for line in plan.loop.notes if line not in state.loop.notes]
        if notes:
            change.set(notes=(*state.loop.notes, *notes))
        change.set(max_tokens=plan.loop.max_tokens, max_cost=plan.loop.max_cost)
        if plan.terms.run_model not in ("", state.terms.run_model) and state.terms.run_host:
            state.terms.run_model = plan.terms.run_model
            models.is_outdated = True

    @changing
    def reword(self, change: Change, plan: int) -> bool:
        """Gives a job its task as the plan now has it. False if that is no longer open."""
        work = change.state.work
        tree = change.state.worktree
        text = change.database.plan_texts(plan)[0]
        task = plan_edits.parsed(text).task(tree.task) if tree else None
        if work.closing or not work.attempt:  # its own tick may have landed
            return True
        if task and not task.done:
            work.attempt = replace(work.attempt, text=task.text)
        return bool(task and not task.done)

    @changing
    def ready(self, change: Change) -> list[Named] | None:
        """The tasks that may be at work now. None while no model is free for a new one."""
        state = change.state
        work = change.state.work
        try:
            plan_edits.take_in(change)
        except (AutoloopError, OSError) as error:
            change.stop(Reason.ERROR, f"The plan can't be read. {error}")
            return []
        change.set(plan_progress=work.progress)
        if work.attempt or work.aside_in_a_row >= STRIKES:
            return []
        waits = {one: state.models.free_at.get(one, 0) - change.now for one in state.choices}
        if 0 < waits[FIRST] < PATIENCE_SECONDS or min(waits.values()) > 0:
            return None
        aside = {one.task.key for one in work.waiting}
        tasks = planning.as_it_stands(change).side_by_side(aside)
        owed = [task for task in _landed_unrecorded(change) if task.key not in aside]
        return list({one.key: one for one in (*owed, *map(plan_edits.named, tasks))}.values())

    @changing
    def take_in(
        self, change: Change, job: LoopState, task: Named, *, was_told_to_stop: bool
    ) -> None:
        """Of a job that has stopped. A second time does no harm."""
        state = change.state
        work = change.state.work
        reason = job.loop.reason
        change.count(f"job {job.token}", job.meter.usage, needs_price=False)
        accounts = change.database.tasks(job.id)
        news = accounts[work.taken.get(job.token, 0) :]
        work.taken = work.taken | {job.token: len(accounts)}
        for account in news:
            _take_account(change, job, replace(account, job=job.id))
        if news or was_told_to_stop or not state.loop.active or reason.startswith("max-"):
            return
        if reason in _FOR_ALL:
            is_refusal = reason == Reason.REFUSED and not state.meter.usage.requests
            change.stop(
                Reason.REFUSED if is_refusal else Reason.ERROR,
                f"{task.subject}: {job.ending.detail}",
            )
        elif reason != Reason.DONE:
            detail = f"Its job, loop {job.id}, stopped ({reason}). {job.ending.detail}".strip()
            _park(change, Parked(task, Fate.SET_ASIDE, detail, job=job.id))

    @changing
    def finish(self, change: Change) -> None:
        """With no job left: stops the plan, unless its checks need a last look by an agent."""
        state = change.state
        state.work.running = ()
        state.work.needs_baseline = False
        state.saving.author = Author.PERSON
        if state.work.attempt or not state.loop.active:
            return
        proof = state.proof
        checks = {*masked(state.terms.lock["checks"])}
        is_current = state.work.proved_at == change.head
        if not (is_current and {result.check for result in proof.results} == checks):
            proof.baseline = () if state.work.done < state.work.total else None
            proof.results = ()
            proof.checked = None
        planning.advance(change)

    @changing
    def stop(self, change: Change, reason: Reason, detail: str) -> None:
        if change.state.loop.active:
            change.stop(reason, detail, interrupt=True)


def _landed_unrecorded(change: Change) -> Iterator[Named]:
    """Their jobs were cut off after the tick, and have yet to give their accounts."""
    for job in change.database.all_live():
        attempt = job.work.attempt if job.plan_loop == change.state.id else None
        if attempt and job.work.closing and change.once(history.find, change.root, attempt.mark):
            yield attempt.task


def _later(these: dict[str, float], those: dict[str, float]) -> dict[str, float]:
    return {name: at for name, at in these.items() if at > those.get(name, 0)}


def _park(change: Change, parked: Parked) -> None:
    work = change.state.work
    work.parked = (*(one for one in work.parked if one.task.key != parked.task.key), parked)
    work.aside_in_a_row += parked.fate is Fate.SET_ASIDE


def _take_account(change: Change, job: LoopState, account: Account) -> None:
    state = change.state
    work = change.state.work
    proof = change.state.proof
    change.write(change.database.add_task, account)
    change.set(
        iteration=state.loop.iteration + account.last_iteration - account.first_iteration + 1
    )
    named = (f"{account.task.subject}: {entry}" for entry in job.models.changes)
    state.models.changes = _joined(state.models.changes, tuple(named))
    work.additions = _joined(
        work.additions, tuple(f"{one} (not kept)" for one in job.work.additions)
    )
    if account.fate is not Fate.DONE:
        fate = Fate.UNCHANGED if account.fate is Fate.UNCHANGED else Fate.SET_ASIDE
        _park(change, Parked(account.task, fate, account.detail, account.handle, job=job.id))
        return
    with suppress(AutoloopError, OSError):  # the next look at the plan says so
        plan_edits.take_in(change)
    work.aside_in_a_row = 0
    work.parked = tuple(one for one in work.parked if one.task.key != account.task.key)
    work.unproved = tuple(one for one in work.unproved if one.key != account.task.key)
    work.handoff = _joined(work.handoff, job.work.handoff)
    state.progress.assumptions = _joined(state.progress.assumptions, job.progress.assumptions)
    proof.reviews = (*proof.reviews, *job.proof.reviews)[-_MOST_KEPT:]
    proof.flaky = _joined(proof.flaky, job.proof.flaky)
    if account.commit == change.head:
        proof.baseline = proof.results = job.proof.results
        work.proved_at = account.commit
        proof.checked = job.proof.checked and replace(
            job.proof.checked, iteration=state.loop.iteration
        )


def _joined(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*old, *new)))[-_MOST_KEPT:]
